"""Every frame of a video file, with its true time."""

import time
from collections.abc import Iterator
from pathlib import Path

import av
from av.container import InputContainer

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.frames import Converter, frame_rate, stamp_of
from sparsight.runtime.media.pictures import Notify, Picture, Source

READ_TIMEOUT = 30.0  # seconds, for a file on a server
LONGEST_STEP = 10.0  # seconds; a broadcast's clock that jumps further was reset, as where two recordings are joined
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as terminal art
_STATING_LENGTH = {"mov", "matroska", "avi", "flv", "asf"}  # others only estimate theirs


class _Extent:
    """How much of a file was there, against what its header promised."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._format = container.format.name.partition(",")[0]
        self._stream = stream
        self._promised = (container.duration or 0) / av.time_base
        self._reached = 0.0
        self._packets = 0
        self._ends_within_packet = False

    def add(self, packet: "av.Packet[av.stream.Stream]") -> None:
        """Sound counts too, since it may outlast the picture."""
        if packet.size:
            self._ends_within_packet = packet.is_corrupt
            self._packets += packet.stream_index == self._stream.index
            end = max(packet.pts or 0, packet.dts or 0) + (packet.duration or 0)
            self._reached = max(self._reached, end * float(packet.time_base))

    @property
    def truncated(self) -> bool:
        stream = self._stream
        if self._format == "avi":  # it counts dropped frames too, but FFmpeg shortens a cut file's duration
            short = (stream.duration or 0) < stream.frames
        else:
            all_came = 0 < stream.frames <= self._packets
            short = not all_came and self._promised - self._reached > max(0.02 * self._promised, 0.5)
        return self._format in _STATING_LENGTH and (self._ends_within_packet or short)


class Clip(Source):
    def __init__(self, location: str, name: str, rate: float | None, notify: Notify) -> None:
        self._location, self.name, self._forced_rate, self._notify = location, name, rate, notify
        self._unread: InputContainer | None = self._open()  # a pipe can be opened only once
        self.rate = rate or frame_rate(self._stream(self._unread))
        self.repeatable = "://" in location or Path(location).is_file()
        self.seconds = (self._unread.duration or 0) / av.time_base or None

    def _open(self) -> InputContainer:
        unreadable = f"cannot read {self.name}: it is neither an image nor a video, or it is damaged"
        try:
            timeout = READ_TIMEOUT if "://" in self._location else None
            container = av.open(self._location, timeout=timeout)
        except av.FFmpegError as error:  # its text holds the whole address
            denied = isinstance(error, PermissionError)
            raise SparsightError(f"cannot read {self.name}: {error.strerror}" if denied else unreadable) from None
        require(container.format.name not in _TEXT_FORMATS, unreadable)
        return container

    def _stream(self, container: InputContainer) -> av.VideoStream:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or not stream.codec_context:
            raise SparsightError(f"cannot read {self.name}: it has no picture that FFmpeg can decode")
        return stream

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        extent, frames, damaged = _Extent(container, stream), 0, 0
        try:
            for packet in container.demux():
                extent.add(packet)
                if packet.stream_index != stream.index:
                    continue
                try:
                    decoded = stream.decode(packet)
                except av.FFmpegError:
                    damaged += frames > 0  # a recording of a stream may start between keyframes
                    continue
                frames += len(decoded)
                yield from decoded
        except av.FFmpegError:
            raise SparsightError(f"{self.name} is truncated or damaged after {frames} frames") from None
        require(frames, f"cannot read {self.name}: it has no frames")
        require(not extent.truncated, f"{self.name} is truncated: it ends after {frames} frames")
        if damaged:
            self._notify(f"{self.name} is damaged: {damaged} frames could not be decoded, and were left out")

    def __iter__(self) -> Iterator[Picture]:
        container, self._unread = self._unread or self._open(), None
        with container:
            stream = self._stream(container)
            stream.codec_context.thread_type = "AUTO"
            converter = Converter(stream)
            may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
            by_decoding = container.format.name == "avi"  # it stores no times of display
            origin, shown, duration = None, 0.0, 0.0
            start = time.perf_counter()
            for number, frame in enumerate(self._decoded(container, stream)):
                previous, shown = shown, shown + duration
                if self._forced_rate:
                    shown = number / self._forced_rate
                elif (stamp := stamp_of(frame, by_decoding)) is not None:
                    step = 0 if origin is None else stamp - origin - previous
                    if origin is None or (may_jump and not -1 < step < LONGEST_STEP):
                        origin = stamp - shown
                    shown = stamp - origin if step > 0 else shown
                stated = 0 if self._forced_rate else frame.duration * float(stream.time_base)
                duration = stated or 1 / self.rate
                image, now = converter.image(frame), time.perf_counter()
                yield Picture(image, self.name, number, shown, duration, now, now - start)
                start = time.perf_counter()

    def close(self) -> None:
        if self._unread:
            self._unread.close()
            self._unread = None
