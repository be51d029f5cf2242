"""Folders as labelling tools export them, and as users then change them."""

import json

import cv2
import numpy as np
import pytest

from sparsight import SparsightError
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.sources import read_data

BOX = [10, 20, 30, 40]
IMAGE = cv2.imencode(".png", np.zeros((70, 210), np.uint8))[1].tobytes()
YOLO = "0 0.119048 0.571429 0.142857 0.571429\n"
KITTI = "Car 0 0 0 10 20 40 60 1 1 1 1 1 1 1\n"


def coco(*names, boxes=((1, BOX),)):
    marks = [{"image_id": name, "category_id": kind, "bbox": box} for name in names for kind, box in boxes]
    images, kinds = [{"id": name, "file_name": name} for name in names], {1: "car", 2: "bus"}
    categories = [{"id": key, "name": name} for key, name in kinds.items()]
    return json.dumps({"images": images, "annotations": marks, "categories": categories})


def voc(name):
    box = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>60</ymax></bndbox>"
    return f"<annotation><filename>{name}</filename><object><name>car</name>{box}</object></annotation>"


def write(root, images, texts):
    for name, content in (dict.fromkeys(images, IMAGE) | {name: text.encode() for name, text in texts.items()}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


# Each has the images and their splits, where None is an image to pass over, and then the other files.
LAYOUTS = {
    "Roboflow, COCO": (
        {"train/a.jpg": "train", "valid/a.jpg": "val"},
        {"train/_annotations.coco.json": coco("a.jpg"), "valid/_annotations.coco.json": coco("a.jpg")},
    ),
    "Roboflow, YOLO with an outline": (
        {"train/images/a.jpg": "train", "valid/images/b.jpg": "val"},
        {
            "train/labels/a.txt": YOLO,
            "valid/labels/b.txt": "0 0.047619 0.285714 0.190476 0.5 0.1 0.857143",
            "data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['car']",
        },
    ),
    "Roboflow, Darknet": ({"train/a.jpg": "train"}, {"train/a.txt": YOLO, "train/_darknet.labels": "car"}),
    "Ultralytics, after a run": (
        {"images/day/a.jpg": "train", "images/night/b.jpg": "val", "runs/detect/train/batch0.jpg": None},
        {
            "labels/day/a.txt": YOLO,
            "labels/night/b.txt": YOLO,
            "._data.yaml": "\0",
            "args.yaml": "epochs: 3",
            "data.yaml": "train: [/content/set/images/day]\nval: Images/Night\ntest:\nnames: {0: car}",
        },
    ),
    "Ultralytics, lists and key points": (
        {"images/a.jpg": "train", "images/b.jpg": "test"},
        {
            "labels/a.txt": YOLO.replace("\n", " 0.9 0.9"),
            "labels/b.txt": YOLO,
            "one.txt": "./images/a.jpg",
            "two.txt": "images\\b.jpg",
            "data.yaml": "train: one.txt\nval: one.txt\ntest: two.txt\nkpt_shape: [1, 2]\nnames: [car]",
        },
    ),
    "COCO 2017": (
        {"train2017/a.jpg": "train", "val2017/a.jpg": "val"},
        {f"annotations/instances_{name}2017.json": coco("a.jpg") for name in ("train", "val")},
    ),
    "COCO, one part alone": ({"val2017/a.jpg": ""}, {"annotations/instances_val2017.json": coco("a.jpg")}),
    "COCO, a file for each split": (
        {"images/a.jpg": "train", "images/crash_test/b.jpg": "val"},
        {"annotations/train.json": coco("a.jpg"), "annotations/val.json": coco("crash_test/b.jpg")},
    ),
    "CVAT, YOLO": (
        {"obj_train_data/a.jpg": "train", "obj_train_data/b.jpg": "val"},
        {
            "obj_train_data/a.txt": YOLO,
            "obj_train_data/b.txt": YOLO,
            "obj.names": "car",
            "train.txt": "data/obj_train_data/a.jpg",
            "valid.txt": "data/obj_train_data/b.jpg",
        },
    ),
    "CVAT, VOC, one folder down": (
        {"set/JPEGImages/x/a.jpg": "train", "set/JPEGImages/x/a 1.jpg": "val"},
        {
            "set/Annotations/x/a.xml": voc("x/a.jpg"),
            "set/Annotations/x/a 1.xml": voc("x/a 1.jpg"),
            "set/ImageSets/Main/Train.txt": "x/a",
            "set/ImageSets/Main/trainval.txt": "x/a\nx/a 1",
            "set/ImageSets/Main/Validation.txt": "x/a 1",
        },
    ),
    "Label Studio, through macOS": (
        {"images/zoe\u0308.jpg": ""},
        {"result.json": coco("..\\..\\media\\upload\\4\\zo\u00eb.jpg")},
    ),
    "labelImg, renamed VOC": (
        {"a.jpg": "", "b.jpg": "", "c.png": ""},
        {"a.xml": voc("b.jpg"), "b.xml": voc("b.jpg"), "c.xml": voc("IMG_1.JPG"), "c.png.aux.xml": "<PAMDataset/>"},
    ),
    "labelImg, YOLO with two lists of classes": (
        {"x/a.JPG": "", "y/b.jpg": ""},
        {"x/a.TXT": YOLO, "x/classes.txt": "car\nbus", "y/b.txt": "1" + YOLO[1:], "y/classes.txt": "bus\ncar"},
    ),
    "KITTI, with the other camera": (
        {"training/image_2/a.png": "train", "training/image_3/a.png": None, "testing/image_2/a.png": None},
        {"training/label_2/a.txt": KITTI, "training/calib/a.txt": "P0: 1"},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_export_gives_its_boxes_and_splits(layout, tmp_path):
    images, texts = LAYOUTS[layout]
    scenes = read_scenes(write(tmp_path, images, texts), "car").scenes
    assert {scene.source: (scene.split, scene.boxes.tolist()) for scene in scenes} == {
        tmp_path / name: (split, [BOX]) for name, split in images.items() if split is not None
    }


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"boxes.csv": "image,x,y,w,h,split\na.jpg,1,2,30,40,tset"}, "line 2: the split is 'tset'"),
        ({"boxes.csv": "image,x,y,w,h,split\na.jpg,1,2,30,40,test\na.jpg,5,2,30,40,train"}, "both test and train"),
        ({"boxes.csv": "image,x,y,w,h,ignore\na.jpg,1,2,30,40,nein"}, "line 2: ignore is 'nein'"),
        ({"boxes.csv": "image,x,y,w,h,label\na.jpg,1,2,30,40,car\na.jpg,5,2,30,40,"}, "line 3: a box has no class"),
        ({"boxes.csv": "image,x,y,w,h,class_id\na.jpg,1,2,30,40,1\na.jpg,5,2,30,40,2"}, "1, 2 with --class"),
        ({"boxes.csv": "image,x,y,w,h\na.jpg,.1,.2,.3,.4"}, "not in fractions"),
        ({"boxes.csv": "image,x,y,w,h\na.jpg,1,2,30,40\nTotal,1,2,30,40"}, "line 3 names the image 'Total'"),
        ({"info.dat": "a.jpg 1 1 2 30 40", "bg.txt": "a.jpg"}, r"both .*info.dat and .*bg.txt"),
        ({"annotations.xml": "<annotations><image><box/></image></annotations>"}, "CVAT's own format"),
        ({"a.txt": KITTI[:22]}, "line 1 is neither YOLO's 5 numbers nor KITTI's 15 fields"),
        ({"a.txt": "0.5 0.5 0.2 0.2 0"}, "starts with the number of a class"),
        ({"a.txt": YOLO, "data.yaml": "names: car"}, r"data.yaml: .*names"),
    ],
)
def test_what_is_ambiguous_is_named(texts, cause, tmp_path):
    with pytest.raises(SparsightError, match=cause):
        read_scenes(write(tmp_path, ["a.jpg"], texts)).one_class()


def test_lines_about_one_image_make_one_scene(tmp_path):
    write(tmp_path, ["a  b.jpg"], {"info.dat": "a  b.jpg 1 10 20 30 40\na  b.jpg 1 90 20 30 40"})
    assert [scene.boxes.tolist() for scene in read_scenes(tmp_path).scenes] == [[BOX, [90, 20, 30, 40]]]


def test_other_classes_are_counted_and_may_have_empty_boxes(tmp_path):
    write(tmp_path, ["a.jpg"], {"annotations.json": coco("a.jpg", boxes=[(1, BOX), (2, BOX), (2, [5, 5, 9, 0])])})
    assert read_scenes(tmp_path, "CAR").others == {"bus": 1}


def test_the_yaml_that_is_named_gives_the_classes(tmp_path):
    write(tmp_path, ["a.jpg"], {"a.txt": YOLO, "a.yaml": "names: [bus]", "b.yaml": "names: [no]"})
    assert read_scenes(tmp_path / "b.yaml").label == "no"


def test_linked_folders_are_read_once(tmp_path):
    write(tmp_path, ["disk/a.jpg"], {"set/labels/a.txt": YOLO})
    (tmp_path / "set/images").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/back").symlink_to(tmp_path / "set")
    assert [scene.source for scene in read_scenes(tmp_path / "set").scenes] == [tmp_path / "set/images/a.jpg"]


def test_class_folders_are_not_mistaken(tmp_path):
    write(tmp_path / "a", ["bus/a.jpg", "train/b.jpg"], {"bus/a.jpg.xml": "<meta/>", "train.csv": "image,label"})
    assert read_data(tmp_path / "a").names == ("bus", "train")
    write(tmp_path / "b", ["train/x/a.jpg", "test/x/a.jpg", "unsorted/a.jpg"], {})
    with pytest.raises(SparsightError, match="splits test and train, but also unsorted"):
        read_data(tmp_path / "b")
