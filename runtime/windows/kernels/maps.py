"""Streaming a view of the frame, row by row, into a map of 7-bit features. No level is ever held whole."""

from sparsight.runtime.jit import inlined, internal, kernel
from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.vectors.map_rows import BOX, find_deviations, resample_row, slide_sums, standardise
from sparsight.runtime.vectors.rows import ORIENTATIONS, STRIP, add_edges, blend_rows, copy_row
from sparsight.runtime.vectors.subset import I32, U8, i32, quotient
from sparsight.runtime.windows.kernels.resize import box_weights, tap_count
from sparsight.runtime.windows.kernels.scan_types import (
    CONTRAST_MAP,
    HALF,
    ONE,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_ROWS,
    VIEW_SCALE_X,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Cascade,
    GreyFrame,
    Workspace,
)

REACH = BOX >> 1
CONTRAST_HALO = 2 * REACH  # pixels around the map that its two boxes need
RING = BOX + 1
CONTRAST_RINGS = 2 * RING + REACH + 1  # rows of pixels, of deviations and of means
ROW_SAMPLES = 4  # a coarse view reads only every k-th row of the frame, so time follows the view's size
ROW_MULTIPLE = 16  # rows are whole vectors
ROW_WEIGHT_BITS = 8
COLUMN_WEIGHT_BITS = 6  # those weights are signed bytes
GAIN_BITS = 16
TOP_SHARE = 127 << GAIN_BITS  # an energy is at most its cell's sum, so times the gain it is at most this


@inlined
def halo(map_kind: int) -> int:
    """Pixels around the map that it depends on."""
    return CONTRAST_HALO if map_kind == CONTRAST_MAP else 1


@inlined
def row_length(cascade: Cascade, view: I32, map_kind: int) -> int:
    """Pixels that are resampled for each row."""
    length: int = (view[VIEW_COLUMNS] * cascade.cell + 2 * halo(map_kind) + ROW_MULTIPLE - 1) & -ROW_MULTIPLE
    return length


@inlined
def band_pitch(cascade: Cascade, view: I32) -> int:
    """Bytes between the map's lines. A row of cells has a line for each plane."""
    pitch: int = (view[VIEW_COLUMNS] * cascade.depth + ROW_MULTIPLE - 1) & -ROW_MULTIPLE
    return pitch


@inlined
def modulo(value: int, divisor: int) -> int:
    """For values from 0."""
    rest: int = value - quotient(value, divisor) * divisor
    return rest


@internal
def begin_map(cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, map_kind: int) -> None:
    """Work out which pixels of a row feed each of the view's."""
    scale = view[VIEW_SCALE_X]
    half = max(scale >> 1, HALF)
    taps = tap_count(half, frame.width)
    count = row_length(cascade, view, map_kind)
    for x in range(count):
        centre = view[VIEW_LEFT] + (x - halo(map_kind)) * scale + (scale >> 1)
        work.firsts[x] = box_weights(work.taps, centre, half, frame.width, COLUMN_WEIGHT_BITS)
        for tap in range((taps + RUN - 1) & -RUN):
            within = tap & (RUN - 1)
            work.shares[(tap - within) * count + RUN * x + within] = i32(work.taps[tap]) if tap < taps else 0
    if map_kind == CONTRAST_MAP:
        rings = work.rings
        for index in range(2 * RING * count):
            rings[index] = 0
        sums = work.sums
        for index in range(2 * count + 2 * BOX):
            sums[index] = 0


@internal
def view_row(out: U8, frame: GreyFrame, view: I32, work: Workspace, y: int, count: int) -> None:
    """Row `y` of the view's pixels. Outside the frame, its edge repeats."""
    scale = view[VIEW_SCALE_Y]
    skip = quotient(scale - 1, ONE * ROW_SAMPLES) + 1
    rows = quotient(frame.height - 1, skip) + 1
    half = max(quotient(scale, 2 * skip), HALF)
    centre = quotient(view[VIEW_TOP] + y * scale + (scale >> 1) + HALF * (skip - 1), skip)
    first = box_weights(work.taps, centre, half, rows, ROW_WEIGHT_BITS)
    taps = tap_count(max(view[VIEW_SCALE_X] >> 1, HALF), frame.width)
    left = i32(work.firsts[0])
    source = frame.pixels[first * skip * frame.stride + left * frame.step :]
    length = i32(work.firsts[count - 1]) + taps - left
    blend_rows(work.line[left:], source, skip * frame.stride, frame.step, length, work.taps, tap_count(half, rows))
    resample_row(out, work.line, work.firsts, work.shares, count, quotient(taps + RUN - 1, RUN))


@inlined
def contrast_row(out: U8, frame: GreyFrame, view: I32, work: Workspace, row: int, count: int) -> None:
    """One row of pixels with their local mean and contrast removed. Rows must be asked for in order."""
    pixels = work.rings
    deviations = pixels[RING * count :]
    means = deviations[RING * count :]
    deviation_sums = work.sums[count + BOX :]
    newest = row + 2 * CONTRAST_HALO
    for line in range(0 if row == 0 else newest, newest + 1):
        entering = modulo(line, RING) * count
        leaving = modulo(line + 1, RING) * count
        view_row(pixels[entering:], frame, view, work, line - CONTRAST_HALO, count)
        slide_sums(work.sums, pixels[entering:], pixels[leaving:], count)
        if line >= 2 * REACH:
            centres = pixels[modulo(line - REACH, RING) * count + REACH :]
            find_deviations(means[modulo(line, REACH + 1) * count :], deviations[entering:], centres, work.sums, count)
            slide_sums(deviation_sums, deviations[entering:], deviations[leaving:], count)
    centres_now = pixels[modulo(newest - CONTRAST_HALO, RING) * count + CONTRAST_HALO :]
    means_now = means[modulo(newest - REACH, REACH + 1) * count + REACH :]
    standardise(out, centres_now, means_now, deviation_sums, count - 2 * CONTRAST_HALO)


@inlined
def cell_shares(out: U8, energies: I32, cell: int, floor: int, known_gain: int) -> int:
    """One cell's four energies, over their sum plus a floor or else times a known gain. Returns the gain."""
    flat = 0
    falling = 0
    upright = 0
    rising = 0
    for x in range(cell):
        flat += energies[x]
        falling += energies[STRIP + x]
        upright += energies[2 * STRIP + x]
        rising += energies[3 * STRIP + x]
    gain: int = known_gain if known_gain >= 0 else quotient(TOP_SHARE, flat + falling + upright + rising + floor)
    out[0] = (flat * gain) >> GAIN_BITS
    out[1] = (falling * gain) >> GAIN_BITS
    out[2] = (upright * gain) >> GAIN_BITS
    out[3] = (rising * gain) >> GAIN_BITS
    return gain


@inlined
def gradient_row(out: U8, cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, row: int, count: int) -> None:
    """One row of cells: each orientation's edge energy, over the cell's own energy plus a floor."""
    cell = cascade.cell
    if row > 0:
        copy_row(work.rings, work.rings[cell * count :], 2 * count)
    for line in range(0 if row == 0 else 2, cell + 2):
        view_row(work.rings[line * count :], frame, view, work, row * cell + line - 1, count)
    columns = view[VIEW_COLUMNS]
    cells = min(quotient(STRIP, cell), columns)
    energies = work.energies
    polar = cascade.planes - 1
    pitch = band_pitch(cascade, view)
    for start in range(0, columns, cells):
        left = min(start, columns - cells)  # the last strip overlaps, so that it is a full one
        add_edges(energies, work.rings[left * cell :], count, 1, cells * cell, cell, cascade.edge_threshold, polar)
        for index in range(cells):
            shares = out[ORIENTATIONS * (left + index) :]
            gain = -1
            for plane in range(cascade.planes):
                own = energies[plane * ORIENTATIONS * STRIP + index * cell :]
                gain = cell_shares(shares[plane * pitch :], own, cell, cascade.energy_floor, gain)


@internal
def map_row(out: U8, cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, row: int, map_kind: int) -> None:
    """The next row of the map. It may write to the next multiple of ROW_MULTIPLE."""
    count = row_length(cascade, view, map_kind)
    if map_kind == CONTRAST_MAP:
        contrast_row(out, frame, view, work, row, count)
    else:
        gradient_row(out, cascade, frame, view, work, row, count)


@kernel
def whole_map(out: U8, cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, map_kind: int) -> None:
    """A view's whole map, from which training cuts its windows."""
    begin_map(cascade, frame, view, work, map_kind)
    for row in range(view[VIEW_ROWS]):
        map_row(out[row * cascade.planes * band_pitch(cascade, view) :], cascade, frame, view, work, row, map_kind)
