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


def readable_rows(members: list[Member]) -> list[dict[str, str]]:
    """With units, and without the columns that no member has."""
    known = {
        name: column
        for name, column in _COLUMNS.items()
        if any(getattr(member, name) is not None for member in members)
    }
    return [
        {
            title: "" if (value := getattr(member, name)) is None else show(value)
            for name, (title, show) in known.items()
        }
        for member in members
    ]


def cost_note(run: Run) -> str:
    """What the run's costs were measured on."""
    info = run.info
    detector = info.members[0].detector
    if detector:
        what = f"a frame of {detector.frame[0]}x{detector.frame[1]}"
    else:
        assert info.card is not None
        side = info.card.features.window
        what = (
            f"one region of {side}x{side}, features included, in "
            f"{info.card.precision} with the {info.card.hardware} layout"
        )
    how = (
        f"timed through {'C' if info.timed_with == 'c' else 'numba'}"
        if info.target == "host"
        else f"measured on {info.target}"
    )
    return f"Costs are for {what}, {how}."
