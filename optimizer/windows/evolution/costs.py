"""What a classifier costs: counted, timed on the workstation, or predicted for a target and then measured there."""

import statistics
from collections.abc import Sequence

import msgspec
import numpy as np

from sparsight.export.stopwatch import Stopwatch, host_figures, side_by_side
from sparsight.export.targets.boards import find_board
from sparsight.export.targets.measure import Measurement
from sparsight.export.toolchain import machine
from sparsight.optimizer.search.costs import on_target, tied
from sparsight.optimizer.threads import Spread
from sparsight.optimizer.windows.evolution import cost_model
from sparsight.optimizer.windows.evolution.references import reference_network
from sparsight.optimizer.windows.evolution.settings import Settings
from sparsight.runtime.errors import require
from sparsight.runtime.models.archive import Figures, Member, Objective
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel
from sparsight.runtime.windows.features import Features
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.tables import stand_in

BURSTS = 9


class CostState(msgspec.Struct, frozen=True):
    """What a resumed search needs to go on with the same scale."""

    machine: str = ""
    features_ns: float = 0.0
    yardstick_ns: float = 0.0
    models: dict[str, tuple[float, list[float]]] = {}  # by objective: the features' part, and the network's terms


class Costs:
    def __init__(
        self, settings: Settings, features: Features, outputs: int, stored: CostState | None, spread: Spread
    ) -> None:
        self._settings, self._features, self._outputs, self._spread = settings, features, outputs, spread
        self._on_host = settings.target == "host"
        self._board = None if self._on_host and "flash" not in settings.cost else find_board(settings.target)
        counter = self._board.counter if self._board else "ns"
        named: dict[str, Objective] = {
            "latency": "network_ns" if counter == "ns" else counter,
            "flash": "flash_bytes",
            "connections": "connections",
            "hidden": "hidden",
        }
        self.objectives = tuple(named[name] for name in settings.cost.split(","))
        self._timed = self._on_host and "network_ns" in self.objectives
        self._times: dict[int, float] = {}
        if self._on_host:
            self._stopwatch = Stopwatch(self._features, settings.hardware, settings.precision)
        self.timed_with = self._stopwatch.backend if self._on_host else "c"
        if self._timed:
            reference = reference_network(self._features, outputs, np.random.default_rng(0))
            self._yardstick = stand_in(reference, settings.hardware, settings.precision)
        counted = set(self.objectives) <= {"connections", "hidden"}
        here = "" if counted else f"{machine()} {self.timed_with}"
        self.state = stored if stored and stored.machine == here else self._calibrate(here)

    def _uncalibrated(self, network: Network) -> ClassifierModel:
        """Cost does not depend on ranges or labels."""
        settings = self._settings
        labels, ranges = ("",) * max(self._outputs, 2), ((0.0, 1.0),) * network.units
        card = ClassifierCard(
            features=self._features,
            labels=labels,
            ranges=ranges,
            hardware=settings.hardware,
            precision=settings.precision,
        )
        return ClassifierModel(network, card)

    def _calibrate(self, here: str) -> CostState:
        times = [0.0, 0.0]
        if self._timed:
            times = side_by_side([self._stopwatch.features_timer(), self._stopwatch.network_timer(self._yardstick)])
        fitted = set(self.objectives) - {"connections", "hidden", "network_ns" if self._timed else ""}
        models: dict[str, tuple[float, list[float]]] = {}
        if fitted:
            networks = cost_model.spread_of_networks(self._features, self._outputs, cost_model.FITTED_NETWORKS, 0)
            measured = self._on_target([self._uncalibrated(network) for network in networks])
            for objective in sorted(fitted):
                alone = [
                    getattr(one, objective if objective == "network_ns" else f"network_{objective}") for one in measured
                ]
                require(
                    all(alone),
                    f"target {self._settings.target} does not report {objective}; see its counter and size command",
                )
                shared = statistics.median(
                    getattr(one, objective) - part for one, part in zip(measured, alone, strict=True)
                )
                models[objective] = float(shared), cost_model.fit(networks, alone, self._settings.hardware)
        return CostState(here, times[0], times[1], models)

    def _on_target(self, models: Sequence[ClassifierModel]) -> list[Measurement]:
        assert self._board is not None
        return on_target(models, self._settings.target, self._board, self._spread)

    def estimate(self, network: Network) -> tuple[float, ...]:
        """The objectives of a candidate. Any thread may ask."""
        return tuple(self._estimate(network, objective) for objective in self.objectives)

    def _estimate(self, network: Network, objective: Objective) -> float:
        if objective in self.state.models:
            shared, coefficients = self.state.models[objective]
            return float(np.rint(shared + cost_model.terms(network, self._settings.hardware) @ coefficients))
        return self._time(network) if objective == "network_ns" else float(getattr(network, objective))

    def _time(self, network: Network) -> float:
        layout = stand_in(network, self._settings.hardware)
        shape = hash((layout.lengths.tobytes(), layout.offsets.tobytes()))
        if shape not in self._times:
            self._times[shape] = tied(self.time_network(network))
        return self._times[shape]

    def time_network(self, network: Network) -> float:
        """The clock speed moves with load and heat, so a fixed network is timed between the bursts, as a yardstick.

        Selection keeps the luckiest of thousands of timings, and one that is too low then bars every true gain. So
        each burst is held against the quicker of its two neighbours, and the median counts.
        """
        tables = stand_in(network, self._settings.hardware, self._settings.precision)
        candidate, yardstick = map(self._stopwatch.network_timer, (tables, self._yardstick))
        before, ratios = yardstick(1), []
        for _ in range(BURSTS):
            own, after = candidate(1), yardstick(1)
            ratios.append(own / min(before, after))
            before = after
        return statistics.median(ratios) * self.state.yardstick_ns

    def with_estimates(self, member: Member) -> Member:
        """Times for the front of a search that is still running."""
        if not self._timed:
            return member
        network_ns = member.costs[self.objectives.index("network_ns")]
        return msgspec.structs.replace(
            member, network_ns=network_ns, latency_ns=round(network_ns + self.state.features_ns, 1)
        )

    def measure(self, models: Sequence[ClassifierModel]) -> list[Figures]:
        figures = [Figures()] * len(models)
        if self._board:
            figures = list(self._on_target(models))
        if self._on_host:
            times = host_figures(models)[1]
            figures = [
                msgspec.structs.replace(one, network_ns=time.network_ns, latency_ns=time.latency_ns)
                for one, time in zip(figures, times, strict=True)
            ]
        return figures
