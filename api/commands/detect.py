from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparsight.commands import options, printing


def command(
    model: options.ModelName,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders, videos or streams.")],
    backend: options.Backend = "numba",
    threshold: options.Threshold = None,
    min_size: options.MinSize = None,
    max_size: options.MaxSize = None,
    band: options.Band = None,
    mask: Annotated[
        Path | None, Option(help="An image of the frame's size. Objects are centred where it is not black.")
    ] = None,
    threads: options.Threads = 1,
    track: Annotated[bool, Option("--track", help="Confirm objects over frames, smooth them, and give ids.")] = False,
    every: options.Every = 1,
    as_json: options.Json = False,
) -> None:
    """Find objects in images and video."""
    from sparsight.inference import Detector
    from sparsight.runtime.media.images import read_mask
    from sparsight.runtime.media.video import open_source
    from sparsight.runtime.tracking.tracker import Tracker

    detector = Detector.load(model, backend, threads)
    scan: dict[str, Any] = {
        "min_size": min_size,
        "max_size": max_size,
        "band": options.parse_band(band),
        "threshold": threshold,
    }
    scan["mask"] = read_mask(mask) if mask else None
    for given in inputs:
        tracker = Tracker(detector, every=every, **scan) if track or every > 1 else None
        with open_source(given) as source:
            for picture in source:
                found = tracker.update(picture.image) if tracker else detector.detect(picture.image, **scan)
                line: dict[str, Any] = {"source": picture.source, "frame": picture.number, "boxes": found.rows()}
                if found.track is not None:
                    line["tracks"] = found.track.tolist()
                if found.truncated:
                    line["truncated"] = True
                    printing.remark(
                        f"{picture.source}, frame {picture.number}: more hits than the buffer holds; the best were kept"
                    )
                if as_json:
                    printing.print_json(line)
                else:
                    boxes = "; ".join("{:.0f} {:.0f} {:.0f} {:.0f} ({:.2f})".format(*row) for row in found.rows())
                    print(f"{picture.source}\t{picture.number}\t{boxes or 'nothing'}", flush=True)
