"""Mini-batch AdamW on cross-entropy, with gradual pruning of whole runs. It shares its passes with Rprop."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.windows.training.passes import Wiring, backward, forward, set_parameters, take_gradient, wire
from sparsight.optimizer.windows.training.pruning import best_runs, best_span_edges, input_runs
from sparsight.optimizer.windows.training.tiles import TILE, Tiles
from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.vectors.lanes import load, store
from sparsight.runtime.vectors.subset import F32, f32
from sparsight.runtime.windows.activations import LINEAR, LOGISTIC, fast_activate
from sparsight.runtime.windows.network import MAX_NODES, Network

BATCH_SAMPLES = 512
BETA_1, BETA_2 = 0.9, 0.99
REGRESSION_WEIGHT = 2.0
PRUNING_ROUNDS = 12
STEPS_AT_ONCE = 500  # between these, Python can report progress and take Ctrl-C


@inlined
def _compare(wiring: Wiring, targets: F32, present: F32, logits: int) -> None:
    """Outputs are linear. The first are logits; any others are fitted by least squares, on positive samples only."""
    first = (len(wiring.activations) - wiring.outputs) * TILE
    label, counted = load(targets, 0, TILE), load(present, 0, TILE)
    for output in range(logits):
        chance = fast_activate(load(wiring.values, first + output * TILE, TILE), LOGISTIC)
        store(wiring.deltas, first + output * TILE, (chance - load(targets, output * TILE, TILE)) * counted)
    for output in range(logits, wiring.outputs):
        miss = load(wiring.values, first + output * TILE, TILE) - load(targets, output * TILE, TILE)
        store(
            wiring.deltas,
            first + output * TILE,
            min(max(miss, f32(-0.25)), f32(0.25)) * label * counted * f32(REGRESSION_WEIGHT),
        )


@kernel
def _steps(
    wiring: Wiring, tiles: Tiles, batches: NDArray[np.intp], rates: F32, state: F32, decay: float, logits: int
) -> None:
    parameters, first, second, gradient = state[0], state[1], state[2], state[3]
    weights = len(parameters) - len(wiring.activations)
    for step in range(len(batches)):
        set_parameters(wiring, parameters)
        for tile in batches[step]:
            forward(wiring, tiles.inputs[tile])
            _compare(wiring, tiles.targets[tile], tiles.present[tile], logits)
            backward(wiring, tiles.inputs[tile])
        take_gradient(wiring, gradient)
        rate = rates[step]
        for index in range(len(parameters)):
            # The tiny terms keep the averages of a dead unit out of the slow denormal range.
            first[index] += f32(1 - BETA_1) * (gradient[index] + f32(1e-20) - first[index])
            second[index] += f32(1 - BETA_2) * (gradient[index] * gradient[index] + f32(1e-12) - second[index])
            shrink = f32(decay) * parameters[index] if index < weights else f32(0.0)
            parameters[index] -= rate * (first[index] / np.sqrt(second[index]) + shrink)


class Learner:
    """A network, untied, and Adam's averages, which outlive pruning. Its first `logits` outputs learn labels."""

    def __init__(
        self, network: Network, rng: np.random.Generator, decay: float = 0.02, logits: int = 1, run_length: int = RUN
    ) -> None:
        """Pruning removes `run_length` neighbouring weights at a time."""
        network = network.untied()
        self.network = network
        self._rng = rng
        self._decay = decay
        self._logits = logits
        self._run_length = run_length
        self._moments = np.stack([np.zeros(network.connections), np.full(network.connections, 100.0)]).astype(
            np.float32
        )

    @property
    def runs(self) -> int:
        return int(input_runs(self.network, self._run_length)[1].max(initial=-1)) + 1

    def learn(self, tiles: Tiles, samples: int, start_rate: float, end_rate: float) -> None:
        """The learning rate follows half a cosine."""
        network, per_batch = self.network, BATCH_SAMPLES // TILE
        steps = max(samples // BATCH_SAMPLES, 1)
        epochs = math.ceil(steps * per_batch / len(tiles.inputs))
        order = np.concatenate([self._rng.permutation(len(tiles.inputs)) for _ in range(epochs)])
        batches = order[: steps * per_batch].reshape(steps, per_batch)
        rates = (end_rate + (start_rate - end_rate) * (1 + np.cos(np.linspace(0, np.pi, steps))) / 2).astype(np.float32)
        state = np.vstack([np.concatenate([network.weights, network.biases]), self._moments, self._moments[:1]])
        wiring = wire(network)
        wiring.activations[network.hidden :] = LINEAR
        for start in range(0, steps, STEPS_AT_ONCE):
            _steps(
                wiring, tiles, batches[start : start + STEPS_AT_ONCE], rates[start:], state, self._decay, self._logits
            )
        self.network, self._moments = (
            network.with_weights(state[0, : -network.units], state[0, -network.units :]),
            state[1:3],
        )

    def prune_to(
        self, runs: int, tiles: Tiles, samples: int, rate: float, hidden: int | None = None, spans: bool = False
    ) -> None:
        """Remove runs, and hidden units down to `hidden`, in rounds while learning: fast at first and slowly near the
        end (Zhu and Gupta 2017). With `spans`, the runs that stay form whole spans."""
        start = np.array([self.runs, self.network.hidden])
        end = np.minimum(start, [runs, hidden or MAX_NODES])
        for remaining in np.linspace(1, 0, PRUNING_ROUNDS + 1)[1:]:
            runs_now, hidden_now = np.rint(end + (start - end) * remaining**3).astype(int)
            self._keep_best(runs_now, hidden_now, spans)
            self.learn(tiles, samples // PRUNING_ROUNDS, rate, rate)

    def _keep_best(self, runs: int, hidden: int, spans: bool) -> None:
        """Saliency is squared weights times their squared gradients, which no rescaling of a ReLU changes. A unit's
        is that of the edges that read it."""
        network = self.network
        saliency = network.weights**2 * self._moments[1, : -network.units]
        by_node = np.bincount(network.sources, saliency, network.inputs + network.units)[network.inputs :]
        dropped = np.argsort(-by_node[: network.hidden], kind="stable")[hidden:]
        live = ~np.isin(network.targets, dropped) & ~np.isin(network.sources - network.inputs, dropped)
        saliency = saliency * live
        live &= (
            best_span_edges(network, saliency, runs) if spans else best_runs(network, saliency, runs, self._run_length)
        )
        kept = np.pad(live, (0, network.units), constant_values=True)
        starts = np.concatenate([[0], np.cumsum(live)])[network.starts]
        changes: dict[str, Any] = {
            "sources": network.sources[live],
            "weights": network.weights[live],
            "ties": np.arange(live.sum()),
        }
        self.network, self._moments = dataclasses.replace(network, starts=starts, **changes), self._moments[:, kept]
