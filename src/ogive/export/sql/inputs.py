"""SQL that reads the raw columns: missing values, numbers, dates and labels."""

import itertools
from collections.abc import Mapping

from ogive.errors import InputError
from ogive.export.graph import (
    INTEGER_PATTERN,
    INVISIBLE_CHARACTERS,
    WHITESPACE_CHARACTERS,
    LabelInput,
    LabelRules,
    MissingInput,
    NumberInput,
)
from ogive.export.sql.builder import QueryBuilder, Sql
from ogive.io import MISSING_NUMBERS, quote_value
from ogive.preprocessing import BOOLEAN_SPELLINGS, NumericVariable

MAX_NESTING = 16
"""The depth at which an expression is split into steps, to stay within the limits of parsers."""
# Each run of spaces becomes " \1 \1", then " \1", and then " ".
_SPACE_COLLAPSING = {" ": " \x01", "\x01 ": "", "\x01": ""}


def read_number(
    builder: QueryBuilder, node: NumberInput | MissingInput, time_zones: Mapping[str, str]
) -> Sql:
    """Return the imputed value of a numeric or date column, or its missing indicator.

    The column may have a numeric or a string type. `time_zones` has the zones of the training table.
    """
    variable, dialect = node.variable, builder.dialect
    if not isinstance(variable, NumericVariable):
        raise InputError(
            f"The column {quote_value(variable.column)} holds arrays, which SQL export does not support."
        )
    column = builder.build_source_column(variable.column)
    text = builder.fill_template("LOWER(TRIM(COALESCE(x, '')))", x=builder.cast_text(column))
    if variable.is_date:
        template = dialect.cast_zoned_days if time_zones.get(variable.column) else dialect.cast_days
        value = builder.fill_template(template, x=column)
    elif {variable.minimum, variable.maximum} == {0, 1}:
        value = builder.build_lookup(
            text, {key: float(is_true) for key, is_true in BOOLEAN_SPELLINGS.items()}
        )
        value.set("default", builder.fill_template(dialect.cast_number, x=text))
    else:
        value = builder.fill_template(dialect.cast_number, x=column)
    markers = sorted(MISSING_NUMBERS | {"-nan", *map(str.lower, node.markers.texts)})
    conditions = [text.isin(*map(builder.build_literal, markers))]
    if node.markers.numbers:
        conditions.append(value.isin(*map(builder.build_literal, node.markers.numbers)))
    if_missing, otherwise = (
        (node.imputation_value, value) if isinstance(node, NumberInput) else (1.0, builder.build_literal(0.0))
    )
    branches = [(condition, builder.build_literal(if_missing)) for condition in conditions]
    if dialect.is_number and not (variable.is_date or node.markers.numbers):
        number = builder.cast_double(column) if isinstance(node, NumberInput) else otherwise.copy()
        branches.insert(0, (builder.fill_template(dialect.is_number, x=column), number))
    prefix = "number" if isinstance(node, NumberInput) else "missing"
    return builder.define_value(prefix, builder.cast_double(builder.build_case(branches, otherwise)))


def read_label(builder: QueryBuilder, node: LabelInput) -> Sql:
    """Return the level index of a categorical column, which may have any type."""
    rules, fill, define = LabelRules.from_input(node), builder.fill_template, builder.define_value
    column = builder.cast_text(builder.build_source_column(node.variable.column))
    text = define("label", fill("COALESCE(x, '')", x=column))
    indices = [define("level", builder.build_lookup(text, rules.verbatim))]

    # A label that has matched becomes NULL, on which the string functions below take no time.
    text = fill("CASE WHEN i IS NULL THEN x END", i=indices[0], x=text)
    spaces = dict.fromkeys(INVISIBLE_CHARACTERS, "") | dict.fromkeys(WHITESPACE_CHARACTERS, " ")
    text = _replace_substrings(builder, text, spaces | _SPACE_COLLAPSING)
    text = define("cleaned", fill("TRIM(x)", x=text))
    unquoted = "CASE WHEN x LIKE quoted THEN TRIM(SUBSTRING(x, 2, LENGTH(x) - 2)) ELSE x END"
    cleaned = define("cleaned", fill(unquoted, x=text, quoted="'_%'"))
    folded = define("folded", fill("LOWER(x)", x=_replace_substrings(builder, cleaned, rules.replacements)))
    key = fill("CASE WHEN x LIKE '_%.' THEN SUBSTRING(x, 1, LENGTH(x) - 1) ELSE x END", x=folded)

    # A database prints an integer with a fraction if the type of its column is a float.
    keys = {f"{label}.0": index for label, index in rules.keys.items() if INTEGER_PATTERN.fullmatch(label)}
    lookups: list[tuple[Sql, Mapping]] = [
        (cleaned, rules.cleaned),
        (key, keys | rules.keys),
        (fill(builder.dialect.parse_number, x=cleaned), rules.numbers),
        (folded, rules.aliases),
    ]
    indices += [builder.build_lookup(define("key", value), table) for value, table in lookups if table]
    indices.append(builder.build_literal(rules.unseen_index))
    return define("level", builder.exp.Coalesce(this=indices[0], expressions=indices[1:]))


def _replace_substrings(builder: QueryBuilder, text: Sql, replacements: Mapping[str, str]) -> Sql:
    """Return `text` after each of `replacements` in turn."""
    for index, batch in enumerate(itertools.batched(replacements.items(), MAX_NESTING, strict=False)):
        text = builder.define_value("text", text) if index else text
        for old, new in batch:
            old_text, new_text = _spell_text(builder, old), _spell_text(builder, new)
            text = builder.exp.Replace(this=text, expression=old_text, replacement=new_text)
    return text


def _spell_text(builder: QueryBuilder, text: str) -> Sql:
    """Return a string in which unprintable characters are code points, so that editors cannot change them."""
    if text.isprintable() or ord(max(text)) > builder.dialect.max_chr_code:
        return builder.build_literal(text)
    if len(text) == 1:
        return builder.exp.Chr(expressions=[builder.build_literal(ord(text))])
    return builder.fill_template("x || y", x=_spell_text(builder, text[0]), y=_spell_text(builder, text[1:]))
