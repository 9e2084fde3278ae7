"""The sentences of a summary that describe the estimator, the limits and the goodness of fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from ogive.families import Family
from ogive.model.display import format_number
from ogive.model.estimate import Estimate, Estimation, Label
from ogive.model.metrics import ChiSquaredTest, Evaluation

_ESTIMATOR_NAMES = {
    "none": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "ridge": "ridge",
    "lasso": "lasso",
    "elasticnet": "elastic net",
}
_STANDARD_ERROR_NAMES = {
    "model": "model-based",
    "hc0": "robust (HC0)",
    "hc1": "robust (HC1)",
    "cluster": "cluster-robust",
    "cluster-hc1": "cluster-robust (HC1)",
    "survey": "design-based",
}
_LINK_NAMES = {"logit": "logistic", "probit": "probit", "cloglog": "complementary log-log"}
_MAX_LISTED_CLASSES = 12
_INTERVAL_NAMES = {"wald": "Wald", "profile": "profile-likelihood", "mixed": "Wald and profile"}
_SUMMARY_METRICS = ("log loss", "ROC AUC", "accuracy", "precision", "recall")


def get_model_name(family: Family) -> str:
    """Return a name such as "Ordinal probit regression"."""
    prefix = "" if family.name in ("binomial", "multinomial") else f"{family.name} "
    return f"{prefix}{_LINK_NAMES[family.link.name]} regression".capitalize()


def describe_class_order(classes: Sequence[Label]) -> str:
    """Return the order of an ordinal model's classes, and the meaning of a coefficient's sign."""
    listed = classes if len(classes) <= _MAX_LISTED_CLASSES else [*classes[:2], "...", classes[-1]]
    return (
        f"{len(classes):,} classes: {' < '.join(map(str, listed))}. "
        "A positive coefficient favours the higher classes."
    )


def describe_estimator(estimation: Estimation) -> Iterator[str]:
    """Yield which estimator was used, why, and whether it failed to converge."""
    name = _ESTIMATOR_NAMES[estimation.penalty]
    if estimation.penalty == "elasticnet":
        name += f" (l1_ratio = {estimation.l1_ratio:g})"
    if estimation.C is not None:
        name += f" with C = {estimation.C:.4g}"
    if estimation.solver != "auto":
        name += f", by {'stochastic ' * (estimation.solver == 'sgd')}gradient descent"
    yield f"Estimator: {name}. {estimation.reason}".rstrip()
    if not estimation.converged:
        yield "The fit has NOT converged: see the notes below."


def describe_uncertainty(estimate: Estimate, has_odds_ratios: bool) -> Iterator[str]:
    """Yield how the standard errors and limits were computed, or why a penalised fit has none."""
    estimation, uncertainty = estimate.estimation, estimate.uncertainty
    if uncertainty:
        method, test = _INTERVAL_NAMES[uncertainty.intervals], ""
        if estimation.penalty == "firth" and uncertainty.intervals == "profile":
            method, test = "penalised profile", " p is from the penalised likelihood-ratio test."
        if uncertainty.df is not None:
            test = f" Tests and limits use Student's t with {uncertainty.df:,} degrees of freedom."
        columns, scale = (
            ("OR low and OR high", "the odds ratio") if has_odds_ratios else ("low and high", "coef")
        )
        yield (
            f"{columns} are the {100 * uncertainty.level:g}% {method} limits of {scale}."
            f"{test} Standard errors, of coef, are {_STANDARD_ERROR_NAMES[uncertainty.kind]}."
        )
    elif estimation.C is not None:
        slopes = estimate.coef[:-1]
        sparsity = f" {np.count_nonzero(slopes):,} of {slopes.size:,} coefficients are not zero."
        yield "A penalised fit has no ordinary standard errors or p-values." + sparsity * bool(
            estimation.l1_ratio
        )


def describe_likelihood(estimation: Estimation) -> str:
    """Return the likelihood-based measures of fit."""
    measures = {
        "log-likelihood": estimation.log_likelihood,
        "deviance": estimation.deviance,
        "AIC": estimation.aic,
        "BIC": estimation.bic,
    }
    parts = [f"{name} {value:,.2f}" for name, value in measures.items() if value is not None]
    if estimation.pseudo_r2 is not None:
        parts.append(f"McFadden's R2 {estimation.pseudo_r2:.3f}")
    return f"Training {', '.join(parts)}."


def describe_likelihood_ratio_test(test: ChiSquaredTest) -> str:
    """Return the overall test of the model."""
    return (
        f"Likelihood-ratio test of all terms: chi-squared {test.statistic:,.2f} on {test.df:,} df, "
        f"p {format_number(test.p, 3) if test.p else '< 1e-300'}."
    )


def describe_evaluation(evaluation: Evaluation, model_threshold: float) -> str:
    """Return the main metrics, with their threshold if it is not `model_threshold`."""
    parts = [
        f"{name} {value}" for name, value in evaluation.format_metrics().items() if name in _SUMMARY_METRICS
    ]
    if evaluation.scored_on == "bootstrap" and evaluation.calibration_slope is not None:
        parts.insert(2, f"calibration slope {evaluation.calibration_slope:.4f}")
    if evaluation.dispersion is not None:
        parts.insert(2, f"dispersion {evaluation.dispersion:.4f}")
    threshold = evaluation.threshold
    suffix = "" if threshold in (None, model_threshold) else f" at a threshold of {threshold:.4g}"
    return f"{evaluation.format_title()}: {', '.join(parts)}{suffix}."
