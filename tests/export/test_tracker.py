"""The exported tracker gives the workstation's tracks and events."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import moving_portrait, needs

from sparsight import Detections, Detector, Tracker
from sparsight.export.c.generate import generate_c
from sparsight.export.c.tracker import tracker_files
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.media.images import to_grey
from sparsight.runtime.tracking.counter import EVENT_NAMES, Counter

pytestmark = needs("gcc")

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ROOMY = ["-DM_TRACKER_TRACKS=256", "-DM_TRACKER_BOXES=256"]
SHAPES = {"door": (170, -20, 160, 300)}, {"yard": (0, 0, 150, 0, 100, 100, 8192, 8192, 0, 240)}  # as in track.c
TWO_CLASSES = SimpleNamespace(classes=("person", "car"), thresholds=(0.4, 0.55), digest="none")
BARE_HEADER = "#include <stddef.h>\n#include <stdint.h>\ntypedef struct { int32_t values[6]; } m_box;\n"
BARE_HEADER += "void m_box_values(const m_box *box, int32_t values[6]);\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def c_results(folder, files, flags, frames):
    write(folder, files)
    sources = [name for name in files if name.endswith(".c")]
    command = ["gcc", *STRICT, *flags, "-I.", *sources, Path(__file__).with_name("track.c"), "-o", "track"]
    subprocess.run(command, cwd=folder, check=True)
    stream = b"".join(np.array([*header, len(data)], np.int32).tobytes() + data.tobytes() for *header, data in frames)
    printed = subprocess.run([folder / "track"], input=stream, stdout=subprocess.PIPE, check=True).stdout
    return [[status, sorted(tracks), events] for status, tracks, events in map(json.loads, printed.splitlines())]


def python_result(found, counter):
    tracks = np.column_stack([found.track, found.class_id, found.score * 1024, found.xywh * 16])
    events = [[one.track, int(one.name == "yard"), EVENT_NAMES.index(one.event)] for one in counter.update()]
    return [0, sorted(tracks.tolist()), events]


def crowd(seed, frames=400):
    """Wandering objects, some missed; with wild boxes, uneven times, outages and changes of resolution."""
    rng = np.random.default_rng(seed)
    places, speeds = rng.uniform(0, 240, (20, 2)), np.zeros((20, 2))
    sizes, classes = rng.uniform(10, 90, (20, 2)), rng.integers(2, size=20)
    for number in range(frames):
        speeds += rng.normal(0, 1, speeds.shape) - 0.002 * (places - 130)
        places += speeds
        boxes = np.column_stack([16 * rng.normal(np.hstack([places, sizes])), rng.integers(100, 1025, 20), classes])
        wild = np.column_stack([rng.choice([-(2**31), -1, 0, 1, 2**17, 2**31 - 1], (4, 4)), [1024] * 4, [0] * 4])
        size = (8192, 8192) if number > 350 else (320, 240)
        elapsed = rng.choice([0, 1, 40, 140, 1000, 60_000], p=[0.03, 0.03, 0.6, 0.3, 0.03, 0.01])
        yield *size, elapsed, np.vstack([boxes[rng.random(20) < 0.85], wild]).astype(np.int32)


def test_a_crowd_gives_the_same_tracks_and_events_with_no_overflow(tmp_path):
    frames, files = list(crowd(0)), tracker_files(TWO_CLASSES, "m") | {"m.h": BARE_HEADER}
    counter, expected = Counter(Tracker(BaseDetector(TWO_CLASSES, None)), *SHAPES), []
    for (*size, _, rows), time in zip(frames, np.cumsum([frame[2] for frame in frames]) / 1000, strict=True):
        found = Detections(rows[:, :4] / 16, rows[:, 4] / 1024, class_id=rows[:, 5])
        expected.append(python_result(counter.tracker.follow(found, size, time), counter))
    assert {kind for *_, events in expected for *_, kind in events} == {0, 1, 2, 3}
    assert c_results(tmp_path, files, SANITIZED + ROOMY, frames) == expected
    cramped = c_results(tmp_path, files, [*SANITIZED, "-DM_TRACKER_TRACKS=5", "-DM_TRACKER_BOXES=7"], frames)
    assert {status for status, *_ in cramped} == {-1} and 0 < max(len(tracks) for _, tracks, _ in cramped) <= 5


@pytest.mark.parametrize("name", ["face-cascade", "face"])
def test_an_exported_detector_feeds_its_tracker(tmp_path, name):
    detector, images = Detector.load(name), list(map(to_grey, moving_portrait(50)))
    counter = Counter(Tracker(detector, skip_unchanged=False), *SHAPES)
    expected = [python_result(counter.tracker.update(image), counter) for image in images]
    assert counter.totals()["door"] == {"left": 1, "right": 0}
    files = generate_c(detector.model, "m").files | tracker_files(detector.model, "m")
    assert c_results(tmp_path, files, ["-O1", *ROOMY], [(320, 240, 100, image) for image in images]) == expected


@needs("arm-none-eabi-gcc")
def test_it_needs_no_heap_and_no_floats_on_the_smallest_core(tmp_path):
    write(tmp_path, tracker_files(TWO_CLASSES, "m") | {"m.h": BARE_HEADER})
    subprocess.run(
        ["arm-none-eabi-gcc", *STRICT, "-Os", "-mcpu=cortex-m0", "-c", "m_tracker.c"], cwd=tmp_path, check=True
    )
    needed = subprocess.check_output(["arm-none-eabi-nm", "-u", "m_tracker.o"], cwd=tmp_path, text=True).split()[1::2]
    assert set(needed) <= {"m_box_values", "__aeabi_idiv", "memset", "memcpy"}
