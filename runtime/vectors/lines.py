"""Row primitives that turn a camera's rows into scaled lines of Y, Cb and Cr.

None reads past a camera's row. In our own lines, bodies may read up to OVERREAD bytes further.
"""

import itertools
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from sparsight.runtime.vectors.emitter import (
    BYTE,
    BYTES,
    HALF,
    HALVES,
    LANES,
    PERMUTED_WORDS,
    WORD,
    WORDS,
    Emitter,
    Value,
)
from sparsight.runtime.vectors.merging import emitted
from sparsight.runtime.vectors.subset import I8, U8, U16, i32

LINE_ALIGN = 32  # lines are blended in multiples of this many bytes
COLUMN_BITS = 6  # the weights of a scaled pixel's columns sum to 1 << this
ROW_BITS = 8
PREFETCH_BYTES = 4096  # the CPU does not look past the end of a page by itself

# JPEG's matrix, times 1 << COLOUR_BITS
COLOUR_BITS = 7
Y_RED, Y_GREEN, Y_BLUE = 38, 75, 15
CB_RED, CB_GREEN, CB_BLUE = -22, -42, 64
CR_RED, CR_GREEN, CR_BLUE = 64, -54, -10
Y_BIAS = 64
C_BIAS = 16447  # 128, and the most rounding that stays below 256
_MATRIX = np.array([[Y_RED, Y_GREEN, Y_BLUE, 0], [CB_RED, CB_GREEN, CB_BLUE, 0], [CR_RED, CR_GREEN, CR_BLUE, 0]], "i1")


def _pick_bytes(emit: Emitter, out: Value, source: Value, step: Value, count: Value) -> None:
    done = emit.variable(emit.constant(0))
    for known in 1, 2, 4:
        covered = count - int(known > 1)  # the bytes after the last pixel may not exist
        size = 4 * LANES // known
        with emit.when(step.compared("==", known) & covered.compared(">=", size)):
            with emit.covering(covered, size) as x:
                (out + x).store((source + x * known).load(ir.VectorType(ir.IntType(8 * known), size)).to(BYTE))
            done.store(covered)
    with emit.when(done.load().compared("<", count)):
        emit.portable(out + done.load(), source + done.load() * step, step, count - done.load())


@emitted(_pick_bytes)
def pick_bytes(out: U8, source: U8, step: int, count: int) -> None:
    """Copy `count` bytes that lie `step` apart."""
    for x in range(count):
        out[x] = source[x * step]


def _convert(emit: Emitter, words_at: Callable[[Value, int], Value], red_first: Value, *arguments: Value) -> None:
    """An even count of pixels, which `words_at` gives one to a word."""
    luma, cb, cr, count, coloured = arguments
    rgb, bgr = (_MATRIX[:, order].copy().view("<i4").ravel().tolist() for order in ([0, 1, 2, 3], [2, 1, 0, 3]))
    rows = [count.new(emit.builder.select(red_first.ir, WORDS(rgb[row]), WORDS(bgr[row]))) for row in range(3)]

    def weighed(*pairs: tuple[Value, int]) -> Value:
        """Four registers of pixels, each with its row of the matrix, as one of bytes."""
        sums = [emit.dot(emit.constant(C_BIAS if row else Y_BIAS, WORDS), words, rows[row]) for words, row in pairs]
        mixed = emit.pack(emit.pack(*sums[:2]) >> COLOUR_BITS, emit.pack(*sums[2:]) >> COLOUR_BITS).view(WORDS)
        return mixed.pick(word % (LANES // 4) * 4 + word // (LANES // 4) for word in range(LANES)).view(BYTES)

    with emit.covering(count, 4 * LANES) as x:
        words = [words_at(x, start) for start in range(0, 4 * LANES, LANES)]
        (luma + x).store(weighed(*((own, 0) for own in words)))
        with emit.when(coloured.compared("!=", 0)):
            evens = [words[first].pick(range(0, 2 * LANES, 2), words[first + 1]) for first in (0, 2)]
            chroma = weighed(*((own, row) for row in (1, 2) for own in evens))
            (cb + (x >> 1)).store(chroma.pick(range(2 * LANES)))
            (cr + (x >> 1)).store(chroma.pick(range(2 * LANES, 4 * LANES)))


def _vector_count(count: Value) -> Value:
    return count & -2 & count.compared(">=", 4 * LANES).to(count.type, signed=True)


def _convert_rgb(emit: Emitter, *arguments: Value) -> None:
    luma, cb, cr, pixels, step, red, count, coloured = arguments
    done = _vector_count(count)
    for known in 3, 4:

        def words_at(x: Value, first: int, size: int = known) -> Value:
            """From a whole register, which ends no later than the last of the four."""
            start = min(first * size, 4 * LANES * (size - 1))
            emit.prefetch(pixels + x * size + (start + PREFETCH_BYTES))
            return emit.spread_pixels((pixels + x * size + start).load(BYTES), first * size - start, size)

        with emit.when(step.compared("==", known)):
            _convert(emit, words_at, red.compared("==", 0), luma, cb, cr, done, coloured)
    with emit.when(done.compared("<", count)):
        half = done >> 1
        emit.portable(luma + done, cb + half, cr + half, pixels + done * step, step, red, count - done, coloured)


@emitted(_convert_rgb)
def convert_rgb(luma: U8, cb: U8, cr: U8, pixels: U8, step: int, red: int, count: int, coloured: int) -> None:
    """Pixels of 3 or 4 bytes, of which red is byte 0 or 2. If `coloured`, the even ones also give chroma."""
    for x in range(count):
        pixel = pixels[x * step :]
        r = i32(pixel[red])
        g = i32(pixel[1])
        b = i32(pixel[2 - red])
        luma[x] = (Y_RED * r + Y_GREEN * g + Y_BLUE * b + Y_BIAS) >> COLOUR_BITS
        if coloured > (x & 1):
            cb[x >> 1] = (CB_RED * r + CB_GREEN * g + CB_BLUE * b + C_BIAS) >> COLOUR_BITS
            cr[x >> 1] = (CR_RED * r + CR_GREEN * g + CR_BLUE * b + C_BIAS) >> COLOUR_BITS


def _convert_565(emit: Emitter, *arguments: Value) -> None:
    luma, cb, cr, pixels, high, count, coloured = arguments

    def words_at(x: Value, first: int) -> Value:
        pairs = (pixels + (x + first) * 2).load(ir.VectorType(HALF, LANES)).to(WORD)
        packed = (pairs | pairs << 16) >> (high * -8 + 8)
        return (packed >> 8 & 0xF8) | (packed << 5 & 0xFC00) | (packed << 19 & 0xF80000)

    done = _vector_count(count)
    _convert(emit, words_at, emit.constant(1, ir.IntType(1)), luma, cb, cr, done, coloured)
    with emit.when(done.compared("<", count)):
        emit.portable(luma + done, cb + (done >> 1), cr + (done >> 1), pixels + done * 2, high, count - done, coloured)


@emitted(_convert_565)
def convert_565(luma: U8, cb: U8, cr: U8, pixels: U8, high: int, count: int, coloured: int) -> None:
    """As `convert_rgb`, for pixels of 16 bits. Red is at the top of byte `high`, which is 0 or 1."""
    for x in range(count):
        upper = i32(pixels[2 * x + high])
        lower = i32(pixels[2 * x + 1 - high])
        r = upper & 248
        g = ((upper << 5) | (lower >> 3)) & 252
        b = (lower << 3) & 248
        luma[x] = (Y_RED * r + Y_GREEN * g + Y_BLUE * b + Y_BIAS) >> COLOUR_BITS
        if coloured > (x & 1):
            cb[x >> 1] = (CB_RED * r + CB_GREEN * g + CB_BLUE * b + C_BIAS) >> COLOUR_BITS
            cr[x >> 1] = (CR_RED * r + CR_GREEN * g + CR_BLUE * b + C_BIAS) >> COLOUR_BITS


def _blend_line(emit: Emitter, *arguments: Value) -> None:
    out, sums, line, weight, count, first, last = arguments
    for starts, ends in itertools.product((True, False), repeat=2):
        chosen = first.compared("==", int(starts)) & last.compared("==", int(ends))
        with emit.when(chosen), emit.loop(0, count, 2 * LANES) as x:
            earlier = emit.constant(1 << (ROW_BITS - 1), HALVES) if starts else (sums + x).load(HALVES)
            total = earlier + (line + x).load(ir.VectorType(BYTE, 2 * LANES)).to(HALF) * weight
            if ends:
                (out + x).store(total.view(BYTES).pick(range(1, 4 * LANES, 2)))
            else:
                (sums + x).store(total)


@emitted(_blend_line)
def blend_line(out: U8, sums: U16, line: U8, weight: int, count: int, first: int, last: int) -> None:
    """One line of a weighted mean. The `first` starts the sums, and the `last` writes the mean in their stead.

    `count` is a multiple of LINE_ALIGN.
    """
    for x in range(count):
        total = (1 << (ROW_BITS - 1) if first != 0 else i32(sums[x])) + weight * i32(line[x])
        if last != 0:
            out[x] = total >> ROW_BITS
        else:
            sums[x] = total


def _resample_line(emit: Emitter, *arguments: Value) -> None:
    out, line, starts, weights, count, words = arguments
    half = emit.constant(1 << (COLUMN_BITS - 1), WORDS)
    long = count.compared(">=", LANES)

    def product(total: Value, values: Value, word: Value | int, x: Value) -> Value:
        return emit.dot(total, values, (weights + (count * word + x) * 4).load(WORDS))

    with emit.when(count.compared("<", LANES)):
        emit.portable(*arguments)
    for known in range(1, PERMUTED_WORDS + 1):
        with emit.when(long & words.compared("==", known)), emit.covering(count, LANES) as x:
            sums = half
            for word in range(known):
                sums = product(sums, emit.permute(line + 4 * word, starts + x, known), word, x)
            (out + x).store((sums >> COLUMN_BITS).to(BYTE))
    with emit.when(long & words.compared(">", PERMUTED_WORDS)), emit.covering(count, LANES) as x:
        total = emit.variable(half)
        with emit.loop(0, words) as later:
            total.store(product(total.load(), emit.gather(line + later * 4, starts + x), later, x))
        (out + x).store((total.load() >> COLUMN_BITS).to(BYTE))


@emitted(_resample_line)
def resample_line(out: U8, line: U8, starts: U16, weights: I8, count: int, words: int) -> None:
    """Each pixel is a weighted mean of 4 * `words` from its start. Weights are [word][pixel][4], and none is negative.

    Each start is 0 to 4 * `words` past the last.
    """
    for x in range(count):
        total = 1 << (COLUMN_BITS - 1)
        for word in range(words):
            value = line[i32(starts[x]) + 4 * word :]
            weight = weights[4 * (word * count + x) :]
            total += weight[0] * i32(value[0]) + weight[1] * i32(value[1])
            total += weight[2] * i32(value[2]) + weight[3] * i32(value[3])
        out[x] = total >> COLUMN_BITS


def _weave_lines(emit: Emitter, out: Value, upper: Value, lower: Value, count: Value) -> None:
    order = [half // 2 + half % 2 * LANES for half in range(2 * LANES)]
    with emit.loop(0, count, LANES) as x:
        first, second = ((line + x * 2).load(ir.VectorType(HALF, LANES)) for line in (upper, lower))
        emit.store_words(out + x * 4, first.pick(order, second).view(WORDS), count - x)


@emitted(_weave_lines)
def weave_lines(out: U8, upper: U8, lower: U8, count: int) -> None:
    """Each 2x2 square of two lines as one of `count` words."""
    for x in range(count):
        out[4 * x] = upper[2 * x]
        out[4 * x + 1] = upper[2 * x + 1]
        out[4 * x + 2] = lower[2 * x]
        out[4 * x + 3] = lower[2 * x + 1]
