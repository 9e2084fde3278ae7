"""The stored fields of a model. The modules that implement `Model`'s methods depend on this class alone."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.families import Family, Ordinal
from ogive.model.distributions import TrainingDistributions
from ogive.model.estimate import Estimate, Label
from ogive.model.metrics import Evaluation, SampleDesign
from ogive.preprocessing import Encoder

if TYPE_CHECKING:
    from ogive.export import RowScorer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelState(Estimate):
    """An estimate, with the encoder that defines its terms and the rule that predicts a class."""

    encoder: Encoder
    threshold: float = 0.5
    evaluations: list[Evaluation] = field(default_factory=list)
    """The scores on the training rows, then those on a test table or from cross-validation, if any."""
    distributions: TrainingDistributions | None = None
    """A version 1 model file has none."""

    def __post_init__(self) -> None:
        class_count = len(self.encoder.outcome.classes)
        if (self.thresholds is not None) != (self.encoder.outcome.family == "ordinal"):
            raise InputError("An ordinal model must have thresholds, and no other model can.")
        if self.thresholds is not None:
            self.thresholds.validate(class_count, self.root)
        shape = self.family.get_coefficient_shape(len(self.encoder.means))
        if self.coef.shape != shape or not np.isfinite(self.coef).all():
            raise InputError(f"The coefficients must be {shape[0]} by {shape[1]} finite numbers.")
        if not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold must be a probability from 0 to 1, not {self.threshold}.")
        if self.baseline is not None and not (
            self.family.is_shift_invariant and 0 <= self.baseline < class_count
        ):
            raise InputError("The baseline must be one of three or more classes.")
        if self.uncertainty is not None:
            self.uncertainty.validate(shape)
        if (root := self.root) is not None and not (
            root.size
            and len(root) == shape[0] * (shape[1] - self.family.is_shift_invariant)
            and np.isfinite(root).all()
        ):
            raise InputError("The covariance must have a row of finite numbers for each coefficient.")

    def check_loaded(self) -> None:
        """Raise ValueError if the fields of a loaded model are inconsistent."""
        if (self.root is None) != (self.uncertainty is None):
            raise ValueError("it has only one of the standard errors and the covariance")
        for effects in (variable.effects for variable in self.encoder.group_variables):
            if effects and self.root is not None and effects.loadings.shape[1] != self.root.shape[1]:
                raise ValueError("the covariance of the group effects is not valid")
        if self.distributions is not None:
            self.distributions.validate(self.encoder, self.family.merge_for_reporting()[0].class_count)

    @cached_property
    def family(self) -> Family:
        """The distribution of the outcome, which maps linear predictors to probabilities."""
        family = self.encoder.outcome.build_family()
        if isinstance(family, Ordinal) and self.thresholds is not None:
            return family.with_thresholds(self.thresholds.coef)
        return family

    @cached_property
    def class_labels(self) -> pl.Series:
        """`classes`, in the data type of the target column."""
        outcome = self.encoder.outcome
        return outcome.labels.reverse() if outcome.positive == outcome.classes[0] else outcome.labels

    @property
    def classes(self) -> list[Label]:
        """The classes, in the order of the columns of `predict_proba`. Of two, the positive one is second."""
        return self.class_labels.to_list()

    @property
    def positive(self) -> Label | None:
        """The class whose log odds the coefficients describe, where there are two."""
        return self.classes[1] if self.family.class_count == 2 else None

    @property
    def class_suffixes(self) -> dict[int, str]:
        """The classes that have columns in a table of predictions, by index, with the suffix of those."""
        return {1: ""} if self.family.class_count == 2 else dict(enumerate(f"[{c}]" for c in self.classes))

    @cached_property
    def row_scorer(self) -> "RowScorer":
        """The form of the model that `predict_row` uses, which is compiled on its first call."""
        from ogive.export import RowScorer

        return RowScorer(self.encoder, self.coef, self.family, self.classes)

    @property
    def notes(self) -> list[str]:
        """The notes of the fit on the data and the estimate."""
        return list(self.estimation.notes)

    @property
    def sample_design(self) -> SampleDesign:
        """What an evaluation may assume about the rows that the model scores."""
        outcome, level = self.encoder.outcome, self.uncertainty.level if self.uncertainty else 0.95
        is_independent = outcome.frequency and not (outcome.group_columns or outcome.grouping)
        return SampleDesign(level if is_independent else None, outcome.is_grouped, self.estimation.parameters)

    def choose_classes(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the predicted class for each row of `probabilities`."""
        if self.family.class_count > 2:
            return probabilities.argmax(axis=1)
        return (probabilities[:, 1] > self.threshold).astype(np.intp)
