import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.commands.count import LINE_EXAMPLE, ZONE_EXAMPLE, Lines, Zones, parse_shapes
from sparsight.commands.detect import Fps, Mask, SkipUnchanged, scan_options
from sparsight.runtime import units
from sparsight.runtime.errors import require
from sparsight.runtime.media.addresses import reveal


def _saver(stack: contextlib.ExitStack, path: Path, source: Any, force: bool) -> Callable[..., None]:
    import cv2

    from sparsight.runtime.files import check_output, write_atomically

    require(path.resolve() != Path(source.name[:255]).resolve(), f"{path} is the source; save under another name")
    check_output(path, force=force, inputs=[source.name[:255]])
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        return lambda canvas, *_: write_atomically(path, cv2.imencode(path.suffix, canvas)[1].tobytes())
    from sparsight.runtime.media.recording import writing_video

    return stack.enter_context(writing_video(path, source.rate)).write


def _viewer(stack: contextlib.ExitStack, demo: Any, view: str, page_options: tuple[Any, ...]) -> Any:
    from sparsight.camera_demo.window import Window, can_open_window

    if view == "none":
        return None
    if view != "browser" and can_open_window():
        return stack.enter_context(contextlib.closing(Window(demo)))
    require(
        view != "window", "no window can open: it needs a display and the opencv-python package. Use --view browser"
    )
    from sparsight.camera_demo.browser import BrowserView

    page = stack.enter_context(contextlib.closing(BrowserView(demo, *page_options)))
    printing.remark(f"Open {page.url}")
    return page


def _summarise(demo: Any) -> None:
    figures = (f"{key.replace('_', ' ')} {value}" for key, value in demo.timings.summary().items())
    printing.remark(f"Summary: {', '.join(figures)}")
    for name, totals in (demo.latest.totals if demo.latest else {}).items():
        printing.remark(f"Total: {name}: {', '.join(f'{kind} {count}' for kind, count in totals.items())}")


def command(
    models: Annotated[list[str] | None, Argument(metavar="[MODEL]...", help="Models or runs. Default: face.")] = None,
    source: Annotated[
        str, Option(help="A camera's index or device, a video, an image, a folder, a URL or a GStreamer pipeline.")
    ] = "0",
    save: Annotated[Path | None, Option(help="A video (.mp4, .mkv, .avi), or the last frame (.png, .jpg).")] = None,
    view: Annotated[
        Literal["auto", "window", "browser", "none"] | None,
        Option(help="Default: none for a file with --save or --json; else auto."),
    ] = None,
    host: Annotated[str, Option(help="Where the page listens. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="Default: a free one.")] = 0,
    token: Annotated[str | None, Option(envvar="SPARSIGHT_TOKEN")] = None,
    budget: Annotated[
        float | None,
        options.quantity(units.parse_time, "TIME", "With a run: hold this time for a frame, such as 10ms."),
    ] = None,
    identify: Annotated[
        Path | None, Option(metavar="MODEL", help="Name each face with this model from `sparsight grow`.")
    ] = None,
    backend: options.Backend = "numba",
    threshold: options.Threshold = None,
    min_size: options.MinSize = None,
    max_size: options.MaxSize = None,
    band: options.Band = None,
    mask: Mask = None,
    line: Lines = None,
    zone: Zones = None,
    fps: Fps = None,
    threads: options.Threads = 1,
    track: Annotated[bool, Option(help="Confirm objects over frames, smooth them, and give ids.")] = True,
    every: options.Every = 1,
    skip_unchanged: SkipUnchanged = True,
    frames: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Show detections, counts and measured latency on live video.

    Keys: [ and ] move along a run's front, - and + change the threshold, h hides the panel, space pauses, q quits.
    """
    from sparsight.camera_demo.channels import Channel
    from sparsight.camera_demo.counting_command import Invocation
    from sparsight.camera_demo.loop import Demo
    from sparsight.inference import Detector, Identifier
    from sparsight.runtime.media.video import open_source
    from sparsight.runtime.models.archive import RUN_FILE, Run
    from sparsight.runtime.models.loading import load_model

    models = models or ["face"]
    loaded = [Run.load(name) if Path(name, RUN_FILE).exists() else load_model(name) for name in models]
    require(
        budget is None or any(isinstance(one, Run) for one in loaded),
        "--budget moves along a front, so it needs a run in place of a model",
    )
    require(track or not (line or zone), "counting needs tracks, so leave --no-track out")
    (lines,), (zones,) = parse_shapes(line or [], 1, LINE_EXAMPLE), parse_shapes(zone or [], 1, ZONE_EXAMPLE)
    namer = Identifier.load(identify, backend).names if identify else None
    scan = scan_options(min_size, max_size, band, mask)
    shared = {"--fps": fps, "--min-size": min_size, "--max-size": max_size, "--band": band, "--mask": mask}
    shared["--every"] = every if every > 1 else None
    words = [str(word) for pair in shared.items() if pair[1] is not None for word in pair]
    invocation = Invocation(models, source, words + ["--scan-all"] * (not skip_unchanged), reveal(source) != source)
    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(open_source(source, fps, printing.remark))
        channels = [
            Channel(
                one,
                lambda model: Detector(model, backend, threads, timed=True),
                tracking=bool(lines or zones) or (track and not opened.stills),
                every=every,
                skip_unchanged=skip_unchanged,
                threshold=threshold,
                budget_seconds=budget and budget / 1e9 / len(loaded),
                namer=namer if index == 0 else None,
                **scan,
            )
            for index, one in enumerate(loaded)
        ]
        demo = Demo(opened, channels, backend)
        for shapes in lines, zones:
            for name, points in shapes.items():
                demo.controls.add_shape(name, points, is_line=shapes is lines)
        writer = _saver(stack, save, opened, force) if save else None
        view = view or ("none" if (save or as_json) and not opened.live else "auto")
        viewer = _viewer(stack, demo, view, (invocation, host, port, token and reveal(token)))
        stack.callback(_summarise, demo)
        with contextlib.suppress(KeyboardInterrupt):
            looping = bool(viewer and viewer.draws_itself)
            demo.run(viewer, writer, printing.print_json if as_json else None, frames, looping)
