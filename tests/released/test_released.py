"""Files that earlier releases wrote, in a folder for each format version, with the results that 0.2.0 gave for them.

The detectors are a former `car` and a former `face-tiny`. The run of detectors was trained on drawn road signs, with
small stages. The rest were trained on scikit-image's LFW crops.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import lfw_crops, needs, portrait

import sparsight
from sparsight import Classifier, Detector, Identifier, Run, load_model
from sparsight.runtime.models import store

HERE = Path(__file__).parent
EXPECTED = {
    f"{path.parent.name}/{name}": results
    for path in sorted(HERE.glob("*/expected.json"))
    for name, results in json.loads(path.read_text()).items()
}
MODELS = [name for name in EXPECTED if name.endswith(".sparsight")]
RUNS = [name for name in EXPECTED if name not in MODELS]
BACKENDS = ["numba", pytest.param("c", marks=needs("cc")), "onnx"]


def assert_gives(model, backend, expected):
    picture = portrait().copy()
    picture[300:360, 40:100] = 30  # a road sign
    picture[324:336, 48:92] = 230
    if model.scans_frames:
        found = Detector(model, backend).detect(picture, 0)[:8]
        assert np.column_stack([found.xywh, found.score]).ravel().tolist() == expected
        return
    logits = Classifier(model, backend).logits(picture, [[176, 72, 96, 96], [0, 0, 300, 200]]).ravel().tolist()
    # Float sums may be added in another order, and a QDQ graph may round a unit the other way.
    tolerance = 1e-3 if model.card.precision == "float32" else 0.05 * (backend == "onnx")
    assert logits == pytest.approx(expected, rel=0, abs=tolerance)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_old_results(name, backend):
    assert_gives(load_model(HERE / name), backend, EXPECTED[name])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", RUNS)
def test_a_runs_last_member_gives_its_old_results(name, backend):
    run = Run.load(HERE / name)
    assert_gives(run.model(run.front[-1]), backend, EXPECTED[name]["results"][-1])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_front_and_is_whole_in_todays_format(name, tmp_path):
    expected = EXPECTED[name]
    old = Run.load(HERE / name)
    old.save(tmp_path)
    run = Run.load(tmp_path)
    assert run.info == old.info and store.digest(run.parts) == store.digest(old.parts)
    front = [[one.id, one.connections, one.latency_ns, one.error_test, one.error_ext] for one in run.front]
    assert front == expected["front"] and sparsight.select(run).card.origin == expected["selected"]
    for member, results in zip(run.front, expected["results"], strict=True):
        assert_gives(run.model(member), "numba", results)


def test_the_same_calls_go_on_with_old_runs(tmp_path):
    old = shutil.copytree(HERE / "1", tmp_path / "1")
    start = load_model(old / "classifier.sparsight")
    assert sparsight.optimize(lfw_crops(1), old / "search", start=start, generations=3).info.generation == 3
    grown = sparsight.grow(lfw_crops(1), old / "growth", layers=0, symmetric=True, epochs=5)
    assert grown.info.members == Run.load(HERE / "1/growth").info.members
    search = shutil.copytree(HERE / "2/search", tmp_path / "2")
    assert sparsight.optimize(lfw_crops(1), search, generations=4).info.generation == 4


def test_identity_models_of_the_first_format_get_a_safe_confidence():
    first = sparsight.select(HERE / "1/growth")  # its file says 0.509
    assert first.card.confidence > 0.99 and Identifier(first).names(portrait(), [176, 72, 96, 96]) == ["unknown"]
    assert 0.5 <= load_model(HERE / "2/identity.sparsight").card.confidence < 0.7
