"""Face preprocessing after Rowley, Baluja and Kanade: resize, subtract the best plane, equalise the histogram."""

import numpy as np

from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.rows import copy_row, mid_ranks, plane_moments, subtract_plane
from sparsight.runtime.vectors.subset import I32, U8, U16, quotient
from sparsight.runtime.windows.kernels.resize import resize

SIDE = 20
AREA = SIDE * SIDE
# Coordinates in half pixels from the centre. They are orthogonal to each other and to a constant, so each
# least-squares coefficient is one sum over its norm.
PLANE_X = np.tile(np.arange(1 - SIDE, SIDE, 2, dtype=np.int8), SIDE)
PLANE_Y = np.repeat(np.arange(1 - SIDE, SIDE, 2, dtype=np.int8), SIDE)
PLANE_NORM = int((PLANE_X.astype(int) ** 2).sum())
RANK_SCALE = 128 * 65536 // (2 * AREA)  # maps ranks onto 0..127


@inlined
def correct_lighting(out: U8, window: U8, plane: I32) -> None:
    """Subtract the least-squares plane, and centre the rest on 128."""
    plane_moments(plane, window, PLANE_X, PLANE_Y, AREA)
    plane[0] = quotient(64 * plane[0], AREA) - 64 * 128 + 32
    plane[1] = quotient(64 * plane[1], PLANE_NORM)
    plane[2] = quotient(64 * plane[2], PLANE_NORM)
    subtract_plane(out, window, PLANE_X, PLANE_Y, AREA, plane)


@inlined
def equalise(out: U8, window: U8, histogram: U16, ranks: U8) -> None:
    """Replace each pixel by its rank, from 0 to 127. Equal pixels share their middle rank."""
    for level in range(256):
        histogram[level] = 0
    # One pixel from each quarter in turn: neighbours often share a bin, and would wait on each other's stores.
    for index in range(AREA >> 2):
        histogram[window[index]] += 1
        histogram[window[index + (AREA >> 2)]] += 1
        histogram[window[index + 2 * (AREA >> 2)]] += 1
        histogram[window[index + 3 * (AREA >> 2)]] += 1
    mid_ranks(ranks, histogram, RANK_SCALE)
    for index in range(0, AREA, 4):
        out[index] = ranks[window[index]]
        out[index + 1] = ranks[window[index + 1]]
        out[index + 2] = ranks[window[index + 2]]
        out[index + 3] = ranks[window[index + 3]]


@kernel
def face_features(
    out: U8, region: U8, stride: int, step: int, width: int, height: int, pixels: U8, counts: U16, sums: I32
) -> None:
    """AREA features of 7 bits from a region of any size."""
    if width == SIDE and height == SIDE and step == 1:
        for y in range(SIDE):
            copy_row(out[y * SIDE :], region[y * stride :], SIDE)
    else:
        resize(out, SIDE, region, stride, step, width, height, pixels, counts)
    correct_lighting(pixels, out, sums)
    equalise(out, pixels, counts, pixels[AREA:])
