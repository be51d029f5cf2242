"""A whole detector: every level of a frame's pyramid, or the surroundings of one region."""

from typing import NamedTuple

from sparsight.runtime.jit import inlined, internal, kernel
from sparsight.runtime.vectors.clock import lap
from sparsight.runtime.vectors.subset import I32, quotient
from sparsight.runtime.windows.kernels.hits import group_hits
from sparsight.runtime.windows.kernels.maps import modulo
from sparsight.runtime.windows.kernels.scan import scan_view
from sparsight.runtime.windows.kernels.scan_types import (
    HALF,
    HIT_SCORE,
    HITS_DROPPED,
    HITS_HELD,
    ONE,
    VIEW_ROWS,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Cascade,
    GreyFrame,
    Workspace,
)
from sparsight.runtime.windows.kernels.views import LARGEST_OBJECT, level_view, region_view, times

NEARBY_SIZES = 3


class Pyramid(NamedTuple):
    aspects: I32  # of objects: width over height, in fixed point
    aspect_count: int
    ratio: int  # between levels, in fixed point
    merge_overlap: int  # see `group_hits`
    suppress_overlap: int
    min_height: int  # of objects, in pixels
    max_height: int
    band_top: int  # objects touch these rows of the frame
    band_bottom: int


@kernel
def pyramid_view(view: I32, cascade: Cascade, pyramid: Pyramid, frame: GreyFrame, number: int) -> int:
    """View `number` of the pyramid, finest first. Returns 1 if it has windows, 0 if not, and -1 past the last."""
    level = quotient(number, pyramid.aspect_count)
    height = ONE * pyramid.min_height
    for _level in range(level):
        height = times(height, pyramid.ratio)
    if height > min(times(ONE * pyramid.max_height, HALF + (pyramid.ratio >> 1)), LARGEST_OBJECT * frame.height):
        return -1
    width = times(height, pyramid.aspects[number - level * pyramid.aspect_count])
    return level_view(view, cascade, frame, width, height, pyramid.band_top, pyramid.band_bottom)


@inlined
def share_view(view: I32, cascade: Cascade, number: int, part: int, parts: int) -> int:
    """Cut a view down to one part's rows of windows. Returns 0 if it has none. Short views go whole to one part."""
    windows = view[VIEW_ROWS] - cascade.window_rows + 1
    if windows < parts * 4 * cascade.window_rows:
        return 1 if modulo(number, parts) == part else 0
    each = (quotient(windows - 1, parts) + 4) & -4  # a multiple of every stride
    view[VIEW_TOP] += part * each * cascade.cell * view[VIEW_SCALE_Y]
    view[VIEW_ROWS] = min(each, windows - part * each) + cascade.window_rows - 1
    return 1 if part * each < windows else 0


@kernel
def scan_frame(
    cascade: Cascade,
    pyramid: Pyramid,
    frame: GreyFrame,
    view: I32,
    work: Workspace,
    part: int,
    parts: int,
    map_kind: int,
    equalising: int,
) -> None:
    """The hits of one of `parts` shares of the pyramid."""
    work.tally[HITS_HELD] = 0
    work.tally[HITS_DROPPED] = 0
    for index in range(cascade.stage_count):
        work.judged[index] = 0
    lap(work.spent, cascade.stage_count + 1)
    number = 0
    found = pyramid_view(view, cascade, pyramid, frame, number)
    while found >= 0:
        if found == 1 and share_view(view, cascade, number, part, parts) == 1:
            scan_view(cascade, frame, view, work, map_kind, equalising)
        number += 1
        found = pyramid_view(view, cascade, pyramid, frame, number)


@kernel
def nearby_view(view: I32, cascade: Cascade, pyramid: Pyramid, frame: GreyFrame, region: I32, size: int) -> int:
    """The view around a region (x, y, width, height): a level smaller for size 0, as it is for 1, or a level larger."""
    ratio = ONE if size == 1 else (pyramid.ratio if size == 2 else quotient(ONE * ONE, pyramid.ratio))
    centre_x = ONE * region[0] + HALF * region[2]
    centre_y = ONE * region[1] + HALF * region[3]
    return region_view(view, cascade, frame, centre_x, centre_y, region[2] * ratio, region[3] * ratio)


@internal
def score_region(
    cascade: Cascade,
    pyramid: Pyramid,
    frame: GreyFrame,
    region: I32,
    view: I32,
    work: Workspace,
    map_kind: int,
    equalising: int,
) -> int:
    """The evidence for an object near a region. Its box is left in `work.hits`."""
    work.tally[HITS_HELD] = 0
    work.tally[HITS_DROPPED] = 0
    for size in range(NEARBY_SIZES):
        if nearby_view(view, cascade, pyramid, frame, region, size) == 1:
            scan_view(cascade, frame, view, work, map_kind, equalising)
    boxes = group_hits(work.hits, work.tally[HITS_HELD], work.votes, pyramid.merge_overlap, pyramid.suppress_overlap)
    evidence: int = work.hits[HIT_SCORE] if boxes > 0 else 0
    return evidence
