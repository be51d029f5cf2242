"""Following objects from frame to frame: confirming them, smoothing their boxes and keeping their ids."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.detections import Boxes, Detections
from sparsight.runtime.detector import BaseDetector, Threshold
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.frames import LAYOUTS, MAX_FRAME_SIDE
from sparsight.runtime.jit import kernel
from sparsight.runtime.tracking.fixed_point import SUBPIXELS, WHOLE
from sparsight.runtime.tracking.lives import COASTING_MS, LONGEST_STEP_MS, UNTIMED_MS, track_frame
from sparsight.runtime.tracking.stillness import Stillness
from sparsight.runtime.tracking.tables import (
    BOX_CLASS,
    BOX_LENGTH,
    BOX_SCORE,
    BOX_X,
    HIDDEN,
    MAX_PLACE,
    SCENE_LENGTH,
    SHOWN,
    SLOTS_USED,
    TRACK_CLASS,
    TRACK_ID,
    TRACK_LENGTH,
    TRACK_SCORE,
    TRACK_SPEED_X,
    TRACK_STATE,
    TRACK_WIDTH,
    TRACK_X,
    UNSEEN_MS,
    Tracking,
)
from sparsight.runtime.vectors.subset import I32

RESCAN_MS = 1000  # a picture that seems unchanged is scanned this often anyway, for what is too faint to tell
SAME_IOU = 0.6
MAX_ELAPSED_MS = 1 << 30


def integer_thresholds(thresholds: Sequence[float]) -> I32:
    return np.array([max(math.floor(threshold * WHOLE), 1) for threshold in thresholds], np.int32)


@kernel
def _track_boxes(
    tracking: Tracking,
    xywh: Boxes,
    score: NDArray[np.float64],
    class_id: NDArray[np.int64],
    width: int,
    height: int,
    elapsed_ms: int,
) -> int:
    """Returns the number of tracks to show, or -1 for boxes that cannot be tracked."""
    for index in range(len(score)):
        box = tracking.boxes[index * BOX_LENGTH :]
        if not (0 <= score[index] <= 1 and 0 <= class_id[index] < len(tracking.thresholds)):
            return -1
        for column in range(4):
            if not math.isfinite(xywh[index, column]):
                return -1
            box[BOX_X + column] = np.rint(min(max(xywh[index, column] * SUBPIXELS, -MAX_PLACE), MAX_PLACE))
        box[BOX_SCORE] = score[index] * WHOLE
        box[BOX_CLASS] = class_id[index]
    track_frame(tracking, len(score), width, height, elapsed_ms)
    shown = 0
    for slot in range(tracking.scene[SLOTS_USED]):
        shown += tracking.tracks[slot * TRACK_LENGTH + TRACK_STATE] == SHOWN
    return shown


@kernel
def _copy_shown(scene: I32, tracks: I32, values: Boxes, labels: NDArray[np.int64]) -> None:
    """Rows of box and score, and rows of id and class."""
    count = 0
    for slot in range(scene[SLOTS_USED]):
        track = tracks[slot * TRACK_LENGTH :]
        if track[TRACK_STATE] == SHOWN:
            for axis in range(2):
                values[count, axis] = (track[TRACK_X + axis] - (track[TRACK_WIDTH + axis] >> 1)) / SUBPIXELS
                values[count, axis + 2] = track[TRACK_WIDTH + axis] / SUBPIXELS
            values[count, 4] = track[TRACK_SCORE] / WHOLE
            labels[count, 0] = track[TRACK_ID]
            labels[count, 1] = track[TRACK_CLASS]
            count += 1


class Tracker:
    """Follows one stream. With `every` above 1, it scans only every so many frames and checks its tracks in between."""

    def __init__(
        self,
        detector: BaseDetector,
        *,
        every: int = 1,
        threshold: Threshold | None = None,
        skip_unchanged: bool = True,
        **scan: Any,
    ) -> None:
        """`scan` has further arguments of `Detector.detect`."""
        require(every >= 1, f"a scan is needed every 1 or more frames, but got {every}")
        self.detector, self.threshold, self._every, self._scan = detector, threshold, every, scan
        self.scanned = False  # whether the last frame was scanned whole
        self.unchanged = False  # whether it needed no look at all
        self.frames = 0
        nothing = np.zeros(0, np.int32)
        self.tracking = Tracking(np.zeros(SCENE_LENGTH, np.int32), nothing, nothing, nothing, nothing, slots=0)
        # Another's detector may depend on more than the pixels.
        self._stillness = Stillness() if skip_unchanged and isinstance(detector, BaseDetector) else None
        self._last_scan: Detections | None = None
        self._scanned_with: tuple[Any, ...] = ()
        self._frames_since_scan = self._ms_since_scan = 0
        self._clock_ms: int | None = None
        self._thresholds: tuple[float, ...] = ()

    def update(self, image: NDArray[Any], time: float | None = None) -> Detections:
        """The confirmed tracks, after this frame. `time` is the frame's, in seconds from any origin."""
        image = np.asarray(image)
        require(image.ndim >= 2, "a frame is an array with two or three axes")
        elapsed_ms = self._tick(time)
        found = self._look(image, elapsed_ms)
        planar = LAYOUTS[self._scan.get("format") or "grey"].block[1] > 1
        return self._follow(found, image.shape[1], len(image) * 2 // 3 if planar else len(image), elapsed_ms)

    def follow(self, found: Detections, size: tuple[int, int], time: float | None = None) -> Detections:
        """As `update`, from the boxes of a frame of this width and height. Give weak boxes too: they help."""
        return self._follow(found, int(size[0]), int(size[1]), self._tick(time))

    def _read_thresholds(self) -> None:
        if isinstance(self.detector, BaseDetector):
            thresholds = self.detector.class_thresholds(self.threshold)
        else:
            thresholds = (self.detector.threshold if self.threshold is None else self.threshold,)
        if thresholds != self._thresholds:
            if len(thresholds) != len(self._thresholds):  # tracks of another model's classes
                self.tracking.scene[SLOTS_USED] = 0
            self._thresholds = thresholds
            self.tracking = self.tracking._replace(thresholds=integer_thresholds(thresholds))

    def _tick(self, time: float | None) -> int:
        """Milliseconds since the last frame."""
        self._read_thresholds()
        if time is not None and not math.isfinite(time):
            raise SparsightError(f"a frame's time is a number of seconds, but got {time}")
        before, self._clock_ms = self._clock_ms, None if time is None else round(1000 * time)
        if before is None or self._clock_ms is None:
            return UNTIMED_MS
        return min(self._clock_ms - before, MAX_ELAPSED_MS) if self._clock_ms >= before else MAX_ELAPSED_MS

    def _look(self, image: NDArray[Any], elapsed_ms: int) -> Detections:
        """An unchanged frame gets the last scan's boxes again, so whoever stands still keeps their track."""
        self._frames_since_scan += 1
        self._ms_since_scan += elapsed_ms
        settings, last = (self.detector, image.shape), self._last_scan
        stillness = self._stillness if image.dtype == np.uint8 else None
        changed = stillness is None or stillness.changed(image) or self._ms_since_scan >= RESCAN_MS
        self.scanned = settings != self._scanned_with or (changed and self._frames_since_scan >= self._every)
        self.unchanged = not (changed or self.scanned)
        if last is None or self.scanned:
            self._last_scan = self.detector.detect(image, 0.0, **self._scan)
            self._scanned_with = settings
            self._frames_since_scan = self._ms_since_scan = 0
            if stillness:
                stillness.keep()
            return self._last_scan
        if not changed:
            return Detections(last.xywh, last.score, class_id=last.class_id)
        return self._check_tracks(image, elapsed_ms)

    def _check_tracks(self, image: NDArray[Any], elapsed_ms: int) -> Detections:
        """Looks only where the tracks that were seen lately should be now."""
        tracks = self.tracking.tracks.reshape(-1, TRACK_LENGTH)
        tracks = tracks[(tracks[:, TRACK_STATE] >= HIDDEN) & (tracks[:, UNSEEN_MS] <= COASTING_MS)]
        centres, sizes, speeds = (tracks[:, first : first + 2] for first in (TRACK_X, TRACK_WIDTH, TRACK_SPEED_X))
        corners = centres - sizes / 2 + speeds * (min(elapsed_ms, LONGEST_STEP_MS) / WHOLE)
        found = self.detector.refine(image, np.hstack([corners, sizes]) / SUBPIXELS, format=self._scan.get("format"))
        # Two tracks may find one object, which must not keep both alive.
        kept = cv2.dnn.NMSBoxesBatched(found.xywh.tolist(), found.score.tolist(), found.class_id.tolist(), 0, SAME_IOU)
        return found[np.array(kept, int)]  # best first

    def _make_room(self, boxes: int) -> None:
        """Each box may start a track."""
        tracking = self.tracking
        if len(tracking.cells) <= boxes:
            tracking = tracking._replace(
                boxes=np.zeros(2 * (boxes + 1) * BOX_LENGTH, np.int32), cells=np.zeros(2 * (boxes + 1), np.int32)
            )
        if tracking.slots < (needed := int(tracking.scene[SLOTS_USED]) + boxes):
            tracks = np.pad(tracking.tracks, (0, (2 * needed - tracking.slots) * TRACK_LENGTH))
            tracking = tracking._replace(tracks=tracks, slots=2 * needed)
        self.tracking = tracking

    def _follow(self, found: Detections, width: int, height: int, elapsed_ms: int) -> Detections:
        if not (0 <= width <= MAX_FRAME_SIDE and 0 <= height <= MAX_FRAME_SIDE):
            raise SparsightError(f"a frame is limited to {MAX_FRAME_SIDE} pixels a side, but got {width}x{height}")
        xywh, score = np.array(found.xywh, np.float64, order="C").reshape(-1, 4), np.array(found.score, np.float64)
        class_id = np.array(found.class_id, np.int64)
        require(score.shape == class_id.shape == (len(xywh),), "each box needs one score and one class")
        self._make_room(len(score))
        shown = _track_boxes(self.tracking, xywh, score, class_id, width, height, elapsed_ms)
        require(shown >= 0, "boxes must be finite, with scores from 0 to 1 and classes that the detector has")
        self.frames += 1
        values, labels = np.empty((shown, 5)), np.empty((shown, 2), np.int64)
        _copy_shown(self.tracking.scene, self.tracking.tracks, values, labels)
        order = (-values[:, 4]).argsort(kind="stable")
        values, labels = values.take(order, 0), labels.take(order, 0)
        return Detections(
            values[:, :4], values[:, 4], labels[:, 0], found.truncated, steps=found.steps, class_id=labels[:, 1]
        )
