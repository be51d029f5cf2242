"""From a teacher's scored boxes to sure boxes and ignore regions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.detections import areas, intersections, ious

Rows = NDArray[np.float64]  # x, y, width, height, score and the word's number; best first
SCORE, WORD = 4, 5

LEAST_SCORE = 0.005  # lower boxes are not worth storing
MAX_ROWS = 300  # for each image
SAME_OBJECT, SAME_BOX = 0.45, 0.8  # IoU within a word, and between words
INSIDE = 0.8  # a box with this share of its area in another is a part of it...
MIN_PART = 0.15  # ...unless it has less than this share of the other's area, as a distant object behind it may
CLOSE_CALL = 0.7  # a part or a whole with this share of the better box's score is left undecided


class Scale(NamedTuple):
    """How a kind of teacher scores."""

    noise: float  # images without the object seldom score higher
    sure_share: float  # of what a clear view of the object scores
    unsure_share: float  # of the sure threshold


class Thresholds(NamedTuple):
    sure: float
    unsure: float


def suppressed(rows: Rows) -> Rows:
    """One box for each object, under the word that fits it best."""
    rows = rows[(rows[:, SCORE] >= LEAST_SCORE) & (rows[:, 2:4].min(axis=1) >= 1)]
    rows = rows[np.argsort(-rows[:, SCORE], kind="stable")[: 4 * MAX_ROWS]]
    clashes = ious(rows, rows) > np.where(rows[:, WORD, None] == rows[:, WORD], SAME_OBJECT, SAME_BOX)
    kept = np.ones(len(rows), bool)
    for index in range(len(rows)):
        if kept[index]:
            kept[index + 1 :] &= ~clashes[index, index + 1 :]
    return np.asarray(rows[kept][:MAX_ROWS])


def best_scores(images: Sequence[Rows], word: int) -> NDArray[np.float64]:
    return np.array([rows[rows[:, WORD] == word, SCORE].max(initial=0) for rows in images])


def thresholds(best: NDArray[np.float64], scale: Scale, given: float | None = None) -> Thresholds:
    """For one word, from its best score in each image.

    Only the images that rise above the noise count, so the share of images without the object makes no difference.
    Where even those barely do, the threshold rises: they are the tail of the noise.
    """
    if given is not None:
        return Thresholds(given, scale.unsure_share * given)
    above = best[best > scale.noise]
    clear = float(np.percentile(above, 75)) if len(above) else scale.noise
    sure = max(scale.sure_share * clear, scale.noise, 3 * scale.noise - clear)
    return Thresholds(sure, scale.unsure_share * max(sure, 1.5 * scale.noise))


def judged(rows: Rows, limits: Sequence[Thresholds]) -> tuple[Rows, Rows]:
    """The sure boxes and the unsure ones. A weak box on a part of a sure object, or around several, is neither."""
    sure_at, unsure_at = np.array(limits)[rows[:, WORD].astype(np.intp)].T
    rows, sure_at = rows[rows[:, SCORE] >= unsure_at], sure_at[rows[:, SCORE] >= unsure_at]
    sizes, scores = areas(rows), rows[:, SCORE]
    parts = (intersections(rows, rows) > INSIDE * sizes[:, None]) & (sizes[:, None] > MIN_PART * sizes)
    nested = (parts | parts.T) & (rows[:, WORD, None] == rows[:, WORD])
    sure, kept = scores >= sure_at, np.ones(len(rows), bool)
    for index in range(len(rows)):
        better = scores[:index][sure[:index] & nested[index, :index]]
        if len(better):
            kept[index], sure[index] = sure[index] and scores[index] >= CLOSE_CALL * better.max(), False
    return rows[sure], rows[kept & ~sure]
