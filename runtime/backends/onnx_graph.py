"""The back end for an exported ONNX graph."""

import itertools
import os
from typing import Any

import numpy as np

from sparsight.runtime.backends.scanners import Scanner
from sparsight.runtime.vectors.subset import F32, I32, U8
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.kernels.detect import NEARBY_SIZES, nearby_view, pyramid_view
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH, VIEW_LENGTH
from sparsight.runtime.windows.scanning import Found, Limits, as_frame, best_hits, grouped, make_pyramid

CHUNK_PIXELS = 1 << 18


def open_session(graph: bytes) -> Any:
    """On one thread, where small models run fastest, and with no telemetry."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class OnnxBackend:
    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self._outputs = self._session.get_outputs()[0].shape[1]
        self._one_at_a_time = self._session.get_inputs()[0].shape[0] == 1

    def logits(self, frame: U8, regions: I32) -> F32:
        logits = np.empty((len(regions), self._outputs), np.float32)
        sizes = regions[:, 2].astype(np.int64) << 32 | regions[:, 3]
        for size in np.unique(sizes).tolist():  # the graph takes crops of one size at a time
            width, height = divmod(size, 1 << 32)
            crops = np.lib.stride_tricks.sliding_window_view(frame, (height, width))
            alike = np.flatnonzero(sizes == size)
            chunk = 1 if self._one_at_a_time else max(CHUNK_PIXELS // max(width * height, 400), 1)
            for start in range(0, len(alike), chunk):
                chosen = alike[start : start + chunk]
                (logits[chosen],) = self._session.run(
                    ["logits"], {"pixels": crops[regions[chosen, 1], regions[chosen, 0]]}
                )
        return logits


class OnnxScanner(Scanner):
    """The graph gives the hits of one view."""

    def __init__(self, model: DetectorModel, graph: bytes, threads: int = 1) -> None:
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
        for number in itertools.count(part, self._threads):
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
