from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from sparsight.commands import options, printing


def command(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    symmetric: Annotated[bool, Option("--symmetric", help="SymLoCC: mirrored units share their weights.")] = False,
    variant: Annotated[Literal["551", "662", "773"], Option(help="The sizes of the receptive fields.")] = "551",
    preset: Annotated[Literal["paper"] | None, Option(help="The paper's literal settings.")] = None,
    photos: options.Photos = None,
    seed: options.Seed = None,
    data_terms: options.DataTerms = None,
    setting: options.Settings = None,
    force: options.Force = False,
    restart: options.Restart = False,
    as_json: options.Json = False,
) -> None:
    """Grow a network that tells people apart.

    DATA has a folder for each person. Every stage of growth is a member of the run.
    """
    from sparsight.workflow import grow

    named = {"symmetric": symmetric, "variant": int(variant), "preset": preset, "seed": seed, "data_terms": data_terms}
    with printing.progress("reading the data") as show:
        run = grow(
            data,
            output,
            photos=photos,
            force=force,
            restart=restart,
            progress=show,
            **options.with_settings(named, setting),
        )
    printing.print_front(run, as_json)
    printing.remark(
        f"Next: sparsight select {output} -o people.sparsight, then sparsight demo --identify people.sparsight"
    )
