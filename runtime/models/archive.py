"""A run: the Pareto archive of a search, as stored in its folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, is_run_file, write_atomically
from sparsight.runtime.models import store
from sparsight.runtime.models.base import Fraction, Model, StoredCard
from sparsight.runtime.models.families import restored
from sparsight.runtime.models.store import Part

RUN_FILE = "run.zip"

# Each objective is the name of the member's field that holds it.
Objective = Literal["latency_ns", "network_ns", "instructions", "cycles", "connections", "hidden", "flash_bytes"]


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """What one region or frame costs, features included; None where unknown."""

    latency_ns: float | None = None
    network_ns: float | None = None  # the network alone
    instructions: int | None = None
    cycles: int | None = None
    flash_bytes: int | None = None
    ram_bytes: int | None = None


class Member(Figures, frozen=True, kw_only=True):
    id: int
    generation: int
    connections: int
    hidden: int
    error_test: Fraction  # chose the member, so it flatters
    error_ext: Fraction  # chose nothing
    recall_test: Fraction | None = None  # of the object, where there are two classes
    costs: tuple[float, ...]  # the run's objectives, as the search saw them

    def with_figures(self, figures: Figures) -> "Member":
        return msgspec.structs.replace(self, **{name: getattr(figures, name) for name in Figures.__struct_fields__})


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    kind: Literal["search", "growth", "detectors", "convolution"] = "search"  # the trainer that made it
    objectives: Annotated[tuple[Objective, ...], msgspec.Meta(min_length=1)]
    target: str
    timed_with: str  # "c" or "numba"
    generation: int
    measured: bool  # the search has stopped, and its archive was measured side by side
    samples: tuple[int, int, int, int]  # in D_train, D_val, D_test and D_ext
    members: Annotated[list[Member], msgspec.Meta(min_length=1)]
    reference: Member | None = None
    search: msgspec.Raw  # the optimizer's checkpoint


_Index = Annotated[int, msgspec.Meta(ge=0)]


class _StoredModel(msgspec.Struct):
    model: StoredCard
    parts: list[_Index]


class _StoredRun(msgspec.Struct):
    info: RunInfo
    models: list[_StoredModel]
    parts: list[_Index]


def non_dominated(points: ArrayLike) -> NDArray[np.bool_]:
    """Which rows no other row beats, all columns minimised. Of equal rows, the first."""
    import moocore

    return np.asarray(moocore.is_nondominated(np.asarray(points, float)))


@dataclasses.dataclass(frozen=True)
class Run:
    info: RunInfo
    models: Sequence[Model]  # of any family: one for each member, then the reference's
    parts: Sequence[Part] = ()  # the arrays of the optimizer's checkpoint

    def __post_init__(self) -> None:
        require(len(self.models) == len(self.everyone), "a member has no model")
        require(all(len(one.costs) == len(self.info.objectives) for one in self.everyone), "a member lacks a cost")

    @classmethod
    def load(cls, folder: PathLike) -> "Run":
        path = Path(folder) / RUN_FILE
        if not path.is_file():
            require(
                not any(map(is_run_file, Path(folder).glob("*"))),
                f"{folder} holds a training that has not finished; "
                "run the same `sparsight train-detector` command to resume it",
            )
            raise SparsightError(
                f"{folder} is not a run: it has no {RUN_FILE}. `sparsight optimize` or `train-detector` makes one"
            )
        stored, parts = store.read(path, "run", _StoredRun)
        with store.checking(path, "run"):
            models = [restored(one.model, [parts[index] for index in one.parts]) for one in stored.models]
            return cls(stored.info, models, [parts[index] for index in stored.parts])

    def state(self, record: type[store.Header]) -> store.Header:
        """What the command that made this run stored in it."""
        with store.checking(Path(RUN_FILE), "run"):
            return msgspec.json.decode(self.info.search, type=record)

    def save(self, folder: Path) -> None:
        pool: list[Part] = []
        places: dict[tuple[int, ...], int] = {}  # members often share a network, which is then stored once

        def pooled(part: Part) -> int:
            place = places.setdefault(tuple(map(id, part.values())), len(pool))
            if place == len(pool):
                pool.append(part)
            return place

        models = [_StoredModel(model.stored_card, list(map(pooled, model.parts))) for model in self.models]
        stored = _StoredRun(self.info, models, list(map(pooled, self.parts)))
        write_atomically(folder / RUN_FILE, store.pack("run", stored, pool))

    @property
    def everyone(self) -> list[Member]:
        return [*self.info.members, self.info.reference] if self.info.reference else self.info.members

    def costs(self, member: Member) -> tuple[float, ...]:
        """The member's objectives: as finally measured where it was, or else as the search saw them."""
        finals = (getattr(member, objective) for objective in self.info.objectives)
        return tuple(seen if final is None else final for final, seen in zip(finals, member.costs, strict=True))

    @property
    def front(self) -> list[Member]:
        """The members that no other beats on `D_test`, cheapest first. Of a growth, every stage."""
        members = self.info.members
        if self.info.kind == "growth":
            return members
        best = non_dominated([(*self.costs(member), member.error_test) for member in members])
        return sorted((member for member, kept in zip(members, best, strict=True) if kept), key=self.costs)

    def member(self, member_id: int) -> Member:
        for member in self.info.members:
            if member.id == member_id:
                return member
        raise SparsightError(
            f"the run has no member {member_id}; its ids are {', '.join(str(m.id) for m in self.front)}"
        )

    def model(self, member: Member) -> Model:
        model = self.models[[known.id for known in self.everyone].index(member.id)]
        origin = f"{model.card.origin}, member {member.id}"
        return model.replace_card(msgspec.structs.replace(model.card, expected_error=member.error_ext, origin=origin))
