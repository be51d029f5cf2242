"""Scoring a region from another first stage: the network runs on its surroundings alone."""

from sparsight.runtime.convolution.card import SUBPIXELS
from sparsight.runtime.convolution.kernels.boxes import overlaps
from sparsight.runtime.convolution.kernels.records import (
    BOX_BOTTOM,
    BOX_LEFT,
    BOX_LENGTH,
    BOX_RIGHT,
    BOX_TOP,
)
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32

REGION_OVERLAP = 77  # an IoU of 0.3, in 1 / OVERLAP_ONE


@merged
def least_height(height: int) -> int:
    """What to seek around a region of this height. It is then scaled to 4 times the network's `smallest`."""
    return height >> 1


@merged
def surround(crop: I32, region: I32, width: int, height: int) -> None:
    """Both are x, y, width and height. The crop adds the region's longer side all round, and splits no chroma."""
    margin = max(region[2], region[3])
    for axis in range(2):
        crop[axis] = max(region[axis] - margin, 0) & -2
        end = (region[axis] + region[2 + axis] + margin + 1) & -2
        crop[2 + axis] = min(end, height if axis == 1 else width) - crop[axis]


@merged
def best_match(boxes: I32, count: int, crop: I32, region: I32, wanted: I32) -> int:
    """The first of the crop's boxes that overlaps the region, moved into the frame; or -1. `wanted` is scratch."""
    for axis in range(2):
        wanted[BOX_LEFT + axis] = region[axis] * SUBPIXELS
        wanted[BOX_RIGHT + axis] = (region[axis] + region[2 + axis]) * SUBPIXELS
    for number in range(count):
        box = boxes[number * BOX_LENGTH :]
        box[BOX_LEFT] += crop[0] * SUBPIXELS
        box[BOX_RIGHT] += crop[0] * SUBPIXELS
        box[BOX_TOP] += crop[1] * SUBPIXELS
        box[BOX_BOTTOM] += crop[1] * SUBPIXELS
        if overlaps(box, wanted, REGION_OVERLAP) != 0:
            return number
    return -1
