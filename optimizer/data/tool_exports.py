"""The files of four annotation tools: LabelMe, Create ML, the VGG Image Annotator and Edge Impulse."""

import csv
import io
import math
from pathlib import Path
from typing import Any

import msgspec

from sparsight.optimizer.data.pictures import Reading, around, read_json
from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_text
from sparsight.runtime.media.images import IMAGE_SUFFIXES


class _LabelMeShape(msgspec.Struct):
    label: str | None
    points: list[tuple[float, float]]
    shape_type: str | None = "polygon"
    group_id: int | None = None
    difficult: bool = False


class _LabelMe(msgspec.Struct, rename="camel"):
    shapes: list[_LabelMeShape]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


def _own_image(path: Path, written: str) -> str:
    """The image of the file's own name comes first, since the name inside goes stale when a pair is renamed."""
    suffixes = [Path(written).suffix, *sorted(IMAGE_SUFFIXES)] if Path(written).stem != path.stem else []
    return next((path.stem + one for one in suffixes if (path.parent / (path.stem + one)).is_file()), written)


def read_labelme(path: Path, reading: Reading) -> None:
    with reading.forgiving():
        sheet: _LabelMe = read_json(path, _LabelMe, "a LabelMe file")
        picture = reading.add(
            _own_image(path, sheet.image_path), path, str(path), (sheet.image_width, sheet.image_height)
        )
        objects: dict[object, tuple[_LabelMeShape, list[tuple[float, float]]]] = {}
        for number, shape in enumerate(sheet.shapes):
            points = shape.points
            if shape.shape_type in ("point", "points", "line", "linestrip"):
                reading.problems.append(f"{path}: the {shape.shape_type} {shape.label!r} is no box, and is passed over")
                continue
            if shape.shape_type == "circle" and len(points) == 2:
                (x, y), radius = points[0], math.dist(*points)
                points = [(x - radius, y - radius), (x + radius, y + radius)]
            in_pieces = shape.shape_type != "rectangle" and shape.group_id is not None  # as when half hidden
            objects.setdefault((shape.label, shape.group_id) if in_pieces else number, (shape, []))[1].extend(points)
        for shape, points in objects.values():
            box = around([x for x, _ in points], [y for _, y in points])
            with reading.forgiving():
                picture.mark(shape.label or "", box, str(path), shape.difficult or shape.label == "__ignore__")


class _Rectangle(msgspec.Struct):
    x: float
    y: float
    width: float
    height: float
    label: str = ""


class _CreateMlMark(msgspec.Struct):
    coordinates: _Rectangle  # by its centre
    label: str = ""


class _CreateMl(msgspec.Struct):
    image: str = ""
    imagefilename: str = ""
    camel_name: str = msgspec.field(name="imageFilename", default="")
    annotations: list[_CreateMlMark] = []
    annotation: list[_CreateMlMark] = []


def read_create_ml(path: Path, reading: Reading) -> None:
    entries: list[_CreateMl] = read_json(path, list[_CreateMl], "a Create ML annotation file")
    for number, entry in enumerate(entries):
        place = f"{path}, entry {number}"
        with reading.forgiving():
            picture = reading.add(entry.image or entry.imagefilename or entry.camel_name, path, place)
            for mark in entry.annotations + entry.annotation:
                box = mark.coordinates
                picture.mark(mark.label, [box.x - box.width / 2, box.y - box.height / 2, box.width, box.height], place)


class _ViaShape(msgspec.Struct):
    name: str = ""
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    cx: float = 0
    cy: float = 0
    r: float = 0
    rx: float = 0
    ry: float = 0
    theta: float = 0
    all_points_x: list[float] = []
    all_points_y: list[float] = []

    def box(self) -> list[float]:
        if self.name in ("polygon", "polyline"):
            return around(self.all_points_x, self.all_points_y)
        if self.name not in ("circle", "ellipse"):
            return [self.x, self.y, self.width, self.height]
        cosine, sine = math.cos(self.theta), math.sin(self.theta)
        across = self.r or math.hypot(self.rx * cosine, self.ry * sine)
        down = self.r or math.hypot(self.rx * sine, self.ry * cosine)
        return [self.cx - across, self.cy - down, 2 * across, 2 * down]


class _ViaRegion(msgspec.Struct):
    shape_attributes: _ViaShape
    region_attributes: dict[str, Any] = {}


class _ViaImage(msgspec.Struct):
    filename: str
    regions: list[_ViaRegion | None] | dict[str, _ViaRegion] = []


_VIA_LABELS = "label", "labels", "class", "class_name", "category", "type", "object", "name"


def _via_images(path: Path) -> list[_ViaImage]:
    try:
        if path.suffix.lower() == ".csv":
            rows = csv.DictReader(io.StringIO(read_text(path).lstrip("#"), newline=""))
            regions = {"shape_attributes": "region_shape_attributes", "region_attributes": "region_attributes"}
            entries = [
                {
                    "filename": row["filename"],
                    "regions": [{key: msgspec.json.decode(row[one]) for key, one in regions.items()}],
                }
                for row in rows
            ]
        else:
            content: dict[str, Any] = read_json(path, dict[str, Any], "a VIA file")
            entries = list(msgspec.convert(content.get("_via_img_metadata", content), dict[str, Any]).values())
        return msgspec.convert(entries, list[_ViaImage], strict=False)
    except (msgspec.DecodeError, KeyError, TypeError) as error:
        raise SparsightError(f"{path} is not a VIA file: {error}") from error


def read_via(path: Path, reading: Reading) -> None:
    images = [
        (one.filename, list(filter(None, one.regions.values() if isinstance(one.regions, dict) else one.regions)))
        for one in _via_images(path)
    ]
    keys = {folded(key): key for _, regions in images for region in regions for key in region.region_attributes}
    key = next((keys[name] for name in (*_VIA_LABELS, *(keys if len(keys) == 1 else ())) if name in keys), "")
    require(key or not keys, f"{path}: VIA's attributes are {', '.join(keys.values())}; name the class's one `label`")
    for name, regions in images:
        place = f"{path}, {name}"
        with reading.forgiving():
            picture = reading.add(name, path, place)
            for region in (one for one in regions if one.shape_attributes.name):
                label = region.region_attributes.get(key)
                ticked = " ".join(one for one in label if label[one]) if isinstance(label, dict) else label
                picture.mark("" if ticked is None else str(ticked), region.shape_attributes.box(), place)


class _EdgeImpulseFile(msgspec.Struct, rename="camel"):
    path: str
    category: str = ""
    bounding_boxes: list[_Rectangle] = []


class _EdgeImpulse(msgspec.Struct, rename="camel"):
    bounding_boxes: dict[str, list[_Rectangle]] = {}  # in bounding_boxes.labels
    files: list[_EdgeImpulseFile] = []  # in info.labels


def read_edge_impulse(path: Path, reading: Reading) -> None:
    listing: _EdgeImpulse = read_json(path, _EdgeImpulse, "an Edge Impulse label file")
    for entry in listing.files or [_EdgeImpulseFile(name, "", boxes) for name, boxes in listing.bounding_boxes.items()]:
        place = f"{path}, {entry.path}"
        with reading.forgiving():
            picture = reading.add(entry.path, path, place)
            picture.split = SPLITS.get(entry.category, "")
            for box in entry.bounding_boxes:
                picture.mark(box.label, [box.x, box.y, box.width, box.height], place)
