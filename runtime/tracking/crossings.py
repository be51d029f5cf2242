"""One frame of counting: which tracks' feet have crossed a line, or entered or left a zone."""

from typing import NamedTuple

from sparsight.runtime.jit import internal
from sparsight.runtime.tracking.fixed_point import SUBPIXELS, clamped, times_share
from sparsight.runtime.tracking.motion import size_of
from sparsight.runtime.tracking.shapes import (
    BORDER,
    CORNER_LENGTH,
    LINE_CORNERS,
    across_edge,
    depth_in_zone,
    passes_between_ends,
)
from sparsight.runtime.tracking.tables import (
    ENDED,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    SHOWN,
    SIGHTINGS,
    SLOTS_USED,
    TRACK_CLASS,
    TRACK_HEIGHT,
    TRACK_ID,
    TRACK_LENGTH,
    TRACK_STATE,
    TRACK_X,
    TRACK_Y,
    UNSEEN_MS,
    Tracking,
)
from sparsight.runtime.vectors.subset import I32

# Shares of an object's size. One that comes from beyond the far margin is counted as soon as it is past the near one.
# It must then get beyond the far margin, on either side, before it counts again; so loitering counts once.
NEAR_MARGIN = 20
FAR_MARGIN = 256

# What a track has done at one shape. A side is 1 (right, or inside) or -1; 0 is not known yet.
MARK_SIDE, MARK_CLEAR, MARK_BETWEEN_ENDS, MARK_X, MARK_Y, MARK_LENGTH = range(6)

EVENT_TRACK, EVENT_CLASS, EVENT_SHAPE, EVENT_KIND, EVENT_LENGTH = range(5)
WENT_LEFT, WENT_RIGHT, WENT_OUT, WENT_IN = range(4)


class Counting(NamedTuple):
    first_corners: I32  # of each shape, and one more for the end of the last
    corners: I32
    marks: I32  # for each slot of a track, for each shape
    events: I32  # as many as marks
    shapes: int


@internal
def changes_side(mark: I32, distance: int, size: int) -> int:
    far = times_share(size, FAR_MARGIN)
    beyond = -mark[MARK_SIDE] * distance
    changed = 1 if beyond > (times_share(size, NEAR_MARGIN) if mark[MARK_CLEAR] == 1 else far) else 0
    if changed == 1:
        mark[MARK_SIDE] = -mark[MARK_SIDE]
        mark[MARK_CLEAR] = 0
    if mark[MARK_SIDE] * distance > far:
        mark[MARK_CLEAR] = 1
    return changed


@internal
def line_event(mark: I32, line: I32, track: I32, x: int, y: int) -> int:
    """The side that was reached, or 0. A track with no id yet is followed, and counted when it has one."""
    distance = across_edge(line, x, y)
    side = 1 if distance >= 0 else -1
    if mark[MARK_SIDE] == 0:
        mark[MARK_SIDE] = side
        mark[MARK_CLEAR] = 1 if abs(distance) > times_share(size_of(track), NEAR_MARGIN) else 0
        mark[MARK_BETWEEN_ENDS] = 0
    elif side != (1 if across_edge(line, mark[MARK_X], mark[MARK_Y]) >= 0 else -1):
        mark[MARK_BETWEEN_ENDS] = passes_between_ends(line, mark[MARK_X], mark[MARK_Y], x, y)
    mark[MARK_X] = x
    mark[MARK_Y] = y
    if track[TRACK_STATE] != SHOWN and side != mark[MARK_SIDE]:
        return 0
    return side if changes_side(mark, distance, size_of(track)) == 1 and mark[MARK_BETWEEN_ENDS] == 1 else 0


@internal
def zone_event(mark: I32, depth: int, track: I32) -> int:
    """1 for entering, -1 for leaving, or 0. A track that appears inside enters."""
    if track[TRACK_STATE] != SHOWN:
        return 0
    if mark[MARK_SIDE] == 0:
        mark[MARK_SIDE] = -1
        mark[MARK_CLEAR] = 1
    return changes_side(mark, depth, size_of(track)) * (1 if depth > 0 else -1)


@internal
def side_reached(mark: I32, corners: I32, count: int, track: I32, scene: I32) -> int:
    """The side of a shape that a track has reached in this frame, or 0. A track that ends in a zone leaves it."""
    if track[TRACK_STATE] == ENDED:
        return -1 if count > LINE_CORNERS and mark[MARK_SIDE] == 1 else 0
    if track[UNSEEN_MS] > 0:
        return 0
    if track[SIGHTINGS] == 1:
        mark[MARK_SIDE] = 0
    # A foot at the frame's edge is kept within it, and so within a zone that was drawn to that edge.
    inset = BORDER + SUBPIXELS
    x = clamped(track[TRACK_X], inset, scene[FRAME_WIDTH] - inset)
    y = clamped(track[TRACK_Y] + (track[TRACK_HEIGHT] >> 1), inset, scene[FRAME_HEIGHT] - inset)
    if count == LINE_CORNERS:
        return line_event(mark, corners, track, x, y)
    return zone_event(mark, depth_in_zone(corners, count, scene, x, y), track)


@internal
def count_frame(counting: Counting, tracking: Tracking) -> int:
    """Called once after each frame of tracking. Returns the number of events."""
    found = 0
    for slot in range(tracking.scene[SLOTS_USED]):
        track = tracking.tracks[slot * TRACK_LENGTH :]
        if track[TRACK_STATE] < ENDED:
            continue
        for shape in range(counting.shapes):
            first = counting.first_corners[shape]
            count = counting.first_corners[shape + 1] - first
            mark = counting.marks[(slot * counting.shapes + shape) * MARK_LENGTH :]
            side = side_reached(mark, counting.corners[first * CORNER_LENGTH :], count, track, tracking.scene)
            if side != 0:
                event = counting.events[found * EVENT_LENGTH :]
                event[EVENT_TRACK] = track[TRACK_ID]
                event[EVENT_CLASS] = track[TRACK_CLASS]
                event[EVENT_SHAPE] = shape
                if count == LINE_CORNERS:
                    event[EVENT_KIND] = WENT_RIGHT if side > 0 else WENT_LEFT
                else:
                    event[EVENT_KIND] = WENT_IN if side > 0 else WENT_OUT
                found += 1
    return found
