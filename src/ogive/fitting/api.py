"""The public entry point."""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate

from ogive.errors import validate_keywords
from ogive.fitting.options import Options
from ogive.io import list_files
from ogive.model import Evaluation, Model, evaluate_model
from ogive.progress import report_progress


def fit_with(data: Any, options: Options) -> Model:
    """`fit`, for callers that hold the options as an object."""
    # Imported late, so that the command line can show its help without loading Numba.
    from ogive.backends import limit_threads
    from ogive.fitting.sources import open_source
    from ogive.fitting.training import train_model

    if isinstance(options.test, str | os.PathLike) and os.fspath(options.test) != "-":
        list_files(os.fspath(options.test))  # Report a wrong path before the fit.
    if options.device != "cpu":
        from ogive.backends.array_api import resolve_device

        resolve_device(options.device)  # Report a missing GPU before the table is read.
    with limit_threads(options.threads):
        with open_source(data, options) as source:
            model, resolved_options = train_model(source, options)
            held_out = (
                _select_validator(options)(model, source, resolved_options) if options.validate else None
            )
        if options.test is not None:
            report_progress("Scoring the test table")
            held_out = evaluate_model(
                model, options.test, options.reading.for_scoring(), options.threshold_criterion, "test"
            )
    if held_out is None:
        return model
    threshold = model.threshold if held_out.threshold is None else held_out.threshold
    return replace(model, threshold=threshold, evaluations=[*model.evaluations, held_out])


def _select_validator(options: Options) -> Callable[..., Evaluation]:
    from ogive.fitting.bootstrap import run_bootstrap
    from ogive.fitting.time_validation import validate_in_time
    from ogive.fitting.validation import cross_validate

    if options.validate == "bootstrap":
        return run_bootstrap
    return validate_in_time if options.validate_by else cross_validate


def _copy_keywords[**P](
    options: Callable[P, Options],
) -> Callable[[Callable[..., Model]], Callable[Concatenate[Any, P], Model]]:
    """Expose the options as the function's own keywords to `help`, notebooks and type checkers."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(function)
        keywords = inspect.signature(options).parameters.values()
        function.__signature__ = signature.replace(parameters=[signature.parameters["data"], *keywords])
        return function

    return decorate


@_copy_keywords(Options)
def fit(data: Any, **options: Any) -> Model:
    """Fit a logistic regression to a table, as in `fit("penguins.csv", target="sex")`.

    `data` is a path, a directory or a glob, or a pandas, polars, Arrow or Dask table. Each keyword is also a
    flag of `ogive fit`, whose `--help` describes them all. By default the estimate is maximum likelihood
    where that exists, Firth's where two classes are separated, and otherwise cross-validated ridge.
    """
    validate_keywords(options, Options)
    return fit_with(data, Options(**options))
