"""The pixels of a face, for telling people apart."""

import numpy as np

from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.kernels.map_rows import find_deviations, slide_sums, standardise
from sparsight.runtime.kernels.resize import resize
from sparsight.runtime.kernels.rows import copy_row
from sparsight.runtime.kernels.subset import U8, U16, i32

PLANE = 32
PITCH = 48  # a row with 8 repeated pixels on each side
PIXELS_LENGTH = 3 * PITCH * (PITCH + 1)
COLUMN_SUMS = 2 * (PITCH + 16)
# The logarithm turns light, a factor, into an offset that the local mean removes.
LOG_LEVELS = np.rint(255 * np.log1p(np.arange(256) / 2) / np.log1p(127.5)).astype(np.uint8)


@inlined
def pad_logarithms(padded: U8, window: U8) -> None:
    for y in range(PLANE):
        row = padded[(y + 8) * PITCH :]
        source = window[y * PLANE :]
        for x in range(PLANE):
            row[x + 8] = LOG_LEVELS[source[x]]
        for x in range(8):
            row[x] = row[8]
            row[PLANE + 8 + x] = row[PLANE + 7]
    for y in range(8):
        copy_row(padded[y * PITCH :], padded[8 * PITCH :], PITCH)
        copy_row(padded[(PLANE + 8 + y) * PITCH :], padded[(PLANE + 7) * PITCH :], PITCH)


@kernel
def identity_features(
    out: U8, region: U8, stride: int, step: int, width: int, height: int, local: int, pixels: U8, counts: U16
) -> None:
    """PLANE x PLANE features of 7 bits: the pixels, or with `local` their logarithms without local mean and contrast."""
    if width == PLANE and height == PLANE and step == 1:
        for y in range(PLANE):
            copy_row(out[y * PLANE :], region[y * stride :], PLANE)
    else:
        resize(out, PLANE, region, stride, step, width, height, pixels, counts)
    if local == 0:
        for index in range(PLANE * PLANE):
            out[index] = i32(out[index]) >> 1
        return
    # A first row of zeros is what leaves a box until the box is full.
    padded = pixels[PITCH:]
    deviations = padded[PITCH * (PITCH + 1) :]
    means = deviations[PITCH * (PITCH + 1) :]
    for index in range(PITCH):
        pixels[index] = 0
    for index in range(COLUMN_SUMS):
        counts[index] = 0
    pad_logarithms(padded, out)
    deviation_sums = counts[PITCH + 16 :]
    for y in range(PITCH):
        slide_sums(counts, padded[y * PITCH :], pixels[max(y - 8, 0) * PITCH :], PITCH)
        if y >= 8:
            find_deviations(means[y * PITCH :], deviations[y * PITCH :], padded[(y - 4) * PITCH + 4 :], counts, PITCH)
            slide_sums(
                deviation_sums, deviations[y * PITCH :], pixels[(PITCH + y - 7) * PITCH if y > 16 else 0 :], PITCH
            )
        if y >= 16:
            standardise(
                out[(y - 16) * PLANE :],
                padded[(y - 8) * PITCH + 8 :],
                means[(y - 4) * PITCH + 4 :],
                deviation_sums,
                PLANE,
            )
