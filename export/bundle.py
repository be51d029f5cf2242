"""Writing a model to a folder in any of its formats, verified and within budget."""

import dataclasses
import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, cast, get_args

from sparsight.export.backends import graphs_of
from sparsight.export.c.generate import generate_c
from sparsight.export.c.text import identifier
from sparsight.export.c.tracker import tracker_files
from sparsight.export.firmware.package import package_files
from sparsight.export.firmware.web import web_files
from sparsight.export.targets.boards import find_board
from sparsight.export.targets.measure import Measurement, measure
from sparsight.export.toolchain import NO_COMPILER, host_compiler
from sparsight.export.verify import verify_c
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, write_outputs
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.families import FAMILIES
from sparsight.runtime.models.loading import as_model

Format = Literal["c", "onnx", "tflite", "wasm"]
Checked = dict[str, tuple[bytes, str]]  # each file, and what its verification found


@dataclasses.dataclass(frozen=True)
class Exported:
    files: list[Path]
    checks: dict[str, str]  # by file: what its verification found
    measurement: Measurement | None  # on the target, if there was one, or else on the host


def _within_budget(measured: Measurement, target: str, max_flash: int | None, max_ram: int | None) -> None:
    require(measured.matches_host, f"on {target} the C gives other scores than the model")
    require(
        max_flash is None or measured.flash_bytes is not None,
        f"target {target} cannot tell a program's size, so flash is unknown",
    )
    used = {"flash": (measured.flash_bytes or 0, max_flash), "RAM": (measured.ram_bytes or 0, max_ram)}
    over = [
        f"{size} bytes of {kind}, over the budget of {budget}"
        for kind, (size, budget) in used.items()
        if budget is not None and size > budget
    ]
    require(not over, f"on {target} this model needs {', and '.join(over)}; nothing was written")


def _c_files(model: Model, name: str, target: str, measured: Measurement | None) -> Checked:
    sources = generate_c(model, name)
    check = verify_c(model, name, sources) if host_compiler() else f"not compiled: {NO_COMPILER}"
    if model.scans_frames:
        sources = sources._replace(files=sources.files | tracker_files(model, name))
    files = sources.files | package_files(model, name, sources, target, measured)
    return {file: (text.encode(), check if file == f"{name}.c" else "") for file, text in files.items()}


def _tflite_files(model: Model, name: str) -> Checked:
    module = FAMILIES[model.family].tflite
    require(module, f"--format tflite is for convolutional detectors, and this is a {model.family}; use c or onnx")
    return cast(Checked, importlib.import_module(f"sparsight.{module}").files(model, name))


def export_model(
    model: Model | PathLike,
    folder: PathLike,
    *,
    name: str = "model",
    formats: Sequence[Format] = ("c", "onnx"),
    target: str | None = None,
    max_flash: int | None = None,
    max_ram: int | None = None,
    static_batch: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Nothing is written unless every check passes. Files of another export are replaced only with `overwrite`."""
    known = get_args(Format)
    require(formats and set(formats) <= set(known), f"formats must be some of {', '.join(known)}, but is {formats!r}")
    model, name, measured = as_model(model), identifier(name), None
    if target or max_flash is not None or max_ram is not None or ("c" in formats and host_compiler()):
        measured = measure(model, find_board(target or "host"))
        _within_budget(measured, target or "host", max_flash, max_ram)
    made: Checked = {}
    if "c" in formats:
        made |= _c_files(model, name, target or "host", measured)
    if "onnx" in formats:
        made |= graphs_of(model).files(model, name, static_batch)
    if "tflite" in formats:
        made |= _tflite_files(model, name)
    if "wasm" in formats:
        made |= web_files(model, name)
    contents = {Path(folder, file): content for file, (content, _) in made.items()}
    write_outputs(contents, force=overwrite)
    return Exported(list(contents), {file: check for file, (_, check) in made.items() if check}, measured)
