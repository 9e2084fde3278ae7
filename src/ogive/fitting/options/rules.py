"""Which estimator the options select, and which options are compatible. Nothing here needs the data."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ogive.errors import InputError

if TYPE_CHECKING:
    from ogive.fitting.options import Options
    from ogive.preprocessing import OutcomeSpec

INFERENCE_OPTIONS = ("se", "intervals", "level")
SEARCH_OPTIONS = ("cv", "scoring")
BOUND_OPTIONS = ("lower", "upper", "monotone")
DESCENT_OPTIONS = ("learning_rate", "epochs", "batch_size", "momentum")


class Estimator(NamedTuple):
    """An estimation method. `estimation.dispatch` maps each one to the function that fits it."""

    description: str
    is_requested: Callable[[Options], bool]
    supported_options: tuple[str, ...]
    """An option that any estimator lists here is rejected by every estimator that does not."""
    unsupported_options: tuple[str, ...] = ()
    """General options, such as `offset` or `memory`, that this estimator cannot apply."""


PENALIZED = Estimator(
    "a penalised fit",
    lambda options: options.is_penalized,
    ("C", "l1_ratio", "penalty_factors", "splines", "solver", "device", *SEARCH_OPTIONS, *BOUND_OPTIONS),
)
FIRTH = Estimator(
    "Firth's estimate",
    lambda options: options.penalty == "firth",
    INFERENCE_OPTIONS,
)
MAXIMUM_LIKELIHOOD = Estimator(
    "maximum likelihood",
    lambda options: options.penalty == "none",
    ("solver", *INFERENCE_OPTIONS, *BOUND_OPTIONS),
)
AUTOMATIC = Estimator(
    "penalty auto",
    lambda options: options.penalty == "auto",
    (*MAXIMUM_LIKELIHOOD.supported_options, *PENALIZED.supported_options),
)
ESTIMATORS = (FIRTH, MAXIMUM_LIKELIHOOD, PENALIZED, AUTOMATIC)
"""In order of precedence: the first that is requested is used."""


class ModelType(NamedTuple):
    """A model other than logistic regression on independent rows. A formula may request it too."""

    description: str
    is_used: Callable[[OutcomeSpec], bool]
    unsupported_options: tuple[str, ...] = ()
    unsupported_penalties: tuple[str, ...] = ()


ORDINAL = ModelType(
    "family ordinal",
    lambda outcome: outcome.family == "ordinal",
    ("positive", "trials", "solver", "scoring", "splines", "bins", "device", *BOUND_OPTIONS),
    ("firth",),
)
NONCANONICAL_LINK = ModelType(
    "link {link}",
    lambda outcome: outcome.link != "logit",
    ("solver", "scoring", "bins", "device"),
    ("firth",),
)
SURVEY = ModelType(
    "survey_strata, which needs design-based standard errors",
    lambda outcome: outcome.survey_strata is not None,
    ("se", "C", "l1_ratio", "splines", "bins", "solver", *BOUND_OPTIONS),
    ("ridge", "lasso", "elasticnet"),
)
GROUPED = ModelType(
    "{grouping}",
    lambda outcome: outcome.grouping is not None,
    (
        *("class_order", "link", "survey_strata", "class_weight", "splines", "bins", "memory", "scheduler"),
        *PENALIZED.supported_options,
    ),
    ("firth", "ridge", "lasso", "elasticnet"),
)
GROUPING_TYPES = (
    GROUPED,
    ModelType("strata", lambda outcome: outcome.grouping == "strata", ("weights", "trials")),
    ModelType(
        "a model without fixed_effects",
        lambda outcome: outcome.grouping != "fixed_effects",
        ("bias_correction",),
    ),
    ModelType(
        "a model without random_intercepts",
        lambda outcome: outcome.grouping != "random_intercepts",
        ("quadrature_points",),
    ),
)
MODEL_TYPES = (*GROUPING_TYPES, ORDINAL, NONCANONICAL_LINK, SURVEY)
"""Every type that a model uses applies its restrictions."""


class Conflict(NamedTuple):
    """Options that are rejected under a condition. `reason` may name an option's value, as in {solver}."""

    option_names: tuple[str, ...]
    applies: Callable[[Options], bool]
    reason: str


CONFLICTS = (
    Conflict(
        ("solver", "memory", "scheduler"),
        lambda options: options.device != "cpu",
        "with device {device}, which runs the exact optimiser on one array",
    ),
    Conflict(("resamples",), lambda options: options.validate != "bootstrap", "unless validate is bootstrap"),
    Conflict(
        ("validate_by", "survey_strata"),
        lambda options: options.validate == "bootstrap",
        "with validate bootstrap: give a number of folds",
    ),
    Conflict(
        ("class_order",), lambda options: options.family not in ("auto", "ordinal"), "with family {family}"
    ),
    Conflict(("link",), lambda options: options.family == "multinomial", "with family multinomial"),
    Conflict(
        ("survey_strata",),
        lambda options: options.weight_kind == "frequency",
        "with weight_kind frequency: a survey has sampling weights",
    ),
    Conflict(
        ("l1_ratio",),
        lambda options: options.l1_ratio != {"ridge": 0, "lasso": 1}.get(options.penalty, options.l1_ratio),
        "with penalty {penalty}: use penalty elasticnet",
    ),
    Conflict(
        INFERENCE_OPTIONS,
        lambda options: options.bins is not None,
        "with bins, since standard errors would ignore that the bins were learnt from the target",
    ),
    Conflict(SEARCH_OPTIONS, lambda options: options.C is not None, "with C, since it only selects C"),
    Conflict(
        ("cluster",),
        lambda options: (
            not options.list_explicit("validate", "validate_by", "survey_strata")
            and (options.C is not None or options.cv == "loo")
        ),
        "in a fit with neither standard errors nor folds",
    ),
    Conflict(DESCENT_OPTIONS, lambda options: options.solver == "auto", "without solver gd or sgd"),
    Conflict(
        (*BOUND_OPTIONS, *INFERENCE_OPTIONS), lambda options: options.solver != "auto", "with solver {solver}"
    ),
    Conflict(
        ("solver",),
        lambda options: options.penalty in ("lasso", "elasticnet") or bool(options.l1_ratio),
        "with a lasso or an elastic net, whose L1 term is not differentiable",
    ),
    Conflict(
        ("batch_size",),
        lambda options: options.solver == "gd",
        "with solver gd, which is full-batch: use solver sgd",
    ),
    Conflict(
        ("weight_kind",),
        lambda options: (
            options.weight_kind == "sampling"
            and not options.list_explicit("weights", "trials", "survey_strata")
        ),
        "without weights",
    ),
    Conflict(
        ("positive",),
        lambda options: options.trials is not None,
        "with trials, where the target counts the positive class",
    ),
    Conflict(
        ("threshold",),
        lambda options: bool(options.threshold_criterion),
        "with costs, precision or recall, which select the threshold",
    ),
    Conflict(
        ("validate", "validate_by"),
        lambda options: options.test is not None,
        "with test: choose one source of held-out scores",
    ),
)


def select_estimator(options: "Options") -> Estimator:
    """The estimator that the options request."""
    return next(estimator for estimator in ESTIMATORS if estimator.is_requested(options))


def list_unsupported_options(estimator: Estimator) -> tuple[str, ...]:
    """The names of all options that `estimator` would ignore."""
    specific = dict.fromkeys(name for other in ESTIMATORS for name in other.supported_options)
    rejected = (name for name in specific if name not in estimator.supported_options)
    return (*rejected, *estimator.unsupported_options)


def check_model_types(options: "Options", outcome: "OutcomeSpec") -> None:
    """Raise InputError if an option is not supported by a type of model that `outcome` uses."""
    for model_type in MODEL_TYPES:
        if model_type.is_used(outcome):
            description = model_type.description.format_map(vars(options) | {"grouping": outcome.grouping})
            options.reject(model_type.unsupported_options, f"with {description}")
            if options.penalty in model_type.unsupported_penalties:
                raise InputError(f"The penalty {options.penalty} cannot be used with {description}.")


def check_compatibility(options: "Options") -> None:
    """Raise InputError if an option conflicts with the estimator or with another option."""
    estimator = select_estimator(options)
    options.reject(list_unsupported_options(estimator), f"with {estimator.description}")
    for conflict in CONFLICTS:
        if conflict.applies(options):
            options.reject(conflict.option_names, conflict.reason.format_map(vars(options)))
