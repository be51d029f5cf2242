"""The back ends for exported C, built as a shared library."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from sparsight.runtime.backends.compiled import as_logits
from sparsight.runtime.backends.scanners import Scanner
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import F32, I32, U8
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import Found, Limits
from sparsight.runtime.windows.tables import SCORE_TYPES

_DECLARATIONS = """
typedef struct { const uint8_t *pixels; int32_t width, height, stride, step; } frame;
int NAME_score(const frame *, const void *regions, size_t count, void *out, void *scratch, size_t bytes);
int NAME_extract(const frame *, const void *region, void *features, void *scratch, size_t bytes);
int NAME_detect(const frame *, const void *options, void *boxes, size_t capacity, void *count, void *scratch, size_t);
int NAME_self_test(void *scratch, size_t bytes);
"""


class Library:
    """Each thread has its own scratch."""

    def __init__(self, path: Path, name: str, scratch_bytes: int) -> None:
        self._ffi = cffi.FFI()
        self._ffi.cdef(_DECLARATIONS.replace("NAME", name))
        self._library = self._ffi.dlopen(str(path))
        self._name, self._scratch_bytes, self._local = name, scratch_bytes, threading.local()

    def _call(self, function: str, *arguments: Any) -> int:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = np.empty(self._scratch_bytes // 4, np.uint32)
        given = [
            self._ffi.from_buffer(one) if isinstance(one, np.ndarray) else one
            for one in (*arguments, self._local.scratch)
        ]
        return int(getattr(self._library, f"{self._name}_{function}")(*given, self._scratch_bytes))

    def on_frame(self, function: str, frame: U8, *arguments: Any) -> int:
        height, width = frame.shape
        described = self._ffi.new("frame *", (self._ffi.from_buffer("uint8_t[]", frame), width, height, width, 1))
        status = self._call(function, described, *arguments)
        require(status <= 0, f"the C library refused its arguments, with status {status}")
        return status

    def self_test_failures(self) -> int:
        return self._call("self_test")


class LibraryBackend:
    def __init__(self, model: Model, library: Library) -> None:
        self._model, self._library = model, library

    def logits(self, frame: U8, regions: I32) -> F32:
        scores = np.empty((len(regions), self._model.network.outputs), SCORE_TYPES[self._model.card.precision])
        self._library.on_frame("score", frame, np.ascontiguousarray(regions), len(regions), scores)
        return as_logits(scores)

    def features(self, frame: U8, regions: I32) -> U8:
        features = np.empty((len(regions), self._model.network.inputs), np.uint8)
        for region, row in zip(regions, features, strict=True):
            self._library.on_frame("extract", frame, region, row)
        return features


class LibraryScanner(Scanner):
    def __init__(self, model: DetectorModel, library_for: Callable[[int, int], Library], threads: int = 1) -> None:
        """`library_for` gives a library built for a frame's longer side and a least size."""
        super().__init__(model, threads)
        self._build, self._building = library_for, threading.Lock()

    def _library_for(self, side: int, min_size: int) -> Library:
        with self._building:  # threads would each compile it
            return self._build(side, min_size)

    def _part(self, frame: U8, limits: Limits, part: int) -> Found:
        options = np.array(
            [limits.min_size, limits.max_size, *limits.band, 0, limits.leniency, part, self._threads], np.int32
        )
        boxes, count = (
            np.empty((self.model.capacity(frame.shape[1], frame.shape[0]), HIT_LENGTH), np.int32),
            np.zeros(1, np.uintp),
        )
        status = self._library_for(max(frame.shape), limits.min_size).on_frame(
            "detect", frame, options, boxes, len(boxes), count
        )
        return Found(boxes[: count[0]].copy(), status < 0)

    def scan(self, frame: U8, limits: Limits) -> Found:
        """With one part, the library groups the hits itself."""
        return super().scan(frame, limits) if self._threads > 1 else self._part(frame, limits, 0)

    def verify(self, frame: U8, regions: I32) -> I32:
        boxes = np.empty((len(regions), HIT_LENGTH), np.int32)
        library = self._library_for(max(frame.shape), self.model.card.min_size)
        library.on_frame("score", frame, np.ascontiguousarray(regions), len(regions), boxes)
        return boxes
