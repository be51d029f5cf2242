"""A channel is one model in the demo, or one run whose front the demo moves along."""

import statistics
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from sparsight.runtime.detections import Detections
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.models.archive import Run
from sparsight.runtime.models.choosing import Budget, choose
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.tracking.tracker import Tracker
from sparsight.runtime.vectors.subset import U8

Namer = Callable[[U8, Detections], list[str]]

SETTLING_FRAMES = 9  # between changes of member, so that one slow frame moves nothing
HEADROOM = 0.9  # a dearer member is taken only if it should fit with this much to spare


class Sighting(NamedTuple):
    label: str
    found: Detections
    names: list[str] | None
    seconds: float


class Channel:
    def __init__(
        self,
        source: AnyModel | Run,
        build: Callable[[AnyModel], BaseDetector],
        *,
        tracking: bool,
        every: int = 1,
        threshold: float | None = None,
        budget_seconds: float | None = None,
        namer: Namer | None = None,
        **scan: Any,
    ) -> None:
        self._source, self._build, self._scan, self._namer = source, build, scan, namer
        self.budget_seconds, self.front, self.position = budget_seconds, [], 0
        self.points: list[tuple[float, float]] = []  # each member's cost and expected error
        if isinstance(source, Run):
            self.front = source.front
            self.points = [
                (member.latency_ns or max(source.costs(member)[0], 1), member.error_ext) for member in self.front
            ]
            self.position = self.front.index(choose(source, Budget()))
        self._detectors: dict[int, BaseDetector] = {}
        self._recent: deque[float] = deque(maxlen=SETTLING_FRAMES)
        self.threshold = self.detector.threshold if threshold is None else threshold
        self._tracker = Tracker(self.detector, every=every, **scan) if tracking else None

    @property
    def detector(self) -> BaseDetector:
        position, source = self.position, self._source
        if position not in self._detectors:
            self._detectors[position] = self._build(
                source.model(self.front[position]) if isinstance(source, Run) else source
            )
        return self._detectors[position]

    def move_to(self, position: int) -> None:
        """The user's choice ends any budget."""
        self.position, self.budget_seconds = min(max(position, 0), max(len(self.front) - 1, 0)), None

    def warm_up(self, image: U8) -> None:
        """Compiling is no part of a frame's latency."""
        self.detector.detect(image, self.threshold, **self._scan)
        self.detector.refine(image, [[0, 0, 32, 32]])

    def look(self, image: U8) -> Sighting:
        detector, start = self.detector, time.perf_counter()
        if self._tracker:
            self._tracker.detector, self._tracker.threshold = detector, self.threshold
            found = self._tracker.update(image)
        else:
            found = detector.detect(image, self.threshold, **self._scan)
        seconds = time.perf_counter() - start
        if self.budget_seconds and self.front and found.judged:
            self._hold_budget(seconds, self.budget_seconds)
        return Sighting(detector.label, found, self._namer(image, found) if self._namer else None, seconds)

    def _hold_budget(self, seconds: float, budget: float) -> None:
        """The front's costs, scaled by what this member takes here and now, predict the others'."""
        self._recent.append(seconds)
        if len(self._recent) == SETTLING_FRAMES:
            scale = statistics.median(self._recent) / self.points[self.position][0]
            allowed = [budget * (HEADROOM if index > self.position else 1) for index in range(len(self.points))]
            self.position = max(
                (index for index, (cost, _) in enumerate(self.points) if cost * scale <= allowed[index]), default=0
            )
            self._recent.clear()
