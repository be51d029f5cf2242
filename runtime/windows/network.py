"""The one network type: an immutable sparse feed-forward graph."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import F32, I32, U8
from sparsight.runtime.windows.activations import LOGISTIC, Activation, activate

MAX_NODES = 16384  # inputs and units together; offsets in exported tables have 16 bits
MAX_UNITS = 4096
MAX_EDGES = 1 << 22
MAX_WEIGHT = 1e6

ARRAY_TYPES: dict[str, type[np.generic]] = {
    "starts": np.int32,
    "sources": np.int32,
    "ties": np.int32,
    "weights": np.float32,
    "biases": np.float32,
    "activations": np.uint8,
}


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """Nodes are numbered inputs first, then units. A unit reads only earlier nodes, and the last units are outputs.

    Unit `u` owns edges `starts[u]:starts[u + 1]`, sorted by source. Edge `e` reads node `sources[e]` through
    `weights[ties[e]]`, so that edges can share a weight. No unit reads an output.
    """

    inputs: int
    outputs: int
    starts: I32
    sources: I32
    ties: I32
    weights: F32
    biases: F32
    activations: U8

    def __post_init__(self) -> None:
        self._freeze(**{name: getattr(self, name) for name in ARRAY_TYPES})
        self._check()
        self._check_weights()

    def _freeze(self, **arrays: ArrayLike) -> None:
        for name, given in arrays.items():
            array = np.array(given, ARRAY_TYPES[name])
            require(array.ndim == 1, f"a network's {name} must be one-dimensional")
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def _check_weights(self) -> None:
        require(np.abs(self.biases).max() <= MAX_WEIGHT, "a network's biases must be finite")
        require(np.abs(self.weights).max(initial=0) <= MAX_WEIGHT, "a network's weights must be finite")

    def _check(self) -> None:
        # Kernels check no bounds, so every index is checked here.
        units = self.units
        edges = len(self.sources)
        require(self.inputs >= 1 and 1 <= self.outputs <= units, "a network needs an input and an output")
        require(
            self.inputs + units <= MAX_NODES and units <= MAX_UNITS and edges <= MAX_EDGES,
            f"a network is limited to {MAX_NODES} nodes, {MAX_UNITS} units and {MAX_EDGES} edges",
        )
        require(
            len(self.starts) == units + 1 and len(self.activations) == units and len(self.ties) == edges,
            "a network's arrays differ in length",
        )
        ordered = self.starts[0] == 0 and self.starts[-1] == edges and (self.starts[1:] >= self.starts[:-1]).all()
        require(ordered, "a network's edge ranges are out of order")
        require(self.activations.max() < len(Activation), "a network has an unknown activation")
        if edges:
            earlier = self.sources < self.inputs + np.minimum(self.targets, self.hidden)
            require(self.sources.min() >= 0 and earlier.all(), "a unit reads a node that does not precede it")
            keys = self.targets * MAX_NODES + self.sources
            require((keys[1:] > keys[:-1]).all(), "a unit's sources are unsorted or repeated")
            require(self.ties.min() >= 0 and self.ties.max() < len(self.weights), "an edge has no weight")

    @classmethod
    def from_matrix(
        cls,
        mask: NDArray[np.bool_],
        weights: NDArray[Any],
        biases: ArrayLike,
        outputs: int = 1,
        activations: ArrayLike = LOGISTIC,
    ) -> "Network":
        """From matrices with a row for each unit and a column for each node."""
        units, nodes = mask.shape
        edges = np.flatnonzero(mask)
        return cls(
            nodes - units,
            outputs,
            np.searchsorted(edges, np.arange(units + 1) * nodes).astype(np.int32),
            (edges % nodes).astype(np.int32),
            np.arange(len(edges), dtype=np.int32),
            weights.ravel()[edges],
            np.asarray(biases),
            np.broadcast_to(np.asarray(activations), units),
        )

    @classmethod
    def from_arrays(cls, part: Mapping[str, NDArray[Any]]) -> "Network":
        require(part["sizes"].shape == (2,), "a network's sizes are its inputs and its outputs")
        inputs, outputs = map(int, part["sizes"])
        return cls(inputs, outputs, *(part[name] for name in ARRAY_TYPES))

    @functools.cached_property
    def _sizes(self) -> I32:
        return np.array([self.inputs, self.outputs], np.int32)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """As a file holds it."""
        return {"sizes": self._sizes} | {name: getattr(self, name) for name in ARRAY_TYPES}

    @property
    def units(self) -> int:
        return len(self.biases)

    @property
    def hidden(self) -> int:
        return self.units - self.outputs

    @property
    def connections(self) -> int:
        """Free weights and biases, as both papers count them."""
        return len(self.weights) + self.units

    @property
    def tied(self) -> bool:
        return bool(np.bincount(self.ties).max(initial=0) > 1)

    @functools.cached_property
    def targets(self) -> I32:
        """The unit that owns each edge."""
        return np.repeat(np.arange(self.units, dtype=np.int32), self.starts[1:] - self.starts[:-1])

    @functools.cached_property
    def links(self) -> I32:
        """The edges that join two units."""
        return np.flatnonzero(self.sources >= self.inputs).astype(np.int32)

    @functools.cached_property
    def levels(self) -> I32:
        """For each unit, its depth from 1. Units of a level do not read each other; outputs share the last."""
        levels = [1] * self.units
        sources, targets = self.sources[self.links] - self.inputs, self.targets[self.links]
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            levels[target] = max(levels[target], levels[source] + 1)
        levels[self.hidden :] = [max(levels[: self.hidden], default=0) + 1] * self.outputs
        return np.array(levels, np.int32)

    @functools.cached_property
    def inputs_read(self) -> I32:
        return np.unique(self.sources[self.sources < self.inputs])

    @property
    def edge_weights(self) -> F32:
        return self.weights[self.ties]

    def matrix(self, edge_values: NDArray[Any]) -> NDArray[Any]:
        """A value for each edge, spread over a row for each unit and a column for each node."""
        dense = np.zeros((self.units, self.inputs + self.units), edge_values.dtype)
        dense[self.targets, self.sources] = edge_values
        return dense

    def with_weights(self, weights: NDArray[Any], biases: NDArray[Any]) -> "Network":
        """The wiring is shared, with all that was worked out from it, and is not checked again."""
        require((weights.shape, biases.shape) == (self.weights.shape, self.biases.shape), "the weights do not fit")
        other = object.__new__(Network)
        vars(other).update(vars(self), wiring_memo=self.wiring_memo)
        other._freeze(weights=weights, biases=biases)
        other._check_weights()
        return other

    @functools.cached_property
    def wiring_memo(self) -> dict[str, object]:
        """Where the trainer keeps what does not depend on the weights."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        """A cluster is sent the fields, and nothing that was worked out from them."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def untied(self) -> "Network":
        """With a weight of its own for each edge, in their order."""
        own = np.arange(len(self.ties), dtype=np.int32)
        plain = len(self.weights) == len(own) and (self.ties == own).all()
        return self if plain else dataclasses.replace(self, weights=self.edge_weights, ties=own)

    def sums(self, inputs: NDArray[Any]) -> NDArray[np.float64]:
        """The definition: every unit's weighted sum, for rows of inputs. The outputs' sums are the logits."""
        values = np.zeros((self.inputs + self.units, len(inputs)))
        values[: self.inputs] = inputs.T
        sums = np.empty((self.units, len(inputs)))
        weights = self.edge_weights.astype(np.float64)
        for unit in range(self.units):
            edges = slice(self.starts[unit], self.starts[unit + 1])
            sums[unit] = weights[edges] @ values[self.sources[edges]] + self.biases[unit]
            values[self.inputs + unit] = activate(sums[unit], self.activations[unit])
        return sums.T

    def live_part(self) -> tuple["Network", NDArray[np.intp]]:
        """The same function, with every hidden unit on a path from an input to an output; and the units it keeps.

        A unit that no input reaches is a constant, and moves into the biases of the units that read it.
        """
        inner = self.links
        links = list(
            zip(inner.tolist(), (self.sources[inner] - self.inputs).tolist(), self.targets[inner].tolist(), strict=True)
        )
        fed = np.bincount(self.targets[self.sources < self.inputs], minlength=self.units) > 0
        biases = self.biases.copy()
        for edge, source, target in links:
            if fed[source]:
                fed[target] = True
            else:
                biases[target] += self.weights[self.ties[edge]] * activate(biases[source], self.activations[source])
        live = np.arange(self.units) >= self.hidden
        for _, source, target in reversed(links):
            live[source] |= live[target] and fed[source]
        if live.all():
            return self, np.flatnonzero(live)
        nodes = np.concatenate([np.ones(self.inputs, bool), live])
        kept = live[self.targets] & nodes[self.sources]
        used, ties = np.unique(self.ties[kept], return_inverse=True)
        counts = np.bincount(self.targets[kept], minlength=self.units)[live]
        network = Network(
            self.inputs,
            self.outputs,
            np.concatenate([[0], np.cumsum(counts)]),
            (np.cumsum(nodes, dtype=np.int32) - 1)[self.sources[kept]],
            ties.astype(np.int32),
            self.weights[used],
            biases[live],
            self.activations[live],
        )
        return network, np.flatnonzero(live)
