"""Scanning a frame with a classifier of crops. It is far slower than a cascade, and needs no further training."""

import cv2
import numpy as np

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.detections import Boxes, Detections, whole_pixels
from sparsight.runtime.errors import require
from sparsight.runtime.frames import Frame
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.cascade import MAX_HITS
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.kernels.scan import MAX_HIT_SCORE
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH
from sparsight.runtime.windows.scanning import Found, Limits, best_hits, grouped
from sparsight.runtime.windows.scorers import NumbaScorer, Scorer

LEVEL_RATIO = 1.2
STEPS_PER_WINDOW = 10
MERGE_OVERLAP = 6  # see `group_hits`
SUPPRESS_OVERLAP = 5
MAX_ENLARGEMENT = 4
TYPICAL_HIT = 512  # its evidence, which scores a half


def window_grid(shape: tuple[int, ...], side: int) -> I32:
    corners = np.mgrid[
        : max(shape[0] - side + 1, 0) : side // STEPS_PER_WINDOW,
        : max(shape[1] - side + 1, 0) : side // STEPS_PER_WINDOW,
    ]
    xy = corners[::-1].reshape(2, -1).T
    return np.ascontiguousarray(np.hstack([xy, np.full_like(xy, side)]), np.int32)


class SlidingScanner:
    def __init__(self, model: ClassifierModel, scorer: Scorer) -> None:
        require(
            model.network.outputs == 1,
            "this model tells several classes apart, so it cannot detect; use `sparsight classify`",
        )
        self._floor, typical = model.card.scan_logits
        self._gain = TYPICAL_HIT / max(typical - self._floor, 1e-3)
        self._side = model.card.features.window
        self._model = model
        self._scorer = scorer

    def detect(self, frame: Frame, query: Query) -> Detections:
        _, usual = self._model.min_sizes(frame.width, frame.height)
        return self.scan(frame.pixels, Limits.of(query, usual)).detections(TYPICAL_HIT, *query.thresholds)

    def refine(self, frame: Frame, boxes: Boxes) -> Detections:
        """A classifier scores each box as it is."""
        regions = whole_pixels(boxes, frame.width, frame.height)
        return Detections(boxes, logistic(self._scorer.logits(frame.pixels, regions)[:, 0].astype(np.float64)))

    def scan(self, frame: U8, limits: Limits) -> Found:
        hits = [np.empty((0, HIT_LENGTH))]
        size = max(limits.min_size, self._side / MAX_ENLARGEMENT)
        while size <= min(limits.max_size, *frame.shape):
            top, bottom = max(int(limits.band[0] - size), 0), int(limits.band[1] + size)
            strip = frame[top:bottom]
            shape = [round(length * self._side / size) for length in strip.shape[::-1]]
            if min(shape) >= self._side:
                level = np.asarray(
                    cv2.resize(strip, shape, interpolation=cv2.INTER_AREA if size > self._side else cv2.INTER_LINEAR),
                    np.uint8,
                )
                regions = window_grid(level.shape, self._side)
                evidence = np.minimum(
                    np.floor((self._scorer.logits(level, regions)[:, 0] - self._floor) * self._gain) + 1, MAX_HIT_SCORE
                )
                boxes = regions[evidence > 0] * np.tile(np.divide(strip.shape[::-1], shape), 2) + [0, top, 0, 0]
                hits.append(np.column_stack([evidence[evidence > 0], np.rint(boxes)]))
            size *= LEVEL_RATIO
        joined = np.concatenate(hits).astype(np.int32)
        boxes = grouped(best_hits(joined, MAX_HITS), MERGE_OVERLAP, SUPPRESS_OVERLAP)
        return Found(boxes, len(joined) > MAX_HITS)


def scorer(model: ClassifierModel) -> Scorer:
    return NumbaScorer(model)


def scanner(model: ClassifierModel, threads: int) -> Scanner:
    return SlidingScanner(model, scorer(model))
