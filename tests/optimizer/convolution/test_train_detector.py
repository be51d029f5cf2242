"""Training convolutional detectors as a user does. Lessons are counted in steps, so that no result hangs on a clock."""

import json
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

import sparsight
from sparsight import Detector, Run, SparsightError
from sparsight.cli import app
from sparsight.optimizer.convolution.filters import live_blocks
from sparsight.optimizer.data.sample import sample_scenes
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes

QUICK = {"steps": 48, "batch_pixels": 1 << 17, "fit": 160, "offspring": 0, "jobs": 1}


def command(*words):
    app([str(word) for word in words], standalone_mode=False)


def quick_options(**changes):
    settings = QUICK | changes
    return ["--jobs", settings.pop("jobs"), *(f"--set={name}={value}" for name, value in settings.items())]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The sample as a CSV of boxes. Half of its validation scenes are a test split."""
    folder, sample = tmp_path_factory.mktemp("scenes"), sample_scenes()
    rows = ["image,x,y,width,height,label,split"]
    for number, scene in enumerate(sample.scenes[:120] + sample.scenes[-60:]):
        cv2.imwrite(str(folder / f"{'abcdefg'[number % 7]}{number}x.jpg"), scene.colour())
        split = "test" if number >= 150 else scene.split
        for box, kind in zip(scene.boxes, scene.class_id, strict=True):
            rows.append(
                ",".join(map(str, [f"{'abcdefg'[number % 7]}{number}x.jpg", *box, sample.classes[kind], split]))
            )
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder


def test_one_training_gives_a_good_detector_a_front_and_a_report(data, tmp_path, capsys):
    model, settings = tmp_path / "mine.sparsight", quick_options(steps=300, fit=256, offspring=4, batch_pixels=1 << 18)
    command("train-detector", data, "-o", model, "--json", *settings)
    report, run = json.loads(capsys.readouterr().out), Run.load(tmp_path / "mine.run")
    assert set(report["classes"]) == {"face", "coin"} and cv2.imread(report["mistakes"]) is not None
    assert Detector(model).thresholds == tuple(own["threshold"] for own in report["classes"].values())
    assert sparsight.evaluate(model, data)["ap"] > 0.75
    work = [one.network.multiply_adds(one.card.fit, one.card.fit) for one in run.models]
    assert len(work) == 5 and min(work) < max(work) / 3 and len({one.card.fit for one in run.models}) > 1
    assert all(member.latency_ns and member.flash_bytes and member.ram_bytes for member in run.info.members)

    # Another budget picks from the finished run, and replaces the model only when told to.
    stored, least = (tmp_path / "mine.run/run.zip").read_bytes(), min(member.latency_ns for member in run.front)
    budget = ["--max-latency", f"{least + 1}ns"]
    with pytest.raises(SparsightError, match="--force"):
        command("train-detector", data, "-o", model, *budget)
    command("train-detector", data, "-o", model, *budget, "--force")
    assert sparsight.load_model(model).digest == run.model(run.front[0]).digest
    assert (tmp_path / "mine.run/run.zip").read_bytes() == stored
    command("report", tmp_path / "mine.run")
    assert "sparsight select" in (tmp_path / "mine.run/report.html").read_text()


def test_ctrl_c_leaves_a_model_and_the_same_command_ends_as_an_unbroken_one_does(data, tmp_path, monkeypatch):
    from sparsight.optimizer.convolution.trainer import Trainer

    step, steps = Trainer.step, []

    def interrupted(trainer, done):
        steps.append(done)
        if len(steps) == 21:
            raise KeyboardInterrupt
        return step(trainer, done)

    command("train-detector", data, "-o", tmp_path / "whole", *quick_options())
    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(SystemExit):
        command("train-detector", data, "-o", tmp_path / "broken", *quick_options())
    assert sparsight.load_model(tmp_path / "broken").card.origin.startswith("unfinished")
    command("train-detector", data, "-o", tmp_path / "broken", *quick_options())
    assert len(steps) == QUICK["steps"] + 1
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "whole").read_bytes()


def test_a_lesson_whose_time_is_already_spent_still_trains(data, tmp_path):
    from sparsight.optimizer.convolution.training import train_convolution

    settings = {"time_limit": 1, "fit": 160, "batch_pixels": 1 << 18, "offspring": 0}
    run, _ = train_convolution([data], [], [], tmp_path / "run", settings, jobs=1, started=time.monotonic() - 1000)
    assert run.info.members[0].error_test < 0.8


def test_a_budget_on_a_target_is_met_with_dense_layers_for_nodes(data, tmp_path):
    budget = {"target": "cortex-m4", "frame": (160, 120), "max_instructions": 2e6, "max_flash": 40_000}
    shape = {"pretrained": False, "widths": (8, 16, 32), "depths": (0, 1, 1), "neck": 16, "hardware": "nodes"}
    run = sparsight.train_detector(data, tmp_path / "run", object_class="coin", **QUICK | budget | shape)
    model = sparsight.select(run, max_instructions=2e6, max_flash=40_000)
    assert model.classes == ("coin",) and sparsight.measure(model, "cortex-m4").matches_host
    assert model.connections < 20_000  # it began with 22,912
    assert np.mean([live_blocks(layer.dense()).mean() for layer in model.network.layers]) > 0.99


def test_offspring_are_bred_on_a_cluster(data, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as cluster:
        settings = QUICK | {"offspring": 2, "start": "face", "scheduler": cluster.scheduler_address}
        run = sparsight.train_detector(data, tmp_path / "run", **settings)
    assert len(run.info.members) == 3 and run.models[1].connections < run.models[0].connections


def noise_scenes(count, side, box):
    images = np.random.default_rng(0).integers(0, 255, (count, 8, 8), np.uint8)
    scenes = [Scene(cv2.resize(image, (side, side)), as_boxes(box), group=str(n)) for n, image in enumerate(images)]
    return Scenes(scenes, ("speck",))


@pytest.mark.parametrize(
    ("scenes", "settings", "message"),
    [
        ((12, 64, []), {}, "no boxes"),
        ((4, 64, [8, 8, 30, 30]), {}, "too few images"),
        ((20, 2400, [8, 8, 4, 4]), {}, "too small for any level"),
        ((20, 64, [8, 8, 30, 30]), {"object_class": "spock"}, "no class 'spock'"),
        ((20, 64, [8, 8, 30, 30]), {"start": "face-cascade"}, "convolutional"),
        ((20, 64, [8, 8, 30, 30]), {"effort": 0.1}, "for cascades"),
        ((20, 64, [8, 8, 30, 30]), {"max_instructions": 1e6}, "has no instructions"),
        ((20, 64, [8, 8, 30, 30]), {"device": "mps"}, "no mps device"),
    ],
)
def test_a_hopeless_job_is_refused_before_anything_is_written(scenes, settings, message, tmp_path):
    with pytest.raises(SparsightError, match=message):
        sparsight.train_detector(noise_scenes(*scenes), tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_without_pytorch_the_message_names_the_extra(data, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from sparsight.cli import main; main()"
    words = [sys.executable, "-c", script, "train-detector", data, "-o", tmp_path / "model"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 2 and '".[train]"' in done.stderr and "Traceback" not in done.stderr


def test_sets_that_name_different_classes_do_not_teach_each_others_objects_as_background():
    from sparsight.optimizer.convolution.corpus import gather
    from sparsight.optimizer.convolution.settings import Settings

    sample = sample_scenes()
    faces, coins = (
        Scenes(scenes, sample.classes).select(name)
        for scenes, name in ((sample.scenes[:60], "face"), (sample.scenes[60:120], "coin"))
    )
    division = gather([faces, coins], [], [], Settings(), 1)
    assert division.classes == ("face", "coin")
    for scene in division.train:
        assert scene.ignore.tolist() == [[0, 0, 320, 240]] and scene.ignore_class[0] not in scene.class_id
