"""What every back end offers."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.vectors.subset import I32, U8

BackendName = Literal["numba", "c", "onnx"]


class Backend(Protocol):
    def logits(self, frame: U8, regions: I32) -> NDArray[np.float32]:
        """A row of logits for each region (x, y, width, height). Regions lie inside the contiguous grey frame."""
        ...
