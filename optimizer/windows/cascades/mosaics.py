"""Crops laid like bricks. A crop alone holds one window at its own scale; a mosaic holds hundreds for each."""

import cv2
import numpy as np

from sparsight.optimizer.data.scenes import Scene, as_boxes

SIDE = 480  # of a mosaic, roughly
USES = 4  # of each background
MOST = 120
OBJECT_SHARE = 0.2


def _mosaic(backgrounds: list[Scene], objects: list[Scene], size: tuple[int, int], rng: np.random.Generator) -> Scene:
    (width, height), (columns, rows) = size, (max(SIDE // side, 2) for side in size)
    image, boxes = np.empty((rows * height, (columns + 1) * width), np.uint8), []
    for top in range(0, len(image), height):
        shift = int(rng.integers(width))
        for column in range(columns + 1):
            pool = objects if objects and column < columns and rng.random() < OBJECT_SHARE else backgrounds
            tile = pool[rng.integers(len(pool))]
            image[top : top + height, column * width : (column + 1) * width] = cv2.resize(
                tile.grey(), size, interpolation=cv2.INTER_AREA
            )
            scales = np.tile(np.divide(size, tile.grey().shape[::-1]), 2)
            boxes += list(tile.boxes * scales + [column * width + shift, top, 0, 0])
        image[top : top + height] = np.roll(image[top : top + height], shift, axis=1)
    return Scene(image, as_boxes(boxes))


def mosaics(backgrounds: list[Scene], objects: list[Scene], rng: np.random.Generator) -> list[Scene]:
    """Objects among the backgrounds show windows that are half on one, or between two."""
    if not backgrounds:
        return []
    shape = np.median([scene.grey().shape for scene in objects or backgrounds], axis=0)  # objects keep their shape
    height, width = np.ceil(shape * min(SIDE / 2 / shape.max(), 1)).astype(int)
    count = min(USES * len(backgrounds) * width * height // SIDE**2 + 2, MOST)
    return [_mosaic(backgrounds, objects, (int(width), int(height)), rng) for _ in range(count)]
