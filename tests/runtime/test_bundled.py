"""The bundled convolutional detectors keep their published accuracy. Integer results are exact."""

import pytest
from support import SHARED, needs_shared

import sparsight


@needs_shared
@pytest.mark.parametrize(("name", "published"), [("face", 0.881), ("face-tiny", 0.800)])
def test_faces(name, published):
    results = sparsight.evaluate(name, SHARED / "faces/cmu_mit", rule="centre")
    assert results["recall_at_false_detections"]["10"] == pytest.approx(published, abs=0.01)


@needs_shared
@pytest.mark.parametrize(
    ("name", "published"), [("car", {"car": 0.888}), ("road", {"car": 0.860, "person": 0.450, "cyclist": 0.494})]
)
def test_traffic(name, published):
    classes = sparsight.evaluate(name, SHARED / "scenes/road")["classes"]
    assert {one: own["ap"] for one, own in classes.items()} == pytest.approx(published, abs=0.01)
