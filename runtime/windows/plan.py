"""A network's execution plan: how its edges are grouped, for the trainer and for every back end."""

import dataclasses
import functools
from typing import Literal, NamedTuple, cast

import numpy as np

from sparsight.runtime.vectors.dots import ROW_ALIGN, RUN
from sparsight.runtime.vectors.subset import I32, U16
from sparsight.runtime.windows.network import MAX_NODES, Network

Hardware = Literal["connections", "nodes"]

BLOCK_HEIGHT = 4
BLOCK_DENSITY = 0.75  # below this share of live connections, the trainer's sparse path beats its dense one
PAIR_DENSITY = 0.85
MOST_PAIRED = 256  # units; every two of them are compared


class Layout(NamedTuple):
    """Where an inference kernel finds each weight."""

    lengths: I32  # for each unit: its runs, or the length of its dense row
    offsets: U16  # the first value of each run, or of each row
    slots: I32  # for each edge: its place among the packed weights
    size: int  # packed weights, zeros included


class Blocks(NamedTuple):
    """The edges from inputs, as blocks of units that read the same inputs. A block of one unit has no zeros."""

    units: I32  # the first unit of each block
    heights: I32  # 1, 2 or BLOCK_HEIGHT
    gaps: I32  # from one of its units to the next; only a pair's is more than 1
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

    @property
    def blocks(self) -> Blocks:
        memo = self.network.wiring_memo
        if "blocks" not in memo:
            memo["blocks"] = self._blocks()
        return cast(Blocks, memo["blocks"])

    def _blocks(self) -> Blocks:
        network = self.network
        ends = network.starts[1:] - np.bincount(network.targets[self.links], minlength=network.units)
        edges = [slice(start, end) for start, end in zip(network.starts.tolist(), ends.tolist(), strict=False)]
        reads = network.matrix(np.ones(len(network.sources), bool))[:, : network.inputs]
        # Blocks are visited from the top of the picture down, so that each finds its inputs still in the cache.
        places = np.bincount(network.targets, network.sources, network.units) / np.maximum(np.diff(network.starts), 1)
        members = sorted(self._members(reads), key=lambda units: places[units.start])
        slots = np.empty(len(network.sources), np.int32)
        sources, size = [], 0
        for units in members:
            if len(units) == 1:
                shared = network.sources[edges[units.start]]
                slots[edges[units.start]] = np.arange(size, size + len(shared))
            else:
                shared = np.flatnonzero(reads[units.start : units.stop : units.step].any(axis=0)).astype(np.int32)
                for row, own in enumerate(edges[unit] for unit in units):
                    slots[own] = size + len(units) * np.searchsorted(shared, network.sources[own]) + row
            sources.append(shared)
            size += len(units) * len(shared)
        slots[self.links] = np.arange(size, size + len(self.links))
        starts = np.cumsum([0, *map(len, sources)], dtype=np.int32)
        firsts, heights, gaps = np.array([(one.start, len(one), one.step) for one in members], np.int32).T.copy()
        return Blocks(firsts, heights, gaps, starts, np.concatenate(sources), slots, size + len(self.links))

    def _members(self, reads: np.typing.NDArray[np.bool_]) -> list[range]:
        """The units of each block: neighbours that are dense, then two that are each other's best match, or one."""
        dense, unit = self._dense_groups(reads), 0
        members, rest = [], []
        while unit < len(reads):
            if dense[unit]:
                members.append(range(unit, unit + BLOCK_HEIGHT))
            else:
                rest.append(unit)
            unit += BLOCK_HEIGHT if dense[unit] else 1
        partners = list(range(len(rest)))
        if 1 < len(rest) <= MOST_PAIRED:
            rows = np.packbits(reads[rest], axis=1)  # a matrix product would wake BLAS's threads, which then spin
            either = np.bitwise_count(rows[:, None] | rows).sum(axis=2)
            density = np.add.outer(either.diagonal(), either.diagonal()) / np.maximum(2 * either, 1)
            np.fill_diagonal(density, PAIR_DENSITY)
            partners = density.argmax(axis=1).tolist()
        for index, partner in enumerate(partners):
            first, second = rest[index], rest[partner if partners[partner] == index else index]
            if first <= second:
                members.append(range(first, second + 1, max(second - first, 1)))
        return members

    @staticmethod
    def _dense_groups(reads: np.typing.NDArray[np.bool_]) -> list[bool]:
        """For each unit, whether it and the next ones are dense enough to form a block."""
        groups = max(len(reads) - BLOCK_HEIGHT + 1, 0)
        rows = [slice(row, row + groups) for row in range(BLOCK_HEIGHT)]
        counts = np.count_nonzero(reads, axis=1)
        shared = np.count_nonzero(functools.reduce(np.logical_or, (reads[row] for row in rows)), axis=1)
        dense = sum(counts[row] for row in rows) > BLOCK_DENSITY * BLOCK_HEIGHT * shared
        return [*dense.tolist(), *[False] * (len(reads) - groups)]
