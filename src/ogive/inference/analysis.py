"""`run_inference`: from data and options to everything that a coefficient table shows."""

import numpy as np

from ogive.data import Dataset, move_predictor_to_offset
from ogive.distributions import compute_critical_value, compute_p_values
from ogive.inference.basis import limit_blas_threads
from ogive.inference.estimation import Estimate, compute_estimate
from ogive.inference.likelihood import RowLikelihood
from ogive.inference.options import InferenceOptions
from ogive.inference.ordinal import ProfiledLikelihood
from ogive.inference.profile import ProfileTask, compute_profile_points
from ogive.inference.results import InferenceResult, ThresholdResult, format_columns
from ogive.optimize import compute_null_log_likelihood, solve

PROFILE_BUDGET = 1.5e9
"""The multiply-adds, for one evaluation per term, that profiling may take without being asked for."""
COMPLETE_SEPARATION_COST = 30
"""The objective is then so flat that a limit takes about this many times the usual evaluations."""
MIN_RELIABLE_CLUSTER_COUNT = 30
HIGHER_MODE_DEVIANCE = -1e-5


def run_inference(
    data: Dataset, options: InferenceOptions | None = None, start: np.ndarray | None = None
) -> InferenceResult:
    """Fit by maximum likelihood or Firth's method, and compute standard errors, intervals and tests.

    `data` is what `solve` would be given, and `start` may be the coefficients of an earlier solve. Raises
    `SeparatedDataError` if no maximum-likelihood estimate exists and Firth's is not allowed or not defined,
    and `ConvergenceError` if the estimate cannot be computed.
    """
    with limit_blas_threads(data):
        return _tabulate(compute_estimate(data, options or InferenceOptions(), start))


def _tabulate(estimate: Estimate) -> InferenceResult:
    options, basis = estimate.options, estimate.basis
    theta, theta_root = estimate.optimum.coef, estimate.covariance.root
    log_likelihood = estimate.optimum.log_likelihood
    if estimate.is_firth and options.method == "auto" and basis.intercept:
        theta, theta_root, log_likelihood = _correct_intercept(estimate)
    coef = basis.coefficient_map @ theta.reshape(basis.shape)
    root = (basis.coefficient_map @ theta_root.reshape(basis.shape[0], -1)).reshape(coef.size, -1)
    is_estimated = np.zeros(len(coef), bool)
    is_estimated[basis.columns], is_estimated[-1] = True, basis.intercept

    quantile = compute_critical_value(options.level, estimate.residual_df)
    if thresholds := _tabulate_thresholds(estimate, coef[-1, 0], quantile):
        coef[-1], root[-1], is_estimated[-1] = 0, 0, False
    se = np.linalg.norm(root, axis=1).reshape(coef.shape)
    se[~is_estimated] = np.nan
    z = coef / np.where(se > 0, se, np.nan)
    p, low, high = compute_p_values(z, estimate.residual_df), coef - quantile * se, coef + quantile * se

    is_profiled = _select_profiled_terms(estimate, is_estimated)
    notes = _collect_notes(estimate, is_estimated, is_profiled)
    if is_profiled.any():
        contrasts = np.kron(basis.coefficient_map[is_profiled], np.eye(basis.shape[1]))
        shifts = contrasts @ (theta - estimate.optimum.coef)  # A corrected intercept moves with its profile.
        sides = (-1, 1, 0) if estimate.is_firth else (-1, 1)
        tasks = [ProfileTask(row, side, -shift) for side in sides for row, shift in zip(contrasts, shifts)]
        points = compute_profile_points(estimate.likelihood, estimate.optimum, tasks, quantile)
        thetas, deviances = map(np.array, zip(*points))
        if (deviances < HIGHER_MODE_DEVIANCE).any():  # With outliers, Firth's objective has several modes.
            return _tabulate(estimate.restart_from(thetas[np.nanargmin(deviances)]))
        limits = np.vecdot(thetas.reshape(len(sides), *contrasts.shape)[:2], contrasts) + shifts
        low[is_profiled], high[is_profiled] = limits.reshape(2, -1, basis.shape[1])
        if estimate.is_firth:
            p[is_profiled, 0] = compute_p_values(np.sqrt(deviances[limits.size :].clip(0)))
        if np.isnan(deviances).any():
            notes.append("The profile likelihood of some terms did not converge, so their entries are empty.")
        elif estimate.is_firth and ((p < 1 - options.level) != (low * high > 0))[is_profiled].any():
            notes.append(
                "The penalised likelihood has several modes, so some intervals and p-values disagree."
            )

    return InferenceResult(
        method="firth" if estimate.is_firth else "ml",
        coef=coef,
        se=se,
        z=z,
        p=p,
        low=low,
        high=high,
        profiled=is_profiled,
        root=root,
        se_kind=options.se_kind,
        df=estimate.residual_df,
        clusters=estimate.covariance.cluster_count,
        aliased=basis.aliased,
        separation=estimate.separation,
        log_likelihood=float(log_likelihood) * estimate.weight_scale,
        null_log_likelihood=compute_null_log_likelihood(estimate.data, basis.intercept)
        * estimate.weight_scale,
        observations=estimate.observation_count,
        parameters=theta.size + (len(thresholds.coef) - 1 if thresholds else 0),
        thresholds=thresholds,
        notes=tuple(notes),
    )


def _tabulate_thresholds(estimate: Estimate, intercept: float, quantile: float) -> ThresholdResult | None:
    """The thresholds of an ordinal model, which absorb the `intercept` that centring the columns gives."""
    likelihood, covariance = estimate.likelihood, estimate.ordinal_covariance
    if covariance is None or not isinstance(likelihood, ProfiledLikelihood):
        return None
    coef = likelihood.joint_optimum.coef[len(estimate.basis.columns) :, None] - intercept
    se = np.sqrt(covariance.threshold_variances.clip(0))[:, None]
    p = compute_p_values(coef / np.where(se > 0, se, np.nan), estimate.residual_df)
    low, high = coef - quantile * se, coef + quantile * se
    return ThresholdResult(coef=coef, se=se, p=p, low=low, high=high, root=covariance.threshold_root)


def _correct_intercept(estimate: Estimate) -> tuple[np.ndarray, np.ndarray, float]:
    """Re-estimate the intercept by maximum likelihood, given Firth's slopes (FLIC; Puhr et al., 2017).

    Returns theta, the root of its covariance, and the log-likelihood.
    """
    basis, firth = estimate.basis, estimate.optimum
    likelihood = RowLikelihood(basis.data, basis.standardization, basis.statistics.family)
    offset_data = basis.data.map_partitions(move_predictor_to_offset, likelihood.to_coefficients(firth.coef))
    theta = firth.coef.copy()
    theta[-1] += solve(offset_data, start=np.zeros((1, 1)), precise=True).coef[0, 0]
    corrected = likelihood.evaluate_at(theta)
    # The intercept at the information-weighted mean of the columns is uncorrelated with the slopes. Its
    # variance and that mean both change with the fitted probabilities; the slopes' covariance does not.
    before, after = firth.information[-1], corrected.information[-1]
    root = estimate.covariance.root.copy()
    root[-1] = before @ root / np.sqrt(before[-1] * after[-1]) - after[:-1] @ root[:-1] / after[-1]
    return theta, root, corrected.log_likelihood


def _select_profiled_terms(estimate: Estimate, is_estimated: np.ndarray) -> np.ndarray:
    """Select the terms to profile. A large Firth fit has only the separating ones, where Wald is worst."""
    options, separation, statistics = estimate.options, estimate.separation, estimate.basis.statistics
    is_profiled, size = np.zeros(len(is_estimated), bool), estimate.basis.shape[0]
    if options.intervals == "profile":
        return is_estimated
    if options.intervals == "wald" or options.robust or not estimate.is_firth:
        return is_profiled
    row_length = statistics.dense_column_count + 1 + statistics.sparse_entry_count / statistics.row_count
    term_cost = statistics.row_count * (row_length * (row_length + 1) / 2 + 100) + size**3 / 4
    if separation and separation.is_complete:
        term_cost *= COMPLETE_SEPARATION_COST
    if term_cost * size <= PROFILE_BUDGET:
        return is_estimated
    if separation and term_cost * len(separation.columns) <= PROFILE_BUDGET:
        is_profiled[list(separation.columns)] = True
    return is_profiled


def _collect_notes(estimate: Estimate, is_estimated: np.ndarray, is_profiled: np.ndarray) -> list[str]:
    options, cluster_count, notes = estimate.options, estimate.covariance.cluster_count, []
    if options.reweighted and not options.clustered:
        notes.append(f"The standard errors are sandwich errors, as {options.sandwich_cause} require.")
    if (design_df := estimate.covariance.design_df) is not None:
        notes.append(
            f"The design has {cluster_count:,} primary sampling units and {design_df:,} degrees of freedom."
        )
        if design_df < estimate.optimum.coef.size:
            notes.append("The model has too many terms to subtract from them, so tests use them all.")
    elif cluster_count and cluster_count < MIN_RELIABLE_CLUSTER_COUNT:
        notes.append(
            f"With only {cluster_count} clusters, cluster-robust standard errors tend to be too small."
        )
    if (
        estimate.is_firth
        and not options.robust
        and not options.intervals
        and (is_profiled != is_estimated).any()
    ):
        exceptions = format_columns(np.flatnonzero(is_profiled).tolist(), options.names)
        notes.append(
            "Profiling every term of a model this large is slow, so intervals and p-values are Wald's"
            f"{exceptions and ', except for '}{exceptions}; intervals=profile profiles them all."
        )
    return notes
