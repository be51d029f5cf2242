"""Who becomes a parent, by LA, DM, TM or PR."""

import dataclasses

import msgspec
import numpy as np

from sparsight.optimizer.search.adaptation import CYCLE, Adaptation
from sparsight.optimizer.search.selection import by_ratios, crowded_places, pareto_ranks, tournament, truncate
from sparsight.optimizer.windows.evolution.breeding import SELECTION, stream
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.runtime.windows.network import Network


class Fitness(msgspec.Struct, frozen=True):
    id: int
    error: float  # never on D_test or D_ext
    mse: float
    costs: tuple[float, ...]
    operators: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Individual:
    network: Network
    fitness: Fitness


def aggregate(individual: Individual, settings: Settings) -> float:
    """Equation 2."""
    network, fitness = individual.network, individual.fitness
    size = settings.gamma_hidden * network.hidden + settings.gamma_connections * network.connections
    return settings.gamma_error * 100 * fitness.error + fitness.mse + size


def next_parents(
    settings: Settings, generation: int, parents: list[Individual], children: list[Individual], adaptation: Adaptation
) -> list[Individual]:
    """Also credits the operators, since that needs the same ranking."""
    if settings.method == "pr":
        return children
    everyone, count = parents + children, len(parents)
    if settings.method == "la":
        merit = order = np.array([aggregate(individual, settings) for individual in everyone])
    else:
        points = np.array([(*each.fitness.costs, each.fitness.error) for each in everyone])
        merit = pareto_ranks(points)
        order = crowded_places(by_ratios(points) if settings.method == "seeded" else points, merit)
    for child, benefit in zip(children, (merit[:count] - merit[count:]).tolist(), strict=True):
        adaptation.credit(child.fitness.operators, benefit)
    if generation % CYCLE == 0:
        adaptation.close_cycle(settings.min_probability)
    if settings.method in ("dm", "seeded"):
        return [everyone[index] for index in truncate(order, count)]
    return [everyone[index] for index in tournament(order, count, stream(settings, SELECTION, generation))]
