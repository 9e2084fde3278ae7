"""The explanation of one prediction: the largest contributions of its columns and words."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import Batch, ReadOptions, Table
from ogive.model.contributions import ContributionGroups, Contributions
from ogive.model.display import (
    Displayable,
    Paragraph,
    Section,
    TextTable,
    escape_controls,
    format_number,
    truncate_text,
)
from ogive.model.estimate import Label
from ogive.model.prediction import warn_caller
from ogive.model.state import ModelState
from ogive.preprocessing import Design

BAR_WIDTH = 12
MAX_VALUE_WIDTH = 24


@dataclass(frozen=True)
class Contribution:
    """What one column, interaction or word adds to the log odds."""

    term: str
    value: str
    """The row's value; for a word, its TF-IDF weight."""
    contribution: float


@dataclass(frozen=True, repr=False)
class Explanation(Displayable):
    """One row's log odds of the class `towards` against the class `against`, as a sum.

    `average` + the contributions in `terms` + `other_terms` = `log_odds`. The average row has the training
    mean of each term and no words, so a contribution depends on neither units nor reference levels.
    """

    row: int
    prediction: Label
    probability: float
    """That of `towards`: the positive class, the highest of ordered ones, or else the predicted one."""
    towards: Label
    against: Label
    log_odds: float
    average: float
    terms: list[Contribution]
    """The largest contributions, by decreasing magnitude."""
    other_terms: float
    scale: str = "log odds"
    """What `log_odds` holds: "linear predictor" in an ordinal model, or with a link other than logit."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON data."""
        return asdict(self)

    def build_sections(self) -> Iterator[Section]:
        """Yield the paragraphs and tables in reading order."""
        yield [
            Paragraph(
                f"Row {self.row:,} is predicted {self.prediction}; "
                f"the probability of {self.towards} is {self.probability:.4g}."
            ),
            Paragraph(f"Positive values favour {self.towards}, and negative ones {self.against}."),
        ]
        scale = max((abs(term.contribution) for term in self.terms), default=0) or 1
        rows = [("(an average row)", "", f"{self.average:+.3f}", "")]
        for term in self.terms:
            bar = ("+" if term.contribution > 0 else "-") * round(BAR_WIDTH * abs(term.contribution) / scale)
            value = truncate_text(escape_controls(term.value), MAX_VALUE_WIDTH)
            rows.append((term.term, value, f"{term.contribution:+.3f}", bar.ljust(BAR_WIDTH)))
        if self.other_terms:
            rows.append(("(all other terms)", "", f"{self.other_terms:+.3f}", ""))
        rows.append(("(total)", "", f"{self.log_odds:+.3f}", ""))
        yield [TextTable(("term", "value", self.scale, ""), rows)]


def explain_row(model: ModelState, data: Any, read_options: ReadOptions, row: int, top: int) -> Explanation:
    """Explain the prediction for `row` of `data`, which counts from 1, by its `top` contributions."""
    if not isinstance(row, Integral) or row < 1:
        raise InputError(f"row counts from 1, so there is no row {row}.")
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top, the number of terms to list, must be 1 or more, not {top}.")
    groups = ContributionGroups(model)
    batch = _read_row(model.encoder.open_table(data, read_options), row)
    design = model.encoder.encode(batch)
    if design.has_empty_cell:
        raise InputError(f"Row {row:,} cannot be explained: {design.warnings[-1]}")
    warn_caller(design.warnings)
    predictor = design.compute_linear_predictor(model.coef)
    probabilities = model.family.compute_probabilities(predictor)
    contributions = Contributions(groups, design, predictor)
    terms = sorted(
        _list_terms(groups, contributions, batch, design), key=lambda term: -abs(term.contribution)
    )
    towards, average = contributions.towards[0], contributions.average.item()
    is_log_odds = model.family.link.name == "logit" and model.thresholds is None
    return Explanation(
        row=int(row),
        prediction=model.classes[model.choose_classes(probabilities)[0]],
        probability=float(probabilities[0, towards]),
        towards=model.classes[towards],
        against=model.classes[contributions.against[0]],
        log_odds=average + sum(term.contribution for term in terms),
        average=average,
        terms=terms[:top],
        other_terms=sum((term.contribution for term in terms[top:]), 0.0),
        scale="log odds" if is_log_odds else "linear predictor",
    )


def _read_row(table: Table, row: int) -> Batch:
    """Return a batch of the one row, without reading later batches."""
    row_offset = 0
    for batch in table.iter_batches():
        if row <= row_offset + len(batch):
            return batch.take(np.array([row - 1 - row_offset]))
        row_offset += len(batch)
    raise InputError(f"There is no row {row:,}: the table has {row_offset:,}.")


def _list_terms(
    groups: ContributionGroups, contributions: Contributions, batch: Batch, design: Design
) -> Iterator[Contribution]:
    """Yield the contributions of the only row: of each word, and of each other group that has an effect."""
    encoder, values = groups.model.encoder, contributions.values[:, 0].tolist()
    order, sizes = np.argsort(groups.term_groups, kind="stable"), np.bincount(groups.term_groups)
    for index, (columns, terms) in enumerate(zip(groups.columns, np.split(order, sizes.cumsum()))):
        if groups.is_itemized[index]:
            term_values = np.bincount(*design.get_row(0), design.shape[1])[terms]
            by_term = contributions.compute_term_contributions(np.zeros_like(terms), terms, term_values)
            for i in np.flatnonzero(by_term):
                yield Contribution(encoder.names[terms[i]], format_number(term_values[i]), float(by_term[i]))
        elif groups.model.coef[terms].any():
            yield Contribution(groups.names[index], _format_cells(batch, columns), values[index])
    if design.offset is not None:
        index = len(groups.columns)
        yield Contribution(groups.names[index], format_number(design.offset[0].item()), values[index])
    if design.groups is not None:
        yield Contribution(
            groups.names[-1], _format_cells(batch, encoder.outcome.grouping_columns), values[-1]
        )


def _format_cells(batch: Batch, columns: Iterable[str]) -> str:
    return ", ".join(_format_cell(batch.get_column(column)[0]) for column in columns)


def _format_cell(value: object) -> str:
    if isinstance(value, pl.Series):
        return f"{len(value)} values"
    if value is None or value == "":
        return "missing"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
