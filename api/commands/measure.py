from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from sparsight.commands import options, printing
from sparsight.runtime import units


def command(
    model: options.ModelName,
    target: options.Target = None,
    hardware: options.Hardware = None,
    precision: options.Precision = None,
    image: Annotated[Path | None, Option(help="The picture to measure on.")] = None,
    frame: Annotated[str | None, Option(metavar="WxH", help="A detector's frame, or a classifier's region.")] = None,
    as_json: options.Json = False,
) -> None:
    """Build and run a model on a target: flash, RAM and cost.

    It exits with 1 if the target's results differ from the host's.
    """
    import msgspec

    from sparsight.workflow import measure

    measured = measure(
        model,
        target or "host",
        hardware=hardware,
        precision=precision,
        image=image,
        frame=units.parse_size(frame) if frame else None,
    )
    printing.print_facts({"target": target or "host", **msgspec.to_builtins(measured)}, as_json)
    if measured.instructions and not as_json:
        print("These are instructions, not cycles or time.")
    raise Exit(0 if measured.matches_host else 1)
