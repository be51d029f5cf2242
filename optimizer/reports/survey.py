"""What a data set holds, what is wrong with it, and what a network will see of it."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.optimizer.data.copies import original_name
from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.division import divide
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, share_inside
from sparsight.optimizer.data.splits import PART_NAMES, split
from sparsight.optimizer.reports.sheets import ACROSS, WIDE_ACROSS, Item, scene_tile, sheet_png, tile
from sparsight.optimizer.threads import spreading
from sparsight.runtime.detections import Boxes
from sparsight.runtime.errors import SparsightError
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.features import Features, Task

MAX_CLASSES_SHOWN = 12
MIN_INSIDE = 0.75  # of a box's area


def _spread(values: Any) -> dict[str, float]:
    return dict(zip(("least", "median", "most"), np.percentile(values, [0, 50, 100]).round(1).tolist(), strict=True))


def _copies(places: dict[bytes, list[tuple[str, str]]], across: str) -> list[str]:
    return [
        f"the same picture is in different {across}: {', '.join(name for name, _ in found[:4])}"
        for found in places.values()
        if len({key for _, key in found}) > 1
    ]


def _seen(row: U8, shape: tuple[int, int]) -> U8:
    return tile((2 * row).reshape(shape))


def survey_crops(crops: Crops, features: Features) -> dict[str, Any]:
    problems, sizes = [], []
    classes: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    parts: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    for index, label in enumerate(crops.labels):
        try:
            image = crops.grey(index)
        except SparsightError as error:
            problems.append(str(error))
            continue
        digest = hashlib.sha256(image.data).digest()
        sizes.append(image.shape)
        classes[digest].append((crops.name_of(index), str(label)))
        parts[digest].append((crops.name_of(index), crops.split_of(index)))
    results: dict[str, Any] = {
        "kind": "crops",
        "samples": len(crops.labels),
        "classes": dict(zip(crops.names, np.bincount(crops.labels).tolist(), strict=True)),
    }
    results |= {
        "object_class": crops.names[1] if len(crops.names) == 2 else None,
        "groups": int(crops.groups.max()) + 1,
        "duplicates": len(sizes) - len(classes),
    }
    if sizes:
        results |= {"heights": _spread([size[0] for size in sizes]), "widths": _spread([size[1] for size in sizes])}
    if not problems:
        try:
            results["splits"] = {
                name: len(part.labels) for name, part in zip(PART_NAMES, split(crops, features, 0).parts, strict=True)
            }
        except SparsightError as error:
            problems.append(str(error))
    return results | {"problems": problems + _copies(classes, "classes") + _copies(parts, "parts")}


def _drawn(draw: Callable[[Item], U8], items: Iterable[Item], count: int = ACROSS) -> list[U8]:
    """Tiles of the first items that can be read. The survey names the others."""
    tiles: list[U8] = []
    for item in items:
        if len(tiles) == count:
            break
        with suppress(SparsightError):
            tiles.append(draw(item))
    return tiles


def crops_sheet(crops: Crops, features: Features) -> bytes:
    rng, groups = np.random.default_rng(0), {}
    for label, name in enumerate(crops.names[:MAX_CLASSES_SHOWN]):
        images = _drawn(crops.grey, rng.permutation(np.flatnonzero(crops.labels == label)).tolist())
        groups[name] = [tile(image) for image in images]
        groups[f"{name}, as the network sees them"] = [_seen(features.of_image(one), features.shape) for one in images]
    return sheet_png(groups)


def _inspected(scene: Scene) -> tuple[bytes, list[str]]:
    """A digest of the pixels, or none if they cannot be read, and the scene's problems."""
    try:
        image = scene.pixels()
    except SparsightError as error:
        return b"", [str(error)]
    inside = share_inside(scene.boxes, as_boxes([0, 0, *scene.dimensions()]))
    return hashlib.sha256(image.tobytes()).digest(), [
        f"{scene.name}: the box {box.round(1).tolist()} lies {1 - share:.0%} outside the image"
        for box, share in zip(scene.boxes, inside, strict=True)
        if share < MIN_INSIDE
    ]


def survey_scenes(data: Scenes) -> dict[str, Any]:
    problems = list(data.problems)
    places: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    kin: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    with spreading(None) as spread:
        for scene, (digest, found) in zip(data.scenes, spread(_inspected, data.scenes), strict=True):
            problems += found
            if digest:
                places[digest].append((scene.name, scene.split))
            if isinstance(scene.source, Path) and original_name(scene.source):
                kin[os.fsencode(original_name(scene.source))].append((scene.name, scene.split))
    try:
        notes = list(divide([data]).notes)
    except SparsightError as error:  # such data can still be evaluated on
        notes = [str(error)]
    boxes = np.vstack([scene.boxes for scene in data.scenes])
    return {
        "kind": "annotated images",
        "format": data.format or None,
        "model_labelled_by": data.teacher or None,
        "terms": data.terms or None,
        "classes": data.counts,
        "object_class": data.label if len(data.classes) == 1 else None,
        "images": len(data.scenes),
        "backgrounds": sum(not len(scene.boxes) for scene in data.scenes),
        "unused_images": data.unlabelled or None,
        "objects": len(boxes),
        "other_classes": data.others or None,
        "ignore_regions": sum(len(scene.ignore) for scene in data.scenes),
        "groups": len({scene.group for scene in data.scenes}),
        "splits": dict(Counter(scene.split or "unassigned" for scene in data.scenes)),
        "heights": _spread(boxes[:, 3]),
        "widths": _spread(boxes[:, 2]),
        "duplicates": sum(len(found) - 1 for found in places.values()),
        "notes": notes,
        "problems": problems + _copies(places, "splits") + _copies(kin, "splits, as augmented copies"),
    }


def _as_windows(shown: list[tuple[Scene, Boxes]], boxes: Boxes, task: Task) -> list[U8]:
    """What a cascade would see of them."""
    from sparsight.optimizer.windows.cascades.corpus import Portion
    from sparsight.optimizer.windows.cascades.samples import Painter, patches_of
    from sparsight.optimizer.windows.cascades.settings import DetectorSettings, choose_geometry

    geometry, aspects = choose_geometry(DetectorSettings(task=task), boxes, True)
    patches = patches_of(Portion([Scene(scene.grey(), as_boxes(box)) for scene, box in shown]), geometry)
    painter = Painter(geometry, aspects, True, (-0.5, 0.5), False)
    return [
        _seen(row, geometry.shape) for row in painter.windows(patches, 1, np.random.default_rng(0), map)[0][:ACROSS]
    ]


def scenes_sheet(data: Scenes, task: Task | None = None) -> bytes:
    """Whole images, then some boxes of each class; with a task, also as that cascade sees them."""
    rng = np.random.default_rng(0)
    shuffled = [data.scenes[index] for index in rng.permutation(len(data.scenes))]
    groups = {"Images": _drawn(lambda scene: scene_tile(scene, data.classes), shuffled, 2 * WIDE_ACROSS)}
    for number, (name, count) in enumerate(list(data.counts.items())[:MAX_CLASSES_SHOWN]):
        objects = [(scene, box) for scene in data.scenes for box in scene.boxes[scene.class_id == number]]
        objects = [objects[index] for index in rng.permutation(count)]
        groups[f"{name}: {count} boxes"] = _drawn(lambda one: tile(one[0].pixels(), one[1]), objects)
        if task:
            with suppress(SparsightError):
                every = as_boxes([box for _, box in objects])
                groups[f"{name}, as a cascade sees them, augmented"] = _as_windows(objects[:ACROSS], every, task)
    return sheet_png(groups)
