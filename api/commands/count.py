import contextlib
import csv
import re
import sys
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.commands.detect import Fps, Mask, SkipUnchanged, scan_options
from sparsight.runtime.errors import SparsightError, require

if TYPE_CHECKING:
    from sparsight.runtime.tracking.watching import TimedEvent

BACKLOG = 30  # frames of a live source that may wait, so that a burst from the network loses none
COLUMNS = ["time", "frame", "track", "label", "name", "event"]
_PADDING = " \t'\"\u2018\u2019\u201c\u201d"

LINE_EXAMPLE, ZONE_EXAMPLE = "door=320,0,320,480", "till=0,0,200,0,200,300,0,300"

Shapes = dict[str, list[float]]
Lines = Annotated[list[str] | None, Option(metavar="NAME=X1,Y1,X2,Y2", help="Count what crosses this line, in pixels.")]
Zones = Annotated[
    list[str] | None,
    Option(metavar="NAME=X,Y,X,Y,...", help="Count what enters and leaves the zone with these corners."),
]


def parse_shapes(texts: list[str], sources: int, example: str) -> list[Shapes]:
    """Those of each source. One that starts with a source's number and a colon is for that source alone."""
    shapes: list[Shapes] = [{} for _ in range(sources)]
    for text in texts:
        unreadable = f"cannot read {text!r}; write it like {example}"
        parts = re.fullmatch(r"(?:([0-9]{1,6}):)?(.+)=([^=]+)", text.strip(_PADDING))
        if not parts or not (name := parts[2].strip(_PADDING)):
            raise SparsightError(unreadable)
        words = re.findall(r"[^\s,;()\[\]]+", unicodedata.normalize("NFKC", parts[3]).strip(_PADDING))
        try:
            numbers = [float(word.replace("\u2212", "-")) for word in words]
        except ValueError:
            raise SparsightError(unreadable) from None
        require(not parts[1] or 1 <= int(parts[1]) <= sources, f"{text!r} is for source {parts[1]}, of {sources}")
        for own in [shapes[int(parts[1]) - 1]] if parts[1] else shapes:
            require(name not in own, f"the name {name} is used twice")
            own[name] = numbers
    return shapes


@contextlib.contextmanager
def _csv_rows(path: Path, columns: list[str]) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Each row is flushed into the file itself, so that nothing is lost if the program is killed."""

    def as_text(cell: Any) -> Any:  # a spreadsheet would run it as a formula
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", buffering=1, encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            yield lambda line: writer.writerow(as_text(line[column]) for column in columns)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SparsightError(f"cannot write {path}: {error.strerror}") from error


def _line(timed: "TimedEvent", several: bool) -> dict[str, Any]:
    line = {"time": timed.time and round(timed.time, 3), "frame": timed.frame, **timed.event._asdict()}
    return line | {"source": timed.source} if several else line


def command(
    model: options.ModelName,
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Videos, folders of frames, cameras or streams.")],
    line: Lines = None,
    zone: Zones = None,
    fps: Fps = None,
    classes: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Count only this class. Default: all.")
    ] = None,
    csv_path: Annotated[Path | None, Option("--csv", help="Also write the events to this file.")] = None,
    backend: options.Backend = "numba",
    threshold: options.Threshold = None,
    min_size: options.MinSize = None,
    max_size: options.MaxSize = None,
    band: options.Band = None,
    mask: Mask = None,
    threads: options.Threads = 1,
    every: options.Every = 1,
    skip_unchanged: SkipUnchanged = True,
    force: options.Force = False,
    _: Annotated[bool, Option("--json", help="Events are always JSON.")] = False,
) -> None:
    """Count objects that cross lines, or enter and leave zones.

    Each event is a line of JSON. It is `left` or `right`, the side reached when facing from the line's first point to
    its second; or `enter` or `leave`. Totals go to standard error at the end. `sparsight demo` lets you draw the lines.

    With several sources, 2:NAME=... is for the second alone. With no line or zone, the whole frame is the zone.
    """
    from sparsight.inference import Detector
    from sparsight.runtime.files import check_output
    from sparsight.runtime.frames import MAX_FRAME_SIDE as FAR
    from sparsight.runtime.media.video import open_source
    from sparsight.runtime.tracking.counter import Counter
    from sparsight.runtime.tracking.tracker import Tracker
    from sparsight.runtime.tracking.watching import Watch, watched

    lines = parse_shapes(line or [], len(sources), LINE_EXAMPLE)
    zones = parse_shapes(zone or [], len(sources), ZONE_EXAMPLE)
    detector = Detector.load(model, backend, threads)
    wanted = list(dict.fromkeys(classes or detector.classes))
    detector.class_thresholds(dict.fromkeys(wanted, threshold or 0))  # refuses an unknown class, or a bad threshold
    scan = scan_options(min_size, max_size, band, mask)
    counters = [
        Counter(
            Tracker(detector, every=every, threshold=threshold, skip_unchanged=skip_unchanged, **scan),
            own_lines,
            own_zones if own_lines or own_zones else {"frame": [0, 0, FAR, 0, FAR, FAR, 0, FAR]},
        )
        for own_lines, own_zones in zip(lines, zones, strict=True)
    ]
    if csv_path:
        check_output(csv_path, force=force, inputs=[model, *sources, *([mask] if mask else [])])
    several, failed = len(sources) > 1, False
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(open_source(name, fps, printing.remark, BACKLOG)) for name in sources]
        for source in opened:
            if source.stills:
                printing.remark(f"{source.name} has no times. Give --fps for them, and for steadier tracks.")
        write_row = stack.enter_context(_csv_rows(csv_path, COLUMNS + ["source"] * several)) if csv_path else None
        watches = list(map(Watch, opened, counters))
        with contextlib.suppress(KeyboardInterrupt), contextlib.closing(watched(watches)) as news:
            for item in news:
                if isinstance(item, SparsightError):
                    printing.remark(f"error: {item}")
                    failed = True
                elif isinstance(item, Exception):
                    raise item
                elif item.event.label in wanted:
                    if write_row:
                        write_row(_line(item, several))
                    printing.print_json(_line(item, several))
    for source, counter in watches:
        for label in wanted if counter.tracker.frames else ():
            for name, totals in counter.totals(label).items():
                counts = ", ".join(f"{kind} {count}" for kind, count in totals.items())
                printing.remark(f"Total{f' of {source.name}' * several}: {name}, {label}: {counts}")
    if failed:
        sys.exit(2)
