"""Opening an ONNX graph in onnxruntime."""

import os
from typing import Any


def open_session(graph: bytes) -> Any:
    """On one thread, where small models run fastest, and with no telemetry."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
