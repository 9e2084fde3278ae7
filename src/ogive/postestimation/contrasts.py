"""Linear contrasts of a model's coefficients, and joint tests of several."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io import MAX_FORMULA_LENGTH, MAX_NESTING, format_suggestion, parse_float, quote_value
from ogive.model import Model
from ogive.model.wald import TEST_SCHEMA, Parameters, add_odds_ratios, tabulate_estimates

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN_END = r"(?=\s*(?:[-+*/)=]|$))"
_UNKNOWN_TERM = r"(?:\[[^\]]*\]|(?<=\w)\([^)]*\)|[^-+*/()=])+"


def compute_contrast(model: Model, contrasts: str | Sequence[str]) -> pl.DataFrame:
    """Estimate linear combinations of coefficients, such as `"race[black] - race[other]"` or `"10 * age"`.

    The result has the columns of the coefficient table, with Wald tests and limits. A multinomial model has
    a row for each class, unless the terms are written `class:term`.
    """
    parameters = Parameters(model)
    terms, classes, forms = zip(*_parse_contrasts(parameters, contrasts))
    weights, constants = np.array(forms)[:, :-1], np.array(forms)[:, -1]
    table = tabulate_estimates(model, "coef", weights @ parameters.values + constants, weights)
    labels = {"class": classes, "term": terms} if model.family.predictor_count > 1 else {"term": terms}
    return pl.DataFrame(labels).hstack(add_odds_ratios(table, model.family.link.name == "logit"))


def compute_joint_test(model: Model, contrasts: str | Sequence[str]) -> pl.DataFrame:
    """Test that all `contrasts` are zero: `df`, `statistic`, `p` and the kind of `test`, which is Wald's.

    The name of a category, spline or interaction stands for all its terms.
    """
    parameters, encoder = Parameters(model), model.encoder
    forms = []
    for text in _to_list(contrasts):
        if text in encoder.groups:
            constraints = parameters.expand_constraints(np.eye(len(encoder.names))[encoder.groups[text]])
            forms += list(np.pad(constraints, [(0, 0), (0, 1)]))
        else:
            forms += [form for *_, form in _parse_contrasts(parameters, text)]
    test = parameters.run_wald_test(np.array(forms)[:, :-1], np.array(forms)[:, -1])
    return pl.DataFrame([test], TEST_SCHEMA)


def _to_list(contrasts: str | Sequence[str]) -> list[str]:
    texts: list[Any] = list(contrasts) if isinstance(contrasts, list | tuple) else [contrasts]
    if not texts or not all(isinstance(text, str) and len(text) <= MAX_FORMULA_LENGTH for text in texts):
        raise InputError(
            f"contrasts must be one or more strings of at most {MAX_FORMULA_LENGTH:,} characters."
        )
    return texts


def _parse_contrasts(
    parameters: Parameters, contrasts: str | Sequence[str]
) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield the text, class and linear form of each row of the result."""
    model = parameters.model
    indices: dict[Any, dict[str, int | None]] = {}
    for label, term, index in parameters.labels:
        indices.setdefault(label, {})[term] = index
    references = dict.fromkeys(f"{name}[{level}]" for name, level in model.encoder.reference_levels.items())
    indices = {label: references | terms for label, terms in indices.items()}
    qualified = {
        f"{k}:{term}": i for k, terms in indices.items() if k is not None for term, i in terms.items()
    }
    inestimable = dict.fromkeys(model.estimation.aliased, "it was left out as collinear")
    inestimable = {name: cause for name, cause in inestimable.items() if name not in model.encoder.names}
    inestimable |= dict.fromkeys(model.encoder.empty_cells, "no training row has that combination of levels")
    for text in _to_list(contrasts):
        for label, terms in indices.items():
            parser = _ContrastParser(text, qualified | terms, inestimable, len(parameters.values))
            is_qualified = terms.keys().isdisjoint(map(parser.unquote_name, parser.tokens))
            yield text, None if is_qualified else label, parser.parse_contrast()
            if is_qualified:
                break


class _ContrastParser:
    """A recursive-descent parser. A linear form is a weight for each parameter, and then a constant.

    Term names may contain operators, so the tokeniser matches the model's names, longest first.
    """

    def __init__(
        self, text: str, indices: Mapping[str, int | None], inestimable: Mapping[str, str], size: int
    ) -> None:
        self.text, self.indices, self.inestimable, self.size = text, indices, inestimable, size
        # A name that reads as a number must be quoted in backticks.
        names = [name for name in (*indices, *inestimable) if name in text and parse_float(name) is None]
        known = "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), "`[^`]+`", _NUMBER])
        tokens = re.findall(rf"\s*((?:{known}){_TOKEN_END}|[-+*/()=]|{_UNKNOWN_TERM})", text.strip())
        self.tokens = [token.strip() for token in reversed(tokens)]

    def parse_contrast(self) -> np.ndarray:
        """Parse `sum` or `sum = sum`."""
        with np.errstate(all="ignore"):
            form = self._parse_sum(0)
            if self._accept("="):
                form = form - self._parse_sum(0)
        if self.tokens:
            raise self._build_error(f"has an unexpected {quote_value(self.tokens[-1])}")
        if not np.isfinite(form).all():
            raise self._build_error("has a weight that is not finite")
        if not form[:-1].any():
            raise self._build_error("involves no estimated coefficient")
        return form

    def unquote_name(self, token: str) -> str:
        """Return a token without its backticks, unless they are part of a term's name."""
        return token if token in self.indices else token.removeprefix("`").removesuffix("`")

    def _parse_sum(self, depth: int) -> np.ndarray:
        form = self._parse_product(depth)
        while operator := self._accept("+", "-"):
            form = form + self._parse_product(depth) * (1 if operator == "+" else -1)
        return form

    def _parse_product(self, depth: int) -> np.ndarray:
        left = self._parse_operand(depth)
        while operator := self._accept("*", "/"):
            right = self._parse_operand(depth)
            if operator == "*" and right[:-1].any():
                left, right = right, left
            if right[:-1].any():
                raise self._build_error("is not linear in the coefficients")
            left = left * right[-1] if operator == "*" else left / right[-1]
        return left

    def _parse_operand(self, depth: int) -> np.ndarray:
        if depth > MAX_NESTING:
            raise self._build_error(f"is nested more than {MAX_NESTING} deep")
        if operator := self._accept("+", "-"):
            return self._parse_operand(depth + 1) * (1 if operator == "+" else -1)
        if self._accept("("):
            form = self._parse_sum(depth + 1)
            if not self._accept(")"):
                raise self._build_error("lacks a closing parenthesis")
            return form
        if not self.tokens or self.tokens[-1] in ("*", "/", ")", "="):
            raise self._build_error("lacks a term or a number")
        token, form = self.tokens.pop(), np.zeros(self.size + 1)
        if (number := parse_float(token)) is not None:
            form[-1] = number
        elif (index := self._find_index(token)) is not None:
            form[index] = 1
        return form

    def _find_index(self, token: str) -> int | None:
        """Return the index of a term, or None for a reference level, whose coefficient is zero."""
        name = self.unquote_name(token)
        if name in self.inestimable:
            raise InputError(f"The term {quote_value(name)} is not estimable: {self.inestimable[name]}.")
        if name not in self.indices:
            hint = format_suggestion(name, list(self.indices))
            raise InputError(f"The model has no term {quote_value(name)}; {hint}")
        return self.indices[name]

    def _accept(self, *operators: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in operators else None

    def _build_error(self, problem: str) -> InputError:
        return InputError(f"The contrast {quote_value(self.text)} {problem}.")
