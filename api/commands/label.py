import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.runtime import units

TEACHER = "google/owlvit-base-patch32"
SMALL = 0.05  # of the image's side: about one of the default teacher's patches


def command(
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images, videos, folders of them, a stream or a camera's number.")
    ],
    find: Annotated[list[str], Option(metavar="WORDS", help='The objects, in English: "person, traffic cone".')],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets annotations.json, images and a sheet.")],
    teacher: Annotated[str, Option(metavar="NAME", help="A detector on huggingface.co, or a folder.")] = TEACHER,
    threshold: Annotated[
        list[str] | None,
        Option(metavar="[WORD=]SCORE", help="The least score of a sure box. Default: fitted to each word's scores."),
    ] = None,
    tiles: Annotated[
        int | None,
        Option(
            min=0,
            max=6,
            help="For small objects: also look at squares, this many along the shorter side. "
            "Default: 1 for very wide images, otherwise 0.",
        ),
    ] = None,
    interval: Annotated[
        float | None, options.quantity(units.parse_seconds, "TIME", "The least time between frames. Default: 0.5s.")
    ] = None,
    max_frames: Annotated[int, Option(min=1, help="The most frames from each video or stream.")] = 300,
    time_limit: Annotated[
        float | None, options.quantity(units.parse_seconds, "TIME", "How long a stream is watched, such as 10m.")
    ] = None,
    data_terms: options.DataTerms = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Have a large model draw the boxes of objects that you name."""
    import dataclasses
    import shlex

    from sparsight.optimizer.labelling.folder import ANNOTATIONS, SHEET, Job
    from sparsight.optimizer.labelling.run import label, parse_thresholds, parse_words
    from sparsight.optimizer.labelling.sampling import Sampling

    words = parse_words(find)
    with printing.resumable(), printing.progress("reading the inputs") as progress:
        outcome = label(
            inputs,
            Job(teacher, words, tiles),
            output,
            Sampling(Sampling.interval if interval is None else interval, max_frames, time_limit),
            thresholds=parse_thresholds(threshold or (), words),
            data_terms=data_terms or "",
            force=force,
            progress=progress,
            notify=printing.remark,
        )
    if as_json:
        printing.print_json({"annotations": str(output / ANNOTATIONS), **dataclasses.asdict(outcome)})
    else:
        printing.print_rows(
            [
                {"word": word} | {key.replace("_", " "): str(value) for key, value in facts.items() if key != "size"}
                for word, facts in outcome.words.items()
            ]
        )
        passed = f" {outcome.near_identical} near-identical ones were passed over." if outcome.near_identical else ""
        print(f"Wrote {output / ANNOTATIONS}: {outcome.images} images, model-labelled by {outcome.teacher}.{passed}")
    for word, facts in outcome.words.items():
        if not facts["boxes"]:
            printing.remark(
                f"No sure box of {word!r}. If it is in the images, try a commoner word, --tiles 2 if it is small, "
                f"or a --threshold below its best score, {facts['best_score']}."
            )
        elif facts["size"] < SMALL and (tiles or 0) < 2:
            printing.remark(f"The boxes of {word!r} are small. --tiles 2 is slower, but finds more of them.")
    if outcome.interrupted:
        printing.remark("Stopped. The same command resumes.")
        sys.exit(130)
    if any(facts["boxes"] for facts in outcome.words.values()):
        printing.remark(
            f"Look at {output / SHEET}. Next: sparsight train-detector {shlex.quote(str(output))} -o model.sparsight"
        )
