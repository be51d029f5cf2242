"""One generation of LA, DM, TM or PR: vary, train, select."""

import dataclasses
from collections.abc import Sequence

import msgspec
import numpy as np

from sparsight.optimizer.data.splits import Part, Splits
from sparsight.optimizer.search.adaptation import CYCLE, Adaptation
from sparsight.optimizer.search.costs import Costs
from sparsight.optimizer.search.operators import apply_operators, draw_operators, prune
from sparsight.optimizer.search.references import reference_network, reinitialised
from sparsight.optimizer.search.selection import crowded_places, pareto_ranks, tournament, truncate
from sparsight.optimizer.search.settings import Settings
from sparsight.optimizer.threads import Spread
from sparsight.optimizer.training.calibration import calibrate
from sparsight.optimizer.training.rprop import Schedule, Trained, train
from sparsight.runtime.archive import Member
from sparsight.runtime.backends.compiled import as_logits, network_scores
from sparsight.runtime.model import Card, Model
from sparsight.runtime.network import Network

GL_ALPHA = 5.0
FRESH_STEP, INHERITED_STEP = 0.05, 0.002  # Rprop's first step; a large one would throw trained weights away
_OFFSPRING, _SELECTION, _REFERENCE = range(3)  # random streams


class Fitness(msgspec.Struct, frozen=True):
    id: int
    error: float  # on D_train and D_val together
    mse: float
    costs: tuple[float, ...]
    operators: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Individual:
    network: Network
    fitness: Fitness


def error_rate(model: Model, part: Part) -> float:
    """The share of wrong labels, in the model's own precision."""
    logits = as_logits(network_scores(model.tables, part.features, model.card.features.zero))
    return float(np.mean(model.decide(logits)[0] != part.labels))


class Evolution:
    """Holds no state of the search: each individual has its own random stream, so any thread may make it."""

    def __init__(self, settings: Settings, splits: Splits, costs: Costs) -> None:
        self.settings, self.splits, self.costs = settings, splits, costs
        self._train, self._validation = splits.tiles(splits.train), splits.tiles(splits.validation)
        self._objects = Part(*(column[splits.test.labels == 1] for column in splits.test))
        self.card = Card(
            features=splits.features,
            labels=splits.names,
            hardware=settings.hardware,
            precision=settings.precision,
            origin=f"{settings.method.upper()} search on data {splits.digest} with seed {settings.seed}",
            data_terms=settings.data_terms,
        )

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([stream, number, self.settings.seed])

    def _fresh(self, rng: np.random.Generator) -> Network:
        return reference_network(self.splits.features, self.splits.outputs, rng)

    def _learn(self, number: int, network: Network, first_step: float, operators: Sequence[str] = ()) -> Individual:
        stop = np.inf if self.settings.method == "pr" else GL_ALPHA
        trained = train(network, self._train, self._validation, Schedule(self.settings.epochs, stop, first_step))
        costs = self.costs.estimate(trained.network)
        return Individual(trained.network, Fitness(number, trained.error, trained.mse, costs, tuple(operators)))

    def founder(self, number: int) -> Individual:
        return self._learn(number, self._fresh(self._rng(_OFFSPRING, number)), FRESH_STEP)

    def child(self, number: int, parent: Individual, probabilities: dict[str, float]) -> Individual:
        rng, shape = self._rng(_OFFSPRING, number), self.splits.features.shape
        operators = draw_operators(probabilities, rng) if probabilities else []
        if self.settings.method == "pr":
            network = prune(parent.network, shape, self.settings.prune_share)
        else:
            network = apply_operators(parent.network, shape, operators, rng)
        if self.settings.inherits_weights:
            return self._learn(number, network, INHERITED_STEP, operators)
        return self._learn(number, reinitialised(network, rng), FRESH_STEP, operators)

    def survivors(
        self, generation: int, parents: list[Individual], children: list[Individual], adaptation: Adaptation
    ) -> list[Individual]:
        """The next parents. Also credits the operators, since that needs the same ranking."""
        settings, count = self.settings, len(parents)
        if settings.method == "pr":
            return children
        everyone = parents + children
        if settings.method == "la":
            merit = order = np.array([self._aggregate(individual) for individual in everyone])
        else:
            points = np.array([(*each.fitness.costs, each.fitness.error) for each in everyone])
            merit = pareto_ranks(points)
            order = crowded_places(points, merit)
        for child, benefit in zip(children, (merit[:count] - merit[count:]).tolist(), strict=True):
            adaptation.credit(child.fitness.operators, benefit)
        if generation % CYCLE == 0:
            adaptation.close_cycle(settings.min_probability)
        rng = self._rng(_SELECTION, generation)
        chosen = truncate(order, count) if settings.method == "dm" else tournament(order, count, rng)
        return [everyone[index] for index in chosen]

    def _aggregate(self, individual: Individual) -> float:
        """Equation 2."""
        settings, network, fitness = self.settings, individual.network, individual.fitness
        size = settings.gamma_hidden * network.hidden + settings.gamma_connections * network.connections
        return settings.gamma_error * 100 * fitness.error + fitness.mse + size

    def model(self, network: Network) -> Model:
        return Model(network, msgspec.structs.replace(self.card, ranges=calibrate(network, self._train)))

    def member(self, model: Model, number: int, costs: tuple[float, ...], error_test: float) -> Member:
        return Member(
            id=number,
            generation=max(number, 0) // self.settings.population,
            connections=model.network.connections,
            hidden=model.network.hidden,
            error_test=error_test,
            error_ext=error_rate(model, self.splits.ext),
            recall_test=1 - error_rate(model, self._objects) if self.splits.outputs == 1 else None,
            costs=costs,
            ranges=model.card.ranges,
        )

    def reference(self, spread: Spread) -> tuple[Member, Network]:
        """The best of `settings.references` reference networks, over all epochs, on D_val and D_test together."""
        judged = self.splits.tiles(self.splits.validation, self.splits.test)

        def candidate(number: int) -> Trained:
            network = self._fresh(self._rng(_REFERENCE, number))
            return train(network, self._train, judged, Schedule(self.settings.epochs), keep="error")

        network = min(spread(candidate, range(self.settings.references)), key=lambda one: one.validation_error).network
        model = self.model(network)
        return self.member(model, -1, self.costs.estimate(network), error_rate(model, self.splits.test)), network
