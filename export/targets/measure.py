"""Building a model for a target, running it there, and reading what it cost."""

import re

import msgspec

from sparsight.export.c import text
from sparsight.export.c.generate import generate_c
from sparsight.export.probes import photograph, synthetic_picture
from sparsight.export.targets.boards import Board
from sparsight.export.targets.machines import harness_files
from sparsight.export.toolchain import build_folder
from sparsight.runtime.backends.scanners import NumbaScanner
from sparsight.runtime.errors import require
from sparsight.runtime.models.archive import Figures
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import Limits

NOPS = 1000
BURSTS = {"ns": 20, "cycles": 5, "instructions": 1}
REGION_REPEATS = 100  # a region is too quick for a clock of nanoseconds


class Measurement(Figures, frozen=True, kw_only=True):
    matches_host: bool
    size: tuple[int, int]  # width and height of the region or frame that was timed
    stack_bytes: int
    network_instructions: int | None = None
    network_cycles: int | None = None
    network_flash_bytes: int | None = None


def _workload(model: AnyModel, picture: U8, board: Board, repeats: int) -> str:
    macros: dict[str, object] = {
        "BURSTS": BURSTS[board.counter] * (10 if repeats > 1 else 1),
        "REPEATS": repeats,
        "COUNTS_INSTRUCTIONS": int(board.counter == "instructions"),
        "WORKLOAD_WIDTH": picture.shape[1],
        "WORKLOAD_HEIGHT": picture.shape[0],
    }
    tables = [text.table("workload_pixels", picture)]
    if isinstance(model, Model):
        zero, integer = model.card.features.zero, model.card.precision == "int8"
        macros["WORKLOAD_INPUT(feature)"] = "(feature)" if integer else f"((float)((feature) - {zero}) / 64)"
    else:
        boxes = NumbaScanner(model).scan(picture, Limits(model.card.min_size)).boxes
        macros["WORKLOAD_BOXES"] = len(boxes)
        tables.append(text.table("workload_boxes", boxes))
    return "\n".join([*(f"#define {name} {value}" for name, value in macros.items()), *tables, ""])


def run_harness(
    files: dict[str, str], board: Board, entries: dict[str, str], repeats: int = 1
) -> dict[str, float | None]:
    """For each key of `entries`: one call's cost in the counter's units, and the flash of that entry point."""
    with build_folder(harness_files() | files) as folder:
        output = board.run_harness(folder)
        readings = {key: int(value) for key, value in re.findall(r"sparsight (\w+) (\d+)", output)}
        expected = ["stack", "nothing", *["nops"] * (board.counter == "instructions"), *entries, "failures"]
        missing = [key for key in expected if key not in readings]
        require(not missing, f"the target did not report {', '.join(missing)}. It printed: {output.strip()[-500:]!r}")
        sizes = board.flash_bytes(folder, list(entries.values()))
    found: dict[str, float | None] = {f"{key} flash": size for key, size in zip(entries, sizes, strict=True)}
    for key in entries:
        ticks = readings[key] - readings["nothing"]
        if board.counter == "instructions":  # the ticks of 1000 NOPs give the scale
            ticks = round(ticks * NOPS / max(readings["nops"] - readings["nothing"], 1))
        # An empty call overlaps with real work on a fast core, so its time is not subtracted.
        found[key] = (round(readings[key] / repeats, 1) if board.counter == "ns" else ticks) or None
    return found | {"stack": readings["stack"], "failures": readings["failures"]}


def measure(model: AnyModel, board: Board, picture: U8 | None = None) -> Measurement:
    """Flash is the code and tables of the main entry point. RAM is its scratch and stack, without the frame.

    A classifier is timed on `picture` as one region. A detector is built for it, and timed on it as one frame.
    """
    if isinstance(model, Model):
        picture = synthetic_picture(*[model.card.features.window] * 2) if picture is None else picture
        entries, repeats = (
            {"whole": "model_score", "network": "model_network"},
            REGION_REPEATS if board.counter == "ns" else 1,
        )
    else:
        picture = photograph(model.card.frame) if picture is None else picture
        model, entries, repeats = model.with_card(frame=picture.shape[::-1]), {"whole": "model_detect"}, 1
    sources = generate_c(model, "model")
    found = run_harness(
        sources.files | {"workload.h": _workload(model, picture, board, repeats)}, board, entries, repeats
    )
    figures = {
        "latency_ns" if board.counter == "ns" else board.counter: found["whole"],
        f"network_{board.counter}": found.get("network"),
        "flash_bytes": found["whole flash"],
        "network_flash_bytes": found.get("network flash"),
        "stack_bytes": found["stack"],
        "ram_bytes": sources.scratch_bytes + (found["stack"] or 0),
    }
    return msgspec.convert(figures | {"matches_host": found["failures"] == 0, "size": picture.shape[::-1]}, Measurement)
