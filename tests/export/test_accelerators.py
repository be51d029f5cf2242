"""A convolutional detector's ONNX and TensorFlow Lite, in other people's runtimes, against the interpreter."""

import json
import re
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from random_networks import odd_network, random_card, random_network, random_picture
from support import refusal

import sparsight
from sparsight import SparsightError
from sparsight.export import dense
from sparsight.export.bundle import export_model
from sparsight.export.onnx import convolution
from sparsight.export.tflite.convolution import convolution_tflite, run_tflite
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.convolution import interpreter
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.detections import ious

SIZE = 200, 152  # its levels have odd sides
LABELS = 'a "quoted" name', "piéton", "'''"
PICTURE = random_picture(5, *SIZE)
IMAGES = np.ascontiguousarray(PICTURE.transpose(2, 0, 1)[None, ::-1], np.float32)


@pytest.fixture(scope="module")
def model():
    return ConvolutionModel(random_network(0, 3, logit=-80), random_card(3, frame=SIZE)).with_card(classes=LABELS)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    assert len(export_model(model, folder, name="net", formats=["onnx", "tflite"]).checks) == 5
    return folder


def true_levels(model, picture=PICTURE):
    tensors = interpreter.tensors(model.network, interpreter.patches(interpreter.planes(picture), *SIZE))
    return [tensors[level][: 4 + len(model.classes)] / 16 - 8 for level in model.network.levels]


def assert_close(found, expected):
    """Within one step of the model's own bytes, on average, and without a bias."""
    gaps = np.concatenate(
        [(np.squeeze(one) - np.squeeze(two)).ravel() for one, two in zip(found, expected, strict=True)]
    )
    assert np.abs(gaps).mean() < 1 / 16 and abs(gaps.mean()) < 1 / 32 and np.abs(gaps).max() < 0.5


def in_onnxruntime(path, names):
    return open_session(path.read_bytes()).run(names, {"images": IMAGES})


def in_openvino(path, names):
    """At its default precision, which is bfloat16 on recent CPUs."""
    sys.modules["openvino_telemetry"] = None  # it would report its own import
    import openvino

    results = openvino.Core().compile_model(path, "CPU")(IMAGES)
    return [results[name] for name in names]


def in_opencv(path, names):
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(IMAGES)
    return network.forward(names)


RUNTIMES = pytest.mark.parametrize("runtime", [in_onnxruntime, in_openvino, in_opencv])


@RUNTIMES
@pytest.mark.parametrize("file", ["net.onnx", "net_int8.onnx", "net_any_size.onnx"])
def test_each_runtime_gives_the_interpreters_levels(model, folder, runtime, file):
    assert_close(runtime(folder / file, ["level_0", "level_1", "level_2"]), true_levels(model))


@RUNTIMES
def test_the_decoding_graph_gives_the_interpreters_candidates(model, folder, runtime):
    (boxes,), (scores,) = runtime(folder / "net_boxes.onnx", ["boxes", "scores"])
    rows = []
    for level, stride in zip(true_levels(model), (8, 16, 32), strict=True):
        rows.append(interpreter.candidates(np.rint(16 * level + 128), stride, 3, interpreter.Pass(*SIZE, 0, 152), SIZE))
    rows = np.vstack(rows)
    gaps = np.abs(boxes.clip(0, SIZE * 2) - rows[:, None, 2:] / 16).mean(axis=2)
    assert len(rows) > 100 and gaps.min(axis=1).mean() < 0.6
    found = scores[gaps.argmin(axis=1), rows[:, 1]]
    assert np.median(np.abs(np.log(found / (1 - found)) - rows[:, 0] / 16)) < 1 / 16


def test_accelerators_get_static_shapes_common_operators_and_symmetric_int8(folder):
    common = {"Conv", "Add", "Resize", "Identity"}
    for file, own in ("net.onnx", {"Clip"}), ("net_int8.onnx", {"Relu", "QuantizeLinear", "DequantizeLinear"}):
        graph = onnx.shape_inference.infer_shapes(onnx.load(folder / file)).graph
        assert {node.op_type for node in graph.node} == common | own
        values = *graph.input, *graph.value_info, *graph.output
        assert all(side.dim_value > 0 for value in values for side in value.type.tensor_type.shape.dim)
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [constants[node.input[2]] for node in graph.node if node.op_type.endswith("Linear")]
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


@pytest.mark.parametrize("seed", range(6))
def test_any_wiring_is_exported(seed):
    model = ConvolutionModel(odd_network(seed, 2), random_card(2, frame=SIZE))
    for variant in "float", "int8", "any_size":
        session = open_session(convolution.convolution_onnx(model, variant))
        assert_close(session.run(None, {"images": IMAGES}), true_levels(model))
    assert_close(run_tflite(convolution_tflite(model), PICTURE), true_levels(model))


def test_a_wrong_graph_is_refused(model, monkeypatch, tmp_path):
    layers = dense.dense_layers(model)
    layers[0] = layers[0]._replace(weights=layers[0].weights.transpose(0, 1, 3, 2))
    monkeypatch.setattr(convolution, "dense_layers", lambda *_: layers)
    with pytest.raises(SparsightError, match="does not match the model"):
        export_model(model, tmp_path, formats=["onnx"])
    assert not list(tmp_path.iterdir())


def test_the_tflite_file_is_all_int8_and_runs_wholly_on_an_ethos_u(model, folder, tmp_path):
    from ai_edge_litert.interpreter import Interpreter

    content = (folder / "net.tflite").read_bytes()
    assert {tensor["dtype"] for tensor in Interpreter(model_content=content).get_tensor_details()} == {
        np.int8,
        np.int32,
    }
    assert_close(run_tflite(content, PICTURE), true_levels(model))
    vela = [sys.executable, "-m", "ethosu.vela", "--accelerator-config", "ethos-u55-128", folder / "net.tflite"]
    report = subprocess.run(vela, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "CPU operators = 0 " in report and re.search(r"NPU operators = \d+ \(100", report)


def test_other_families_are_told_which_formats_they_have(tmp_path):
    assert "convolutional detectors" in refusal("export", "face-cascade", "-o", tmp_path, "--format", "tflite")


def share_found(expected, xywh, labels):
    """Of the best boxes. Rounding moves the weaker ones over the threshold and back."""
    best = expected[: len(expected) // 2]
    alike = (ious(best.xywh, xywh) > 0.8) & np.equal.outer(np.array(LABELS)[best.class_id], labels)
    assert len(best) > 5
    return alike.any(axis=1).mean()


@pytest.mark.parametrize("command", [["net_onnx.py"], ["net_onnx.py", "net_int8.onnx"], ["net_tflite.py"]])
def test_the_scripts_find_the_models_boxes(model, folder, command):
    picture = PICTURE[:149, :199] if len(command) > 1 or "tflite" in command[0] else random_picture(1, 333, 250)
    cv2.imencode(".png", picture)[1].tofile(folder / "bild ü.png")
    done = subprocess.run([sys.executable, *command, "bild ü.png"], cwd=folder, capture_output=True, check=True)
    line = json.loads(done.stdout)
    assert share_found(sparsight.Detector(model).detect(picture), np.array(line["boxes"])[:, :4], line["labels"]) > 0.8


@pytest.mark.parametrize("options", [{}, {"min_size": 30}, {"band": (0.8, 0.9), "threshold": 0.05}])
def test_the_onnx_back_end_finds_the_models_boxes(model, options):
    picture = cv2.GaussianBlur(random_picture(2, 401, 303), None, 1)
    expected, found = (sparsight.Detector(model, backend).detect(picture, **options) for backend in ("numba", "onnx"))
    assert share_found(expected, found.xywh, np.array(LABELS)[found.class_id]) > 0.8
