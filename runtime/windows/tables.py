"""A network packed for one hardware layout and precision: the arguments of its kernel, in numba and in C."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.vectors.subset import F32, I32, U16
from sparsight.runtime.windows.kernels.networks import (
    CURVE,
    FLOAT32_COLUMNS,
    INT8_COLUMNS,
    LENGTH,
    connections_float32,
    connections_int8,
    nodes_float32,
    nodes_int8,
)
from sparsight.runtime.windows.plan import Hardware, Plan
from sparsight.runtime.windows.quantise import CURVE_LENGTH, CURVES, SIGMOID_CURVE, quantise, ramp_units
from sparsight.runtime.windows.spans import Spans, spans_of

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
    tied: bool = False  # some units read another's weights in reverse

    @property
    def kernel(self) -> Callable[..., None]:
        return KERNELS[self.hardware, self.precision]

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What the kernel takes after its scores and values."""
        tables = self.units.ravel(), self.offsets, self.weights, self.shaping
        return (
            self.first_hidden,
            self.hidden,
            self.outputs,
            *tables,
            *[int(self.tied)] * (self.hardware == "connections"),
        )

    @functools.cached_property
    def spans(self) -> Spans | None:
        """What the C uses in place of runs where it has AVX2, if that is quicker."""
        sizes = self.first_hidden, self.hidden, self.value_count
        return spans_of(self.units, self.offsets, self.weights, *sizes) if self.batches else None

    @property
    def batches(self) -> bool:
        """Whether `connections_batch` can run these tables."""
        return self.kernel is connections_int8 and not self.tied


def _with_mirrors_shared(tables: Tables, ties: I32) -> Tables:
    """Drop the weights of each unit's runs that mirror the first runs of an earlier unit.

    `ties` is packed as weights are.
    """
    runs, weights = ties.reshape(-1, RUN).tolist(), tables.weights.reshape(-1, RUN)
    stored: dict[tuple[int, ...], int] = {}  # where each run of ties was put
    kept: list[int] = []
    offsets, units, start = [], tables.units.copy(), 0
    for unit in units:
        own = range(start, start := start + int(unit[LENGTH]))
        twins = {
            stored[key]: run
            for run in own
            if (key := tuple(runs[run][::-1])) in stored and (weights[kept[stored[key]]] == weights[run, ::-1]).all()
        }
        first = min(twins, default=0)
        borrowed = [twins[place] for place in itertools.takewhile(twins.__contains__, range(first, 1 << 16))]
        mine = [run for run in own if run not in borrowed]
        stored |= {tuple(runs[run]): len(kept) + index for index, run in enumerate(mine)}
        kept += mine
        offsets += [*tables.offsets[mine], len(borrowed), first if borrowed else 0, *tables.offsets[borrowed]]
        unit[LENGTH] = len(mine)
    if len(kept) == len(runs):
        return tables
    return dataclasses.replace(
        tables, units=units, offsets=np.array(offsets, np.uint16), weights=weights[kept].ravel(), tied=True
    )


def pack(plan: Plan, zero: int, ranges: F32, hardware: Hardware, precision: Precision) -> Tables:
    network, layout = plan.network, plan.layout(hardware)
    shaping: NDArray[Any]
    columns: list[NDArray[Any]]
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
    tables = Tables(hardware, precision, *sizes, units, layout.offsets, weights, shaping, worst_sum)
    if hardware == "nodes" or not network.tied:
        return tables
    ties = np.full(layout.size, -1, np.int32)
    ties[layout.slots] = network.ties
    return _with_mirrors_shared(tables, ties)


def stand_in(plan: Plan, hardware: Hardware, precision: Precision) -> Tables:
    """Tables with a network's shape and zero weights. They take the same time, and are far quicker to make."""
    network, layout = plan.network, plan.layout(hardware)
    integer = precision == "int8"
    units = np.zeros((network.units, INT8_COLUMNS if integer else FLOAT32_COLUMNS), np.int32)
    units[:, LENGTH] = layout.lengths
    units[:, CURVE] = CURVE_LENGTH * ramp_units(network) if integer else network.activations
    weights, shaping = (
        np.zeros(layout.size, np.int8 if integer else np.float32),
        CURVES if integer else network.biases.copy(),
    )
    return Tables(
        hardware,
        precision,
        plan.value_count,
        plan.first_hidden,
        network.hidden,
        network.outputs,
        units,
        layout.offsets,
        weights,
        shaping,
    )


def joined_tables(networks: Sequence[Tables]) -> list[NDArray[Any]]:
    """The units, offsets and weights of several networks in turn."""
    return [np.concatenate([getattr(one, name) for one in networks]) for name in ("units", "offsets", "weights")]
