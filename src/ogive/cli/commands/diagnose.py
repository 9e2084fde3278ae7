"""`ogive diagnose`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import ogive
from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, get_source, is_rereadable
from ogive.cli.console import print_result
from ogive.cli.flags import annotate_flag, expand_options
from ogive.cli.outputs import validate_outputs
from ogive.cli.table_writer import write_table
from ogive.errors import InputError
from ogive.families import MAX_REPORTED_CLASSES
from ogive.io import ReadOptions
from ogive.model import Model, load
from ogive.model.display import Paragraph, TextTable, convert_to_records, render_text
from ogive.preprocessing import CategoricalVariable, NumericVariable

INFLUENTIAL_ROW_COUNT = 10
_DIAGNOSTICS = {
    "tests": (ogive.column_tests, "Tests of each column"),
    "effects": (ogive.marginal_effects, "Average marginal effects on the probability"),
    "proportional-odds": (ogive.compute_proportional_odds_tests, "Score tests of proportional odds"),
    "vif": (ogive.variance_inflation, "Variance inflation factors"),
    "influence": (ogive.influence, "The most influential rows"),
}
DiagnosticNames = annotate_flag(
    "show", Sequence[Literal["tests", "effects", "proportional-odds", "vif", "influence"]]
)


@expand_options
def run_diagnose(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    show: DiagnosticNames = (),  # type: ignore[valid-type]
    out: Path | None = None,
    json: JsonFlag = False,
    read_options: ReadOptions,
) -> None:
    """Print likelihood-ratio tests, marginal effects, collinearity and influence, from the training table.

    Parameters
    ----------
    show
        Which of tests, effects, proportional-odds, vif and influence to print; by default all that apply.
    out
        Write the one table that --show names, in full, to this file.
    """
    validate_outputs({"--out": out}, [model, *data])
    loaded = load(model)
    names: list[str] = list(dict.fromkeys(show or _list_applicable_diagnostics(loaded)))
    if len(names) > 1 and (out or not is_rereadable(data)):
        cause = "--out holds one table" if out else "A pipe can be read only once"
        raise InputError(f"{cause}: choose one of {', '.join(names)} with --show.")
    tables = {name: _DIAGNOSTICS[name][0](loaded, get_source(data), **vars(read_options)) for name in names}
    if out:
        write_table(tables.values(), out)
    if json:
        print_result({name: convert_to_records(table) for name, table in tables.items()}, as_json=True)
        return
    if "influence" in tables:
        ranked = tables["influence"].sort("cooks_distance", descending=True, maintain_order=True)
        tables["influence"] = ranked.head(INFLUENTIAL_ROW_COUNT)
    sections: Iterable[list[Paragraph | TextTable]] = (
        [Paragraph(_DIAGNOSTICS[name][1]), TextTable.from_frame(table)] for name, table in tables.items()
    )
    print_result(render_text(sections))


def _list_applicable_diagnostics(model: Model) -> list[str]:
    """Return the default of --show. If none applies, `marginal_effects` raises the error that says why."""
    if model.uncertainty is None or model.encoder.outcome.grouping:
        return ["effects"]
    has_effects = any(
        isinstance(variable, NumericVariable | CategoricalVariable)
        for variable in model.encoder.variables.values()
    )
    is_ordinal, class_count = model.thresholds is not None, len(model.classes)
    applies = {
        "effects": has_effects and not (is_ordinal and class_count > MAX_REPORTED_CLASSES),
        "proportional-odds": is_ordinal and class_count > 2,
        "influence": not is_ordinal,
    }
    return [name for name in _DIAGNOSTICS if applies.get(name, True)]
