"""Detecting and classifying on any back end. Arguments are checked here, once, so that kernels need no checks."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.backends.base import Backend
from sparsight.runtime.backends.sliding import EVIDENCE_AT_HALF, SlidingScanner
from sparsight.runtime.detections import Detections
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.images import MAX_SIDE, to_grey
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.cascade import DetectorModel, evidence_scores
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import MAX_FRAME_SIDE, Found, Limits

SLIDING_SHARE = 12  # by default a classifier seeks objects from this share of the frame's shorter side


def clipped_regions(boxes: ArrayLike, shape: tuple[int, ...]) -> tuple[I32, NDArray[np.bool_]]:
    """The boxes that reach into the frame, cut to it in whole pixels; and which ones those are."""
    try:
        xywh = np.asarray(boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise SparsightError("boxes must be rows of four numbers: x, y, width, height") from error
    require(
        xywh.size == 0 or (xywh.ndim <= 2 and xywh.shape[-1:] == (4,)),
        f"boxes must be rows of x, y, width, height, but have shape {xywh.shape}",
    )
    xywh = xywh.reshape(-1, 4)
    require(
        np.isfinite(xywh).all() and (xywh[:, 2:] >= 0).all(), "boxes must be finite, with no negative width or height"
    )
    starts, ends = (np.clip(np.rint(corner), 0, shape[1::-1]) for corner in (xywh[:, :2], xywh[:, :2] + xywh[:, 2:]))
    inside = np.asarray((ends > starts).all(axis=1))
    return np.ascontiguousarray(np.hstack([starts, ends - starts])[inside], np.int32), inside


class Classified(NamedTuple):
    label: str
    score: float  # the object's, or with several classes the winner's


class BaseClassifier:
    def __init__(self, model: Model, backend: Backend) -> None:
        self.model, self._backend = model, backend

    def logits(self, image: NDArray[Any], boxes: ArrayLike) -> NDArray[np.float32]:
        """A row for each box. Boxes are cut to the image; one wholly outside it gets minus infinity."""
        frame = to_grey(image)
        regions, inside = clipped_regions(boxes, frame.shape)
        logits = np.full((len(inside), self.model.network.outputs), -np.inf, np.float32)
        if len(regions):
            logits[inside] = self._backend.logits(frame, regions)
        return logits

    def score(self, image: NDArray[Any], boxes: ArrayLike) -> NDArray[np.float64]:
        return logistic(self.logits(image, boxes).max(axis=1).astype(np.float64))

    def classify(self, image: NDArray[Any]) -> Classified:
        """The whole image as one region."""
        frame = to_grey(image)
        require(frame.size, "the image is empty")
        labels, scores = self.model.decide(
            self._backend.logits(frame, np.array([[0, 0, *frame.shape[::-1]]], np.int32))
        )
        return Classified(self.model.card.labels[labels[0]], float(scores[0]))


class BaseDetector:
    def __init__(self, model: AnyModel, engine: Any) -> None:
        """`engine` is a `Backend` for a classifier, and a `Scanner` for a cascade."""
        self.model, self._engine = model, engine
        self._half = EVIDENCE_AT_HALF if isinstance(model, Model) else model.card.evidence_at_half
        self._scanner = SlidingScanner(model, self._engine) if isinstance(model, Model) else self._engine

    @property
    def label(self) -> str:
        return self.model.card.labels[-1] if isinstance(self.model, Model) else self.model.card.label

    @property
    def threshold(self) -> float:
        return 0.5 if isinstance(self.model, Model) else self.model.card.threshold

    def _frame(self, image: NDArray[Any]) -> U8:
        frame = to_grey(image)
        require(
            max(frame.shape) <= MAX_FRAME_SIDE,
            f"a frame is limited to {MAX_FRAME_SIDE} pixels a side, but got {frame.shape[1]}x{frame.shape[0]}",
        )
        return frame

    def _limits(
        self, frame: U8, min_size: int | None, max_size: int | None, band: tuple[float, float] | None
    ) -> Limits:
        if isinstance(self.model, Model):
            least, usual = 5, max(self.model.card.features.window // 2, 20, min(frame.shape) // SLIDING_SHARE)
        else:
            least, usual = -(-self.model.card.geometry.box[1] // 4), self.model.card.min_size
        min_size, least = usual if min_size is None else min_size, min(least, usual)
        require(
            least <= min_size <= MAX_SIDE,
            f"the least size must be from {least} to {MAX_SIDE} pixels, but is {min_size}",
        )
        require(
            max_size is None or max_size >= min_size, f"the greatest size, {max_size}, is below the least, {min_size}"
        )
        top, bottom = band or (0, 1)
        require(
            0 <= top <= bottom <= 1, f"a band is two shares of the frame's height, from the top down, but is {band}"
        )
        rows = round(top * frame.shape[0]), round(bottom * frame.shape[0])
        return Limits(int(min(min_size, MAX_FRAME_SIDE)), int(min(max_size or MAX_FRAME_SIDE, MAX_FRAME_SIDE)), rows)

    def detect(
        self,
        image: NDArray[Any],
        threshold: float | None = None,
        *,
        min_size: int | None = None,
        max_size: int | None = None,
        band: tuple[float, float] | None = None,
        mask: NDArray[Any] | None = None,
    ) -> Detections:
        """Objects in a grey or BGR image. A threshold of 0 gives every candidate.

        Sizes are heights in pixels. Objects touch `band`, a range of the frame's height such as (0.45, 0.6) around the
        horizon. Their centres lie where `mask`, an array of the image's size, is not zero.
        """
        threshold = self.threshold if threshold is None else threshold
        require(0 <= threshold <= 1, f"the threshold must be from 0 to 1, but is {threshold}")
        frame = self._frame(image)
        limits = self._limits(frame, min_size, max_size, band)
        if mask is not None:
            mask = np.asarray(mask)
            require(mask.shape == frame.shape, f"the mask has shape {mask.shape}, but the frame has {frame.shape}")
        found: Found = self._scanner.scan(frame, limits) if frame.size else Found(np.empty((0, 5), np.int32), False)
        scores, boxes = (
            evidence_scores(found.boxes[:, 0], self._half),
            found.boxes[:, 1:].astype(np.float64),
        )
        kept = scores >= threshold
        if mask is not None:
            x, y = np.clip(boxes[:, :2] + boxes[:, 2:] / 2, 0, np.subtract(frame.shape[::-1], 1)).astype(int).T
            kept &= mask[y, x] != 0
        shares = tuple(ticks / max(sum(found.ticks), 1) for ticks in found.ticks)
        return Detections(boxes[kept], scores[kept], None, found.overflowed, found.judged, shares)

    def refine(self, image: NDArray[Any], boxes: ArrayLike) -> Detections:
        """For each box, in order, the best object near it. Where there is none, the box stays and scores 0."""
        frame = self._frame(image)
        regions, inside = clipped_regions(boxes, frame.shape)
        xywh, scores = np.array(boxes, np.float64).reshape(-1, 4), np.zeros(len(inside))
        if not isinstance(self.model, DetectorModel):
            return Detections(xywh, BaseClassifier(self.model, self._engine).score(frame, boxes))
        if len(regions):
            found = self._engine.verify(frame, regions)
            scores[inside] = evidence_scores(found[:, 0], self._half)
            xywh[scores > 0] = found[found[:, 0] > 0, 1:]
        return Detections(xywh, scores)

    def classify(self, image: NDArray[Any]) -> Classified:
        """The whole image as one region."""
        score = float(self.score(image, [0, 0, *np.shape(image)[1::-1]])[0])
        return Classified(self.label if score >= self.threshold else "background", score)

    def score(self, image: NDArray[Any], boxes: ArrayLike) -> NDArray[np.float64]:
        """A score from 0 to 1 for each box (x, y, width, height) from your own first stage."""
        return self.refine(image, boxes).score
