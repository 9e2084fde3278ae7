"""The options of inference, including the meaning of the data's weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ogive.errors import InputError


@dataclass(frozen=True, kw_only=True)
class InferenceOptions:
    """The options of `run_inference`. An invalid combination raises `InputError` on construction."""

    method: Literal["auto", "ml", "firth"] = "auto"
    """`auto` is maximum likelihood where that exists, and otherwise for two classes Firth's estimate with
    the intercept corrected (FLIC). `firth` is Firth's estimate without that correction."""
    se: Literal["model", "hc0", "hc1"] | None = None
    """Default: `model`, or `hc0` under sampling weights, class weights or clusters."""
    sampling: bool = False
    """The weights are sampling weights, so each row is one observation. Otherwise they are frequencies."""
    class_weight: Sequence[float] | None = None
    """The factor of each class that has already been multiplied into the data's weights."""
    clustered: bool = False
    """The data's tag `cluster` holds an integer for each row, equal within a cluster."""
    survey: bool = False
    """The clusters are nested in strata, and the data has the tags of `SurveyDesign.tag_units`."""
    intervals: Literal["wald", "profile"] | None = None
    """Default: Wald intervals for maximum likelihood, and profile intervals for Firth's estimate."""
    level: float = 0.95
    intercept: bool = True
    order: Sequence[int] | None = None
    """All the columns, in the user's order. Of a collinear set, the last in this order is dropped."""
    names: Sequence[str] | None = None
    """The name of each column of the matrix, for messages."""

    def __post_init__(self) -> None:
        if self.se not in (None, "model", "hc0", "hc1"):
            raise InputError(f"se must be model, hc0 or hc1, not {self.se!r}.")
        if self.intervals not in (None, "wald", "profile"):
            raise InputError(f"intervals must be wald or profile, not {self.intervals!r}.")
        if not 0 < self.level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.95, not {self.level}.")
        if self.se == "model" and self.sandwich_cause:
            raise InputError(f"se=model would be wrong with {self.sandwich_cause}: use hc0 or hc1.")
        if self.intervals == "profile" and self.robust:
            cause = self.sandwich_cause or f"se={self.se}"
            raise InputError(f"Profile intervals do not allow for {cause}: use Wald intervals.")

    @property
    def class_factors(self) -> np.ndarray:
        """`class_weight` as an array that broadcasts over the classes."""
        return np.array(1 if self.class_weight is None else self.class_weight, np.float64)

    @property
    def reweighted(self) -> bool:
        """Whether the weights are not frequencies, which makes the objective a pseudo-likelihood."""
        return self.sampling or bool((self.class_factors != 1).any())

    @property
    def sandwich_cause(self) -> str | None:
        """What rules out model-based standard errors, if anything."""
        if self.reweighted:
            return "sampling weights" if self.sampling else "class weights"
        return "clusters" if self.clustered else None

    @property
    def se_kind(self) -> Literal["model", "hc0", "hc1", "cluster", "cluster-hc1", "survey"]:
        """The kind of standard error that results."""
        if self.survey:
            return "survey"
        if self.clustered:
            return "cluster-hc1" if self.se == "hc1" else "cluster"
        return self.se or ("hc0" if self.robust else "model")

    @property
    def robust(self) -> bool:
        """Whether the standard errors are of the sandwich kind."""
        return self.se in ("hc0", "hc1") or self.sandwich_cause is not None
