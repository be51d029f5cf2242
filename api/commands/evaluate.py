from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sparsight.commands import options, printing


def command(
    model: options.ModelName,
    data: options.Data,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write plots and a sheet of the worst errors.")
    ] = None,
    object_class: options.ObjectClass = None,
    split: Annotated[
        Literal["train", "val", "test", "all"] | None,
        Option(help="Of annotated images. Default: test, if there is one."),
    ] = None,
    match: Annotated[
        Literal["iou", "centre"], Option(help="centre: within half a width, at 0.5 to 2.2 times the size.")
    ] = "iou",
    iou: float = 0.5,
    margin: options.Margin = None,
    min_size: options.MinSize = None,
    backend: options.Backend = "numba",
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Score a model on labelled data.

    Crops give the error and ROC. Whole images give recall, false detections and AP, for each class.
    """
    from sparsight.workflow import evaluate

    results = evaluate(
        model,
        data,
        output,
        backend=backend,
        object_class=object_class,
        split=split,
        margin=margin or 0.0,
        rule=match,
        iou=iou,
        min_size=min_size,
        force=force,
    )
    printing.print_facts(results, as_json)
    printing.remark(f"The plots are in {output}" if output else "-o DIR writes plots, and a sheet of the worst errors.")
