"""One look for every plot, and saving it."""

import io
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from sparsight.runtime.errors import require
from sparsight.runtime.files import write_output

COLOURS = ("#0b7285", "#e8590c", "#5f3dc4", "#2b8a3e", "#c2255c", "#e0a800", "#495057", "#74c0fc", "#a0522d")
MARKERS = "ox^sDv+*"
COST_NAMES = {
    "latency_ns": "time for a frame",
    "network_ns": "time of the network",
    "hidden": "hidden units",
    "flash_bytes": "flash",
}


def new_figure(columns: int = 1, width: float = 5.6, height: float = 4.0) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(width * columns, height), layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for one in axes:
        one.set_prop_cycle(color=COLOURS)
        one.spines[["top", "right"]].set_visible(False)
        one.grid(alpha=0.25)
    return figure, axes


def plain_log(axis: Any, style: str = "{:g}") -> None:
    """A logarithmic axis that is labelled with ordinary numbers."""
    from matplotlib import ticker

    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 6 * low else (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: style.format(value))
    axis.set_minor_formatter(ticker.NullFormatter())


def rendered(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "sparsight", "svg.fonttype": "none"}):
        figure.savefig(
            buffer,
            format=kind,
            dpi=130,
            metadata={"svg": dict.fromkeys(["Date", "Creator", "Type", "Format"]), "pdf": {"CreationDate": None}}.get(
                kind
            ),
        )
    return buffer.getvalue()


def plot_file(figure: Figure, path: Path) -> bytes:
    """In the format that the name asks for."""
    require(
        path.suffix.lower() in (".png", ".svg", ".pdf"),
        f"cannot save the plot as {path}: the name must end in .png, .svg or .pdf",
    )
    return rendered(figure, path.suffix[1:].lower())


def save_figure(figure: Figure, path: Path, *, force: bool = False) -> None:
    write_output(path, plot_file(figure, path), force=force)
