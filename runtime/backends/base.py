"""What every family offers on every back end."""

from typing import Any, Literal, NamedTuple, Protocol

from sparsight.runtime.detections import Boxes, Detections
from sparsight.runtime.frames import Frame

BackendName = Literal["numba", "c", "onnx"]
MAX_THREADS = 256


class Query(NamedTuple):
    """What a scan seeks. It has been checked, and None means the model's default."""

    thresholds: tuple[float, ...]  # the least score, for each class
    min_size: int | None = None  # heights of objects, in the frame's pixels
    max_size: int | None = None
    band: tuple[int, int] | None = None  # objects touch these rows of the frame
    timed: bool = False  # fill `Detections.steps`, if the back end can


class Scanner(Protocol):
    """Threads may share one. Frames are never empty, and have one of the model's `formats`."""

    def detect(self, frame: Frame, query: Query) -> Detections:
        """Best first."""
        ...

    def refine(self, frame: Frame, boxes: Boxes) -> Detections:
        """For each box, the best object near it, or a score of 0. There is a box, and each reaches into the frame."""
        ...


class Backend(Protocol):
    """A module that runs one family in one way."""

    def scanner(self, model: Any, threads: int) -> Scanner: ...
