"""Resizing a region to a square window, in integers.

Each output pixel is the mean of a box as wide as the scale, and at least one pixel wide. That is area averaging when
shrinking and bilinear interpolation when enlarging. Rows are blended first, and each pass rounds to 8 bits.
"""

from sparsight.runtime.jit import inlined
from sparsight.runtime.vectors.rows import STRIP, blend_rows, transpose
from sparsight.runtime.vectors.subset import U8, U16, i32, quotient
from sparsight.runtime.windows.kernels.scan_types import FRACTION_BITS, HALF, ONE

MAX_TAPS = 8
SLOPE_BITS = 24  # a box's whole width, times its slope, is at most 2^SLOPE_BITS
SAMPLES_PER_PIXEL = 6  # a larger region is read at every k-th pixel, which bounds both time and scratch


def resize_scratch(size: int) -> tuple[int, int]:
    """Lengths of the `pixels` and `taps` arrays of `resize`."""
    return size * (max(STRIP, size) + SAMPLES_PER_PIXEL * size), size * (MAX_TAPS + 1)


@inlined
def tap_count(half: int, length: int) -> int:
    """The pixels that a box can touch. `half` is half its width; positions are in fixed point."""
    return min(((2 * half + ONE - 1) >> FRACTION_BITS) + 1, length)


@inlined
def box_weights(weights: U16, centre: int, half: int, length: int, bits: int) -> int:
    """The weights of one box, which sum to 2^bits. Returns its first pixel. The end pixels repeat for ever."""
    count = tap_count(half, length)
    slope = quotient(1 << (SLOPE_BITS - 1), half)
    first = min(max((centre - half) >> FRACTION_BITS, 0), length - count)
    covered = 0
    for tap in range(1, count):
        reach = min(max((first + tap) * ONE - centre + half, 0), 2 * half)
        share = (reach * slope + (1 << (SLOPE_BITS - 1 - bits))) >> (SLOPE_BITS - bits)
        weights[tap - 1] = share - covered
        covered = share
    weights[count - 1] = (1 << bits) - covered
    return first


@inlined
def box_taps(taps: U16, length: int, size: int) -> int:
    """For each output: its first source pixel, then its weights. Returns the number of weights that each has."""
    half = max(quotient(length * HALF, size), HALF)
    for output in range(size):
        entry = taps[output * (MAX_TAPS + 1) :]
        entry[0] = box_weights(entry[1:], quotient((2 * output + 1) * length * HALF, size), half, length, FRACTION_BITS)
    return tap_count(half, length)


@inlined
def resize(
    window: U8, size: int, region: U8, stride: int, step: int, width: int, height: int, pixels: U8, taps: U16
) -> None:
    """Fill the `size` x `size` window from a region of any size."""
    skip_x = quotient(width - 1, SAMPLES_PER_PIXEL * size) + 1
    skip_y = quotient(height - 1, SAMPLES_PER_PIXEL * size) + 1
    columns = quotient(width - 1, skip_x) + 1
    rows = quotient(height - 1, skip_y) + 1
    origin = region[(((height - 1) - (rows - 1) * skip_y) >> 1) * stride :]
    margin = ((width - 1) - (columns - 1) * skip_x) >> 1
    turned = pixels[size * max(STRIP, size) :]

    count = box_taps(taps, rows, size)
    strip = min(STRIP, columns)
    for start in range(0, columns, STRIP):
        left = min(start, columns - strip)  # the last strip overlaps, so that it is a full one
        for y in range(size):
            entry = taps[y * (MAX_TAPS + 1) :]
            source = origin[i32(entry[0]) * skip_y * stride + (margin + left * skip_x) * step :]
            blend_rows(pixels[y * STRIP :], source, skip_y * stride, skip_x * step, strip, entry[1:], count)
        transpose(turned[left * size :], size, pixels, STRIP, strip, size)

    if columns != rows:
        count = box_taps(taps, columns, size)
    for x in range(size):
        entry = taps[x * (MAX_TAPS + 1) :]
        blend_rows(pixels[x * size :], turned[i32(entry[0]) * size :], size, 1, size, entry[1:], count)
    transpose(window, size, pixels, size, size, size)
