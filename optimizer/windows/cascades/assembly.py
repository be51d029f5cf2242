"""Choosing each stage's network, threshold and stride, against measured cost and recall on held-out images."""

import math
from typing import Annotated

import msgspec
import numpy as np

from sparsight.optimizer.search.archive import Point
from sparsight.optimizer.search.selection import survivors
from sparsight.optimizer.windows.cascades.samples import Rng
from sparsight.optimizer.windows.cascades.settings import TASKS, DetectorSettings, recipes
from sparsight.optimizer.windows.cascades.stages import MISS_RATES, Candidate, level_of
from sparsight.runtime.models.base import Fraction
from sparsight.runtime.windows.cascade import CascadeCard, Stage

LEVEL_RATIOS = (1.1, 1.15, 1.2, 1.26, 1.33, 1.41)
CARRIES = (0, 4, 8, 12, 16)
CROP_GROUPING = (8, 6)  # crops never overlap, so they cannot show that a looser one finds more than doubles


POPULATION, OFFSPRING = 12, 6
DRAWS = 20  # for each offspring, before the space counts as exhausted

Genes = dict[str, int]


class Assembled(msgspec.Struct, frozen=True):
    """A cascade that the search has tried."""

    genes: Genes
    cost: Annotated[float, msgspec.Meta(gt=0)]
    miss_rate: Fraction
    evidence: float  # the threshold that keeps to the budget

    @property
    def point(self) -> Point:
        return self.cost, self.miss_rate


class Space:
    """Every choice is an index into an ordered list, so that a step of one is a small change."""

    def __init__(
        self, card: CascadeCard, fronts: list[list[Candidate]], settings: DetectorSettings, only_crops: bool
    ) -> None:
        self._card, self._fronts, plan = card, fronts, recipes(settings)
        self._ratios = (settings.level_ratio,) if settings.level_ratio else LEVEL_RATIOS
        self._groupings = (CROP_GROUPING,) if only_crops else TASKS[settings.task].overlaps
        self.counts = {
            "ratio": len(self._ratios),
            "carry": len(CARRIES),
            "grouping": len(self._groupings),
            "stages": len(fronts) - 1,
        }
        self.start = {
            "ratio": len(self._ratios) // 3,
            "carry": 1,
            "grouping": len(self._groupings) // 2,
            "stages": len(fronts) - 2,
        }
        fine = sum(recipe.stride < plan[0].stride for recipe in plan)
        self.counts["fine"], self.start["fine"] = fine + 1, fine  # how many stages keep their finer stride
        for number, (front, recipe) in enumerate(zip(fronts, plan, strict=True)):
            self.counts |= {f"network {number}": len(front), f"level {number}": len(MISS_RATES)}
            self.start |= {f"network {number}": mining_choice(front), f"level {number}": level_of(recipe.recall)}
        self.start[f"level {len(fronts) - 1}"] = level_of(0.935)

    def card(self, genes: Genes) -> CascadeCard:
        stages: list[Stage] = []
        for number, front in enumerate(self._fronts[: genes["stages"] + 2]):
            candidate = front[genes[f"network {number}"]]
            stage = candidate.at(genes[f"level {number}"])
            if stages and number < len(self._fronts) - genes["fine"]:
                stage = msgspec.structs.replace(stage, stride=stages[0].stride)
            if stages and number == genes["stages"] + 1:  # the last two stages vote together
                carry, before = CARRIES[genes["carry"]], self._fronts[number - 1][genes[f"network {number - 1}"]]
                threshold = stage.threshold + carry * before.thresholds[genes[f"level {number}"]] // 16
                stage = msgspec.structs.replace(stage, carry=carry, threshold=threshold)
            stages.append(stage)
        merge_overlap, suppress_overlap = self._groupings[genes["grouping"]]
        return msgspec.structs.replace(
            self._card,
            stages=tuple(stages),
            level_ratio=self._ratios[genes["ratio"]],
            merge_overlap=merge_overlap,
            suppress_overlap=suppress_overlap,
        )

    def holds(self, genes: Genes) -> bool:
        return genes.keys() == self.counts.keys() and all(0 <= genes[name] < self.counts[name] for name in genes)

    def calibrated(self, one: Assembled) -> CascadeCard:
        """The card whose score is one half where false detections meet the budget."""
        half = min(max(math.ceil(one.evidence), 1), 1 << 30)
        return msgspec.structs.replace(self.card(one.genes), evidence_at_half=half)

    def mutated(self, genes: Genes, rng: Rng) -> Genes:
        changed = dict(genes)
        for name in rng.choice(list(genes), 1 + rng.poisson(1)):
            step = int(rng.choice([-1, 1])) * (1 + (self.counts[name] > 8 and rng.random() < 0.4))
            changed[name] = min(max(changed[name] + step, 0), self.counts[name] - 1)
        return changed


def mining_choice(front: list[Candidate]) -> int:
    """The network of a front with which later stages are mined."""
    return (len(front) - 1) // 2


def offspring(space: Space, tried: list[Assembled], count: int, seed: int) -> list[Genes]:
    """Up to `count` new cascades, from NSGA-II's survivors among those tried. Accurate parents breed more often."""
    if not tried:
        return [space.start]
    rng = np.random.default_rng([len(tried), seed])
    chosen = survivors(np.array([one.point for one in tried]), POPULATION)
    parents = sorted((tried[index] for index in chosen), key=lambda one: one.miss_rate)
    seen, children = {space.card(one.genes) for one in tried}, list[Genes]()
    for draw in range(DRAWS * count):
        genes = space.mutated(parents[min(rng.integers(len(parents), size=1 + draw % 2))].genes, rng)
        if len(children) < count and (card := space.card(genes)) not in seen:
            seen.add(card)
            children.append(genes)
    return children
