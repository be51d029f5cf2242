from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparsight.commands import options, printing

Mask = Annotated[Path | None, Option(help="An image of the frame's size. Objects are centred where it is not black.")]
Fps = Annotated[
    float | None,
    Option(metavar="N", help="Frames a second: for a folder of frames, or in place of a file's own times."),
]
SkipUnchanged = Annotated[
    bool, Option("--skip-unchanged/--scan-all", help="While tracking, scan only frames in which something has changed.")
]


def scan_options(min_size: int | None, max_size: int | None, band: str | None, mask: Path | None) -> dict[str, Any]:
    """The limits on a search, as `Detector.detect` takes them."""
    from sparsight.runtime.media.images import read_mask

    limits = {"min_size": min_size, "max_size": max_size, "band": options.parse_band(band)}
    return limits | {"mask": read_mask(mask) if mask else None}


def command(
    model: options.ModelName,
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Images, folders, videos or streams.")],
    backend: options.Backend = "numba",
    threshold: options.Threshold = None,
    min_size: options.MinSize = None,
    max_size: options.MaxSize = None,
    band: options.Band = None,
    mask: Mask = None,
    threads: options.Threads = 1,
    track: Annotated[bool, Option("--track", help="Confirm objects over frames, smooth them, and give ids.")] = False,
    every: options.Every = 1,
    skip_unchanged: SkipUnchanged = True,
    fps: Fps = None,
    as_json: options.Json = False,
) -> None:
    """Find objects in images and video."""
    from sparsight.inference import Detector
    from sparsight.runtime.media.video import open_source

    detector = Detector.load(model, backend, threads)
    scan: dict[str, Any] = scan_options(min_size, max_size, band, mask) | {"threshold": threshold}
    for given in inputs:
        tracker = None
        if track or every > 1:
            from sparsight.runtime.tracking.tracker import Tracker

            tracker = Tracker(detector, every=every, skip_unchanged=skip_unchanged, **scan)
        with open_source(given, fps, printing.remark) as source:
            for picture in source:
                image = picture.image
                found = tracker.update(image, picture.time) if tracker else detector.detect(image, **scan)
                labels = [detector.classes[index] for index in found.class_id.tolist()]
                line: dict[str, Any] = {"source": picture.source, "frame": picture.number}
                if picture.time is not None:
                    line["time"] = round(picture.time, 4)
                line |= {"boxes": found.rows(), "labels": labels}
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
                    boxes = "; ".join(
                        "{:.0f} {:.0f} {:.0f} {:.0f} ({:.2f})".format(*row) + f" {label}" * (len(detector.classes) > 1)
                        for row, label in zip(line["boxes"], labels, strict=True)
                    )
                    print(f"{picture.source}\t{picture.number}\t{boxes or 'nothing'}", flush=True)
