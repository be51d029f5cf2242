"""The data that a detector is made from, split three ways by group."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sparsight.optimizer.data.annotations import is_annotated, read_scenes
from sparsight.optimizer.data.crops import Crops, read_crops
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, share_inside
from sparsight.optimizer.data.splits import assign_parts, join_copies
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


def _assign(scenes: list[Scene], seed: int, shares: tuple[float, ...] = SHARES) -> list[int]:
    """A portion for each scene. The user's validation scenes stay out of training, and their test scenes out of all."""
    groups = np.unique([scene.group for scene in scenes], return_inverse=True)[1]
    groups = join_copies(groups, [hashlib.sha256(scene.grey().data).digest()[:12] for scene in scenes])
    counts = [max(len(scene.boxes), 1) for scene in scenes]  # a group weighs as much as its objects
    labels = np.unique([len(scene.boxes) > 0 for scene in scenes], return_inverse=True)[1]

    def parts(shares: tuple[float, ...]) -> list[int]:
        assigned = assign_parts(
            np.repeat(labels, counts), np.repeat(groups, counts), shares, np.random.default_rng(seed)
        )
        return [int(part) for part in assigned[np.cumsum(counts) - 1]]

    if any(scene.split == "val" for scene in scenes):
        return [1 + half if scene.split == "val" else 0 for scene, half in zip(scenes, parts((0.5, 0.5)), strict=True)]
    return parts(shares)


def gather(
    data: Sequence[PathLike | Crops | Scenes],
    negatives: Sequence[PathLike],
    validation: Sequence[PathLike],
    settings: DetectorSettings,
) -> Corpus:
    sets: list[tuple[list[Scene], bool]] = []
    labels = []
    for given in data:
        if not isinstance(given, Crops | Scenes):
            given = (
                read_scenes(given, settings.object_class)
                if is_annotated(given)
                else read_crops(given, single_class=True)
            )
        if isinstance(given, Crops):
            chosen = (
                given.with_object(settings.object_class)
                if settings.object_class in given.names and len(given.names) == 2
                else given
            )
            sets.append((crop_scenes(chosen, settings.margin), True))
            labels.append(chosen.names[-1])
        else:
            sets.append((given.scenes, False))
            labels.append(given.label)
    for folder in map(Path, negatives):
        require(folder.is_dir() and images_in(folder), f"{folder} is not a folder of images")
        sets.append(([Scene(path, group=str(path.relative_to(folder))) for path in images_in(folder)], False))
    for path in validation:
        sets.append(
            (
                [dataclasses.replace(scene, split="val") for scene in read_scenes(path, settings.object_class).scenes],
                False,
            )
        )

    portions, digest, pixels = (Portion(), Portion(), Portion()), hashlib.sha256(), 0
    tiles: tuple[list[Scene], ...] = [], [], []
    for scenes, cropped in sets:
        loaded = []
        for scene in (scene for scene in scenes if scene.split != "test"):
            loaded.append(_loaded(scene))
            pixels += loaded[-1].grey().size
            require(pixels <= MAX_PIXELS, "the images hold more than the limit of 4 billion pixels")
        require(loaded, "every image of a data set is in its test split, which is never trained on")
        for scene, part in zip(loaded, _assign(loaded, settings.seed), strict=True):
            (portions[part].crops if cropped and len(scene.boxes) else portions[part].scenes).append(scene)
            if cropped and not len(scene.boxes):
                tiles[part].append(scene)
            digest.update(bytes([part]) + scene.grey().tobytes() + scene.boxes.tobytes() + scene.ignore.tobytes())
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
    label = next((name for name in labels if not name.isdigit() and name not in ("True", "object")), settings.task)
    corpus, rng = Corpus(label, *portions, context, digest.hexdigest()[:16]), np.random.default_rng(settings.seed)
    for portion, own in zip(portions, tiles, strict=True):
        portion.mosaics = mosaics(own, portion.crops if corpus.only_crops else [], rng)
    return corpus
