"""What the kernels share: one record, and the columns of its tables."""

from typing import NamedTuple

from sparsight.runtime.vectors.subset import I8, I16, I32, U8, U16

# The kinds of step. Each writes one buffer, which is [group][row][x] in words, with a word of padding after each row.
PATCHES = 0  # tensor 0, which is step 0
CONVOLVE = 1
CONVOLVE_SPLIT = 2  # a layer of stride 2, on the result of SPLIT
SPLIT = 3  # each 2x2 positions of the source, as four times the groups
DOUBLE = 4  # each position of the source, 2x2 times

# The columns of the table of steps.
STEP_KIND = 0
STEP_SOURCE = 1
STEP_ADDED = 2  # a step, or -1
STEP_GROUPS = 3
STEP_OCTAVE = 4  # its stride is PATCH << this
STEP_KERNEL = 5
STEP_PADDED = 6  # 1 if a 3x3 layer reads it, so that it has a row of zeros above and below
STEP_FIRST_GROUP = 7  # in the bounds, biases and shifts
STEP_IS_LEVEL = 8
STEP_LENGTH = 9

# A pass's layout: the places of its lines in bytes, and then a buffer for each step.
LINES_SUMS = 0
LINES_BLENDED = 1
LINES_SCALED = 2
LINES_UPPER = 3  # the chroma of a patch's upper half
LINES_STARTS = 4
LINES_WEIGHTS = 5
LINES_LENGTH = 6

# The columns of a buffer.
BUFFER_PLACE = 0  # in words
BUFFER_ROWS = 1  # of its ring; a buffer that holds its whole tensor never wraps
BUFFER_DELAY = 2  # it writes row y at this tick plus (y << octave)
BUFFER_PHASE_END = 3  # the steps before this one stream together
BUFFER_LENGTH = 4

# Pixel formats. Those up to GREY_STEPS are grey pixels that many bytes apart.
GREY_STEPS = 4
YUYV = 5
UYVY = 6
NV12 = 7
NV21 = 8
RGB565_BE = 9
RGB565_LE = 10
RGB = 11
RGBA = 12
BGR = 13
BGRA = 14

# The job: a frame, what is sought in it, and the progress of its passes.
JOB_WIDTH = 0
JOB_HEIGHT = 1
JOB_FORMAT = 2
JOB_ABOVE = 3  # the first pass's scale is this over the next
JOB_BELOW = 4
JOB_MIN_SIZE = 5
JOB_MAX_SIZE = 6
JOB_BAND_TOP = 7
JOB_BAND_BOTTOM = 8
JOB_PART = 9
JOB_PARTS = 10
JOB_REPEATED = 11  # 1 if it is the last job again, in a layout that keeps the tables of columns
JOB_PASSES = 12
JOB_ROW = 13  # the frame's next
JOB_LENGTH = 14

# The state of a pass: one run of the network, at one scale.
PASS_LAYOUT = 0  # where its layout starts
PASS_WIDTH = 1  # of the scaled frame
PASS_HEIGHT = 2
PASS_TOP = 3  # the scaled rows that the network runs on
PASS_BOTTOM = 4
PASS_BAND_TOP = 5  # those that its boxes must lie within
PASS_BAND_BOTTOM = 6
PASS_OWN_TOP = 7  # those whose cells give boxes
PASS_OWN_BOTTOM = 8
PASS_LINE = 9  # the scaled row that is being made
PASS_START = 10  # its span in the frame's rows, in 1 / SPAN_ONE
PASS_SPAN = 11
PASS_TAP = 12  # the frame's row that it takes next
PASS_LUMA_WORDS = 13  # of weights, for each scaled pixel
PASS_CHROMA_WORDS = 14
PASS_END = 15  # the scaled row at which this thread stops
PASS_SCALED = 16  # 0 if the frame keeps its size
PASS_SHARE = 17  # the weight of the rows that the line has taken
PASS_LENGTH = 18

# A candidate, or a box. Edges are in 1 / SUBPIXELS of the frame's pixels.
BOX_LOGIT = 0
BOX_CLASS = 1
BOX_LEFT = 2
BOX_TOP = 3
BOX_RIGHT = 4
BOX_BOTTOM = 5
BOX_FIELDS = 6
BOX_NEXT = 6  # these two link lists, during suppression
BOX_HEAD = 7
BOX_LENGTH = 8


class Scan(NamedTuple):
    """A network's tables, and the memory in which it works on one frame."""

    steps: I16
    step_count: int
    bounds: I32  # each output group's first block
    taps: U16
    weights: I8
    biases: I32
    shifts: U8
    classes: int
    overlap: int  # in 1 / OVERLAP_ONE
    margin: int  # the scaled rows that are kept on each side of a band
    largest: int
    grid: int  # the greatest stride
    reach: int  # no cell depends on scaled rows further from it; a multiple of `grid`
    layout: I32
    job: I32
    passes: I32
    least: I32  # logit, for each class
    offsets: I32  # of the taps of the step that is running
    lines: U8  # the frame's last two rows, as Y, Cb and Cr
    boxes: I32
    bytes: U8  # the memory that the layout divides, as each type
    signed_bytes: I8
    halves: U16
    words: I32
    spent: I32  # see `charge`
