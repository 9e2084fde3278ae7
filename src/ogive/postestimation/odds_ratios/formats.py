"""The odds-ratio table as a journal prints it, in Markdown, LaTeX, CSV or HTML."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import polars as pl

from ogive.errors import InputError
from ogive.files import replace_atomically
from ogive.io import format_list, quote_value
from ogive.model.display import (
    TextTable,
    escape_controls,
    escape_formulas,
    escape_html,
    format_number,
    format_weight,
)

TableFormat = Literal["text", "markdown", "latex", "csv", "html"]
_SUFFIX_FORMATS: dict[str, TableFormat] = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html"}
_LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, these would start its optional argument or its starred form.
    "[": "{[}",
    "*": "{*}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
_DASH = "–"


class _Line(NamedTuple):
    """One printed row. The first cell is its label."""

    cells: list[str]
    is_indented: bool = False


def format_odds_ratios(table: pl.DataFrame, format: TableFormat = "markdown") -> str:
    """Lay out a result of `tabulate_odds_ratios` as `markdown`, `latex`, `csv`, `html` or terminal `text`."""
    if format not in _RENDERERS:
        raise InputError(f"format must be one of {format_list(_RENDERERS)}, not {quote_value(format)}.")
    if not (isinstance(table, pl.DataFrame) and len(table) and {"column", "confidence"} <= {*table.columns}):
        raise InputError("table must be a result of tabulate_odds_ratios, with at least one row.")
    return _RENDERERS[format](list(_lay_out_table(table)))


def write_odds_ratios(table: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a result of `tabulate_odds_ratios` to a `.md`, `.tex`, `.csv` or `.html` file."""
    if (format := _SUFFIX_FORMATS.get(Path(path).suffix.lower())) is None:
        suffixes = ", ".join(_SUFFIX_FORMATS)
        raise InputError(f"The name {quote_value(Path(path).name)} must end in one of {suffixes}.")
    text = format_odds_ratios(table, format)
    with replace_atomically(path) as temporary_path:
        # Excel reads UTF-8 only after a byte order mark.
        temporary_path.write_text(text, encoding="utf-8-sig" if format == "csv" else "utf-8")


def _lay_out_table(table: pl.DataFrame) -> Iterator[_Line]:
    """Yield the header, then for each column a heading and its levels, or one line for a slope."""
    names = {"crude_": "Crude OR", "": "Adjusted OR"} if "crude_odds_ratio" in table.columns else {"": "OR"}
    has_events = table["events"].is_not_null().any()
    header = ["Characteristic", "Events / n" if has_events else "n"]
    for name in names.values():
        header += [f"{name} ({100 * table['confidence'][0]:g}% CI)", "p"]
    yield _Line(header)
    class_label = None
    for section in table.partition_by([name for name in ("class", "column") if name in table.columns]):
        first, *others = rows = section.to_dicts()
        if class_label != (class_label := first.get("class")):
            yield _Line([f"Outcome: {class_label}", *[""] * (len(header) - 1)])
        conditions = list(filter(None, section["condition"]))
        suffix = f" ({names['']} at {conditions[0]})" if conditions else ""
        if others:
            overall = [cell for prefix in names for cell in ("", _format_p(first[f"{prefix}overall_p"]))]
            yield _Line([first["column"] + suffix, "", *overall])
            yield from (
                _Line([row["level"] or row["term"], *_format_cells(row, names, "p")], True) for row in rows
            )
        else:
            level = first["level"] or ""
            is_term = first["n"] is None and first["odds_ratio"] is not None  # An interaction has no count.
            label = level if is_term else ", ".join(filter(None, [first["column"], level]))
            # A ratio gets its own p-value, which agrees with the limits beside it.
            p_name = "overall_p" if first["odds_ratio"] is None else "p"
            yield _Line([label + suffix, *_format_cells(first, names, p_name)])


def _format_cells(row: dict[str, Any], prefixes: dict[str, str], p_name: str) -> list[str]:
    counts = [format_weight(row[name]) for name in ("events", "n") if row[name] is not None]
    cells = [" / ".join(counts)]
    for prefix in prefixes:
        ratio, low, high = (row[f"{prefix}odds_ratio{side}"] for side in ("", "_low", "_high"))
        if row["is_reference"] or ratio is None:
            cells.append("1 (reference)" if row["is_reference"] else _DASH)
        else:
            cells.append(f"{_format_ratio(ratio)} ({_format_ratio(low)}{_DASH}{_format_ratio(high)})")
        cells.append(_format_p(row[prefix + p_name]))
    return cells


def _format_ratio(ratio: float | None) -> str:
    if ratio is None:
        return "?"
    return f"{ratio:.2f}" if 0.1 <= ratio < 100 else format_number(ratio, 2 if ratio < 1 else 3)


def _format_p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _render_text(lines: list[_Line]) -> str:
    header, *rows = ([f"{'  ' * is_indented}{label}", *cells] for (label, *cells), is_indented in lines)
    return TextTable([name.partition(" (")[0] for name in header], rows).render_text()


def _render_markdown(lines: list[_Line]) -> str:
    def escape_label(text: str) -> str:
        return re.sub(r"[\\`*_\[\]|~$@^{}]", r"\\\g<0>", escape_html(text).replace("&#x27;", "'"))

    rows = [["&emsp;" * is_indented + escape_label(label), *cells] for (label, *cells), is_indented in lines]
    rows.insert(1, [":--", *["--:"] * (len(rows[0]) - 1)])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)


def _render_latex(lines: list[_Line]) -> str:
    def escape_cell(text: str) -> str:
        # An empty group stops the ligatures that would turn `--` into a dash, or two quotes into one.
        text = escape_controls(text).translate(str.maketrans(_LATEX_ESCAPES))
        return re.sub(r"([-`'!?,])(?=[-`',])", r"\1{}", text).replace(_DASH, "--")

    header, *rows = (
        r"\quad " * is_indented + " & ".join(map(escape_cell, cells)) + r" \\" for cells, is_indented in lines
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(lines[0].cells) - 1)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


def _render_csv(lines: list[_Line]) -> str:
    """The column and the level have a field each, as leading spaces do not survive in a spreadsheet."""
    rows, column = [["Characteristic", "Level", "Events", "n", *lines[0].cells[2:]]], ""
    for (label, counts, *cells), is_indented in lines[1:]:
        column = column if is_indented else label
        labels = escape_formulas(pl.Series([column, label * is_indented]))
        # A spreadsheet would read "3 / 12" as a date.
        rows.append([*labels, *counts.replace(",", "").rpartition(" / ")[::2], *cells])
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue()


def _render_html(lines: list[_Line]) -> str:
    """Word keeps the styles of cells, and ignores style sheets and the borders of rows."""
    rule, rows = "1px solid black", []
    for index, (cells, is_indented) in enumerate(lines):
        tag, style = ("td", "") if index else ("th", f"border-top:{rule};")
        style += f"border-bottom:{rule};" * (index in (0, len(lines) - 1)) + "padding:2pt 6pt;text-align:"
        label, *values = map(escape_html, cells)
        row = f'<{tag} style="{style}left">{"&nbsp;" * 4 * is_indented}{label}</{tag}>'
        row += "".join(f'<{tag} style="{style}right;white-space:nowrap">{value}</{tag}>' for value in values)
        rows.append(f"<tr>{row}</tr>\n")
    return (
        '<!doctype html>\n<meta charset="utf-8">\n<title>Odds ratios</title>\n'
        f'<table style="border-collapse:collapse">\n<thead>{rows[0]}</thead>\n'
        f"<tbody>\n{''.join(rows[1:])}</tbody>\n</table>\n"
    )


_RENDERERS: dict[str, Callable[[list[_Line]], str]] = {
    "markdown": _render_markdown,
    "latex": _render_latex,
    "csv": _render_csv,
    "html": _render_html,
    "text": _render_text,
}
