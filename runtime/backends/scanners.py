"""Running a cascade on frames. Every back end, on any number of threads, gives the same boxes."""

import abc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.kernels.detect import Pyramid, scan_frame, score_region
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH, VIEW_LENGTH, Cascade, Frame, Workspace
from sparsight.runtime.windows.scanning import (
    MAX_FRAME_SIDE,
    Found,
    Limits,
    as_frame,
    best_hits,
    finest_scale,
    grouped,
    make_pyramid,
    make_workspace,
)


class Scanner(abc.ABC):
    def __init__(self, model: DetectorModel, threads: int = 1) -> None:
        self.model, self._threads = model, threads
        self._pool = ThreadPoolExecutor(threads - 1) if threads > 1 else None

    @abc.abstractmethod
    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        """The raw hits of one thread's share."""

    @abc.abstractmethod
    def verify(self, frame: U8, regions: I32) -> I32:
        """For each region inside the frame, the best box near it, as in `Found`; all zeros if there is none."""

    def hits(self, frame: U8, limits: Limits) -> Found:
        if self._pool is None:
            return self._part(frame, limits, 0)
        others = [self._pool.submit(self._part, frame, limits, part) for part in range(1, self._threads)]
        parts = [self._part(frame, limits, 0), *(other.result() for other in others)]
        hits, capacity = (
            np.concatenate([part.boxes for part in parts]),
            self.model.capacity(frame.shape[1], frame.shape[0]),
        )
        overflowed = len(hits) > capacity or any(part.overflowed for part in parts)
        judged, ticks = (tuple(map(sum, zip(*(part[column] for part in parts), strict=True))) for column in (2, 3))
        return Found(best_hits(hits, capacity), overflowed, judged, ticks)

    def scan(self, frame: U8, limits: Limits) -> Found:
        found, card = self.hits(frame, limits), self.model.card
        return found._replace(boxes=grouped(found.boxes, card.joining, card.swallowing))


@kernel
def _verify_each(
    boxes: I32,
    cascade: Cascade,
    pyramid: Pyramid,
    frame: Frame,
    regions: I32,
    view: I32,
    work: Workspace,
    map_kind: int,
    equalising: int,
) -> None:
    for index in range(len(regions)):
        if score_region(cascade, pyramid, frame, regions[index], view, work, map_kind, equalising) > 0:
            for field in range(HIT_LENGTH):
                boxes[index, field] = work.hits[field]


class NumbaScanner(Scanner):
    """Each thread keeps one workspace, which is replaced only when a frame does not fit it."""

    def __init__(self, model: DetectorModel, threads: int = 1, *, timed: bool = False) -> None:
        super().__init__(model, threads)
        self._local, self._timed = threading.local(), timed
        self._kinds = model.kernel_kinds

    def _workspace(self, frame: Frame, min_size: int) -> Workspace:
        width, height, least = getattr(self._local, "fits", (0, 0, 0))
        if frame.width > width or frame.height > height or min_size < least:
            width, height = (max(frame.width, width), max(frame.height, height)) if min_size == least else frame[1:3]
            self._local.work = make_workspace(
                self.model.card.geometry, self.model, width, height, finest_scale(self.model, min_size)
            )
            self._local.fits = width, height, min_size
        work: Workspace = self._local.work
        spent = np.zeros((len(self.model.card.stages) + 3) * self._timed, np.int32)
        return work._replace(capacity=self.model.capacity(frame.width, frame.height), spent=spent)

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        pixels, cascade = as_frame(frame), self.model.cascade._replace(leniency=limits.leniency)
        work, view = self._workspace(pixels, limits.min_size), np.empty(VIEW_LENGTH, np.int32)
        scan_frame(cascade, make_pyramid(self.model, limits), pixels, view, work, part, self._threads, *self._kinds)
        hits = work.hits[: work.tally[0] * HIT_LENGTH].reshape(-1, HIT_LENGTH).copy()
        return Found(hits, bool(work.tally[1]), tuple(work.judged.tolist()), tuple(work.spent[:-2].tolist()))

    def verify(self, frame: U8, regions: I32) -> I32:
        model, pixels = self.model, as_frame(frame)
        boxes, view = np.zeros((len(regions), HIT_LENGTH), np.int32), np.empty(VIEW_LENGTH, np.int32)
        work = self._workspace(pixels, MAX_FRAME_SIDE)
        _verify_each(boxes, model.cascade, make_pyramid(model, Limits(1)), pixels, regions, view, work, *self._kinds)
        return boxes
