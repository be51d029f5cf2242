"""Adapting the operators' probabilities to what they achieved lately (Igel and Kreutz)."""

import math
from collections.abc import Iterable
from typing import Annotated

import msgspec

CYCLE = 4  # tau, in generations
DECAY = 0.3  # zeta

Probability = Annotated[float, msgspec.Meta(ge=0, le=1 + 1e-9)]


class Adaptation(msgspec.Struct):
    probabilities: dict[str, Probability]
    averages: dict[str, Probability]  # the paper's p with a tilde
    gains: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e18)]] = {}
    uses: dict[str, Annotated[int, msgspec.Meta(ge=1, le=2**53)]] = {}

    def __post_init__(self) -> None:
        if self.averages.keys() != self.probabilities.keys():
            raise ValueError("its operators' probabilities and averages do not match")
        if self.probabilities and not math.isclose(sum(self.probabilities.values()), 1):
            raise ValueError("its operators' probabilities do not add up to 1")

    def credit(self, operators: Iterable[str], benefit: float) -> None:
        """An offspring counts once for each operator that made it."""
        for name in dict.fromkeys(operators):
            self.gains[name] = self.gains.get(name, 0.0) + max(benefit, 0.0)
            self.uses[name] = self.uses.get(name, 0) + 1

    def close_cycle(self, min_probability: float) -> None:
        qualities = {name: self.gains.get(name, 0.0) / self.uses.get(name, 1) for name in self.averages}
        total = sum(qualities.values())
        for name, quality in qualities.items():
            share = quality / total if total > 0 else 1 / len(qualities)
            self.averages[name] = DECAY * share + (1 - DECAY) * self.averages[name]
        free = 1 - len(qualities) * min_probability
        norm = sum(self.averages.values())
        self.probabilities = {name: min_probability + free * average / norm for name, average in self.averages.items()}
        self.gains, self.uses = {}, {}
