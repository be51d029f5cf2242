"""A network's execution plan: how its edges are grouped, for the trainer and for every back end."""

import dataclasses
import functools
from typing import Literal, NamedTuple

import numpy as np

from sparsight.runtime.kernels.dots import ROW_ALIGN, RUN
from sparsight.runtime.kernels.subset import I32, U16
from sparsight.runtime.network import MAX_NODES, Network

Hardware = Literal["connections", "nodes"]

BLOCK_HEIGHT = 4
BLOCK_DENSITY = 0.75  # below this share of live connections, the trainer's sparse path beats its dense one


class Layout(NamedTuple):
    """Where an inference kernel finds each weight."""

    lengths: I32  # for each unit: its runs, or the length of its dense row
    offsets: U16  # the first value of each run, or of each row
    slots: I32  # for each edge: its place among the packed weights
    size: int  # packed weights, zeros included


class Blocks(NamedTuple):
    """The edges from inputs, as blocks of units that read the same inputs. A block of one unit has no zeros."""

    units: I32  # the first unit of each block
    heights: I32  # 1 or BLOCK_HEIGHT
    starts: I32  # block b reads sources[starts[b]:starts[b + 1]]
    sources: I32
    slots: I32  # for each edge: its place among the packed weights. Edges between units come last, in order.
    size: int


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each part is worked out on first use."""

    network: Network

    @property
    def first_hidden(self) -> int:
        """Where hidden values start, after the features."""
        return round_up(self.network.inputs, ROW_ALIGN)

    @property
    def value_count(self) -> int:
        return self.first_hidden + round_up(self.network.hidden, ROW_ALIGN)

    @functools.cached_property
    def links(self) -> I32:
        """The edges that join two units."""
        return np.flatnonzero(self.network.sources >= self.network.inputs).astype(np.int32)

    @functools.cached_property
    def levels(self) -> I32:
        """For each unit, its depth from 1. Units of a level do not read each other; outputs share the last."""
        network = self.network
        levels = [1] * network.units
        sources, targets = network.sources[self.links] - network.inputs, network.targets[self.links]
        for source, target in zip(sources.tolist(), targets.tolist(), strict=True):
            levels[target] = max(levels[target], levels[source] + 1)
        levels[network.hidden :] = [max(levels[: network.hidden], default=0) + 1] * network.outputs
        return np.array(levels, np.int32)

    def layout(self, hardware: Hardware) -> Layout:
        places = self.network.sources.copy()
        places[self.links] += self.first_hidden - self.network.inputs
        return self._runs(places) if hardware == "connections" else self._rows(places)

    def _runs(self, places: I32) -> Layout:
        targets = self.network.targets
        keys = targets * MAX_NODES + places // RUN
        opens = np.ones(len(keys), bool)
        opens[1:] = keys[1:] != keys[:-1]
        offsets = (places[opens] // RUN * RUN).astype(np.uint16)
        lengths = np.bincount(targets[opens], minlength=self.network.units).astype(np.int32)
        return Layout(lengths, offsets, (np.cumsum(opens, dtype=np.int32) - 1) * RUN + places % RUN, RUN * len(offsets))

    def _rows(self, places: I32) -> Layout:
        network, targets = self.network, self.network.targets
        from_inputs = places < self.first_hidden
        # A unit that reads any feature has a row over all of them, so that every such unit costs the same.
        firsts = np.where(np.bincount(targets[from_inputs], minlength=network.units) > 0, 0, self.first_hidden)
        ends = np.full(network.units, self.first_hidden)
        np.maximum.at(ends, targets[self.links], (places[self.links] // ROW_ALIGN + 1) * ROW_ALIGN)
        lengths = (ends - firsts).astype(np.int32)
        slots = (np.cumsum(lengths) - lengths - firsts)[targets] + places
        return Layout(lengths, firsts.astype(np.uint16), slots.astype(np.int32), int(lengths.sum()))

    @functools.cached_property
    def blocks(self) -> Blocks:
        network = self.network
        ends = network.starts[1:] - np.bincount(network.targets[self.links], minlength=network.units)
        edges = [slice(start, end) for start, end in zip(network.starts.tolist(), ends.tolist(), strict=False)]
        reads = network.matrix(np.ones(len(network.sources), bool))[:, : network.inputs]
        dense = self._dense_groups(reads)
        firsts = [0]
        while (unit := firsts[-1]) < network.units:
            firsts.append(unit + (BLOCK_HEIGHT if dense[unit] else 1))
        # Blocks are visited from the top of the picture down, so that each finds its inputs still in the cache.
        places = np.bincount(network.targets, network.sources, network.units) / np.maximum(np.diff(network.starts), 1)
        order = np.argsort(places[firsts[:-1]], kind="stable")
        units, heights = np.array(firsts, np.int32)[order], np.diff(firsts).astype(np.int32)[order]
        slots = np.empty(len(network.sources), np.int32)
        sources, size = [], 0
        for unit, height in zip(units.tolist(), heights.tolist(), strict=True):
            if height == 1:
                shared = network.sources[edges[unit]]
                slots[edges[unit]] = np.arange(size, size + len(shared))
            else:
                shared = np.flatnonzero(reads[unit : unit + height].any(axis=0)).astype(np.int32)
                for row, own in enumerate(edges[unit : unit + height]):
                    slots[own] = size + height * np.searchsorted(shared, network.sources[own]) + row
            sources.append(shared)
            size += height * len(shared)
        slots[self.links] = np.arange(size, size + len(self.links))
        starts = np.cumsum([0, *map(len, sources)], dtype=np.int32)
        return Blocks(units, heights, starts, np.concatenate(sources), slots, size + len(self.links))

    @staticmethod
    def _dense_groups(reads: np.typing.NDArray[np.bool_]) -> list[bool]:
        """For each unit, whether it and the next ones are dense enough to form a block."""
        groups = max(len(reads) - BLOCK_HEIGHT + 1, 0)
        rows = [slice(row, row + groups) for row in range(BLOCK_HEIGHT)]
        counts = np.count_nonzero(reads, axis=1)
        shared = np.count_nonzero(functools.reduce(np.logical_or, (reads[row] for row in rows)), axis=1)
        dense = sum(counts[row] for row in rows) > BLOCK_DENSITY * BLOCK_HEIGHT * shared
        return [*dense.tolist(), *[False] * (len(reads) - groups)]
