"""Cutting faces as identity models were taught them: on the square boxes of the face cascade."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.detections import Boxes
from sparsight.runtime.detector import BaseDetector

CUTTER = "face-cascade"
# Medians over 964 training faces of WIDER FACE, whose boxes the convolutional models give.
SIDE = 0.786  # of the cascade's box, as a share of the root of the other's area
DROP = 0.079  # of its centre, as a share of the other's height


def aligned(image: NDArray[Any], boxes: Boxes, cutter: BaseDetector) -> Boxes:
    """The cascade's box for each face. Where it finds none, the box that it would be expected to give."""
    sizes = boxes[:, 2:]
    sides = SIDE * np.sqrt(sizes.prod(axis=1, keepdims=True))
    centres = boxes[:, :2] + sizes * (0.5, 0.5 + DROP)
    return cutter.refine(image, np.hstack([centres - sides / 2, sides, sides])).xywh
