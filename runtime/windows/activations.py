"""The activations: their definitions, and the fast form of tanh that training and float32 inference share."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.jit import inlined
from sparsight.runtime.vectors.subset import f32


class Activation(enum.IntEnum):
    LOGISTIC = 0
    TANH = 1
    RELU = 2
    LINEAR = 3


LOGISTIC, TANH, RELU, LINEAR = (int(activation) for activation in Activation)

FAST_TANH_ERROR = 4e-5  # the largest absolute error of `fast_tanh`; the logistic's is half of it
TANH_LIMIT = 5.5


def logistic(sums: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * sums))


def activate(sums: NDArray[Any], activation: int) -> NDArray[Any]:
    """The definition of each activation."""
    if activation == LOGISTIC:
        return logistic(sums)
    if activation == TANH:
        return np.asarray(np.tanh(sums))
    return np.asarray(np.maximum(sums, 0)) if activation == RELU else sums


@inlined
def fast_tanh(total: float) -> float:
    """A rational function fitted to tanh, within 4e-5. It stays short of +-1, so its slope never reaches zero."""
    x = min(max(total, f32(-TANH_LIMIT)), f32(TANH_LIMIT))
    square = x * x
    above = (square * f32(0.00155871421) + f32(0.115450226)) * square + f32(0.999983729)
    below = ((square * f32(5.92431343e-05) + f32(0.017856684)) * square + f32(0.448728463)) * square + f32(1.0)
    result: float = x * above / below
    return result


@inlined
def fast_activate(total: float, activation: int) -> float:
    """The unit's output, for its weighted sum."""
    result = total
    if activation == LOGISTIC:
        result = fast_tanh(total * f32(0.5)) * f32(0.5) + f32(0.5)
    elif activation == TANH:
        result = fast_tanh(total)
    elif activation == RELU:
        result = max(total, f32(0.0))
    return result
