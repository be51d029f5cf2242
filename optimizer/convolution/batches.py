"""Augmented batches. Each is a function of the seed and its number, so a resumed training sees the same ones."""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.convolution.degradation import degraded
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.data.scenes import Scene
from sparsight.runtime.convolution.network import INPUT_CHANNELS, PATCH
from sparsight.runtime.vectors.subset import U8

_TO_YCBCR = np.array([[0.114, 0.587, 0.299], [0.5, -0.331264, -0.168736], [-0.081312, -0.418688, 0.5]])
CROPS_FOR_EACH_DECODE = 8  # where the images do not all fit the cache
STRETCH = 1.15
LEAST_SIDE = 4.5  # pixels; a smaller object is ignored
OVERSIZED = 800  # pixels
LEAST_VISIBLE = 0.5  # of a cut object's area, or it is ignored


class Batch(NamedTuple):
    patches: U8  # image, row, column, channel
    canvases: U8  # the same pixels, in YCbCr
    classes: int
    boxes: NDArray[np.float32]  # centres and sizes
    class_id: NDArray[np.int64]
    image: NDArray[np.int64]
    ignore: NDArray[np.float32]  # corners
    ignore_class: NDArray[np.int64]  # -1 for all
    ignore_image: NDArray[np.int64]


class Example(NamedTuple):
    scene: Scene
    size: tuple[int, int]
    scale: float  # from the image's pixels to the network's
    weight: float = 1.0


class Images:
    """Decoded images with their halvings, of which the most recently used are kept."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self._held: collections.OrderedDict[Scene, list[U8]] = collections.OrderedDict()
        self._bytes = 0

    def pyramid(self, scene: Scene, largest_scale: float) -> list[U8]:
        if scene not in self._held:
            image = scene.colour()
            if largest_scale < 0.7:
                image = resized(image, largest_scale)
            levels = [image]
            while len(levels) < 4 and min(levels[-1].shape[:2]) >= 16:
                levels.append(resized(levels[-1], 0.5))
            self._held[scene] = levels
            self._bytes += sum(level.nbytes for level in levels)
            while self._bytes > self.budget_bytes and len(self._held) > 1:
                self._bytes -= sum(level.nbytes for level in self._held.popitem(last=False)[1])
        self._held.move_to_end(scene)
        return self._held[scene]


def resized(image: U8, scale: float) -> U8:
    size = np.maximum(np.multiply(image.shape[1::-1], scale), 1).astype(int).tolist()
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def _write_patches(ycbcr: U8, patches: U8) -> None:
    rows, columns = patches.shape[:2]
    luma, *chroma = cv2.split(ycbcr)
    patches.view(np.uint32)[..., :PATCH] = luma.view(np.uint32).reshape(rows, PATCH, columns).transpose(0, 2, 1)
    for first, plane in zip((8, 10), chroma, strict=True):
        pairs = resized(np.asarray(plane), 0.5).view(np.uint16)
        patches.view(np.uint16)[..., first : first + 2] = pairs.reshape(rows, 2, columns).transpose(0, 2, 1)


class Batches:
    """Square canvases, each one crop or a mosaic of four."""

    def __init__(
        self,
        examples: Sequence[Example],
        classes: int,
        images: Images,
        augmentation: Settings,
        side: int,
        pixels: int,
        seed: Sequence[int],
    ) -> None:
        self._examples = examples
        self._classes = classes
        self._images = images
        self._augmentation = augmentation
        self._side = side
        self._canvases = max(pixels // side**2, 2)
        self._seed = seed
        # Mosaics keep a large canvas full of objects. A small one is the whole frame, whose edges are a cue.
        self._mosaics = 0.85 if side > 384 else 0.25
        decoded = [4 * math.prod(one.size) * min(one.scale * augmentation.zoom[1], 1) ** 2 for one in examples]
        self._fits = sum(decoded) <= images.budget_bytes
        self._window = max(int(images.budget_bytes / np.mean(decoded) / 2), 1)
        weights = np.array([one.weight for one in examples])
        self._chances = weights / weights.sum()
        self._epoch = functools.lru_cache(4)(self._shuffled)

    def _shuffled(self, epoch: int) -> NDArray[np.intp]:
        rng, count = np.random.default_rng([*self._seed, 0, epoch]), len(self._examples)
        return rng.permutation(
            np.searchsorted(np.cumsum(self._chances)[:-1], (np.arange(count) + rng.random()) / count)
        )

    def _example(self, crop: int, rng: np.random.Generator) -> Example:
        """Crops go through shuffled epochs. If images must be decoded anew, they come from a sliding window."""
        place = crop if self._fits else crop // CROPS_FOR_EACH_DECODE + int(rng.integers(self._window))
        epoch, index = divmod(place, len(self._examples))
        return self._examples[int(self._epoch(epoch)[index])]

    def _placement(self, example: Example, size: NDArray[Any], rng: np.random.Generator) -> NDArray[np.float64]:
        """An affine map from the image to a tile, which most often shows an object."""
        scene, varied = example.scene, self._augmentation
        stretch = STRETCH ** rng.uniform(-0.5, 0.5)
        scales = example.scale * math.exp(rng.uniform(*np.log(varied.zoom))) * np.array([stretch, 1 / stretch])
        angle = math.radians(varied.roll) * rng.uniform(-1, 1) * (rng.random() < 0.4)
        mirror = -1 if varied.mirror and rng.random() < 0.5 else 1
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * scales * (mirror, 1)
        extent, view = np.array(example.size), size / scales
        centre = rng.random(2) * extent
        if len(scene.boxes) and rng.random() < 0.75:
            box = scene.boxes[rng.integers(len(scene.boxes))]
            centre = box[:2] + box[2:] / 2 + rng.uniform(-0.5, 0.5, 2) * np.maximum(view - box[2:], 0.2 * view)
        bounds = np.sort([view / 2, extent - view / 2], axis=0)
        centre = np.clip(centre, bounds[0] - 0.05 * view, bounds[1] + 0.05 * view)
        return np.column_stack([linear, size / 2 - linear @ centre])

    def _draw(self, example: Example, placement: NDArray[np.float64], tile: U8, rng: np.random.Generator) -> None:
        varied, size = self._augmentation, np.array(example.size)
        levels = self._images.pyramid(example.scene, example.scale * varied.zoom[1])
        scale = math.sqrt(abs(np.linalg.det(placement[:, :2])))
        # Bilinear sampling at about half a level's size is as sharp as the averaging that a detector does.
        image = next((one for one in levels if scale * size[0] / one.shape[1] >= 0.48), levels[-1])
        linear = placement[:, :2] * size / image.shape[1::-1]
        between_centres = np.column_stack([linear, placement[:, 2] + linear.sum(1) / 2 - 0.5])
        border = [rng.uniform(0, 255)] * 3
        crop = cv2.warpAffine(image, between_centres, tile.shape[1::-1], borderValue=border)
        crop = degraded(np.asarray(crop), rng)
        contrast, hue = 1.6 ** rng.triangular(-1.4, 0, 0.8), math.radians(varied.hue) * rng.uniform(-1, 1)
        coloured = rng.random() >= varied.grey
        saturation = coloured * contrast * 1.5 ** rng.uniform(-1, 1)
        cos, sin = saturation * math.cos(hue), saturation * math.sin(hue)
        mixing = np.array([[contrast, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _TO_YCBCR
        offsets = [(1 - contrast) * rng.uniform(0, 160) + rng.normal(0, 12), *(128 + coloured * rng.normal(0, 3, 2))]
        tile[:] = cv2.transform(crop, np.column_stack([mixing, offsets]))

    def _tiles(self, rng: np.random.Generator) -> list[NDArray[Any]]:
        """Corners."""
        side = self._side
        if rng.random() >= self._mosaics:
            return [np.array([0, 0, side, side])]
        row, upper, lower = (side * rng.uniform(0.3, 0.7, 3)).astype(int)
        return list(
            np.array([[0, 0, upper, row], [upper, 0, side, row], [0, row, lower, side], [lower, row, side, side]])
        )

    def __getitem__(self, number: int) -> Batch:
        rng = np.random.default_rng([*self._seed, 1, number])
        patches = np.empty((self._canvases, self._side // PATCH, self._side // PATCH, INPUT_CHANNELS), np.uint8)
        canvases = np.empty((self._canvases, self._side, self._side, 3), np.uint8)
        marks = []
        for image, canvas in enumerate(canvases):
            for part, tile in enumerate(self._tiles(rng)):
                example = self._example(4 * (number * self._canvases + image) + part, rng)
                placement = self._placement(example, tile[2:] - tile[:2], rng)
                self._draw(example, placement, canvas[tile[1] : tile[3], tile[0] : tile[2]], rng)
                corners, kinds, sought = _moved_marks(example.scene, placement, tile)
                marks.append((corners, kinds, np.full(len(kinds), image), sought))
            _write_patches(canvas, patches[image])
        corners, kinds, images, sought = (np.concatenate(column) for column in zip(*marks, strict=True))
        starts, ends = corners[sought, :2], corners[sought, 2:]
        objects = np.hstack([(starts + ends) / 2, ends - starts]), kinds[sought], images[sought]
        return Batch(patches, canvases, self._classes, *objects, corners[~sought], kinds[~sought], images[~sought])


def _moved_marks(scene: Scene, placement: NDArray[np.float64], tile: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The corners and classes of the boxes that reach into a tile, and which are objects and not to be ignored."""
    boxes = np.vstack([scene.boxes, scene.ignore])
    centres = (boxes[:, :2] + boxes[:, 2:] / 2) @ placement[:, :2].T + placement[:, 2] + tile[:2]
    # Objects are rounder than their boxes, so a turned box holds the inscribed ellipse and not the corners.
    sizes = np.sqrt(boxes[:, 2:] ** 2 @ placement[:, :2].T ** 2)
    starts, ends = (np.clip(centres + sign * sizes / 2, tile[:2], tile[2:]) for sign in (-1, 1))
    areas = (ends - starts).prod(1)
    clear = (areas >= LEAST_VISIBLE * sizes.prod(1)) & ((ends - starts).max(1, initial=0) >= LEAST_SIDE)
    sought = clear & (np.arange(len(boxes)) < len(scene.boxes))
    kinds = np.concatenate([scene.class_id, scene.ignore_class]).astype(np.int64)
    # A coarser pass finds an object that is too large for any level. This one must not take its parts for objects.
    kept = (areas > 0) & ~((sizes.max(1, initial=0) > OVERSIZED) & (np.arange(len(boxes)) < len(scene.boxes)) & ~clear)
    return tuple(column[kept] for column in (np.hstack([starts, ends]).astype(np.float32), kinds, sought))
