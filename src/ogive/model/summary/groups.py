"""What a summary says about strata, fixed effects and random intercepts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import format_list
from ogive.model.display import Section, TextTable, format_number
from ogive.model.estimate import Estimation
from ogive.preprocessing import Encoder

LOGISTIC_VARIANCE = math.pi**2 / 3


@dataclass(frozen=True)
class GroupSummary:
    """The groups of a fitted encoder."""

    KEYS: ClassVar = ("strata", "fixed_effects", "random_effects")
    encoder: Encoder

    def to_dict(self) -> dict[str, Any]:
        """The entries of the summary's JSON. `icc` is a factor's share of the latent variance."""
        outcome, variables, entries = (
            self.encoder.outcome,
            self.encoder.group_variables,
            dict.fromkeys(self.KEYS),
        )
        if outcome.grouping == "strata":
            return entries | {"family": "conditional", "strata": ":".join(outcome.grouping_columns)}
        factors = [{"group": variable.name, "level_count": len(variable.levels)} for variable in variables]
        if outcome.grouping == "fixed_effects":
            return entries | {"fixed_effects": factors}
        sds = [variable.effects.sd or 0.0 for variable in variables if variable.effects]
        total_variance = LOGISTIC_VARIANCE + sum(sd**2 for sd in sds)
        return entries | {
            "random_effects": [
                factor | {"sd": sd, "icc": sd**2 / total_variance} for factor, sd in zip(factors, sds)
            ]
        }

    def describe_method(self, estimation: Estimation) -> str:
        """The sentence that names the groups and the method."""
        outcome = self.encoder.outcome
        names = format_list(":".join(columns) for columns in outcome.grouping_factors)
        if outcome.grouping == "strata":
            return (
                f"The likelihood is conditional on the number of events in each stratum of {names} (exact)."
            )
        if outcome.grouping == "fixed_effects":
            correction = "corrected" if estimation.bias_correction else "not corrected"
            return (
                f"Fixed effects for {names}. The coefficients are {correction} for incidental-parameter bias."
            )
        method = f"adaptive quadrature with {estimation.quadrature_points} points"
        if estimation.quadrature_points == 1:
            method = "Laplace's approximation"
        return f"Random intercepts for {names}, by {method}."

    def build_sections(self) -> Iterator[Section]:
        """Yield the table of the factors."""
        entries = self.to_dict()
        if fixed := entries.get("fixed_effects"):
            yield [
                TextTable(["fixed effect", "levels"], [[e["group"], f"{e['level_count']:,}"] for e in fixed])
            ]
        if random := entries.get("random_effects"):
            rows = [
                [e["group"], f"{e['level_count']:,}", format_number(e["sd"], 4), format_number(e["icc"], 3)]
                for e in random
            ]
            yield [TextTable(["random intercept", "levels", "sd", "intraclass correlation"], rows)]

    def describe_interpretation(self) -> str:
        """The sentence on what the odds ratios and the scores mean."""
        if self.encoder.outcome.grouping == "strata":
            return (
                "Odds ratios compare rows of one stratum. Scores are given each stratum's number of events."
            )
        return "Odds ratios compare rows of one group. Scores use each group's estimated intercept."


def tabulate_group_effects(encoder: Encoder) -> pl.DataFrame:
    """Return `group`, `level`, `effect` and `conditional_sd` for each level."""
    tables = [
        pl.DataFrame({"level": variable.levels, "effect": effects.values[:-1]}).select(
            pl.lit(variable.name).alias("group"),
            pl.all(),
            conditional_sd=pl.Series(np.sqrt(effects.variances[:-1])),
        )
        for variable in encoder.group_variables
        if (effects := variable.effects)
    ]
    if not tables:
        raise InputError("Only a model with fixed_effects or random_intercepts has group effects.")
    return pl.concat(tables)
