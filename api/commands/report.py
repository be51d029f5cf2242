from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing


def command(
    folder: options.RunFolder,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: report.html in RUN.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Write a run's self-contained HTML report."""
    from sparsight.optimizer.reports.html import run_report
    from sparsight.runtime.errors import require
    from sparsight.runtime.files import write_output
    from sparsight.runtime.models.archive import Run

    own_report = folder / "report.html"  # it follows the run
    output = output or own_report
    require(
        output.suffix.lower() in (".html", ".htm"), f"cannot save the report as {output}: the name must end in .html"
    )
    force = force or (output == own_report and not output.is_symlink())
    write_output(output, run_report(Run.load(folder), folder, output.parent), force=force)
    printing.print_facts({"report": str(output)}, as_json)
