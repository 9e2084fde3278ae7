"""The product of a block of X with a matrix that has a row for each class.

As in BLIS (Van Zee and van de Geijn, 2015), LANES columns of the right factor are packed into a panel that
stays in the L1 cache, and a micro-kernel keeps a tile of the result in registers. BLAS itself would repack
the left factor for every block, which costs more than the product when there are few classes.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ogive.backends.cpu.compilation import Array, helper
from ogive.backends.cpu.kernels.simd import (
    ALLOW_FMA,
    FLOAT64X8,
    LANES,
    emit_address,
    emit_broadcast,
    emit_prefetch,
    load_masked,
    store,
)

PANEL_DEPTH = 128
# A tile must fit in the vector registers, of which AVX-512 has room for 32 vectors and AVX2 for 8.
_MAX_TILE_HEIGHT = 10 if binding.get_host_cpu_features().get("avx512f") else 6


@intrinsic
def _transpose_square(_: Any, panel: Any, offset: Any) -> Any:
    """Transpose the LANES x LANES values at `offset` in place, by three rounds of perfect shuffles."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        first, half = emit_address(context, builder, panel, args[0], args[1], FLOAT64X8), LANES // 2
        addresses = [cgutils.gep(builder, first, row) for row in range(LANES)]
        rows = [builder.load(address, align=8) for address in addresses]
        interleaved = [lane + source for lane in range(LANES) for source in (0, LANES)]
        masks = [ir.VectorType(ir.IntType(32), LANES)(interleaved[at : at + LANES]) for at in (0, LANES)]
        for _ in range(3):
            rows = [builder.shuffle_vector(a, b, mask) for a, b in zip(rows, rows[half:]) for mask in masks]
        for row, address in zip(rows, addresses):
            builder.store(row, address, align=8)

    return types.void(panel, types.int64), emit


@intrinsic
def _accumulate_tile(_: Any, left: Any, panel: Any, out: Any, A: Any, bounds: Any, stream: Any) -> Any:
    """out[k : k + height, lane : lane + LANES] += left[k : k + height, first : first + depth] @ panel.

    `bounds` is (k, height, first, depth, lane). Meanwhile `A` is prefetched at `stream`: (offset, stride).
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        k, height, first, depth, lane = cgutils.unpack_tuple(builder, args[4])
        stream_offset, stream_stride = cgutils.unpack_tuple(builder, args[5])

        def emit_rows(array_type: Any, array: Any, column: Any, count: int, target: Any = None) -> list[Any]:
            length = builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 1)
            offsets = (builder.mul(builder.add(k, k.type(row)), length) for row in range(count))
            return [
                emit_address(context, builder, array_type, array, builder.add(offset, column), target)
                for offset in offsets
            ]

        vectors = emit_address(context, builder, panel, args[1], k.type(0), FLOAT64X8)
        for count in range(1, _MAX_TILE_HEIGHT + 1):  # Each height has its own unrolled loop.
            with builder.if_then(builder.icmp_signed("==", height, height.type(count))):
                factor_rows = emit_rows(left, args[0], first, count)
                targets = emit_rows(out, args[2], lane, count, FLOAT64X8)
                sums = [cgutils.alloca_once_value(builder, builder.load(at, align=8)) for at in targets]
                with cgutils.for_range(builder, depth) as loop:
                    offset = builder.add(stream_offset, builder.mul(loop.index, stream_stride))
                    emit_prefetch(context, builder, A, args[3], offset)
                    vector = builder.load(builder.gep(vectors, [loop.index]), align=8)
                    for factors, total in zip(factor_rows, sums):
                        factor = emit_broadcast(builder, builder.load(builder.gep(factors, [loop.index])))
                        product = builder.fmul(factor, vector, flags=ALLOW_FMA)
                        builder.store(builder.fadd(builder.load(total), product, flags=ALLOW_FMA), total)
                for total, target in zip(sums, targets):
                    builder.store(builder.load(total), target, align=8)

    return types.void(
        left, panel, out, A, types.UniTuple(types.int64, 5), types.UniTuple(types.int64, 2)
    ), emit


@helper
def accumulate_product(
    left: Array,
    A: Array,
    origin: int,
    shape: tuple[int, int],
    is_transposed: bool,
    out: Array,
    panel: Array,
    next_block: int,
) -> None:
    """out += left @ B, where B has `shape`, and it or its transpose is the block of A at the offset `origin`.

    The rows of `out` are padded to whole vectors. The block at the offset `next_block` is prefetched in
    memory order: one half during a transposed product, and the other half during a plain one.
    """
    (depth, width), length = shape, A.shape[1]
    tile_count = (len(left) + _MAX_TILE_HEIGHT - 1) // _MAX_TILE_HEIGHT
    height, run_length = (len(left) + tile_count - 1) // tile_count, depth if is_transposed else width
    prefetched, stride = is_transposed * depth * width // 2, max(1, LANES // 2 // tile_count)
    for first in range(0, depth, PANEL_DEPTH):
        count = min(PANEL_DEPTH, depth - first)
        for lane in range(0, width, LANES):
            if is_transposed:
                source = origin + lane * length + first
                for j in range(0, count, LANES):
                    for i in range(LANES):
                        values = load_masked(A, source + i * length + j, count - j if lane + i < width else 0)
                        store(panel, (j + i) * LANES, values)
                    _transpose_square(panel, j * LANES)
            else:
                source = origin + first * length + lane
                for i in range(count):
                    store(panel, i * LANES, load_masked(A, source + i * length, width - lane))
            for k in range(0, len(left), height):
                row, column = divmod(np.uint32(prefetched), np.uint32(run_length))
                stream = next_block + np.int64(row) * length + np.int64(column), stride
                _accumulate_tile(
                    left, panel, out, A, (k, min(height, len(left) - k), first, count, lane), stream
                )
                prefetched += count * stride
