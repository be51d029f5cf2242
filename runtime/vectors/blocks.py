"""Row primitives for convolutions. A position of a row is a word: four channels of one byte each.

Bodies may read up to OVERREAD bytes past a row, and never write past it.
"""

from sparsight.runtime.vectors.emitter import BYTES, HALVES, HAS_VNNI, LANES, LONG, WORD, WORDS, Emitter, Value
from sparsight.runtime.vectors.merging import emitted
from sparsight.runtime.vectors.subset import I8, I32, U8, U16, i32

OVERREAD = 192
# Registers of positions in a tile, each of which has four registers of sums; and in the tiles that end a run.
_TILE, _LAST_TILE = {16: (5, 2), 8: (2 + HAS_VNNI, 1), 4: (4, 1)}[LANES]


def _finished(emit: Emitter, sums: list[Value], added: Value | None) -> Value:
    """Four registers of shifted sums, a channel in each, as one of positions."""
    pairs = [emit.pack(*sums[:2]), emit.pack(*sums[2:])]
    if added is not None:
        for pair in range(2):
            order = (half // 8 * 16 + half % 4 * 4 + half // 4 % 2 + 2 * pair for half in range(2 * LANES))
            widened = added.pick(byte for place in order for byte in (place, 4 * LANES)).view(HALVES)
            pairs[pair] = emit.call(f"llvm.sadd.sat.v{2 * LANES}i16", HALVES, pairs[pair], widened)
    order = (byte // 16 * 16 + byte % 4 * 4 + byte // 4 % 4 for byte in range(4 * LANES))
    return emit.pack(*pairs).pick(order).view(WORDS)


def _convolve_run(emit: Emitter, *arguments: Value) -> None:
    out, plane, source, offsets, added, added_plane, count, groups, bounds, taps, weights, biases, shifts = arguments

    def tile(x: Value, registers: int, whole: bool) -> None:
        with emit.loop(0, groups) as group:
            starts = [(biases + (group * 4 + channel)).load().spread(WORDS) for channel in range(4)]
            sums = [[emit.variable(start) for start in starts] for _ in range(registers)]
            with emit.loop((bounds + group).load().to(LONG), (bounds + group + 1).load().to(LONG)) as block:
                inputs = source + x * 4 + (offsets + (taps + block).load().to(LONG)).load().to(LONG, signed=True)
                values = [(inputs + 4 * LANES * register).load(WORDS) for register in range(registers)]
                for channel in range(4):
                    weight = (weights + block * 16 + 4 * channel).load(WORD).spread(WORDS)
                    for totals, value in zip(sums, values, strict=True):
                        totals[channel].store(emit.dot(totals[channel].load(), value, weight))
            amounts = [(shifts + (group * 4 + channel)).load() for channel in range(4)]
            shifted = [[total.load() >> by for total, by in zip(totals, amounts, strict=True)] for totals in sums]
            with emit.either(added_plane.compared(">", 0)) as branches:
                for branch, adding in zip(branches, (True, False), strict=True):
                    with branch:
                        for register, totals in enumerate(shifted):
                            at = x + LANES * register
                            extra = (added + (group * added_plane + at * 4)).load(BYTES) if adding else None
                            left = emit.constant(LANES) if whole else count - at
                            emit.store_words(out + (group * plane + at * 4), _finished(emit, totals, extra), left)

    tiled = count.new(emit.builder.udiv(count.ir, LONG(_TILE * LANES))) * (_TILE * LANES)
    with emit.loop(0, tiled, _TILE * LANES) as x:
        tile(x, _TILE, True)
    with emit.loop(tiled, count, _LAST_TILE * LANES) as x:
        tile(x, _LAST_TILE, False)


@emitted(_convolve_run)
def convolve_run(
    out: U8,
    plane: int,
    source: U8,
    offsets: I32,
    added: U8,
    added_plane: int,
    count: int,
    groups: int,
    bounds: I32,
    taps: U16,
    weights: I8,
    biases: I32,
    shifts: U8,
) -> None:
    """`count` positions of a layer. Its output groups lie `plane` bytes apart, and those that it adds `added_plane`,
    which is 0 if it adds nothing.

    Group g has the blocks from bounds[g] to bounds[g + 1], and block b reads from source + offsets[taps[b]]. Weights
    have 7 bits, so a pair of products fits 16, and no sum reaches 2^30.
    """
    for group in range(groups):
        for x in range(count):
            for channel in range(4):
                total = i32(biases[4 * group + channel])
                for block in range(bounds[group], bounds[group + 1]):
                    values = source[offsets[taps[block]] + 4 * x :]
                    for index in range(4):
                        total += weights[16 * block + 4 * channel + index] * i32(values[index])
                total >>= i32(shifts[4 * group + channel])
                if added_plane > 0:
                    total += i32(added[group * added_plane + 4 * x + channel])
                out[group * plane + 4 * x + channel] = min(max(total, 0), 255)


def _split_words(emit: Emitter, even: Value, odd: Value, source: Value, pairs: Value) -> None:
    with emit.loop(0, pairs, LANES) as x:
        first, second = ((source + (x * 2 + start)).load(WORDS) for start in (0, LANES))
        for start, out in enumerate((even, odd)):
            emit.store_words(out + x, first.pick(range(start, 2 * LANES, 2), second), pairs - x)


@emitted(_split_words)
def split_words(even: I32, odd: I32, source: I32, pairs: int) -> None:
    """Part the even positions from the odd."""
    for x in range(pairs):
        even[x] = source[2 * x]
        odd[x] = source[2 * x + 1]


def _double_words(emit: Emitter, out: Value, source: Value, count: Value) -> None:
    with emit.loop(0, count, LANES) as x:
        emit.store_words(out + x, (source + (x >> 1)).load(WORDS).pick(lane // 2 for lane in range(LANES)), count - x)


@emitted(_double_words)
def double_words(out: I32, source: I32, count: int) -> None:
    """Write `count` positions, taking each of the source's twice."""
    for x in range(count):
        out[x] = source[x >> 1]
