"""Decoded video frames as upright pictures with square pixels."""

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from sparsight.runtime.errors import require
from sparsight.runtime.media.images import MAX_PIXELS, MAX_SIDE, to_bytes
from sparsight.runtime.media.pictures import DEFAULT_RATE
from sparsight.runtime.vectors.subset import U8


def frame_rate(stream: av.VideoStream) -> float:
    rates = (stream.average_rate, stream.guessed_rate)
    return next((float(rate) for rate in rates if rate and 0.01 <= float(rate) <= 1000), DEFAULT_RATE)


def stamp_of(frame: av.VideoFrame, by_decoding: bool = False) -> float | None:
    """When to show a frame, in seconds by its file's or its sender's clock."""
    ticks = frame.dts if by_decoding else frame.best_effort_timestamp
    return None if ticks is None or not frame.time_base else ticks * float(frame.time_base)


class Converter:
    """Keeps FFmpeg's scaler from frame to frame, since making one costs more than using it."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._aspect = float(stream.sample_aspect_ratio or 1)
        self._scaler = VideoReformatter()

    def image(self, frame: av.VideoFrame) -> U8:
        """Grey or BGR, as a player shows it."""
        width = max(round(frame.width * self._aspect), 1)
        require(
            max(width, frame.height) <= MAX_SIDE and width * frame.height <= MAX_PIXELS,
            f"a frame is limited to {MAX_SIDE} pixels a side, but the video has {width}x{frame.height}",
        )
        grey = frame.format.name.startswith("gray")
        layout = "bgr24" if not grey else "gray" if frame.format.name == "gray" else "gray16le"
        pixels = self._scaler.reformat(frame, width, frame.height, layout, threads=1).to_ndarray()
        upright = np.rot90(pixels, round(frame.rotation / 90))
        return np.ascontiguousarray(to_bytes(upright))
