"""A convolutional detector's exported C: safe, clean, and with the interpreter's bits."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from random_networks import camera_frame, odd_network, random_card, random_network, random_picture
from support import needs

from sparsight import Detector, SparsightError
from sparsight.export.c import convolution
from sparsight.export.c.generate import generate_c, load_c
from sparsight.export.verify import verify_c
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.workspace import FORMATS
from sparsight.runtime.jit import cpu_has

STRICT = "-std=c99 -Wall -Wextra -Wconversion -pedantic -Werror"
CHECKED = "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"


def usual(**card):
    network = random_network(widths=(8, 12, 16, 16), lateral=8, classes=2, live=0.2, logit=-75)
    return ConvolutionModel(network, random_card(2, **card))


def shell(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, (command, done.stderr[-3000:])
    return done.stdout


def write(folder, model):
    for file, text in generate_c(model, "model").files.items():
        (folder / file).write_text(text)


def fuzzed(folder, compiler):
    sources = f"model.c model_self_test.c {Path(__file__).with_name('convolution_fuzz.c')}"
    return shell(f"{compiler} {STRICT} {CHECKED} -I. {sources} -o fuzz && ./fuzz", folder).split()


@needs("gcc", "clang")
def test_every_entry_point_is_safe_and_agrees_with_plain_c(tmp_path):
    """The frame is tall enough for its parts to leave rows out, and large enough for two layouts."""
    write(tmp_path, usual(frame=(96, 900), smallest=4, largest=40))
    (chosen, digest), plain = (
        fuzzed(tmp_path, "gcc"),
        fuzzed(tmp_path, "clang -DSPARSIGHT_PORTABLE -DSPARSIGHT_LEAST_RAM"),
    )
    assert plain == ["plain", digest] and (chosen.startswith("avx") or not cpu_has("avx2"))


@needs("clang")
def test_any_wiring_and_scaling_stays_within_its_scratch(tmp_path):
    card = random_card(5, frame=(120, 70), fit=90, min_size=9, smallest=6, largest=30)
    write(tmp_path, ConvolutionModel(odd_network(4, 5), card))
    assert fuzzed(tmp_path, "clang -DSPARSIGHT_NO_DISPATCH")[0] in ("plain", "neon64")


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    "flags", ["-mcpu=cortex-m0 -Os", "-mcpu=cortex-m4 -O0", "-mcpu=cortex-m55 -mfloat-abi=hard -Og"]
)
def test_it_is_freestanding_with_no_float_heap_or_mutable_static(flags, tmp_path):
    write(tmp_path, usual(frame=(160, 120)))
    command = f"arm-none-eabi-gcc {STRICT} -mthumb {flags} -ffreestanding -c model.c && arm-none-eabi-nm model.o"
    symbols = [line.split()[-2:] for line in shell(command, tmp_path).splitlines()]
    helpers = r"mem(cpy|move|set)|__aeabi_u?idiv(mod)?|__gnu_thumb1_case_\w+"
    assert all(re.fullmatch(helpers, name) for letter, name in symbols if letter == "U")
    assert not [name for letter, name in symbols if letter in "bBdDC"]
    assert all(name.startswith("model_") for letter, name in symbols if letter in "TR")


@needs("cc")
def test_the_c_reads_each_format_and_scores_regions_as_python_does():
    model = usual(frame=(200, 150), scale=0.8)
    library, detector = load_c(generate_c(model, "model"), "model"), Detector(model)
    regions = np.array([[33, 21, 40, 36], [101, 3, 70, 130], [0, 0, 2, 1]], np.int32)
    for format in model.formats:
        pixels, _ = camera_frame(random_picture(0, 180, 140), format)
        frame = library.ffi.new(
            "camera_frame *",
            (pixels.ctypes.data + library.ffi.cast("char *", 0), 180, 140, pixels.strides[0], FORMATS[format][0]),
        )
        boxes, count = np.zeros((500, convolution.BOX_WORDS), np.int32), library.ffi.new("size_t *")
        library.call("detect", frame, library.ffi.NULL, boxes, len(boxes), count)
        library.call("score", frame, regions, len(regions), boxes[count[0] :])
        found, refined = detector.detect(pixels, format=format), detector.refine(pixels, regions, format=format)
        assert count[0] == len(found) > 0 and refined.score.any()
        scores, xywh = np.append(found.score, refined.score), np.vstack([found.xywh, refined.xywh])
        boxes = boxes[: len(scores)]
        assert boxes[:, 0] / (boxes[:, 0] + convolution.EVIDENCE_AT_HALF) == pytest.approx(scores, abs=3e-4)
        edges = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
        assert np.array_equal(boxes[scores > 0, 7:], 16 * edges[scores > 0]), format


@needs("cc")
def test_the_c_back_end_needs_one_library_for_all_models():
    picture = random_picture(0, 150, 100)
    for model in usual(), ConvolutionModel(odd_network(1), random_card(scale=0.7)):
        assert Detector(model, backend="c").detect(picture, 0).rows() == Detector(model).detect(picture, 0).rows() != []


@needs("cc")
def test_the_self_test_sees_a_wrong_weight_where_there_is_no_box():
    model = ConvolutionModel(random_network(widths=(8, 8), lateral=8, logit=-300), random_card(frame=(64, 48)))
    sources = generate_c(model, "model")
    first = r"(weight_table\[\d+\] ALIGNED = \{\n    /\*.*\n    )(-?\d+)"
    sources.files["model.c"] = re.sub(first, lambda old: f"{old[1]}{int(old[2]) ^ 32}", sources.files["model.c"])
    assert "count != 0" in sources.files["model_self_test.c"]
    with pytest.raises(SparsightError, match="self-test"):
        verify_c(model, "model", sources)


def test_streaming_keeps_the_scratch_far_below_the_tensors():
    model = ConvolutionModel(random_network(widths=(12, 16, 32, 48), lateral=16), random_card(frame=(160, 120)))
    network = model.network
    tensors = sum(
        channels * (160 // stride) * (120 // stride)
        for channels, stride in zip(network.channels, network.strides, strict=True)
    )
    assert convolution.scratch_bytes(model) == generate_c(model, "model").scratch_bytes < tensors / 4
