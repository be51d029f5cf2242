"""A text file for each image: YOLO, with Ultralytics' data.yaml, and KITTI."""

import functools
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import yaml

from sparsight.optimizer.data.label_files import TWIN_FOLDERS, namesakes, partners
from sparsight.optimizer.data.pictures import (
    Folder,
    Picture,
    Reading,
    around,
    from_corners,
    hinted_split,
    lines,
    numbers,
    some,
    tails,
)
from sparsight.optimizer.data.scenes import folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, files_in, read_bytes, read_text
from sparsight.runtime.media.images import image_size, images_in, is_image

YAML_SUFFIXES = ".yaml", ".yml"
_KITTI_FIELDS = 15
_LABEL_LINE = re.compile(rb"(?m)^\W*(\d+(\.0*)?([\s,]+-?[\d.]+(e-?\d+)?){4}|\w+( -?[\d.]+){14})")
_USUAL_YAML = "data", "dataset"


class Settings(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    path: str = ""
    train: str | list[str] = []
    val: str | list[str] = []
    validation: str | list[str] = []
    valid: str | list[str] = []
    test: str | list[str] = []
    kpt_shape: list[str] = []  # if given, key points follow each box
    roboflow: Any = None

    @property
    def entries(self) -> list[tuple[str, str]]:
        given = ("train", self.train), ("val", self.val or self.validation or self.valid), ("test", self.test)
        return [
            (split, name)
            for split, names in given
            for name in ([names] if isinstance(names, str) else names)
            if name not in ("", "null", "~", "None")
        ]


def find_settings(folder: Folder, named: Path) -> tuple[Path, Settings] | None:
    """From the yaml that the user named, or else the one nearest the root."""
    found = [named] if named.is_file() else folder.ending_in(*YAML_SUFFIXES)
    for path in sorted(found, key=lambda one: (len(one.parts), one.stem.lower() not in _USUAL_YAML)):
        if not re.search(rb"\b(names|nc|train)\W*:|\0", read_bytes(path, MAX_FILE_BYTES)):
            continue
        try:
            content = yaml.load(read_text(path), yaml.BaseLoader)  # text only, so a class named `no` stays one
            if isinstance(content, dict) and ("names" in content or {"train", "val"} <= content.keys()):
                return path, msgspec.convert(content, Settings, strict=False)
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
            raise SparsightError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return None


@functools.lru_cache(64)
def _spellings(folder: Path, _changed: int) -> dict[str, str]:
    return {folded(entry.name): entry.name for entry in folder.iterdir()}


def _existing(base: Path, tail: Path) -> Path | None:
    """In any case, as on Windows and macOS."""
    if (path := Path(os.path.normpath(base / tail))).exists():
        return path
    for part in tail.parts:
        if not base.is_dir():
            return None
        base /= _spellings(base.resolve(), base.stat().st_mtime_ns).get(folded(part), part)
    return Path(os.path.normpath(base)) if base.exists() else None


def _find(name: str, bases: list[Path]) -> Path | None:
    """Leading folders may be another machine's. But `val/images` is not found as `images`."""
    options = list(tails(name)) or [Path()]
    if hinted_split(options[0].parent.name):
        options = [one for one in options if folded(str(one)) not in TWIN_FOLDERS]
    return next(filter(None, (_existing(base, tail) for tail in options for base in bases)), None)


def _bases(file: Path, settings: Settings) -> list[Path]:
    """Ultralytics looks for `path` in the working folder and in datasets/. Beside the yaml comes first."""
    here, given = file.parent, Path(settings.path.replace("\\", "/")).expanduser()
    near = [here / given, here / ".." / given, here / "datasets" / given, here / "../datasets" / given]
    far = [given, "datasets" / given] if given.name else []
    found = [*(near if given.name else near[:1]), here / given.name, *far] if settings.path else []
    inside = here.resolve().name == given.name  # the usual case after a download: the yaml lies in the folder it names
    return [base for base in ([here] if inside and not given.is_absolute() else []) + found + [here] if base.is_dir()]


def _members(path: Path, bases: list[Path], reading: Reading) -> list[Path]:
    """The images of a folder, or of a list."""
    if path.is_dir():
        return images_in(path)
    found = {line: _find(line, [path.parent, *bases]) for _, line in lines(path)}
    if missing := [line for line, image in found.items() if not image]:
        reading.problems.append(f"{path} names what is not there: {some(missing)}")
    return [image for image in found.values() if image and is_image(image)]


def _splits(found: tuple[Path, Settings] | None, reading: Reading) -> dict[Path, str]:
    """The split of each image that the settings name, or that a list such as train.txt does."""
    root, entries = reading.folder.root, list[tuple[str, Path]]()
    bases = _bases(*found) if found else [root]
    for split, name in found[1].entries if found else ():
        if path := _find(name, bases):
            entries.append((split, path))
        elif found:
            reading.problems.append(f"{found[0]}: {split} is {name!r}, which is not in {os.path.normpath(bases[0])}")
    entries = entries or [
        (split, file)
        for split in ("train", "val", "test")
        for file in reading.folder.ending_in(".txt")
        if file.parent == root and hinted_split(file.stem) == split and "trainval" not in file.stem
    ]
    # An image keeps the spelling under which the folder lists it.
    listed, splits = {image.resolve(): image for image in reading.folder.images} if entries else {}, dict[Path, str]()
    plain = {os.path.normpath(image): image for image in listed.values()}
    for split, path in entries:
        members = _members(path, bases, reading)
        reading.problems += [] if members else [f"the {split} split, {path}, has no images"]
        for member in members:  # what is trained on cannot also be held out
            splits.setdefault(plain.get(str(member)) or listed.get(member.resolve(), member), split)
    return splits


def _label_folder(folder: Path) -> Path:
    """Where Ultralytics looks: the last `images` in the path becomes `labels`."""
    parts = list(folder.parts)
    for index in [index for index, part in enumerate(parts) if part.lower() == "images"][-1:]:
        parts[index] = "labels"
    return Path(*parts)


def _yolo_box(words: list[str], place: str) -> tuple[int, list[float]]:
    """The class, and the box in fractions of the image. An outline gives the box around it."""
    tracked = len(words) == 7 and words[6].isdecimal() and words[6] != "0"  # a confidence, then a track's number
    words = words[:5] if len(words) == 6 or tracked else words
    kind, *values = numbers(words, place, max(len(words), 5))
    require(
        kind.is_integer() and 0 <= kind < 1e6,
        f"{place}: a YOLO line starts with the number of a class, but this one with {words[0]}",
    )
    hint = "; if key points follow the box, give kpt_shape in data.yaml" if len(values) > 4 else ""
    require(len(values) % 2 == 0, f"{place}: a YOLO outline has pairs of numbers, but this one has {len(values)}{hint}")
    require(
        max(values) <= 1.5, f"{place}: YOLO boxes are fractions of the image, but this one has {max(values):g}{hint}"
    )
    if len(values) > 4:
        return int(kind), around(values[::2], values[1::2])
    x, y, width, height = values
    return int(kind), [x - width / 2, y - height / 2, width, height]


def _read_labels(picture: Picture, names: dict[int, str], key_points: bool, reading: Reading) -> None:
    for place, line in lines(picture.origin):
        # Commas are decimal where spaces part the numbers, and there is no point.
        decimal = "." not in line and len(line.split()) >= 5 and ", " not in line
        words = line.replace(",", "." if decimal else " ").replace(";", " ").split() or [line]
        if not line[0].isalpha() and picture.size is None:
            picture.size = image_size(picture.path)
        with reading.forgiving():
            if picture.size is None or line[0].isalpha():
                require(
                    len(words) >= _KITTI_FIELDS,
                    f"{place} is neither YOLO's 5 numbers nor KITTI's {_KITTI_FIELDS} fields: {line[:80]!r}",
                )
                picture.mark(words[0], from_corners(*numbers(words[4:8], place)), place, folded(words[0]) == "dontcare")
                continue
            kind, box = _yolo_box(words[:5] if key_points else words, place)
            pixels = [share * side for share, side in zip(box, picture.size * 2, strict=True)]
            # Tools write six decimals, which is within 0.01 pixels, so whole pixels come back whole.
            nameless = bool(names) and kind not in names
            picture.mark(names.get(kind, str(kind)), [round(value, 2) for value in pixels], place, nameless)
            require(not nameless, f"{place}: class {kind} has no name; the last named is {max(names, default=0)}")


def _holds_labels(path: Path) -> bool:
    return bool(_LABEL_LINE.search(read_bytes(path, MAX_FILE_BYTES)[:4096].replace(b"\0", b"")))


def has_text_labels(folder: Folder) -> bool:
    """Class folders may hold a stray table of numbers, so a file must go with an image, or lie in a labels folder."""
    if not (texts := folder.ending_in(".txt")):
        return False
    twinned = (text for text in texts if {"labels", "label_2"} & set(map(str.lower, text.parts[-3:-1])))
    return bool(partners(texts, folder.images)) or any(map(_holds_labels, [*namesakes(texts, folder.images), *twinned]))


def _report_unlabelled(pictures: list[Picture], reading: Reading) -> list[Picture]:
    """An image with no file is a background. A whole split without files has lost its labels, or never had any."""
    split_of = [one.split or next(filter(None, map(hinted_split, one.path.parts[-2:-4:-1])), "") for one in pictures]
    labelled = {split for split, one in zip(split_of, pictures, strict=True) if one.origin != one.path}
    bare = Counter(split for split in split_of if split and split not in labelled)
    reading.problems += [
        f"none of the {count} images of the {split} split has a label file, so they are passed over"
        for split, count in bare.items()
    ]
    return [one for split, one in zip(split_of, pictures, strict=True) if split not in bare]


def read_text_labels(found: tuple[Path, Settings] | None, reading: Reading) -> None:
    folder, settings, splits = reading.folder, found[1] if found else Settings(), _splits(found, reading)
    if isinstance(settings.roboflow, dict) and isinstance(settings.roboflow.get("license"), str):
        reading.terms.append(settings.roboflow["license"])
    outside = sorted(splits.keys() - set(folder.images))
    beyond = [file for one in sorted({_label_folder(image.parent) for image in outside}) for file in files_in(one)]
    images, files = folder.images + outside, list(dict.fromkeys(folder.files + beyond))
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    labels = partners(images, texts)
    paired = {path for paths in labels.values() for path in paths}
    spare = [text for text in texts if text not in paired and _holds_labels(text)]
    labels |= namesakes([image for image in images if image not in labels], spare)
    paired |= {paths[0] for paths in labels.values()}
    # With splits, only their label folders count: a training run beside them may have saved its predictions.
    watched = {_label_folder(image.parent) for image in splits} | {
        labels[image][0].parent for image in splits if image in labels
    }
    reading.faults += [
        f"{text} has no image of its name that can be read"
        for text in spare
        if text not in paired and (not splits or text.parent in watched or not any(one in labels for one in splits))
    ]
    class_lists = {
        file.parent: file
        for file in files
        if file.name.lower() in ("classes.txt", "labels.txt", "_darknet.labels") or file.suffix == ".names"
    }

    @functools.cache
    def names_in(place: Path) -> dict[int, str]:
        """labelImg numbers the classes anew in each folder."""
        nearest = next((class_lists[one] for one in (place, *place.parents, *class_lists) if one in class_lists), None)
        given = settings.names or ([line for _, line in lines(nearest)] if nearest else [])
        names = dict(sorted(given.items()) if isinstance(given, dict) else enumerate(given))
        reading.classes += names.values()
        return names

    kitti, pictures, unlisted = any("image_2" in image.parts for image in labels), [], []
    for image in images:
        picture = Picture(image, labels[image][0] if image in labels else image, split=splits.get(image, ""))
        if splits and not picture.split:
            unlisted += [image] if image in labels else []
        elif image in labels:
            with reading.forgiving():
                faults = len(reading.faults)
                _read_labels(picture, names_in(picture.origin.parent), bool(settings.kpt_shape), reading)
                if picture.marks or len(reading.faults) == faults:  # a file that cannot be read is no background
                    pictures.append(picture)
        elif not kitti:  # whose test set and other cameras have objects, but no labels
            pictures.append(picture)
    reading.pictures += _report_unlabelled(pictures, reading)
    reading.problems += [f"labelled images are in no split, and are passed over: {some(unlisted)}"] if unlisted else []
