from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing

SHOWN_PROBLEMS = 20


def command(
    data: options.Data,
    sheet: Annotated[
        Path | None,
        Option("--output", "-o", metavar="SHEET.png", help="Write a contact sheet."),
    ] = None,
    task: options.Task = None,
    object_class: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Only this class; may be repeated.")
    ] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Show what was read: counts, sizes, splits and problems."""
    from sparsight.optimizer.data.annotations import is_annotated, read_scenes
    from sparsight.optimizer.data.crops import read_crops
    from sparsight.optimizer.reports import survey
    from sparsight.runtime.errors import require
    from sparsight.runtime.files import write_output

    require(
        sheet is None or sheet.suffix.lower() == ".png", f"cannot save the sheet as {sheet}: the name must end in .png"
    )
    if is_annotated(data):
        scenes = read_scenes(data, object_class, quiet=True)
        facts, picture = survey.survey_scenes(scenes), sheet and survey.scenes_sheet(scenes, task)
        inputs = [data, *(Path(scene.name) for scene in scenes.scenes)]
    else:
        from sparsight.optimizer.windows.evolution.settings import Settings

        require(len(object_class or ()) < 2, "of crops, --class names the one class that is the object")
        crops = read_crops(data).with_object(object_class[0] if object_class else None)
        features, inputs = Settings(task=task or "face").features, [data]
        facts, picture = survey.survey_crops(crops, features), sheet and survey.crops_sheet(crops, features)
    if sheet and picture:
        write_output(sheet, picture, force=force, inputs=inputs)
    if as_json:
        printing.print_json(facts)
        return
    printing.print_facts(facts | {"notes": None, "problems": len(facts["problems"])}, as_json)
    for problem in facts["problems"][:SHOWN_PROBLEMS]:
        print(f"  {problem}")
    if len(facts["problems"]) > SHOWN_PROBLEMS:
        print("  --json lists them all.")
    for note in facts.get("notes", ()):
        print(f"In training: {note}")
    if sheet is None:
        printing.remark("-o sheet.png writes a contact sheet.")
