"""Plots of runs and studies."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from sparsight.optimizer.reports.figures import COLOURS, COST_NAMES, MARKERS, new_figure, plain_log
from sparsight.optimizer.reports.tables import error_name
from sparsight.optimizer.search.adaptation import CYCLE
from sparsight.optimizer.search.checkpoint import History
from sparsight.optimizer.study.indicators import ReferenceSet
from sparsight.optimizer.study.trials import ERRORS, objective_points
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.models.choosing import knee

Trials = Mapping[str, Sequence[Run]]  # by method


def front_figure(run: Run) -> Figure:
    figure, (axes,) = new_figure(width=6, height=4.2)
    front, objective, reference = run.front, run.info.objectives[0], run.info.reference
    label = {"latency_ns": "milliseconds for a frame", "flash_bytes": "bytes of flash", "hidden": "hidden units"}.get(
        objective, objective
    )

    def cost(member: Member) -> float:
        return (
            (member.latency_ns or 0)
            if objective == "network_ns"
            else run.costs(member)[0] / (1e6 if objective == "latency_ns" else 1)
        )

    costs, chosen = [cost(member) for member in front], knee(run, front)
    line = "-" if len(run.info.objectives) == 1 else ""
    axes.plot(
        costs,
        [100 * member.error_test for member in front],
        f"o{line}",
        drawstyle="steps-post",
        markersize=4,
        label="D_test, on which members were chosen",
    )
    axes.plot(costs, [100 * member.error_ext for member in front], "x", label="D_ext, what to expect")
    axes.plot(
        cost(chosen), 100 * chosen.error_test, "o", markersize=13, fillstyle="none", label=f"the knee, id {chosen.id}"
    )
    if reference:
        axes.plot(
            cost(reference),
            100 * reference.error_ext,
            "*",
            markersize=12,
            color=COLOURS[6],
            label="the reference network, on D_ext",
        )
    axes.set(
        xlabel="nanoseconds for a region, features included" if objective == "network_ns" else label, ylim=(0, None)
    )
    axes.set_ylabel(f"{error_name(run)}, %")
    if min(costs) > 0 and max(costs) > 8 * min(costs):
        plain_log(axes.xaxis)
    axes.legend(frameon=False)
    return figure


def relative_fronts_figure(trials: Trials, reference_run: Run) -> Figure | None:
    """As figures 6 and 7 of the paper: all trials' members over the reference, with the best of them all ringed."""
    reference, objective = reference_run.info.reference, reference_run.info.objectives[0]
    if reference is None:
        return None
    figure, both = new_figure(2)
    for axes, (error, name), samples in zip(both, ERRORS.items(), reference_run.info.samples[2:], strict=True):
        least = 0.5 / samples  # no errors at all are drawn as half of one
        scale = reference_run.costs(reference)[0], max(getattr(reference, error), least)
        fronts = {
            method: np.concatenate([objective_points(run, error)[:, [0, -1]] for run in runs])
            for method, runs in trials.items()
        }
        for number, (method, points) in enumerate(fronts.items()):
            axes.plot(
                *(np.maximum(points, (0, least)) / scale).T,
                MARKERS[number % len(MARKERS)],
                markersize=4,
                fillstyle="none",
                alpha=0.8,
                label=method,
            )
        best = np.maximum(ReferenceSet.of(list(fronts.values())).points, (0, least)) / scale
        axes.plot(
            *best[best[:, 0].argsort()].T,
            "-",
            drawstyle="steps-post",
            color="black",
            linewidth=0.8,
            label="best of all",
        )
        axes.plot(1, 1, "*", markersize=12, color="black", label="reference")
        axes.set(
            xlabel=f"{COST_NAMES.get(objective, objective)}, over the reference's",
            ylabel=f"error on {name}, over the reference's",
        )
        plain_log(axes.yaxis)
        if objective != "hidden":
            plain_log(axes.xaxis)
        axes.legend(frameon=False)
    return figure


def hypervolume_figure(trials: Trials) -> Figure | None:
    """Each trial's archive over time, as a share of the volume that the best of all final archives dominates."""
    histories = {method: [run.state(History).entries for run in runs] for method, runs in trials.items()}
    if not all(map(all, histories.values())):
        return None
    figure, both = new_figure(2)
    points = {
        method: [np.array([(*one.costs, one.error_test) for one in entries]) for entries in runs]
        for method, runs in histories.items()
    }
    reference = ReferenceSet.of([one for runs in points.values() for one in runs])
    for colour, (method, runs) in zip(COLOURS * len(histories), histories.items(), strict=False):
        for number, (entries, entered, run) in enumerate(zip(runs, points[method], trials[method], strict=True)):
            shares = [
                reference.volume(entered[: count + 1]) / reference.volume(reference.points)
                for count in range(len(entries))
            ]
            ends = run.info.generation, run.state(History).seconds
            for axes, clock, end in zip(both, ("generation", "seconds"), ends, strict=True):
                times = [*(getattr(entry, clock) for entry in entries), end]
                axes.step(
                    times,
                    [*shares, shares[-1]],
                    where="post",
                    color=colour,
                    linewidth=1,
                    alpha=0.7,
                    label=None if number else method,
                )
    for axes, clock in zip(both, ("generation", "seconds"), strict=True):
        axes.set(xlabel=clock, ylabel="hypervolume on D_test, share of the best")
        axes.legend(frameon=False, loc="lower right")
    return figure


def operators_figure(trials: Trials) -> Figure | None:
    """Each method's operator probabilities, as the mean over its trials. Pruning has none."""
    states = {method: [run.state(History) for run in runs] for method, runs in trials.items()}
    states = {method: runs for method, runs in states.items() if all(any(state.probabilities) for state in runs)}
    if not states:
        return None
    figure, each = new_figure(len(states), width=6.4, height=4.4)
    for axes, (method, runs) in zip(each, states.items(), strict=True):
        cycles = min(len(state.probabilities) for state in runs)
        means = np.mean([state.probabilities[:cycles] for state in runs], axis=0)
        axes.plot(CYCLE * np.arange(cycles), means, label=list(runs[0].adaptation.probabilities))
        axes.set(title=method, xlabel="generation", ylabel="probability", ylim=(0, None))
        axes.legend(frameon=False, fontsize=8, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    return figure
