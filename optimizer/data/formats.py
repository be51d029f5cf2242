"""Telling which formats of annotation a path holds, and which of them is the data set."""

import csv
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from sparsight.optimizer.data.label_files import read_voc
from sparsight.optimizer.data.listings import csv_layout, read_coco, read_csv, read_info_dat
from sparsight.optimizer.data.mot import read_mot
from sparsight.optimizer.data.pictures import Folder, Reading, some
from sparsight.optimizer.data.tool_exports import read_create_ml, read_edge_impulse, read_labelme, read_via
from sparsight.optimizer.data.yolo import YAML_SUFFIXES, find_settings, has_text_labels, read_text_labels
from sparsight.runtime.errors import SparsightError
from sparsight.runtime.files import MAX_FILE_BYTES, read_bytes
from sparsight.runtime.media.images import is_image

FORMAT_NAMES = "COCO, YOLO, Pascal VOC, KITTI, MOT, LabelMe, Create ML, VIA, Edge Impulse, info.dat or CSV"
_LISTING = re.compile(r"(.*annotations.*|instances.*|.*coco.*|boxes)\.(json|csv)")
_READERS: dict[str, Callable[[Path, Reading], None]] = {
    "COCO": read_coco,
    "CSV": read_csv,
    "info.dat": read_info_dat,
    "Edge Impulse": read_edge_impulse,
    "Create ML": read_create_ml,
    "VIA": read_via,
    "MOT": read_mot,
    "LabelMe": read_labelme,
}
_FOREIGN = {  # tools whose own files are not read, but which export others
    "CVAT": "CVAT's own format; export as COCO, YOLO or Pascal VOC instead",
    "Label Studio": "Label Studio's own format; export as COCO, YOLO or Pascal VOC instead",
    "Supervisely": "Supervisely's own format; export as COCO, YOLO or Pascal VOC instead",
}
_SIGNS = {  # by a file's suffix: its format, and the words that such a file has
    ".json": (
        ("LabelMe", b'"shapes"', b'"imagePath"'),
        ("VIA", b'"regions"', b'"filename"'),
        ("Edge Impulse", b'"boundingBoxes"'),
        ("COCO", b'"images"', b'"bbox"'),
        ("COCO", b'"images"', b'"categories"', b'"file_name"'),
        ("Create ML", b'"coordinates"', b'"annotation', b'"image'),
        ("Label Studio", b'"rectanglelabels"'),
        ("Supervisely", b'"classTitle"'),
    ),
    ".labels": (("Edge Impulse", b'"boundingBoxes"'),),
    ".csv": (("VIA", b"region_shape_attributes"), ("Label Studio", b"rectanglelabels")),
    ".xml": (
        ("CVAT", b"<annotations", b"<box"),
        ("Pascal VOC", b"<bndbox"),
        ("Pascal VOC", b"<annotation", b"<filename"),
        ("Pascal VOC", b"<annotation>"),
    ),
}


class Candidate(NamedTuple):
    format: str
    files: Sequence[Path]
    read: Callable[[Reading], None]


def _format_of(file: Path, given: bool) -> str:
    """A file that was given, or has a telling name, is taken for annotations even if it seems to be none."""
    name, suffix = file.name.lower(), file.suffix.lower()
    if name == "gt.txt" and (given or file.parent.name.lower() == "gt"):
        return "MOT"
    if name == "info.dat" or (given and suffix in (".dat", ".txt")):
        return "info.dat"
    if suffix not in (*_SIGNS, ".tsv") or not file.is_file():
        return ""
    named = given or _LISTING.fullmatch(name)
    content = read_bytes(file, MAX_FILE_BYTES) if named or file.stat().st_size <= MAX_FILE_BYTES else b""
    content = content.replace(b"\0", b"") if b"\0" in content[:4] else content  # so that UTF-16 is named by its reader
    found = next((kind for kind, *words in _SIGNS.get(suffix, ()) if all(word in content for word in words)), "")
    if found or suffix in (".xml", ".labels"):
        return found
    if suffix == ".json":
        return "COCO" if named else ""
    return "CSV" if named or csv_layout(content[: 1 << 16].decode(errors="replace").replace("\0", "")) else ""


def _read_files(kind: str, files: Sequence[Path], reading: Reading) -> None:
    if kind in _FOREIGN:
        raise SparsightError(f"{files[0]} is in {_FOREIGN[kind]}")
    if kind == "Pascal VOC":
        read_voc(files, reading)
        return
    # Edge Impulse's export lists everything at its top, and again in each split's folder.
    tops = {file.parent: file for file in sorted(files) if kind == "Edge Impulse" and file.name == "info.labels"}
    for file in files:
        if not any(tops.get(folder, file) != file for folder in file.parents):
            _READERS[kind](file, reading)


def candidates(path: Path, folder: Folder) -> list[Candidate]:
    """The likelier first."""
    yaml_given = path.is_file() and path.suffix.lower() in YAML_SUFFIXES
    if path.is_file() and not yaml_given:
        return _sets_of_files([path], given=True)
    texts = Candidate("YOLO or KITTI", [path], lambda reading: read_text_labels(find_settings(folder, path), reading))
    if has_text_labels(folder):  # a .yaml asks for these, whatever else the folder holds
        return [texts] if yaml_given else [*_sets_of_files(folder.files, given=False), texts]
    if yaml_given and (settings := find_settings(folder, path)) and settings[1].entries:
        return [texts, *_sets_of_files(folder.files, given=False)]  # its data may lie elsewhere
    found = _sets_of_files(folder.files, given=False)
    return [texts] if not (found or folder.images) and find_settings(folder, path) else found


def _sets_of_files(files: Sequence[Path], given: bool) -> list[Candidate]:
    sets: dict[tuple[bool, bool, str], list[Path]] = defaultdict(list)
    for file in files:
        if kind := _format_of(file, given):
            sets[kind in _FOREIGN, kind in ("COCO", "CSV") and not _LISTING.fullmatch(file.name.lower()), kind].append(
                file
            )
    order = [*_READERS, "Pascal VOC", *_FOREIGN]
    return [
        Candidate(key[2], sets[key], functools.partial(_read_files, key[2], sets[key]))
        for key in sorted(sets, key=lambda key: (*key[:2], order.index(key[2])))
    ]


def _labelled(reading: Reading) -> set[Path]:
    return {picture.path for picture in reading.pictures if picture.origin != picture.path}


def read_best(path: Path) -> tuple[str, Reading]:
    """Of several formats in one folder, the one that annotates the most images."""
    folder, outcomes = Folder(path if path.is_dir() else path.parent), list[tuple[Candidate, Reading, str]]()
    try:
        for candidate in candidates(path, folder):
            try:
                candidate.read(reading := Reading(folder))
            except (SparsightError, csv.Error) as error:
                where = "" if isinstance(error, SparsightError) else f"cannot read {some(candidate.files)}: "
                outcomes.append((candidate, Reading(folder), f"{where}{error}"))
                continue
            outcomes.append((candidate, reading, ""))
            if path.is_file() or _labelled(reading) >= set(folder.images):
                break
    except (csv.Error, OSError) as error:
        raise SparsightError(f"cannot read {path}: {error}") from error
    if not outcomes:
        raise SparsightError(f"{path} has no annotations in {FORMAT_NAMES}. {contents(path)}")
    best, chosen, _ = max(outcomes, key=lambda outcome: len(_labelled(outcome[1])))
    covered = _labelled(chosen)
    for candidate, reading, failure in outcomes:
        if failure and (not covered or 2 * len(covered) < len(folder.images)):
            raise SparsightError(failure)
        chosen.problems += [f"{failure}. The {best.format} labels were read instead"] if failure else []
        if extra := {one.path for one in reading.pictures if one.marks} - covered:
            chosen.pictures = [picture for picture in chosen.pictures if picture.path not in extra]
            origins = sorted({one.origin for one in reading.pictures if one.path in extra})
            chosen.problems.append(
                f"{len(extra)} images are labelled only in {some(origins)} ({candidate.format}), and are passed over, "
                f"since more are labelled in {best.format}"
            )
    return best.format, chosen


def contents(path: Path) -> str:
    """What a path holds, for a message about data that was not understood."""
    if not path.is_dir():
        archive = path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
        return "Unpack it, and give the folder" if archive else "Give the data's folder, or its annotation file"
    files = Folder(path).files
    kinds = Counter("image" if is_image(file) else f"{file.suffix.lower() or 'unnamed'} file" for file in files)
    firsts = {f"{file.suffix.lower() or 'unnamed'} file": file.relative_to(path) for file in reversed(files)}
    listed = [
        f"{count} {kind}{'s' * (count > 1)}" + (f" ({firsts[kind]})" if kind in firsts else "")
        for kind, count in kinds.most_common(5)
    ]
    advice = ". `sparsight label` can draw boxes from words" if "image" in kinds else ""
    return f"It holds {', '.join(listed) or 'no files'}{advice}"
