"""Which member breeds next, and what its child is taught: the papers' operators, on a detector."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sparsight.optimizer.convolution.costs import counted
from sparsight.optimizer.convolution.filters import Filters
from sparsight.optimizer.convolution.pruning import Prices, Wiring
from sparsight.optimizer.convolution.settings import Operator, Settings
from sparsight.optimizer.convolution.trainer import Lesson, Limit
from sparsight.optimizer.search.selection import survivors
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.models.archive import Figures, Member

SPAN = 12  # the front is first stretched to this ratio of costs, and then filled in
POPULATION = 6
LEAST_AP = 0.5  # of the best; below it, stretching stops
STRETCHING, FILLING, ENLARGING = 0.45, 0.7, 2  # a child's cost, as a share of its parent's
MARGIN = 0.97  # of a budget is aimed for, since prices are only a fit
LEAST_SHARE = 0.02  # of its cost, that one lesson may leave a network
FITS, SCALES = (64, 4096), (1 / 16, 2)


class Birth(NamedTuple):
    parent: Member
    operator: Operator
    share: float  # of the parent's cost


def excess(figures: Figures, budget: Mapping[str, float]) -> float:
    """At most 1 within the budget."""
    return float(max((getattr(figures, name) / most for name, most in budget.items()), default=0))


def next_births(members: Sequence[Member], count: int, settings: Settings, rng: np.random.Generator) -> list[Birth]:
    """First a member within the budget, then ever cheaper ones, and then NSGA-II's survivors breed at random."""
    points = np.array([(member.costs[0], member.error_test) for member in members])
    nearest = min(members, key=lambda member: excess(member, settings.budget))
    if excess(nearest, settings.budget) > 1:
        return [Birth(nearest, "prune", 1)]
    # The better of the last children goes on, so each rung is reached by the operator that cost less accuracy.
    rung = min((one for one in members if one.generation == members[-1].generation), key=lambda one: one.error_test)
    useful = 1 - points[np.argmin(points[:, 0]), 1] > LEAST_AP * (1 - points[:, 1].min())
    if useful and points[:, 0].min() * SPAN > members[0].costs[0]:
        shrinking: Sequence[Operator] = [one for one in settings.operators if one != "regrow"] or settings.operators
        rounds = (divmod(number, len(shrinking)) for number in range(count))
        return [Birth(rung, shrinking[which], STRETCHING / (1 + extra)) for extra, which in rounds]
    parents = survivors(points, POPULATION)
    operators = (settings.operators[which] for which in rng.integers(len(settings.operators), size=count))
    births = [Birth(members[rng.choice(parents)], operator, FILLING) for operator in operators]
    best = int(np.argmin(points[:, 1]))
    if "rescale" in settings.operators and not settings.budget and points[best, 0] == points[:, 0].max():
        births[0] = Birth(members[best], "rescale", ENLARGING)  # until a larger input stops paying
    return births


def rescaled(card: ConvCard, share: float) -> ConvCard:
    """With about this share of the pixels."""
    if card.fit:
        return replace(card, fit=int(np.clip(16 * round(card.fit * share**0.5 / 16), *FITS)))
    return replace(card, scale=float(np.clip(round(card.scale * share**0.5, 3), *SCALES)))


def lesson_for(
    filters: Filters,
    figures: Figures,
    prices: Mapping[str, Prices],
    settings: Settings,
    *,
    rate: float,
    share: float = 1,
    regrow: bool = False,
) -> Lesson:
    """Prunes to `share` of the cost, and into the budget. `prices` has the objective's first."""
    wiring, limits = Wiring(filters), []
    for name, own in prices.items():
        first, is_objective = wiring.cost(own), name == next(iter(prices))
        last = first * (min(share, 1) if is_objective else 1)
        if name in settings.budget and (over := getattr(figures, name) - settings.budget[name]) > 0:
            last = min(last, first - over - (1 - MARGIN) * settings.budget[name])
        kept = max(last / first, LEAST_SHARE)
        if is_objective and settings.cost == "connections":
            own = counted(filters)
            first = wiring.cost(own)
        if kept < 1:
            limits.append(Limit(own, first, kept * first))
    return Lesson(rate, tuple(limits), settings.hardware == "nodes", regrow)
