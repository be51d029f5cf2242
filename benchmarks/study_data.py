"""Builds the study's two data sets, split by group, half of each part positive.

Usage: python benchmarks/study_data.py DATA_FOLDER OUT_FOLDER
DATA_FOLDER holds faces/faces48.npz, faces/nonfaces/ and cars/vehicle_crops.npz; `docs/study.md` names their sources.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np

from sparsight.optimizer.data.splits import assign_parts
from sparsight.optimizer.windows.evolution.references import reference_network
from sparsight.optimizer.windows.training.rprop import Schedule, train
from sparsight.optimizer.windows.training.tiles import make_tiles
from sparsight.runtime.media.images import images_in, read_image, to_grey
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.scorers import NumbaScorer

FACE_SIZES, CAR_SIZES = (3000, 1400, 2000, 2200), (2500, 2500, 2500, 2500)
KITTI = 4  # the source whose crops are in no order of time, so that their groups do not keep a car in one part
TWIN = 0.95  # the correlation, at 16x16, above which two crops show the same thing
CANDIDATES, HARDEST = 3000, 10  # windows tried and kept in each photograph


def random_regions(image, count, rng):
    sides = np.geomspace(32, min(*image.shape, 128), count).astype(int)
    corners = (rng.random((count, 2)) * (image.shape[::-1] - sides[:, None] + 1)).astype(int)
    return np.column_stack([corners, sides, sides]).astype(np.int32)


def hard_negatives(faces, photos, rng):
    """The windows that a first network finds most like faces.

    Its own faces and photographs are left out of the study.
    """
    features = FaceFeatures()
    easy = [features.extract(photo, random_regions(photo, 40, rng)) for photo in photos[::8]]
    rows = np.concatenate([[features.of_image(face) for face in faces], *easy])
    tiles = make_tiles(rows, np.arange(len(rows)) < len(faces), features.zero, 1)
    network = train(reference_network(features, 1, rng), tiles, tiles, Schedule()).network
    miner = NumbaScorer(
        ClassifierModel(network, ClassifierCard(features=features, labels=("0", "1"), ranges=((0, 1),) * network.units))
    )
    for number, photo in enumerate(photos):
        if number % 8:
            regions = random_regions(photo, CANDIDATES, rng)
            for x, y, side, _ in regions[np.argsort(-miner.logits(photo, regions)[:, 0])[:HARDEST]]:
                yield cv2.resize(photo[y : y + side, x : x + side], (32, 32), interpolation=cv2.INTER_AREA), number


def without_twins(images, parts):
    """A mask of the images that have no near twin, mirrored or not, in an earlier part."""
    small = np.array([cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA) for image in images], np.float32)
    small -= small.mean(axis=(1, 2), keepdims=True)
    small /= np.maximum(np.linalg.norm(small, axis=(1, 2), keepdims=True), 1e-6)
    kept = np.ones(len(images), bool)
    for part in range(1, parts.max() + 1):
        earlier = np.concatenate([small[parts < part], small[parts < part, :, ::-1]]).reshape(-1, 256)
        kept[parts == part] = (small[parts == part].reshape(-1, 256) @ earlier.T).max(axis=1) <= TWIN
    return kept


def save_split(path, images, labels, groups, sizes, rng, from_video=False):
    """A class that is short of images is filled with mirror images, inside the same part."""
    groups = np.unique(groups, return_inverse=True)[1]
    parts = assign_parts(labels, groups, tuple(np.divide(sizes, sum(sizes))), rng)
    if from_video:
        parts = np.where(without_twins(images, parts), parts, -1)
    chosen = []
    for part, size in enumerate(sizes):
        for label in 0, 1:
            own = rng.permutation(images[(parts == part) & (labels == label)])
            chosen += [(image, label, part) for image in np.concatenate([own, own[:, :, ::-1]])[: size // 2]]
    assert len(chosen) == sum(sizes)
    np.savez(path, **dict(zip(("images", "labels", "parts"), map(np.array, zip(*chosen, strict=True)), strict=True)))


def main(data, out):
    rng = np.random.default_rng(0)
    out.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("paper_study.toml"), out)

    source = np.load(data / "faces/faces48.npz")
    faces, groups = source["x"][:, 8:40, 8:40], source["group"]
    photos = [to_grey(read_image(path)) for path in images_in(data / "faces/nonfaces")]
    mining = groups % 4 == 0
    negatives, owners = zip(
        *hard_negatives(faces[mining], [one for one in photos if min(one.shape) >= 64], rng), strict=True
    )
    labels = np.repeat([1, 0], [(~mining).sum(), len(negatives)])
    images = np.concatenate([faces[~mining], negatives])
    save_split(
        out / "faces.npz", images, labels, np.concatenate([groups[~mining], -1 - np.array(owners)]), FACE_SIZES, rng
    )

    source = np.load(data / "cars/vehicle_crops.npz")
    kept = (source["duplicate"] == 0) & (source["source"] != KITTI)
    save_split(
        out / "cars.npz",
        source["images"][kept],
        source["label"][kept].astype(int),
        source["group"][kept],
        CAR_SIZES,
        rng,
        from_video=True,
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
