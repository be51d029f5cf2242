from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing
from sparsight.runtime import units


def command(
    folder: options.RunFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    max_latency: options.MaxLatency = None,
    max_error: Annotated[float | None, options.quantity(units.parse_share, "SHARE", "Such as 3%.")] = None,
    min_recall: Annotated[float | None, options.quantity(units.parse_share, "SHARE", "Such as 99%.")] = None,
    max_flash: options.MaxFlash = None,
    max_ram: options.MaxRam = None,
    max_instructions: options.MaxInstructions = None,
    member_id: Annotated[int | None, Option("--id", help="This member.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Pick a member of a run as a model.

    It takes the cheapest member within an error or recall budget, the most accurate within a cost budget, or the knee.
    """
    from sparsight.runtime.models.archive import Run
    from sparsight.runtime.models.choosing import Budget
    from sparsight.workflow import select_member

    run = Run.load(folder)
    member = select_member(
        run, Budget(max_latency, max_flash, max_instructions, max_error, min_recall, max_ram), member_id
    )
    run.model(member).save(output, overwrite=force)
    printing.print_choice(run, member, output, as_json)
