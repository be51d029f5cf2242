"""From a camera's rows to rows of patches. A line holds luma, Cb and Cr, each padded as `line_length` says."""

from sparsight.runtime.convolution.kernels.records import (
    BGR,
    BUFFER_ROWS,
    GREY_STEPS,
    JOB_HEIGHT,
    JOB_REPEATED,
    JOB_WIDTH,
    LINES_BLENDED,
    LINES_SCALED,
    LINES_STARTS,
    LINES_SUMS,
    LINES_UPPER,
    LINES_WEIGHTS,
    NV12,
    PASS_BOTTOM,
    PASS_CHROMA_WORDS,
    PASS_END,
    PASS_HEIGHT,
    PASS_LAYOUT,
    PASS_LINE,
    PASS_LUMA_WORDS,
    PASS_SCALED,
    PASS_SHARE,
    PASS_SPAN,
    PASS_START,
    PASS_TAP,
    PASS_TOP,
    PASS_WIDTH,
    RGB,
    RGB565_BE,
    STEP_GROUPS,
    YUYV,
    Scan,
)
from sparsight.runtime.convolution.kernels.steps import PATCH_BITS, buffer_field, positions, row_place, run_tick
from sparsight.runtime.convolution.network import GROUP, PATCH
from sparsight.runtime.vectors.clock import charge
from sparsight.runtime.vectors.lines import (
    COLUMN_BITS,
    LINE_ALIGN,
    ROW_BITS,
    blend_line,
    convert_565,
    convert_rgb,
    pick_bytes,
    resample_line,
    weave_lines,
)
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I8, I32, U8, U16, quotient, remainder

SPAN_BITS = 8
SPAN_ONE = 1 << SPAN_BITS


@merged
def line_length(width: int) -> int:
    """Of a line's luma. Cb and Cr each take half as much."""
    return (width + LINE_ALIGN - 1) & -LINE_ALIGN


@merged
def rescaled(value: int, bits: int, above: int, below: int) -> int:
    """(value * above << bits) / below, rounded down, without the overflow of that product."""
    result: int = (quotient(value * above, below) << bits) + quotient(remainder(value * above, below) << bits, below)
    return result


@merged
def find_span(span: I32, index: int, length: int, scaled_length: int) -> None:
    """The start and length of what a scaled pixel covers. None is shorter than a pixel, so enlarging is linear."""
    low = rescaled(index, SPAN_BITS, length, scaled_length)
    high = rescaled(index + 1, SPAN_BITS, length, scaled_length)
    span[1] = max(high - low, SPAN_ONE)
    span[0] = min(max((low + high - span[1]) >> 1, 0), length * SPAN_ONE - span[1])


@merged
def share_before(span: I32, pixel: int, bits: int) -> int:
    """How much of a span lies before a pixel, out of 1 << bits. Spans are under 2^22 long."""
    covered = min(max(pixel * SPAN_ONE - span[0], 0), span[1])
    share: int = quotient((covered << bits) + (span[1] >> 1), span[1])
    return share


@merged
def plan_columns(starts: U16, weights: I8, span: I32, width: int, count: int) -> int:
    """The tables of `resample_line`. Returns its count of words."""
    taps = quotient(width + count - 1, count) + (0 if remainder(width, count) == 0 else 1)
    words: int = (taps + 3) >> 2
    for x in range(count):
        find_span(span, x, width, count)
        start = span[0] >> SPAN_BITS
        starts[x] = start
        before = 0
        for tap in range(4 * words):
            share = share_before(span, start + tap + 1, COLUMN_BITS)
            weights[4 * ((tap >> 2) * count + x) + (tap & 3)] = share - before
            before = share
    return words


@merged
def start_line(scan: Scan, state: I32, line: int) -> None:
    state[PASS_LINE] = line
    if line >= state[PASS_END]:
        state[PASS_TAP] = scan.job[JOB_HEIGHT]
    elif state[PASS_SCALED] != 0:
        find_span(state[PASS_START:], line, scan.job[JOB_HEIGHT], state[PASS_HEIGHT])
        state[PASS_TAP] = state[PASS_START] >> SPAN_BITS
    else:
        state[PASS_TAP] = line


@merged
def start_pass(scan: Scan, state: I32) -> None:
    state[PASS_END] = state[PASS_BOTTOM]
    state[PASS_SCALED] = (
        1 if state[PASS_WIDTH] != scan.job[JOB_WIDTH] or state[PASS_HEIGHT] != scan.job[JOB_HEIGHT] else 0
    )
    if state[PASS_SCALED] != 0 and scan.job[JOB_REPEATED] == 0:
        places = scan.layout[state[PASS_LAYOUT] :]
        starts = scan.halves[places[LINES_STARTS] >> 1 :]
        weights = scan.signed_bytes[places[LINES_WEIGHTS] :]
        width = scan.job[JOB_WIDTH]
        count = state[PASS_WIDTH]
        words = plan_columns(starts, weights, state[PASS_START:], width, count)
        state[PASS_LUMA_WORDS] = words
        state[PASS_CHROMA_WORDS] = plan_columns(
            starts[count:], weights[4 * words * count :], state[PASS_START:], (width + 1) >> 1, (count + 1) >> 1
        )
    start_line(scan, state, state[PASS_TOP])


@merged
def convert_row(luma: U8, pixels: U8, chroma: U8, layout: int, width: int, coloured: int) -> None:
    """A row in one of the pixel formats, as a line. `chroma` is the row's own in a second plane."""
    cb = luma[line_length(width) :]
    cr = cb[line_length(width) >> 1 :]
    if layout >= RGB:
        convert_rgb(luma, cb, cr, pixels, 3 + ((layout - RGB) & 1), 0 if layout < BGR else 2, width, coloured)
    elif layout >= RGB565_BE:
        convert_565(luma, cb, cr, pixels, layout - RGB565_BE, width, coloured)
    elif layout >= NV12:
        pick_bytes(luma, pixels, 1, width)
        pick_bytes(cb, chroma[layout - NV12 :], 2, coloured * (width >> 1))
        pick_bytes(cr, chroma[NV12 + 1 - layout :], 2, coloured * (width >> 1))
    elif layout > GREY_STEPS:
        pick_bytes(luma, pixels[layout - YUYV :], 2, width)
        pick_bytes(cb, pixels[YUYV + 1 - layout :], 4, coloured * (width >> 1))
        pick_bytes(cr, pixels[YUYV + 3 - layout :], 4, coloured * (width >> 1))
    else:
        pick_bytes(luma, pixels, layout, width)


@merged
def place_line(scan: Scan, state: I32, line: U8) -> None:
    """Put the scaled line into its patches, and run the first phase when they are whole. The last line repeats."""
    width = state[PASS_WIDTH]
    count = positions(width, 0)
    length = line_length(width)
    for x in range(width, PATCH * count):
        line[x] = line[width - 1]
    for x in range((width + 1) >> 1, 2 * count):
        line[length + x] = line[length + x - 1]
        line[length + (length >> 1) + x] = line[length + (length >> 1) + x - 1]
    first = state[PASS_LINE] - state[PASS_TOP]
    last = first | (PATCH - 1) if state[PASS_LINE] + 1 == state[PASS_BOTTOM] else first
    patches = scan.bytes[GROUP * row_place(scan, state, 0, first >> PATCH_BITS, count + 1) :]
    plane = GROUP * buffer_field(scan, state, 0, BUFFER_ROWS) * (count + 1)
    upper = scan.bytes[scan.layout[state[PASS_LAYOUT] + LINES_UPPER] :]
    coloured = 1 if scan.steps[STEP_GROUPS] > PATCH else 0
    for row in range(first & (PATCH - 1), (last & (PATCH - 1)) + 1):
        pick_bytes(patches[row * plane :], line, 1, PATCH * count)
        if coloured != 0 and row == 0:
            pick_bytes(upper, line[length:], 1, length)
        elif coloured != 0 and row == 2:
            for side in range(2):
                start = side * (length >> 1)
                weave_lines(patches[(PATCH + side) * plane :], upper[start:], line[length + start :], count)
    if (last & (PATCH - 1)) == PATCH - 1:
        charge(scan.spent, 0)
        run_tick(scan, state, 0, first >> PATCH_BITS)
    start_line(scan, state, state[PASS_LINE] + 1)


@merged
def needs_chroma(scan: Scan, state: I32) -> int:
    """Whether the line that is being made does. Patches take that of even lines, and the last line may repeat."""
    line = state[PASS_LINE]
    return 1 if scan.steps[STEP_GROUPS] > PATCH and ((line & 1) == 0 or line + 1 == state[PASS_BOTTOM]) else 0


@merged
def takes_chroma(scan: Scan, state: I32, row: int) -> int:
    """Whether a row of the frame must have it: for this line, or for a later one that shares the row."""
    if state[PASS_SCALED] == 0 or scan.steps[STEP_GROUPS] == PATCH:
        return needs_chroma(scan, state)
    if state[PASS_HEIGHT] > scan.job[JOB_HEIGHT] or (row + 1) * SPAN_ONE > state[PASS_START] + state[PASS_SPAN]:
        return 1
    return needs_chroma(scan, state)


@merged
def scale_columns(scan: Scan, state: I32, line: U8, coloured: int) -> None:
    """The mean of rows, as a scaled line."""
    places = scan.layout[state[PASS_LAYOUT] :]
    blended = scan.bytes[places[LINES_BLENDED] :]
    starts = scan.halves[places[LINES_STARTS] >> 1 :]
    weights = scan.signed_bytes[places[LINES_WEIGHTS] :]
    length = line_length(scan.job[JOB_WIDTH])
    count = state[PASS_WIDTH]
    for side in range(1 + 2 * coloured):
        chroma = min(side, 1)
        resample_line(
            line[((side + chroma) * line_length(count)) >> 1 :],
            blended[((side + chroma) * length) >> 1 :],
            starts[chroma * count :],
            weights[chroma * 4 * state[PASS_LUMA_WORDS] * count :],
            (count + chroma) >> chroma,
            state[PASS_LUMA_WORDS + chroma],
        )


@merged
def feed_pass(scan: Scan, state: I32, row: int) -> None:
    """Take the frame's lines up to `row`. No scaled line needs one from before the last two."""
    places = scan.layout[state[PASS_LAYOUT] :]
    length = line_length(scan.job[JOB_WIDTH])
    while state[PASS_TAP] <= row:
        tap = state[PASS_TAP]
        line = scan.lines[(tap & 1) * 2 * length :]
        if state[PASS_SCALED] != 0:
            first = 1 if tap == state[PASS_START] >> SPAN_BITS else 0
            last = 1 if (tap + 1) * SPAN_ONE >= state[PASS_START] + state[PASS_SPAN] else 0
            share = 1 << ROW_BITS if last != 0 else share_before(state[PASS_START:], tap + 1, ROW_BITS)
            weight = share if first != 0 else share - state[PASS_SHARE]
            coloured = needs_chroma(scan, state)
            sums = scan.halves[places[LINES_SUMS] >> 1 :]
            blend_line(scan.bytes[places[LINES_BLENDED] :], sums, line, weight, length << coloured, first, last)
            state[PASS_SHARE] = share
            state[PASS_TAP] = tap + 1
            if last == 0:
                continue
            line = scan.bytes[places[LINES_SCALED] :]
            scale_columns(scan, state, line, coloured)
        place_line(scan, state, line)
