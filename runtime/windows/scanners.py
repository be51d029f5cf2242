"""Running a cascade on frames. Every back end, on any number of threads, gives the same boxes."""

import abc
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.backends.library import Library
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.backends.threads import Workers
from sparsight.runtime.detections import Boxes, Detections, whole_pixels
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
from sparsight.runtime.windows.kernels.scan_types import (
    HIT_LENGTH,
    HITS_DROPPED,
    HITS_HELD,
    VIEW_COLUMNS,
    VIEW_LENGTH,
    VIEW_ROWS,
    VIEW_SCALE_Y,
    VIEW_TOP,
    Cascade,
    GreyFrame,
    Workspace,
)
from sparsight.runtime.windows.scanning import (
    Found,
    Limits,
    best_hits,
    finest_scale,
    grey_frame,
    grouped,
    make_pyramid,
    make_workspace,
)
from sparsight.runtime.windows.scorers import c_frame

STRIP_PIXELS = 1 << 18
MIN_STRIP_ROWS = 32  # of windows. Every strip has a multiple of 4, the largest stride.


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
        hits = np.concatenate([part.boxes for part in parts])
        overflowed = len(hits) > limits.max_hits or any(part.overflowed for part in parts)
        judged, ticks = (tuple(map(sum, zip(*(part[column] for part in parts), strict=True))) for column in (2, 3))
        return Found(best_hits(hits, limits.max_hits), overflowed, judged, ticks)

    def scan(self, frame: U8, limits: Limits) -> Found:
        found = self.hits(frame, limits)
        return found._replace(boxes=self._grouped(found.boxes))

    def _grouped(self, hits: I32) -> I32:
        return grouped(hits, self.model.card.merge_overlap, self.model.card.suppress_overlap)

    def detect(self, frame: Frame, query: Query) -> Detections:
        card = self.model.card
        found = self.scan(frame.pixels, Limits.of(query, card.min_size))
        return found.detections(card.evidence_at_half, *query.thresholds)

    def refine(self, frame: Frame, boxes: Boxes) -> Detections:
        regions = whole_pixels(boxes, frame.width, frame.height)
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

    def _workspace(self, width: int, min_size: int) -> Workspace:
        widest, least = getattr(self._local, "fits", (0, 0))
        if width > widest or min_size < least:
            finest = finest_scale(self.model, min_size)
            self._local.work = make_workspace(self.model.card.geometry, self.model, width, finest)
            self._local.fits = width, min_size
        work: Workspace = self._local.work
        return work

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        model = self.model
        cascade = model.cascade._replace(threshold_drop=limits.threshold_drop)
        spent = np.zeros((len(model.card.stages) + 3) * limits.timed, np.int32)
        work = self._workspace(frame.shape[1], limits.min_size)._replace(capacity=limits.max_hits, spent=spent)
        view = np.empty(VIEW_LENGTH, np.int32)
        pyramid = make_pyramid(model, limits)
        scan_frame(cascade, pyramid, grey_frame(frame), view, work, part, self._workers.count, *self._kinds)
        hits = work.hits[: work.tally[HITS_HELD] * HIT_LENGTH].reshape(-1, HIT_LENGTH).copy()
        return Found(hits, bool(work.tally[HITS_DROPPED]), tuple(work.judged.tolist()), tuple(spent[:-2].tolist()))

    def verify(self, frame: U8, regions: I32) -> I32:
        boxes = np.zeros((len(regions), HIT_LENGTH), np.int32)
        view = np.empty(VIEW_LENGTH, np.int32)
        work = self._workspace(frame.shape[1], MAX_FRAME_SIDE)
        pyramid = make_pyramid(self.model, Limits(1))
        _verify_each(boxes, self.model.cascade, pyramid, grey_frame(frame), regions, view, work, *self._kinds)
        return boxes


def scanner(model: CascadeModel, threads: int) -> Scanner:
    return NumbaScanner(model, threads)


class LibraryScanner(CascadeScanner):
    def __init__(self, model: CascadeModel, library_for: Callable[[int, int], Library], threads: int = 1) -> None:
        """`library_for` gives a library built for a frame's longer side and a least size."""
        super().__init__(model, threads)
        self._library_for = library_for

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        settings = limits.min_size, limits.max_size, *limits.band, 0, limits.threshold_drop, part, self._workers.count
        options = np.array(settings, np.int32)
        boxes = np.empty((limits.max_hits, HIT_LENGTH), np.int32)
        count = np.zeros(1, np.uintp)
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

    def _hits(self, frame: U8, views: Iterable[I32]) -> I32:
        each = (self._session.run(None, {"pixels": frame, "view": view.astype(np.int64)})[0] for view in views)
        return np.concatenate([np.empty((0, HIT_LENGTH), np.int32), *each])

    def _strips(self, view: I32) -> Iterator[I32]:
        """A graph holds its whole view, so a large one goes in strips."""
        geometry = self.model.card.geometry
        shared = geometry.window[1] - 1
        rows = max(STRIP_PIXELS // (view[VIEW_COLUMNS] * geometry.cell**2) & -4, MIN_STRIP_ROWS)
        for top in range(0, view[VIEW_ROWS] - shared, rows):
            strip = view.copy()
            strip[VIEW_TOP] += top * geometry.cell * view[VIEW_SCALE_Y]
            strip[VIEW_ROWS] = min(rows + shared, view[VIEW_ROWS] - top)
            yield strip

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        pyramid = make_pyramid(self.model, limits)
        view = np.empty(VIEW_LENGTH, np.int32)
        strips: list[I32] = []
        for number in itertools.count():
            found = pyramid_view(view, self.model.cascade, pyramid, grey_frame(frame), number)
            if found < 0:
                break
            strips += self._strips(view) if found else ()
        hits = self._hits(frame, strips[part :: self._workers.count])
        return Found(best_hits(hits, limits.max_hits), len(hits) > limits.max_hits)

    def verify(self, frame: U8, regions: I32) -> I32:
        scan = self.model.cascade, make_pyramid(self.model, Limits(1)), grey_frame(frame)
        views = np.empty((NEARBY_SIZES, VIEW_LENGTH), np.int32)
        boxes = np.zeros((len(regions), HIT_LENGTH), np.int32)
        for region, box in zip(regions, boxes, strict=True):
            fitting = [view for size, view in enumerate(views) if nearby_view(view, *scan, region, size)]
            for best in self._grouped(self._hits(frame, fitting))[:1]:
                box[:] = best
        return boxes
