"""A run of convolutional detectors answers the same commands as any other."""

import json

import cv2
import msgspec
import pytest
from random_networks import random_card, random_network, random_picture
from support import refusal, run, run_json

import sparsight
from sparsight import Run, SparsightError
from sparsight.optimizer.search.checkpoint import Entry, History
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.models.archive import Member, RunInfo

ERRORS = 0.5, 0.35, 0.26, 0.25


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    models = [ConvolutionModel(random_network(0, 2, live=live), random_card(2)) for live in (0.05, 0.1, 0.3, 0.6)]
    members = [
        Member(
            id=number,
            generation=number,
            connections=model.connections,
            hidden=0,
            error_test=error,
            error_ext=error + 0.01,
            costs=(1e5 * 3**number,),
            latency_ns=1e5 * 3**number,
            flash_bytes=10_000 * (number + 1),
            ram_bytes=20_000 * (number + 1),
        )
        for number, (model, error) in enumerate(zip(models, ERRORS, strict=True))
    ]
    entries = [Entry(one.generation, one.id, one.costs, one.error_test, one.error_ext) for one in members]
    info = RunInfo(
        kind="convolution",
        objectives=("latency_ns",),
        target="host",
        timed_with="c",
        generation=3,
        measured=True,
        samples=(900, 0, 100, 100),
        members=members,
        search=msgspec.Raw(msgspec.json.encode(History(seconds=4, entries=entries))),
    )
    Run(info, models).save(path := tmp_path_factory.mktemp("signs.run"))
    return path


def test_select_keeps_to_each_budget(folder, tmp_path):
    assert sparsight.select(folder).card.expected_error == 0.27  # the cheapest with nearly the best AP
    assert sparsight.select(folder, max_latency_ns=2e5).card.expected_error == 0.51
    assert run_json("select", folder, "-o", tmp_path / "m", "--max-ram", "45kB")[0]["id"] == 1
    assert sparsight.load_model(tmp_path / "m").classes == ("class 0", "class 1")
    assert "offers RAM 20.0 kB" in refusal("select", folder, "-o", tmp_path / "n", "--max-ram", "1kB")


def test_front_and_report_name_the_error(folder):
    shown = run("front", folder).stdout
    assert "1 - AP, D_ext" in shown and "a frame of 640x480" in shown and (folder / "front.png").exists()
    run("report", folder)
    report = (folder / "report.html").read_text()
    assert report.count("sparsight select . --id") == 4 and "Hypervolume" in report and "Live blocks" in report


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """Colour pictures whose truth is a model's own best boxes. The data numbers and spells the classes otherwise."""
    root, images, marks = tmp_path_factory.mktemp("annotated"), [], []
    model = ConvolutionModel(random_network(0, 3), random_card(3))
    for number in range(4):
        cv2.imwrite(str(root / f"{number}.png"), picture := random_picture(number, 160, 120))
        images.append({"id": number, "file_name": f"{number}.png"})
        found = sparsight.Detector(model).detect(picture, 0)
        marks += [
            {"image_id": number, "category_id": 9 - kind, "bbox": box}
            for box, kind in zip(found.xywh.tolist(), found.class_id.tolist(), strict=True)
            if kind < 2
        ]
    names = [{"id": 7, "name": "tram"}, {"id": 8, "name": "Class 1"}, {"id": 9, "name": "CLASS 0"}]
    marks.append({"image_id": 0, "category_id": 7, "bbox": [5, 5, 20, 20]})
    (root / "annotations.json").write_text(json.dumps({"images": images, "annotations": marks, "categories": names}))
    return model, root


def test_evaluate_matches_classes_by_name_and_sees_colour(annotated, tmp_path):
    model, data = annotated
    results = sparsight.evaluate(model, data, tmp_path)
    assert {name: row["ap"] for name, row in results["classes"].items()} == {"class 0": 1, "class 1": 1}
    assert results["ap"] == 1 and results["classes_not_scored"] == ["class 2", "tram"]
    assert list(sparsight.evaluate(model, data, object_class="class 1")["classes"]) == ["class 1"]
    assert all(cv2.imread(str(tmp_path / name)).std() > 5 for name in ("curves.png", "worst.png"))
    with pytest.raises(SparsightError, match="are not the model's"):
        sparsight.evaluate(model.with_card(classes=("a", "b", "c")), data)


def test_a_model_of_one_class_is_scored_on_its_own(annotated):
    model, data = ConvolutionModel(random_network(), random_card(classes=1)), annotated[1]
    assert sparsight.evaluate(model.with_card(classes=("tram",)), data)["objects"] == 1
    with pytest.raises(SparsightError, match="--class"):
        sparsight.evaluate(unnamed := model.with_card(classes=("object",)), data)
    assert sparsight.evaluate(unnamed, data, object_class="tram")["objects"] == 1
