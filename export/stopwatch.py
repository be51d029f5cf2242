"""Timing candidate networks on the workstation, through the C that ships or, with no compiler, through numba."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import cffi
import numpy as np

from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import templates
from sparsight.export.probes import synthetic_picture
from sparsight.export.targets.machines import harness_files
from sparsight.export.toolchain import host_compiler, shared_library
from sparsight.runtime.models.archive import Figures
from sparsight.runtime.vectors.dots import ABREAST
from sparsight.runtime.vectors.lanes import aligned_zeros
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.kernels.networks import INPUT_SCALE, spans_int8
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.scorers import network_scores
from sparsight.runtime.windows.tables import KERNELS, SCORE_TYPES, VALUE_TYPES, Hardware, Precision, Tables

Timer = Callable[[int], float]  # bursts -> nanoseconds of one call, in the fastest burst

BURST_NS = 8_000  # long beside the clock's resolution, and short beside the gap between interrupts
NUMBA_REPEATS = 256


class Stopwatch:
    def __init__(self, features: Features, hardware: Hardware, precision: Precision, tied: bool = False) -> None:
        self._features = features
        self._kernel = KERNELS[hardware, precision]
        self._picture = synthetic_picture(features.window, features.window)
        self._row = features.of_image(self._picture)
        self.backend = "c" if host_compiler() else "numba"
        if self.backend == "c":
            unit = Unit(tied=int(tied))
            functions = [unit.add(type(features).kernel), unit.add(self._kernel), unit.add(spans_int8)]
            source = templates().get_template("stopwatch.c.jinja").render(kernels=unit.source(), functions=functions)
            self._ffi = cffi.FFI()
            self._ffi.cdef("extern int uses_spans;")
            for function in functions:
                types = ("void *" if kind.endswith("*") else kind for kind in function.parameters.values())
                self._ffi.cdef(f"double time_{function.name}(int32_t, int32_t, {', '.join(types)});")
            files = {"stopwatch.c": source, "clock.h": harness_files()["clock.h"]}
            self._library = self._ffi.dlopen(str(shared_library(files)))

    def _native(self, kernel: Any, arguments: Sequence[Any], guess_ns: float) -> Timer:
        function = getattr(self._library, f"time_{kernel.__name__}")
        given = [self._ffi.from_buffer(one) if isinstance(one, np.ndarray) else one for one in arguments]
        repeats = int(BURST_NS / guess_ns) + 1
        return lambda bursts: float(function(bursts, repeats, *given))

    def network_timer(self, tables: Tables) -> Timer:
        if self.backend == "numba":
            rows = np.tile(self._row, (NUMBA_REPEATS, 1))
            return _from_python(lambda: network_scores(tables, rows, self._features.zero))
        values = aligned_zeros(tables.value_count, VALUE_TYPES[tables.precision])
        values[: len(self._row)] = self._row if tables.precision == "int8" else self._row * INPUT_SCALE
        scores = np.empty(tables.outputs, SCORE_TYPES[tables.precision])
        guess_ns = 10 + 2 * tables.hidden + tables.weights.nbytes / 50
        if self._library.uses_spans and (spans := tables.spans):
            shared = *tables.arguments[:4], tables.shaping
            return self._native(spans_int8, (scores, values, *shared, *spans, np.empty(ABREAST, np.int32)), guess_ns)
        return self._native(self._kernel, (scores, values, *tables.arguments), guess_ns)

    def features_timer(self, network: Network | None = None) -> Timer:
        features = self._features
        side = self._features.window
        if self.backend == "numba":
            regions = np.tile(np.array([0, 0, side, side], np.int32), (NUMBA_REPEATS, 1))
            return _from_python(lambda: features.extract(self._picture, regions, network))
        arguments = (self._row.copy(), self._picture, side, 1, side, side, *features.kernel_extras(network).values())
        return self._native(type(features).kernel, arguments, side * side / 2)


def _from_python(call: Callable[[], object]) -> Timer:
    def timer(bursts: int) -> float:
        def burst() -> int:
            start = time.perf_counter_ns()
            call()
            return time.perf_counter_ns() - start

        return min(burst() for _ in range(bursts)) / NUMBA_REPEATS

    return timer


def side_by_side(timers: Sequence[Timer], rounds: int = 15, bursts: int = 10) -> list[float]:
    """Take turns, so that a change of clock speed falls on all alike."""
    readings = [[timer(bursts) for timer in timers] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*readings, strict=True)]


def host_figures(models: Sequence[ClassifierModel]) -> tuple[str, list[Figures]]:
    """What they were timed through, and their times. Features are timed once for all the models that need the same."""
    card = models[0].card
    watches = {
        tied: Stopwatch(card.features, card.hardware, card.precision, tied)
        for tied in {model.tables.tied for model in models}
    }
    first = next(iter(watches.values()))
    needs = [card.features.kernel_extras(model.live.network).get("unread") for model in models]
    networks = {str(need): model.live.network for need, model in zip(needs, models, strict=True)}
    timers = [watches[model.tables.tied].network_timer(model.tables) for model in models]
    times = side_by_side([*timers, *map(first.features_timer, networks.values())])
    shared = dict(zip(networks, times[len(models) :], strict=True))
    return first.backend, [
        Figures(network_ns=round(time, 1), latency_ns=round(shared[str(need)] + time, 1))
        for time, need in zip(times, needs, strict=False)
    ]
