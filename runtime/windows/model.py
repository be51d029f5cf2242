"""A classifier: a network with all that running and exporting it needs."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, holds_other, write_atomically
from sparsight.runtime.models import store
from sparsight.runtime.vectors.subset import F32
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.network import MAX_WEIGHT, Network
from sparsight.runtime.windows.plan import Hardware, Plan
from sparsight.runtime.windows.quantise import IntegerNetwork, quantise
from sparsight.runtime.windows.tables import Precision, Tables, pack

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Settings = TypeVar("Settings", bound=msgspec.Struct)

_Logit = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
ScanLogits = tuple[_Logit, _Logit]  # in a scan, a hit is above the first, and a typical object's is at the second


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """All of a model but its network."""

    features: Features
    labels: tuple[str, ...]  # with one output: the background, then the object
    hardware: Hardware = "connections"
    precision: Precision = "int8"
    threshold: Fraction = 0.5  # a region whose score reaches this holds the object
    scan_logits: ScanLogits = (0.0, 4.0)
    confidence: Fraction | None = None  # a face whose score is lower is unknown
    ranges: tuple[tuple[float, float], ...] = ()  # each unit's lowest and highest value on the training data
    expected_error: Fraction | None = None  # on data that nothing was chosen on
    origin: str = ""
    data_terms: str = ""


class Stored:
    """What classifiers and detectors share: their file."""

    kind: ClassVar[str]
    card: Any
    networks: tuple[Network, ...]

    def to_bytes(self) -> bytes:
        return store.encode(self.kind, self.card, self.networks, compress=True)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(store.encode(self.kind, self.card, self.networks)).hexdigest()[:16]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Refuses to replace a different file, unless `overwrite` is set."""
        path, content = Path(path), self.to_bytes()
        if not overwrite and holds_other(path, content) and not self._is_in(path):
            raise SparsightError(f"{path} exists and is not this model; choose another name, or pass --force")
        write_atomically(path, content)

    def _is_in(self, path: Path) -> bool:
        """Whether the file holds this model, in any version of the format."""
        try:
            card, networks = store.decode(path, "model", {self.kind: type(self.card)})
        except SparsightError:
            return False
        return store.encode(self.kind, card, networks) == store.encode(self.kind, self.card, self.networks)


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Stored):
    """A classifier of regions."""

    network: Network
    card: Card

    kind = "classifier"

    def __post_init__(self) -> None:
        network, card = self.network, self.card
        require(network.inputs == card.features.count, "the network's inputs do not match its features")
        require(len(card.labels) == max(network.outputs, 2), "the labels do not match the network's outputs")
        require(len(card.ranges) == network.units, "the ranges do not match the network's units")
        require(np.abs(card.ranges).max() < MAX_WEIGHT**2, "the ranges must be finite")

    @property
    def networks(self) -> tuple[Network, ...]:  # type: ignore[override]
        return (self.network,)

    def with_card(self, **changes: Any) -> "Model":
        """A copy with other card entries. A change to None keeps the entry."""
        given = {name: value for name, value in changes.items() if value is not None}
        return Model(self.network, converted(msgspec.structs.replace(self.card, **given), Card))

    @functools.cached_property
    def live(self) -> "Model":
        """This model without units that cannot affect its scores."""
        network, kept = self.network.live_part()
        if network is self.network:
            return self
        return Model(network, msgspec.structs.replace(self.card, ranges=tuple(self.card.ranges[unit] for unit in kept)))

    @property
    def ranges(self) -> F32:
        return np.array(self.card.ranges, np.float32)

    @functools.cached_property
    def tables(self) -> Tables:
        card = self.card
        return pack(Plan(self.live.network), card.features.zero, self.live.ranges, card.hardware, card.precision)

    @property
    def integer(self) -> IntegerNetwork:
        return quantise(self.live.network, self.card.features.zero, self.live.ranges)

    def decide(self, logits: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each region's index into `labels`, and its score: the object's, or with several outputs the winner's."""
        scores = logistic(logits.max(axis=1).astype(np.float64))
        return (scores >= self.card.threshold).astype(np.intp) if logits.shape[1] == 1 else logits.argmax(
            axis=1
        ), scores


def converted(values: object, record: type[store.Header]) -> store.Header:
    """Plain values as a record, with its type constraints applied."""
    try:
        return msgspec.convert(msgspec.to_builtins(values, enc_hook=lambda number: number.item()), record)
    except (msgspec.ValidationError, AttributeError) as error:
        raise SparsightError(f"wrong setting: {str(error).replace('`$.', '`')}") from error


def with_options(base: Settings, *layers: dict[str, Any]) -> Settings:
    """Settings with each layer of options laid over them in turn. An option of None is not given."""
    given = {name: value for layer in layers for name, value in layer.items() if value is not None}
    return converted(msgspec.structs.asdict(base) | given, type(base))
