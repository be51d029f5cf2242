"""Build files, examples and a datasheet, around a detector's C."""

from pathlib import Path
from typing import NamedTuple

from sparsight.export.backends import Sources
from sparsight.export.firmware.rendering import render
from sparsight.export.targets.boards import EMULATED
from sparsight.export.targets.measure import Measurement
from sparsight.runtime.models.base import Model


class PixelFormat(NamedTuple):
    name: str
    ffmpeg_name: str
    macro: str
    pixel_bytes: int
    planar: bool = False


class CameraSize(NamedTuple):
    name: str  # as both camera libraries spell it
    width: int
    height: int


_FORMATS = (
    PixelFormat("grey", "gray", "GREY", 1),
    PixelFormat("yuyv", "yuyv422", "YUYV", 2),
    PixelFormat("uyvy", "uyvy422", "UYVY", 2),
    PixelFormat("nv12", "nv12", "NV12", 1, planar=True),
    PixelFormat("nv21", "nv21", "NV21", 1, planar=True),
    PixelFormat("rgb", "rgb24", "RGB", 3),
    PixelFormat("bgr", "bgr24", "BGR", 3),
    PixelFormat("rgba", "rgba", "RGBA", 4),
    PixelFormat("bgra", "bgra", "BGRA", 4),
    PixelFormat("rgb565", "rgb565le", "RGB565_LE", 2),
    PixelFormat("rgb565be", "rgb565be", "RGB565_BE", 2),
)
_CAMERA_SIZES = CameraSize("VGA", 640, 480), CameraSize("QVGA", 320, 240), CameraSize("QQVGA", 160, 120)
_FILES = (
    "CMakeLists.txt",
    "library.properties",
    "library.json",
    "zephyr/module.yml",
    "examples/pipe/pipe.c",
    "examples/Detect/Detect.ino",
    "README.md",
)


def pixel_formats(sources: Sources, name: str) -> list[PixelFormat]:
    """Those that a detector's header offers."""
    return [one for one in _FORMATS if f"\n#define {name.upper()}_{one.macro} " in sources.files[f"{name}.h"]]


def package_files(
    model: Model, name: str, sources: Sources, target: str, measured: Measurement | None
) -> dict[str, str]:
    """A detector's folder is a whole library. A classifier needs nothing more, and several can share a folder."""
    if not model.scans_frames:
        return {}
    width, height = model.usual_size
    formats = pixel_formats(sources, name)
    colour = any(one.name == "bgr" for one in formats)
    fitting = (size for size in _CAMERA_SIZES if size.width <= width and size.height <= height)
    context = {
        "model": model,
        "card": model.card,
        "width": width,
        "height": height,
        "formats": formats,
        "colour": colour,
        "pix_fmt": "bgr24" if colour else "gray",
        "camera": next(fitting, _CAMERA_SIZES[-1]),
        "sources": [file for file in sources.files if file.endswith(".c")],
        "headers": [file for file in sources.files if file.endswith(".h")],
        "target": Path(target).name,
        "emulated": target in EMULATED,
        "measured": measured,
    }
    return {file: render(Path(file).name, name=name, **context) for file in _FILES}
