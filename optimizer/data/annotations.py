"""Annotated images: telling which format a path holds, and turning what its reader found into scenes."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from sparsight.optimizer.data.label_files import YAML_SUFFIXES, partners, read_text_labels, read_voc, voc_tree
from sparsight.optimizer.data.listings import BY_SUFFIX
from sparsight.optimizer.data.pictures import Picture, hinted_split
from sparsight.optimizer.data.scenes import EVERY_CLASS, SPLITS, UNNAMED, Scene, Scenes, as_boxes, as_indices, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, PathLike, files_in, read_bytes
from sparsight.runtime.media.images import is_image

_LISTING = re.compile(r"(.*annotations.*|instances.*|.*coco.*)\.(json|csv)|boxes\.csv|info\.dat")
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


def _classes(pictures: list[Picture], path: Path) -> list[str]:
    """The classes that have boxes, in the order of the files."""
    marks = [mark for picture in pictures for mark in picture.marks if not mark.ignored]
    require(marks, f"{path} has no boxes")
    require(
        max(max(mark.box[2:]) for mark in marks) > MIN_BOX,
        f"{path}: no box is larger than {MIN_BOX} pixels; give boxes in pixels, not in fractions of the image",
    )
    if unnamed := next((mark for mark in marks if not mark.name), None):
        require(not any(mark.name for mark in marks), f"{unnamed.place}: a box has no class, though others have one")
    spellings: dict[str, str] = {}
    used = {folded(mark.name or UNNAMED) for mark in marks}
    names = [name for picture in pictures for name in picture.classes] + [mark.name or UNNAMED for mark in marks]
    return list(
        dict.fromkeys(spellings.setdefault(folded(name), name) for name in dict.fromkeys(names) if folded(name) in used)
    )


def _scene(picture: Picture, numbers: dict[str, int], split: str, root: Path) -> Scene:
    marks = [mark for mark in picture.marks if min(mark.box[2:]) > 0]
    objects, ignored = ([mark for mark in marks if mark.ignored == wanted] for wanted in (False, True))
    name = picture.path.relative_to(root) if picture.path.is_relative_to(root) else picture.path.name
    return Scene(
        picture.path,
        as_boxes([mark.box for mark in objects]),
        as_boxes([mark.box for mark in ignored]),
        picture.group or str(name),
        split,
        picture.size,
        as_indices([numbers[folded(mark.name or UNNAMED)] for mark in objects]),
        as_indices([numbers.get(folded(mark.name), EVERY_CLASS) for mark in ignored]),
        picture.frame,
    )


def read_scenes(path: PathLike, classes: str | Sequence[str] | None = None) -> Scenes:
    """With all the classes, or with those named; objects of the others are then background."""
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
    names, root = _classes(pictures, path), path if path.is_dir() else path.parent
    numbers = {folded(name): number for number, name in enumerate(names)}
    scenes = [_scene(one, numbers, split, root) for one, split in zip(pictures, _splits(pictures, root), strict=True)]
    problems = [
        f"{place}: a box has width {box[2]:g} and height {box[3]:g}, and is passed over"
        for picture in pictures
        for _, box, ignored, place in picture.marks
        if min(box[2:]) <= 0 and not ignored
    ]
    scenes.sort(key=lambda scene: scene.name)
    return Scenes(scenes, tuple(names), problems=tuple(problems), name=str(path)).select(classes)
