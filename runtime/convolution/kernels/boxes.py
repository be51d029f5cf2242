"""From the levels' cells to candidates, and from those to boxes. The order in which they arrive never matters."""

from sparsight.runtime.convolution.card import LEAST_LOGIT, OVERLAP_ONE, SUBPIXELS
from sparsight.runtime.convolution.interpreter import MAX_VOTES, POWERS_OF_TWO, VOTE_RANGE
from sparsight.runtime.convolution.kernels.records import (
    BOX_BOTTOM,
    BOX_CLASS,
    BOX_FIELDS,
    BOX_HEAD,
    BOX_LEFT,
    BOX_LENGTH,
    BOX_LOGIT,
    BOX_NEXT,
    BOX_RIGHT,
    BOX_TOP,
    BUFFER_ROWS,
    JOB_WIDTH,
    PASS_BAND_BOTTOM,
    PASS_BAND_TOP,
    PASS_OWN_BOTTOM,
    PASS_OWN_TOP,
    PASS_TOP,
    PASS_WIDTH,
    STEP_LENGTH,
    STEP_OCTAVE,
    Scan,
)
from sparsight.runtime.convolution.kernels.steps import buffer_field, positions, row_place
from sparsight.runtime.convolution.network import GROUP, PATCH
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32, U8, i32, quotient, remainder

BYTE_ZERO = 128  # a level's bytes are signed numbers plus this
CELL_BITS = 5  # offsets are in 1 / (1 << this) of a cell, and sizes in as much of an octave
CELL_ONE = 1 << CELL_BITS
HALF_SIZE_SHIFT = 9  # POWERS_OF_TWO has 10 bits. Sizes are 4 strides in 1/16 pixel, halved, and 4 octaves too high.
SIDE_LIMIT = 2048  # sides are cut to below this, so that two areas times OVERLAP_ONE fit 31 bits
END = -1  # of a list
SUPPRESSED = -2


@merged
def decode_box(scan: Scan, state: I32, box: I32, cell: U8, x: int, y: int, stride: int) -> int:
    """A cell's edges, cut to the frame. Returns 0 if nothing is left, or if the box belongs to a later pass."""
    for axis in range(2):
        centre = (CELL_ONE * (y if axis == 1 else x) + (CELL_ONE >> 1) + i32(cell[axis]) - BYTE_ZERO) * (stride >> 1)
        centre += axis * state[PASS_TOP] * SUBPIXELS
        size = i32(cell[2 + axis])
        half = (POWERS_OF_TWO[size & (CELL_ONE - 1)] * stride << (size >> CELL_BITS)) >> HALF_SIZE_SHIFT
        scaled = state[PASS_WIDTH + axis]
        whole = scan.job[JOB_WIDTH + axis]
        for end in range(2):
            edge = min(max(centre + (2 * end - 1) * half, 0), scaled * SUBPIXELS)
            if axis == 1 and (edge < state[PASS_BAND_TOP] * SUBPIXELS or edge > state[PASS_BAND_BOTTOM] * SUBPIXELS):
                return 0
            box[BOX_LEFT + 2 * end + axis] = quotient(edge * whole, scaled)  # under 2^30
    return 1 if box[BOX_RIGHT] > box[BOX_LEFT] and box[BOX_BOTTOM] > box[BOX_TOP] else 0


@merged
def best_class(logits: U8, plane: int, classes: int) -> int:
    """The first on ties."""
    best = 0
    greatest = -1
    for number in range(classes):
        value = i32(logits[(number >> 2) * plane + (number & 3)])
        if value > greatest:
            best = number
            greatest = value
    return best


@merged
def decode_level(scan: Scan, state: I32, index: int, count: int) -> int:
    """Append each cell that could be a box, or vote for one, to `count` candidates. Returns their new count."""
    octave = scan.steps[index * STEP_LENGTH + STEP_OCTAVE]
    width = positions(state[PASS_WIDTH], octave)
    plane = GROUP * buffer_field(scan, state, index, BUFFER_ROWS) * (width + 1)
    first = positions(state[PASS_OWN_TOP] - state[PASS_TOP], octave)
    cells = scan.bytes[GROUP * row_place(scan, state, index, first, width + 1) :]
    length = (positions(state[PASS_OWN_BOTTOM] - state[PASS_TOP], octave) - first) * (width + 1)
    for number in range(scan.classes):
        floor = max(scan.least[number] - VOTE_RANGE + 1, LEAST_LOGIT) + BYTE_ZERO
        logits = cells[(1 + (number >> 2)) * plane + (number & 3) :]
        for at in range(length):
            if i32(logits[GROUP * at]) >= floor:
                cell = cells[GROUP * at :]
                x = remainder(at, width + 1)
                if x < width and best_class(cell[plane:], plane, scan.classes) == number:
                    box = scan.boxes[count * BOX_LENGTH :]
                    box[BOX_LOGIT] = i32(logits[GROUP * at]) - BYTE_ZERO
                    box[BOX_CLASS] = number
                    count += decode_box(scan, state, box, cell, x, first + quotient(at, width + 1), PATCH << octave)
    return count


@merged
def ranks_after(box: I32, other: I32) -> int:
    """By logit, and then by every other field, so that the order is total."""
    if box[BOX_LOGIT] != other[BOX_LOGIT]:
        return 1 if box[BOX_LOGIT] < other[BOX_LOGIT] else 0
    for field in range(BOX_CLASS, BOX_FIELDS):
        if box[field] != other[field]:
            return 1 if box[field] > other[field] else 0
    return 0


@merged
def swap_boxes(boxes: I32, first: int, second: int) -> None:
    for field in range(BOX_FIELDS):
        held = boxes[first * BOX_LENGTH + field]
        boxes[first * BOX_LENGTH + field] = boxes[second * BOX_LENGTH + field]
        boxes[second * BOX_LENGTH + field] = held


@merged
def sort_boxes(boxes: I32, count: int) -> None:
    """Heapsort, best first."""
    start = count >> 1
    while count > 1:
        if start > 0:
            start -= 1
        else:
            count -= 1
            swap_boxes(boxes, 0, count)
        parent = start
        while 2 * parent + 1 < count:
            child = 2 * parent + 1
            if child + 1 < count:
                child += ranks_after(boxes[(child + 1) * BOX_LENGTH :], boxes[child * BOX_LENGTH :])
            if ranks_after(boxes[child * BOX_LENGTH :], boxes[parent * BOX_LENGTH :]) == 0:
                break
            swap_boxes(boxes, parent, child)
            parent = child


@merged
def overlaps(box: I32, other: I32, overlap: int) -> int:
    """1 if their IoU exceeds overlap / OVERLAP_ONE."""
    shared_width = min(box[BOX_RIGHT], other[BOX_RIGHT]) - max(box[BOX_LEFT], other[BOX_LEFT])
    shared_height = min(box[BOX_BOTTOM], other[BOX_BOTTOM]) - max(box[BOX_TOP], other[BOX_TOP])
    if shared_width <= 0 or shared_height <= 0:
        return 0
    width = box[BOX_RIGHT] - box[BOX_LEFT]
    height = box[BOX_BOTTOM] - box[BOX_TOP]
    other_width = other[BOX_RIGHT] - other[BOX_LEFT]
    other_height = other[BOX_BOTTOM] - other[BOX_TOP]
    shift = 0
    while (width | height | other_width | other_height) >> shift >= SIDE_LIMIT:
        shift += 1
    shared = (shared_width >> shift) * (shared_height >> shift)
    both = (width >> shift) * (height >> shift) + (other_width >> shift) * (other_height >> shift)
    return 1 if shared * OVERLAP_ONE > overlap * (both - shared) else 0


@merged
def find_suppressors(boxes: I32, count: int, overlap: int, width: int, height: int) -> None:
    """Set BOX_NEXT of each sorted box that a better one suppresses to SUPPRESSED less that one's number.

    Kept boxes are listed by the square that holds their centre. There are no more squares than boxes, so BOX_HEAD
    can start those lists.
    """
    shift = 6
    while ((width >> shift) + 1) * ((height >> shift) + 1) > count:
        shift += 1
    columns = (width >> shift) + 1
    for number in range(count):
        boxes[number * BOX_LENGTH + BOX_HEAD] = END
    stretch = max(
        quotient(OVERLAP_ONE * OVERLAP_ONE >> 1, overlap) + 1, OVERLAP_ONE
    )  # centres lie within this of sides
    for number in range(count):
        box = boxes[number * BOX_LENGTH :]
        x = (box[BOX_LEFT] + box[BOX_RIGHT]) >> 1
        y = (box[BOX_TOP] + box[BOX_BOTTOM]) >> 1
        across = quotient((box[BOX_RIGHT] - box[BOX_LEFT]) * stretch, OVERLAP_ONE) + 1
        down = quotient((box[BOX_BOTTOM] - box[BOX_TOP]) * stretch, OVERLAP_ONE) + 1
        best = number
        for row in range(max(y - down, 0) >> shift, (min(y + down, height) >> shift) + 1):
            for column in range(max(x - across, 0) >> shift, (min(x + across, width) >> shift) + 1):
                kept = i32(boxes[(row * columns + column) * BOX_LENGTH + BOX_HEAD])
                while kept != END:
                    other = boxes[kept * BOX_LENGTH :]
                    if kept < best and other[BOX_CLASS] == box[BOX_CLASS] and overlaps(box, other, overlap) != 0:
                        best = kept
                    kept = other[BOX_NEXT]
        if best < number:
            box[BOX_NEXT] = SUPPRESSED - best
        else:
            square = boxes[((y >> shift) * columns + (x >> shift)) * BOX_LENGTH :]
            box[BOX_NEXT] = square[BOX_HEAD]
            square[BOX_HEAD] = number


@merged
def voted_edge(boxes: I32, kept: int, field: int) -> int:
    """The mean over a kept box and the list of those that it suppresses. Edges are under 2^18, and votes 2^13."""
    box = boxes[kept * BOX_LENGTH :]
    votes = VOTE_RANGE
    total = VOTE_RANGE * box[field]
    voter = i32(box[BOX_HEAD])
    while voter != END:
        other = boxes[voter * BOX_LENGTH :]
        vote = VOTE_RANGE - (box[BOX_LOGIT] - other[BOX_LOGIT])
        if vote <= 0 or votes + vote > MAX_VOTES:
            break
        votes += vote
        total += vote * other[field]
        voter = other[BOX_NEXT]
    mean: int = quotient(total + (votes >> 1), votes)
    return mean


@merged
def suppress(boxes: I32, count: int, overlap: int, width: int, height: int) -> int:
    """Greedily, within each class, in a frame of this many box units. The kept boxes move to the front, best first."""
    if count == 0:
        return 0
    sort_boxes(boxes, count)
    find_suppressors(boxes, count, overlap, width, height)
    for number in range(count):
        boxes[number * BOX_LENGTH + BOX_HEAD] = END
    for back in range(count):
        box = boxes[(count - 1 - back) * BOX_LENGTH :]
        if box[BOX_NEXT] <= SUPPRESSED:
            owner = boxes[(SUPPRESSED - box[BOX_NEXT]) * BOX_LENGTH :]
            box[BOX_NEXT] = owner[BOX_HEAD]
            box[BOX_HEAD] = SUPPRESSED
            owner[BOX_HEAD] = count - 1 - back
    kept = 0
    for number in range(count):
        if boxes[number * BOX_LENGTH + BOX_HEAD] != SUPPRESSED:
            for field in range(BOX_FIELDS):
                own = boxes[number * BOX_LENGTH + field]
                boxes[kept * BOX_LENGTH + field] = own if field < BOX_LEFT else voted_edge(boxes, number, field)
            kept += 1
    return kept
