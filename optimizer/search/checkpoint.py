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
from sparsight.runtime import store
from sparsight.runtime.archive import RUN_FILE, Run
from sparsight.runtime.errors import SparsightError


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

    @classmethod
    def of(cls, run: Run) -> "Checkpoint":
        with store.checking(Path(RUN_FILE), "run"):
            return msgspec.json.decode(run.info.search, type=cls)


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
