"""Infers from its profile the type of each predictor, or the reason to leave it out."""

from collections.abc import Mapping
from typing import Literal

from ogive.errors import InputError
from ogive.io import MAX_LEVELS, MISSING_NUMBERS, format_list, normalize_label, parse_float, quote_value
from ogive.preprocessing.columns.levels import BOOLEAN_SPELLINGS
from ogive.preprocessing.columns.profile import IDENTIFIER_NAME, ColumnProfile
from ogive.preprocessing.spec import ColumnRoles

ColumnType = Literal[
    "number", "date", "array", "category", "text", "libsvm",
    "identifier", "high_cardinality", "free_text", "nested", "empty",
]  # fmt: skip

_MIN_IDENTIFIER_LEVELS = 20
_MIN_ROWS_PER_LEVEL = 5
_MIN_ROW_INDEX_LENGTH = 50
_MIN_FREE_TEXT_WORDS = 4
_EMAIL_ADDRESS = r"[^\s@]@[^\s@]+\.\w\w"
_SEQUENCE_NAMES = {"x", "t", "time", "day", "week", "month", "year", "age", "dose", "trial", "step"}
_SEQUENCE_NAMES |= {"period", "rank"}
"""A column with one of these names is a measurement even if it equals the row number."""
EXCLUSION_REASONS = {
    "identifier": "identifier (--features keeps it)",
    "high_cardinality": f"identifier (more than the limit of {MAX_LEVELS:,} different values)",
    "free_text": "free text (--text uses its words)",
    "nested": "holds records, or lists that are not numeric arrays of one length",
    "empty": "empty or constant, or nearly so",
    "constant": "constant",
}


def infer_column_types(
    profiles: Mapping[str, ColumnProfile], row_count: int, roles: ColumnRoles, first_column: str
) -> dict[str, ColumnType]:
    """The type of each predictor. The types in `EXCLUSION_REASONS` are left out of the model."""
    operands = roles.formula.find_leaf_columns("column") if roles.formula else set()
    types: dict[str, ColumnType] = {}
    for column in roles.predictors:
        profile = profiles[column]
        types[column] = column_type = _infer_type(column, profile, roles, column in operands)
        is_boolean = column_type == "category" and _is_boolean(profile)
        if column in operands and column_type not in ("number", "date") and not is_boolean:
            raise InputError(
                f"The formula computes with {quote_value(column)}, which is not a column of numbers."
            )
        if column_type == "nested" and column in roles.named:
            raise InputError(f"Column {quote_value(column)} {EXCLUSION_REASONS['nested']}.")
    if (
        types.get(first_column) == "number"
        and profiles[first_column].index_offsets in ({0}, {1})
        and row_count >= _MIN_ROW_INDEX_LENGTH
        and first_column.lower() not in _SEQUENCE_NAMES
        and first_column not in roles.named
        and len(types) > 1
    ):
        types[first_column] = "identifier"

    # Free text is used by default if there is no other predictor.
    if all(t in EXCLUSION_REASONS or _is_near_constant(profiles[c], row_count) for c, t in types.items()):
        candidates = ["free_text"] if "free_text" in types.values() else ["identifier", "high_cardinality"]
        for column, column_type in types.items():
            profile = profiles[column]
            if (
                column_type in candidates
                and profile.word_count > 1.3 * profile.present_count > row_count / 10
            ):
                types[column] = "text"
        if "text" in types.values():
            others = [column for column, column_type in types.items() if column_type != "text"]
            types |= {column: "empty" for column in others if _is_near_constant(profiles[column], row_count)}
    return types


def _infer_type(column: str, profile: ColumnProfile, roles: ColumnRoles, is_operand: bool) -> ColumnType:
    counts, is_named = profile.cell_counts, column in roles.named
    if column in roles.text:
        return "text"
    if counts["libsvm"]:
        return "libsvm"
    if counts["array"] or counts["nested"]:
        is_array = counts["array"] == profile.present_count and len(profile.moments) == 1
        return "array" if is_array and column not in roles.categorical else "nested"
    if not profile.present_count and len(profile.level_weights) < 2:
        return "empty"
    if column not in roles.categorical:
        has_codes = profile.has_numeric_codes and not (
            is_operand or (is_named and _is_mostly_distinct(profile))
        )
        if not has_codes and (numeric_type := _infer_numeric_type(column, profile, is_named)):
            return numeric_type
        level_count, observation_count = _get_cardinality(profile)
        is_varied = not is_named and level_count > max(_MIN_IDENTIFIER_LEVELS, observation_count / 20)
        is_long = profile.word_count >= _MIN_FREE_TEXT_WORDS * profile.present_count
        if is_long and (is_varied or _is_mostly_distinct(profile)):
            return "text" if is_named else "free_text"
        if not is_named and (is_identifier(profile) or _has_email_addresses(profile)):
            return "high_cardinality" if profile.value_counts is None else "identifier"
    if profile.value_counts is None:
        raise InputError(
            f"Column {quote_value(column)} has more than the limit of {MAX_LEVELS:,} levels; "
            "name it in --exclude or --text."
        )
    return "category"


def _infer_numeric_type(column: str, profile: ColumnProfile, is_named: bool) -> ColumnType | None:
    """The type of a column that is mostly numbers or dates, or None if it holds labels."""
    counts = profile.cell_counts
    numeric_type: ColumnType = "date" if counts["date"] > counts["number"] else "number"
    numeric_count = counts[numeric_type] + counts["infinite"]
    other_count = profile.present_count - numeric_count
    if numeric_count <= other_count:
        return None
    if not is_named and IDENTIFIER_NAME.search(column) and profile.is_integer and is_identifier(profile):
        return "identifier"
    if not other_count:
        if cell := profile.first_cells.get("infinite"):
            raise InputError(
                f"Column {quote_value(column)} has {quote_value(cell.value)} in {cell.location}, where a "
                "finite number belongs; correct it, or list it in --na-values."
            )
        return numeric_type
    if numeric_type == "date" or _has_typing_errors(profile, other_count):
        _, location, value = profile.first_cells.get("word", (0, "some rows", "other values"))
        raise InputError(
            f"Column {quote_value(column)} holds {numeric_type}s but has {quote_value(value)} in {location}; "
            "correct it, list it in --na-values, or name the column in --categorical or --exclude."
        )
    return None


def _get_cardinality(profile: ColumnProfile) -> tuple[int, float]:
    """The number of distinct values, and the number of observations that have one."""
    return profile.present_values.height, float(profile.present_values["count"].sum())


def _is_mostly_distinct(profile: ColumnProfile, min_rows_per_level: int = 2) -> bool:
    level_count, observation_count = _get_cardinality(profile)
    is_sparse = level_count >= _MIN_IDENTIFIER_LEVELS and observation_count < min_rows_per_level * level_count
    return profile.value_counts is None or is_sparse or observation_count == level_count >= 8


def is_identifier(profile: ColumnProfile) -> bool:
    """Whether a column has many levels, with too few rows each to estimate their coefficients."""
    return _is_mostly_distinct(profile, _MIN_ROWS_PER_LEVEL)


def _has_email_addresses(profile: ColumnProfile) -> bool:
    """Whether most values are e-mail addresses, which term names would publish."""
    values = profile.present_values["value"]
    return 2 * values.str.contains(_EMAIL_ADDRESS).sum() > len(values)


def _is_boolean(profile: ColumnProfile) -> bool:
    values = {BOOLEAN_SPELLINGS.get(normalize_label(level)) for level in profile.level_weights if level}
    return values == {False, True}


def _is_near_constant(profile: ColumnProfile, row_count: int) -> bool:
    counts = profile.cell_counts
    if not counts:
        return False  # A column named in `text` is not profiled.
    if counts["number"] == row_count:
        return profile.moments["number"].minimum == profile.moments["number"].maximum
    is_one_label = counts["word"] > 0 and profile.present_values.height == 1 and not counts["missing"]
    return is_one_label or profile.present_count < 0.01 * row_count


def _has_typing_errors(profile: ColumnProfile, word_count: int) -> bool:
    """Whether the words among a column's numbers are errors, and not levels such as `3+` or codes."""
    if profile.value_counts is None or word_count <= max(1, 0.02 * profile.present_count):
        return True
    levels = [level for level in profile.level_weights if level.lower() not in MISSING_NUMBERS]
    numbers = [number for number in map(parse_float, levels) if number is not None]
    if _is_mostly_distinct(profile) and any(number % 1 for number in numbers):
        return True  # Identifiers have no fractional part.
    return len(numbers) > max(_MIN_IDENTIFIER_LEVELS, 10 * (len(levels) - len(numbers)))


def describe_exclusions(reasons: Mapping[str, str]) -> list[str]:
    """A note for each reason, naming the columns or terms that were left out for it."""
    return [
        f"Left out {format_list(names, max_count=20)}: {description}."
        for reason, description in EXCLUSION_REASONS.items()
        if (names := [name for name in reasons if reasons[name] == reason])
    ]
