"""Comparing sets of fronts, as in section 4 of Roth, Gepperth and Igel."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import moocore
import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.models.archive import non_dominated

Points = NDArray[np.float64]

NADIR = 2.1
INDICATORS = ("hypervolume", "epsilon")


@dataclasses.dataclass(frozen=True)
class ReferenceSet:
    """The non-dominated points of all fronts together. They span 1 to 2 in each objective."""

    points: Points

    @classmethod
    def of(cls, fronts: Sequence[Points]) -> "ReferenceSet":
        union = np.concatenate(fronts)
        return cls(union[non_dominated(union)])

    def normalised(self, front: Points) -> Points:
        low, span = self.points.min(axis=0), np.ptp(self.points, axis=0)
        return np.asarray(1 + (front - low) / np.where(span > 0, span, 1))

    def volume(self, front: Points) -> float:
        return float(moocore.hypervolume(self.normalised(front), ref=[NADIR] * front.shape[1]))

    def hypervolume(self, front: Points) -> float:
        """The volume that the reference set dominates and `front` does not. Smaller is better."""
        return self.volume(self.points) - self.volume(front)

    def epsilon(self, front: Points) -> float:
        """The least shift that makes `front` cover the reference set. Smaller is better."""
        return float(moocore.epsilon_additive(self.normalised(front), ref=self.normalised(self.points)))


class RankSum(msgspec.Struct):
    indicator: str
    better: str  # the method with the lower ranks
    worse: str
    p: float  # two-sided


class Comparison(msgspec.Struct):
    values: dict[str, dict[str, list[float]]]  # by indicator and method, a value for each trial
    tests: list[RankSum]


def compare(fronts: Mapping[str, Sequence[Points]]) -> Comparison:
    """`fronts` has each method's trials. Every pair of methods gets a Wilcoxon rank-sum test."""
    from scipy.stats import mannwhitneyu

    reference = ReferenceSet.of([front for trials in fronts.values() for front in trials])
    values = {
        indicator: {
            method: [getattr(reference, indicator)(front) for front in trials] for method, trials in fronts.items()
        }
        for indicator in INDICATORS
    }
    tests = []
    for indicator, (first, second) in itertools.product(INDICATORS, itertools.combinations(fronts, 2)):
        ones, others = values[indicator][first], values[indicator][second]
        result = mannwhitneyu(ones, others)
        better, worse = (first, second) if result.statistic <= len(ones) * len(others) / 2 else (second, first)
        tests.append(RankSum(indicator, better, worse, float(np.nan_to_num(result.pvalue, nan=1.0))))
    return Comparison(values, tests)
