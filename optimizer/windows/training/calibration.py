"""The range of each unit's value on real samples, from which int8 takes its scales."""

import numpy as np

from sparsight.optimizer.windows.training.passes import Wiring, forward, set_parameters, wire
from sparsight.optimizer.windows.training.tiles import TILE, Tiles
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import F32
from sparsight.runtime.windows.network import Network


@kernel
def _observe(wiring: Wiring, tiles: Tiles, lows: F32, highs: F32) -> None:
    for tile in range(len(tiles.inputs)):
        forward(wiring, tiles.inputs[tile])
        for index in range(len(lows)):
            lows[index] = min(lows[index], wiring.values[index])
            highs[index] = max(highs[index], wiring.values[index])


def calibrate(network: Network, samples: Tiles, spare: float = 0.0) -> tuple[tuple[float, float], ...]:
    """With `spare`, that share of a tile's lanes may pass the top, so that a few outliers do not cost all precision."""
    wiring = wire(network)
    set_parameters(wiring, np.concatenate([network.weights, network.biases]))
    lows, highs = (np.full((network.units, TILE), start, np.float32) for start in (np.inf, -np.inf))
    _observe(wiring, samples, lows.ravel(), highs.ravel())
    return tuple(
        zip(lows.min(axis=1).tolist(), np.quantile(highs, 1 - spare, axis=1).astype(np.float32).tolist(), strict=True)
    )
