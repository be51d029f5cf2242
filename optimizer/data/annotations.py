"""Annotated images: from what a format's reader found to checked scenes."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from sparsight.optimizer.data.copies import original_name
from sparsight.optimizer.data.formats import candidates, read_best
from sparsight.optimizer.data.pictures import Folder, Mark, Picture, Reading, hinted_split, some, tidied
from sparsight.optimizer.data.scenes import EVERY_CLASS, SPLITS, UNNAMED, Scene, Scenes, as_boxes, as_indices, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike
from sparsight.runtime.media.images import read_header

MIN_BOX = 2  # pixels; if no box is larger, the file holds fractions
MAX_CLASSES = 1024
SHOWN_PROBLEMS = 5


def is_annotated(path: PathLike) -> bool:
    path = Path(path)
    return path.exists() and bool(candidates(path, Folder(path if path.is_dir() else path.parent)))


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


def _fits(picture: Picture, width: int, height: int) -> bool:
    return all(x + across <= width + 2 and y + down <= height + 2 for _, (x, y, across, down), _, _ in picture.marks)


def _upright(mark: Mark, orientation: int, width: int, height: int) -> Mark:
    """A box drawn on the stored pixels, in the upright image of this size. `orientation` is EXIF's, from 5 to 8."""
    y, x, down, across = mark.box
    x, y = width - x - across if orientation in (6, 7) else x, height - y - down if orientation in (7, 8) else y
    return mark._replace(box=(x, y, across, down))


def _sized(pictures: list[Picture], reading: Reading) -> list[Picture]:
    """The pictures that can be opened and have the size that was annotated."""
    kept, turned = [], []
    for picture in pictures:
        with reading.forgiving():
            width, height, orientation = read_header(picture.path)
            if orientation >= 5 and width != height and picture.size == (height, width):
                turned.append((picture, orientation, width, height))
            else:
                require(
                    picture.size in (None, (width, height)),
                    f"{picture.path} is {width}x{height} when upright, but was annotated at "
                    f"{'x'.join(map(str, picture.size or ()))}, so its boxes would be misplaced",
                )
            picture.size = width, height
            kept.append(picture)
    # Some tools show the stored pixels, and some show the upright image but note the stored size. Boxes may tell.
    as_shown = all(_fits(picture, width, height) for picture, _, width, height in turned)
    as_stored = all(_fits(picture, height, width) for picture, _, width, height in turned)
    if as_shown == as_stored and (unclear := [picture.path for picture, *_ in turned if picture.marks]):
        raise SparsightError(
            f"EXIF turns {some(unclear)}, but the annotations give the size before the turn, so the boxes may be "
            "for either orientation. If they were drawn on the upright image, exchange the width and height there; "
            "if not, remove the EXIF orientation from the images"
        )
    for picture, *frame in turned if as_stored else ():
        picture.marks = [_upright(mark, *frame) for mark in picture.marks]
    return kept


def _drop_strays(picture: Picture, reading: Reading) -> None:
    """Boxes of no size, boxes outside the image, and a box that is listed twice."""
    kept, (columns, rows) = dict[object, Mark](), picture.size or (0, 0)
    for mark in picture.marks:
        x, y, width, height = mark.box
        if min(width, height) > 0 and x < columns and y < rows and x + width > 0 and y + height > 0:
            kept.setdefault(mark[:3], mark)
        elif not mark.ignored:
            fault = "lies outside the image" if min(width, height) > 0 else f"has width {width:g} and height {height:g}"
            reading.faults.append(f"{mark.place}: a box at {x:g}, {y:g} of {picture.path.name} {fault}")
    picture.marks = list(kept.values())


def _classes(marks: list[Mark], reading: Reading, path: Path) -> dict[str, int]:
    """The boxes of each class that has any, in the order of the files."""
    require(
        max(max(mark.box[2:]) for mark in marks) > MIN_BOX,
        f"{path}: no box is larger than {MIN_BOX} pixels; give boxes in pixels, not in fractions of the image",
    )
    counts, spellings = Counter[str](), dict[str, str]()
    for name, count in Counter(mark.name or UNNAMED for mark in marks).items():
        counts[folded(name)] += count
    require(len(counts) <= MAX_CLASSES, f"{path} has {len(counts)} classes, and the limit is {MAX_CLASSES}")
    used = list(dict.fromkeys(mark.name or UNNAMED for mark in marks))
    for name in list(map(tidied, reading.classes)) + (sorted(used, key=int) if all(map(str.isdecimal, used)) else used):
        spellings.setdefault(folded(name), name)
    marked = {folded(name) for name in {mark.name for picture in reading.pictures for mark in picture.marks}}
    if empty := [name for key, name in spellings.items() if key not in counts and key not in marked]:
        reading.problems.append(f"a class is declared, but has no box and is left out: {some(empty)}")
    return {name: counts[key] for key, name in spellings.items() if key in counts}


def _misspellings(counts: dict[str, int]) -> list[str]:
    """Rare names that are one slip of the keyboard from a common one: the two agree if each may lose a letter."""
    forms = defaultdict(list)
    for name in counts:
        letters = re.sub(r"[\W_]", "", folded(name))
        shorter = [letters[:at] + letters[at + 1 :] for at, one in enumerate(letters[:100]) if not one.isdigit()]
        for form in dict.fromkeys([letters, *(shorter if len(letters) > 3 else ["".join(sorted(letters)) + " "])]):
            forms[form].append(name)
    suspects = {
        name: common
        for form, names in forms.items()
        for common in [max(names, key=counts.__getitem__)]
        for name in names
        if 3 * counts[name] <= counts[common] and re.search(r"[^\W\d]{3}", form)
    }
    return [
        f"the class {name!r} has {counts[name]} of the boxes, and may be a misspelling of {common!r} ({counts[common]})"
        for name, common in suspects.items()
    ]


def _scene(picture: Picture, numbers: dict[str, int], split: str, root: Path) -> Scene:
    objects, ignored = ([mark for mark in picture.marks if mark.ignored == wanted] for wanted in (False, True))
    name = picture.path.relative_to(root) if picture.path.is_relative_to(root) else picture.path
    return Scene(
        picture.path,
        as_boxes([mark.box for mark in objects]),
        as_boxes([mark.box for mark in ignored]),
        picture.group or original_name(picture.path) or str(name),
        split,
        picture.size,
        as_indices([numbers[folded(mark.name or UNNAMED)] for mark in objects]),
        as_indices([numbers.get(folded(mark.name), EVERY_CLASS) for mark in ignored]),
        picture.frame,
    )


def _objects(pictures: list[Picture], reading: Reading, path: Path) -> list[Mark]:
    """A set is refused if as much is wrong as is right."""
    named = any(mark.name for picture in pictures for mark in picture.marks if not mark.ignored)
    for picture in pictures:
        _drop_strays(picture, reading)
        reading.faults += [
            f"{one.place}: a box has no class, though others have one"
            for one in picture.marks
            if named and not (one.name or one.ignored)
        ]
        picture.marks = [mark._replace(ignored=True) if named and not mark.name else mark for mark in picture.marks]
    marks = [mark for picture in pictures for mark in picture.marks if not mark.ignored]
    if reading.faults and len(reading.faults) >= len(marks):
        more = f" ({len(reading.faults) - 1} more faults follow)" if len(reading.faults) > 1 else ""
        raise SparsightError("; ".join([reading.faults[0] + more, *reading.problems[:2]]))
    require(marks, "; ".join([f"{path} has no boxes", *reading.problems[:2]]))
    return marks


def read_scenes(path: PathLike, classes: str | Sequence[str] | None = None, *, quiet: bool = False) -> Scenes:
    """With all the classes, or with those named; objects of the others are then background.

    What is passed over goes into `problems`, and unless `quiet` into the log, which Python prints by default.
    """
    path = Path(path)
    require(path.exists(), f"{path} does not exist")
    kind, reading = read_best(path)
    pictures, root = _sized(_merged(reading.pictures), reading), reading.folder.root
    counts = _classes(_objects(pictures, reading, path), reading, path)
    numbers = {folded(name): number for number, name in enumerate(counts)}
    scenes = [_scene(one, numbers, split, root) for one, split in zip(pictures, _splits(pictures, root), strict=True)]
    scenes.sort(key=lambda scene: scene.name)
    problems = (*reading.problems, *_misspellings(counts), *(f"passed over: {fault}" for fault in reading.faults))
    terms, teacher = ("; ".join(dict.fromkeys(filter(None, texts))) for texts in (reading.terms, reading.teachers))
    unlabelled = len(set(reading.folder.images) - {one.path for one in reading.pictures}) if path.is_dir() else 0
    chosen = Scenes(scenes, tuple(counts), {}, terms, teacher, problems, str(path), kind, unlabelled).select(classes)
    rest = [f"`sparsight data` lists {len(problems) - SHOWN_PROBLEMS} more problems"] * (len(problems) > SHOWN_PROBLEMS)
    for problem in () if quiet else (*problems[:SHOWN_PROBLEMS], *rest):
        logging.getLogger("sparsight").warning("warning: %s", problem)
    return chosen
