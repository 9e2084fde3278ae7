"""The fit of one column alone, which gives its crude odds ratios."""

from dataclasses import replace
from typing import Any

from ogive.fitting import Options
from ogive.fitting.estimation import estimate_model
from ogive.fitting.problem import Problem
from ogive.io import Batch
from ogive.model import Model
from ogive.model.wald import Parameters
from ogive.postestimation.refit import encode_partition
from ogive.preprocessing import Block, EncoderFitResult, fit_group_variables


def fit_crude_model(model: Model, batch: Batch, blocks: list[Block]) -> Model:
    """Fit the terms of `blocks` alone, with the rows, weights, offset and design of `model`."""
    # A level that is collinear with another column in the model is estimable without that column.
    encoder = replace(model.encoder, blocks=[replace(block, dropped=[]) for block in blocks])
    if grouping := encoder.outcome.grouping:
        # The fit replaced the intercept by strata or fixed effects, and stored only the informative groups.
        _, group_variables = fit_group_variables(batch, encoder.outcome, may_drop=True)
        has_intercept = encoder.has_intercept or grouping != "random_intercepts"
        encoder = replace(encoder, has_intercept=has_intercept, group_variables=group_variables)
    partition = encode_partition(encoder, batch)
    class_weight_sums = partition.family.sum_class_weights(partition.y, partition.weights).tolist()
    encoding = EncoderFitResult(encoder, [], len(partition.y), class_weight_sums, "absent", {})
    return estimate_model(Problem(encoding, partition, _recover_options(model)))


def _recover_options(model: Model) -> Options:
    """Return the options of the model's fit that its encoder does not hold."""
    estimation, uncertainty, outcome = model.estimation, Parameters(model).uncertainty, model.encoder.outcome
    classes, is_firth = [str(label) for label in model.classes], estimation.penalty == "firth"
    options: dict[str, Any] = {"level": uncertainty.level, "cluster": outcome.cluster, "missing": "indicate"}
    # An automatic choice of Firth's estimate is made again for each column.
    options["penalty"] = "firth" if is_firth and not estimation.reason else "auto"
    if uncertainty.kind.endswith(("hc0", "hc1")):
        options["se"] = uncertainty.kind[-3:]
    if uncertainty.intervals != "mixed":
        options["intervals"] = uncertainty.intervals
    if estimation.class_weight is not None:
        options["class_weight"] = dict(zip(classes, estimation.class_weight))
    if model.baseline is not None:
        options["baseline"] = {outcome.target: classes[model.baseline]}
    if estimation.bias_correction is not None:
        options["bias_correction"] = estimation.bias_correction
    return Options(
        **options, survey_strata=outcome.survey_strata, quadrature_points=estimation.quadrature_points
    )
