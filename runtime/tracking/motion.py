"""A Kalman filter of constant velocity for each track, and how well a box agrees with it.

Distances are in 1/256 of the object's longer side, so one covariance serves both axes and objects of any size.
"""

from sparsight.runtime.jit import internal
from sparsight.runtime.tracking.fixed_point import WHOLE, clamped, octaves, share_of, square_root, times_share
from sparsight.runtime.tracking.tables import (
    BOX_HEIGHT,
    BOX_SCORE,
    BOX_WIDTH,
    BOX_X,
    BOX_Y,
    COVARIANCE,
    MAX_PLACE,
    PLACE_VARIANCE,
    SPEED_VARIANCE,
    SURPRISE_X,
    SURPRISE_Y,
    TRACK_HEIGHT,
    TRACK_SPEED_X,
    TRACK_SPEED_Y,
    TRACK_WIDTH,
    TRACK_X,
    TRACK_Y,
    UNSEEN_MS,
)
from sparsight.runtime.vectors.subset import I32

BOX_VARIANCE = 58  # of a sure box's centre
WEAK_VARIANCE = 100  # added for a box of score 0
HEIGHT_VARIANCE = 450
WIDTH_VARIANCE = 3500
SIZE_DRIFT = 170  # the share of a track's doubt about its place that applies to its size
FIRST_SPEED_VARIANCE = 72000
ACCELERATION = 2000  # the variance that a speed gains in a second
WANDERING = 200  # and that a place gains
SWERVE_FROM = 1300  # a share of the expected variance; what two surprises have in common beyond it is a swerve
SWERVE = 480  # the share of it that is added to a track's doubt
SWERVE_MS = 60  # how long before its last box a swerve is taken to have begun
BRAKING = 140  # the share of its speed that an unseen track loses in a second
TAIL_WIDTH = 150  # errors follow Student's t, which forgives a rare large one
TAIL_COST = 4096
DOUBT_COST = 560

MAX_SPEED = 1 << 21
MAX_SPEED_GAIN = 64 * WHOLE
MAX_VARIANCE = 1 << 22
MAX_DISTANCE = 512  # two sizes, so that squares stay under 2^20


@internal
def size_of(track: I32) -> int:
    longer: int = max(track[TRACK_WIDTH], track[TRACK_HEIGHT])
    return longer


@internal
def shared_length(offset: int, first: int, second: int) -> int:
    """Of two sides whose middles are `offset` apart."""
    return clamped(((first + second) >> 1) - abs(offset), 0, min(first, second))


@internal
def distance_share(difference: int, size: int) -> int:
    return min(share_of(abs(difference), size) >> 2, MAX_DISTANCE)


@internal
def squared_share(difference: int, size: int) -> int:
    distance = distance_share(difference, size)
    return distance * distance


@internal
def start_motion(track: I32, box: I32) -> None:
    track[TRACK_X] = box[BOX_X]
    track[TRACK_Y] = box[BOX_Y]
    track[TRACK_WIDTH] = box[BOX_WIDTH]
    track[TRACK_HEIGHT] = box[BOX_HEIGHT]
    track[TRACK_SPEED_X] = 0
    track[TRACK_SPEED_Y] = 0
    track[PLACE_VARIANCE] = BOX_VARIANCE
    track[COVARIANCE] = 0
    track[SURPRISE_X] = 0
    track[SURPRISE_Y] = 0
    track[SPEED_VARIANCE] = FIRST_SPEED_VARIANCE


@internal
def predict(track: I32, elapsed_ms: int) -> None:
    """For at most 1024 ms."""
    kept = WHOLE - times_share(BRAKING, elapsed_ms) if track[UNSEEN_MS] > 0 else WHOLE
    for axis in range(2):
        speed = times_share(track[TRACK_SPEED_X + axis], kept)
        track[TRACK_SPEED_X + axis] = speed
        track[TRACK_X + axis] = clamped(track[TRACK_X + axis] + times_share(speed, elapsed_ms), -MAX_PLACE, MAX_PLACE)
    speed_variance = min(track[SPEED_VARIANCE] + times_share(ACCELERATION, elapsed_ms), MAX_VARIANCE)
    covariance = min(track[COVARIANCE] + times_share(speed_variance, elapsed_ms), MAX_VARIANCE)
    growth = times_share(track[COVARIANCE] + covariance + WANDERING, elapsed_ms)
    track[PLACE_VARIANCE] = min(track[PLACE_VARIANCE] + growth, MAX_VARIANCE)
    track[COVARIANCE] = covariance
    track[SPEED_VARIANCE] = speed_variance


@internal
def squared_distance(track: I32, box: I32) -> int:
    size = size_of(track)
    return squared_share(box[BOX_X] - track[TRACK_X], size) + squared_share(box[BOX_Y] - track[TRACK_Y], size)


@internal
def allow_for_swerve(track: I32, box: I32, noise: int) -> None:
    """Two large surprises in one direction are no noise: the speed is wrong, and so the track doubts it more."""
    agreement = 0
    for axis in range(2):
        offset = box[BOX_X + axis] - track[TRACK_X + axis]
        surprise = distance_share(offset, size_of(track)) * (1 if offset > 0 else -1)
        agreement += surprise * track[SURPRISE_X + axis]
        track[SURPRISE_X + axis] = surprise
    swerve = times_share(max(agreement - times_share(track[PLACE_VARIANCE] + noise, SWERVE_FROM), 0), SWERVE)
    rate = share_of(WHOLE, track[UNSEEN_MS] + SWERVE_MS)
    covariance = min(times_share(swerve, rate), MAX_VARIANCE)
    track[PLACE_VARIANCE] += swerve
    track[COVARIANCE] += covariance
    track[SPEED_VARIANCE] += min(times_share(covariance, rate), MAX_VARIANCE)


@internal
def correct(track: I32, box: I32) -> None:
    noise = BOX_VARIANCE + times_share(WEAK_VARIANCE, WHOLE - box[BOX_SCORE])
    allow_for_swerve(track, box, noise)
    gain = share_of(track[PLACE_VARIANCE], track[PLACE_VARIANCE] + noise)
    speed_gain = min(share_of(track[COVARIANCE], track[PLACE_VARIANCE] + noise), MAX_SPEED_GAIN)
    for axis in range(2):
        surprise = box[BOX_X + axis] - track[TRACK_X + axis]
        speed = track[TRACK_SPEED_X + axis] + times_share(surprise, speed_gain)
        track[TRACK_X + axis] += times_share(surprise, gain)
        track[TRACK_SPEED_X + axis] = clamped(speed, -MAX_SPEED, MAX_SPEED)
        track[TRACK_WIDTH + axis] += times_share(box[BOX_WIDTH + axis] - track[TRACK_WIDTH + axis], gain)
    track[SPEED_VARIANCE] = max(track[SPEED_VARIANCE] - times_share(track[COVARIANCE], speed_gain), 0)
    track[COVARIANCE] = times_share(track[COVARIANCE], WHOLE - gain)
    track[PLACE_VARIANCE] = times_share(noise, gain)


@internal
def overlaps_well(track: I32, box: I32) -> int:
    """Whether they have three tenths of their union in common."""
    of_track = WHOLE
    of_box = WHOLE
    for axis in range(2):
        shared = shared_length(
            box[BOX_X + axis] - track[TRACK_X + axis], box[BOX_WIDTH + axis], track[TRACK_WIDTH + axis]
        )
        of_track = times_share(of_track, share_of(shared, track[TRACK_WIDTH + axis]))
        of_box = times_share(of_box, share_of(shared, box[BOX_WIDTH + axis]))
    return 1 if 13 * of_track * of_box > 3 * WHOLE * (of_track + of_box) else 0


@internal
def reach(track: I32) -> int:
    """How far from its predicted place a track seeks its box: four deviations, and from a half to two sizes."""
    deviation = square_root(track[PLACE_VARIANCE] + BOX_VARIANCE)
    return times_share(size_of(track), 4 * clamped(4 * deviation, MAX_DISTANCE >> 2, MAX_DISTANCE))


@internal
def mismatch(track: I32, box: I32) -> int:
    """How unlikely this box is for this track, in 1/64 of a halving. A track in doubt fits every box less well."""
    variance = track[PLACE_VARIANCE] + BOX_VARIANCE
    drift = times_share(square_root(track[PLACE_VARIANCE]), 16 * SIZE_DRIFT)
    widths = squared_share(box[BOX_WIDTH] - track[TRACK_WIDTH], (box[BOX_WIDTH] + track[TRACK_WIDTH]) >> 1)
    heights = squared_share(box[BOX_HEIGHT] - track[TRACK_HEIGHT], (box[BOX_HEIGHT] + track[TRACK_HEIGHT]) >> 1)
    errors = share_of(squared_distance(track, box), variance)
    errors += share_of(widths, WIDTH_VARIANCE + drift) + share_of(heights, HEIGHT_VARIANCE + drift)
    doubt = octaves(share_of(variance, BOX_VARIANCE))
    return times_share(octaves(WHOLE + times_share(errors, TAIL_WIDTH)), TAIL_COST) + times_share(doubt, DOUBT_COST)
