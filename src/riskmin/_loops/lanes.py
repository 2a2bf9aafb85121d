"""Runs of numbers that stay in vector registers, for loops whose sums must not pass through memory.

LLVM vectorizes an innermost loop only, and keeps too few sums in flight to hide their latency. A `_Lanes`
is several registers wide. Every operation is lane by lane, so the machine's vector width changes no result.
Arrays are contiguous, and indexed as if flat. A number in place of lanes stands for all of them.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANE_BYTES = 256  # Eight AVX2 registers: two multipliers, each with a latency of four.
CACHE_LINE = 64
# A strip is as much of the lanes as lets six sums and one operand stay in the machine's registers.
STRIP_BYTES = LANE_BYTES if binding.get_host_cpu_features().get("avx512f") else CACHE_LINE
_INDEX = ir.IntType(32)

# 2ʳ = 1 + r·(c₀ + c₁r + …) for |r| ≤ ½, interpolated at Chebyshev's nodes to below the type's rounding.
_SERIES = {
    32: (0.6931472, 0.2402265, 0.05550357, 0.009618082, 0.0013390887, 0.00015453182),
    64: (
        0.6931471805599453, 0.24022650695910097, 0.0555041086648216, 0.009618129107606854,
        0.0013333558146416916, 0.0001540353044179414, 1.5252733829867112e-05, 1.3215442552522283e-06,
        1.0178062426960995e-07, 7.0725930278808836e-09, 4.454964374099992e-10,
    ),
}  # fmt: skip
_MANTISSA, _LOG2_E = {32: 23, 64: 52}, 1.4426950408889634
# exp(−60) is far below the rounding of any sum, and keeps products clear of slow subnormal numbers.
_FLOOR = -60.0
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, size: int = LANE_BYTES) -> None:
        self.dtype, self.count = dtype, 8 * size // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {size})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        vector = ir.VectorType(element, lanes.count)
        super().__init__(manager, lanes, vector)  # type: ignore[no-untyped-call]


def _spread(builder: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_INDEX, count)(None))


def _operation(emit: Callable[..., Any], operands: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
    """Return the signature and the code of an intrinsic on lanes and numbers."""
    lanes = next(each for each in operands if isinstance(each, _Lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(builder, value, lanes.count) for value in values))

    return lanes(*(lanes if each == lanes else lanes.dtype for each in operands)), generate


def _emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSED), c, flags=_FUSED)


def _emit_decay(builder: Any, x: Any) -> Any:
    """exp(x) = 2ᵏ·2ʳ. Adding 1.5·2^(mantissa bits) rounds k and leaves it in the low bits."""
    count, width = x.type.count, 32 if x.type.element == ir.FloatType() else 64

    def constant(value: float) -> Any:
        return _spread(builder, x.type.element(value), count)

    for order, end in ((">", _FLOOR), ("<", 0.0)):
        x = builder.select(builder.fcmp_ordered(order, x, constant(end)), x, constant(end))
    rounder, integers = constant(1.5 * 2 ** _MANTISSA[width]), ir.VectorType(ir.IntType(width), count)
    rounded = _emit_multiply_add(builder, x, constant(_LOG2_E), rounder)
    r = _emit_multiply_add(builder, x, constant(_LOG2_E), builder.fsub(rounder, rounded))
    value, *lower = map(constant, (1.0, *_SERIES[width])[::-1])
    for coefficient in lower:
        value = _emit_multiply_add(builder, value, r, coefficient)
    shift = _spread(builder, integers.element(_MANTISSA[width]), count)
    power = builder.shl(builder.bitcast(rounded, integers), shift)
    return builder.bitcast(builder.add(builder.bitcast(value, integers), power), x.type)


def _address(context: Any, builder: Any, kind: Any, values: Any, count: int) -> Any:
    """Return a pointer to lanes. `values` start with an array of this kind and a position in it."""
    first = builder.gep(context.make_array(kind)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, ir.VectorType(context.get_value_type(kind.dtype), count).as_pointer())


def _sources(size: int) -> tuple[Any, Any]:
    """Return the intrinsics that make lanes of so many bytes: of zeros, and from an array that holds them."""

    def zeros(context: Any, array: Any) -> Any:
        lanes = _Lanes(array.dtype, size)
        return lanes(array), lambda context, *_: context.get_value_type(lanes)(None)

    def load(context: Any, array: Any, at: Any) -> Any:
        lanes = _Lanes(array.dtype, size)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, values, lanes.count), align=4)

        return lanes(array, types.intp), generate

    return intrinsic(zeros), intrinsic(load)


def _room(context: Any, builder: Any, kind: Any, values: Any, count: int) -> tuple[Any, Any]:
    """Return how many numbers the array has from that position on, and whether they fill the lanes."""
    room = builder.sub(context.make_array(kind)(context, builder, values[0]).nitems, values[1])
    return room, builder.icmp_signed(">=", room, room.type(count))


def _type_load_rest(context: Any, array: Any, at: Any) -> Any:
    """The lanes beyond the array's end are 0."""
    lanes = _Lanes(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = _address(context, builder, array, values, lanes.count)
        room, is_whole = _room(context, builder, array, values, lanes.count)
        spare = cgutils.alloca_once(builder, context.get_value_type(lanes))
        with builder.if_then(builder.not_(is_whole), likely=False):
            builder.store(context.get_value_type(lanes)(None), spare)
            cgutils.raw_memcpy(builder, spare, source, room, array.dtype.bitwidth // 8)
        return builder.load(builder.select(is_whole, source, spare), align=4)

    return lanes(array, types.intp), generate


def _type_store(context: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write the lanes from `at` on, as far as the array goes. It may have the other precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target = _address(context, builder, array, values, lanes.count)
        kind = ir.VectorType(context.get_value_type(array.dtype), lanes.count)
        convert = builder.fptrunc if array.dtype.bitwidth < lanes.dtype.bitwidth else builder.fpext
        vector = values[2] if array.dtype == lanes.dtype else convert(values[2], kind)
        room, is_whole = _room(context, builder, array, values, lanes.count)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(vector, target, align=4)
            with part:
                spare = cgutils.alloca_once(builder, kind)
                builder.store(vector, spare)
                cgutils.raw_memcpy(builder, target, spare, room, array.dtype.bitwidth // 8)

    return types.none(array, types.intp, lanes), generate


def _type_store_whole(context: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write the lanes to an array of their own type, which has room for them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, lanes.count), align=4)

    return types.none(array, types.intp, lanes), generate


def _prefetcher(size: int, locality: int) -> Any:
    """Return the intrinsic that starts to fetch so many bytes, which may lie beyond the array.

    A `locality` of 3 brings them to the nearest cache, and 2 to the next.
    """

    def fetch(context: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            first = builder.bitcast(_address(context, builder, array, values, 1), cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [first.type, _INDEX, _INDEX, _INDEX])
            prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            hints = [_INDEX(int(locality == 3)), _INDEX(locality), _INDEX(1)]  # The nearest is for a store.
            for line in range(0, size, CACHE_LINE):
                builder.call(prefetch, [builder.gep(first, [_INDEX(line)]), *hints])

        return types.none(array, types.intp), generate

    return intrinsic(fetch)


def _type_multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    return _operation(_emit_multiply_add, (a, b, c))


def _type_gaussian(context: Any, products: Any, left: Any, right: Any) -> Any:
    """exp(products − (left + right)), and 1 where rounding has made that exponent positive."""
    return _operation(
        lambda builder, x, a, b: _emit_decay(builder, builder.fsub(x, builder.fadd(a, b))),
        (products, left, right),
    )


_zeros, _load = _sources(LANE_BYTES)
_zero_strip, _load_strip = _sources(STRIP_BYTES)
_load_rest: Any = intrinsic(_type_load_rest)
_prefetch: Any = _prefetcher(LANE_BYTES, 3)
_prefetch_line: Any = _prefetcher(CACHE_LINE, 2)
_store: Any = intrinsic(_type_store)
_store_whole: Any = intrinsic(_type_store_whole)
_multiply_add: Any = intrinsic(_type_multiply_add)
_gaussian: Any = intrinsic(_type_gaussian)
