"""The integer kernels against the same steps in floating point, by other libraries."""

import cv2
import numpy as np
import pytest
from scipy import ndimage, stats
from support import portrait, random_regions

from sparsight.optimizer.windows.evolution.references import one_hidden_layer
from sparsight.runtime.windows.features import CarFeatures, FaceFeatures, IdentityFeatures

PLAIN = IdentityFeatures(local_contrast=False)  # the resized window, halved


@pytest.mark.parametrize("size", [(32, 32), (33, 70), (64, 64), (100, 45), (192, 150)])
def test_shrinking_is_area_averaging(size):
    region = portrait()[40 : 40 + size[1], 150 : 150 + size[0]]
    expected = cv2.resize(region.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA)
    assert np.abs(2.0 * PLAIN.of_image(region).reshape(32, 32) + 0.5 - expected).max() < 2.5


@pytest.mark.parametrize("size", [(1, 1), (5, 19), (31, 31)])
def test_enlarging_is_bilinear(size):
    region = portrait()[90 : 90 + size[1], 190 : 190 + size[0]]
    expected = cv2.resize(region.astype(np.float32), (32, 32), interpolation=cv2.INTER_LINEAR)
    assert np.abs(2.0 * PLAIN.of_image(region).reshape(32, 32) + 0.5 - expected).max() < 2.5


def test_a_huge_region_gives_nearly_the_features_of_a_small_copy():
    face = portrait()[72:168, 176:272]
    huge = cv2.resize(face, (3000, 2500), interpolation=cv2.INTER_CUBIC)
    assert np.corrcoef(FaceFeatures().of_image(face), FaceFeatures().of_image(huge))[0, 1] > 0.99


def test_face_features_are_ranks_after_a_least_squares_plane():
    window = cv2.resize(portrait()[72:168, 176:272], (20, 20), interpolation=cv2.INTER_AREA)
    basis = np.column_stack([np.ones(400), *np.indices((20, 20)).reshape(2, -1)])
    rest = window.ravel() - basis @ np.linalg.lstsq(basis, window.ravel().astype(float), rcond=None)[0]
    gaps = np.abs(FaceFeatures().of_image(window) - (stats.rankdata(rest) - 0.5) * 128 / 400)
    assert gaps.max() < 4 and gaps.mean() < 1


@pytest.mark.parametrize("level", [0, 77, 255])
def test_flat_regions_divide_by_nothing(level):
    flat = np.full((37, 23), level, np.uint8)
    assert set(FaceFeatures().of_image(flat)) == {63}
    assert set(IdentityFeatures().of_image(flat)) == {64}
    assert set(CarFeatures().of_image(flat)) == {0}


@pytest.mark.parametrize("orientations", [4, 8])
@pytest.mark.parametrize("size", [(65, 65), (100, 44), (301, 500)])
def test_car_features_follow_the_papers_formula(size, orientations):
    region = portrait()[: size[1], 130 : 130 + size[0]]
    dx, dy = (ndimage.sobel(region.astype(float), axis)[1:-1, 1:-1] / 4 for axis in (1, 0))
    energy, octants = np.hypot(dx, dy), np.rint(np.arctan2(dy, dx) / (np.pi / 4)).astype(int) % 8
    energy[energy <= 11] = 0
    masks = [octants % 4 == one if one < 4 else octants == one for one in range(orientations)]
    edges = [np.arange(7) * length // 7 for length in energy.shape]
    sums = np.stack([np.add.reduceat(np.add.reduceat(energy * mask, edges[0]), edges[1], axis=1) for mask in masks], 2)
    totals = sums[:, :, :4].sum(axis=2)
    strong = totals > 500
    found = CarFeatures(orientations=orientations).of_image(region).reshape(7, 7, -1)
    assert strong.sum() > 10 and np.abs(found[strong] - 127 * sums[strong] / totals[strong, None]).mean() < 1.5


def test_local_contrast_follows_its_definition():
    window = portrait()[90:122, 190:222]
    logs = np.pad(255 * np.log1p(window / 2) / np.log1p(127.5), 8, "edge")
    rest = logs - ndimage.uniform_filter(logs, 9)
    expected = 64 + np.clip(21 * rest / (ndimage.uniform_filter(np.abs(rest), 9) + 2), -63, 63)[8:-8, 8:-8]
    assert np.abs(IdentityFeatures().of_image(window) - expected.ravel()).mean() < 2


def test_slopes_are_differences_of_logarithms():
    window = portrait()[90:122, 190:222]
    logs = np.floor(np.interp(window + 2.0, 2 ** np.arange(1, 10), 32 * np.arange(9)))
    expected = 64 + np.clip(3 * np.diff(logs, axis=0, append=logs[-1:]), -63, 63)
    assert (IdentityFeatures(slopes=True).of_image(window) == expected.ravel()).all()


@pytest.mark.parametrize(
    "features", [FaceFeatures(), CarFeatures(orientations=8), IdentityFeatures(), IdentityFeatures(slopes=True)]
)
def test_features_have_seven_bits_and_depend_only_on_their_region(features):
    rng = np.random.default_rng(0)
    frame = rng.choice(np.array([0, 255], np.uint8), (260, 300))
    regions = random_regions(rng, frame.shape, 150)
    rows = features.extract(frame, regions)
    assert rows.max() <= 127
    assert all(
        (features.of_image(frame[y : y + h, x : x + w]) == row).all()
        for (x, y, w, h), row in zip(regions, rows, strict=True)
    )


def test_rows_of_cells_that_a_network_does_not_read_are_not_computed():
    reads = np.zeros((2, 7, 28), bool)
    reads[0, 1, 3], reads[1, 4] = True, True
    network, region = one_hidden_layer(reads.reshape(2, -1), 1, np.random.default_rng(0)), np.int32([[150, 50, 99, 99]])
    whole, partial = (CarFeatures().extract(portrait(), region, reader).reshape(7, 28) for reader in (None, network))
    assert whole.any(axis=1).all() and (partial == whole * reads.any(axis=(0, 2))[:, None]).all()
