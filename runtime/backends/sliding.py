"""Scanning a frame with a classifier of crops. It is far slower than a cascade, and needs no further training."""

import cv2
import numpy as np

from sparsight.runtime.backends.base import Backend
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.cascade import LEAST_CAPACITY
from sparsight.runtime.windows.kernels.hits import hit_capacity
from sparsight.runtime.windows.kernels.scan import MAX_HIT_SCORE
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import Found, Limits, best_hits, grouped

LEVEL_RATIO = 1.2
STEPS_PER_WINDOW = 10
JOINING, SWALLOWING = 6, 5
MAX_ENLARGEMENT = 4
TYPICAL_HIT = 512
EVIDENCE_AT_HALF = TYPICAL_HIT


def window_grid(shape: tuple[int, ...], side: int) -> I32:
    corners = np.mgrid[
        : max(shape[0] - side + 1, 0) : side // STEPS_PER_WINDOW,
        : max(shape[1] - side + 1, 0) : side // STEPS_PER_WINDOW,
    ]
    xy = corners[::-1].reshape(2, -1).T
    return np.ascontiguousarray(np.hstack([xy, np.full_like(xy, side)]), np.int32)


class SlidingScanner:
    def __init__(self, model: Model, backend: Backend) -> None:
        require(
            model.network.outputs == 1,
            "this model tells several classes apart, so it cannot detect; use `sparsight classify`",
        )
        self._floor, typical = model.card.scan_logits
        self._gain = TYPICAL_HIT / max(typical - self._floor, 1e-3)
        self._side, self._backend = model.card.features.window, backend

    def scan(self, frame: U8, limits: Limits) -> Found:
        hits, judged = [np.empty((0, HIT_LENGTH))], 0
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
                    np.floor((self._backend.logits(level, regions)[:, 0] - self._floor) * self._gain) + 1, MAX_HIT_SCORE
                )
                boxes = regions[evidence > 0] * np.tile(np.divide(strip.shape[::-1], shape), 2) + [0, top, 0, 0]
                hits.append(np.column_stack([evidence[evidence > 0], np.rint(boxes)]))
                judged += len(regions)
            size *= LEVEL_RATIO
        joined, capacity = (
            np.concatenate(hits).astype(np.int32),
            hit_capacity(frame.shape[1], frame.shape[0], 8 * LEAST_CAPACITY),
        )
        return Found(grouped(best_hits(joined, capacity), JOINING, SWALLOWING), len(joined) > capacity, (judged,))
