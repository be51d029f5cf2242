"""From data to a run of cascades. It resumes after the last stage or generation that finished."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from sparsight.export.targets.boards import find_board
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.scenes import Scenes
from sparsight.optimizer.search.archive import ParetoArchive
from sparsight.optimizer.search.costs import FrameCosts
from sparsight.optimizer.search.folders import RunFolder
from sparsight.optimizer.threads import spreading
from sparsight.optimizer.windows.cascades.assembly import OFFSPRING, Assembled, Space, mining_choice, offspring
from sparsight.optimizer.windows.cascades.corpus import Corpus, gather
from sparsight.optimizer.windows.cascades.samples import patches_of
from sparsight.optimizer.windows.cascades.settings import TASKS, DetectorSettings, choose_geometry, recipes
from sparsight.optimizer.windows.cascades.stages import Candidate, Progress, StageTrainer, level_of
from sparsight.optimizer.windows.cascades.trial import Trial
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, write_atomically
from sparsight.runtime.models import store
from sparsight.runtime.models.archive import RUN_FILE, Member, Run, RunInfo
from sparsight.runtime.models.records import with_options
from sparsight.runtime.windows.cascade import CascadeCard, CascadeModel
from sparsight.runtime.windows.network import Network

STAGES_FILE = "stages.zip"
HOST_TRIES, TARGET_TRIES, MIN_TRIES = 240, 80, 6


class _Checkpoint(msgspec.Struct):
    settings: DetectorSettings
    data_digest: str
    fronts: list[Annotated[list[Candidate], msgspec.Meta(min_length=1)]] = []  # of the stages that are trained
    tried: list[Assembled] = []  # by the search that follows them


def _stored(folder: Path) -> tuple[_Checkpoint, list[Network]]:
    state, parts = store.read(folder / STAGES_FILE, "checkpoint", _Checkpoint)
    with store.checking(folder / STAGES_FILE, "checkpoint"):
        require(len(state.fronts) <= len(recipes(state.settings)), "it has too many stages")
        require(all(one.stage.network < len(parts) for front in state.fronts for one in front), "a stage is missing")
        return state, list(map(Network.from_arrays, parts))


def _save(folder: Path, state: _Checkpoint, pool: list[Network]) -> None:
    write_atomically(folder / STAGES_FILE, store.pack("checkpoint", state, [network.arrays for network in pool]))


def _base_card(corpus: Corpus, settings: DetectorSettings) -> CascadeCard:
    boxes = np.vstack([scene.boxes for scene in (*corpus.train.crops, *corpus.train.scenes)])
    shaping = [scene.boxes for scene in corpus.train.scenes if len(scene.boxes)]  # whole images show the true shapes
    geometry, aspects = choose_geometry(settings, np.vstack(shaping) if shaping else boxes, corpus.context)
    return CascadeCard(
        geometry=geometry,
        stages=(),
        label=corpus.label,
        aspects=aspects,
        min_size=settings.min_size or TASKS[settings.task].min_size,
        pixels_per_hit=128 if settings.tiny else 32,
        frame=settings.usual_frame,
        origin=f"cascade trained on data {corpus.digest} with seed {settings.seed}",
        data_terms=settings.data_terms,
    )


def _search(trainer: StageTrainer, state: _Checkpoint, folder: Path) -> Run:
    settings, corpus, spread = trainer.settings, trainer.corpus, trainer.spread
    test, ext = (
        Trial.of(portion, trainer.card, settings.budget, settings.mirror, settings.effort)
        for portion in (corpus.test, corpus.ext)
    )
    costs = FrameCosts(settings.target, test.frames, spread)
    space = Space(trainer.card, state.fronts, settings, corpus.only_crops)
    require(all(space.holds(one.genes) for one in state.tried), f"{folder / STAGES_FILE} is damaged")
    tries = max(round((HOST_TRIES if settings.target == "host" else TARGET_TRIES) * min(settings.effort, 2)), MIN_TRIES)

    def built(card: CascadeCard) -> CascadeModel:
        return test.with_room_for_hits(CascadeModel.from_pool(trainer.pool, card))

    first = built(space.card(space.start))
    while children := offspring(space, state.tried, min(OFFSPRING, tries - len(state.tried)), settings.seed):
        trainer.progress("choosing stages and thresholds", len(state.tried) / tries)
        models = [built(space.card(genes)) for genes in children]
        estimates = costs.estimates(models, (first, state.tried[0].cost) if state.tried else None)
        for genes, model, cost in zip(children, models, estimates, strict=True):
            state.tried.append(Assembled(genes, cost, *test.judge(model, spread)))
        _save(folder, state, trainer.pool)
    archive = ParetoArchive[Assembled](lambda one: one.point)
    for one in state.tried:
        archive.offer(one)
    front = sorted(archive.items, key=lambda one: -one.cost)
    models = [built(space.calibrated(one)) for one in front]
    members = [
        Member(
            id=number,
            generation=math.ceil(state.tried.index(one) / OFFSPRING),
            connections=model.connections,
            hidden=model.hidden,
            error_test=one.miss_rate,
            error_ext=ext.judge(model, spread).miss_rate,
            recall_test=1 - one.miss_rate,
            costs=(one.cost,),
        ).with_figures(measured)
        for number, (one, model, measured) in enumerate(zip(front, models, costs.figures(models), strict=True))
    ]
    info = RunInfo(
        kind="detectors",
        objectives=(costs.objective,),
        target=settings.target,
        timed_with=costs.timed_with,
        generation=math.ceil((len(state.tried) - 1) / OFFSPRING),
        measured=True,
        samples=(corpus.train.objects, 0, corpus.test.objects, corpus.ext.objects),
        members=members,
        search=msgspec.Raw(msgspec.json.encode(settings)),
    )
    return Run(info, models)


def train_cascades(
    data: Sequence[PathLike | Crops | Scenes],
    negatives: Sequence[PathLike],
    validation: Sequence[PathLike],
    folder: Path,
    options: dict[str, Any],
    *,
    jobs: int | None = None,
    force: bool = False,
    restart: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Train a run of cascades in `folder`, or resume the one there with the settings that it had."""
    place = RunFolder(folder, STAGES_FILE, force=force, restart=restart)
    stored = _stored(folder)[0].settings if place.resuming else None
    settings = place.settings(stored, lambda base: with_options(base or DetectorSettings(), options))
    if settings.target != "host":
        find_board(settings.target)  # a wrong name is refused before any training
    plan = recipes(settings)
    require(
        set(settings.equalised_stages) <= set(range(1, len(plan) + 1)), f"this cascade's stages are 1 to {len(plan)}"
    )
    corpus = gather(data, negatives, validation, settings)
    finished = None
    if place.resuming:
        place.require_same(_stored(folder)[0].data_digest == corpus.digest)
        finished = Run.load(folder) if (folder / RUN_FILE).exists() else None
        place.require_same(finished is None or finished.info.kind == "detectors", "that another command made")
    if finished and place.resuming:
        return finished
    with place.opened(), spreading(jobs) as spread:
        state, pool = _stored(folder) if place.resuming else (_Checkpoint(settings, corpus.digest), [])
        card = _base_card(corpus, settings)
        patches = patches_of(corpus.train, card.geometry), patches_of(corpus.test, card.geometry)
        trainer = StageTrainer(settings, corpus, card, patches, pool, spread, progress or (lambda task, share: None))
        for recipe in plan[len(state.fronts) :]:
            earlier = [
                front[mining_choice(front)].at(level_of(done.recall))
                for front, done in zip(state.fronts, plan, strict=False)
            ]
            state.fronts.append(trainer.train(recipe, earlier, last=recipe is plan[-1]))
            _save(folder, state, pool)
        run = _search(trainer, state, folder)
        run.save(folder)
        return run
