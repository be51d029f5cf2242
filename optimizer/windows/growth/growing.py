"""Growing a cascade layer by layer. Every stage of growth becomes a member of a run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from sparsight.export.stopwatch import host_figures
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.practice import people_tiles, practice_tiles
from sparsight.optimizer.data.splits import Splits, split
from sparsight.optimizer.search.folders import RunFolder
from sparsight.optimizer.windows.evolution.members import Assessor, classifiers
from sparsight.optimizer.windows.growth.topology import Parameter, Variant, cascade_network, nguyen_widrow
from sparsight.optimizer.windows.training.rprop import Schedule, train
from sparsight.optimizer.windows.training.tiles import Tiles
from sparsight.runtime.errors import require
from sparsight.runtime.models.archive import RUN_FILE, Run, RunInfo
from sparsight.runtime.models.records import with_options
from sparsight.runtime.windows.classifier import ClassifierCard
from sparsight.runtime.windows.features import IdentityFeatures
from sparsight.runtime.windows.network import Network

Step = Annotated[float, Meta(gt=0, le=1)]


class GrowthSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    variant: Variant = 551
    symmetric: bool = False
    layers: Annotated[int, Meta(ge=0, le=16)] = 3
    epochs: Annotated[int, Meta(ge=1, le=100_000)] = 50  # for each stage
    stop_mse: Annotated[float, Meta(ge=0)] = 0.0  # a stage ends at this training error
    initial_gain: Annotated[float, Meta(gt=0, le=10)] = 0.1  # scales Nguyen-Widrow's weights
    new_step: Step = 0.02  # Rprop's first step for a new weight, and for one that was trained before
    old_step: Step = 0.001
    max_step: Annotated[float, Meta(gt=0, le=50)] = 0.05
    keep_best: bool = True  # a stage keeps its best epoch on training and validation data, and not its last
    local_contrast: bool = True  # false gives the paper's plain pixels, learned as they are
    slopes: bool | None = None  # see `features`
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    split_seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    data_terms: str = ""

    def features(self, detected: bool = False) -> IdentityFeatures:
        """Slopes are far quicker, but need faces better aligned than a detector's boxes are."""
        return IdentityFeatures(self.local_contrast, not detected if self.slopes is None else self.slopes)


PAPER = {
    "epochs": 100,
    "stop_mse": 0.03,
    "initial_gain": 1.0,
    "new_step": 0.1,
    "old_step": 0.01,
    "max_step": 50.0,
    "keep_best": False,
    "local_contrast": False,
}


class _Grown(msgspec.Struct):
    settings: GrowthSettings
    data_digest: str


def growth_settings(options: dict[str, Any], base: GrowthSettings | None = None) -> GrowthSettings:
    given = dict(options)
    preset = given.pop("preset", None)
    require(preset in (None, "paper"), f"unknown preset {preset!r}; the only one is paper")
    return with_options(base or GrowthSettings(), PAPER if preset else {}, given)


def lessons(settings: GrowthSettings, splits: Splits) -> tuple[Tiles, Tiles]:
    """What is learned from, and what chooses the epoch."""
    if settings.local_contrast:
        return practice_tiles(splits, np.random.default_rng(settings.seed)), people_tiles(splits, splits.validation)
    return splits.tiles(splits.train), splits.tiles(splits.validation)


def stages(settings: GrowthSettings, samples: Tiles, validation: Tiles, outputs: int) -> Iterator[Network]:
    """The trained network before the first cascade layer, and after each. No weight is ever frozen."""
    rng = np.random.default_rng(settings.seed)
    known: dict[Parameter, float] = {}
    for layers in range(settings.layers + 1):
        network, names = cascade_network(settings.variant, settings.symmetric, layers, outputs)
        fresh = nguyen_widrow(network, rng, settings.initial_gain)
        values = np.array([known.get(name, value) for name, value in zip(names, fresh.tolist(), strict=True)])
        steps = np.where([name in known for name in names], settings.old_step, settings.new_step)
        schedule = Schedule(settings.epochs, max_step=settings.max_step, stop_mse=settings.stop_mse)
        network = network.with_weights(values[: -network.units], values[-network.units :])
        network = train(network, samples, validation, schedule, "mse" if settings.keep_best else "last", steps).network
        known = dict(zip(names, [*network.weights.tolist(), *network.biases.tolist()], strict=True))
        yield network


def _run(splits: Splits, settings: GrowthSettings, progress: Callable[[str, float], None]) -> Run:
    name = f"{'Sym' * settings.symmetric}LoCC {settings.variant}"
    origin = f"{name} grown on data {splits.digest} with seed {settings.seed}"
    assessor = Assessor(
        ClassifierCard(features=splits.features, labels=splits.names, origin=origin, data_terms=settings.data_terms),
        splits,
    )
    models = []
    for network in stages(settings, *lessons(settings, splits), splits.outputs):
        models.append(assessor.finished(assessor.model(network)))
        progress(f"{name}: {len(models) - 1} of {settings.layers} cascade layers", len(models) / (settings.layers + 1))
    timed_with, figures = host_figures(models)
    members = [
        assessor.member(model, number, number, (model.network.connections,)).with_figures(measured)
        for number, (model, measured) in enumerate(zip(models, figures, strict=True))
    ]
    info = RunInfo(
        kind="growth",
        objectives=("connections",),
        target="host",
        timed_with=timed_with,
        generation=settings.layers,
        measured=True,
        samples=splits.sizes,
        members=members,
        search=msgspec.Raw(msgspec.json.encode(_Grown(settings, splits.digest))),
    )
    return Run(info, models)


def _stored(crops: Crops, place: RunFolder, options: dict[str, Any]) -> Run | None:
    run = Run.load(place.path)
    place.require_same(run.info.kind == "growth", "that another command made")
    if place.resuming:
        before = run.state(_Grown)
        place.settings(before.settings, lambda base: growth_settings(options, base))
        place.require_same(
            before.data_digest == split(crops, classifiers(run)[0].card.features, before.settings.split_seed).digest
        )
    return run if place.resuming else None


def grow(
    crops: Crops,
    folder: Path,
    options: dict[str, Any],
    force: bool = False,
    progress: Callable[[str, float], None] | None = None,
    detected: bool = False,
    restart: bool = False,
) -> Run:
    """A folder that holds the run already gives it back. Settings that are not given are then the run's own.

    `detected` says that a detector cut the crops.
    """
    place = RunFolder(folder, RUN_FILE, force=force, restart=restart)
    if place.resuming and (stored := _stored(crops, place, options)):
        return stored
    settings = growth_settings(options)
    splits = split(crops, settings.features(detected), settings.split_seed)
    with place.opened():
        run = _run(splits, settings, progress or (lambda task, share: None))
        run.save(folder)
        return run
