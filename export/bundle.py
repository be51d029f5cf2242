"""Writing a model's C and ONNX to a folder, verified and within budget."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from sparsight.export.backends import graphs_of
from sparsight.export.c.generate import generate_c
from sparsight.export.c.text import identifier
from sparsight.export.firmware.package import package_files
from sparsight.export.targets.boards import find_board
from sparsight.export.targets.measure import Measurement, measure
from sparsight.export.toolchain import NO_COMPILER, host_compiler
from sparsight.export.verify import verify_c
from sparsight.runtime.errors import require
from sparsight.runtime.files import PathLike, write_outputs
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.loading import as_model

Format = Literal["c", "onnx"]


@dataclasses.dataclass(frozen=True)
class Exported:
    files: list[Path]
    checks: dict[str, str]  # by file: what its verification found
    measurement: Measurement | None  # on the target, if there was one, or else on the host


def _within_budget(measured: Measurement, target: str, max_flash: int | None, max_ram: int | None) -> None:
    require(measured.matches_host, f"on {target} the C gives other scores than the model")
    require(
        max_flash is None or measured.flash_bytes is not None,
        f"target {target} has no size command, so flash is unknown",
    )
    used = {"flash": (measured.flash_bytes or 0, max_flash), "RAM": (measured.ram_bytes or 0, max_ram)}
    over = [
        f"{size} bytes of {kind}, over the budget of {budget}"
        for kind, (size, budget) in used.items()
        if budget is not None and size > budget
    ]
    require(not over, f"on {target} this model needs {', and '.join(over)}; nothing was written")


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
    require(formats and set(formats) <= {"c", "onnx"}, f"formats must be 'c', 'onnx' or both, but is {formats!r}")
    model = as_model(model)
    name = identifier(name)
    measured = None
    if target or max_flash is not None or max_ram is not None or ("c" in formats and host_compiler()):
        measured = measure(model, find_board(target or "host"))
        _within_budget(measured, target or "host", max_flash, max_ram)
    contents: dict[str, bytes] = {}
    checks: dict[str, str] = {}
    if "c" in formats:
        sources = generate_c(model, name)
        checks[f"{name}.c"] = verify_c(model, name, sources) if host_compiler() else f"not compiled: {NO_COMPILER}"
        files = sources.files | package_files(model, name, Path(target or "host").name, measured)
        contents |= {file: source.encode() for file, source in files.items()}
    if "onnx" in formats:
        for file, (content, check) in graphs_of(model).files(model, name, static_batch).items():
            contents[file] = content
            checks |= {file: check} if check else {}
    paths = {Path(folder, file): content for file, content in contents.items()}
    write_outputs(paths, force=overwrite)
    return Exported(list(paths), checks, measured)
