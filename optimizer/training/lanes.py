"""A vector of float32 for numba: one value of many samples, held in registers.

Numba's auto-vectoriser keeps a unit's sums in memory between edges. An explicit LLVM vector stays in registers, and
LLVM splits it to suit any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from sparsight.runtime.jit import cpu_has

WIDTH = 16 if cpu_has("avx512f") else 8  # floats in a register

_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_FUSED = ("contract",)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))


def _operation(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _pick(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_WORD, len(indices)), indices))


def _spread(context: Any, builder: Any, value: Any, kind: Any, count: int) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), scalar, _WORD(0))
    return _pick(builder, single, single, [0] * count)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@_operation
def fill(_: Any, value: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, count.literal_value)

    return Lanes(count.literal_value)(value, count), generate


@_operation
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_FLOAT, count.literal_value)
        return builder.load(_address(context, builder, signature, arguments, vector), align=4)

    return Lanes(count.literal_value)(array, index, count), generate


@_operation
def unpack(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` samples from half as many words. A register of words holds two of samples, as bfloat16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, floats = ir.VectorType(_WORD, WIDTH), ir.VectorType(_FLOAT, WIDTH)
        address = _address(context, builder, signature, arguments, words)
        parts = []
        for register in range(count.literal_value // (2 * WIDTH)):
            pairs = builder.load(builder.gep(address, [_WORD(register)]), align=4)
            parts.append(builder.bitcast(builder.shl(pairs, ir.Constant(words, 16)), floats))
            parts.append(builder.bitcast(builder.and_(pairs, ir.Constant(words, -65536)), floats))
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [_pick(builder, low, high, both) for low, high in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return Lanes(count.literal_value)(array, index, count), generate


@_operation
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.void(array, index, lanes), generate


@_operation
def add_products(_: Any, total: Any, left: Any, right: Any) -> Any:
    """`total` plus the products of two wider vectors, folded down to its width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = arguments[0]
        for start in range(0, left.count, total.count):
            factors = [_pick(builder, wide, wide, range(start, start + total.count)) for wide in arguments[1:]]
            result = builder.fadd(result, builder.fmul(*factors, flags=_FUSED), flags=_FUSED)
        return result

    return total(total, left, right), generate


@_operation
def sum_lanes(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            halves = [_pick(builder, vector, vector, range(start, start + half)) for start in (0, half)]
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _WORD(0))

    return types.float32(lanes), generate


def _elementwise(functions: list[Any], combine: Callable[[Any, Any, Any], Any]) -> None:
    """Let Python's own operators take lanes, with lanes or with a scalar."""

    @_operation
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return combine(builder, *(_spread(context, builder, value, kind, lanes.count) for value, kind in pairs))

        return lanes(left, right), generate

    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for function in functions:
        overload(function, strict=False, jit_options={"forceinline": True})(choose)


_elementwise([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_elementwise([operator.sub], lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_elementwise([operator.mul], lambda builder, a, b: builder.fmul(a, b, flags=_FUSED))
_elementwise([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_elementwise([min], lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_elementwise([max], lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_elementwise([operator.gt], lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))
