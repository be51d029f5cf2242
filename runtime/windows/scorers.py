"""A classifier's logits for regions of a frame: in numba, in its built C, and from its ONNX graph."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.backends.library import Library
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.dots import BATCH
from sparsight.runtime.vectors.rows import copy_row
from sparsight.runtime.vectors.subset import F32, I16, I32, U8
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.kernels.networks import (
    SCORE_ONE,
    connections_batch,
    connections_float32,
    connections_int8,
    load_batch,
    nodes_float32,
    nodes_int8,
    to_inputs,
)
from sparsight.runtime.windows.tables import SCORE_TYPES, VALUE_TYPES, Tables

CHUNK = 1024  # regions whose features are held at once, so that they stay in the cache
CHUNK_PIXELS = 1 << 18  # of the crops that a graph is given at once

C_DECLARATIONS = """
typedef struct { const uint8_t *pixels; int32_t width, height, stride, step; } frame;
int NAME_score(const frame *, const void *regions, size_t count, void *out, void *scratch, size_t bytes);
int NAME_extract(const frame *, const void *region, void *features, void *scratch, size_t bytes);
int NAME_detect(const frame *, const void *options, void *boxes, size_t capacity, void *count, void *scratch, size_t);
"""


class Scorer(Protocol):
    def logits(self, frame: U8, regions: I32) -> F32:
        """A row of logits for each region (x, y, width, height). Regions lie inside the contiguous grey frame."""
        ...


@kernel
def _each_int8(scores: I16, features: U8, values: U8, dense: bool, arguments: Any) -> None:
    for index in range(len(features)):
        copy_row(values, features[index], features.shape[1])
        if dense:
            nodes_int8(scores[index], values, *arguments[:7])
        else:
            connections_int8(scores[index], values, *arguments)


@kernel
def _each_float32(scores: F32, features: U8, values: F32, dense: bool, arguments: Any, zero: int) -> None:
    for index in range(len(features)):
        to_inputs(values, features[index], features.shape[1], zero)
        if dense:
            nodes_float32(scores[index], values, *arguments[:7])
        else:
            connections_float32(scores[index], values, *arguments)


@kernel
def _each_batch(scores: I16, features: U8, count: int, batch: U8, arguments: Any) -> None:
    outputs = arguments[2]
    for start in range(0, len(features) // count, BATCH):
        load_batch(batch, features[start * count :], count, arguments[-1])
        connections_batch(scores[start * outputs :], batch, *arguments)


def network_scores(tables: Tables, features: U8, zero: int) -> NDArray[Any]:
    """The kernel's own output for each row of features: int16 or float32."""
    scores = np.empty((len(features), tables.outputs), SCORE_TYPES[tables.precision])
    values: NDArray[Any] = np.zeros(tables.value_count, VALUE_TYPES[tables.precision])
    dense = tables.hardware == "nodes"
    arguments = (*tables.arguments, int(tables.tied))
    if tables.precision == "float32":
        _each_float32(scores, features, values, dense, arguments, zero)
        return scores
    batched = len(features) // BATCH * BATCH * tables.batches
    if batched:
        batch = np.zeros(BATCH * tables.value_count, np.uint8)
        totals = np.empty(BATCH, np.int32)
        _each_batch(
            scores.reshape(-1), features[:batched].reshape(-1), features.shape[1], batch, (*arguments[:7], totals)
        )
    _each_int8(scores[batched:], features[batched:], values, dense, arguments)
    return scores


def as_logits(scores: NDArray[Any]) -> F32:
    return scores if scores.dtype == np.float32 else scores.astype(np.float32) / np.float32(SCORE_ONE)


class NumbaScorer:
    def __init__(self, model: ClassifierModel) -> None:
        self._features = model.card.features
        self._tables = model.tables
        self._network = model.live.network

    def logits(self, frame: U8, regions: I32) -> F32:
        logits = np.empty((len(regions), self._tables.outputs), np.float32)
        for start in range(0, len(regions), CHUNK):
            features = self._features.extract(frame, regions[start : start + CHUNK], self._network)
            logits[start : start + CHUNK] = as_logits(network_scores(self._tables, features, self._features.zero))
        return logits


def c_frame(library: Library, grey: U8) -> Any:
    height, width = grey.shape
    return library.ffi.new("frame *", (library.ffi.from_buffer("uint8_t[]", grey), width, height, width, 1))


class LibraryScorer:
    def __init__(self, model: ClassifierModel, library: Library) -> None:
        self._model = model
        self._library = library

    def logits(self, frame: U8, regions: I32) -> F32:
        scores = np.empty((len(regions), self._model.network.outputs), SCORE_TYPES[self._model.card.precision])
        self._library.call("score", c_frame(self._library, frame), np.ascontiguousarray(regions), len(regions), scores)
        return as_logits(scores)

    def features(self, frame: U8, regions: I32) -> U8:
        features = np.empty((len(regions), self._model.network.inputs), np.uint8)
        for region, row in zip(regions, features, strict=True):
            self._library.call("extract", c_frame(self._library, frame), region, row)
        return features


class OnnxScorer:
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
