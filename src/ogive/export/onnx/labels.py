"""Label matching in ONNX, which has regular expressions but no portable way to trim or fold a string.

Each entry of a rule becomes a pattern for its spellings. The n patterns are laid out in a square grid, and a
label is matched against the union of each row and of each column: 2 sqrt(n) matches of moderate size.
"""

import math
import re
from typing import Any

import numpy as np

from ogive.export.graph import INTEGER_PATTERN, INVISIBLE_CHARACTERS, WHITESPACE_CHARACTERS, LabelRules
from ogive.export.onnx.builder import GraphBuilder, Tensor

_BLANK = f"[ {WHITESPACE_CHARACTERS}{INVISIBLE_CHARACTERS}]"


def read_label(builder: GraphBuilder, labels: Tensor, rules: LabelRules) -> Tensor:
    """Return the level index of each of `labels`, as a float64."""
    add = builder.add_operator
    indices = add(
        "LabelEncoder",
        labels,
        domain="ai.onnx.ml",
        keys_strings=list(rules.verbatim),
        values_int64s=list(rules.verbatim.values()),
        default_int64=-1,
    )
    # Only the labels that are not spelled as in training are matched against the patterns.
    positions = add("Transpose", add("NonZero", add("Less", indices, np.int64(0))))
    unmatched = add("Gather", labels, add("Reshape", positions, np.array([-1], np.int64)))
    found = add("Expand", np.int64(rules.unseen_index), add("Shape", unmatched))
    for table in filter(None, reversed(_build_patterns(rules))):
        found = _apply_patterns(builder, unmatched, table, found)
    return builder.cast_tensor(add("ScatterND", indices, positions, found), np.float64)


def _apply_patterns(builder: GraphBuilder, labels: Tensor, table: dict[str, int], default: Tensor) -> Tensor:
    """Return the entry of `table` whose pattern each cleaned label matches, or else `default`."""
    add, patterns, width = builder.add_operator, list(table), math.isqrt(len(table) - 1) + 1
    rows = [patterns[start : start + width] for start in range(0, len(patterns), width)]
    row, column = (
        _find_union(builder, labels, unions) for unions in (rows, [patterns[j::width] for j in range(width)])
    )
    grid = np.resize(np.array(list(table.values()), np.int64), len(rows) * width)
    level = add("Gather", grid, add("Max", add("Add", add("Mul", row, np.int64(width)), column), np.int64(0)))
    return add("Where", add("Less", row, np.int64(0)), default, level)


def _find_union(builder: GraphBuilder, labels: Tensor, unions: list[list[str]]) -> Tensor:
    """Return the index of the union of patterns that each cleaned label matches, or -1."""
    index: Any = np.int64(-1)
    for union_index, patterns in enumerate(unions):
        padded = f"{_BLANK}*(?:{'|'.join(patterns)}){_BLANK}*"
        pattern = f"{padded}|{_BLANK}*'{padded}'{_BLANK}*"
        is_match = builder.add_operator("RegexFullMatch", labels, pattern=pattern)
        index = builder.add_operator("Where", is_match, np.int64(union_index), index)
    return index


def _build_patterns(rules: LabelRules) -> list[dict[str, int]]:
    """Return the rules in order, each as a table from disjoint patterns to level indices."""
    spellings: dict[str, list[str]] = {}
    for spelling, folded in rules.replacements.items():
        spellings.setdefault(folded, [folded]).append(spelling)
    choices = {folded: f"(?:{'|'.join(map(_escape_text, texts))})" for folded, texts in spellings.items()}
    tokens = re.compile("|".join([*map(re.escape, sorted(spellings, key=len, reverse=True)), "."]), re.DOTALL)

    def build_folded_pattern(text: str) -> str:
        parts = [choices.get(token) or _escape_text(token) for token in tokens.findall(text)]
        return f"(?i:{''.join(parts)})"

    def build_key_pattern(key: str) -> str:
        if INTEGER_PATTERN.fullmatch(key):
            return build_folded_pattern(key) + r"(?:\.0*)?"
        # Only one final full stop is ignored, and never one that is the whole label.
        return build_folded_pattern(key) + ("" if not key else r"\." if key[1:].endswith(".") else r"\.?")

    return [
        {_escape_text(text): index for text, index in rules.cleaned.items()},
        {build_key_pattern(key): index for key, index in rules.keys.items()},
        {_build_number_pattern(number): index for number, index in rules.numbers.items()},
        {build_folded_pattern(alias): index for alias, index in rules.aliases.items()},
    ]


def _escape_text(text: str) -> str:
    """Return a pattern in the syntax of RE2 for `text`, in which a space is any whitespace."""
    return "".join(f"{_BLANK}+" if c == " " else c if c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


def _build_number_pattern(number: float) -> str:
    """Return a pattern for the decimal spellings of `number`, and for the one that Python prints."""
    whole, _, fraction = np.format_float_positional(abs(number), trim="-").partition(".")
    sign = "-" if number < 0 else "[+]?" if number else "[+-]?"
    digits = f"0*{whole.lstrip('0')}\\.{fraction}0*" if fraction else f"0*{whole}(?:\\.0*)?"
    return f"{sign}{digits}|{_escape_text(repr(number))}"
