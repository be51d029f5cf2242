"""One frame of tracking: how tracks start, earn an id, are shown and end."""

from sparsight.runtime.jit import internal
from sparsight.runtime.tracking.fixed_point import SUBPIXELS, WHOLE, clamped, share_of, times_share
from sparsight.runtime.tracking.matching import bid, build_grid, choose_boxes, mark_covered
from sparsight.runtime.tracking.motion import correct, predict, start_motion
from sparsight.runtime.tracking.tables import (
    AGE_MS,
    BOX_CLASS,
    BOX_COVER,
    BOX_LENGTH,
    BOX_OWNER,
    BOX_SCORE,
    BOX_WIDTH,
    BOX_X,
    ENDED,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    FREE,
    HIDDEN,
    LAST_ELAPSED,
    LAST_ID,
    MAX_PLACE,
    NONE,
    SHOWN,
    SIGHTINGS,
    SLOTS_USED,
    TRACK_CLASS,
    TRACK_ID,
    TRACK_LENGTH,
    TRACK_SCORE,
    TRACK_STATE,
    TRACK_WIDTH,
    TRACK_X,
    UNSEEN_MS,
    UNSURE_MS,
    Tracking,
)
from sparsight.runtime.vectors.subset import I32

WEAK_SHARE = 341  # of the threshold: a box that scores less is no use
DOUBLE_SHARE = 384  # a box that a surer one covers this much starts no track
CONFIRMATIONS = 3  # sightings before a track has an id
PROBATION_MS = 200  # and the least age, unless its boxes are very sure
SURE_SHARE = 512  # of the way from the threshold to 1
CONFIRMING_SHARE = 1024  # of the threshold, that a track's mean score must reach for an id
SHOWING_SHARE = 720  # and to be shown
SCORE_MEMORY_MS = 400
NEWCOMER_PATIENCE_MS = 150  # without a box, before a track with no id ends
COASTING_MS = 300  # without a box, before a track is hidden
PATIENCE_MS = 4500  # and before it ends
WEAK_SHOWN_MS = 600  # with only weak boxes, before a track is hidden
WEAK_PATIENCE_MS = 5000  # and before it ends
EDGE_SHARE = 150  # of its box: an unseen track that is this far out of the frame has left

UNTIMED_MS = 100  # between frames that have no times: it suits rates from 5 to 30 a second
LONGEST_STEP_MS = 1000
MAX_ID = (1 << 31) - 1


@internal
def weakest_score(threshold: int) -> int:
    return max(times_share(threshold, WEAK_SHARE), 1)


@internal
def keep_usable(boxes: I32, count: int, thresholds: I32) -> int:
    """Drops boxes that are too weak, bounds the rest, and turns their corners into centres."""
    kept = 0
    for index in range(count):
        given = index * BOX_LENGTH
        box = kept * BOX_LENGTH
        if boxes[given + BOX_SCORE] >= weakest_score(thresholds[boxes[given + BOX_CLASS]]):
            for axis in range(2):
                side = clamped(boxes[given + BOX_WIDTH + axis], SUBPIXELS, MAX_PLACE)
                boxes[box + BOX_X + axis] = clamped(boxes[given + BOX_X + axis], -MAX_PLACE, MAX_PLACE) + (side >> 1)
                boxes[box + BOX_WIDTH + axis] = side
            boxes[box + BOX_SCORE] = min(boxes[given + BOX_SCORE], WHOLE)
            boxes[box + BOX_CLASS] = boxes[given + BOX_CLASS]
            kept += 1
    return kept


@internal
def is_distinct(tracking: Tracking, index: int) -> int:
    """Whether a box reaches its threshold, and is no second view of a surer one. Boxes come best first."""
    box = tracking.boxes[index * BOX_LENGTH :]
    return 1 if box[BOX_SCORE] >= tracking.thresholds[box[BOX_CLASS]] and box[BOX_COVER] < DOUBLE_SHARE else 0


@internal
def start_track(track: I32, box: I32) -> None:
    start_motion(track, box)
    track[TRACK_STATE] = HIDDEN
    track[TRACK_ID] = 0
    track[TRACK_CLASS] = box[BOX_CLASS]
    track[TRACK_SCORE] = box[BOX_SCORE]
    track[SIGHTINGS] = 1
    track[AGE_MS] = 0
    track[UNSEEN_MS] = 0
    track[UNSURE_MS] = 0


@internal
def continue_track(track: I32, box: I32, threshold: int, elapsed_ms: int) -> None:
    correct(track, box)
    track[SIGHTINGS] = min(track[SIGHTINGS] + 1, WHOLE)
    weight = max(share_of(1, track[SIGHTINGS]), share_of(elapsed_ms, elapsed_ms + SCORE_MEMORY_MS))
    track[TRACK_SCORE] += times_share(box[BOX_SCORE] - track[TRACK_SCORE], weight)
    track[UNSEEN_MS] = 0
    if box[BOX_SCORE] >= threshold:
        track[UNSURE_MS] = 0


@internal
def has_earned_id(track: I32, threshold: int) -> int:
    sure = threshold + times_share(WHOLE - threshold, SURE_SHARE)
    least = times_share(threshold, CONFIRMING_SHARE) if track[AGE_MS] >= PROBATION_MS else sure
    return 1 if track[SIGHTINGS] >= CONFIRMATIONS and track[UNSEEN_MS] == 0 and track[TRACK_SCORE] >= least else 0


@internal
def has_left(track: I32, scene: I32) -> int:
    for axis in range(2):
        inset = times_share(track[TRACK_WIDTH + axis], (WHOLE >> 1) - EDGE_SHARE)
        if track[TRACK_X + axis] < inset or track[TRACK_X + axis] > scene[FRAME_WIDTH + axis] - inset:
            return 1
    return 0


@internal
def state_of(track: I32, scene: I32, threshold: int) -> int:
    patience = PATIENCE_MS if track[TRACK_ID] != 0 else NEWCOMER_PATIENCE_MS
    if track[UNSEEN_MS] > patience or track[UNSURE_MS] > WEAK_PATIENCE_MS:
        return ENDED
    if track[UNSEEN_MS] > 0 and has_left(track, scene) == 1:
        return ENDED if track[UNSEEN_MS] > COASTING_MS else HIDDEN
    if track[TRACK_ID] == 0 or track[UNSEEN_MS] > COASTING_MS or track[UNSURE_MS] > WEAK_SHOWN_MS:
        return HIDDEN
    return SHOWN if track[TRACK_SCORE] >= times_share(threshold, SHOWING_SHARE) else HIDDEN


@internal
def advance_tracks(tracking: Tracking, elapsed_ms: int, afresh: int) -> None:
    """Moves each track on, and lets it bid for a box."""
    for slot in range(tracking.scene[SLOTS_USED]):
        track = tracking.tracks[slot * TRACK_LENGTH :]
        if track[TRACK_STATE] <= ENDED:
            track[TRACK_STATE] = FREE
        elif afresh == 1:
            track[TRACK_STATE] = ENDED
        else:
            predict(track, elapsed_ms)
            track[AGE_MS] = min(track[AGE_MS] + elapsed_ms, PROBATION_MS)
            track[UNSEEN_MS] += elapsed_ms
            track[UNSURE_MS] += elapsed_ms
            choose_boxes(tracking, slot)
            bid(tracking, slot)


@internal
def judge_tracks(tracking: Tracking) -> None:
    scene = tracking.scene
    slots = scene[SLOTS_USED]
    scene[SLOTS_USED] = 0
    for slot in range(slots):
        track = tracking.tracks[slot * TRACK_LENGTH :]
        if track[TRACK_STATE] > ENDED:
            threshold = tracking.thresholds[track[TRACK_CLASS]]
            if track[TRACK_ID] == 0 and has_earned_id(track, threshold) == 1:
                scene[LAST_ID] = scene[LAST_ID] + 1 if scene[LAST_ID] < MAX_ID else 1
                track[TRACK_ID] = scene[LAST_ID]
            track[TRACK_STATE] = state_of(track, scene, threshold)
        if track[TRACK_STATE] != FREE:
            scene[SLOTS_USED] = slot + 1


@internal
def start_tracks(tracking: Tracking, count: int) -> int:
    """Returns how many boxes found no free slot."""
    scene = tracking.scene
    slot = 0
    refused = 0
    for index in range(count):
        box = tracking.boxes[index * BOX_LENGTH :]
        if box[BOX_OWNER] == NONE and is_distinct(tracking, index) == 1:
            while slot < scene[SLOTS_USED] and tracking.tracks[slot * TRACK_LENGTH + TRACK_STATE] != FREE:
                slot += 1
            if slot < tracking.slots:
                start_track(tracking.tracks[slot * TRACK_LENGTH :], box)
                scene[SLOTS_USED] = max(scene[SLOTS_USED], slot + 1)
            else:
                refused += 1
    return refused


@internal
def track_frame(tracking: Tracking, count: int, width: int, height: int, elapsed_ms: int) -> int:
    """Takes `count` boxes from a frame of this size in pixels. Returns how many of them found no free slot."""
    scene = tracking.scene
    # Old boxes mean nothing at a new resolution, or after an outage. A steady slow rate is no outage.
    resized = scene[FRAME_WIDTH] != width * SUBPIXELS or scene[FRAME_HEIGHT] != height * SUBPIXELS
    afresh = 1 if resized or (elapsed_ms > PATIENCE_MS and (elapsed_ms >> 2) > scene[LAST_ELAPSED]) else 0
    scene[FRAME_WIDTH] = width * SUBPIXELS
    scene[FRAME_HEIGHT] = height * SUBPIXELS
    scene[LAST_ELAPSED] = elapsed_ms
    step_ms = clamped(elapsed_ms, 1, LONGEST_STEP_MS)
    usable = keep_usable(tracking.boxes, count, tracking.thresholds)
    build_grid(scene, tracking.cells, tracking.boxes, usable)
    for sure in range(usable):
        if is_distinct(tracking, sure) == 1:
            mark_covered(tracking, sure)
    advance_tracks(tracking, step_ms, afresh)
    for index in range(usable):
        box = tracking.boxes[index * BOX_LENGTH :]
        if box[BOX_OWNER] != NONE:
            threshold = tracking.thresholds[box[BOX_CLASS]]
            continue_track(tracking.tracks[box[BOX_OWNER] * TRACK_LENGTH :], box, threshold, step_ms)
    refused = start_tracks(tracking, usable)
    judge_tracks(tracking)
    return refused
