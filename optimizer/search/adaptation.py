"""Adapting the operators' probabilities to what they achieved lately (Igel and Kreutz)."""

from collections.abc import Iterable

import msgspec

CYCLE = 4  # tau, in generations
DECAY = 0.3  # zeta


class Adaptation(msgspec.Struct):
    probabilities: dict[str, float]
    averages: dict[str, float]  # the paper's p with a tilde
    gains: dict[str, float] = {}
    uses: dict[str, int] = {}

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
