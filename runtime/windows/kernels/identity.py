"""The pixels of a face, for telling people apart."""

import numpy as np

from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.map_rows import BOX, find_deviations, slide_sums, standardise
from sparsight.runtime.vectors.rows import copy_row
from sparsight.runtime.vectors.subset import U8, U16, i32
from sparsight.runtime.windows.kernels.resize import resize

PLANE = 32
PITCH = 48  # a row with 8 repeated pixels on each side
PIXELS_LENGTH = (3 * PITCH + 1) * PITCH
SUMS_LENGTH = (PITCH + 1) * PITCH
# The logarithm turns light, a factor, into an offset that the local mean removes.
LOG_LEVELS = np.rint(255 * np.log1p(np.arange(256) / 2) / np.log1p(127.5)).astype(np.uint8)
# A rougher one that SIMD gets without a table: the top bits of the pixel plus 2 as a float, 32 steps to an octave.
OCTAVE_LEVELS = (np.arange(2, 258, dtype=np.float32).view(np.int32) >> 18).astype(np.uint8)
RAW_PIXELS, LOCAL_CONTRAST, SLOPES = 0, 1, 2
SLOPE_GAIN, SLOPE_LIMIT = 3, 21


@inlined
def pad_logarithms(padded: U8, window: U8) -> None:
    for y in range(PLANE):
        row = padded[(y + 8) * PITCH :]
        source = window[y * PLANE :]
        for x in range(0, PLANE, 4):
            row[x + 8] = LOG_LEVELS[source[x]]
            row[x + 9] = LOG_LEVELS[source[x + 1]]
            row[x + 10] = LOG_LEVELS[source[x + 2]]
            row[x + 11] = LOG_LEVELS[source[x + 3]]
        first = i32(row[8])
        last = i32(row[PLANE + 7])
        for x in range(8):
            row[x] = first
        for x in range(8):
            row[PLANE + 8 + x] = last
    for y in range(8):
        copy_row(padded[y * PITCH :], padded[8 * PITCH :], PITCH)
        copy_row(padded[(PLANE + 8 + y) * PITCH :], padded[(PLANE + 7) * PITCH :], PITCH)


@inlined
def column_sums(sums: U16, plane: U8, zeros: U8, rows: int) -> None:
    """Row y of `sums` adds rows y to y + 8 of the plane."""
    for x in range(PITCH):
        sums[x] = 0
    for y in range(BOX):
        slide_sums(sums, plane[y * PITCH :], zeros, PITCH)
    for y in range(1, rows - BOX + 1):
        row = sums[y * PITCH :]
        above = sums[(y - 1) * PITCH :]
        for x in range(PITCH):
            row[x] = above[x]
        slide_sums(row, plane[(y + BOX - 1) * PITCH :], plane[(y - 1) * PITCH :], PITCH)


@inlined
def octave_row(out: U8, pixels: U8) -> None:
    """The logarithms of PLANE pixels."""
    for x in range(PLANE):
        out[x] = OCTAVE_LEVELS[pixels[x]]


@inlined
def slopes(out: U8, levels: U8) -> None:
    """Each level's rise to the one below it. Shadows from side light have upright borders, and leave these alone."""
    for index in range((PLANE - 1) * PLANE):
        rise = i32(levels[index + PLANE]) - i32(levels[index])
        out[index] = 64 + SLOPE_GAIN * min(max(rise, -SLOPE_LIMIT), SLOPE_LIMIT)
    for index in range((PLANE - 1) * PLANE, PLANE * PLANE):
        out[index] = 64


@kernel
def identity_features(
    out: U8, region: U8, stride: int, step: int, width: int, height: int, form: int, pixels: U8, counts: U16
) -> None:
    """PLANE x PLANE features of 7 bits: the pixels, or their logarithms' local contrast or slopes."""
    exact = width == PLANE and height == PLANE and step == 1
    if not exact:
        resize(out, PLANE, region, stride, step, width, height, pixels, counts)
    if form == SLOPES:
        for y in range(PLANE):
            if exact:
                octave_row(pixels[y * PLANE :], region[y * stride :])
            else:
                octave_row(pixels[y * PLANE :], out[y * PLANE :])
        slopes(out, pixels)
        return
    if exact:
        for y in range(PLANE):
            copy_row(out[y * PLANE :], region[y * stride :], PLANE)
    if form == RAW_PIXELS:
        for index in range(PLANE * PLANE):
            out[index] = i32(out[index]) >> 1
        return
    # Whole planes at a time: a row that is read at odd offsets just after it was written would stall the CPU.
    padded = pixels[PITCH:]
    deviations = padded[PITCH * PITCH :]
    means = deviations[PITCH * PITCH :]
    for index in range(PITCH):
        pixels[index] = 0
    pad_logarithms(padded, out)
    column_sums(counts, padded, pixels, PITCH)
    find_deviations(means, deviations, padded[4 * PITCH + 4 :], counts, (PITCH - 8) * PITCH)
    column_sums(counts, deviations, pixels, PITCH - 8)
    for y in range(PLANE):
        centre = (y + 4) * PITCH + 4
        standardise(out[y * PLANE :], padded[centre + 4 * PITCH + 4 :], means[centre:], counts[y * PITCH :], PLANE)
