"""Telling that a fixed camera's picture has not changed, from a quarter of its rows."""

import numpy as np

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import U8, U16, i32

# A patch is 16 bytes wide and 8 rows high, and is summed over two of them. The sum averages a sensor's noise away.
PATCH_BYTES, PATCH_ROWS = 16, 8
LEAST_CHANGE = 256  # of a patch's sum: 8 levels in each of its 32 samples


@kernel
def frame_changed(pixels: U8, row_bytes: int, height: int, stride: int, reference: U16, sums: U16) -> int:
    """Writes the sum of each patch, and returns 1 if any is far from the reference's."""
    columns = row_bytes >> 4
    greatest = 0
    for band in range(height >> 3):
        upper = pixels[(band * PATCH_ROWS + 2) * stride :]
        lower = pixels[(band * PATCH_ROWS + 6) * stride :]
        row_sums = sums[band * columns :]
        row_reference = reference[band * columns :]
        for column in range(columns):
            upper_patch = upper[column * PATCH_BYTES :]
            lower_patch = lower[column * PATCH_BYTES :]
            total = 0
            for offset in range(PATCH_BYTES):
                total += i32(upper_patch[offset]) + i32(lower_patch[offset])
            row_sums[column] = total
            greatest = max(greatest, abs(total - i32(row_reference[column])))
    return 1 if greatest > LEAST_CHANGE else 0


class Stillness:
    """Compares frames with the last one that was kept, so that a slow change adds up."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._reference = self._sums = np.zeros(0, np.uint16)

    def changed(self, image: U8) -> bool:
        fresh = image.shape != self._shape
        row_bytes = image.size // max(len(image), 1)
        if fresh:
            self._shape = image.shape
            self._reference, self._sums = np.zeros(
                (2, (row_bytes // PATCH_BYTES) * (len(image) // PATCH_ROWS)), np.uint16
            )
        pixels = image.ravel().view()
        pixels.flags.writeable = False  # or numba would compile for each kind of array
        return bool(frame_changed(pixels, row_bytes, len(image), row_bytes, self._reference, self._sums)) or fresh

    def keep(self) -> None:
        """Makes the frame that was last compared the reference."""
        self._reference, self._sums = self._sums, self._reference
