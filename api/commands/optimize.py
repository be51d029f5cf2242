from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from sparsight.commands import options, printing
from sparsight.runtime import units


def command(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    task: options.Task = None,
    method: Annotated[
        Literal["seeded", "tm", "dm", "la", "pr"] | None, Option(help="Default: seeded. The rest are the paper's.")
    ] = None,
    preset: Annotated[
        str | None, Option(help="The paper's settings: paper-la, paper-dm, paper-tm or paper-pr.")
    ] = None,
    cost: Annotated[
        list[str] | None, Option(help="latency (the default), connections, hidden or flash. latency,flash is both.")
    ] = None,
    target: options.Target = None,
    hardware: options.Hardware = None,
    precision: options.Precision = None,
    generations: Annotated[int | None, Option(help="Default: 200.")] = None,
    population: Annotated[int | None, Option(help="Default: 25.")] = None,
    start: Annotated[
        Path | None, Option(metavar="MODEL", help="Prune or evolve this classifier, in place of the reference.")
    ] = None,
    photos: options.Photos = None,
    seed: options.Seed = None,
    object_class: options.ObjectClass = None,
    data_terms: options.DataTerms = None,
    setting: options.Settings = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    time_limit: Annotated[
        float | None, options.quantity(units.parse_seconds, "TIME", "Stop cleanly after this, such as 90s.")
    ] = None,
    force: options.Force = False,
    restart: options.Restart = False,
    as_json: options.Json = False,
) -> None:
    """Search for the front of error against cost.

    Run again on the same RUN, it resumes with the settings that it had.
    """
    from sparsight.workflow import optimize

    costs = ",".join(sorted(",".join(cost).replace("+", ",").split(","), key="flash".__eq__)) if cost else None
    named: dict[str, Any] = {
        "task": task,
        "method": method,
        "preset": preset,
        "cost": costs,
        "target": target,
        "hardware": hardware,
        "precision": precision,
        "generations": generations,
        "population": population,
        "seed": seed,
        "object_class": object_class,
        "data_terms": data_terms,
    }
    with printing.resumable(restart), printing.search_progress(time_limit) as watch:
        run = optimize(
            data,
            output,
            start=start,
            photos=photos,
            jobs=jobs,
            scheduler=scheduler,
            time_limit=time_limit,
            force=force,
            restart=restart,
            watch=watch,
            **options.with_settings(named, setting),
        )
    printing.print_front(run, as_json)
    printing.remark(f"Stopped at generation {run.info.generation}. Next: sparsight select {output} -o model.sparsight")
