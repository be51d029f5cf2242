from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sparsight.commands import options, printing
from sparsight.runtime import units


class Format(StrEnum):
    C = auto()
    ONNX = auto()
    TFLITE = auto()
    WASM = auto()


def command(
    model_name: options.ModelName,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    formats: Annotated[
        list[Format] | None, Option("--format", case_sensitive=False, help="May be repeated. Default: c and onnx.")
    ] = None,
    hardware: options.Hardware = None,
    precision: options.Precision = None,
    name: Annotated[str | None, Option(help="Of the files, and the prefix in C. Default: the model file's.")] = None,
    target: options.Target = None,
    max_flash: options.MaxFlash = None,
    max_ram: Annotated[int | None, options.quantity(units.parse_bytes, "SIZE", "Such as 8kB.")] = None,
    frame: Annotated[str | None, Option(metavar="WxH", help="A detector's largest frame, which sets its RAM.")] = None,
    min_size: options.MinSize = None,
    static_batch: Annotated[bool, Option("--static-batch", help="Give a classifier's ONNX a batch of 1.")] = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write a model as C, ONNX, TensorFlow Lite or WebAssembly, and verify each.

    With --target, the C is also built and run there, and refused if it misses a budget.
    """
    import msgspec

    from sparsight.export.bundle import export_model
    from sparsight.runtime.models.loading import as_model

    size = units.parse_size(frame) if frame else None
    model = as_model(model_name).configured(hardware=hardware, precision=precision, frame=size, min_size=min_size)
    kinds: list[Any] = formats or [Format.C, Format.ONNX]
    done = export_model(
        model,
        output,
        name=name or Path(model_name).stem,
        formats=kinds,
        target=target,
        max_flash=max_flash,
        max_ram=max_ram,
        static_batch=static_batch,
        overwrite=force,
    )
    measured, terms = done.measurement, model.card.data_terms
    if as_json:
        printing.print_json(
            {
                "files": list(map(str, done.files)),
                "checks": done.checks,
                "measured": msgspec.to_builtins(measured),
                "data_terms": terms,
            }
        )
        return
    for path in done.files:
        print(f"{path}: {done.checks[path.name]}" if path.name in done.checks else path)
    if measured:
        cost = (
            f"{measured.instructions:,} instructions"
            if measured.instructions
            else f"{measured.cycles:,} cycles"
            if measured.cycles
            else units.show_time(measured.latency_ns or 0)
        )
        flash = f"{units.show_bytes(measured.flash_bytes)} of flash, " if measured.flash_bytes else ""
        print(
            f"On {target or 'this machine'}: {flash}{units.show_bytes(measured.ram_bytes or 0)} "
            f"of RAM, and {cost} for {measured.size[0]}x{measured.size[1]}."
        )
    if terms:
        print(f"The weights carry the terms of their training data: {terms}")
