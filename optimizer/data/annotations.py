"""Annotated images: telling which format a path holds, and turning what its reader found into scenes."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from sparsight.optimizer.data.label_files import YAML_SUFFIXES, partners, read_text_labels, read_voc, voc_tree
from sparsight.optimizer.data.listings import BY_SUFFIX
from sparsight.optimizer.data.pictures import Picture, folded, hinted_split
from sparsight.optimizer.data.scenes import SPLITS, Scene, Scenes, as_boxes
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, PathLike, files_in, read_bytes
from sparsight.runtime.media.images import is_image

_LISTING = re.compile(r"(.*annotations.*|instances.*|.*coco.*)\.(json|csv)|boxes\.csv|info\.dat")
UNNAMED = "object"
MIN_BOX = 2  # pixels; if no box is larger, the file holds fractions


def _holds_boxes(file: Path) -> bool:
    """For names such as result.json and train.csv, which class folders may have as well."""
    likely = file.stem == "result" or hinted_split(file.stem) or file.parent.name.lower() == "annotations"
    return bool(
        likely and file.suffix in (".json", ".csv") and re.search(rb'"bbox"|xmin', read_bytes(file, MAX_FILE_BYTES))
    )


def _listings(files: list[Path]) -> Callable[[], list[Picture]] | None:
    return (lambda: [one for file in files for one in BY_SUFFIX[file.suffix.lower()](file)]) if files else None


def _reader(path: Path) -> Callable[[], list[Picture]] | None:
    if not path.is_dir() and path.suffix.lower() not in YAML_SUFFIXES:
        return _listings([path] if path.is_file() and path.suffix.lower() in BY_SUFFIX else [])
    root = path if path.is_dir() else path.parent
    files = files_in(root) if path.exists() else []
    sheets, texts = ([file for file in files if file.suffix.lower() == suffix] for suffix in (".xml", ".txt"))
    labels = partners(list(filter(is_image, files)), texts) if texts else {}
    if not (labels and path.is_file()):  # a .yaml asks for YOLO, whatever else the folder holds
        if listed := _listings([file for file in files if _LISTING.fullmatch(file.name.lower())]):
            return listed
        if any(voc_tree(sheet) is not None for sheet in sheets):
            return lambda: read_voc(sheets, files)
    if labels:
        return lambda: read_text_labels(root, files, labels, path)
    return _listings(list(filter(_holds_boxes, files)))


def is_annotated(path: PathLike) -> bool:
    return _reader(Path(path)) is not None


def _merged(pictures: list[Picture]) -> list[Picture]:
    """One entry for each image, or the objects of one would be the background of another."""
    merged: dict[Path, Picture] = {}
    for picture in pictures:
        first = merged.setdefault(picture.path, picture)
        if first is picture:
            continue
        require(
            first.origin == picture.origin,
            f"{picture.path} is in both {first.origin} and {picture.origin}; keep it in one, or give one file as DATA",
        )
        require(
            picture.split in ("", first.split) or not first.split,
            f"{picture.origin} puts {picture.path} in both {first.split} and {picture.split}",
        )
        first.split, first.group = first.split or picture.split, first.group or picture.group
        first.marks += picture.marks
    return list(merged.values())


def _splits(pictures: list[Picture], root: Path) -> list[str]:
    """As stated, or by folder. Names such as val2017 count only if they divide the data, so one alone can train."""
    stated, hinted = [], []
    for picture in pictures:
        folders = picture.path.relative_to(root).parts[-2::-1] if picture.path.is_relative_to(root) else ()
        stated.append(picture.split or next((SPLITS[one.lower()] for one in folders if one.lower() in SPLITS), ""))
        names = [*folders, picture.origin.stem] if picture.origin.suffix.lower() in (".json", ".csv") else folders
        hinted.append(stated[-1] or next(filter(None, map(hinted_split, names)), ""))
    return hinted if len(set(hinted)) > 1 else stated


def _classes(pictures: list[Picture], path: Path) -> Counter[str]:
    """The boxes of each class, under the first of its spellings in the alphabet."""
    marks = [mark for picture in pictures for mark in picture.marks if not mark.ignored]
    require(marks, f"{path} has no boxes")
    require(
        max(max(mark.box[2:]) for mark in marks) > MIN_BOX,
        f"{path}: no box is larger than {MIN_BOX} pixels; give boxes in pixels, not in fractions of the image",
    )
    if unnamed := next((mark for mark in marks if not mark.name), None):
        require(not any(mark.name for mark in marks), f"{unnamed.place}: a box has no class, though others have one")
    spellings: dict[str, str] = {}
    return Counter(spellings.setdefault(folded(name), name) for name in sorted(mark.name or UNNAMED for mark in marks))


def _scene(picture: Picture, label: str, split: str, root: Path) -> Scene:
    marks = [mark for mark in picture.marks if mark.ignored or folded(mark.name or UNNAMED) == folded(label)]
    for _, (_, _, width, height), ignored, place in marks:
        least = min(width, height)
        require(least >= 0 if ignored else least > 0, f"{place}: a box has width {width:g} and height {height:g}")
    name = picture.path.relative_to(root) if picture.path.is_relative_to(root) else picture.path.name
    return Scene(
        picture.path,
        as_boxes([mark.box for mark in marks if not mark.ignored]),
        as_boxes([mark.box for mark in marks if mark.ignored]),
        picture.group or str(name),
        split,
        picture.size,
    )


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
        pictures = _merged(reader())
    except (csv.Error, OSError) as error:
        raise SparsightError(f"cannot read {path}: {error}") from error
    classes = _classes(pictures, path)
    chosen = [name for name in classes if object_class is None or folded(name) == folded(object_class)]
    problem = "has several classes" if object_class is None else f"has no class {object_class!r}"
    require(len(chosen) == 1, f"{path} {problem}; choose one of {', '.join(list(classes)[:30])} with --class")
    root, label = path if path.is_dir() else path.parent, chosen[0]
    scenes = [_scene(one, label, split, root) for one, split in zip(pictures, _splits(pictures, root), strict=True)]
    others = {name: count for name, count in classes.items() if name != label}
    return Scenes(sorted(scenes, key=lambda scene: scene.name), label, others)
