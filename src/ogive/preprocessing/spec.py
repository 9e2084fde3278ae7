"""The roles that the user gives a table's columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

from ogive.errors import InputError
from ogive.families import LinkName
from ogive.io import (
    ColumnIndex,
    ReadOptions,
    SourceFormat,
    Table,
    ValueKind,
    check_polars_threads,
    format_list,
    format_value,
    normalize_label,
    parse_float,
    quote_value,
)
from ogive.preprocessing.formula.group_terms import apply_groups, parse_group_options
from ogive.preprocessing.formula.parser import Formula, parse_formula
from ogive.preprocessing.outcome import OutcomeSpec

MissingPolicy = Literal["auto", "indicate", "drop", "error"]
_COMPARISON = re.compile(r"""`?(.+?)`? *(<=|>=|==|!=|<|>) *(-?[\d.]+(?:[eE][+-]?\d+)?|'[^']*'|"[^"]*")""")


@dataclass(frozen=True)
class Spec:
    """The roles of a table's columns, under the names that the user typed."""

    target: str | None = None
    positive: Any = None
    trials: str | float | None = None
    """A column, or one number for every row."""
    weights: str | None = None
    frequency: bool | None = True
    """Whether the weights are frequency weights. None infers it: integers and grouped rows have them."""
    offset: str | None = None
    cluster: str | None = None
    survey_strata: str | None = None
    strata: str | None = None
    fixed_effects: Sequence[str] | None = None
    random_intercepts: Sequence[str] | None = None
    family: str = "auto"
    link: LinkName = "logit"
    class_order: Sequence[str] | None = None
    features: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    categorical: Sequence[str] | None = None
    text: Sequence[str] | None = None
    baseline: Mapping[str, Any] | None = None
    formula: str | None = None
    missing: MissingPolicy = "indicate"
    """With "auto", incomplete rows are dropped, unless that loses over half the rows or a class."""
    splines: Literal["auto"] | Sequence[str] | None = None
    bins: Literal["auto"] | Sequence[str] | None = None
    monotone: Literal["auto"] | Sequence[str] | Mapping[str, str] | None = None
    min_level_count: int | None = None
    validate_by: str | None = None
    """A time column. It is read, but is a predictor only if it is named as one."""


@dataclass(frozen=True)
class ColumnRoles:
    """A `Spec` resolved against a table, under the table's own column names."""

    outcome: OutcomeSpec
    named_class: Any
    """The positive class, or with `is_negated` the negative one."""
    is_negated: bool
    predictors: list[str]
    named: set[str]
    """The predictors that the user named explicitly, which are never left out as identifiers."""
    categorical: set[str]
    text: set[str]
    baseline: dict[str, Any]
    formula: Formula | None
    time_column: str | None


class _Target(NamedTuple):
    """A column, and the operator and the number or label that it is compared with."""

    column: str
    operator: str | None = None
    operand: float | str = 0.0


def open_table(data: Any, read_options: ReadOptions | None = None, spec: Spec | None = None) -> Table:
    """Open a path, directory, glob, `-` or frame. With a `spec`, only the columns that it uses are read."""
    table = Table(data, read_options or ReadOptions())
    if spec:
        check_polars_threads()
        roles = resolve_roles(spec, table.source_format)
        kinds: dict[str, ValueKind | None] = dict.fromkeys(roles.predictors) | roles.outcome.value_kinds
        kinds |= dict.fromkeys(roles.categorical | roles.text, "text")
        if roles.time_column:
            kinds.setdefault(roles.time_column, None)
        selected = {column: (column, kinds[column]) for column in table.columns if column in kinds}
        table.select(selected, proportions={roles.outcome.target} if roles.outcome.weights else ())
    return table


def resolve_roles(spec: Spec, source_format: SourceFormat) -> ColumnRoles:
    """Find the columns that `spec` names, and reject contradictory roles."""
    index = ColumnIndex(source_format.columns)

    def find_columns(names: Sequence[str] | None) -> list[str]:
        names = [names] if isinstance(names, str) else [] if names is None else names
        return list(dict.fromkeys(index.find(str(name)) for name in names))

    if spec.missing not in (policies := get_args(MissingPolicy)):
        raise InputError(f"missing must be one of {format_list(policies)}, not {quote_value(spec.missing)}.")
    features, excluded, categorical, text = map(
        find_columns, (spec.features, spec.exclude, spec.categorical, spec.text)
    )
    baseline = {index.find(str(name)): level for name, level in (spec.baseline or {}).items()}
    outcome, target_text, formula = _resolve_outcome_options(spec, index), spec.target, None
    time_columns = find_columns(spec.validate_by)
    group_options = parse_group_options(index, spec.strata, spec.fixed_effects, spec.random_intercepts)
    outcome = apply_groups(outcome, group_options)
    if spec.formula is not None:
        if spec.features is not None:
            raise InputError("Give either a formula or features, not both.")
        target_columns = [_parse_target(target_text, index).column] if target_text else []
        formula = parse_formula(
            spec.formula, index, {*excluded, *outcome.value_kinds, *target_columns, *time_columns}
        )
        if (
            target_text
            and formula.target
            and _parse_target(target_text, index) != _parse_target(formula.target, index)
        ):
            raise InputError(
                f"The formula predicts {quote_value(formula.target)}, not {quote_value(target_text)}."
            )
        target_text, outcome = formula.target or target_text, _apply_formula(outcome, formula)
        outcome = apply_groups(outcome, formula.groups)
        # The groups absorb the intercept, so categories keep their reference levels.
        formula.has_intercept |= outcome.grouping in ("strata", "fixed_effects")
        categorical += formula.categorical
        for column, level in formula.reference_levels:
            other = baseline.setdefault(column, level)
            if normalize_label(format_value(other)) != normalize_label(format_value(level)):
                raise InputError(
                    f"{quote_value(column)} has two reference levels: {format_list([other, level])}."
                )
    if spec.family == "conditional" and outcome.grouping != "strata":
        raise InputError("The family conditional needs strata: the column that names each row's matched set.")
    if source_format.target and target_text in (None, "column_1"):
        target_text = source_format.target
    if target_text is None:
        raise InputError("Name the column to predict with --target.")

    target, operator, operand = _parse_target(target_text, index)
    if target in outcome.value_kinds:
        raise InputError(f"The target {quote_value(target)} cannot have another role as well.")
    if operator and outcome.is_grouped:
        raise InputError("A target that is a comparison cannot have trials.")
    named_class, is_text = spec.positive, target in source_format.string_columns
    outcome = replace(outcome, target=target, label_type="text" if is_text else "number")
    if not isinstance(operand, str):
        outcome = replace(outcome, comparison=operator, comparison_value=operand)
    elif operator in ("==", "!=") and named_class is None:
        named_class = operand
    else:
        raise InputError(
            f"The target {quote_value(target_text)} can use only == or !=, and no positive class."
        )
    baseline.pop(target, None)  # The baseline class is chosen when the model is fitted.

    if formula or spec.features is not None:
        predictors = list(dict.fromkeys([*(formula.columns if formula else features), *text]))
    else:
        reserved = {*outcome.value_kinds, *time_columns} - ({*categorical, *text} - {target})
        predictors = [column for column in source_format.columns if column not in reserved]
    used = set(predictors) - set(excluded)
    conflicts = {
        "is the target, and cannot also be a predictor": {target} & {*predictors, *text},
        "cannot be both categorical and text": {*categorical, *baseline} & set(text),
        "is both in the formula and excluded": set(excluded) & set(formula.columns if formula else ()),
        "is named as categorical, but is not a predictor": set(categorical)
        - {*predictors, *outcome.value_kinds},
        "is given a baseline, but is not a predictor": baseline.keys() - used,
    }
    for description, columns in conflicts.items():
        if columns:
            raise InputError(f"Column {quote_value(min(columns))} {description}.")
    categories = {*categorical, *baseline} & (used | {target})
    return ColumnRoles(
        outcome,
        named_class,
        is_negated=isinstance(operand, str) and operator == "!=",
        predictors=[column for column in predictors if column in used],
        named={*features, *categories, *text, *(formula.named if formula else ())},
        categorical=categories,
        text=set(text) & used,
        baseline=baseline,
        formula=formula,
        time_column=next(iter(time_columns), None),
    )


def _resolve_outcome_options(spec: Spec, index: ColumnIndex) -> OutcomeSpec:
    """The outcome without its target."""

    def find_column(name: object) -> str | None:
        return None if name is None else index.find(str(name))

    trial_count = None if index.get(str(spec.trials)) else parse_float(str(spec.trials))
    if trial_count is not None and trial_count <= 0:
        raise InputError(f"The number of trials must be positive, not {spec.trials}.")
    offset = find_column(spec.offset)
    return OutcomeSpec(
        "",
        trials=None if trial_count else find_column(spec.trials),
        constant_trial_count=trial_count,
        is_grouped=spec.trials is not None,
        weights=find_column(spec.weights),
        frequency=spec.frequency is not False,
        offset=offset,
        offset_expression=["column", offset] if offset else None,
        cluster=find_column(spec.cluster),
        survey_strata=find_column(spec.survey_strata),
        family="ordinal" if spec.family == "ordinal" or spec.class_order is not None else "auto",
        link=spec.link,
    )


def _apply_formula(outcome: OutcomeSpec, formula: Formula) -> OutcomeSpec:
    """`outcome` with the offset and the trials that the formula gives."""
    if formula.offset:
        if outcome.offset:
            raise InputError("Give the offset either in the formula or as an option, not both.")
        outcome = replace(outcome, offset=formula.offset.label, offset_expression=formula.offset.expression)
    if formula.trial_fields:
        if outcome.is_grouped:
            raise InputError("Give the trials either by cbind() in the formula or as an option, not both.")
        outcome = replace(outcome, is_grouped=True, **formula.trial_fields)
    return outcome


def _parse_target(text: str, index: ColumnIndex) -> _Target:
    """Parse a column name, or a comparison such as `delay > 15` or `status == 'lost'`."""
    text = str(text)
    if index.get(text) is None and (match := _COMPARISON.fullmatch(text.strip())):
        operand = match[3][1:-1] if match[3][0] in "'\"" else parse_float(match[3])
        if operand is not None:
            return _Target(index.find(match[1]), match[2], operand)
    return _Target(index.find(text))
