"""The public methods of a fitted model. Each delegates to a module of this package."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import polars as pl

from ogive.errors import InputError, validate_keywords
from ogive.io import ReadOptions
from ogive.model.estimate import Label
from ogive.model.explanation import Explanation, explain_row
from ogive.model.metrics import Evaluation, ThresholdCriterion, validate_two_classes
from ogive.model.prediction import (
    Interval,
    PredictionOptions,
    list_columns,
    mask_rows,
    predict_batches,
    predict_row,
    tabulate_contributions,
    tabulate_predictions,
)
from ogive.model.risk import PointScale, build_scorecard, compute_drift, tabulate_scores
from ogive.model.scoring import evaluate_model
from ogive.model.state import ModelState
from ogive.model.summary import Summary, summarize_model, tabulate_group_effects
from ogive.model.wald import Parameters

if TYPE_CHECKING:
    from onnx import ModelProto

    from ogive.deep.nn import Linear


class Model(ModelState):
    """A fitted logistic regression, from `ogive.fit` or `ogive.load`.

    Methods that take `data` accept whatever `ogive.fit` does, and its reading options as keywords.
    """

    def summary(self) -> Summary:
        """The coefficient table with its notes. Print it, show it in a notebook, or take its `to_dict()`."""
        return summarize_model(self)

    def coefficients(self) -> pl.DataFrame:
        """A row for each term (and class): coef, odds_ratio, se, z, p, and the limits of both scales."""
        return self.summary().coefficients()

    def get_covariance(self) -> pl.DataFrame:
        """The covariance matrix of the coefficients and any thresholds, with row labels in `term`."""
        return Parameters(self).tabulate_covariance()

    def get_group_effects(self) -> pl.DataFrame:
        """The fixed effects, or the conditional modes of random intercepts, with a row for each level."""
        return tabulate_group_effects(self.encoder)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def predict(self, data: Any, **reading: Any) -> np.ndarray:
        """The predicted class of each row. A probability exactly at the threshold is negative."""
        probabilities = self.predict_proba(data, **reading)
        indices, rows = self.choose_classes(probabilities), np.flatnonzero(np.isnan(probabilities[:, 0]))
        if len(rows):
            return mask_rows(self.class_labels.gather(indices), rows).to_numpy()
        return self.class_labels.to_numpy()[indices]

    @overload
    def predict_proba(
        self, data: Any, *, intervals: Literal[False] = False, **reading: Any
    ) -> np.ndarray: ...
    @overload
    def predict_proba(self, data: Any, *, intervals: Literal[True], **reading: Any) -> Interval: ...
    def predict_proba(self, data: Any, *, intervals: bool = False, **reading: Any) -> np.ndarray | Interval:
        """The probability of each of `classes` for each row; with `intervals`, also its Wald limits."""
        table = self.encoder.open_table(data, _build_read_options(reading))
        batch_arrays = [scored.arrays for scored in predict_batches(self, table, intervals)]
        arrays = [np.concatenate(parts) for parts in zip(*batch_arrays)]
        return Interval(*arrays) if intervals else arrays[0]

    def predict_row(self, row: Mapping[str, Any]) -> dict[Label, float]:
        """The probability of each class for one row, given its value for each column.

        It equals `predict_proba` and takes microseconds. Several threads can call it at once.
        """
        return predict_row(self, row)

    def predictions(
        self,
        data: Any,
        *,
        keep: Sequence[str] = (),
        intervals: bool = False,
        reasons: int = 0,
        contributions: bool = False,
        towards: Label | None = None,
        **reading: Any,
    ) -> pl.DataFrame:
        """A table of the `keep` columns, `prediction` and `probability` (or `probability[CLASS]`).

        With `intervals`, `low` and `high` follow each probability. `reasons` adds that many pairs of
        `reason_1` and `contribution_1`: the columns that favour the class `towards` most. `contributions`
        adds the columns of `compute_contributions`.
        """
        options = PredictionOptions(keep, intervals, reasons, contributions, towards)
        return pl.concat([*tabulate_predictions(self, data, _build_read_options(reading), options)])

    def prediction_batches(
        self,
        data: Any,
        *,
        keep: Sequence[str] = (),
        intervals: bool = False,
        reasons: int = 0,
        contributions: bool = False,
        towards: Label | None = None,
        **reading: Any,
    ) -> Iterator[pl.DataFrame]:
        """`predictions`, one batch of rows at a time, for data larger than memory."""
        options = PredictionOptions(keep, intervals, reasons, contributions, towards)
        return tabulate_predictions(self, data, _build_read_options(reading), options)

    def compute_contributions(
        self, data: Any, *, towards: Label | None = None, **reading: Any
    ) -> pl.DataFrame:
        """What each column adds to each row's log odds, which are the sum of these and of `(average)`.

        The log odds are those of the class `towards`: by default the positive class, or the predicted one
        among three or more.
        """
        return tabulate_contributions(self, data, _build_read_options(reading), towards)

    def evaluate(
        self,
        data: Any,
        *,
        costs: tuple[float, float] | None = None,
        precision: float | None = None,
        recall: float | None = None,
        **reading: Any,
    ) -> Evaluation:
        """Score the model on rows whose outcome is known.

        Given the `costs` of a false positive and a false negative, or a minimum `precision` or `recall`, it
        also chooses a threshold, which `with_threshold` can store.
        """
        criterion = ThresholdCriterion(costs, precision, recall)
        return evaluate_model(self, data, _build_read_options(reading), criterion, "given")

    def explain(self, data: Any, row: int | None = None, top: int = 10, **reading: Any) -> Explanation:
        """The `top` contributions to the log odds of `row`, which counts from 1."""
        return explain_row(self, data, _build_read_options(reading), 1 if row is None else row, top)

    def build_scorecard(self, points: float = 600, odds: float = 50, pdo: float = 20) -> pl.DataFrame:
        """The counts, weight of evidence, information value and points of each bin of a binned model.

        A row's points add up to its score, which is `points` where the odds against the positive class are
        `odds` to 1, and rises by `pdo` each time that they double.
        """
        return build_scorecard(self, PointScale(points, odds, pdo))

    def compute_scores(
        self, data: Any, points: float = 600, odds: float = 50, pdo: float = 20, **reading: Any
    ) -> np.ndarray:
        """The score of each row, on the scale of `build_scorecard`."""
        batches = tabulate_scores(self, data, _build_read_options(reading), (), PointScale(points, odds, pdo))
        return pl.concat(batches)["score"].to_numpy()

    def compute_drift(self, data: Any, **reading: Any) -> pl.DataFrame:
        """The population stability index of the score and of each column against training, without labels."""
        return compute_drift(self, data, _build_read_options(reading))

    def with_threshold(self, threshold: float) -> Model:
        """A copy of the model that predicts the positive class above the probability `threshold`."""
        validate_two_classes(self.family.class_count)
        return replace(self, threshold=float(threshold))

    def inputs(self, data: Any, **reading: Any) -> np.ndarray:
        """The dense design matrix of `data`. Its columns follow `encoder.names`, as the rows of `coef` do."""
        return self.encoder.encode(
            self.encoder.open_table(data, _build_read_options(reading)).read()
        ).toarray()

    def to_network(self) -> "Linear":
        """The model as a float64 `ogive.deep.nn.Linear` layer, from `inputs(data)` to logits."""
        from ogive import deep

        if grouping := self.encoder.outcome.grouping:
            raise InputError(f"A model with {grouping} cannot be converted: a linear layer has no groups.")
        if self.thresholds is not None or self.family.link.name != "logit":
            kind = "family ordinal" if self.thresholds is not None else f"link {self.family.link.name}"
            raise InputError(f"A model with {kind} cannot be converted: its linear predictor is not a logit.")
        if self.encoder.offset is not None:
            raise InputError("A model with an offset cannot be converted: a linear layer takes no offset.")
        state = {"weight": deep.tensor(self.coef[:-1].T), "bias": deep.tensor(self.coef[-1])}
        if not self.encoder.has_intercept:
            del state["bias"]
        term_count, predictor_count = self.coef[:-1].shape
        layer = deep.nn.Linear(term_count, predictor_count, bias="bias" in state, dtype=deep.float64)
        layer.load_state_dict(state)
        return layer

    def to_sql(
        self, table: str | Sequence[str] = "data", dialect: str = "duckdb", *, keep: Sequence[str] = ()
    ) -> str:
        """A query that selects the columns of `predictions` from the raw columns of `table`.

        `dialect` is duckdb, sqlite, postgres, bigquery, snowflake or spark. `table` is a name such as
        `sales.customers`, or a list of its parts. A row that `predict` would reject gets NULL.
        """
        from ogive.export import build_sql_query

        return build_sql_query(self, table, dialect, list_columns(keep))

    def to_onnx(self) -> "ModelProto":
        """An ONNX model with a float64 or string input for each raw column, and the output `probabilities`.

        A row that `predict` would reject gets NaN.
        """
        from ogive.export import build_onnx_model

        return build_onnx_model(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. An existing file at `path` is replaced only if this succeeds."""
        from ogive.model.storage import write_model  # A fit that saves nothing skips this import.

        write_model(self, path)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote. Nothing in the file is executed."""
    from ogive.model.storage import read_model

    return read_model(Model, path)


def _build_read_options(keywords: dict[str, Any]) -> ReadOptions:
    validate_keywords(keywords, ReadOptions)
    return ReadOptions(**keywords)
