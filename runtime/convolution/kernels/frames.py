"""A whole frame: planning its passes, taking its rows and giving its boxes."""

from sparsight.runtime.convolution.card import SUBPIXELS
from sparsight.runtime.convolution.kernels.boxes import decode_level, suppress
from sparsight.runtime.convolution.kernels.pixels import (
    convert_row,
    feed_pass,
    line_length,
    start_pass,
    takes_chroma,
)
from sparsight.runtime.convolution.kernels.records import (
    BOX_BOTTOM,
    BOX_CLASS,
    BOX_FIELDS,
    BOX_LENGTH,
    BOX_LOGIT,
    BOX_TOP,
    BUFFER_LENGTH,
    BUFFER_ROWS,
    GREY_STEPS,
    JOB_ABOVE,
    JOB_BAND_BOTTOM,
    JOB_BAND_TOP,
    JOB_BELOW,
    JOB_FORMAT,
    JOB_HEIGHT,
    JOB_MAX_SIZE,
    JOB_MIN_SIZE,
    JOB_PART,
    JOB_PARTS,
    JOB_PASSES,
    JOB_ROW,
    JOB_WIDTH,
    LINES_LENGTH,
    PASS_BAND_BOTTOM,
    PASS_BAND_TOP,
    PASS_BOTTOM,
    PASS_HEIGHT,
    PASS_LAYOUT,
    PASS_LENGTH,
    PASS_OWN_BOTTOM,
    PASS_OWN_TOP,
    PASS_TAP,
    PASS_TOP,
    PASS_WIDTH,
    STEP_IS_LEVEL,
    STEP_LENGTH,
    STEP_OCTAVE,
    Scan,
)
from sparsight.runtime.convolution.kernels.steps import buffer_field, finish_phase, positions, row_place
from sparsight.runtime.convolution.network import BOX_CHANNELS, GROUP, PATCH
from sparsight.runtime.vectors.clock import charge
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32, U8, i32, quotient, remainder

NEUTRAL_CHROMA = 128
PASS_STEP = 4  # each pass has this much less scale
CHECKSUM_FACTOR = 101
CHECKSUM_MASK = (1 << 24) - 1
BOXES_PART = 7  # of the time: after the pixels, and each of six strides


@merged
def choose_rows(scan: Scan, state: I32) -> int:
    """The scaled rows that a pass needs for the job's band and part. Returns 1 if the band leaves some out."""
    job = scan.job
    height = state[PASS_HEIGHT]
    top = max(quotient(job[JOB_BAND_TOP] * height, job[JOB_HEIGHT]) - scan.margin, 0) & -scan.grid
    bottom = min((quotient(job[JOB_BAND_BOTTOM] * height, job[JOB_HEIGHT]) + scan.margin + PATCH) & -PATCH, height)
    cropped = 1 if height > 3 * scan.margin and 4 * (bottom - top) <= 3 * height else 0
    if cropped == 0:
        top = 0
        bottom = height
    state[PASS_BAND_TOP] = top
    state[PASS_BAND_BOTTOM] = bottom
    for end in range(2):
        share = quotient((bottom - top + scan.grid - 1) * (job[JOB_PART] + end), job[JOB_PARTS]) & -scan.grid
        state[PASS_OWN_TOP + end] = min(top + share, bottom)
    state[PASS_TOP] = max(min(state[PASS_OWN_TOP], bottom - 1) - scan.reach, top) & -scan.grid
    state[PASS_BOTTOM] = min(state[PASS_OWN_BOTTOM] + scan.reach, bottom)
    return cropped


@merged
def begin_frame(scan: Scan) -> None:
    """Plan the job's passes. Each finds the objects that are too large for the one before."""
    job = scan.job
    job[JOB_PASSES] = 0
    job[JOB_ROW] = 0
    below = job[JOB_BELOW]
    while True:
        state = scan.passes[job[JOB_PASSES] * PASS_LENGTH :]
        state[PASS_LAYOUT] = job[JOB_PASSES] * (LINES_LENGTH + scan.step_count * BUFFER_LENGTH)
        job[JOB_PASSES] += 1
        for axis in range(2):
            state[PASS_WIDTH + axis] = max(quotient(job[JOB_WIDTH + axis] * job[JOB_ABOVE] + (below >> 1), below), 1)
        cropped = choose_rows(scan, state)
        start_pass(scan, state)
        seen = scan.margin if cropped != 0 else scan.largest
        if quotient(job[JOB_MAX_SIZE] * state[PASS_HEIGHT], job[JOB_HEIGHT]) <= seen:
            break
        if cropped == 0 and 2 * min(state[PASS_WIDTH], state[PASS_HEIGHT]) <= 3 * scan.largest:
            break
        below *= PASS_STEP
    if job[JOB_FORMAT] <= GREY_STEPS:
        length = line_length(job[JOB_WIDTH])
        for x in range(length):
            scan.lines[length + x] = NEUTRAL_CHROMA
            scan.lines[3 * length + x] = NEUTRAL_CHROMA


@merged
def add_row(scan: Scan, pixels: U8, chroma: U8) -> None:
    """The frame's next row, which is converted only as far as some pass needs it."""
    job = scan.job
    row = job[JOB_ROW]
    job[JOB_ROW] = row + 1
    passes = job[JOB_PASSES]
    wanted = 0
    coloured = 0
    for number in range(passes):
        state = scan.passes[number * PASS_LENGTH :]
        if state[PASS_TAP] <= row:
            wanted = 1
            coloured |= takes_chroma(scan, state, row)
    if wanted != 0:
        line = scan.lines[(row & 1) * 2 * line_length(job[JOB_WIDTH]) :]
        convert_row(line, pixels, chroma, job[JOB_FORMAT], job[JOB_WIDTH], coloured)
        for number in range(passes):
            feed_pass(scan, scan.passes[number * PASS_LENGTH :], row)


@merged
def finish_network(scan: Scan) -> None:
    """After the last row. The first phases of all passes share no memory, so they end before any other starts."""
    passes = scan.job[JOB_PASSES]
    second = 0
    for number in range(passes):
        second = finish_phase(scan, scan.passes[number * PASS_LENGTH :], 0)
    for number in range(passes):
        start = second
        while start < scan.step_count:
            start = finish_phase(scan, scan.passes[number * PASS_LENGTH :], start)


@merged
def find_candidates(scan: Scan) -> int:
    count = 0
    passes = scan.job[JOB_PASSES]
    for number in range(passes):
        for index in range(scan.step_count):
            if scan.steps[index * STEP_LENGTH + STEP_IS_LEVEL] != 0:
                count = decode_level(scan, scan.passes[number * PASS_LENGTH :], index, count)
    return count


@merged
def choose_boxes(scan: Scan, count: int) -> int:
    """Turn candidates into the boxes that the job seeks. Returns their count."""
    job = scan.job
    count = suppress(scan.boxes, count, scan.overlap, job[JOB_WIDTH] * SUBPIXELS, job[JOB_HEIGHT] * SUBPIXELS)
    chosen = 0
    for number in range(count):
        box = scan.boxes[number * BOX_LENGTH :]
        height = box[BOX_BOTTOM] - box[BOX_TOP]
        if height < job[JOB_MIN_SIZE] * SUBPIXELS or height > job[JOB_MAX_SIZE] * SUBPIXELS:
            continue
        if box[BOX_BOTTOM] < job[JOB_BAND_TOP] * SUBPIXELS or box[BOX_TOP] > job[JOB_BAND_BOTTOM] * SUBPIXELS:
            continue
        if box[BOX_LOGIT] >= scan.least[box[BOX_CLASS]]:
            for field in range(BOX_FIELDS):
                scan.boxes[chosen * BOX_LENGTH + field] = box[field]
            chosen += 1
    charge(scan.spent, BOXES_PART)
    return chosen


@merged
def read_frame(scan: Scan, pixels: U8, chroma: U8, stride: int) -> None:
    """All rows of the job's frame. `chroma` is the second plane of NV12 or NV21, which has half as many."""
    begin_frame(scan)
    height = scan.job[JOB_HEIGHT]
    for row in range(height):
        add_row(scan, pixels[row * stride :], chroma[(row >> 1) * stride :])


@merged
def level_checksum(scan: Scan) -> int:
    """Of every level's boxes and classes. A test picture may hold no object, and this still sees a wrong sum."""
    checksum = 0
    for number in range(scan.job[JOB_PASSES] * scan.step_count):
        state = scan.passes[quotient(number, scan.step_count) * PASS_LENGTH :]
        index = remainder(number, scan.step_count)
        if scan.steps[index * STEP_LENGTH + STEP_IS_LEVEL] != 0:
            octave = scan.steps[index * STEP_LENGTH + STEP_OCTAVE]
            width = positions(state[PASS_WIDTH], octave)
            plane = GROUP * buffer_field(scan, state, index, BUFFER_ROWS) * (width + 1)
            for channel in range(BOX_CHANNELS + scan.classes):
                for y in range(positions(state[PASS_BOTTOM] - state[PASS_TOP], octave)):
                    row = scan.bytes[GROUP * row_place(scan, state, index, y, width + 1) + (channel >> 2) * plane :]
                    for x in range(width):
                        checksum = (checksum * CHECKSUM_FACTOR + i32(row[GROUP * x + (channel & 3)])) & CHECKSUM_MASK
    return checksum


@merged
def scan_frame(scan: Scan, pixels: U8, chroma: U8, stride: int) -> int:
    """The job, whole. Returns the count of its boxes."""
    charge(scan.spent, BOXES_PART + 1)  # the time since the last frame is dropped
    read_frame(scan, pixels, chroma, stride)
    finish_network(scan)
    return choose_boxes(scan, find_candidates(scan))
