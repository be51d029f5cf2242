"""Writing numba's bodies for row primitives straight in LLVM's IR, which compiles far sooner than Python does.

Only the `Emitter`'s dots, packs and shuffles know an instruction set. LLVM fits the rest to any CPU.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from sparsight.runtime.jit import cpu_has

BYTE, HALF, WORD, LONG = (ir.IntType(bits) for bits in (8, 16, 32, 64))
LANES = 16 if cpu_has("avx512bw") else 8 if cpu_has("avx2") else 4  # words in a register
HAS_VNNI = cpu_has("avx512vnni" if LANES == 16 else "avxvnni")
_HAS_VBMI = LANES == 16 and cpu_has("avx512vbmi")
PERMUTED_WORDS = 2 if _HAS_VBMI else 1
WORDS, HALVES, BYTES = ir.VectorType(WORD, LANES), ir.VectorType(HALF, 2 * LANES), ir.VectorType(BYTE, 4 * LANES)


def _binary(name: str) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        if isinstance(self.type, ir.PointerType):
            return self.new(self.builder.gep(self.ir, [LONG(other) if isinstance(other, int) else other.ir]))
        return self.new(getattr(self.builder, name)(self.ir, self.alike(other)))

    return apply


class Value:
    """A signed integer, a vector of them or a pointer, with Python's operators. A scalar spreads to fit a vector."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.ir, self.type = builder, value, value.type

    def new(self, value: Any) -> "Value":
        return Value(self.builder, value)

    __add__, __sub__, __mul__ = _binary("add"), _binary("sub"), _binary("mul")
    __and__, __or__, __xor__ = _binary("and_"), _binary("or_"), _binary("xor")
    __lshift__, __rshift__, logical_shift = _binary("shl"), _binary("ashr"), _binary("lshr")

    def alike(self, other: Any) -> Any:
        if isinstance(other, int):
            return ir.Constant(self.type, other)
        return other.ir if other.type == self.type else other.spread(self.type).ir

    def compared(self, relation: str, other: Any) -> "Value":
        return self.new(self.builder.icmp_signed(relation, self.ir, self.alike(other)))

    def least(self, other: Any) -> "Value":
        return self.new(self.builder.select(self.compared("<", other).ir, self.ir, self.alike(other)))

    def greatest(self, other: Any) -> "Value":
        return self.new(self.builder.select(self.compared(">", other).ir, self.ir, self.alike(other)))

    def to(self, element: Any, signed: bool = False) -> "Value":
        """Each lane at another width."""
        vector = isinstance(self.type, ir.VectorType)
        narrower = element.width < (self.type.element if vector else self.type).width
        cast = self.builder.trunc if narrower else self.builder.sext if signed else self.builder.zext
        return self.new(cast(self.ir, ir.VectorType(element, self.type.count) if vector else element))

    def view(self, kind: Any) -> "Value":
        return self.new(self.builder.bitcast(self.ir, kind))

    def spread(self, kind: Any) -> "Value":
        single = self.new(self.builder.insert_element(ir.Constant(kind, None), self.to(kind.element).ir, WORD(0)))
        return single.pick([0] * kind.count)

    def pick(self, lanes: Iterable[int], second: "Value | None" = None) -> "Value":
        """Lanes of this vector, and past its end of `second`, or of zeros."""
        indices = list(lanes)
        other = ir.Constant(self.type, None) if second is None else second.ir
        return self.new(self.builder.shuffle_vector(self.ir, other, ir.VectorType(WORD, len(indices))(indices)))

    def joined(self, second: "Value") -> "Value":
        return self.pick(range(2 * self.type.count), second)

    def load(self, kind: Any = None) -> "Value":
        return self.new(self.builder.load(self.view(kind.as_pointer()).ir if kind else self.ir, align=1))

    def store(self, value: "Value") -> None:
        self.builder.store(value.ir, self.view(value.type.as_pointer()).ir, align=1)


class Emitter:
    def __init__(self, builder: Any, portable: Any = None) -> None:
        self.builder = builder
        self.portable = portable  # calls the primitive's definition, for what a body leaves

    def constant(self, value: Any, kind: Any = LONG) -> Value:
        return Value(self.builder, ir.Constant(kind, value))

    def call(self, name: str, result: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [one.type for one in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Value(self.builder, self.builder.call(function, [one.ir for one in arguments]))

    def variable(self, first: Value) -> Value:
        """A place to `load` and `store`, which LLVM keeps in a register."""
        return first.new(cgutils.alloca_once_value(self.builder, first.ir))

    @contextlib.contextmanager
    def loop(self, start: Any, stop: Value, step: int = 1) -> Iterator[Value]:
        with cgutils.for_range_slice(self.builder, stop.alike(start), stop.ir, LONG(step)) as (index, _):
            yield stop.new(index)

    @contextlib.contextmanager
    def covering(self, count: Value, step: int) -> Iterator[Value]:
        """Starts of `step` elements, of which the last overlaps the one before. `count` is at least `step`."""
        with self.loop(0, count, step) as start:
            yield start.least(count - step)

    def when(self, condition: Value) -> Any:
        return self.builder.if_then(condition.ir)

    def either(self, condition: Value) -> Any:
        return self.builder.if_else(condition.ir)

    def store_words(self, address: Value, words: Value, count: Value) -> None:
        """Only the first `count`, which may be any number."""
        with self.either(count.compared(">=", LANES)) as (whole, part):
            with whole:
                address.store(words)
            with part:
                mask = self.constant(list(range(LANES)), WORDS).compared("<", count)
                place = address.view(WORDS.as_pointer())
                self.call(
                    f"llvm.masked.store.v{LANES}i32.p0", ir.VoidType(), words, place, self.constant(1, WORD), mask
                )

    def dot(self, total: Value, values: Value, weights: Value) -> Value:
        """In each word, `total` plus four unsigned bytes times four signed ones. A pair of products fits 16 bits."""
        if HAS_VNNI:
            return self.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", WORDS, total, values, weights)
        if LANES > 4:
            first, second = {
                16: ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"),
                8: ("avx2.pmadd.ub.sw", "avx2.pmadd.wd"),
            }[LANES]
            pairs = self.call(f"llvm.x86.{first}", HALVES, values.view(BYTES), weights.view(BYTES))
            return total + self.call(f"llvm.x86.{second}", WORDS, pairs, self.constant(1, HALVES))
        values, weights = values.view(HALVES), weights.view(HALVES)
        pairs = (values & 255) * (weights << 8 >> 8) + values.logical_shift(8) * (weights >> 8)
        even, odd = (pairs.pick(range(start, 2 * LANES, 2)).to(WORD, signed=True) for start in (0, 1))
        return total + (even + odd)

    def pack(self, first: Value, second: Value) -> Value:
        """Words to signed halves, or those to unsigned bytes, with saturation. Each 128 bits come from both in turn."""
        name, result, low, high = ("ssdw", HALVES, -32768, 32767) if first.type == WORDS else ("uswb", BYTES, 0, 255)
        if LANES > 4:
            name = f"avx512.pack{name}.512" if LANES == 16 else f"avx2.pack{name}"
            return self.call(f"llvm.x86.{name}", result, first, second)
        return first.joined(second).greatest(low).least(high).to(result.element)

    def prefetch(self, address: Value) -> None:
        reading, into_all_caches, as_data = (self.constant(number, WORD) for number in (0, 3, 1))
        self.call("llvm.prefetch.p0", ir.VoidType(), address, reading, into_all_caches, as_data)

    def spread_pixels(self, packed: Value, skipped: int, size: int) -> Value:
        """Pixels of 3 or 4 bytes, one to a word, from byte `skipped` on: a multiple of 4."""
        if size == 4:
            return packed.view(WORDS)
        order = [3 * (byte // 4) + min(byte % 4, 2) for byte in range(4 * LANES)]
        if _HAS_VBMI or LANES == 4:
            return packed.pick(skipped + byte for byte in order).view(WORDS)
        quarters = packed.view(WORDS).pick(skipped // 4 + word // 4 * 3 + min(word % 4, 2) for word in range(LANES))
        return quarters.view(BYTES).pick(byte // 16 * 16 + order[byte % 16] for byte in range(4 * LANES)).view(WORDS)

    def gather(self, line: Value, starts: Value) -> Value:
        """The four bytes at each of LANES 16-bit starts."""
        words = ir.Constant(WORDS, None)
        for lane in range(LANES):
            word = (line + (starts + lane).load().to(LONG)).load(WORD)
            words = self.builder.insert_element(words, word.ir, WORD(lane))
        return line.new(words)

    def permute(self, line: Value, starts: Value, words: int) -> Value:
        """As `gather`, where each start is 0 to 4 * `words` past the last. `words` is at most PERMUTED_WORDS."""
        if LANES == 4:
            return self.gather(line, starts)
        span = LANES if _HAS_VBMI else 4  # the words that one shuffle reaches
        firsts = [line + (starts + lane).load().to(LONG) for lane in range(0, LANES, span)]
        places = starts.load(ir.VectorType(HALF, LANES)).to(WORD)
        places = (places - places.pick(lane // span * span for lane in range(LANES))).view(BYTES)
        indices = places.pick(byte & -4 for byte in range(4 * LANES)) + self.constant([0, 1, 2, 3] * LANES, BYTES)
        if _HAS_VBMI and words == 1:
            return self.call("llvm.x86.avx512.permvar.qi.512", BYTES, firsts[0].load(BYTES), indices).view(WORDS)
        if _HAS_VBMI:
            low, high = firsts[0].load(BYTES), (firsts[0] + 64).load(BYTES)
            return self.call("llvm.x86.avx512.vpermi2var.qi.512", BYTES, low, indices, high).view(WORDS)
        windows = [first.load(ir.VectorType(BYTE, 16)) for first in firsts]
        while len(windows) > 1:
            windows = [low.joined(high) for low, high in zip(windows[::2], windows[1::2], strict=True)]
        name = "avx512.pshuf.b.512" if LANES == 16 else "avx2.pshuf.b"
        return self.call(f"llvm.x86.{name}", BYTES, windows[0], indices).view(WORDS)
