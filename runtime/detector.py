"""Detecting with any family on any back end. Arguments are checked here, once, so that scanners need no checks."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.detections import Detections, checked_boxes, whole_pixels
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE, Frame, as_frame
from sparsight.runtime.media.images import MAX_SIDE
from sparsight.runtime.models.base import Model

Threshold = float | Sequence[float] | NDArray[Any] | Mapping[str, float]  # for all classes, for each, or by name


class Classified(NamedTuple):
    label: str
    score: float  # the object's, or with several classes the winner's


class BaseDetector:
    def __init__(self, model: Model, scanner: Scanner, timed: bool = False) -> None:
        self.model = model
        self.classes = model.classes
        self.thresholds = model.thresholds
        self._scanner = scanner
        self._usual = Query(self.thresholds, timed=timed)

    @property
    def label(self) -> str:
        """The class of a detector that has one."""
        return ", ".join(self.classes)

    @property
    def threshold(self) -> float:
        """The least of `thresholds`."""
        return min(self.thresholds)

    def class_thresholds(self, threshold: Threshold | None) -> tuple[float, ...]:
        """One for each class. A class that is not named keeps its default."""
        if threshold is None:
            return self.thresholds
        if isinstance(threshold, (float, int)) and 0 <= threshold <= 1:  # the usual case, kept quick
            return (float(threshold),) * len(self.classes)
        if isinstance(threshold, Mapping):
            unknown = [name for name in threshold if name not in self.classes]
            require(not unknown, f"this model has no class {', '.join(map(repr, unknown))}; it finds {self.label}")
            threshold = [threshold.get(*pair) for pair in zip(self.classes, self.thresholds, strict=True)]
        given = np.ravel(threshold).tolist()
        require(
            all(isinstance(one, numbers.Real) and 0 <= float(one) <= 1 for one in given),
            f"the threshold must be from 0 to 1, but is {threshold}",
        )
        require(len(given) in (1, len(self.classes)), f"give one threshold, or one for each of {self.label}")
        return tuple(map(float, given * (len(self.classes) // len(given))))

    def _limited(
        self, query: Query, frame: Frame, min_size: int | None, max_size: int | None, band: tuple[float, float] | None
    ) -> Query:
        least, usual = self.model.min_sizes(frame.width, frame.height)
        smallest = usual if min_size is None else min_size
        require(
            least <= smallest <= MAX_SIDE,
            f"the least size must be from {least} to {MAX_SIDE} pixels, but is {smallest}",
        )
        require(
            max_size is None or max_size >= smallest, f"the greatest size, {max_size}, is below the least, {smallest}"
        )
        require(
            band is None or (len(band) == 2 and 0 <= band[0] <= band[1] <= 1),
            f"a band is two shares of the frame's height, from the top down, but is {band}",
        )
        return Query(
            query.thresholds,
            None if min_size is None else int(min(min_size, MAX_FRAME_SIDE)),
            None if max_size is None else int(min(max_size, MAX_FRAME_SIDE)),
            None if band is None else (round(band[0] * frame.height), round(band[1] * frame.height)),
            query.timed,
        )

    def detect(
        self,
        image: NDArray[Any],
        threshold: Threshold | None = None,
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        band: tuple[float, float] | None = None,
        mask: NDArray[Any] | None = None,
        format: str | None = None,
    ) -> Detections:
        """Objects in a grey or BGR image, or in a camera's `format`. A threshold of 0 gives every candidate.

        Sizes are heights in pixels. Objects touch `band`, a range of the frame's height such as (0.45, 0.6) around the
        horizon. Their centres lie where `mask`, an array of the image's size, is not zero.
        """
        frame = as_frame(image, format, self.model.formats)
        query = self._usual if threshold is None else Query(self.class_thresholds(threshold), timed=self._usual.timed)
        if min_size is not None or max_size is not None or band is not None:
            query = self._limited(query, frame, min_size, max_size, band)
        if not frame.pixels.size:
            return Detections(np.empty((0, 4)), np.empty(0))
        found = self._scanner.detect(frame, query)
        return found if mask is None else _masked(found, np.asarray(mask), frame)

    def refine(self, image: NDArray[Any], boxes: ArrayLike, *, format: str | None = None) -> Detections:
        """For each box, in order, the best object near it. Where there is none, the box stays and scores 0."""
        frame = as_frame(image, format, self.model.formats)
        xywh = checked_boxes(boxes)
        regions = whole_pixels(xywh, frame.width, frame.height)
        inside = np.logical_and(regions[:, 2], regions[:, 3]).nonzero()[0]
        refined = Detections(xywh, np.zeros(len(xywh)))
        if len(inside):
            found = self._scanner.refine(frame, xywh[inside])
            refined.score[inside] = found.score
            refined.class_id[inside] = found.class_id
            xywh[inside] = np.where(found.score[:, None] > 0, found.xywh, xywh[inside])
        return refined

    def score(self, image: NDArray[Any], boxes: ArrayLike, *, format: str | None = None) -> NDArray[np.float64]:
        """A score from 0 to 1 for each box (x, y, width, height) from your own first stage."""
        return self.refine(image, boxes, format=format).score

    def classify(self, image: NDArray[Any]) -> Classified:
        """The whole image as one region."""
        found = self.refine(image, [0, 0, *np.shape(image)[1::-1]])
        index = found.class_id[0]
        score = float(found.score[0])
        return Classified(self.classes[index] if score >= self.thresholds[index] else "background", score)


def _masked(found: Detections, mask: NDArray[Any], frame: Frame) -> Detections:
    shape = frame.height, frame.width
    require(mask.shape == shape, f"the mask has shape {mask.shape}, but the frame has {shape}")
    centres = found.xywh[:, :2] + found.xywh[:, 2:] / 2
    x, y = np.clip(centres, 0, (frame.width - 1, frame.height - 1)).astype(int).T
    return found[mask[y, x] != 0]
