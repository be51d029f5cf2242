"""The trainable form of a detector: its filters in PyTorch, with batch norm and a mask of live blocks."""

import dataclasses

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import dct
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn import functional

from sparsight.optimizer.convolution.filters import Filter, Filters, live_blocks
from sparsight.runtime.convolution.network import GROUP

NORM_MOMENTUM = 0.03


def _whitening() -> Tensor:
    """Evens out a patch's cosine components, whose spread in photographs falls with frequency."""

    def plane(side: int, gain: float) -> NDArray[np.float64]:
        basis = np.kron(*[dct(np.eye(side), norm="ortho", axis=0)] * 2)
        frequencies = np.add.outer(np.arange(side), np.arange(side)).ravel()
        return np.asarray(basis.T * gain * np.where(frequencies, 1 + 0.5 * frequencies, 0.25) @ basis)

    return torch.tensor(block_diag(plane(4, 1), plane(2, 2), plane(2, 2)), dtype=torch.float32)


def per_weight(blocks: Tensor) -> Tensor:
    return blocks.repeat_interleave(GROUP, 0).repeat_interleave(GROUP, 1)


def per_block(weights: Tensor) -> Tensor:
    """The sum over each block."""
    return weights.reshape(len(weights) // GROUP, GROUP, -1, GROUP, *weights.shape[2:]).sum((1, 3))


def doubled(coarse: Tensor, like: Tensor) -> Tensor:
    return coarse if coarse.shape == like.shape else functional.interpolate(coarse, like.shape[2:])


class Convolution(nn.Module):
    mask: Tensor
    whitening: Tensor

    def __init__(self, layer: Filter, is_head: bool) -> None:
        super().__init__()
        self.layer = layer
        self.is_head = is_head
        self.weight = nn.Parameter(torch.tensor(layer.weights))
        self.bias = nn.Parameter(torch.tensor(layer.biases))
        self.gain = nn.Parameter(torch.ones(len(layer.biases)))
        self.norm = nn.BatchNorm2d(len(layer.biases), affine=False)
        self.register_buffer("mask", per_weight(torch.tensor(live_blocks(layer.weights))).float())
        self.register_buffer("whitening", _whitening())

    @property
    def is_stem(self) -> bool:
        return self.layer.source == 0

    def kernel(self) -> Tensor:
        """Pruned weights are held at zero, but the stem's are whitened first, and so masked here."""
        return (self.weight.flatten(1) @ self.whitening)[..., None, None] * self.mask if self.is_stem else self.weight

    def sums(self, source: Tensor, bias: Tensor | None = None) -> Tensor:
        return functional.conv2d(source, self.kernel(), bias, self.layer.stride, self.weight.shape[-1] // 2)

    def forward(self, source: Tensor, added: Tensor | None) -> Tensor:
        if self.is_head:
            return self.sums(source, self.bias)
        norm = self.norm
        result = functional.batch_norm(
            self.sums(source), norm.running_mean, norm.running_var, self.gain, self.bias, self.training, NORM_MOMENTUM
        )
        return (result if added is None else result.add_(doubled(added, result))).relu_()

    @torch.no_grad()
    def keep(self, blocks: NDArray[np.bool_]) -> None:
        self.mask.copy_(per_weight(torch.tensor(blocks)))
        if not self.is_stem:
            self.weight.mul_(self.mask)

    def statistics(self) -> tuple[Tensor, Tensor]:
        return self.norm.get_buffer("running_mean"), self.norm.get_buffer("running_var")

    @torch.no_grad()
    def normalise(self, source: Tensor, keep_function: bool) -> None:
        """Brings each filter to unit length, and sets the batch norm from a sample of the layer's input."""
        if self.is_stem and keep_function:
            self.weight.copy_(
                (self.weight.flatten(1) @ self.whitening.cpu().inverse().to(source.device))[..., None, None]
            )
        lengths = self.weight.flatten(1).norm(dim=1).clamp_min(1e-6)
        self.weight.div_(lengths[:, None, None, None])
        mean, variance = self.statistics()
        sums = self.sums(source)
        mean.copy_(sums.mean((0, 2, 3)))
        variance.copy_(sums.var((0, 2, 3)))
        if keep_function:
            self.gain.copy_(lengths * (variance + self.norm.eps).sqrt())
            self.bias.add_(lengths * mean)
        elif self.layer.added == self.layer.source:
            self.gain.fill_(0.3)  # a residual layer starts near the identity

    @torch.no_grad()
    def folded(self) -> Filter:
        weights, biases = self.kernel(), self.bias.detach()
        if not self.is_head:
            mean, variance = self.statistics()
            factors = self.gain / (variance + self.norm.eps).sqrt()
            weights = weights * factors[:, None, None, None]
            biases = biases - mean * factors
        return dataclasses.replace(self.layer, weights=weights.cpu().numpy().copy(), biases=biases.cpu().numpy().copy())


def as_input(patches: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """From bytes in the order image, row, column, channel. Every value is exact in bfloat16."""
    return patches.permute(0, 3, 1, 2).to(dtype).sub_(128).mul_(1 / 64)


class Network(nn.Module):
    def __init__(self, filters: Filters, sample: Tensor, *, trained: bool) -> None:
        """`sample` is a batch of patches, on the device to train on. If `trained`, the filters' function is kept."""
        super().__init__()
        self.filters = filters
        self.convolutions = [
            Convolution(one, tensor in filters.outputs) for tensor, one in enumerate(filters.layers, 1)
        ]
        self.registered = nn.ModuleList(self.convolutions)
        self.to(sample.device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        tensors = [as_input(sample)]
        with torch.no_grad():
            for convolution in self.convolutions:
                if not convolution.is_head:
                    convolution.normalise(tensors[convolution.layer.source], trained)
                tensors.append(self._apply_layer(convolution, tensors))
        self.train()

    @staticmethod
    def _apply_layer(convolution: Convolution, tensors: list[Tensor]) -> Tensor:
        layer = convolution.layer
        result: Tensor = convolution(tensors[layer.source], None if layer.added is None else tensors[layer.added])
        return result

    def forward(self, patches: Tensor) -> list[Tensor]:
        """Every tensor."""
        tensors = [patches]
        for convolution in self.convolutions:
            tensors.append(self._apply_layer(convolution, tensors))
        return tensors

    def folded(self) -> Filters:
        return Filters(tuple(convolution.folded() for convolution in self.convolutions), self.filters.outputs)
