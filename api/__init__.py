"""Sparsight turns labelled images into the fastest detector that a small device can run.

Names are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsight.estimator import SparseClassifier as SparseClassifier
    from sparsight.export.bundle import export_model as export_model
    from sparsight.inference import Classifier as Classifier
    from sparsight.inference import Detector as Detector
    from sparsight.inference import Identifier as Identifier
    from sparsight.optimizer.data.crops import Crops as Crops
    from sparsight.runtime.detections import Detections as Detections
    from sparsight.runtime.errors import SparsightError as SparsightError
    from sparsight.runtime.models.archive import Run as Run
    from sparsight.runtime.models.loading import load_model as load_model
    from sparsight.runtime.tracking.counter import Counter as Counter
    from sparsight.runtime.tracking.tracker import Tracker as Tracker
    from sparsight.training import train_detector as train_detector
    from sparsight.workflow import evaluate as evaluate
    from sparsight.workflow import grow as grow
    from sparsight.workflow import measure as measure
    from sparsight.workflow import optimize as optimize
    from sparsight.workflow import select as select
    from sparsight.workflow import study as study

_HOMES = {
    "Classifier": "inference",
    "Counter": "runtime.tracking.counter",
    "Crops": "optimizer.data.crops",
    "Detections": "runtime.detections",
    "Detector": "inference",
    "Run": "runtime.models.archive",
    "SparseClassifier": "estimator",
    "SparsightError": "runtime.errors",
    "Tracker": "runtime.tracking.tracker",
    "evaluate": "workflow",
    "export_model": "export.bundle",
    "grow": "workflow",
    "Identifier": "inference",
    "load_model": "runtime.models.loading",
    "measure": "workflow",
    "optimize": "workflow",
    "select": "workflow",
    "study": "workflow",
    "train_detector": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("sparsight")
    if name not in _HOMES:
        raise AttributeError(f"module 'sparsight' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sparsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
