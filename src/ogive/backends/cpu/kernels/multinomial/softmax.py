"""The step between the two matrix products of a BLAS pass."""

from numba import uint64

from ogive.backends.cpu.compilation import Array, kernel
from ogive.backends.cpu.kernels.loss import compute_multinomial_loss_gradient

_MIN_FLOAT32_RESIDUAL = 1e-20  # Products of smaller ones would be subnormal, which is slow.


@kernel
def convert_to_residuals(
    products: Array,
    intercept: Array,
    y: Array,
    weights: Array,
    start: int,
    probabilities: Array,
    intercept_gradient: Array,
    z: Array,
    scratch: Array,
) -> float:
    """Replace `products`, for the rows from `start`, by weighted residuals. Return the loss.

    The softmax runs in float64, on as many rows at a time as `z` has columns.
    """
    loss, block_weights = 0.0, scratch[3]
    floor = _MIN_FLOAT32_RESIDUAL if products.itemsize == 4 else 0.0
    for first in range(0, products.shape[1], z.shape[1]):
        count, offset = min(z.shape[1], products.shape[1] - first), uint64(first)
        for i in range(count):
            block_weights[i] = weights[start + first + i]
        for k in range(uint64(len(z))):
            value = intercept[k]
            for i in range(uint64(count)):
                z[k, i] = products[k, offset + i] + value
        loss += compute_multinomial_loss_gradient(
            z, count, y, block_weights, probabilities, start + first, scratch
        )
        for k in range(uint64(len(z))):
            residual_sum = 0.0
            for i in range(uint64(count)):
                residual_sum += z[k, i]
                products[k, offset + i] = z[k, i] + floor
            intercept_gradient[k] += residual_sum
    return loss
