"""Tracking and counting as C99, for the boxes of any exported detector."""

from importlib import metadata

from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import templates
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.models.base import Model
from sparsight.runtime.tracking import crossings, lives, shapes, stillness, tables
from sparsight.runtime.tracking.tracker import MAX_ELAPSED_MS, RESCAN_MS, integer_thresholds


def tracker_files(model: Model, name: str) -> dict[str, str]:
    """A header and a source file. They need only `{name}_box_values` from the detector's own C."""
    unit = Unit()
    for kernel in lives.track_frame, shapes.measure_edges, crossings.count_frame, stillness.frame_changed:
        unit.add(kernel)
    context = {
        "name": name,
        "NAME": name.upper(),
        "version": metadata.version("sparsight"),
        "digest": model.digest,
        "kernels": unit.source(),
        "thresholds": integer_thresholds(model.thresholds).tolist(),
        "max_side": MAX_FRAME_SIDE,
        "max_elapsed": MAX_ELAPSED_MS,
        "rescan_ms": RESCAN_MS,
    }
    sizes = {module.__name__.rpartition(".")[2]: module for module in (crossings, lives, shapes, stillness, tables)}
    return {
        f"{name}_tracker.{suffix}": templates().get_template(f"tracker.{suffix}.jinja").render(context | sizes)
        for suffix in "hc"
    }
