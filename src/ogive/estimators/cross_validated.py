"""`LogisticRegressionCV`."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from ogive.backends.array_api import copy_to_host
from ogive.encoders import encode_labels
from ogive.errors import InputError, OgiveWarning
from ogive.estimators.exact import DEFAULT_MAX_ITER, ExactClassifier
from ogive.estimators.inputs import (
    TrainingSet,
    build_training_set,
    check_length,
    convert_record_batch,
    move_fitted_arrays,
    translate_value_errors,
    validate_labels,
)
from ogive.estimators.parameters import (
    build_penalty_options,
    check_parameter,
    invert_strength,
    is_count,
    resolve_l1_ratio,
    validate_grid,
)
from ogive.estimators.path import warn_if_not_converged
from ogive.estimators.scoring import build_fold_scorer
from ogive.model_selection import (
    CrossValidator,
    GridResult,
    GroupSplitter,
    IndexSplitter,
    Splitter,
    apply_scorer,
    build_splitter,
    check_class_counts,
    find_defined_folds,
    search_grid,
)


class LogisticRegressionCV(ExactClassifier):
    """`LogisticRegression` with C, and optionally `l1_ratio`, selected by cross-validation.

    A fold is a vector of weights, so X is not copied for it.

    Parameters
    ----------
    Cs : int or array-like
        The values to try, or how many to take on a log scale from 1e-4 to 1e4.
    alphas : int or array-like
        The same as values of 1 / C. Set one or the other.
    l1_ratios : array-like
        The values of `l1_ratio` to try.
    cv : int, splitter, iterable of (train, test) indices, "loo" or None
        By default 5 stratified folds. "loo" is approximate leave-one-out, from one fit for each C.
    scoring : str, callable or None
        Any scikit-learn scorer; None is accuracy. `score` uses it too.
    refit : bool
        Fit all the rows at the best C. If False, average each fold's best coefficients.
    use_legacy_attributes : bool
        Give the attributes in the shapes that scikit-learn used before version 1.10.

    The other parameters are those of `LogisticRegression`.

    Attributes
    ----------
    C_, alpha_, l1_ratio_ : float
        The selected values.
    Cs_, alphas_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, Cs)
        Leave-one-out counts as one fold.
    coefs_paths_ : ndarray of shape (folds, l1_ratios, Cs, 1 or classes, terms + fit_intercept)
    classes_, coef_, intercept_, terms_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = 10,
        l1_ratios: Any = (0.0,),
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "neg_log_loss",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = DEFAULT_MAX_ITER,
        class_weight: dict | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = False,
        threshold: float = 0.5,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        device: str | None = None,
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.threshold = threshold
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> Self:
        """Choose C and fit. `groups` goes to the splitter; with metadata routing, so can other metadata."""
        self._check_parameters()
        self.l1_ratios_ = self._resolve_l1_ratios()
        self.Cs_, self.alphas_ = self._resolve_grid()
        X = convert_record_batch(X)
        training = build_training_set(self, X, y, sample_weight, offset)
        training.data = training.copy_vectors_to_host()  # for the splitter and the scorer
        params = {name: copy_to_host(value) for name, value in params.items()}
        self._store_training_metadata(training)
        split_params, score_params = self._route_metadata("fit", training.data.weights, params)
        splitter = self._build_splitter(training, X, split_params)
        scorer, classes = build_fold_scorer(self, X, score_params), training.classes.tolist()
        validator = CrossValidator(
            training.data, splitter, classes, training.class_weight, scorer, self.fit_intercept
        )
        ratios, options = self.l1_ratios_.tolist(), build_penalty_options(self)
        with self._limit_threads(), training.locate_non_finite_values():
            grid = search_grid(validator, self.Cs_, ratios, **options)
            warn_if_not_converged(self.Cs_, grid.converged)
            coef = self._select_hyperparameters(grid)
            if self.refit:
                self._fit_coefficients(training.apply_class_weights(), self.C_, self.l1_ratio_, coef)
            else:
                self._set_coefficients(coef)
                self._strength = (self.C_, self.l1_ratio_)
        self.scores_: Any = grid.scores
        self.n_iter_ = np.maximum(grid.iterations, 1)
        self.coefs_paths_: Any = grid.coefs[..., : None if self.fit_intercept else -1, :].swapaxes(-1, -2)
        if self.use_legacy_attributes:
            self._convert_to_legacy_shapes()
        move_fitted_arrays(self, X, y)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, **params: Any) -> float:
        """Return the score of `scoring` on these rows."""
        params = self._route_metadata("score", copy_to_host(sample_weight), params)[1]
        if callable(self.scoring) and offset is None:
            return self.scoring(self, X, y, **params)
        predictor = self._compute_linear_predictor(X, offset)
        labels, classes = validate_labels(y, len(predictor)), copy_to_host(self.classes_)
        if not callable(self.scoring):  # A named scorer takes the label 1 as the positive class.
            labels, classes = encode_labels(labels, classes)[1].astype(np.intp), np.arange(len(classes))
        return apply_scorer(self.scoring or "accuracy", predictor, labels, classes, self.threshold, **params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route metadata to the splitter and to a scorer object. A named scorer gets the sample weights."""
        router = MetadataRouter(owner=self).add_self_request(self)
        if hasattr(self.cv, "get_n_splits"):
            router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        if callable(self.scoring):
            calls = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
            router.add(scorer=self.scoring, method_mapping=calls)
        return router

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def _route_metadata(self, method: str, sample_weight: Any, params: dict[str, Any]) -> tuple[dict, dict]:
        """Return the arguments of the splitter and of the scorer."""
        weight_params = {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            params |= weight_params if callable(self.scoring) else {}
            routed = process_routing(self, method, **params)
            has_splitter = method == "fit" and hasattr(self.cv, "get_n_splits")
            split_params = routed["splitter"]["split"] if has_splitter else {}
            return split_params, routed["scorer"]["score"] if callable(self.scoring) else weight_params
        if unexpected := params.keys() - ({"groups"} if method == "fit" else set()):
            raise InputError(f"{method} takes {unexpected.pop()} only with enable_metadata_routing=True.")
        return {name: value for name, value in params.items() if value is not None}, weight_params

    def _resolve_l1_ratios(self) -> np.ndarray:
        if self.penalty is None:
            raise InputError("penalty=None leaves no C to choose: use LogisticRegression.")
        ratios = (0.0,) if self.l1_ratios is None else self.l1_ratios
        if np.ndim(ratios) != 1 or len(ratios) == 0:
            raise InputError(f"l1_ratios must be a list of numbers from 0 to 1, not {ratios!r}.")
        for ratio in ratios:
            check_parameter("l1_ratio", ratio)
        return np.array(list(dict.fromkeys(resolve_l1_ratio(self.penalty, ratio) for ratio in ratios)))

    @property
    def _uses_alphas(self) -> bool:
        return not np.array_equal(self.alphas, 10)

    def _resolve_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of C and of alpha, from whichever was set."""
        if not self._uses_alphas:
            Cs = validate_grid("C", np.logspace(-4, 4, self.Cs) if is_count(self.Cs) else self.Cs)
            return Cs, invert_strength(Cs)
        if not np.array_equal(self.Cs, 10):
            raise InputError("Set either alphas or Cs, not both: alpha is 1 / C.")
        grid = np.logspace(4, -4, self.alphas) if is_count(self.alphas) else self.alphas
        alphas = validate_grid("alpha", grid)
        return invert_strength(alphas), alphas

    def _build_splitter(self, training: TrainingSet, X: Any, split_params: dict[str, Any]) -> Splitter:
        data, classes, cv = training.data, training.classes.tolist(), 5 if self.cv is None else self.cv
        if split_params and not (isinstance(cv, Integral) or hasattr(cv, "get_n_splits")):
            raise InputError("groups needs cv to be a number of folds or a splitter, such as GroupKFold.")
        if isinstance(cv, str) and cv == "loo":
            return build_splitter(replace(data, weights=None), cv, classes)[0]
        codes = data.y.astype(np.intp)
        if isinstance(cv, Integral) and int(cv) > 1:
            class_counts = np.bincount(codes)
            for note in check_class_counts(class_counts, int(cv), classes):
                warnings.warn(note, OgiveWarning, stacklevel=3)
            cv = min(int(cv), int(class_counts.max()))
            if "groups" in split_params:
                check_length(groups := np.asarray(split_params.pop("groups")), len(codes), "groups")
                data = replace(data, tags={"cluster": np.unique(groups, return_inverse=True)[1]})
                cv = PredefinedSplit(GroupSplitter.from_data(data, cv, seed=0).get_fold_indices(data))
        with translate_value_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")  # reported above, with its name
            folds = list(check_cv(cv, codes, classifier=True).split(X, codes, **split_params))
        return IndexSplitter(folds, len(codes))

    def _select_hyperparameters(self, grid: GridResult) -> np.ndarray:
        """Store the best C (the first of a tie) and l1_ratio, and return the folds' mean coefficients."""
        is_defined = find_defined_folds(grid.scores)
        scores = grid.scores[is_defined].swapaxes(1, 2)
        scores = scores.sum(axis=0, keepdims=True) if self.refit else scores
        C_indices, ratio_indices = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), scores.shape[2])
        C, alpha = self.Cs_[C_indices].mean(), self.alphas_[C_indices].mean()
        self.C_: Any = float(invert_strength(alpha) if self._uses_alphas else C)
        self.alpha_: Any = float(alpha if self._uses_alphas else invert_strength(C))
        self.l1_ratio_: Any = float(self.l1_ratios_[ratio_indices].mean())
        return grid.coefs[np.flatnonzero(is_defined), ratio_indices, C_indices].mean(axis=0)

    def _convert_to_legacy_shapes(self) -> None:
        labels = self.classes_[-len(self.coef_) :]
        ratios = 0 if self.l1_ratios is None else slice(None)
        scores, paths = (array.swapaxes(1, 2)[:, :, ratios] for array in (self.scores_, self.coefs_paths_))
        self.scores_ = dict.fromkeys(labels, scores)
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.n_iter_ = self.n_iter_.swapaxes(1, 2)[None, :, :, ratios]
        selected = self.C_, self.alpha_, self.l1_ratio_
        self.C_, self.alpha_, self.l1_ratio_ = (np.full(len(labels), value) for value in selected)
