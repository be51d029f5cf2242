"""A convolutional detector: a network with all that running and exporting it needs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.network import ARRAY_TYPES, BOX_CHANNELS, ConvNetwork, Layer
from sparsight.runtime.convolution.program import Program, compiled
from sparsight.runtime.errors import require
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.records import converted
from sparsight.runtime.models.store import Part

_NOTHING = -1  # in a file, for a layer that adds no tensor


@dataclasses.dataclass(frozen=True, eq=False)
class ConvolutionModel(Model):
    network: ConvNetwork
    card: ConvCard

    family = "convolution"
    card_type = ConvCard
    formats = ("bgr", "grey", "rgb", "bgra", "rgba", "rgb565", "rgb565be", "yuyv", "uyvy", "nv12", "nv21")
    adjustable = ("frame", "min_size")

    def __post_init__(self) -> None:
        card = converted(self.card, ConvCard)
        object.__setattr__(self, "card", card)
        require(len(card.thresholds) == len(card.classes), "there must be one threshold for each class")
        require(len(set(card.classes)) == len(card.classes), "two classes have the same name")
        require(card.smallest < card.largest, "the smallest object must be smaller than the largest")
        require(
            all(self.network.channels[level] >= BOX_CHANNELS + len(card.classes) for level in self.network.levels),
            "a level has too few channels for the classes",
        )

    @classmethod
    def from_parts(cls, card: ConvCard, parts: Sequence[Part]) -> Self:
        outline, *arrays = parts
        wiring, levels = outline["wiring"], outline["levels"]
        require(
            wiring.shape == (len(arrays), 5) and levels.ndim == 1 and wiring.dtype == levels.dtype == np.int16,
            "its list of layers is malformed",
        )
        layers = [
            Layer(
                source=source,
                inputs=inputs,
                kernel=kernel,
                stride=stride,
                added=None if added == _NOTHING else added,
                **{name: part[name] for name in ARRAY_TYPES},
            )
            for (source, inputs, kernel, stride, added), part in zip(wiring.tolist(), arrays, strict=True)
        ]
        return cls(ConvNetwork(tuple(layers), tuple(levels)), card)

    @property
    def parts(self) -> Sequence[Part]:
        layers = self.network.layers
        wiring = [
            (layer.source, layer.inputs, layer.kernel, layer.stride, _NOTHING if layer.added is None else layer.added)
            for layer in layers
        ]
        outline = {"wiring": np.array(wiring, np.int16), "levels": np.array(self.network.levels, np.int16)}
        return [outline, *({name: getattr(layer, name) for name in ARRAY_TYPES} for layer in layers)]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.card.thresholds

    @property
    def usual_size(self) -> tuple[int, int]:
        return self.card.frame

    def min_sizes(self, width: int, height: int) -> tuple[int, int]:
        return 0, self.card.min_size

    @functools.cached_property
    def program(self) -> Program:
        return compiled(self.network, len(self.classes))

    @property
    def connections(self) -> int:
        return self.network.connections
