"""A network as dense products over its live units, which runtimes do many times faster than sparse gathers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.export.onnx.graph import Tensor
from sparsight.runtime.windows.activations import LOGISTIC, RELU, TANH
from sparsight.runtime.windows.kernels.networks import INPUT_SCALE, SCORE_LIMIT, SCORE_ONE
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.quantise import CURVE_LENGTH, CURVE_STEP, SPAN, TOP, IntegerNetwork

Units = NDArray[np.intp]
Layer = tuple[Tensor, Units]  # values, and the nodes that they belong to

_OPERATORS = {LOGISTIC: "Sigmoid", TANH: "Tanh", RELU: "Relu"}


def _groups(network: Network) -> list[Units]:
    """Hidden units of one level and one activation, in order; then the outputs."""
    keys = (network.levels * 256 + network.activations)[: network.hidden]
    return [*(np.flatnonzero(keys == key) for key in np.unique(keys)), np.arange(network.hidden, network.units)]


def _blocks(matrix: NDArray[Any], units: Units, layers: list[Layer]) -> list[tuple[Tensor, NDArray[Any]]]:
    """Each layer that these units read, with its weights."""
    blocks = [(values, matrix[np.ix_(units, nodes)]) for values, nodes in layers]
    return [(values, block) for values, block in blocks if block.any()] or blocks[:1]


def float_logits(network: Network, zero: int, features: Tensor) -> Tensor:
    matrix = network.matrix(network.edge_weights)
    layers: list[Layer] = [((features - zero) * INPUT_SCALE, np.arange(network.inputs))]
    for units in _groups(network):
        (values, block), *others = _blocks(matrix, units, layers)
        sums = values.op("Gemm", block, network.biases[units], transB=1)
        for values, block in others:
            sums = sums + values.op("Gemm", block, np.zeros(len(units), np.float32), transB=1)
        operator = _OPERATORS.get(network.activations[units[0]]) if units[0] < network.hidden else None
        layers.append((sums.op(operator) if operator else sums, network.inputs + units))
    return layers[-1][0]


def _through_int8(values: Tensor, scale: float) -> Tensor:
    return values.op("QuantizeLinear", scale, np.int8(0)).op("DequantizeLinear", scale, np.int8(0))


def qdq_logits(network: Network, integer: IntegerNetwork, features: Tensor) -> Tensor:
    """Symmetric QDQ on the same grids as the integer kernel, so the two differ only where a rounding is close.

    Values travel negated. On x86 without VNNI, onnxruntime adds 128 to them and sums pairs of products in 16 bits,
    which would saturate for positive values.
    """
    matrix = network.matrix(-integer.weights)
    graph = features.graph
    layers: list[Layer] = [(_through_int8(features * (-1 / TOP), 1 / TOP), np.arange(network.inputs))]
    for units in _groups(network):
        hidden = units[0] < network.hidden
        ramp = integer.ramps[units[0]]
        entries, step = (
            (TOP + 1, 1 / TOP) if ramp else (CURVE_LENGTH, CURVE_STEP) if hidden else (2 * SCORE_LIMIT, 1 / SCORE_ONE)
        )
        scales = integer.multipliers[units] * (entries * step / SPAN)
        biases = (integer.biases[units] * scales - (1 if ramp else entries + 1) / 2 * step).astype(np.float32)
        sums = graph.tensor(biases)
        for values, block in _blocks(matrix, units, layers):
            weights = graph.tensor(block.T.copy()).op(
                "DequantizeLinear",
                (TOP * scales).astype(np.float32),
                np.zeros(len(units), np.int8),
                dtype=np.float32,
                axis=1,
            )
            sums = values @ weights + sums
        if hidden:
            shares = sums.op("Clip", 0, 1) if ramp else _through_int8(sums, step).op("Sigmoid")
            layers.append((_through_int8(shares * -1, 1 / TOP), network.inputs + units))
    return sums.op("Clip", -SCORE_LIMIT / SCORE_ONE, (SCORE_LIMIT - 1) / SCORE_ONE)


def qdq_tolerance(network: Network, integer: IntegerNetwork) -> float:
    """How far a QDQ logit can be from the integer one: each hidden unit may land one entry of its curve away."""
    slack = np.zeros(network.inputs + network.units)  # in steps of a value
    matrix = np.abs(network.matrix(integer.weights.astype(np.float64)))
    for unit in range(network.units):
        moved = matrix[unit] @ slack * integer.multipliers[unit] / SPAN
        entries = CURVE_LENGTH if unit < network.hidden else 2 * SCORE_LIMIT
        slack[network.inputs + unit] = (
            min((moved * entries + 1) * 2, TOP) if unit < network.hidden else moved * entries + 1
        )
    return float(slack[network.inputs + network.hidden :].max() / SCORE_ONE)
