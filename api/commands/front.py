import os
from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing


def command(
    folder: options.RunFolder,
    plot: Annotated[
        Path | None, Option(help="A .png, .svg or .pdf. Default, without --json: front.png in RUN.")
    ] = None,
    csv: Annotated[Path | None, Option(help="Also write the front as CSV.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a run's archive, and plot it."""
    from sparsight.optimizer.reports.tables import front_csv
    from sparsight.runtime.files import write_atomically
    from sparsight.runtime.models.archive import Run

    run = Run.load(folder)
    printing.print_front(run, as_json)
    if csv:
        write_atomically(csv, front_csv(run))
    plot = plot or (folder / "front.png" if not as_json and os.access(folder, os.W_OK) else None)
    if plot:
        from sparsight.optimizer.reports.figures import save_figure
        from sparsight.optimizer.reports.plots import front_figure

        save_figure(front_figure(run), plot)
        printing.remark(f"The plot is {plot}")
