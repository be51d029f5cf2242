"""What a detector finds in one frame."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]  # rows of x, y, width, height; (0, 0) is the corner of the first pixel


@dataclasses.dataclass(frozen=True)
class Detections:
    """Best first. Index it by a mask or a slice. A box may stick out of the frame by a few pixels."""

    xywh: Boxes
    score: NDArray[np.float64]
    track: NDArray[np.int64] | None = None  # ids, from a tracker
    truncated: bool = False  # the frame had more hits than the buffer holds, and only the best were grouped
    judged: tuple[int, ...] = ()  # the windows that each stage saw, where the back end counts them
    shares: tuple[float, ...] = ()  # of the time: each stage's, then the features'; where the back end times them

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: Any) -> "Detections":
        chosen = np.atleast_1d(np.arange(len(self))[index])
        return dataclasses.replace(
            self,
            xywh=self.xywh[chosen],
            score=self.score[chosen],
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
