"""Row primitives for networks. These definitions are the reference for the SIMD bodies in the exported C.

Integer values have 7 bits and weights lie within +-127, so a pair of products fits 16 bits.
"""

from sparsight.runtime.jit import inlined
from sparsight.runtime.kernels.subset import F32, I8, I32, U8, U16, f32, i32

RUN = 4  # neighbouring values that share one offset; a 32-bit word of int8, or a 128-bit vector of float32
ROW_ALIGN = 16  # dense rows start and end on a multiple of this many values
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


@inlined
def interleave_runs(batch: U8, rows: U8, count: int) -> None:
    """Lay BATCH rows of `count` values side by side, a run at a time. `count` is a multiple of RUN."""
    for start in range(0, count, RUN):
        for lane in range(BATCH):
            run = batch[start * BATCH + lane * RUN :]
            source = rows[lane * count + start :]
            for index in range(RUN):
                run[index] = source[index]


@inlined
def dot_runs_batch(totals: I32, batch: U8, offsets: U16, weights: I8, runs: int) -> None:
    """`dot_runs_int8` for BATCH interleaved regions."""
    for lane in range(BATCH):
        totals[lane] = 0
    for run in range(runs):
        weight = weights[RUN * run :]
        for lane in range(BATCH):
            value = batch[i32(offsets[run]) * BATCH + RUN * lane :]
            totals[lane] += weight[0] * i32(value[0]) + weight[1] * i32(value[1])
            totals[lane] += weight[2] * i32(value[2]) + weight[3] * i32(value[3])
