"""Classifiers and detectors on the back end of the user's choice."""

import functools
from typing import Any, Self, get_args

from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.backends.base import Backend, BackendName
from sparsight.runtime.backends.compiled import NumbaBackend
from sparsight.runtime.backends.scanners import NumbaScanner, Scanner
from sparsight.runtime.detections import Detections
from sparsight.runtime.detector import BaseClassifier, BaseDetector
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import PathLike
from sparsight.runtime.models.loading import AnyModel, load_model
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import MAX_THREADS


def _check_backend(name: str) -> None:
    require(name in get_args(BackendName), f"unknown back end {name!r}; choose from {', '.join(get_args(BackendName))}")


def _library(model: AnyModel) -> Any:
    from sparsight.export.c.generate import generate_c
    from sparsight.export.verify import load_c

    return load_c(generate_c(model, "model"), "model")


def _backend(model: Model, name: BackendName) -> Backend:
    if name == "c":
        from sparsight.runtime.backends.library import LibraryBackend

        return LibraryBackend(model, _library(model))
    if name == "onnx":
        from sparsight.export.onnx.generate import generate_onnx
        from sparsight.runtime.backends.onnx_graph import OnnxBackend

        return OnnxBackend(generate_onnx(model))
    return NumbaBackend(model)


def _scanner(model: DetectorModel, name: BackendName, threads: int, timed: bool) -> Scanner:
    if name == "c":
        from sparsight.runtime.backends.library import LibraryScanner

        @functools.cache
        def built(side: int, min_size: int) -> Any:
            return _library(model.with_card(frame=(side, side), min_size=min_size))

        # A few sizes serve all frames, so that a folder of photographs compiles once or twice.
        return LibraryScanner(
            model,
            lambda side, size: built(max(2048, 1 << (side - 1).bit_length()), min(size, model.card.min_size)),
            threads,
        )
    if name == "onnx":
        from sparsight.export.onnx.detector import detector_onnx
        from sparsight.runtime.backends.onnx_graph import OnnxScanner

        return OnnxScanner(model, detector_onnx(model), threads)
    return NumbaScanner(model, threads, timed=timed)


class Classifier(BaseClassifier):
    """Labels crops, or regions of an image."""

    def __init__(self, model: AnyModel, backend: BackendName = "numba") -> None:
        _check_backend(backend)
        if not isinstance(model, Model):
            raise SparsightError("this model is a detector; use Detector, whose `score` judges regions")
        super().__init__(model, _backend(model, backend))

    @classmethod
    def load(cls, model: PathLike, backend: BackendName = "numba") -> Self:
        return cls(load_model(model), backend)


class Detector(BaseDetector):
    """Finds objects in whole images, with a cascade or, slowly, with a classifier. Threads may share one."""

    def __init__(
        self, model: AnyModel, backend: BackendName = "numba", threads: int = 1, *, timed: bool = False
    ) -> None:
        """With `timed`, detections carry each stage's share of the time."""
        _check_backend(backend)
        require(1 <= threads <= MAX_THREADS, f"threads must be from 1 to {MAX_THREADS}, but is {threads}")
        self.backend = backend
        super().__init__(
            model, _backend(model, backend) if isinstance(model, Model) else _scanner(model, backend, threads, timed)
        )

    @classmethod
    def load(cls, model: PathLike, backend: BackendName = "numba", threads: int = 1) -> Self:
        """`model` is a path, or a bundled name: face, face-tiny or car."""
        return cls(load_model(model), backend, threads)


class Identifier(Classifier):
    """Names the faces that a detector found, with a model from `grow`."""

    UNKNOWN = "unknown"

    def __init__(self, model: AnyModel, backend: BackendName = "numba") -> None:
        super().__init__(model, backend)
        require(
            self.model.card.confidence is not None, "this model was not made to name people; `sparsight grow` makes one"
        )

    def names(self, image: NDArray[Any], found: Detections | ArrayLike, confidence: float | None = None) -> list[str]:
        """A name for each box, or "unknown" below the confidence, which by default is the model's calibrated one."""
        least = self.model.card.confidence or 0 if confidence is None else confidence
        labels, scores = self.model.decide(self.logits(image, found.xywh if isinstance(found, Detections) else found))
        return [
            self.model.card.labels[label] if score >= least else self.UNKNOWN
            for label, score in zip(labels, scores, strict=True)
        ]
