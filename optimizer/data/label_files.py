"""Formats with a file for each image: Pascal VOC, YOLO and KITTI."""

import functools
import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import yaml

from sparsight.optimizer.data.pictures import Picture, from_corners, hinted_split, lines, locate, numbers, tails
from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, read_bytes, read_text
from sparsight.runtime.media.images import is_image, read_image

YAML_SUFFIXES = ".yaml", ".yml"
_TWIN_FOLDERS = {"images", "labels", "jpegimages", "annotations", "image_2", "label_2"}
_KITTI_FIELDS = 15


def _pairing(path: Path) -> tuple[str, ...]:
    """Equal for an image and its label file, whether they lie side by side or in twin folders."""
    *folders, name = map(folded, (*path.parts[:-1], path.stem))
    return *("*" if folder in _TWIN_FOLDERS else folder for folder in folders), name


def partners(files: list[Path], candidates: list[Path]) -> dict[Path, list[Path]]:
    """For each file that has any, the candidates of its name, best first."""
    index = defaultdict(list)
    for candidate in candidates:
        index[_pairing(candidate)].append(candidate)
    return {
        file: sorted(found, key=lambda one: (one.stem != file.stem, one.parent != file.parent))
        for file in files
        if (found := index.get(_pairing(file)))
    }


def voc_tree(path: Path) -> ElementTree.Element | None:
    """None for XML of another kind."""
    try:
        tree = ElementTree.fromstring(read_bytes(path, MAX_FILE_BYTES))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise SparsightError(f"cannot read {path}: {error}") from error
    require(
        tree.find("image/box") is None and tree.find("track/box") is None,
        f"{path} is in CVAT's own format; export as COCO, YOLO or Pascal VOC instead",
    )
    return tree if tree.tag.lower() == "annotation" or tree.find("object/bndbox") is not None else None


def _voc_splits(files: list[Path]) -> dict[tuple[str, ...], str]:
    lists = [file for file in files if folded(file.as_posix()).split("/")[-3:-1] == ["imagesets", "main"]]
    return {
        _pairing(file.parents[2] / "Annotations" / (re.sub(flag, "", line).replace("\\", "/") + ".xml")): split
        for flag in (r"\s+(-?1|0)$", "$")  # a flag may follow the name, but a name such as "img 1" comes first
        for stem, split in SPLITS.items()  # val comes after trainval, which includes it
        for file in lists
        if file.name.lower() == f"{stem}.txt"
        for _, line in lines(file)
    }


def read_voc(sheets: list[Path], files: list[Path]) -> list[Picture]:
    splits, images, pictures = _voc_splits(files), partners(sheets, list(filter(is_image, files))), []
    for path in sheets:
        if (tree := voc_tree(path)) is None:
            continue
        place, name = str(path), (tree.findtext("filename") or f"{path.stem}.jpg").strip()
        sides = numbers([tree.findtext(f"size/{side}") or "0" for side in ("width", "height")], place, 2)
        # The file's own name comes first, since <filename> goes stale when a pair is renamed.
        found = images.get(path) or [locate(name, path, place)]
        image = next((one for one in found if one.name == name), found[0])
        size = (round(sides[0]), round(sides[1])) if all(sides) else None
        picture = Picture(image, path, size, split=splits.get(_pairing(path), ""))
        for element in tree.findall("object"):
            left, top, right, bottom = numbers(
                [element.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")], f"{path}, in <bndbox>"
            )
            difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            picture.mark(element.findtext("name", ""), from_corners(left - 1, top - 1, right, bottom), place, difficult)
        pictures.append(picture)
    return pictures


class _YoloSettings(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    train: str | list[str] = []
    val: str | list[str] = []
    test: str | list[str] = []
    kpt_shape: list[str] = []  # if given, key points follow each box


def _yolo_settings(candidates: list[Path]) -> _YoloSettings:
    for path in candidates:
        try:
            content = yaml.load(read_text(path), yaml.BaseLoader)  # text only, so a class named `no` stays one
            if isinstance(content, dict) and "names" in content:
                return msgspec.convert(content, _YoloSettings, strict=False)
        except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
            raise SparsightError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return _YoloSettings()


def _yolo_splits(root: Path, settings: _YoloSettings, files: list[Path]) -> dict[Path, str]:
    """The split of each folder and image that the settings name, or that a list such as train.txt does."""

    known = {*files, *(folder for file in files for folder in file.parents)}
    in_any_case = {folded(str(path)): path for path in sorted(known)}  # as on Windows and macOS

    def find(name: str, folder: Path) -> Path | None:
        paths = (folder / tail for tail in tails(name))
        return next(
            filter(None, (path if path in known else in_any_case.get(folded(str(path))) for path in paths)), None
        )

    entries = [
        (split, path)
        for split, names in (("train", settings.train), ("val", settings.val), ("test", settings.test))
        for name in ([names] if isinstance(names, str) else names)
        if (path := find(name, root))  # Roboflow names all three, even if one was left out
    ] or [
        (split, file)
        for split in ("train", "val", "test")
        for file in files
        if file.parent == root and file.suffix == ".txt" and hinted_split(file.stem) == split
        if "trainval" not in file.stem
    ]
    splits: dict[Path, str] = {}
    for split, path in entries:
        names = [line for _, line in lines(path)] if path.is_file() else []
        listed = [find(name, path.parent) or find(name, root) for name in names]
        for member in filter(None, listed if path.is_file() else [path]):
            splits.setdefault(member, split)  # what is trained on cannot also be held out
    return splits


def _yolo_box(words: list[str], place: str) -> tuple[int, list[float]]:
    """The class, and the box in fractions of the image. An outline gives the box around it."""
    outline = len(words) >= 7 and len(words) % 2 == 1
    kind, *values = numbers(words, place, len(words) if outline else 5)
    require(kind.is_integer(), f"{place}: a YOLO line starts with the number of a class, but this one with {words[0]}")
    require(max(values) <= 1.5, f"{place}: YOLO boxes are fractions of the image, but this one has {max(values):g}")
    if outline:
        return int(kind), from_corners(min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values
    return int(kind), [x - width / 2, y - height / 2, width, height]


def _labelled(image: Path, path: Path, names: dict[int, str], key_points: bool) -> Picture:
    picture = Picture(image, path, classes=list(names.values()))
    for place, line in lines(path):
        words = line.split()
        if line[0].isalpha():
            require(
                len(words) >= _KITTI_FIELDS,
                f"{place} is neither YOLO's 5 numbers nor KITTI's {_KITTI_FIELDS} fields: {line[:80]!r}",
            )
            picture.mark(words[0], from_corners(*numbers(words[4:8], place)), place, folded(words[0]) == "dontcare")
            continue
        kind, box = _yolo_box(words[:5] if key_points else words, place)
        if picture.size is None:
            rows, columns = read_image(image).shape[:2]
            picture.size = columns, rows
        pixels = [share * side for share, side in zip(box, picture.size * 2, strict=True)]
        # Tools write six decimals, which is within 0.01 pixels, so whole pixels come back whole.
        picture.mark(names.get(kind, str(kind)), [round(value, 2) for value in pixels], place)
    return picture


def read_text_labels(root: Path, files: list[Path], labels: dict[Path, list[Path]], named: Path) -> list[Picture]:
    """YOLO and KITTI. `named` is what the user gave: the folder, or a .yaml in it."""
    beside = [file for file in files if file.parent == root and file.suffix.lower() in YAML_SUFFIXES]
    settings = _yolo_settings(sorted(beside, key=lambda file: file != named))
    splits = _yolo_splits(root, settings, files)
    class_lists = {
        file.parent: file
        for file in files
        if file.name.lower() == "classes.txt" or file.suffix in (".names", ".labels")
    }

    @functools.cache
    def names_in(folder: Path) -> dict[int, str]:
        """labelImg numbers the classes anew in each folder."""
        nearest = next(
            (class_lists[one] for one in (folder, *folder.parents, *class_lists) if one in class_lists), None
        )
        names = settings.names or ([line for _, line in lines(nearest)] if nearest else [])
        return names if isinstance(names, dict) else dict(enumerate(names))

    kitti, pictures = any("image_2" in image.parts for image in labels), []
    for image in filter(is_image, files):
        split = next((splits[one] for one in (image, *image.parents) if one in splits), "")
        if image in labels:
            path = labels[image][0]
            picture = _labelled(image, path, names_in(path.parent), bool(settings.kpt_shape))
        elif kitti or (splits and not split and "images" not in image.relative_to(root).parts):
            continue  # objects without labels: KITTI's test set and other cameras, or the plots of a training run
        else:
            picture = Picture(image, image)
        picture.split = split
        pictures.append(picture)
    return pictures
