"""What a convolutional detector computes, in plain NumPy. The kernels and the exported C give the same bits."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.convolution.card import (
    LEAST_LOGIT,
    OVERLAP_ONE,
    SUBPIXELS,
    ConvCard,
    least_logit,
)
from sparsight.runtime.convolution.network import BOX_CHANNELS, PATCH, ConvNetwork, Layer
from sparsight.runtime.frames import MAX_FRAME_SIDE

Array = NDArray[Any]

# JPEG's matrix times 128. For Y, Cb and Cr: the weights of red, green and blue, and a constant.
YCBCR = np.array([[38, 75, 15, 64], [-22, -42, 64, 16447], [64, -54, -10, 16447]], np.int32)
POWERS_OF_TWO = np.rint(1024 * 2 ** (np.arange(32) / 32)).astype(np.int16)
BAND_MARGIN = 6  # times `smallest`: the rows that a pass keeps on each side of a band
VOTE_RANGE = 32  # a suppressed box's vote falls from this to nothing, with its distance below the kept box's logit
MAX_VOTES = 4096


class Pass(NamedTuple):
    """The network runs on rows `top` to `bottom` of the frame, when that is scaled to `width` by `height`."""

    width: int
    height: int
    top: int
    bottom: int


def planes(image: Array) -> tuple[Array, Array, Array]:
    """Y, Cb and Cr of a grey or BGR image. Chroma is that of the even columns."""
    pixels = np.broadcast_to(np.atleast_3d(image)[..., :3], (*image.shape[:2], 3))
    blue, green, red = pixels.transpose(2, 0, 1).astype(np.int32)
    luma, cb, cr = ((r * red + g * green + b * blue + constant) >> 7 for r, g, b, constant in YCBCR)
    return luma, cb[:, ::2], cr[:, ::2]


def _resampled(plane: Array, length: int, one: int) -> Array:
    """Each new row is the mean over its span of rows. No span is shorter than a row, so enlarging is linear."""
    edges = np.arange(length + 1) * len(plane) * 256 // length
    spans = np.maximum(np.diff(edges), 256)
    starts = np.clip((edges[:-1] + edges[1:] - spans) >> 1, 0, len(plane) * 256 - spans)
    rows = (starts >> 8)[:, None] + np.arange(spans.max() // 256 + 3)
    covered = np.clip(rows * 256 - starts[:, None], 0, spans[:, None])
    weights = np.diff((covered * one + spans[:, None] // 2) // spans[:, None])
    taps = zip(np.minimum(rows, len(plane) - 1).T, weights.T, strict=False)
    return np.asarray(sum((plane[row] * weight[:, None] for row, weight in taps), one // 2) // one)


def patches(frame: Sequence[Array], width: int, height: int) -> Array:
    """Tensor 0, as [channel, y, x], from the three planes when scaled to this size."""
    channels = []
    for plane, step in zip(frame, (1, 2, 2), strict=True):
        side, columns = PATCH // step, -(-width // step)
        scaled = _resampled(_resampled(plane, height, 256).T, columns, 64).T
        padded = np.pad(scaled, ((0, -height % PATCH), (0, -columns % side)), "edge")[::step]
        channels += [padded[dy::side, dx::side] for dy in range(side) for dx in range(side)]
    return np.array(channels, np.uint8)


def _convolved(layer: Layer, tensor: Array) -> Array:
    reach, (_, height, width) = layer.kernel // 2, tensor.shape
    padded = np.pad(tensor, ((0, 0), (reach, reach), (reach, reach))).astype(np.float64)  # exact, and has BLAS
    dense = layer.dense().astype(np.float64)
    sums = sum(
        np.tensordot(dense[:, :, dy, dx], padded[:, dy : dy + height : layer.stride, dx : dx + width : layer.stride], 1)
        for dy, dx in np.ndindex(layer.kernel, layer.kernel)
    )
    return np.asarray((np.asarray(sums, np.int64) + layer.biases[:, None, None]) >> layer.shifts[:, None, None])


def next_tensor(network: ConvNetwork, earlier: Sequence[Array]) -> Array:
    layer = network.layers[len(earlier) - 1]
    values = _convolved(layer, earlier[layer.source])
    if layer.added is not None:
        times = network.strides[layer.added] // network.strides[len(earlier)]
        values += earlier[layer.added].repeat(times, 1).repeat(times, 2)[:, : values.shape[1], : values.shape[2]]
    return values.clip(0, 255).astype(np.uint8)


def tensors(network: ConvNetwork, first: Array) -> list[Array]:
    """Every tensor, as [channel, y, x], from tensor 0."""
    found = [first]
    for _ in network.layers:
        found.append(next_tensor(network, found))
    return found


def levels_of(network: ConvNetwork, frame: Sequence[Array], one: Pass) -> list[Array]:
    values = tensors(network, patches(frame, one.width, one.height)[:, one.top // PATCH : -(-one.bottom // PATCH)])
    return [values[tensor] for tensor in network.levels]


def passes(
    network: ConvNetwork,
    card: ConvCard,
    size: tuple[int, int],
    scaling: tuple[int, int],
    max_size: int,
    band: tuple[int, int],
) -> Iterator[Pass]:
    """Each pass is a quarter of the last one's scale, and finds the objects that were too large for that."""
    above, below = scaling
    margin, grid = min(BAND_MARGIN * card.smallest, card.largest), max(network.strides)
    while True:
        width, height = (max((side * above + below // 2) // below, 1) for side in size)
        top = max(band[0] * height // size[1] - margin, 0) // grid * grid
        bottom = min((band[1] * height // size[1] + margin + PATCH) // PATCH * PATCH, height)
        cropped = height > 3 * margin and 4 * (bottom - top) <= 3 * height
        yield Pass(width, height, top, bottom) if cropped else Pass(width, height, 0, height)
        seen = margin if cropped else card.largest
        if max_size * height // size[1] <= seen or not (cropped or 2 * min(width, height) > 3 * card.largest):
            return
        below *= 4


def candidates(level: Array, stride: int, classes: int, one: Pass, size: tuple[int, int]) -> Array:
    """Rows of logit, class, left, top, right and bottom. Edges are in 1/16 of the frame's pixels."""
    values = level.astype(np.int64) - 128
    logits = values[BOX_CHANNELS : BOX_CHANNELS + classes]
    y, x = (logits.max(axis=0) >= LEAST_LOGIT).nonzero()
    offsets, logs = values[:2, y, x], values[2:4, y, x]
    centres = (32 * np.array([x, y]) + 16 + offsets) * (stride // 2) + [[0], [one.top * SUBPIXELS]]
    halves = (POWERS_OF_TWO[logs & 31].astype(np.int64) * stride << ((logs >> 5) + 4)) >> 9
    scaled, frame = np.tile([[one.width], [one.height]], (2, 1)), np.tile(np.reshape(size, (2, 1)), (2, 1))
    edges = np.vstack([centres - halves, centres + halves]).clip(0, scaled * SUBPIXELS)
    within = (edges[1] >= one.top * SUBPIXELS) & (edges[3] <= one.bottom * SUBPIXELS)  # a later pass has the others
    edges = edges * frame // scaled
    rows = np.vstack([logits.max(axis=0)[y, x], logits.argmax(axis=0)[y, x], edges]).T
    return np.asarray(rows[within & (edges[2:] > edges[:2]).all(axis=0)])


def _overlapping(box: Array, others: Array, overlap: int) -> Array:
    """IoU > overlap / 256, on sides cut to 11 bits."""
    sides, other_sides = box[2:] - box[:2], others[:, 2:] - others[:, :2]
    shared_sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0)
    shift = np.maximum(np.frexp(np.maximum(sides.max(), other_sides.max(axis=1)))[1] - 11, 0)[:, None]
    area, other_areas, shared = ((pair >> shift).prod(axis=1) for pair in (sides, other_sides, shared_sides))
    return np.asarray(shared * OVERLAP_ONE > overlap * (area + other_areas - shared))


def suppressed(rows: Array, overlap: float) -> Array:
    """Greedy, within each class. A kept box becomes the weighted mean of itself and those that it suppresses."""
    rows = rows[np.lexsort((*rows.T[:0:-1], -rows[:, 0]))]
    kept = []
    while len(rows):
        best = rows[0]
        beaten = (rows[:, 1] == best[1]) & _overlapping(best[2:], rows[:, 2:], round(overlap * OVERLAP_ONE))
        beaten[0] = True
        votes = np.maximum(VOTE_RANGE - (best[0] - rows[beaten, 0]), 0)
        votes *= votes.cumsum() <= MAX_VOTES
        kept.append([*best[:2], *(votes @ rows[beaten, 2:] + votes.sum() // 2) // votes.sum()])
        rows = rows[~beaten]
    return np.array(kept, np.int32).reshape(-1, 6)


def boxes(
    network: ConvNetwork,
    card: ConvCard,
    size: tuple[int, int],
    levels: Callable[[Pass], Sequence[Array]],
    threshold: float | Sequence[float] | None = None,
    *,
    min_size: int | None = None,
    max_size: int | None = None,
    band: tuple[int, int] | None = None,
    scaling: tuple[int, int] | None = None,
) -> Array:
    """Rows as of `candidates`, best first, where `levels` runs the network. Boxes touch the rows of `band`."""
    min_size = card.min_size if min_size is None else min_size
    max_size = MAX_FRAME_SIDE if max_size is None else max_size
    band = band or (0, size[1])
    found = [
        candidates(level, network.strides[tensor], len(card.classes), one, size)
        for one in passes(network, card, size, scaling or card.scaling(*size, min_size), max_size, band)
        for tensor, level in zip(network.levels, levels(one), strict=True)
    ]
    rows = suppressed(np.vstack(found), card.overlap)
    logit, class_id, _, top, _, bottom = rows.T
    thresholds = np.broadcast_to(card.thresholds if threshold is None else threshold, len(card.classes))
    least = np.array([least_logit(one) for one in thresholds.tolist()])
    sized = (bottom - top >= min_size * SUBPIXELS) & (bottom - top <= max_size * SUBPIXELS)
    touching = (bottom >= band[0] * SUBPIXELS) & (top <= band[1] * SUBPIXELS)
    return np.asarray(rows[(logit >= least[class_id]) & sized & touching])


def detect(network: ConvNetwork, card: ConvCard, frame: Sequence[Array], *threshold: Any, **limits: Any) -> Array:
    """The `boxes` in a frame's `planes`."""
    size = frame[0].shape[1], frame[0].shape[0]
    return boxes(network, card, size, functools.partial(levels_of, network, frame), *threshold, **limits)
