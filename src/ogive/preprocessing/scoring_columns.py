"""Selects the columns that a fitted encoder needs from a new table, with the types of training."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ogive.errors import InputError
from ogive.io import SourceFormat, Table, ValueKind, format_list, format_suggestion
from ogive.preprocessing.columns.variables import NumericVariable

if TYPE_CHECKING:
    from ogive.preprocessing.encoder import Encoder


def select_scoring_columns(
    table: Table, encoder: "Encoder", keep: Sequence[str], outcome: bool, optional: Sequence[str | None]
) -> None:
    """Make `table` read the columns that `Encoder.open_table` describes."""
    spec = encoder.outcome
    kinds: dict[str, ValueKind | None] = dict.fromkeys(encoder.columns, "number")
    kinds |= dict.fromkeys(spec.grouping_columns, "text")
    for column in kinds.keys() & encoder.variables.keys():
        is_numeric = isinstance(variable := encoder.variables[column], NumericVariable)
        kinds[column] = "text" if not is_numeric else "date" if variable.is_date else "number"  # type: ignore[union-attr]
    for column, kind in (spec.required | spec.value_kinds).items() if outcome else ():
        if column in (spec.target, spec.trials, spec.failures) or table.column_index.get(column):
            kinds.setdefault(column, kind)
    kinds |= {c: "number" for c in optional if c and c not in kinds}
    selected = {c: (name, kinds[c]) for c in kinds if (name := table.column_index.get(c))}
    if absent := [column for column in kinds if column not in selected and column not in optional]:
        raise InputError(_describe_absent_columns(encoder.source_format, absent, table.columns))
    numeric = [variable for variable in encoder.variables.values() if isinstance(variable, NumericVariable)]
    proportions = {variable.column for variable in numeric if -1 <= variable.minimum <= variable.maximum <= 1}
    table.select(
        selected,
        [table.column_index.find(name) for name in ([keep] if isinstance(keep, str) else keep)],
        proportions | ({spec.target} if spec.is_grouped else set()),
    )


def _describe_absent_columns(source_format: SourceFormat, absent: list[str], columns: list[str]) -> str:
    new_columns = sorted(set(columns) - set(source_format.columns))
    hint = f"; {format_suggestion(absent[0], new_columns)}" if new_columns else "."
    if len(new_columns) == len(columns) and len(source_format.columns) - len(columns) in (0, 1):
        hint = (
            f"; its header is {format_list(columns, max_count=3)}. If that is a row of data, pass "
            "--no-header to take the columns in the order of training."
        )
    noun = "columns" if len(absent) > 1 else "column"
    return f"The table has no {noun} {format_list(absent)}, which the model needs{hint}"
