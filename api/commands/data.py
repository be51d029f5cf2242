from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing

SHOWN_PROBLEMS = 20


def command(
    data: options.Data,
    sheet: Annotated[
        Path | None,
        Option("--output", "-o", metavar="SHEET.png", help="Write a contact sheet of what the network will see."),
    ] = None,
    task: options.Task = None,
    object_class: options.ObjectClass = None,
    as_json: options.Json = False,
) -> None:
    """Show what was read: counts, sizes, splits and problems."""
    from sparsight.optimizer.data.scenes import Scenes
    from sparsight.optimizer.data.sources import read_data
    from sparsight.optimizer.reports.survey import survey_crops, survey_scenes
    from sparsight.optimizer.windows.evolution.settings import Settings
    from sparsight.runtime.errors import require

    require(
        sheet is None or sheet.suffix.lower() == ".png", f"cannot save the sheet as {sheet}: the name must end in .png"
    )
    given, settings = read_data(data, object_class), Settings(task=task or "face")
    facts = (
        survey_scenes(given, settings.task, sheet)
        if isinstance(given, Scenes)
        else survey_crops(given, settings.features, sheet)
    )
    printing.print_facts(facts if as_json else facts | {"problems": len(facts["problems"])}, as_json)
    for problem in [] if as_json else facts["problems"][:SHOWN_PROBLEMS]:
        print(f"  {problem}")
    if sheet is None:
        printing.remark("-o sheet.png writes a contact sheet.")
