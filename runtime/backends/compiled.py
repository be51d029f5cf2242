"""The numba back end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.dots import BATCH
from sparsight.runtime.vectors.rows import copy_row
from sparsight.runtime.vectors.subset import F32, I16, I32, U8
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
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.tables import SCORE_TYPES, VALUE_TYPES, Tables

CHUNK = 1024  # regions whose features are held at once, so that they stay in the cache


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
    dense, arguments = tables.hardware == "nodes", (*tables.arguments[:7], int(tables.tied))
    if tables.precision == "float32":
        _each_float32(scores, features, values, dense, arguments, zero)
        return scores
    batched = len(features) // BATCH * BATCH * tables.batches
    if batched:
        batch, totals = np.zeros(BATCH * tables.value_count, np.uint8), np.empty(BATCH, np.int32)
        _each_batch(
            scores.reshape(-1), features[:batched].reshape(-1), features.shape[1], batch, (*arguments[:7], totals)
        )
    _each_int8(scores[batched:], features[batched:], values, dense, arguments)
    return scores


def as_logits(scores: NDArray[Any]) -> F32:
    return scores if scores.dtype == np.float32 else scores.astype(np.float32) / np.float32(SCORE_ONE)


class NumbaBackend:
    def __init__(self, model: Model) -> None:
        self._features = model.card.features
        self._tables, self._network = model.tables, model.live.network

    def logits(self, frame: U8, regions: I32) -> F32:
        logits = np.empty((len(regions), self._tables.outputs), np.float32)
        for start in range(0, len(regions), CHUNK):
            features = self._features.extract(frame, regions[start : start + CHUNK], self._network)
            logits[start : start + CHUNK] = as_logits(network_scores(self._tables, features, self._features.zero))
        return logits
