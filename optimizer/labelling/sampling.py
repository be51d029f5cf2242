"""Choosing the images and frames that are worth a teacher's time."""

import collections
import dataclasses
import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.scenes import SPLITS
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import files_in
from sparsight.runtime.media.images import is_image, read_image, to_grey
from sparsight.runtime.media.pictures import Notify, Source
from sparsight.runtime.media.video import natural_order, open_source
from sparsight.runtime.vectors.subset import U8

VIDEO_SUFFIXES = {
    ".3gp",
    ".avi",
    ".flv",
    ".m2ts",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ts",
    ".webm",
    ".wmv",
}
THUMBNAIL = 64
LEAST_CHANGE = 12  # grey levels in one cell of the thumbnail; sensor noise and compression stay far below
REMEMBERED = 256  # pictures that each new one is compared with


class Shot(NamedTuple):
    image: U8
    digest: str  # of its pixels
    path: Path | None  # of a still
    stem: str  # for its file
    split: str = ""
    sequence: str | None = None
    frame: int | None = None
    seconds: float | None = None


@dataclasses.dataclass(frozen=True)
class Sampling:
    interval: float = 0.5  # the least seconds between two frames of a video
    max_frames: int = 300  # from each video or stream
    time_limit: float | None = None  # seconds for which a stream is watched


def _digest(image: U8) -> str:
    return hashlib.sha256(repr(image.shape).encode() + image.tobytes()).hexdigest()[:24]


class Sampler:
    """Every input is checked at once, so that a wrong name shows before any work is done."""

    def __init__(
        self,
        inputs: Sequence[str],
        sampling: Sampling,
        is_output: Callable[[Path], bool],
        stack: ExitStack,
        notify: Notify,
    ) -> None:
        self._sampling, self._notify = sampling, notify
        self._recent: collections.deque[NDArray[np.int16]] = collections.deque(maxlen=REMEMBERED)
        self._seen: set[str] = set()
        self._stills: dict[Path, str] = {}  # with their splits
        self._videos: list[str] = []
        self.streams: list[Source] = []  # and whatever else can be opened only once
        self.alike = self.unreadable = self.done = self.expected = 0
        self.watching = False  # a live stream, which has no end of its own
        for given in inputs:
            if Path(given).is_dir():
                self._add_folder(Path(given), is_output, stack)
            elif is_image(Path(given)) and Path(given).is_file():
                self._stills[Path(given)] = ""
            else:
                self._add_video(given, stack)
        self.expected += len(self._stills)

    def _add_folder(self, folder: Path, is_output: Callable[[Path], bool], stack: ExitStack) -> None:
        files = sorted((file for file in files_in(folder) if not is_output(file)), key=natural_order)
        videos = [str(file) for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
        require(videos or any(map(is_image, files)), f"{folder} has no images or videos")
        for file in filter(is_image, files):
            above = map(str.lower, file.relative_to(folder).parts[:-1])
            self._stills[file] = next((SPLITS[name] for name in above if name in SPLITS), "")
        for video in videos:
            self._add_video(video, stack)

    def _add_video(self, name: str, stack: ExitStack) -> None:
        with ExitStack() as opened:
            source = opened.enter_context(open_source(name, notify=self._notify))
            self.expected += math.ceil(
                min(self._sampling.max_frames, (source.seconds or math.inf) / self._step(source))
            )
            if Path(name).is_file():
                self._videos.append(name)
            else:
                self.streams.append(source)
                stack.push(opened.pop_all())

    def _step(self, source: Source) -> float:
        """A long video's frames are spread over all of it."""
        return max(self._sampling.interval, (source.seconds or 0) / self._sampling.max_frames, 1 / source.rate)

    def _novel(self, image: U8) -> str:
        """The digest of a picture that shows something new, or else nothing."""
        small = cv2.resize(to_grey(image), (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.int16)
        small -= round(float(np.median(small)))  # exposure drifts
        if (
            any(np.abs(small - other).max() <= LEAST_CHANGE for other in self._recent)
            or (digest := _digest(image)) in self._seen
        ):
            self.alike += 1
            return ""
        self._recent.append(small)
        self._seen.add(digest)
        return digest

    def _frames(self, source: Source) -> Iterator[Shot]:
        step, due, taken, sequence = self._step(source), 0.0, 0, ""
        for picture in source:
            seconds = picture.time or 0.0
            if seconds < due - 1e-3:
                continue
            due = (math.floor((seconds + 1e-3) / step) + 1) * step
            digest = self._novel(picture.image)
            self.done += bool(digest) or not source.live
            if digest:
                stem = "stream" if source.live else Path(source.name).stem
                sequence = sequence or f"{stem}-{digest[:6]}"  # two videos may share a name
                yield Shot(
                    picture.image,
                    digest,
                    None,
                    f"{sequence}_{picture.number:06}",
                    "",
                    sequence,
                    picture.number,
                    round(seconds, 3),
                )
                if (taken := taken + 1) == self._sampling.max_frames:
                    if not source.seconds:
                        self._notify(f"Took {taken} frames of {source.name}. --max-frames allows more.")
                    return

    def __iter__(self) -> Iterator[Shot]:
        for path, split in self._stills.items():
            self.done += 1
            try:
                image = read_image(path)
            except SparsightError as error:
                self.unreadable += 1
                self._notify(f"Passed over: {error}")
                continue
            if digest := self._novel(image):
                yield Shot(image, digest, path, path.stem, split)
        for video in self._videos:
            with open_source(video, notify=self._notify) as source:
                yield from self._frames(source)
        for stream in self.streams:
            self.watching = stream.live
            timer = threading.Timer(self._sampling.time_limit or threading.TIMEOUT_MAX, stream.close)
            timer.daemon = True
            if stream.live:
                timer.start()
            try:
                yield from self._frames(stream)
            finally:
                timer.cancel()
