"""Reading annotated images: COCO, YOLO, Pascal VOC, KITTI, OpenCV's info.dat, and CSV."""

import csv
import dataclasses
import io
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import yaml

from sparsight.optimizer.data.scenes import SPLITS, Scene, Scenes, as_boxes
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, read_text
from sparsight.runtime.images import images_in, is_hidden, is_image, read_image

MAX_COORDINATE = 1e6


@dataclasses.dataclass
class _Picture:
    path: Path
    size: tuple[int, int] | None = None
    group: str = ""
    split: str = ""
    marks: list[tuple[str, Sequence[float], bool]] = dataclasses.field(default_factory=list)  # class, box, ignored

    def mark(self, name: str, box: Sequence[float], place: str, ignored: bool = False) -> None:
        require(all(abs(value) < MAX_COORDINATE for value in box), f"{place}: the box {list(box)} is out of range")
        require(ignored or min(box[2:]) > 0, f"{place}: a box has width {box[2]:g} and height {box[3]:g}")
        self.marks.append((name.strip(), box, ignored))


def _numbers(words: Sequence[str | None], place: str, count: int = 4) -> list[float]:
    try:
        numbers = [float(word or "") for word in words]
    except ValueError:
        numbers = []
    require(
        len(numbers) == count and all(map(math.isfinite, numbers)),
        f"{place}: expected {count} numbers, but found {list(words)}",
    )
    return numbers


def _from_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right - left, bottom - top]


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield f"{path}, line {number}", words


def _locate(name: str, listing: Path) -> Path:
    """An image that `listing` names, relative to it or to the usual folders beside it."""
    relative, folder = Path(name.strip().replace("\\", "/")), listing.parent
    named = listing.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
    roots = [
        folder,
        folder / "images",
        folder.parent,
        *(folder.parent / one for one in ("images", "JPEGImages", named, f"images/{named}")),
    ]
    for path in (*(root / relative for root in roots), *(root / relative.name for root in roots)):
        if path.is_file():
            return path
    raise SparsightError(f"{listing} names the image {name!r}, which is not at {folder / relative}")


def _split_of(path: Path, root: Path) -> str:
    parts = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return next((SPLITS[part.lower()] for part in reversed(parts) if part.lower() in SPLITS), "")


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None
    split: str | None = None
    sequence: int | str | None = None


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


def _coco(path: Path) -> list[_Picture]:
    try:
        coco = msgspec.json.decode(read_text(path), type=_Coco, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SparsightError(f"{path} is not a COCO annotation file: {error}") from error
    names, pictures = {str(one.id): one.name for one in coco.categories}, {}
    for image in coco.images:
        require(str(image.id) not in pictures, f"{path}: two images have the id {image.id}")
        size = (image.width, image.height) if image.width and image.height else None
        group = "" if image.sequence is None else f"sequence {image.sequence}"
        pictures[str(image.id)] = _Picture(
            _locate(image.file_name, path), size, group, SPLITS.get((image.split or "").strip().lower(), "")
        )
    for number, box in enumerate(coco.annotations):
        place = f"{path}, annotation {number}"
        require(str(box.image_id) in pictures, f"{place}: no image has the id {box.image_id}")
        require(str(box.category_id) in names, f"{place}: no category has the id {box.category_id}")
        pictures[str(box.image_id)].mark(names[str(box.category_id)], box.bbox, place, bool(box.iscrowd or box.ignore))
    return list(pictures.values())


_COLUMNS = {
    "image": ("image", "file", "filename", "path", "imagepath", "filepath", "imagename"),
    "label": ("label", "class", "classname", "category"),
}


def _csv(path: Path) -> list[_Picture]:
    """A header names the columns: the image, then x, y, width, height or xmin, ymin, xmax, ymax."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        headers = ([re.sub(r"[\W_]", "", cell).lower() for cell in row] for row in reader)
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
    pictures: dict[Path, _Picture] = {}
    for row in reader:
        if not "".join(row).strip() or row[0].startswith("#"):
            continue
        place, cells = f"{path}, line {reader.line_num}", dict(zip(header, map(str.strip, row), strict=False))
        require(not "".join(row[len(header) :]).strip(), f"{place} has more cells than the header")
        name, label = (next((cells[key] for key in _COLUMNS[column] if key in cells), "") for column in _COLUMNS)
        image = _locate(name, path)
        picture = pictures.setdefault(
            image, _Picture(image, None, cells.get("group", ""), SPLITS.get(cells.get("split", "").lower(), ""))
        )
        if any(cells.get(key) for key in keys):  # a row with no box is a background
            box = _numbers([cells.get(key, "").replace(",", "." if delimiter != "," else ",") for key in keys], place)
            ignored = cells.get("ignore", "").lower() not in ("", "0", "0.0", "false", "no")
            picture.mark(label or "object", _from_corners(*box) if "xmin" in keys else box, place, ignored)
    return list(pictures.values())


def _info_dat(path: Path) -> list[_Picture]:
    """Lines of path, count and boxes. Backgrounds are listed in bg.txt beside it."""
    pictures = []
    for place, words in _lines(path):
        end = next((index for index, word in enumerate(words) if is_image(Path(word.strip('"')))), 0) + 1
        picture = _Picture(_locate(" ".join(words[:end]).strip('"'), path))
        (count,) = _numbers(words[end : end + 1], place, 1)
        numbers = _numbers(words[end + 1 :], place, 4 * int(count))
        for start in range(0, len(numbers), 4):
            picture.mark("object", numbers[start : start + 4], place)
        pictures.append(picture)
    backgrounds = path.with_name("bg.txt")
    return pictures + [
        _Picture(_locate(" ".join(words), backgrounds))
        for _, words in (_lines(backgrounds) if backgrounds.exists() else ())
    ]


def _voc(root: Path, files: list[Path]) -> list[_Picture]:
    lists = [path for name in SPLITS if (path := root / "ImageSets" / "Main" / f"{name}.txt").exists()]
    splits = {words[0]: SPLITS[path.stem] for path in lists for _, words in _lines(path)}
    pictures = []
    for path in files:
        try:
            tree = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
            raise SparsightError(f"cannot read {path}: {error}") from error
        sides = [
            round(side)
            for side in _numbers([tree.findtext(f"size/{side}") or "0" for side in ("width", "height")], str(path), 2)
        ]
        image = _locate(tree.findtext("filename") or f"{path.stem}.jpg", path)
        picture = _Picture(image, (sides[0], sides[1]) if all(sides) else None, "", splits.get(path.stem, ""))
        for element in tree.findall("object"):
            left, top, right, bottom = _numbers(
                [element.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")], str(path)
            )
            difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            picture.mark(
                element.findtext("name") or "object",
                _from_corners(left - 1, top - 1, right, bottom),
                str(path),
                difficult,
            )
        pictures.append(picture)
    return pictures


def _yolo_names(root: Path) -> dict[int, str]:
    for path in sorted(root.glob("*.y*ml")):
        try:
            names: Any = yaml.safe_load(read_text(path))["names"]
            return {
                int(key): str(name) for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
            }
        except (yaml.YAMLError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise SparsightError(f"{path} has no list of class names: {' '.join(str(error).split())}") from error
    listing = next(iter([*root.rglob("classes.txt"), *root.glob("*.names")]), None)
    return dict(enumerate(" ".join(words) for _, words in _lines(listing))) if listing else {}


def _label_file(image: Path, root: Path) -> Path:
    folders = [
        {"images": "labels", "image_2": "label_2"}.get(part, part) for part in image.relative_to(root).parts[:-1]
    ]
    beside = image.with_suffix(".txt")
    return beside if beside.exists() else root.joinpath(*folders, beside.name)


def _text_labels(root: Path, images: list[Path]) -> list[_Picture]:
    """A file for each image. KITTI's lines have 15 fields, and YOLO's 5. With no file, an image is a background."""
    names, pictures = _yolo_names(root), []
    for image in images:
        picture, labels = _Picture(image), _label_file(image, root)
        if "image_2" in image.parts and not labels.exists():
            continue  # KITTI's test images have objects but no labels
        for place, words in _lines(labels) if labels.exists() else ():
            if len(words) >= 15 and not words[0].isdigit():
                picture.mark(words[0], _from_corners(*_numbers(words[4:8], place)), place, words[0] == "DontCare")
                continue
            kind, x, y, width, height = _numbers(words, place, 5)
            require(
                max(x, y, width, height) <= 1.5,
                f"{place}: YOLO boxes are fractions of the image, but this one is {' '.join(words[1:])}",
            )
            rows, columns = picture.size[::-1] if picture.size else read_image(image).shape[:2]
            picture.size = columns, rows
            box = [(x - width / 2) * columns, (y - height / 2) * rows, width * columns, height * rows]
            picture.mark(names.get(int(kind), str(int(kind))), box, place)
        pictures.append(picture)
    return pictures


_BY_SUFFIX: dict[str, Callable[[Path], list[_Picture]]] = {
    ".json": _coco,
    ".csv": _csv,
    ".tsv": _csv,
    ".dat": _info_dat,
    ".txt": _info_dat,
}


def _reader(path: Path) -> Callable[[], list[_Picture]] | None:
    if path.is_file():
        read = _BY_SUFFIX.get(path.suffix.lower())
        return (
            (lambda: read(path)) if read else _reader(path.parent) if path.suffix.lower() in (".yaml", ".yml") else None
        )
    files = sorted(file for file in path.rglob("*.*") if not any(map(is_hidden, file.relative_to(path).parts)))
    listed = [
        file
        for file in files
        if re.fullmatch(r"(.*annotations.*|instances.*|.*coco.*)\.(json|csv)|boxes\.csv|info\.dat", file.name.lower())
    ]
    if listed:
        return lambda: [picture for file in listed for picture in _BY_SUFFIX[file.suffix.lower()](file)]
    if sheets := [file for file in files if file.suffix.lower() == ".xml"]:
        return lambda: _voc(path, sheets)
    images = images_in(path)
    return (lambda: _text_labels(path, images)) if any(_label_file(image, path).exists() for image in images) else None


def is_annotated(path: PathLike) -> bool:
    return _reader(Path(path)) is not None


def read_scenes(path: PathLike, object_class: str | None = None) -> Scenes:
    """Objects of other classes are background. Ignored boxes of any class are neither."""
    path = Path(path)
    require(path.exists(), f"{path} does not exist")
    reader = _reader(path)
    if reader is None:
        raise SparsightError(
            f"{path} has no annotations that can be read: COCO, YOLO, Pascal VOC, KITTI, info.dat or CSV"
        )
    try:
        pictures = reader()
    except (csv.Error, OSError) as error:
        raise SparsightError(f"cannot read {path}: {error}") from error
    classes = sorted({name for picture in pictures for name, _, ignored in picture.marks if not ignored})
    require(classes, f"{path} has no boxes")
    chosen = [name for name in classes if object_class is None or name.lower() == object_class.lower()]
    problem = "has several classes" if object_class is None else f"has no class {object_class!r}"
    require(
        len({name.lower() for name in chosen}) == 1,
        f"{path} {problem}; choose one of {', '.join(classes[:30])} with --class",
    )
    root = path if path.is_dir() else path.parent
    scenes = [
        Scene(
            picture.path,
            as_boxes([box for name, box, ignored in picture.marks if name in chosen and not ignored]),
            as_boxes([box for _, box, ignored in picture.marks if ignored]),
            picture.group
            or str(picture.path.relative_to(root) if picture.path.is_relative_to(root) else picture.path.name),
            picture.split or _split_of(picture.path, root),
            picture.size,
        )
        for picture in pictures
    ]
    return Scenes(sorted(scenes, key=lambda scene: scene.name), chosen[0])
