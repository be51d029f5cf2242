"""The data that a detector is made from, split three ways by group."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sparsight.optimizer.data.annotations import is_annotated, read_scenes
from sparsight.optimizer.data.crops import Crops, read_crops
from sparsight.optimizer.data.division import divide
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, share_inside
from sparsight.optimizer.windows.cascades.mosaics import mosaics
from sparsight.optimizer.windows.cascades.settings import DetectorSettings
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike
from sparsight.runtime.media.images import images_in

SHARES = (0.8, 0.1, 0.1)
MIN_OBJECTS = 30
MAX_SIDE = 1600  # larger images are shrunk as they are read
MAX_PIXELS = 4 << 30


@dataclasses.dataclass
class Portion:
    """Every scene's image is in memory."""

    crops: list[Scene] = dataclasses.field(default_factory=list)  # one object each, and little else
    scenes: list[Scene] = dataclasses.field(default_factory=list)  # whole images, backgrounds among them
    mosaics: list[Scene] = dataclasses.field(default_factory=list)  # made of the crops of background

    @property
    def objects(self) -> int:
        return sum(len(scene.boxes) for scene in (*self.crops, *self.scenes))


@dataclasses.dataclass(frozen=True)
class Corpus:
    label: str
    train: Portion
    test: Portion  # stages, thresholds and members are chosen on it
    ext: Portion  # decides nothing
    context: bool  # most objects come with their surroundings
    digest: str

    @property
    def only_crops(self) -> bool:
        """Then nothing held out shows how hard objects are in whole images, or how they overlap."""
        return not any(len(scene.boxes) for scene in self.test.scenes)


def _loaded(scene: Scene) -> Scene:
    image = scene.grey()
    scale = min(MAX_SIDE / max(image.shape), 1)
    visible = share_inside(scene.boxes, as_boxes([0, 0, *image.shape[::-1]]))
    require(
        (visible > 0).all(),
        f"{scene.name} has a box outside the image: {scene.boxes[visible == 0][:1].round(1).tolist()}",
    )
    if scale < 1:
        image = np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return dataclasses.replace(scene, source=image, boxes=scene.boxes * scale, ignore=scene.ignore * scale, size=None)


def crop_scenes(crops: Crops, margin: float) -> list[Scene]:
    """Crops of the object get a box inside their margin. Those of the other class are small backgrounds."""
    require(len(crops.names) <= 2, f"a detector finds one class, but the crops have {len(crops.names)}")
    scenes = []
    for index, (label, group) in enumerate(zip(crops.labels, crops.groups, strict=True)):
        image = crops.grey(index)
        size = np.array(image.shape[::-1]) / (1 + 2 * margin)
        boxes = as_boxes([*(margin * size), *size] if label == len(crops.names) - 1 else ())
        scenes.append(Scene(image, boxes, group=f"group {group}", split=crops.split_of(index)))
    return scenes


def _labelled(given: PathLike | Crops | Scenes, settings: DetectorSettings) -> tuple[Scenes, bool]:
    """A data set's one class, and whether it came as crops."""
    if not isinstance(given, Crops | Scenes):
        given = read_scenes(given) if is_annotated(given) else read_crops(given, single_class=True)
    if isinstance(given, Scenes):
        return given.one_class(settings.object_class), False
    if len(given.names) == 2:
        given = given.with_object(settings.object_class)
    return Scenes(crop_scenes(given, settings.margin), given.names[-1:]), True


def _backgrounds(folder: Path) -> Scenes:
    require(folder.is_dir() and images_in(folder), f"{folder} is not a folder of images")
    return Scenes([Scene(path, group=str(path.relative_to(folder))) for path in images_in(folder)])


def gather(
    data: Sequence[PathLike | Crops | Scenes],
    negatives: Sequence[PathLike],
    validation: Sequence[PathLike],
    settings: DetectorSettings,
) -> Corpus:
    sets = [_labelled(given, settings) for given in data]
    cropped = {id(scene.source) for one, are_crops in sets if are_crops for scene in one.scenes}
    names = (one.label for one, _ in sets if not one.label.isdigit() and one.label not in ("True", "object"))
    label = next(names, settings.task)
    division = divide(
        [*(dataclasses.replace(one, classes=(label,)) for one, _ in sets), *map(_backgrounds, map(Path, negatives))],
        [
            dataclasses.replace(read_scenes(one).one_class(settings.object_class), classes=(label,))
            for one in validation
        ],
        SHARES,
        settings.seed,
    )
    for note in division.notes:
        logging.getLogger("sparsight").warning(note)
    portions, pixels = (Portion(), Portion(), Portion()), 0
    tiles: tuple[list[Scene], ...] = [], [], []
    for portion, own, scenes in zip(portions, tiles, (division.train, division.validation, division.test), strict=True):
        for scene in scenes:
            is_crop, loaded = id(scene.source) in cropped, _loaded(scene)
            pixels += loaded.grey().size
            require(pixels <= MAX_PIXELS, "the images hold more than the limit of 4 billion pixels")
            (portion.crops if is_crop and len(scene.boxes) else portion.scenes).append(loaded)
            if is_crop and not len(scene.boxes):
                own.append(loaded)
    total = sum(portion.objects for portion in portions)
    require(total >= MIN_OBJECTS, f"too few samples: the data has {total} objects, and a detector needs {MIN_OBJECTS}")
    require(
        all(portion.objects for portion in portions),
        "too few samples: the objects must come from at least 3 images or groups",
    )
    require(
        all(portion.scenes for portion in portions),
        "a detector needs backgrounds: give --negatives a folder of at least 3 images without the object",
    )
    context = settings.margin > 0.1 or 10 * len(portions[0].crops) < 9 * portions[0].objects
    corpus, rng = Corpus(label, *portions, context, division.digest), np.random.default_rng(settings.seed)
    for portion, own in zip(portions, tiles, strict=True):
        portion.mosaics = mosaics(own, portion.crops if corpus.only_crops else [], rng)
    return corpus
