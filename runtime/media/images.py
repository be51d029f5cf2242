"""The one image loader. Every picture becomes upright 8-bit pixels."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, files_in, read_bytes
from sparsight.runtime.vectors.subset import U8

IMAGE_SUFFIXES = {
    ".bmp",
    ".gif",
    ".jfif",
    ".jpeg",
    ".jpg",
    ".pbm",
    ".pgm",
    ".png",
    ".pnm",
    ".ppm",
    ".tif",
    ".tiff",
    ".webp",
}
MAX_SIDE = 16384
MAX_PIXELS = 150_000_000
_FORMATS = "JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP"  # no format that Pillow hands to another program

warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata, and sizes that are checked here
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's messages can hold a stream's password
# Silent, since failures are reported as our own errors. OpenCV 4.10 has the function at its top level.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """The images below a folder, in a fixed order, without hidden and stray files."""
    return list(filter(is_image, files_in(folder)))


def sample_file(name: str) -> Path:
    """One of the pictures that scikit-image ships. Its own loaders would download what is missing."""
    return Path(str(resources.files("skimage") / "data" / name))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is larger than the limit of {MAX_SIDE} pixels a side, or {MAX_PIXELS // 10**6} million in all"
    content = io.BytesIO(read_bytes(path, MAX_FILE_BYTES))
    try:
        with Image.open(content, formats=_FORMATS) as image:
            require(max(image.size) <= MAX_SIDE and image.width * image.height <= MAX_PIXELS, too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise SparsightError(too_large) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise SparsightError(f"cannot read {path}: it is not an image, or it is damaged") from error


def _decoded(image: Image.Image, path: Path) -> U8:
    ImageOps.exif_transpose(image, in_place=True)
    require(image.mode != "F", f"{path} has floating-point pixels; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return to_grey(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode in ("1", "L", "LA"):
        return np.array(image.convert("L"))
    return np.asarray(cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR))


def read_image(path: Path) -> U8:
    """Grey or BGR, turned as its EXIF says. Alpha is dropped, and deeper pixels are scaled to 8 bits."""
    with _opened(path) as image:
        return _decoded(image, path)


def read_thumbnail(path: Path, side: int) -> U8:
    """A small grey square. A JPEG is decoded at a fraction of its size, which is several times quicker."""
    with _opened(path) as image:
        image.draft("L", (4 * side, 4 * side))
        return np.asarray(cv2.resize(to_grey(_decoded(image, path)), (side, side), interpolation=cv2.INTER_AREA))


def image_size(path: Path) -> tuple[int, int]:
    """Width and height when upright, from the header."""
    with _opened(path) as image:
        turned = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def to_colour(image: U8) -> U8:
    """BGR from grey or BGR."""
    return image if image.ndim == 3 else np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR))


def to_grey(image: NDArray[Any]) -> U8:
    """A contiguous grey frame from a grey, BGR or BGRA array of 8 or 16 bits."""
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    require(
        image.ndim in (2, 3) and channels in (1, 3, 4),
        f"expected a grey, BGR or BGRA image, but got an array of shape {image.shape}",
    )
    require(image.dtype in (np.uint8, np.uint16), f"expected 8- or 16-bit pixels, but got {image.dtype}")
    require(max(image.shape) <= MAX_SIDE, f"an image is limited to {MAX_SIDE} pixels a side, but got {image.shape}")
    if image.dtype == np.uint16:
        bits = (int(image.max(initial=0)).bit_length() + 1) & -2  # sensors store 10, 12 or 14 bits in 16
        image = (image >> max(bits - 8, 0)).astype(np.uint8)
    if channels > 1 and image.size:
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    return np.ascontiguousarray(image[:, :, 0] if image.ndim == 3 else image)
