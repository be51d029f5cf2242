"""Held-out images on which whole detectors are compared."""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from sparsight.optimizer.data.scenes import Scene, as_boxes
from sparsight.optimizer.reports.matching import Curve, match
from sparsight.optimizer.threads import Spread
from sparsight.optimizer.windows.cascades.corpus import Portion
from sparsight.optimizer.windows.cascades.samples import Rng, degrade, noise_field
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.cascade import CascadeCard, CascadeModel
from sparsight.runtime.windows.scanners import NumbaScanner
from sparsight.runtime.windows.scanning import Limits

UNIT_PIXELS = 640 * 480  # false detections are counted for each of these
POSTER = 6  # crops along the side of a poster
MAX_POSTERS = 50
MAX_PIXELS = 250 * UNIT_PIXELS
TIMED_FRAMES = 6
HIT_MARGIN = 4  # the buffer holds this many times the hits of the busiest of those frames


class Verdict(NamedTuple):
    miss_rate: float
    evidence: float  # the threshold that keeps to the budget


def _poster(crops: list[Scene], card: CascadeCard, rng: Rng, noise: U8) -> Scene:
    """Crops side by side, small and degraded. All else is ignored, since the seams are no real background."""
    first = crops[0]
    scale = card.min_size * np.exp(rng.uniform(0.02, 0.9)) / first.boxes[0, 3]
    width, height = (max(round(side * scale), 1) for side in first.grey().shape[::-1])
    poster, boxes = np.full((POSTER * height, POSTER * width), 128, np.uint8), []
    for index, crop in enumerate(crops):
        y, x = index // POSTER * height, index % POSTER * width
        image = degrade(
            np.asarray(cv2.resize(crop.grey(), (2 * width, 2 * height), interpolation=cv2.INTER_CUBIC), np.uint8),
            rng,
            noise,
        )
        poster[y : y + height, x : x + width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        boxes.append(crop.boxes[0] * np.tile(np.divide((width, height), crop.grey().shape[::-1]), 2) + [x, y, 0, 0])
    return Scene(poster, as_boxes(boxes), as_boxes([-1e4, -1e4, 1e5, 1e5]))


def _resized(scene: Scene, scale: float, mirror: bool, min_size: int) -> Scene:
    """Objects that fall below the least size are ignored."""
    image = scene.grey()
    size = [max(round(side * scale), 1) for side in image.shape[::-1]]
    image = np.asarray(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC), np.uint8
    )
    scene = Scene(image, scene.boxes * scale, scene.ignore * scale)
    scene = scene.flipped(0) if mirror else scene
    small = scene.boxes[:, 3] < min_size
    return Scene(np.ascontiguousarray(scene.grey()), scene.boxes[~small], np.vstack([scene.ignore, scene.boxes[small]]))


@dataclasses.dataclass(frozen=True)
class Trial:
    scenes: list[Scene]
    allowed: float  # false detections in all
    frames: list[U8]  # of the usual size, for timing

    @classmethod
    def of(cls, portion: Portion, card: CascadeCard, budget: float, mirror: bool, effort: float) -> "Trial":
        """Each image as it is, and again at another size and degraded, which is harder."""
        rng = np.random.default_rng(0)
        noise, scenes, pixels = noise_field(rng, 4096), [], 0
        whole = [*portion.scenes, *(scene for scene in portion.mosaics if len(scene.boxes))]
        for index in rng.permutation(len(whole)):
            scene = whole[index]
            scale = np.exp(rng.uniform(-0.9, -0.2) if len(scene.boxes) else rng.uniform(0.1, 0.5))
            other = _resized(scene, scale, mirror, card.min_size)
            scenes += [
                _resized(scene, 1, False, card.min_size),
                dataclasses.replace(other, source=degrade(other.grey(), rng, noise)),
            ]
            pixels += scene.grey().size + other.grey().size
            if pixels > MAX_PIXELS * min(effort * 4, 1) and any(len(one.boxes) for one in (*scenes, *portion.crops)):
                break
        largest = sorted(scenes[::2], key=lambda scene: -min(scene.grey().size, card.frame[0] * card.frame[1] // 2))
        frames = [
            np.asarray(cv2.resize(scene.grey(), card.frame, interpolation=cv2.INTER_AREA), np.uint8)
            for scene in largest[:TIMED_FRAMES]
        ]
        crops = [portion.crops[index] for index in rng.permutation(len(portion.crops))[: MAX_POSTERS * POSTER**2]]
        if crops and any(len(scene.boxes) for scene in scenes):  # crops of another shape would only add misses
            crops = [
                crop
                for crop in crops
                if np.abs(np.log(crop.boxes[0, 2] / crop.boxes[0, 3] / np.array(card.aspects))).min() < 0.15
            ]
        scenes += [
            _poster(crops[start : start + POSTER**2], card, rng, noise) for start in range(0, len(crops), POSTER**2)
        ]
        return cls(scenes, budget * pixels / UNIT_PIXELS, frames)

    def with_room_for_hits(self, model: CascadeModel) -> CascadeModel:
        """A weak cascade passes more windows than the exported C's usual buffer holds."""
        scanner, limits = NumbaScanner(model), Limits(model.card.min_size)
        most = max(len(scanner.hits(frame, limits).boxes) for frame in self.frames)
        fitting = max(self.frames[0].size // (HIT_MARGIN * most + 1), 1)
        return model.with_card(pixels_per_hit=min(model.card.pixels_per_hit, fitting))

    def curve(self, model: CascadeModel, spread: Spread) -> Curve:
        """Its scores are evidence."""
        scanner, limits = NumbaScanner(model), Limits(model.card.min_size)
        found = spread(lambda scene: scanner.scan(scene.grey(), limits).boxes.astype(np.float64), self.scenes)
        return Curve.of(
            [match(scene, boxes[:, 1:], boxes[:, 0]) for scene, boxes in zip(self.scenes, found, strict=True)]
        )

    def judge(self, model: CascadeModel, spread: Spread) -> Verdict:
        """The miss rate is the mean over half, once and twice the budget, which is steadier than at one point."""
        curve = self.curve(model, spread)
        recall = np.mean([curve.recall_at(self.allowed * times) for times in (0.5, 1, 2)])
        return Verdict(round(1 - float(recall), 5), curve.threshold_for(self.allowed))
