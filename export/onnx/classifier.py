"""A classifier as ONNX: from pixels to scores, or the bare network from features to scores."""

import json

import numpy as np

from sparsight.export.onnx.features import extract
from sparsight.export.onnx.graph import Graph, Tensor
from sparsight.export.onnx.network import float_logits, qdq_logits, qdq_tolerance
from sparsight.export.window_checks import compare_logits, float_tolerance, probe_regions
from sparsight.runtime.backends.base import Scanner
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.kernels.networks import SCORE_ONE
from sparsight.runtime.windows.scorers import NumbaScorer, OnnxScorer, Scorer
from sparsight.runtime.windows.sliding import SlidingScanner


def network_logits(model: ClassifierModel, features: Tensor) -> Tensor:
    if model.card.precision == "float32":
        return float_logits(model.live.network, model.card.features.zero, features)
    return qdq_logits(model.live.network, model.integer, features)


def generate_onnx(model: ClassifierModel, *, bare: bool = False, static_batch: bool = False) -> bytes:
    graph = Graph()
    card = model.card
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
    scatters = any(node.op_type == "ScatterElements" for node in graph.nodes)  # a histogram's, which needs opset 16
    return graph.to_bytes(16 if scatters else 13, properties)


def verify_onnx(model: ClassifierModel, graph: bytes, bare: bool) -> str:
    frame, regions = probe_regions()
    if bare:
        session = open_session(graph)
        rows = model.card.features.extract(frame, regions).astype(np.float32)
        found = np.concatenate([session.run(["logits"], {"features": row[None]})[0] for row in rows])
    else:
        found = OnnxScorer(graph).logits(frame, regions)
    tolerance = typical = float_tolerance(model)
    if model.card.precision == "int8":
        tolerance = qdq_tolerance(model.live.network, model.integer)
        typical = 1 / SCORE_ONE
    return compare_logits("ONNX graph", found, NumbaScorer(model).logits(frame, regions), tolerance, typical)


def files(model: ClassifierModel, name: str, static_batch: bool) -> dict[str, tuple[bytes, str]]:
    def verified(bare: bool) -> tuple[bytes, str]:
        graph = generate_onnx(model, bare=bare, static_batch=static_batch)
        return graph, verify_onnx(model, graph, bare)

    return {f"{name}.onnx": verified(bare=False), f"{name}_network.onnx": verified(bare=True)}


def scorer(model: ClassifierModel) -> Scorer:
    return OnnxScorer(generate_onnx(model))


def scanner(model: ClassifierModel, threads: int) -> Scanner:
    return SlidingScanner(model, scorer(model))
