"""The forward and backward pass over one tile of samples. Only live connections are touched."""

from typing import Any, NamedTuple

import numpy as np

from sparsight.optimizer.windows.training.blocks import BLOCK_HEIGHT, blocks_of
from sparsight.optimizer.windows.training.tiles import TILE, TILE_WORDS, Tiles
from sparsight.runtime.jit import inlined, kernel
from sparsight.runtime.vectors.lanes import WIDTH, add_products, aligned_zeros, fill, load, store, sum_lanes, unpack
from sparsight.runtime.vectors.subset import F32, I32, U8, f32
from sparsight.runtime.windows.activations import LOGISTIC, RELU, TANH, fast_activate
from sparsight.runtime.windows.network import Network

PART = 64 if WIDTH == 16 else 16  # a dense block's four sums take half of the CPU's 32 or 16 registers
PAIR_PART = 2 * PART


class Wiring(NamedTuple):
    """A network's blocks and links, and the buffers of one thread's passes."""

    block_units: I32
    block_heights: I32
    block_gaps: I32
    block_starts: I32
    block_words: np.typing.NDArray[np.uint32]  # where each source of a block starts in a tile
    link_starts: I32  # unit u reads units link_units[link_starts[u]:link_starts[u + 1]]
    link_units: I32
    activations: U8
    outputs: int
    targets: tuple[np.float32, np.float32]  # an output's, for no and for yes
    slots: I32  # for each edge, then each bias: its place in `packed`
    ties: I32  # for each edge, then each bias: its free parameter
    packed: F32  # block weights, link weights, biases
    partials: F32  # a register of partial gradients for each entry of `packed`
    values: F32  # unit by sample
    deltas: F32


def wire(network: Network) -> Wiring:
    blocks = blocks_of(network)
    links = network.links
    units = np.arange(network.units, dtype=np.int32)
    size = blocks.size + network.units
    return Wiring(
        blocks.units,
        blocks.heights,
        blocks.gaps,
        blocks.starts,
        (blocks.sources * TILE_WORDS).astype(np.uint32),
        np.searchsorted(links, network.starts).astype(np.int32),
        network.sources[links] - np.int32(network.inputs),
        network.activations.copy(),
        network.outputs,
        (f32(-1 if network.activations[-1] == TANH else 0), f32(1)),
        np.concatenate([blocks.slots, units + np.int32(blocks.size)]),
        np.concatenate([network.ties, units + np.int32(len(network.weights))]),
        np.zeros(size, np.float32),
        aligned_zeros(size * WIDTH, np.float32),
        aligned_zeros(network.units * TILE, np.float32),
        aligned_zeros(network.units * TILE, np.float32),
    )


@inlined
def _sum_sparse(sums: F32, inputs: Any, words: Any, weights: F32) -> None:
    total = fill(0.0, TILE)
    for edge in range(len(words)):
        total += unpack(inputs, words[edge], TILE) * weights[edge]
    store(sums, 0, total)


@inlined
def _sum_pair(sums: F32, gap: int, inputs: Any, words: Any, weights: F32) -> None:
    for part in range(0, TILE, PAIR_PART):
        first = second = fill(0.0, PAIR_PART)
        for edge in range(len(words)):
            value = unpack(inputs, words[edge] + (part >> 1), PAIR_PART)
            first += value * weights[2 * edge]
            second += value * weights[2 * edge + 1]
        store(sums, part, first)
        store(sums, part + gap * TILE, second)


@inlined
def _sum_dense(sums: F32, inputs: Any, words: Any, weights: F32) -> None:
    for part in range(0, TILE, PART):
        first = second = third = fourth = fill(0.0, PART)
        for edge in range(len(words)):
            value = unpack(inputs, words[edge] + (part >> 1), PART)
            first += value * weights[4 * edge]
            second += value * weights[4 * edge + 1]
            third += value * weights[4 * edge + 2]
            fourth += value * weights[4 * edge + 3]
        store(sums, part, first)
        store(sums, part + TILE, second)
        store(sums, part + 2 * TILE, third)
        store(sums, part + 3 * TILE, fourth)


@inlined
def _accumulate(partials: F32, slot: int, delta: Any, value: Any) -> None:
    store(partials, slot * WIDTH, add_products(load(partials, slot * WIDTH, WIDTH), delta, value))


@inlined
def _gradient_sparse(partials: F32, inputs: Any, words: Any, deltas: F32) -> None:
    delta = load(deltas, 0, TILE)
    for edge in range(len(words)):
        _accumulate(partials, edge, delta, unpack(inputs, words[edge], TILE))


@inlined
def _gradient_pair(partials: F32, gap: int, inputs: Any, words: Any, deltas: F32) -> None:
    for part in range(0, TILE, PAIR_PART):
        first, second = load(deltas, part, PAIR_PART), load(deltas, part + gap * TILE, PAIR_PART)
        for edge in range(len(words)):
            value = unpack(inputs, words[edge] + (part >> 1), PAIR_PART)
            _accumulate(partials, 2 * edge, first, value)
            _accumulate(partials, 2 * edge + 1, second, value)


@inlined
def _gradient_dense(partials: F32, inputs: Any, words: Any, deltas: F32) -> None:
    for part in range(0, TILE, PART):
        first, second = load(deltas, part, PART), load(deltas, part + TILE, PART)
        third, fourth = load(deltas, part + 2 * TILE, PART), load(deltas, part + 3 * TILE, PART)
        for edge in range(len(words)):
            value = unpack(inputs, words[edge] + (part >> 1), PART)
            _accumulate(partials, 4 * edge, first, value)
            _accumulate(partials, 4 * edge + 1, second, value)
            _accumulate(partials, 4 * edge + 2, third, value)
            _accumulate(partials, 4 * edge + 3, fourth, value)


@inlined
def _slope(value: Any, activation: int) -> Any:
    """The activation's derivative, from its output."""
    if activation == LOGISTIC:
        return value - value * value
    if activation == TANH:
        return f32(1.0) - value * value
    return value > f32(0.0) if activation == RELU else fill(1.0, TILE)


@kernel
def forward(wiring: Wiring, inputs: Any) -> None:
    """Fill `values` for one tile."""
    values, packed = wiring.values, wiring.packed
    slot = 0
    for block in range(len(wiring.block_units)):
        unit, height = wiring.block_units[block], wiring.block_heights[block]
        words = wiring.block_words[wiring.block_starts[block] : wiring.block_starts[block + 1]]
        if height == BLOCK_HEIGHT:
            _sum_dense(values[unit * TILE :], inputs, words, packed[slot:])
        elif height == 2:
            _sum_pair(values[unit * TILE :], wiring.block_gaps[block], inputs, words, packed[slot:])
        else:
            _sum_sparse(values[unit * TILE :], inputs, words, packed[slot:])
        slot += height * len(words)
    biases = packed[slot + len(wiring.link_units) :]
    for unit in range(len(biases)):
        total = load(values, unit * TILE, TILE) + biases[unit]
        for link in range(wiring.link_starts[unit], wiring.link_starts[unit + 1]):
            total += load(values, wiring.link_units[link] * TILE, TILE) * packed[slot + link]
        store(values, unit * TILE, fast_activate(total, wiring.activations[unit]))


@kernel
def backward(wiring: Wiring, inputs: Any) -> None:
    """Add one tile to `partials`. On entry `deltas` has the loss's derivative by each output's value."""
    values, deltas, partials = wiring.values, wiring.deltas, wiring.partials
    units = len(wiring.activations)
    first_bias = len(wiring.packed) - units
    first_link = first_bias - len(wiring.link_units)
    for unit in range(units - wiring.outputs):
        store(deltas, unit * TILE, fill(0.0, TILE))
    for unit in range(units - 1, -1, -1):
        delta = load(deltas, unit * TILE, TILE) * _slope(load(values, unit * TILE, TILE), wiring.activations[unit])
        store(deltas, unit * TILE, delta)
        _accumulate(partials, first_bias + unit, delta, fill(1.0, TILE))
        for link in range(wiring.link_starts[unit], wiring.link_starts[unit + 1]):
            source = wiring.link_units[link] * TILE
            _accumulate(partials, first_link + link, delta, load(values, source, TILE))
            store(deltas, source, load(deltas, source, TILE) + delta * wiring.packed[first_link + link])
    slot = 0
    for block in range(len(wiring.block_units)):
        unit, height = wiring.block_units[block], wiring.block_heights[block]
        words = wiring.block_words[wiring.block_starts[block] : wiring.block_starts[block + 1]]
        if height == BLOCK_HEIGHT:
            _gradient_dense(partials[slot * WIDTH :], inputs, words, deltas[unit * TILE :])
        elif height == 2:
            _gradient_pair(partials[slot * WIDTH :], wiring.block_gaps[block], inputs, words, deltas[unit * TILE :])
        else:
            _gradient_sparse(partials[slot * WIDTH :], inputs, words, deltas[unit * TILE :])
        slot += height * len(words)


@inlined
def _compare(wiring: Wiring, targets: F32, present: F32) -> tuple[float, float]:
    """One tile's squared error and its count of wrong labels. Leaves the differences in `deltas`."""
    first = (len(wiring.activations) - wiring.outputs) * TILE
    counted = load(present, 0, TILE)
    no, yes = wiring.targets
    squares = fill(0.0, WIDTH)
    right = rival = fill(-1e30, TILE)
    for output in range(wiring.outputs):
        value, target = load(wiring.values, first + output * TILE, TILE), load(targets, output * TILE, TILE)
        difference = (value - (target * (yes - no) + no)) * counted
        store(wiring.deltas, first + output * TILE, difference)
        squares = add_products(squares, difference, difference)
        label = target > f32(0.5)
        right = max(right, value + (label - f32(1.0)) * f32(1e30))
        rival = max(rival, value - label * f32(1e30))
    if wiring.outputs == 1:  # the other class's score is half way
        target, middle = load(targets, 0, TILE), f32(0.5) * (no + yes)
        right = max(right, middle - target * f32(1e30))
        rival = max(rival, middle + (target - f32(1.0)) * f32(1e30))
    return sum_lanes(squares), sum_lanes(counted - counted * (right > rival))


@kernel
def sweep(wiring: Wiring, tiles: Tiles, learning: bool) -> tuple[float, float]:
    """The mean squared error and the count of wrong labels; with `learning`, also the gradient in `partials`."""
    squares = wrong = 0.0
    for tile in range(len(tiles.inputs)):
        forward(wiring, tiles.inputs[tile])
        tile_squares, tile_wrong = _compare(wiring, tiles.targets[tile], tiles.present[tile])
        squares += tile_squares
        wrong += tile_wrong
        if learning:
            backward(wiring, tiles.inputs[tile])
    return squares / (tiles.samples * wiring.outputs), wrong


@kernel
def set_parameters(wiring: Wiring, parameters: F32) -> None:
    for entry in range(len(wiring.slots)):
        wiring.packed[wiring.slots[entry]] = parameters[wiring.ties[entry]]


@kernel
def take_gradient(wiring: Wiring, gradient: F32) -> None:
    """Move `partials` into the gradient of half the summed squared error, by free parameter."""
    for parameter in range(len(gradient)):
        gradient[parameter] = 0.0
    for entry in range(len(wiring.slots)):
        gradient[wiring.ties[entry]] += sum_lanes(load(wiring.partials, wiring.slots[entry] * WIDTH, WIDTH))
        store(wiring.partials, wiring.slots[entry] * WIDTH, fill(0.0, WIDTH))
