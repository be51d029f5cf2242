"""A detector for browsers: a WebAssembly module, its JavaScript wrapper, and a page that runs it on a webcam."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np

from sparsight.export.c.generate import generate_c
from sparsight.export.firmware.rendering import render
from sparsight.export.targets.machines import RUN_SECONDS, cross_compiler
from sparsight.export.targets.measure import picture_for
from sparsight.export.toolchain import COMPILE_SECONDS, build_folder, run_command
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.models.base import Model
from sparsight.runtime.models.families import backend_of

_STACK_BYTES = 1 << 18


def _check(model: Model, name: str, folder: Path) -> str:
    """Runs the module through its wrapper, on a photograph."""
    if not shutil.which("node"):
        return "not run: that needs Node.js"
    width, height = map(min, model.usual_size, (320, 240))
    picture = picture_for(model, (width, height))
    cv2.cvtColor(picture, cv2.COLOR_BGR2RGBA if picture.ndim == 3 else cv2.COLOR_GRAY2RGBA).tofile(folder / "frame")
    (folder / "wasm-check.mjs").write_text(render("check.mjs", name=name, width=width, height=height))
    found = json.loads(run_command(["node", "--no-warnings", "wasm-check.mjs"], folder, RUN_SECONDS, "the module"))
    expected = BaseDetector(model, backend_of(model, "numba").scanner(model, 1)).detect(picture, 0)
    rows = np.reshape(found["rows"], (-1, 6))
    require(found["passed"], "the WebAssembly module fails its own self-test")
    require(
        np.array_equal(rows[:, [0, 1, 2, 3, 5]], np.column_stack([expected.xywh, expected.class_id]))
        and np.allclose(rows[:, 4], expected.score, atol=1e-3),
        "the WebAssembly module does not match the model: its boxes differ",
    )
    return f"self-test passed, {len(rows)} boxes identical"


def web_files(model: Model, name: str) -> dict[str, tuple[bytes, str]]:
    """Each file, and what its verification found."""
    require(model.scans_frames, "--format wasm is for detectors; a classifier runs in a browser from its ONNX")
    compiler = cross_compiler("wasm")
    sources = generate_c(model, name).files | {"wasm-module.c": render("module.c", name=name)}
    texts = {
        f"{name}.mjs": render("wrapper.mjs", name=name, model=model, max_side=MAX_FRAME_SIDE),
        "index.html": render("index.html", name=name, model=model),
    }
    with build_folder(sources | texts) as folder:
        linking = "-nostdlib", "-s", f"-Wl,--no-entry,-z,stack-size={_STACK_BYTES}", "-o", f"{name}.wasm"
        command = [*compiler, *(file for file in sources if file.endswith(".c")), *linking]
        run_command(command, folder, COMPILE_SECONDS, "compiling to WebAssembly")
        module = (folder / f"{name}.wasm").read_bytes(), _check(model, name, folder)
    return {f"{name}.wasm": module} | {file: (text.encode(), "") for file, text in texts.items()}
