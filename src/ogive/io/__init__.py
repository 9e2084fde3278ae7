"""Files and data frames to batches of typed columns."""

from ogive.io.batch import Batch, BatchSource, BatchStream
from ogive.io.cells import (
    MISSING_LABELS,
    MISSING_NUMBERS,
    ZERO_PADDED_PATTERN,
    LabelCodes,
    cast_to_days,
    cast_to_floats,
    concat_frames,
    factorize_column,
    format_value,
    get_finite_floats,
    get_floats,
    get_label_codes,
    is_missing_number,
    parse_float,
)
from ogive.io.forks import check_polars_threads
from ogive.io.limits import (
    MAX_CLASSES,
    MAX_DEGREE,
    MAX_FORMULA_LENGTH,
    MAX_FORMULA_TERMS,
    MAX_LEVELS,
    MAX_NESTING,
    MAX_TERMS,
    MAX_VOCABULARY,
)
from ogive.io.names import (
    ColumnIndex,
    clean_text,
    format_count,
    format_list,
    format_suggestion,
    make_unique_names,
    normalize_label,
    normalize_name,
    quote_value,
)
from ogive.io.options import ReadOptions, SourceFormat, merge_formats, needs_reread
from ogive.io.parsing.numbers import parse_number_candidates
from ogive.io.parsing.value_parser import ValueKind
from ogive.io.paths import list_files
from ogive.io.table import BATCH_BYTES, Table

__all__ = [
    "BATCH_BYTES",
    "MAX_CLASSES",
    "MAX_DEGREE",
    "MAX_FORMULA_LENGTH",
    "MAX_FORMULA_TERMS",
    "MAX_LEVELS",
    "MAX_NESTING",
    "MAX_TERMS",
    "MAX_VOCABULARY",
    "MISSING_LABELS",
    "MISSING_NUMBERS",
    "ZERO_PADDED_PATTERN",
    "Batch",
    "BatchSource",
    "BatchStream",
    "ColumnIndex",
    "LabelCodes",
    "ReadOptions",
    "SourceFormat",
    "Table",
    "ValueKind",
    "cast_to_days",
    "cast_to_floats",
    "check_polars_threads",
    "clean_text",
    "concat_frames",
    "factorize_column",
    "format_count",
    "format_list",
    "format_suggestion",
    "format_value",
    "get_finite_floats",
    "get_floats",
    "get_label_codes",
    "is_missing_number",
    "list_files",
    "make_unique_names",
    "merge_formats",
    "needs_reread",
    "normalize_label",
    "normalize_name",
    "parse_float",
    "parse_number_candidates",
    "quote_value",
]
