"""Running a cascade on frames. Every back end, on any number of threads, gives the same boxes."""

import abc
import itertools
import threading
from collections.abc import Callable

import numpy as np

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.backends.library import Library
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.backends.threads import Workers
from sparsight.runtime.detections import Boxes, Detections, clipped_regions
from sparsight.runtime.frames import MAX_FRAME_SIDE, Frame
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.cascade import CascadeModel
from sparsight.runtime.windows.kernels.detect import (
    NEARBY_SIZES,
    Pyramid,
    nearby_view,
    pyramid_view,
    scan_frame,
    score_region,
)
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH, VIEW_LENGTH, Cascade, GreyFrame, Workspace
from sparsight.runtime.windows.scanning import (
    Found,
    Limits,
    as_frame,
    best_hits,
    finest_scale,
    grouped,
    make_pyramid,
    make_workspace,
)
from sparsight.runtime.windows.scorers import c_frame


class CascadeScanner(abc.ABC):
    def __init__(self, model: CascadeModel, threads: int = 1) -> None:
        self.model = model
        self._workers = Workers(threads)

    @abc.abstractmethod
    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        """The raw hits of one thread's share."""

    @abc.abstractmethod
    def verify(self, frame: U8, regions: I32) -> I32:
        """For each region inside the frame, the best box near it, as in `Found`; all zeros if there is none."""

    def hits(self, frame: U8, limits: Limits) -> Found:
        parts = self._workers.run(lambda part: self._part(frame, limits, part))
        if len(parts) == 1:
            return parts[0]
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

    def detect(self, frame: Frame, query: Query) -> Detections:
        card = self.model.card
        found = self.scan(frame.pixels, Limits.of(query, card.min_size))
        return found.detections(card.evidence_at_half, *query.thresholds)

    def refine(self, frame: Frame, boxes: Boxes) -> Detections:
        regions, _ = clipped_regions(boxes, frame.pixels.shape)
        return Found(self.verify(frame.pixels, regions), False).detections(self.model.card.evidence_at_half)


@kernel
def _verify_each(
    boxes: I32,
    cascade: Cascade,
    pyramid: Pyramid,
    frame: GreyFrame,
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


class NumbaScanner(CascadeScanner):
    """Each thread keeps one workspace, which is replaced only when a frame does not fit it."""

    def __init__(self, model: CascadeModel, threads: int = 1) -> None:
        super().__init__(model, threads)
        self._local = threading.local()
        self._kinds = model.kernel_kinds

    def _workspace(self, frame: GreyFrame, min_size: int, timed: bool = False) -> Workspace:
        width, height, least = getattr(self._local, "fits", (0, 0, 0))
        if frame.width > width or frame.height > height or min_size < least:
            width, height = (max(frame.width, width), max(frame.height, height)) if min_size == least else frame[1:3]
            self._local.work = make_workspace(
                self.model.card.geometry, self.model, width, height, finest_scale(self.model, min_size)
            )
            self._local.fits = width, height, min_size
        work: Workspace = self._local.work
        spent = np.zeros((len(self.model.card.stages) + 3) * timed, np.int32)
        return work._replace(capacity=self.model.capacity(frame.width, frame.height), spent=spent)

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        pixels, cascade = as_frame(frame), self.model.cascade._replace(leniency=limits.leniency)
        work, view = self._workspace(pixels, limits.min_size, limits.timed), np.empty(VIEW_LENGTH, np.int32)
        scan_frame(
            cascade, make_pyramid(self.model, limits), pixels, view, work, part, self._workers.count, *self._kinds
        )
        hits = work.hits[: work.tally[0] * HIT_LENGTH].reshape(-1, HIT_LENGTH).copy()
        return Found(hits, bool(work.tally[1]), tuple(work.judged.tolist()), tuple(work.spent[:-2].tolist()))

    def verify(self, frame: U8, regions: I32) -> I32:
        model, pixels = self.model, as_frame(frame)
        boxes, view = np.zeros((len(regions), HIT_LENGTH), np.int32), np.empty(VIEW_LENGTH, np.int32)
        work = self._workspace(pixels, MAX_FRAME_SIDE)
        _verify_each(boxes, model.cascade, make_pyramid(model, Limits(1)), pixels, regions, view, work, *self._kinds)
        return boxes


def scanner(model: CascadeModel, threads: int) -> Scanner:
    return NumbaScanner(model, threads)


class LibraryScanner(CascadeScanner):
    def __init__(self, model: CascadeModel, library_for: Callable[[int, int], Library], threads: int = 1) -> None:
        """`library_for` gives a library built for a frame's longer side and a least size."""
        super().__init__(model, threads)
        self._library_for = library_for

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        options = np.array(
            [limits.min_size, limits.max_size, *limits.band, 0, limits.leniency, part, self._workers.count], np.int32
        )
        boxes, count = (
            np.empty((self.model.capacity(frame.shape[1], frame.shape[0]), HIT_LENGTH), np.int32),
            np.zeros(1, np.uintp),
        )
        library = self._library_for(max(frame.shape), limits.min_size)
        status = library.call("detect", c_frame(library, frame), options, boxes, len(boxes), count)
        return Found(boxes[: count[0]].copy(), status < 0)

    def scan(self, frame: U8, limits: Limits) -> Found:
        """With one part, the library groups the hits itself."""
        return super().scan(frame, limits) if self._workers.count > 1 else self._part(frame, limits, 0)

    def verify(self, frame: U8, regions: I32) -> I32:
        boxes = np.empty((len(regions), HIT_LENGTH), np.int32)
        library = self._library_for(max(frame.shape), self.model.card.min_size)
        library.call("score", c_frame(library, frame), np.ascontiguousarray(regions), len(regions), boxes)
        return boxes


class OnnxScanner(CascadeScanner):
    """The graph gives the hits of one view."""

    def __init__(self, model: CascadeModel, graph: bytes, threads: int = 1) -> None:
        super().__init__(model, threads)
        self._session = open_session(graph)

    def _hits(self, frame: U8, views: list[I32]) -> tuple[I32, bool]:
        each = (self._session.run(None, {"pixels": frame, "view": view.astype(np.int64)})[0] for view in views)
        hits, capacity = (
            np.concatenate([np.empty((0, HIT_LENGTH), np.int32), *each]),
            self.model.capacity(frame.shape[1], frame.shape[0]),
        )
        return best_hits(hits, capacity), len(hits) > capacity

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        pyramid, view, views = make_pyramid(self.model, limits), np.empty(VIEW_LENGTH, np.int32), []
        for number in itertools.count(part, self._workers.count):
            found = pyramid_view(view, self.model.cascade, pyramid, as_frame(frame), number)
            if found < 0:
                break
            views += [view.copy()] * found
        return Found(*self._hits(frame, views))

    def verify(self, frame: U8, regions: I32) -> I32:
        card, pyramid, view = self.model.card, make_pyramid(self.model, Limits(1)), np.empty(VIEW_LENGTH, np.int32)
        boxes = np.zeros((len(regions), HIT_LENGTH), np.int32)
        for region, box in zip(regions, boxes, strict=True):
            fitting = (
                nearby_view(view, self.model.cascade, pyramid, as_frame(frame), region, size)
                for size in range(NEARBY_SIZES)
            )
            for best in grouped(
                self._hits(frame, [view.copy() for fits in fitting if fits])[0], card.joining, card.swallowing
            )[:1]:
                box[:] = best
        return boxes
