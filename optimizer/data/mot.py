"""MOTChallenge sequences: a folder of frames, and gt/gt.txt with a line for each box."""

import configparser
import re
from pathlib import Path

from sparsight.optimizer.data.pictures import Picture, Reading, lines, numbers
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_text
from sparsight.runtime.media.images import images_in

# The benchmark scores class 1 and ignores look-alikes. Its other classes, such as cars and occluders, are background.
_PEDESTRIANS, _LOOK_ALIKES = (-1, 1), (2, 7, 8, 12, 13)
MIN_VISIBLE = 0.2  # a track goes on behind other things, but such a box shows too little to learn from


def _settings(sequence: Path) -> dict[str, str]:
    parser, path = configparser.ConfigParser(interpolation=None, strict=False), sequence / "seqinfo.ini"
    try:
        parser.read_string("\n".join(read_text(path).splitlines()) if path.exists() else "")
    except configparser.Error as error:
        raise SparsightError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return {key: value.strip('"') for section in parser.values() for key, value in section.items()}


def _frames(folder: Path) -> dict[int, Path]:
    """By the numbers in their names, which count from 1, or from 0 if there is a 0."""
    images = images_in(folder)
    found = [re.search(r"(\d{1,9})\D*$", image.stem) for image in images]
    numbered = {int(number[1]): image for number, image in zip(found, images, strict=True) if number}
    if len(numbered) < len(images):
        return dict(enumerate(images, start=1))
    return {number + (0 in numbered): image for number, image in numbered.items()}


def read_mot(path: Path, reading: Reading) -> None:
    sequence = path.parent / ".." if path.parent.name in ("", "..") else path.parent.parent
    settings, names = _settings(sequence), path.with_name("labels.txt")
    folder = next((one for one in (sequence / settings.get("imdir", "img1"), sequence) if images_in(one)), sequence)
    frames = _frames(folder)
    require(frames, f"{path} is a MOT sequence's, but {folder} has no frames; unpack the video's frames there")
    own = sequence.resolve().name
    group = sequence.relative_to(reading.folder.root) if sequence.is_relative_to(reading.folder.root) else own
    pictures = {
        number: Picture(image, path, group=f"sequence {group}", frame=number) for number, image in frames.items()
    }
    reading.pictures += pictures.values()
    classes = dict(enumerate((line for _, line in lines(names)), start=1)) if names.exists() else {}
    reading.classes += classes.values()
    rows = []
    for place, line in lines(path):
        delimiter = next(one for one in ";\t, " if one in line or one == " ")
        words = [word.strip('" ').replace(",", ".") for word in re.split(f"{delimiter} *", line.rstrip(",;"))]
        if not any(words):
            continue
        with reading.forgiving():
            values = numbers(words, place, max(len(words), 6))
            require(values[0] in pictures, f"{place}: {folder} has no frame {words[0]}")
            # With ten columns, the last three are a place in the world, and not a class and a visibility.
            values = values[: 7 if len(values) == 10 else 9]
            rows.append((place, values + [1, -1, -1][len(values) - 6 :]))
    benchmark = not classes and re.match(r"MOT\d\d", settings.get("name", own))
    several, stated = len({row[7] for _, row in rows}) > 1, any(row[8] > 0 for _, row in rows)
    for place, (frame, _, x, y, width, height, counted, kind, visible) in rows:
        if benchmark and kind not in _PEDESTRIANS + _LOOK_ALIKES:
            continue
        name = "person" if benchmark else classes.get(int(kind), f"{kind:g}" if several or classes else "")
        ignored = counted == 0 or (stated and 0 <= visible < MIN_VISIBLE) or bool(benchmark and kind in _LOOK_ALIKES)
        with reading.forgiving():
            pictures[int(frame)].mark(name, [x - 1, y - 1, width, height], place, ignored)
