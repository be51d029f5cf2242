"""Which edges from inputs are worth their time: whole runs, or whole spans where the C reads those."""

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.vectors.dots import RUN, SPAN
from sparsight.runtime.windows.network import MAX_NODES, Network

Floats = NDArray[np.floating]


def input_runs(network: Network, length: int = RUN) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The edges from inputs, and the run that each belongs to."""
    edges = np.flatnonzero(network.sources < network.inputs)
    return edges, np.unique(network.targets[edges] * MAX_NODES + network.sources[edges] // length, return_inverse=True)[
        1
    ]


def best_runs(network: Network, saliency: Floats, runs: int, length: int = RUN) -> NDArray[np.bool_]:
    """For each edge: whether it joins two units, or lies in one of the most salient runs."""
    edges, run_of_edge = input_runs(network, length)
    kept = np.ones(len(saliency), bool)
    kept[edges] = np.isin(run_of_edge, np.argsort(-np.bincount(run_of_edge, saliency[edges]), kind="stable")[:runs])
    return kept


def best_spans(saliency: Floats, spans: int) -> NDArray[np.bool_]:
    """From a row of inputs for each unit, a mask of each unit's most salient spans. They are taken greedily."""
    by_run = saliency.reshape(len(saliency), -1, RUN).sum(axis=2, dtype=np.float64)
    kept, length = np.zeros(by_run.shape, bool), SPAN // RUN
    sums = np.zeros((len(by_run), by_run.shape[1] + 1))
    for _ in range(spans):
        np.cumsum(by_run * ~kept, axis=1, out=sums[:, 1:])
        starts = (sums[:, length:] - sums[:, :-length]).argmax(axis=1)
        np.put_along_axis(kept, starts[:, None] + np.arange(length), True, axis=1)
    return np.repeat(kept, RUN, axis=1)


def best_span_edges(network: Network, saliency: Floats, runs: int) -> NDArray[np.bool_]:
    """As `best_runs`, with the same number of spans for each hidden unit, since four take the time of their longest."""
    spans = max(round(runs * RUN / SPAN / network.hidden), 1)
    kept = best_spans(network.matrix(saliency)[:, : network.inputs], spans)
    return (network.sources >= network.inputs) | kept[network.targets, np.minimum(network.sources, network.inputs - 1)]


def widened(network: Network) -> Network:
    """With every hidden unit reading all inputs, the new ones by zero weights, and no other hidden unit.

    Pruning can then fill the spans that a narrow field would leave mostly empty.
    """
    mask = network.matrix(np.ones(len(network.sources), bool))
    mask[: network.hidden] = np.arange(mask.shape[1]) < network.inputs
    weights = network.matrix(network.edge_weights)
    return Network.from_matrix(mask, weights, network.biases, network.outputs, network.activations)
