"""Giving each track its box. A grid finds the few that are near, so the cost grows with the boxes, not their square."""

from sparsight.runtime.jit import internal
from sparsight.runtime.tracking.fixed_point import clamped, share_of, times_share
from sparsight.runtime.tracking.motion import mismatch, overlaps_well, reach, shared_length
from sparsight.runtime.tracking.tables import (
    BOX_CLASS,
    BOX_COVER,
    BOX_HEIGHT,
    BOX_LENGTH,
    BOX_NEXT,
    BOX_OWNER,
    BOX_PRICE,
    BOX_SCORE,
    BOX_WIDTH,
    BOX_X,
    BOX_Y,
    CHOICES,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    GRID_COLUMNS,
    GRID_SHIFT,
    NONE,
    TRACK_CHOICES,
    TRACK_CLASS,
    TRACK_ID,
    TRACK_LENGTH,
    TRACK_X,
    TRACK_Y,
    UNSEEN_MS,
    Tracking,
)
from sparsight.runtime.vectors.subset import I32

# Benefits and costs are in the unit of `mismatch`.
MATCH_BENEFIT = 650
WEAK_COST = 280  # for a box of score 0, falling to nothing at the threshold
COVER_COST = 370  # for a box that lies wholly within a surer one
SCORE_BENEFIT = 70  # for a box of score 1
NEWCOMER_COST = 150  # so that a track with no id yet cannot take a box from one that has
JOLT_MS = 150
LEAST_BID = 4


@internal
def cell_along(scene: I32, place: int, side: int) -> int:
    """`side` is FRAME_WIDTH or FRAME_HEIGHT."""
    shift: int = scene[GRID_SHIFT]
    return clamped(place, 0, scene[side]) >> shift


@internal
def build_grid(scene: I32, cells: I32, boxes: I32, count: int) -> None:
    """Each cell lists the boxes that are centred in it."""
    shift = 8  # cells of 16 pixels or more, so there are under 2^21
    while ((scene[FRAME_WIDTH] >> shift) + 1) * ((scene[FRAME_HEIGHT] >> shift) + 1) > max(count, 1):
        shift += 1
    scene[GRID_SHIFT] = shift
    scene[GRID_COLUMNS] = (scene[FRAME_WIDTH] >> shift) + 1
    for unused in range(max(count, 1)):
        cells[unused] = NONE
    for index in range(count):
        box = boxes[index * BOX_LENGTH :]
        row = cell_along(scene, box[BOX_Y], FRAME_HEIGHT)
        cell = row * scene[GRID_COLUMNS] + cell_along(scene, box[BOX_X], FRAME_WIDTH)
        box[BOX_NEXT] = cells[cell]
        box[BOX_COVER] = 0
        box[BOX_OWNER] = NONE
        box[BOX_PRICE] = 0
        cells[cell] = index


@internal
def next_near(tracking: Tracking, previous: int, x: int, y: int, radius: int) -> int:
    """Steps through the boxes in the cells within `radius` of a place. It starts from NONE, and ends with it."""
    scene = tracking.scene
    left = cell_along(scene, x - radius, FRAME_WIDTH)
    column = left
    row = cell_along(scene, y - radius, FRAME_HEIGHT)
    index: int = tracking.cells[row * scene[GRID_COLUMNS] + column]
    if previous != NONE:
        box = tracking.boxes[previous * BOX_LENGTH :]
        column = cell_along(scene, box[BOX_X], FRAME_WIDTH)
        row = cell_along(scene, box[BOX_Y], FRAME_HEIGHT)
        index = box[BOX_NEXT]
    while index == NONE:
        column += 1
        if column > cell_along(scene, x + radius, FRAME_WIDTH):
            column = left
            row += 1
            if row > cell_along(scene, y + radius, FRAME_HEIGHT):
                return NONE
        index = tracking.cells[row * scene[GRID_COLUMNS] + column]
    return index


@internal
def benefit_of(track: I32, box: I32, threshold: int) -> int:
    weakness = share_of(max(threshold - box[BOX_SCORE], 0), threshold)
    benefit = MATCH_BENEFIT + times_share(SCORE_BENEFIT, box[BOX_SCORE]) - times_share(WEAK_COST, weakness)
    benefit -= mismatch(track, box) + times_share(COVER_COST, times_share(box[BOX_COVER], box[BOX_COVER]))
    # However badly the motion model did, a track that was just seen may have a sure box that lies on it.
    if benefit < 1 and weakness == 0 and track[UNSEEN_MS] <= JOLT_MS and overlaps_well(track, box) == 1:
        return 1
    return benefit if track[TRACK_ID] != 0 else min(benefit, max(benefit - NEWCOMER_COST, 1))


@internal
def choose_boxes(tracking: Tracking, slot: int) -> None:
    """Lists the boxes of a track's class that suit it best, in order. A benefit of 0 is no choice."""
    track = tracking.tracks[slot * TRACK_LENGTH :]
    choices = track[TRACK_CHOICES:]
    for rank in range(CHOICES):
        choices[2 * rank + 1] = 0
    radius = reach(track)
    index = next_near(tracking, NONE, track[TRACK_X], track[TRACK_Y], radius)
    while index != NONE:
        box = tracking.boxes[index * BOX_LENGTH :]
        distance = max(abs(box[BOX_X] - track[TRACK_X]), abs(box[BOX_Y] - track[TRACK_Y]))
        if distance <= radius and box[BOX_CLASS] == track[TRACK_CLASS]:
            benefit = benefit_of(track, box, tracking.thresholds[box[BOX_CLASS]])
            place = CHOICES
            while place > 0 and choices[2 * place - 1] < benefit:
                place -= 1
                if place + 1 < CHOICES:
                    choices[2 * place + 2] = choices[2 * place]
                    choices[2 * place + 3] = choices[2 * place + 1]
                choices[2 * place] = index
                choices[2 * place + 1] = benefit
        index = next_near(tracking, index, track[TRACK_X], track[TRACK_Y], radius)


@internal
def bid(tracking: Tracking, slot: int) -> None:
    """Bertsekas's auction: a track outbids a box's owner, who bids in turn. The total benefit ends within LEAST_BID
    a track of the best. No price passes the greatest benefit, which bounds the bids for each box."""
    while slot != NONE:
        choices = tracking.tracks[slot * TRACK_LENGTH + TRACK_CHOICES :]
        wanted = NONE
        best = 0
        second = 0
        for rank in range(CHOICES):
            if choices[2 * rank + 1] > 0:
                worth = choices[2 * rank + 1] - tracking.boxes[choices[2 * rank] * BOX_LENGTH + BOX_PRICE]
                second = max(second, min(worth, best))
                if worth > best:
                    best = worth
                    wanted = choices[2 * rank]
        if wanted == NONE:
            return
        box = tracking.boxes[wanted * BOX_LENGTH :]
        outbid = box[BOX_OWNER]
        box[BOX_PRICE] += best - second + LEAST_BID
        box[BOX_OWNER] = slot
        slot = outbid


@internal
def shared_along(first: I32, second: I32, axis: int) -> int:
    """The share of the shorter of two boxes' sides that the other covers."""
    shorter = min(first[BOX_WIDTH + axis], second[BOX_WIDTH + axis])
    offset = first[BOX_X + axis] - second[BOX_X + axis]
    return share_of(shared_length(offset, first[BOX_WIDTH + axis], second[BOX_WIDTH + axis]), shorter)


@internal
def mark_covered(tracking: Tracking, index: int) -> None:
    """A box that lies on or in a surer one may be a second view of the same object."""
    sure = tracking.boxes[index * BOX_LENGTH :]
    radius = max(sure[BOX_WIDTH], sure[BOX_HEIGHT])
    other = next_near(tracking, NONE, sure[BOX_X], sure[BOX_Y], radius)
    while other != NONE:
        box = tracking.boxes[other * BOX_LENGTH :]
        weaker = box[BOX_SCORE] < sure[BOX_SCORE] or (box[BOX_SCORE] == sure[BOX_SCORE] and other > index)
        if weaker and box[BOX_CLASS] == sure[BOX_CLASS]:
            box[BOX_COVER] = max(box[BOX_COVER], times_share(shared_along(sure, box, 0), shared_along(sure, box, 1)))
        other = next_near(tracking, other, sure[BOX_X], sure[BOX_Y], radius)
