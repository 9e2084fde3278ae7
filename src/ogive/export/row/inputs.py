"""Closures that read the values of one row.

They accept the values whose meaning needs no parser: numbers, dates, labels and plain missing values. For any
other value they reject the row, which is then scored by the batch pipeline.
"""

import datetime
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from ogive.export.graph import LabelInput, MissingInput, NumberInput
from ogive.io import MISSING_NUMBERS, SourceFormat, format_value, parse_float
from ogive.preprocessing import NumericVariable, is_missing_label

type UnseenValue = tuple[str, str, str]
"""A key of `Design.unseen_counts`."""
type Step = Callable[[Mapping[str, Any], list[Any], list[UnseenValue]], float]
"""Computes a node from the row and the values of the earlier nodes, and appends to the unseen values."""

_NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)
_DECIMAL = re.compile(r" *[+-]?[0-9]+(\.[0-9]+)? *")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,6})?)?")
_EPOCH, _DAY = datetime.datetime(1970, 1, 1), datetime.timedelta(days=1)
_LABEL_CACHE_SIZE = 4096


def reject_row(*arguments: Any) -> NoReturn:
    """Leave the row to the batch pipeline."""
    raise ValueError("The row has a value that only the batch pipeline can read or report.")


def compile_number(node: NumberInput | MissingInput, source_format: SourceFormat) -> Step:
    """Return the step that reads a numeric or date column, or its missing indicator."""
    variable, column, markers = node.variable, node.variable.column, node.markers
    if not isinstance(variable, NumericVariable) or source_format.units.get(column) == "%":
        return reject_row  # Arrays and percentages are validated as they are parsed.
    if variable.is_date:
        convert = functools.partial(_convert_date, is_zoned=bool(source_format.time_zones.get(column)))
    else:
        convert = functools.partial(_convert_number, has_decimal_point=source_format.decimal != ",")
    plain_types = () if variable.is_date else (float, int)
    low, high = variable.plausible_range
    is_indicator = isinstance(node, MissingInput)
    if_missing = node.imputation_value if isinstance(node, NumberInput) else 1.0
    is_reported = not (is_indicator or variable.has_missing_indicator)

    def read_number(row: Mapping[str, Any], values: list[Any], unseen: list[UnseenValue]) -> float:
        value = row[column]
        if type(value) in plain_types and low <= value <= high and not markers.numbers:
            return 0.0 if is_indicator else value + 0.0
        if type(value) not in plain_types:
            is_marker = isinstance(value, str) and (
                value.strip().lower() in MISSING_NUMBERS or value in markers.texts
            )
            value = math.nan if value is None or is_marker else convert(value)
        if value != value or value in markers.numbers:
            if is_reported:
                unseen.append(("missing", column, ""))
            return if_missing
        if not low <= value <= high:
            reject_row()
        return 0.0 if is_indicator else float(value)

    return read_number


def _convert_number(value: Any, has_decimal_point: bool) -> float:
    if isinstance(value, _NUMBER_TYPES) or (
        has_decimal_point and isinstance(value, str) and _DECIMAL.fullmatch(value)
    ):
        return float(value)
    reject_row()


def _convert_date(value: Any, is_zoned: bool) -> float:
    """Return `value` in days since 1970, if it has a time zone exactly where training had one."""
    if isinstance(value, str) and _ISO_DATE.fullmatch(value):
        value = datetime.datetime.fromisoformat(value)
    if type(value) is datetime.date:
        return (value - _EPOCH.date()).days
    if isinstance(value, datetime.datetime) and (value.tzinfo is not None) == is_zoned:
        return (value - (_EPOCH.replace(tzinfo=datetime.UTC) if is_zoned else _EPOCH)) / _DAY
    reject_row()


def compile_label(node: LabelInput) -> Step:
    """Return the step that reads the level index of a categorical column."""
    column, encoder, markers = node.variable.column, node.variable.label_encoder, node.markers
    unseen_index = len(node.variable.levels)
    indices = {label: index for label, index in encoder.indices.items() if label not in markers.texts}

    @functools.lru_cache(_LABEL_CACHE_SIZE, typed=True)
    def match_label(value: Any) -> tuple[int, UnseenValue | None]:
        label = format_value(value)
        if str(value).strip() in markers.texts or parse_float(label) in markers.numbers:
            label = ""
        if (index := int(encoder.encode([label])[0])) < unseen_index:
            return index, None
        if is_missing_label(label):
            return unseen_index + node.separates_missing, ("missing", column, "")
        return unseen_index, None if node.separates_missing else ("level", column, label)

    def read_label(row: Mapping[str, Any], values: list[Any], unseen: list[UnseenValue]) -> float:
        value = row[column]
        if type(value) is str and value in indices:
            return indices[value]
        if not (value is None or isinstance(value, str | int | float | np.integer | np.bool_)):
            reject_row()
        index, unseen_value = match_label(value)
        if unseen_value:
            unseen.append(unseen_value)
        return index

    return read_label
