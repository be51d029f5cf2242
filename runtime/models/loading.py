"""Opening a model by its path, or by a bundled name."""

from importlib import resources
from pathlib import Path

from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike
from sparsight.runtime.models import store
from sparsight.runtime.models.base import Model, StoredCard
from sparsight.runtime.models.families import restored

MODEL_SUFFIX = ".sparsight"
BUNDLED = Path(str(resources.files("sparsight.runtime.models") / "bundled"))


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob(f"*{MODEL_SUFFIX}"))


def load_model(name: PathLike) -> Model:
    """A file of that name goes before a bundled model."""
    path = Path(name)
    if not path.is_file() and str(name) in bundled_names():
        path = BUNDLED / f"{name}{MODEL_SUFFIX}"
    require(not path.is_dir(), f"{path} is a folder, not a model; `sparsight select` picks a model from a run")
    require(path.exists(), f"there is no model file {path}; the bundled models are {', '.join(bundled_names())}")
    card, parts = store.read(path, "model", StoredCard, ("classifier", "detector"))
    with store.checking(path, "model"):
        return restored(card, parts)


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)
