"""The memory in which one thread runs a network, and the job that tells the kernels about a frame."""

from collections.abc import Sequence

import numpy as np

from sparsight.runtime.backends.base import Query
from sparsight.runtime.convolution.card import OVERLAP_ONE, ConvCard, least_logit
from sparsight.runtime.convolution.kernels import records
from sparsight.runtime.convolution.kernels.frames import BOXES_PART
from sparsight.runtime.convolution.kernels.records import BOX_LENGTH, JOB_LENGTH, PASS_LENGTH, Scan
from sparsight.runtime.convolution.memory import Layout, band_margin
from sparsight.runtime.convolution.program import Program
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.pointers import packed

MAX_WORDS = 1 << 29  # so that every offset fits 31 bits
# Each format's number in the kernels, and its bytes for a pixel of the first plane.
FORMATS = {
    "grey": (1, 1),
    "yuyv": (records.YUYV, 2),
    "uyvy": (records.UYVY, 2),
    "nv12": (records.NV12, 1),
    "nv21": (records.NV21, 1),
    "rgb565be": (records.RGB565_BE, 2),
    "rgb565": (records.RGB565_LE, 2),
    "rgb": (records.RGB, 3),
    "rgba": (records.RGBA, 4),
    "bgr": (records.BGR, 3),
    "bgra": (records.BGRA, 4),
}


def constants(program: Program, card: ConvCard) -> dict[str, int]:
    """The numbers of a `Scan`."""
    return {
        "step_count": len(program.steps),
        "classes": len(card.classes),
        "overlap": round(card.overlap * OVERLAP_ONE),
        "margin": band_margin(card),
        "largest": card.largest,
        "grid": program.grid,
        "reach": program.reach,
    }


def require_room(layout: Layout) -> None:
    require(layout.words < MAX_WORDS, "this model would need over 2 GB for such a frame; give a larger least size")


class Workspace:
    def __init__(self, program: Program, card: ConvCard, layout: Layout) -> None:
        require_room(layout)
        self.card = card
        words = np.zeros(layout.words, np.int32)
        self.scan = Scan(
            steps=program.step_table,
            bounds=program.bounds,
            taps=program.taps,
            weights=program.weights,
            biases=program.biases,
            shifts=program.shifts,
            layout=layout.table,
            job=np.zeros(JOB_LENGTH, np.int32),
            passes=np.zeros((len(layout.table), PASS_LENGTH), np.int32),
            least=np.zeros(len(card.classes), np.int32),
            offsets=np.zeros(program.tap_count, np.int32),
            lines=words[layout.lines :].view(np.uint8),
            boxes=words[layout.boxes :],
            bytes=words.view(np.uint8),
            signed_bytes=words.view(np.int8),
            halves=words.view(np.uint16),
            words=words,
            spent=np.zeros(4 + BOXES_PART, np.int32),
            **constants(program, card),
        )
        self.packed = packed(self.scan)
        self.address = self.packed.ctypes.data
        boxes = self.scan.boxes
        self.boxes = boxes[: len(boxes) // BOX_LENGTH * BOX_LENGTH].reshape(-1, BOX_LENGTH)

    def set_job(self, format: str, size: Sequence[int], scaling: Sequence[int], query: Query) -> None:
        limits = query.min_size or 0, MAX_FRAME_SIDE if query.max_size is None else query.max_size
        self.scan.job[: records.JOB_PASSES] = (
            *size,
            FORMATS[format][0],
            *scaling,
            *limits,
            *(query.band or (0, size[1])),
            0,
            1,
        )
        self.scan.least[:] = [least_logit(threshold) for threshold in query.thresholds]
