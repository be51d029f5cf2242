import contextlib
import json

import cv2
import numpy as np
import pytest
from support import needs, refusal, run_json

import sparsight
from sparsight import Crops, Detector, Run, SparsightError
from sparsight.optimizer.data.scenes import Scene, as_boxes
from sparsight.optimizer.reports.matching import match
from sparsight.optimizer.windows.cascades.corpus import Portion
from sparsight.optimizer.windows.cascades.mining import Miner
from sparsight.optimizer.windows.cascades.mosaics import mosaics
from sparsight.runtime.media.images import read_image, sample_file, to_grey

TEXTURES = [
    to_grey(read_image(sample_file(name)))
    for name in ("brick.png", "grass.png", "gravel.png", "coffee.png", "rocket.jpg")
]


def sign_scene(rng, count=2):
    """Road signs on textures, 240x160."""
    texture = TEXTURES[rng.integers(len(TEXTURES))]
    image, boxes = texture[rng.integers(200) :][:160, rng.integers(250) :][:, :240].copy(), []
    for half in range(count):
        radius = int(rng.integers(15, 36))
        x, y = 120 * half + int(rng.integers(radius, 120 - radius)), int(rng.integers(radius, 160 - radius))
        cv2.circle(image, (x, y), radius, 30, -1, cv2.LINE_AA)
        cv2.rectangle(image, (x - radius * 3 // 4, y - radius // 5), (x + radius * 3 // 4, y + radius // 5), 230, -1)
        boxes.append([x - radius, y - radius, 2 * radius, 2 * radius])
    return image, boxes


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    root, rng, images, marks = tmp_path_factory.mktemp("signs"), np.random.default_rng(0), [], []
    for index in range(70):
        image, boxes = sign_scene(rng)
        cv2.imwrite(str(root / f"{index}.png"), image)
        images.append({"id": index, "file_name": f"{index}.png", "split": "test" if index >= 50 else "train"})
        marks += [{"image_id": index, "category_id": 1, "bbox": box} for box in boxes]
    (root / "annotations.json").write_text(
        json.dumps({"images": images, "annotations": marks, "categories": [{"id": 1, "name": "sign"}]})
    )
    return root


@pytest.mark.parametrize("task", ["face", "car"])
def test_a_detector_is_trained_for_a_new_object(task, signs, tmp_path):
    model = tmp_path / "sign.sparsight"
    run_json("train-detector", signs, "-o", model, "--task", task, "--effort", 0.02)
    (results,) = run_json("evaluate", model, signs, "-o", tmp_path / "plots")
    assert results["split"] == "test" and results["objects"] == 40 and results["ap"] > 0.85
    assert all(cv2.imread(str(tmp_path / "plots" / name)).std() > 5 for name in ("curves.png", "worst.png"))
    (front,) = run_json("front", tmp_path / "sign.run")
    fastest = sparsight.select(tmp_path / "sign.run", max_latency_ns=front[0]["latency_ns"])
    assert fastest.card.label == "sign" and fastest.card.expected_error == front[0]["error_ext"]
    assert "seed = 0, not 1" in refusal(
        "train-detector", signs, "-o", model, "--task", task, "--effort", 0.02, "--seed", 1
    )


@needs("cc")
def test_crops_and_backgrounds_train_too_and_resume_wherever_they_stop(tmp_path):
    rng = np.random.default_rng(1)
    crops = [
        image[y : y + side, x : x + side]
        for image, boxes in (sign_scene(rng) for _ in range(40))
        for x, y, side, _ in boxes
    ]
    for index in range(12):
        cv2.imwrite(str(tmp_path / f"{index}.png"), sign_scene(rng, 0)[0])
    data, options = (
        Crops.from_arrays(crops, ["sign"] * 80, single_class=True),
        {"effort": 0.02, "equalised_stages": [1, 4]},
    )
    with pytest.raises(SparsightError, match="--negatives"):
        sparsight.train_detector(data, tmp_path / "run", **options)

    def train(until="the end", **given):
        """The progress that it reported, up to a Ctrl-C."""
        reports = []

        def progress(task, share):
            reports.append((task, share))
            if task.startswith(until) and share > 0:
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            sparsight.train_detector(data, tmp_path / "run", negatives=tmp_path, progress=progress, **given)
        assert all(0 <= share <= 1 for _, share in reports)
        return reports

    train("stage 3", margin=0.01, **options)
    assert "has not finished" in refusal("select", tmp_path / "run", "-o", tmp_path / "model")
    second = train("choosing", force=True)
    assert second[0][0].startswith("stage 3") and train()[0] == second[-1] and not train(force=True)
    image, boxes = sign_scene(rng)
    found, in_c = (
        Detector(sparsight.select(Run.load(tmp_path / "run"), max_latency_ns=1e12), backend).detect(image, 0)
        for backend in ("numba", "c")
    )
    assert found.rows() == in_c.rows()
    assert (match(Scene(image, as_boxes(boxes)), found.xywh[:3], found.score[:3]).found_at > 0).any()


def test_a_mosaics_boxes_cover_its_objects_and_nothing_else():
    backgrounds = [Scene(np.full((30, 30), level, np.uint8)) for level in range(100)]
    objects = [Scene(np.full((40, 100), 255, np.uint8), as_boxes([0, 0, 100, 40]))]
    for mosaic in mosaics(backgrounds, objects, np.random.default_rng(0)):
        covered = np.zeros(mosaic.grey().shape, bool)
        for x, y, width, height in mosaic.boxes.astype(int):
            covered[y : y + height, x : x + width] = True
        assert covered.sum() == 4000 * len(mosaic.boxes) > 0 and (covered == (mosaic.grey() == 255)).all()


def test_crops_of_two_classes_need_no_other_backgrounds(tmp_path):
    rng = np.random.default_rng(2)
    scenes = [sign_scene(rng) for _ in range(40)]
    signs = [
        cv2.resize(image[y : y + side, x : x + side], (32, 32)) for image, boxes in scenes for x, y, side, _ in boxes
    ]
    others = [sign_scene(rng, 0)[0][offset : offset + 32, offset : offset + 32] for offset in [*range(50)] * 2]
    crops = Crops.from_arrays([*signs, *others], ["sign"] * len(signs) + ["background"] * len(others))
    model = sparsight.select(sparsight.train_detector(crops, tmp_path, task="car", effort=0.02), max_latency_ns=1e12)
    tests = [sign_scene(rng) for _ in range(10)]
    found = [Detector(model).detect(image, 0)[:3] for image, _ in tests]
    matched = [
        match(Scene(image, as_boxes(boxes)), one.xywh, one.score)
        for (image, boxes), one in zip(tests, found, strict=True)
    ]
    assert np.concatenate([one.found_at > 0 for one in matched]).mean() >= 0.8


@pytest.mark.parametrize("name", ["face-cascade", "car-cascade"])
def test_mined_windows_are_those_the_scan_accepts_and_none_is_ignored(name):
    import msgspec

    from sparsight.runtime.windows.scorers import network_scores

    model = sparsight.load_model(name)
    model = model.with_card(stages=(msgspec.structs.replace(model.card.stages[0], threshold=-200),))
    miner = Miner(model.card.geometry, model.card.aspects, model, False)

    def mine(**marks):
        return miner.windows(
            Portion(scenes=[Scene(TEXTURES[3][:200, :300].copy(), **marks)]),
            400,
            np.random.default_rng(0),
            map,
            lambda _: None,
        )

    assert (
        len(windows := mine()) > 100
        and network_scores(model.tables[0], windows, model.card.geometry.zero)[:, 0].min() >= -200
    )
    assert len(mine(ignore=as_boxes([0, 0, 300, 200]))) == 0
