"""Windows to learn from. They pass through the scan's own kernels, so training sees what scanning will."""

import dataclasses
import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.threads import Spread
from sparsight.optimizer.windows.cascades.corpus import Portion
from sparsight.optimizer.windows.cascades.settings import TASKS
from sparsight.runtime.detections import Boxes
from sparsight.runtime.vectors.rows import ORIENTATIONS
from sparsight.runtime.vectors.subset import F32, U8
from sparsight.runtime.windows.cascade import Geometry
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.scanning import make_workspace, view_map

Rng = np.random.Generator

DETAIL = 2  # objects are drawn this much larger, and shrunk by the scan's own filter
SHEET = 24  # objects along the side of a sheet that is mapped at once
SCALE_JITTER = 0.095  # a little over half of the step between levels, as a logarithm
HIDDEN_SHARE, CELL_NOISE = 0.7, 4
REGRESSION_GAIN = 4  # a shift of 1/1024 of the box is one step of a score


class Patch(NamedTuple):
    image: U8
    box: Boxes
    whole: bool  # cut from a whole image, so its surroundings are real


def patches_of(portion: Portion, geometry: Geometry) -> list[Patch]:
    """Each object with its surroundings, shrunk where it is far larger than the window."""
    patches: list[Patch] = []
    for scene in (*portion.crops, *portion.scenes):
        for box in scene.boxes:
            start = np.maximum(box[:2] - box[2:].max(), 0).astype(int)
            end = np.ceil(box[:2] + box[2:] + box[2:].max()).astype(int)
            image = scene.grey()[start[1] : end[1], start[0] : end[0]]
            scale = min(1.1 * DETAIL * max(np.divide(geometry.box, box[2:])), 1)
            size = np.maximum(np.rint(np.array(image.shape[::-1]) * scale), 1).astype(int)
            scales = np.tile(size / image.shape[::-1], 2)
            shrunk = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
            patches.append(
                Patch(np.asarray(shrunk), (box - [*start, 0, 0]) * scales, len(patches) >= len(portion.crops))
            )
    return patches


def degrade(image: U8, rng: Rng, noise: U8) -> U8:
    """Blur, tone, gain and grain, as cameras give them. `noise` is a larger field around 128, with deviation 32."""
    blur, gamma, gain, lift, grain, x, y = rng.random(7).tolist()
    if blur > 0.4:
        image = np.asarray(cv2.GaussianBlur(image, (7, 7), 0.3 + 4.5 * (blur - 0.4) ** 2))
    gain = 1 - 0.8 * gain**2
    tones = 255 * (np.linspace(0, 1, 256, dtype=np.float32) ** math.exp(1.2 * gamma - 0.6) * gain + lift * (1 - gain))
    top, left = int(y * (noise.shape[0] - image.shape[0])), int(x * (noise.shape[1] - image.shape[1]))
    strength = 0.35 * gain * grain**3
    field = noise[top : top + image.shape[0], left : left + image.shape[1]]
    return np.asarray(cv2.addWeighted(cv2.LUT(image, tones.astype(np.uint8)), 1, field, strength, -128 * strength))


def noise_field(rng: Rng, side: int) -> U8:
    return np.clip(rng.normal(128, 32, (side, side)), 0, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Painter:
    """Draws objects as windows would find them: shifted, scaled, rolled, mirrored and degraded."""

    geometry: Geometry
    aspects: tuple[float, ...]
    mirror: bool
    shifts: tuple[float, float]  # the least and the most that an object lies past the window's box, in cells
    equalised: bool

    def windows(self, patches: list[Patch], count: int, rng: Rng, spread: Spread) -> tuple[U8, F32]:
        """Rows of features, and targets: 1, then the shifts of the box's four sides."""
        whole = np.array([patch.whole for patch in patches])
        # Objects in whole images show the real setting, so however few they are, they get at least half of the draws.
        weights = np.where(whole, max((~whole).sum() / max(whole.sum(), 1), 1), 1)
        chosen = rng.choice(len(patches), (-(-count // SHEET**2), SHEET**2), p=weights / weights.sum())
        sheets = spread(self._sheet, ([patches[index] for index in row] for row in chosen), rng.spawn(len(chosen)))
        features, targets = (np.concatenate(column) for column in zip(*sheets, strict=True))
        return features, targets

    def _poses(self, boxes: Boxes, rng: Rng) -> tuple[NDArray[np.float64], F32]:
        """For each object: the matrix from offsets in a window's pixels to the patch, and its targets."""
        geometry, count = self.geometry, len(boxes)
        own = np.log(boxes[:, 2] / boxes[:, 3])
        nearest = np.abs((own + rng.uniform(-0.12, 0.12, count))[:, None] - np.log(self.aspects)).argmin(axis=1)
        aspect = np.log(self.aspects)[nearest] + rng.uniform(-0.07, 0.07, count)
        side = np.sqrt(boxes[:, 2] * boxes[:, 3]) * np.exp(rng.uniform(-SCALE_JITTER, SCALE_JITTER, count))
        size = side[:, None] * np.exp(np.outer(aspect, [0.5, -0.5]))
        shift = rng.uniform(*self.shifts, (count, 2)) * geometry.cell
        roll = np.radians(rng.normal(0, TASKS[geometry.task].roll_degrees, count))
        scales = size / geometry.box
        scales[:, 0] *= rng.choice([-1, 1], count) if self.mirror else 1
        linear = (
            np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]).transpose(2, 0, 1) * scales[:, None]
        )
        origin = boxes[:, :2] + boxes[:, 2:] / 2 - 0.5 - (linear @ shift[:, :, None])[:, :, 0]
        centre, spare = shift / geometry.box, (boxes[:, 2:] / size - 1) / 2
        targets = np.hstack(
            [np.ones((count, 1)), REGRESSION_GAIN * (centre - spare), REGRESSION_GAIN * (centre + spare)]
        )
        return np.concatenate([linear, origin[:, :, None]], axis=2), targets.astype(np.float32)

    def _sheet(self, patches: list[Patch], rng: Rng) -> tuple[U8, F32]:
        geometry = self.geometry
        halo = geometry.map.halo  # in cells
        cells = np.add(geometry.window, 2 * halo)
        width, height = (cells * geometry.cell * DETAIL).tolist()
        poses, targets = self._poses(np.array([patch.box for patch in patches]), rng)
        poses = poses @ [
            [1 / DETAIL, 0, (1 - width) / 2 / DETAIL],
            [0, 1 / DETAIL, (1 - height) / 2 / DETAIL],
            [0, 0, 1],
        ]
        noise, flags = noise_field(rng, 2 * max(width, height)), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        tiles = np.empty((SHEET, height, SHEET, width), np.uint8)
        for index, (patch, pose) in enumerate(zip(patches, poses, strict=True)):
            tile = cv2.warpAffine(patch.image, pose, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
            tiles[index // SHEET, :, index % SHEET] = degrade(np.asarray(tile), rng, noise)
        sheet = tiles.reshape(SHEET * height, SHEET * width)
        if self.equalised:
            size = DETAIL * np.array(geometry.box)
            corners = (
                np.indices((SHEET, SHEET))[::-1].reshape(2, -1).T * (width, height) + ((width, height) - size) // 2
            )
            return FaceFeatures().extract(
                sheet, np.hstack([corners, np.broadcast_to(size, corners.shape)]).astype(np.int32)
            ), targets
        view = np.array([0, 0, 256 * DETAIL, 256 * DETAIL, *(SHEET * cells)], np.int32)
        whole = view_map(geometry, sheet, view, make_workspace(geometry, None, sheet.shape[1], 256 * DETAIL))
        by_tile = whole.reshape(SHEET, cells[1], geometry.planes, SHEET, cells[0], -1).transpose(0, 3, 1, 2, 4, 5)
        return by_tile[:, :, halo:-halo, :, halo:-halo].reshape(SHEET**2, -1), targets


def disturb_cells(rows: U8, shape: tuple[int, int], backgrounds: U8 | None, rng: Rng) -> U8:
    """Windows of cells with noise, and most with a piece of background over them, since objects in streets hide
    each other."""
    disturbed = np.empty_like(rows)
    for start in range(0, len(rows), 8192):
        windows = rows[start : start + 8192].reshape(-1, shape[0], shape[1] // ORIENTATIONS, ORIENTATIONS)
        if backgrounds is not None:
            count, sides = len(windows), np.array(windows.shape[1:3])
            sizes = rng.uniform((0.3, 0.15), (0.85, 0.42), (count, 2)) * sides * (rng.random((count, 1)) < HIDDEN_SHARE)
            offsets = (
                np.indices(sides.tolist()).transpose(1, 2, 0)
                - (rng.uniform(-0.15, 0.9, (count, 2)) * sides)[:, None, None]
            )
            covered = ((offsets >= 0) & (offsets < sizes[:, None, None])).all(axis=3, keepdims=True)
            windows = np.where(
                covered, backgrounds[rng.integers(len(backgrounds), size=count)].reshape(windows.shape), windows
            )
        noisy = windows + CELL_NOISE * rng.standard_normal(windows.shape, np.float32)
        disturbed[start : start + 8192] = np.clip(np.rint(noisy), 0, 127).reshape(len(windows), -1)
    return disturbed
