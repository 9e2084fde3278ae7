"""Decomposition of the linear predictor into the contributions of columns, and the reason codes among them.

A term contributes its coefficient times its distance from its training mean, so that the sum over a column's
terms depends on neither units nor reference levels.
"""

from collections import Counter
from numbers import Integral

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import format_list, format_value, quote_value
from ogive.model.estimate import Label
from ogive.model.state import ModelState
from ogive.preprocessing import Design, LibsvmVariable, TextVariable

AVERAGE_NAME = "(average)"
MAX_REASON_COUNT = 100
_BLOCK_SIZE = 1 << 16  # Contributions that are ranked at a time, so that they stay in the CPU cache.


class ContributionGroups:
    """The terms of a model, grouped by the column or the interaction of columns that they come from."""

    def __init__(self, model: ModelState, towards: Label | None = None) -> None:
        encoder = model.encoder
        if (grouping := encoder.outcome.grouping) == "strata":
            raise InputError("A model with strata has no contributions: its log odds depend on other rows.")
        self.model, self.towards = model, None if towards is None else _find_class(model, towards)
        block_columns = {block.label: block.columns for block in encoder.blocks}
        self.columns = list(dict.fromkeys(block_columns[label] for label in encoder.groups))
        """The table columns of each group. An offset, and then the group intercepts, come after these."""
        self.names = [":".join(columns) for columns in self.columns]
        self.names += [f"{encoder.offset} (offset)"] if encoder.offset else []
        self.names += [f"({grouping.replace('_', ' ')})"] if grouping else []
        self.term_groups = np.zeros(len(encoder.means), np.intp)
        indices = {columns: index for index, columns in enumerate(self.columns)}
        for label, terms in encoder.groups.items():
            self.term_groups[terms] = indices[block_columns[label]]
        variables = [encoder.variables[columns[0]] for columns in self.columns]
        self.is_itemized = np.array([isinstance(v, TextVariable | LibsvmVariable) for v in variables], bool)
        """The groups whose terms, words or LIBSVM features, are explained one by one."""
        self.means = np.zeros((len(self.columns), model.coef.shape[1]))
        np.add.at(self.means, self.term_groups, encoder.means[:, None] * model.coef[:-1])


def _find_class(model: ModelState, label: Label) -> int:
    outcome = model.encoder.outcome
    index = int(outcome.label_encoder.encode([format_value(label)])[0])
    if index == len(outcome.classes):
        raise InputError(
            f"towards is {quote_value(label)}, but the classes are {format_list(model.classes)}."
        )
    index = model.classes.index(outcome.labels[index])
    if model.family.predictor_count == 1 and 0 < index < len(model.classes) - 1:
        raise InputError(
            f"In an ordinal model, towards must be the lowest or highest class, not {quote_value(label)}."
        )
    return index


class Contributions:
    """The contributions of each row of a design to its linear predictor of `towards` against `against`.

    With one linear predictor these are the last class and the first. With several they are the predicted
    class, or the one that `groups` names, and the most probable of the others.
    """

    def __init__(self, groups: ContributionGroups, design: Design, predictor: np.ndarray) -> None:
        self._groups, self._design, self._coef = groups, design, groups.model.coef
        row_count, last = len(predictor), groups.model.family.class_count - 1
        if predictor.shape[1] == 1:
            self.towards = np.full(row_count, last if groups.towards is None else groups.towards)
            self.against = last - self.towards
        else:
            self.towards = (
                predictor.argmax(axis=1) if groups.towards is None else np.full(row_count, groups.towards)
            )
            is_towards = self.towards[:, None] == np.arange(last + 1)
            self.against = np.where(is_towards, -np.inf, predictor).argmax(axis=1)
        self.average = np.zeros(row_count) + self._contrast(self._coef[-1:] + groups.means.sum(axis=0), 0)
        """The linear predictor of a row that has the training mean of each term, and no words."""
        self.values = self._sum_groups()
        """Of shape (groups, rows). With `average`, a row's values sum to its linear predictor."""
        if design.groups is not None:
            # A new level's intercept is averaged over, so its contribution is what the others leave.
            total = self._contrast(predictor, np.arange(row_count))
            self.values[-1] = total - self.average - self.values.sum(axis=0)

    def _contrast(
        self, table: np.ndarray, indices: np.ndarray | int, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Return `table[indices]`, which has a value for each linear predictor, as each row's contrast."""
        if table.shape[1] == 1:
            values = table[:, 0][indices]
            return -values if self._groups.towards == 0 else values
        return table[indices, self.towards[rows]] - table[indices, self.against[rows]]

    def _sum_groups(self) -> np.ndarray:
        groups, design, coef = self._groups, self._design, self._coef
        values, start = np.zeros((len(groups.names), design.row_count)), 0
        for index in range(len(groups.columns)):
            values[index] = -self._contrast(groups.means, index)
        for column in () if design.dense is None else design.dense.T:
            values[groups.term_groups[start]] += column * self._contrast(coef, start)
            start += 1
        for block in design.sparse_blocks:
            entries = block.values * self._contrast(coef, start + block.indices, block.rows)
            values[groups.term_groups[start]] += block.sum_rows(entries)
            start += block.column_count
        for codes, level_count in zip(() if design.codes is None else design.codes.T, design.level_counts):
            effects = np.pad(coef[start : start + level_count], ((0, 1), (0, 0)))  # The code -1 adds nothing.
            values[groups.term_groups[start]] += self._contrast(effects, codes)
            start += level_count
        for rows, scale, terms, frequencies in design.unseen_encodings:
            if len(terms):
                mean_effect = self._contrast(frequencies[None] @ coef[terms], 0, rows)
                values[groups.term_groups[terms[0]], rows] += scale * mean_effect
        if design.offset is not None:
            values[len(groups.columns)] = design.offset * self._contrast(np.ones_like(coef[:1]), 0)
        return values

    def compute_term_contributions(
        self, rows: np.ndarray, terms: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """Return the contribution of each entry of the design matrix, given in coordinate format."""
        return (values - self._groups.model.encoder.means[terms]) * self._contrast(self._coef, terms, rows)

    def tabulate_values(self) -> list[pl.Series]:
        """Return a column for the average and for each group, after the two classes if they vary by row."""
        labels, columns = self._groups.model.class_labels, []
        if self._coef.shape[1] > 1:
            columns = [
                labels.gather(self.towards).alias("(towards)"),
                labels.gather(self.against).alias("(against)"),
            ]
        columns += map(pl.Series, [AVERAGE_NAME, *self._groups.names], [self.average, *self.values])
        name, count = Counter(column.name for column in columns).most_common(1)[0]
        if count > 1:
            raise InputError(f"Two columns of contributions would be named {quote_value(name)}: rename one.")
        return columns

    def tabulate_reasons(self, reason_count: int) -> list[pl.Series]:
        """Return the names and values of each row's largest positive contributions, padded with nulls."""
        groups, names, values = self._groups, self._groups.names, self.values
        if groups.is_itemized.any():
            word_terms, word_values = self._rank_words(reason_count)
            names, values = names + groups.model.encoder.names, np.vstack([values, word_values])
            values[np.flatnonzero(groups.is_itemized)] = 0
        indices, largest = _find_largest(values, reason_count)
        if groups.is_itemized.any():
            ranks = indices - len(groups.names)
            terms = np.take_along_axis(word_terms, ranks.clip(0), axis=0)
            indices = np.where(ranks < 0, indices, len(groups.names) + terms)
        labels, columns = pl.Series([*names, None], dtype=pl.String), []
        # A rounding error is no reason: an unseen level or an imputed mean contributes 0 in exact arithmetic.
        for rank, is_reason in enumerate(largest > 1e-12):
            reasons = labels.gather(np.where(is_reason, indices[rank], len(names)))
            amounts = pl.Series(np.where(is_reason, largest[rank], np.nan), nan_to_null=True)
            columns += [reasons.alias(f"reason_{rank + 1}"), amounts.alias(f"contribution_{rank + 1}")]
        return columns

    def _rank_words(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the terms and contributions, of shape (count, rows), of each row's top words."""
        groups, design = self._groups, self._design
        entries, start = [], 0 if design.dense is None else design.dense.shape[1]
        for block in design.sparse_blocks:
            if groups.is_itemized[groups.term_groups[start]]:
                entries.append((block.rows, start + block.indices, block.values))
            start += block.column_count
        rows, terms, values = map(np.concatenate, zip(*entries))
        contributions = self.compute_term_contributions(rows, terms, values)
        order = np.flatnonzero(contributions > 0)
        order = order[np.lexsort((-contributions[order], rows[order]))]
        ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
        order, ranks = order[ranks < count], ranks[ranks < count]
        top_terms, top_values = (
            np.zeros((count, design.row_count), np.intp),
            np.zeros((count, design.row_count)),
        )
        top_terms[ranks, rows[order]], top_values[ranks, rows[order]] = terms[order], contributions[order]
        return top_terms, top_values


def validate_reason_count(reason_count: int) -> None:
    """Raise InputError unless `reason_count` is a valid number of reasons for each row."""
    if not isinstance(reason_count, Integral) or not 0 <= reason_count <= MAX_REASON_COUNT:
        raise InputError(f"reasons must be an integer from 0 to {MAX_REASON_COUNT}, not {reason_count}.")


def _find_largest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and values of `count` entries of each column: positive ones first, descending.

    Positive floats are ordered like their bit patterns. With the row index in the lowest bits, a vectorised
    maximum finds it several times faster than argmax along the short axis. The first of equal entries wins.
    """
    (group_count, row_count), shape = values.shape, (count, values.shape[1])
    indices, largest, flat_values = np.zeros(shape, np.intp), np.zeros(shape), values.ravel()
    mask, step = (1 << group_count.bit_length()) - 1, _BLOCK_SIZE // (group_count + 1) + 1
    for start in range(0, row_count, step):
        span = slice(start, start + step)
        keys = values[:, span].view(np.int64) | mask
        keys -= np.arange(group_count)[:, None]
        columns = np.arange(keys.shape[1])
        for rank in range(min(count, group_count)):
            indices[rank, span] = best = ~keys.max(axis=0) & mask
            largest[rank, span] = flat_values[start:].take(best * row_count + columns)
            keys.put(best * len(columns) + columns, np.iinfo(np.int64).min)
    return indices, largest
