"""A network packed for one hardware layout and precision: the arguments of its kernel, in numba and in C."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.vectors.dots import ROW_ALIGN, RUN
from sparsight.runtime.vectors.subset import F32, I32, U16
from sparsight.runtime.windows.kernels.networks import (
    BIAS,
    CURVE,
    FLOAT32_COLUMNS,
    INT8_COLUMNS,
    LENGTH,
    connections_float32,
    connections_int8,
    nodes_float32,
    nodes_int8,
)
from sparsight.runtime.windows.network import MAX_NODES, Network
from sparsight.runtime.windows.quantise import CURVE_LENGTH, CURVES, SIGMOID_CURVE, quantise, ramp_units
from sparsight.runtime.windows.spans import Spans, spans_of

Hardware = Literal["connections", "nodes"]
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
        """What the kernel takes after its scores and values. In C, `tied` is fixed when it is generated."""
        tables = self.units.ravel(), self.offsets, self.weights, self.shaping
        return self.first_hidden, self.hidden, self.outputs, *tables

    @property
    def lengths(self) -> I32:
        """For each unit: its runs, or the length of its dense row."""
        return self.units[:, LENGTH]

    @functools.cached_property
    def spans(self) -> Spans | None:
        """What the C uses in place of runs where it has AVX2, if that is quicker."""
        sizes = self.first_hidden, self.hidden, self.value_count
        return spans_of(self.units, self.offsets, self.weights, *sizes) if self.batches else None

    @property
    def batches(self) -> bool:
        """Whether `connections_batch` can run these tables."""
        return self.kernel is connections_int8 and not self.tied


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _runs(network: Network, places: I32) -> tuple[I32, I32, I32]:
    """Each unit's number of runs, where each run starts, and each edge's slot among the weights."""
    keys = network.targets * MAX_NODES + places // RUN
    opens = np.ones(len(keys), bool)
    opens[1:] = keys[1:] != keys[:-1]
    lengths = np.bincount(network.targets[opens], minlength=network.units).astype(np.int32)
    return lengths, places[opens] // RUN * RUN, (np.cumsum(opens, dtype=np.int32) - 1) * RUN + places % RUN


def _rows(network: Network, places: I32, first_hidden: int) -> tuple[I32, I32, I32]:
    """The length of each unit's dense row, where it starts, and each edge's slot among the weights."""
    targets = network.targets
    # A unit that reads any feature has a row over all of them, so that every such unit costs the same.
    firsts = np.where(np.bincount(targets[places < first_hidden], minlength=network.units) > 0, 0, first_hidden)
    ends = np.full(network.units, first_hidden)
    np.maximum.at(ends, targets[network.links], (places[network.links] // ROW_ALIGN + 1) * ROW_ALIGN)
    lengths = (ends - firsts).astype(np.int32)
    return lengths, firsts, (np.cumsum(lengths) - lengths - firsts)[targets] + places


def _blank(network: Network, hardware: Hardware, precision: Precision) -> tuple[Tables, I32]:
    """Tables with zero weights, and each edge's slot among those."""
    first_hidden = round_up(network.inputs, ROW_ALIGN)
    places = network.sources.copy()
    places[network.links] += first_hidden - network.inputs
    dense = hardware == "nodes"
    lengths, offsets, slots = _rows(network, places, first_hidden) if dense else _runs(network, places)
    integer = precision == "int8"
    units = np.zeros((network.units, INT8_COLUMNS if integer else FLOAT32_COLUMNS), np.int32)
    units[:, LENGTH] = lengths
    units[:, CURVE] = CURVE_LENGTH * ramp_units(network) if integer else network.activations
    curves = CURVES if units[:, CURVE].any() else SIGMOID_CURVE
    tables = Tables(
        hardware=hardware,
        precision=precision,
        value_count=first_hidden + round_up(network.hidden, ROW_ALIGN),
        first_hidden=first_hidden,
        hidden=network.hidden,
        outputs=network.outputs,
        units=units,
        offsets=offsets.astype(np.uint16),
        weights=np.zeros(lengths.sum() * (1 if dense else RUN), precision),
        shaping=curves if integer else network.biases.copy(),
    )
    return tables, slots


def _with_mirrors_shared(tables: Tables, ties: I32) -> Tables:
    """Drop the weights of each unit's runs that mirror the first runs of an earlier unit.

    `ties` is packed as weights are.
    """
    runs = ties.reshape(-1, RUN).tolist()
    weights = tables.weights.reshape(-1, RUN)
    stored: dict[tuple[int, ...], int] = {}  # where each run of ties was put
    kept: list[int] = []
    offsets = []
    units = tables.units.copy()
    start = 0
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


def pack(network: Network, zero: int, ranges: F32, hardware: Hardware, precision: Precision) -> Tables:
    tables, slots = _blank(network, hardware, precision)
    if precision == "int8":
        integer = quantise(network, zero, ranges)
        tables.weights[slots] = integer.weights
        tables.units[:, BIAS:] = np.column_stack([integer.biases, integer.limits, integer.multipliers])
        tables = dataclasses.replace(tables, worst_sum=integer.worst_sum)
    else:
        tables.weights[slots] = network.edge_weights
    if hardware == "nodes" or not network.tied:
        return tables
    ties = np.full(tables.weights.size, -1, np.int32)
    ties[slots] = network.ties
    return _with_mirrors_shared(tables, ties)


def stand_in(network: Network, hardware: Hardware, precision: Precision = "int8") -> Tables:
    """Tables with a network's shape and zero weights. They take the same time, and are far quicker to make."""
    return _blank(network, hardware, precision)[0]


def joined_tables(networks: Sequence[Tables]) -> list[NDArray[Any]]:
    """The units, offsets and weights of several networks in turn."""
    return [np.concatenate([getattr(one, name) for one in networks]) for name in ("units", "offsets", "weights")]
