"""A run: the Pareto archive of a search, as stored in its folder."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime import store
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike, write_atomically
from sparsight.runtime.model import Card, Fraction, Model
from sparsight.runtime.network import Network

RUN_FILE = "run.zip"

# Each objective is the name of the member's field that holds it.
Objective = Literal["network_ns", "instructions", "cycles", "connections", "hidden", "flash_bytes"]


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
    costs: tuple[float, ...]  # the run's objectives, as the search saw them
    ranges: tuple[tuple[float, float], ...]


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    card: Card
    objectives: Annotated[tuple[Objective, ...], msgspec.Meta(min_length=1)]
    target: str
    timed_with: str  # "c" or "numba"
    generation: int
    measured: bool  # the search has stopped, and its archive was measured side by side
    samples: tuple[int, int, int, int]  # in D_train, D_val, D_test and D_ext
    members: Annotated[list[Member], msgspec.Meta(min_length=1)]
    reference: Member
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
        run = cls(*store.decode(path, "run", RunInfo))
        with store.checking(path, "run"):
            require(len(run.networks) > len(run.info.members), "it lacks networks")
            for member in [*run.info.members, run.info.reference]:
                require(len(member.costs) == len(run.info.objectives), "a member lacks a cost")
                run.model(member)
        return run

    def save(self, folder: Path) -> None:
        write_atomically(folder / RUN_FILE, store.encode("run", self.info, self.networks))

    def costs(self, member: Member) -> tuple[float, ...]:
        """The member's objectives: as finally measured where it was, or else as the search saw them."""
        finals = (getattr(member, objective) for objective in self.info.objectives)
        return tuple(seen if final is None else final for final, seen in zip(finals, member.costs, strict=True))

    @property
    def front(self) -> list[Member]:
        """The members that no other beats on `D_test`, cheapest first."""
        members = self.info.members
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
        ids = [known.id for known in (*self.info.members, self.info.reference)]
        origin = f"{self.info.card.origin}, member {member.id}"
        card = msgspec.structs.replace(
            self.info.card, ranges=member.ranges, expected_error=member.error_ext, origin=origin
        )
        return Model(self.networks[ids.index(member.id)], card)
