"""Keeping the best hits of a frame, and grouping them into boxes. The order of arrival never matters."""

from sparsight.runtime.jit import inlined, internal, kernel
from sparsight.runtime.vectors.subset import I32, quotient
from sparsight.runtime.windows.kernels.scan_types import (
    HIT_HEIGHT,
    HIT_LENGTH,
    HIT_SCORE,
    HIT_WIDTH,
    HIT_X,
    HIT_Y,
    HITS_DROPPED,
    HITS_HELD,
)

SHARE_BITS = 4  # overlaps are in sixteenths
LARGE_AREA = 1 << 26
VOTE_SHIFT = 5  # from a hit's score to the weight of its vote
MAX_VOTES = 1 << 15  # times a distance below 2^16, this fits 32 bits
MAX_EVIDENCE = 1 << 30


@inlined
def weaker(hit: I32, other: I32) -> int:
    """1 if `hit` ranks below `other`: by score, then by place."""
    for field in range(HIT_LENGTH):
        if hit[field] != other[field]:
            return 1 if hit[field] < other[field] else 0
    return 0


@inlined
def swap_hits(hits: I32, first: int, second: int) -> None:
    for field in range(HIT_LENGTH):
        held = hits[first * HIT_LENGTH + field]
        hits[first * HIT_LENGTH + field] = hits[second * HIT_LENGTH + field]
        hits[second * HIT_LENGTH + field] = held


@internal
def sift_down(hits: I32, start: int, count: int) -> None:
    """Restore a heap that has its weakest hit first."""
    parent = start
    while 2 * parent + 1 < count:
        child = 2 * parent + 1
        if child + 1 < count:
            child += weaker(hits[(child + 1) * HIT_LENGTH :], hits[child * HIT_LENGTH :])
        if weaker(hits[child * HIT_LENGTH :], hits[parent * HIT_LENGTH :]) == 0:
            return
        swap_hits(hits, parent, child)
        parent = child


@inlined
def make_heap(hits: I32, count: int) -> None:
    for index in range(count >> 1):
        sift_down(hits, (count >> 1) - 1 - index, count)


@internal
def keep_hit(hits: I32, tally: I32, capacity: int) -> None:
    """Take the hit that was written after those held. When full, drop the weakest."""
    if tally[HITS_HELD] < capacity:
        tally[HITS_HELD] += 1
        return
    if tally[HITS_DROPPED] == 0:
        tally[HITS_DROPPED] = 1
        make_heap(hits, capacity)
    if weaker(hits, hits[capacity * HIT_LENGTH :]) == 1:
        swap_hits(hits, 0, capacity)
        sift_down(hits, 0, capacity)


@inlined
def overlap(first: I32, second: I32, start: int, length: int) -> int:
    """The length that two hits share along one axis."""
    end = min(first[start] + first[length], second[start] + second[length])
    shared: int = max(end - max(first[start], second[start]), 0)
    return shared


@inlined
def at_least(part: int, whole: int, sixteenths: int) -> int:
    """1 if `part` is that share of `whole` or more."""
    if whole >= LARGE_AREA:  # the products below would pass 31 bits
        return 1 if part >= (whole >> SHARE_BITS) * sixteenths else 0
    return 1 if (part << SHARE_BITS) >= whole * sixteenths else 0


@internal
def sort_hits(hits: I32, count: int) -> None:
    """Best first."""
    make_heap(hits, count)
    for index in range(1, count):
        swap_hits(hits, 0, count - index)
        sift_down(hits, 0, count - index)


@inlined
def merge_hits(hits: I32, count: int, votes: I32, merge_overlap: int) -> int:
    """In turn, the strongest hit takes all whose IoU with it is `merge_overlap` sixteenths or more, and they vote."""
    boxes = 0
    left = count
    while boxes < left:
        leader = hits[boxes * HIT_LENGTH :]
        for field in range(HIT_LENGTH):
            votes[field] = 0
        votes[HIT_SCORE] = (leader[HIT_SCORE] >> VOTE_SHIFT) + 1
        total = left
        left = boxes + 1
        for index in range(boxes + 1, total):
            hit = hits[index * HIT_LENGTH :]
            shared = overlap(leader, hit, HIT_X, HIT_WIDTH) * overlap(leader, hit, HIT_Y, HIT_HEIGHT)
            either = leader[HIT_WIDTH] * leader[HIT_HEIGHT] - shared + hit[HIT_WIDTH] * hit[HIT_HEIGHT]
            if at_least(shared, either, merge_overlap) == 1:
                leader[HIT_SCORE] = min(leader[HIT_SCORE] + hit[HIT_SCORE], MAX_EVIDENCE)
                weight = min((hit[HIT_SCORE] >> VOTE_SHIFT) + 1, max(MAX_VOTES - votes[HIT_SCORE], 0))
                votes[HIT_SCORE] += weight
                for field in range(1, HIT_LENGTH):
                    votes[field] += weight * (hit[field] - leader[field])
            else:
                for field in range(HIT_LENGTH):
                    hits[left * HIT_LENGTH + field] = hit[field]
                left += 1
        for field in range(1, HIT_LENGTH):
            half = votes[HIT_SCORE] >> 1
            leader[field] += quotient(votes[field] + (half if votes[field] > 0 else -half), votes[HIT_SCORE])
        boxes += 1
    return boxes


@kernel
def group_hits(hits: I32, count: int, votes: I32, merge_overlap: int, suppress_overlap: int) -> int:
    """Turn hits into boxes, in place and best first, and return their number. A box's score is the sum of its hits'.

    A box is dropped if it shares `suppress_overlap` sixteenths of the smaller area with a better one.
    """
    sort_hits(hits, count)
    boxes = merge_hits(hits, count, votes, merge_overlap)
    sort_hits(hits, boxes)
    kept = 0
    for index in range(boxes):
        box = hits[index * HIT_LENGTH :]
        suppressed = 0
        for earlier in range(kept):
            better = hits[earlier * HIT_LENGTH :]
            common = overlap(better, box, HIT_X, HIT_WIDTH) * overlap(better, box, HIT_Y, HIT_HEIGHT)
            smaller = min(better[HIT_WIDTH] * better[HIT_HEIGHT], box[HIT_WIDTH] * box[HIT_HEIGHT])
            suppressed += at_least(common, smaller, suppress_overlap)
        if suppressed == 0:
            swap_hits(hits, kept, index)
            kept += 1
    return kept
