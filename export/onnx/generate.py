"""A model as ONNX: from pixels to scores, or the bare network from features to scores."""

import json

import numpy as np

from sparsight.export.onnx.features import extract
from sparsight.export.onnx.graph import Graph, Tensor
from sparsight.export.onnx.network import float_logits, qdq_logits
from sparsight.runtime.windows.model import Model


def network_logits(model: Model, features: Tensor) -> Tensor:
    if model.card.precision == "float32":
        return float_logits(model.live.network, model.card.features.zero, features)
    return qdq_logits(model.live.network, model.integer, features)


def generate_onnx(model: Model, *, bare: bool = False, static_batch: bool = False) -> bytes:
    graph, card = Graph(), model.card
    batch: int | str = 1 if static_batch else "batch"
    if bare:
        features = graph.input("features", np.float32, [batch, card.features.count])
    else:
        features = extract(card.features, graph.input("pixels", np.uint8, [batch, "height", "width"]))
    logits = network_logits(model, features)
    graph.output("scores", logits.op("Sigmoid"), [batch, model.network.outputs])
    graph.output("logits", logits, [batch, model.network.outputs])
    properties = {
        "labels": json.dumps(card.labels),
        "threshold": str(card.threshold),
        **({} if card.confidence is None else {"confidence": str(card.confidence)}),
        "task": card.features.task,
        "precision": card.precision,
        "model": model.digest,
        "data_terms": card.data_terms,
    }
    scatters = not bare and card.features.task == "face"  # the histogram needs opset 16's scatter-add
    return graph.to_bytes(16 if scatters else 13, properties)
