"""Samples laid out for the trainer: in tiles, feature by feature."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.lanes import WIDTH, aligned_zeros
from sparsight.runtime.vectors.subset import F32, U8
from sparsight.runtime.windows.kernels.networks import INPUT_SCALE

TILE = 8 * WIDTH  # eight registers of sums hide the latency of a multiply-add
TILE_WORDS = TILE // 2


class Tiles(NamedTuple):
    """Inputs are bfloat16, which holds 7-bit features exactly and halves the traffic from the cache."""

    inputs: NDArray[np.uint32]  # tile, then feature by sample
    targets: F32  # tile, then output by sample
    present: F32  # tile, sample: 0 where the last tile is padded
    samples: int


def make_tiles(features: U8, labels: NDArray[Any], zero: int, outputs: int) -> Tiles:
    """With one output, label 1 is its target. With more, each label has its own."""
    return tiles_with_targets(features, labels[:, None] == np.arange(outputs) + (outputs == 1), zero)


@kernel
def _lay_out(inputs: NDArray[np.uint32], features: U8, order: NDArray[np.intp], levels: NDArray[np.uint32]) -> None:
    for tile in range(len(inputs)):
        for word in range(TILE_WORDS):
            sample = tile * TILE + word // WIDTH * 2 * WIDTH + word % WIDTH
            low, high = features[order[sample]], features[order[sample + WIDTH]]
            for feature in range(len(low)):
                inputs[tile, feature * TILE_WORDS + word] = levels[low[feature]] >> 16 | levels[high[feature]]


def tiles_with_targets(features: U8, targets: NDArray[Any], zero: int, order: NDArray[np.intp] | None = None) -> Tiles:
    """`targets` has a column for each output. `order` picks and orders the samples."""
    order = np.arange(len(features)) if order is None else order
    samples, tiles = len(order), -(-len(order) // TILE)
    order = np.pad(order, (0, tiles * TILE - samples), "edge")
    inputs = aligned_zeros(tiles * features.shape[1] * TILE_WORDS, np.uint32).reshape(tiles, -1)
    levels = ((np.arange(256) - zero) * INPUT_SCALE).astype(np.float32).view(np.uint32)
    _lay_out(inputs, np.ascontiguousarray(features), order, levels)
    by_output = targets[order].astype(np.float32).reshape(tiles, TILE, -1).transpose(0, 2, 1).reshape(tiles, -1)
    present = (np.arange(tiles * TILE) < samples).astype(np.float32).reshape(tiles, TILE)
    return Tiles(inputs, np.ascontiguousarray(by_output), present, samples)
