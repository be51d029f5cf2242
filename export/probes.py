"""Pictures on which exports are checked and timed."""

from pathlib import Path

import cv2
import numpy as np

from sparsight.runtime.media.images import read_image, sample_file, to_grey
from sparsight.runtime.vectors.subset import I32, U8


def _noise(count: int, seed: int) -> np.typing.NDArray[np.int64]:
    """Numbers from 0 to 255. A bit generator's raw stream is the same in every version of NumPy."""
    return (np.random.PCG64(seed).random_raw(count) >> np.uint64(56)).astype(np.int64)


def synthetic_picture(width: int, height: int) -> U8:
    """Blocks at several scales under a slope of light, with some saturation: edges and tones like a photograph's."""
    ys, xs = np.mgrid[:height, :width]
    picture = (xs * 80) // width + (ys * 40) // height - 110
    for block, share in (1, 1), (3, 3), (7, 4), (16, 4):
        picture += _noise(width * height, block).reshape(height, width)[ys // block, xs // block] * share // 9
    return np.asarray(np.clip(picture, 0, 255), np.uint8)


def photograph(size: tuple[int, int], path: Path | None = None) -> U8:
    """A picture at this width and height; by default the portrait that scikit-image ships."""
    image = to_grey(read_image(path or sample_file("astronaut.png")))
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


def synthetic_regions(width: int, height: int, sizes: list[tuple[int, int]]) -> I32:
    """One region of each size, somewhere in a frame."""
    sides = np.minimum(sizes, (width, height))
    corners = _noise(sides.size, 0).reshape(sides.shape) * ((width, height) - sides + 1) // 256
    return np.hstack([corners, sides]).astype(np.int32)
