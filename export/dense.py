"""A convolutional detector as the dense, real-valued layers that other runtimes take, and checks of their results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.convolution import interpreter
from sparsight.runtime.convolution.card import LOGIT_ONE
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import BOX_CHANNELS, INPUT_CHANNELS, PATCH, Layer
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import U8

Reals = NDArray[np.float64]

MIDDLE = 128  # is taken from pixels and from a level's bytes
MAX_MEAN_GAP = 0.5  # in logits. Another rounding gives up to a quarter of this, and wrong wiring far more.


class DenseLayer(NamedTuple):
    """`convolved + biases + added`, cut to 0..255, or for a level to -128..127. Layer `i` writes tensor `i + 1`."""

    source: int  # tensor 0 is the RGB image, less MIDDLE
    weights: NDArray[np.int8]  # [output, input, row, column]
    scales: Reals  # the worth of a weight of 1, for each output
    biases: Reals
    stride: int
    added: int | None = None
    level: str = ""  # the name of the graph's output, if it is one

    @property
    def padding(self) -> int:
        return int(self.weights.shape[2] == 3)


def input_size(model: ConvolutionModel) -> tuple[int, int]:
    """The usual frame, scaled and then padded to whole patches."""
    above, below = model.card.scaling(*model.card.frame, model.card.min_size)
    width, height = (-(-max((side * above + below // 2) // below, 1) // PATCH) * PATCH for side in model.card.frame)
    return width, height


def _dense(layer: Layer, source: int, added: int | None) -> DenseLayer:
    scales = 0.5 ** layer.shifts.astype(np.float64)
    # A shift rounds down, by this much on average.
    return DenseLayer(source, layer.dense(), scales, layer.biases * scales - (1 - scales) / 2, layer.stride, added)


def _identity(source: int, channels: int) -> DenseLayer:
    return DenseLayer(
        source, np.eye(channels, dtype=np.int8)[..., None, None], np.ones(channels), np.zeros(channels), 1
    )


def _stem(layer: DenseLayer, greatest_weight: int) -> DenseLayer:
    """A 1x1 layer on the patches, with the conversion of colour and the cutting of patches folded in."""
    matrix, constants = interpreter.YCBCR[:, :3] / 128, (interpreter.YCBCR[:, 3] - 63.5) / 128
    places = [(0, y, x) for y, x in np.ndindex(PATCH, PATCH)]
    places += [(plane, 2 * y, 2 * x) for plane in (1, 2) for y, x in np.ndindex(2, 2)]
    patches, middles = np.zeros((INPUT_CHANNELS, 3, PATCH, PATCH)), np.zeros(INPUT_CHANNELS)
    for channel, (plane, y, x) in enumerate(places):
        patches[channel, :, y, x] = matrix[plane]
        middles[channel] = MIDDLE * matrix[plane].sum() + constants[plane]
    own = layer.weights[:, :, 0, 0] * layer.scales[:, None]
    folded = own @ patches.reshape(INPUT_CHANNELS, -1)
    scales = np.maximum(np.abs(folded).max(axis=1), 2**-12) / (greatest_weight - 1)
    # Each rounding error is carried to the next pixel, so that the errors cancel on smooth pictures.
    weights = np.diff(np.rint(np.cumsum(folded / scales[:, None], axis=1)), prepend=0).astype(np.int8)
    return DenseLayer(0, weights.reshape(-1, 3, PATCH, PATCH), scales, layer.biases + own @ middles, PATCH)


def dense_layers(model: ConvolutionModel, greatest_weight: int = 127) -> list[DenseLayer]:
    """The layers that the levels need. The levels come last, in the network's order."""
    network, layers = model.network, list[DenseLayer]()
    numbers: dict[int, int] = {}

    def describe(tensor: int) -> DenseLayer:
        if tensor == 0:
            return _stem(_identity(0, INPUT_CHANNELS), greatest_weight)
        layer = network.layers[tensor - 1]
        if (layer.source, layer.kernel, layer.stride, layer.added) == (0, 1, 1, None):
            return _stem(_dense(layer, 0, None), greatest_weight)
        return _dense(layer, number(layer.source), None if layer.added is None else number(layer.added))

    def number(tensor: int) -> int:
        if tensor not in numbers:
            layers.append(describe(tensor))
            numbers[tensor] = len(layers)
        return numbers[tensor]

    heads = [
        describe(level)
        if network.layers[level - 1].added is None
        else _identity(number(level), network.channels[level])
        for level in network.levels
    ]
    kept = slice(BOX_CHANNELS + len(model.classes))
    return layers + [
        head._replace(
            weights=head.weights[kept], scales=head.scales[kept], biases=head.biases[kept] - MIDDLE, level=f"level_{at}"
        )
        for at, head in enumerate(heads)
    ]


def tensor_sizes(layers: Sequence[DenseLayer], width: int, height: int) -> list[tuple[int, int]]:
    """The rows and columns of each tensor."""
    sizes = [(height, width)]
    for layer in layers:
        rows, columns = sizes[layer.source]
        sizes.append((-(-rows // layer.stride), -(-columns // layer.stride)))
    return sizes


def compare_levels(what: str, model: ConvolutionModel, picture: U8, found: Sequence[NDArray[Any]]) -> str:
    """`found` has each level of a BGR picture as [channel, y, x], in logits."""
    height, width = picture.shape[:2]
    tensors = interpreter.tensors(model.network, interpreter.patches(interpreter.planes(picture), width, height))
    gaps = [
        np.abs(values - (tensors[level][: len(values)].astype(np.float64) - MIDDLE) / LOGIT_ONE).ravel()
        for level, values in zip(model.network.levels, found, strict=True)
    ]
    mean, cells = np.concatenate(gaps).mean(), sum(values[0].size for values in found)
    require(mean <= MAX_MEAN_GAP, f"the {what} does not match the model: its logits differ by {mean:.2g} on average")
    return f"logits differ by {mean:.2g} on average, on {cells} cells"
