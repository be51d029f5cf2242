"""Scoring detections against annotations: recall against false detections, precision and AP."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.scenes import Scene, share_inside
from sparsight.runtime.detections import Boxes, ious

Floats = NDArray[np.float64]
Rule = Literal["iou", "centre"]

TRUE, FALSE, IGNORED = 1, 0, -1


class Matched(NamedTuple):
    """One scene's detections, best first."""

    boxes: Boxes
    scores: Floats
    verdicts: NDArray[np.int8]
    found_at: Floats  # for each annotated box: the score that found it, or -1


def _fits(boxes: Boxes, truth: Boxes, rule: Rule, iou: float) -> Floats:
    """Positive where a detection may match a box; the higher the better."""
    if rule == "iou":
        overlaps = ious(boxes, truth)
        return np.where(overlaps >= iou, overlaps, 0)
    offsets = (boxes[:, :2] + boxes[:, 2:] / 2)[:, None] - (truth[:, :2] + truth[:, 2:] / 2)
    distances, widths = np.linalg.norm(offsets, axis=2) / truth[:, 2], boxes[:, 2:3] / truth[:, 2]
    return np.where((distances <= 0.5) & (widths >= 0.5) & (widths <= 2.2), 1 - distances, 0)


def match(scene: Scene, boxes: Boxes, scores: Floats, rule: Rule = "iou", iou: float = 0.5) -> Matched:
    """As COCO does: each detection, best first, takes the free box that it fits best. One half inside an ignore region
    counts neither way. By the `centre` rule a fit is a centre within half a width, and 0.5 to 2.2 times the width."""
    order = np.argsort(-scores, kind="stable")
    boxes, scores = boxes[order].astype(np.float64), scores[order]
    verdicts = np.where(share_inside(boxes, scene.ignore) >= iou, IGNORED, FALSE).astype(np.int8)
    fits, found_at = _fits(boxes, scene.boxes, rule, iou), np.full(len(scene.boxes), -1.0)
    for index in np.flatnonzero(fits.any(axis=1)):
        if fits[index, best := fits[index].argmax()] > 0:
            verdicts[index], found_at[best], fits[:, best] = TRUE, scores[index], 0
    return Matched(boxes, scores, verdicts, found_at)


@dataclasses.dataclass(frozen=True)
class Curve:
    """Counts at each score, from the highest down."""

    scores: Floats
    true: NDArray[np.intp]
    false: NDArray[np.intp]
    objects: int

    @classmethod
    def of(cls, matched: Sequence[Matched]) -> "Curve":
        scores = np.concatenate([one.scores for one in matched])
        verdicts = np.concatenate([one.verdicts for one in matched])
        order = np.argsort(-scores, kind="stable")
        order = order[verdicts[order] != IGNORED]
        objects = sum(len(one.found_at) for one in matched)
        return cls(scores[order], np.cumsum(verdicts[order] == TRUE), np.cumsum(verdicts[order] == FALSE), objects)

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

    def average_precision(self, recalls: Floats | None = None) -> float:
        """The mean of the best precision at or beyond each recall; by default COCO's 101."""
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0)
        return float(
            envelope[np.searchsorted(self.recall, np.linspace(0, 1, 101) if recalls is None else recalls)].mean()
        )
