"""All that a search for classifiers needs to go on exactly where it stopped."""

import msgspec

from sparsight.optimizer.search.checkpoint import History
from sparsight.optimizer.windows.evolution.cost_model import TERMS
from sparsight.optimizer.windows.evolution.costs import CostState
from sparsight.optimizer.windows.evolution.operators import OPERATORS
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.optimizer.windows.evolution.survival import Fitness


class Checkpoint(History, kw_only=True):
    settings: Settings
    data_digest: str
    cost_state: CostState
    population: list[Fitness] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        operators = self.adaptation.probabilities.keys()
        if not operators <= OPERATORS.keys() or (not operators and self.settings.method != "pr"):
            raise ValueError("its operators are not those of its method")
        if any(len(one.costs) != len(self.settings.cost.split(",")) for one in self.population):
            raise ValueError("an individual lacks a cost")
        timed = self.settings.target == "host" and self.settings.cost.startswith("latency")
        models = self.cost_state.models.values()
        if (timed and self.cost_state.yardstick_ns <= 0) or any(len(terms) != TERMS for _, terms in models):
            raise ValueError("its scale of costs is incomplete")
