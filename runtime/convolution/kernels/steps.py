"""Running a network's steps. Steps of one phase stream through rings, a row at a time; phases follow each other."""

from sparsight.runtime.convolution.kernels.records import (
    BUFFER_DELAY,
    BUFFER_LENGTH,
    BUFFER_PHASE_END,
    BUFFER_PLACE,
    BUFFER_ROWS,
    CONVOLVE,
    DOUBLE,
    LINES_LENGTH,
    PASS_BOTTOM,
    PASS_LAYOUT,
    PASS_TOP,
    PASS_WIDTH,
    SPLIT,
    STEP_ADDED,
    STEP_FIRST_GROUP,
    STEP_GROUPS,
    STEP_KERNEL,
    STEP_KIND,
    STEP_LENGTH,
    STEP_OCTAVE,
    STEP_PADDED,
    STEP_SOURCE,
    Scan,
)
from sparsight.runtime.convolution.network import GROUP
from sparsight.runtime.vectors.blocks import convolve_run, double_words, split_words
from sparsight.runtime.vectors.clock import charge
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32, remainder

PATCH_BITS = 2


@merged
def positions(pixels: int, octave: int) -> int:
    """Along one axis of a tensor."""
    return ((pixels - 1) >> (PATCH_BITS + octave)) + 1


@merged
def buffer_field(scan: Scan, state: I32, index: int, field: int) -> int:
    value: int = scan.layout[state[PASS_LAYOUT] + LINES_LENGTH + index * BUFFER_LENGTH + field]
    return value


@merged
def row_place(scan: Scan, state: I32, index: int, y: int, pitch: int) -> int:
    """The word at which a row of a step's first group starts."""
    slot: int = remainder(
        y + scan.steps[index * STEP_LENGTH + STEP_PADDED], buffer_field(scan, state, index, BUFFER_ROWS)
    )
    return buffer_field(scan, state, index, BUFFER_PLACE) + 1 + slot * pitch


@merged
def clear_rows(rows: I32, plane: int, groups: int, count: int) -> None:
    for group in range(groups):
        row = rows[group * plane :]
        for x in range(count):
            row[x] = 0


@merged
def pad_rows(scan: Scan, state: I32, index: int, first: int, last: int) -> None:
    """Zero the word on each side of these rows. Rows outside the tensor become zeros."""
    step = scan.steps[index * STEP_LENGTH :]
    pitch = positions(state[PASS_WIDTH], step[STEP_OCTAVE]) + 1
    height = positions(state[PASS_BOTTOM] - state[PASS_TOP], step[STEP_OCTAVE])
    plane = buffer_field(scan, state, index, BUFFER_ROWS) * pitch
    groups = step[STEP_GROUPS]
    if first == 0:
        clear_rows(scan.words[row_place(scan, state, index, -1, pitch) - 1 :], plane, groups, pitch + 1)
    if last > height:
        clear_rows(scan.words[row_place(scan, state, index, height, pitch) - 1 :], plane, groups, pitch + 1)
    before = scan.words[row_place(scan, state, index, first, pitch) - 1 :]
    for row in range(min(last, height) - first + 1):
        for group in range(groups):
            before[group * plane + row * pitch] = 0


@merged
def convolve_rows(scan: Scan, state: I32, index: int, first: int, last: int) -> None:
    """The rows are one run, with the padding between them, so no ring may wrap within them."""
    step = scan.steps[index * STEP_LENGTH :]
    source = step[STEP_SOURCE]
    kernel = step[STEP_KERNEL]
    pitch = positions(state[PASS_WIDTH], step[STEP_OCTAVE]) + 1
    plane = GROUP * buffer_field(scan, state, source, BUFFER_ROWS) * pitch
    split = 0 if step[STEP_KIND] == CONVOLVE else 1
    groups = scan.steps[source * STEP_LENGTH + STEP_GROUPS] >> (2 * split)
    for row in range(kernel):
        # In a split source, a tap's parity chooses the quarter, and the rest of it the position.
        dy = row - (kernel >> 1)
        start = row_place(scan, state, source, first + (dy >> split), pitch)
        for column in range(kernel):
            dx = column - (kernel >> 1)
            offset = GROUP * (start + (dx >> split)) + (2 * (dy & split) + (dx & split)) * groups * plane
            offsets = scan.offsets[row * kernel + column :]
            for group in range(groups):
                offsets[group * kernel * kernel] = offset + group * plane
    added = scan.bytes
    added_plane = 0
    if step[STEP_ADDED] >= 0:
        added = added[GROUP * row_place(scan, state, step[STEP_ADDED], first, pitch) :]
        added_plane = GROUP * buffer_field(scan, state, step[STEP_ADDED], BUFFER_ROWS) * pitch
    start_group = step[STEP_FIRST_GROUP]
    convolve_run(
        scan.bytes[GROUP * row_place(scan, state, index, first, pitch) :],
        GROUP * buffer_field(scan, state, index, BUFFER_ROWS) * pitch,
        scan.bytes,
        scan.offsets,
        added,
        added_plane,
        (last - first) * pitch - 1,
        step[STEP_GROUPS],
        scan.bounds[start_group:],
        scan.taps,
        scan.weights,
        scan.biases[GROUP * start_group :],
        scan.shifts[GROUP * start_group :],
    )


@merged
def resize_row(scan: Scan, state: I32, index: int, y: int) -> None:
    """A row of a step that doubles or splits."""
    step = scan.steps[index * STEP_LENGTH :]
    source = step[STEP_SOURCE]
    groups = scan.steps[source * STEP_LENGTH + STEP_GROUPS]
    source_octave = scan.steps[source * STEP_LENGTH + STEP_OCTAVE]
    source_width = positions(state[PASS_WIDTH], source_octave)
    source_plane = buffer_field(scan, state, source, BUFFER_ROWS) * (source_width + 1)
    width = positions(state[PASS_WIDTH], step[STEP_OCTAVE])
    plane = buffer_field(scan, state, index, BUFFER_ROWS) * (width + 1)
    out = scan.words[row_place(scan, state, index, y, width + 1) :]
    if step[STEP_KIND] == DOUBLE:
        row = scan.words[row_place(scan, state, source, y >> 1, source_width + 1) :]
        for group in range(groups):
            double_words(out[group * plane :], row[group * source_plane :], width)
        return
    for parity in range(2):
        even = out[2 * parity * groups * plane :]
        odd = even[groups * plane :]
        if 2 * y + parity == positions(state[PASS_BOTTOM] - state[PASS_TOP], source_octave):
            clear_rows(even, plane, 2 * groups, width)
            return
        row = scan.words[row_place(scan, state, source, 2 * y + parity, source_width + 1) :]
        for group in range(groups):
            split_words(even[group * plane :], odd[group * plane :], row[group * source_plane :], width)
        if (source_width & 1) != 0:
            clear_rows(odd[width - 1 :], plane, groups, 1)


@merged
def run_rows(scan: Scan, state: I32, index: int, first: int, last: int) -> None:
    """Rows of one step, which may include the padding below its last. Those of step 0 need only be padded."""
    step = scan.steps[index * STEP_LENGTH :]
    end = min(last, positions(state[PASS_BOTTOM] - state[PASS_TOP], step[STEP_OCTAVE]))
    if step[STEP_KIND] >= SPLIT:
        for y in range(first, end):
            resize_row(scan, state, index, y)
    elif index > 0 and first < end:
        convolve_rows(scan, state, index, first, end)
    if step[STEP_PADDED] != 0:
        pad_rows(scan, state, index, first, last)
    charge(scan.spent, 1 + step[STEP_OCTAVE])


@merged
def run_tick(scan: Scan, state: I32, start: int, tick: int) -> int:
    """Each step of the phase from `start` writes the row that is due, if any. Returns 1 if some have more to write."""
    unfinished = 0
    for index in range(start, buffer_field(scan, state, start, BUFFER_PHASE_END)):
        octave = scan.steps[index * STEP_LENGTH + STEP_OCTAVE]
        rows = positions(state[PASS_BOTTOM] - state[PASS_TOP], octave) + scan.steps[index * STEP_LENGTH + STEP_PADDED]
        time = tick - buffer_field(scan, state, index, BUFFER_DELAY)
        y = time >> octave
        if time >= 0 and y << octave == time and y < rows:
            run_rows(scan, state, index, y, y + 1)
        if y + 1 < rows:
            unfinished = 1
    return unfinished


@merged
def finish_phase(scan: Scan, state: I32, start: int) -> int:
    """Run it to its end, and return where the next one starts. The first has had a tick for each row of patches."""
    end = buffer_field(scan, state, start, BUFFER_PHASE_END)
    pixel_rows = state[PASS_BOTTOM] - state[PASS_TOP]
    if start > 0 and end == start + 1:
        run_rows(scan, state, start, 0, positions(pixel_rows, scan.steps[start * STEP_LENGTH + STEP_OCTAVE]) + 1)
        return end
    tick = positions(pixel_rows, 0) if start == 0 else 0
    while run_tick(scan, state, start, tick) != 0:
        tick += 1
    return end
