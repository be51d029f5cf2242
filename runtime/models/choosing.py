"""Picking a member of a run. Choices look only at `D_test`, so that `D_ext` can say what to expect."""

import dataclasses
from collections.abc import Callable

import numpy as np

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.units import show_bytes, show_time

KEPT_AP = 0.97


@dataclasses.dataclass(frozen=True)
class Budget:
    latency_ns: float | None = None
    flash_bytes: int | None = None
    instructions: int | None = None
    error_test: float | None = None
    recall_test: float | None = None  # the one lower bound
    ram_bytes: int | None = None


_WORDS: dict[str, tuple[str, Callable[[float], str]]] = {
    "latency_ns": ("latency", show_time),
    "flash_bytes": ("flash", show_bytes),
    "ram_bytes": ("RAM", show_bytes),
    "instructions": ("instructions", "{:.0f}".format),
    "error_test": ("error", "{:.2%}".format),
    "recall_test": ("recall", "{:.2%}".format),
}


def knee(run: Run, members: list[Member]) -> Member:
    """The member with the least product of cost and error: past it, a percent more cost buys less than a percent
    less error.

    Latency counts whole, features included. Errors get the weight of a few samples, so that a lucky zero does not win.
    Of a growth it is the last stage: each adds a fraction of a microsecond, and turns more strangers away.
    1 - AP has a floor that no network reaches, so the product would always pick the smallest convolutional detector.
    Of those it is the cheapest that keeps nearly all of the best AP.
    """
    if run.info.kind == "growth":
        return members[-1]
    if run.info.kind == "convolution":
        best = max(1 - member.error_test for member in members)
        return next(member for member in members if 1 - member.error_test >= KEPT_AP * best)
    objective = run.info.objectives[0]
    costs = np.array(
        [member.latency_ns if objective == "network_ns" else run.costs(member)[0] for member in members], float
    )
    if objective in ("connections", "hidden"):  # a count leaves out the features, which cost as much as the reference
        costs += getattr(run.info.reference or members[-1], objective)
    errors = np.array([member.error_test for member in members]) + 3 / run.info.samples[2]
    return members[int(np.argmin(costs * errors))]


def choose(run: Run, budget: Budget, members: list[Member] | None = None) -> Member:
    """The cheapest member within an error budget; else the most accurate within a cost budget; else the knee."""
    members = members or run.front
    limits = {name: limit for name, limit in dataclasses.asdict(budget).items() if limit is not None}
    for name in limits:
        known = all(getattr(member, name) is not None for member in members)
        require(
            known,
            f"this run has no {_WORDS[name][0]} figures: its target is {run.info.target}, "
            "or it was stopped before its front was measured",
        )

    def excess(member: Member) -> float:
        """At most 1 within the budget."""
        pairs = (
            (limit, member.recall_test or 0) if name == "recall_test" else (getattr(member, name), limit)
            for name, limit in limits.items()
        )
        return float(max(((value + 1e-12) / (bound + 2e-12) for value, bound in pairs), default=0))

    fitting = [member for member in members if excess(member) <= 1]
    if not fitting:
        nearest = min(members, key=excess)
        asked = " and ".join(f"{_WORDS[name][0]} {_WORDS[name][1](limit)}" for name, limit in limits.items())
        offered = " and ".join(
            f"{_WORDS[name][0]} {_WORDS[name][1](getattr(nearest, name))}" for name in {**limits, "error_test": 0}
        )
        raise SparsightError(f"no member is within {asked}; the nearest, id {nearest.id}, offers {offered}")
    if limits.keys() & {"error_test", "recall_test"}:
        return fitting[0]
    return min(fitting, key=lambda member: member.error_test) if limits else knee(run, fitting)
