"""A whole search: generations, the external archive, checkpoints and resuming."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from sparsight.export.targets.boards import BUILT_IN, find_board
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.splits import Splits, split
from sparsight.optimizer.search.adaptation import CYCLE, Adaptation
from sparsight.optimizer.search.archive import ParetoArchive, Point
from sparsight.optimizer.search.checkpoint import Entry
from sparsight.optimizer.search.folders import RunFolder
from sparsight.optimizer.search.workers import Cluster, make_workers
from sparsight.optimizer.threads import Spread, spreading
from sparsight.optimizer.windows.evolution.breeding import Offspring, make_breeder
from sparsight.optimizer.windows.evolution.checkpoint import Checkpoint
from sparsight.optimizer.windows.evolution.costs import Costs
from sparsight.optimizer.windows.evolution.members import Assessor, classifiers, error_rate
from sparsight.optimizer.windows.evolution.operators import initial_probabilities
from sparsight.optimizer.windows.evolution.settings import Settings, make_settings
from sparsight.optimizer.windows.evolution.survival import Fitness, Individual, next_parents
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.models import store
from sparsight.runtime.models.archive import RUN_FILE, Member, Run, RunInfo
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.network import Network

Watcher = Callable[[Run, int], None]  # told of each checkpoint, and of the last generation's number


def _point(pair: tuple[Member, ClassifierModel]) -> Point:
    return *pair[0].costs, pair[0].error_test


class Search:
    def __init__(
        self,
        folder: Path,
        settings: Settings,
        splits: Splits,
        stored: Run | None,
        spread: Spread,
        cluster: Cluster | None,
        start: Network | None,
    ) -> None:
        self._folder, self._settings, self._splits = folder, settings, splits
        self._started = time.monotonic()
        checkpoint = stored.state(Checkpoint) if stored else None
        if stored and checkpoint:
            start = classifiers(stored)[-1].network if settings.start_digest else None
        self._costs = Costs(
            settings, splits.features, splits.outputs, checkpoint.cost_state if checkpoint else None, spread
        )
        self._workers = make_workers(cluster, spread, make_breeder, splits, settings, start)
        card = ClassifierCard(
            features=splits.features,
            labels=splits.names,
            hardware=settings.hardware,
            precision=settings.precision,
            origin=f"{settings.method} search on data {splits.digest} with seed {settings.seed}",
            data_terms=settings.data_terms,
        )
        self._assessor = Assessor(card, splits, strict=True)
        self._archive = ParetoArchive(_point)
        if stored and checkpoint:
            self._resume(stored, checkpoint)
        else:
            self._begin(start)

    def _costed(self, number: int, offspring: Offspring) -> Individual:
        trained, operators = offspring
        costs = self._costs.estimate(trained.network)
        return Individual(trained.network, Fitness(number, trained.error, trained.mse, costs, tuple(operators)))

    def _begin(self, reference: Network | None) -> None:
        settings, probabilities = self._settings, initial_probabilities(self._settings)
        self._state = Checkpoint(
            settings=settings,
            data_digest=self._splits.digest,
            cost_state=self._costs.state,
            adaptation=Adaptation(probabilities, dict(probabilities)),
        )
        self._generation, self._archived = 0, -1
        if reference is None:
            candidates = self._workers.map("reference", [(number,) for number in range(settings.references)])
            reference = min(candidates, key=lambda trained: trained.validation_error).network
        model = self._assessor.finished(self._assessor.model(reference))
        self._reference = self._assessor.member(model, -1, 0, self._costs.estimate(reference)), model
        self._parents: list[Individual] = list(
            self._workers.map("founder", [(number,) for number in range(settings.population)], self._costed)
        )

    def _resume(self, stored: Run, checkpoint: Checkpoint) -> None:
        members, reference = stored.info.members, stored.info.reference
        if reference is None:
            raise SparsightError(f"{self._folder} is damaged: it has no reference")
        self._state, self._started = checkpoint, self._started - checkpoint.seconds
        self._generation = self._archived = stored.info.generation
        self._archive.items = list(zip(members, classifiers(stored), strict=False))
        self._reference = reference, classifiers(stored)[-1]
        with store.checking(self._folder, "run"):
            networks = list(map(Network.from_arrays, stored.parts))
        require(len(networks) == len(checkpoint.population) == self._settings.population, f"{self._folder} is damaged")
        self._parents = [Individual(*pair) for pair in zip(networks, checkpoint.population, strict=True)]
        if self._costs.state != checkpoint.cost_state:
            self._measure_again()
        checkpoint.settings, checkpoint.cost_state = self._settings, self._costs.state

    def _measure_again(self) -> None:
        """Timings from another machine cannot be compared with new ones."""

        def renewed(record: Any, network: Network) -> Any:
            return msgspec.structs.replace(record, costs=self._costs.estimate(network))

        self._parents = [Individual(one.network, renewed(one.fitness, one.network)) for one in self._parents]
        self._archive.items = [(renewed(member, model.network), model) for member, model in self._archive.items]
        member, model = self._reference
        self._reference = renewed(member, model.network), model

    def run(self, deadline: float, watch: Watcher | None) -> Run:
        settings, state = self._settings, self._state
        while self._generation < settings.generations and time.monotonic() < deadline:
            # The largest go first, so that the cores finish together.
            order = sorted(range(settings.population), key=lambda index: -self._parents[index].network.connections)
            parents = [self._parents[index] for index in order]
            first = (self._generation + 1) * settings.population
            calls = [(first + index, self._parents[index].network, state.adaptation.probabilities) for index in order]
            children = self._workers.map("child", calls, self._costed)
            self._checkpoint(watch)  # while the children train: the archive never feeds back into the search
            self._parents = next_parents(settings, self._generation + 1, parents, list(children), state.adaptation)
            self._generation += 1
        self._checkpoint(watch)
        return self._finish()

    def _checkpoint(self, watch: Watcher | None) -> None:
        state = self._state
        state.seconds = time.monotonic() - self._started
        if self._archived < self._generation:
            for parent in self._parents:
                if parent.fitness.id >= self._generation * self._settings.population:
                    self._offer(parent)
            if self._generation % CYCLE == 0:
                state.probabilities.append([round(value, 4) for value in state.adaptation.probabilities.values()])
            self._archived = self._generation
        run = self._save()
        if watch:
            watch(run, self._settings.generations)

    def _offer(self, individual: Individual) -> None:
        model, fitness = self._assessor.model(individual.network), individual.fitness
        error = error_rate(model, self._assessor.test)
        if self._archive.covers((*fitness.costs, error)):
            return
        member = self._costs.with_estimates(self._assessor.member(model, fitness.id, self._generation, fitness.costs))
        self._archive.offer((member, self._assessor.finished(model)))
        self._state.entries.append(
            Entry(self._generation, round(self._state.seconds, 2), member.costs, error, member.error_ext)
        )

    def _finish(self) -> Run:
        """Measure the archive for real, side by side."""
        pairs = [*self._archive.items, self._reference]
        figures = self._costs.measure([model for _, model in pairs])
        measured = [(member.with_figures(found), model) for (member, model), found in zip(pairs, figures, strict=True)]
        *self._archive.items, self._reference = measured
        return self._save(measured=True)

    def _snapshot(self, measured: bool = False) -> Run:
        self._state.population = [parent.fitness for parent in self._parents]
        info = RunInfo(
            objectives=self._costs.objectives,
            target=self._settings.target,
            timed_with=self._costs.timed_with,
            generation=self._generation,
            measured=measured,
            samples=self._splits.sizes,
            members=[member for member, _ in self._archive.items],
            reference=self._reference[0],
            search=msgspec.Raw(msgspec.json.encode(self._state)),
        )
        models = [model for _, model in (*self._archive.items, self._reference)]
        return Run(info, models, [parent.network.arrays for parent in self._parents])

    def _save(self, measured: bool = False) -> Run:
        run = self._snapshot(measured)
        run.save(self._folder)
        return run


def stored_run(
    folder: RunFolder, options: dict[str, Any], start: ClassifierModel | None = None
) -> tuple[Run | None, Settings]:
    """The run to resume, if any, and the settings to go on with."""
    run = Run.load(folder.path) if folder.resuming else None
    folder.require_same(run is None or run.info.kind == "search", "that another command made")
    before = run.state(Checkpoint).settings if run and folder.resuming else None
    if start:
        terms = options.get("data_terms") or start.card.data_terms
        options = options | {"start_digest": store.digest(start.parts), "data_terms": terms}
    settings = folder.settings(before, lambda base: make_settings(options, base), free=["generations"])
    # A board file holds commands, so a stored run may not name one on its own.
    require(
        settings.target in BUILT_IN or options.get("target"),
        f"{folder.path} was run on a board; give --target {settings.target} again",
    )
    return run if folder.resuming else None, settings


def prepare(crops: Crops, settings: Settings, card: ClassifierCard | None = None) -> Splits:
    """`card` is that of a model to go on from, which has settled the features and which class is the object."""
    features = card.features if card else settings.features
    settled = card.labels[1] if card and len(card.labels) == 2 and set(card.labels) == set(crops.names) else None
    if settings.object_class or not features.names_people:
        crops = crops.with_object(settings.object_class or settled)
    return split(crops, features, settings.split_seed)


def search(
    data: Crops | Splits,
    folder: Path,
    options: dict[str, Any],
    *,
    start: ClassifierModel | None = None,
    jobs: int | None = None,
    cluster: Cluster | None = None,
    time_limit: float | None = None,
    force: bool = False,
    restart: bool = False,
    watch: Watcher | None = None,
) -> Run:
    """Start a search in `folder`, or resume the one there. The generation under way at the time limit is finished."""
    deadline = time.monotonic() + (float("inf") if time_limit is None else time_limit)
    place = RunFolder(folder, RUN_FILE, force=force, restart=restart)
    stored, settings = stored_run(place, options, start)  # mistakes are named before any work, and leave no folder
    if settings.target != "host":
        find_board(settings.target)
    card = start.card if start else classifiers(stored)[0].card if stored else None
    with spreading(jobs) as spread:
        splits = data if isinstance(data, Splits) else prepare(data, settings, card)
        require(
            not start or start.card.labels == splits.names,
            "the data's classes are not those of the model to start from",
        )
        place.require_same(stored is None or stored.state(Checkpoint).data_digest == splits.digest)
        if stored and not place.resuming:  # its settings go with it
            return search(
                data,
                folder,
                options,
                start=start,
                jobs=jobs,
                cluster=cluster,
                time_limit=time_limit,
                restart=True,
                watch=watch,
            )
        with place.opened():
            stored = Run.load(folder) if stored else None  # another process may have gone on with it meanwhile
            return Search(folder, settings, splits, stored, spread, cluster, start.network if start else None).run(
                deadline, watch
            )
