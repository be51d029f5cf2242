"""A convolutional detector as TensorFlow Lite, with only the operators that Ethos-U runs."""

import numpy as np

from sparsight.export.dense import MIDDLE, DenseLayer, compare_levels, dense_layers, input_size, tensor_sizes
from sparsight.export.firmware.scripts import detection_script
from sparsight.export.targets.measure import picture_for
from sparsight.export.tflite.writer import SAME, VALID, Writer
from sparsight.runtime.convolution.card import LOGIT_ONE
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.vectors.subset import U8

# Scales and zero points. Each holds the model's own bytes, but a sum to which a tensor is added spans twice the range.
PIXELS = 1 / MIDDLE, 0
ACTIVATIONS = 1 / LOGIT_ONE, -MIDDLE
SUMS = 2 / LOGIT_ONE, 0
LEVELS = 1 / LOGIT_ONE, 0


def _integers(writer: Writer, *values: object) -> int:
    return writer.constant(np.array(values, np.int32))


def _convolved(writer: Writer, layer: DenseLayer, source: int, output: int) -> int:
    same = layer.stride == 1
    if layer.padding and not same:  # with a stride, SAME would pad an even side only at its end
        _, rows, columns, channels = writer.tensors[source].shape
        padded = writer.variable([1, rows + 2, columns + 2, channels], *ACTIVATIONS)
        source = writer.apply("PAD", [source, _integers(writer, (0, 0), (1, 1), (1, 1), (0, 0))], padded, "PadOptions")
    source_scale = (ACTIVATIONS if layer.source else PIXELS)[0]
    sum_scales = layer.scales / LOGIT_ONE
    weights = writer.constant(layer.weights.transpose(0, 2, 3, 1), sum_scales / source_scale)
    # LiteRT rounds a half up, so a bias that ends in a half goes down.
    biases = writer.constant(np.ceil(layer.biases / layer.scales - 0.5).astype(np.int32), sum_scales)
    padding = SAME if same else VALID
    geometry = {"padding": padding, "strideW": layer.stride, "strideH": layer.stride}
    return writer.apply("CONV_2D", [source, weights, biases], output, "Conv2DOptions", **geometry)


def _enlarged(writer: Writer, tensor: int, shape: list[int]) -> int:
    """Accelerators enlarge only by a whole factor, so an odd side is cut afterwards."""
    _, rows, columns, channels = writer.tensors[tensor].shape
    doubled = [1, 2 * rows, 2 * columns, channels]
    inputs = tensor, _integers(writer, *doubled[1:3])
    output = writer.variable(doubled, *ACTIVATIONS)
    writer.apply("RESIZE_NEAREST_NEIGHBOR", inputs, output, "ResizeNearestNeighborOptions")
    if doubled == shape:
        return output
    window = _integers(writer, 0, 0, 0, 0), _integers(writer, *shape)
    return writer.apply("SLICE", [output, *window], writer.variable(shape, *ACTIVATIONS), "SliceOptions")


def convolution_tflite(model: ConvolutionModel) -> bytes:
    writer, layers = Writer(), dense_layers(model)
    sizes = tensor_sizes(layers, *input_size(model))
    tensors = [writer.variable([1, *sizes[0], 3], *PIXELS, "images")]
    for layer, cells in zip(layers, sizes[1:], strict=True):
        shape = [1, *cells, len(layer.weights)]
        output = writer.variable(shape, *(LEVELS if layer.level else ACTIVATIONS), layer.level)
        if layer.added is None:  # the output's range is the ReLU
            _convolved(writer, layer, tensors[layer.source], output)
        else:
            sums = _convolved(writer, layer, tensors[layer.source], writer.variable(shape, *SUMS))
            added = tensors[layer.added]
            added = added if sizes[layer.added] == cells else _enlarged(writer, added, shape)
            writer.apply("ADD", [sums, added], output, "AddOptions")
        tensors.append(output)
    description = f"Sparsight model {model.digest}. {model.card.data_terms}".strip()
    return writer.to_bytes(tensors[:1], tensors[-len(model.network.levels) :], description)


def run_tflite(content: bytes, picture: U8) -> list[np.typing.NDArray[np.float64]]:
    """Each level of a BGR picture as [channel, y, x], in logits."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # a delegate would announce itself on stderr
    runner = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], (picture[None, ..., ::-1] ^ MIDDLE).view(np.int8))
    runner.invoke()
    return [runner.get_tensor(one["index"])[0].transpose(2, 0, 1) / LOGIT_ONE for one in runner.get_output_details()]


def files(model: ConvolutionModel, name: str) -> dict[str, tuple[bytes, str]]:
    content, picture = convolution_tflite(model), picture_for(model, input_size(model))
    check = compare_levels("TensorFlow Lite file", model, picture, run_tflite(content, picture))
    script = detection_script(model, name, "tflite")
    return {f"{name}.tflite": (content, check), f"{name}_tflite.py": (script.encode(), "")}
