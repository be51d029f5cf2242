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
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Show a run's archive, and plot it."""
    from sparsight.optimizer.reports.tables import front_csv
    from sparsight.runtime.errors import require
    from sparsight.runtime.files import check_output, write_outputs
    from sparsight.runtime.models.archive import Run

    run, own_plot = Run.load(folder), folder / "front.png"
    plot = plot or (own_plot if not as_json and os.access(folder, os.W_OK) else None)
    require(csv is None or csv != plot, f"the CSV and the plot cannot both be {csv}")
    contents: dict[Path, bytes | str] = {csv: front_csv(run)} if csv else {}
    if plot:
        from sparsight.optimizer.reports.figures import plot_file
        from sparsight.optimizer.reports.plots import front_figure

        contents[plot] = plot_file(front_figure(run), plot)
    for path, content in contents.items():  # the run's own plot follows the run
        check_output(path, content, force=force or (path == own_plot and not path.is_symlink()))
    write_outputs(contents, force=True)
    printing.print_front(run, as_json)
    if plot:
        printing.remark(f"The plot is {plot}")
