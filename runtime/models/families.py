"""The one list of model families. Their modules are imported on first use, so a command loads only what it runs."""

import pkgutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from sparsight.runtime.backends.base import BackendName
from sparsight.runtime.errors import require
from sparsight.runtime.models.base import Model, StoredCard
from sparsight.runtime.models.store import Part


class Family(NamedTuple):
    model: str  # its subclass of `Model`
    numba: str  # a module that follows `Backend`, in runtime/backends/base.py
    c: str  # one that follows `Program`, in export/backends.py
    onnx: str  # one that follows `Graphs`, in export/backends.py
    tflite: str = ""  # one with `files(model, name)`, if the family can be written in full int8


FAMILIES = {
    "classifier": Family(
        model="runtime.windows.classifier:ClassifierModel",
        numba="runtime.windows.sliding",
        c="export.c.classifier",
        onnx="export.onnx.classifier",
    ),
    "cascade": Family(
        model="runtime.windows.cascade:CascadeModel",
        numba="runtime.windows.scanners",
        c="export.c.cascade",
        onnx="export.onnx.cascade",
    ),
    "convolution": Family(
        model="runtime.convolution.model:ConvolutionModel",
        numba="runtime.convolution.scanner",
        c="export.c.convolution",
        onnx="export.onnx.convolution",
        tflite="export.tflite.convolution",
    ),
}


def backend_of(model: Model, name: BackendName) -> Any:
    return pkgutil.resolve_name(f"sparsight.{getattr(FAMILIES[model.family], name)}:")


def restored(stored: StoredCard, parts: Sequence[Part]) -> Model:
    require(stored.family in FAMILIES, f"its family, {stored.family!r}, is unknown to this version")
    family: type[Model] = pkgutil.resolve_name(f"sparsight.{FAMILIES[stored.family].model}")
    return family.from_parts(msgspec.json.decode(stored.card, type=family.card_type), parts)
