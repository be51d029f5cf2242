"""Files that earlier releases wrote, in a folder for each format version, with the results that they gave then.

The detector is a former bundled `car`. The rest were trained on scikit-image's LFW crops.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import lfw_crops, portrait

import sparsight
from sparsight import Classifier, Detector, Run

FIRST = Path(__file__).parent / "1"
EXPECTED = json.loads((FIRST / "expected.json").read_text())


@pytest.mark.parametrize("name", ["classifier", "search", "growth"])
def test_classifiers_give_their_old_scores(name):
    if name == "classifier":
        model = sparsight.load_model(FIRST / "classifier.sparsight")
    else:
        model = (run := Run.load(FIRST / name)).model(run.front[-1])
    logits = Classifier(model).logits(portrait(), [[176, 72, 96, 96], [0, 0, 300, 200]])
    assert logits.ravel().tolist() == EXPECTED[name]


@pytest.mark.parametrize("backend", ["numba", "onnx"])
def test_a_detector_gives_its_old_boxes(backend):
    found = Detector.load(FIRST / "detector.sparsight", backend).detect(portrait(), 0)[:3]
    assert np.column_stack([found.xywh, found.score]).ravel().tolist() == EXPECTED["detector"]


def test_the_same_calls_go_on_with_old_runs_and_keep_old_models(tmp_path):
    old = shutil.copytree(FIRST, tmp_path / "old")
    start = sparsight.load_model(old / "classifier.sparsight")
    assert sparsight.optimize(lfw_crops(1), old / "search", start=start, generations=3).info.generation == 3
    grown = sparsight.grow(lfw_crops(1), old / "growth", layers=0, symmetric=True, epochs=5)
    assert grown.info.members == Run.load(FIRST / "growth").info.members
