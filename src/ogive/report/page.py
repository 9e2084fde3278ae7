"""The report: one self-contained HTML page about a model, with no scripts."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib import resources
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError, OgiveWarning, import_optional
from ogive.files import replace_atomically
from ogive.model import Evaluation, Model, PointScale, format_drift, format_scorecard
from ogive.model.display import Paragraph, Section, TextTable, escape_html, format_number
from ogive.model.wald import compute_nonlinearity_tests, list_curved_columns
from ogive.progress import report_progress
from ogive.report.plots import boundary, metrics, odds_ratios, training
from ogive.report.plots.effect import plot_effect
from ogive.report.plots.style import COLORS, FIGURE_SIZE

MAX_CURVE_COUNT = 12
# Text is left to the browser, which has fonts for every script and lets a reader search and copy it.
_MATPLOTLIB_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ogive", "font.size": 10}
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def write_report(
    model: Model,
    path: str | os.PathLike[str],
    data: Any = None,
    *,
    drift: pl.DataFrame | None = None,
    **reading: Any,
) -> None:
    """Write the page to `path`. An existing file is replaced only if this succeeds.

    The scores shown are the last of `model.evaluations`. The page shows no individual rows, unless `data`
    supplies some to draw over the decision boundary. It shows `drift`, a result of `compute_drift`, or else
    the drift of `data`.
    """
    if drift is None and data is not None and model.distributions is not None:
        with warnings.catch_warnings(action="ignore", category=OgiveWarning):  # The caller scores no rows.
            drift = model.compute_drift(data, **reading)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(_render_page(model, data, drift, reading), encoding="utf-8")


def _render_page(model: Model, data: Any, drift: pl.DataFrame | None, reading: dict[str, Any]) -> str:
    report_progress("Drawing the report")
    summary = model.summary()
    heading, *tables, footer, notes = summary.build_sections()
    title = escape_html(f"Predicting {summary.target}")
    body = [
        _render_evaluation(model.evaluations[-1], metrics.get_evaluation(model)) if model.evaluations else "",
        "" if drift is None else _render_section("Drift", "", _render_card(format_drift(drift))),
        _render_scorecard(model),
        _render_coefficients(model, [*tables, footer]),
        _render_curves(model),
        _render_section("The fit", "", _render_grid("plots", _render_fit_figures(model, data, reading))),
    ]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<title>{title}</title>
<style>
{resources.files("ogive.report").joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body>
<header><h1>{title}</h1>{_render_blocks(heading)}{_render_notes(notes)}</header>
<main>{"".join(body)}</main>
<footer>Made with Ogive.</footer>
</body>
</html>
"""


def _render_evaluation(evaluation: Evaluation, plotted: Evaluation) -> str:
    """Render the metrics of `evaluation`. A bootstrap has no curves, so `plotted` is then another."""
    introduction = evaluation.describe_decision_rule()
    if evaluation.scored_on == "training":
        introduction += " The model has seen these rows, so expect lower scores on new ones."
    elif evaluation is not plotted:
        introduction += " The plots are not corrected."
    tiles = "".join(
        f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in evaluation.format_metrics().items()
    )
    plots = [
        ("Calibration", "Best on the diagonal.", metrics.plot_calibration),
        ("Confusion matrix", "Correct on the diagonal.", metrics.plot_confusion),
    ]
    if any(scores.curves for scores in plotted.per_class):
        plots[:0] = [
            ("ROC curve", "Better toward the top left.", metrics.plot_roc),
            ("Precision and recall", "Better toward the top right.", metrics.plot_precision_recall),
        ]
    figures = (
        _render_figure(name, caption, partial(plot, plotted), (3.5, 3.2)) for name, caption, plot in plots
    )
    details = []
    if plotted.decision_curve:
        caption = "The model is useful at thresholds where it is above both other lines."
        details.append(
            _render_figure("Decision curve", caption, partial(metrics.plot_decision_curve, plotted))
        )
    table = (
        evaluation.build_class_table()
        if len(evaluation.per_class) > 1
        else evaluation.build_validation_table()
    )
    if table.rows:
        details.append(_render_card([table]))
    content = f'<dl class="figures">{tiles}</dl>{_render_grid("plots four", figures)}'
    return _render_section(evaluation.format_title(), introduction, content + _render_grid("beside", details))


def _render_coefficients(model: Model, sections: list[Section]) -> str:
    parts = [f'<div class="card">{"".join(map(_render_blocks, sections))}</div>']
    if model.family.link.name == "logit" and (count := len(odds_ratios.select_strongest_terms(model)[0])):
        subject = "its class" if model.thresholds is None else "a higher class"
        subject = subject if model.positive is None else f"the class {model.positive!r}"
        against = "" if model.baseline is None else f" against {model.classes[model.baseline]!r}"
        caption = f"Above 1, a term is associated with higher odds of {subject}{against}."
        if count < np.count_nonzero(model.coef[:-1][~model.encoder.is_basis]):
            caption = f"The {count} strongest terms. {caption}"
        plot = partial(odds_ratios.plot_odds_ratios, model)
        parts.insert(0, _render_figure("Odds ratios", caption, plot, odds_ratios.compute_figure_size(count)))
    return _render_section("Coefficients", "", _render_grid("beside", parts))


def _render_scorecard(model: Model) -> str:
    try:
        scale, *tables = format_scorecard(model, PointScale())
    except InputError:  # Only a binned model has one.
        return ""
    content = _render_blocks(scale) + _render_grid("plots cards", map(_render_card, tables))
    return _render_section("Scorecard", "", content)


def _render_curves(model: Model) -> str:
    """Render the columns whose coefficients cannot be read one at a time."""
    if not (columns := list_curved_columns(model.encoder)) or len(model.classes) > len(COLORS):
        return ""
    p_values = dict(compute_nonlinearity_tests(model)["column", "p"].rows()) if model.uncertainty else {}
    figures = []
    for column in columns[:MAX_CURVE_COUNT]:
        p = p_values.get(column)
        caption = "" if p is None else f"Test of non-linearity: p = {format_number(p, 3)}."
        with suppress(InputError):  # The typical values of the other columns may not be estimable together.
            figures.append(
                _render_figure(f"Association with {column}", caption, partial(plot_effect, model, column))
            )
    introduction = f"The first {MAX_CURVE_COUNT} of {len(columns):,}." * (len(columns) > MAX_CURVE_COUNT)
    return _render_section("Fitted curves", introduction, _render_grid("plots", figures))


def _render_fit_figures(model: Model, data: Any, reading: dict[str, Any]) -> Iterator[str]:
    if columns := boundary.get_plottable_columns(model):
        caption = "Where each class is predicted." if len(columns) == 2 else "The fitted probability."
        plot = partial(boundary.plot_decision_boundary, model, data, **reading)
        yield _render_figure("Decision boundary", caption, plot)
    if tuning := model.estimation.tuning:
        if tuning.paths:
            caption = "The strongest terms at each C."
            yield _render_figure("Penalty path", caption, partial(training.plot_penalty_path, model))
        caption = "The dashed line marks the choice."
        yield _render_figure("Choice of C", caption, partial(training.plot_cross_validation, model))
    if model.estimation.loss_curve:
        caption = "It flattens as gradient descent converges."
        yield _render_figure("Loss curve", caption, partial(training.plot_loss_curve, model))


def _render_figure(
    name: str, caption: str, plot: Callable[..., Any], size: tuple[float, float] = FIGURE_SIZE
) -> str:
    """Render a captioned plot as inline SVG, in Matplotlib's default style regardless of rcParams."""
    style, figures = import_optional("matplotlib.style", "plot"), import_optional("matplotlib.figure", "plot")
    buffer = io.StringIO()
    with style.context(["default", _MATPLOTLIB_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = figures.Figure(size, layout="constrained")
        plot(ax=figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    name = escape_html(name)
    svg = f'<svg role="img" aria-label="{name}"{buffer.getvalue().partition("<svg")[2]}'
    return f"<figure><figcaption><h3>{name}</h3><p>{escape_html(caption)}</p></figcaption>{svg}</figure>"


def _render_section(title: str, introduction: str, content: str) -> str:
    paragraph = introduction and Paragraph(introduction).render_html()
    return content and f"<section><h2>{escape_html(title)}</h2>{paragraph}{content}</section>"


def _render_grid(css_class: str, parts: Iterable[str]) -> str:
    content = "".join(parts)
    return content and f'<div class="{css_class}">{content}</div>'


def _render_card(section: Section) -> str:
    return f'<div class="card">{_render_blocks(section)}</div>'


def _render_blocks(section: Section) -> str:
    return "".join(
        f'<div class="scroll">{b.render_html()}</div>' if isinstance(b, TextTable) else b.render_html()
        for b in section
    )


def _render_notes(notes: Section) -> str:
    items = "".join(f"<li>{escape_html(note.text)}</li>" for note in notes if isinstance(note, Paragraph))
    return items and f'<ul class="card notes">{items}</ul>'
