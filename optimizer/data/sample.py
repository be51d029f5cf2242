"""The quickstart's data, from the pictures that scikit-image ships: 100 LFW faces, and photographs without faces."""

import cv2
import numpy as np

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.splits import SHARES, assign_parts
from sparsight.optimizer.search.references import reference_network
from sparsight.optimizer.training.rprop import Schedule, train
from sparsight.optimizer.training.tiles import make_tiles
from sparsight.runtime.backends.compiled import NumbaBackend
from sparsight.runtime.backends.sliding import window_grid
from sparsight.runtime.features import FaceFeatures
from sparsight.runtime.images import read_image, sample_file, to_grey
from sparsight.runtime.kernels.subset import U8
from sparsight.runtime.model import Card, Model

TERMS = "Faces from Labeled Faces in the Wild (Huang, Ramesh, Berg, Learned-Miller), as shipped by scikit-image; a sample for trying the tools."
PHOTOGRAPHS = (
    "brick.png",
    "cell.png",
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
    "page.png",
    "rocket.jpg",
    "text.png",
)
FACES, VARIANTS = 100, 36
SIDE = FaceFeatures.window
MINING_ROUNDS, EASY, HARD = 2, 1400, 1100


def _variants(face: U8, rng: np.random.Generator) -> list[U8]:
    large = cv2.resize(face, (4 * SIDE, 4 * SIDE), interpolation=cv2.INTER_CUBIC)
    variants = []
    for number in range(VARIANTS):
        turn = cv2.getRotationMatrix2D((2 * SIDE, 2 * SIDE), rng.uniform(-10, 10), rng.uniform(1, 1.22))
        turn[:, 2] += rng.uniform(-3.5, 3.5, 2)
        moved = cv2.warpAffine(large, turn, large.shape, borderMode=cv2.BORDER_REPLICATE)
        variants.append(
            np.asarray(cv2.resize(moved[:, :: 1 - 2 * (number % 2)], (SIDE, SIDE), interpolation=cv2.INTER_AREA))
        )
    return variants


def _levels(photograph: U8) -> list[U8]:
    turned = [np.rot90(photograph, turns) for turns in (0, 1, 2)]
    return [
        np.asarray(cv2.resize(one, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
        for one in turned
        for scale in (0.4, 0.27, 0.18, 0.12)
    ]


def sample_crops() -> Crops:
    """Faces and photographs are split first, so that no variant of one can reach another part.

    Most backgrounds are windows that a first network, trained on the training part, took for faces.
    """
    rng, features = np.random.default_rng(0), FaceFeatures()
    faces = np.rint(255 * np.load(sample_file("lfw_subset.npy"))[:FACES]).astype(np.uint8)
    kinds = np.repeat([1, 0], [FACES, len(PHOTOGRAPHS)])
    parts = assign_parts(kinds, np.arange(len(kinds)), SHARES, rng)
    samples = [(variant, 1, part) for face, part in zip(faces, parts, strict=False) for variant in _variants(face, rng)]
    pyramids = [_levels(to_grey(read_image(sample_file(name)))) for name in PHOTOGRAPHS]
    miner = None
    for mining_round in range(1 + MINING_ROUNDS):
        for levels, part in zip(pyramids, parts[FACES:], strict=True):
            grids = [window_grid(level.shape, SIDE)[mining_round::3].copy() for level in levels]
            scores = [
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
            miner = NumbaBackend(
                Model(network, Card(features=features, labels=("", ""), ranges=((0, 1),) * network.units))
            )
    return Crops.from_arrays(images, np.where(labels, "face", "background"), parts=own_parts)
