from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.runtime import units

if TYPE_CHECKING:
    from sparsight.runtime.models.archive import Member
    from sparsight.training import Trained


def _origin(model: Path) -> str | None:
    """None unless the file is a model."""
    from sparsight.runtime.errors import SparsightError
    from sparsight.runtime.models.loading import load_model

    try:
        return str(load_model(model).card.origin) if model.is_file() else None
    except SparsightError:
        return None


def _save_best_so_far(folder: Path, output: Path, overwrite: bool) -> None:
    from sparsight.optimizer.convolution.settings import UNFINISHED
    from sparsight.runtime.models.archive import RUN_FILE, Run
    from sparsight.training import most_accurate

    if (folder / RUN_FILE).exists() and (run := Run.load(folder)).info.kind == "convolution" and not run.info.measured:
        member = most_accurate(run)
        model = run.model(member)
        model.with_card(origin=UNFINISHED + model.card.origin).save(output, overwrite=overwrite or not output.exists())
        printing.remark(f"Wrote the best model so far to {output}. Its validation AP is {1 - member.error_test:.1%}.")


def _report(trained: "Trained", member: "Member", folder: Path, as_json: bool) -> dict[str, Any]:
    from sparsight.optimizer.reports.figures import plot_file
    from sparsight.optimizer.reports.plots import front_figure
    from sparsight.runtime.files import write_atomically

    if trained.review is None:
        return {}
    found, plot, sheet = trained.review(member), folder / "front.png", folder / "mistakes.png"
    write_atomically(plot, plot_file(front_figure(trained.run), plot))
    write_atomically(sheet, found.sheet)
    if not as_json:
        printing.print_front(trained.run, as_json)
        print(f"\nMember {member.id} on the validation images:", end="")
        printing.print_facts({"class": found.classes}, as_json)
        print("\n".join([*found.causes, f"{sheet} shows its worst mistakes, and {plot} the front.\n"]))
    return {"classes": found.classes, "causes": found.causes, "mistakes": str(sheet), "plot": str(plot)}


def command(
    data: Annotated[list[Path], Argument(metavar="DATA...", help="Annotated images. Crops train a cascade.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    time_limit: Annotated[
        float | None,
        options.quantity(units.parse_time, "TIME", "Such as 90s or 2h. Default: 5m, or more for over 750 images."),
    ] = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="A class to find; repeat it for more. Default: all.")
    ] = None,
    start: Annotated[
        str | None, Option(metavar="MODEL", help="A convolutional detector to start from. Default: general weights.")
    ] = None,
    device: Annotated[Literal["cpu", "cuda", "mps"] | None, Option(help="Default: a GPU if there is one.")] = None,
    negatives: Annotated[list[Path] | None, Option(metavar="DIR", help="Images without the objects.")] = None,
    validation: Annotated[
        list[Path] | None, Option(metavar="DATA", help="Annotated images to choose on, and not to train on.")
    ] = None,
    run_folder: Annotated[
        Path | None, Option("--run", help="The run's folder. Default: MODEL with the ending .run.")
    ] = None,
    target: options.Target = None,
    hardware: options.Hardware = None,
    frame: options.Frame = None,
    min_size: options.MinSize = None,
    max_latency: options.MaxLatency = None,
    max_flash: options.MaxFlash = None,
    max_ram: options.MaxRam = None,
    max_instructions: options.MaxInstructions = None,
    task: Annotated[
        Literal["face", "car"] | None, Option(help="Train a cascade, on pixels (face) or on edges (car).")
    ] = None,
    effort: Annotated[float | None, Option(help="For a cascade: scales its training. Default: 1.")] = None,
    margin: Annotated[
        float | None, Option(min=0, help="For a cascade: the border of crops, as a share of the object.")
    ] = None,
    seed: options.Seed = None,
    data_terms: options.DataTerms = None,
    setting: options.Settings = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    restart: options.Restart = False,
    as_json: options.Json = False,
) -> None:
    """Train a detector of your objects.

    It leaves a run of detectors from fast to accurate, and writes the most accurate one within any budget. Ctrl-C
    writes the best so far, and the same command resumes.
    """
    from sparsight.optimizer.convolution.settings import UNFINISHED
    from sparsight.optimizer.reports.tables import member_row
    from sparsight.runtime.files import check_output
    from sparsight.runtime.models.archive import RUN_FILE
    from sparsight.runtime.models.choosing import Budget
    from sparsight.training import most_accurate, train
    from sparsight.workflow import select_member

    folder = run_folder or output.with_name(f"{output.name.removesuffix('.sparsight')}.run")
    origin = _origin(output)
    replace = force or (origin or "").startswith(UNFINISHED)
    if origin is None:
        check_output(output, force=force, inputs=[*data, *(validation or ()), *(negatives or ())])
    elif restart or not (folder / RUN_FILE).exists():  # or else the run may give the very model that is there
        check_output(output, force=replace)
    named: dict[str, Any] = {
        "task": task,
        "object_class": classes,
        "time_limit": time_limit and time_limit / 1e9,
        "margin": margin,
        "target": target,
        "hardware": hardware,
        "min_size": min_size,
        "effort": effort,
        "frame": units.parse_size(frame) if frame else None,
        "max_latency_ns": max_latency,
        "max_flash": max_flash,
        "max_ram": max_ram,
        "max_instructions": max_instructions,
        "seed": seed,
        "data_terms": data_terms,
    }
    given = options.with_settings(named, setting)
    given |= {"start": start, "device": device, "scheduler": scheduler}
    given |= {"negatives": negatives or [], "validation": validation or []}
    with printing.resumable(restart):
        try:
            with printing.progress("reading the data") as show:
                trained = train(data, folder, jobs=jobs, force=force, restart=restart, progress=show, **given)
        except KeyboardInterrupt:
            _save_best_so_far(folder, output, replace)
            raise
    run, budget = trained.run, Budget(max_latency, max_flash, max_instructions, ram_bytes=max_ram)
    member = most_accurate(run) if trained.review and budget == Budget() else select_member(run, budget)
    run.model(member).save(output, overwrite=replace)
    report = _report(trained, member, folder, as_json)
    if as_json:
        printing.print_json({"model": str(output), **member_row(member), **report})
    else:
        printing.print_choice(run, member, output, as_json)
    printing.remark(f"`sparsight front {folder}` shows all {len(run.front)}, and `sparsight select` picks another.")
