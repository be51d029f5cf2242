"""What every annotation reader yields, and the names, numbers and lines that they all read."""

import dataclasses
import functools
import math
import re
import unicodedata
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from sparsight.optimizer.data.scenes import SPLITS, folded
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import files_in, read_text
from sparsight.runtime.media.images import is_image

Content = TypeVar("Content")

MAX_COORDINATE = 1e6
_AROUND_SPLITS = {"", "annotations", "autosplit", "boxes", "coco", "data", "instances", "labels", "obj"}


@functools.lru_cache(4096)
def tidied(name: str) -> str:
    """A class's name in one Unicode form, with single spaces and no control characters."""
    return " ".join(re.sub("[\x00-\x1f\x7f-\x9f\u200b\ufeff]", " ", unicodedata.normalize("NFC", name)).split())


class Mark(NamedTuple):
    name: str
    box: tuple[float, ...]
    ignored: bool
    place: str


@dataclasses.dataclass
class Picture:
    path: Path
    origin: Path  # the file that annotates it; the image itself for a background with no file
    size: tuple[int, int] | None = None
    group: str = ""
    split: str = ""
    frame: int | None = None
    marks: list[Mark] = dataclasses.field(default_factory=list)

    def mark(self, name: str, box: Sequence[float], place: str, ignored: bool = False, degrees: float = 0) -> None:
        """A box may have been dragged in any direction. One that is turned gives the upright box around it."""
        require(
            len(box) == 4 and all(abs(value) < MAX_COORDINATE for value in (*box, degrees)),
            f"{place}: the box {list(box)[:8]} is not four numbers of pixels",
        )
        x, y, width, height = box
        if degrees or min(width, height) < 0:
            cosine, sine = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
            across, down = abs(width) * cosine + abs(height) * sine, abs(width) * sine + abs(height) * cosine
            box = [round(value, 2) for value in (x + (width - across) / 2, y + (height - down) / 2, across, down)]
        self.marks.append(Mark(tidied(name), tuple(box), ignored, place))


class Folder:
    """The files below a root. They are listed only if somebody asks."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @functools.cached_property
    def files(self) -> list[Path]:
        return files_in(self.root)

    @functools.cached_property
    def images(self) -> list[Path]:
        return list(filter(is_image, self.files))

    def ending_in(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for image in self.images:
            index[folded(image.name)].append(image)
        return index

    def locate(self, name: str, listing: Path, place: str) -> Path:
        """An image that `listing` names: relative to it, in a usual folder beside it, or the only one of that name."""
        folder = listing.parent
        above = folder / ".." if folder.name in ("", "..") else folder.parent
        named = listing.stem.rpartition("_")[2]  # instances_val2017.json goes with val2017/
        roots = (
            *((folder, inner) for inner in ("", f"images/{named}", "images", named)),
            *((above, inner) for inner in (named, f"images/{named}", "", "images", "JPEGImages")),
        )
        spellings = list(dict.fromkeys([name, urllib.parse.unquote(name)]))
        for tail in (tail for spelling in spellings for tail in tails(spelling) if len(tail.name.encode()) < 256):
            for root, inner in roots:
                if (path := root / inner / tail).is_file():
                    return path
        for spelling in spellings:
            if len(found := self._by_name.get(folded(re.split(r"[/\\]", spelling)[-1]), [])) == 1:
                return found[0]
        raise SparsightError(f"{place} names the image {name!r}, which is not in {folder} or the folders beside it")


@dataclasses.dataclass
class Reading:
    """What the files of one format hold."""

    folder: Folder
    pictures: list[Picture] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)  # as the files declare them
    faults: list[str] = dataclasses.field(default_factory=list)  # boxes, lines and files that could not be used
    problems: list[str] = dataclasses.field(default_factory=list)  # what else looks like a mistake
    terms: list[str] = dataclasses.field(default_factory=list)
    teachers: list[str] = dataclasses.field(default_factory=list)

    def add(self, name: str, listing: Path, place: str, size: tuple[float | None, float | None] = (0, 0)) -> Picture:
        width, height = size
        known = (
            (round(width), round(height)) if width and height and abs(width) + abs(height) < MAX_COORDINATE else None
        )
        self.pictures.append(Picture(self.folder.locate(name, listing, place), listing, known))
        return self.pictures[-1]

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        """One bad record does not cost the set. It is reported, and a set with many is refused later."""
        try:
            yield
        except SparsightError as error:
            self.faults.append(str(error))


def read_json(path: Path, kind: type[Content] | Any, described: str) -> Content:
    text = read_text(path)
    if "NaN" in text or "Infinity" in text:  # not JSON, but Python writes them
        text = re.sub(r"(?<=[\[,:\s])(NaN|-?Infinity)(?=\s*[,\]}])", "null", text)
    try:
        content: Content = msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SparsightError(f"{path} is not {described}: {error}") from error
    return content


def numbers(words: Sequence[str | None], place: str, count: int = 4) -> list[float]:
    try:
        values = [float(unicodedata.normalize("NFKC", word or "")) for word in words]
    except ValueError:
        values = []
    require(
        len(values) == count and all(map(math.isfinite, values)),
        f"{place}: expected {count} numbers, but found {list(words[:20])}",
    )
    return values


def from_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)]


def around(xs: Sequence[float], ys: Sequence[float]) -> list[float]:
    """The box of an outline, or nothing for no points."""
    return from_corners(min(xs), min(ys), max(xs), max(ys)) if xs and ys else []


def lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line that is not blank or a comment."""
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if (line := line.strip().strip("\ufeff\u200b\x1a")) and not line.startswith("#"):
            yield f"{path}, line {number}", line


def stated_split(value: str, place: str) -> str:
    name = folded(value)
    require(not name or name in SPLITS, f"{place}: the split is {value!r}, but must be train, val, test or empty")
    return SPLITS.get(name, "")


def hinted_split(name: str) -> str:
    """The split in a name such as `val2017`, `instances_val` or `obj_valid_data`, but not in `crash_test`."""
    words = set(re.split(r"[\W_]|20\d\d", name.lower())) - _AROUND_SPLITS
    return SPLITS.get(words.pop(), "") if len(words) == 1 else ""


def tails(name: str) -> Iterator[Path]:
    """A path as written, then with ever fewer leading folders, which may be those of another machine."""
    written = name.strip().replace("\\", "/").replace("\0", "")
    # macOS decomposes accents in file names, and other systems tell the two forms apart.
    forms = dict.fromkeys([written, unicodedata.normalize("NFC", written), unicodedata.normalize("NFD", written)])
    spellings = [Path(form).parts for form in forms]
    for start in range(len(spellings[0])):
        yield from (Path(*parts[start:]) for parts in spellings)


def some(paths: Sequence[object]) -> str:
    """The first, and how many more there are."""
    return f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])
