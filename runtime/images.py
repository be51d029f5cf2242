"""The one image loader. Every picture becomes upright 8-bit pixels."""

import os
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_bytes
from sparsight.runtime.kernels.subset import U8

IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
MAX_SIDE = 16384
MAX_IMAGE_BYTES = 512 << 20

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg's messages can hold a stream's password
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # failures are reported as our own errors


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def images_in(folder: Path) -> list[Path]:
    """The images below a folder, in a fixed order, without hidden and stray files."""
    found = (path for path in folder.rglob("*") if is_image(path) and not path.is_dir())
    return sorted(path for path in found if not any(map(is_hidden, path.relative_to(folder).parts)))


def sample_file(name: str) -> Path:
    """One of the pictures that scikit-image ships. Its own loaders would download what is missing."""
    return Path(str(resources.files("skimage") / "data" / name))


def read_image(path: Path) -> U8:
    """Grey or BGR, turned as its EXIF says. Alpha is dropped, and 16 bits are scaled to 8."""
    content = np.frombuffer(read_bytes(path, MAX_IMAGE_BYTES), np.uint8)
    try:
        image = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR) if len(content) else None
    except cv2.error:
        image = None
    if image is None:
        raise SparsightError(f"cannot read {path}: it is not an image, or it is damaged")
    require(max(image.shape) <= MAX_SIDE, f"{path} is larger than the limit of {MAX_SIDE} pixels a side")
    return np.asarray(image)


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
        image = (image >> 8).astype(np.uint8)
    if channels > 1 and image.size:
        return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
    return np.ascontiguousarray(image[:, :, 0] if image.ndim == 3 else image)
