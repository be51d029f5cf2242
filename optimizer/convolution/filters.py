"""A detector's layers in plain floats, which is the form in which they are created, edited and quantised."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.convolution.network import BOX_CHANNELS, GROUP, INPUT_CHANNELS, PATCH

RARE_LOGIT = -5.0  # a new class starts by finding nothing, as most cells should
Floats = NDArray[np.float32]


@dataclasses.dataclass(frozen=True)
class Filter:
    """Layer i writes tensor i + 1. Tensor 0 holds the patches, as (byte - 128) / 64."""

    source: int
    weights: Floats  # out, in, kernel, kernel; a block of zeros is pruned
    biases: Floats
    stride: int = 1
    added: int | None = None


@dataclasses.dataclass(frozen=True)
class Filters:
    layers: tuple[Filter, ...]
    outputs: tuple[int, ...]  # tensors with no ReLU: a box in cells and octaves, then a logit for each class

    @property
    def strides(self) -> list[int]:
        """Of each tensor, in pixels."""
        strides = [PATCH]
        for layer in self.layers:
            strides.append(strides[layer.source] * layer.stride)
        return strides

    @property
    def streams(self) -> list[int]:
        """For each tensor, the first of those that it is added to or from. A stream shares its channels and scales."""
        streams = [0]
        for layer in self.layers:
            streams.append(len(streams) if layer.added is None else streams[layer.added])
        return streams


def live_blocks(weights: Floats) -> NDArray[np.bool_]:
    """Indexed by output group, input group and the tap's row and column."""
    outputs, inputs, kernel, _ = weights.shape
    return np.asarray(weights.reshape(outputs // GROUP, GROUP, inputs // GROUP, GROUP, kernel, kernel).any(axis=(1, 3)))


def _random(rng: np.random.Generator, outputs: int, inputs: int, kernel: int) -> Floats:
    return np.asarray(rng.standard_normal((outputs, inputs, kernel, kernel)) / np.sqrt(inputs) / kernel, np.float32)


def _head(source: int, inputs: int, classes: int, rng: np.random.Generator) -> Filter:
    channels = BOX_CHANNELS + -(-classes // GROUP) * GROUP
    biases = np.full(channels, RARE_LOGIT, np.float32)
    biases[:BOX_CHANNELS] = 0
    weights = 0.05 * _random(rng, channels, inputs, 1)
    weights[BOX_CHANNELS + classes :] = 0
    return Filter(source, weights, biases)


def random_filters(
    classes: int, widths: Sequence[int], depths: Sequence[int], neck: int, rng: np.random.Generator
) -> Filters:
    """A stem of `widths[0]` channels and a stage for each other width, joined top-down, with a head on each stage."""
    layers: list[Filter] = []
    channels = [INPUT_CHANNELS]

    def add(source: int, width: int, kernel: int, stride: int = 1, added: int | None = None) -> int:
        weights = _random(rng, width, channels[source], kernel)
        layers.append(Filter(source, weights, np.zeros(width, np.float32), stride, added))
        channels.append(width)
        return len(layers)

    last, stages = 0, []
    for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        last = add(last, width, 3, stride=2) if index else add(last, width, 1)
        for _ in range(depth):
            last = add(last, width, 3, added=last)
        stages.append(last)
    coarser, outputs = None, []
    for stage in stages[:0:-1]:
        coarser = add(stage, neck, 1, added=coarser)
        layers.append(_head(add(coarser, neck, 3), neck, classes, rng))
        channels.append(len(layers[-1].biases))
        outputs.append(len(layers))
    return Filters(tuple(layers), tuple(outputs[::-1]))


def with_classes(filters: Filters, known: Sequence[int | None], rng: np.random.Generator) -> Filters:
    """Heads for other classes. `known` gives the old index of each, if it had one."""
    layers = list(filters.layers)
    for tensor in filters.outputs:
        old = layers[tensor - 1]
        new = _head(old.source, old.weights.shape[1], len(known), rng)
        pairs = [(BOX_CHANNELS + to, BOX_CHANNELS + index) for to, index in enumerate(known) if index is not None]
        to, index = np.array([*((channel, channel) for channel in range(BOX_CHANNELS)), *pairs]).T
        new.weights[to] = old.weights[index]
        new.biases[to] = old.biases[index]
        layers[tensor - 1] = new
    return Filters(tuple(layers), filters.outputs)


def _bypassed(filters: Filters) -> Filters:
    """Whatever read a residual layer that has no blocks left reads that layer's input."""
    standing_for, layers = [0], []
    for tensor, layer in enumerate(filters.layers, 1):
        source, added = standing_for[layer.source], layer.added and standing_for[layer.added]
        layers.append(dataclasses.replace(layer, source=source, added=added))
        standing_for.append(source if source == added and not layer.weights.any() else tensor)
    return Filters(tuple(layers), filters.outputs)


def narrowed(filters: Filters) -> Filters:
    """Without the layers, and the groups of channels, that no output depends on."""
    filters = _bypassed(filters)
    streams = filters.streams
    read = [
        np.zeros(INPUT_CHANNELS // GROUP, bool),
        *(np.zeros(len(one.biases) // GROUP, bool) for one in filters.layers),
    ]
    read[0][:] = True
    for tensor in filters.outputs:
        read[tensor][:] = True
    for tensor, layer in reversed(list(enumerate(filters.layers, 1))):
        if read[tensor].any():
            read[layer.source] |= live_blocks(layer.weights)[read[tensor]].any(axis=(0, 2, 3))
            read[layer.source][0] |= not read[layer.source].any()  # a tensor keeps at least one group
        if layer.added is not None:
            read[layer.added] |= read[tensor]
    kept = [np.repeat(read[stream], GROUP) for stream in streams]  # the first of a stream feeds all the others
    numbers = np.cumsum([groups.any() for groups in read]).tolist()
    layers = tuple(
        Filter(
            numbers[layer.source] - 1,
            (layer.weights * np.repeat(read[tensor], GROUP)[:, None, None, None])[kept[tensor]][:, kept[layer.source]],
            layer.biases[kept[tensor]],
            layer.stride,
            None if layer.added is None else numbers[layer.added] - 1,
        )
        for tensor, layer in enumerate(filters.layers, 1)
        if read[tensor].any()
    )
    return Filters(layers, tuple(numbers[tensor] - 1 for tensor in filters.outputs))
