"""What a family's modules offer to an export: a program in C, and ONNX graphs."""

from typing import Any, NamedTuple, Protocol, cast

from sparsight.runtime.backends.base import Backend
from sparsight.runtime.backends.library import Library
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.families import backend_of
from sparsight.runtime.vectors.subset import U8


class Sources(NamedTuple):
    files: dict[str, str]
    scratch_bytes: int
    declarations: str  # of its types and entry points, for cffi. NAME stands for the prefix.
    variants: tuple[str, ...] = ()  # macros under which it reads other tables, so that each is verified too


class Program(Backend, Protocol):
    def generate(self, model: Any, name: str) -> Sources:
        """A header, one source file and a self-test. The same model always gives the same bytes."""
        ...

    def check(self, model: Any, library: Library) -> str:
        """Compares the built program with numba. Returns what was found, or raises."""
        ...

    def workload(self, model: Any, picture: U8) -> str:
        """The macros and tables with which the harness times the program on a picture, and checks its results."""
        ...


class Graphs(Backend, Protocol):
    def files(self, model: Any, name: str, static_batch: bool) -> dict[str, tuple[bytes, str]]:
        """Each file, and what comparing it with numba found; nothing for one that is not a graph."""
        ...


def program_of(model: Model) -> Program:
    return cast(Program, backend_of(model, "c"))


def graphs_of(model: Model) -> Graphs:
    return cast(Graphs, backend_of(model, "onnx"))
