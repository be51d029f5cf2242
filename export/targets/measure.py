"""Building a model for a target, running it there, and reading what it cost."""

import re
from pathlib import Path

import cv2
import msgspec
import numpy as np

from sparsight.export.backends import program_of
from sparsight.export.c import text
from sparsight.export.c.generate import generate_c
from sparsight.export.probes import synthetic_picture
from sparsight.export.targets.boards import Board
from sparsight.export.targets.machines import harness_files
from sparsight.export.toolchain import build_folder
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.media.images import read_image, sample_file, to_colour, to_grey
from sparsight.runtime.models.archive import Figures
from sparsight.runtime.models.base import Model
from sparsight.runtime.vectors.subset import U8

NOPS = 1000
BURSTS = {"ns": 20, "cycles": 5, "instructions": 1}
REGION_REPEATS = 100  # a region is too quick for a clock of nanoseconds


class Measurement(Figures, frozen=True, kw_only=True):
    matches_host: bool
    size: tuple[int, int]  # width and height of the region or frame that was timed
    stack_bytes: int
    compiler: str | None = None  # of a built-in target; counts differ between compilers
    network_instructions: int | None = None
    network_cycles: int | None = None
    network_flash_bytes: int | None = None


def picture_for(model: Model, size: tuple[int, int] | None = None, path: Path | None = None) -> U8:
    """A photograph at this width and height, in colour if the model reads that. By default it is a portrait."""
    width, height = size or model.usual_size
    require(
        0 < width <= MAX_FRAME_SIDE and 0 < height <= MAX_FRAME_SIDE,
        f"a frame has from 1 to {MAX_FRAME_SIDE} pixels a side, but got {width}x{height}",
    )
    image = (to_colour if "bgr" in model.formats else to_grey)(read_image(path or sample_file("astronaut.png")))
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def _workload(model: Model, picture: U8, board: Board, repeats: int) -> str:
    macros: dict[str, object] = {
        "BURSTS": BURSTS[board.counter] * (10 if repeats > 1 else 1),
        "REPEATS": repeats,
        "COUNTS_INSTRUCTIONS": int(board.counter == "instructions"),
        "WORKLOAD_WIDTH": picture.shape[1],
        "WORKLOAD_HEIGHT": picture.shape[0],
        "WORKLOAD_STRIDE": picture[0].size,
        "WORKLOAD_FORMAT": "MODEL_BGR" if picture.ndim == 3 else 1,
    }
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    return "\n".join([*lines, text.table("workload_pixels", picture), program_of(model).workload(model, picture)])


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
    return found | {key: readings.get(key) for key in ("scratch", "stack", "failures")}


def measure(model: Model, board: Board, picture: U8 | None = None) -> Measurement:
    """Flash is the code and tables of the main entry point. RAM is its scratch and stack, without the frame.

    A classifier is timed on `picture` as one region. A detector is built for it, and timed on it as one frame.
    """
    if model.scans_frames:
        picture = picture_for(model) if picture is None else picture
        model = model.configured(frame=picture.shape[1::-1])
        entries = {"whole": "model_detect"}
    else:
        picture = synthetic_picture(*model.usual_size) if picture is None else picture
        entries = {"whole": "model_score", "network": "model_network"}
    repeats = REGION_REPEATS if board.counter == "ns" and not model.scans_frames else 1
    sources = generate_c(model, "model")
    files = sources.files | {"workload.h": _workload(model, picture, board, repeats)}
    found = run_harness(files, board, entries, repeats)
    figures = {
        "latency_ns" if board.counter == "ns" else board.counter: found["whole"],
        f"network_{board.counter}": found.get("network"),
        "flash_bytes": found["whole flash"],
        "network_flash_bytes": found.get("network flash"),
        "stack_bytes": found["stack"],
        "ram_bytes": (found["scratch"] or sources.scratch_bytes) + (found["stack"] or 0),
        "matches_host": found["failures"] == 0,
        "size": picture.shape[1::-1],
        "compiler": board.compiler_name,
    }
    return msgspec.convert(figures, Measurement)
