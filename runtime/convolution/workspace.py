"""The memory in which a network runs, and the job that tells the kernels about a frame."""

import numpy as np

from sparsight.runtime.backends.base import Query
from sparsight.runtime.convolution.card import OVERLAP_ONE, ConvCard, least_logit
from sparsight.runtime.convolution.kernels import records
from sparsight.runtime.convolution.kernels.frames import BOXES_PART
from sparsight.runtime.convolution.kernels.records import BOX_LENGTH, JOB_LENGTH, PASS_LENGTH, Scan
from sparsight.runtime.convolution.kernels.sharing import TASKS_LENGTH
from sparsight.runtime.convolution.memory import Layout, Size, band_margin
from sparsight.runtime.convolution.program import Program
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.lanes import aligned_zeros
from sparsight.runtime.vectors.merging import packed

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


def require_room(layout: Layout, copies: int = 1) -> None:
    require(
        copies * layout.words < MAX_WORDS, "this model would need over 2 GB for such a frame; give a larger least size"
    )


class Workspace:
    """With several threads, each has a `Scan` and a copy of the memory, of which it touches only lines and rings."""

    def __init__(self, program: Program, card: ConvCard, layout: Layout, threads: int = 1) -> None:
        copies = range(1) if threads == 1 else range(1, threads + 1)  # a thread may start while later phases run
        require_room(layout, copies.stop)
        words = aligned_zeros(copies.stop * layout.words, np.int32)
        self.scans = [
            Scan(
                steps=program.step_table,
                bounds=program.bounds,
                taps=program.taps,
                weights=program.weights,
                biases=program.biases,
                shifts=program.shifts,
                layout=layout.table + start * layout.private,
                job=np.zeros(JOB_LENGTH, np.int32),
                passes=np.zeros((len(layout.table), PASS_LENGTH), np.int32),
                least=np.zeros(len(card.classes), np.int32),
                offsets=np.zeros(program.tap_count, np.int32),
                lines=words[start + layout.lines :].view(np.uint8),
                boxes=words[layout.boxes :],
                bytes=words.view(np.uint8),
                signed_bytes=words.view(np.int8),
                halves=words.view(np.uint16),
                words=words,
                spent=np.zeros(4 + BOXES_PART, np.int32),
                **constants(program, card),
            )
            for start in (copy * layout.words for copy in copies)
        ]
        self._packed = list(map(packed, self.scans))
        self.addresses = [record.ctypes.data for record in self._packed]
        boxes = words[layout.boxes :]
        self.boxes = boxes[: len(boxes) // BOX_LENGTH * BOX_LENGTH].reshape(-1, BOX_LENGTH)
        self.tasks = np.zeros(TASKS_LENGTH, np.int32)

    def set_job(self, format: str, size: Size, scaling: tuple[int, int], query: Query) -> None:
        sizes = query.min_size or 0, MAX_FRAME_SIDE if query.max_size is None else query.max_size
        band = query.band or (0, size[1])
        for scan in self.scans:
            scan.job[: records.JOB_PASSES] = (*size, FORMATS[format][0], *scaling, *sizes, *band, 0, 1, 0)
        self.scans[0].least[:] = [least_logit(threshold) for threshold in query.thresholds]
        self.scans[0].spent[:] = 0
        self.scans[0].spent[0] = query.timed

    def repeat_job(self) -> None:
        """Once it has run."""
        for scan in self.scans:
            scan.job[records.JOB_REPEATED] = 1
