"""How well an integer model does on held-out images, and the thresholds that suit it."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from sparsight.optimizer.convolution.batches import Images, resized
from sparsight.optimizer.convolution.corpus import scale_for
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.data.scenes import Scene
from sparsight.optimizer.reports.matching import Curve, Matched, class_curves, match, mean_average_precision
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.models.families import backend_of
from sparsight.runtime.vectors.subset import U8

FEW_BOXES = 400  # below this, each image is also judged in other views, which steadies the figure
MOST_BOXES = 1000  # of an image's best are scored
THRESHOLDS = np.arange(0.15, 0.71, 0.01)
USUAL_THRESHOLD = 0.4


def _threshold(curve: Curve) -> float:
    """The middle of those with about the best F1. With few boxes the very best sits on one lucky score."""
    recalls, false = np.array([curve.at(threshold) for threshold in THRESHOLDS]).T
    true = recalls * curve.objects
    f1 = 2 * true / np.maximum(true + false + curve.objects, 1)
    return round(float(np.median(THRESHOLDS[f1 >= f1.max() - 0.01])), 2) if f1.any() else USUAL_THRESHOLD


@dataclasses.dataclass(frozen=True)
class Judgement:
    classes: int
    matched: list[Matched]  # for each scene as it is, and then for any other views

    @functools.cached_property
    def curves(self) -> list[Curve]:
        return class_curves(self.matched, self.classes)

    @property
    def error(self) -> float:
        return 1 - mean_average_precision(self.curves)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(map(_threshold, self.curves))


def _views(image: U8, few: bool, mirror: bool) -> Iterator[tuple[U8, float, bool]]:
    """Pictures of the image's size, with the factor by which it was shrunk in each, and whether it was mirrored."""
    yield image, 1, False
    for factor, mirrored in ((1, mirror), (0.84, False), (0.92, mirror))[not mirror :] if few else ():
        small = resized(image[:, ::-1] if mirrored else image, factor)
        view = np.full_like(image, 128)
        view[: len(small), : small.shape[1]] = small
        yield view, factor, mirrored


def judge(model: ConvolutionModel, scenes: Sequence[Scene], images: Images, settings: Settings) -> Judgement:
    detector = BaseDetector(model, backend_of(model, "numba").scanner(model, 1))
    few, rows = sum(len(scene.boxes) for scene in scenes) < FEW_BOXES, []
    for scene in scenes:
        size, row = scene.dimensions(), []
        # A model that fits frames to one size sees nearly the same in a large photograph's smaller copy.
        image = images.pyramid(
            scene, 1 if model.card.min_size or not model.card.fit else 2 * scale_for(model.card, size)
        )[0]
        for view, factor, mirrored in _views(image, few, settings.mirror):
            found = detector.detect(view, 0)[:MOST_BOXES]
            boxes = found.xywh * np.tile(np.divide(size, view.shape[1::-1]), 2) / factor
            if mirrored:
                boxes[:, 0] = size[0] - boxes[:, 0] - boxes[:, 2]
            row.append(match(scene, boxes, found.score, class_id=found.class_id))
        rows.append(row)
    return Judgement(len(model.classes), [one for view in zip(*rows, strict=True) for one in view])
