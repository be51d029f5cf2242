"""Classifiers and detectors on the back end of the user's choice."""

import functools
from typing import Any, Self, cast, get_args

from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.backends.base import MAX_THREADS, BackendName
from sparsight.runtime.detections import Boxes, Detections, checked_boxes
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike
from sparsight.runtime.media.images import to_grey
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.families import backend_of
from sparsight.runtime.models.loading import BUNDLED, MODEL_SUFFIX, as_model
from sparsight.runtime.windows.alignment import CUTTER, aligned
from sparsight.runtime.windows.regions import RegionClassifier


def _backend(model: Model, name: BackendName) -> Any:
    require(name in get_args(BackendName), f"unknown back end {name!r}; choose from {', '.join(get_args(BackendName))}")
    return backend_of(model, name)


class Detector(BaseDetector):
    """Finds objects in whole images; slowly, if the model is a classifier. Threads may share one."""

    def __init__(
        self, model: Model | PathLike, backend: BackendName = "numba", threads: int = 1, *, timed: bool = False
    ) -> None:
        """With `timed`, detections carry the share of the time that each step took."""
        require(1 <= threads <= MAX_THREADS, f"threads must be from 1 to {MAX_THREADS}, but is {threads}")
        model = as_model(model)
        super().__init__(model, _backend(model, backend).scanner(model, threads), timed)
        self.backend = backend

    @classmethod
    def load(cls, model: Model | PathLike, backend: BackendName = "numba", threads: int = 1) -> Self:
        """`model` is a path, or a bundled name such as face or car."""
        return cls(model, backend, threads)


class Classifier(RegionClassifier):
    """Labels crops, or regions of an image."""

    def __init__(self, model: Model | PathLike, backend: BackendName = "numba") -> None:
        model = as_model(model)
        require(not model.scans_frames, "this model is a detector; use Detector, whose `score` judges regions")
        super().__init__(cast(Any, model), _backend(model, backend).scorer(model))

    @classmethod
    def load(cls, model: Model | PathLike, backend: BackendName = "numba") -> Self:
        return cls(model, backend)


class Identifier(Classifier):
    """Names the faces that a detector found, with a model from `grow`."""

    UNKNOWN = "unknown"

    def __init__(self, model: Model | PathLike, backend: BackendName = "numba") -> None:
        super().__init__(model, backend)
        require(
            self.model.card.confidence is not None, "this model was not made to name people; `sparsight grow` makes one"
        )
        self._backend = backend

    @functools.cached_property
    def _cutter(self) -> Detector:
        return Detector(BUNDLED / f"{CUTTER}{MODEL_SUFFIX}", self._backend)

    def faces(self, image: NDArray[Any], found: Detections | ArrayLike) -> Boxes:
        """The regions that `names` reads.

        The face cascade's own boxes, and your own crops in whole pixels, stay as they are. Other detectors' boxes are
        cut again, as the faces that the model was grown on were.
        """
        detected = isinstance(found, Detections)
        boxes = checked_boxes(found.xywh if isinstance(found, Detections) else found)
        foreign = (boxes % 1).any(axis=1) | (detected & (boxes[:, 3] > 1.1 * boxes[:, 2]))  # the cascade gives squares
        if foreign.any():
            boxes[foreign] = aligned(image, boxes[foreign], self._cutter)
        return boxes

    def names(self, image: NDArray[Any], found: Detections | ArrayLike, confidence: float | None = None) -> list[str]:
        """A name for each box, or "unknown" below the confidence, which by default is the model's calibrated one."""
        least = self.model.card.confidence or 0 if confidence is None else confidence
        grey = to_grey(image)
        labels, scores = self.model.decide(self.logits(grey, self.faces(grey, found)))
        return [
            self.model.card.labels[label] if score >= least else self.UNKNOWN
            for label, score in zip(labels, scores, strict=True)
        ]
