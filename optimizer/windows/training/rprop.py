"""Full-batch training with iRprop+ (Igel and Huesken 2003), and early stopping after Prechelt."""

import dataclasses
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sparsight.optimizer.windows.training.passes import Wiring, set_parameters, sweep, take_gradient, wire
from sparsight.optimizer.windows.training.tiles import Tiles
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import F32, f32
from sparsight.runtime.windows.network import Network

GROW, SHRINK = 1.2, 0.5
MIN_STEP = 1e-7
KEEPING = ("mse", "error", "last")
STRIP = 5  # the generalisation loss is judged every STRIP epochs, as Prechelt does


class Schedule(NamedTuple):
    epochs: int = 100
    max_generalisation_loss: float = np.inf  # percent; 5 is GL5
    first_step: float = 0.05
    max_step: float = 1.0  # larger steps leave a few huge weights, which int8 cannot hold beside the rest
    stop_mse: float = 0.0  # on the training set


@dataclasses.dataclass(frozen=True)
class Trained:
    """The network at its best epoch. Errors are over the training and validation samples together."""

    network: Network
    error: float
    mse: float
    validation_error: float
    epochs: int


@kernel
def _step(parameters: F32, gradient: F32, previous: F32, steps: F32, worse: bool, max_step: float) -> None:
    for index in range(len(parameters)):
        slope, last, step = gradient[index], previous[index], steps[index]
        sign = f32(slope > 0) - f32(slope < 0)
        agreement = sign * last
        new_step = min(step * f32(GROW), f32(max_step)) if agreement > 0 else step
        new_step = max(step * f32(SHRINK), f32(MIN_STEP)) if agreement < 0 else new_step
        undo = last * step if worse else f32(0.0)
        parameters[index] += undo if agreement < 0 else -sign * new_step
        previous[index] = f32(0.0) if agreement < 0 else sign
        steps[index] = new_step


@kernel
def _descend(
    wiring: Wiring, train: Tiles, validation: Tiles, state: F32, schedule: Schedule, keep: int
) -> tuple[float, float, float, int]:
    parameters, best, gradient, previous, steps = state[0], state[1], state[2], state[3], state[4]
    last_mse = lowest_validation = lowest = np.inf
    best_wrong = best_squares = best_validation_wrong = 0.0
    epoch = 0
    while True:
        set_parameters(wiring, parameters)
        validation_mse, validation_wrong = sweep(wiring, validation, epoch < 0)
        lowest_validation = min(lowest_validation, validation_mse)
        overfitting = validation_mse > lowest_validation * (1 + schedule.max_generalisation_loss / 100)
        going = epoch < schedule.epochs and not (overfitting and epoch % STRIP == 0)
        train_mse, train_wrong = sweep(wiring, train, going)
        quality = (train_mse + validation_mse, validation_wrong, -float(epoch))[keep]
        if quality < lowest:
            lowest = quality
            best_wrong, best_validation_wrong = train_wrong + validation_wrong, validation_wrong
            best_squares = train_mse * train.samples + validation_mse * validation.samples
            for index in range(len(best)):
                best[index] = parameters[index]
        if not going or train_mse <= schedule.stop_mse:
            return best_wrong, best_squares, best_validation_wrong, epoch
        take_gradient(wiring, gradient)
        _step(parameters, gradient, previous, steps, train_mse > last_mse, schedule.max_step)
        last_mse = train_mse
        epoch += 1


def train(
    network: Network,
    samples: Tiles,
    validation: Tiles,
    schedule: Schedule,
    keep: Literal["mse", "error", "last"] = "mse",
    first_steps: ArrayLike | None = None,
) -> Trained:
    """Keeps the epoch with the least training plus validation MSE, the one with the least validation error, or the
    last."""
    state = np.zeros((5, network.connections), np.float32)
    state[:2] = np.concatenate([network.weights, network.biases])
    state[4] = schedule.first_step if first_steps is None else first_steps
    schedule = Schedule(int(schedule.epochs), *map(float, schedule[1:]))  # one compiled signature
    wrong, squares, validation_wrong, epochs = _descend(
        wire(network), samples, validation, state, schedule, KEEPING.index(keep)
    )
    total = samples.samples + validation.samples
    best = network.with_weights(state[1, : -network.units], state[1, -network.units :])
    return Trained(best, wrong / total, squares / total, validation_wrong / validation.samples, epochs)


def gradient(network: Network, samples: Tiles) -> F32:
    """The gradient of half the summed squared error: weights, then biases."""
    wiring, result = wire(network), np.empty(network.connections, np.float32)
    set_parameters(wiring, np.concatenate([network.weights, network.biases]))
    sweep(wiring, samples, True)
    take_gradient(wiring, result)
    return result
