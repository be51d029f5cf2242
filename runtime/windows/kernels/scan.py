"""A cascade over one view of a frame.

The map streams through a band of rows. The first stage reads the band in place, since neighbouring windows already
lie side by side there. Survivors queue for each later stage, and are judged BATCH at a time.
"""

from sparsight.runtime.jit import inlined, internal, kernel
from sparsight.runtime.vectors.clock import lap
from sparsight.runtime.vectors.dots import (
    BATCH,
    RUN,
    copy_run,
    dot_runs_batch,
    interleave_runs,
    rescale_batch,
    store_batch,
)
from sparsight.runtime.vectors.rows import copy_row
from sparsight.runtime.vectors.subset import I8, I32, U8, U16, i32, quotient
from sparsight.runtime.windows.kernels.face import AREA, face_features
from sparsight.runtime.windows.kernels.hits import keep_hit
from sparsight.runtime.windows.kernels.maps import band_pitch, begin_map, map_row, modulo
from sparsight.runtime.windows.kernels.networks import (
    BIAS,
    INT8_COLUMNS,
    LENGTH,
    LIMIT,
    MULTIPLIER,
    SCORE_LIMIT,
    SCORE_SHIFT,
    VALUE_SHIFT,
)
from sparsight.runtime.windows.kernels.scan_types import (
    FRACTION_BITS,
    HALF,
    HIT_HEIGHT,
    HIT_LENGTH,
    HIT_SCORE,
    HIT_WIDTH,
    HIT_X,
    HIT_Y,
    HITS_HELD,
    STAGE_CARRY,
    STAGE_COLUMNS,
    STAGE_EQUALISED,
    STAGE_FIRST_HIDDEN,
    STAGE_FIRST_LAYER,
    STAGE_FIRST_RUN,
    STAGE_FIRST_UNIT,
    STAGE_HIDDEN,
    STAGE_OUTPUTS,
    STAGE_STRIDE,
    STAGE_THRESHOLD,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_ROWS,
    VIEW_SCALE_X,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Cascade,
    GreyFrame,
    Workspace,
)

QUEUE = 5 * BATCH  # less than a batch waits, and a batch adds up to four finer windows for each of its own
ROW_SHIFT = 16  # a window's place holds its row above its column
COLUMN_MASK = (1 << ROW_SHIFT) - 1
CARRY_BITS = 4
MAX_OUTPUTS = 5  # the logit; then shifts of the box's left, top, right and bottom, in 1/1024 of its size
MAX_SHIFT = 448  # below half of the size, so that a box keeps an area
SIZE_SHIFT = 4  # a size drops these bits before it meets a shift, which keeps their product within 31 bits
PRODUCT_SHIFT = 10 - SIZE_SHIFT
MAX_HIT_SCORE = 8191


@inlined
def ramp_units(values: U8, first: int, end: int, units: I32, source: U8, offsets: U16, weights: I8, totals: I32) -> int:
    """ReLU units `first` to `end` on BATCH windows. Returns how many runs they have."""
    done = 0
    for index in range(first, end):
        unit = units[index * INT8_COLUMNS :]
        runs = unit[LENGTH]
        dot_runs_batch(totals, source, RUN, offsets[done:], weights[RUN * done :], runs)
        rescale_batch(totals, unit[BIAS], unit[LIMIT], unit[MULTIPLIER], VALUE_SHIFT)
        store_batch(values[(index & -RUN) * BATCH :], index & (RUN - 1), totals)
        done += runs
    return done


@inlined
def run_stage(cascade: Cascade, stage: I32, source: U8, offsets: U16, work: Workspace) -> None:
    """A stage's network on BATCH windows. Its first layer finds its runs in `source`, at `offsets` words."""
    units = cascade.units[stage[STAGE_FIRST_UNIT] * INT8_COLUMNS :]
    own_offsets = cascade.offsets[stage[STAGE_FIRST_RUN] :]
    weights = cascade.weights[RUN * stage[STAGE_FIRST_RUN] :]
    values = work.batch[stage[STAGE_FIRST_HIDDEN] * BATCH :]
    totals = work.totals
    hidden = stage[STAGE_HIDDEN]
    done = ramp_units(values, 0, stage[STAGE_FIRST_LAYER], units, source, offsets, weights, totals)
    for index in range(stage[STAGE_FIRST_LAYER], hidden):
        done += ramp_units(
            values, index, index + 1, units, work.batch, own_offsets[done:], weights[RUN * done :], totals
        )
    for output in range(stage[STAGE_OUTPUTS]):
        unit = units[(hidden + output) * INT8_COLUMNS :]
        dot_runs_batch(totals, work.batch, RUN, own_offsets[done:], weights[RUN * done :], unit[LENGTH])
        rescale_batch(totals, unit[BIAS], unit[LIMIT], unit[MULTIPLIER], SCORE_SHIFT)
        done += unit[LENGTH]
        outputs = work.outputs[output * BATCH :]
        for lane in range(BATCH):
            outputs[lane] = totals[lane] - SCORE_LIMIT


@inlined
def place_box(box: I32, cascade: Cascade, view: I32, place: int) -> None:
    """The object's box in the frame, in fixed point."""
    margin_x = cascade.window_columns * cascade.cell - cascade.box_width
    margin_y = cascade.window_rows * cascade.cell - cascade.box_height
    box[HIT_X] = view[VIEW_LEFT] + (((2 * (place & COLUMN_MASK) * cascade.cell + margin_x) * view[VIEW_SCALE_X]) >> 1)
    box[HIT_Y] = view[VIEW_TOP] + (((2 * (place >> ROW_SHIFT) * cascade.cell + margin_y) * view[VIEW_SCALE_Y]) >> 1)
    box[HIT_WIDTH] = cascade.box_width * view[VIEW_SCALE_X]
    box[HIT_HEIGHT] = cascade.box_height * view[VIEW_SCALE_Y]


@internal
def add_hit(cascade: Cascade, stage: I32, view: I32, work: Workspace, lane: int) -> None:
    """Record a window that passed the last stage."""
    hit = work.hits[work.tally[HITS_HELD] * HIT_LENGTH :]
    place_box(hit, cascade, view, work.places[lane])
    hit[HIT_SCORE] = min(work.scores[lane] - stage[STAGE_THRESHOLD] + cascade.threshold_drop + 1, MAX_HIT_SCORE)
    for axis in range(2):
        start = hit[HIT_X + axis]
        length = hit[HIT_WIDTH + axis]
        if stage[STAGE_OUTPUTS] == MAX_OUTPUTS:
            shifts = work.outputs[(1 + axis) * BATCH + lane :]
            near = (min(max(shifts[0], -MAX_SHIFT), MAX_SHIFT) * (length >> SIZE_SHIFT)) >> PRODUCT_SHIFT
            far = (min(max(shifts[2 * BATCH], -MAX_SHIFT), MAX_SHIFT) * (length >> SIZE_SHIFT)) >> PRODUCT_SHIFT
            start += near
            length += far - near
        hit[HIT_X + axis] = (start + HALF) >> FRACTION_BITS
        hit[HIT_WIDTH + axis] = max((length + HALF) >> FRACTION_BITS, 1)
    keep_hit(work.hits, work.tally, work.capacity)


@inlined
def pass_on(cascade: Cascade, number: int, view: I32, work: Workspace, count: int) -> None:
    """Send the survivors among `count` judged windows to the next stage, with their neighbours if it looks closer."""
    stage = cascade.stages[number * STAGE_COLUMNS :]
    places = work.places
    threshold = stage[STAGE_THRESHOLD] - cascade.threshold_drop
    carry = stage[STAGE_CARRY]
    survivors = 0
    passed = work.survivors
    scores = work.scores
    outputs = work.outputs
    for lane in range(BATCH):
        scores[lane] = outputs[lane] + ((scores[lane] * carry) >> CARRY_BITS)
    for lane in range(count):
        passed[survivors] = lane  # without a branch, which would be mispredicted
        survivors += 1 if scores[lane] >= threshold else 0
    work.judged[number] += count
    if number + 1 == cascade.stage_count:
        for index in range(survivors):
            add_hit(cascade, stage, view, work, passed[index])
        return
    queue = work.queues[2 * QUEUE * (number + 1) :]
    waiting = work.waiting[number + 1]
    finer = stage[STAGE_COLUMNS + STAGE_STRIDE]
    copies = 1 if finer == stage[STAGE_STRIDE] else 4
    last_column = view[VIEW_COLUMNS] - cascade.window_columns
    last_row = view[VIEW_ROWS] - cascade.window_rows
    for index in range(survivors):
        for copy in range(copies):
            place = places[passed[index]] + finer * (((copy >> 1) << ROW_SHIFT) + (copy & 1))
            queue[waiting] = place
            queue[QUEUE + waiting] = scores[passed[index]]
            waiting += 1 if (place & COLUMN_MASK) <= last_column and (place >> ROW_SHIFT) <= last_row else 0
    work.waiting[number + 1] = waiting


@internal
def gather_equalised(cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, lane: int) -> None:
    """Put the face classifier's features of a window's box, cut to the frame, into its lane."""
    box = work.window_box
    place_box(box, cascade, view, work.places[lane])
    left = min(max((box[HIT_X] + HALF) >> FRACTION_BITS, 0), frame.width - 1)
    top = min(max((box[HIT_Y] + HALF) >> FRACTION_BITS, 0), frame.height - 1)
    width = min(max((box[HIT_WIDTH] + HALF) >> FRACTION_BITS, 1), frame.width - left)
    height = min(max((box[HIT_HEIGHT] + HALF) >> FRACTION_BITS, 1), frame.height - top)
    region = frame.pixels[top * frame.stride + left * frame.step :]
    face_features(
        work.window_features,
        region,
        frame.stride,
        frame.step,
        width,
        height,
        work.window_pixels,
        work.window_counts,
        work.window_sums,
    )
    for start in range(0, AREA, RUN):
        copy_run(work.batch, start * BATCH + lane * RUN, work.window_features, start)


@internal
def judge_queues(
    cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, top: int, least: int, equalising: int
) -> None:
    """Judge every full batch, deepest stage first so that no queue overflows; then any queue of `least` windows."""
    lap(work.spent, 0)
    while True:
        number = -1
        for index in range(cascade.stage_count):
            if work.waiting[index] >= BATCH or (number < 0 and work.waiting[index] >= least):
                number = index
        if number < 0:
            return
        stage = cascade.stages[number * STAGE_COLUMNS :]
        count = min(work.waiting[number], BATCH)
        work.waiting[number] -= count
        queue = work.queues[2 * QUEUE * number + work.waiting[number] :]
        pitch = band_pitch(cascade, view)
        for lane in range(BATCH):
            place = queue[min(lane, count - 1)]
            work.places[lane] = place
            work.scores[lane] = queue[QUEUE + min(lane, count - 1)]
            work.corners[lane] = ((place >> ROW_SHIFT) - top) * cascade.planes * pitch + (
                place & COLUMN_MASK
            ) * cascade.depth
        if equalising == 1 and stage[STAGE_EQUALISED] == 1:
            for lane in range(count):
                gather_equalised(cascade, frame, view, work, lane)
        else:
            length = cascade.window_columns * cascade.depth
            for row in range(cascade.window_rows * cascade.planes):
                interleave_runs(work.batch[row * length * BATCH :], work.band[row * pitch :], work.corners, length)
        run_stage(cascade, stage, work.batch, cascade.offsets[stage[STAGE_FIRST_RUN] :], work)
        pass_on(cascade, number, view, work, count)
        lap(work.spent, number)


@internal
def scan_band(
    cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, top: int, rows: int, equalising: int
) -> None:
    """All windows whose top lies in the band's first `rows` rows. The band starts at row `top` of the map."""
    stage = cascade.stages
    stride = stage[STAGE_STRIDE]
    places = work.places
    scores = work.scores
    pitch = band_pitch(cascade, view) * cascade.planes
    apart = quotient(RUN, cascade.depth)  # cells between the windows of a batch
    columns = view[VIEW_COLUMNS] - cascade.window_columns + 1
    for row in range(0, rows, stride):
        for phase in range(0, apart, stride):
            for left in range(phase, columns, BATCH * apart):
                count = BATCH if left + BATCH * apart <= columns else quotient(columns - left + apart - 1, apart)
                for lane in range(BATCH):
                    places[lane] = ((top + row) << ROW_SHIFT) + left + lane * apart
                    scores[lane] = 0
                if equalising == 1 and stage[STAGE_EQUALISED] == 1:
                    for lane in range(count):
                        work.queues[lane] = places[lane]
                        work.queues[QUEUE + lane] = 0
                    work.waiting[0] = count
                    judge_queues(cascade, frame, view, work, top, 1, equalising)
                else:
                    run_stage(cascade, stage, work.band[row * pitch + left * cascade.depth :], work.direct, work)
                    pass_on(cascade, 0, view, work, count)
                    if work.waiting[1] >= BATCH:
                        judge_queues(cascade, frame, view, work, top, BATCH, equalising)
    judge_queues(cascade, frame, view, work, top, 1, equalising)


@kernel
def scan_view(cascade: Cascade, frame: GreyFrame, view: I32, work: Workspace, map_kind: int, equalising: int) -> None:
    """Add the view's hits to `work.hits`."""
    line = band_pitch(cascade, view)
    pitch = line * cascade.planes
    length = cascade.window_columns * cascade.depth
    stage = cascade.stages
    done = 0
    for index in range(stage[STAGE_FIRST_LAYER]):
        for run in range(done, done + cascade.units[index * INT8_COLUMNS + LENGTH]):
            offset = quotient(i32(cascade.offsets[run]) * RUN, BATCH)
            work.direct[run] = quotient(quotient(offset, length) * line + modulo(offset, length), RUN)
        done += cascade.units[index * INT8_COLUMNS + LENGTH]
    for index in range(cascade.stage_count + 1):
        work.waiting[index] = 0
    begin_map(cascade, frame, view, work, map_kind)
    shared = cascade.window_rows - 1  # rows that one band hands to the next
    top = 0
    rows = view[VIEW_ROWS]
    for row in range(rows):
        map_row(work.band[(row - top) * pitch :], cascade, frame, view, work, row, map_kind)
        if row - top + 1 == work.band_rows + shared or row + 1 == rows:
            lap(work.spent, cascade.stage_count)
            scan_band(cascade, frame, view, work, top, row - top + 1 - shared, equalising)
            for index in range(shared):
                copy_row(work.band[index * pitch :], work.band[(work.band_rows + index) * pitch :], pitch)
            top += work.band_rows
