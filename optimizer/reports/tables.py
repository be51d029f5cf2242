"""A run's front as rows, for JSON, CSV, the terminal and the report."""

import csv
import io
from collections.abc import Callable
from typing import Any

from sparsight.runtime.models.archive import Figures, Member, Run
from sparsight.runtime.units import show_bytes, show_time

FIELDS = ("id", "connections", "hidden", *Figures.__struct_fields__, "error_test", "error_ext", "generation")
_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "id": ("id", str),
    "connections": ("connections", str),
    "hidden": ("hidden", str),
    "latency_ns": ("latency", show_time),
    "network_ns": ("network alone", show_time),
    "instructions": ("instructions", "{:,}".format),
    "cycles": ("cycles", "{:,}".format),
    "flash_bytes": ("flash", show_bytes),
    "ram_bytes": ("RAM", show_bytes),
    "error_test": ("error, D_test", "{:.2%}".format),
    "error_ext": ("error, D_ext", "{:.2%}".format),
}


def member_row(member: Member) -> dict[str, Any]:
    return {name: getattr(member, name) for name in FIELDS}


def front_csv(run: Run) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, FIELDS)
    writer.writeheader()
    writer.writerows(map(member_row, run.front))
    return text.getvalue()


def readable_rows(run: Run, members: list[Member]) -> list[dict[str, str]]:
    """With units, and without the columns that no member has."""
    known = {
        name: column
        for name, column in _COLUMNS.items()
        if any(getattr(member, name) is not None for member in members) and (name != "hidden" or _has_units(run))
    }
    return [
        {
            title.replace("error", error_name(run)): "" if (value := getattr(member, name)) is None else show(value)
            for name, (title, show) in known.items()
        }
        for member in members
    ]


def _has_units(run: Run) -> bool:
    return "hidden" in run.info.objectives or any(member.hidden for member in run.everyone)


def minor_columns(run: Run) -> set[str]:
    """All but a member's id, its first cost and its errors."""
    cost = run.info.objectives[0].replace("network_ns", "latency_ns")
    return {title for name, (title, _) in _COLUMNS.items() if name not in ("id", cost, "error_test", "error_ext")}


def error_name(run: Run) -> str:
    return {"detectors": "miss rate", "convolution": "1 - AP"}.get(run.info.kind, "error")


def error_note(run: Run) -> str:
    _, _, test, ext = run.info.samples
    unit = "objects" if run.models[0].scans_frames else "samples"
    return f"Members were chosen on D_test ({test} {unit}), so expect the {error_name(run)} on D_ext ({ext} {unit})."


def cost_note(run: Run) -> str:
    """What the run's costs were measured on."""
    info, model = run.info, run.models[0]
    size = "x".join(map(str, model.usual_size))
    what = f"a frame of {size}"
    if not model.scans_frames:
        what = (
            f"one region of {size}, features included, in {model.card.precision} with the {model.card.hardware} layout"
        )
    how = f"timed through {'C' if info.timed_with == 'c' else 'numba'}"
    return f"Costs are for {what}, {how if info.target == 'host' else f'measured on {info.target}'}."
