"""What a detector finds in one frame."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.vectors.subset import I32

Boxes = NDArray[np.float64]  # rows of x, y, width, height; (0, 0) is the corner of the first pixel


class Step(NamedTuple):
    """One step of a detection, such as a cascade's stage."""

    name: str
    share: float  # of the call's time
    judged: int = 0  # the regions that it saw, if it judges any


@dataclasses.dataclass(frozen=True)
class Detections:
    """Best first. Index it by a mask or a slice. A box may stick out of the frame by a few pixels."""

    xywh: Boxes
    score: NDArray[np.float64]
    track: NDArray[np.int64] | None = None  # ids, from a tracker
    truncated: bool = False  # the frame had more hits than the buffer holds, and only the best were grouped
    steps: tuple[Step, ...] = ()  # from a timed detector, where its back end can see inside
    class_id: NDArray[np.int64] = dataclasses.field(default=None, kw_only=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        if self.class_id is None:  # with one class it need not be given
            object.__setattr__(self, "class_id", np.zeros(len(self.score), np.int64))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: Any) -> "Detections":
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return dataclasses.replace(
            self,
            xywh=self.xywh[chosen],
            score=self.score[chosen],
            class_id=self.class_id[chosen],
            track=None if self.track is None else self.track[chosen],
        )

    def rows(self) -> list[list[float]]:
        """x, y, width, height and score, for JSON."""
        return [
            [*(round(value, 1) for value in box), round(score, 6)]
            for box, score in zip(self.xywh.tolist(), self.score.tolist(), strict=True)
        ]


def intersections(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """The area that each of `first` shares with each of `second`."""

    def along(axis: int) -> NDArray[np.float64]:
        ends = np.minimum.outer(first[:, axis] + first[:, axis + 2], second[:, axis] + second[:, axis + 2])
        return np.asarray(np.maximum(ends - np.maximum.outer(first[:, axis], second[:, axis]), 0))

    return along(0) * along(1)


def areas(boxes: Boxes) -> NDArray[np.float64]:
    return boxes[:, 2] * boxes[:, 3]


def ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    shared = intersections(first, second)
    return np.asarray(shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9))


def checked_boxes(boxes: ArrayLike) -> Boxes:
    """A copy of a user's box or boxes."""
    try:
        xywh = np.array(boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise SparsightError("boxes must be rows of four numbers: x, y, width, height") from error
    if xywh.size and (xywh.ndim > 2 or xywh.shape[-1:] != (4,)):
        raise SparsightError(f"boxes must be rows of x, y, width, height, but have shape {xywh.shape}")
    xywh = xywh.reshape(-1, 4)
    sound = np.isfinite(xywh).all() and xywh[:, 2:].min(initial=0) >= 0
    require(sound, "boxes must be finite, with no negative width or height")
    return xywh


def whole_pixels(boxes: Boxes, width: int, height: int) -> I32:
    """Checked boxes, rounded and cut to a frame. One that lies outside it has no width or no height."""
    edges = boxes.copy()
    edges[:, 2:] += edges[:, :2]
    regions = np.minimum(np.maximum(np.rint(edges), 0), (width, height, width, height)).astype(np.int32, order="C")
    regions[:, 2:] -= regions[:, :2]
    return regions


def clipped_regions(boxes: ArrayLike, shape: tuple[int, ...]) -> tuple[I32, NDArray[np.bool_]]:
    """The boxes that reach into the frame, cut to it in whole pixels; and which ones those are."""
    regions = whole_pixels(checked_boxes(boxes), shape[1], shape[0])
    inside = np.logical_and(regions[:, 2], regions[:, 3])
    return regions[inside], inside
