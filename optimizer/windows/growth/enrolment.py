"""From a folder of photographs for each person to crops of their faces."""

import dataclasses
from typing import Any

import cv2
import numpy as np

from sparsight.optimizer.data.crops import Crops
from sparsight.runtime.detections import Boxes
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import U8

MIN_PHOTOS = 8
VARIANTS, SIDE = 8, 64
MAX_SIDE = 1024  # photographs are shrunk to this
MINOR_FACE = 0.4  # a face this much smaller than the largest is a passer-by
MAX_NAMED = 12


def _faces(image: U8, detector: BaseDetector) -> tuple[U8, Boxes]:
    scale = min(MAX_SIDE / max(image.shape), 1)
    image = np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)
    boxes = detector.detect(image).xywh
    return image, boxes[boxes[:, 2] >= MINOR_FACE * boxes[:, 2].max(initial=0)]


def are_photographs(crops: Crops, detector: BaseDetector) -> bool:
    """Whether most of a sample shows a face with room around it, as crops do not."""
    sample = [_faces(crops.grey(index), detector) for index in np.linspace(0, len(crops.labels) - 1, 15).astype(int)]
    return 2 * sum(
        bool(len(boxes)) and boxes[0, 2] < 0.65 * max(image.shape) and min(image.shape) > 64 for image, boxes in sample
    ) > len(sample)


def _variants(image: U8, box: Boxes, rng: np.random.Generator) -> list[U8]:
    """The box as a detector might give it on another frame."""
    shrink = min(SIDE / box[2], 1)
    image, box = (
        np.asarray(cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), np.uint8),
        box * shrink,
    )
    centre, variants = box[:2] + box[2:] / 2 - 0.5, []
    for number in range(VARIANTS):
        jitter = rng.uniform(-1, 1, 4) * bool(number)
        warp: Any = cv2.getRotationMatrix2D(centre.tolist(), 6 * jitter[0], SIDE / box[2] * (1 + 0.06 * jitter[1]))
        warp[:, 2] += (SIDE - 1) / 2 - centre + 0.035 * SIDE * jitter[2:]
        variants.append(
            np.asarray(cv2.warpAffine(image, warp, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE), np.uint8)
        )
    return variants


def enrol(photos: Crops, detector: BaseDetector) -> Crops:
    """Every problem is named at once. The variants of a photograph stay in its group."""
    counts = np.bincount(photos.labels)
    problems = [
        f"{name} has {count} photos, and needs {MIN_PHOTOS}"
        for name, count in zip(photos.names, counts, strict=True)
        if count < MIN_PHOTOS
    ]
    rng, images = np.random.default_rng(0), []
    for index in range(len(photos.labels)):
        image, boxes = _faces(photos.grey(index), detector)
        if len(boxes) == 1:
            images += _variants(image, boxes[0], rng)
        else:
            problems.append(f"{photos.name_of(index)} shows {len(boxes) or 'no'} faces")
    more = f"; and {len(problems) - MAX_NAMED} more" if len(problems) > MAX_NAMED else ""
    require(not problems, f"cannot enrol: {'; '.join(problems[:MAX_NAMED])}{more}")
    columns = {name: getattr(photos, name) for name in ("labels", "groups", "parts", "splits")}
    repeated = {name: np.repeat(column, VARIANTS) for name, column in columns.items() if column is not None}
    return dataclasses.replace(photos, images=images, **repeated)  # type: ignore[arg-type]
