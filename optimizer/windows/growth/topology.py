"""The layers of LoCC and SymLoCC: 8x8 hidden units on a 32x32 plane, then cascade layers of 4x4."""

import itertools
from collections.abc import Hashable
from typing import Literal

import numpy as np

from sparsight.runtime.windows.activations import TANH
from sparsight.runtime.windows.kernels.identity import PLANE
from sparsight.runtime.windows.network import Network

Variant = Literal[551, 662, 773]

# The side of a field: hidden units on the plane, cascade units on the plane, and cascade units on the hidden layer.
FIELDS = {551: (5, 9, 3), 662: (6, 10, 4), 773: (7, 11, 5)}
HIDDEN_SIDE, CASCADE_SIDE = 8, 4
INPUTS = PLANE * PLANE

Parameter = tuple[Hashable, ...]  # names a weight or a bias, the same at every stage of growth


def _field(row: int, column: int, side: int, size: int, plane: int) -> list[int | None]:
    """The places that one of side x side units reads, or None past the border. The right half mirrors the left."""
    step, right = plane // side, column >= side // 2
    ys, xs = (
        range(start := index * step - (size - step) // 2, start + size)
        for index in (row, side - 1 - column if right else column)
    )
    return [
        y * plane + (plane - 1 - x if right else x) if 0 <= y < plane and 0 <= x < plane else None
        for y in ys
        for x in xs
    ]


def cascade_network(variant: Variant, symmetric: bool, layers: int, outputs: int) -> tuple[Network, list[Parameter]]:
    """With zero weights; and the name of each weight, then each bias.

    Weights past the border count, and have no edge.
    """
    near, far, inner = FIELDS[variant]
    units: dict[Hashable, list[tuple[int | None, Parameter]]] = {}
    for layer in range(layers + 1):
        side = CASCADE_SIDE if layer else HIDDEN_SIDE
        for row, column in itertools.product(range(side), repeat=2):
            unit, owner = (layer, row, column), (layer, row, min(column, side - 1 - column) if symmetric else column)
            reads = [
                (place, (owner, "plane", tap))
                for tap, place in enumerate(_field(row, column, side, far if layer else near, PLANE))
            ]
            if layer:
                hidden = _field(row, column, side, inner, HIDDEN_SIDE)
                reads += [
                    (None if place is None else INPUTS + place, (unit, "hidden", tap))
                    for tap, place in enumerate(hidden)
                ]
                first = INPUTS + HIDDEN_SIDE**2 + row * side + column
                reads += [(first + earlier * side**2, (unit, "cascade", earlier)) for earlier in range(layer - 1)]
            units[unit] = reads  # type: ignore[assignment]
    hidden_units = len(units)
    for output in range(outputs):
        units["output", output] = [(INPUTS + unit, ("output", output, unit)) for unit in range(hidden_units)]
    names = {
        name: index for index, name in enumerate(dict.fromkeys(name for reads in units.values() for _, name in reads))
    }
    edges = [sorted((place, names[name]) for place, name in reads if place is not None) for reads in units.values()]
    sources, ties = np.concatenate(edges).T
    zeros = np.zeros(len(names), np.float32), np.zeros(len(units), np.float32)
    network = Network(
        INPUTS, outputs, np.cumsum([0, *map(len, edges)]), sources, ties, *zeros, np.full(len(units), TANH)
    )
    return network, [*names, *((unit, "bias") for unit in units)]


def nguyen_widrow(network: Network, rng: np.random.Generator, gain: float = 1.0) -> np.typing.NDArray[np.float32]:
    """Weights, then biases. Each unit's weights have length 0.7 h^(1/n), for h units in its layer and n inputs."""
    sizes = np.full(network.units, CASCADE_SIDE**2)
    sizes[: HIDDEN_SIDE**2], sizes[network.hidden :] = HIDDEN_SIDE**2, network.outputs
    lengths = gain * 0.7 * sizes ** (1 / np.diff(network.starts))
    drawn, weights = rng.uniform(-0.5, 0.5, len(network.weights)), np.zeros(len(network.weights))
    norms = np.sqrt(np.bincount(network.targets, drawn[network.ties] ** 2))
    weights[network.ties] = drawn[network.ties] * (lengths / norms)[network.targets]
    return np.concatenate([weights, rng.uniform(-lengths, lengths)]).astype(np.float32)
