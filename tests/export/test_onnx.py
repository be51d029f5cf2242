import json
import subprocess
import sys

import cv2
import numpy as np
import onnx
import pytest
from support import crowd, lowered, mixed_network, model_of, portrait, random_network, random_regions

from sparsight import Classifier, Detector, export_model, load_model
from sparsight.export.onnx.cascade import cascade_onnx
from sparsight.export.onnx.classifier import generate_onnx, verify_onnx
from sparsight.export.onnx.features import extract
from sparsight.export.onnx.graph import Graph
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.windows.features import CarFeatures, FaceFeatures, IdentityFeatures


@pytest.mark.parametrize(
    "features",
    [
        FaceFeatures(),
        CarFeatures(),
        CarFeatures(0, 10, 4, 8),
        IdentityFeatures(),
        IdentityFeatures(False),
        IdentityFeatures(slopes=True),
    ],
)
def test_the_graphs_features_are_the_kernels_bits(features):
    graph, image = Graph(), portrait()
    graph.output("features", extract(features, graph.input("pixels", np.uint8, ["n", "h", "w"])), ["n", features.count])
    session = open_session(graph.to_bytes(16, {}))
    for x, y, width, height in [
        *random_regions(np.random.default_rng(0), image.shape, 40, 70),
        (0, 0, 512, 500),
        (0, 0, 1, 1),
    ]:
        crop = image[y : y + height, x : x + width]
        assert (session.run(None, {"pixels": crop[None].copy()})[0][0] == features.of_image(crop)).all(), (
            width,
            height,
        )


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("seed", range(4))
def test_any_network_verifies(precision, seed):
    model = model_of(mixed_network(seed, outputs=1 + seed % 3), precision=precision)
    assert "logits" in verify_onnx(
        model, generate_onnx(model, bare=bool(seed % 2), static_batch=seed > 1), bool(seed % 2)
    )


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_the_bare_network_runs_in_opencv(precision, tmp_path):
    model = model_of(
        random_network(np.random.default_rng(0)), labels=("no", "j\u00e4"), precision=precision, data_terms="Terms"
    )
    (tmp_path / "bare.onnx").write_bytes(generate_onnx(model, bare=True, static_batch=True))
    graph, crop = onnx.load(tmp_path / "bare.onnx"), portrait()[72:168, 176:272]
    properties = {entry.key: entry.value for entry in graph.metadata_props}
    assert (graph.ir_version, graph.opset_import[0].version) == (7, 13)
    assert json.loads(properties["labels"]) == ["no", "j\u00e4"] and properties["data_terms"] == "Terms"
    assert any(node.op_type == "QuantizeLinear" for node in graph.graph.node) == (precision == "int8")
    network = cv2.dnn.readNetFromONNX(str(tmp_path / "bare.onnx"))
    network.setInput(FaceFeatures().of_image(crop)[None].astype(np.float32))
    assert network.forward("scores").item() == pytest.approx(Classifier(model).classify(crop).score, abs=0.005)


@pytest.mark.parametrize("name", ["face-cascade", "car-cascade"])
def test_the_standalone_script_finds_our_boxes_without_sparsight(name, tmp_path):
    model = load_model(name).with_card(threshold=0.0)
    export_model(model, tmp_path, name="model", formats=["onnx"])
    photo = np.vstack([portrait(), crowd()[:160, :512]])  # in several strips
    cv2.imwrite(str(tmp_path / "photo.png"), photo)
    blocked = (
        "import runpy, sys; sys.modules['sparsight'] = sys.modules['numba'] = "
        "None; runpy.run_path('model_onnx.py', run_name='__main__')"
    )
    printed = subprocess.run(
        [sys.executable, "-c", blocked, "photo.png"], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    expected = Detector(model).detect(photo).rows()
    assert expected and np.allclose(json.loads(printed)["boxes"], expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("name", ["face-cascade", "car-cascade"])
def test_a_cascades_hits_are_exact_in_openvino_at_any_precision(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)
    import openvino

    model = lowered(name)
    graph = cascade_onnx(model)
    core = openvino.Core()
    # The default on CPUs that have bfloat16. Others fall back to float32.
    compiled = core.compile_model(core.read_model(graph), "CPU", {"INFERENCE_PRECISION_HINT": "bf16"})
    feed = {"pixels": portrait(), "view": np.array([-3000, -3000, 1100, 900, 100, 120], np.int64)}
    (expected,) = open_session(graph).run(None, feed)
    assert len(expected) > 5 and np.array_equal(compiled(feed)[0], expected)
