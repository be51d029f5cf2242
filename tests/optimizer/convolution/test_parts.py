"""The parts of convolutional training, each against an independent statement of what it should do."""

import cv2
import numpy as np
import pytest
import torch

from sparsight.optimizer.convolution.batches import Batch, Batches, Example, Images
from sparsight.optimizer.convolution.filters import live_blocks, narrowed, random_filters, with_classes
from sparsight.optimizer.convolution.loss import detection_loss
from sparsight.optimizer.convolution.network import Network, as_input
from sparsight.optimizer.convolution.pruning import Prices, Wiring
from sparsight.optimizer.convolution.quantising import as_filters, quantised
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.data.scenes import Scene, as_boxes
from sparsight.runtime.convolution import interpreter
from sparsight.runtime.media.images import read_image, sample_file
from sparsight.runtime.models.loading import load_model

STRIDES = 4, 8, 16, 32
PRICES = Prices({stride: 1000 / stride**2 for stride in STRIDES}, {stride: 2000 / stride**2 for stride in STRIDES})


def photograph_patches():
    image = cv2.resize(read_image(sample_file("astronaut.png")), (200, 168), interpolation=cv2.INTER_AREA)
    return interpreter.patches(interpreter.planes(image), 200, 168).transpose(1, 2, 0)[None].copy()


def outputs(filters, patches):
    network = Network(filters, torch.from_numpy(patches), trained=True).eval()
    with torch.no_grad():
        tensors = network(as_input(torch.from_numpy(patches)))
    return [tensors[tensor][0].numpy() for tensor in filters.outputs]


def small_filters(seed=0, classes=2):
    return random_filters(classes, (8, 16, 16, 24), (0, 1, 2, 1), 12, np.random.default_rng(seed))


def test_a_stored_model_read_back_as_floats_computes_what_its_integers_do_and_rounds_to_the_same():
    network, patches = load_model("face").network, photograph_patches()
    filters = as_filters(network)
    for integer in network, quantised(filters, patches):
        values = interpreter.tensors(integer, patches[0].transpose(2, 0, 1))
        for level, floats in zip(integer.levels, outputs(filters, patches), strict=True):
            logits = (values[level][4].astype(float) - 128) / 16
            assert np.abs(logits - floats[4].clip(-8, 8)).mean() < 0.12
    assert max(floats[4].max() for floats in outputs(filters, patches)) > 0  # the astronaut


def test_new_classes_keep_the_boxes_and_the_heads_of_known_names():
    filters, patches = small_filters(), photograph_patches()
    changed = with_classes(filters, [None, 1, None, None, 0], np.random.default_rng(1))
    for old, new in zip(outputs(filters, patches), outputs(changed, patches), strict=True):
        assert len(new) == 12
        np.testing.assert_allclose(new[[0, 1, 2, 3, 8, 5]], old[:6], atol=1e-4)


@pytest.mark.parametrize("whole_groups", [False, True])
@pytest.mark.parametrize("share", [0.7, 0.3, 0.16])
def test_pruning_reaches_its_target_and_narrowing_changes_nothing(share, whole_groups):
    filters, rng, patches = small_filters(), np.random.default_rng(2), photograph_patches()
    wiring = Wiring(filters, whole_groups)
    target = share * wiring.cost(PRICES)
    wiring.prune([rng.random(mask.shape, np.float32) ** 4 for mask in wiring.masks], PRICES, target, undershoot=True)
    assert 0.6 * target < wiring.cost(PRICES) <= target
    for layer, mask in zip(filters.layers, wiring.masks, strict=True):
        layer.weights[:] *= mask.repeat(4, 0).repeat(4, 1)
    narrow = narrowed(filters)
    for before, after in zip(outputs(filters, patches), outputs(narrow, patches), strict=True):
        np.testing.assert_allclose(before, after, atol=1e-4)
    assert Wiring(narrow).cost(PRICES) <= target
    assert all(live_blocks(layer.weights).all() for layer in narrow.layers) == whole_groups


def test_pruning_weighs_worth_against_price_and_regrowth_takes_the_most_promising():
    filters = small_filters()
    wiring = Wiring(filters)
    worths = [np.random.default_rng(0).random(mask.shape, np.float32) for mask in wiring.masks]
    full = wiring.cost(PRICES)
    wiring.prune(worths, PRICES, 0.6 * full)
    kept = dict(zip(filters.strides[1:], (mask.mean() for mask in wiring.masks), strict=True))
    assert wiring.masks[1].mean() < 0.8 < wiring.masks[6].mean(), kept
    promises = [np.zeros_like(worth) for worth in worths]
    block = tuple(np.argwhere(~wiring.masks[1])[0])
    promises[1][block] = 1
    live = sum(mask.sum() for mask in wiring.masks)
    wiring.regrow(promises, PRICES, full)
    assert wiring.masks[1][block] and sum(mask.sum() for mask in wiring.masks) == live + 1


def lit_scenes(count):
    """A white disc on black, at the place that its box gives."""
    for rng in map(np.random.default_rng, range(count)):
        image, (x, y), radius = np.zeros((300, 400, 3), np.uint8), rng.integers(60, 240, 2), int(rng.integers(20, 50))
        cv2.circle(image, (int(x), int(y)), radius, (255, 255, 255), -1)
        yield Scene(image, as_boxes([x - radius, y - radius, 2 * radius + 1, 2 * radius + 1]))


def batches(images, seed=0):
    examples = [Example(scene, (400, 300), 0.5) for scene in lit_scenes(12)]
    return Batches(examples, 1, images, Settings(roll=30), 192, 8 * 192**2, [seed])


def test_boxes_follow_their_objects_through_augmentation_and_patches_are_the_interpreters():
    source, checked = batches(Images(1 << 30)), 0
    for batch in map(source.__getitem__, range(4)):
        for canvas, patches in zip(batch.canvases, batch.patches, strict=True):
            luma, cb, cr = canvas.transpose(2, 0, 1).astype(int)
            expected = interpreter.patches([luma, cb[:, ::2], cr[:, ::2]], 192, 192).transpose(1, 2, 0)
            assert (patches[..., :16] == expected[..., :16]).all()
            assert np.abs(patches[..., 16:] - expected[..., 16:].astype(int)).mean() < 0.5
        for (x, y, width, height), image in zip(batch.boxes, batch.image, strict=True):
            luma = batch.canvases[image, ..., 0]
            bright = cv2.inRange(luma, int(luma[int(y), int(x)]) - 40, 255)
            _, labels, boxes, _ = cv2.connectedComponentsWithStats(bright)
            left, top, across, down, _ = boxes[labels[int(y), int(x)]]
            checked += np.allclose([left + across / 2, top + down / 2, across, down], [x, y, width, height], atol=2.5)
    assert checked >= 0.8 * sum(len(source[number].boxes) for number in range(4)) > 15


def test_a_batch_depends_on_its_seed_and_number_alone_and_images_stay_within_their_budget():
    images = Images(1_000_000)
    first = batches(images)
    in_order = [first[number].patches for number in range(3)]
    assert (batches(Images(1_000_000))[2].patches == in_order[2]).all()
    assert (batches(Images(1_000_000), seed=1)[2].patches != in_order[2]).any()
    assert 0 < sum(level.nbytes for levels in images._held.values() for level in levels) <= 1_000_000


def test_the_loss_lifts_an_objects_cells_lowers_the_background_and_leaves_ignore_regions_alone():
    levels = [torch.zeros(1, 8, 128 // stride, 128 // stride, requires_grad=True) for stride in (8, 16)]
    with torch.no_grad():
        for level in levels:
            level[:, 4:] = -4
    first, none = np.zeros(1, np.int64), np.empty(0, np.uint8)
    objects = np.array([[28, 28, 32, 32]], np.float32), np.array([1]), first
    batch = Batch(none, none, 2, *objects, np.array([[64, 64, 128, 128]], np.float32), np.array([0]), first)
    detection_loss(levels, (8, 16), batch)[0].backward()
    other, own = levels[0].grad[0, 4:6]
    assert own[3, 3] < 0 < other[3, 3] and (own[8:] > 0).all()
    assert (other[8:, 8:] == 0).all() and (other[:7] > 0).all()
    assert (levels[0].grad[0, :4, 8:] == 0).all() and (levels[0].grad[0, 6:] == 0).all()
