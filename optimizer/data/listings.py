"""Formats in which one file annotates many images: COCO, CSV and OpenCV's info.dat."""

import csv
import io
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from sparsight.optimizer.data.pictures import Picture, from_corners, lines, locate, numbers, stated_split
from sparsight.optimizer.data.scenes import folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_text
from sparsight.runtime.media.images import is_image


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    split: str | None = None
    sequence: int | str | None = None
    frame: int | None = None


class _CocoBox(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: int | bool | None = 0
    ignore: int | bool | None = 0


class _CocoClass(msgspec.Struct):
    id: int | str
    name: str


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoBox]
    categories: list[_CocoClass]


def _coco(path: Path) -> list[Picture]:
    try:
        coco = msgspec.json.decode(read_text(path), type=_Coco, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SparsightError(f"{path} is not a COCO annotation file: {error}") from error
    names, pictures = {str(one.id): one.name for one in coco.categories}, {}
    for image in coco.images:
        place = f"{path}, image {image.id}"
        require(str(image.id) not in pictures, f"{path}: two images have the id {image.id}")
        size = (image.width, image.height) if image.width and image.height else None
        group = "" if image.sequence is None else f"sequence {image.sequence}"
        pictures[str(image.id)] = Picture(
            locate(image.file_name, path, place), path, size, group, stated_split(image.split or "", place)
        )
        pictures[str(image.id)].classes = list(names.values())
        if group:
            pictures[str(image.id)].frame = len(pictures) if image.frame is None else image.frame
    for number, box in enumerate(coco.annotations):
        place = f"{path}, annotation {number}"
        require(str(box.image_id) in pictures, f"{place}: no image has the id {box.image_id}")
        require(str(box.category_id) in names, f"{place}: no category has the id {box.category_id}")
        pictures[str(box.image_id)].mark(names[str(box.category_id)], box.bbox, place, bool(box.iscrowd or box.ignore))
    return list(pictures.values())


_COLUMNS = {
    "image": ("image", "file", "filename", "path", "imagepath", "filepath", "imagename"),
    "label": ("label", "class", "classname", "category", "labelname", "classid", "categoryid"),
    "ignore": ("ignore", "iscrowd", "difficult"),
}
_YES, _NO = ("1", "1.0", "true", "t", "yes", "y", "x"), ("", "0", "0.0", "false", "f", "no", "n")


def _csv(path: Path) -> list[Picture]:
    """A header names the columns: the image, then x, y, width, height or xmin, ymin, xmax, ymax."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        headers = ([re.sub(r"[\W_]", "", folded(cell)) for cell in row] for row in reader)
        header = next((row for row in headers if set(row) & set(_COLUMNS["image"]) and {"x", "xmin"} & set(row)), None)
        if header:
            break
    else:
        raise SparsightError(
            f"{path} needs a header with image, x, y, width, height, or with image, xmin, ymin, xmax, ymax"
        )
    keys = (
        ("xmin", "ymin", "xmax", "ymax")
        if "xmin" in header
        else ("x", "y", "w", "h")
        if "w" in header
        else ("x", "y", "width", "height")
    )
    require(all(header.count(key) == 1 for key in keys), f"{path} needs one column each for {', '.join(keys)}")
    pictures = []
    for row in reader:
        if not "".join(row).strip() or row[0].startswith("#"):
            continue
        place, cells = f"{path}, line {reader.line_num}", dict(zip(header, map(str.strip, row), strict=False))
        require(not "".join(row[len(header) :]).strip(), f"{place} has more cells than the header")
        name, label, ignore = (next((cells[key] for key in names if key in cells), "") for names in _COLUMNS.values())
        require(folded(ignore) in _YES + _NO, f"{place}: ignore is {ignore!r}, but must be 1, 0, true, false or empty")
        split = stated_split(cells.get("split", ""), place)
        pictures.append(picture := Picture(locate(name, path, place), path, None, cells.get("group", ""), split))
        if any(cells.get(key) for key in keys):  # a row with no box is a background
            box = numbers([cells.get(key, "").replace(",", "." if delimiter != "," else ",") for key in keys], place)
            picture.mark(label, from_corners(*box) if "xmin" in keys else box, place, folded(ignore) in _YES)
    return pictures


def _info_dat(path: Path) -> list[Picture]:
    """Lines of path, count and boxes. Backgrounds are listed in bg.txt beside it."""
    pictures = []
    for place, line in lines(path):
        words = line.split()
        end = next((index for index, word in enumerate(words) if is_image(Path(word.strip('"')))), 0) + 1
        picture = Picture(locate(line.rsplit(maxsplit=len(words) - end)[0].strip('"'), path, place), path)
        (count,) = numbers(words[end : end + 1], place, 1)
        values = numbers(words[end + 1 :], place, 4 * int(count))
        for start in range(0, len(values), 4):
            picture.mark("", values[start : start + 4], place)
        pictures.append(picture)
    backgrounds = path.with_name("bg.txt")
    return pictures + [
        Picture(locate(line.strip('"'), backgrounds, place), backgrounds)
        for place, line in (lines(backgrounds) if backgrounds.exists() else ())
    ]


BY_SUFFIX: dict[str, Callable[[Path], list[Picture]]] = {
    ".json": _coco,
    ".csv": _csv,
    ".tsv": _csv,
    ".dat": _info_dat,
    ".txt": _info_dat,
}
