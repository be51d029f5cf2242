"""The quickstart's data, from the pictures that scikit-image ships: 100 LFW faces, and photographs without faces."""

from typing import Any

import cv2
import numpy as np

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.splits import assign_parts
from sparsight.optimizer.windows.evolution.references import reference_network
from sparsight.optimizer.windows.training.rprop import Schedule, train
from sparsight.optimizer.windows.training.tiles import make_tiles
from sparsight.runtime.media.images import read_image, sample_file, to_grey
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.scorers import NumbaScorer
from sparsight.runtime.windows.sliding import window_grid

TERMS = (
    "Faces from Labeled Faces in the Wild (Huang, Ramesh, Berg, Learned-Miller), "
    "as shipped by scikit-image; a sample for trying the tools."
)
PHOTOGRAPHS = (
    "brick.png",
    "cell.png",
    "chessboard_GRAY.png",
    "color.png",
    "horse.png",
    "phantom.png",
    "retina.jpg",
    "chelsea.png",
    "clock_motion.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "logo.png",
    "moon.png",
    "motorcycle_left.png",
    "rocket.jpg",
    "text.png",
)
FACES, VARIANTS, MISPLACED = 100, 60, 12
SIDE = FaceFeatures.window
VIEWS, VIEW_SIDE = 80, 80
ZOOMS = 1.1, 1.3
SHARES = 0.7, 0.1, 0.1, 0.1  # 100 faces are so few that training gets most of them
MINING_ROUNDS, EASY, HARD = 3, 2400, 2000


def _variants(face: U8, rng: np.random.Generator) -> list[U8]:
    large = cv2.resize(face, (4 * SIDE, 4 * SIDE), interpolation=cv2.INTER_CUBIC)
    variants = []
    for number in range(VARIANTS):
        turn: Any = cv2.getRotationMatrix2D((2 * SIDE, 2 * SIDE), rng.uniform(-8, 8), rng.uniform(*ZOOMS))
        turn[:, 2] += rng.uniform(-3, 3, 2)
        moved = cv2.warpAffine(large, turn, large.shape, borderMode=cv2.BORDER_REPLICATE)
        variants.append(
            np.asarray(
                cv2.resize(moved[:, :: 1 - 2 * (number % 2)], (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8
            )
        )
    return variants


def _misplaced(face: U8, rng: np.random.Generator) -> list[U8]:
    """Parts of a face, and faces far off centre, as backgrounds: a scan meets them around every face."""
    windows = []
    for _ in range(MISPLACED):
        zoom, angle = rng.uniform(0.9, 2.2), rng.uniform(0, 2 * np.pi)
        offset = rng.uniform(0.25, 0.4) * SIDE * np.array([np.cos(angle), np.sin(angle)]) * zoom**0.5
        placing = np.column_stack([zoom * np.eye(2), SIDE / 2 - zoom * len(face) / 2 + offset])
        windows.append(
            np.asarray(cv2.warpAffine(face, placing, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE), np.uint8)
        )
    return windows


def _levels(photograph: U8, rng: np.random.Generator) -> list[U8]:
    """Small views at many angles and scales, half of them as negatives, since there are so few photographs."""
    levels = []
    for number in range(VIEWS):
        scale = np.exp(rng.uniform(np.log(0.12), np.log(1.2)))
        level = cv2.resize(photograph, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        centre = rng.uniform(0.25, 0.75, 2) * level.shape[::-1]
        turn: Any = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360), 1)
        turn[:, 2] += VIEW_SIDE / 2 - centre
        view = np.asarray(cv2.warpAffine(level, turn, (VIEW_SIDE, VIEW_SIDE), borderMode=cv2.BORDER_REFLECT), np.uint8)
        levels.append(255 - view if number % 2 else view)
    return levels


def sample_crops() -> Crops:
    """Faces and photographs are split first, so that no variant of one can reach another part.

    Most backgrounds are windows that a first network, trained on the training part, took for faces.
    """
    rng, features = np.random.default_rng(0), FaceFeatures()
    faces = np.rint(255 * np.load(sample_file("lfw_subset.npy"))[:FACES]).astype(np.uint8)
    kinds = np.repeat([1, 0], [FACES, len(PHOTOGRAPHS)])
    parts = assign_parts(kinds, np.arange(len(kinds)), SHARES, rng)
    samples = [(variant, 1, part) for face, part in zip(faces, parts, strict=False) for variant in _variants(face, rng)]
    samples += [(window, 0, part) for face, part in zip(faces, parts, strict=False) for window in _misplaced(face, rng)]
    pyramids = [_levels(to_grey(read_image(sample_file(name))), rng) for name in PHOTOGRAPHS]
    miner = None
    for mining_round in range(1 + MINING_ROUNDS):
        for levels, part in zip(pyramids, parts[FACES:], strict=True):
            grids = [window_grid(level.shape, SIDE)[mining_round::3].copy() for level in levels]
            scores: list[Any] = [
                miner.logits(level, grid)[:, 0] if miner else rng.random(len(grid))
                for level, grid in zip(levels, grids, strict=True)
            ]
            owners, places = np.repeat(np.arange(len(levels)), [len(grid) for grid in grids]), np.concatenate(grids)
            for index in np.argsort(-np.concatenate(scores))[: (HARD if miner else EASY) // len(PHOTOGRAPHS)]:
                x, y = places[index, :2]
                samples.append((levels[owners[index]][y : y + SIDE, x : x + SIDE], 0, part))
        images, labels, own_parts = (np.array(column) for column in zip(*samples, strict=True))
        if mining_round < MINING_ROUNDS:
            tiles = make_tiles(
                np.array([features.of_image(image) for image in images[own_parts == 0]]),
                labels[own_parts == 0],
                features.zero,
                1,
            )
            network = train(reference_network(features, 1, rng), tiles, tiles, Schedule(40)).network
            miner = NumbaScorer(
                ClassifierModel(
                    network, ClassifierCard(features=features, labels=("", ""), ranges=((0, 1),) * network.units)
                )
            )
    return Crops.from_arrays(images, np.where(labels, "face", "background"), parts=own_parts)
