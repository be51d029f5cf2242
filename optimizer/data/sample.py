"""The quickstart's data: scenes of faces and coins, composed from the pictures that scikit-image ships."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, as_indices
from sparsight.runtime.detections import intersections
from sparsight.runtime.media.images import read_image, sample_file, to_colour
from sparsight.runtime.vectors.subset import U8

Item = TypeVar("Item")

TERMS = (
    "Faces from Labeled Faces in the Wild (Huang, Ramesh, Berg, Learned-Miller) and coins from the Brooklyn Museum, "
    "as shipped by scikit-image; a sample for trying the tools."
)
CLASSES = "face", "coin"
PHOTOGRAPHS = (
    *("brick.png", "cell.png", "chessboard_GRAY.png", "color.png", "horse.png", "retina.jpg", "chelsea.png"),
    *("clock_motion.png", "coffee.png", "grass.png", "gravel.png", "hubble_deep_field.jpg", "ihc.png", "logo.png"),
    *("moon.png", "motorcycle_left.png", "rocket.jpg", "text.png", "page.png", "phantom.png"),
)
FACES = 100
SCENE_SIZE = 320, 240
SCENES = {"train": 400, "val": 80}
HELD_OUT = 5  # every fifth face, coin and photograph is in validation scenes alone
OBJECT_SIDES = 32, 120
TRIES = 7  # to place an object in a scene
DECOYS = 0.3  # of what is pasted is a piece of another photograph, so that a seam says nothing
COIN_EDGE = 100  # Canny's upper threshold
LEAST_COIN = 30
ROUND = 0.12  # an outline that is more oblong than this has merged with a shadow


class Cutout(NamedTuple):
    pixels: U8  # BGR
    opacity: NDArray[np.float32]


def _oval(pixels: U8, softness: float, power: float) -> Cutout:
    x, y = (np.abs(np.linspace(-1, 1, side)) ** power for side in pixels.shape[1::-1])
    opacity = np.clip((1 - (x + y[:, None]) ** (1 / power)) / softness, 0, 1)
    return Cutout(to_colour(pixels), opacity.astype(np.float32))


def _face(pixels: U8) -> Cutout:
    return _oval(np.asarray(cv2.resize(pixels, (64, 80), interpolation=cv2.INTER_CUBIC)), 0.2, 3)


def _coin(pixels: U8) -> Cutout:
    return _oval(pixels, 0.05, 2)


def coins() -> list[Cutout]:
    image = read_image(sample_file("coins.png"))
    outlines = cv2.morphologyEx(cv2.Canny(image, COIN_EDGE, 2 * COIN_EDGE), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    boxes = map(cv2.boundingRect, cv2.findContours(outlines, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    return [
        _coin(image[y : y + h, x : x + w]) for x, y, w, h in boxes if min(w, h) > LEAST_COIN and abs(w - h) < ROUND * h
    ]


def paste(image: U8, cutout: Cutout, box: Sequence[int], tint: NDArray[np.float64]) -> None:
    x, y, width, height = box
    place = image[y : y + height, x : x + width]
    pixels, opacity = (cv2.resize(np.asarray(one, np.float32), (width, height)) for one in cutout)
    place[:] = np.clip(place + opacity[..., None] * (pixels * tint - place), 0, 255)


def _view(photograph: U8, size: tuple[int, int], rng: np.random.Generator) -> U8:
    centre = rng.uniform(0.3, 0.7, 2) * photograph.shape[1::-1]
    turn = np.array(cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), rng.uniform(0.5, 1.5)), np.float64)
    turn[:, 2] += np.divide(size, 2) - centre
    return np.asarray(cv2.warpAffine(photograph, turn, size, borderMode=cv2.BORDER_REFLECT))


def _scene(photographs: list[U8], cutouts: Sequence[list[Cutout]], split: str, number: int) -> Scene:
    rng = np.random.default_rng([number, split == "train"])
    image = _view(photographs[number % len(photographs)], SCENE_SIZE, rng)
    taken: list[list[int]] = []
    objects = []
    for kind in rng.integers(len(CLASSES), size=TRIES):
        cutout, is_decoy = cutouts[kind][rng.integers(len(cutouts[kind]))], rng.random() < DECOYS
        if is_decoy:
            other = photographs[rng.integers(len(photographs))]
            cutout = cutout._replace(pixels=_view(other, cutout.opacity.shape[::-1], rng))
        height = np.exp(rng.uniform(*np.log(OBJECT_SIDES)))
        size = np.rint(np.array(cutout.opacity.shape[::-1]) * height / len(cutout.opacity)).astype(int)
        box = [*rng.integers(SCENE_SIZE - size), *size]
        if not intersections(as_boxes(box), as_boxes(taken)).any():
            paste(image, cutout, box, rng.uniform(0.8, 1.2) * np.array([0.75, 0.9, 1.15]) ** rng.uniform(0, 1.2))
            taken.append(box)
            objects += [] if is_decoy else [(box, kind)]
    boxes, kinds = zip(*objects, strict=True) if objects else ((), ())
    return Scene(image, as_boxes(boxes), group=f"{split} {number}", split=split, class_id=as_indices(kinds))


def _share(items: list[Item], split: str) -> list[Item]:
    return [one for index, one in enumerate(items) if (index % HELD_OUT == 0) == (split == "val")]


def sample_scenes() -> Scenes:
    faces = list(map(_face, np.rint(255 * np.load(sample_file("lfw_subset.npy"))[:FACES]).astype(np.uint8)))
    photographs, scenes = [to_colour(read_image(sample_file(name))) for name in PHOTOGRAPHS], []
    for split, count in SCENES.items():
        backgrounds, cutouts = _share(photographs, split), [_share(faces, split), _share(coins(), split)]
        scenes += [_scene(backgrounds, cutouts, split, number) for number in range(count)]
    return Scenes(scenes, CLASSES, terms=TERMS, name="the sample")
