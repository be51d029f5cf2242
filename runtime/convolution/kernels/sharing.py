"""Several threads on one frame. Each takes the next task that is free, so none depends on the others' having started.

A task is a part of the rows of a phase, and waits until all tasks of the phase before are done. Every thread has its
own `Scan`, with its own lines and rings. The first phase reads no neighbouring rows, and each later one has one step.
"""

from sparsight.runtime.convolution.kernels.frames import BOXES_PART, add_row, begin_frame, choose_boxes, find_candidates
from sparsight.runtime.convolution.kernels.pixels import start_line
from sparsight.runtime.convolution.kernels.records import (
    BUFFER_PHASE_END,
    JOB_HEIGHT,
    JOB_PASSES,
    JOB_ROW,
    PASS_BOTTOM,
    PASS_END,
    PASS_LENGTH,
    PASS_TOP,
    STEP_LENGTH,
    STEP_OCTAVE,
    Scan,
)
from sparsight.runtime.convolution.kernels.steps import buffer_field, finish_phase, positions, run_rows
from sparsight.runtime.vectors.atomics import count_up, wait_for
from sparsight.runtime.vectors.clock import charge
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32, U8, quotient, remainder

TAKEN = 0
DONE = 16  # in another cache line
TASKS_LENGTH = 32


@merged
def read_part(scan: Scan, pixels: U8, chroma: U8, stride: int, part: int, parts: int) -> None:
    for number in range(scan.job[JOB_PASSES]):
        state = scan.passes[number * PASS_LENGTH :]
        rows = state[PASS_BOTTOM] - state[PASS_TOP] + scan.grid - 1
        state[PASS_END] = min(state[PASS_TOP] + (quotient(rows * (part + 1), parts) & -scan.grid), state[PASS_BOTTOM])
        start_line(scan, state, state[PASS_TOP] + (quotient(rows * part, parts) & -scan.grid))
    scan.job[JOB_ROW] = 0
    for row in range(scan.job[JOB_HEIGHT]):
        add_row(scan, pixels[row * stride :], chroma[(row >> 1) * stride :])
    for number in range(scan.job[JOB_PASSES] if part + 1 == parts else 0):
        finish_phase(scan, scan.passes[number * PASS_LENGTH :], 0)


@merged
def run_part(scan: Scan, state: I32, index: int, part: int, parts: int) -> None:
    rows = positions(state[PASS_BOTTOM] - state[PASS_TOP], scan.steps[index * STEP_LENGTH + STEP_OCTAVE])
    first = quotient(rows * part, parts)
    last = quotient(rows * (part + 1), parts) + (1 if part + 1 == parts else 0)  # and the padding below
    if first < last:
        run_rows(scan, state, index, first, last)


@merged
def share_frame(scan: Scan, pixels: U8, chroma: U8, stride: int, tasks: I32, parts: int, leads: int) -> int:
    """`tasks` counts them, from zero. The thread that `leads` waits for all, and returns the count of the boxes."""
    charge(scan.spent, BOXES_PART + 1)
    begin_frame(scan)
    second = buffer_field(scan, scan.passes, 0, BUFFER_PHASE_END)
    later = scan.step_count - second
    total = parts * (1 + scan.job[JOB_PASSES] * later)
    task = count_up(tasks[TAKEN:])
    while task < total:
        phase = quotient(task, parts)
        wait_for(tasks[DONE:], phase * parts)
        if phase == 0:
            read_part(scan, pixels, chroma, stride, task, parts)
        else:
            state = scan.passes[quotient(phase - 1, later) * PASS_LENGTH :]
            run_part(scan, state, second + remainder(phase - 1, later), remainder(task, parts), parts)
        count_up(tasks[DONE:])
        task = count_up(tasks[TAKEN:])
    if leads == 0:
        return 0
    wait_for(tasks[DONE:], total)
    return choose_boxes(scan, find_candidates(scan))
