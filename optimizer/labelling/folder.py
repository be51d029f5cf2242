"""The folder that `label` fills: images, a journal of what the teacher saw, and the files made from it."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import filelock
import msgspec

from sparsight.optimizer.labelling.sampling import Shot
from sparsight.optimizer.labelling.verdicts import Scale
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, check_output, read_bytes, write_atomically

ANNOTATIONS, SHEET, IMAGES, JOURNAL = "annotations.json", "sheet.png", "images", ".teacher.jsonl"
JPEG_QUALITY = 95


class Job(msgspec.Struct, frozen=True):
    """All that a teacher's boxes depend on, beside the image."""

    teacher: str
    words: tuple[str, ...]
    tiles: int | None = None  # by default, only for wide images


class Seen(msgspec.Struct, tag=True, omit_defaults=True):
    job: Job
    digest: str
    file_name: str
    copied: bool  # and not the user's own file
    width: int
    height: int
    rows: list[tuple[float, float, float, float, float, int]]
    scale: Scale
    licence: str
    split: str = ""
    sequence: str | None = None
    frame: int | None = None
    seconds: float | None = None


class Written(msgspec.Struct, tag=True):
    """A result as it was written, to tell it from one that somebody has since corrected."""

    job: Job
    digest: str


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class LabelFolder:
    def __init__(self, path: Path, job: Job, force: bool) -> None:
        """Touches nothing, but refuses at once if a result could not be written."""
        require(path.is_dir() or not path.exists(), f"{path} is a file; give a folder")
        self.path, self._job, self._force = path, job, force
        records, decoder = [], msgspec.json.Decoder(Seen | Written)
        for line in read_bytes(path / JOURNAL, 8 * MAX_FILE_BYTES).splitlines() if (path / JOURNAL).exists() else ():
            with suppress(msgspec.DecodeError):  # a line that a crash cut short costs one image
                records.append(decoder.decode(line))
        seen = [one for one in records if isinstance(one, Seen)]
        self._outputs = {(path / name).resolve() for name in (SHEET, *(one.file_name for one in seen if one.copied))}
        self._ours = {one.digest for one in records if isinstance(one, Written) and one.job == job}
        self._by_name = {one.file_name: one for one in seen if one.job == job and (path / one.file_name).is_file()}
        self._digests = {one.digest for one in self._by_name.values()}
        self._check()

    def _check(self) -> None:
        for file in self.path / ANNOTATIONS, self.path / SHEET:
            ours = file.is_file() and _digest(read_bytes(file, MAX_FILE_BYTES)) in self._ours
            check_output(file, force=self._force or ours)

    @property
    def seen(self) -> list[Seen]:
        return [self._by_name[name] for name in sorted(self._by_name)]

    def is_output(self, file: Path) -> bool:
        return file.resolve() in self._outputs

    def has(self, shot: Shot) -> bool:
        return shot.digest in self._digests

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.path / ".lock", timeout=0).acquire()
        except filelock.Timeout as error:
            raise SparsightError(f"another command is labelling into {self.path}") from error
        except OSError as error:
            raise SparsightError(f"cannot write {self.path}: {error.strerror}") from error
        with lock:
            yield

    def _append(self, record: Seen | Written) -> None:
        try:
            with (self.path / JOURNAL).open("ab") as journal:
                journal.write(b"\n" + msgspec.json.encode(record))  # the break first, after a line that was cut short
        except OSError as error:
            raise SparsightError(f"cannot write in {self.path}: {error.strerror}") from error

    def store(self, shot: Shot) -> tuple[str, bool]:
        """The image's name in the folder, and whether it was copied there. No file is ever replaced."""
        here, there = self.path.resolve(), shot.path and shot.path.parent.resolve() / shot.path.name
        if there and there.is_relative_to(here) and str(there).isprintable():
            return there.relative_to(here).as_posix(), False
        # Upright and with no EXIF, so that every annotation tool shows the pixels that the teacher saw.
        content = cv2.imencode(".jpg", shot.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
        stem = re.sub(r"[^\w .()-]", "_", shot.stem[:100]).lstrip(". ")
        for name in f"{IMAGES}/{stem}.jpg", f"{IMAGES}/{shot.digest[:12]}-{stem}.jpg":
            if not (self.path / name).exists():
                write_atomically(self.path / name, content)
            if read_bytes(self.path / name, MAX_FILE_BYTES) == content:
                return name, True
        raise SparsightError(f"{self.path / name} exists, and is another picture")

    def add(self, seen: Seen) -> None:
        self._append(seen)
        self._by_name[seen.file_name] = seen
        self._digests.add(seen.digest)

    def write(self, results: Mapping[str, bytes]) -> None:
        self._check()
        for name, content in results.items():
            self._append(Written(self._job, _digest(content)))
            write_atomically(self.path / name, content)
