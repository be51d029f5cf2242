import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import msgspec
import numpy as np
import pytest
from scipy import ndimage
from support import SHARED, moving_portrait, needs, needs_shared, portrait

import sparsight
from sparsight import Detector, SparsightError, Tracker, load_model
from sparsight.runtime.backends.compiled import network_scores
from sparsight.runtime.backends.scanners import NumbaScanner
from sparsight.runtime.detections import Detections, ious
from sparsight.runtime.windows.kernels.detect import pyramid_view
from sparsight.runtime.windows.scanning import (
    Limits,
    as_frame,
    best_hits,
    grouped,
    make_pyramid,
    make_workspace,
    view_map,
)

FACE = np.array([[180.0, 78, 88, 88]])
MODELS = ["face", "face-tiny", "car"]


def lenient(name, amount=1500, **changes):
    """Passes many windows, so that every part of a scan is busy."""
    model = load_model(name)
    stages = tuple(msgspec.structs.replace(stage, threshold=stage.threshold - amount) for stage in model.card.stages)
    return model.with_card(stages=stages, **{"least_capacity": 100_000} | changes)


def same(first, second):
    return np.array_equal(first.xywh, second.xywh) and np.array_equal(first.score, second.score)


@pytest.mark.parametrize("name", ["face", "face-tiny"])
def test_the_face_is_found_alone(name):
    found = Detector.load(name).detect(cv2.cvtColor(portrait(), cv2.COLOR_GRAY2BGR))
    assert len(found) == 1 and ious(found.xywh, FACE) > 0.6 and 0.5 <= found.score[0] <= 1


def test_the_contrast_map_follows_its_definition():
    image, geometry = portrait()[:200, 100:340].copy(), load_model("face").card.geometry
    found = view_map(
        geometry, image, np.array([0, 0, 512, 512, 120, 100], np.int32), make_workspace(geometry, None, 240, 200, 256)
    )
    small = cv2.resize(image.astype(float), (120, 100), interpolation=cv2.INTER_AREA)
    rest = small - ndimage.uniform_filter(small, 9)
    expected = 64 + np.clip(21 * rest / (ndimage.uniform_filter(np.abs(rest), 9) + 2), -63, 63)
    assert np.abs(found - expected)[8:-8, 8:-8].mean() < 1.5


@pytest.mark.parametrize("name", MODELS)
def test_the_streaming_scan_equals_judging_each_window_of_the_whole_map(name):
    model, image = lenient(name), portrait()[30:210, 120:350].copy()
    geometry, limits, view, expected = model.card.geometry, Limits(model.card.min_size), np.empty(6, np.int32), []
    for number in range(200):
        if pyramid_view(view, model.cascade, make_pyramid(model, limits), as_frame(image), number) != 1:
            continue
        whole = view_map(geometry, image, view, make_workspace(geometry, None, 230, 180, 32))
        windows = np.lib.stride_tricks.sliding_window_view(whole, geometry.shape)[:: geometry.planes, :: geometry.depth]
        alive, scores = np.ones(windows.shape[:2], bool), np.zeros(windows.shape[:2], int)
        ys, xs = np.indices(alive.shape)
        for stage, tables in zip(model.card.stages, model.tables, strict=True):
            own = network_scores(tables, windows.reshape(alive.size, -1).copy(), geometry.zero)[:, 0].reshape(
                alive.shape
            )
            scores = (own + (scores * stage.carry >> 4))[ys - ys % stage.stride, xs - xs % stage.stride]
            alive &= scores >= stage.threshold
        expected += np.minimum(scores - stage.threshold + 1, 8191)[
            alive & (ys % stage.stride == 0) & (xs % stage.stride == 0)
        ].tolist()
    assert len(expected) > 30 and sorted(NumbaScanner(model).hits(image, limits).boxes[:, 0]) == sorted(expected)


@needs("cc")
@pytest.mark.parametrize("name", MODELS)
def test_every_back_end_and_thread_count_gives_the_same_boxes(name):
    model, image = lenient(name, 1200), np.tile(portrait()[:330, 100:403], (2, 1))
    regions = [
        [80, 78, 88, 88],
        [-20, -20, 60, 50],
        [290, 600, 90, 90],
        [5000, 0, 9, 9],
        [3, 3, 1, 1],
        [0, 0, 303, 660],
    ]
    options = {"threshold": 0, "min_size": 30, "max_size": 200, "band": (0.1, 0.7)}
    expected = Detector(model).detect(image, **options)
    assert len(expected) > 3
    for backend, threads in ("numba", 2), ("numba", 5), ("c", 1), ("c", 2), ("onnx", 1):
        detector = Detector(model, backend, threads)
        assert same(detector.detect(image, **options), expected), (backend, threads)
        assert same(detector.refine(image, regions), Detector(model).refine(image, regions)), backend


@pytest.mark.parametrize("features", ["+avx2,+fma,+avx,+sse4.2,+ssse3", "+sse2"])
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 features")
def test_other_cpus_give_the_same_boxes(features):
    """Compiled for a plainer CPU, with every index checked."""
    script = (
        "import sparsight, sys; from sparsight.runtime.media.images import *; image "
        "= read_image(sample_file('astronaut.png'))[:251, :333]\n"
    )
    script += "for name in 'face', 'car': print(sparsight.Detector.load(name).detect(image, 0).rows())"
    outputs = [
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | changes, capture_output=True, text=True, check=True
        ).stdout
        for changes in ({}, {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features})
    ]
    assert outputs[0] == outputs[1] and "[[" in outputs[0]


@pytest.mark.parametrize("name", MODELS)
def test_odd_frames_give_a_right_or_empty_result(name):
    detector, image = Detector.load(name), portrait()
    for shape in (0, 0), (1, 1), (1, 900), (900, 2), (12, 12), (481, 643):
        assert detector.detect(np.full(shape, 9, np.uint8)).xywh.shape == (0, 4)
    spread = np.zeros((512, 1024, 2), np.uint8)
    spread[:, ::2, 1] = image
    image.flags.writeable = False
    for odd in spread[:, ::2, 1], np.asfortranarray(image), image[:, :, None], image.astype(np.uint16) << 8:
        assert same(detector.detect(odd, 0), detector.detect(image, 0))


def test_sizes_masks_and_bands_limit_the_search():
    detector, image = Detector.load("face"), portrait()
    mask = np.zeros(image.shape, bool)
    mask[:, :300] = True
    limits = [{"min_size": 60, "max_size": 120}, {"mask": mask}, {"band": (0.2, 0.25)}]
    assert [len(detector.detect(image, **one)) for one in limits] == [1, 1, 1]
    limits = [{"min_size": 150}, {"max_size": 45}, {"mask": ~mask}, {"band": (0.7, 0.8)}]
    assert [len(detector.detect(image, **one)) for one in limits] == [0, 0, 0, 0]
    assert len(detector.detect(cv2.resize(image, (84, 84), interpolation=cv2.INTER_AREA), min_size=12)) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 2},
        {"min_size": 1},
        {"min_size": 50, "max_size": 40},
        {"band": (0.6, 0.5)},
        {"mask": np.ones((2, 2))},
    ],
)
def test_wrong_arguments_are_named(options):
    with pytest.raises(SparsightError):
        Detector.load("face").detect(portrait(), **options)


def test_given_regions_are_scored():
    scores = Detector.load("face").score(
        portrait(), [FACE[0], FACE[0] + [6, -5, 8, 8], [300, 300, 90, 90], [900, 0, 50, 50]]
    )
    assert scores[:2].min() > 0.5 and scores[2:].tolist() == [0, 0]


def test_a_full_buffer_keeps_the_best_and_says_so():
    image, limits = portrait()[:128, 150:278].copy(), Limits(20)
    every = NumbaScanner(lenient("face", 2000)).hits(image, limits)
    kept = NumbaScanner(small := lenient("face", 2000, least_capacity=70)).hits(image, limits)
    assert kept.overflowed and not every.overflowed and Detector(small).detect(image).truncated
    assert sorted(kept.boxes.tolist()) == sorted(every.boxes.tolist())[-70:] == best_hits(every.boxes, 70).tolist()


def test_grouping_sums_votes_and_swallows():
    hits = np.array(
        [[64, 100, 100, 40, 40], [32, 105, 100, 40, 40], [50, 110, 110, 10, 10], [9, 0, 0, 40, 40]], np.int32
    )
    for order in [0, 1, 2, 3], [3, 2, 1, 0]:
        assert grouped(hits[order], 6, 8).tolist() == [[96, 102, 100, 40, 40], [9, 0, 0, 40, 40]]


def test_threads_can_share_a_detector():
    detector, images = Detector.load("face"), [portrait()[: 200 + 10 * number] for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(same, pool.map(detector.detect, images), map(detector.detect, images)))


@pytest.mark.parametrize("every", [1, 4])
def test_a_track_is_confirmed_keeps_its_id_and_ends(every):
    frames, tracker = moving_portrait(40), Tracker(Detector.load("face"), every=every)
    frames[20] = np.zeros_like(frames[20])
    ids = [tracker.update(frame).track.tolist() for frame in frames + [frames[20]] * 5]
    assert ids == [[]] * 2 + [[1]] * 41 + [[]] * 2


def test_a_weak_box_on_a_sure_object_starts_no_track():
    boxes = np.array([[0.0, 0, 100, 60], [70, 20, 50, 40], [90, 0, 100, 60]])
    detector = SimpleNamespace(threshold=0.5, detect=lambda *_: Detections(boxes, np.array([0.95, 0.6, 0.6])))
    tracker = Tracker(detector)
    assert [tracker.update(portrait()).xywh.tolist() for _ in range(3)][-1] == boxes[[0, 2]].tolist()


@needs_shared
def test_the_bundled_face_models_hold_their_published_accuracy():
    for name, least in ("face", 0.93), ("face-tiny", 0.8):
        results = sparsight.evaluate(name, SHARED / "faces/cmu_mit", rule="centre")
        assert results["recall_at_false_detections"]["10"] >= least


@needs_shared
def test_the_bundled_car_model_holds_its_published_accuracy():
    assert sparsight.evaluate("car", SHARED / "cars/kitti_frames", object_class="car")["ap"] > 0.55
