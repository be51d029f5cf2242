"""Who survives: NSGA-II's order (Deb et al. 2002), and EP-style tournaments. Every objective is minimised."""

import moocore
import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
Indices = NDArray[np.intp]

OPPONENTS = 5


def pareto_ranks(points: Points) -> Indices:
    """The index of each point's front, from 0. Equal points share a front."""
    ranks = np.asarray(moocore.pareto_rank(points), np.intp)
    return np.asarray(ranks - ranks.min())


def crowding(front: Points) -> Points:
    """The sum of the sides of the box between a point's neighbours, each over its objective's range.

    The ends of each objective are infinitely far. A repeat of an earlier point gets 0.
    """
    points, firsts = np.unique(front, axis=0, return_index=True)
    distances = np.zeros(len(points))
    for values in points.T:
        order = np.argsort(values, kind="stable")
        if span := values[order[-1]] - values[order[0]]:
            distances[order[1:-1]] += (values[order[2:]] - values[order[:-2]]) / span
            distances[order[[0, -1]]] = np.inf
    result = np.zeros(len(front))
    result[firsts] = distances if len(points) > 1 else np.inf
    return result


def crowded_places(points: Points, ranks: Indices) -> Indices:
    """Equation 3 as one number: lower rank first, then greater crowding distance. Ties share a place."""
    distances = np.empty(len(points))
    for rank in range(ranks.max() + 1):
        distances[ranks == rank] = crowding(points[ranks == rank])
    order = np.lexsort((-distances, ranks))
    changes = (ranks[order][1:] != ranks[order][:-1]) | (distances[order][1:] != distances[order][:-1])
    places = np.zeros(len(points), np.intp)
    places[order[1:]] = np.cumsum(changes)
    return places


def by_ratios(points: Points) -> Points:
    """Objectives on log scales, so that crowding spreads a front as users read it."""
    return np.log(np.maximum(points, 0) + 1e-3)


def survivors(points: Points, count: int) -> Indices:
    """The best `count` by NSGA-II, best first."""
    return truncate(crowded_places(by_ratios(points), pareto_ranks(points)), count)


def truncate(fitness: Points | Indices, count: int) -> Indices:
    return np.argsort(fitness, kind="stable")[:count]


def tournament(fitness: Points | Indices, count: int, rng: np.random.Generator) -> Indices:
    """Each meets OPPONENTS others and wins when it is no worse. Most wins survive, then better fitness."""
    size = len(fitness)
    opponents = (np.arange(size)[:, None] + rng.integers(1, size, (size, OPPONENTS))) % size
    wins = (fitness[:, None] <= fitness[opponents]).sum(axis=1)
    return np.lexsort((fitness, -wins))[:count]
