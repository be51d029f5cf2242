"""Row primitives for networks. These definitions are the reference for the SIMD bodies in the exported C.

Integer values have 7 bits and weights lie within +-127, so a pair of products fits 16 bits.
"""

from sparsight.runtime.jit import inlined, vectorised
from sparsight.runtime.vectors.lanes import dot_bytes, fill, interleave_words, load, load_words, repeat_word, store
from sparsight.runtime.vectors.subset import F32, I8, I32, U8, U16, f32, i32

RUN = 4  # neighbouring values that share one offset; a 32-bit word of int8, or a 128-bit vector of float32
ROW_ALIGN = 16  # dense rows start and end on a multiple of this many values
SPAN, ABREAST = 32, 4  # see `spans.py`
BATCH = 16  # regions that the batch kernel holds side by side


@inlined
def dot_runs_int8(values: U8, offsets: U16, weights: I8, runs: int) -> int:
    """Sum of weight times value over `runs` runs of RUN values, each found at its offset."""
    total = 0
    for run in range(runs):
        value = values[i32(offsets[run]) :]
        weight = weights[RUN * run :]
        total += weight[0] * i32(value[0]) + weight[1] * i32(value[1])
        total += weight[2] * i32(value[2]) + weight[3] * i32(value[3])
    return total


@inlined
def dot_runs_float32(values: F32, offsets: U16, weights: F32, runs: int) -> float:
    """Sum of weight times value over `runs` runs of RUN values, each found at its offset."""
    total: float = f32(0.0)
    for run in range(runs):
        value = values[i32(offsets[run]) :]
        weight = weights[RUN * run :]
        total += (weight[0] * value[0] + weight[1] * value[1]) + (weight[2] * value[2] + weight[3] * value[3])
    return total


@inlined
def dot_spans(totals: I32, values: U8, offsets: U16, weights: I8, steps: int) -> None:
    """ABREAST sums at once. At each step, each takes the SPAN values at its own offset."""
    for lane in range(ABREAST):
        total = 0
        for step in range(lane, steps * ABREAST, ABREAST):
            for index in range(SPAN):
                total += weights[step * SPAN + index] * i32(values[i32(offsets[step]) + index])
        totals[lane] = total


@inlined
def ramp_abreast(values: U8, totals: I32, scales: I32) -> None:
    """ABREAST sums through ReLU. `scales` has their biases, then their limits, then their multipliers."""
    for lane in range(ABREAST):
        clamped = min(max(totals[lane] + scales[lane], 0), scales[ABREAST + lane])
        values[lane] = (clamped * scales[2 * ABREAST + lane]) >> 23


@inlined
def dot_mirrored_int8(values: U8, offsets: U16, weights: I8, runs: int) -> int:
    """As `dot_runs_int8`, with each run's weights in reverse."""
    total = 0
    for run in range(runs):
        for index in range(RUN):
            total += weights[RUN * run + RUN - 1 - index] * i32(values[i32(offsets[run]) + index])
    return total


@inlined
def dot_mirrored_float32(values: F32, offsets: U16, weights: F32, runs: int) -> float:
    """As `dot_runs_float32`, with each run's weights in reverse."""
    total: float = f32(0.0)
    for run in range(runs):
        value = values[i32(offsets[run]) :]
        weight = weights[RUN * run :]
        total += (weight[3] * value[0] + weight[2] * value[1]) + (weight[1] * value[2] + weight[0] * value[3])
    return total


@inlined
def dot_row_int8(values: U8, weights: I8, count: int) -> int:
    """Sum of weight times value. `count` is a multiple of ROW_ALIGN."""
    total = 0
    for index in range(count):
        total = i32(total + weights[index] * i32(values[index]))
    return total


@inlined
def dot_row_float32(values: F32, weights: F32, count: int) -> float:
    """Sum of weight times value. `count` is a multiple of ROW_ALIGN."""
    total: float = f32(0.0)
    for index in range(0, count, 4):
        value = values[index:]
        weight = weights[index:]
        total += (weight[0] * value[0] + weight[1] * value[1]) + (weight[2] * value[2] + weight[3] * value[3])
    return total


def _copy_run(out: U8, start: int, source: U8, source_start: int) -> None:
    store(out, start, load_words(source, source_start, 1))


@vectorised(_copy_run)
def copy_run(out: U8, start: int, source: U8, source_start: int) -> None:
    """Copy RUN bytes, at any alignment."""
    for index in range(RUN):
        out[start + index] = source[source_start + index]


def _interleave_runs(batch: U8, source: U8, starts: I32, count: int) -> None:
    for index in range(0, count, 4 * RUN):
        start = min(index, count - 4 * RUN)
        interleave_words(batch, start * BATCH, source, start, starts)


@vectorised(_interleave_runs)
def interleave_runs(batch: U8, source: U8, starts: I32, count: int) -> None:
    """Lay BATCH rows side by side, a run at a time. Their length `count` is a multiple of RUN, and at least 16."""
    for lane in range(BATCH):
        row = source[starts[lane] :]
        for start in range(0, count, RUN):
            copy_run(batch, start * BATCH + lane * RUN, row, start)


def _dot_runs_batch(totals: I32, batch: U8, spacing: int, offsets: U16, weights: I8, runs: int) -> None:
    sums = fill(0, BATCH)
    for run in range(runs):
        sums += dot_bytes(load_words(batch, i32(offsets[run]) * spacing, BATCH), repeat_word(weights, RUN * run, BATCH))
    store(totals, 0, sums)


@vectorised(_dot_runs_batch)
def dot_runs_batch(totals: I32, batch: U8, spacing: int, offsets: U16, weights: I8, runs: int) -> None:
    """`dot_runs_int8` for BATCH regions, whose runs lie side by side from `offset * spacing`."""
    for lane in range(BATCH):
        totals[lane] = 0
    for run in range(runs):
        weight = weights[RUN * run :]
        lanes = batch[i32(offsets[run]) * spacing :]
        for lane in range(BATCH):
            value = lanes[RUN * lane :]
            low = weight[0] * i32(value[0]) + weight[1] * i32(value[1])
            totals[lane] += low + weight[2] * i32(value[2]) + weight[3] * i32(value[3])


def _rescale_batch(totals: I32, bias: int, limit: int, multiplier: int, shift: int) -> None:
    store(totals, 0, (min(max(load(totals, 0, BATCH) + bias, 0), limit) * multiplier) >> shift)


@vectorised(_rescale_batch)
def rescale_batch(totals: I32, bias: int, limit: int, multiplier: int, shift: int) -> None:
    """Each of BATCH sums as a position from 0 to 2^30 on its unit's span, shifted down."""
    for lane in range(BATCH):
        totals[lane] = (min(max(totals[lane] + bias, 0), limit) * multiplier) >> shift


def _store_batch(lanes: U8, within: int, values: I32) -> None:
    others = load_words(lanes, 0, BATCH) & ~(255 << (8 * within))
    store(lanes, 0, others + (load(values, 0, BATCH) << (8 * within)))


@vectorised(_store_batch)
def store_batch(lanes: U8, within: int, values: I32) -> None:
    """Put BATCH values of 7 bits at place `within` of as many runs."""
    for lane in range(BATCH):
        lanes[RUN * lane + within] = values[lane]
