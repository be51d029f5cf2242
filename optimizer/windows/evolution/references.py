"""The paper's reference topologies, with small random weights."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.network import Network

INITIAL_WEIGHT = 0.05

Field = tuple[int, int, int, int]  # x, y, width, height

# Rowley, Baluja and Kanade: quadrants, sixteenths and overlapping stripes, two copies of each.
FACE_FIELDS: list[Field] = 2 * [
    *((x, y, 10, 10) for y in (0, 10) for x in (0, 10)),
    *((x, y, 5, 5) for y in range(0, 20, 5) for x in range(0, 20, 5)),
    *((0, y, 20, 5) for y in range(0, 16, 3)),
]


def small_weights(rng: np.random.Generator, size: int | tuple[int, ...]) -> NDArray[np.float32]:
    return rng.uniform(-INITIAL_WEIGHT, INITIAL_WEIGHT, size).astype(np.float32)


def reinitialised(network: Network, rng: np.random.Generator) -> Network:
    return network.with_weights(small_weights(rng, len(network.weights)), small_weights(rng, network.units))


def one_hidden_layer(
    reads: NDArray[np.bool_], outputs: int, rng: np.random.Generator, shortcuts: bool = False
) -> Network:
    """`reads` has a row of inputs for each hidden unit."""
    hidden, inputs = reads.shape
    mask = np.zeros((hidden + outputs, inputs + hidden + outputs), bool)
    mask[:hidden, :inputs] = reads
    mask[hidden:, 0 if shortcuts else inputs : inputs + hidden] = True
    return Network.from_matrix(mask, small_weights(rng, mask.shape), small_weights(rng, len(mask)), outputs)


def field_network(fields: Sequence[Field], shape: tuple[int, int], outputs: int, rng: np.random.Generator) -> Network:
    reads = np.zeros((len(fields), *shape), bool)
    for unit, (x, y, width, height) in enumerate(fields):
        reads[unit, y : y + height, x : x + width] = True
    return one_hidden_layer(reads.reshape(len(fields), -1), outputs, rng)


def reference_network(features: Features, outputs: int, rng: np.random.Generator) -> Network:
    """Faces: 400-52-1 with 2905 connections. Cars: fully connected with shortcuts, and 20 to 25 hidden units."""
    if features.task in ("face", "identity"):
        return field_network(FACE_FIELDS, features.shape, outputs, rng)
    return one_hidden_layer(np.ones((rng.integers(20, 26), features.count), bool), outputs, rng, shortcuts=True)
