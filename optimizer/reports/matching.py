"""Scoring detections against annotations: recall against false detections, precision and AP."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.scenes import EVERY_CLASS, Scene
from sparsight.runtime.detections import Boxes, areas, intersections, ious

Floats = NDArray[np.float64]
Classes = NDArray[np.integer]
Rule = Literal["iou", "centre"]

TRUE, FALSE, IGNORED = 1, 0, -1


class Matched(NamedTuple):
    """One scene's detections, best first, and its annotated objects."""

    boxes: Boxes
    scores: Floats
    class_id: Classes
    verdicts: NDArray[np.int8]  # TRUE, FALSE or IGNORED
    found_at: Floats  # for each object: the score that found it, or -1
    object_class: Classes


def _fits(boxes: Boxes, truth: Boxes, rule: Rule, iou: float) -> Floats:
    """Positive where a detection may match a box; the higher the better."""
    if rule == "iou":
        overlaps = ious(boxes, truth)
        return np.where(overlaps >= iou, overlaps, 0)
    offsets = (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] - (truth[:, :2] + truth[:, 2:] / 2)
    distances, widths = np.linalg.norm(offsets, axis=2) / truth[:, 2], boxes[:, 2:3] / truth[:, 2]
    return np.where((distances <= 0.5) & (widths >= 0.5) & (widths <= 2.2), 1 - distances, 0)


def match(
    scene: Scene, boxes: Boxes, scores: Floats, rule: Rule = "iou", iou: float = 0.5, class_id: Classes | None = None
) -> Matched:
    """As COCO does: each detection, best first, takes the free object of its class that it fits best. One half inside
    an ignore region counts neither way. Without `class_id`, all are of class 0.

    By the `centre` rule a fit is a centre within half a width, and 0.5 to 2.2 times the width.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, scores = boxes[order].astype(np.float64), scores[order]
    class_id = np.zeros(len(order), np.intp) if class_id is None else class_id[order]
    applies = (scene.ignore_class == EVERY_CLASS) | (scene.ignore_class == class_id[:, None])
    inside = intersections(boxes, scene.ignore) / np.maximum(areas(boxes), 1e-9)[:, None] >= iou
    verdicts = np.where((inside & applies).any(axis=1), IGNORED, FALSE).astype(np.int8)
    fits = _fits(boxes, scene.boxes, rule, iou) * (class_id[:, None] == scene.class_id)
    detections, objects = np.nonzero(fits)
    best_first = np.lexsort((-objects, -fits[detections, objects], detections))
    finders: dict[int, int] = {}  # by object
    last = -1
    for detection, candidate in zip(detections[best_first].tolist(), objects[best_first].tolist(), strict=True):
        if detection != last and candidate not in finders:
            finders[candidate] = last = detection
    found_at = np.full(len(scene.boxes), -1.0)
    found_at[list(finders)] = scores[list(finders.values())]
    verdicts[list(finders.values())] = TRUE
    return Matched(boxes, scores, class_id, verdicts, found_at, scene.class_id)


@dataclasses.dataclass(frozen=True)
class Curve:
    """Counts at each score, from the highest down."""

    scores: Floats
    true: NDArray[np.intp]
    false: NDArray[np.intp]
    objects: int

    @classmethod
    def of(cls, matched: Sequence[Matched], class_id: int | None = None) -> "Curve":
        """Of one class, or of all together."""
        scores = np.concatenate([one.scores for one in matched])
        verdicts = np.concatenate([one.verdicts for one in matched])
        objects = np.concatenate([one.object_class for one in matched])
        counted = verdicts != IGNORED
        if class_id is not None:
            counted &= np.concatenate([one.class_id for one in matched]) == class_id
            objects = objects[objects == class_id]
        order = np.argsort(-scores[counted], kind="stable")
        scores, verdicts = scores[counted][order], verdicts[counted][order]
        return cls(scores, np.cumsum(verdicts == TRUE), np.cumsum(verdicts == FALSE), len(objects))

    @property
    def recall(self) -> Floats:
        return self.true / max(self.objects, 1)

    @property
    def precision(self) -> Floats:
        return np.asarray(self.true / (self.true + self.false))

    def at(self, threshold: float) -> tuple[float, int]:
        """The recall and the false detections, for scores that reach the threshold."""
        count = int((self.scores >= threshold).sum())
        return (float(self.recall[count - 1]), int(self.false[count - 1])) if count else (0.0, 0)

    def threshold_for(self, false_detections: float) -> float:
        """The lowest threshold that allows no more than this many."""
        excess = self.scores[self.false > false_detections]
        return float(np.nextafter(excess[0], np.inf)) if len(excess) else 0.0

    def recall_at(self, false_detections: float) -> float:
        return self.at(self.threshold_for(false_detections))[0]

    def best_f1(self) -> tuple[float, float]:
        """The threshold with the greatest F1, and that F1. One half and 0, if nothing true was found."""
        ends = np.flatnonzero(np.diff(self.scores, append=-np.inf))  # a threshold cannot part equal scores
        f1 = 2 * self.true[ends] / (self.true[ends] + self.false[ends] + self.objects)
        return (float(self.scores[ends[f1.argmax()]]), float(f1.max())) if f1.any() else (0.5, 0.0)

    def average_precision(self, recalls: Floats | None = None) -> float:
        """The mean of the best precision at or beyond each recall; by default COCO's 101."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        return float(
            envelope[np.searchsorted(self.recall, np.linspace(0, 1, 101) if recalls is None else recalls)].mean()
        )


def class_curves(matched: Sequence[Matched], classes: int) -> list[Curve]:
    return [Curve.of(matched, class_id) for class_id in range(classes)]


def mean_average_precision(curves: Sequence[Curve]) -> float:
    """Over the classes that have objects, as in COCO."""
    return float(np.mean([curve.average_precision() for curve in curves if curve.objects] or [0]))
