"""Arithmetic in 32-bit integers, so that every processor tracks and counts alike."""

from sparsight.runtime.jit import internal
from sparsight.runtime.vectors.subset import quotient

FRACTION_BITS = 10
WHOLE = 1 << FRACTION_BITS  # scores, shares and gains are in 1/1024
SUBPIXELS = 16  # places and sizes are in 1/16 pixel
OCTAVE = 64  # logarithms are in 1/64 of a doubling


@internal
def clamped(value: int, least: int, most: int) -> int:
    return min(max(value, least), most)


@internal
def times_share(value: int, share: int) -> int:
    """value * share / WHOLE, rounded. Only the result need fit, if the share is under 2^20."""
    return (value >> FRACTION_BITS) * share + (((value & (WHOLE - 1)) * share + (WHOLE >> 1)) >> FRACTION_BITS)


@internal
def share_of(part: int, whole: int) -> int:
    """part * WHOLE / whole, for a part from 0. It is under 2^30."""
    while part >= WHOLE * WHOLE:
        part = part >> 1
        whole = whole >> 1
    share: int = quotient(part * WHOLE, max(whole, 1))
    return share


@internal
def square_root(value: int) -> int:
    """Rounded down."""
    root = 0
    bit = 1 << 14  # for values under 2^30
    while bit > 0:
        if (root + bit) * (root + bit) <= value:
            root += bit
        bit = bit >> 1
    return root


@internal
def octaves(share: int) -> int:
    """The logarithm to base 2 of a share from WHOLE up, straight between the powers of two."""
    whole_octaves = 0
    while share >= 2 * WHOLE:
        share = share >> 1
        whole_octaves += 1
    return whole_octaves * OCTAVE + (((share - WHOLE) * OCTAVE) >> FRACTION_BITS)
