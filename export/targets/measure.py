"""Building a model for a target, running it there, and reading what it cost."""

import re
from importlib import resources
from pathlib import Path

import numpy as np

from sparsight.export.c import text
from sparsight.export.c.generate import generate_c, scratch_bytes
from sparsight.export.probes import synthetic_picture
from sparsight.export.targets.boards import Board
from sparsight.export.toolchain import COMPILE_SECONDS, build_folder, run_shell
from sparsight.runtime.archive import Figures
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.kernels.subset import U8
from sparsight.runtime.model import Model

NOPS = 1000
BURSTS_AND_REPEATS = {"ns": (300, 100), "cycles": (20, 1), "instructions": (1, 1)}


class Measurement(Figures, frozen=True, kw_only=True):
    matches_host: bool
    region: tuple[int, int]  # width and height of the region that was timed
    stack_bytes: int
    network_instructions: int | None = None
    network_cycles: int | None = None
    network_flash_bytes: int | None = None


def harness_files() -> dict[str, str]:
    folder = resources.files("sparsight.export.targets") / "harness"
    return {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir() if file.is_file()}


def _workload(model: Model, picture: U8, board: Board) -> str:
    bursts, repeats = BURSTS_AND_REPEATS[board.counter]
    as_input = (
        "(feature)" if model.card.precision == "int8" else f"((float)((feature) - {model.card.features.zero}) / 64)"
    )
    macros = {
        "BURSTS": bursts,
        "REPEATS": repeats,
        "COUNTS_INSTRUCTIONS": int(board.counter == "instructions"),
        "WORKLOAD_WIDTH": picture.shape[1],
        "WORKLOAD_HEIGHT": picture.shape[0],
        "WORKLOAD_INPUT(feature)": as_input,
    }
    return (
        "".join(f"#define {name} {value}\n" for name, value in macros.items())
        + text.table("workload_pixels", picture)
        + "\n"
    )


def _flash(board: Board, folder: Path, entry: str) -> int | None:
    if board.size is None:
        return None
    output = run_shell(board.size, folder, COMPILE_SECONDS, "the size command", BOARD=board.folder, ENTRY=entry)
    sizes = re.search(r"^\s*(\d+)\s+(\d+)\s+\d+\s", output, re.MULTILINE)
    if sizes is None:
        raise SparsightError(f"the size command printed no line of text, data and bss sizes: {output.strip()[-300:]}")
    return int(sizes[1]) + int(sizes[2])


def measure_files(files: dict[str, str], board: Board) -> tuple[dict[str, int], int | None, int | None]:
    """The harness's readings, with times as the counter's units for one call; then flash with and without features."""
    with build_folder({**harness_files(), **files}) as folder:
        run_shell(board.compile, folder, COMPILE_SECONDS, "compiling for the target", BOARD=board.folder)
        output = run_shell(board.run, folder, board.timeout, "running on the target", BOARD=board.folder)
        readings = {key: int(value) for key, value in re.findall(r"sparsight (\w+) (\d+)", output)}
        expected = ["failures", "stack", "nothing", "network", "region", "done"] + ["nops"] * (
            board.counter == "instructions"
        )
        missing = [key for key in expected if key not in readings]
        require(not missing, f"the target did not report {', '.join(missing)}. It printed: {output.strip()[-500:]!r}")
        return readings, _flash(board, folder, "model_score"), _flash(board, folder, "model_network")


def measure(model: Model, board: Board, picture: U8 | None = None) -> Measurement:
    """Flash is the code and tables that `_score` needs. RAM is its scratch and stack. `picture` is the timed region."""
    side = model.card.features.window
    picture = synthetic_picture(side, side) if picture is None else picture
    files = {**generate_c(model, "model"), "workload.h": _workload(model, picture, board)}
    readings, flash, network_flash = measure_files(files, board)
    whole, network = (per_call(readings, key, board) for key in ("region", "network"))
    names = {"ns": ("latency_ns", "network_ns")}.get(board.counter, (board.counter, f"network_{board.counter}"))
    digits = 1 if board.counter == "ns" else None
    counts = {name: round(value, digits) for name, value in zip(names, (whole, network), strict=True) if value > 0}
    return Measurement(
        matches_host=readings["failures"] == 0,
        region=(picture.shape[1], picture.shape[0]),
        flash_bytes=flash,
        network_flash_bytes=network_flash,
        ram_bytes=scratch_bytes(model) + readings["stack"],
        stack_bytes=readings["stack"],
        **counts,  # type: ignore[arg-type]
    )


def per_call(readings: dict[str, int], key: str, board: Board) -> float:
    """An emulator's ticks become instructions by the ticks of 1000 NOPs. A counter that stands still gives 0."""
    if board.counter == "ns":  # an empty call overlaps with real work, so it is not subtracted
        return readings[key] / BURSTS_AND_REPEATS["ns"][1]
    ticks = readings[key] - readings["nothing"]
    if board.counter == "cycles":
        return float(ticks)
    return float(ticks * NOPS / np.maximum(readings["nops"] - readings["nothing"], 1))
