import io
import json
import zipfile

import cv2
import numpy as np
import pytest
from support import lfw_crops, portrait, write_folders

from sparsight import Crops, SparsightError
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.crops import read_crops
from sparsight.optimizer.data.sources import as_crops
from sparsight.optimizer.data.splits import split
from sparsight.optimizer.reports.survey import crops_sheet, scenes_sheet, survey_crops, survey_scenes
from sparsight.runtime.windows.features import FaceFeatures

BOXES = {"a b.png": [[10, 20, 30, 40], [100, 50, 60, 25]], "\u00e4.PNG": [[0, 0, 200, 100]], "empty.png": []}


def decoded(png):
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)


def test_groups_and_copies_never_straddle_parts():
    images = np.random.default_rng(0).integers(0, 256, (600, 20, 20), dtype=np.uint8)
    groups = np.arange(600) // 5
    images[595] = images[0]
    splits = split(Crops.from_arrays(images, groups % 2, groups), FaceFeatures(), 0)
    owners = {
        FaceFeatures().of_image(image).tobytes(): group % 119 for image, group in zip(images, groups, strict=True)
    }
    seen = [{owners[row.tobytes()] for row in part.features} for part in splits.parts]
    assert sum(map(len, seen)) == len(set.union(*seen)) == 119
    assert np.allclose(np.divide(splits.sizes, 600), [0.44, 0.2, 0.18, 0.18], atol=0.025)


@pytest.mark.parametrize(
    ("names", "wanted"),
    [
        (("face", "nonface"), "face"),
        (("neg", "pos"), "pos"),
        (("non-vehicles", "vehicles"), "vehicles"),
        (("cat", "no_cat"), "cat"),
        ((0, 1), "1"),
        ((-1.0, 1.0), "1"),
        ((False, True), "True"),
        (("face", "scene"), "face"),
        (("cone", "unknown"), "cone"),
        (("no_noise", "noise"), "noise"),
        (("helmet", "without helmet"), "helmet"),
    ],
)
def test_the_object_class_is_told_from_its_name(names, wanted):
    crops = Crops.from_arrays(np.zeros((2, 4, 4), np.uint8), names)
    assert crops.names[1] == wanted and [crops.names[label] for label in crops.labels] == [
        str(name).removesuffix(".0") for name in names
    ]


def test_an_npz_of_floats_equals_one_of_bytes(tmp_path):
    crops = lfw_crops(1)
    for scale in 1, 255:
        np.savez(tmp_path / "floats.npz", images=crops.images / scale, labels=crops.labels[:, None])
        assert (read_crops(tmp_path / "floats.npz").images == crops.images).all()


def test_a_users_own_split_is_respected(tmp_path):
    crops = lfw_crops(1)
    for name, rows in ("train", slice(0, None, 2)), ("valid", slice(1, None, 4)), ("test", slice(3, None, 4)):
        write_folders(Crops.from_arrays(crops.images[rows], crops.labels[rows]), tmp_path / name)
    splits = split(read_crops(tmp_path), FaceFeatures(), 0)
    assert splits.sizes[0] == 100 and splits.sizes[3] == 50
    assert {row.tobytes() for row in splits.ext.features} == {
        FaceFeatures().of_image(image).tobytes() for image in crops.images[3::4]
    }


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros(3)}, "needs arrays named 'images' and 'labels', but has 'x'"),
        ({"images": np.zeros((3, 4, 4)), "labels": [0, 1]}, "3 images, but labels"),
        ({"images": np.zeros((3, 16)), "labels": [0, 1, 1]}, "must be"),
        ({"images": np.full((2, 4, 4), np.nan), "labels": [0, 1]}, "pixels"),
        ({"images": np.zeros((2, 4, 4)), "labels": np.array([{}, {}])}, "cannot read"),
        ({"images": np.zeros((2, 4, 4)), "labels": [1, 1]}, "two classes"),
        ({"images": np.zeros((20, 4, 4)), "labels": [0] * 17 + [1] * 3}, "class '1' has 3"),
        ({"images": np.zeros((40, 4, 4)), "labels": [0, 1] * 20}, "different pictures"),
    ],
)
def test_a_wrong_npz_is_named(arrays, cause, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(SparsightError, match=cause):
        split(read_crops(tmp_path / "data.npz"), FaceFeatures(), 0)


def coco(root):
    images = [
        {"id": index, "file_name": f"images\\{name}", "width": 200, "height": 100} for index, name in enumerate(BOXES)
    ]
    marks = [
        {"image_id": index, "category_id": 7, "bbox": box}
        for index, boxes in enumerate(BOXES.values())
        for box in boxes
    ]
    (root / "annotations.json").write_text(
        json.dumps({"images": images, "annotations": marks, "categories": [{"id": 7, "name": "car"}]})
    )


def per_image(root, line):
    (root / "labels").mkdir()
    for name, boxes in BOXES.items():
        if boxes:
            (root / "labels" / name).with_suffix(".txt").write_text("".join(line(*box) + "\r\n" for box in boxes))


def yolo(root):
    per_image(root, lambda x, y, w, h: f"1 {(x + w / 2) / 200} {(y + h / 2) / 100} {w / 200} {h / 100}")
    (root / "data.yaml").write_text("names: [bus, car]")


def kitti(root):
    per_image(root, lambda x, y, w, h: f"Car 0 0 0 {x} {y} {x + w} {y + h} 1 1 1 1 1 1 1")


def voc(root):
    (root / "Annotations").mkdir()
    for name, boxes in BOXES.items():
        corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
        objects = "".join(
            f"<object><name>car</name><bndbox>{corners.format(x + 1, y + 1, x + w, y + h)}</bndbox></object>"
            for x, y, w, h in boxes
        )
        (root / "Annotations" / name).with_suffix(".xml").write_text(
            f"<annotation><filename>{name}</filename>{objects}</annotation>"
        )


def info_dat(root):
    (root / "info.dat").write_text(
        "".join(
            f"images/{name} {len(boxes)} {' '.join(map(str, np.ravel(boxes)))}\n"
            for name, boxes in BOXES.items()
            if boxes
        )
    )
    (root / "bg.txt").write_text("images\\empty.png\n")


def spreadsheet(root):
    rows = [f"images/{name};{x},0;{y};{x + w};{y + h};car" for name, boxes in BOXES.items() for x, y, w, h in boxes]
    (root / "boxes.csv").write_text(
        "\n".join(
            ["\ufeffMy boxes", "File Name;X min;Y min;X max;Y max;Class", *rows, ";;;;;", "images/empty.png;;;;;"]
        )
    )


FORMATS = [coco, yolo, kitti, voc, info_dat, spreadsheet]


def annotated(root, write):
    (root / "images").mkdir()
    for index, name in enumerate(BOXES):
        (root / "images" / name).write_bytes(cv2.imencode(".png", portrait()[100 * index :][:100, :200])[1].tobytes())
    (root / "images/.DS_Store").write_text("")
    write(root)
    return root


@pytest.mark.parametrize("write", FORMATS)
def test_every_format_gives_the_same_boxes(write, tmp_path):
    scenes = read_scenes(annotated(tmp_path, write)).scenes
    assert [scene.source.name for scene in scenes] == sorted(BOXES) and [scene.group for scene in scenes] == [
        f"images/{name}" for name in sorted(BOXES)
    ]
    assert [scene.boxes.tolist() for scene in scenes] == [BOXES[name] for name in sorted(BOXES)]


@pytest.mark.parametrize("write", FORMATS)
def test_a_damaged_annotation_file_is_refused_or_read(write, tmp_path):
    rng, refusals = np.random.default_rng(0), 0
    files = {
        path: path.read_bytes() for path in annotated(tmp_path, write).rglob("*.*") if path.parent.name != "images"
    }
    for _ in range(150):
        path = sorted(files)[rng.integers(len(files))]
        at = rng.integers(len(files[path]))
        junk = [b"", b"-", b"\0", b"\xff", b" nan ", b"1e999", b"\n", b'"', b"9" * 30, b"<", b";", b"[" * 5000][
            rng.integers(12)
        ]
        path.write_bytes(files[path][:at] + junk + files[path][at + rng.integers(4) :])
        try:
            refusals += bool(read_scenes(tmp_path, quiet=True).problems)
        except SparsightError:
            refusals += 1
        path.write_bytes(files[path])
    assert refusals > 20


def test_classes_are_chosen_and_ignore_regions_never_become_backgrounds(tmp_path):
    with (annotated(tmp_path, kitti) / "labels/a b.txt").open("a") as labels:
        labels.write("Van 0 0 0 1 1 9 9 1 1 1 1 1 1 1\nDontCare 0 0 0 0 0 200 100 1 1 1 1 1 1 1\n")
    with pytest.raises(SparsightError, match="Car, Van with --class"):
        read_scenes(tmp_path).one_class()
    crops = as_crops(tmp_path, "car")
    assert crops.labels[crops.groups == 0].tolist() == [1, 1] and crops.labels.sum() == 3 and not crops.labels.all()


def test_boxes_annotated_at_another_size_or_outside_are_reported(tmp_path):
    cv2.imwrite(str(annotated(tmp_path, coco) / "images/empty.png"), np.zeros((200, 100), np.uint8))
    text = (tmp_path / "annotations.json").read_text()
    (tmp_path / "annotations.json").write_text(text.replace("[100, 50", "[190, 50"))
    turned, outside = survey_scenes(scenes := read_scenes(tmp_path))["problems"]
    assert "83% outside" in outside and "100x200 when upright" in turned
    assert decoded(scenes_sheet(scenes, "face")).std() > 20


def test_every_format_gives_the_same_training_set(tmp_path):
    sets = set()
    for write in FORMATS:
        (tmp_path / write.__name__).mkdir()
        crops = as_crops(annotated(tmp_path / write.__name__, write))
        sets.add((*(image.tobytes() for image in crops.images), crops.labels.tobytes(), crops.groups.tobytes()))
    assert len(sets) == 1


def test_a_damaged_npz_is_refused_or_read(tmp_path):
    rng, path, refusals = np.random.default_rng(0), tmp_path / "data.npz", 0
    np.savez(path, images=np.zeros((2, 4, 4), np.uint8), labels=["a", "b"])
    content = path.read_bytes()

    def scrambled(data):
        at = rng.integers(len(data))
        return data[:at] + rng.bytes(1) + data[at + 1 :]

    for attempt in range(600):
        path.write_bytes(scrambled(content))
        if attempt % 2:  # with a valid checksum, so that the damage reaches the array's header
            with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(path, "w") as target:
                for name in source.namelist():
                    target.writestr(name, scrambled(source.read(name)))
        try:
            read_crops(path).grey(0)
        except SparsightError:
            refusals += 1
    assert refusals > 100


def test_a_damaged_picture_does_not_cost_the_contact_sheet(tmp_path):
    (write_folders(lfw_crops(1), tmp_path / "data") / "face/broken.png").write_text("no picture")
    (problem,) = survey_crops(crops := read_crops(tmp_path / "data"), FaceFeatures())["problems"]
    assert "broken.png" in problem and decoded(crops_sheet(crops, FaceFeatures())).std() > 20
