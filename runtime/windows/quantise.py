"""The integer form of a network: 7-bit values, 8-bit weights and 32-bit sums that cannot overflow."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import F32, I8, U8
from sparsight.runtime.windows.activations import LOGISTIC, RELU, TANH, logistic
from sparsight.runtime.windows.kernels.networks import INPUT_SCALE, SCORE_LIMIT, SCORE_ONE
from sparsight.runtime.windows.network import Network

Floats = NDArray[np.float64]

TOP = 127  # the largest value, and the largest weight
SPAN = 1 << 30  # a unit's clamped sum, times its multiplier, stays below this
CURVE_LENGTH = 256
CURVE_STEP = 0.044  # entry i stands for the sum (i - 128) * CURVE_STEP; beyond them the logistic rounds to 0 or 127
SIGMOID_CURVE: U8 = np.rint(TOP * logistic((np.arange(CURVE_LENGTH) - 128) * CURVE_STEP)).astype(np.uint8)
RAMP_CURVE: U8 = (np.arange(CURVE_LENGTH) >> 1).astype(np.uint8)  # a shift, which a cascade does without the table
CURVES = np.concatenate([SIGMOID_CURVE, RAMP_CURVE])


class IntegerNetwork(NamedTuple):
    """A unit's position on its span is `clamp(dot + bias, 0, limit) * multiplier`."""

    weights: I8  # for each edge
    biases: NDArray[np.int64]
    limits: NDArray[np.int64]
    multipliers: NDArray[np.int64]
    ramps: NDArray[np.bool_]  # hidden units that use RAMP_CURVE: ReLU and linear ones
    worst_sum: int  # no partial sum, in any order and for any input, is larger in magnitude


def ramp_units(network: Network) -> NDArray[np.bool_]:
    kinds = network.activations
    return np.asarray((np.arange(network.units) < network.hidden) & (kinds != TANH) & (kinds != LOGISTIC))


def quantise(network: Network, zero: int, ranges: F32) -> IntegerNetwork:
    """`zero` is the feature that means an input of 0. `ranges` has each unit's calibrated lowest and highest value."""
    hidden = np.arange(network.units) < network.hidden
    tanh = network.activations == TANH
    ramps = ramp_units(network)
    bottoms = np.where(ramps, np.where(network.activations == RELU, 0.0, ranges[:, 0]), -1.0 * tanh)
    heights = np.where(ramps, np.maximum(ranges[:, 1] - bottoms, 1e-3), 1.0 + tanh)
    floors = np.concatenate([np.full(network.inputs, -zero * INPUT_SCALE), bottoms])
    steps = np.concatenate([np.full(network.inputs, INPUT_SCALE), heights / TOP])
    # A span starts half an entry early, which turns the kernel's shift into rounding. tanh(x) is 2 logistic(2x) - 1.
    entries = np.where(ramps, TOP + 1, np.where(hidden, CURVE_LENGTH, 2 * SCORE_LIMIT))
    spacings = np.where(ramps, heights / TOP, np.where(hidden, CURVE_STEP / (1 + tanh), 1 / SCORE_ONE))
    lows = np.where(ramps, bottoms, -entries / 2 * spacings) - spacings / 2
    widths = entries * spacings

    def per_unit(edge_values: Floats) -> Floats:
        return np.bincount(network.targets, edge_values, network.units).astype(np.float64)

    real = network.edge_weights.astype(np.float64)
    per_step = real * steps[network.sources]
    largest = np.zeros(network.units)
    np.maximum.at(largest, network.targets, np.abs(per_step))
    if network.tied:  # units that share weights share a scale, so that their integers are the same too
        by_weight = np.zeros(len(network.weights))
        np.maximum.at(by_weight, network.ties, largest[network.targets])
        np.maximum.at(largest, network.targets, by_weight[network.ties])
    # The multiplier is chosen first and the weights' scale follows from it, so rescaling adds no error of its own.
    multipliers = np.clip(np.ceil(largest / TOP * SPAN / widths), 16, SPAN // 2).astype(np.int64)
    scales = widths * multipliers / SPAN
    weights = np.clip(np.rint(per_step / scales[network.targets]), -TOP, TOP)
    # The bias takes up the rounding error of the weights at a typical value, the middle of each source's range.
    middles = np.concatenate([np.full(network.inputs, zero), np.where(ramps, TOP / 8, TOP / 2)])[network.sources]
    offsets = network.biases + per_unit(real * floors[network.sources] + per_step * middles)
    biases = np.rint((offsets - lows) / scales - per_unit(weights * middles))
    swing = TOP * per_unit(np.abs(weights))
    limits = (SPAN - 1) // multipliers
    # A bias past these bounds saturates the unit for every input, as the bound itself does.
    biases = np.clip(biases, -swing, limits + swing)
    worst_sum = int((np.abs(biases) + swing).max())
    require(worst_sum < 1 << 31, "this network's int8 sums could overflow 32 bits; use --precision float32")
    return IntegerNetwork(weights.astype(np.int8), biases.astype(np.int64), limits, multipliers, ramps, worst_sum)
