"""Counting a tracker's objects at named lines and zones."""

import collections
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.jit import kernel
from sparsight.runtime.tracking.crossings import EVENT_LENGTH, MARK_LENGTH, Counting, count_frame
from sparsight.runtime.tracking.fixed_point import SUBPIXELS
from sparsight.runtime.tracking.shapes import CORNER_LENGTH, LINE_CORNERS, measure_edges
from sparsight.runtime.tracking.tables import Tracking
from sparsight.runtime.tracking.tracker import Tracker
from sparsight.runtime.vectors.subset import I32

EVENT_NAMES = "left", "right", "leave", "enter"  # in the order of the kernel's kinds

Corners = NDArray[np.float64]  # rows of x, y in pixels


class Event(NamedTuple):
    track: int
    label: str  # the object's class
    name: str  # the line's or the zone's
    event: str


@kernel
def _measure_edges(corners: I32, count: int) -> None:
    measure_edges(corners, count)


@kernel
def _count_frame(counting: Counting, tracking: Tracking) -> int:
    return count_frame(counting, tracking)


def checked_corners(name: str, points: ArrayLike, is_line: bool) -> Corners:
    wanted = "a line is two points: X1,Y1,X2,Y2" if is_line else "a zone is three or more corners: X,Y,X,Y,X,Y"
    try:
        corners = np.array(points, np.float64).reshape(-1, 2)
    except (TypeError, ValueError):
        raise SparsightError(f"cannot read {name}; {wanted}") from None
    require(len(corners) == LINE_CORNERS if is_line else len(corners) > LINE_CORNERS, f"cannot read {name}; {wanted}")
    require(
        (np.abs(corners) <= MAX_FRAME_SIDE).all(), f"the points of {name} must be within {MAX_FRAME_SIDE} pixels of 0"
    )
    require(
        np.ptp(corners, axis=0).max() > 1,
        f"{name} is no more than a pixel long; give its points in pixels, not as shares of the frame",
    )
    require(
        is_line or np.linalg.matrix_rank(corners - corners[0]) == 2, f"the corners of {name} lie on one straight line"
    )
    return corners


class Counter:
    """The middle of a box's lower edge is what crosses. Left and right are on the screen, facing along the line."""

    def __init__(
        self,
        tracker: Tracker,
        lines: Mapping[str, ArrayLike] | None = None,
        zones: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Each line is (x1, y1, x2, y2) in pixels, and each zone its corners."""
        lines, zones = lines or {}, zones or {}
        require(not lines.keys() & zones.keys(), f"{', '.join(lines.keys() & zones.keys())} names a line and a zone")
        self.shapes = {
            name: checked_corners(name, points, name in lines) for name, points in (*lines.items(), *zones.items())
        }
        self.tracker, self._names, self._frames = tracker, list(self.shapes), tracker.frames
        self.tally: collections.Counter[tuple[str, str, str]] = collections.Counter()  # by name, label and event
        firsts = np.cumsum([0, *map(len, self.shapes.values())], dtype=np.int32)
        table = np.zeros((firsts[-1], CORNER_LENGTH), np.int32)
        for first, corners in zip(firsts, self.shapes.values(), strict=False):
            table[first : first + len(corners), :2] = np.rint(corners * SUBPIXELS)
            _measure_edges(table[first:].ravel(), len(corners))
        nothing = np.zeros(0, np.int32)
        self._counting = Counting(firsts, table.ravel(), marks=nothing, events=nothing, shapes=len(self.shapes))

    def update(self) -> list[Event]:
        """What happened in the frame that the tracker has just been given."""
        self._frames += 1
        require(self._frames == self.tracker.frames, "update a counter once after each update of its tracker")
        counting, tracking = self._counting, self.tracker.tracking
        if (missing := tracking.slots * counting.shapes * MARK_LENGTH - len(counting.marks)) > 0:
            counting = self._counting = counting._replace(
                marks=np.pad(counting.marks, (0, missing)),
                events=np.zeros(tracking.slots * counting.shapes * EVENT_LENGTH, np.int32),
            )
        rows = counting.events[: _count_frame(counting, tracking) * EVENT_LENGTH].reshape(-1, EVENT_LENGTH).tolist()
        events = [
            Event(track, self.tracker.detector.classes[class_id], self._names[shape], EVENT_NAMES[kind])
            for track, class_id, shape, kind in rows
        ]
        for event in events:
            self.tally[event.name, event.label, event.event] += 1
        return events

    def totals(self, label: str | None = None) -> dict[str, dict[str, int]]:
        """For each name, of one class or of all: `left` and `right`; or `enter`, `leave` and those now `inside`."""
        labels = self.tracker.detector.classes if label is None else (label,)
        totals = {}
        for name, corners in self.shapes.items():
            left, right, leave, enter = (sum(self.tally[name, one, kind] for one in labels) for kind in EVENT_NAMES)
            in_zone = {"enter": enter, "leave": leave, "inside": enter - leave}
            totals[name] = {"left": left, "right": right} if len(corners) == LINE_CORNERS else in_zone
        return totals
