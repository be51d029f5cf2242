"""What a run of convolutional detectors stores, so that it goes on where it stopped."""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from sparsight.optimizer.convolution.filters import Filter, Filters
from sparsight.optimizer.convolution.pruning import Prices
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.convolution.trainer import Lesson, Progress, Trainer
from sparsight.optimizer.search.checkpoint import History, NotNegative
from sparsight.runtime.models.store import Part


class Unfinished(msgspec.Struct, frozen=True):
    """The parent's lesson, while it lasts. Its arrays are the run's parts."""

    lesson: Lesson
    progress: Progress
    wiring: list[tuple[int, int, int | None]]  # each layer's source, stride and added tensor
    outputs: tuple[int, ...]


class Checkpoint(History, kw_only=True):
    settings: Settings
    data_digest: str
    start_digest: str
    batch_pixels: Annotated[int, msgspec.Meta(ge=1, le=1 << 24)]
    prices: dict[str, Prices] = msgspec.field(default_factory=dict)
    unfinished: Unfinished | None = None
    began: NotNegative = 0  # the seconds that had passed when the first lesson began
    births: Annotated[int, msgspec.Meta(ge=0)] = 0


def frozen(trainer: Trainer) -> tuple[Unfinished, list[Part]]:
    filters = trainer.network.filters
    wiring = [(layer.source, layer.stride, layer.added) for layer in filters.layers]
    layers: list[Part] = [{"float_weights": layer.weights, "float_biases": layer.biases} for layer in filters.layers]
    state: list[Part] = [{"state": np.asarray(values, np.float32)} for values in trainer.state()]
    return Unfinished(trainer.lesson, trainer.progress, wiring, filters.outputs), layers + state


def frozen_filters(unfinished: Unfinished, parts: Sequence[Part]) -> Filters:
    layers = (
        Filter(source, part["float_weights"], part["float_biases"], stride, added)
        for (source, stride, added), part in zip(unfinished.wiring, parts, strict=False)
    )
    return Filters(tuple(layers), unfinished.outputs)


def thaw(trainer: Trainer, unfinished: Unfinished, parts: Sequence[Part]) -> None:
    trainer.restore(unfinished.progress, [part["state"] for part in parts[len(unfinished.wiring) :]])
