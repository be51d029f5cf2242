"""The one image loader. Every picture becomes upright 8-bit pixels."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, files_in, read_bytes
from sparsight.runtime.vectors.subset import U8

_SUFFIXES = {  # by Pillow's name; no format that Pillow hands to another program
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".pbm", ".pgm", ".pnm", ".ppm"),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
IMAGE_SUFFIXES = {suffix for suffixes in _SUFFIXES.values() for suffix in suffixes}
MAX_SIDE = 16384
MAX_PIXELS = 150_000_000
_START_OF_SCAN, _END_OF_JPEG = b"\xff\xda", b"\xff\xd9"
_SAMPLED = 1 << 16  # pixels from which a frame's range is judged
_NEARLY_WHITE = 224

warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata, and about sizes that are checked here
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
def _opened(path: Path, content: bytes | BinaryIO) -> Iterator[Image.Image]:
    too_large = f"{path} is larger than the limit of {MAX_SIDE} pixels a side, or {MAX_PIXELS // 10**6} million in all"
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    boxed = file.read(8)[4:] == b"ftyp"  # as HEIC and AVIF are; the decoder is loaded only when needed
    if boxed:
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False)
    formats = [name for name in _SUFFIXES if (name in ("AVIF", "HEIF")) == boxed]
    try:
        with Image.open(file, formats=formats) as image:
            require(max(image.size) <= MAX_SIDE and image.width * image.height <= MAX_PIXELS, too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise SparsightError(too_large) from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, cv2.error) as error:
        raise SparsightError(f"cannot read {path}: it is not an image, or it is damaged") from error


def _content(path: Path) -> bytes:
    """Some cameras leave out a JPEG's end marker. It is added if all the pixels are there."""
    content = read_bytes(path, MAX_FILE_BYTES)
    if not content.startswith(b"\xff\xd8") or content.rfind(_END_OF_JPEG) > content.rfind(_START_OF_SCAN):
        return content
    content, decoded = content.removesuffix(b"\xff"), set()
    for filler in b"\x00", b"\xaa":  # a whole picture does not depend on what follows it
        with _opened(path, content + 64 * filler + _END_OF_JPEG) as image:
            decoded.add(image.tobytes())
    require(len(decoded) == 1, f"cannot read {path}: it is damaged, and ends before its last pixel")
    return content + _END_OF_JPEG


def _flattened(image: Image.Image) -> Image.Image:
    """On white, as viewers show it; but a white shape is put on black."""
    image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
    colour, alpha = image.convert(image.mode[:-1]), image.getchannel("A")
    if len(set(alpha.getextrema())) == 1:
        return colour
    light = np.asarray(image.convert("L"))[np.asarray(alpha) > 0].mean() > _NEARLY_WHITE
    return Image.composite(colour, Image.new(colour.mode, image.size, "black" if light else "white"), alpha)


def _decoded(image: Image.Image, content: bytes) -> NDArray[Any]:
    """Upright, grey or BGR, and as deep as it is stored."""
    if image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF") and ";16" in str(getattr(image, "tile", "")):
        # Pillow would keep only the high bytes.
        deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if deep is None:
            raise ValueError("damaged")
        return np.asarray(deep)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        image = _flattened(image)
    if image.mode in ("1", "L"):
        return np.array(image.convert("L"))
    return np.asarray(cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR))


def read_image(path: Path) -> U8:
    """Grey or BGR, turned as its EXIF says. Transparent parts become white, and deeper pixels get 8 bits."""
    with _opened(path, content := _content(path)) as image:
        return to_bytes(_decoded(image, content))


def read_thumbnail(path: Path, side: int) -> U8:
    """A small grey square. A JPEG is decoded at a fraction of its size, which is several times quicker."""
    with _opened(path, content := _content(path)) as image:
        image.draft("L", (4 * side, 4 * side))
        grey = to_grey(to_bytes(_decoded(image, content)))
    return np.asarray(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA))


def read_mask(path: Path) -> NDArray[np.bool_]:
    """True where the picture is neither black nor transparent. A black shape on a transparent ground counts too."""
    with _opened(path, content := _content(path)) as image:
        if image.has_transparency_data and not image.mode.startswith("I"):
            layers = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
            shown = layers[:, :, 3] > 0
            values = layers[:, :, :3].max(axis=2) * shown
            values = values if values.any() or shown.all() else shown
        else:
            values = np.atleast_3d(_decoded(image, content)).max(axis=2)
        # JPEG leaves specks around each edge.
        mask = values > values.max() / 2 if image.format == "JPEG" else values != 0
    require(mask.any(), f"the mask {path} is all black; paint the places to look at in white")
    require(
        not mask.all() or values.min() == values.max(),
        f"the mask {path} has no black, so it would hide nothing; paint the places to leave out in black",
    )
    return np.asarray(mask)


def read_header(path: Path) -> tuple[int, int, int]:
    """Width and height when upright, and EXIF's orientation, which exchanges the two from 5 to 8."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise SparsightError(f"cannot read {path}: {error.strerror}") from error
    with file, _opened(path, file) as image:
        exif = Image.Image.getexif(image)  # PNG's own method decodes the picture
        stated = image.info.get("original_orientation") or exif.get(ExifTags.Base.Orientation)
        orientation = int(stated) if stated and stated in range(9) else 1
        pending = orientation >= 5 and image.format not in ("TIFF", "HEIF")  # their readers turn the picture
        return (image.height, image.width, orientation) if pending else (image.width, image.height, orientation)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height when upright, with no pixel decoded."""
    return read_header(path)[:2]


def to_bytes(image: NDArray[Any]) -> U8:
    """8 bits from more. A frame that fills a depth of 10, 12, 14 or 16 bits is shifted, and any other is stretched.

    The darkest and the brightest hundredth of the pixels have little say, so a dead pixel or a lamp costs no contrast.
    """
    if image.dtype == np.uint8 or image.size == 0:
        return image.astype(np.uint8, copy=False)
    step = int((image.shape[0] * image.shape[1] / _SAMPLED) ** 0.5) + 1
    sample = image[::step, ::step]
    if image.dtype.kind == "f":
        sample = sample[np.isfinite(sample)] if np.isfinite(sample).any() else np.zeros(1)
    least, low, high, most = np.percentile(sample, [0, 1, 99, 100]).tolist()
    if high == low:  # a small shape on a plain ground
        low, high = least, most
    if image.dtype.kind != "f" and least >= 0 and most < 1 << 16:
        widened = not (sample % 256).any() or not (sample % 257).any()  # from 8 bits, which come back exactly
        shift = 8 if widened else max(((int(high).bit_length() + 1) & -2) - 8, 0)
        if widened or high == low or int(high - low) >> shift >= 128:
            return np.asarray(np.minimum(image >> shift, 255), np.uint8)
    low, high = max(least, low - (high - low) / 4), min(most, high + (high - low) / 4)
    scaled = (np.nan_to_num(image.astype(np.float32), nan=low).clip(low, high) - low) * (255 / (high - low or 1))
    return np.asarray(np.rint(scaled), np.uint8)


def _checked(image: NDArray[Any]) -> U8:
    image = np.asarray(image)
    require(
        image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4)),
        f"expected a grey, BGR or BGRA image, but got an array of shape {image.shape}",
    )
    require(image.dtype in (np.uint8, np.uint16), f"expected 8- or 16-bit pixels, but got {image.dtype}")
    require(max(image.shape) <= MAX_SIDE, f"an image is limited to {MAX_SIDE} pixels a side, but got {image.shape}")
    if image.ndim == 3 and (image.shape[2] == 1 or image.size == 0):
        image = image[:, :, 0]
    return image if image.dtype == np.uint8 else to_bytes(image if image.ndim == 2 else image[:, :, :3])


def to_grey(image: NDArray[Any]) -> U8:
    """A contiguous grey frame from a grey, BGR or BGRA array of 8 or 16 bits."""
    image = _checked(image)
    return np.ascontiguousarray(image) if image.ndim == 2 else np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


def to_colour(image: NDArray[Any]) -> U8:
    """A contiguous BGR frame from the same."""
    image = _checked(image)
    if image.size == 0:
        return np.zeros((*image.shape[:2], 3), np.uint8)
    if image.shape[2:] == (3,):
        return np.ascontiguousarray(image)
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_BGRA2BGR))
