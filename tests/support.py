"""Networks, data and commands that many tests use. All data is synthetic, or ships with scikit-image."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest

from sparsight.optimizer.data.crops import Crops
from sparsight.runtime.media.images import read_image, sample_file, to_grey
from sparsight.runtime.models.loading import load_model
from sparsight.runtime.windows.activations import LOGISTIC, RELU, TANH, activate
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.network import Network

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
TINY = str(ROOT / "tests" / "released" / "2" / "detector.sparsight")  # a cascade for microcontrollers
SPARSIGHT = [sys.executable, "-m", "sparsight"]


def needs(*programs):
    """Skips without a program. In CI nothing skips, so there its absence fails the test."""
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {', '.join(missing)}")


needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the research data in ../shared/data")


def random_network(rng, inputs=400, hidden=6, outputs=1, density=0.1, activations=(LOGISTIC,), deep=False, gain=1.0):
    units = hidden + outputs
    mask = np.zeros((units, inputs + units), bool)
    mask[:, :inputs] = rng.random((units, inputs)) < density
    mask[np.arange(units), rng.integers(inputs, size=units)] = True
    mask[hidden:, inputs : inputs + hidden] = True
    if deep:
        mask[:hidden, inputs : inputs + hidden] = np.tril(rng.random((hidden, hidden)) < 0.5, -1)
    weights = gain * rng.normal(size=mask.shape) * 2 / np.sqrt(mask.sum(axis=1, keepdims=True))
    kinds = [*rng.choice(activations, hidden), *[TANH if activations == (TANH,) else LOGISTIC] * outputs]
    return Network.from_matrix(mask, weights, 0.3 * rng.normal(size=units), outputs, kinds)


def model_of(network, features=None, labels=None, **card):
    features = features or FaceFeatures()
    sums = network.sums((np.random.default_rng(0).integers(0, 128, (200, network.inputs)) - features.zero) / 64)
    values = [activate(column, kind) for column, kind in zip(sums.T, network.activations, strict=True)]
    ranges = tuple((float(min(one.min(), 0) * 2), float(one.max() * 2 + 1)) for one in values)
    labels = labels or tuple(f"class {index}" for index in range(max(network.outputs, 2)))
    return ClassifierModel(network, ClassifierCard(features=features, labels=labels, ranges=ranges, **card))


def mixed_network(seed, inputs=400, outputs=1):
    """Several layers, shortcuts and all four activations."""
    return random_network(np.random.default_rng(seed), inputs, 9, outputs, 0.15, (LOGISTIC, TANH, RELU, 3), deep=True)


def portrait():
    """512x512, with one face at about (176, 72, 96, 96)."""
    return to_grey(read_image(sample_file("astronaut.png")))


def random_regions(rng, shape, count, largest=None):
    sizes = rng.integers(1, np.minimum(shape[::-1], largest or max(shape)) + 1, (count, 2))
    return np.hstack([rng.integers(0, np.array(shape[::-1]) - sizes + 1), sizes]).astype(np.int32)


def lfw_crops(copies=3):
    """scikit-image's 100 faces and 100 backgrounds, shifted a little, with a group for each original."""
    originals = np.rint(255 * np.load(sample_file("lfw_subset.npy"))).astype(np.uint8)
    images = np.concatenate([originals[:, shift : shift + 22, shift : shift + 22] for shift in range(copies)])
    numbers = np.tile(np.arange(200), copies)
    return Crops.from_arrays(images, np.where(numbers < 100, "face", "other"), numbers)


def save_crops(crops, path):
    np.savez(path, images=np.asarray(crops.images), labels=np.array(crops.names)[crops.labels], groups=crops.groups)
    return path


def write_folders(crops, root):
    for index, label in enumerate(crops.labels):
        (root / crops.names[label]).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(root / crops.names[label] / f"{index:04}.png"), crops.images[index])
    return root


def moving_portrait(frames, size=(320, 240)):
    image = read_image(sample_file("astronaut.png"))
    return [cv2.warpAffine(image, np.array([[0.8, 0, -40.0 + number], [0, 0.8, 0]]), size) for number in range(frames)]


def write_clip(path, frames=20, rate="25", size=(320, 240), options=()):
    """Encoded by FFmpeg itself, so that our reader meets another's files."""
    raw = ["-f", "rawvideo", "-pix_fmt", "bgr24", "-s", "{}x{}".format(*size), "-r", rate, "-i", "-"]
    pixels = np.array(moving_portrait(frames, size)).tobytes()
    subprocess.run(["ffmpeg", "-v", "error", *raw, "-pix_fmt", "yuv420p", *options, path], input=pixels, check=True)
    return path


def run(*arguments, status=0, **options):
    done = subprocess.run([*SPARSIGHT, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done


def run_json(*arguments, **options):
    """Each line of standard output, as JSON."""
    return [json.loads(line) for line in run(*arguments, "--json", **options).stdout.splitlines()]


def refusal(*arguments, **options):
    """The one message of a command that must fail as a user's mistake."""
    done = run(*arguments, status=2, **options)
    (message,) = [line for line in done.stderr.splitlines() if line.lower().startswith("error: ")]
    return message


def interruptible():
    """For `preexec_fn`. A shell starts background jobs with Ctrl-C ignored, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def eventually(condition, seconds=120):
    """Waits for a condition. The limit only ends a hang; it is no bar on speed."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def serve_stream(clip, port, waiting=True):
    """A live MPEG-TS stream on loopback, for one client."""
    command = [
        "ffmpeg",
        "-v",
        "quiet",
        "-re",
        "-stream_loop",
        "-1",
        "-i",
        clip,
        "-c",
        "copy",
        "-f",
        "mpegts",
        "-listen",
        "1",
    ]
    server = subprocess.Popen([*command, f"http://127.0.0.1:{port}/live"], stdin=subprocess.DEVNULL)
    eventually(lambda: not waiting or f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
    return server


def crowd():
    """192 faces fill a frame of 640x480."""
    return np.tile(cv2.resize(portrait()[60:190, 160:290], (40, 40), interpolation=cv2.INTER_AREA), (12, 16))


def lowered(name, amount=1500):
    """A cascade that passes many windows, so that every part of a scan is busy."""
    model = load_model(name)
    stages = tuple(msgspec.structs.replace(stage, threshold=stage.threshold - amount) for stage in model.card.stages)
    return model.with_card(stages=stages)
