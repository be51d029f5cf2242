"""Cameras and network streams: the newest frames, and reconnecting after an outage."""

import functools
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import av
import cv2
import numpy as np
from av.container import InputContainer

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.addresses import is_pipeline
from sparsight.runtime.media.clips import Clip
from sparsight.runtime.media.frames import Converter, frame_rate, stamp_of
from sparsight.runtime.media.pictures import DEFAULT_RATE, Notify, Picture, Source
from sparsight.runtime.vectors.subset import U8

OPEN_TIMEOUT, READ_TIMEOUT = 10.0, 5.0  # seconds of silence
KEYFRAME_NOTICE, KEYFRAME_TIMEOUT = 2.0, 120.0  # seconds of data that cannot be decoded yet
CLOSE_TIMEOUT = 1.0  # a reader that is waiting for a dead camera ends by itself later
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 1.0
REFUSED_PAUSE = 30.0  # cameras lock an account after a few wrong passwords
MAX_DRIFT = 2.0  # seconds between a stream's clock and ours, beyond which ours is right
TRY_A_FILE = "To try a file: sparsight demo --source clip.mp4. `sparsight quickstart` makes one"

_SCHEMES = "rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "rtp", "udp", "tcp", "file"
_OPTIONS = {"analyzeduration": "500000"}  # a short probe is enough, since the decoder learns the size by itself
# TCP loses no packets, and passes firewalls. The timeout also covers saying goodbye to a camera that has gone.
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "timeout": str(round(1e6 * OPEN_TIMEOUT))}
_REFUSALS = av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError
_CAUSES: dict[type[Exception] | tuple[type[Exception], ...], str] = {
    _REFUSALS: "it refuses the user name or password",
    av.error.HTTPNotFoundError: "the server has no stream at that path",
    ConnectionRefusedError: "nothing listens at that host and port",
    (av.error.ExitError, TimeoutError): "it does not answer",
    av.error.EOFError: "the server ended it",
    av.error.InvalidDataError: "what it sends is not video",
}


class Outage(Exception):
    """Its text is the cause, and holds no part of the address."""

    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause

    @classmethod
    def of(cls, error: av.FFmpegError) -> "Outage":
        known = (cause for kind, cause in _CAUSES.items() if isinstance(error, kind))
        cause = next(known, f"check the host's name and the network ({error.strerror})")
        return cls(cause, REFUSED_PAUSE if isinstance(error, _REFUSALS) else 0)


class Arrival(NamedTuple):
    image: Callable[[], U8]  # a frame that is dropped is never converted
    stamp: float | None  # seconds, by the sender's clock


class Feed(Protocol):
    name: str
    rate: float

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        """The frames of one connection, which ends in an Outage. None is data that gives no frame."""


class Stream:
    """A URL, through FFmpeg."""

    def __init__(self, address: str, name: str) -> None:
        self.name, scheme = name, re.match(r"\s*(\w+)://", address)
        require(
            scheme and scheme[1].lower() in _SCHEMES,
            f"{name} is no file, and no address that starts with rtsp://, rtsps://, http://, https://, rtmp:// or srt://",
        )
        self._address = re.sub(r"^\w+", lambda found: found[0].lower(), address.strip())
        try:
            _ = urlsplit(self._address).port
        except ValueError:
            raise SparsightError(
                f"cannot read the host and port of {name}; in a password, write / as %2F, ? as %3F and # as %23"
            ) from None
        try:
            self._opened: InputContainer | None = self._connect()
        except Outage as outage:
            raise SparsightError(f"cannot open the stream {name}: {outage}") from None
        self.rate = frame_rate(self._opened.streams.video[0])

    def _connect(self) -> InputContainer:
        try:
            options = _OPTIONS | (_RTSP_OPTIONS if self._address.startswith("rtsp") else {})
            container = av.open(self._address, container_options=options, timeout=(OPEN_TIMEOUT, READ_TIMEOUT))
        except av.FFmpegError as error:  # its text holds the whole address
            raise Outage.of(error) from None
        if not container.streams.video or not container.streams.video[0].codec_context:
            container.close()
            raise Outage("it has no picture that FFmpeg can decode")
        return container

    def as_file(self, rate: float | None, notify: Notify) -> Clip | None:
        """A file on a web server has an end, and no frame of it may be dropped."""
        opened = self._opened
        if not (opened and self._address.startswith(("http", "file")) and opened.duration and (opened.size or 0) > 0):
            return None
        if opened.format.name.startswith(("image2", "jpeg_pipe")):  # a camera's snapshot, new at each request
            return None
        opened.close()
        return Clip(self._address, self.name, rate, notify)

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        container, self._opened = self._opened or self._connect(), None
        with container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "SLICE"  # a thread for each frame would hold frames back
            converter, started = Converter(stream), False
            stamped = not container.format.flags & av.format.Flags.no_timestamps.value
            try:
                for packet in container.demux(stream):
                    started |= packet.is_keyframe
                    try:
                        frames = stream.decode(packet) if started else []
                    except av.InvalidDataError:  # lost data; the picture heals at the next keyframe
                        frames = []
                    arrivals: list[Arrival | None] = [
                        Arrival(functools.partial(converter.image, frame), stamp_of(frame) if stamped else None)
                        for frame in frames
                    ]
                    yield from arrivals or [None]
            except av.FFmpegError as error:
                raise Outage.of(error) from None
        raise Outage("the server ended it")


class Camera:
    """A local camera or a GStreamer pipeline, through OpenCV."""

    def __init__(self, device: str, name: str) -> None:
        self._device, self.name = device, name
        require(
            not is_pipeline(device) or cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER),
            "this OpenCV was built without GStreamer; give a URL, a device or a file",
        )
        capture = self._connect()
        if not capture.grab():
            capture.release()
            require(not is_pipeline(device), f"the pipeline {name} gives no frames")
            require(
                Path(f"/dev/video{device}" if device.isdecimal() else device).exists(),
                f"no camera was found at {name}. {TRY_A_FILE}",
            )
            raise SparsightError(
                f"camera {name} gives no frames: another program has it, or you are not in group `video`"
            )
        rate = capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0.1 <= rate <= 1000 else DEFAULT_RATE
        self._opened: cv2.VideoCapture | None = capture

    def _connect(self) -> cv2.VideoCapture:
        if is_pipeline(self._device):  # OpenCV honours a timeout only when it is given at open
            timeout = [cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(1000 * READ_TIMEOUT)]
            return cv2.VideoCapture(self._device, cv2.CAP_GSTREAMER, timeout)
        return cv2.VideoCapture(int(self._device[:9])) if self._device.isdecimal() else cv2.VideoCapture(self._device)

    def arrivals(self) -> Generator[Arrival | None, None, None]:
        capture, self._opened = self._opened or self._connect(), None
        try:
            while (read := capture.read())[0]:
                yield Arrival(functools.partial(np.asarray, read[1]), None)
        finally:
            capture.release()
        raise Outage("it gives no frames")


class LiveSource(Source):
    """A thread reads all that the feed sends, so that no frame waits in a buffer and grows old."""

    live = True
    repeatable = False

    def __init__(self, feed: Feed, notify: Notify, backlog: int) -> None:
        self._feed, self._notify = feed, notify
        self.name, self.rate, self.waiting = feed.name, feed.rate, True
        self._newest: deque[Callable[[], Picture]] = deque(maxlen=backlog)
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._frames, self._first, self._time, self._offset = 0, 0.0, 0.0, 0.0
        self._lost_at: float | None = None
        self._outages = self._outages_given = 0
        self._failure: Exception | None = None
        self._reader = threading.Thread(target=self._keep_reading, daemon=True)
        self._reader.start()

    def _keep_reading(self) -> None:
        pause = FIRST_PAUSE
        while not self._closed.is_set():
            try:
                self._read()
            except Outage as outage:
                if not self.waiting:
                    pause, self._lost_at, self.waiting = FIRST_PAUSE, time.perf_counter(), True
                    self._notify(f"{self.name} is lost: {outage}. Trying again")
                elif not self._frames:
                    self._failure = SparsightError(f"cannot open the stream {self.name}: {outage}")
                    return
                self._closed.wait(max(pause, outage.pause))
                pause = min(2 * pause, LONGEST_PAUSE)
            except Exception as error:  # or the reader would wait for ever
                self._failure = error
                return

    def _read(self) -> None:
        since, told = time.perf_counter(), False
        spent = time.thread_time()  # waiting for the camera is no work
        with closing(self._feed.arrivals()) as arrivals:
            for arrival in arrivals:
                now = time.perf_counter()
                if self._closed.is_set():
                    return
                if arrival:
                    self._publish(arrival, now, time.thread_time() - spent)
                    since, spent = now, time.thread_time()
                elif now - since > KEYFRAME_TIMEOUT:
                    raise Outage(f"it sent no keyframe in {KEYFRAME_TIMEOUT:.0f} s")
                elif now - since > KEYFRAME_NOTICE and self.waiting and not told:
                    told = True
                    self._notify(f"{self.name} is connected, and its first keyframe has yet to come")

    def _time_of(self, stamp: float | None, now: float) -> float:
        """The sender's clock is free of the network's jitter, but starts again at each connection."""
        self._first = self._first or now
        ours = max(now - self._first, self._time)
        if stamp is None:
            return ours
        if self.waiting or stamp + self._offset <= self._time or ours - stamp - self._offset > MAX_DRIFT:
            self._offset = ours - stamp
        if stamp + self._offset - ours > READ_TIMEOUT:
            self._offset = ours - stamp
        return stamp + self._offset

    def _publish(self, arrival: Arrival, now: float, decoding: float) -> None:
        number, shown = self._frames, self._time_of(arrival.stamp, now)
        self._frames, self._time, self.waiting = number + 1, shown, False
        if self._lost_at is not None:
            self._notify(f"{self.name} is back after {now - self._lost_at:.1f} s")
            self._lost_at = None
            self._outages += 1
        outages = self._outages

        def picture() -> Picture:
            start = time.perf_counter()
            image = arrival.image()
            resumes, self._outages_given = outages > self._outages_given, outages
            spent = decoding + time.perf_counter() - start
            return Picture(image, self.name, number, shown, 1 / self.rate, now, spent, resumes)

        with self._arrived:
            self._newest.append(picture)
            self._arrived.notify()

    def __iter__(self) -> Iterator[Picture]:
        while not self._closed.is_set():
            with self._arrived:
                self._arrived.wait_for(lambda: self._newest, timeout=0.1)
                picture = self._newest.popleft() if self._newest else None
            if picture:
                yield picture()
            elif self._failure:
                raise self._failure

    def close(self) -> None:
        self._closed.set()
        self._reader.join(CLOSE_TIMEOUT)
