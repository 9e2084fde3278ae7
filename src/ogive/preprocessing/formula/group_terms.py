"""Groups as options, or in a formula: `strata(g)`, `(1 | g)`, and fixed effects after a `|`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from ogive.errors import InputError
from ogive.io import ColumnIndex, quote_value
from ogive.preprocessing.formula.calls import TOKEN
from ogive.preprocessing.outcome import OutcomeSpec

type Grouping = Literal["strata", "fixed_effects", "random_intercepts"]
type GroupFactors = dict[Grouping, list[list[str]]]
"""For each kind of grouping, the columns of each factor."""


def apply_groups(outcome: OutcomeSpec, groups: GroupFactors) -> OutcomeSpec:
    """`outcome` with these groups as well. A model has one kind, and all strata combine into one factor."""
    for kind, factors in groups.items():
        if outcome.grouping not in (None, kind):
            raise InputError(f"A model cannot have both {outcome.grouping} and {kind}: choose one.")
        factors = [*outcome.grouping_factors, *factors]
        if kind == "strata":
            factors = [[column for columns in factors for column in columns]]
        distinct = {frozenset(columns): list(dict.fromkeys(columns)) for columns in factors}
        outcome = replace(outcome, grouping=kind, grouping_factors=list(distinct.values()))
    return outcome


def parse_group_options(
    column_index: ColumnIndex,
    strata: str | None,
    fixed_effects: Sequence[str] | None,
    random_intercepts: Sequence[str] | None,
) -> GroupFactors:
    """The factors that the options name."""
    options: dict[Grouping, Sequence[str] | None] = {
        "strata": None if strata is None else [strata],
        "fixed_effects": fixed_effects,
        "random_intercepts": random_intercepts,
    }
    return {
        kind: [factor for name in names for factor in parse_group_factors(name, column_index)]
        for kind, names in options.items()
        if names
    }


def extract_group_terms(text: str, column_index: ColumnIndex) -> tuple[str, GroupFactors]:
    """The right side of a formula without its grouping terms, and the factors that they name."""
    (_, text), *absorbed = _split_at(text, "|")
    factors: GroupFactors = {}
    for _, part in absorbed:
        for _, term in _split_at(part, "+"):
            factors.setdefault("fixed_effects", []).extend(parse_group_factors(term, column_index))
    remaining = []
    for sign, term in _split_at(text, "+", "-"):
        if sign != "-" and (match := re.fullmatch(r"\s*strata\s*\((.*)\)\s*", term, re.DOTALL)):
            names = [name for _, name in _split_at(match[1], ",")]
            factors.setdefault("strata", []).extend(parse_group_factors(":".join(names), column_index))
        elif (
            sign != "-"
            and (match := re.fullmatch(r"\s*\((.*)\)\s*", term, re.DOTALL))
            and len(sides := [side.strip() for _, side in _split_at(match[1], "|")]) > 1
        ):
            if sides[:-1] != ["1"]:
                raise InputError(
                    f"The formula cannot use {quote_value(term.strip())}: random slopes are not supported, "
                    "only intercepts such as (1 | group)."
                )
            factors.setdefault("random_intercepts", []).extend(parse_group_factors(sides[1], column_index))
        else:
            remaining.append(sign + term)
    return "".join(remaining) or ("1" if factors else ""), factors


def parse_group_factors(text: str, column_index: ColumnIndex) -> list[list[str]]:
    """The columns of each factor in `text`. `a:b` and `a^b` combine columns, and `a/b` is `a` and `a:b`."""
    if column := column_index.get(text):
        return [[column]]
    factors, columns = [], list[str]()
    for operator, name in _split_at(text, ":", "^", "/"):
        if operator == "/":
            factors.append(columns.copy())
        columns.append(column_index.find(name.strip().strip("`")))
    return [*factors, columns]


def _split_at(text: str, *operators: str) -> Iterator[tuple[str, str]]:
    """Split at the `operators` outside parentheses. Yields each part after the operator that precedes it."""
    depth, start, previous = 0, 0, ""
    for token in TOKEN.finditer(text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth and token[0] in operators:
            yield previous, text[start : token.start()]
            start, previous = token.end(), token[0]
    yield previous, text[start:]
