"""The function calls of a formula, such as `ns(age, 3)` or `I(plan == 'plus' & age > 65)`.

A call is translated to Python syntax only to get its syntax tree. The tree is matched against a fixed set
of forms, and is never executed.
"""

import ast
import contextlib
import math
import re
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, NoReturn

from ogive.errors import InputError
from ogive.io import MAX_DEGREE, MAX_NESTING, ColumnIndex, quote_value
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.expressions import COMPARISONS, FUNCTIONS, Expression, walk_expression

TOKEN = re.compile(
    r"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))
    |(?P<name>`[^`]*`|(?!\.(?![\w.]))(?:[\w.]|[^\x00-\x7f\s])+)
    |(?P<string>'[^']*'|"[^"]*")
    |(?P<operator>%in%|\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)
# Each of these Python operators has the precedence of its R counterpart.
_PYTHON_OPERATORS = {"^": "**", "&": "and", "|": "or", "!": "not", "%in%": "in"}
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.And: "&", ast.Or: "|"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}
_CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "Inf": math.inf}
_CATEGORY_FUNCTIONS = ("C", "factor", "as.factor", "relevel")
_EXPANSION_FUNCTIONS = ("center", "scale", "poly", "bs", "ns", "rcs", "cut")
_SUPPORTED = ", ".join([*_CATEGORY_FUNCTIONS, *_EXPANSION_FUNCTIONS, "offset", "I", *FUNCTIONS])


class CategoryFactor(NamedTuple):
    """A column that a call makes categorical, and its reference level if the call names one."""

    column: str
    reference_level: Any = None


class Offset(NamedTuple):
    """An expression whose coefficient is fixed at 1."""

    label: str
    expression: Expression


class Call:
    """One top-level call. `label` is its text with normalised spacing."""

    def __init__(self, text: str, column_index: ColumnIndex) -> None:
        self.label, self._column_index = text, column_index
        # R's names and strings are replaced by identifiers that Python's parser accepts.
        originals: dict[str, str] = {}
        python_tokens = []
        for token in TOKEN.finditer(text):
            if token.lastgroup in ("name", "string"):
                python_tokens.append(f"_{len(originals)}")
                originals[python_tokens[-1]] = token[0]
            else:
                python_tokens.append(_PYTHON_OPERATORS.get(token[0], token[0]))
        try:
            tree = ast.parse(" ".join(python_tokens), mode="eval").body
            label = ast.unparse(tree)
        except SyntaxError, ValueError, RecursionError, MemoryError:
            raise InputError(f"The formula cannot be read at {quote_value(text)}.") from None
        for r_operator, python_operator in _PYTHON_OPERATORS.items():
            if r_operator in text:
                label = label.replace(python_operator + " " * (r_operator == "!"), r_operator)
        self.label = re.sub(r"_\d+", lambda match: _format_token(originals[match[0]]), label)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name):
                node.id = originals[node.id]
            elif isinstance(node, ast.keyword) and node.arg:
                node.arg = originals[node.arg]
        self._tree = tree

    def parse_factor(self) -> CategoryFactor | BasisExpansion | Offset:
        """The factor that this call stands for on the right of the `~`."""
        tree, function = self._tree, _get_function(self._tree)
        if function in _CATEGORY_FUNCTIONS:
            return self._parse_category(tree)
        if function == "offset":
            return Offset(self.label[len("offset(") : -1], self._parse_expression(self._bind(tree)["x"]))
        if function in _EXPANSION_FUNCTIONS:
            return self._parse_expansion(function)
        return BasisExpansion(self.label, self._parse_expression(tree))

    def parse_binomial_response(self) -> tuple[str, dict[str, Any]]:
        """For `cbind(events, failures)`: the events column, and the `OutcomeSpec` fields of the trials."""
        match self._tree:
            case ast.Call(args=[events, failures], keywords=[]):
                match self._parse_expression(events), self._parse_expression(failures):
                    case ["column", target], ["column", column]:
                        return target, {"failures": column}
                    case ["column", target], ["-", [leaf, trials], ["column", same]] if same == target:
                        if leaf == "column" or (leaf == "number" and trials > 0):
                            return target, {"trials" if leaf == "column" else "constant_trial_count": trials}
        self._reject("write cbind(events, failures) or cbind(events, trials - events) with column names")

    def _reject(self, reason: str) -> NoReturn:
        raise InputError(f"The formula cannot use {quote_value(self.label)}: {reason}.")

    def _bind(self, call: Any, *parameters: str) -> dict[str, ast.expr]:
        """The arguments of a call by parameter name. The first parameter, `x`, is required."""
        names = ["x", *parameters]
        pairs = [*zip(names, call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)]
        arguments = dict(pairs)
        is_bound = len(arguments) == len(call.args) + len(call.keywords) and arguments.keys() <= set(names)
        if not is_bound or "x" not in arguments:
            options = f"only {', '.join(parameters)}, once each" if parameters else "no options"
            self._reject(f"{_get_function(call)} takes one variable and {options}")
        return arguments

    def _parse_category(self, node: ast.expr) -> CategoryFactor:
        function = _get_function(node)
        if function not in _CATEGORY_FUNCTIONS:
            return CategoryFactor(self._find_column(node))
        arguments = self._bind(node, *{"C": ["contrast"], "relevel": ["ref"]}.get(function, []))
        factor, reference = self._parse_category(arguments["x"]), arguments.get("ref")
        match arguments.get("contrast"):
            case (
                None
                | ast.Name(id="Treatment")
                | ast.Call(func=ast.Name(id="Treatment"), args=[], keywords=[])
            ):
                pass
            case ast.Call(func=ast.Name(id="Treatment"), args=[level], keywords=[]):
                reference = level
            case ast.Call(func=ast.Name(id="Treatment"), args=[], keywords=[ast.keyword("reference", level)]):
                reference = level
            case _:
                self._reject("the only contrast is Treatment(reference)")
        if reference is None:
            return self._reject("relevel needs ref") if function == "relevel" else factor
        return CategoryFactor(factor.column, self._parse_literal(reference))

    def _parse_expansion(self, function: Any) -> BasisExpansion:
        parameters = {
            "poly": ["degree", "raw"],
            "bs": ["df", "knots", "degree", "Boundary.knots"],
            "ns": ["df", "knots", "Boundary.knots"],
            "rcs": ["parms"],
            "cut": ["breaks", "labels", "include.lowest", "right"],
        }
        arguments = self._bind(self._tree, *parameters.get(function, []))
        expansion = BasisExpansion(self.label, self._parse_expression(arguments.pop("x")), function)
        options = {name: self._parse_literal(node) for name, node in arguments.items()}
        for name in options.keys() & {"raw", "right", "include.lowest"}:
            if not isinstance(options[name], bool):
                self._reject(f"{name} must be TRUE or FALSE")
        match function:
            case "poly":
                degree = self._check_count("degree", options.get("degree", 1), 1)
                return replace(
                    expansion, basis="powers" if options.get("raw") else "poly", column_count=degree
                )
            case "bs" | "ns":
                return self._parse_spline(expansion, options)
            case "rcs":
                knots = self._parse_points("the knots", options.get("parms", 5), min_count=3)
                return replace(expansion, column_count=len(knots) - 1, parameters=knots)
            case "cut":
                return self._parse_cut(expansion, options)
        return expansion

    def _parse_spline(self, expansion: BasisExpansion, options: dict[str, Any]) -> BasisExpansion:
        degree = self._check_count("degree", options.get("degree", 3), 1) if expansion.basis == "bs" else 1
        knots = self._check_numbers("knots", options.get("knots", []))
        count = self._check_count("df", options.get("df", degree + len(knots)), degree)
        if "knots" in options and count != degree + len(knots):
            self._reject(f"these knots give df={degree + len(knots)}")
        boundary = [math.nan] * 2
        if "Boundary.knots" in options:
            boundary = self._check_numbers("Boundary.knots", options["Boundary.knots"])
            if len(set(boundary)) != 2 or len(boundary) != 2:
                self._reject("Boundary.knots must be two different numbers")
        knots = [boundary[0], *(knots or [math.nan] * (count - degree)), boundary[1]]
        return replace(expansion, column_count=count, degree=degree, parameters=knots)

    def _parse_cut(self, expansion: BasisExpansion, options: dict[str, Any]) -> BasisExpansion:
        breaks = options.get("breaks")
        if not isinstance(breaks, list):  # A number of intervals.
            breaks = self._check_count("breaks", breaks, 2) + 1
        breaks, names = self._parse_points("breaks", breaks, min_count=3), options.get("labels")
        if names is not None and not (
            isinstance(names, list) and len(set(map(str, names))) == len(names) == len(breaks) - 1
        ):
            self._reject(f"labels must be {len(breaks) - 1} different names")
        expansion = replace(
            expansion,
            column_count=len(breaks) - 2,
            parameters=breaks,
            interval_names=list(map(str, names or [])),
            is_right_closed=options.get("right", True),
        )
        return (
            expansion
            if math.isnan(breaks[0])
            else expansion.set_breaks(breaks, options.get("include.lowest", False))
        )

    def _parse_points(self, name: str, value: Any, min_count: int) -> list[float]:
        """Distinct knots or breaks; for a count, that many NaN."""
        if not isinstance(value, list):
            return [math.nan] * self._check_count(
                f"the number of {name.removeprefix('the ')}", value, min_count
            )
        points = self._check_numbers(name, value)
        if not min_count <= len(set(points)) == len(points) <= MAX_DEGREE + 1:
            self._reject(f"{name} must be {min_count} to {MAX_DEGREE + 1} different numbers")
        return points

    def _check_count(self, name: str, value: Any, minimum: int) -> int:
        if type(value) is not int or not minimum <= value <= MAX_DEGREE:
            self._reject(f"{name} must be an integer from {minimum} to {MAX_DEGREE}")
        return value

    def _check_numbers(self, name: str, value: Any) -> list[float]:
        values = value if isinstance(value, list) else [value]
        if not all(type(x) in (int, float) and (name == "breaks" or math.isfinite(x)) for x in values):
            self._reject(f"{name} must be finite numbers")
        return sorted(map(float, values))

    def _parse_literal(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return value
            case ast.Name(id=name) if name in _CONSTANTS:
                return _CONSTANTS[name]
            case _ if _is_string(node):
                return ast.unparse(node)[1:-1]
            case ast.UnaryOp(ast.USub(), ast.Constant() | ast.Name() as operand) if not _is_string(operand):
                return -self._parse_literal(operand)
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name(id="c"), items, []):
                return list(map(self._parse_literal, items))
        self._reject(f"a constant is expected in place of {quote_value(ast.unparse(node))}")

    def _find_column(self, node: ast.expr) -> str:
        if not isinstance(node, ast.Name) or _is_string(node):
            self._reject(f"a column name is expected in place of {quote_value(ast.unparse(node))}")
        return self._column_index.find(node.id.strip("`"))

    def _parse_expression(self, node: ast.expr) -> Expression:
        with contextlib.suppress(RecursionError):
            expression = self._convert_node(node)
            with contextlib.suppress(ValueError):
                list(walk_expression(expression, depth=1))
                return expression
        raise InputError(f"The formula nests deeper than the limit of {MAX_NESTING}.")

    def _convert_node(self, node: ast.expr) -> Expression:
        convert = self._convert_node
        match node:
            case ast.Constant() | ast.Name(id="TRUE" | "FALSE" | "True" | "False"):
                return ["number", float(self._parse_literal(node))]
            case ast.Name():
                return ["column", self._find_column(node)]
            case ast.UnaryOp(ast.USub(), operand):
                return ["-", ["number", 0.0], convert(operand)]
            case ast.UnaryOp(ast.Not(), operand):
                return _negate(self._convert_condition(operand))
            case ast.BoolOp(operator, operands):
                conditions = map(self._convert_condition, operands)
                return reduce(lambda a, b: [_OPERATORS[type(operator)], a, b], conditions)
            case ast.Compare(left, [ast.In()], [right]):
                return self._convert_membership(left, right)
            case ast.Compare(left, [operator], [right]) if _is_string(left) or _is_string(right):
                if not isinstance(operator, ast.Eq | ast.NotEq):
                    self._reject("labels can be compared only with ==, != and %in%")
                equality = self._convert_membership(*((right, left) if _is_string(left) else (left, right)))
                return equality if isinstance(operator, ast.Eq) else _negate(equality)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return [_OPERATORS[type(op)], convert(left), convert(right)]
            case ast.Compare():
                self._reject("join comparisons with & or |")
            case ast.Call() if (function := _get_function(node).removeprefix("np.")) in ("I", *FUNCTIONS):
                argument = convert(self._bind(node)["x"])
                return argument if function == "I" else [function, argument]
            case ast.Call() if (function := _get_function(node)) not in _SUPPORTED.split(", "):
                self._reject(f"there is no function {quote_value(function)}; the functions are {_SUPPORTED}")
        self._reject(f"{quote_value(ast.unparse(node))} cannot be part of an expression")

    def _convert_condition(self, node: ast.expr) -> Expression:
        """An expression as an indicator: as in R, any number but zero is true."""
        expression = self._convert_node(node)
        is_indicator = (
            expression[0] in ("level", "&", "|", *COMPARISONS)
            or isinstance(node, ast.UnaryOp)
            and isinstance(node.op, ast.Not)
        )
        return expression if is_indicator else ["!=", expression, ["number", 0.0]]

    def _convert_membership(self, operand: ast.expr, choices: ast.expr) -> Expression:
        values = literal if isinstance(literal := self._parse_literal(choices), list) else [literal]
        if values and all(isinstance(value, str) for value in values):
            return ["level", self._find_column(operand), *values]
        numbers = self._check_numbers("the values after %in%", values or [None])
        tests = (["==", self._convert_node(operand), ["number", number]] for number in numbers)
        return reduce(lambda a, b: ["|", a, b], tests)


def _get_function(node: ast.expr) -> str:
    """The name of the function that `node` calls, or "" if it is not a call."""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id[0] in "'\""


def _format_token(token: str) -> str:
    return repr(token[1:-1]) if token[0] in "'\"" else token.strip("`")


def _negate(indicator: Expression) -> Expression:
    return ["-", ["number", 1.0], indicator]
