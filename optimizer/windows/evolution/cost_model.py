"""A linear model of what a network costs on a target, fitted on a spread of networks that were measured there."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.windows.evolution.references import one_hidden_layer
from sparsight.runtime.windows.activations import LOGISTIC, RELU
from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.tables import Hardware, stand_in

FITTED_NETWORKS = 24
TERMS = 8


def terms(network: Network, hardware: Hardware) -> NDArray[np.float64]:
    """What cost grows with. Unrolled loops leave remainders, and software floats skip work on zeros."""
    layout = stand_in(network, hardware)
    remainders = [(layout.lengths % unrolling).sum() for unrolling in (2, 4)]
    ramps = (network.activations[: network.hidden] >= RELU).any()  # they bring a second table
    return np.array(
        [1, ramps, network.hidden > 0, network.hidden, layout.weights.size, len(network.sources), *remainders], float
    )


def spread_of_networks(features: Features, outputs: int, count: int, seed: int) -> list[Network]:
    """From no hidden unit to more than the reference has, and from thin scatter to solid fields."""
    rng, (rows, columns) = np.random.default_rng(seed), features.shape
    networks: list[Network] = []
    for hidden in np.geomspace(1, 65, count).round().astype(int) - (np.arange(count) < 2):
        reads = np.zeros((hidden, rows, columns), bool)
        size, density = rng.uniform(0.15, 1), rng.choice([0.2, 0.6, 1])
        for plane in reads:
            height, width = (int(rng.integers(1, int(size * side) + 2).clip(1, side)) for side in features.shape)
            top, left = rng.integers(rows - height + 1), rng.integers(columns - width + 1)
            plane[top : top + height, left : left + width] = rng.random((height, width)) < density
            plane[top, left] = True
        network = one_hidden_layer(
            reads.reshape(hidden, features.count), outputs, rng, shortcuts=hidden == 0 or rng.random() < 0.3
        )
        activations = np.where(np.arange(network.units) < hidden, RELU * (len(networks) % 2), LOGISTIC)
        networks.append(
            dataclasses.replace(network, weights=20 * network.weights, activations=activations)
        )  # as if trained
    return networks


def fit(networks: list[Network], costs: list[float], hardware: Hardware) -> list[float]:
    """Coefficients for `terms`, with the least relative error."""
    rows = np.array([terms(network, hardware) / cost for network, cost in zip(networks, costs, strict=True)])
    return [float(value) for value in np.linalg.lstsq(rows, np.ones(len(rows)), rcond=None)[0]]
