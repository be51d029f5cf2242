"""A network on one region, for each hardware layout and precision.

`values` holds the features, then each hidden unit's output. `units` has a row for each unit, hidden ones first. An
output is not activated: it is a logit, in int8 times SCORE_ONE.
"""

from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.dots import (
    ABREAST,
    BATCH,
    RUN,
    SPAN,
    dot_mirrored_float32,
    dot_mirrored_int8,
    dot_row_float32,
    dot_row_int8,
    dot_runs_batch,
    dot_runs_float32,
    dot_runs_int8,
    dot_spans,
    interleave_runs,
    ramp_abreast,
    rescale_batch,
)
from sparsight.runtime.vectors.subset import F32, I8, I16, I32, U8, U16, f32, i32
from sparsight.runtime.windows.activations import fast_activate

# Columns of a unit's row. Float32 has the first two.
LENGTH = 0  # its runs, or the length of its dense row
CURVE = 1  # int8: where its activation table starts. Float32: its activation.
BIAS = 2
LIMIT = 3  # the sum is clamped to 0..LIMIT, the span over which the output still changes
MULTIPLIER = 4  # LIMIT * MULTIPLIER < 2^30
INT8_COLUMNS = 5
FLOAT32_COLUMNS = 2

# Columns of a group's row in the spans packing.
GROUP_UNITS = 0
GROUP_STEPS = 1
GROUP_KIND = 2
GROUP_SCALES = 3
GROUP_COLUMNS = GROUP_SCALES + 3 * ABREAST
# Kinds of group.
ANY_UNITS = 0
RAMP_UNITS = 1  # ReLU units, finished side by side
UNIT_OF_RUNS = 2  # one unit that reads runs, ABREAST at each step

# From a position of 30 bits.
VALUE_SHIFT = 23  # to a value of 7
CURVE_SHIFT = 22  # to an activation table's index of 8
SCORE_SHIFT = 16  # to a score of 14

SCORE_ONE = 256
SCORE_LIMIT = 8192  # logits are kept within +-32
INPUT_SCALE = 1 / 64  # a network's input is (feature - zero) * INPUT_SCALE


@inlined
def rescale(total: int, bias: int, limit: int, multiplier: int) -> int:
    """A unit's sum as a position from 0 to 2^30 on its span."""
    position: int = min(max(i32(total + bias), i32(0)), limit) * multiplier
    return position


@inlined
def finish_unit(
    scores: I16, values: U8, first: int, hidden: int, index: int, unit: I32, curves: U8, total: int
) -> None:
    """Store what a unit's sum gives: a hidden value, or a score."""
    position = rescale(total, unit[BIAS], unit[LIMIT], unit[MULTIPLIER])
    if index < hidden:
        values[first + index] = curves[unit[CURVE] + (position >> CURVE_SHIFT)]
    else:
        scores[index - hidden] = (position >> SCORE_SHIFT) - SCORE_LIMIT


@kernel
def connections_int8(
    scores: I16,
    values: U8,
    first: int,
    hidden: int,
    outputs: int,
    units: I32,
    offsets: U16,
    weights: I8,
    curves: U8,
    tied: int,
) -> None:
    """Time follows the runs of live connections. Hidden values are stored from index `first`."""
    done = 0
    listed = 0
    for index in range(hidden + outputs):
        unit = units[index * INT8_COLUMNS :]
        runs = unit[LENGTH]
        total = dot_runs_int8(values, offsets[listed:], weights[RUN * done :], runs)
        listed += runs
        if tied == 1:  # then the number of runs that mirror another unit's, where its weights start, and their offsets
            borrowed = i32(offsets[listed])
            twin = weights[RUN * i32(offsets[listed + 1]) :]
            total += dot_mirrored_int8(values, offsets[listed + 2 :], twin, borrowed)
            listed += borrowed + 2
        finish_unit(scores, values, first, hidden, index, unit, curves, total)
        done += runs


@kernel
def spans_int8(
    scores: I16,
    values: U8,
    first: int,
    hidden: int,
    outputs: int,
    units: I32,
    curves: U8,
    groups: I32,
    offsets: U16,
    weights: I8,
    totals: I32,
) -> None:
    """`connections_int8` on spans of 32 values, for groups of units side by side."""
    index = 0
    done = 0
    group = groups
    while index < hidden + outputs:
        if group[GROUP_KIND] == UNIT_OF_RUNS:
            runs = units[index * INT8_COLUMNS + LENGTH]
            totals[0] = dot_runs_int8(values, offsets[done:], weights[SPAN * done :], runs)
        else:
            dot_spans(totals, values, offsets[done:], weights[SPAN * done :], group[GROUP_STEPS])
        if group[GROUP_KIND] == RAMP_UNITS:
            ramp_abreast(values[first + index :], totals, group[GROUP_SCALES:])
            index += group[GROUP_UNITS]
        else:
            for lane in range(group[GROUP_UNITS]):
                unit = units[index * INT8_COLUMNS :]
                finish_unit(scores, values, first, hidden, index, unit, curves, totals[lane])
                index += 1
        done += ABREAST * group[GROUP_STEPS]
        group = group[GROUP_COLUMNS:]


@kernel
def nodes_int8(
    scores: I16, values: U8, first: int, hidden: int, outputs: int, units: I32, offsets: U16, weights: I8, curves: U8
) -> None:
    """Time follows the units, each a dense row. Hidden values are stored from index `first`."""
    done = 0
    for index in range(hidden + outputs):
        unit = units[index * INT8_COLUMNS :]
        length = unit[LENGTH]
        total = dot_row_int8(values[i32(offsets[index]) :], weights[done:], length)
        finish_unit(scores, values, first, hidden, index, unit, curves, total)
        done += length


@kernel
def connections_float32(
    scores: F32,
    values: F32,
    first: int,
    hidden: int,
    outputs: int,
    units: I32,
    offsets: U16,
    weights: F32,
    biases: F32,
    tied: int,
) -> None:
    """Time follows the runs of live connections. Hidden values are stored from index `first`."""
    done = 0
    listed = 0
    for index in range(hidden + outputs):
        unit = units[index * FLOAT32_COLUMNS :]
        runs = unit[LENGTH]
        total = dot_runs_float32(values, offsets[listed:], weights[RUN * done :], runs) + biases[index]
        listed += runs
        if tied == 1:  # then the number of runs that mirror another unit's, where its weights start, and their offsets
            borrowed = i32(offsets[listed])
            twin = weights[RUN * i32(offsets[listed + 1]) :]
            total += dot_mirrored_float32(values, offsets[listed + 2 :], twin, borrowed)
            listed += borrowed + 2
        if index < hidden:
            values[first + index] = fast_activate(total, unit[CURVE])
        else:
            scores[index - hidden] = total
        done += runs


@kernel
def nodes_float32(
    scores: F32, values: F32, first: int, hidden: int, outputs: int, units: I32, offsets: U16, weights: F32, biases: F32
) -> None:
    """Time follows the units, each a dense row. Hidden values are stored from index `first`."""
    done = 0
    for index in range(hidden + outputs):
        unit = units[index * FLOAT32_COLUMNS :]
        length = unit[LENGTH]
        total = dot_row_float32(values[i32(offsets[index]) :], weights[done:], length) + biases[index]
        if index < hidden:
            values[first + index] = fast_activate(total, unit[CURVE])
        else:
            scores[index - hidden] = total
        done += length


@kernel
def connections_batch(
    scores: I16,
    batch: U8,
    first: int,
    hidden: int,
    outputs: int,
    units: I32,
    offsets: U16,
    weights: I8,
    curves: U8,
    totals: I32,
) -> None:
    """`connections_int8` for BATCH interleaved regions, which share each load of an offset and of weights."""
    done = 0
    for index in range(hidden + outputs):
        unit = units[index * INT8_COLUMNS :]
        runs = unit[LENGTH]
        dot_runs_batch(totals, batch, BATCH, offsets[done:], weights[RUN * done :], runs)
        rescale_batch(totals, unit[BIAS], unit[LIMIT], unit[MULTIPLIER], CURVE_SHIFT if index < hidden else SCORE_SHIFT)
        if index < hidden:
            within = (first + index) & (RUN - 1)
            lanes = batch[(first + index - within) * BATCH + within :]
            curve = curves[unit[CURVE] :]
            for lane in range(BATCH):
                lanes[RUN * lane] = curve[totals[lane]]
        else:
            for lane in range(BATCH):
                scores[lane * outputs + index - hidden] = totals[lane] - SCORE_LIMIT
        done += runs


@inlined
def load_batch(batch: U8, features: U8, count: int, starts: I32) -> None:
    """Interleave BATCH rows of `count` features."""
    for lane in range(BATCH):
        starts[lane] = lane * count
    interleave_runs(batch, features, starts, count)


@inlined
def to_inputs(values: F32, features: U8, count: int, zero: int) -> None:
    """Features as the inputs of a float32 network."""
    for index in range(count):
        values[index] = f32(i32(features[index]) - zero) * f32(INPUT_SCALE)
