from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing


def command(
    folder: options.RunFolder,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: report.html in RUN.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's self-contained HTML report."""
    from sparsight.optimizer.reports.html import run_report
    from sparsight.runtime.errors import require
    from sparsight.runtime.files import write_atomically
    from sparsight.runtime.models.archive import Run

    output = output or folder / "report.html"
    require(
        output.suffix.lower() in (".html", ".htm"), f"cannot save the report as {output}: the name must end in .html"
    )
    write_atomically(output, run_report(Run.load(folder), folder))
    printing.print_facts({"report": str(output)}, as_json)
