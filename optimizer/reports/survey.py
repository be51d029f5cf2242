"""What a data set holds, what is wrong with it, and what a network will see of it."""

import hashlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, share_inside
from sparsight.optimizer.data.splits import PART_NAMES, split
from sparsight.optimizer.reports.sheets import ACROSS, save_sheet, tile
from sparsight.optimizer.windows.cascades.corpus import Portion
from sparsight.optimizer.windows.cascades.samples import Painter, patches_of
from sparsight.optimizer.windows.cascades.settings import DetectorSettings, choose_geometry
from sparsight.runtime.errors import SparsightError
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.features import Features, Task

MAX_CLASSES_SHOWN = 12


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


def survey_crops(crops: Crops, features: Features, sheet: Path | None = None) -> dict[str, Any]:
    problems, sizes, readable = [], [], np.ones(len(crops.labels), bool)
    classes: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    parts: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    for index, label in enumerate(crops.labels):
        try:
            image = crops.grey(index)
        except SparsightError as error:
            problems.append(str(error))
            readable[index] = False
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
    if sheet:
        rng, groups = np.random.default_rng(0), {}
        for label, name in enumerate(crops.names[:MAX_CLASSES_SHOWN]):
            shown = rng.permutation(np.flatnonzero(readable & (crops.labels == label)))[:ACROSS]
            images = [crops.grey(index) for index in shown]
            groups[name] = [tile(image) for image in images]
            groups[f"{name}, as the network sees them"] = [
                _seen(features.of_image(image), features.shape) for image in images
            ]
        save_sheet(groups, sheet)
    return results | {"problems": problems + _copies(classes, "classes") + _copies(parts, "parts")}


def survey_scenes(data: Scenes, task: Task, sheet: Path | None = None) -> dict[str, Any]:
    problems, readable = [], []
    places: dict[bytes, list[tuple[str, str]]] = defaultdict(list)
    for scene in data.scenes:
        try:
            image = scene.grey()
        except SparsightError as error:
            problems.append(str(error))
            continue
        places[hashlib.sha256(image.data).digest()].append((scene.name, scene.split))
        inside = share_inside(scene.boxes, as_boxes([0, 0, *image.shape[::-1]]))
        problems += [
            f"{scene.name}: the box {box.round(1).tolist()} lies {1 - share:.0%} outside the image"
            for box, share in zip(scene.boxes, inside, strict=True)
            if share < 0.75
        ]
        readable += [(scene, box) for box in scene.boxes[inside > 0]]
    boxes = np.vstack([scene.boxes for scene in data.scenes])
    if sheet and readable:
        rng = np.random.default_rng(0)
        shown = [readable[index] for index in rng.permutation(len(readable))[: 2 * ACROSS]]
        geometry, aspects = choose_geometry(DetectorSettings(task=task), boxes, True)
        patches = patches_of(Portion([Scene(scene.grey(), as_boxes(box)) for scene, box in shown]), geometry)
        windows, _ = Painter(geometry, aspects, True, (-0.5, 0.5), False).windows(patches, 1, rng, map)
        seen = [_seen(row, geometry.shape) for row in windows[: 2 * ACROSS]]
        save_sheet(
            {
                data.label: [tile(scene.grey(), box) for scene, box in shown],
                "As the network sees them, augmented": seen,
            },
            sheet,
        )
    return {
        "kind": "annotated images",
        "object_class": data.label,
        "images": len(data.scenes),
        "backgrounds": sum(not len(scene.boxes) for scene in data.scenes),
        "objects": len(boxes),
        "other_classes": data.others or None,
        "ignore_regions": sum(len(scene.ignore) for scene in data.scenes),
        "groups": len({scene.group for scene in data.scenes}),
        "splits": dict(Counter(scene.split or "unassigned" for scene in data.scenes)),
        "heights": _spread(boxes[:, 3]),
        "widths": _spread(boxes[:, 2]),
        "duplicates": sum(len(found) - 1 for found in places.values()),
        "problems": problems + _copies(places, "splits"),
    }
