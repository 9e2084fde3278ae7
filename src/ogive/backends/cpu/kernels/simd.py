"""SIMD intrinsics on eight float64 lanes, for the loops that LLVM does not vectorise well by itself.

LLVM does not vectorise a loop that prefetches, and its loop prologue and epilogue dominate on short rows.
The vector types are portable, so each processor gets its widest instructions.
An `offset` counts elements from the start of a contiguous array, whatever its shape.
"""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
FLOAT64X8, _INT32, _INT64 = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32), ir.IntType(64)
ALLOW_FMA = ["contract"]


class _VectorType(types.Type):
    """The Numba type of eight float64 values in a register."""

    def __init__(self) -> None:
        super().__init__(f"float64x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, FLOAT64X8)


_vector = _VectorType()


def emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, target: Any = None
) -> Any:
    """Emit the address of `array.flat[offset]`, cast to a pointer to `target` if that is given."""
    address = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return address if target is None else builder.bitcast(address, target.as_pointer())


def emit_broadcast(builder: Any, value: Any) -> Any:
    """Emit a vector with `value` in every lane."""
    first_lane = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return builder.shuffle_vector(first_lane, first_lane, ir.VectorType(_INT32, LANES)(None))


def _emit_call(builder: Any, name: str, return_type: Any, *args: Any) -> Any:
    function_type = ir.FunctionType(return_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), args)


def emit_prefetch(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> None:
    """Emit a prefetch of `array.flat[offset]` into the L2 cache."""
    address = emit_address(context, builder, array_type, array, offset, ir.IntType(8))
    _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))


def _make_load_emitter(emit_read: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored_type = ir.VectorType(context.get_value_type(signature.args[0].dtype), LANES)
        address = emit_address(context, builder, signature.args[0], args[0], args[1], stored_type)
        values = emit_read(builder, address, stored_type, *args[2:])
        return values if stored_type == FLOAT64X8 else builder.fpext(values, FLOAT64X8)

    return emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load eight float32 or float64 values from `offset`."""
    emit = _make_load_emitter(lambda builder, address, _: builder.load(address, align=4))
    return _vector(array, types.int64), emit


@intrinsic
def load_masked(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load only the first `count` of eight values from `offset`, and zero the other lanes."""

    def emit_read(builder: Any, address: Any, stored_type: Any, count: Any) -> Any:
        lanes = ir.VectorType(_INT32, LANES)(list(range(LANES)))
        mask = builder.icmp_signed("<", lanes, emit_broadcast(builder, builder.trunc(count, _INT32)))
        name = f"llvm.masked.load.v{LANES}{stored_type.element.intrinsic_name}.p0"
        return _emit_call(builder, name, stored_type, address, _INT32(4), mask, stored_type(None))

    return _vector(array, types.int64, types.int64), _make_load_emitter(emit_read)


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Store eight values in a float64 array at `offset`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], emit_address(context, builder, array, args[0], args[1], FLOAT64X8), align=8)

    return types.void(array, types.int64, _vector), emit


def _emit_indices(context: Any, builder: Any, signature: Any, args: Any) -> Iterator[Any]:
    """Emit the indices of `gather` or `scatter_add`. Both are load-bound, so one load reads 64 bits."""
    bits = signature.args[1].dtype.bitwidth
    words = emit_address(context, builder, signature.args[1], args[1], args[2], _INT64)
    shifts = range(0, 64, bits)[:: 1 if sys.byteorder == "little" else -1]
    for word in range(LANES // len(shifts)):
        packed = builder.load(builder.gep(words, [_INT32(word)]), align=4)
        for shift in shifts:
            yield builder.mul(builder.and_(builder.lshr(packed, _INT64(shift)), _INT64(2**bits - 1)), args[3])


@intrinsic
def gather(_: Any, array: Any, indices: Any, offset: Any, stride: Any) -> Any:
    """Return array[indices[offset : offset + 8] * stride], for float64 values and unsigned indices."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = FLOAT64X8(None)
        for lane, index in enumerate(_emit_indices(context, builder, signature, args)):
            value = builder.load(emit_address(context, builder, array, args[0], index))
            values = builder.insert_element(values, value, _INT32(lane))
        return values

    return _vector(array, indices, types.int64, types.int64), emit


@intrinsic
def scatter_add(_: Any, array: Any, indices: Any, offset: Any, stride: Any, values: Any, scales: Any) -> Any:
    """Add `values` at the indices that `gather` reads, times `scales` at the same indices unless None."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for lane, index in enumerate(_emit_indices(context, builder, signature, args)):
            value = builder.extract_element(args[4], _INT32(lane))
            if scales != types.none:
                scale = builder.load(emit_address(context, builder, scales, args[5], index))
                value = builder.fmul(value, scale, flags=ALLOW_FMA)
            address = emit_address(context, builder, array, args[0], index)
            builder.store(builder.fadd(builder.load(address), value, flags=ALLOW_FMA), address)

    return types.void(array, indices, types.int64, types.int64, _vector, scales), emit


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Copy a scalar to every lane."""
    return _vector(types.float64), lambda _, builder, __, args: emit_broadcast(builder, args[0])


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """Return a * b in each lane."""
    return _vector(_vector, _vector), lambda _, builder, __, args: builder.fmul(*args, flags=ALLOW_FMA)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c in each lane."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.fadd(builder.fmul(args[0], args[1], flags=ALLOW_FMA), args[2], flags=ALLOW_FMA)

    return _vector(_vector, _vector, _vector), emit


@intrinsic
def reduce_sum(_: Any, values: Any) -> Any:
    """Sum the lanes by pairwise reduction."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            masks = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, mask) for mask in masks))
        return builder.extract_element(sums, _INT32(0))

    return types.float64(_vector), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Prefetch `array.flat[offset]`. An offset past the end of the array is harmless."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        emit_prefetch(context, builder, array, *args)

    return types.void(array, types.int64), emit


@intrinsic
def prefer_wide_vectors(_: Any) -> Any:
    """Let LLVM vectorise the calling function's loops with 512 bits. By default it stops at 256 on Intel."""

    def emit(_: Any, builder: Any, __: Any, ___: Any) -> None:
        # llvmlite's own `add` accepts no attribute that has a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), emit


@intrinsic
def bitcast_to_float(_: Any, bits: Any) -> Any:
    """Reinterpret an int64 as a float64."""
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def evaluate_polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """Evaluate a tuple of coefficients, lowest power first, by Estrin's scheme, unrolled to vectorise."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        terms, power = cgutils.unpack_tuple(builder, args[0]), args[1]
        while len(terms) > 1:
            odd = [builder.fmul(term, power, flags=ALLOW_FMA) for term in terms[1::2]]
            pairs = [builder.fadd(low, high, flags=ALLOW_FMA) for low, high in zip(terms[::2], odd)]
            terms, power = pairs + terms[2 * len(odd) :], builder.fmul(power, power)
        return terms[0]

    return types.float64(coefficients, types.float64), emit
