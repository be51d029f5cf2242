"""Vectors for numba: one value of many samples, held in registers.

Numba's auto-vectoriser keeps a unit's sums in memory between edges. An explicit LLVM vector stays in registers, and
LLVM splits it to suit any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from sparsight.runtime.jit import cpu_has

WIDTH = 16 if cpu_has("avx512f") else 8  # floats in a register

_FLOAT, _WORD = ir.FloatType(), ir.IntType(32)
_FUSED = ("contract",)


def aligned_zeros(count: int, dtype: type[np.generic]) -> np.typing.NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, element: Any = types.float32) -> None:
        self.count, self.element = count, element
        self.vector = ir.VectorType(_FLOAT if element == types.float32 else ir.IntType(element.bitwidth), count)
        super().__init__(name=f"Lanes({count}, {element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _operation(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def _pick(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    indices = list(indices)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_WORD, len(indices)), indices))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    scalar = context.cast(builder, value, kind, lanes.element)
    single = builder.insert_element(ir.Constant(lanes.vector, None), scalar, _WORD(0))
    return _pick(builder, single, single, [0] * lanes.count)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@_operation
def fill(_: Any, value: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, arguments[0], value, signature.return_type)

    return Lanes(count.literal_value, types.int32 if isinstance(value, types.Integer) else types.float32)(
        value, count
    ), generate


def _loader(element: Any) -> Any:
    @_operation
    def loader(_: Any, array: Any, index: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, signature.return_type.vector), align=1)

        return Lanes(count.literal_value, element or array.dtype)(array, index, count), generate

    return loader


load = _loader(None)  # `count` elements of an array, from an index
load_words = _loader(types.int32)  # the same, of an array's bytes four at a time


@_operation
def convert(_: Any, lanes: Any, kind: Any) -> Any:
    """To another NumPy type, as a cast in C does."""
    result = Lanes(lanes.count, kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if types.float32 in (lanes.element, result.element):
            cast = builder.sitofp if result.element == types.float32 else builder.fptosi
        elif result.element.bitwidth < lanes.element.bitwidth:
            cast = builder.trunc
        else:
            cast = builder.sext if lanes.element.signed else builder.zext
        return cast(arguments[0], result.vector)

    return result(lanes, kind), generate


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
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=1)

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


@_operation
def repeat_word(_: Any, array: Any, index: Any, count: Any) -> Any:
    """The four bytes at `index`, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.load(_address(context, builder, signature, arguments, _WORD), align=1)
        return _spread(context, builder, word, types.int32, signature.return_type)

    return Lanes(count.literal_value, types.int32)(array, index, count), generate


@_operation
def gather_words(_: Any, array: Any, index: Any, offsets: Any, count: Any) -> Any:
    """In each lane, the four bytes at `index` plus its offset."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = _address(context, builder, signature, arguments, ir.IntType(8))
        table = context.make_array(offsets)(context, builder, arguments[2]).data
        words = ir.Constant(signature.return_type.vector, None)
        for lane in range(count.literal_value):
            offset = builder.zext(builder.load(builder.gep(table, [_WORD(lane)])), ir.IntType(64))
            address = builder.bitcast(builder.gep(start, [offset]), _WORD.as_pointer())
            words = builder.insert_element(words, builder.load(address, align=1), _WORD(lane))
        return words

    return Lanes(count.literal_value, types.int32)(array, index, offsets, count), generate


@_operation
def interleave_words(_: Any, out: Any, index: Any, array: Any, start: Any, offsets: Any) -> Any:
    """Read four words at `start` plus each of 16 offsets. Write all the first words, then the second, and so on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = context.make_array(array)(context, builder, arguments[2]).data
        source = builder.gep(source, [context.cast(builder, arguments[3], start, types.intp)])
        table = context.make_array(offsets)(context, builder, arguments[4]).data

        def row(lane: int) -> Any:
            address = builder.gep(source, [builder.load(builder.gep(table, [_WORD(lane)]))])
            return builder.load(builder.bitcast(address, ir.VectorType(_WORD, 4).as_pointer()), align=1)

        def mix(first: Any, second: Any, pattern: tuple[int, ...]) -> Any:
            return _pick(builder, first, second, [quarter + place for quarter in range(0, 16, 4) for place in pattern])

        halves = [_pick(builder, row(lane), row(lane + 4), range(8)) for lane in (0, 1, 2, 3, 8, 9, 10, 11)]
        a, b, c, d = (_pick(builder, halves[lane], halves[lane + 4], range(16)) for lane in range(4))
        target = _address(context, builder, signature, arguments, a.type)
        for pair, words in enumerate([(0, 16, 1, 17), (2, 18, 3, 19)]):
            for word, pairs in enumerate([(0, 1, 16, 17), (2, 3, 18, 19)]):
                mixed = mix(mix(a, b, words), mix(c, d, words), pairs)
                builder.store(mixed, builder.gep(target, [_WORD(2 * pair + word)]), align=1)

    return types.void(out, index, array, start, offsets), generate


@_operation
def dot_bytes(_: Any, values: Any, weights: Any) -> Any:
    """In each of 16 lanes, four unsigned bytes times four signed ones. Each pair of products must fit 16 bits."""

    def x86(builder: Any, names: tuple[str, str], first: Any, second: Any) -> Any:
        count = first.type.count
        pairs = ir.VectorType(ir.IntType(16), count // 2)
        for name, result in zip(names, (pairs, ir.VectorType(_WORD, count // 4)), strict=True):
            function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [first.type] * 2), name)
            first, second = builder.call(function, [first, second]), ir.Constant(pairs, 1)
        return first

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = (builder.bitcast(words, ir.VectorType(ir.IntType(8), 64)) for words in arguments)
        if cpu_has("avx512bw"):
            return x86(builder, ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"), first, second)
        if cpu_has("avx2"):
            names = "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"
            halves = [
                [_pick(builder, one, one, range(start, start + 32)) for one in (first, second)] for start in (0, 32)
            ]
            return _pick(builder, x86(builder, names, *halves[0]), x86(builder, names, *halves[1]), range(16))
        short = ir.VectorType(ir.IntType(16), 64)
        sums = builder.mul(builder.zext(first, short), builder.sext(second, short))
        for count in 64, 32:
            even, odd = (_pick(builder, sums, sums, range(start, count, 2)) for start in (0, 1))
            sums = builder.add(even, odd)
            sums = builder.sext(sums, ir.VectorType(_WORD, 32)) if count == 64 else sums
        return sums

    return values(values, weights), generate


Combine = Callable[[Any, Any, Any], Any]


def _elementwise(functions: list[Any], floats: Combine | None, integers: Combine | None = None) -> None:
    """Let Python's own operators take lanes, with lanes or with a scalar. Integers count as signed, and wrap."""

    @_operation
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right
        combine: Any = floats if lanes.element == types.float32 else integers

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return combine(builder, *(_spread(context, builder, value, kind, lanes) for value, kind in pairs))

        return lanes(left, right), generate

    def choose(left: Any, right: Any) -> Any:
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for function in functions:
        overload(function, strict=False, jit_options={"forceinline": True})(choose)


def _extreme(relation: str) -> tuple[Combine, Combine]:
    return (
        lambda builder, a, b: builder.select(builder.fcmp_ordered(relation, a, b), a, b),
        lambda builder, a, b: builder.select(builder.icmp_signed(relation, a, b), a, b),
    )


_elementwise([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b, flags=_FUSED), ir.IRBuilder.add)
_elementwise([operator.sub], lambda builder, a, b: builder.fsub(a, b, flags=_FUSED), ir.IRBuilder.sub)
_elementwise([operator.mul], lambda builder, a, b: builder.fmul(a, b, flags=_FUSED), ir.IRBuilder.mul)
_elementwise([operator.truediv], ir.IRBuilder.fdiv)
_elementwise([min], *_extreme("<"))
_elementwise([max], *_extreme(">"))
_elementwise(  # 1.0 or 0.0; for integers, a mask
    [operator.gt],
    lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type),
    lambda builder, a, b: builder.sext(builder.icmp_signed(">", a, b), a.type),
)
_elementwise([operator.xor], None, ir.IRBuilder.xor)
_elementwise([operator.and_], None, ir.IRBuilder.and_)
_elementwise([operator.lshift], None, ir.IRBuilder.shl)
_elementwise([operator.rshift], None, ir.IRBuilder.ashr)
