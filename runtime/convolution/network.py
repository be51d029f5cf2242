"""A convolutional network in integers: a list of block-sparse layers, checked once so that kernels need no checks."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import require

GROUP = 4  # channels in a group; a block joins one group of inputs to one group of outputs, at one tap
PATCH = 4  # pixels a side at one position of tensor 0
INPUT_CHANNELS = 24  # four rows of luma, then 2x2 of Cb and 2x2 of Cr
BOX_CHANNELS = 4  # of a level; its classes follow
LEAST_WEIGHT, GREATEST_WEIGHT = -64, 63  # so that a pair of products fits 16 bits
MAX_SHIFT = 20
MAX_CHANNELS = 1024
MAX_LAYERS = 128
MAX_STRIDE = 128
MAX_LEVELS = 5

ARRAY_TYPES: dict[str, Any] = {
    "counts": np.uint16,
    "taps": np.uint16,
    "weights": np.int8,
    "biases": np.int32,
    "shifts": np.uint8,
}


def _exactly(name: str, values: Any) -> NDArray[Any]:
    given = np.asarray(values)
    array = np.array(given, ARRAY_TYPES[name], order="C")
    require(np.array_equal(array, given), f"a layer's {name} do not fit {array.dtype}")
    array.flags.writeable = False
    return array


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    """`clamp(((bias + sum of weight * input) >> shift) + added, 0, 255)`, with zero padding."""

    source: int  # the tensor that it reads
    inputs: int  # that tensor's channels
    kernel: int
    stride: int
    added: int | None  # a tensor at the same stride as the result, or at twice that
    counts: NDArray[np.uint16]  # the live blocks of each output group
    taps: NDArray[np.uint16]  # of each block, rising within its group: (input group * kernel + row) * kernel + column
    weights: NDArray[np.int8]  # [block, output, input]
    biases: NDArray[np.int32]
    shifts: NDArray[np.uint8]

    def __post_init__(self) -> None:
        for name in ARRAY_TYPES:
            object.__setattr__(self, name, _exactly(name, getattr(self, name)))
        require(self.kernel in (1, 3) and self.stride in (1, 2), "a layer's kernel must be 1 or 3, its stride 1 or 2")
        require(
            all(0 < channels <= MAX_CHANNELS and channels % GROUP == 0 for channels in (self.inputs, self.outputs)),
            f"a layer's channels must be a multiple of {GROUP}, up to {MAX_CHANNELS}",
        )
        shapes = [getattr(self, name).shape for name in ARRAY_TYPES]
        blocks, outputs = int(self.counts.sum()), self.outputs
        require(
            shapes == [(outputs // GROUP,), (blocks,), (blocks, GROUP, GROUP), (outputs,), (outputs,)],
            "a layer's arrays differ in length",
        )
        require((self.taps < self.dense_taps).all(), "a block reads outside its layer's input")
        require((np.diff(self.groups * self.dense_taps + self.taps) > 0).all(), "a layer's blocks are out of order")
        require(
            ((self.weights >= LEAST_WEIGHT) & (self.weights <= GREATEST_WEIGHT)).all(),
            f"weights must be from {LEAST_WEIGHT} to {GREATEST_WEIGHT}",
        )
        require((self.shifts <= MAX_SHIFT).all(), f"shifts must be from 0 to {MAX_SHIFT}")
        require(self.worst_sum < 1 << 30, "a layer's sums could overflow")

    @classmethod
    def from_dense(
        cls, *, source: int, weights: Any, biases: Any, shifts: Any, stride: int = 1, added: int | None = None
    ) -> "Layer":
        """`weights` is [output, input, row, column]. Blocks of zeros are dropped."""
        dense = np.asarray(weights)
        require(
            dense.ndim == 4 and dense.shape[2] == dense.shape[3] and not (np.array(dense.shape[:2]) % GROUP).any(),
            f"weights must be (outputs, inputs, k, k) with channels a multiple of {GROUP}, but are {dense.shape}",
        )
        outputs, inputs, kernel, _ = dense.shape
        blocks = dense.reshape(outputs // GROUP, GROUP, inputs // GROUP, GROUP, kernel**2).transpose(0, 2, 4, 1, 3)
        blocks = blocks.reshape(outputs // GROUP, -1, GROUP, GROUP)
        live: NDArray[Any] = np.asarray(blocks.any(axis=(2, 3)))
        return cls(
            source=int(source),
            inputs=inputs,
            kernel=kernel,
            stride=int(stride),
            added=None if added is None else int(added),
            counts=live.sum(axis=1),
            taps=live.nonzero()[1].astype(np.uint16),
            weights=blocks[live],
            biases=biases,
            shifts=shifts,
        )

    def dense(self) -> NDArray[np.int8]:
        """[output, input, row, column]"""
        blocks = np.zeros((len(self.counts), self.dense_taps, GROUP, GROUP), np.int8)
        blocks[self.groups, self.taps] = self.weights
        split = blocks.reshape(len(self.counts), self.inputs // GROUP, self.kernel**2, GROUP, GROUP)
        return split.transpose(0, 3, 1, 4, 2).reshape(self.outputs, self.inputs, self.kernel, self.kernel)

    @property
    def outputs(self) -> int:
        return self.biases.size

    @property
    def blocks(self) -> int:
        return len(self.taps)

    @property
    def dense_taps(self) -> int:
        """The blocks of an output group, were they all live."""
        return self.inputs // GROUP * self.kernel**2

    @property
    def groups(self) -> NDArray[np.intp]:
        """The output group of each block."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def worst_sum(self) -> int:
        """No input gives a sum, or a part of one, of greater magnitude."""
        magnitudes = np.zeros((len(self.counts), GROUP), np.int64)
        np.add.at(magnitudes, self.groups, np.abs(self.weights).sum(axis=2))
        return int((255 * magnitudes.ravel() + np.abs(self.biases.astype(np.int64))).max())


@dataclasses.dataclass(frozen=True, eq=False)
class ConvNetwork:
    """Tensor 0 is the frame's patches, and layer `i` writes tensor `i + 1`. The tensors of `levels` hold boxes."""

    layers: tuple[Layer, ...]
    levels: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        object.__setattr__(self, "levels", tuple(map(int, self.levels)))
        require(0 < len(self.layers) <= MAX_LAYERS, f"a network has from 1 to {MAX_LAYERS} layers")
        for index, layer in enumerate(self.layers):
            require(
                0 <= layer.source <= index and 0 <= (layer.added or 0) <= index,
                f"layer {index} reads a tensor that no earlier layer writes",
            )
        channels, strides = self.channels, self.strides
        require(max(strides) <= MAX_STRIDE, f"strides are limited to {MAX_STRIDE}")
        for index, layer in enumerate(self.layers):
            require(layer.inputs == channels[layer.source], f"layer {index} does not match its source's channels")
            require(
                layer.added is None
                or (channels[layer.added] == layer.outputs and strides[layer.added] / strides[index + 1] in (1, 2)),
                f"layer {index} adds a tensor of another shape",
            )
        require(
            0 < len(self.levels) == len(set(self.levels)) <= MAX_LEVELS
            and all(0 < level < len(channels) and channels[level] > BOX_CHANNELS for level in self.levels),
            f"the levels must be 1 to {MAX_LEVELS} different layers' tensors, each with a box and classes",
        )

    @functools.cached_property
    def channels(self) -> tuple[int, ...]:
        """Of each tensor."""
        return (INPUT_CHANNELS, *(layer.outputs for layer in self.layers))

    @functools.cached_property
    def strides(self) -> tuple[int, ...]:
        """Of each tensor, in pixels of the scaled frame."""
        strides = [PATCH]
        for layer in self.layers:
            strides.append(strides[layer.source] * layer.stride)
        return tuple(strides)

    @property
    def blocks(self) -> int:
        return sum(layer.blocks for layer in self.layers)

    @property
    def connections(self) -> int:
        """The weights that are stored."""
        return self.blocks * GROUP**2

    def multiply_adds(self, width: int, height: int) -> int:
        """For one pass over a scaled frame of this size."""
        return sum(
            layer.blocks * GROUP**2 * -(-width // stride) * -(-height // stride)
            for layer, stride in zip(self.layers, self.strides[1:], strict=True)
        )
