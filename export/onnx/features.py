"""The feature kernels as ONNX operators. Whole numbers are held exactly, so the features are the same bits."""

import itertools
from typing import Any

import numpy as np

from sparsight.export.onnx.graph import Tensor
from sparsight.runtime.vectors.map_rows import CONTRAST_FLOOR, CONTRAST_GAIN
from sparsight.runtime.vectors.rows import ORIENTATIONS
from sparsight.runtime.windows.features import CarFeatures, FaceFeatures, Features, IdentityFeatures
from sparsight.runtime.windows.kernels.face import AREA, PLANE_NORM, PLANE_X, PLANE_Y, RANK_SCALE, SIDE
from sparsight.runtime.windows.kernels.identity import LOG_LEVELS, OCTAVE_LEVELS, PLANE, SLOPE_GAIN, SLOPE_LIMIT
from sparsight.runtime.windows.kernels.maps import CONTRAST_HALO, REACH
from sparsight.runtime.windows.kernels.resize import SAMPLES_PER_PIXEL


def axis_length(pixels: Tensor, axis: int) -> Tensor:
    return pixels.op("Shape", dtype=np.int64).op("Gather", axis)


def _decimated(pixels: Tensor, axis: int, side: int) -> Tensor:
    last = (axis_length(pixels, axis) - 1).op("Reshape", [1])
    skip = last / (SAMPLES_PER_PIXEL * side) + 1
    return pixels.op("Slice", last.op("Mod", skip) / 2, last + 1, [axis], skip)


def box_shares(edges: Tensor, lows: Tensor, half: Tensor, bits: int) -> Tensor:
    """As in `box_weights`: how much of a box that starts at `lows` lies before each edge between pixels."""
    reach = (edges * 256 - lows).op("Clip", 0, half * 2)
    return (reach * (half.graph.tensor(1 << 23) / half) + (1 << 23 - bits)) / (1 << 24 - bits)


def _box_weights(length: Tensor, side: int) -> Tensor:
    """`box_taps` as a matrix of `side` by `length`."""
    graph = length.graph
    half = (length * 128 / side).op("Max", 128)
    lows = length * (np.arange(1, 2 * side, 2, dtype=np.int64)[:, None] * 128) / side - half
    shares = box_shares(graph.tensor(1).op("Range", length, 1), lows, half, 8).cast(np.float32)
    nothing, everything = (np.full((side, 1), share, np.float32) for share in (0, 256))
    return shares.op("Concat", everything, axis=1) - graph.tensor(nothing).op("Concat", shares, axis=1)


def _resized(pixels: Tensor, side: int) -> Tensor:
    sampled = _decimated(_decimated(pixels, 1, side), 2, side).cast(np.float32)
    rows = (_box_weights(axis_length(sampled, 1), side) @ sampled + 128) >> 8
    return (rows @ _box_weights(axis_length(sampled, 2), side).op("Transpose") + 128) >> 8


def contrast_map(image: Tensor) -> Tensor:
    """As `contrast_row`, over the last two axes of an int32 tensor."""

    def box_sums(plane: Tensor) -> Tensor:
        for axis, gap in itertools.product((-2, -1), (1, 3)):  # 9 is 3 sums of 3
            first, second, third = (plane.trimmed(axis, step * gap, (2 - step) * gap) for step in range(3))
            plane = first + second + third
        return plane

    def inner(plane: Tensor) -> Tensor:
        return plane.op("Slice", [REACH, REACH], [-REACH, -REACH], [-2, -1])

    rest = inner(image) - (((box_sums(image) + 40) * 809) >> 16)
    contrast = inner(rest) * CONTRAST_GAIN / (box_sums(rest.op("Abs")) + CONTRAST_FLOOR)
    return contrast.op("Clip", -63, 63) + 64


def _identity(pixels: Tensor, features: IdentityFeatures) -> Tensor:
    window = _resized(pixels, PLANE)
    if not features.local_contrast:
        return (window >> 1).op("Reshape", [-1, features.count])
    table = OCTAVE_LEVELS if features.slopes else LOG_LEVELS
    levels = pixels.graph.tensor(table.astype(np.float32)).op("Gather", window.cast(np.int64))
    if features.slopes:
        below = levels.op("Gather", np.minimum(np.arange(PLANE, dtype=np.int64) + 1, PLANE - 1), axis=1)
        window = (below - levels).op("Clip", -SLOPE_LIMIT, SLOPE_LIMIT) * SLOPE_GAIN + 64
    else:
        padded = levels.op("Pad", [0, CONTRAST_HALO, CONTRAST_HALO] * 2, mode="edge")
        window = contrast_map(padded.cast(np.int32)).cast(np.float32)
    return window.op("Reshape", [-1, features.count])


def _face(pixels: Tensor, features: FaceFeatures) -> Tensor:
    window = _resized(pixels, SIDE).op("Reshape", [-1, AREA])
    basis = np.stack([np.ones(AREA), PLANE_X, PLANE_Y]).astype(np.float32)
    plane = (window @ basis.T).cast(np.int32) * 64 / np.array([AREA, PLANE_NORM, PLANE_NORM], np.int32)
    light = (plane.cast(np.float32) @ basis + (32 - 64 * 128)) >> 6
    levels = (window - light).op("Clip", 0, 255)

    indices = levels.cast(np.int64)
    empty = (levels * 0).op("Slice", [0], [256], [1])
    histogram = empty.op("ScatterElements", indices, levels * 0 + 1, axis=1, reduction="add")
    ranks = ((histogram.op("CumSum", np.array(1, np.int64)) * 2 - histogram) * RANK_SCALE) >> 16
    return ranks.op("GatherElements", indices, axis=1)


def _cell_members(length: Tensor, cells: int) -> Tensor:
    """`cells` by `length`: 1 where a pixel lies in a cell. The first and last pixel lie in none."""
    inner = (length - 2).op("Max", 0)
    places = length.graph.tensor(0).op("Range", length, 1) - 1
    before = [
        places.op("Less", inner * (np.arange(cells, dtype=np.int64)[:, None] + end) / cells).cast(np.float64)
        for end in (0, 1)
    ]
    return before[1] - before[0]


def edge_energies(planes: Tensor, threshold: int, orientations: int) -> Tensor:
    """As in `add_edges`: from one channel of pixels to a channel for each orientation, without the outer pixels."""

    def sobel(along: int, across: int) -> Tensor:
        slopes = planes.trimmed(along, 2, 0) - planes.trimmed(along, 0, 2)
        pairs = slopes.trimmed(across, 1, 0) + slopes.trimmed(across, 0, 1)
        return pairs.trimmed(across, 1, 0) + pairs.trimmed(across, 0, 1)

    dx, dy = sobel(3, 2), sobel(2, 3)
    across, down = dx.op("Abs") >> 2, dy.op("Abs") >> 2
    major, minor = across.op("Max", down), across.op("Min", down)

    def above(first: Tensor, second: Tensor | int) -> Tensor:
        return first.op("Greater", second).cast(planes.dtype)

    energy = (major + ((minor * 5) >> 5)).op("Max", (major * 27 + minor * 18) >> 5)
    energy = energy * above(energy, threshold)
    slanted = energy * above(minor * 128, major * 53)
    rising = slanted * above(dx * dy * -1, 0)
    upright = (energy - slanted) * above(down, across)
    channels = [energy - slanted - upright, slanted - rising, upright, rising]
    if orientations > len(channels):
        channels += [channel * above(slope * -1, 0) for channel, slope in zip(channels, (dx, dy, dy, dy), strict=True)]
    return channels[0].op("Concat", *channels[1:], axis=1)


def _car(pixels: Tensor, features: CarFeatures) -> Tensor:
    height, width = axis_length(pixels, 1), axis_length(pixels, 2)
    cells = features.cells
    planes = pixels.cast(np.float32).op("Unsqueeze", [1]).op("Pad", [0, 0, 1, 1] * 2)
    by_orientation = edge_energies(planes, features.edge_threshold, features.orientations).cast(np.float64)
    sums = _cell_members(height, cells) @ by_orientation @ _cell_members(width, cells).op("Transpose")

    energies = sums.op("Transpose", perm=[0, 2, 3, 1]).cast(np.int64)
    floor = ((height - 2).op("Max", 0) / cells) * ((width - 2).op("Max", 0) / cells) * features.energy_floor
    total = energies.op("Slice", [0], [ORIENTATIONS], [3]).op("ReduceSum", [3]) + floor
    divisor = total.op("Greater", (1 << 23) - 1).cast(np.int64) * 255 + 1
    total = (total / divisor).op("Max", 1)
    return ((energies / divisor * 127 + total / 2) / total).cast(np.float32).op("Reshape", [-1, features.count])


_EXTRACTORS: dict[str, Any] = {"face": _face, "car": _car, "identity": _identity}


def extract(features: Features, pixels: Tensor) -> Tensor:
    """From uint8 crops of any one size, to rows of features as floats."""
    rows: Tensor = _EXTRACTORS[features.task](pixels, features)
    return rows
