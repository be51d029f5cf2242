"""A second packing of the connections layout, for CPUs whose vectors hold 32 values.

There one load covers a row of a receptive field and the start of the next, which beats gathering runs of four, though
it multiplies more zeros. Four units go side by side, so that they share the work of summing their lanes.
"""

from typing import NamedTuple

import numpy as np

from sparsight.runtime.jit import kernel
from sparsight.runtime.kernels.dots import ABREAST, RUN, SPAN
from sparsight.runtime.kernels.lanes import aligned_zeros
from sparsight.runtime.kernels.networks import LENGTH
from sparsight.runtime.kernels.subset import I8, I32, U16

# Cycles as measured on Zen 5: for a span and a group, and for a run and a unit.
SPAN_CYCLES, GROUP_CYCLES, RUN_CYCLES, UNIT_CYCLES = 1.0, 16, 0.65, 9


class Spans(NamedTuple):
    groups: I32  # for each group of units that do not read each other: its units, and its steps
    offsets: U16  # for each step, one for each of ABREAST units
    weights: I8


@kernel
def _cover(units: I32, offsets: U16, first: int, hidden: int, count: int, groups: I32, starts: I32, places: I32) -> int:
    """Fills `groups`, each span's start, and each run's place among the weights. Returns the number of groups."""
    run = steps = 0
    group, opener = -1, 0
    for unit in range(len(units)):
        end = run + units[unit, LENGTH]
        reads_group = end > run and opener < hidden and offsets[end - 1] + RUN > first + opener
        if group < 0 or groups[group, 0] == ABREAST or unit == hidden or reads_group:
            steps += groups[group, 1] if group >= 0 else 0
            group, opener = group + 1, unit
        span, start = -1, -SPAN
        for index in range(run, end):
            offset = np.int64(offsets[index])
            if offset + RUN > start + SPAN:
                span += 1
                start = min(offset, (first if offset < first else count) - SPAN)  # type: ignore[assignment]
                starts[(steps + span) * ABREAST + unit - opener] = start
            places[index] = ((steps + span) * ABREAST + unit - opener) * SPAN + offset - start
        groups[group, 0] += 1
        groups[group, 1] = max(groups[group, 1], span + 1)
        run = end
    return group + 1


def spans_of(units: I32, offsets: U16, weights: I8, first: int, hidden: int, count: int) -> Spans | None:
    """From a network's runs; None where those are quicker."""
    if first < SPAN:
        return None
    groups, starts, places = (
        np.zeros((len(units), 2), np.int32),
        np.zeros(ABREAST * len(offsets), np.int32),
        np.empty(len(offsets), np.int32),
    )
    groups = groups[: _cover(units, offsets, first, hidden, count, groups, starts, places)]
    spans = ABREAST * int(groups[:, 1].sum())
    if SPAN_CYCLES * spans + GROUP_CYCLES * len(groups) >= RUN_CYCLES * len(offsets) + UNIT_CYCLES * len(units):
        return None
    packed = aligned_zeros(spans * SPAN, np.int8).reshape(-1, RUN)
    packed[places // RUN] = weights.reshape(-1, RUN)
    return Spans(groups, starts[:spans].astype(np.uint16), packed.ravel())
