"""A classifier: a network with all that running and exporting it needs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import require
from sparsight.runtime.models.base import Card, Fraction, Model
from sparsight.runtime.models.store import Part
from sparsight.runtime.vectors.subset import F32
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.network import MAX_WEIGHT, Network
from sparsight.runtime.windows.quantise import IntegerNetwork, quantise
from sparsight.runtime.windows.tables import Hardware, Precision, Tables, pack

SCAN_SHARE = 12  # by default a scan seeks objects from this share of the frame's shorter side

_Logit = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
ScanLogits = tuple[_Logit, _Logit]  # in a scan, a hit is above the first, and a typical object's is at the second


class ClassifierCard(Card, frozen=True, kw_only=True):
    features: Features
    labels: tuple[str, ...]  # with one output: the background, then the object
    hardware: Hardware = "connections"
    precision: Precision = "int8"
    threshold: Fraction = 0.5  # a region whose score reaches this holds the object
    scan_logits: ScanLogits = (0.0, 4.0)
    confidence: Fraction | None = None  # a face whose score is lower is unknown
    ranges: tuple[tuple[float, float], ...] = ()  # each unit's lowest and highest value on the training data


@dataclasses.dataclass(frozen=True, eq=False)
class ClassifierModel(Model):
    """A classifier of regions."""

    network: Network
    card: ClassifierCard

    family = "classifier"
    card_type = ClassifierCard
    scans_frames = False
    adjustable = ("hardware", "precision")

    def __post_init__(self) -> None:
        network = self.network
        card = self.card
        require(network.inputs == card.features.count, "the network's inputs do not match its features")
        require(len(card.labels) == max(network.outputs, 2), "the labels do not match the network's outputs")
        require(len(card.ranges) == network.units, "the ranges do not match the network's units")
        require(np.abs(card.ranges).max() < MAX_WEIGHT**2, "the ranges must be finite")

    @classmethod
    def from_parts(cls, card: ClassifierCard, parts: Sequence[Part]) -> Self:
        (part,) = parts
        return cls(Network.from_arrays(part), card)

    @property
    def parts(self) -> list[Part]:
        return [self.network.arrays]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.labels[-self.network.outputs :]

    @property
    def thresholds(self) -> tuple[float, ...]:
        """Of a scan, whose scores are evidence. The card's threshold is for one region."""
        return (0.5,) * self.network.outputs

    @property
    def usual_size(self) -> tuple[int, int]:
        return self.card.features.window, self.card.features.window

    def min_sizes(self, width: int, height: int) -> tuple[int, int]:
        return 5, max(self.card.features.window // 2, 20, min(width, height) // SCAN_SHARE)

    @functools.cached_property
    def live(self) -> "ClassifierModel":
        """This model without units that cannot affect its scores."""
        network, kept = self.network.live_part()
        if network is self.network:
            return self
        return ClassifierModel(
            network, msgspec.structs.replace(self.card, ranges=tuple(self.card.ranges[unit] for unit in kept))
        )

    @property
    def ranges(self) -> F32:
        return np.array(self.card.ranges, np.float32)

    @functools.cached_property
    def tables(self) -> Tables:
        card = self.card
        return pack(self.live.network, card.features.zero, self.live.ranges, card.hardware, card.precision)

    @property
    def integer(self) -> IntegerNetwork:
        return quantise(self.live.network, self.card.features.zero, self.live.ranges)

    def decide(self, logits: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each region's index into `labels`, and its score: the object's, or with several outputs the winner's."""
        scores = logistic(logits.max(axis=1).astype(np.float64))
        if logits.shape[1] > 1:
            return logits.argmax(axis=1), scores
        return (scores >= self.card.threshold).astype(np.intp), scores
