"""The summary of a model that has an encoder, which knows more about its terms than an estimator does."""

from ogive.io import format_value
from ogive.model.state import ModelState
from ogive.model.summary.groups import GroupSummary
from ogive.model.summary.summary import Summary


def summarize_model(model: ModelState) -> Summary:
    """Return the summary of `model`."""
    encoder, outcome = model.encoder, model.encoder.outcome
    return Summary(
        estimate=model,
        family=model.family,
        target=outcome.target,
        classes=model.classes,
        term_names=encoder.names,
        has_intercept=encoder.has_intercept and model.thresholds is None,
        term_order=encoder.order,
        threshold=model.threshold,
        cutoff=outcome.comparison and f"{outcome.comparison} {format_value(outcome.comparison_value)}",
        can_swap_classes=not outcome.one_vs_rest and model.thresholds is None,
        term_scales=encoder.scales,
        is_word=encoder.kinds == "word",
        is_basis=encoder.is_basis,
        splines={column: terms for column, (_, terms) in encoder.find_expansions("pspline").items()},
        reference_levels=encoder.reference_levels,
        empty_cells=encoder.empty_cells,
        evaluations=model.evaluations,
        groups=GroupSummary(encoder) if outcome.grouping else None,
    )
