"""Light tracking: confirm objects over frames, smooth their boxes, and keep their ids."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.detections import Boxes, Detections, areas, intersections, ious
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require

MATCH_IOU = 0.3
CONFIRMATIONS = 3  # sightings before a track is shown
PATIENCE, COASTING = 12, 3  # frames without a sighting: a track is kept for the first, and shown for the second
SUSTAIN = 0.4  # a track lives on with this share of the score that starts one
DOUBLE_SHARE, DOUBLE_ODDS = 0.4, 3  # a box that shares this much with one so many times surer is the same object
POSITION_GAIN, SIZE_GAIN, SPEED_GAIN = 0.7, 0.35, 0.15


@dataclasses.dataclass
class _Track:
    centre: NDArray[np.float64]
    size: NDArray[np.float64]
    score: float
    speed: NDArray[np.float64] = dataclasses.field(default_factory=lambda: np.zeros(2))
    id: int = 0
    seen: int = 1
    missed: int = 0

    def correct(self, box: Boxes, score: float) -> None:
        surprise = box[:2] + box[2:] / 2 - self.centre
        self.centre += POSITION_GAIN * surprise
        self.speed += SPEED_GAIN * surprise
        self.size += SIZE_GAIN * (box[2:] - self.size)
        self.score, self.seen, self.missed = (self.score + score) / 2, self.seen + 1, 0


def _boxes(tracks: list[_Track]) -> Boxes:
    return np.array([[*(track.centre - track.size / 2), *track.size] for track in tracks]).reshape(-1, 4)


def _doubles(found: Detections) -> NDArray[np.bool_]:
    odds, sizes = found.score / np.maximum(1 - found.score, 1e-9), areas(found.xywh)
    touching = intersections(found.xywh, found.xywh) > DOUBLE_SHARE * np.minimum.outer(sizes, sizes)
    return np.asarray((touching & (odds > DOUBLE_ODDS * odds[:, None])).any(axis=1))


class Tracker:
    """Follows one stream. With `every` above 1, it scans only every so many frames and checks its tracks in between."""

    def __init__(self, detector: BaseDetector, *, every: int = 1, threshold: float | None = None, **scan: Any) -> None:
        """`scan` has further arguments of `Detector.detect`."""
        require(every >= 1, f"a scan is needed every 1 or more frames, but got {every}")
        self.detector, self.threshold, self._every, self._scan = detector, threshold, every, scan
        self._tracks: list[_Track] = []
        self._ids, self._frames, self._shape = itertools.count(1), 0, (0, 0)

    def update(self, image: NDArray[Any]) -> Detections:
        """The confirmed tracks, after this frame."""
        if image.shape[:2] != self._shape:  # old boxes mean nothing at a new resolution
            self._tracks, self._frames, self._shape = [], 0, image.shape[:2]
        threshold = self.detector.threshold if self.threshold is None else self.threshold
        for track in self._tracks:
            track.centre += track.speed
            track.speed *= 0.7 if track.missed else 1
            track.missed += 1
        if self._frames % self._every == 0:
            found = self.detector.detect(image, SUSTAIN * threshold, **self._scan)
        else:
            found = self.detector.refine(image, _boxes(self._tracks))
            found = found[found.score > max(SUSTAIN * threshold, 0)]
        self._frames += 1
        self._assign(found, threshold)
        self._tracks = [track for track in self._tracks if track.missed <= (PATIENCE if track.id else 1)]
        for track in self._tracks:
            track.id = track.id or (next(self._ids) if track.seen >= CONFIRMATIONS else 0)
        shown = sorted(
            (track for track in self._tracks if track.id and track.missed <= COASTING), key=lambda track: -track.score
        )
        scores, ids = np.array([track.score for track in shown]), np.array([track.id for track in shown], np.int64)
        return dataclasses.replace(found, xywh=_boxes(shown), score=scores, track=ids)

    def _assign(self, found: Detections, threshold: float) -> None:
        """The oldest tracks choose first, so that a newcomer cannot take an id over."""
        overlaps = ious(_boxes(self._tracks), found.xywh)
        free = ~_doubles(found)
        for track, row in zip(self._tracks, overlaps, strict=True):
            usable = free & (row >= MATCH_IOU) & (found.score >= (0 if track.id else threshold * (1 + SUSTAIN) / 2))
            if usable.any():
                best = np.argmax(usable * row * found.score)
                track.correct(found.xywh[best], float(found.score[best]))
                free &= ious(found.xywh[[best]], found.xywh)[0] < 0.7  # two tracks that met on one object become one
        starting = free & (found.score >= threshold) & (overlaps.max(axis=0, initial=0) < MATCH_IOU)
        self._tracks += [
            _Track(box[:2] + box[2:] / 2, box[2:].copy(), float(score))
            for box, score in zip(found.xywh[starting], found.score[starting], strict=True)
        ]
