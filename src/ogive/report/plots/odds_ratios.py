"""A forest plot of a model's odds ratios."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ogive.errors import InputError
from ogive.model import Model
from ogive.report.plots import style
from ogive.report.plots.style import add_caption, format_label, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

MAX_TERM_COUNT = 24


def plot_odds_ratios(model: Model, ax: "Axes | None" = None, *, top: int = MAX_TERM_COUNT) -> "Axes":
    """The odds ratios of the `top` strongest terms, with their intervals where the fit has them.

    A numeric term's ratio is per standard deviation, so that terms in different units are comparable.
    """
    if (link := model.family.link.name) != "logit":
        raise InputError(f"A model with link {link} has no odds ratios.")
    rows, columns = select_strongest_terms(model, top)
    if not len(rows):
        raise InputError("This model has no term with an odds ratio to plot.")
    increments, classes, names = _get_increments(model, rows), model.classes, model.encoder.names
    labels = [
        f"{format_label(classes[column], 10)}: {format_label(names[row], 20)}"
        if model.family.predictor_count > 1
        else format_label(names[row], 30)
        for row, column in zip(rows, columns)
    ]
    is_per_sd = (increments != 1).tolist()
    ax = prepare_axes(ax, "Odds ratio" + " (* per SD)" * any(is_per_sd), "", compute_figure_size(len(rows)))
    positions, log_ratios = np.arange(len(rows)), model.coef[rows, columns] * increments
    colors = [style.BLUE if log_ratio > 0 else style.RED for log_ratio in log_ratios]
    ax.axvline(0, **style.REFERENCE_LINE)
    ax.scatter(log_ratios, positions, s=22, c=colors, zorder=3)
    if (uncertainty := model.uncertainty) is not None:
        # A limit may be infinite, and one very wide interval must not compress all the others.
        bound = 2 * np.abs(log_ratios).max() + 3
        limits = np.array([uncertainty.low[rows, columns], uncertainty.high[rows, columns]]) * increments
        low, high = limits.clip(-bound, bound)
        ax.hlines(positions, low, high, colors=colors, linewidth=1.5)
        if (np.abs(limits) >= bound).any():
            ax.set_xlim(-bound, bound)
        add_caption(ax, f"{100 * uncertainty.level:g}% intervals")
    ax.set_yticks(
        positions, [label + "*" * is_marked for label, is_marked in zip(labels, is_per_sd)], size=8.5
    )
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    set_ratio_ticks(ax.xaxis)
    return ax


def select_strongest_terms(model: Model, top: int = MAX_TERM_COUNT) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the largest standardised coefficients that have an odds ratio."""
    coef, sds = model.coef[:-1], np.array([term.sd for term in model.encoder.terms])
    strengths = np.abs(coef * (sds * ~model.encoder.is_basis)[:, None]).ravel()
    strongest = np.argsort(-strengths, kind="stable")[:top]
    rows, columns = np.unravel_index(strongest[strengths[strongest] > 0], coef.shape)
    order = np.lexsort((-coef[rows, columns] * _get_increments(model, rows), columns))
    return rows[order], columns[order]


def compute_figure_size(term_count: int) -> tuple[float, float]:
    """Return the size in inches of a plot of `term_count` odds ratios."""
    return style.FIGURE_SIZE[0], 0.9 + 0.22 * max(term_count, 4)


def _get_increments(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return the change that each odds ratio refers to: 1 for a 0/1 term, otherwise a standard deviation."""
    terms = [model.encoder.terms[row] for row in rows]
    is_binary = [math.isclose(term.sd**2, term.mean * (1 - term.mean), rel_tol=1e-9) for term in terms]
    return np.where(is_binary, 1, model.encoder.scales[rows])


def set_ratio_ticks(axis: "Axis") -> None:
    """Label a log-odds axis with round ratios. A logarithmic axis would overflow for large coefficients."""
    low, high = (limit / math.log(10) for limit in axis.get_view_interval())
    ticks: dict[float, str]
    if high - low > 2.5:
        stride = math.ceil((high - low) / 5)
        powers = range(math.ceil(low / stride) * stride, math.floor(high) + 1, stride)
        ticks = {power: f"{10.0**power:g}" if abs(power) < 4 else f"1e{power}" for power in powers}
    else:
        mantissas = [1, 3] if high - low > 1.6 else [1, 2, 5]
        ratios = [mantissa * 10.0**power for power in range(-3, 4) for mantissa in mantissas]
        if high - low < 0.9:
            ratios = list(axis.get_major_locator().tick_values(10**low, 10**high))
        ticks = {math.log10(r): f"{r:g}" for r in ratios if r > 0 and low <= math.log10(r) <= high}
    axis.set_ticks([power * math.log(10) for power in ticks], list(ticks.values()))
