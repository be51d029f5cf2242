"""Contact sheets: rows of small pictures under headings."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import cv2
import numpy as np

from sparsight.optimizer.data.scenes import Scene
from sparsight.runtime.detections import Boxes
from sparsight.runtime.media.images import to_colour
from sparsight.runtime.vectors.subset import U8

Item = TypeVar("Item")

TILE, ACROSS, HEADING, GAP = 96, 12, 28, 2
WIDE, WIDE_ACROSS = 3 * (TILE + GAP) - GAP, ACROSS // 3  # a whole scene takes the room of three tiles
CLASS_COLOURS = (70, 190, 255), (255, 190, 60), (110, 230, 90), (230, 110, 255), (80, 80, 255), (240, 240, 90)
IGNORED_COLOUR = (200, 200, 200)


def _caption(picture: U8, text: str, x: int, bottom: int, colour: tuple[int, int, int] = (255, 255, 255)) -> None:
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4, 1)
    picture[max(bottom - 14, 0) : bottom, x : x + width + 4] = 0
    cv2.putText(picture, text, (x + 2, bottom - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4, colour, 1, cv2.LINE_AA)


def tile(image: U8, box: Boxes | None = None, caption: str = "") -> U8:
    """A whole small picture, or the surroundings of a box with the box drawn. The image is grey or BGR."""
    if box is None:
        out = to_colour(cv2.resize(image, (TILE, TILE), interpolation=cv2.INTER_NEAREST_EXACT))
    else:
        scale = TILE / (1.6 * max(*box[2:], 1))
        shift = TILE / 2 - scale * (box[:2] + box[2:] / 2)
        shrink = max(min(scale, 1), 1 / min(image.shape[:2]))  # first, since a warp does not average
        small = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        out = to_colour(cv2.warpAffine(small, np.column_stack([scale / shrink * np.eye(2), shift]), (TILE, TILE)))
        cv2.rectangle(out, np.rint(scale * box + [*shift, 0, 0]).astype(int).tolist(), CLASS_COLOURS[0], 1)
    if caption:
        _caption(out, caption, 0, TILE)
    return out


def scene_tile(scene: Scene, classes: Sequence[str]) -> U8:
    """A whole image with its boxes in their classes' colours, and its ignore regions in grey."""
    image = scene.colour()
    scale = min(WIDE / image.shape[1], 0.75 * WIDE / image.shape[0])
    size = [max(round(scale * side), 1) for side in image.shape[1::-1]]
    out = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    for box in scene.ignore:
        cv2.rectangle(out, np.rint(scale * box).astype(int).tolist(), IGNORED_COLOUR, 1)
    for box, number in zip(scene.boxes, scene.class_id, strict=True):
        cv2.rectangle(out, np.rint(scale * box).astype(int).tolist(), CLASS_COLOURS[number % len(CLASS_COLOURS)], 2)
    for row, number in enumerate(np.unique(scene.class_id)[: size[1] // 14]):
        _caption(out, classes[number], 0, size[1] - 14 * row, CLASS_COLOURS[number % len(CLASS_COLOURS)])
    return np.pad(out, ((0, 0), (0, WIDE - size[0]), (0, 0)), constant_values=255)


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(index)] for index in np.linspace(0, len(items) - 1, min(count, len(items)))]


def sheet_png(groups: Mapping[str, Sequence[U8]]) -> bytes:
    """The tiles of one group have one width."""
    width, bands = ACROSS * (TILE + GAP), []
    for heading, tiles in groups.items():
        bands.append(np.full((HEADING, width, 3), 255, np.uint8))
        cv2.putText(bands[-1], heading, (2, HEADING - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (30, 30, 30), 1, cv2.LINE_AA)
        pitch = (tiles[0].shape[1] if tiles else TILE) + GAP
        for start in range(0, len(tiles), width // pitch):
            row = tiles[start : start + width // pitch]
            bands.append(np.full((max(map(len, row)) + GAP, width, 3), 255, np.uint8))
            for index, one in enumerate(row):
                bands[-1][: len(one), index * pitch : (index + 1) * pitch - GAP] = one
    return cv2.imencode(".png", np.vstack(bands))[1].tobytes()
