"""What every search records of its course. A family's checkpoint extends it, and is stored inside the run."""

from typing import Annotated

import msgspec

from sparsight.optimizer.search.adaptation import Adaptation, Probability

NotNegative = Annotated[float, msgspec.Meta(ge=0, le=1e18)]


class Entry(msgspec.Struct, frozen=True, array_like=True):
    """A network that entered the archive. The archive of any generation is the front of the entries until then."""

    generation: int
    seconds: NotNegative
    costs: tuple[NotNegative, ...]
    error_test: Probability
    error_ext: Probability


class History(msgspec.Struct, kw_only=True):
    """A run's report plots whichever of these the run has."""

    seconds: NotNegative = 0.0
    entries: list[Entry] = []
    adaptation: Adaptation = msgspec.field(default_factory=lambda: Adaptation({}, {}))
    probabilities: list[list[Probability]] = []  # of the operators, for each adaptation cycle

    def __post_init__(self) -> None:
        if any(len(cycle) != len(self.adaptation.probabilities) for cycle in self.probabilities):
            raise ValueError("its history does not have a probability for each operator")
        if len({len(entry.costs) for entry in self.entries}) > 1 or not all(entry.costs for entry in self.entries):
            raise ValueError("an entry of its history lacks a cost")
