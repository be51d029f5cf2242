"""The one shape of a model. Everything outside a family's own folders is written against this."""

import abc
import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import msgspec

from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, write_output
from sparsight.runtime.models import store
from sparsight.runtime.models.records import converted
from sparsight.runtime.models.store import Part

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """All of a model but its arrays. Each family adds its own fields."""

    expected_error: Fraction | None = None  # on data that nothing was chosen on
    origin: str = ""
    data_terms: str = ""


class StoredCard(msgspec.Struct, frozen=True):
    """A card in a file's header, before its family has read it."""

    family: str
    card: msgspec.Raw


class Model(abc.ABC):
    """A family subclasses this as a frozen dataclass with a field `card`, and is listed in `families.py`."""

    family: ClassVar[str]
    card_type: ClassVar[type[Card]]
    scans_frames: ClassVar[bool] = True  # false if it is built and timed for one region at a time
    formats: ClassVar[tuple[str, ...]] = ("grey",)  # of pixels, that its scanners read; others are converted
    adjustable: ClassVar[tuple[str, ...]] = ()  # the card's fields that an export may set

    card: Any

    @classmethod
    @abc.abstractmethod
    def from_parts(cls, card: Any, parts: Sequence[Part]) -> Self:
        """The parts come from a file, so every type, length and index is checked."""

    @property
    @abc.abstractmethod
    def parts(self) -> Sequence[Part]:
        """Its arrays: a part for each network or layer."""

    @property
    @abc.abstractmethod
    def classes(self) -> tuple[str, ...]:
        """What it detects."""

    @property
    @abc.abstractmethod
    def thresholds(self) -> tuple[float, ...]:
        """The least score of a detection, for each class."""

    @property
    @abc.abstractmethod
    def usual_size(self) -> tuple[int, int]:
        """The width and height of the frame, or of the region, that it is built and timed for."""

    def min_sizes(self, width: int, height: int) -> tuple[int, int]:
        """In such a frame: the least object height that may be asked for, and the one that is sought by default."""
        return 1, 1

    def replace_card(self, card: Card) -> Self:
        return dataclasses.replace(self, card=card)  # type: ignore[type-var]

    def with_card(self, **changes: Any) -> Self:
        """A copy with other card entries. A change to None keeps the entry."""
        given = {name: value for name, value in changes.items() if value is not None}
        unknown = ", ".join(given.keys() - self.card.__struct_fields__)
        require(not unknown, f"this model's card has no {unknown}")
        return self.replace_card(converted(msgspec.structs.replace(self.card, **given), self.card_type))

    def configured(self, **options: Any) -> Self:
        """As an export or a measurement asks for it. An option of None is not given."""
        for name, value in options.items():
            own = getattr(self.card, name, None)
            reason = "does not apply to this model" if own is None else f"is always {own} for this model"
            require(value in (None, own) or name in self.adjustable, f"--{name.replace('_', '-')} {reason}")
        return self.with_card(**{name: options.get(name) for name in self.adjustable})

    @property
    def stored_card(self) -> StoredCard:
        return StoredCard(self.family, msgspec.Raw(msgspec.json.encode(self.card)))

    @functools.cached_property
    def digest(self) -> str:
        """Of its card and arrays, whatever the file's format."""
        return hashlib.sha256(msgspec.json.encode([self.stored_card, store.digest(self.parts)])).hexdigest()[:16]

    def to_bytes(self) -> bytes:
        kind = "detector" if self.scans_frames else "classifier"
        return store.pack(kind, self.stored_card, self.parts, compress=True)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Refuses to replace a different file, unless `overwrite` is set."""
        write_output(Path(path), self.to_bytes(), force=overwrite)
