"""Paragraphs and tables that render as terminal text or as HTML, with their content escaped."""

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from ogive.model.display.formatting import format_number
from ogive.model.display.terminal import TERMINAL_WIDTH, escape_controls, measure_width, wrap_text


def escape_html(text: str) -> str:
    """Escape markup and control characters."""
    return html.escape(escape_controls(text))


@dataclass(frozen=True)
class Paragraph:
    """A paragraph or a list item."""

    text: str
    is_list_item: bool = False

    def render_text(self) -> str:
        """Return the text wrapped for a terminal."""
        return wrap_text(self.text, "- " * self.is_list_item)

    def render_html(self) -> str:
        """Return a `p` element."""
        return f"<p>{'&bull; ' * self.is_list_item}{escape_html(self.text)}</p>"


@dataclass(frozen=True)
class TextTable:
    """A table of strings, with row labels in its first column and right-aligned values in the others."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> TextTable:
        """Format a table of results, without its all-null columns and with `class` merged into `term`."""
        frame = pl.DataFrame([column for column in frame if not 0 < column.null_count() == len(frame)])
        if {"class", "term"} <= set(frame.columns):
            frame = frame.with_columns(
                term=pl.concat_str("term", "class", separator=" on ", ignore_nulls=True)
            ).drop("class")
        rows = [
            [format_number(cell) if isinstance(cell, float | None) else str(cell) for cell in row]
            for row in frame.rows()
        ]
        return cls(frame.columns, rows)

    def render_text(self) -> str:
        """Return aligned columns. A long label gets its own line, as truncation could make two equal."""
        table = [[escape_controls(cell) for cell in row] for row in (self.header, *self.rows)]
        label_width, *widths = (max(map(measure_width, column)) for column in zip(*table))
        gap = 2 if label_width + sum(widths) + 2 * len(widths) <= TERMINAL_WIDTH else 1
        total_width = min(label_width + sum(widths) + gap * len(widths), TERMINAL_WIDTH)
        lines = []
        for label, *cells in table:
            padded = (" " * (width + gap - measure_width(cell)) + cell for cell, width in zip(cells, widths))
            values = "".join(padded).lstrip()
            free_width = total_width - measure_width(values)
            if measure_width(label) + bool(values) > free_width:
                lines.append(wrap_text(label))
                label = ""
            lines.append((label + " " * (free_width - measure_width(label)) + values).rstrip())
        return "\n".join(lines)

    def render_html(self) -> str:
        """Return a `table` element."""

        def render_row(cells: Sequence[str], tag: str) -> str:
            label, *values = map(escape_html, cells)
            value_cells = "".join(f'<{tag} style="text-align:right">{value}</{tag}>' for value in values)
            return f'<tr><{tag} style="text-align:left">{label}</{tag}>{value_cells}</tr>'

        body = "".join(render_row(cells, "td") for cells in self.rows)
        return f"<table><thead>{render_row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"


type Section = Sequence[Paragraph | TextTable]


def render_text(sections: Iterable[Section]) -> str:
    """Render `sections` for a terminal, separated by blank lines."""
    return "\n\n".join("\n".join(block.render_text() for block in section) for section in sections if section)


class Displayable(ABC):
    """A result that prints as text and renders as HTML in a notebook."""

    @abstractmethod
    def build_sections(self) -> Iterable[Section]:
        """Return the paragraphs and tables in reading order."""

    def __repr__(self) -> str:
        return render_text(self.build_sections())

    def _repr_html_(self) -> str:
        body = "".join(block.render_html() for section in self.build_sections() for block in section)
        # These classes stop a notebook from typesetting the text between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
