"""All that a search needs to go on exactly where it stopped. It is stored inside the run."""

from pathlib import Path

import msgspec

from sparsight.optimizer.search.adaptation import Adaptation
from sparsight.optimizer.search.costs import CostState
from sparsight.optimizer.search.evolution import Fitness
from sparsight.optimizer.search.settings import Settings
from sparsight.runtime.errors import require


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


def claim(folder: Path, marker: str, force: bool) -> None:
    empty = not folder.is_dir() or all(path.name.startswith(".") for path in folder.iterdir())
    require(
        force or empty or (folder / marker).exists(), f"{folder} holds other files; choose another, or pass --force"
    )
