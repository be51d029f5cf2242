"""The records that the scan's kernels share. Each becomes a struct in C."""

from typing import NamedTuple

from sparsight.runtime.vectors.subset import I8, I32, U8, U16

# What a cascade's windows are cut from.
CONTRAST_MAP = 0
GRADIENT_MAP = 1

# Positions, scales and ratios are fixed-point numbers.
FRACTION_BITS = 8
ONE = 1 << FRACTION_BITS
HALF = ONE >> 1

# A view is one level of the pyramid, or a part of one. Its positions and scales are in the frame's pixels.
VIEW_LEFT, VIEW_TOP = 0, 1  # where its first cell starts
VIEW_SCALE_X, VIEW_SCALE_Y = 2, 3  # of one of its pixels
VIEW_COLUMNS, VIEW_ROWS = 4, 5  # in cells
VIEW_LENGTH = 6

STAGE_FIRST_UNIT, STAGE_FIRST_RUN = 0, 1  # where its tables start
STAGE_FIRST_LAYER = 2  # this many units read the window, and the rest read units
STAGE_HIDDEN, STAGE_OUTPUTS = 3, 4
STAGE_FIRST_HIDDEN = 5  # where hidden values start, after the window's
STAGE_STRIDE = 6  # in cells
STAGE_THRESHOLD = 7
STAGE_CARRY = 8  # sixteenths of the score so far that are added to this stage's
STAGE_EQUALISED = 9  # 1 if it reads the face classifier's features of the box, in place of the map
STAGE_COLUMNS = 10

HIT_SCORE = 0
HIT_X, HIT_Y = 1, 2
HIT_WIDTH, HIT_HEIGHT = 3, 4
HIT_LENGTH = 5

HITS_HELD = 0
HITS_DROPPED = 1  # 1 once the buffer has overflowed
TALLY_LENGTH = 2


class GreyFrame(NamedTuple):
    pixels: U8
    width: int
    height: int
    stride: int
    step: int


class Cascade(NamedTuple):
    stages: I32
    units: I32
    offsets: U16
    weights: I8
    stage_count: int
    cell: int  # pixels of a view along a cell's side
    depth: int  # values of a cell in one plane
    planes: int  # 2 if edges have a polarity
    window_columns: int  # in cells
    window_rows: int
    box_width: int  # of the object, in a view's pixels
    box_height: int
    edge_threshold: int
    energy_floor: int
    threshold_drop: int = 0  # lowers every stage's threshold


class Workspace(NamedTuple):
    line: U8  # a blend of the frame's rows
    taps: U16
    firsts: U16
    shares: I8
    rings: U8  # the view's latest rows
    sums: U16
    energies: I32
    band: U8  # the map's latest rows
    direct: U16  # where the first stage's runs lie in the band
    batch: U8
    totals: I32  # one unit's sums, for the windows being judged
    places: I32  # of those windows
    corners: I32  # where they start in the band
    scores: I32  # their scores so far
    outputs: I32  # BATCH for each output of the stage
    survivors: I32  # the lanes of those that pass it
    queues: I32  # for each stage, the place and the score of each waiting window
    waiting: I32  # the length of each queue
    judged: I32  # for each stage, the windows that it has seen
    spent: I32  # see `lap`: for each stage, then for the map
    votes: I32  # of the hits that are being merged
    tally: I32  # of `hits`
    window_box: I32  # this and the next four serve equalised stages
    window_features: U8
    window_pixels: U8
    window_counts: U16
    window_sums: I32
    hits: I32  # last, so that in C any spare scratch lengthens it
    band_rows: int  # rows of windows in the band, a multiple of every stride
    capacity: int  # of `hits`
