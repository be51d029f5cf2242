"""All of a convolutional detector but its network."""

import functools
import math
from typing import Annotated, Literal

import msgspec

from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.models.base import Card, Fraction

SUBPIXELS = 16  # box units in a pixel
LOGIT_ONE = 16  # a class's byte, less 128, is its logit times this
LEAST_LOGIT = -72  # a cell below this gives no box: a score of 0.011
SCALE_ONE = 4096
OVERLAP_ONE = 256

_Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_FRAME_SIDE)]


class ConvCard(Card, frozen=True, kw_only=True):
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    thresholds: tuple[Fraction, ...]  # the least score of each class
    hardware: Literal["connections", "nodes"] = "connections"
    overlap: Annotated[float, msgspec.Meta(ge=0.1, le=0.95)] = 0.45  # a box suppresses those with a greater IoU
    frame: tuple[_Side, _Side] = (640, 480)  # the usual width and height, and the greatest that exported C takes
    scale: Annotated[float, msgspec.Meta(ge=1 / 64, le=2)] = 1.0
    fit: Annotated[int, msgspec.Meta(ge=16, le=4096)] | None = None  # in place of `scale`: the longer side, scaled
    smallest: Annotated[int, msgspec.Meta(ge=2, le=1024)] = 10  # the heights that it was trained for, in scaled pixels
    largest: Annotated[int, msgspec.Meta(ge=16, le=MAX_FRAME_SIDE)] = 400
    min_size: Annotated[int, msgspec.Meta(ge=0, le=MAX_FRAME_SIDE)] = 0  # the default least height, in frame pixels
    limits: str = ""  # where it fails

    def scaling(self, width: int, height: int, min_size: int) -> tuple[int, int]:
        """The first pass's scale, as a numerator and a denominator."""
        above, below = (self.fit, max(width, height)) if self.fit else (round(self.scale * SCALE_ONE), SCALE_ONE)
        if max(width, height) * above > MAX_FRAME_SIDE * below:
            above, below = MAX_FRAME_SIDE, max(width, height)
        return (2 * self.smallest, min_size) if 2 * self.smallest * below < above * min_size else (above, below)


def score_of(logit: int) -> float:
    return 1 / (1 + math.exp(-logit / LOGIT_ONE))


@functools.lru_cache(maxsize=1024)
def least_logit(threshold: float) -> int:
    """The least that reaches a score. 128 is out of a byte's reach."""
    return next((logit for logit in range(LEAST_LOGIT, 128) if score_of(logit) >= threshold), 128)
