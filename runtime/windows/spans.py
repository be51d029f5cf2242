"""A second packing of the connections layout, for CPUs whose vectors hold 32 values.

There one load covers a row of a receptive field and the start of the next, which beats gathering runs of four, though
it multiplies more zeros. Four units go side by side, so that they share the work of summing their lanes.
"""

from typing import NamedTuple

import numpy as np

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.dots import ABREAST, RUN, SPAN
from sparsight.runtime.vectors.lanes import aligned_zeros
from sparsight.runtime.vectors.subset import I8, I32, U16
from sparsight.runtime.windows.kernels.networks import (
    ANY_UNITS,
    BIAS,
    CURVE,
    GROUP_COLUMNS,
    GROUP_KIND,
    GROUP_SCALES,
    GROUP_STEPS,
    GROUP_UNITS,
    LENGTH,
    RAMP_UNITS,
    UNIT_OF_RUNS,
)

# Cycles as measured on Zen 5: for a span and each kind of group, and for a run and a unit.
SPAN_CYCLES = 1.0
GROUP_CYCLES = np.array([16, 6, 6])
RUN_CYCLES = 0.65
UNIT_CYCLES = 9
MOST_RUNS = 16  # a lone output with no more than these reads runs: a wider load would wait for the stores before it


class Spans(NamedTuple):
    groups: I32  # a row for each group of units that do not read each other; `kernels/networks.py` names the columns
    offsets: U16  # for each step, one for each of ABREAST units
    weights: I8


@kernel
def _cover(units: I32, offsets: U16, first: int, hidden: int, count: int, groups: I32, starts: I32, places: I32) -> int:
    """Fills `groups`, each span's start, and each run's place among the weights. Returns the number of groups."""
    run = steps = 0
    group = -1
    opener = 0
    for unit in range(len(units)):
        runs = units[unit, LENGTH]
        reads_group = runs > 0 and opener < hidden and offsets[run + runs - 1] + RUN > first + opener
        if group < 0 or groups[group, GROUP_UNITS] == ABREAST or unit == hidden or reads_group:
            steps += groups[group, GROUP_STEPS] if group >= 0 else 0
            group = group + 1
            opener = unit
            groups[group, GROUP_KIND] = RAMP_UNITS if unit < hidden and first + unit + ABREAST <= count else ANY_UNITS
        row = groups[group]
        lane = unit - opener
        if unit == hidden == len(units) - 1 and runs <= MOST_RUNS:
            row[GROUP_KIND] = UNIT_OF_RUNS
            row[GROUP_STEPS] = -(-runs // ABREAST)
            for index in range(runs):
                starts[steps * ABREAST + index] = offsets[run + index]
                places[run + index] = steps * ABREAST * SPAN + index * RUN
        else:
            span = -1
            start = -SPAN
            for index in range(run, run + runs):
                offset = np.int64(offsets[index])
                if offset + RUN > start + SPAN:
                    span += 1
                    start = min(offset, (first if offset < first else count) - SPAN)  # type: ignore[assignment]
                    starts[(steps + span) * ABREAST + lane] = start
                places[index] = ((steps + span) * ABREAST + lane) * SPAN + offset - start
            row[GROUP_STEPS] = max(row[GROUP_STEPS], span + 1)
            row[GROUP_KIND] = row[GROUP_KIND] if units[unit, CURVE] else ANY_UNITS
        for column in range(3):
            row[GROUP_SCALES + column * ABREAST + lane] = units[unit, BIAS + column]
        row[GROUP_UNITS] += 1
        run += runs
    return group + 1


def spans_of(units: I32, offsets: U16, weights: I8, first: int, hidden: int, count: int) -> Spans | None:
    """From a network's runs; None where those are quicker."""
    if first < SPAN:
        return None
    groups = np.zeros((len(units), GROUP_COLUMNS), np.int32)
    starts = np.zeros(ABREAST * len(offsets), np.int32)
    places = np.empty(len(offsets), np.int32)
    groups = groups[: _cover(units, offsets, first, hidden, count, groups, starts, places)]
    spans = ABREAST * int(groups[:, GROUP_STEPS].sum())
    whole = ABREAST * groups[groups[:, GROUP_KIND] != UNIT_OF_RUNS, GROUP_STEPS].sum()
    if SPAN_CYCLES * whole + GROUP_CYCLES[groups[:, GROUP_KIND]].sum() >= RUN_CYCLES * len(offsets) + UNIT_CYCLES * len(
        units
    ):
        return None
    packed = aligned_zeros(spans * SPAN, np.int8).reshape(-1, RUN)
    packed[places // RUN] = weights.reshape(-1, RUN)
    return Spans(groups, starts[:spans].astype(np.uint16), packed.ravel())
