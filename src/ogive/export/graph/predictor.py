"""Lowering of an encoder and its coefficients to a linear predictor."""

import functools
import itertools
import operator
from collections.abc import Iterator

import numpy as np

from ogive.errors import InputError
from ogive.export.graph.expressions import ExpressionLowering
from ogive.export.graph.factors import LoweredFactor, lower_expansion, lower_one_hot
from ogive.export.graph.nodes import LinearPredictor, Node, Term
from ogive.io import quote_value
from ogive.preprocessing import BasisExpansion, EmptyCells, Encoder, OneHotFactor, TextVariable


def lower_predictor(encoder: Encoder, coef: np.ndarray) -> LinearPredictor:
    """Return the graph of the linear predictor. Raises `InputError` for a part that has none."""
    if grouping := encoder.outcome.grouping:
        raise InputError(f"A model with {grouping} cannot be exported; score it with predict.")
    lowering = ExpressionLowering(encoder)
    terms: list[Term] = []
    for block, kept, span in encoder.layouts:
        factors = []
        for factor in block.factors:
            if isinstance(factor, BasisExpansion):
                factors.append(lower_expansion(factor, lowering))
            elif isinstance(factor, OneHotFactor):
                factors.append(lower_one_hot(factor, lowering))
            elif isinstance(encoder.variables[factor.column], TextVariable):
                raise InputError(
                    f"The column {quote_value(factor.column)} is free text, which cannot be exported."
                )
            else:
                raise InputError("The features of a LIBSVM file cannot be exported, as they are not columns.")
        block_coef = np.zeros((block.count_products(encoder.variables), coef.shape[1]))
        block_coef[kept] = coef[span]
        terms += _multiply_factors(factors, block.get_factor_sizes(encoder.variables), block_coef)
    if expression := encoder.outcome.offset_expression:
        offset = lowering.lower_expression(expression, is_imputed=False)
        terms.append(Term(np.ones((1, coef.shape[1])), None, offset))
    for table in encoder.empty_cell_tables:
        if set(table.columns).issubset(encoder.columns):
            terms.append(_lower_empty_cells(table, lowering, coef.shape[1]))
    # One term stays in any case, since it gives the predictor its number of rows.
    terms = [term for term in terms if term.table.any()] or terms[:1]
    return LinearPredictor(terms, coef[-1] * encoder.has_intercept)


def _lower_empty_cells(table: EmptyCells, lowering: ExpressionLowering, predictor_count: int) -> Term:
    """Return a term that is invalid in the empty cells of an interaction, and otherwise 0."""
    shape = table.get_shape(lowering.variables)
    values = np.zeros([*(size + 1 for size in shape), predictor_count])  # An unseen level has an index too.
    values[np.unravel_index(np.array(table.cells, int), shape)] = np.nan
    index = lowering.lower_label(table.columns[0])
    for column, size in zip(table.columns[1:], values.shape[1:]):
        index = index * size + lowering.lower_label(column)
    return Term(values.reshape(-1, predictor_count), index, None)


def _multiply_factors(factors: list[LoweredFactor], sizes: list[int], coef: np.ndarray) -> Iterator[Term]:
    """Yield a term for each product of the factors' weights, with a table over their joint index."""
    predictor_count = coef.shape[1]
    # The axes are the joint index, the product of weights, the remaining factors' columns and the predictor.
    table, index = coef[None, None], None
    for factor, size in zip(factors, sizes):
        index_count, weight_count = table.shape[:2]
        by_column = np.moveaxis(table.reshape(index_count, weight_count, -1, size, predictor_count), 3, 0)
        converted = factor.convert_coefficients(by_column.reshape(size, -1))
        shape = (len(converted), len(factor.weights), index_count, weight_count, -1)
        table = converted.reshape(shape).transpose(0, 2, 3, 1, 4)
        table = table.reshape(len(converted) * index_count, weight_count * len(factor.weights), -1)
        if factor.selector:
            index = index + factor.selector * index_count if index else factor.selector
    for position, weights in enumerate(itertools.product(*(factor.weights for factor in factors))):
        nodes: list[Node] = [weight for weight in weights if weight]
        yield Term(table[:, position], index, functools.reduce(operator.mul, nodes) if nodes else None)
