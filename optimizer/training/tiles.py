"""Samples laid out for the trainer: in tiles, feature by feature."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.training.lanes import WIDTH
from sparsight.runtime.kernels.networks import INPUT_SCALE
from sparsight.runtime.kernels.subset import F32, U8

TILE = 8 * WIDTH  # eight registers of sums hide the latency of a multiply-add
TILE_WORDS = TILE // 2


class Tiles(NamedTuple):
    """Inputs are bfloat16, which holds 7-bit features exactly and halves the traffic from the cache."""

    inputs: NDArray[np.uint32]  # tile, then feature by sample
    targets: F32  # tile, then output by sample: 1 or 0
    present: F32  # tile, sample: 0 where the last tile is padded
    samples: int


def aligned_zeros(count: int, dtype: type[np.generic]) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector load straddles two."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)


def make_tiles(features: U8, labels: NDArray[Any], zero: int, outputs: int) -> Tiles:
    """With one output, label 1 is its target. With more, each label has its own."""
    samples, width = features.shape
    tiles = -(-samples // TILE)
    levels = ((np.arange(256) - zero) * INPUT_SCALE).astype(np.float32).view(np.uint32)
    inputs = aligned_zeros(tiles * width * TILE_WORDS, np.uint32).reshape(tiles, width, -1, WIDTH)
    for tile in range(tiles):
        rows = features[tile * TILE : (tile + 1) * TILE]
        halves = levels[np.pad(rows, ((0, TILE - len(rows)), (0, 0)), "edge").T].reshape(width, -1, 2, WIDTH)
        inputs[tile] = halves[:, :, 0] >> 16 | halves[:, :, 1]
    padded = np.pad(labels.astype(np.int32), (0, tiles * TILE - samples), constant_values=-1).reshape(tiles, 1, TILE)
    classes = np.arange(outputs)[:, None] + (outputs == 1)
    targets = (padded == classes).astype(np.float32).reshape(tiles, -1)
    return Tiles(inputs.reshape(tiles, -1), targets, (padded[:, 0] >= 0).astype(np.float32), samples)
