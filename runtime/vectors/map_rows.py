"""Row primitives that turn a frame into the maps that a cascade reads. Counts are multiples of 16."""

from typing import Any

import numpy as np

from sparsight.runtime.jit import inlined, vectorised
from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.vectors.lanes import convert, dot_bytes, fill, gather_words, load, load_words, store
from sparsight.runtime.vectors.rows import widened
from sparsight.runtime.vectors.subset import I8, U8, U16, i32, quotient

BOX = 9  # the side of the neighbourhood whose mean and contrast are removed
CONTRAST_GAIN = 21 * BOX * BOX  # three mean deviations fill the range of 7 bits
CONTRAST_FLOOR = 2 * BOX * BOX  # keeps noise in flat areas from becoming texture


def _resample_row(out: U8, line: U8, firsts: U16, shares: I8, count: int, runs: int) -> None:
    for x in range(0, count, 16):
        total = fill(32, 16)
        for run in range(runs):
            total += dot_bytes(
                gather_words(line, RUN * run, firsts[x:], 16), load_words(shares, RUN * (run * count + x), 16)
            )
        store(out, x, convert(total >> 6, np.uint8))


@vectorised(_resample_row)
def resample_row(out: U8, line: U8, firsts: U16, shares: I8, count: int, runs: int) -> None:
    """Each output is a mean of `runs` runs of pixels from its first.

    Its shares sum to 64, and are stored run by run.
    """
    for x in range(count):
        total = 32
        for run in range(runs):
            pixel = line[i32(firsts[x]) + RUN * run :]
            share = shares[RUN * (run * count + x) :]
            total += share[0] * i32(pixel[0]) + share[1] * i32(pixel[1])
            total += share[2] * i32(pixel[2]) + share[3] * i32(pixel[3])
        out[x] = total >> 6


def _slide_sums(sums: U16, entering: U8, leaving: U8, count: int) -> None:
    for x in range(0, count, 16):
        store(sums, x, widened(entering, x) - widened(leaving, x) + load(sums, x, 16))


@vectorised(_slide_sums)
def slide_sums(sums: U16, entering: U8, leaving: U8, count: int) -> None:
    """Move sums of columns down by one row."""
    for x in range(count):
        sums[x] = i32(sums[x]) + i32(entering[x]) - i32(leaving[x])


@inlined
def _box_sums(sums: U16, x: int) -> Any:
    total = load(sums, x, 16)
    for column in range(1, BOX):
        total += load(sums, x + column, 16)
    return total


@inlined
def box_start(sums: U16) -> int:
    """All but the last of the first BOX sums of columns. Each step along a row adds one and drops one."""
    total = 0
    for column in range(BOX - 1):
        total += i32(sums[column])
    return total


def _find_deviations(means: U8, deviations: U8, pixels: U8, sums: U16, count: int) -> None:
    for x in range(0, count, 16):
        mean = convert((convert(_box_sums(sums, x) + 40, np.int32) * 809) >> 16, np.int16)
        pixel = widened(pixels, x)
        store(means, x, convert(mean, np.uint8))
        store(deviations, x, convert(max(pixel - mean, mean - pixel), np.uint8))


@vectorised(_find_deviations)
def find_deviations(means: U8, deviations: U8, pixels: U8, sums: U16, count: int) -> None:
    """The mean of the box around each pixel, and the pixel's distance from it."""
    total = box_start(sums) + 40
    for x in range(count):
        total += i32(sums[x + BOX - 1])
        mean = (total * 809) >> 16  # 809 / 65536 is 1 / 81
        means[x] = mean
        deviations[x] = abs(i32(pixels[x]) - mean)
        total -= i32(sums[x])


def _standardise(out: U8, pixels: U8, means: U8, sums: U16, count: int) -> None:
    # Operands are below 2^24, so a float division that is cut to an integer equals the integer division.
    for x in range(0, count, 16):
        rest = convert(widened(pixels, x) - widened(means, x), np.float32) * CONTRAST_GAIN
        contrast = convert(rest / convert(_box_sums(sums, x) + CONTRAST_FLOOR, np.float32), np.int32)
        store(out, x, convert(min(max(contrast, -63), 63) + 64, np.uint8))


@vectorised(_standardise)
def standardise(out: U8, pixels: U8, means: U8, sums: U16, count: int) -> None:
    """Each pixel less its mean, over the mean deviation in its box, centred on 64."""
    total = box_start(sums) + CONTRAST_FLOOR
    for x in range(count):
        total += i32(sums[x + BOX - 1])
        out[x] = min(max(quotient((i32(pixels[x]) - i32(means[x])) * CONTRAST_GAIN, total), -63), 63) + 64
        total -= i32(sums[x])
