"""Whole images with boxes."""

import dataclasses
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.detections import Boxes, areas, intersections
from sparsight.runtime.errors import require
from sparsight.runtime.media.images import read_image, to_grey
from sparsight.runtime.vectors.subset import U8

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


def as_boxes(rows: ArrayLike = ()) -> Boxes:
    return np.array(rows, np.float64).reshape(-1, 4)


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    source: Path | U8
    boxes: Boxes = dataclasses.field(default_factory=as_boxes)
    ignore: Boxes = dataclasses.field(default_factory=as_boxes)  # neither objects nor background
    group: str = ""  # scenes of one group are never split apart
    split: str = ""  # the user's own: "train", "val" or "test"
    size: tuple[int, int] | None = None  # width and height, as annotated

    @property
    def name(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else self.group

    def grey(self) -> U8:
        image = to_grey(read_image(self.source)) if isinstance(self.source, Path) else self.source
        require(
            self.size in (None, image.shape[::-1]),
            f"{self.name} is {image.shape[1]}x{image.shape[0]} when upright, but was annotated at "
            f"{'x'.join(map(str, self.size or ()))}; its boxes would be misplaced",
        )
        return image

    def flipped(self, axis: int) -> "Scene":
        """Mirrored along x for axis 0, or along y for 1. The image is a view."""
        image, boxes, ignore = np.flip(self.grey(), 1 - axis), self.boxes.copy(), self.ignore.copy()
        for marks in boxes, ignore:
            marks[:, axis] = image.shape[1 - axis] - marks[:, axis] - marks[:, axis + 2]
        return Scene(image, boxes, ignore)


@dataclasses.dataclass(frozen=True)
class Scenes:
    scenes: list[Scene]
    label: str
    others: dict[str, int] = dataclasses.field(default_factory=dict)  # boxes of the classes that count as background


def share_inside(boxes: Boxes, regions: Boxes) -> NDArray[np.float64]:
    """For each box, the largest share of its area that lies in one of the regions."""
    return np.asarray(intersections(boxes, regions).max(axis=1, initial=0) / np.maximum(areas(boxes), 1e-9))
