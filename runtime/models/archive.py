"""A run: the Pareto archive of a search, as stored in its folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, write_atomically
from sparsight.runtime.models import store
from sparsight.runtime.windows.cascade import DetectorCard, DetectorModel
from sparsight.runtime.windows.model import Card, Fraction, Model, ScanLogits
from sparsight.runtime.windows.network import Network

RUN_FILE = "run.zip"

# Each objective is the name of the member's field that holds it.
Objective = Literal["latency_ns", "network_ns", "instructions", "cycles", "connections", "hidden", "flash_bytes"]


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    """What one region costs, features included; None where unknown."""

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
    ranges: tuple[tuple[float, float], ...] = ()
    confidence: Fraction | None = None
    scan_logits: ScanLogits = (0.0, 4.0)
    detector: DetectorCard | None = None  # its stages name networks of the run

    def with_figures(self, figures: Figures) -> "Member":
        return msgspec.structs.replace(self, **{name: getattr(figures, name) for name in Figures.__struct_fields__})


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    kind: Literal["search", "growth", "detectors"] = "search"
    card: Card | None  # None in a run of detectors
    objectives: Annotated[tuple[Objective, ...], msgspec.Meta(min_length=1)]
    target: str
    timed_with: str  # "c" or "numba"
    generation: int
    measured: bool  # the search has stopped, and its archive was measured side by side
    samples: tuple[int, int, int, int]  # in D_train, D_val, D_test and D_ext
    members: Annotated[list[Member], msgspec.Meta(min_length=1)]
    reference: Member | None
    search: msgspec.Raw  # the optimizer's checkpoint


def non_dominated(points: ArrayLike) -> NDArray[np.bool_]:
    """Which rows no other row beats, all columns minimised. Of equal rows, the first."""
    import moocore

    return np.asarray(moocore.is_nondominated(np.asarray(points, float)))


@dataclasses.dataclass(frozen=True)
class Run:
    info: RunInfo
    networks: Sequence[Network]  # the members', the reference's, then the checkpoint's

    @classmethod
    def load(cls, folder: PathLike) -> "Run":
        path = Path(folder) / RUN_FILE
        require(path.is_file(), f"{folder} is not a run: it has no {RUN_FILE}. `sparsight optimize` makes one")
        run = cls(*store.decode(path, "run", {"run": RunInfo}))
        with store.checking(path, "run"):
            for member in run.everyone:
                require(len(member.costs) == len(run.info.objectives), "a member lacks a cost")
                run.model(member)
        return run

    def state(self, record: type[store.Header]) -> store.Header:
        """What the command that made this run stored in it."""
        with store.checking(Path(RUN_FILE), "run"):
            return msgspec.json.decode(self.info.search, type=record)

    def save(self, folder: Path) -> None:
        write_atomically(folder / RUN_FILE, store.encode("run", self.info, self.networks))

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

    def model(self, member: Member) -> Model | DetectorModel:
        card = member.detector or self.info.card
        if card is None:
            raise SparsightError("a member has no card")
        card = msgspec.structs.replace(
            card, expected_error=member.error_ext, origin=f"{card.origin}, member {member.id}"
        )
        if isinstance(card, DetectorCard):
            return DetectorModel.from_pool(self.networks, card)
        index = [known.id for known in self.everyone].index(member.id)
        require(index < len(self.networks), "a member has no network")
        return Model(
            self.networks[index],
            msgspec.structs.replace(
                card, ranges=member.ranges, confidence=member.confidence, scan_logits=member.scan_logits
            ),
        )
