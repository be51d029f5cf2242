"""All that a search needs to go on exactly where it stopped. It is stored inside the run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec

from sparsight.optimizer.search.adaptation import Adaptation
from sparsight.optimizer.search.costs import CostState
from sparsight.optimizer.search.evolution import Fitness
from sparsight.optimizer.search.settings import Settings
from sparsight.runtime.errors import SparsightError, require

_WAY_OUT = "choose another folder, or pass --force to replace the run"


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A network that entered the archive. The archive of any generation is the front of the entries until then."""

    generation: int
    seconds: float
    costs: tuple[float, ...]
    error_test: float
    error_ext: float


class Checkpoint(msgspec.Struct, kw_only=True):
    settings: Settings
    data_digest: str
    cost_state: CostState
    adaptation: Adaptation
    population: list[Fitness] = []
    seconds: float = 0.0
    entries: list[Entry] = []
    probabilities: list[list[float]] = []  # of the operators, for each adaptation cycle


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees the lock however this process ends."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise SparsightError(f"another process is working in {folder}; wait for it, or choose another folder") from None
    except OSError as error:
        raise SparsightError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        for abandoned in folder.glob(".*.draft.*"):
            abandoned.unlink()
        yield
    finally:
        lock.release()


def claim(folder: Path, marker: str, force: bool) -> bool:
    """Whether `folder` holds work to resume, which the file `marker` shows. A folder of other things is refused."""
    if force or (folder / marker).exists():
        return not force
    empty = not folder.is_dir() or all(path.name.startswith(".") for path in folder.iterdir())
    require(empty, f"{folder} holds other files, and no run of this kind; {_WAY_OUT}")
    return False


def require_same(folder: Path, before: msgspec.Struct, now: msgspec.Struct, same_data: bool = True) -> None:
    """A run resumes only on its own data and settings. It may be given more generations."""
    for name in before.__struct_fields__:
        old, new = getattr(before, name), getattr(now, name)
        require(old == new or name == "generations", f"{folder} holds a run with {name} = {old}, not {new}; {_WAY_OUT}")
    require(same_data, f"{folder} holds a run on different data; {_WAY_OUT}")
