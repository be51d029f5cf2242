"""Arguments and options that several commands share."""

import contextlib
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sparsight.runtime import units
from sparsight.runtime.errors import SparsightError


def quantity(parser: Any, metavar: str, description: str) -> Any:
    return Option(parser=parser, metavar=metavar, help=description)


def parse_band(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    top, colon, bottom = units.typed(text).partition(":")
    if not colon:
        raise SparsightError(f"cannot read the band {text!r}; write it like 45%:60%")
    return units.parse_share(top), units.parse_share(bottom)


ModelName = Annotated[str, Argument(metavar="MODEL", help="A model file, or a bundled name such as face or car.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, an .npz, or annotated images.")]
Json = Annotated[bool, Option("--json", help="Put only JSON on standard output.")]
Force = Annotated[bool, Option("--force", help="Replace existing outputs. It never destroys a run or an input.")]
Restart = Annotated[bool, Option("--restart", help="Start again. The earlier run moves to previous-N in its folder.")]
Jobs = Annotated[int | None, Option(min=1, help="Threads. Default: all cores.")]
Threads = Annotated[int, Option(min=1, help="Threads that share each frame.")]
Seed = Annotated[int | None, Option(help="Default: 0.")]
Task = Annotated[Literal["face", "car"] | None, Option(help="The features: pixels (face, the default) or edges (car).")]
ObjectClass = Annotated[str | None, Option("--class", help="The class that is the object.")]
DataTerms = Annotated[str | None, Option(help="The terms of the data. Every export repeats them.")]
Backend = Annotated[Literal["numba", "c", "onnx"], Option()]
Hardware = Annotated[Literal["connections", "nodes"] | None, Option(help="What the time of the C follows.")]
Precision = Annotated[Literal["int8", "float32"] | None, Option()]
Target = Annotated[
    str | None,
    Option(
        help="host, cortex-m0, -m3, -m4, -m7, -m55, armv7, aarch64, aarch64-dotprod, riscv32, riscv64, "
        "riscv64-vector, wasm, or a board's .toml file."
    ),
]
Frame = Annotated[str | None, Option(metavar="WxH", help="The size of a frame.")]
Threshold = Annotated[float | None, Option(help="The least score, from 0 to 1. Default: the model's own.")]
MinSize = Annotated[int | None, Option(metavar="PX", help="The least height of an object.")]
MaxSize = Annotated[int | None, Option(metavar="PX", help="The greatest height of an object.")]
Band = Annotated[
    str | None, Option(metavar="TOP:BOTTOM", help="Objects touch this part of the frame's height, as 45%:60%.")
]
Every = Annotated[int, Option(min=1, help="Scan fully every this many frames, and check the tracks in between.")]
Margin = Annotated[float | None, Option(min=0, help="The border of crops on each side, as a share of the object.")]
MaxLatency = Annotated[float | None, quantity(units.parse_time, "TIME", "Such as 2us or 5ms.")]
MaxFlash = Annotated[int | None, quantity(units.parse_bytes, "SIZE", "Such as 16kB.")]
MaxRam = Annotated[int | None, quantity(units.parse_bytes, "SIZE", "Scratch and stack, such as 24kB.")]
MaxInstructions = Annotated[int | None, quantity(units.parse_count, "N", "Such as 30k or 20M.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")]
Photos = Annotated[
    bool | None,
    Option("--photos/--crops", help="Whether faces must first be found in the images. Default: look and see."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting, written as in TOML.")
]


_OWN_OPTIONS = "data run jobs time_limit force restart watch progress negatives validation photos start scheduler"


def with_settings(named: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    import tomllib

    for assignment in assignments or ():
        key, _, value = assignment.partition("=")
        key = units.typed(key).replace("-", "_")
        if key in _OWN_OPTIONS.split():
            raise SparsightError(f"{key} is no setting; it has its own option")
        named[key] = value.strip()
        for spelling in units.typed(value), value:  # the user's own text goes last, so it stands wherever it is valid
            with contextlib.suppress(tomllib.TOMLDecodeError):
                named[key] = tomllib.loads(f"value = {spelling}")["value"]
    return named
