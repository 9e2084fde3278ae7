"""An estimate laid out as text, as notebook HTML, as a table and as a JSON object."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.distributions import compute_chi_squared_p_value
from ogive.families import Family
from ogive.io import format_list
from ogive.model.display import (
    Displayable,
    Paragraph,
    Section,
    TextTable,
    convert_to_records,
    format_number,
    format_weight,
)
from ogive.model.estimate import Estimate, Label
from ogive.model.metrics import ChiSquaredTest, Evaluation, format_folds
from ogive.model.summary import descriptions
from ogive.model.summary.groups import GroupSummary
from ogive.model.summary.thresholds import build_threshold_section, tabulate_thresholds

MAX_PRINTED_COEFFICIENTS = 250
"""A penalised fit with more coefficients than this prints only the strongest."""
STRONGEST_TERM_COUNT = 10
MAX_PRINTED_LEVELS = 100

_COLUMN_HEADERS = {
    "odds_ratio": "odds ratio",
    "odds_ratio_low": "OR low",
    "odds_ratio_high": "OR high",
}
_ESTIMATION_KEYS = (
    "penalty C l1_ratio standardize reason solver converged rows observations event_count log_likelihood "
    "null_log_likelihood deviance null_deviance aic bic pseudo_r2 aliased bias_correction quadrature_points"
)
_YES_NO_PAIRS = [{"0", "1"}, {"-1", "1"}, {"false", "true"}, {"f", "t"}, {"no", "yes"}, {"n", "y"}]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Displayable):
    """The coefficients of a fit, with what a reader needs to interpret them. Print it."""

    estimate: Estimate
    family: Family
    target: str
    classes: Sequence[Label]
    """Of two classes, the positive one is second."""
    term_names: Sequence[str]
    """The name of each row of `estimate.coef` but the last, which is the intercept."""
    has_intercept: bool = True
    term_order: Sequence[int] | np.ndarray | None = None
    """The indices of the terms to list; by default all of them."""
    threshold: float = 0.5
    cutoff: str | None = None
    """The comparison that defines the positive class, such as `> 15`."""
    can_swap_classes: bool = False
    """Whether the option `positive` can select the other of two classes."""
    term_scales: np.ndarray | None = None
    """A term's strength is its coefficient times this scale."""
    is_word: np.ndarray | None = None
    """Of the terms of a text column, only the strongest are printed."""
    is_basis: np.ndarray | None = None
    """A basis function of a spline or polynomial cannot change alone, so it has no odds ratio."""
    splines: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The terms of each penalised spline, which are too many to print."""
    reference_levels: Mapping[str, str] = field(default_factory=dict)
    empty_cells: Sequence[str] = ()
    """The interaction cells with no training row, whose coefficients are not estimable."""
    evaluations: Sequence[Evaluation] = ()
    groups: GroupSummary | None = None

    @property
    def has_odds_ratios(self) -> bool:
        """Whether the exponential of a coefficient is an odds ratio, which only the logit link gives."""
        return self.family.link.name == "logit"

    @property
    def positive(self) -> Label | None:
        """The class whose log odds the coefficients describe, where there are two."""
        return self.classes[1] if len(self.classes) == 2 else None

    @cached_property
    def likelihood_ratio_test(self) -> ChiSquaredTest | None:
        """The test against the model without predictors, if the deviance is chi-squared under that model."""
        estimation, uncertainty = self.estimate.estimation, self.estimate.uncertainty
        if not (uncertainty and uncertainty.kind == "model" and estimation.penalty == "none"):
            return None
        # With fixed effects or random intercepts, the null likelihood is that of a model without the groups.
        if estimation.bias_correction is not None or estimation.quadrature_points:
            return None
        if not (df := int(np.isfinite(uncertainty.se[:-1]).sum())):
            return None
        statistic = max(estimation.null_deviance - estimation.deviance, 0.0)
        return ChiSquaredTest(statistic, df, compute_chi_squared_p_value(statistic, df))

    def coefficients(self) -> pl.DataFrame:
        """A row for each term (and class). `low` and `high` bound `coef`; what is undefined is null."""
        rows, columns = self._row_indices, self._column_indices
        table: dict[str, Any] = {}
        if self.family.predictor_count > 1:
            table["class"] = pl.Series(self.classes).gather(np.repeat(columns, len(rows)))
        table["term"] = pl.Series(self._row_names, dtype=pl.String).gather(np.tile(rows, len(columns)))
        for name, values in self._compute_statistics(rows, columns).items():
            table[name] = pl.Series(values.ravel("F"), nan_to_null=True)
        return pl.DataFrame(table)

    def to_dict(self) -> dict[str, Any]:
        """The summary as JSON data, with null for whatever does not apply."""
        estimate, estimation, uncertainty = self.estimate, self.estimate.estimation, self.estimate.uncertainty
        evaluation_keys = ("scored_on", "rows", "threshold", "confusion", "notes")
        return {
            "target": self.target,
            "cutoff": self.cutoff,
            "family": self.family.name,
            "link": self.family.link.name,
            "classes": list(self.classes),
            "positive": self.positive,
            "baseline_class": None if estimate.baseline is None else self.classes[estimate.baseline],
            "threshold": None if self.positive is None else self.threshold,
            **{key: getattr(estimation, key) for key in _ESTIMATION_KEYS.split()},
            "likelihood_ratio_test": (test := self.likelihood_ratio_test) and dict(vars(test)),
            "reference_levels": dict(self.reference_levels),
            "empty_cells": list(self.empty_cells),
            "se": uncertainty and uncertainty.kind,
            "intervals": uncertainty and uncertainty.intervals,
            "level": uncertainty and uncertainty.level,
            "df_residual": uncertainty and uncertainty.df,
            "notes": [*filter(None, [estimation.reason]), *estimation.notes],
            "evaluations": [
                {key: getattr(e, key) for key in evaluation_keys}
                | e.get_statistics()
                | {"folds": [dict(vars(f)) for f in e.folds]}
                for e in self.evaluations
            ],
            "terms": convert_to_records(self.coefficients()),
            "thresholds": estimate.thresholds
            and convert_to_records(tabulate_thresholds(estimate.thresholds, self.classes)),
            **(self.groups.to_dict() if self.groups else dict.fromkeys(GroupSummary.KEYS)),
        }

    def build_sections(self) -> Iterator[Section]:
        """Yield the heading, the coefficient tables, the footer and the notes."""
        estimation = self.estimate.estimation
        yield [
            Paragraph(text)
            for text in (
                self._describe_outcome(),
                *descriptions.describe_estimator(estimation),
                *([self.groups.describe_method(estimation)] if self.groups else []),
            )
        ]
        for column in self._column_indices:
            yield from self._build_class_sections(column)
        if self.estimate.thresholds is not None:
            yield build_threshold_section(self.estimate.thresholds, self.classes, self.family.link.name)
        if self.groups:
            yield from self.groups.build_sections()
        folds = [fold for evaluation in self.evaluations for fold in evaluation.folds]
        yield [*map(Paragraph, self._describe_footer()), *format_folds(folds)]
        notes = [*estimation.notes, *(note for evaluation in self.evaluations for note in evaluation.notes)]
        yield [Paragraph(note, is_list_item=True) for note in notes]

    @cached_property
    def _row_names(self) -> list[str]:
        return [*self.term_names, "intercept"]

    @cached_property
    def _row_indices(self) -> np.ndarray:
        terms = np.arange(len(self.term_names)) if self.term_order is None else self.term_order
        return np.r_[[len(self.term_names)] * self.has_intercept, terms].astype(np.intp)

    @cached_property
    def _column_indices(self) -> np.ndarray:
        return np.array([k for k in range(self.family.predictor_count) if k != self.estimate.baseline])

    @cached_property
    def _word_and_other_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The row indices of text terms, and those of the other terms that are printed."""
        rows = self._row_indices
        is_word = np.zeros(len(rows), bool) if self.is_word is None else np.append(self.is_word, False)[rows]
        is_spline = np.isin(rows, [term for terms in self.splines.values() for term in terms])
        return rows[is_word], rows[~is_word & ~is_spline]

    def _compute_statistics(self, rows: np.ndarray, columns: np.ndarray) -> dict[str, np.ndarray]:
        """The fields of `coefficients()` for `rows` by `columns` of `coef`, with NaN where undefined."""
        cells, uncertainty = np.ix_(rows, columns), self.estimate.uncertainty
        coef = self.estimate.coef[cells]
        se = p = low = high = np.full_like(coef, np.nan)
        if uncertainty:
            se, p, low, high = (getattr(uncertainty, name)[cells] for name in ("se", "p", "low", "high"))
        if empty_cells := set(self.empty_cells):
            is_empty = np.array([self._row_names[row] in empty_cells for row in rows], bool)
            coef, se, p, low, high = np.where(is_empty[:, None], np.nan, [coef, se, p, low, high])
        with np.errstate(all="ignore"):
            z, odds_ratios = coef / se, np.exp([coef, low, high])
        if not self.has_odds_ratios:
            odds_ratios[:] = np.nan
        elif self.is_basis is not None:
            odds_ratios[:, np.append(self.is_basis, False)[rows]] = np.nan
        return {
            "coef": coef,
            "odds_ratio": odds_ratios[0],
            "se": se,
            "z": z,
            "p": p,
            "low": low,
            "high": high,
            "odds_ratio_low": odds_ratios[1],
            "odds_ratio_high": odds_ratios[2],
        }

    def _describe_outcome(self) -> str:
        estimation, baseline = self.estimate.estimation, self.estimate.baseline
        target = self.target if self.cutoff is None else f"{self.target} {self.cutoff}"
        sample = f"{estimation.rows:,} rows"
        if not math.isclose(estimation.observations, estimation.rows):
            sample += f" ({format_weight(estimation.observations)} trials)"
        heading = f"{descriptions.get_model_name(self.family)} of {target} on {sample}."
        if self.estimate.thresholds is not None:
            return f"{heading} {descriptions.describe_class_order(self.classes)}"
        if self.positive is None:
            reference = "" if baseline is None else f", each against {self.classes[baseline]}"
            return f"{heading} {len(self.classes)} classes{reference}."
        heading += f" Positive class: {self.positive} (against {self.classes[0]})"
        if (event_count := estimation.event_count) is not None:
            noun = "event" if event_count == 1 else "events"
            heading += (
                f", {format_weight(event_count)} {'weighted ' * (estimation.weight_kind == 'sampling')}{noun}"
            )
        labels = {str(label).lower().removesuffix(".0") for label in self.classes}
        if self.can_swap_classes and labels not in _YES_NO_PAIRS:
            heading += f". To model the other class, set the option positive to {self.classes[0]!r}"
        return f"{heading}."

    def _describe_footer(self) -> Iterator[str]:
        if self.reference_levels:
            levels = [f"{column} = {level}" for column, level in self.reference_levels.items()]
            omitted_count = len(levels) - MAX_PRINTED_LEVELS
            suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
            yield f"Reference levels: {', '.join(levels[:MAX_PRINTED_LEVELS])}{suffix}."
        if self.splines:
            yield (
                f"Splines: {format_list(self.splines, max_count=MAX_PRINTED_LEVELS)}. The report draws their "
                "curves, and the JSON summary lists their coefficients."
            )
        elif self.has_odds_ratios and self.is_basis is not None and self.is_basis.any():
            yield "A basis term of a spline, a polynomial or bins has no odds ratio of its own."
        if self.groups:
            yield self.groups.describe_interpretation()
        elif not self.has_intercept and self.estimate.thresholds is None:
            yield "The model has no intercept."
        yield from descriptions.describe_uncertainty(self.estimate, self.has_odds_ratios)
        yield descriptions.describe_likelihood(self.estimate.estimation)
        if test := self.likelihood_ratio_test:
            yield descriptions.describe_likelihood_ratio_test(test)
        for evaluation in self.evaluations:
            yield descriptions.describe_evaluation(evaluation, self.threshold)
        if self.threshold != 0.5:
            yield f"{self.positive} is predicted above a probability of {self.threshold:.4g}."

    def _build_class_sections(self, column: int) -> Iterator[Section]:
        """Yield the table of one column of `coef`, then those of its strongest words."""
        coef, (words, rows) = self.estimate.coef[:, column], self._word_and_other_rows
        captions = [] if self.family.predictor_count == 1 else [f"Class {self.classes[column]}"]
        is_too_long = len(rows) * len(self._column_indices) > MAX_PRINTED_COEFFICIENTS
        if (
            self.estimate.estimation.C is not None
            and is_too_long
            and len(rows) > 2 * STRONGEST_TERM_COUNT + 1
        ):
            intercept, terms = np.split(rows, [int(self.has_intercept)])
            strengths = np.abs(coef[terms]) * (1 if self.term_scales is None else self.term_scales[terms])
            strongest = _select_strongest(terms, strengths, STRONGEST_TERM_COUNT * (1 if captions else 2))
            captions.append(f"The {len(strongest)} strongest of {len(terms):,} terms:")
            rows = np.r_[intercept, strongest]
        yield [*map(Paragraph, captions), self._build_table(rows, column)]
        signed_labels = [(1, self.classes[column])]
        if self.family.predictor_count == 1:
            signed_labels = [(1, self.classes[-1]), (-1, self.classes[0])]
        for sign, label in signed_labels:
            if len(strongest := _select_strongest(words, sign * coef[words], STRONGEST_TERM_COUNT)):
                caption = f"Strongest of {len(words):,} text terms for {label}:"
                yield [Paragraph(caption), self._build_table(strongest, column)]

    def _build_table(self, rows: np.ndarray, column: int) -> TextTable:
        keys = ["coef", "se", "p"] if self.estimate.uncertainty else ["coef"]
        limits = ["low", "high"] if self.estimate.uncertainty else []
        keys += ["odds_ratio", *(f"odds_ratio_{side}" for side in limits)] if self.has_odds_ratios else limits
        statistics = self._compute_statistics(rows, np.array([column]))
        values = np.hstack([statistics[key] for key in keys])
        # The exponential of the intercept is the odds at the origin, not an odds ratio.
        values[np.ix_(rows == len(self.term_names), [key.startswith("odds") for key in keys])] = np.nan
        digits = [3 if key == "p" else 4 for key in keys]
        cells = [[self._row_names[row], *map(format_number, line, digits)] for row, line in zip(rows, values)]
        return TextTable(["term", *(_COLUMN_HEADERS.get(key, key) for key in keys)], cells)


def _select_strongest(rows: np.ndarray, strengths: np.ndarray, max_count: int) -> np.ndarray:
    """The `rows` with the `max_count` largest positive `strengths`, in decreasing order."""
    minimum = np.partition(strengths, -max_count)[-max_count] if len(rows) > max_count else 0
    candidates = np.flatnonzero((strengths >= minimum) & (strengths > 0))
    return rows[candidates[np.argsort(-strengths[candidates], kind="stable")[:max_count]]]
