"""A network opened for editing."""

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.windows.evolution.references import small_weights
from sparsight.runtime.windows.network import MAX_NODES, MAX_UNITS, Network


class Genome:
    """Matrices with a row for each unit and a column for each node. Biases are always present."""

    def __init__(self, network: Network, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.inputs, self.outputs = network.inputs, network.outputs
        self.mask: NDArray[np.bool_] = network.matrix(np.ones(len(network.sources), bool))
        self.weights = network.matrix(network.edge_weights)
        self.biases = network.biases.copy()
        self.activations = network.activations.copy()
        self.levels = network.levels.copy()
        self.levels[network.hidden :] = max(self.levels[-1], 2)  # leaves room for a hidden layer

    @property
    def hidden(self) -> int:
        return len(self.mask) - self.outputs

    @property
    def connections(self) -> int:
        return int(np.count_nonzero(self.mask)) + len(self.mask)

    @property
    def full(self) -> bool:
        return len(self.mask) >= MAX_UNITS or self.mask.shape[1] >= MAX_NODES

    def vacancies(self) -> NDArray[np.intp]:
        """Flat indices of the absent connections that keep the layers: each leads to a deeper level."""
        vacant = ~self.mask
        units = np.arange(len(self.mask))
        vacant[:, self.inputs :] &= (self.levels[:, None] > self.levels) & (units[:, None] > units)
        return np.flatnonzero(vacant)

    def connect(self, unit: int, sources: NDArray[np.intp], rng: np.random.Generator) -> None:
        new = sources[~self.mask[unit, sources]]
        self.mask[unit, new] = True
        self.weights[unit, new] = small_weights(rng, len(new))

    def add_unit(self, sources: NDArray[np.intp], rng: np.random.Generator) -> None:
        """A hidden unit that reads `sources` and feeds every output."""
        unit, node = self.hidden, self.inputs + self.hidden
        self.mask = np.insert(np.insert(self.mask, unit, False, axis=0), node, False, axis=1)
        self.weights = np.insert(np.insert(self.weights, unit, 0, axis=0), node, 0, axis=1)
        self.biases = np.insert(self.biases, unit, small_weights(rng, 1))
        self.activations = np.insert(self.activations, unit, self.activations[0])
        self.levels = np.insert(self.levels, unit, 1)
        self.connect(unit, sources, rng)
        for output in range(unit + 1, len(self.mask)):
            self.connect(output, np.array([node]), rng)

    def live_units(self) -> NDArray[np.intp]:
        """Hidden units that still have a connection in and one out."""
        hidden = self.hidden
        return np.flatnonzero(
            self.mask[:hidden].any(axis=1) & self.mask[:, self.inputs : self.inputs + hidden].any(axis=0)
        )

    def repaired(self) -> Network | None:
        """The network without units that lie on no path from an input to an output; None if no path is left."""
        network = Network.from_matrix(self.mask, self.weights, self.biases, self.outputs, self.activations)
        live, _ = network.live_part()
        return live if len(live.sources) else None
