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
STRETCHING, FILLING = 0.45, 0.7  # a child's cost, as a share of its parent's
MARGIN = 0.97  # of a budget is aimed for, since prices are only a fit
LEAST_SHARE = 0.02  # of its cost, that one lesson may leave a network
LEAST_FIT, LEAST_SCALE = 64, 1 / 16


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
    if points[:, 0].min() * SPAN > members[0].costs[0]:
        # The better of the cheapest few, so that each rung goes on with the operator that cost less accuracy.
        rung = [member for member in members if member.costs[0] < points[:, 0].min() / np.sqrt(STRETCHING)]
        parent = min(rung, key=lambda member: member.error_test)
        shrinking = [one for one in settings.operators if one != "regrow"] or ["regrow"]
        rounds = (divmod(number, len(shrinking)) for number in range(count))
        return [Birth(parent, shrinking[which], STRETCHING / (1 + extra)) for extra, which in rounds]
    parents = survivors(points, POPULATION)
    operators = [settings.operators[index] for index in rng.integers(len(settings.operators), size=count)]
    return [Birth(members[rng.choice(parents)], operator, FILLING) for operator in operators]


def rescaled(card: ConvCard, share: float) -> ConvCard:
    """With about this share of the pixels."""
    if card.fit:
        return replace(card, fit=max(16 * round(card.fit * share**0.5 / 16), min(LEAST_FIT, card.fit)))
    return replace(card, scale=max(round(card.scale * share**0.5, 3), LEAST_SCALE))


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
        last = first * (share if is_objective else 1)
        if name in settings.budget and (over := getattr(figures, name) - settings.budget[name]) > 0:
            last = min(last, first - over - (1 - MARGIN) * settings.budget[name])
        kept = max(last / first, LEAST_SHARE)
        if is_objective and settings.cost == "connections":
            own = counted(filters)
            first = wiring.cost(own)
        if kept < 1:
            limits.append(Limit(own, first, kept * first))
    return Lesson(rate, tuple(limits), settings.hardware == "nodes", regrow)
