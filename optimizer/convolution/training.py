"""A whole training: one long lesson for the parent, then generations of briefly tuned offspring."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import cv2
import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from sparsight.optimizer.convolution.batches import Batches
from sparsight.optimizer.convolution.breeding import Breeder, Length, find_device, lesson_steps
from sparsight.optimizer.convolution.checkpoint import Checkpoint, frozen, frozen_filters, thaw
from sparsight.optimizer.convolution.corpus import Source, first_card, gather, sized_for
from sparsight.optimizer.convolution.costs import Costs
from sparsight.optimizer.convolution.distillation import Mentor
from sparsight.optimizer.convolution.findings import Findings, findings
from sparsight.optimizer.convolution.quantising import as_filters
from sparsight.optimizer.convolution.settings import BUDGETS, Settings
from sparsight.optimizer.convolution.start import GENERAL, first_filters
from sparsight.optimizer.convolution.trainer import Trainer
from sparsight.optimizer.convolution.variation import Birth, excess, lesson_for, next_births, rescaled
from sparsight.optimizer.data.division import Division
from sparsight.optimizer.search.checkpoint import Entry
from sparsight.optimizer.search.folders import RunFolder
from sparsight.optimizer.search.workers import Cluster, connected, make_workers
from sparsight.optimizer.threads import Spread, spreading
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.errors import require
from sparsight.runtime.models import store
from sparsight.runtime.models.archive import RUN_FILE, Figures, Member, Run, RunInfo
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.loading import load_model
from sparsight.runtime.models.records import with_options

Progress = Callable[[str, float], None]

SECONDS_FOR_EACH_IMAGE, LEAST_SECONDS, MOST_SECONDS = 0.4, 300, 3600  # of a default training
LONG_SECONDS, LONG_STEPS = 600, 5000  # a longer training does better with batches twice as large
BATCH_PIXELS = 1 << 20
FRESH_RATE, TUNING_RATE, CHILD_RATE = 0.7, 0.35, 0.25
CHECKS, CHECK_SECONDS = 8, 120  # the parent is judged and saved this many times, or else this often
CLOSING_SECONDS = 4  # are kept for the last measurements and the report
LEAST_CHILD_SECONDS = 2
OTHER_OVERLAPS = 0.3, 0.6  # for suppression: objects that never touch, and objects in heaps
FREE = *BUDGETS, "cache_mb"  # the settings that a run may resume with other values of


def _time_left(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    return f"{minutes}:{seconds:02} left"


class Training:
    def __init__(
        self,
        folder: Path,
        division: Division,
        state: Checkpoint,
        stored: Run | None,
        progress: Progress,
        started: float,
        spread: Spread,
    ) -> None:
        self._folder = folder
        self._division = division
        self._state = state
        self._settings = state.settings
        self._progress = progress
        self._origin = started - state.seconds
        self._card = first_card(division, state.settings)
        # Members are timed on a real image of median crowding, since boxes take time too.
        usual = sorted(division.validation, key=lambda scene: len(scene.boxes))[len(division.validation) // 2]
        picture = np.asarray(cv2.resize(usual.colour(), self._card.frame, interpolation=cv2.INTER_AREA), np.uint8)
        self._costs = Costs(state.settings.target, picture, spread)
        self._members = list(stored.info.members) if stored else []
        self._models = cast(list[ConvolutionModel], list(stored.models) if stored else [])
        self._parts = list(stored.parts) if stored else []
        self._generation = stored.info.generation if stored else 0
        self._limit = state.settings.time_limit or math.inf
        for name, figure in BUDGETS.items():
            require(
                figure not in self._settings.budget or figure in (self._costs.objective, "flash_bytes", "ram_bytes"),
                f"the target {self._settings.target} has no {figure.removesuffix('_ns')} to hold within "
                f"--{name.removesuffix('_ns').replace('_', '-')}",
            )

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._origin

    def save(self, measured: bool = False) -> Run:
        self._state.seconds = self._elapsed
        division = self._division
        held, ext = (sum(len(scene.boxes) for scene in part) for part in (division.validation, division.test))
        info = RunInfo(
            kind="convolution",
            objectives=(self._costs.objective,),
            target=self._settings.target,
            timed_with=self._costs.timed_with,
            generation=self._generation,
            measured=measured,
            samples=(sum(len(scene.boxes) for scene in division.train), 0, held, ext),
            members=self._members,
            search=msgspec.Raw(msgspec.json.encode(self._state)),
        )
        run = Run(info, self._models, self._parts)
        run.save(self._folder)
        return run

    def _member(self, number: int, model: ConvolutionModel, error: float, error_ext: float) -> Member:
        (figures,) = self._costs.figures([model])
        return Member(
            id=number,
            generation=self._generation,
            connections=model.connections,
            hidden=0,
            error_test=error,
            error_ext=error_ext,
            costs=(getattr(figures, self._costs.objective),),
            **asdict(figures),
        )

    def _admit(self, model: ConvolutionModel, error: float, error_ext: float) -> None:
        member = self._member(len(self._members), model, error, error_ext)
        self._members.append(member)
        self._models.append(model)
        self._state.entries.append(Entry(self._generation, self._elapsed, member.costs, error, error_ext))

    def _first_trainer(self, breeder: Breeder, batches: Batches, start: ConvolutionModel | None) -> Trainer:
        settings, state = self._settings, self._state
        if state.unfinished:
            with store.checking(self._folder / RUN_FILE, "run"):
                trainer = breeder.trainer(
                    frozen_filters(state.unfinished, self._parts), state.unfinished.lesson, batches
                )
                thaw(trainer, state.unfinished, self._parts)
            return trainer
        filters = first_filters(start, self._card.classes, settings)
        figures = Figures()
        if settings.offspring or settings.budget:
            self._progress("measuring what each part of the network costs", 0)
            state.prices, figures = self._costs.prices(filters, self._card, settings.budget)
        rate = settings.rate or (TUNING_RATE if start else FRESH_RATE)
        lesson = lesson_for(filters, figures, state.prices, settings, rate=rate, regrow="regrow" in settings.operators)
        return breeder.trainer(filters, replace(lesson, trained=start is not None), batches)

    def _keep_unfinished(self, breeder: Breeder, trainer: Trainer, batches: Batches) -> None:
        """The run then holds the best model so far, and all that the lesson needs to go on."""
        model, judgement = breeder.judged(trainer.filters(), self._card, batches)
        if not self._members or judgement.error <= self._members[0].error_test:
            self._members = [self._member(0, model, judgement.error, breeder.judge(model, self._division.test).error)]
            self._models = [model]
        self._state.unfinished, self._parts = frozen(trainer)
        self.save()

    def train_parent(self, breeder: Breeder, start: ConvolutionModel | None) -> None:
        if self._members and not self._state.unfinished:
            return
        settings, batches = self._settings, breeder.batches(self._card, 0)
        trainer = self._first_trainer(breeder, batches, start)
        own_share = 1 - settings.offspring_share * bool(settings.offspring)
        self._state.began = self._state.began or self._elapsed
        seconds = own_share * self._limit
        length = Length(settings.steps, max(seconds - CLOSING_SECONDS - self._state.began, seconds / 2))
        checked = begun = length.share(trainer.progress.step, self._elapsed - self._state.began)
        checked_at = begun_at = self._elapsed
        try:
            for done in lesson_steps(trainer, length, self._elapsed - self._state.began):
                if done - checked >= 1 / CHECKS or self._elapsed - checked_at >= CHECK_SECONDS:
                    self._keep_unfinished(breeder, trainer, batches)
                    checked, checked_at = done, self._elapsed
                pace = (self._elapsed - begun_at) / max(done - begun, 1 / (settings.steps or 1))
                left = pace * (1 / own_share - done) if settings.steps else self._limit - self._elapsed
                best = f", validation AP {1 - self._members[0].error_test:.1%}" if self._members else ""
                self._progress(f"step {trainer.progress.step}{best}, {_time_left(left)}", done * own_share)
        except KeyboardInterrupt:
            self._keep_unfinished(breeder, trainer, batches)
            raise
        model, judgement = breeder.judged(trainer.filters(), self._card, batches, OTHER_OVERLAPS)
        error_ext = breeder.judge(model, self._division.test).error
        self._members, self._models, self._parts, self._state.unfinished = [], [], [], None
        self._admit(model, judgement.error, error_ext)
        self.save()

    def _call(self, birth: Birth, number: int, length: Length) -> tuple[Any, ...]:
        model, share = self._models[birth.parent.id], birth.share
        card: ConvCard = model.card
        if birth.operator == "rescale" and (other := rescaled(card, share)) != card:
            card, share = sized_for(other, self._division.train, self._settings), 1
        filters, regrow = as_filters(model.network), birth.operator == "regrow"
        rate = min(self._settings.rate or 1, CHILD_RATE)
        lesson = lesson_for(
            filters, birth.parent, self._state.prices, self._settings, rate=rate, share=share, regrow=regrow
        )
        return number, model.replace_card(card), lesson, length

    def breed(self, breeder: Breeder, cluster: Cluster | None, device: str | None) -> None:
        """On a cluster a generation has a child for each worker's thread, and takes the time of one child here."""
        settings, state = self._settings, self._state
        abreast = cluster.threads if cluster else 1
        recipe = (Breeder, self._division, settings, state.batch_pixels, device, None, None)
        workers = make_workers(cluster, map, *recipe) if cluster else None
        overhead = 1.0
        while state.births < settings.offspring or self._over_budget():
            began, turns = self._elapsed, max(settings.offspring - state.births, 1)
            seconds = (self._limit - CLOSING_SECONDS - began) / turns - overhead
            if seconds < LEAST_CHILD_SECONDS and not self._over_budget():
                state.births += 1  # fewer children, so that each learns something
                continue
            share = settings.offspring_share / (1 - settings.offspring_share) / (settings.offspring or 8)
            length = Length(settings.steps and math.ceil(settings.steps * share), max(seconds, LEAST_CHILD_SECONDS))
            rng = np.random.default_rng([settings.seed, state.births])
            births = next_births(self._members, max(abreast, min(turns, 2)), settings, rng)
            calls = [self._call(birth, len(self._members) + index, length) for index, birth in enumerate(births)]
            self._generation += 1
            self._show_breeding()
            for child in workers.map("child", calls) if workers else (breeder.child(*call) for call in calls):
                self._admit(*child)
                self._show_breeding()
            state.births += math.ceil(len(calls) / abreast)
            overhead = (
                (self._elapsed - began) / math.ceil(len(calls) / abreast) - length.seconds if not settings.steps else 0
            )
            self.save()

    def _over_budget(self) -> bool:
        """A few children past the last may still prune into the budget."""
        budget = self._settings.budget
        return self._state.births < self._settings.offspring + 3 and all(
            excess(one, budget) > 1 for one in self._members
        )

    def _show_breeding(self) -> None:
        best, settings = 1 - min(member.error_test for member in self._members), self._settings
        left = "" if settings.steps else f", {_time_left(self._limit - self._elapsed)}"
        done = 1 - settings.offspring_share * max(1 - self._state.births / max(settings.offspring, 1), 0)
        self._progress(f"breeding faster detectors: {len(self._members)} so far, validation AP {best:.1%}{left}", done)

    def finish(self) -> Run:
        if self._costs.objective == "latency_ns":  # times drift, so they are taken again, side by side
            figures = self._costs.figures(self._models)
            self._members = [member.with_figures(own) for member, own in zip(self._members, figures, strict=True)]
        return self.save(measured=True)


def _completed(settings: Settings, images: int) -> Settings:
    if settings.steps or settings.time_limit:
        return settings
    return replace(settings, time_limit=float(np.clip(SECONDS_FOR_EACH_IMAGE * images, LEAST_SECONDS, MOST_SECONDS)))


def train_convolution(
    data: Sequence[Source],
    negatives: Sequence[Source],
    validation: Sequence[Source],
    folder: Path,
    options: dict[str, Any],
    *,
    start: Model | None = None,
    device: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    restart: bool = False,
    progress: Progress | None = None,
    started: float | None = None,
    mentor: Mentor | None = None,
) -> tuple[Run, Callable[[Member], Findings]]:
    """Trains the run in `folder`, or resumes it. The time limit counts from `started`, on `time.monotonic`."""
    started = started or time.monotonic()
    find_device(device)
    require(start is None or isinstance(start, ConvolutionModel), "--start takes a convolutional detector")
    place = RunFolder(folder, RUN_FILE, force=force, restart=restart)
    stored = Run.load(folder) if place.resuming else None
    place.require_same(not stored or stored.info.kind == "convolution", "that another command made")
    state = stored.state(Checkpoint) if stored and place.resuming else None
    settings = place.settings(
        state.settings if state else None, lambda base: with_options(base or Settings(), options), FREE
    )
    if state and place.resuming:
        place.require_same(start is None or store.digest(start.parts) == state.start_digest, "from another --start")
    division = gather(data, negatives, validation, settings, jobs)
    place.require_same(not state or state.data_digest == division.digest)
    if not (state and place.resuming):
        settings = _completed(with_options(Settings(), options), len(division.train))
        start = start or (load_model(GENERAL) if settings.pretrained else None)
        long = (settings.time_limit or 0) > LONG_SECONDS or (settings.steps or 0) > LONG_STEPS
        state = Checkpoint(
            settings=settings,
            data_digest=division.digest,
            start_digest=store.digest(start.parts) if start else "",
            batch_pixels=settings.batch_pixels or BATCH_PIXELS << long,
        )
        stored = None
    state.settings = settings
    for note in division.notes:
        logging.getLogger("sparsight").warning("%s", note)
    breeder = Breeder(division, settings, state.batch_pixels, device, jobs, mentor)
    if not (stored and stored.info.measured):
        with spreading(jobs) as spread:
            training = Training(
                folder, division, state, stored, progress or (lambda text, share: None), started, spread
            )
            with connected(scheduler) as cluster, place.opened():
                training.train_parent(breeder, cast(ConvolutionModel | None, start))
                training.breed(breeder, cluster, device)
                stored = training.finish()
    run = stored

    def review(member: Member) -> Findings:
        model = cast(ConvolutionModel, run.model(member))
        return findings(model, division, breeder.judge(model, division.validation))

    return run, review
