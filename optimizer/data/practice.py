"""What a network learns people from, so that a stranger scores lower than any of them.

Trained on the enrolled alone, a network learns only how they differ, and gives everyone the nearest name. So their
faces are bent a little as more of the same person, and bent far as strangers. Targets stop short of the activation's
limits, which keeps a score in proportion to the likeness.
"""

import cv2
import numpy as np

from sparsight.optimizer.data.splits import Part, Splits
from sparsight.optimizer.windows.training.tiles import Tiles, tiles_with_targets
from sparsight.runtime.vectors.subset import F32, U8
from sparsight.runtime.windows.kernels.identity import PLANE

FACES = 1800  # the enrolled faces are repeated up to this many
STRANGERS, AVERAGES = 0.5, 0.4  # for each of those: faces bent far, and copies of the mean face
SAME_BEND, OTHER_BEND, FAR_BEND = 0.4, 1.6, 2.0  # the deviation of a shift, in pixels
NOISE = 0.35  # of the features' deviation
NO, YES = 0.3, 0.7
STRANGER = -1
_KNOTS = 4


def _disturbed(faces: U8, bend: float, noise: float, rng: np.random.Generator) -> U8:
    basis = np.asarray(cv2.resize(np.eye(_KNOTS, dtype=np.float32), (_KNOTS, PLANE), interpolation=cv2.INTER_CUBIC))
    disturbed = []
    for chunk in np.array_split(faces, len(faces) // 4096 + 1):
        shifts = basis @ (bend * rng.standard_normal((2, len(chunk), _KNOTS, _KNOTS), np.float32)) @ basis.T
        rows, columns = np.rint(np.indices((PLANE, PLANE), np.float32)[:, None] + shifts).clip(0, PLANE - 1)
        bent = np.take_along_axis(chunk, (rows * PLANE + columns).astype(np.int32).reshape(len(chunk), -1), axis=1)
        noisy = bent + np.float32(noise) * rng.standard_normal(chunk.shape, np.float32)
        disturbed.append(np.rint(noisy).clip(0, 127).astype(np.uint8))
    return np.concatenate(disturbed)


def _noise(part: Part) -> float:
    return NOISE * float(part.features[:1000].std())


def repeated(part: Part, count: int, rng: np.random.Generator, noisier: float = 1.0) -> Part:
    """At least `count` faces, each as another photograph of that person might be."""
    own = np.arange(max(count, len(part.labels))) % len(part.labels)
    return Part(_disturbed(part.features[own], SAME_BEND, noisier * _noise(part), rng), part.labels[own])


def made_up_strangers(part: Part, count: int, rng: np.random.Generator) -> U8:
    """For setting a confidence. They are bent further than those learned from, so that few still look the same."""
    return _disturbed(part.features[np.arange(count) % len(part.labels)], FAR_BEND, _noise(part), rng)


def _targets(labels: np.typing.NDArray[np.intp], outputs: int) -> F32:
    return np.where(labels[:, None] == np.arange(outputs), YES, NO).astype(np.float32)


def people_tiles(splits: Splits, part: Part) -> Tiles:
    """Faces as they are, with the targets of `practice_tiles`."""
    return tiles_with_targets(part.features, _targets(part.labels, splits.outputs), splits.features.zero)


def practice_tiles(splits: Splits, rng: np.random.Generator, count: int = FACES) -> Tiles:
    faces, (own, labels) = splits.train.features, repeated(splits.train, count, rng)
    noise = _noise(splits.train)
    others = faces[rng.integers(len(faces), size=round(STRANGERS * len(own)))]
    averages = np.tile(faces.mean(axis=0).astype(np.uint8), (round(AVERAGES * len(own)), 1))
    strangers = _disturbed(others, OTHER_BEND, noise, rng), _disturbed(averages, 0, noise, rng)
    rows = np.concatenate([own, *strangers])
    targets = _targets(np.pad(labels, (0, len(rows) - len(own)), constant_values=STRANGER), splits.outputs)
    return tiles_with_targets(rows, targets, splits.features.zero, rng.permutation(len(rows)))
