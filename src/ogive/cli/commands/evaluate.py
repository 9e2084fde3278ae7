"""`ogive evaluate`."""

from dataclasses import replace
from pathlib import Path

from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, ReportPath, Threshold, get_source, load_model
from ogive.cli.console import print_result
from ogive.cli.flags import expand_options
from ogive.cli.outputs import validate_outputs, write_outputs
from ogive.errors import InputError
from ogive.io import ReadOptions
from ogive.model import ThresholdCriterion, evaluate_model


@expand_options
def run_evaluate(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    threshold: Threshold = None,
    out: Path | None = None,
    report: ReportPath = None,
    json: JsonFlag = False,
    criterion: ThresholdCriterion,
    read_options: ReadOptions,
) -> None:
    """Score a model on rows with known outcomes, or choose its threshold.

    Parameters
    ----------
    out
        Save a copy of the model with these scores and their threshold.
    """
    if criterion and threshold is not None:
        raise InputError("Give either a threshold, or the costs, precision or recall that should choose it.")
    validate_outputs({"--out": out, "--report": report}, [model, *data])
    loaded = load_model(model, threshold)
    evaluation = evaluate_model(loaded, get_source(data), read_options, criterion, "given")
    if evaluation.threshold is not None:
        loaded = loaded.with_threshold(evaluation.threshold)
    retained = [stored for stored in loaded.evaluations if stored.scored_on != evaluation.scored_on]
    write_outputs(replace(loaded, evaluations=[*retained, evaluation]), out, report)
    print_result(evaluation, json)
