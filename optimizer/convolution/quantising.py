"""From float filters to the integer network that ships, and back again to go on training it."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsight.optimizer.convolution.filters import Filter, Filters, live_blocks
from sparsight.optimizer.convolution.network import as_input, doubled, per_weight
from sparsight.runtime.convolution.card import LOGIT_ONE
from sparsight.runtime.convolution.network import BOX_CHANNELS, GREATEST_WEIGHT, INPUT_CHANNELS, ConvNetwork, Layer
from sparsight.runtime.vectors.subset import U8

Doubles = NDArray[np.float64]

MIDDLE = 128  # the byte that means zero in the patches and in the outputs
INPUT_STEP = 1 / 64
BOX_STEP = 1 / 32
HIDDEN_STEP = 1 / 32  # for a network that was read back: any step gives the same function
GREATEST_SHIFT = 16  # more would only risk the bias's range
GREATEST_BIAS = 1 << 29
POSITIONS = 8192  # from which a layer's input is described


def _output_steps(channels: int) -> Doubles:
    return np.where(np.arange(channels) < BOX_CHANNELS, BOX_STEP, 1 / LOGIT_ONE)


@torch.no_grad()
def _observed(filters: Filters, sample: U8) -> tuple[list[Doubles], list[Doubles]]:
    """For each tensor: its channels' greatest values, and some of its positions as rows."""
    peaks, rows = [], []
    for images in torch.split(torch.from_numpy(sample), max((1 << 16) // sample[0, ..., 0].size, 1)):
        tensors: list[Tensor] = [as_input(images)]
        for layer in filters.layers:
            weights, biases = torch.tensor(layer.weights), torch.tensor(layer.biases)
            result = functional.conv2d(tensors[layer.source], weights, biases, layer.stride, weights.shape[-1] // 2)
            tensors.append((result if layer.added is None else result + doubled(tensors[layer.added], result)).relu_())
        flat = [tensor.permute(0, 2, 3, 1).flatten(0, 2) for tensor in tensors]
        peaks.append([one.amax(0).numpy() for one in flat])
        rows.append([one[:: len(one) * len(sample) // len(images) // POSITIONS | 1].double().numpy() for one in flat])
    return [np.max(one, 0).astype(np.float64) for one in zip(*peaks, strict=True)], list(
        map(np.vstack, zip(*rows, strict=True))
    )


def _steps(filters: Filters, peaks: list[Doubles]) -> list[Doubles]:
    """What one count of each channel's byte means. Tensors that are added share theirs."""
    streams, steps = filters.streams, [np.full(INPUT_CHANNELS, INPUT_STEP)]
    for tensor, stream in enumerate(streams[1:], 1):
        peak = np.max([own for own, other in zip(peaks, streams, strict=True) if other == stream], 0)
        hidden = np.maximum(peak, 0.05 * peak.max() + 1e-6) / 255  # a channel may wake on other images
        steps.append(_output_steps(len(peak)) if tensor in filters.outputs else hidden)
    return steps


def _rounded(weights: Doubles, inputs: Doubles) -> Doubles:
    """Each input's rounding error is passed to the later inputs that move with it, as in GPTQ."""
    live = per_weight(torch.tensor(live_blocks(weights.astype(np.float32)))).numpy()
    covariance = np.cov(inputs.T)
    damped = covariance + (0.01 * covariance.diagonal().mean() + 1e-3) * np.eye(len(covariance))
    spread, result = np.linalg.cholesky(np.linalg.inv(damped)).T, weights.copy()
    for channel, row in enumerate(spread):
        whole = np.rint(result[:, channel]).clip(-GREATEST_WEIGHT, GREATEST_WEIGHT) * live[:, channel]
        result -= (result[:, channel] - whole)[:, None] * (row / row[channel])[:, None, None]
        result[:, channel] = whole
    return result


def quantised(filters: Filters, sample: U8) -> ConvNetwork:
    """`sample` is a batch of patches, which sets each channel's range."""
    peaks, rows = _observed(filters, sample)
    steps, layers = _steps(filters, peaks), []
    for tensor, layer in enumerate(filters.layers, 1):
        counts = rows[layer.source] / steps[layer.source]
        weights = layer.weights * (steps[layer.source] / steps[tensor][:, None])[..., None, None]
        greatest = np.abs(weights).max(axis=(1, 2, 3)) + 1e-12
        shifts = np.floor(np.log2(GREATEST_WEIGHT / greatest)).clip(0, GREATEST_SHIFT)
        weights *= 2 ** shifts[:, None, None, None]
        whole = _rounded(weights, counts)
        biases = (layer.biases / steps[tensor] + MIDDLE * (tensor in filters.outputs) + 0.5) * 2**shifts - 0.5
        biases += (weights - whole).sum(axis=(2, 3)) @ counts.mean(0)  # what rounding took from the mean
        biases -= MIDDLE * (layer.source == 0) * whole.sum(axis=(1, 2, 3))
        layers.append(
            Layer.from_dense(
                source=layer.source,
                weights=whole,
                biases=np.rint(biases).clip(-GREATEST_BIAS, GREATEST_BIAS),
                shifts=shifts,
                stride=layer.stride,
                added=layer.added,
            )
        )
    return ConvNetwork(tuple(layers), filters.outputs)


def as_filters(network: ConvNetwork) -> Filters:
    layers = []
    for tensor, layer in enumerate(network.layers, 1):
        is_output, whole = tensor in network.levels, layer.dense().astype(np.float64)
        step = _output_steps(layer.outputs) if is_output else np.full(layer.outputs, HIDDEN_STEP)
        unit = 2.0 ** -layer.shifts.astype(np.float64)
        weights = whole * (unit * step / (HIDDEN_STEP if layer.source else INPUT_STEP))[:, None, None, None]
        biases = layer.biases + 0.5 + MIDDLE * (layer.source == 0) * whole.sum(axis=(1, 2, 3))
        biases = (biases * unit - 0.5 - MIDDLE * is_output) * step
        layers.append(
            Filter(layer.source, weights.astype(np.float32), biases.astype(np.float32), layer.stride, layer.added)
        )
    return Filters(tuple(layers), network.levels)
