"""The back end for an exported ONNX graph."""

import os
from typing import Any

import numpy as np

from sparsight.runtime.kernels.subset import F32, I32, U8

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
