"""Which views of a frame are scanned. Sizes are an object's width and height in pixels, in fixed point."""

from sparsight.runtime.jit import inlined, internal, kernel
from sparsight.runtime.vectors.subset import I32, quotient
from sparsight.runtime.windows.kernels.scan_types import (
    FRACTION_BITS,
    HALF,
    ONE,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_ROWS,
    VIEW_SCALE_X,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Cascade,
    GreyFrame,
)

OVERHANG = 2  # pixels of a view by which an object may stick out of the frame
SEARCH = 2  # cells that are searched on each side of a given region
MIN_SCALE = 32  # a view enlarges at most eight times
LARGEST_OBJECT = ONE + HALF  # as a share of the frame's side


@inlined
def times(size: int, ratio: int) -> int:
    """A size times a ratio in fixed point, without overflow."""
    return (size >> FRACTION_BITS) * ratio + (((size & (ONE - 1)) * ratio) >> FRACTION_BITS)


@inlined
def set_scales(view: I32, cascade: Cascade, frame: GreyFrame, width: int, height: int) -> int:
    """Returns 0 if objects of this size are too small to judge, or much larger than the frame."""
    view[VIEW_SCALE_X] = quotient(width, cascade.box_width)
    view[VIEW_SCALE_Y] = quotient(height, cascade.box_height)
    small = min(view[VIEW_SCALE_X], view[VIEW_SCALE_Y]) < MIN_SCALE
    return 0 if small or width > LARGEST_OBJECT * frame.width or height > LARGEST_OBJECT * frame.height else 1


@kernel
def level_view(
    view: I32, cascade: Cascade, frame: GreyFrame, width: int, height: int, band_top: int, band_bottom: int
) -> int:
    """The view for all objects of one size that touch the frame's rows `band_top` to `band_bottom`; 0 if none fit."""
    if set_scales(view, cascade, frame, width, height) == 0:
        return 0
    scale_x = view[VIEW_SCALE_X]
    scale_y = view[VIEW_SCALE_Y]
    margin_x = ((cascade.window_columns * cascade.cell - cascade.box_width + 1) >> 1) + OVERHANG
    margin_y = ((cascade.window_rows * cascade.cell - cascade.box_height + 1) >> 1) + OVERHANG
    top = max(ONE * band_top - height, 0)
    bottom = min(ONE * band_bottom + height, ONE * frame.height)
    view[VIEW_LEFT] = -margin_x * scale_x
    view[VIEW_TOP] = top - margin_y * scale_y
    view[VIEW_COLUMNS] = quotient(
        quotient(ONE * frame.width, scale_x) + 2 * margin_x + (cascade.cell >> 1), cascade.cell
    )
    view[VIEW_ROWS] = quotient(quotient(bottom - top, scale_y) + 2 * margin_y + (cascade.cell >> 1), cascade.cell)
    return 1 if view[VIEW_COLUMNS] >= cascade.window_columns and view[VIEW_ROWS] >= cascade.window_rows else 0


@internal
def region_view(
    view: I32, cascade: Cascade, frame: GreyFrame, centre_x: int, centre_y: int, width: int, height: int
) -> int:
    """The view for objects of one size near one place; 0 if there is none."""
    if set_scales(view, cascade, frame, width, height) == 0:
        return 0
    view[VIEW_COLUMNS] = cascade.window_columns + 2 * SEARCH
    view[VIEW_ROWS] = cascade.window_rows + 2 * SEARCH
    view[VIEW_LEFT] = centre_x - ((view[VIEW_COLUMNS] * cascade.cell * view[VIEW_SCALE_X]) >> 1)
    view[VIEW_TOP] = centre_y - ((view[VIEW_ROWS] * cascade.cell * view[VIEW_SCALE_Y]) >> 1)
    return 1
