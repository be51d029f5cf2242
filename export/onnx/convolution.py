"""A convolutional detector as ONNX that accelerators take, and the back end that runs it."""

import functools
import json
from collections.abc import Sequence
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.export.dense import MIDDLE, DenseLayer, compare_levels, dense_layers, input_size, tensor_sizes
from sparsight.export.firmware.scripts import detection_script
from sparsight.export.onnx.graph import Graph, Tensor
from sparsight.export.targets.measure import picture_for
from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.backends.onnx_graph import open_session
from sparsight.runtime.convolution import interpreter
from sparsight.runtime.convolution.card import LOGIT_ONE
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import BOX_CHANNELS, PATCH
from sparsight.runtime.convolution.scanner import BoxScanner, Crop
from sparsight.runtime.errors import require
from sparsight.runtime.frames import Frame, as_frame
from sparsight.runtime.vectors.subset import F32, I32, U8

Variant = Literal["float", "int8", "boxes", "any_size"]

BYTE = 6 / 255  # one step of an activation, so that its limits are those of ReLU6, which every accelerator fuses
SYMMETRIC_STEP = 6 / 127  # TensorRT takes no zero point but 0, which leaves 7 bits for a value that is never negative
SAFE_WEIGHT = 63  # on AVX2, onnxruntime adds pairs of products in 16 bits


def _requantised(tensor: Tensor, step: float) -> Tensor:
    grid = np.float32(step), np.int8(0)
    return tensor.op("QuantizeLinear", *grid, dtype=np.int8).op("DequantizeLinear", *grid, dtype=np.float32)


def _convolved(layer: DenseLayer, source: Tensor, integer: bool) -> Tensor:
    unit = 1 / LOGIT_ONE if layer.level else BYTE
    scales = (layer.scales * unit / (BYTE if layer.source else 1)).astype(np.float32)
    weights: Any = layer.weights * scales[:, None, None, None]
    if integer:
        zeros = np.zeros(len(scales), np.int8)
        weights = source.graph.tensor(layer.weights).op("DequantizeLinear", scales, zeros, axis=0, dtype=np.float32)
    geometry = {"kernel_shape": layer.weights.shape[2:], "strides": [layer.stride] * 2, "pads": [layer.padding] * 4}
    return source.op("Conv", weights, (layer.biases * unit).astype(np.float32), **geometry)


def _enlarged(tensor: Tensor, shape: Tensor | list[int]) -> Tensor:
    """To twice its size, or one less: either way, a cell is that at half its row and column."""
    nothing = Tensor(tensor.graph, "", np.float32)
    rules = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return tensor.op("Resize", nothing, nothing, shape, **rules)


def _levels(layers: Sequence[DenseLayer], images: Tensor, size: tuple[int, int] | None, integer: bool) -> list[Tensor]:
    def stored(tensor: Tensor, step: float = SYMMETRIC_STEP) -> Tensor:
        return _requantised(tensor, step) if integer else tensor

    tensors, strides = [stored(images + -MIDDLE, 1)], [1]
    sizes = tensor_sizes(layers, *size) if size else None
    for number, layer in enumerate(layers, start=1):
        sums = _convolved(layer, tensors[layer.source], integer)
        strides.append(strides[layer.source] * layer.stride)
        if layer.added is not None:
            added = tensors[layer.added]
            if strides[layer.added] != strides[number]:
                shape = [1, len(layer.weights), *sizes[number]] if sizes else sums.op("Shape", dtype=np.int64)
                added = stored(_enlarged(added, shape))
            sums = stored(sums) + added
        if integer:
            tensors.append(stored(sums, 1 / LOGIT_ONE) if layer.level else stored(sums.op("Relu")))
        else:
            limits = (-MIDDLE / LOGIT_ONE, (MIDDLE - 1) / LOGIT_ONE) if layer.level else (0, 6)
            tensors.append(sums.op("Clip", *limits))
    return [tensor for tensor, layer in zip(tensors[1:], layers, strict=True) if layer.level]


def _level_strides(model: ConvolutionModel) -> list[int]:
    return [model.network.strides[level] for level in model.network.levels]


def _decode(model: ConvolutionModel, levels: Sequence[Tensor], size: tuple[int, int]) -> None:
    """Adds the outputs `boxes` and `scores`, with a row for each cell."""
    graph, channels, cells, strides = levels[0].graph, BOX_CHANNELS + len(model.classes), [], []
    for stride in _level_strides(model):
        y, x = np.mgrid[: -(-size[1] // stride), : -(-size[0] // stride)].reshape(2, -1)
        cells.append((np.column_stack([x, y]) + 0.5) * stride)
        strides.append(np.full((len(x), 1), stride))
    middles, stride_of = (np.concatenate(each)[None].astype(np.float32) for each in (cells, strides))
    first, *others = (level.op("Reshape", [1, channels, -1]) for level in levels)
    rows = first.op("Concat", *others, axis=2).op("Transpose", perm=[0, 2, 1])
    offsets, logs, logits = (rows.op("Slice", [start], [end], [2]) for start, end in ((0, 2), (2, 4), (4, channels)))
    centres = offsets * (stride_of / 2) + middles
    halves = (logs * float(np.log(2) / 2)).op("Exp") * (2 * stride_of)
    count = middles.shape[1]
    graph.output("boxes", (centres - halves).op("Concat", centres + halves, axis=2), [1, count, 4])
    graph.output("scores", logits.op("Sigmoid"), [1, count, len(model.classes)])


def convolution_onnx(model: ConvolutionModel, variant: Variant) -> bytes:
    graph, size = Graph(), input_size(model)
    layers = dense_layers(model, SAFE_WEIGHT if variant == "int8" else 127)
    static = variant != "any_size"
    images = graph.input("images", np.float32, [1, 3, *(size[::-1] if static else ("height", "width"))])
    levels = _levels(layers, images, size if static else None, variant == "int8")
    if variant == "boxes":
        _decode(model, levels, size)
    else:
        for layer, level, cells in zip(
            layers[-len(levels) :], levels, tensor_sizes(layers, *size)[-len(levels) :], strict=True
        ):
            sides = cells if static else (f"{layer.level}_rows", f"{layer.level}_columns")
            graph.output(layer.level, level, [1, len(layer.weights), *sides])
    properties = {"labels": model.classes, "thresholds": model.thresholds, "strides": _level_strides(model)}
    texts = {name: json.dumps(value) for name, value in (properties | {"overlap": model.card.overlap}).items()}
    return graph.to_bytes(13, texts | {"model": model.digest, "data_terms": model.card.data_terms})


def _run(session: Any, picture: U8) -> list[F32]:
    images = np.ascontiguousarray(picture.transpose(2, 0, 1)[None, ::-1], np.float32)
    return [output[0] for output in session.run(None, {"images": images})]


def _compare_boxes(model: ConvolutionModel, decoded: Sequence[F32], levels: Sequence[F32]) -> str:
    expected: list[NDArray[Any]] = []
    for level, stride in zip(levels, _level_strides(model), strict=True):
        centres = (np.indices(level.shape[1:])[::-1] + 0.5 + level[:2] / 2) * stride
        halves = stride * 2 ** (level[2:4] / 2 + 1)
        values = np.vstack([centres - halves, centres + halves, 1 / (1 + np.exp(-level[BOX_CHANNELS:]))])
        expected.append(values.reshape(len(values), -1).T)
    require(
        np.allclose(np.hstack(decoded), np.vstack(expected), rtol=1e-3, atol=1e-2),
        "the ONNX graph does not match the model: it decodes other boxes",
    )
    return f"decodes the float graph's {len(decoded[0])} cells"


def files(model: ConvolutionModel, name: str, static_batch: bool) -> dict[str, tuple[bytes, str]]:
    """The batch is always 1."""
    picture = picture_for(model, input_size(model))
    suffixes: dict[Variant, str] = {"float": "", "int8": "_int8", "boxes": "_boxes", "any_size": "_any_size"}
    written, outputs = {}, {}
    for variant, suffix in suffixes.items():
        graph = convolution_onnx(model, variant)
        outputs[variant] = _run(open_session(graph), picture)
        if variant == "boxes":
            check = _compare_boxes(model, outputs[variant], outputs["float"])
        else:
            check = compare_levels("ONNX graph", model, picture, outputs[variant])
        written[f"{name}{suffix}.onnx"] = graph, check
    return written | {f"{name}_onnx.py": (detection_script(model, name, "onnx").encode(), "")}


class OnnxScanner(BoxScanner):
    """Runs the exported graph of any size, on frames that OpenCV scales. So it rounds as a deployment of that would."""

    def __init__(self, model: ConvolutionModel) -> None:
        super().__init__(model)
        self._session = open_session(convolution_onnx(model, "any_size"))

    def _levels(self, picture: U8, one: interpreter.Pass) -> list[U8]:
        method = cv2.INTER_AREA if one.width < picture.shape[1] else cv2.INTER_LINEAR
        rows = cv2.resize(picture, (one.width, one.height), interpolation=method)[one.top : one.bottom]
        padded = cv2.copyMakeBorder(rows, 0, -len(rows) % PATCH, 0, -one.width % PATCH, cv2.BORDER_REPLICATE)
        levels = _run(self._session, np.asarray(padded))
        return [np.rint(level * LOGIT_ONE + MIDDLE).astype(np.uint8) for level in levels]

    def rows(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> I32:
        whole = as_frame(frame.pixels, frame.format, ["bgr"]).pixels
        levels = functools.partial(self._levels, whole[crop.y : crop.y + crop.height, crop.x : crop.x + crop.width])
        limits: dict[str, Any] = {"min_size": query.min_size, "max_size": query.max_size, "band": query.band}
        network, card = self.model.network, self.model.card
        return interpreter.boxes(network, card, crop[2:], levels, query.thresholds, scaling=scaling, **limits)


def scanner(model: ConvolutionModel, threads: int) -> Scanner:
    return OnnxScanner(model)
