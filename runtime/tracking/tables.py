"""The tables that the tracker's kernels share. Each is a flat array of rows."""

from typing import NamedTuple

from sparsight.runtime.vectors.subset import I32

MAX_PLACE = 1 << 18  # twice the greatest frame, in 1/16 pixel
NONE = -1

# A detector's box. Matching turns its corner into its centre, and fills the columns after BOX_CLASS.
BOX_X, BOX_Y, BOX_WIDTH, BOX_HEIGHT, BOX_SCORE, BOX_CLASS = range(6)
BOX_NEXT, BOX_COVER, BOX_OWNER, BOX_PRICE, BOX_LENGTH = range(6, 11)

# A track. Its place is its centre, and its speed is in 1/16 pixel for each 1024 ms.
TRACK_STATE, TRACK_ID, TRACK_CLASS, TRACK_SCORE, TRACK_X, TRACK_Y, TRACK_WIDTH, TRACK_HEIGHT = range(8)
TRACK_SPEED_X, TRACK_SPEED_Y, PLACE_VARIANCE, COVARIANCE, SPEED_VARIANCE = range(8, 13)
SURPRISE_X, SURPRISE_Y = range(13, 15)  # how far its last box was from where it was expected
SIGHTINGS, AGE_MS, UNSEEN_MS, UNSURE_MS = range(15, 19)  # unsure: since a box that reached the threshold
CHOICES = 4  # the boxes that suit a track best, as pairs of an index and a benefit
TRACK_CHOICES = 19
TRACK_LENGTH = TRACK_CHOICES + 2 * CHOICES

# A track's states. One that has ended keeps its slot for a frame, so that the counter sees it go.
FREE, ENDED, HIDDEN, SHOWN = range(4)

# What lasts from frame to frame, beside the tracks; and the grid of this frame's boxes.
SLOTS_USED, LAST_ID, LAST_ELAPSED, FRAME_WIDTH, FRAME_HEIGHT, GRID_SHIFT, GRID_COLUMNS, SCENE_LENGTH = range(8)


class Tracking(NamedTuple):
    scene: I32
    tracks: I32
    boxes: I32
    cells: I32  # for each cell of the grid, its first box. There are no more cells than boxes, but at least one.
    thresholds: I32  # for each class
    slots: int  # rows of `tracks`
