"""The back end for exported C, built as a shared library."""

from pathlib import Path
from typing import Any

import cffi
import numpy as np

from sparsight.runtime.backends.compiled import as_logits
from sparsight.runtime.errors import require
from sparsight.runtime.kernels.subset import F32, I32, U8
from sparsight.runtime.model import Model
from sparsight.runtime.tables import SCORE_TYPES

_DECLARATIONS = """
typedef struct { const uint8_t *pixels; int32_t width, height, stride, step; } frame;
int NAME_score(const frame *, const void *regions, size_t count, void *scores, void *scratch, size_t bytes);
int NAME_extract(const frame *, const void *region, void *features, void *scratch, size_t bytes);
int NAME_self_test(void *scratch, size_t bytes);
"""


class LibraryBackend:
    def __init__(self, path: Path, name: str, model: Model, scratch_bytes: int) -> None:
        self._ffi = cffi.FFI()
        self._ffi.cdef(_DECLARATIONS.replace("NAME", name))
        self._library = self._ffi.dlopen(str(path))
        self._name, self._model, self._scratch_bytes = name, model, scratch_bytes

    def _call(self, function: str, *arguments: Any) -> int:
        scratch = np.empty(self._scratch_bytes // 4, np.uint32)  # its own for each call, so that threads can share us
        given = [self._ffi.from_buffer(one) if isinstance(one, np.ndarray) else one for one in (*arguments, scratch)]
        return int(getattr(self._library, f"{self._name}_{function}")(*given, self._scratch_bytes))

    def _frame(self, frame: U8) -> Any:
        height, width = frame.shape
        return self._ffi.new("frame *", (self._ffi.from_buffer("uint8_t[]", frame), width, height, width, 1))

    def logits(self, frame: U8, regions: I32) -> F32:
        scores = np.empty((len(regions), self._model.network.outputs), SCORE_TYPES[self._model.card.precision])
        status = self._call("score", self._frame(frame), np.ascontiguousarray(regions), len(regions), scores)
        require(status == 0, f"the C library refused the frame or its regions, with status {status}")
        return as_logits(scores)

    def features(self, frame: U8, regions: I32) -> U8:
        features = np.empty((len(regions), self._model.network.inputs), np.uint8)
        for region, row in zip(regions, features, strict=True):
            require(
                self._call("extract", self._frame(frame), region, row) == 0, f"the C library refused region {region}"
            )
        return features

    def self_test_failures(self) -> int:
        return self._call("self_test")
