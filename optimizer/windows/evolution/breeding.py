"""Making and training individuals. Each has its own random stream, so any thread or machine may make it."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from sparsight.optimizer.data.practice import people_tiles, practice_tiles
from sparsight.optimizer.data.splits import Part, Splits
from sparsight.optimizer.windows.evolution.operators import apply_operators, draw_operators, prune
from sparsight.optimizer.windows.evolution.references import one_hidden_layer, reference_network, reinitialised
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.optimizer.windows.training.adam import Learner
from sparsight.optimizer.windows.training.pruning import widened
from sparsight.optimizer.windows.training.rprop import Schedule, Trained, train
from sparsight.optimizer.windows.training.tiles import Tiles
from sparsight.runtime.vectors.dots import ABREAST, RUN, SPAN
from sparsight.runtime.windows.activations import LOGISTIC, RELU
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.tables import round_up

Rng = np.random.Generator
Offspring = tuple[Trained, Sequence[str]]  # and the operators that made it

OFFSPRING, SELECTION, REFERENCE, NOISE = range(4)  # random streams


def stream(settings: Settings, kind: int, number: int) -> Rng:
    return np.random.default_rng([kind, number, settings.seed])


class Breeder:
    """The paper's way: iRprop+ on the squared error, from copies of the reference."""

    GL_ALPHA = 5.0
    FRESH_STEP, INHERITED_STEP = 0.05, 0.002  # Rprop's first step; a large one would throw trained weights away

    def __init__(self, settings: Settings, splits: Splits, start: Network | None) -> None:
        self.settings, self.splits, self.start = settings, splits, start
        self.people = splits.features.names_people
        self.validation = people_tiles(splits, splits.validation) if self.people else splits.tiles(splits.validation)

    @functools.cached_property
    def train(self) -> Tiles:
        """The default method never asks for it when it starts from a given network."""
        if self.people:
            return practice_tiles(self.splits, stream(self.settings, NOISE, 0))
        return self.splits.tiles(self.splits.train)

    def _fresh(self, rng: Rng) -> Network:
        return reference_network(self.splits.features, self.splits.outputs, rng)

    def _learn(self, network: Network, first_step: float) -> Trained:
        stop = np.inf if self.settings.method == "pr" else self.GL_ALPHA
        return train(network, self.train, self.validation, Schedule(self.settings.epochs, stop, first_step))

    def founder(self, number: int) -> Offspring:
        rng = stream(self.settings, OFFSPRING, number)
        if self.start:
            return self._learn(
                apply_operators(self.start, self.splits.features.shape, ["jog-weights"], rng), self.INHERITED_STEP
            ), ()
        return self._learn(self._fresh(rng), self.FRESH_STEP), ()

    def child(self, number: int, parent: Network, probabilities: dict[str, float]) -> Offspring:
        rng, shape = stream(self.settings, OFFSPRING, number), self.splits.features.shape
        operators = draw_operators(probabilities, rng) if probabilities else []
        network = (
            apply_operators(parent, shape, operators, rng)
            if operators
            else prune(parent, shape, self.settings.prune_share)
        )
        return self._retrain(network, rng), operators

    def _retrain(self, network: Network, rng: Rng) -> Trained:
        if self.start or self.settings.on_pixels:
            return self._learn(network, self.INHERITED_STEP)
        return self._learn(reinitialised(network, rng), self.FRESH_STEP)

    @functools.cached_property
    def _judged(self) -> Tiles:
        return self.splits.tiles(self.splits.validation, self.splits.test)

    def reference(self, number: int) -> Trained:
        """A candidate for the reference, at its best epoch on D_val and D_test together."""
        network = self._fresh(stream(self.settings, REFERENCE, number))
        return train(network, self.train, self._judged, Schedule(self.settings.epochs), keep="error")


class SeededBreeder(Breeder):
    """The default: founders are pruned to sizes all along the front, and ReLU units learn by Adam from noisy
    samples."""

    NOISE = 0.4  # of each feature's deviation
    NOISY_SAMPLES = 30_000  # the training set is repeated with fresh noise up to this many
    FOUNDER_SAMPLES, CHILD_SAMPLES = 6000, 1200  # for each of `settings.epochs`
    RATE, DECAY = 0.02, 0.25
    LEAST_RUNS, LEAST_WEIGHTS = 6, 2  # of the smallest founder; the second where connections are counted
    LINEAR_WEIGHTS = 24  # for each output: with so few, a hidden unit's two connections cost more than they gain
    REFERENCE_SHARE = 0.9  # the founders past this keep the reference's units, or the start's fields
    START_SPANS = 8  # for each unit that is kept of a given network
    RUN_FOUNDERS = 4  # where spans are quick, one founder in so many is still pruned by runs
    SPAN_GAIN = 2.5  # spans give this many times the weights in the same time

    @functools.cached_property
    def _noisy(self) -> Tiles:
        if self.people:
            return practice_tiles(self.splits, stream(self.settings, NOISE, 0), self.NOISY_SAMPLES // 2)
        rng, (features, labels) = stream(self.settings, NOISE, 0), self.splits.train
        scales, copies = (self.NOISE * features[:5000].std(axis=0)).astype(np.float32), []
        for _ in range(max(self.NOISY_SAMPLES // len(labels), 1)):
            for rows in np.array_split(rng.permutation(len(labels)), len(labels) // 4096 + 1):
                noisy = features[rows] + scales * rng.standard_normal((len(rows), features.shape[1]), np.float32)
                copies.append(Part(np.clip(np.rint(noisy), 0, 127).astype(np.uint8), labels[rows]))
        return self.splits.tiles(*copies)

    def _learner(self, network: Network, rng: Rng) -> Learner:
        return Learner(network, rng, self.DECAY, network.outputs, 1 if self.settings.by_connections else RUN)

    def _scored(self, network: Network) -> Trained:
        """Networks fit the training set almost perfectly, so only validation samples count, and near misses a
        little."""
        trained = train(network, self.validation, self.validation, Schedule(0))
        return dataclasses.replace(trained, error=(trained.error + trained.mse) / 2)

    def _rectified(self, network: Network, rng: Rng) -> Network:
        activations = np.where(np.arange(network.units) < network.hidden, RELU, network.activations)
        weights = rng.normal(size=len(network.weights)) / np.sqrt(np.diff(network.starts))[network.targets]
        return dataclasses.replace(network, weights=weights.astype(np.float32), activations=activations)

    def _runs(self, most: int, share: float) -> int:
        least = min(
            (self.LEAST_WEIGHTS if self.settings.by_connections else self.LEAST_RUNS) * self.splits.outputs, most / 4
        )
        return round(least * math.pow(most / least, share))

    def _new(self, share: float, spans: bool, rng: Rng) -> tuple[Network, int | None]:
        """An untrained founder, and the runs to prune it to. `share` goes from 0 for the smallest to 1."""
        inputs, outputs = self.splits.features.count, self.splits.outputs
        reference = self._rectified(self._fresh(rng), rng)
        runs = self._runs(self._learner(reference, rng).runs, share)
        if self.settings.by_nodes:
            hidden = round(32**share)
        elif share >= self.REFERENCE_SHARE:
            return reference, runs
        elif self.settings.by_connections:
            hidden = (
                0
                if runs < self.LINEAR_WEIGHTS * outputs
                else max(round(np.sqrt(runs) * rng.uniform(0.3, 0.6)), outputs)
            )
        else:  # few wide units are faster than many narrow ones, and pruning finds their fields
            hidden = max(round(np.sqrt(runs) * rng.uniform(0.4, 0.9)), outputs)
        if spans:
            hidden, runs = ABREAST * max(round(hidden / ABREAST), 1), round(self.SPAN_GAIN * runs)
        dense = self._rectified(
            one_hidden_layer(np.ones((hidden, inputs), bool), outputs, rng, shortcuts=not hidden), rng
        )
        return dense, None if self.settings.by_nodes else runs

    def _from_start(self, start: Network, share: float, spans: bool, rng: Rng, samples: int) -> tuple[Network, int]:
        """The given network with fewer units, since a unit takes the time of many runs; and the runs to prune it to."""
        activations = np.where(np.arange(start.units) < start.hidden, start.activations, LOGISTIC)
        learner = self._learner(dataclasses.replace(start, activations=activations), rng)
        runs = self._runs(most := learner.runs, share)
        hidden = round(start.outputs + start.hidden * (runs / most) ** 1.5)
        hidden = round_up(hidden, ABREAST) if spans else hidden
        learner.prune_to(most, self._noisy, samples // 4, self.RATE, hidden)
        network = learner.network.live_part()[0]
        if spans and network.hidden:
            return widened(network), hidden * self.START_SPANS * SPAN // RUN
        return network, runs

    def founder(self, number: int) -> Offspring:
        settings, rng = self.settings, stream(self.settings, OFFSPRING, number)
        share, samples = 1 - number / max(settings.population - 1, 1), self.FOUNDER_SAMPLES * settings.epochs
        spans = settings.by_spans and share < self.REFERENCE_SHARE and number % self.RUN_FOUNDERS > 0
        spans = spans and self.splits.features.count >= SPAN
        network, runs = (
            self._from_start(self.start, share, spans, rng, samples) if self.start else self._new(share, spans, rng)
        )
        learner = self._learner(network, rng)
        learner.learn(self._noisy, samples // 6, self.RATE, self.RATE)
        if runs:
            learner.prune_to(runs, self._noisy, samples // 2, self.RATE, spans=spans and network.hidden > 0)
        learner.learn(self._noisy, samples // 3, self.RATE, 0)
        live = learner.network.live_part()[0]
        return self._scored(live if len(live.sources) else network), ()

    def _retrain(self, network: Network, rng: Rng) -> Trained:
        learner = self._learner(network, rng)
        learner.learn(self._noisy, self.CHILD_SAMPLES * self.settings.epochs, self.RATE, 0)
        return self._scored(learner.network)


def make_breeder(splits: Splits, settings: Settings, start: Network | None) -> Breeder:
    return (SeededBreeder if settings.method == "seeded" else Breeder)(settings, splits, start)
