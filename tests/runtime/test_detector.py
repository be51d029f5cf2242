import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from scipy import ndimage
from support import SHARED, TINY, crowd, lowered, needs, needs_shared, portrait

import sparsight
from sparsight import Detector, SparsightError, load_model
from sparsight.export.c.generate import generate_c, load_c
from sparsight.runtime.detections import ious
from sparsight.runtime.files import cache_folder
from sparsight.runtime.frames import LAYOUTS, as_frame
from sparsight.runtime.media.images import read_image, sample_file
from sparsight.runtime.windows.kernels.detect import pyramid_view
from sparsight.runtime.windows.scanners import LibraryScanner, NumbaScanner
from sparsight.runtime.windows.scanning import (
    Limits,
    best_hits,
    grey_frame,
    grouped,
    make_pyramid,
    make_workspace,
    view_map,
)
from sparsight.runtime.windows.scorers import network_scores

FACE = np.array([[180.0, 78, 88, 88]])
MODELS = ["face-cascade", TINY, "car-cascade"]


def same(first, second):
    return np.array_equal(first.xywh, second.xywh) and np.array_equal(first.score, second.score)


@pytest.mark.parametrize("name", ["face-cascade", TINY])
def test_the_face_is_found_alone(name):
    found = Detector.load(name).detect(cv2.cvtColor(portrait(), cv2.COLOR_GRAY2BGR))
    assert len(found) == 1 and ious(found.xywh, FACE) > 0.6 and 0.5 <= found.score[0] <= 1


def test_the_contrast_map_follows_its_definition():
    image, geometry = portrait()[:200, 100:340].copy(), load_model("face-cascade").card.geometry
    found = view_map(
        geometry, image, np.array([0, 0, 512, 512, 120, 100], np.int32), make_workspace(geometry, None, 240, 256)
    )
    small = cv2.resize(image.astype(float), (120, 100), interpolation=cv2.INTER_AREA)
    rest = small - ndimage.uniform_filter(small, 9)
    expected = 64 + np.clip(21 * rest / (ndimage.uniform_filter(np.abs(rest), 9) + 2), -63, 63)
    assert np.abs(found - expected)[8:-8, 8:-8].mean() < 1.5


@pytest.mark.parametrize("name", MODELS)
def test_the_streaming_scan_equals_judging_each_window_of_the_whole_map(name):
    model, image = lowered(name), portrait()[30:210, 120:350].copy()
    geometry, limits, view, expected = model.card.geometry, Limits(model.card.min_size), np.empty(6, np.int32), []
    for number in range(200):
        if pyramid_view(view, model.cascade, make_pyramid(model, limits), grey_frame(image), number) != 1:
            continue
        whole = view_map(geometry, image, view, make_workspace(geometry, None, 230, 32))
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
    model, image = lowered(name, 1200), np.tile(portrait()[:330, 100:403], (2, 1))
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
    """Compiled for a plainer CPU. On the plainest every index is checked, which numba's cache does not tell apart."""
    script = (
        "import sparsight; from sparsight.runtime.media.images import *\n"
        "image = read_image(sample_file('astronaut.png'))[:251, :333]\n"
        "for name in 'face-cascade', 'car-cascade': print(sparsight.Detector.load(name).detect(image, 0).rows())\n"
    )
    plainer = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    if features == "+sse2":
        plainer |= {"NUMBA_BOUNDSCHECK": "1", "SPARSIGHT_CACHE": str(cache_folder() / "bounds-checked")}

    def python(code, changes):
        return subprocess.run([sys.executable, "-c", code], env=os.environ | changes, capture_output=True, text=True)

    expected = python(script, {}).stdout
    found = python(script, plainer)
    assert found.stdout == expected and "[[" in expected, found.stderr
    if features == "+sse2":
        overrun = "import numpy; from sparsight.runtime.windows.kernels.hits import group_hits\n"
        overrun += "group_hits(numpy.ones(5, 'int32'), 2, numpy.ones(5, 'int32'), 6, 8)"
        assert "IndexError" in python(overrun, plainer).stderr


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
    detector, image = Detector.load("face-cascade"), portrait()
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
        {"threshold": "high"},
        {"threshold": [0.1, 0.2]},
        {"threshold": {"cat": 0.5}},
        {"format": "yuv"},
        {"min_size": 1},
        {"min_size": 50, "max_size": 40},
        {"band": (0.6, 0.5)},
        {"mask": np.ones((2, 2))},
    ],
)
def test_wrong_arguments_are_named(options):
    with pytest.raises(SparsightError):
        Detector.load("face-cascade").detect(portrait(), **options)


def test_given_regions_are_scored():
    scores = Detector.load("face-cascade").score(
        portrait(), [FACE[0], FACE[0] + [6, -5, 8, 8], [300, 300, 90, 90], [900, 0, 50, 50]]
    )
    assert scores[:2].min() > 0.5 and scores[2:].tolist() == [0, 0]


def test_a_full_buffer_keeps_the_best_and_says_so():
    image = portrait()[:128, 150:278].copy()
    scanner = NumbaScanner(lowered("face-cascade", 2000))
    every = scanner.hits(image, Limits(20))
    kept = scanner.hits(image, Limits(20, max_hits=70))
    assert kept.overflowed and not every.overflowed and kept.detections(1).truncated
    assert sorted(kept.boxes.tolist()) == sorted(every.boxes.tolist())[-70:] == best_hits(every.boxes, 70).tolist()


@needs("cc")
def test_a_crowd_fits_in_every_back_end_and_in_the_exported_c():
    model = load_model("face-cascade")
    expected = Detector(model).detect(crowd())
    assert len(expected) == 192 and not expected.truncated
    for backend in "c", "onnx":
        assert same(Detector(model, backend).detect(crowd()), expected), backend
    assert len(NumbaScanner(model).hits(crowd(), Limits(20)).boxes) < model.exported_hits


@needs("cc")
def test_spare_scratch_holds_more_hits():
    model = load_model(TINY).with_card(frame=(640, 480), pixels_per_hit=1 << 20)
    sources = generate_c(model, "model")

    def scan(spare):
        library = load_c(sources._replace(scratch_bytes=sources.scratch_bytes + spare), "model")
        assert library.self_test_failures() == 0
        return LibraryScanner(model, lambda *_: library).scan(crowd(), Limits(20))

    assert scan(0).overflowed
    assert np.array_equal(scan(40_000).boxes, NumbaScanner(model).scan(crowd(), Limits(20)).boxes)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_detector_with_threads_works_in_a_forked_child():
    detector = Detector.load("face-cascade", threads=2)
    expected = detector.detect(portrait())
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not same(detector.detect(portrait()), expected)), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


@pytest.mark.parametrize("format", LAYOUTS)
def test_every_pixel_format_shows_the_face(format):
    bgr = read_image(sample_file("astronaut.png"))
    planar = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
    chroma = planar[512:].reshape(2, -1).T
    codes = {"grey": "GRAY", "rgb565": "BGR565", "yuyv": "YUV_YUYV", "uyvy": "YUV_UYVY"}
    made = {
        "bgr": bgr,
        "rgb565be": cv2.cvtColor(bgr, cv2.COLOR_BGR2BGR565)[:, :, ::-1],
        "i420": planar,
        "nv12": np.vstack([planar[:512], chroma.reshape(-1, 512)]),
        "nv21": np.vstack([planar[:512], chroma[:, ::-1].reshape(-1, 512)]),
    }
    pixels = made.get(format)
    if pixels is None:
        pixels = cv2.cvtColor(bgr, getattr(cv2, f"COLOR_BGR2{codes.get(format, format.upper())}"))
    found = Detector.load("face-cascade").detect(pixels, format=format)
    assert len(found) == 1 and ious(found.xywh, FACE) > 0.6
    assert format == "grey" or np.abs(as_frame(pixels, format, ["bgr"]).pixels - bgr.astype(int)).mean() < 4
    with pytest.raises(SparsightError, match=f"a {format} frame is"):
        as_frame(np.zeros((6, 6, 5), np.uint8), format, ["bgr"])


def test_thresholds_are_given_for_all_classes_for_each_or_by_name():
    detector = Detector.load("face-cascade")
    assert detector.classes == ("face",) and detector.detect(portrait()).class_id.tolist() == [0]
    counts = [len(detector.detect(portrait(), one)) for one in (1, [1.0], {"face": 1}, {}, np.float32(0.9))]
    assert counts == [0, 0, 0, 1, 1]


def test_grouping_sums_votes_and_suppresses():
    hits = np.array(
        [[64, 100, 100, 40, 40], [32, 105, 100, 40, 40], [50, 110, 110, 10, 10], [9, 0, 0, 40, 40]], np.int32
    )
    for order in [0, 1, 2, 3], [3, 2, 1, 0]:
        assert grouped(hits[order], 6, 8).tolist() == [[96, 102, 100, 40, 40], [9, 0, 0, 40, 40]]


def test_threads_can_share_a_detector():
    detector, images = Detector.load("face-cascade"), [portrait()[: 200 + 10 * number] for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(same, pool.map(detector.detect, images), map(detector.detect, images)))


@needs_shared
def test_the_face_cascades_hold_their_published_accuracy():
    for name, published in ("face-cascade", 0.957), (TINY, 0.875):
        results = sparsight.evaluate(name, SHARED / "faces/cmu_mit", rule="centre")
        assert results["recall_at_false_detections"]["10"] == pytest.approx(published, abs=0.01)


@needs_shared
def test_the_car_cascade_holds_its_published_accuracy():
    results = sparsight.evaluate("car-cascade", SHARED / "cars/kitti_frames", object_class="car")
    assert results["ap"] == pytest.approx(0.733, abs=0.01)
