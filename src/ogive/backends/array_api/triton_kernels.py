"""Fused kernels for PyTorch tensors on a GPU. They give the results of `row_losses` in fewer memory reads."""

import math
from typing import Any

import torch
import triton
import triton.language as tl

MAX_WIDTH = 8192
"""A row of X (two classes) or of the predictors (more classes) must fit in one program's registers."""
_LOGIT_TILE_ELEMENTS, _SOFTMAX_TILE_ELEMENTS, _MAX_LOGIT_PROGRAMS = 2048, 1024, 2048
_ELEMENTS_PER_WARP = 512
_MAX_VECTOR_LENGTH = 8


@triton.jit
def _compute_log1p(value: tl.tensor) -> tl.tensor:
    """log(1 + value) to full relative precision, by Kahan's correction for the rounding of the sum."""
    total = 1 + value
    return tl.where(total == 1, value, tl.log(total) + (value - (total - 1)) / total)


@triton.jit(do_not_specialize=["row_count", "row_step", "y_stride", "weight_stride", "offset_stride"])
def _sum_logit_rows(
    X: tl.tensor,
    y: tl.tensor,
    weights: tl.tensor,
    offset: tl.tensor,
    coef: tl.tensor,
    step: tl.tensor,
    output: tl.tensor,
    row_count: tl.tensor,
    row_step: tl.tensor,
    column_stride: tl.tensor,
    y_stride: tl.tensor,
    weight_stride: tl.tensor,
    offset_stride: tl.tensor,
    COLUMN_COUNT: tl.constexpr,
    ALIGNMENT: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Write one row of `output`: this program's part of the product, and of the loss or largest change.

    The stride of a row is `row_step * ALIGNMENT`, from which the compiler infers the width of its loads.
    """
    program, columns = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH).to(tl.int64)
    is_column = columns < COLUMN_COUNT
    slopes, intercept = tl.load(coef + columns, is_column, 0.0), tl.load(coef + COLUMN_COUNT)
    if step is not None:
        step_slopes, step_intercept = tl.load(step + columns, is_column, 0.0), tl.load(step + COLUMN_COUNT)
    products = tl.zeros((HEIGHT, WIDTH), tl.float64)
    residual_sums, statistics = tl.zeros((HEIGHT,), tl.float64), tl.zeros((HEIGHT,), tl.float64)
    for start in range(program * HEIGHT, row_count, tl.num_programs(0) * HEIGHT):
        rows = start + tl.arange(0, HEIGHT)
        is_row = rows < row_count
        addresses = X + rows[:, None] * row_step * ALIGNMENT + columns[None, :] * column_stride
        tile = tl.load(addresses, is_row[:, None] & is_column[None, :], 0).to(tl.float64)
        predictor = tl.sum(tile * slopes[None, :], 1) + intercept
        if offset is not None:
            predictor += tl.load(offset + rows * offset_stride, is_row, 0.0)
        weight = is_row.to(tl.float64)
        if weights is not None:
            weight = tl.load(weights + rows * weight_stride, is_row, 0.0)
        odds = tl.exp(-tl.abs(predictor))
        larger = 1 / (1 + odds)
        if step is not None:
            change = tl.sum(tile * step_slopes[None, :], 1) + step_intercept
            residual = weight * odds * larger * larger * change
            statistics = tl.maximum(statistics, tl.where(weight * odds > 0, tl.abs(change), 0.0))
        else:
            target = tl.load(y + rows * y_stride, is_row, 0.0)
            # The observed proportion of the less probable class, and the sign of its residual.
            surprise, sign = tl.where(predictor > 0, 1 - target, target), tl.where(predictor > 0, 1.0, -1.0)
            residual = weight * sign * larger * (surprise - odds * (1 - surprise))
            statistics += weight * (_compute_log1p(odds) + surprise * tl.abs(predictor))
        residual_sums += residual
        products += tile * residual[:, None]
    output += program * (COLUMN_COUNT + 2)
    tl.store(output + columns, tl.sum(products, 0), is_column)
    tl.store(output + COLUMN_COUNT, tl.sum(residual_sums))
    tl.store(output + COLUMN_COUNT + 1, tl.sum(statistics) if step is None else tl.max(statistics))


def run_logit_pass(
    X: Any, y: Any, weights: Any, offset: Any, coef: Any, step: Any = None
) -> tuple[float, Any]:
    """Return the loss and gradient in float64 arithmetic, from one read of X in its own dtype.

    With `step`, return its largest change in a predictor and its product with the Hessian instead.
    """
    (row_count, column_count), alignment = X.shape, math.gcd(X.stride(0), _MAX_VECTOR_LENGTH)
    width = triton.next_power_of_2(column_count)
    height = max(1, _LOGIT_TILE_ELEMENTS // width)
    program_count = min(_MAX_LOGIT_PROGRAMS, triton.cdiv(row_count, height))
    output = torch.empty((program_count, column_count + 2), dtype=torch.float64, device=X.device)
    arrays = X, y, weights, offset, coef.contiguous(), None if step is None else step.contiguous(), output
    strides = X.stride(0) // alignment, X.stride(1), *map(_get_row_stride, (y, weights, offset))
    _sum_logit_rows[(program_count,)](
        *(*arrays, row_count, *strides, column_count, alignment, height, width),
        num_warps=height * width // _ELEMENTS_PER_WARP,
        enable_fp_fusion=True,
    )
    sums = output.sum(0)  # In a fixed order, unlike atomic additions, so that a fit is reproducible.
    return float(sums[-1] if step is None else output[:, -1].max()), sums[:-1, None]


@triton.jit(do_not_specialize=["row_count", "y_stride", "weight_stride", "offset_stride"])
def _convert_softmax_rows(
    products: tl.tensor,
    intercepts: tl.tensor,
    y: tl.tensor,
    weights: tl.tensor,
    offset: tl.tensor,
    losses: tl.tensor,
    row_count: tl.tensor,
    y_stride: tl.tensor,
    weight_stride: tl.tensor,
    offset_stride: tl.tensor,
    offset_class_stride: tl.tensor,
    CLASS_COUNT: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    rows, classes = (
        tl.program_id(0).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT),
        tl.arange(0, WIDTH)[None, :],
    )
    is_row, is_class = rows < row_count, classes < CLASS_COUNT
    addresses, mask = products + rows[:, None] * CLASS_COUNT + classes, is_row[:, None] & is_class
    predictor = tl.load(addresses, mask, 0.0) + tl.load(intercepts + classes, is_class, float("-inf"))
    if offset is not None:
        offsets = offset + rows[:, None] * offset_stride + classes.to(tl.int64) * offset_class_stride
        predictor += tl.load(offsets, mask, 0.0).to(predictor.dtype)
    weight = is_row.to(predictor.dtype)
    if weights is not None:
        weight = tl.load(weights + rows * weight_stride, is_row, 0.0).to(predictor.dtype)
    is_observed = classes == tl.load(y + rows * y_stride, is_row, 0.0).to(tl.int32)[:, None]
    predictor -= tl.max(predictor, 1)[:, None]
    odds = tl.where(is_observed, 0.0, tl.exp(predictor))
    observed, others = tl.sum(tl.where(is_observed, predictor, 0.0), 1), tl.sum(odds, 1)
    scale = weight / (others + tl.exp(observed))
    tl.store(addresses, tl.where(is_observed, -others[:, None], odds) * scale[:, None], mask)
    tl.store(losses + rows, weight * (_compute_log1p(others + (tl.exp(observed) - 1)) - observed), is_row)


def convert_to_softmax_residuals(products: Any, intercepts: Any, y: Any, weights: Any, offset: Any) -> Any:
    """Overwrite `products`, which is X @ slopes, with the weighted residuals. Return each row's loss."""
    (row_count, class_count), losses = products.shape, products.new_empty(len(products))
    width = triton.next_power_of_2(class_count)
    height = max(1, _SOFTMAX_TILE_ELEMENTS // width)
    class_stride = offset.stride(1) if offset is not None and offset.shape[1] > 1 else 0
    _convert_softmax_rows[(triton.cdiv(row_count, height),)](
        *(products, intercepts.contiguous(), y, weights, offset, losses),
        *(row_count, *map(_get_row_stride, (y, weights, offset)), class_stride, class_count, height, width),
        enable_fp_fusion=True,
    )
    return losses


def _get_row_stride(values: Any) -> int:
    return 0 if values is None else values.stride(0)
