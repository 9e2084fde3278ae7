"""Crude and adjusted odds ratios side by side, with counts and an overall test of each column."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import Batch
from ogive.model import Model
from ogive.model.wald import Parameters
from ogive.postestimation.odds_ratios.rows import (
    Row,
    RowBuilder,
    Section,
    describe_condition,
    list_sections,
    resolve_increments,
)

_RATIO_SOURCES = {"odds_ratio": "coef", "odds_ratio_low": "low", "odds_ratio_high": "high"}
_ESTIMATE_COLUMNS = (*_RATIO_SOURCES, "p", "overall_p")


class _Fit(NamedTuple):
    """What the table takes from one model."""

    coefficients: dict[tuple[Any, str], dict[str, Any]]
    """The rows of the coefficient table, by class (or None) and term."""
    overall_p: dict[str, float | None]


def tabulate_odds_ratios(
    model: Model, data: Any, *, crude: bool = True, per: Mapping[str, float] | None = None, **reading: Any
) -> pl.DataFrame:
    """Return the odds-ratio table of a paper, from the table that the model was fitted on.

    There is a row for each level, reference levels included, with `events` and `n`. `odds_ratio`, its limits
    and `p` are the model's, and `overall_p` tests the whole column. With `crude`, the same columns prefixed
    `crude_` come from a fit to the same rows with that column alone. `per` gives the increment of a numeric
    column, as in `{"age": 10}`. `write_odds_ratios` lays the result out for publication.
    """
    encoder, confidence = model.encoder, Parameters(model).uncertainty.level
    if (link := model.family.link.name) != "logit":
        raise InputError(f"A model with link {link} has no odds ratios: use marginal_effects with a scale.")
    if not (sections := list_sections(encoder)):
        raise InputError("The model has no predictors, and so no odds ratios.")
    # Refitting needs Numba and SciPy, which the package's other users should not wait for.
    from ogive.postestimation.odds_ratios.crude import fit_crude_model
    from ogive.postestimation.refit import read_table

    increments = resolve_increments(encoder, {} if per is None else per)
    batch = read_table(model, data, reading)
    _check_training_table(model, batch)
    adjusted, builder = _summarize_fit(model, batch), RowBuilder(model, batch, increments)

    records: list[dict[str, Any]] = []
    for section in sections:
        rows, fits = list(builder.list_rows(section)), {"": adjusted}
        if crude and not section.is_interaction:
            fits["crude_"] = _summarize_fit(fit_crude_model(model, batch, section.blocks), batch)
        records += _build_records(model, section, rows, fits)
    schema: dict[str, Any] = {"class": model.class_labels.dtype} if model.family.predictor_count > 1 else {}
    schema |= dict.fromkeys(["column", "term", "level", "condition"], pl.String) | {
        "is_reference": pl.Boolean
    }
    estimate_columns = [prefix + name for prefix in ["crude_"] * crude + [""] for name in _ESTIMATE_COLUMNS]
    schema |= dict.fromkeys(["events", "n", *estimate_columns], pl.Float64)
    records.sort(key=lambda record: record["class_index"])
    table = pl.DataFrame([[record.get(name) for name in schema] for record in records], schema, orient="row")
    counts = table.select("events", "n").fill_null(0).to_numpy()
    if np.allclose(counts, counts.round(), rtol=0, atol=1e-6):
        table = table.with_columns(pl.col("events", "n").round().cast(pl.Int64))
    return table.with_columns(confidence=confidence)


def _build_records(
    model: Model, section: Section, rows: list[Row], fits: dict[str, _Fit]
) -> Iterator[dict[str, Any]]:
    """Yield a record for each row and each class that has coefficients."""
    is_multinomial = model.family.predictor_count > 1
    condition = describe_condition(model.encoder, section)
    for class_index in Parameters(model).free_columns if is_multinomial else [1]:
        label = model.classes[class_index] if is_multinomial else None
        for row in rows:
            record = {"class": label, "class_index": class_index, "column": section.label, **vars(row)}
            record["condition"] = condition if row.has_odds_ratio else None
            if row.counts is not None:
                record["n"] = row.counts.sum()
                # Three or more ordered classes have no single event.
                record["events"] = row.counts[class_index] if is_multinomial or len(row.counts) == 2 else None
            for prefix, fit in fits.items():
                estimates = {"overall_p": fit.overall_p[section.label], **_get_estimates(row, label, fit)}
                record |= {prefix + name: value for name, value in estimates.items()}
            yield record


def _get_estimates(row: Row, label: Any, fit: _Fit) -> dict[str, float | None]:
    if row.is_reference:
        return {"odds_ratio": 1.0}
    coefficient = fit.coefficients.get((label, row.term))
    if not (row.has_odds_ratio and coefficient and coefficient["se"] is not None):
        return {}
    with np.errstate(over="ignore"):
        ratios = {
            name: None if coefficient[source] is None else float(np.exp(row.increment * coefficient[source]))
            for name, source in _RATIO_SOURCES.items()
        }
    return ratios | {"p": coefficient["p"]}


def _summarize_fit(model: Model, batch: Batch) -> _Fit:
    from ogive.postestimation.diagnostics import column_tests

    coefficients = {
        (row.get("class"), row["term"]): row for row in model.coefficients().iter_rows(named=True)
    }
    encoder, test = model.encoder, model.summary().likelihood_ratio_test
    if not encoder.outcome.grouping:
        if test and encoder.has_intercept and len(sections := list_sections(encoder)) == 1:
            return _Fit(coefficients, {sections[0].label: test.p})  # The nested model is the null model.
        return _Fit(coefficients, dict(column_tests(model, batch).select("column", "p").iter_rows()))
    overall_p = {}
    for label, blocks in list_sections(encoder):
        terms = [set(blocks[0].columns) <= set(term.columns) for term in encoder.terms]
        constraints = Parameters(model).expand_constraints(np.eye(len(terms))[terms])
        overall_p[label] = Parameters(model).run_wald_test(constraints)["p"]
    return _Fit(coefficients, overall_p)


def _check_training_table(model: Model, batch: Batch) -> None:
    """Raise InputError unless `batch` has the rows and the log loss of the model's training evaluation."""
    design, y, weights, *_ = model.encoder.encode_examples(batch)
    losses = model.family.compute_loss(design.compute_linear_predictor(model.coef), y)
    for stored in (e for e in model.evaluations if e.scored_on == "training"):
        if stored.rows != len(y) or not np.isclose(
            np.average(losses, weights=weights), stored.log_loss, 1e-7, 0
        ):
            raise InputError(
                "This needs the table that the model was fitted on, and this one differs from it."
            )
