"""Lines and zones as rows of corners, and how far a point is from them."""

from sparsight.runtime.jit import internal
from sparsight.runtime.tracking.fixed_point import SUBPIXELS, share_of, square_root, times_share
from sparsight.runtime.tracking.tables import FRAME_WIDTH, MAX_PLACE
from sparsight.runtime.vectors.subset import I32

# A corner, and the edge from it to the next: its direction as a unit vector in 1/16384, and its length.
CORNER_X, CORNER_Y, EDGE_X, EDGE_Y, EDGE_SPAN, CORNER_LENGTH = range(6)
LINE_CORNERS = 2  # a zone has more
BORDER = 2 * SUBPIXELS  # nothing is seen to cross an edge this near the frame's


@internal
def along_edge(corner: I32, x: int, y: int) -> int:
    return (times_share(x - corner[CORNER_X], corner[EDGE_X]) + times_share(y - corner[CORNER_Y], corner[EDGE_Y])) >> 4


@internal
def across_edge(corner: I32, x: int, y: int) -> int:
    """Positive on the right, on the screen, facing along the edge."""
    return (times_share(y - corner[CORNER_Y], corner[EDGE_X]) - times_share(x - corner[CORNER_X], corner[EDGE_Y])) >> 4


@internal
def measure_edges(corners: I32, count: int) -> None:
    for index in range(count):
        corner = corners[index * CORNER_LENGTH :]
        following = (index + 1) * CORNER_LENGTH if index + 1 < count else 0
        end_x = corners[following + CORNER_X]
        end_y = corners[following + CORNER_Y]
        longer = max(abs(end_x - corner[CORNER_X]), abs(end_y - corner[CORNER_Y]))
        run = share_of(16 * abs(end_x - corner[CORNER_X]), longer)
        rise = share_of(16 * abs(end_y - corner[CORNER_Y]), longer)
        length = square_root(run * run + rise * rise)
        corner[EDGE_X] = share_of(16 * run, length) * (1 if end_x >= corner[CORNER_X] else -1)
        corner[EDGE_Y] = share_of(16 * rise, length) * (1 if end_y >= corner[CORNER_Y] else -1)
        corner[EDGE_SPAN] = along_edge(corner, end_x, end_y)


@internal
def passes_between_ends(line: I32, from_x: int, from_y: int, to_x: int, to_y: int) -> int:
    """For a step from one side of a line to the other."""
    before = abs(across_edge(line, from_x, from_y))
    start = along_edge(line, from_x, from_y)
    share = share_of(before, before + abs(across_edge(line, to_x, to_y)))
    meeting = start + times_share(along_edge(line, to_x, to_y) - start, share)
    return 1 if meeting >= -BORDER and meeting <= line[EDGE_SPAN] + BORDER else 0


@internal
def lies_on_border(corner: I32, following: I32, scene: I32) -> int:
    for axis in range(2):
        least = min(corner[CORNER_X + axis], following[CORNER_X + axis])
        most = max(corner[CORNER_X + axis], following[CORNER_X + axis])
        if most <= BORDER or least >= scene[FRAME_WIDTH + axis] - BORDER:
            return 1
    return 0


@internal
def depth_in_zone(corners: I32, count: int, scene: I32, x: int, y: int) -> int:
    """The distance to the nearest edge that can be crossed: positive inside, by the even-odd rule."""
    sign = -1
    nearest = MAX_PLACE
    for index in range(count):
        corner = corners[index * CORNER_LENGTH :]
        following = corners[((index + 1) * CORNER_LENGTH if index + 1 < count else 0) :]
        across = across_edge(corner, x, y)
        passes_down = corner[CORNER_Y] <= y and following[CORNER_Y] > y
        passes_up = corner[CORNER_Y] > y and following[CORNER_Y] <= y
        if (passes_down and across > 0) or (passes_up and across < 0):
            sign = -sign
        if corner[EDGE_SPAN] > 0 and lies_on_border(corner, following, scene) == 0:
            along = along_edge(corner, x, y)
            nearest = min(nearest, max(abs(across), max(-along, along - corner[EDGE_SPAN])))
    return sign * nearest
