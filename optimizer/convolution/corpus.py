"""The data of one training: read, divided, checked, and measured for the scale at which to see it."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.data.annotations import is_annotated, read_scenes
from sparsight.optimizer.data.division import Division, divide
from sparsight.optimizer.data.scenes import Scene, Scenes, folded
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, files_in
from sparsight.runtime.media.images import is_image

Source = Scenes | PathLike

MIN_IMAGES, MAX_CLASSES = 8, 256
SHARES = 0.82, 0.11, 0.07
MOST_VALIDATED = 400  # images; more would take time from training and decide nothing else
SMALL_OBJECT = 24  # pixels that the smallest tenth of each class's objects should have
LARGE_OBJECT = 256  # and that the largest tenth should stay under
LEAST_OBJECT = 6  # that the typical object must have
LEAST_FIT, GREATEST_FIT = 192, 1600
GREATEST_ENLARGEMENT = 2
LARGEST = 400  # what three levels can take in
USUAL_FRAME = 1920


def _read(source: Source) -> Scenes:
    return source if isinstance(source, Scenes) else read_scenes(source)


def _backgrounds(source: Source) -> Scenes:
    if isinstance(source, Scenes):
        return source
    require(Path(source).is_dir(), f"{source} is not a folder of images")
    require(not is_annotated(source), f"{source} has annotations; --negatives takes images without any of the objects")
    images = list(filter(is_image, files_in(Path(source))))
    require(images, f"{source} has no images")
    return Scenes([Scene(path, group=str(path), split="train") for path in images], name=str(source))


def _with_unknown_ignored(data: Scenes, classes: Sequence[str]) -> Scenes:
    """A set says nothing of the classes that it does not name, so its images are not backgrounds for them."""
    named = set(map(folded, data.classes))
    unknown = [number for number, name in enumerate(classes) if folded(name) not in named]
    data = data.numbered_as(classes)
    scenes = [
        dataclasses.replace(
            scene,
            ignore=np.vstack([scene.ignore, np.tile((0, 0, *scene.dimensions()), (len(unknown), 1))]),
            ignore_class=np.append(scene.ignore_class, unknown),
        )
        if unknown
        else scene
        for scene in data.scenes
    ]
    return dataclasses.replace(data, scenes=scenes)


def gather(
    data: Sequence[Source],
    negatives: Sequence[Source],
    validation: Sequence[Source],
    settings: Settings,
    jobs: int | None,
) -> Division:
    require(data, "give at least one set of annotated images")
    sets, held = list(map(_read, data)), list(map(_read, validation))
    spellings = {folded(name): name for one in sets[::-1] for name in one.classes}
    every = tuple(dict.fromkeys(spellings[folded(name)] for one in sets for name in one.classes))
    classes = Scenes([], every, name=", ".join(one.name for one in sets)).select(settings.object_class).classes
    counts = Scenes([scene for one in sets for scene in one.numbered_as(classes).scenes], classes).counts
    for name in settings.object_class and classes:
        require(counts[name], f"the data has no box of {name!r}")
    classes = tuple(name for name in classes if counts[name])
    require(classes, "the data has no boxes")
    require(len(classes) <= MAX_CLASSES, f"a detector has up to {MAX_CLASSES} classes; choose some with --class")
    for one in sets + held:
        require(
            not one.classes or set(map(folded, one.classes)) & set(map(folded, classes)),
            f"{one.name} has the classes {', '.join(one.classes)}, and none of {', '.join(classes)}",
        )
    images = sum(len(one.scenes) for one in sets)
    held_out = min(1, MOST_VALIDATED / SHARES[1] / images) * np.array(SHARES[1:])
    training = [*(_with_unknown_ignored(one, classes) for one in sets), *map(_backgrounds, negatives)]
    division = divide(
        training,
        [_with_unknown_ignored(one, classes) for one in held],
        (1 - held_out.sum(), *held_out),
        settings.seed,
        jobs,
    )
    with_boxes = [
        sum(len(scene.boxes) > 0 for scene in part) for part in (division.train, division.validation, division.test)
    ]
    require(
        all(with_boxes) and sum(with_boxes) >= MIN_IMAGES,
        f"too few images: {sum(with_boxes)} with boxes can be used, and it takes {MIN_IMAGES} different ones, "
        "so that some can be held out. A few hundred give a good detector",
    )
    kept, test = (part[:: math.ceil(len(part) / MOST_VALIDATED)] for part in (division.validation, division.test))
    return dataclasses.replace(division, validation=kept, test=test)


def scale_for(card: ConvCard, size: tuple[int, int]) -> float:
    above, below = card.scaling(*size, 0)
    return above / below


def object_sizes(scenes: Sequence[Scene], card: ConvCard) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The side of a square of each box's area, as the network sees it, and the box's class."""
    sizes = [np.sqrt(scene.boxes[:, 2:].prod(1)) * scale_for(card, scene.dimensions()) for scene in scenes]
    return np.concatenate(sizes), np.concatenate([scene.class_id for scene in scenes])


def _chosen_fit(scenes: Sequence[Scene], card: ConvCard) -> int:
    """The smallest at which each class's small objects are clear, unless the large ones then outgrow the levels."""
    sizes, classes = object_sizes(scenes, replace(card, fit=GREATEST_FIT))
    small = min(np.quantile(sizes[classes == one], 0.1) for one in np.unique(classes))
    native = np.median([max(scene.dimensions()) for scene in scenes])
    fit = GREATEST_FIT * min(
        SMALL_OBJECT / small, max(LARGE_OBJECT / np.quantile(sizes, 0.9), SMALL_OBJECT / small / 2)
    )
    # Enlarging adds no detail, so it pays only where objects would be smaller than a cell.
    useful = max(native, min(fit / 2, GREATEST_ENLARGEMENT * native))
    return 32 * round(np.clip(min(fit, useful), LEAST_FIT, GREATEST_FIT) / 32)


def first_card(division: Division, settings: Settings) -> ConvCard:
    """With the scale at which to train, and with no thresholds yet."""
    dimensions = sorted((scene.dimensions() for scene in division.train), key=math.prod)
    usual: Any = np.array(dimensions[len(dimensions) // 2])
    usual = np.maximum(usual * min(1, USUAL_FRAME / usual.max()), 32).astype(int).tolist()
    teacher = f"Its boxes are model-labelled, by {division.teacher}." if division.teacher else ""
    card = ConvCard(
        classes=division.classes,
        thresholds=(0.5,) * len(division.classes),
        hardware=settings.hardware,
        frame=settings.frame or tuple(usual),
        scale=settings.scale or 1,
        fit=settings.fit,
        min_size=settings.min_size or 0,
        origin=f"trained on {len(division.train)} images with seed {settings.seed}",
        data_terms=" ".join(filter(None, [settings.data_terms, division.terms, teacher])),
        limits=settings.limits,
    )
    if not (settings.fit or settings.scale):
        card = replace(card, fit=_chosen_fit(division.train, card))
    sizes, classes = object_sizes(division.train, card)
    for number in np.unique(classes):
        typical = np.median(sizes[classes == number])
        require(
            typical >= LEAST_OBJECT,
            f"the objects are too small for any level: a typical {division.classes[number]!r} would be "
            f"{typical:.1f} pixels across, and needs {LEAST_OBJECT}. Cut the images into tiles",
        )
    return sized_for(card, division.train, settings)


def sized_for(card: ConvCard, scenes: Sequence[Scene], settings: Settings) -> ConvCard:
    """With the range of heights that training shows at the card's scale."""
    heights = np.concatenate([scene.boxes[:, 3] * scale_for(card, scene.dimensions()) for scene in scenes])
    smallest = int(np.clip(np.quantile(heights, 0.05) * settings.zoom[0], 10, 64))
    return replace(card, smallest=smallest, largest=LARGEST)
