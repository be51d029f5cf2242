"""A network packed for one hardware layout and precision: the arguments of its kernel, in numba and in C."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.kernels.networks import connections_float32, connections_int8, nodes_float32, nodes_int8
from sparsight.runtime.kernels.subset import F32, I32, U16
from sparsight.runtime.plan import Hardware, Plan
from sparsight.runtime.quantise import CURVE_LENGTH, CURVES, SIGMOID_CURVE, quantise

Precision = Literal["int8", "float32"]

KERNELS: dict[tuple[Hardware, Precision], Callable[..., None]] = {
    ("connections", "int8"): connections_int8,
    ("nodes", "int8"): nodes_int8,
    ("connections", "float32"): connections_float32,
    ("nodes", "float32"): nodes_float32,
}
VALUE_TYPES: dict[Precision, type[np.generic]] = {"int8": np.uint8, "float32": np.float32}
SCORE_TYPES: dict[Precision, type[np.generic]] = {"int8": np.int16, "float32": np.float32}


@dataclasses.dataclass(frozen=True)
class Tables:
    hardware: Hardware
    precision: Precision
    value_count: int
    first_hidden: int
    hidden: int
    outputs: int
    units: I32  # a row for each unit; `kernels/networks.py` names the columns
    offsets: U16
    weights: NDArray[Any]
    shaping: NDArray[Any]  # int8: the activation curves. Float32: the biases.
    worst_sum: int | None = None

    @property
    def kernel(self) -> Callable[..., None]:
        return KERNELS[self.hardware, self.precision]

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What the kernel takes after its scores and values."""
        return (
            self.first_hidden,
            self.hidden,
            self.outputs,
            self.units.ravel(),
            self.offsets,
            self.weights,
            self.shaping,
        )


def pack(plan: Plan, zero: int, ranges: F32, hardware: Hardware, precision: Precision) -> Tables:
    network, layout = plan.network, plan.layout(hardware)
    shaping: NDArray[Any]
    edge_weights: NDArray[Any]
    if precision == "int8":
        integer = quantise(network, zero, ranges)
        columns = [layout.lengths, CURVE_LENGTH * integer.ramps, integer.biases, integer.limits, integer.multipliers]
        edge_weights, shaping, worst_sum = (
            integer.weights,
            CURVES if integer.ramps.any() else SIGMOID_CURVE,
            integer.worst_sum,
        )
    else:
        columns = [layout.lengths, network.activations]
        edge_weights, shaping, worst_sum = network.edge_weights, network.biases.copy(), None
    weights = np.zeros(layout.size, edge_weights.dtype)
    weights[layout.slots] = edge_weights
    units = np.stack(columns, axis=1).astype(np.int32)
    sizes = (plan.value_count, plan.first_hidden, network.hidden, network.outputs)
    return Tables(hardware, precision, *sizes, units, layout.offsets, weights, shaping, worst_sum)
