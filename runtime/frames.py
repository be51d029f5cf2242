"""Arrays of pixels as checked frames, in a format that a model reads."""

from collections.abc import Container
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.media.images import to_colour, to_grey
from sparsight.runtime.vectors.subset import U8

MAX_FRAME_SIDE = 8192


class Frame(NamedTuple):
    pixels: U8  # contiguous, and shaped as its format's `Layout` says. It may be read-only.
    format: str
    width: int
    height: int


class Layout(NamedTuple):
    """An array of a format has the shape that OpenCV gives it."""

    channels: int  # the length of its third axis. With 1 it has two axes.
    to_grey: int  # OpenCV's conversions
    to_bgr: int
    block: tuple[int, int] = (1, 1)  # the columns and rows that share chroma. Chroma of 2x2 lies below the luma.
    swapped: bool = False  # a pixel's bytes are in the other order than OpenCV's


LAYOUTS = {
    "grey": Layout(1, -1, cv2.COLOR_GRAY2BGR),
    "bgr": Layout(3, cv2.COLOR_BGR2GRAY, -1),
    "rgb": Layout(3, cv2.COLOR_RGB2GRAY, cv2.COLOR_RGB2BGR),
    "bgra": Layout(4, cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2BGR),
    "rgba": Layout(4, cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2BGR),
    "rgb565": Layout(2, cv2.COLOR_BGR5652GRAY, cv2.COLOR_BGR5652BGR),  # little-endian, with red in the top bits
    "rgb565be": Layout(2, cv2.COLOR_BGR5652GRAY, cv2.COLOR_BGR5652BGR, swapped=True),
    "yuyv": Layout(2, cv2.COLOR_YUV2GRAY_YUYV, cv2.COLOR_YUV2BGR_YUYV, (2, 1)),
    "uyvy": Layout(2, cv2.COLOR_YUV2GRAY_UYVY, cv2.COLOR_YUV2BGR_UYVY, (2, 1)),
    "nv12": Layout(1, cv2.COLOR_YUV2GRAY_NV12, cv2.COLOR_YUV2BGR_NV12, (2, 2)),
    "nv21": Layout(1, cv2.COLOR_YUV2GRAY_NV21, cv2.COLOR_YUV2BGR_NV21, (2, 2)),
    "i420": Layout(1, cv2.COLOR_YUV2GRAY_I420, cv2.COLOR_YUV2BGR_I420, (2, 2)),
}
_BY_SHAPE = {(): "grey", (3,): "bgr", (4,): "bgra"}
_BYTE = np.dtype(np.uint8)


def _height(pixels: NDArray[Any], format: str) -> int:
    """Of the picture in an array whose format was named."""
    require(format in LAYOUTS, f"unknown pixel format {format!r}; choose from {', '.join(LAYOUTS)}")
    channels = LAYOUTS[format].channels
    across, down = LAYOUTS[format].block
    third_axis = (channels,) if channels > 1 else ()
    shaped = pixels.dtype == _BYTE and pixels.ndim >= 2 and pixels.shape[2:] == third_axis
    if not shaped or pixels.shape[1] % across or (down > 1 and len(pixels) % 3):
        axes = ["height * 3 / 2" if down > 1 else "height", "an even width" if across > 1 else "width", *third_axis]
        raise SparsightError(
            f"a {format} frame is a uint8 array of shape ({', '.join(map(str, axes))}), "
            f"but this is {pixels.dtype} of shape {pixels.shape}"
        )
    return len(pixels) * 2 // 3 if down > 1 else len(pixels)


def as_frame(image: NDArray[Any], format: str | None, readable: Container[str]) -> Frame:
    """With no format, the image is grey, BGR or BGRA. One that is not `readable` becomes BGR if that is, or grey."""
    pixels = np.asarray(image)
    if format is None:
        format = _BY_SHAPE.get(pixels.shape[2:])
        if format is None or pixels.dtype != _BYTE or pixels.ndim < 2:
            pixels = to_colour(pixels) if "bgr" in readable and format != "grey" else to_grey(pixels)
            format = _BY_SHAPE[pixels.shape[2:]]
        height = len(pixels)
    else:
        height = _height(pixels, format)
    width = pixels.shape[1]
    if width > MAX_FRAME_SIDE or height > MAX_FRAME_SIDE:
        raise SparsightError(f"a frame is limited to {MAX_FRAME_SIDE} pixels a side, but got {width}x{height}")
    if format in readable or not pixels.size:
        return Frame(np.ascontiguousarray(pixels), format, width, height)
    layout = LAYOUTS[format]
    format, conversion = ("bgr", layout.to_bgr) if "bgr" in readable else ("grey", layout.to_grey)
    converted = cv2.cvtColor(pixels[:, :, ::-1] if layout.swapped else pixels, conversion)
    return Frame(np.asarray(converted), format, width, height)
