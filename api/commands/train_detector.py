from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.runtime import units


def command(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Annotated images, or crops of the object.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    negatives: Annotated[list[Path] | None, Option(metavar="DIR", help="Images without the object.")] = None,
    validation: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Annotated images to choose on, and not to train on.")
    ] = None,
    run_folder: Annotated[
        Path | None, Option("--run", help="The run's folder. Default: MODEL with the ending .run.")
    ] = None,
    task: options.Task = None,
    object_class: options.ObjectClass = None,
    margin: options.Margin = 0.0,
    target: options.Target = None,
    frame: options.Frame = None,
    min_size: options.MinSize = None,
    effort: Annotated[float | None, Option(help="Scales samples and training. Default: 1; try 0.1 first.")] = None,
    max_latency: options.MaxLatency = None,
    max_flash: options.MaxFlash = None,
    max_instructions: options.MaxInstructions = None,
    seed: options.Seed = None,
    data_terms: options.DataTerms = None,
    setting: options.Settings = None,
    jobs: options.Jobs = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train a cascade that finds an object in whole frames.

    It leaves a run of detectors, and writes the knee, or the most accurate one within a budget. Run again, it resumes.
    """
    from sparsight.runtime.errors import require
    from sparsight.runtime.files import holds_other
    from sparsight.runtime.models.choosing import Budget
    from sparsight.workflow import select_member, train_detector

    folder = run_folder or output.with_name(f"{output.name.removesuffix('.sparsight')}.run")
    require(
        force or folder.exists() or not holds_other(output), f"{output} exists; choose another name, or pass --force"
    )
    named: dict[str, Any] = {
        "task": task,
        "object_class": object_class,
        "margin": margin,
        "target": target,
        "min_size": min_size,
        "effort": effort,
        "frame": units.parse_size(frame) if frame else None,
        "seed": seed,
        "data_terms": data_terms,
    }
    with printing.resumable(), printing.progress("reading the data") as show:
        given = options.with_settings(named, setting)
        run = train_detector(
            data,
            folder,
            negatives=negatives or [],
            validation=validation or [],
            jobs=jobs,
            force=force,
            progress=show,
            **given,
        )
    printing.remark(
        f"`sparsight front {folder}` shows all {len(run.front)} detectors, and `sparsight select` picks another."
    )
    member = select_member(run, Budget(max_latency, max_flash, max_instructions))
    run.model(member).save(output, overwrite=force)
    printing.print_choice(run, member, output, as_json)
