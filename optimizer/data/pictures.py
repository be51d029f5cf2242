"""What every annotation reader yields, and the names, numbers and lines that they all read."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_text

MAX_COORDINATE = 1e6
_AROUND_SPLITS = {"", "annotations", "autosplit", "boxes", "coco", "data", "instances", "labels", "obj"}


class Mark(NamedTuple):
    name: str
    box: tuple[float, ...]
    ignored: bool
    place: str


@dataclasses.dataclass
class Picture:
    path: Path
    origin: Path  # the file that annotates it
    size: tuple[int, int] | None = None
    group: str = ""
    split: str = ""
    frame: int | None = None
    classes: Sequence[str] = ()  # in the order that its file declares
    marks: list[Mark] = dataclasses.field(default_factory=list)

    def mark(self, name: str, box: Sequence[float], place: str, ignored: bool = False) -> None:
        require(all(abs(value) < MAX_COORDINATE for value in box), f"{place}: the box {list(box)} is out of range")
        self.marks.append(Mark(name.strip(), tuple(box), ignored, place))


def numbers(words: Sequence[str | None], place: str, count: int = 4) -> list[float]:
    try:
        values = [float(word or "") for word in words]
    except ValueError:
        values = []
    require(
        len(values) == count and all(map(math.isfinite, values)),
        f"{place}: expected {count} numbers, but found {list(words[:20])}",
    )
    return values


def from_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right - left, bottom - top]


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank or a comment."""
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), start=1):
        if line and not line.startswith("#"):
            yield f"{path}, line {number}", line


def stated_split(value: str, place: str) -> str:
    name = folded(value).strip()
    require(not name or name in SPLITS, f"{place}: the split is {value!r}, but must be train, val, test or empty")
    return SPLITS.get(name, "")


def hinted_split(name: str) -> str:
    """The split in a name such as `val2017`, `instances_val` or `obj_valid_data`, but not in `crash_test`."""
    words = set(re.split(r"[\W_]|20\d\d", name.lower())) - _AROUND_SPLITS
    return SPLITS.get(words.pop(), "") if len(words) == 1 else ""


def tails(name: str) -> Iterator[Path]:
    """A path as written, then with ever fewer leading folders, which may be those of another machine."""
    written = name.strip().replace("\\", "/")
    # macOS decomposes accents in file names, and other systems tell the two forms apart.
    forms = dict.fromkeys([written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written)])
    spellings = [Path(form).parts for form in forms]
    for start in range(len(spellings[0])):
        yield from (Path(*parts[start:]) for parts in spellings)


def locate(name: str, listing: Path, place: str) -> Path:
    """An image that `listing` names, relative to it or to the usual folders beside it."""
    folder = listing.parent
    above = folder / ".." if folder.name in ("", "..") else folder.parent
    named = listing.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
    roots = (
        *((folder, inner) for inner in ("", f"images/{named}", "images", named)),
        *((above, inner) for inner in (named, f"images/{named}", "", "images", "JPEGImages")),
    )
    for tail in tails(name):
        for root, inner in roots:
            if (path := root / inner / tail).is_file():
                return path
    raise SparsightError(f"{place} names the image {name!r}, which is not in {folder} or the image folders beside it")
