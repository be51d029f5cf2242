"""Bounded mining of the background windows that a cascade still accepts."""

import dataclasses
import math
import threading
from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.scenes import Scene, share_inside
from sparsight.optimizer.threads import Spread
from sparsight.optimizer.windows.cascades.corpus import Portion
from sparsight.optimizer.windows.cascades.samples import Rng, degrade, noise_field
from sparsight.optimizer.windows.cascades.settings import TASKS
from sparsight.runtime.detections import Boxes, ious
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.cascade import CascadeModel, Geometry
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.kernels.scan import scan_view
from sparsight.runtime.windows.kernels.scan_types import (
    HIT_LENGTH,
    STAGE_COLUMNS,
    STAGE_OUTPUTS,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_LENGTH,
    VIEW_ROWS,
    VIEW_SCALE_X,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Workspace,
)
from sparsight.runtime.windows.kernels.views import level_view
from sparsight.runtime.windows.scanning import grey_frame, make_workspace, view_map

MAX_SIDE = 2048  # of an image as it is scanned, after any enlarging
LEVEL_RATIO = 1.2
OBJECT_IOU = 0.3  # a window that overlaps an object more is not background
MAX_VISITS = 30  # to each image, in one call
PIXELS_PER_CROP = 300_000  # a crop is visited too for this many pixels of whole images, for the parts of objects
CHUNK = 64  # images between looks at the count


def _varied(scene: Scene, geometry: Geometry, rng: Rng, noise: U8) -> Scene:
    """The same scene as another camera might show it, so that each visit yields new windows."""
    image, streets = scene.grey(), TASKS[geometry.task].in_streets
    if len(scene.boxes) + len(scene.ignore) == 0 and not streets:
        image = np.rot90(image, int(rng.choice([0, 0, 1, 2, 3])))
        if rng.random() < 0.3:
            turn = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), rng.uniform(-45, 45), 1)
            image = np.asarray(
                cv2.warpAffine(np.ascontiguousarray(image), turn, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            )
        image = 255 - image if rng.random() < 0.25 else image
    scene = Scene(image, scene.boxes, scene.ignore)
    if rng.random() < 0.5:
        scene = scene.flipped(0)
    if streets and rng.random() < 0.3:
        scene = scene.flipped(1)
    image = scene.grey()
    # Small pictures are enlarged most: then parts of an object are seen, as they are in a large one.
    scales = np.full(2, math.exp(rng.uniform(0, 1.2 if max(image.shape) < 128 else 0.6)))
    if streets and rng.random() < 0.5:  # stretched streets streak, as they do at speed
        scales[0] *= math.exp(rng.uniform(-0.3, 0.9))
    scales *= min(MAX_SIDE / (scales * image.shape[::-1]).max(), 1)
    size = np.maximum(np.rint(scales * image.shape[::-1]), 1).astype(int).tolist()
    image = np.asarray(cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_CUBIC))
    image = degrade(image, rng, noise) if rng.random() < 0.6 else image
    return Scene(image, scene.boxes * np.tile(scales, 2), scene.ignore * np.tile(scales, 2))


@dataclasses.dataclass(frozen=True)
class Miner:
    geometry: Geometry
    aspects: tuple[float, ...]
    model: CascadeModel | None  # with none, every window is accepted
    equalised: bool
    _local: threading.local = dataclasses.field(default_factory=threading.local)

    def windows(self, portion: Portion, count: int, rng: Rng, spread: Spread, progress: Callable[[float], None]) -> U8:
        """Up to `count` rows of features, from all of the images. It gives up after MAX_VISITS to each."""
        whole = [*portion.scenes, *portion.mosaics]
        pixels = sum(scene.grey().size for scene in whole)
        density = count / pixels / 1.5  # windows that a visit may give for each pixel, so that no image dominates
        noise, found, total = noise_field(rng, MAX_SIDE + 64), [], 0

        def visit(scene: Scene, rng: Rng) -> U8:
            return self._from_scene(
                _varied(scene, self.geometry, rng, noise),
                math.ceil(density * max(scene.grey().size, pixels / len(whole) / 8)),
                rng,
            )

        for visits in range(MAX_VISITS):
            crops = rng.permutation(len(portion.crops))[: pixels // PIXELS_PER_CROP]
            scenes = [*whole, *(portion.crops[index] for index in crops)]
            order = rng.permutation(len(scenes))
            for start in range(0, len(order), CHUNK):
                chunk = [scenes[index] for index in order[start : start + CHUNK]]
                found.append(np.concatenate(list(spread(visit, chunk, rng.spawn(len(chunk))))))
                total += len(found[-1])
                progress(min(max(total / count, visits / MAX_VISITS), 1))
                if total >= count:
                    return np.concatenate(found)[:count]
        return np.concatenate(found)

    def _workspace(self) -> Workspace:
        if not hasattr(self._local, "work"):
            finest = int(256 * min(min(self.aspects) * self.geometry.box[1] / self.geometry.box[0], 1))
            self._local.work = make_workspace(self.geometry, self.model, MAX_SIDE, finest - 1)
        work: Workspace = self._local.work
        return work

    def _views(self, image: U8, rng: Rng) -> list[I32]:
        """Levels that do not enlarge, so that a hit's box in whole pixels tells its window."""
        views, cascade, frame = [], self.geometry.kernel_view(), grey_frame(image)
        for aspect in self.aspects:
            height = (
                256 * max(self.geometry.box[1], self.geometry.box[0] / aspect) * LEVEL_RATIO ** rng.uniform(0.1, 1.1)
            )
            while level_view(
                view := np.empty(VIEW_LENGTH, np.int32),
                cascade,
                frame,
                int(height * aspect),
                int(height),
                0,
                frame.height,
            ):
                views.append(view)
                height *= LEVEL_RATIO
        return views

    def _accepted(self, image: U8, view: I32, limit: int, rng: Rng) -> NDArray[np.intp]:
        """Columns and rows of windows that the cascade accepts; without one, of up to `limit` at random."""
        geometry, work = self.geometry, self._workspace()
        if self.model is None:
            counts = view[[VIEW_COLUMNS, VIEW_ROWS]] - geometry.window + 1
            return rng.integers(counts, size=(min(int(counts.prod()) // 50 + 1, limit), 2))
        stages = self.model.cascade.stages.copy()
        stages[STAGE_OUTPUTS::STAGE_COLUMNS] = 1  # boxes stay on their windows
        work.tally[:] = 0
        scan_view(self.model.cascade._replace(stages=stages), grey_frame(image), view, work, *self.model.kernel_kinds)
        corners = work.hits[: work.tally[0] * HIT_LENGTH].reshape(-1, HIT_LENGTH)[:, 1:3]
        first, step = self._boxes(view, np.array([[0, 0], [1, 1]]))[:, :2]
        return np.asarray(np.rint((corners - first) / (step - first)), np.intp)

    def _boxes(self, view: I32, places: NDArray[np.intp]) -> Boxes:
        geometry, scales = self.geometry, view[[VIEW_SCALE_X, VIEW_SCALE_Y]] / 256
        margins = (np.multiply(geometry.window, geometry.cell) - geometry.box) / 2
        corners = view[[VIEW_LEFT, VIEW_TOP]] / 256 + (places * geometry.cell + margins) * scales
        return np.hstack([corners, np.broadcast_to(scales * geometry.box, corners.shape)])

    def _from_scene(self, scene: Scene, limit: int, rng: Rng) -> U8:
        geometry, image = self.geometry, scene.grey()
        candidates = []
        for view in self._views(image, rng):
            places = self._accepted(image, view, limit, rng)
            if len(scene.boxes) + len(scene.ignore):
                boxes = self._boxes(view, places)
                near = ious(boxes, np.vstack([scene.boxes, scene.ignore])).max(axis=1) > OBJECT_IOU
                places = places[~near & (share_inside(boxes, scene.ignore) == 0)]
            candidates.append((view, places))
        share = min(limit / max(sum(len(places) for _, places in candidates), 1), 1)
        rows = [np.empty((0, FaceFeatures.count if self.equalised else math.prod(geometry.shape)), np.uint8)]
        for view, places in candidates:
            places = places[rng.random(len(places)) < share]
            if len(places) and self.equalised:
                boxes = np.floor(self._boxes(view, places) + 0.5)
                boxes[:, :2] = np.clip(boxes[:, :2], 0, np.subtract(image.shape[::-1], 1))
                boxes[:, 2:] = np.clip(boxes[:, 2:], 1, image.shape[::-1] - boxes[:, :2])
                rows.append(FaceFeatures().extract(image, boxes.astype(np.int32)))
            elif len(places):
                windows = np.lib.stride_tricks.sliding_window_view(
                    view_map(geometry, image, view, self._workspace()), geometry.shape
                )
                rows.append(
                    windows[places[:, 1] * geometry.planes, places[:, 0] * geometry.depth].reshape(len(places), -1)
                )
        return np.concatenate(rows)
