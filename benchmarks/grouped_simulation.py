"""The bias of a coefficient and the coverage of its 95% interval in grouped data; prints a Markdown table.

The true coefficient is 1. In the panels, `x` correlates with the intercepts.
"""

import argparse
from functools import partial

import numpy as np
from timing import print_header, print_row

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.distributions import compute_critical_value
from ogive.inference import InferenceOptions
from ogive.mixed import fit_conditional, fit_fixed_effects, fit_random_intercepts


def draw_groups(rng, unit_count, period_count, unit_sd=1.0, period_sd=0.0, correlation=0.0):
    unit, period = np.divmod(np.arange(unit_count * period_count), period_count)
    effects = rng.normal(0, unit_sd, unit_count)[unit] + rng.normal(0, period_sd, period_count)[period]
    x = correlation * effects + rng.standard_normal(len(unit))
    y = (x + effects + rng.logistic(size=len(unit)) > 0).astype(int)
    return Partition(as_design_matrix(x[:, None]), y), [unit, period] if period_sd else [unit]


OPTIONS = InferenceOptions()
FIXED = {
    "fixed effects, uncorrected": partial(fit_fixed_effects, options=OPTIONS, correct_bias=False),
    "fixed effects": partial(fit_fixed_effects, options=OPTIONS, correct_bias=True),
}
ONE_WAY = FIXED | {"strata": lambda data, codes: fit_conditional(data, codes[0], OPTIONS)}
RANDOM = {"random intercepts": partial(fit_random_intercepts, options=OPTIONS)}
LAPLACE = {"random intercepts, Laplace": partial(fit_random_intercepts, options=OPTIONS, point_count=1)}
DESIGNS = {
    "pairs": (300, 2, {"correlation": 0.5}, ONE_WAY),
    "short panel": (200, 4, {"correlation": 0.5}, ONE_WAY),
    "panel": (200, 10, {"correlation": 0.5}, ONE_WAY),
    "two-way panel": (100, 20, {"correlation": 0.5, "period_sd": 0.5}, FIXED),
    "small clusters": (300, 3, {"unit_sd": 2.0}, LAPLACE | RANDOM),
    "crossed": (60, 20, {"period_sd": 0.5}, LAPLACE),
}


def summarize_fit(fit):
    """The estimate, whether its interval covers 1, and the first standard deviation if there is one."""
    contrast = fit.design.coefficient_map[0]
    coef, se = contrast @ fit.theta, np.linalg.norm(contrast @ fit.theta_root)
    sd = fit.factors[0].sd if fit.factors else None
    return coef, abs(coef - 1) < compute_critical_value(0.95) * se, np.nan if sd is None else sd


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(DESIGNS))
    parser.add_argument("--samples", type=int, default=400)
    arguments = parser.parse_args()
    print_header("Design", "Units x periods", "Model", "Bias", "Coverage", "Mean sd (true)")
    for name in arguments.names or DESIGNS:
        unit_count, period_count, parameters, models = DESIGNS[name]
        draw = partial(draw_groups, np.random.default_rng(0), unit_count, period_count, **parameters)
        samples = [draw() for _ in range(arguments.samples)]
        for model, fit in models.items():
            coef, coverage, sd = np.mean([summarize_fit(fit(*sample)) for sample in samples], axis=0)
            spread = "" if np.isnan(sd) else f"{sd:.2f} ({parameters.get('unit_sd', 1):g})"
            print_row(
                name, f"{unit_count} x {period_count}", model, f"{coef - 1:+.1%}", f"{coverage:.1%}", spread
            )


if __name__ == "__main__":
    main()
