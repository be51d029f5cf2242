"""Running a study. Each trial is an ordinary run in its own folder, so a study resumes wherever it stopped."""

import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from sparsight.optimizer.data.sources import as_crops
from sparsight.optimizer.data.splits import Splits
from sparsight.optimizer.search.folders import RunFolder, exclusive
from sparsight.optimizer.search.workers import Cluster
from sparsight.optimizer.study.config import Scenario, Study
from sparsight.optimizer.study.indicators import Comparison, Points, compare
from sparsight.optimizer.threads import spreading
from sparsight.optimizer.windows.evolution.checkpoint import Checkpoint
from sparsight.optimizer.windows.evolution.search import prepare, search, stored_run
from sparsight.runtime.models.archive import RUN_FILE, Member, Run

REFERENCE_RUN = "best.reference"
ErrorName = Literal["error_test", "error_ext"]
ERRORS: dict[ErrorName, str] = {"error_test": "D_test", "error_ext": "D_ext"}
Progress = Callable[[str, int, int], None]  # the trial that starts, how many are done, and how many there are


def objective_points(run: Run, error: ErrorName) -> Points:
    return np.array([(*run.costs(member), getattr(member, error)) for member in run.front])


@dataclasses.dataclass(frozen=True)
class Outcome:
    """One scenario's results."""

    name: str
    reference: Run
    runs: dict[str, list[Run]]  # by method
    folders: dict[str, list[Path]]

    @property
    def reference_member(self) -> Member:
        assert self.reference.info.reference is not None
        return self.reference.info.reference

    def fronts(self, error: ErrorName) -> dict[str, list[Points]]:
        return {method: [objective_points(run, error) for run in runs] for method, runs in self.runs.items()}

    def comparison(self, error: ErrorName) -> Comparison:
        return compare(self.fronts(error))


def _trials(scenario: Scenario, trials: int, folder: Path) -> dict[tuple[str, int], tuple[Path, dict[str, Any]]]:
    """By method and trial. The best of many references is trained once, in a run of its own that has no method."""
    first = msgspec.structs.asdict(next(iter(scenario.methods.values())))
    planned = {("", 0): (folder / scenario.name / REFERENCE_RUN, {**first, "generations": 0, "population": 1})}
    for trial in range(trials):
        for method, settings in scenario.methods.items():
            options = {**msgspec.structs.asdict(settings), "seed": settings.seed + trial, "references": 1}
            planned[method, trial] = folder / scenario.name / method / f"trial-{trial + 1:02}", options
    return planned


def _finished(path: Path, options: dict[str, Any], splits: Splits) -> Run | None:
    run, settings = stored_run(RunFolder(path, RUN_FILE), options)
    if run is None or run.info.generation < settings.generations or not run.info.measured:
        return None
    return run if run.state(Checkpoint).data_digest == splits.digest else None


def run_study(
    study: Study,
    folder: Path,
    jobs: int | None = None,
    cluster: Cluster | None = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """On a cluster several trials run at once, so that its workers stay busy between a trial's generations."""
    # All the data and every stored trial are checked before any training.
    plans, work = [_trials(scenario, study.trials, folder) for scenario in study.scenarios], []
    for scenario, plan in zip(study.scenarios, plans, strict=True):
        first = next(iter(scenario.methods.values()))
        crops = as_crops(scenario.data, first.object_class)
        kinds = {settings.features: settings for settings in scenario.methods.values()}
        data = {features: prepare(crops, settings) for features, settings in kinds.items()}
        work += [
            (data[scenario.methods.get(method, first).features], *planned) for (method, _), planned in plan.items()
        ]
    runs = {path: run for splits, path, options in work if (run := _finished(path, options, splits))}
    stopping = threading.Event()

    def watch(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    def trial(splits: Splits, path: Path, options: dict[str, Any]) -> None:
        if progress:
            progress(str(path.relative_to(folder)), len(runs), len(work))
        runs[path] = search(splits, path, options, jobs=1 if cluster else jobs, cluster=cluster, watch=watch)

    with exclusive(folder), spreading(2 + cluster.threads // 16 if cluster else 1) as spread:
        try:
            list(spread(lambda item: trial(*item), [item for item in work if item[1] not in runs]))
        finally:
            stopping.set()
    outcomes = []
    for scenario, plan in zip(study.scenarios, plans, strict=True):
        folders = {method: [plan[method, number][0] for number in range(study.trials)] for method in scenario.methods}
        by_method = {method: [runs[path] for path in paths] for method, paths in folders.items()}
        outcomes.append(Outcome(scenario.name, runs[plan["", 0][0]], by_method, folders))
    return outcomes


def results(outcomes: list[Outcome]) -> dict[str, Any]:
    """By scenario and data set: each trial's indicators, and the tests."""
    return {
        outcome.name: {name: msgspec.to_builtins(outcome.comparison(error)) for error, name in ERRORS.items()}
        for outcome in outcomes
    }
