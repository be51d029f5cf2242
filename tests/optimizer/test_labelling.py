"""Labels from words. The teachers are real, and slow, so each test shows them very few images."""

import contextlib
import json
import shutil
import sys

import cv2
import numpy as np
import pytest
from pycocotools.coco import COCO
from support import free_port, refusal, run_json, serve_stream, write_clip

from sparsight import SparsightError
from sparsight.commands.label import TEACHER
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.labelling.folder import Job
from sparsight.optimizer.labelling.run import label, parse_thresholds, parse_words
from sparsight.optimizer.labelling.sampling import Sampler, Sampling
from sparsight.optimizer.labelling.verdicts import Scale, Thresholds, judged, suppressed, thresholds
from sparsight.runtime.detections import ious
from sparsight.runtime.media.images import read_image, sample_file

FACE = np.array([[178.0, 70, 92, 104]])  # the astronaut's
WORDS = "face", "cat", "giraffe"
SCALE = Scale(0.1, 0.45, 0.25)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    """A folder whose labelling was stopped after one image, and then finished by the command."""
    root = tmp_path_factory.mktemp("words")
    (photos := root / "photos/test").mkdir(parents=True)
    shutil.copy(sample_file("chelsea.png"), photos / "cat.png")
    shutil.copy(sample_file("astronaut.png"), photos.parent / "a.png")
    cv2.imwrite(str(photos.parent / "b.jpg"), read_image(sample_file("astronaut.png")))
    shutil.copy(sample_file("brick.png"), photos.parent / "c.png")
    (photos.parent / "d.png").write_text("damaged")

    def press_ctrl_c(text, share):
        if share:
            raise KeyboardInterrupt

    first = label(
        [str(photos.parent)], Job(TEACHER, WORDS), root / "out", Sampling(), thresholds={}, progress=press_ctrl_c
    )
    assert first.interrupted and len(read_scenes(root / "out").scenes) == 1
    (outcome,) = run_json(
        "label", "photos", "--find", "face, cat,giraffe", "-o", "out", "--data-terms", "CC0", cwd=root
    )
    return root, outcome


def test_words_become_boxes_and_an_absent_object_gets_none(labelled):
    root, outcome = labelled
    assert [outcome[key] for key in ("images", "new", "near_identical", "unreadable")] == [3, 2, 1, 1]
    data = read_scenes(root / "out")
    astronaut, wall, cat = data.scenes
    assert data.classes == ("face", "cat") and outcome["words"]["giraffe"]["boxes"] == 0
    assert astronaut.class_id.tolist() == [0] and ious(astronaut.boxes, FACE).item() > 0.6
    assert not len(wall.boxes) and 1 in cat.class_id and (cat.split, wall.split) == ("test", "")
    assert data.teacher == TEACHER and data.terms == f"CC0; Boxes are model-labelled by {TEACHER} (licence: apache-2.0)"
    coco = COCO(root / "out/annotations.json")
    assert len(coco.getAnnIds(iscrowd=False)) == sum(data.counts.values())
    assert cv2.imread(str(root / "out/sheet.png")).std() > 20


def test_a_threshold_needs_no_teacher_and_corrections_are_never_lost(labelled, tmp_path, monkeypatch):
    out = shutil.copytree(labelled[0] / "out", tmp_path / "out")
    monkeypatch.setitem(sys.modules, "transformers", None)

    def again(words=WORDS, **options):
        return label(
            [str(labelled[0] / "photos")], Job(TEACHER, words), out, Sampling(), **{"thresholds": {}} | options
        )

    assert again(thresholds={"cat": 0.999}).words["cat"]["boxes"] == 0
    corrected = json.dumps(json.loads((out / "annotations.json").read_text()) | {"annotations": []})
    (out / "annotations.json").write_text(corrected)
    with pytest.raises(SparsightError, match="--force"):
        again()
    with pytest.raises(SparsightError, match=r'pip install "\.\[label\]"'):
        again(("dog",), force=True)
    assert (out / "annotations.json").read_text() == corrected
    assert again(force=True).words == labelled[1]["words"]


def test_tiles_put_boxes_where_they_are_in_the_whole_image(tmp_path):
    strip = np.full((512, 1300, 3), 120, np.uint8)
    strip[:, 788:] = read_image(sample_file("astronaut.png"))
    cv2.imwrite(str(tmp_path / "wide.png"), strip)
    label([str(tmp_path)], Job(TEACHER, ("face",)), tmp_path, Sampling(), thresholds={})
    (scene,) = read_scenes(tmp_path).scenes
    assert scene.source == tmp_path / "wide.png" and ious(scene.boxes - [788, 0, 0, 0], FACE).item() > 0.6
    assert label([str(tmp_path)], Job(TEACHER, ("face",)), tmp_path, Sampling(), thresholds={}).new == 0


def test_a_teacher_of_fixed_classes_labels_a_stream(tmp_path):
    server = serve_stream(write_clip(tmp_path / "clip.mp4", 50, options=["-g", "5"]), port := free_port())
    address, detr = f"http://me:s3cret@127.0.0.1:{port}/live", "facebook/detr-resnet-50"
    try:
        label([address], Job(detr, ("Person",)), tmp_path / "out", Sampling(max_frames=1), thresholds={})
    finally:
        server.kill()
        server.wait()
    (scene,) = read_scenes(tmp_path / "out").scenes
    assert scene.frame is not None and len(scene.boxes) == 1 and scene.boxes[0, 3] > 200
    assert not any(b"s3cret" in file.read_bytes() for file in (tmp_path / "out").rglob("*.*"))
    with pytest.raises(SparsightError, match="no class 'persons'; choose from person"):
        label([str(sample_file("brick.png"))], Job(detr, ("persons",)), tmp_path / "no", Sampling(), thresholds={})
    assert not (tmp_path / "no").exists()


def test_wrong_inputs_are_named_before_any_work(tmp_path):
    assert "gone.mp4 does not exist" in refusal("label", "gone.mp4", "--find", "cat", "-o", "out", cwd=tmp_path)
    (tmp_path / "teacher").mkdir()
    with pytest.raises(SparsightError, match="cannot load the teacher"):
        job = Job(str(tmp_path / "teacher"), WORDS)
        label([str(sample_file("brick.png"))], job, tmp_path / "out", Sampling(), thresholds={})
    assert not (tmp_path / "out").exists()


def shots(path, **sampling):
    with contextlib.ExitStack() as stack:
        return list(Sampler([str(path)], Sampling(**sampling), lambda file: False, stack, print))


def test_frames_are_spread_over_a_video_and_a_still_scene_gives_one(tmp_path):
    clip = write_clip(tmp_path / "walk.mp4", 100)
    assert [shot.frame for shot in shots(clip, interval=0.8)] == [0, 20, 40, 60, 80]
    spread = shots(tmp_path, max_frames=4)
    assert [shot.seconds for shot in spread] == [0, 1, 2, 3] and len({shot.sequence for shot in spread}) == 1
    still = write_clip(tmp_path / "still.mp4", 1, options=["-vf", "loop=60:1,noise=alls=12:allf=t"])
    assert len(shots(still, interval=0)) == 1


@pytest.mark.parametrize("typical", [0.3, 0.8])
@pytest.mark.parametrize("empty", [0, 50, 5000])
def test_the_threshold_follows_the_word_and_not_the_share_of_empty_frames(typical, empty):
    rng = np.random.default_rng(0)
    present, absent = rng.uniform(0.6, 1.1, 40) * typical, rng.uniform(0, 0.09, empty)
    sure, unsure = thresholds(np.concatenate([present, absent]), SCALE)
    assert unsure < sure == thresholds(present, SCALE).sure and absent.max(initial=0) < sure < present.min()
    assert sure > 0.4 * typical


def test_the_tail_of_the_noise_is_no_object():
    noise = np.random.default_rng(0).uniform(0, 0.14, 5000)
    assert thresholds(noise, SCALE).sure > noise.max()


def test_each_object_gets_one_verdict():
    rows = {
        "sure": [0, 0, 100, 100, 0.8, 0],
        "its twin": [4, 4, 100, 100, 0.7, 0],
        "under another word": [1, 0, 100, 100, 0.6, 1],
        "its head": [20, 0, 50, 50, 0.4, 0],
        "its hat": [30, 0, 40, 20, 0.5, 1],
        "unsure": [200, 0, 50, 50, 0.2, 0],
        "noise": [300, 0, 50, 50, 0.05, 0],
    }
    sure, unsure = judged(suppressed(np.array(list(rows.values()))), [Thresholds(0.3, 0.1)] * 2)
    assert sure.tolist() == [rows["sure"], rows["its hat"]] and unsure.tolist() == [rows["unsure"]]


def test_words_are_read_as_people_type_them():
    typed = ["\u201cperson,\u00a0traffic  cone\u201d", "Person; \u200bbin,", "dog\uff0ccat"]
    words = parse_words(typed)
    assert words == ("person", "traffic cone", "bin", "dog", "cat")
    assert parse_thresholds(["Bin = 40%", "0.2"], words) == dict.fromkeys(words, 0.2) | {"bin": 0.4}
    for wrong in lambda: parse_words([" , "]), lambda: parse_thresholds(["cow=0.2"], words):
        with pytest.raises(SparsightError):
            wrong()
