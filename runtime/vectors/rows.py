"""Row primitives for pixels. These definitions are the reference for the SIMD bodies in the exported C."""

from typing import Any

import numpy as np

from sparsight.runtime.jit import inlined, portable, vectorised
from sparsight.runtime.vectors.lanes import convert, fill, load, store
from sparsight.runtime.vectors.subset import I8, I32, U8, U16, i32

ORIENTATIONS = 4
STRIP = 32  # columns that a kernel works on at a time, which bounds its scratch


@inlined
def copy_row(out: U8, source: U8, count: int) -> None:
    """Copy `count` bytes between rows that do not overlap."""
    for index in range(count):
        out[index] = source[index]


@inlined
def widened(pixels: U8, start: int) -> Any:
    """For numba's bodies: 16 pixels as lanes of 16 bits."""
    return convert(load(pixels, start, 16), np.int16)


def _blend_rows(out: U8, rows: U8, stride: int, step: int, count: int, weights: U16, taps: int) -> None:
    if count < 16 or step != 1:
        _blend_any_rows(out, rows, stride, step, count, weights, taps)
        return
    for x in range(0, count, 32):  # two groups at a time, which overlap at the end of a row
        left, right = min(x, count - 16), min(x + 16, count - 16)
        first = second = convert(fill(128, 16), np.int16)
        for tap in range(taps):
            first += widened(rows, tap * stride + left) * weights[tap]
            second += widened(rows, tap * stride + right) * weights[tap]
        store(out, left, convert(first >> 8, np.uint8))
        store(out, right, convert(second >> 8, np.uint8))


@vectorised(_blend_rows)
def blend_rows(out: U8, rows: U8, stride: int, step: int, count: int, weights: U16, taps: int) -> None:
    """Weighted mean of `taps` rows of `count` pixels. The weights sum to 256, so sums fit 16 bits."""
    for x in range(count):
        total = 128
        for tap in range(taps):
            total += i32(weights[tap]) * i32(rows[tap * stride + x * step])
        out[x] = total >> 8


_blend_any_rows = portable(blend_rows)


@inlined
def transpose(out: U8, out_stride: int, source: U8, stride: int, width: int, height: int) -> None:
    """Turn the columns of `source` into the rows of `out`."""
    for x in range(width):
        for y in range(height):
            out[x * out_stride + y] = source[y * stride + x]


@inlined
def plane_moments(moments: I32, pixels: U8, xs: I8, ys: I8, count: int) -> None:
    """Sums of p, x p and y p. `count` is a multiple of 16, and coordinates lie within +-63."""
    total = 0
    along_x = 0
    along_y = 0
    for index in range(count):
        pixel = i32(pixels[index])
        total = i32(total + pixel)
        along_x = i32(along_x + pixel * xs[index])
        along_y = i32(along_y + pixel * ys[index])
    moments[0] = total
    moments[1] = along_x
    moments[2] = along_y


@inlined
def subtract_plane(out: U8, pixels: U8, xs: I8, ys: I8, count: int, plane: I32) -> None:
    """Subtract (plane[0] + plane[1] x + plane[2] y) / 64, which fits 16 bits. `count` is a multiple of 16."""
    level = plane[0]
    slope_x = plane[1]
    slope_y = plane[2]
    for index in range(count):
        light = i32(level + slope_x * xs[index] + slope_y * ys[index]) >> 6
        out[index] = min(max(i32(i32(pixels[index]) - light), i32(0)), i32(255))


@inlined
def mid_ranks(ranks: U8, histogram: U16, scale: int) -> None:
    """For each of 256 levels, twice its middle rank times scale / 65536. Twice the pixel count fits 16 bits."""
    below = 0
    for level in range(256):
        here = i32(histogram[level])
        ranks[level] = ((2 * below + here) * scale) >> 16
        below += here


@inlined
def _edge_sums(above: U8, stride: int, height: int, threshold: int, polar: int) -> Any:
    flat = falling_sum = upright = rising_sum = convert(fill(0, 16), np.int16)
    flat_dark = falling_dark = upright_dark = rising_dark = flat
    for y in range(height):
        top, middle, bottom = y * stride, (y + 1) * stride, (y + 2) * stride
        falling, rising = (
            widened(above, bottom + 2) - widened(above, top),
            widened(above, top + 2) - widened(above, bottom),
        )
        dx = falling + rising + ((widened(above, middle + 2) - widened(above, middle)) << 1)
        dy = falling - rising + ((widened(above, bottom + 1) - widened(above, top + 1)) << 1)
        across, down = max(dx, 0 - dx) >> 2, max(dy, 0 - dy) >> 2
        major, minor = max(across, down), min(across, down)
        energy = max(major + ((minor * 5) >> 5), (major * 27 + minor * 18) >> 5)
        energy = energy & (energy > threshold)
        slanted = energy & ((minor << 7) > major * 53)
        rises, stands = slanted & ((dx ^ dy) >> 15), (energy - slanted) & (down > across)
        lies, falls = energy - slanted - stands, slanted - rises
        flat, falling_sum, upright, rising_sum = flat + lies, falling_sum + falls, upright + stands, rising_sum + rises
        if polar:
            flat_dark, falling_dark = flat_dark + (lies & (dx >> 15)), falling_dark + (falls & (dy >> 15))
            upright_dark, rising_dark = upright_dark + (stands & (dy >> 15)), rising_dark + (rises & (dy >> 15))
    return flat, falling_sum, upright, rising_sum, flat_dark, falling_dark, upright_dark, rising_dark


def _add_edges(
    sums: I32, above: U8, stride: int, step: int, count: int, height: int, threshold: int, polar: int
) -> None:
    if count < 16 or step != 1:
        _add_any_edges(sums, above, stride, step, count, height, threshold, polar)
        return
    for x in range(0, count, 16):
        left = min(x, count - 16)
        for start in range(0, max(height, 1), 64):  # 16-bit sums hold 64 rows of energy
            totals = _edge_sums(above[start * stride + left :], stride, min(height - start, 64), threshold, polar)
            for orientation in range(2 * ORIENTATIONS):
                if polar or orientation < ORIENTATIONS:
                    place, total = orientation * STRIP + left, convert(totals[orientation], np.int32)
                    store(sums, place, total + load(sums, place, 16) if start else total)


@vectorised(_add_edges)
def add_edges(
    sums: I32, above: U8, stride: int, step: int, count: int, height: int, threshold: int, polar: int
) -> None:
    """Edge energy of `count` columns over `height` rows, into a row of STRIP sums for each orientation.

    `above` is the top left neighbour of the first pixel. Gradients are Sobel / 4. The energy is within 2% of their
    length, plus rounding, and counts only above `threshold`. Angles go to the nearest of 0, 45, 90 and 135 degrees.
    With `polar`, four more rows hold the part of each that darkens downwards; at 0 degrees, to the right.
    """
    for index in range((ORIENTATIONS * STRIP) << polar):
        sums[index] = 0
    for y in range(height):
        top = above[y * stride :]
        middle = top[stride:]
        bottom = middle[stride:]
        for x in range(count):
            left = x * step
            right = left + 2 * step
            falling = i32(bottom[right]) - i32(top[left])
            rising = i32(top[right]) - i32(bottom[left])
            dx = falling + rising + 2 * (i32(middle[right]) - i32(middle[left]))
            dy = falling - rising + 2 * (i32(bottom[left + step]) - i32(top[left + step]))
            across = abs(dx) >> 2
            down = abs(dy) >> 2
            major = max(across, down)
            minor = min(across, down)
            energy = max(major + ((5 * minor) >> 5), (27 * major + 18 * minor) >> 5)
            if energy > threshold:
                diagonal = 128 * minor > 53 * major  # tan(22.5 degrees) is 53 / 128
                orientation = (3 if (dx ^ dy) < 0 else 1) if diagonal else (2 if down > across else 0)
                sums[orientation * STRIP + x] += energy
                if polar == 1 and (dx if orientation == 0 else dy) < 0:
                    sums[(ORIENTATIONS + orientation) * STRIP + x] += energy


_add_any_edges = portable(add_edges)
