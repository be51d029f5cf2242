"""The default search beside the paper's TM, and beside a dense PyTorch network sized by Optuna and pruned by magnitude.

The data folder here is the one that study_data.py wrote. Figures are medians of five seeds.
"""

import numpy as np
import optuna
import torch
from common import print_table, run_parts

from sparsight.export.stopwatch import host_figures
from sparsight.optimizer.data.crops import read_crops
from sparsight.optimizer.study.indicators import ReferenceSet
from sparsight.optimizer.windows.evolution.checkpoint import Checkpoint
from sparsight.optimizer.windows.evolution.members import Assessor, error_rate
from sparsight.optimizer.windows.evolution.search import prepare, search
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.runtime.models.archive import non_dominated
from sparsight.runtime.windows.activations import LOGISTIC, RELU
from sparsight.runtime.windows.classifier import ClassifierCard
from sparsight.runtime.windows.network import Network

SEEDS = range(100, 105)
SECONDS = 8  # for each side of the comparison with PyTorch


def tasks(data):
    return {task: prepare(read_crops(data / f"{task}s.npz"), Settings(task=task)) for task in ("face", "car")}


def archive_at(entries, seconds):
    """Cost and D_ext error of the archive as it stood, which D_test alone decided."""
    points = np.array(
        [(*entry.costs, entry.error_test, entry.error_ext) for entry in entries if entry.seconds <= seconds]
    )
    return points[non_dominated(points[:, :2])][:, [0, 2]]


def against_tm(data, folder):
    rows = []
    for task, splits in tasks(data).items():
        times, shares = [], []
        for seed in SEEDS:
            options = {"task": task, "cost": "connections", "precision": "float32", "seed": seed, "references": 1}
            slow = search(splits, folder / "tm", options | {"method": "tm"}, restart=True).state(Checkpoint)
            quick = search(splits, folder / "default", options, restart=True, time_limit=slow.seconds / 5).state(
                Checkpoint
            )
            goal = archive_at(slow.entries, np.inf)
            reference = ReferenceSet.of([goal, archive_at(quick.entries, np.inf)])
            moments = sorted({entry.seconds for entry in quick.entries})
            reached = [
                moment
                for moment in moments
                if reference.volume(archive_at(quick.entries, moment)) >= reference.volume(goal)
            ]
            times.append((slow.seconds, reached[0] if reached else np.inf))
            shares.append(reference.volume(archive_at(quick.entries, slow.seconds / 5)) / reference.volume(goal))
        slow_seconds, quick_seconds = np.median(times, axis=0)
        rows.append(
            {
                "Task": task,
                "TM, s": slow_seconds,
                "The default matches it after, s": quick_seconds,
                "Its hypervolume over TM's, after a fifth of TM's time": np.median(shares),
            }
        )
    print_table("D_ext hypervolume of error against connections", rows)


def habit(splits, seed):
    """Networks from Optuna's trials: each is trained dense, then halved by magnitude and tuned, again and again."""
    torch.manual_seed(seed)
    (x, y), (held, truth) = (
        (torch.tensor((part.features - float(splits.features.zero)) / 64).float(), torch.tensor(part.labels).float())
        for part in splits.parts[:2]
    )
    networks = []

    def trial(trial):
        hidden, rate = trial.suggest_int("hidden", 2, 64, log=True), trial.suggest_float("rate", 1e-3, 3e-2, log=True)
        first, second = torch.nn.Linear(x.shape[1], hidden), torch.nn.Linear(hidden, 1)
        mask, best = torch.ones_like(first.weight), 1.0
        optimizer = torch.optim.AdamW(
            [*first.parameters(), *second.parameters()],
            rate,
            weight_decay=trial.suggest_float("decay", 0.01, 1, log=True),
        )

        def forward(rows):
            return second(torch.relu(torch.nn.functional.linear(rows, first.weight * mask, first.bias)))[:, 0]

        for halvings in range(7):
            magnitudes = (first.weight * mask).abs().detach()
            mask.copy_(magnitudes >= magnitudes.quantile(1 - 0.5**halvings))
            for _ in range(8 if halvings else 25):
                for batch in torch.randperm(len(x)).split(256):
                    optimizer.zero_grad()
                    torch.nn.functional.binary_cross_entropy_with_logits(forward(x[batch]), y[batch]).backward()
                    optimizer.step()
            with torch.no_grad():
                best = min(best, float(((forward(held) > 0) != truth).float().mean()))
                weights = torch.nn.functional.pad(torch.block_diag(first.weight * mask, second.weight), (0, 1)).numpy()
                networks.append(
                    Network.from_matrix(
                        weights != 0,
                        weights,
                        torch.cat([first.bias, second.bias]).numpy(),
                        1,
                        [RELU] * hidden + [LOGISTIC],
                    )
                )
        return best

    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4)).optimize(
        trial, timeout=SECONDS
    )
    return networks


def timed_front(models, splits):
    """Network time through our C, and D_ext error, of those that are best on D_test."""
    points = np.array(
        [
            (one.network_ns, error_rate(model, splits.test), error_rate(model, splits.ext))
            for one, model in zip(host_figures(models)[1], models, strict=True)
        ]
    )
    return points[non_dominated(points[:, :2])][:, [0, 2]]


def time_ratio(theirs, own):
    """At the error of each of their members, the time of their fastest that reaches it over that of ours. The median
    of those."""

    def fastest(front, error):
        return front[front[:, 1] <= error, 0].min(initial=np.inf)

    return np.median([fastest(theirs, error) / fastest(own, error) for error in theirs[:, 1]])


def members(run):
    return [run.model(member) for member in run.info.members]


def against_pytorch(data, folder):
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows = []
    for task, splits in tasks(data).items():
        assessor, results = Assessor(ClassifierCard(features=splits.features, labels=splits.names), splits), []
        for seed in SEEDS:
            models = [assessor.model(network) for network in habit(splits, seed)]
            run = search(
                splits,
                folder / "run",
                {"task": task, "seed": seed, "references": 1},
                jobs=1,
                restart=True,
                time_limit=SECONDS,
            )
            own = timed_front(members(run), splits)
            fronts = [
                timed_front([model.with_card(hardware=layout) for model in models], splits)
                for layout in ("connections", "nodes")
            ]
            results.append(
                [*(time_ratio(front, own) for front in fronts), 100 * fronts[0][:, 1].min(), 100 * own[:, 1].min()]
            )
        names = "Their time over ours", "The same, with theirs in the nodes layout", "Their least error, %", "Ours, %"
        rows.append({"Task": task, **dict(zip(names, np.median(results, axis=0), strict=True))})
    print_table(f"The network's time at equal D_ext error, after {SECONDS} s on one core each", rows)


def measuring(data, folder):
    rows = []
    for task, splits in tasks(data).items():
        for layout in "connections", "nodes":
            ratios = []
            for seed in SEEDS:
                options = {"task": task, "hardware": layout, "seed": seed, "references": 1, "generations": 20}
                fronts = [
                    timed_front(members(search(splits, folder / "run", options | {"cost": cost}, restart=True)), splits)
                    for cost in ("latency", "connections", "hidden")
                ]
                ratios.append([time_ratio(front, fronts[0]) for front in fronts[1:]])
            rows.append(
                {
                    "Task": task,
                    "Layout": layout,
                    **dict(
                        zip(
                            ("Searched on connections", "Searched on hidden units"),
                            np.median(ratios, axis=0),
                            strict=True,
                        )
                    ),
                }
            )
    print_table("Real time of the network at equal D_ext error, over that of a search on latency; 20 generations", rows)


if __name__ == "__main__":
    run_parts([against_tm, against_pytorch, measuring], __doc__)
