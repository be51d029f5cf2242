"""What any family's models cost, measured on the code that ships."""

import functools
import math
import time
from collections.abc import Sequence

import numpy as np

from sparsight.export.targets.boards import EMULATED, Board, find_board
from sparsight.export.targets.measure import Measurement, measure
from sparsight.export.toolchain import host_compiler
from sparsight.optimizer.threads import Spread
from sparsight.runtime.backends.base import BackendName
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require
from sparsight.runtime.models.archive import Figures, Objective
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.families import backend_of
from sparsight.runtime.vectors.subset import U8

TIE = 0.02


def tied(nanoseconds: float) -> float:
    """Rounded to steps of the ratio TIE, so that noise cannot pass for an improvement."""
    return round(math.exp(TIE * round(math.log(nanoseconds) / TIE)), 2)


def on_target(
    models: Sequence[Model], target: str, board: Board, spread: Spread, picture: U8 | None = None
) -> list[Measurement]:
    each = spread if target in EMULATED else map  # one real board, one run
    measured: list[Measurement] = list(each(lambda model: measure(model, board, picture), models))
    require(all(one.matches_host for one in measured), f"target {target} gives other results than the host")
    return measured


@functools.lru_cache(maxsize=8)  # a search's yardstick is timed again and again
def _detector(model: Model, backend: BackendName) -> BaseDetector:
    return BaseDetector(model, backend_of(model, backend).scanner(model, 1))


class FrameCosts:
    """The cost of a whole frame: on a target, or on this machine in the exported C (in numba with no compiler)."""

    def __init__(self, target: str, frames: Sequence[U8], spread: Spread) -> None:
        self._target = target
        self._frames = frames
        self._spread = spread
        self._board = board = None if target == "host" else find_board(target)
        self.objective: Objective = "latency_ns" if board is None or board.counter == "ns" else board.counter
        self.timed_with: BackendName = "c" if board or host_compiler() else "numba"

    def _nanoseconds(self, models: Sequence[Model], backend: BackendName, rounds: int) -> list[float]:
        """Models take turns, on one thread, and each frame counts at its fastest."""

        def ready(model: Model) -> BaseDetector:
            detector = _detector(model, backend)
            detector.detect(self._frames[0])  # compiles it
            return detector

        detectors = list(self._spread(ready, models))
        times = np.empty((rounds, len(models), len(self._frames)))
        for turn, row, column in np.ndindex(times.shape):
            start = time.perf_counter_ns()
            detectors[row].detect(self._frames[column])
            times[turn, row, column] = time.perf_counter_ns() - start
        return [float(max(round(mean), 1)) for mean in times.min(axis=0).mean(axis=1)]

    def figures(self, models: Sequence[Model]) -> list[Figures]:
        if not self._board:
            return [Figures(latency_ns=mean) for mean in self._nanoseconds(models, self.timed_with, 9)]
        measured = on_target(models, self._target, self._board, self._spread, self._frames[0])
        counted = all(getattr(one, self.objective) for one in measured)
        require(counted, f"the counter of target {self._target} stands still")
        return list(measured)

    def estimates(self, models: Sequence[Model], yardstick: tuple[Model, float] | None = None) -> list[float]:
        """For a search's many candidates. On this machine they run in numba, since a build of the same kernels takes
        seconds. The clock's speed moves with load and heat, so a model of known cost is timed beside them.
        """
        if self._board:
            return [float(getattr(one, self.objective)) for one in self.figures(models)]
        times = self._nanoseconds([*models, yardstick[0]] if yardstick else models, "numba", 3)
        scale = yardstick[1] / times.pop() if yardstick else 1
        return [tied(scale * nanoseconds) for nanoseconds in times]
