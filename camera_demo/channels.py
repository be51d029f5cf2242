"""A channel is one model in the demo, or one run whose front the demo moves along."""

import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sparsight.runtime.detections import Detections
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.choosing import Budget, choose
from sparsight.runtime.tracking.counter import Corners, Counter
from sparsight.runtime.tracking.shapes import LINE_CORNERS
from sparsight.runtime.tracking.tracker import Tracker
from sparsight.runtime.vectors.subset import U8

Namer = Callable[[U8, Detections], list[str]]
Totals = dict[str, dict[str, int]]  # for each line or zone, by the kind of event

SETTLING_FRAMES = 9  # between changes of member, so that one slow frame moves nothing
HEADROOM = 0.9  # a dearer member is taken only if it should fit with this much to spare


class Sighting(NamedTuple):
    label: str  # the channel's
    found: Detections
    names: list[str]  # for each box: its class, or who it is
    seconds: float
    member: int | None = None  # its id, in a run
    unchanged: bool = False  # so the frame was not scanned
    totals: Totals | None = None


def _staircase(run: Run) -> list[Member]:
    """Each member costs more than the one before, and has less error on the set that ranked them."""
    steps: list[Member] = []
    for member in sorted(run.front, key=lambda one: (run.costs(one)[0], one.error_test)):
        if not steps or member.error_test < steps[-1].error_test:
            steps.append(member)
    return steps


def _counter(tracker: Tracker, name: str, corners: Corners) -> Counter:
    is_line = len(corners) == LINE_CORNERS
    return Counter(tracker, lines={name: corners}) if is_line else Counter(tracker, zones={name: corners})


class Channel:
    """Controls set `position` and `threshold` from any thread. Only the thread that looks reads them."""

    def __init__(
        self,
        source: Model | Run,
        build: Callable[[Model], BaseDetector],
        *,
        tracking: bool,
        every: int = 1,
        skip_unchanged: bool = True,
        threshold: float | None = None,
        budget_seconds: float | None = None,
        namer: Namer | None = None,
        **scan: Any,
    ) -> None:
        self._build, self._scan, self._namer = build, scan, namer
        self.tracking, self.threshold, self.budget_seconds = tracking, threshold, budget_seconds
        self.front: list[Member] = []
        self.costs: list[float] = []  # of each member, in the run's own measure
        self.position = 0
        if isinstance(source, Run):
            self.front = _staircase(source)
            self.costs = [max(source.costs(member)[0], 1) for member in self.front]
            self.position = self.front.index(choose(source, Budget(), self.front))
        self._models = [source.model(member) for member in self.front] if isinstance(source, Run) else [source]
        self._detectors = {self.position: build(self._models[self.position])}
        self._warm: set[int] = set()
        self._counting_warm = False
        self._active = self.position
        self._recent: deque[float] = deque(maxlen=SETTLING_FRAMES)
        self._tracker_options = {"every": every, "skip_unchanged": skip_unchanged, **scan}
        self._tracker = Tracker(self._detectors[self.position], **self._tracker_options) if tracking else None
        self._counters: dict[str, tuple[Corners, Counter]] = {}
        self._detectors[self.position].class_thresholds(threshold)  # refuses one out of range

    @property
    def classes(self) -> tuple[str, ...]:
        return self._models[self.position].classes

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self._models[self.position].thresholds if self.threshold is None else (self.threshold,)

    @property
    def front_places(self) -> list[tuple[float, float]]:
        """Where to plot each member: shares across and down, on logarithmic axes."""

        def shares(values: list[float]) -> list[float]:
            return [math.log(value / values[0]) / (math.log(values[-1] / values[0]) or 1) for value in values]

        return list(zip(shares(self.costs), shares([one.error_test + 0.002 for one in self.front]), strict=True))

    def move_to(self, position: int) -> None:
        """The user's choice ends any budget."""
        self.position, self.budget_seconds = min(max(position, 0), len(self._models) - 1), None

    def is_ready(self, shapes: Mapping[str, Corners]) -> bool:
        return self.position in self._warm and (self._counting_warm or not shapes)

    def get_ready(self, image: U8, shapes: Mapping[str, Corners]) -> None:
        """Runs all that a frame will, since compiling is no part of a frame's latency."""
        position = self.position
        if position not in self._detectors:
            self._detectors[position] = self._build(self._models[position])
        detector = self._detectors[position]
        if self.tracking:
            rehearsal = Tracker(detector, **self._tracker_options)
            counters = [_counter(rehearsal, *shape) for shape in shapes.items()]
            found = rehearsal.update(image)
            for counter in counters:
                counter.update()
            if self._tracker_options["every"] > 1:
                detector.refine(image, [[0, 0, 32, 32]])
        else:
            found = detector.detect(image, self.threshold, **self._scan)
        if self._namer:
            self._namer(image, Detections(found.xywh[:1], found.score[:1]))
        self._warm.add(position)
        self._counting_warm |= bool(shapes)

    def look(self, image: U8, shown: float | None = None, shapes: Mapping[str, Corners] | None = None) -> Sighting:
        """At the next frame, whose time is `shown`."""
        detector, tracker = self._take_up_position(), self._tracker
        if tracker is None:
            sighting = self.look_again(image)
        else:
            tracker.detector, tracker.threshold = detector, self.threshold
            self._keep_counters(tracker, shapes or {})
            start = time.perf_counter()
            found = tracker.update(image, shown)
            seconds = time.perf_counter() - start
            for _, counter in self._counters.values():
                counter.update()
            sighting = self._sighting(image, found, seconds)._replace(unchanged=tracker.unchanged)
        if (budget := self.budget_seconds) and self.front and (tracker is None or tracker.scanned):
            self._hold_budget(sighting.seconds, budget)
        return sighting

    def look_again(self, image: U8) -> Sighting:
        """At a frame that is held, with the controls as they are now. Tracks and counts stay as they were."""
        detector, start = self._take_up_position(), time.perf_counter()
        found = detector.detect(image, self.threshold, **self._scan)
        return self._sighting(image, found, time.perf_counter() - start)

    def _take_up_position(self) -> BaseDetector:
        position = self.position
        if position != self._active and position in self._warm:
            self._active = position
            self._recent.clear()
        return self._detectors[self._active]

    def _keep_counters(self, tracker: Tracker, shapes: Mapping[str, Corners]) -> None:
        """One for each shape, so that drawing another leaves its counts alone."""
        kept = {name: entry for name, entry in self._counters.items() if shapes.get(name) is entry[0]}
        self._counters = {
            name: kept.get(name) or (corners, _counter(tracker, name, corners)) for name, corners in shapes.items()
        }

    def _sighting(self, image: U8, found: Detections, seconds: float) -> Sighting:
        detector = self._detectors[self._active]
        names = self._namer(image, found) if self._namer else [detector.classes[index] for index in found.class_id]
        totals = {name: counter.totals()[name] for name, (_, counter) in self._counters.items()}
        member = self.front[self._active].id if self.front else None
        return Sighting(detector.label, found, names, seconds, member, totals=totals)

    def _hold_budget(self, seconds: float, budget: float) -> None:
        """The front's times, scaled by what this member takes here and now, predict the others'."""
        self._recent.append(seconds)
        if len(self._recent) == SETTLING_FRAMES:
            times = [member.latency_ns or cost for member, cost in zip(self.front, self.costs, strict=True)]
            scale = statistics.median(self._recent) / times[self._active]
            fitting = (
                index
                for index, expected in enumerate(times)
                if expected * scale <= budget * (HEADROOM if index > self._active else 1)
            )
            self.position = max(fitting, default=0)
            self._recent.clear()
