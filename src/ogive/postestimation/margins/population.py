"""One pass over a table, which averages a prediction under each scenario within each group of rows."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.errors import InputError, validate_keywords
from ogive.io import Batch, ColumnIndex, ReadOptions, factorize_column, format_list, parse_float, quote_value
from ogive.model import Model, warn_caller
from ogive.model.wald import resolve_value
from ogive.postestimation.margins.averagers import Averager
from ogive.preprocessing import (
    CategoricalVariable,
    Design,
    EffectRows,
    NumericVariable,
    describe_unseen_values,
    is_missing_label,
)

MAX_CELL_COUNT = 10_000
"""The limit on the number of combinations of `at` values and `by` groups."""
EMPTY_CELL = "it depends on a combination of levels that no training row has"
COLLINEAR = "a term that it needs was left out as collinear"

type Setting = tuple[tuple[str, Any], ...]
"""Pairs of a column and the value that it is set to in every row."""
type Group = tuple[str, ...]


class Scenario(NamedTuple):
    """What to average: the prediction under `setting`, or its derivative in `derivative_column`."""

    setting: Setting
    derivative_column: str | None = None


class Population:
    """The rows to average over: those that a fit would use, as far as the table has the columns to tell."""

    def __init__(
        self,
        model: Model,
        data: Any,
        at: Mapping[str, Any] | None,
        by: str | Sequence[str] | None,
        reading: dict[str, Any],
    ) -> None:
        validate_keywords(reading, ReadOptions)
        self.model, encoder, outcome = model, model.encoder, model.encoder.outcome
        self.settings = _expand_settings(model, {} if at is None else at)
        self.at_columns = [column for column, _ in self.settings[0]]
        by_names = [by] if isinstance(by, str) else list(by or ())
        optional = [outcome.target, outcome.trials, outcome.failures, *self.at_columns]
        self.table = encoder.open_table(
            data, ReadOptions(**reading), by_names, outcome=True, optional=optional
        )
        variable_index = ColumnIndex(encoder.variables)
        sources = [self.table.column_index.find(name) for name in by_names]
        self._by_sources = {variable_index.get(source) or source: source for source in sources}
        for column in self._by_sources.keys() & set(self.at_columns):
            raise InputError(f"The column {quote_value(column)} cannot be in both at and by.")
        self.fractional_columns: set[str] = set()
        """Of the predictors that range from 0 to 1, those with a value in between. `average` fills it."""

    def average(
        self, averager: Averager, scenarios: Sequence[Scenario]
    ) -> dict[Group, dict[Scenario, np.ndarray | str]]:
        """Return the mean of each scenario in each group, or the reason why it is not estimable."""
        sums: dict[Group, dict[Scenario, Any]] = {}
        weight_sums: dict[Group, float] = {}
        unseen_counts = Counter[Any]()
        for group, batch, weights, row_groups in self._iter_groups():
            weight_sums[group] = weight_sums.get(group, 0.0) + weights.sum()
            if len(weight_sums) * len(self.settings) > MAX_CELL_COUNT:
                raise InputError(f"at and by give more than the limit of {MAX_CELL_COUNT:,} combinations.")
            totals, batch_counts = sums.setdefault(group, dict.fromkeys(scenarios, 0.0)), Counter[Any]()
            design = None
            # Scenarios that share a setting share its encoding.
            for setting, shared in itertools.groupby(scenarios, lambda scenario: scenario.setting):
                design = self.model.encoder.encode(batch, dict(setting), design)
                design.groups = row_groups
                batch_counts |= design.unseen_counts
                for scenario in shared:
                    if cause := self._find_inestimable_cause(setting, design):
                        totals[scenario] = cause
                    elif not isinstance(totals[scenario], str):
                        totals[scenario] += self._sum_scenario(averager, scenario, batch, design, weights)
            unseen_counts.update({key: count for key, count in batch_counts.items() if key[0] != "cell"})
        if not sums:
            raise InputError(
                "The table has no complete rows to average over. If its outcome is blank, remove that column."
            )
        warn_caller([*describe_unseen_values(unseen_counts), *self._describe_absent_weights()])
        return {
            group: {k: v if isinstance(v, str) else v / weight_sums[group] for k, v in sums[group].items()}
            for group in sorted(sums, key=self._get_sort_key)
        }

    def add_labels(self, table: pl.DataFrame, cells: Sequence[tuple[Setting, Group]]) -> pl.DataFrame:
        """Prepend the `at` and `by` columns to `table`, which has equally many rows for each of `cells`."""
        variables, labels = self.model.encoder.variables, []
        for index, column in enumerate(self.at_columns):
            labels.append(pl.Series(column, [setting[index][1] for setting, _ in cells]))
            if getattr(variables[column], "is_date", False):
                labels[-1] = (labels[-1] * 86_400e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        for index, column in enumerate(self._by_sources):
            texts = pl.Series(column, [group[index] or None for _, group in cells], pl.String)
            is_category = isinstance(variables.get(column), CategoricalVariable)
            casts = (
                [] if is_category else [texts.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64)]
            )
            labels.append(next(c for c in (*casts, texts) if c.null_count() == texts.null_count()))
        # A predictor may have the name of a result column, such as `term` or `class`.
        labels = [s.alias(f"{s.name}_value") if s.name in table.columns else s for s in labels]
        rows = np.repeat(np.arange(len(cells)), len(table) // len(cells))
        return pl.DataFrame([*(series.gather(rows) for series in labels), *table])

    def _iter_groups(self) -> Iterator[tuple[Group, Batch, np.ndarray, EffectRows | None]]:
        """Yield the rows of each group in each batch, with their weights and any group intercepts."""
        encoder = self.model.encoder
        for whole_batch in encoder.iter_batches(self.table):
            batch, _, weights, *_ = encoder.outcome.restrict_to(whole_batch.columns).select_rows(whole_batch)
            weights, row_groups = np.ones(len(batch)) if weights is None else weights, None
            if encoder.outcome.grouping:
                rows, row_groups = _linearize_groups(self.model, batch)
                batch, weights = batch.take(rows), weights[rows]
            if not len(batch):
                continue
            for column, variable in encoder.variables.items():
                if is_unit_range(variable) and column in batch.columns:
                    values = variable.read_values(batch)  # type: ignore[union-attr]
                    if ((values > 0) & (values < 1)).any():
                        self.fractional_columns.add(column)
            if not self._by_sources:
                yield (), batch, weights, row_groups
                continue
            labels, codes = zip(*(self._read_group_labels(batch, column) for column in self._by_sources))
            order = np.lexsort(codes)
            starts = np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)) + 1
            for rows in np.split(order, starts):
                group = tuple(str(names[code[rows[0]]]) for names, code in zip(labels, codes))
                yield group, batch.take(rows), weights[rows], row_groups and row_groups.select_rows(rows)

    def _read_group_labels(self, batch: Batch, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct labels of a `by` column, spelt as the model's levels, and each row's index."""
        assert (frame := batch.passthrough_columns) is not None
        factorized = factorize_column(frame[self._by_sources[column]])
        labels, variable = factorized.format_values(), self.model.encoder.variables.get(column)
        if isinstance(variable, CategoricalVariable):
            indices, levels = variable.label_encoder.encode(labels), variable.levels
            labels = [levels[i] if i < len(levels) else label for i, label in zip(indices, labels)]
        else:
            labels = ["" if is_missing_label(label) else label for label in labels]
        distinct, inverse = np.unique(labels, return_inverse=True)
        return distinct, inverse[factorized.codes]

    def _get_sort_key(self, group: Group) -> list[tuple[Any, ...]]:
        """Levels keep the model's order. Numbers sort by value, and a missing label is last."""
        keys = []
        for column, label in zip(self._by_sources, group):
            levels, number = (
                getattr(self.model.encoder.variables.get(column), "levels", []),
                parse_float(label),
            )
            rank = levels.index(label) if label in levels else math.inf if number is None else number
            keys.append((not label, rank, label))
        return keys

    def _sum_scenario(
        self, averager: Averager, scenario: Scenario, batch: Batch, design: Design, weights: np.ndarray
    ) -> np.ndarray:
        if scenario.derivative_column is None:
            return averager.sum_values(design, weights)
        encoder = self.model.encoder
        derivative = encoder.encode_derivative(batch, scenario.derivative_column, dict(scenario.setting))
        return averager.sum_derivatives(design, derivative, weights)

    def _find_inestimable_cause(self, setting: Setting, design: Design) -> str | None:
        encoder = self.model.encoder
        for column, value in setting:
            if isinstance(variable := encoder.variables[column], CategoricalVariable):
                name = variable.names[variable.levels.index(value)]
                if name in self.model.estimation.aliased and name not in encoder.names:
                    return COLLINEAR
        return EMPTY_CELL if design.has_empty_cell else None

    def _describe_absent_weights(self) -> list[str]:
        outcome = self.model.encoder.outcome
        columns = [outcome.weights, outcome.trials, outcome.failures, outcome.failures and outcome.target]
        absent = [column for column in columns if column and not self.table.column_index.get(column)]
        return [f"The table has no {format_list(absent)}, so its rows are not weighted by it."] * bool(absent)


def is_unit_range(variable: Any) -> bool:
    """Whether a variable is numeric, and its training values range from exactly 0 to exactly 1."""
    is_number = isinstance(variable, NumericVariable) and not variable.is_date
    return is_number and (variable.minimum, variable.maximum) == (0, 1)


def _linearize_groups(model: Model, batch: Batch) -> tuple[np.ndarray, EffectRows]:
    """Return the rows that a fit would use, and their intercepts, which a scenario leaves unchanged."""
    design, outcome = model.encoder.encode(batch), model.encoder.outcome
    assert (groups := design.groups) is not None
    if outcome.grouping == "strata" and outcome.target in batch.columns:
        groups = groups.condition_on(outcome.encode_target(batch))
    root = model.coef[:, :0] if model.root is None else model.root
    predictor = replace(design, groups=None).compute_linear_predictor(model.coef)[:, 0]
    factors = replace(design, groups=None, offset=None).compute_linear_predictor(root)
    rows = np.flatnonzero(groups.find_informative_rows())
    return rows, groups.linearize(predictor, factors).select_rows(rows)


def _expand_settings(model: Model, at: Mapping[str, Any]) -> list[Setting]:
    """Return every combination of the values in `at`. The last column varies fastest."""
    if not isinstance(at, Mapping):
        raise InputError('at must map each column to one or more values, as in {"age": [40, 60]}.')
    choices = []
    for name, values in at.items():
        values = list(values) if hasattr(values, "__iter__") and not isinstance(values, str) else [values]
        if not values:
            raise InputError(f"at has no value for {quote_value(name)}.")
        choices.append(list(dict.fromkeys(resolve_value(model.encoder, name, value) for value in values)))
    if math.prod(map(len, choices)) > MAX_CELL_COUNT:
        raise InputError(f"at gives more than the limit of {MAX_CELL_COUNT:,} combinations.")
    return list(itertools.product(*choices))
