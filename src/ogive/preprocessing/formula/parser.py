"""Formulas such as `y ~ age * smoker + log(income)`.

Each column name and each call is replaced by a placeholder, formulaic expands the operators between them,
and `Call` interprets the calls.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from ogive.errors import InputError, import_optional
from ogive.io import MAX_FORMULA_LENGTH, MAX_FORMULA_TERMS, ColumnIndex, quote_value
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.calls import TOKEN, Call, CategoryFactor, Offset
from ogive.preprocessing.formula.expressions import get_columns, walk_expression
from ogive.preprocessing.formula.group_terms import GroupFactors, extract_group_terms

FormulaFactor = str | BasisExpansion
"""A column name, whatever the column's type, or a numeric factor."""
_TERM_OPERATORS = {"+", "-", "*", "/", ":", "^", "**", "%in%", "(", ")", "."}


@dataclass
class Formula:
    """A parsed formula."""

    target: str | None = None
    trial_fields: dict[str, Any] = field(default_factory=dict)
    """The fields of `OutcomeSpec` that a `cbind` response sets."""
    terms: list[list[FormulaFactor]] = field(default_factory=list)
    has_intercept: bool = True
    offset: Offset | None = None
    groups: GroupFactors = field(default_factory=dict)
    categorical: list[str] = field(default_factory=list)
    reference_levels: list[tuple[str, Any]] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    """The columns that are written out, and not only covered by a dot."""

    @property
    def columns(self) -> list[str]:
        """The columns that the terms use."""
        factors = [factor for term in self.terms for factor in term]
        return list(dict.fromkeys(c for f in factors for c in ([f] if isinstance(f, str) else f.columns)))

    def find_leaf_columns(self, leaf: str) -> set[str]:
        """The columns that the terms' expressions use as numbers ("column") or as labels ("level")."""
        expansions = [f for term in self.terms for f in term if isinstance(f, BasisExpansion)]
        return {node[1] for f in expansions for node in walk_expression(f.expression) if node[0] == leaf}


def parse_formula(text: str, column_index: ColumnIndex, reserved: set[str]) -> Formula:
    """Parse a formula. A dot stands for every column but the response and the `reserved` ones."""
    if not isinstance(text, str) or len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"A formula must be text of at most {MAX_FORMULA_LENGTH:,} characters.")
    tildes = [token.start() for token in TOKEN.finditer(text) if token[0] == "~"]
    if len(tildes) > 1:
        raise InputError("A formula can have only one ~.")
    formula = Formula()
    if tildes:
        reserved = reserved | _parse_response(text[: tildes[0]].strip(), column_index, formula)
        text = text[tildes[0] + 1 :]
    text, formula.groups = extract_group_terms(text, column_index)
    reserved = reserved.union(*(columns for factors in formula.groups.values() for columns in factors))

    placeholders = _Placeholders(column_index)
    masked_text = placeholders.mask_terms(text)
    formula.named = {item for item in placeholders.items.values() if isinstance(item, str)}
    available = [placeholders.add(column) for column in column_index.columns if column not in reserved]
    terms = _expand_operators(masked_text, available, text)
    formula.has_intercept = ["1"] in terms
    distinct_terms: dict[frozenset[str], list[FormulaFactor]] = {}
    for term in sorted(terms, key=len):
        if term == ["1"]:
            continue
        if numbers := [name for name in term if name not in placeholders.items]:
            raise InputError(
                f"The formula cannot use {quote_value(numbers[0])} as a term; put arithmetic in I()."
            )
        factors = [_add_factor(formula, placeholders.items[name], len(term)) for name in term]
        if by_label := {f if isinstance(f, str) else f.label: f for f in factors if f is not None}:
            distinct_terms.setdefault(frozenset(by_label), list(by_label.values()))
    formula.terms = list(distinct_terms.values())
    formula.categorical += formula.find_leaf_columns("level")
    formula.named |= {*formula.categorical, *formula.find_leaf_columns("column")}
    return formula


def _parse_response(text: str, column_index: ColumnIndex, formula: Formula) -> set[str]:
    """Record the left side in `formula`, and return its columns."""
    if re.match(r"cbind\s*\(", text):
        formula.target, formula.trial_fields = Call(text, column_index).parse_binomial_response()
        return {formula.target, *formula.trial_fields.values()}
    text = re.sub(r"^(?:I|C|factor|as\.factor)?\((.*)\)$", r"\1", text).strip()
    formula.target = re.sub(r"^`([^`]*)`$", r"\1", text) or None
    column = column_index.get(text.strip("`")) or column_index.get(re.split("[<>=!]", text)[0].strip("` "))
    if column is None and re.search(r"[(+|&]", text):
        raise InputError(
            f"The formula cannot predict {quote_value(text)}; the left side is a column, one comparison or "
            "cbind(events, failures)."
        )
    return {column or ""}


def _add_factor(formula: Formula, item: str | Call, term_length: int) -> FormulaFactor | None:
    """The factor for a column or a call, or None for a call that only sets a field of `formula`."""
    if isinstance(item, str):
        return item
    factor = item.parse_factor()
    if isinstance(factor, CategoryFactor):
        formula.categorical.append(factor.column)
        if factor.reference_level is not None:
            formula.reference_levels.append(factor)
        return factor.column
    label = quote_value(item.label)
    if not get_columns(factor.expression):
        raise InputError(f"The formula's {label} uses no column.")
    if isinstance(factor, BasisExpansion):
        return factor
    if term_length > 1 or any(node[0] == "level" for node in walk_expression(factor.expression)):
        raise InputError(f"The formula's {label} cannot be part of an interaction, or compare labels.")
    if previous := formula.offset:  # As in R, offsets add up.
        factor = Offset(f"{previous.label} + {factor.label}", ["+", previous.expression, factor.expression])
    formula.offset = factor
    return None


class _Placeholders:
    """Identifiers that stand for the columns and calls of a formula while formulaic expands it."""

    def __init__(self, column_index: ColumnIndex) -> None:
        self.items: dict[str, str | Call] = {}
        self._column_index, self._names = column_index, dict[tuple[bool, str], str]()

    def add(self, item: str | Call) -> str:
        """The placeholder of a column or a call. Equal ones share it."""
        key = (True, item) if isinstance(item, str) else (False, item.label)
        name = self._names.setdefault(key, f"_{len(self._names)}")
        self.items[name] = item
        return name

    def mask_terms(self, text: str) -> str:
        """The right side of a formula with placeholders. Raises for an operator that has no meaning there."""
        tokens, masked, index = list(TOKEN.finditer(text)), [], 0
        while index < len(tokens):
            token, index = tokens[index], index + 1
            if token.lastgroup == "name" and index < len(tokens) and tokens[index][0] == "(":
                index = _skip_parentheses(tokens, index)
                masked.append(
                    self.add(Call(text[token.start() : tokens[index - 1].end()], self._column_index))
                )
            elif token.lastgroup == "name":
                masked.append(self.add(self._column_index.find(token[0].strip("`"))))
            elif token.lastgroup == "number" or token[0] in _TERM_OPERATORS:
                masked.append(token[0])
            else:
                # The operator with its operands, such as `(1 | site)` or `age > 65`.
                context = re.split("[+*]", text[: token.start()])[-1] + text[token.start() :].split("+")[0]
                raise InputError(
                    f"The formula cannot use {quote_value(context.strip())}: {quote_value(token[0])} is not "
                    "an operator between terms. Put comparisons in I(), and unusual names in backticks."
                )
        return " ".join(masked)


def _skip_parentheses(tokens: list[re.Match[str]], start: int) -> int:
    """The index after the parenthesis that closes the one at `start`, or the token count if none does."""
    depth = 0
    for index in range(start, len(tokens)):
        depth += {"(": 1, ")": -1}.get(tokens[index][0], 0)
        if not depth:
            return index + 1
    return len(tokens)


def _expand_operators(masked_text: str, available: list[str], text: str) -> list[list[str]]:
    """The placeholders of each term. The intercept is the term ["1"]."""
    parser = import_optional("formulaic.parser", "formula").DefaultFormulaParser(feature_flags=set())
    context = {"__formulaic_variables_available__": available}
    try:
        tree = parser.get_ast(masked_text, context=context)
        if _bound_term_count(tree, len(available)) <= MAX_FORMULA_TERMS:
            terms = parser.get_terms(masked_text, context=context).root
            return [[factor.expr for factor in term.factors] for term in terms]
    except Exception as error:  # formulaic raises built-in errors as well as its own.
        reason = str(error).split("\n")[0].rstrip(".")
        reason = "" if re.search(r"_\d", reason) else f": {reason}"
        raise InputError(f"The formula cannot be read at {quote_value(text.strip())}{reason}.") from error
    raise InputError(f"The formula expands to more than the limit of {MAX_FORMULA_TERMS:,} terms.")


def _bound_term_count(root: Any, column_count: int) -> float:
    """An upper bound on the work of expanding a syntax tree, computed without expanding it."""
    nodes = [root]
    for node in nodes:
        nodes += getattr(node, "args", ())
    bounds: dict[int, float] = {}
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        operands = [bounds[id(argument)] for argument in getattr(node, "args", ())]
        if symbol in ("**", "^"):
            # formulaic lists every ordered tuple before it removes duplicates, at little cost for each.
            power = int(token) if (token := str(node.args[1])).isdecimal() else 1
            bound = operands[0] + max(2, operands[0]) ** min(power, 30) / 20
        elif symbol in ("*", ":"):
            bound = operands[0] * operands[1] + (sum(operands) if symbol == "*" else 0)
        else:
            bound = column_count if symbol == "." else sum(operands) or 1
        bounds[id(node)] = min(bound, 1e9)
    return bounds[id(root)]
