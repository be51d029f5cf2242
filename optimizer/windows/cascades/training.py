"""From data to a run whose members are detectors. It resumes after the last stage that was finished."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sparsight.export.targets.boards import Board, find_board
from sparsight.export.targets.measure import measure
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.scenes import Scenes
from sparsight.optimizer.search.folders import RunFolder
from sparsight.optimizer.threads import Spread, spreading
from sparsight.optimizer.windows.cascades.assembly import Assembled, Space, assemble, calibrated, mining_choice
from sparsight.optimizer.windows.cascades.corpus import Corpus, gather
from sparsight.optimizer.windows.cascades.samples import patches_of
from sparsight.optimizer.windows.cascades.settings import NEW_RUN, DetectorSettings, choose_geometry, recipes
from sparsight.optimizer.windows.cascades.stages import Candidate, Progress, StageTrainer, level_of
from sparsight.optimizer.windows.cascades.trial import Trial
from sparsight.runtime.backends.scanners import NumbaScanner
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, write_atomically
from sparsight.runtime.models import store
from sparsight.runtime.models.archive import RUN_FILE, Figures, Member, Objective, Run, RunInfo
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.cascade import LEAST_CAPACITY, DetectorCard, DetectorModel
from sparsight.runtime.windows.model import with_options
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.scanning import Limits

STAGES_FILE = "stages.zip"
HOST_TRIES, TARGET_TRIES, MIN_TRIES = 240, 80, 6


class _Stages(msgspec.Struct):
    settings: DetectorSettings
    data_digest: str
    fronts: list[list[Candidate]]


def _stored(folder: Path) -> tuple[_Stages, list[Network]]:
    return store.decode(folder / STAGES_FILE, "checkpoint", {"checkpoint": _Stages})


def _frame_times(models: Sequence[DetectorModel], frames: list[U8], rounds: int) -> list[float]:
    """Mean nanoseconds a frame on one thread. Models take turns, and each frame counts at its fastest."""
    scanners, times = [NumbaScanner(model) for model in models], np.full((len(models), len(frames)), np.inf)
    for _ in range(rounds):
        for row, model, scanner in zip(times, models, scanners, strict=True):
            for index, frame in enumerate(frames):
                start = time.perf_counter_ns()
                scanner.scan(frame, Limits(model.card.min_size))
                row[index] = min(row[index], time.perf_counter_ns() - start)
    return [float(round(mean)) for mean in times.mean(axis=1)]


def _base_card(corpus: Corpus, settings: DetectorSettings) -> DetectorCard:
    boxes = np.vstack([scene.boxes for scene in (*corpus.train.crops, *corpus.train.scenes)])
    shaping = [scene.boxes for scene in corpus.train.scenes if len(scene.boxes)]  # whole images show the true shapes
    geometry, aspects = choose_geometry(settings, np.vstack(shaping) if shaping else boxes, corpus.context)
    return DetectorCard(
        geometry=geometry,
        stages=(),
        label=corpus.label,
        aspects=aspects,
        min_size=settings.min_size or (20 if settings.task == "face" else 25),
        least_capacity=96 if settings.tiny else LEAST_CAPACITY,
        frame=settings.usual_frame,
        origin=f"cascade trained on data {corpus.digest} with seed {settings.seed}",
        data_terms=settings.data_terms,
    )


def _search(trainer: StageTrainer, fronts: list[list[Candidate]], board: Board | None, spread: Spread) -> Run:
    settings, corpus = trainer.settings, trainer.corpus
    test, ext = (
        Trial.of(portion, trainer.card, settings.budget, settings.mirror, settings.effort)
        for portion in (corpus.test, corpus.ext)
    )
    objective: Objective = "latency_ns" if board is None or board.counter == "ns" else board.counter

    def figures(models: list[DetectorModel], rounds: int) -> list[Figures]:
        if board is None:
            return [Figures(latency_ns=mean) for mean in _frame_times(models, test.frames, rounds)]
        measured = [measure(model, board, test.frames[0]) for model in models]
        require(all(one.matches_host for one in measured), f"target {settings.target} gives other boxes than the host")
        require(
            all(getattr(one, objective) for one in measured), f"the counter of target {settings.target} stands still"
        )
        return list(measured)

    def assess(card: DetectorCard) -> Assembled:
        model = DetectorModel.from_pool(trainer.pool, card)
        return Assembled(card, getattr(figures([model], 3)[0], objective), test.judge(model, spread))

    tries = max(round((TARGET_TRIES if board else HOST_TRIES) * min(settings.effort, 2)), MIN_TRIES)
    space, rng = Space(trainer.card, fronts, settings, corpus.only_crops), np.random.default_rng(settings.seed)
    archive = assemble(
        space, assess, tries, rng, lambda share: trainer.progress("choosing stages and thresholds", share)
    )
    models = [DetectorModel.from_pool(trainer.pool, one.card) for one in archive]
    members = [
        Member(
            id=number,
            generation=0,
            connections=model.connections,
            hidden=model.hidden,
            error_test=one.verdict.miss_rate,
            error_ext=ext.judge(model, spread).miss_rate,
            recall_test=1 - one.verdict.miss_rate,
            costs=(one.cost,),
            detector=calibrated(one),
        ).with_figures(measured)
        for number, (one, model, measured) in enumerate(zip(archive, models, figures(models, 9), strict=True))
    ]
    info = RunInfo(
        kind="detectors",
        card=None,
        objectives=(objective,),
        target=settings.target,
        timed_with="c" if board else "numba",
        generation=0,
        measured=True,
        samples=(corpus.train.objects, 0, corpus.test.objects, corpus.ext.objects),
        members=members,
        reference=None,
        search=msgspec.Raw(msgspec.json.encode(settings)),
    )
    return Run(info, trainer.pool)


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
    settings = place.settings(stored, lambda base: with_options(base or NEW_RUN, options))
    plan, board = recipes(settings), None if settings.target == "host" else find_board(settings.target)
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
        state, pool = _stored(folder) if place.resuming else (_Stages(settings, corpus.digest, []), [])
        card = _base_card(corpus, settings)
        patches = patches_of(corpus.train, card.geometry), patches_of(corpus.test, card.geometry)
        trainer = StageTrainer(settings, corpus, card, patches, pool, spread, progress or (lambda task, share: None))
        for recipe in plan[len(state.fronts) :]:
            earlier = [
                front[mining_choice(front)].at(level_of(done.recall))
                for front, done in zip(state.fronts, plan, strict=False)
            ]
            state.fronts.append(trainer.train(recipe, earlier, last=recipe is plan[-1]))
            write_atomically(folder / STAGES_FILE, store.encode("checkpoint", state, pool))
        run = _search(trainer, state.fronts, board, spread)
        run.save(folder)
        return run
