"""What the demo measures, over a window of fixed length."""

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sparsight.camera_demo.channels import Sighting
from sparsight.runtime.media.pictures import Picture

WINDOW = 120  # frames behind the figures that are shown
SUMMARY_WINDOW = 10_000
OWN_PARTS = "capture", "drawing"  # the demo's work, and no part of a frame's latency


class Part(NamedTuple):
    seconds: float
    regions: float = 0  # that it judged


class FrameTiming(NamedTuple):
    parts: dict[str, Part]
    detection: float
    age: float  # from capture to the end of drawing
    finished: float
    unchanged: bool
    members: tuple[int | None, ...]

    @classmethod
    def of(cls, picture: Picture, sightings: list[Sighting], drawing: float | None) -> "FrameTiming":
        parts = {"capture": Part(picture.capture_seconds)}
        labels = [sighting.label for sighting in sightings]
        for number, sighting in enumerate(sightings, start=1):
            prefix = f"{sighting.label} " if len(set(labels)) == len(labels) else f"model {number} "
            # Some back ends cannot see inside a scan.
            for name, share, judged in sighting.found.steps or [("detection", 1, 0)]:
                parts[prefix * (len(sightings) > 1) + name] = Part(sighting.seconds * share, judged)
        if drawing is not None:
            parts["drawing"] = Part(drawing)
        now = time.perf_counter()
        return cls(
            parts,
            sum(sighting.seconds for sighting in sightings),
            now - picture.captured,
            now,
            all(sighting.unchanged for sighting in sightings),
            tuple(sighting.member for sighting in sightings),
        )


class Figures(NamedTuple):
    """Times are of the frames that were looked at, so that a still scene does not flatter them."""

    latencies: list[float]
    median: float
    tail: float  # the 99th percentile
    parts: dict[str, Part]  # means
    rate: float | None
    age: float
    unchanged: float  # the share of frames


def _mean_parts(timings: Sequence[FrameTiming]) -> dict[str, Part]:
    totals: dict[str, Part] = {}
    for timing in timings:
        for name, part in timing.parts.items():
            seconds, regions = totals.get(name, Part(0))
            totals[name] = Part(seconds + part.seconds / len(timings), regions + part.regions / len(timings))
    return totals


class Timings:
    """One thread adds to it, and any may read it."""

    def __init__(self) -> None:
        self.recent: deque[FrameTiming] = deque(maxlen=WINDOW)
        self._looked_at: deque[FrameTiming] = deque(maxlen=WINDOW)
        self._intervals: deque[float] = deque(maxlen=WINDOW)
        self._history: deque[tuple[float, float, float]] = deque(maxlen=SUMMARY_WINDOW)
        self.frames = self.dropped = self.revision = 0
        self._running_frames, self._running_seconds = 0, 0.0

    def add(self, timing: FrameTiming, unbroken: bool, new_frame: bool = True) -> None:
        """`unbroken` means that no pause, outage or compiling came between this frame and the last."""
        if self.recent and timing.members != self.recent[-1].members:
            for window in self.recent, self._looked_at, self._intervals:
                window.clear()
            self.revision += 1
        if unbroken and self.recent:
            self._intervals.append(timing.finished - self.recent[-1].finished)
            self._running_frames += 1
            self._running_seconds += self._intervals[-1]
        self.recent.append(timing)
        if not timing.unchanged:
            self._looked_at.append(timing)
            self._history.append((timing.detection, timing.parts.get("drawing", Part(0)).seconds, timing.age))
        self.frames += new_frame

    def figures(self) -> Figures | None:
        recent, looked_at, intervals = list(self.recent), list(self._looked_at), list(self._intervals)
        if not (recent and looked_at):
            return None
        latencies = [timing.detection for timing in looked_at]
        ordered = sorted(latencies)
        return Figures(
            latencies,
            ordered[len(ordered) // 2],
            ordered[math.ceil(0.99 * len(ordered)) - 1],
            _mean_parts(looked_at),
            len(intervals) / max(sum(intervals), 1e-9) if intervals else None,
            recent[-1].age,
            sum(timing.unchanged for timing in recent) / len(recent),
        )

    def summary(self) -> dict[str, Any]:
        """Times cover the last SUMMARY_WINDOW frames."""
        if not self._history:
            return {"frames": self.frames, "dropped": self.dropped}
        median, tail = np.percentile(1e3 * np.array(self._history), [50, 99], axis=0).round(3).tolist()
        figures = {
            "fps": round(self._running_frames / max(self._running_seconds, 1e-9), 1),
            "detection_ms": median[0],
            "detection_p99_ms": tail[0],
            "drawing_ms": median[1],
            "age_ms": median[2],
            "age_p99_ms": tail[2],
        }
        return {"frames": self.frames, "dropped": self.dropped, **figures}
