"""What each instruction set gains: a whole detection on this CPU, and each primitive's body over its definition.

python benchmarks/kernels.py [--model NAME] [--bodies]
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import fastest, print_table

from sparsight import Detector, load_model
from sparsight.export.c import convolution
from sparsight.export.c.sets import header
from sparsight.export.targets.machines import find_machine
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.media.images import read_image, sample_file

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from primitives import compared, comparing_program, runnable_sets


def whole_detections(name):
    model, photograph = load_model(name), read_image(sample_file("astronaut.png"))
    detectors = {"numba": Detector(model), "numba, 2 threads": Detector(model, threads=2)}
    for one in runnable_sets():
        if one.target == "host":
            detectors[f"C, {one.name}"] = BaseDetector(model, convolution.scanner(model, 1, ("-O2", *one.flags)))
    jobs = {
        "640x480": ((640, 480), {}),
        "1920x1080": ((1920, 1080), {}),
        "1920x1080, from 60 px": ((1920, 1080), {"min_size": 60}),
    }
    rows = [{"Runs in": key} for key in detectors]
    for title, (size, options) in jobs.items():
        frame = cv2.resize(photograph, size)
        calls = {key: functools.partial(one.detect, frame, **options) for key, one in detectors.items()}
        assert all(np.array_equal(call().xywh, calls["numba"]().xywh) for call in calls.values())
        for row, seconds in zip(rows, fastest(calls, rounds=5, repeats=5).values(), strict=True):
            row[f"{title}, ms"] = 1e3 * seconds
    print_table(f"The whole `detect` call of `{name}`, on BGR", rows)


def first_detection(name):
    script = f"import numpy, sparsight; sparsight.Detector.load({name!r}).detect(numpy.zeros((480, 640, 3), 'uint8'))"
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for state in "empty", "filled":
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], env=os.environ | {"SPARSIGHT_CACHE": cache}, check=True)
            rows.append({"Cache": state, "Seconds": time.perf_counter() - start})
    print_table("From starting Python to the first boxes", rows)


def bodies():
    """On the tests' short random rows, so long rows gain more."""
    program, gains = comparing_program(rounds=20, bursts=3), {}
    sets = runnable_sets()
    for one in sets:
        for primitive, (wrong, body, definition) in compared(find_machine(one.target), program, one.flags)[1].items():
            assert not wrong, f"{primitive} is wrong in {one.name}"
            row = gains.setdefault(primitive, {"Primitive": primitive} | {each.name: None for each in sets})
            row[one.name] = definition / max(body, 1) if primitive in header(one.name).sections else None
    print_table(
        "Definition over body: time on x86 and in WebAssembly, and emulated instructions elsewhere",
        list(gains.values()),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="face", help="a convolutional detector")
    parser.add_argument("--bodies", action="store_true", help="compare the primitives instead, under emulation too")
    arguments = parser.parse_args()
    if arguments.bodies:
        bodies()
    else:
        whole_detections(arguments.model)
        first_detection(arguments.model)


if __name__ == "__main__":
    main()
