"""Formats in which one file annotates many images: COCO, CSV and OpenCV's info.dat."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import msgspec

from sparsight.optimizer.data.pictures import (
    Picture,
    Reading,
    around,
    from_corners,
    lines,
    numbers,
    read_json,
    stated_split,
)
from sparsight.optimizer.data.scenes import folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_text
from sparsight.runtime.media.images import is_image


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None
    split: str | None = None
    sequence: int | str | None = None
    frame: int | None = None
    video_id: int | str | None = None
    frame_id: int | None = None


class _CocoAttributes(msgspec.Struct):
    rotation: float | None = 0  # CVAT's, in degrees about the centre


class _CocoBox(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    bbox: list[float | None] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"[]")  # decoded only where there is no box
    iscrowd: int | bool | None = 0
    ignore: int | bool | None = 0
    attributes: _CocoAttributes | list[Any] | None = None

    def box(self) -> list[float]:
        if self.bbox:
            return [float("nan") if value is None else value for value in self.bbox]
        try:
            points = [
                one for outline in msgspec.json.decode(self.segmentation, type=list[list[float]]) for one in outline
            ]
        except msgspec.DecodeError:
            return []
        return around(points[::2], points[1::2])


class _CocoClass(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: Any = None


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoBox] = []  # a test split's file may have none
    categories: list[_CocoClass] = []
    info: Any = None
    licenses: Any = None


def _coco_terms(coco: _Coco, reading: Reading) -> None:
    info = coco.info if isinstance(coco.info, dict) else {}
    licences = (
        [one.get("name") for one in coco.licenses if isinstance(one, dict)] if isinstance(coco.licenses, list) else []
    )
    reading.terms += [one for one in (info.get("terms"), *licences) if isinstance(one, str)]
    reading.teachers += [info["teacher"]] if isinstance(info.get("teacher"), str) else []


def read_coco(path: Path, reading: Reading) -> None:
    coco: _Coco = read_json(path, _Coco, "a COCO annotation file")
    names, pictures = {str(one.id): str(one.name) for one in coco.categories}, dict[str, Picture | None]()
    require(len(names) == len(coco.categories), f"{path}: two categories have the same id")
    parents = [one.supercategory for one in coco.categories if one.supercategory != one.name]
    reading.classes += [name for name in names.values() if name not in parents]  # Roboflow lists the parent too
    _coco_terms(coco, reading)
    for image in coco.images:
        place = f"{path}, image {image.id}"
        require(str(image.id) not in pictures, f"{path}: two images have the id {image.id}")
        pictures[str(image.id)], split = None, stated_split(image.split or "", place)
        with reading.forgiving():
            picture = pictures[str(image.id)] = reading.add(image.file_name, path, place, (image.width, image.height))
            picture.split = split
            if (video := image.video_id if image.sequence is None else image.sequence) is not None:
                picture.group = f"sequence {video}"
                picture.frame = next(one for one in (image.frame, image.frame_id, len(pictures)) if one is not None)
    for number, box in enumerate(coco.annotations):
        place, kind = f"{path}, annotation {number}", str(box.category_id)
        with reading.forgiving():
            require(str(box.image_id) in pictures, f"{place}: no image has the id {box.image_id}")
            require(kind in names or (box.category_id is None and not names), f"{place}: no category has the id {kind}")
            if owner := pictures[str(box.image_id)]:
                degrees = box.attributes.rotation if isinstance(box.attributes, _CocoAttributes) else 0
                owner.mark(names.get(kind, ""), box.box(), place, bool(box.iscrowd or box.ignore), degrees or 0)


_COLUMNS = {
    "image": ("image", "file", "filename", "path", "imagepath", "filepath", "imagename", "imageid"),
    "label": ("label", "class", "classname", "category", "labelname", "classid", "categoryid"),
    "ignore": ("ignore", "iscrowd", "difficult"),
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom")
_SIZES = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("bboxx", "bboxy", "bboxwidth", "bboxheight"),
    ("left", "top", "width", "height"),
)
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y", "x"), ("", "0", "0.0", "false", "f", "no", "n")
_HEADER_WITHIN = 1 << 14  # characters


def csv_layout(text: str) -> tuple[str, int, list[str], tuple[str, ...]] | None:
    """The delimiter, the header's row and names, and the names of a box's four columns; or None for another table."""
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text[:_HEADER_WITHIN], newline=""), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(rows):
            header = [re.sub(r"[\W_]", "", folded(cell)) for cell in row]
            keys = next((keys for keys in _CORNERS + _SIZES if set(keys) <= set(header)), None)
            if keys and set(header) & set(_COLUMNS["image"]):
                return delimiter, number, header, keys
    return None


def _maybe_thousands(text: str, delimiter: str) -> set[str]:
    """Cells such as 1,040 and 1.040, unless other numbers in the file show that the mark is decimal."""
    cells = {cell.strip() for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row}
    unclear = set()
    for mark in "," if delimiter == "," else ",.":
        marked = {cell for cell in cells if re.fullmatch(rf"-?\d+[{mark}]\d+", cell)}
        if all(re.fullmatch(r"[1-9]\d?.\d{3}", cell) for cell in marked):
            unclear |= marked
    return unclear


def read_csv(path: Path, reading: Reading) -> None:
    """A header names the columns: the image, then x, y, width, height or xmin, ymin, xmax, ymax."""
    if not (layout := csv_layout(text := read_text(path))):
        raise SparsightError(
            f"{path} needs a header with image, x, y, width, height, or with image, xmin, ymin, xmax, ymax"
        )
    delimiter, header_row, header, keys = layout
    require(all(header.count(key) == 1 for key in keys), f"{path} needs one column each for {', '.join(keys)}")
    grouped = _maybe_thousands(text, delimiter)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for number, row in enumerate(reader):
        if number <= header_row or not "".join(row).strip() or row[0].startswith("#"):
            continue
        place, cells = f"{path}, line {reader.line_num}", dict(zip(header, map(str.strip, row), strict=False))
        require(not "".join(row[len(header) :]).strip(), f"{place} has more cells than the header")
        name, label, ignore = (next((cells[key] for key in names if key in cells), "") for names in _COLUMNS.values())
        require(folded(ignore) in _YES + _NO, f"{place}: ignore is {ignore!r}, but must be 1, 0, true, false or empty")
        split, words = stated_split(cells.get("split", ""), place), [cells.get(key, "") for key in keys]
        if unclear := [word for word in words if word in grouped]:
            raise SparsightError(f"{place}: {unclear[0]} may be a thousand or a fraction; save it with no separator")
        with reading.forgiving():
            box = numbers([word.replace(",", ".") for word in words], place) if any(words) else None
            picture = reading.add(name, path, place)
            picture.group, picture.split = cells.get("group", ""), split
            if box:  # a row with no box is a background
                picture.mark(label, from_corners(*box) if keys in _CORNERS else box, place, folded(ignore) in _YES)


def read_info_dat(path: Path, reading: Reading) -> None:
    """Lines of path, count and boxes. Backgrounds are listed in bg.txt beside it."""
    for place, line in lines(path):
        words = line.split()
        end = next((index for index, word in enumerate(words) if is_image(Path(word.strip('"')))), 0) + 1
        with reading.forgiving():
            (count,) = numbers(words[end : end + 1], place, 1)
            values = numbers(words[end + 1 :], place, 4 * int(count))
            picture = reading.add(line.rsplit(maxsplit=len(words) - end)[0].strip('"'), path, place)
            for start in range(0, len(values), 4):
                picture.mark("", values[start : start + 4], place)
    backgrounds = path.with_name("bg.txt")
    for place, line in lines(backgrounds) if backgrounds.exists() else ():
        with reading.forgiving():
            reading.add(line.strip('"'), backgrounds, place)
