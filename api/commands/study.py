from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparsight.commands import options, printing


def command(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A study's TOML file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The study's folder.")],
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Compare methods over repeated trials. Run again, it resumes."""
    from sparsight.optimizer.reports.html import indicator_rows
    from sparsight.optimizer.study.trials import results
    from sparsight.workflow import study

    with printing.resumable(), printing.progress("reading the data") as show:
        outcomes = study(
            config,
            output,
            jobs=jobs,
            scheduler=scheduler,
            force=force,
            progress=lambda name, done, total: show(f"{name}: {done} of {total} done", done / total),
        )
    if as_json:
        printing.print_json(results(outcomes))
    for outcome in [] if as_json else outcomes:
        print(f"\n{outcome.name}: medians, smaller is better")
        printing.print_rows(indicator_rows(outcome))
    printing.remark(f"The report is {output / 'report.html'}")
