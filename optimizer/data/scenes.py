"""Whole images with boxes."""

import dataclasses
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.detections import Boxes, areas, intersections
from sparsight.runtime.errors import require
from sparsight.runtime.media.images import image_size, read_image, to_colour, to_grey
from sparsight.runtime.vectors.subset import U8

Indices = NDArray[np.intp]

EVERY_CLASS = -1  # of an ignore region
UNNAMED = "object"
MAX_CLASSES_NAMED = 30  # in a message
SPLITS = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def folded(name: str) -> str:
    """Equal for names that differ only in case, in Unicode form or in their spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_boxes(rows: ArrayLike = ()) -> Boxes:
    return np.array(rows, np.float64).reshape(-1, 4)


def as_indices(values: ArrayLike = ()) -> Indices:
    return np.array(values, np.intp)


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    source: Path | U8
    boxes: Boxes = dataclasses.field(default_factory=as_boxes)
    ignore: Boxes = dataclasses.field(default_factory=as_boxes)  # neither objects nor background
    group: str = ""  # scenes of one group stay together
    split: str = ""  # the user's own: "train", "val" or "test"
    size: tuple[int, int] | None = None  # width and height, as annotated
    class_id: Indices = dataclasses.field(default_factory=as_indices)  # of each box; by default 0
    ignore_class: Indices = dataclasses.field(default_factory=as_indices)  # of each region; by default EVERY_CLASS
    frame: int | None = None  # if set, the group is a video, and this orders its frames

    def __post_init__(self) -> None:
        if not len(self.class_id):
            object.__setattr__(self, "class_id", np.zeros(len(self.boxes), np.intp))
        if not len(self.ignore_class):
            object.__setattr__(self, "ignore_class", np.full(len(self.ignore), EVERY_CLASS, np.intp))

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.group

    def dimensions(self) -> tuple[int, int]:
        """Width and height, with no pixel decoded."""
        if isinstance(self.source, Path):
            return self.size or image_size(self.source)
        return self.source.shape[1], self.source.shape[0]

    def pixels(self) -> U8:
        """Grey or BGR, as stored."""
        image = read_image(self.source) if isinstance(self.source, Path) else self.source
        found = image.shape[1], image.shape[0]
        require(
            self.size in (None, found),
            f"{self.name} is {found[0]}x{found[1]} when upright, but was annotated at "
            f"{'x'.join(map(str, self.size or ()))}; its boxes would be misplaced",
        )
        return image

    def grey(self) -> U8:
        image = self.pixels()
        return image if image.ndim == 2 else to_grey(image)

    def colour(self) -> U8:
        """BGR."""
        return to_colour(self.pixels())

    def flipped(self, axis: int) -> "Scene":
        """In grey, mirrored along x for axis 0, or along y for 1. The image is a view."""
        image, boxes, ignore = np.flip(self.grey(), 1 - axis), self.boxes.copy(), self.ignore.copy()
        for marks in boxes, ignore:
            marks[:, axis] = image.shape[1 - axis] - marks[:, axis] - marks[:, axis + 2]
        return Scene(image, boxes, ignore, class_id=self.class_id, ignore_class=self.ignore_class)

    def renumbered(self, numbers: Mapping[int, int]) -> "Scene":
        """With new class numbers. Boxes and regions of a class that has none become background."""
        kept, ignored = (
            np.array([one == EVERY_CLASS or one in numbers for one in classes.tolist()], bool)
            for classes in (self.class_id, self.ignore_class)
        )
        return dataclasses.replace(
            self,
            boxes=self.boxes[kept],
            ignore=self.ignore[ignored],
            class_id=as_indices([numbers[one] for one in self.class_id[kept].tolist()]),
            ignore_class=as_indices([numbers.get(one, EVERY_CLASS) for one in self.ignore_class[ignored].tolist()]),
        )


@dataclasses.dataclass(frozen=True)
class Scenes:
    scenes: list[Scene]
    classes: tuple[str, ...] = ()  # none for a set of backgrounds
    others: dict[str, int] = dataclasses.field(default_factory=dict)  # boxes of the classes that count as background
    terms: str = ""  # of the images and their labels, for the model's card
    teacher: str = ""  # if the boxes are model-labelled, the model that drew them
    problems: tuple[str, ...] = ()  # what was passed over in reading, and what looks like a mistake
    name: str = "the data"
    format: str = ""
    unlabelled: int = 0  # images in the folder that no annotation names, and that are not used

    @property
    def label(self) -> str:
        """The only class."""
        require(len(self.classes) == 1, f"{self.name} has several classes; choose one of {self._listed} with --class")
        return self.classes[0]

    @property
    def _listed(self) -> str:
        return ", ".join(self.classes[:MAX_CLASSES_NAMED])

    @property
    def counts(self) -> dict[str, int]:
        """The boxes of each class."""
        every = np.concatenate([as_indices(), *(scene.class_id for scene in self.scenes)])
        return dict(zip(self.classes, np.bincount(every, minlength=len(self.classes)).tolist(), strict=True))

    def numbered_as(self, classes: Sequence[str]) -> "Scenes":
        """With these classes in this order, whether or not the data has them. Its other classes become background."""
        wanted = {folded(name): number for number, name in enumerate(classes)}
        numbers = {old: wanted[folded(name)] for old, name in enumerate(self.classes) if folded(name) in wanted}
        others = self.others | {name: count for name, count in self.counts.items() if folded(name) not in wanted}
        scenes = [scene.renumbered(numbers) for scene in self.scenes]
        return dataclasses.replace(self, scenes=scenes, classes=tuple(classes), others=others)

    def select(self, classes: str | Sequence[str] | None) -> "Scenes":
        """With only these classes, each of which the data must have. None keeps all."""
        if not classes:
            return self
        own, names = {folded(name): name for name in self.classes}, [classes] if isinstance(classes, str) else classes
        for name in names:
            require(
                folded(name) in own, f"{self.name} has no class {name!r}; choose one of {self._listed} with --class"
            )
        return self.numbered_as(list(dict.fromkeys(own[folded(name)] for name in names)))

    def one_class(self, name: str | None = None) -> "Scenes":
        """For cascades and crops. The name may be left out if there is only one."""
        return self.select(name or self.label)


def share_inside(boxes: Boxes, regions: Boxes) -> NDArray[np.float64]:
    """For each box, the largest share of its area that lies in one of the regions."""
    return np.asarray(intersections(boxes, regions).max(axis=1, initial=0) / np.maximum(areas(boxes), 1e-9))
