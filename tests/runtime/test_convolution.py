"""The interpreter against independent oracles, and the kernels against the interpreter."""

import dataclasses
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from random_networks import camera_frame, odd_network, random_card, random_network, random_picture
from scipy import signal

from sparsight import Detector, SparsightError, load_model
from sparsight.runtime.backends.base import Query
from sparsight.runtime.convolution import interpreter, memory, scanner
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import ConvNetwork, Layer
from sparsight.runtime.convolution.program import live_groups
from sparsight.runtime.detections import ious
from sparsight.runtime.frames import as_frame


@pytest.fixture(scope="module")
def model():
    network = random_network(widths=(8, 16, 24, 32), lateral=16, classes=2, logit=-70)
    return ConvolutionModel(network, random_card(2))


def same(found, rows):
    expected = scanner.detections(rows)
    return all(np.array_equal(getattr(found, name), getattr(expected, name)) for name in ("xywh", "score", "class_id"))


def test_layers_are_what_scipy_computes():
    network = odd_network(3)
    tensors = interpreter.tensors(network, np.random.default_rng(0).integers(0, 256, (24, 11, 14), dtype=np.uint8))
    for layer, found in zip(network.layers, tensors[1:], strict=True):
        source = tensors[layer.source].astype(np.int64)
        for channel, filters in enumerate(layer.dense()):
            sums = sum(signal.correlate2d(plane, taps, "same") for plane, taps in zip(source, filters, strict=True))
            expected = (sums[:: layer.stride, :: layer.stride] + layer.biases[channel]) // 2 ** int(
                layer.shifts[channel]
            )
            if layer.added is not None:
                y, x = (
                    np.indices(expected.shape)
                    * network.strides[layer.source]
                    * layer.stride
                    // network.strides[layer.added]
                )
                expected += tensors[layer.added][channel, y, x]
            assert np.array_equal(found[channel], expected.clip(0, 255))


@pytest.mark.parametrize(
    ("size", "method"), [((96, 72), cv2.INTER_AREA), ((68, 52), cv2.INTER_AREA), ((400, 300), cv2.INTER_LINEAR)]
)
def test_patches_are_what_opencv_converts_and_scales(size, method):
    picture = random_picture(0, 200, 150)
    patches = interpreter.patches(interpreter.planes(picture), *size).astype(int)
    luma, cr, cb = cv2.split(cv2.cvtColor(picture, cv2.COLOR_BGR2YCrCb))
    assert np.abs(patches[9] - cv2.resize(luma, size, interpolation=method)[2::4, 1::4]).max() <= 2
    for channel, plane in (18, cb), (22, cr):
        scaled = cv2.resize(plane[:, ::2], (size[0] // 2, size[1]), interpolation=method)
        assert np.abs(patches[channel] - scaled[2::4, ::2]).max() <= 2


def test_a_cell_decodes_as_the_formula_says():
    level = np.zeros((8, 4, 5), np.uint8)
    level[:6, 2, 3] = np.add([8, -16, -32, -7, 5, 24], 128)
    found = scanner.detections(interpreter.candidates(level, 16, 2, interpreter.Pass(80, 64, 0, 64), (160, 128)))
    sides = 2 * 16 * 2 ** (np.array([-32, -7]) / 32 + 2)
    assert found.xywh[0] == pytest.approx([*2 * 16 * np.array([3.75, 2]) - sides / 2, *sides], abs=0.25)
    assert found.score == pytest.approx([1 / (1 + np.exp(-1.5))]) and found.class_id.tolist() == [1]


def test_suppression_keeps_what_opencv_keeps():
    rng = np.random.default_rng(0)
    corners, sides = rng.integers(0, 2000, (200, 2)), rng.integers(200, 900, (200, 2))
    rows = np.column_stack([np.arange(200) - 72, np.arange(200) % 2, corners, corners + sides])
    kept = cv2.dnn.NMSBoxesBatched(np.hstack([corners, sides]), rows[:, 0] + 100.0, rows[:, 1], 0, 0.25)
    assert interpreter.suppressed(rows, 0.25)[:, 0].tolist() == rows[kept, 0].tolist() and len(kept) < 120


def random_job(seed):
    """A model of any wiring, a frame of any size and format, and any query."""
    rng = np.random.default_rng(seed)
    classes = int(rng.choice([1, 3, 6]))
    scaling = (
        {"fit": int(rng.integers(16, 200))}
        if seed % 5 == 0
        else {"scale": float(rng.choice([1, 1, 0.5, 0.3, 0.12, 1.7]))}
    )
    card = random_card(
        classes, smallest=4, largest=int(rng.choice([24, 400])), overlap=rng.uniform(0.1, 0.95), **scaling
    )
    width, height = (int(rng.integers(1, rng.choice([12, 260], p=[0.15, 0.85]))) for _ in range(2))
    formats = ConvolutionModel.formats
    pixels, planes = camera_frame(random_picture(seed, width, height), formats[seed % len(formats)])
    frame = as_frame(pixels, formats[seed % len(formats)], formats)
    top = int(rng.integers(0, frame.height + 1))
    limits = {
        "min_size": int(rng.integers(0, 30)),
        "max_size": int(rng.integers(30, 200)),
        "band": (top, min(top + 5, frame.height)),
    }
    query = Query(
        tuple(rng.choice([0, 0, 0.02, 0.1], classes)), **{key: one for key, one in limits.items() if rng.random() < 0.3}
    )
    return ConvolutionModel(odd_network(seed, classes), card), frame, planes, query


@pytest.mark.parametrize("way", ["quickest", "smallest", "threads"])
def test_the_kernels_give_the_interpreters_bits(way, monkeypatch):
    monkeypatch.setattr(scanner, "_SHARED_FROM", 0)
    if way == "smallest":
        monkeypatch.setattr(scanner, "lay_out", lambda *given: memory.lay_out(*given[:3], "smallest"))
    boxes = 0
    for seed in range(44):
        model, frame, planes, query = random_job(seed)
        limits = {"min_size": query.min_size, "max_size": query.max_size, "band": query.band}
        expected = interpreter.detect(model.network, model.card, planes, query.thresholds, **limits)
        running = scanner.KernelScanner(model, 3 if way == "threads" else 1)
        running.detect(frame._replace(pixels=~frame.pixels), query._replace(timed=True))  # leaves its memory dirty
        for _ in range(1 if way == "smallest" else 2):
            assert same(running.detect(frame, query), expected), seed
        boxes += len(expected)
    assert boxes > 1000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize("features", ["+avx2,+fma,+avx,+sse4.2,+ssse3", "+sse2"])
def test_plainer_cpus_give_the_same_bits(features):
    chosen = f"{__file__}::test_the_kernels_give_the_interpreters_bits[quickest]"
    changes = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", chosen]
    subprocess.run(command, env=os.environ | changes, cwd=Path(__file__).parents[2], check=True)


def test_a_threshold_only_filters_the_candidates(model):
    detector, picture = Detector(model), random_picture(1, 300, 200)
    every, some = detector.detect(picture, 0), detector.detect(picture, 0.1)
    assert 0 < len(some) < len(every) and np.array_equal(some.xywh, every[every.score >= 0.1].xywh)


def test_a_band_and_a_larger_least_size_leave_work_out(model):
    detector, picture = Detector(model, timed=True), random_picture(1, 640, 480)

    def cells(**options):
        steps = detector.detect(picture, **options).steps
        assert sum(step.share for step in steps) == pytest.approx(1)
        return next(step.judged for step in steps if step.name == "stride 8")

    assert cells() == 80 * 60 and cells(min_size=40) == 40 * 30 and cells(band=(0.45, 0.55)) < 0.6 * 80 * 60


def test_refining_finds_a_box_near_each_region(model):
    detector, picture = Detector(model), random_picture(2, 200, 160)
    regions = np.array([[40, 30, 30, 30], [151, 121, 60, 60], [0, 0, 1, 1], [500, 0, 9, 9]], float)
    found = detector.refine(picture, regions)
    assert (found.score[:2] > 0).all() and not found.score[2:].any() and np.array_equal(found.xywh[2:], regions[2:])
    assert (np.diag(ious(found.xywh[:2], np.array([regions[0], [151, 121, 49, 39]]))) > 0.29).all()


def test_callers_threads_may_share_a_detector(model):
    detector, pictures = Detector(model), [random_picture(seed, 120 + seed, 90) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda picture: detector.detect(picture, 0).rows(), pictures * 5))
    assert found == [detector.detect(picture, 0).rows() for picture in pictures] * 5


def test_groups_that_no_box_depends_on_are_left_out():
    weights = np.zeros((8, 12, 1, 1))
    weights[:, 4:8] = 1
    stem = np.zeros((12, 24, 1, 1))
    stem[:4, 16:], stem[4:, :4] = 1, 1
    layers = [
        Layer.from_dense(source=n, weights=one, biases=[0] * len(one), shifts=[0] * len(one))
        for n, one in enumerate([stem, weights])
    ]
    live = live_groups(ConvNetwork(layers, (2,)), classes=1)
    assert [groups.tolist() for groups in live[:2]] == [[True] * 4 + [False] * 2, [False, True, False]]


def test_a_saved_model_is_the_same_and_smaller_than_its_weights_and_indices(model, tmp_path):
    model.save(tmp_path / "saved.sparsight")
    assert load_model(tmp_path / "saved.sparsight").digest == model.digest
    assert (tmp_path / "saved.sparsight").stat().st_size < 1.25 * model.network.connections + 3000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layer: {"taps": layer.taps + layer.dense_taps}, "outside"),
        (lambda layer: {"taps": layer.taps * 0}, "out of order"),
        (lambda layer: {"weights": layer.weights * 0 + 64}, "-64 to 63"),
        (lambda layer: {"weights": layer.weights + 0.5}, "do not fit"),
        (lambda layer: {"counts": layer.counts + 1}, "differ in length"),
        (lambda layer: {"biases": layer.biases * 0 - 2**30}, "overflow"),
        (lambda layer: {"shifts": layer.shifts * 0 + 21}, "shifts"),
        (lambda layer: {"kernel": 2}, "kernel"),
        (lambda layer: {"source": 5}, "no earlier layer"),
        (lambda layer: {"source": 0}, "channels"),
        (lambda layer: {"added": -2}, "no earlier layer"),
        (lambda layer: {"added": 1}, "another shape"),
    ],
)
def test_a_wrong_layer_is_refused(model, change, message):
    layers = list(model.network.layers)
    with pytest.raises(SparsightError, match=message):
        layers[2] = dataclasses.replace(layers[2], **change(layers[2]))
        ConvNetwork(layers, model.network.levels)


@pytest.mark.parametrize(
    "entries",
    [{"thresholds": (0.5,)}, {"classes": tuple("abcde"), "thresholds": (0,) * 5}, {"scale": 0}, {"smallest": 500}],
)
def test_a_card_that_does_not_fit_is_refused(model, entries):
    with pytest.raises(SparsightError):
        model.with_card(**entries)
