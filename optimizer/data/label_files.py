"""Label files that go with an image by name, and Pascal VOC's in particular."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from sparsight.optimizer.data.pictures import Picture, Reading, around, from_corners, lines, numbers, some
from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, read_bytes
from sparsight.runtime.media.images import is_image

TWIN_FOLDERS = {"images", "labels", "jpegimages", "annotations", "image_2", "label_2"}


def _stem(path: Path) -> str:
    """a.jpg.txt goes with a.jpg, as a.txt does."""
    return folded(Path(path.stem).stem if is_image(Path(path.stem)) else path.stem)


def _pairing(path: Path) -> tuple[str, ...]:
    """Equal for an image and its label file, whether they lie side by side or in twin folders."""
    return *("*" if folder in TWIN_FOLDERS else folder for folder in map(folded, path.parts[:-1])), _stem(path)


def partners(files: Sequence[Path], candidates: Sequence[Path]) -> dict[Path, list[Path]]:
    """For each file that has any, the candidates of its name, best first."""
    index = defaultdict(list)
    for candidate in candidates:
        index[_pairing(candidate)].append(candidate)
    return {
        file: sorted(found, key=lambda one: (file.name != one.stem, one.stem != file.stem, one.parent != file.parent))
        for file in files
        if (found := index.get(_pairing(file)))
    }


def namesakes(files: Sequence[Path], candidates: Sequence[Path]) -> dict[Path, list[Path]]:
    """As `partners`, in any folder, where a name occurs only once on each side."""
    sides: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate([files, candidates]):
        for path in paths:
            sides[_stem(path)][side].append(path)
    return {own[0]: found for own, found in sides.values() if len(own) == len(found) == 1}


def _voc_splits(reading: Reading) -> dict[tuple[str, ...], str]:
    files, splits = reading.folder.files, {}
    lists = [file for file in files if folded(file.as_posix()).split("/")[-3:-1] == ["imagesets", "main"]]
    known = {_pairing(file) for file in files} if lists else set()
    for stem, split in SPLITS.items():  # val comes after trainval, which includes it
        for file in (file for file in lists if file.name.lower() == f"{stem}.txt"):
            missing = []
            for _, line in lines(file):
                names = line, re.sub(r"\s+(-?1|0)$", "", line)  # a flag may follow, but "img 1" may be a name
                keys = [
                    _pairing(file.parents[2] / "Annotations" / (name.replace("\\", "/") + ".xml")) for name in names
                ]
                if key := next((key for key in keys if key in known), None):
                    splits[key] = split
                else:
                    missing.append(line)
            reading.problems += [f"{file} names what is not there: {some(missing)}"] if missing else []
    return splits


def _voc_numbers(parent: ElementTree.Element, keys: Sequence[str], place: str, default: str = "") -> list[float]:
    return numbers([(parent.findtext(key) or default).replace(",", ".") for key in keys], place, len(keys))


def _voc_object(element: ElementTree.Element, picture: Picture, place: str) -> None:
    degrees = 0.0
    if (outline := element.find("polygon")) is not None and element.find("bndbox") is None:
        words = [[one.text for one in outline.iter() if re.fullmatch(rf"{axis}\d*", one.tag)] for axis in "xy"]
        box = around(*(numbers(axis, place, len(axis)) for axis in words))
    else:
        corners = _voc_numbers(
            element, [f"bndbox/{key}" for key in ("xmin", "ymin", "xmax", "ymax")], f"{place}, in <bndbox>"
        )
        x, y, width, height = from_corners(*corners)
        box = [x - 1, y - 1, width + 1, height + 1] if width and height else [x, y, width, height]  # or a stray click
    for attribute in element.findall("attributes/attribute[name='rotation']"):  # CVAT's
        (degrees,) = _voc_numbers(attribute, ["value"], place, "0")
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    picture.mark(element.findtext("name", ""), box, place, difficult, degrees)


def read_voc(sheets: Sequence[Path], reading: Reading) -> None:
    splits, images = _voc_splits(reading), partners(sheets, reading.folder.images)
    taken = {found[0] for found in images.values()}
    for path in sheets:
        with reading.forgiving():
            try:
                tree = ElementTree.fromstring(read_bytes(path, MAX_FILE_BYTES).lstrip())
            except (ElementTree.ParseError, ValueError, LookupError) as error:
                raise SparsightError(f"cannot read {path}: {error}") from error
            for element in tree.iter():
                element.tag = element.tag.rpartition("}")[2]
            require(tree.tag.lower() == "annotation" or tree.find("object") is not None, f"{path} is not Pascal VOC")
            place, name = str(path), (tree.findtext("filename") or f"{path.stem}.jpg").strip()
            sides = _voc_numbers(tree, ["size/width", "size/height"], place, "0")
            # The file's own name comes first, since <filename> goes stale when a pair is renamed.
            found = images.get(path) or [reading.folder.locate(name, path, place)]
            require(path in images or found[0] not in taken, f"{path} has no image of its own name")
            image = next((one for one in found if one.name == name), found[0])
            size = (round(sides[0]), round(sides[1])) if all(sides) else None
            reading.pictures.append(picture := Picture(image, path, size, split=splits.get(_pairing(path), "")))
            for element in tree.findall("object"):
                with reading.forgiving():
                    _voc_object(element, picture, place)
