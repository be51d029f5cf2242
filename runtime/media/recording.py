"""Writing H.264 video that browsers play, and that can still be played if the program is killed."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import av
import cv2

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.vectors.subset import U8

TICK = Fraction(1, 360_000)  # divides the frames of every usual rate, 24000/1001 too
KEYFRAME_SECONDS = 2
BT601 = 6  # the matrix that FFmpeg converts with; an untagged HD video would be shown with another

# Each half second is a fragment that plays by itself. Closing an MP4 turns it into an ordinary one.
_MP4 = {"movflags": "hybrid_fragmented+empty_moov+default_base_moof", "frag_duration": "500000"}
_CONTAINERS = {
    ".mp4": ("mp4", _MP4),
    ".m4v": ("mp4", _MP4),
    ".mov": ("mov", _MP4),
    ".mkv": ("matroska", {"cluster_time_limit": "500"}),
    ".avi": ("avi", {}),
}
_X264 = {"preset": "veryfast", "tune": "zerolatency", "crf": "21"}  # the encoder holds no frame back


class Recording:
    """The file is made at the first frame, and later frames are fitted to its size."""

    def __init__(self, path: Path, rate: float) -> None:
        require(
            path.suffix.lower() in _CONTAINERS, f"cannot save {path}: the name must end in {', '.join(_CONTAINERS)}"
        )
        self._path, self._rate = path, Fraction(rate).limit_denominator(1001)
        self._tick = 1 / self._rate if path.suffix.lower() == ".avi" else TICK  # AVI has a slot for every tick
        self._stream: av.VideoStream | None = None
        self._origin, self._last, self.frames = 0.0, -1, 0

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise SparsightError(f"cannot write {self._path}: {error.strerror}") from error

    def _start(self, image: U8) -> av.VideoStream:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        layout, options = _CONTAINERS[self._path.suffix.lower()]
        self._file = av.open(
            str(self._path.absolute()), "w", layout, container_options=options | {"flush_packets": "1"}
        )
        stream = self._file.add_stream("libx264", self._rate, _X264)
        codec = stream.codec_context
        codec.height, codec.width = ((side + 1) & -2 for side in image.shape[:2])  # chroma needs even sides
        stream.time_base = codec.time_base = self._tick
        codec.pix_fmt = "yuv420p"
        codec.colorspace = BT601
        codec.gop_size = max(round(KEYFRAME_SECONDS * self._rate), 1)
        return stream

    def write(self, image: U8, time: float | None = None, duration: float | None = None) -> None:
        """`time` is in seconds, from any origin. Without it, frames follow one another at the rate."""
        time = float(self.frames / self._rate) if time is None else time
        with self._explaining():
            if self._stream is None:
                self._stream, self._origin = self._start(image), time
            size = self._stream.codec_context.width, self._stream.codec_context.height
            fitted = image if image.shape[1::-1] == size else cv2.resize(image, size)
            colour = cv2.cvtColor(fitted, cv2.COLOR_GRAY2BGR) if fitted.ndim == 2 else fitted
            planes: U8 = cv2.cvtColor(colour, cv2.COLOR_BGR2YUV_I420)  # type: ignore[assignment]
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            self._last = max(round((time - self._origin) / self._tick), self._last + 1)
            frame.pts, frame.time_base = self._last, self._tick
            for packet in self._stream.encode(frame):
                packet.duration = max(round((duration or 1 / self._rate) / self._tick), 1)
                self._file.mux(packet)
        self.frames += 1

    def finish(self) -> None:
        if self._stream is not None:
            with self._explaining(), self._file:
                self._file.mux(self._stream.encode())


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Recording]:
    """The frames written so far are kept however the block ends. So the file grows in place, not as a draft."""
    recording = Recording(path, rate)
    try:
        yield recording
    except BaseException:
        with suppress(SparsightError):  # the first error is the cause
            recording.finish()
        raise
    recording.finish()
