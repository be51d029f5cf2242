"""Other tools' formats, and the mistakes that real sets have."""

import json
import re

import cv2
import globox
import numpy as np
import pytest
from PIL import Image, ImageOps

from sparsight import SparsightError
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.sources import read_data

IMAGE = cv2.imencode(".png", np.zeros((100, 200), np.uint8))[1].tobytes()
BOX, LINE = [20, 10, 40, 30], "0 0.2 0.25 0.2 0.3"
NAMES = [f"{letter}.png" for letter in "pqrst"]


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, bytes | str) else json.dumps(content)
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return root


def pictures(folder="", names=NAMES):
    return {folder + name: IMAGE for name in names}


def yolo(folder="", names=NAMES, line=LINE):
    return pictures(f"{folder}images/", names) | {f"{folder}labels/{name[:-4]}.txt": line for name in names}


def coco(*extra, names=NAMES, **fields):
    return {
        "images": [{"id": name, "file_name": name, "width": 200, "height": 100} for name in names],
        "annotations": [{"image_id": name, "category_id": 1, "bbox": BOX} | fields for name in names]
        + [{"image_id": names[0], "category_id": 1} | one for one in extra],
        "categories": [{"id": 1, "name": "cone"}],
    }


def voc(name="cone", corners=(21, 11, 60, 40)):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    return f"<annotation><object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"


def each(suffix, content):
    return {name[:-4] + suffix: content(name) for name in NAMES}


@pytest.mark.parametrize("writer", ["labelme", "via_json", "coco", "yolo_v5"])
def test_what_another_library_writes_is_read(writer, tmp_path):
    rng, truth = np.random.default_rng(0), {}
    for name in NAMES:
        truth[name] = [(str(rng.choice(["0", "1"])), rng.integers(3, 48, 4).tolist()) for _ in range(3)]
    annotations = globox.AnnotationSet(
        globox.Annotation(
            name,
            (200, 100),
            [globox.BoundingBox(label=one, xmin=x, ymin=y, xmax=x + w, ymax=y + h) for one, (x, y, w, h) in boxes],
        )
        for name, boxes in truth.items()
    )
    write(tmp_path, pictures())
    options = {"via_json": {"image_folder": tmp_path}, "coco": {"auto_ids": True}}.get(writer, {})
    getattr(annotations, f"save_{writer}")(tmp_path / "export.json" if options else tmp_path, **options)
    data = read_scenes(tmp_path)
    assert not data.problems and truth == {
        one.source.name: [(data.classes[k], box) for k, box in zip(one.class_id, one.boxes.tolist(), strict=True)]
        for one in data.scenes
    }


def labelme(*shapes):
    return pictures() | each(".json", lambda name: {"imagePath": "..\\old.png", "shapes": list(shapes)})


RECTANGLE = dict(zip(("x", "y", "width", "height"), BOX, strict=True))
PIECE = {"label": "cone", "shape_type": "polygon", "group_id": 1}
ELLIPSE = {"name": "ellipse", "cx": 40, "cy": 25, "rx": 20, "ry": 15}
VIA_ROW = '{},1,"{{}}",1,0,"{}","{{""kind"":""cone""}}"\n'
# Each gives BOX once on every one of NAMES, with no problem.
CLEAN = {
    "LabelMe, dragged upwards": labelme({"label": "cone", "shape_type": "rectangle", "points": [[60, 40], [20, 10]]}),
    "LabelMe, in two pieces": labelme(
        PIECE | {"points": [[20, 10], [30, 10], [25, 20]]}, PIECE | {"points": [[50, 30], [60, 40], [50, 40]]}
    ),
    "Create ML": pictures()
    | {
        "boxes.json": [
            {"imagefilename": name, "annotation": [{"label": "cone", "coordinates": RECTANGLE | {"x": 40, "y": 25}}]}
            for name in NAMES
        ]
    },
    "VIA, a project": pictures("shots/")
    | {
        "project.json": {
            "_via_settings": {},
            "_via_img_metadata": {
                name: {
                    "filename": name,
                    "regions": [
                        {"shape_attributes": ELLIPSE, "region_attributes": {"by": "A", "Type": {"cone": True}}}
                    ],
                }
                for name in NAMES
            },
        }
    },
    "VIA, CSV": pictures()
    | {
        "via.csv": "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,"
        "region_attributes\n"
        + "".join(VIA_ROW.format(name, json.dumps(RECTANGLE | {"name": "rect"}).replace('"', '""')) for name in NAMES)
    },
    "Edge Impulse, an export": pictures("training/")
    | {
        "info.labels": {
            "files": [{"path": f"training/{name}", "boundingBoxes": [RECTANGLE | {"label": "cone"}]} for name in NAMES]
        },
        "training/bounding_boxes.labels": {"boundingBoxes": {name: [RECTANGLE | {"label": "cone"}] for name in NAMES}},
    },
    "makesense CSV": pictures()
    | {
        "my labels.csv": "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\n"
        + "".join(f"cone,20,10,40,30,{name.upper()}\n" for name in NAMES)
    },
    "CSV, from a German spreadsheet": pictures()
    | {"a.csv": "image;x;y;w;h;label\n" + "".join(f"{name};20,000;10,0;40;30;cone\u00a0\n" for name in NAMES)},
    "COCO, with Python's NaN": pictures() | {"a.json": coco(area=float("nan"))},
    "YOLO, trained on the yaml's own folder": yolo() | {"data.yaml": "train: .\nnames: [cone]"},
    "COCO, turned by CVAT": pictures() | {"a.json": coco(bbox=[25, 5, 30, 40], attributes={"rotation": 270})},
    "COCO, outlines only": pictures() | {"a.json": coco(bbox=[], segmentation=[[20, 10, 60, 12, 30, 40]])},
    "COCO, dragged upwards": pictures() | {"a.json": coco(bbox=[60, 40, -40, -30])},
    "COCO, a box twice": pictures() | {"a.json": coco({"bbox": BOX})},
    "COCO, beside a sample": pictures() | {"a.json": coco(), "coco_sample.json": coco(names=NAMES[:1])},
    "VOC, sides exchanged": pictures() | each(".xml", lambda _: voc(corners=(60, 11, 21, 40))),
    "YOLO, with a confidence": yolo(line=LINE + " 0.87"),
    "YOLO, tracked": yolo(line=LINE + " 0.87 4"),
    "YOLO, decimal commas": yolo(line=LINE.replace(".", ",")),
    "YOLO, commas": yolo(line=LINE.replace(" ", ", ")),
    "YOLO, named with the suffix": pictures() | each(".png.txt", lambda _: LINE),
    "YOLO, in any folder": pictures("img/") | {f"ann/{name[0]}.txt": LINE for name in NAMES},
    "YOLO, beside a stray VOC file": yolo() | {"images/p.xml": voc(corners=(1, 1, 9, 9))},
}


@pytest.mark.parametrize("case", CLEAN)
def test_every_spelling_gives_the_box(case, tmp_path):
    data = read_scenes(write(tmp_path, CLEAN[case]))
    assert {one.source.name: one.boxes.tolist() for one in data.scenes} == {name: [BOX] for name in NAMES}
    assert not data.problems and data.classes in (("cone",), ("0",))


SPLIT = yolo("day/", NAMES[:3]) | yolo("night/", NAMES[3:])
YAML = {"train": "day/images", "val": "night/images", "names": ["cone"]}
SOLO = yolo("day/") | {"data.yaml": YAML}
# Each gives the same boxes, and one problem.
FLAWED = {
    r"annotation 5: .* width 0": pictures() | {"a.json": coco({"bbox": [5, 5, 0, 0]})},
    r"annotation 5: .* outside the image": pictures() | {"a.json": coco({"bbox": [500, 5, 9, 9]})},
    r"annotation 5: .* not four numbers": pictures() | {"a.json": coco({"bbox": [5, None, 9, 9]})},
    r"no category has the id 7": pictures() | {"a.json": coco({"bbox": BOX, "category_id": 7})},
    r"names the image 'gone.png'": pictures() | {"a.json": coco(names=[*NAMES, "gone.png"])},
    r"cannot read .*u.png": pictures() | {"u.png": b"", "a.json": coco(names=[*NAMES, "u.png"])},
    r"u.txt, line 1: YOLO boxes are fractions": yolo() | yolo(names=["u.png"], line="0 40 25 40 30"),
    r"gone.txt has no image": yolo() | {"labels/gone.txt": LINE},
    r"gone.xml names the image": pictures() | each(".xml", lambda _: voc()) | {"gone.xml": voc()},
    r"p.txt, line 2: class 1 has no name": yolo() | {"classes.txt": "cone", "labels/p.txt": f"{LINE}\n1{LINE[1:]}"},
    r"has no box and is left out: sign": yolo() | {"classes.txt": "cone\nsign"},
    r"labelled only in .*u.xml": yolo() | {"images/u.png": IMAGE, "images/u.xml": voc()},
    r"val is 'night/images', which is not in": SOLO,
    r"none of the 1 images of the val split": SOLO | {"night/images/u.png": IMAGE},
    r"in no split.*u.png": SPLIT | {"data.yaml": YAML} | yolo("dusk/", ["u.png"]),
    r"train.txt names what is not there: images/u.png": yolo()
    | {"train.txt": "\n".join(f"images/{name}" for name in [*NAMES, "u.png"])},
}


@pytest.mark.parametrize("problem", FLAWED)
def test_one_flaw_is_named_and_costs_nothing_else(problem, tmp_path, caplog):
    data = read_scenes(write(tmp_path, FLAWED[problem]))
    assert {one.source.name: one.boxes.tolist() for one in data.scenes} == {name: [BOX] for name in NAMES}
    assert len(data.problems) == 1 and re.search(problem, data.problems[0]) and data.problems[0] in caplog.text


@pytest.mark.parametrize(
    ("place", "path", "given"),
    [
        ("data.yaml", "set", "data.yaml"),
        ("data.yaml", "set", "."),
        ("configs/cones.yml", "../set", "configs/cones.yml"),
        ("configs/cones.yml", "../set", "configs"),
        ("configs/cones.yml", "{root}/set", "configs/cones.yml"),
        ("configs/cones.yml", "set", "configs/cones.yml"),
        ("set/data.yaml", "../datasets/cones", "set"),
        ("set/data.yaml", "C:\\Users\\me\\set", "set/data.yaml"),
        ("set/data.yaml", "", "."),
    ],
)
@pytest.mark.parametrize("relative", [False, True])
def test_a_yaml_leads_to_its_data(place, path, given, relative, tmp_path, monkeypatch):
    write(tmp_path / "set", SPLIT)
    monkeypatch.chdir(write(tmp_path, {place: YAML | {"path": path.format(root=tmp_path)}}))
    data = read_scenes(given if relative else tmp_path / given)
    assert [(one.split, one.boxes.tolist()) for one in data.scenes] == 3 * [("train", [BOX])] + 2 * [("val", [BOX])]
    assert data.classes == ("cone",) and not data.problems


def test_a_mot_sequence_is_a_video_with_ignore_regions(tmp_path):
    rows = ["1,1,21,11,40,30,1,1,1", "1,2,91,11,9,9,0,7,1", "1,3,1,1,90,90,0,3,1", "3;1;21,0;11;40;30;1;1;0,05"]
    frames = pictures("train/MOT17-02/img1/", [f"{frame:06}.png" for frame in (1, 2, 3)])
    texts = {"train/MOT17-02/gt/gt.txt": "\n".join(rows), "train/MOT17-02/det/det.txt": "1,-1,5,5,9,9,1"}
    data = read_scenes(write(tmp_path, frames | texts))
    assert data.classes == ("person",) and len({(one.group, one.split) for one in data.scenes}) == 1
    assert [(one.frame, one.boxes.tolist(), one.ignore.tolist()) for one in data.scenes] == [
        (1, [BOX], [[90, 10, 9, 9]]),
        (2, [], []),
        (3, [], [BOX]),
    ]


def test_classes_keep_their_order_and_their_own_ignore_regions(tmp_path):
    listing = coco({"bbox": [1, 1, 9, 9], "category_id": 0}, {"bbox": [2, 2, 9, 9], "iscrowd": 1}, names=NAMES[:1])
    listing["categories"].append({"id": 0, "name": "bin"})
    listing["licenses"] = [{"id": 1, "name": "CC BY 4.0"}]
    data = read_scenes(write(tmp_path, pictures() | {"a.json": listing}))
    assert (data.classes, data.terms, data.unlabelled) == (("cone", "bin"), "CC BY 4.0", 4)
    assert data.scenes[0].class_id.tolist() == [0, 1] and data.scenes[0].ignore_class.tolist() == [0]
    (only,) = data.one_class("BIN").scenes
    assert only.boxes.tolist() == [[1, 1, 9, 9]] and only.class_id.tolist() == [0] and not len(only.ignore)
    with pytest.raises(SparsightError, match="no class 'con'; choose one of cone, bin"):
        data.select(["bin", "con"])


@pytest.mark.parametrize(
    ("common", "rare", "suspect"),
    [
        *(("cone", rare, True) for rare in ("cnoe", "cones", "con", "cpne")),
        ("traffic cone", "traffic_cone", True),
        ("car", "cra", True),
        ("car", "cat", False),
        ("cone", "person", False),
        ("class1", "class2", False),
        ("helmet", "no helmet", False),
    ],
)
def test_a_rare_name_near_a_common_one_is_suspect(common, rare, suspect, tmp_path):
    files = pictures() | each(".xml", lambda name: voc(rare if name == "p.png" else common))
    problems = read_scenes(write(tmp_path, files), common).problems
    assert [repr(rare) in problem for problem in problems] == [True] * suspect


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_that_were_sized_before_the_exif_turn_land_on_the_object(orientation, tmp_path):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    exif[0x0112] = orientation
    stored.paste(255, (90, 10, 130, 40))
    stored.save(tmp_path / "p.png", exif=exif)
    left, top, right, bottom = ImageOps.exif_transpose(Image.open(tmp_path / "p.png")).getbbox()
    upright = [left, top, right - left, bottom - top]
    for drawn in [90, 10, 40, 30], upright:
        (scene,) = read_scenes(write(tmp_path, {"result.json": coco(names=["p.png"], bbox=drawn)})).scenes
        assert scene.boxes.tolist() == [upright] and scene.colour().shape == (200, 100, 3)
    with pytest.raises(SparsightError, match="EXIF"):
        read_scenes(write(tmp_path, {"result.json": coco(names=["p.png"])}))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (pictures(), r"It holds 5 images\. `sparsight label`"),
        (pictures("img/") | {"ann/p.mat": "x"}, r"5 images, 1 \.mat file \(ann.p\.mat\)"),
        (pictures() | {"tasks.json": [{"value": {"rectanglelabels": ["cone"]}}]}, "Label Studio's own format"),
        (yolo(line=LINE.encode("utf-16")), "not UTF-8"),
        (pictures() | {"a.csv": "image;x;y;w;h\np.png;1.020;10;40,5;30"}, "1.020 may be a thousand or a fraction"),
        (pictures("cone/") | pictures("floor/"), "'cone' and 'floor' do not tell .* --class"),
    ],
)
def test_what_is_not_understood_is_described(files, message, tmp_path):
    with pytest.raises(SparsightError, match=message):
        read_data(write(tmp_path, files)).with_object(None)
