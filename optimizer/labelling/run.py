"""`label`, from its inputs to its folder."""

import dataclasses
import functools
import importlib.util
import re
import time
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from sparsight.optimizer.data.scenes import folded
from sparsight.optimizer.labelling.folder import ANNOTATIONS, SHEET, Job, LabelFolder, Seen
from sparsight.optimizer.labelling.results import Labels
from sparsight.optimizer.labelling.sampling import Sampler, Sampling, Shot
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.pictures import Notify
from sparsight.runtime.units import parse_share

if TYPE_CHECKING:
    from sparsight.optimizer.labelling.teachers import Teacher

MAX_WORDS = 100
WIDE_IMAGE = 2.5  # squeezed into a square, such an image loses most of its narrow objects
_QUOTES = "\"'`\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb "


@dataclasses.dataclass(frozen=True)
class Outcome:
    teacher: str
    images: int
    new: int  # that the teacher looked at this time
    near_identical: int
    unreadable: int
    words: dict[str, dict[str, float]]
    interrupted: bool  # before the inputs' end; a stream has none


def parse_words(texts: Sequence[str]) -> tuple[str, ...]:
    """Commas part the objects. Odd spaces and quotes, as a word processor leaves them, are dropped."""
    text = "".join(one for one in unicodedata.normalize("NFKC", ",".join(texts)) if unicodedata.category(one) != "Cf")
    words: dict[str, str] = {}
    for word in (" ".join(piece.split()).strip(_QUOTES) for piece in re.split("[,;\n\u3001]", text)):
        require(word.isprintable(), f"--find has a character that is not text: {word!r}")
        if word:
            words.setdefault(folded(word), word)
    require(words, 'name the objects to find, as in --find "person, traffic cone"')
    require(len(words) <= MAX_WORDS, f"--find names {len(words)} objects, and the limit is {MAX_WORDS}")
    return tuple(words.values())


def parse_thresholds(texts: Sequence[str], words: Sequence[str]) -> dict[str, float]:
    """Each is a score for all the words, or WORD=SCORE."""
    given, known = dict[str, float](), {folded(word): word for word in words}
    for text in sorted(texts, key=lambda text: "=" in text):
        name, _, score = text.rpartition("=")
        word = known.get(folded(name).strip(_QUOTES))
        require(word or not name, f"--threshold names {name.strip()!r}, but --find has {', '.join(words)}")
        given |= dict.fromkeys([word] if word else words, parse_share(score))
    return given


def _load(job: Job) -> "Teacher":
    require(
        all(map(importlib.util.find_spec, ("torch", "transformers"))),
        'labelling needs PyTorch and transformers; in the folder of Sparsight, run: pip install ".[label]"',
    )
    from sparsight.optimizer.labelling.teachers import load_teacher

    return load_teacher(job.teacher, job.words)


def _add(shot: Shot, teacher: "Teacher", job: Job, folder: LabelFolder) -> None:
    height, width = shot.image.shape[:2]
    wide = max(width, height) / min(width, height) >= WIDE_IMAGE
    rows = [
        (round(x, 1), round(y, 1), round(across, 1), round(down, 1), round(score, 4), int(word))
        for x, y, across, down, score, word in teacher.find(
            shot.image, wide if job.tiles is None else job.tiles
        ).tolist()
    ]
    name, copied = folder.store(shot)
    place = shot.split, shot.sequence, shot.frame, shot.seconds
    folder.add(Seen(job, shot.digest, name, copied, width, height, rows, teacher.scale, teacher.licence, *place))


def label(
    inputs: Sequence[str],
    job: Job,
    output: Path,
    sampling: Sampling,
    *,
    thresholds: Mapping[str, float],
    data_terms: str = "",
    force: bool = False,
    progress: Callable[[str, float], None] = lambda text, share: None,
    notify: Notify = lambda text: None,
) -> Outcome:
    """Images that the folder already has stay, and are not looked at again. However it ends, they all get results."""
    if Path(job.teacher).is_dir():
        job = Job(str(Path(job.teacher).resolve()), job.words, job.tiles)
    folder, new, stop = LabelFolder(output, job, force), 0, None
    with ExitStack() as stack:
        sampler = Sampler(inputs, sampling, folder.is_output, stack, notify)

        @functools.cache
        def ready() -> tuple["Teacher", float, int]:
            """The teacher, and the time and the images that had passed when it was loaded."""
            progress("loading the teacher, which is downloaded the first time", 0)
            teacher = _load(job)
            stack.enter_context(folder.opened())
            return teacher, time.monotonic(), sampler.done - 1

        if sampler.streams:  # or the loading would use up the time for which they are watched
            ready()
        try:
            for shot in (shot for shot in sampler if not folder.has(shot)):
                teacher, started, first = ready()
                _add(shot, teacher, job, folder)
                new, total = new + 1, max(sampler.expected, sampler.done)
                left = (time.monotonic() - started) * (total - sampler.done) / (sampler.done - first)
                rest = "Ctrl-C finishes" if sampler.watching else f"{left:.0f} s left"
                progress(f"image {sampler.done} of {total}, {rest}", sampler.done / total)
        except (KeyboardInterrupt, SparsightError) as error:
            if not new:
                raise
            stop = error
        require(folder.seen, "no image could be read")
        labels = Labels(output, folder.seen, thresholds)
        folder.write({ANNOTATIONS: labels.coco(data_terms), SHEET: labels.sheet()})
    if isinstance(stop, SparsightError):
        raise SparsightError(f"{stop}. The {len(folder.seen)} images so far are in {output}") from stop
    counts = len(folder.seen), new, sampler.alike, sampler.unreadable
    return Outcome(labels.teacher, *counts, labels.summary(), bool(stop) and not sampler.watching)
