"""What the demo measures, over a window of fixed length."""

import dataclasses
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from sparsight.camera_demo.channels import Sighting
from sparsight.runtime.media.pictures import Picture

WINDOW = 120  # frames behind the overlay's figures
SUMMARY_WINDOW = 10_000


class Part(NamedTuple):
    seconds: float
    regions: float = 0  # that it judged


@dataclasses.dataclass(frozen=True)
class FrameTiming:
    parts: dict[str, Part]
    detection: float
    age: float  # from capture to the end of drawing
    finished: float

    @classmethod
    def of(cls, picture: Picture, sightings: list[Sighting], drawing: float) -> "FrameTiming":
        parts = {"capture": Part(picture.capture_seconds)}
        for label, found, _, seconds in sightings:
            prefix = f"{label} " if len(sightings) > 1 else ""
            if found.shares:
                parts[f"{prefix}features"] = Part(seconds * found.shares[-1])
                for number, (share, regions) in enumerate(zip(found.shares, found.judged, strict=False), start=1):
                    parts[f"{prefix}stage {number}"] = Part(seconds * share, regions)
            else:  # this back end cannot see inside a scan
                parts[f"{prefix}detection"] = Part(seconds, sum(found.judged[:1]))
        parts["drawing"] = Part(drawing)
        now = time.perf_counter()
        return cls(parts, sum(sighting.seconds for sighting in sightings), now - picture.captured, now)


class Timings:
    def __init__(self) -> None:
        self.recent: deque[FrameTiming] = deque(maxlen=WINDOW)
        self._history: deque[tuple[float, float, float]] = deque(maxlen=SUMMARY_WINDOW)
        self.frames = self.dropped = 0
        self.first = 0.0

    def add(self, timing: FrameTiming) -> None:
        self.recent.append(timing)
        self._history.append((timing.detection, timing.parts["drawing"].seconds, timing.age))
        self.first = self.first or timing.finished
        self.frames += 1

    @property
    def rate(self) -> float:
        return (len(self.recent) - 1) / max(self.recent[-1].finished - self.recent[0].finished, 1e-9)

    def mean_parts(self) -> dict[str, Part]:
        totals: dict[str, list[float]] = {}
        for timing in self.recent:
            for name, part in timing.parts.items():
                total = totals.setdefault(name, [0.0, 0.0])
                total[0], total[1] = total[0] + part.seconds, total[1] + part.regions
        return {
            name: Part(seconds / len(self.recent), regions / len(self.recent))
            for name, (seconds, regions) in totals.items()
        }

    def summary(self) -> dict[str, Any]:
        """Times cover the last SUMMARY_WINDOW frames."""
        if not self.frames:
            return {"frames": 0, "dropped": self.dropped}
        median, tail = np.percentile(1e3 * np.array(self._history), [50, 99], axis=0).round(3).tolist()
        rate = (self.frames - 1) / max(self.recent[-1].finished - self.first, 1e-9)
        figures = {
            "detection_ms": median[0],
            "detection_p99_ms": tail[0],
            "drawing_ms": median[1],
            "age_ms": median[2],
            "age_p99_ms": tail[2],
        }
        return {"frames": self.frames, "dropped": self.dropped, "fps": round(rate, 1), **figures}
