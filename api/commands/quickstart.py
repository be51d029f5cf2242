from pathlib import Path
from typing import Annotated

from typer import Option

from sparsight.commands import options, printing


def command(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write to.")] = Path(
        "quickstart"
    ),
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Run the whole flow on a built-in sample of faces and coins."""
    from sparsight.quickstart import Quickstart

    tour = Quickstart(output, force)
    printing.remark("1/4 Training detectors of faces and coins on scikit-image's pictures")
    with printing.resumable(), printing.progress("composing the sample") as show:
        run = tour.train(show)
    printing.remark("2/4 Selecting the most accurate member")
    member = tour.select(run)
    printing.remark("3/4 Exporting and verifying C and ONNX")
    checks = tour.export().checks
    printing.remark("4/4 Detecting in a clip")
    tour.annotate()
    if as_json:
        printing.print_json(
            {
                "member": member.id,
                "error_ext": member.error_ext,
                "checks": checks,
                **{name: str(path) for name, path in tour.paths.items()},
            }
        )
        return
    printing.print_front(run, as_json=False)
    print()
    printing.print_facts(tour.paths, as_json=False)
    print("", *(f"{file}: {check}" for file, check in checks.items()), sep="\n")
    paths = tour.paths
    print(f"""
Try next:
  sparsight report {paths["run"]}
  sparsight measure {paths["model"]} --target aarch64
  sparsight demo face --source {paths["clip"]}    (the bundled detector; leave out --source for a camera)
  sparsight train-detector YOUR_ANNOTATED_IMAGES -o my.sparsight""")
