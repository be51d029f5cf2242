"""How the trainer groups a network's edges, so that units that read the same inputs share each load."""

import functools
from typing import NamedTuple, cast

import numpy as np

from sparsight.runtime.vectors.subset import I32
from sparsight.runtime.windows.network import Network

BLOCK_HEIGHT = 4
BLOCK_DENSITY = 0.75  # below this share of live connections, the trainer's sparse path beats its dense one
PAIR_DENSITY = 0.85
MOST_PAIRED = 256  # units; every two of them are compared


class Blocks(NamedTuple):
    """The edges from inputs, as blocks of units that read the same inputs. A block of one unit has no zeros."""

    units: I32  # the first unit of each block
    heights: I32  # 1, 2 or BLOCK_HEIGHT
    gaps: I32  # from one of its units to the next; only a pair's is more than 1
    starts: I32  # block b reads sources[starts[b]:starts[b + 1]]
    sources: I32
    slots: I32  # for each edge: its place among the packed weights. Edges between units come last, in order.
    size: int


def blocks_of(network: Network) -> Blocks:
    if "blocks" not in network.wiring_memo:
        network.wiring_memo["blocks"] = _blocks(network)
    return cast(Blocks, network.wiring_memo["blocks"])


def _blocks(network: Network) -> Blocks:
    ends = network.starts[1:] - np.bincount(network.targets[network.links], minlength=network.units)
    edges = [slice(start, end) for start, end in zip(network.starts.tolist(), ends.tolist(), strict=False)]
    reads = network.matrix(np.ones(len(network.sources), bool))[:, : network.inputs]
    # Blocks are visited from the top of the picture down, so that each finds its inputs still in the cache.
    places = np.bincount(network.targets, network.sources, network.units) / np.maximum(np.diff(network.starts), 1)
    members = sorted(_members(reads), key=lambda units: places[units.start])
    slots = np.empty(len(network.sources), np.int32)
    sources = []
    size = 0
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
    slots[network.links] = np.arange(size, size + len(network.links))
    starts = np.cumsum([0, *map(len, sources)], dtype=np.int32)
    firsts, heights, gaps = np.array([(one.start, len(one), one.step) for one in members], np.int32).T.copy()
    return Blocks(firsts, heights, gaps, starts, np.concatenate(sources), slots, size + len(network.links))


def _members(reads: np.typing.NDArray[np.bool_]) -> list[range]:
    """The units of each block: neighbours that are dense, then two that are each other's best match, or one."""
    dense = _dense_groups(reads)
    unit = 0
    members = []
    rest = []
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


def _dense_groups(reads: np.typing.NDArray[np.bool_]) -> list[bool]:
    """For each unit, whether it and the next ones are dense enough to form a block."""
    groups = max(len(reads) - BLOCK_HEIGHT + 1, 0)
    rows = [slice(row, row + groups) for row in range(BLOCK_HEIGHT)]
    counts = np.count_nonzero(reads, axis=1)
    shared = np.count_nonzero(functools.reduce(np.logical_or, (reads[row] for row in rows)), axis=1)
    dense = sum(counts[row] for row in rows) > BLOCK_DENSITY * BLOCK_HEIGHT * shared
    return [*dense.tolist(), *[False] * (len(reads) - groups)]
