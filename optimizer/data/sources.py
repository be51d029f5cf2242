"""DATA of any kind, as crops or as whole images."""

import numpy as np

from sparsight.optimizer.data.annotations import is_annotated, read_scenes
from sparsight.optimizer.data.crops import Crops, read_crops
from sparsight.optimizer.data.scenes import Scenes, share_inside
from sparsight.runtime.detections import clipped_regions, ious
from sparsight.runtime.files import PathLike

TRIES, OBJECT_IOU = 20, 0.2


def read_data(data: Crops | PathLike, object_class: str | None = None, every_class: bool = False) -> Crops | Scenes:
    """Annotated images must have one class, unless one is named or `every_class` is set."""
    if not isinstance(data, Crops) and is_annotated(data):
        scenes = read_scenes(data, object_class)
        return scenes if every_class else scenes.one_class()
    crops = data if isinstance(data, Crops) else read_crops(data)
    return crops if object_class is None else crops.with_object(object_class)


def _cut(data: Scenes) -> Crops:
    """Each object, and about as many background boxes of the same sizes, clear of objects and ignore regions."""
    rng, sizes = np.random.default_rng(0), np.vstack([scene.boxes[:, 2:] for scene in data.scenes])
    each = -(-len(sizes) // len(data.scenes))
    images, labels, groups, splits = [], [], [], []
    for scene in data.scenes:
        image = scene.grey()
        tried = np.minimum(rng.choice(sizes, TRIES * each), image.shape[::-1])
        others = np.hstack([rng.random(tried.shape) * (image.shape[::-1] - tried), tried])
        clear = (ious(others, scene.boxes).max(axis=1, initial=0) < OBJECT_IOU) & (
            share_inside(others, scene.ignore) == 0
        )
        for label, boxes in enumerate([others[clear][:each], scene.boxes]):
            for x, y, width, height in clipped_regions(boxes, image.shape)[0]:
                images.append(image[y : y + height, x : x + width].copy())
                labels.append(label)
                groups.append(scene.group)
                splits.append(scene.split)
    return Crops(
        images,
        np.array(labels),
        ("background", data.label),
        np.unique(groups, return_inverse=True)[1],
        splits=np.array(splits),
    )


def as_crops(data: Crops | PathLike, object_class: str | None = None) -> Crops:
    given = read_data(data, object_class)
    return _cut(given) if isinstance(given, Scenes) else given
