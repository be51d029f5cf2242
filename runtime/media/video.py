"""Frames from cameras, streams, video files and folders of images; and writing a video."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import replacing
from sparsight.runtime.media.images import images_in, is_image, read_image
from sparsight.runtime.vectors.subset import U8

DEFAULT_RATE = 25.0
TIMEOUT_MS = 3000  # OpenCV honours timeouts only when they are given at open
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 1.0
CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
TRY_A_FILE = "To try a file: sparsight demo --source clip.mp4. `sparsight quickstart` makes one"


class Picture(NamedTuple):
    image: U8  # grey or BGR, upright
    source: str
    number: int  # from 0 in its source; a live source's dropped frames leave gaps
    captured: float  # by time.perf_counter
    capture_seconds: float  # spent reading and decoding


def without_secrets(source: str) -> str:
    """A source as it may be shown: without the password, or the query, of any URL in it."""
    hidden = re.sub(r"(://)\S*@", r"\1***@", source)
    hidden = re.sub(r"(://[^?\s]*\?)\S+", r"\1***", hidden)
    return re.sub(r"""((?:passw(?:or)?d|pwd?|token)=)("[^"]*"|'[^']*'|\S+)""", r"\1***", hidden, flags=re.IGNORECASE)


def _capture(source: str | int, api: int, parameters: list[int]) -> cv2.VideoCapture:
    capture = cv2.VideoCapture(source, api, parameters)
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return capture


def _rate(capture: cv2.VideoCapture) -> float:
    rate = capture.get(cv2.CAP_PROP_FPS)
    return rate if 0.1 <= rate <= 1000 else DEFAULT_RATE


class FileSource:
    """An image, a folder of images, or a video file. Every frame is given."""

    live = False

    def __init__(self, path: Path) -> None:
        require(path.exists(), f"{without_secrets(str(path))} does not exist")
        self.name, self.rate, self._path = str(path), DEFAULT_RATE, path
        self._images = images_in(path) if path.is_dir() else [path] if is_image(path) else None
        self.stills = self._images is not None
        require(self._images != [], f"{path} has no images")
        if self._images is None:
            # An absolute path cannot be read as one of FFmpeg's protocols.
            self._video = _capture(str(path.resolve()), cv2.CAP_FFMPEG, [])
            text = int(self._video.get(cv2.CAP_PROP_FOURCC)) == cv2.VideoWriter.fourcc(
                *"ansi"
            )  # FFmpeg renders .txt files
            require(
                self._video.isOpened() and not text,
                f"cannot read {path}: it is neither an image nor a video, or it is damaged",
            )
            self.rate = _rate(self._video)

    def __iter__(self) -> Iterator[Picture]:
        if self._images is None:
            yield from self._video_frames()
        for path in self._images or ():
            start = time.perf_counter()
            image = read_image(path)
            yield Picture(image, str(path), 0, now := time.perf_counter(), now - start)

    def _video_frames(self) -> Iterator[Picture]:
        promised, number, shown = self._video.get(cv2.CAP_PROP_FRAME_COUNT), 0, 0.0
        try:
            while True:
                start = time.perf_counter()
                read, image = self._video.read()
                if not read:
                    break
                shown = self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                yield Picture(np.asarray(image), self.name, number, now := time.perf_counter(), now - start)
                number += 1
        finally:
            self._video.release()
        require(number, f"cannot read {self._path}: it has no frames")
        # Some containers only estimate their count from the length, and the sound may outlast the picture.
        missing = promised - max(number, shown * self.rate + 1)
        require(
            missing <= max(0.1 * promised, 0.25 * self.rate),
            f"{self._path} is truncated or damaged: it ends after {number} of about {promised:.0f} frames",
        )

    def close(self) -> None:
        """A file closes when its frames have been read, or are no longer wanted."""


class LiveSource:
    """A camera, a network stream or a GStreamer pipeline.

    Only the newest frame is given, and a lost one is reopened.
    """

    live, stills = True, False

    def __init__(self, source: str) -> None:
        self._source, self.name = source, without_secrets(source)
        self._camera = source.isdigit() or source.startswith("/dev/")
        capture = self._open()
        read, image = capture.read()
        if not read:
            capture.release()
            raise SparsightError(self._failure())
        self.rate, self.connected = _rate(capture), True
        self._newest: Picture | None = Picture(np.asarray(image), self.name, 0, time.perf_counter(), 0.0)
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=[capture], daemon=True)
        self._reader.start()

    def _open(self) -> cv2.VideoCapture:
        if self._camera:
            return _capture(int(self._source) if self._source.isdigit() else self._source, cv2.CAP_ANY, [])
        api = cv2.CAP_GSTREAMER if " ! " in self._source else cv2.CAP_FFMPEG
        require(
            cv2.videoio_registry.hasBackend(api),
            "this OpenCV was built without GStreamer; give a URL, a device or a file",
        )
        # Threaded decoding holds frames back, which a live view cannot afford.
        threads = [cv2.CAP_PROP_N_THREADS, 1] if api == cv2.CAP_FFMPEG else []
        return _capture(
            self._source,
            api,
            [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS, *threads],
        )

    def _failure(self) -> str:
        if not self._camera:
            return f"cannot open the stream {self.name}; check its address and password, and that it is running"
        if Path(f"/dev/video{self._source}" if self._source.isdigit() else self._source).exists():
            return f"camera {self.name} gives no frames: another program has it, or you are not in group `video`"
        return f"no camera was found at {self.name}. {TRY_A_FILE}"

    def _read(self, capture: cv2.VideoCapture) -> None:
        number, pause = 0, FIRST_PAUSE
        while not self._closed.is_set():
            start = time.thread_time()  # waiting for the camera is no work
            self.connected, image = capture.read()
            if self.connected:
                number, pause = number + 1, FIRST_PAUSE
                with self._arrived:
                    self._newest = Picture(
                        np.asarray(image), self.name, number, time.perf_counter(), time.thread_time() - start
                    )
                    self._arrived.notify()
                continue
            capture.release()
            if not self._closed.wait(pause):
                capture, pause = self._open(), min(2 * pause, LONGEST_PAUSE)
        capture.release()

    def __iter__(self) -> Iterator[Picture]:
        while not self._closed.is_set():
            with self._arrived:
                self._arrived.wait_for(lambda: self._newest, timeout=0.1)
                picture, self._newest = self._newest, None
            if picture:
                yield picture

    def close(self) -> None:
        self._closed.set()
        self._reader.join(2 * TIMEOUT_MS / 1000)


Source = FileSource | LiveSource


@contextmanager
def open_source(source: str | Path) -> Iterator[Source]:
    text = str(source)
    named = not Path(text[:255]).exists() and (text.isdigit() or "://" in text or " ! " in text)
    opened = LiveSource(text) if named or text.startswith("/dev/video") else FileSource(Path(text))
    try:
        yield opened
    finally:
        opened.close()


class VideoOutput:
    """Frames are fitted to the first one's size."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate, self.frames = path, rate, 0
        self._writer: cv2.VideoWriter | None = None

    def write(self, image: U8) -> None:
        if self._writer is None:
            self._size = (image.shape[1] + 1) & -2, (image.shape[0] + 1) & -2  # codecs want even sides
            self._writer = cv2.VideoWriter(
                str(self._path), cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()]), self._rate, self._size
            )
            require(self._writer.isOpened(), f"cannot write a video in {self._path.parent}")
        self._writer.write(image if image.shape[1::-1] == self._size else cv2.resize(image, self._size))
        self.frames += 1

    def finish(self) -> bool:
        """Whether the file reads back whole. OpenCV's writer reports no failure of its own."""
        if self._writer is not None:
            self._writer.release()
        return self.frames > 0 and cv2.VideoCapture(str(self._path)).get(cv2.CAP_PROP_FRAME_COUNT) >= self.frames - 1


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[VideoOutput]:
    """The frames written so far are kept however the block ends: by Ctrl-C, or by an error in the source."""
    require(path.suffix.lower() in CODECS, f"cannot save {path}: the name must end in {', '.join(CODECS)}")
    interruption = None
    with replacing(path.resolve()) as draft:
        output = VideoOutput(draft, rate)
        try:
            yield output
        except BaseException as error:
            interruption = error
        if not output.finish():
            raise interruption or SparsightError(f"could not write {path}; is the disk full?")
    if interruption:
        raise interruption
