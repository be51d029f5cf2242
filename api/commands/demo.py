import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sparsight.commands import options, printing
from sparsight.runtime import units


def _saver(stack: contextlib.ExitStack, path: Path, source: Any, force: bool) -> Callable[..., None]:
    import cv2

    from sparsight.runtime.errors import require
    from sparsight.runtime.files import check_output, write_atomically
    from sparsight.runtime.media.recording import writing_video

    require(path.resolve() != Path(source.name[:255]).resolve(), f"{path} is the source; save under another name")
    check_output(path, force=force)
    if path.suffix.lower() in (".png", ".jpg", ".jpeg"):
        return lambda canvas, *_: write_atomically(path, cv2.imencode(path.suffix, canvas)[1].tobytes())
    return stack.enter_context(writing_video(path, source.rate)).write


def _viewer(stack: contextlib.ExitStack, demo: Any, view: str, address: tuple[str, int, str | None]) -> Any:
    from sparsight.camera_demo.window import Window, can_open_window
    from sparsight.runtime.errors import require

    if view == "none":
        return None
    if view != "browser" and can_open_window():
        return stack.enter_context(contextlib.closing(Window(demo)))
    require(
        view != "window", "no window can open: it needs a display and the opencv-python package. Use --view browser"
    )
    from sparsight.camera_demo.browser import BrowserView

    page = stack.enter_context(contextlib.closing(BrowserView(demo, *address)))
    printing.remark(f"Open {page.url}")
    return page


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
    threads: options.Threads = 1,
    track: Annotated[bool, Option(help="Confirm objects over frames, smooth them, and give ids.")] = True,
    every: options.Every = 1,
    frames: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Show detections and measured latency on live video.

    Keys: [ and ] move along a run's front, - and + change the threshold, h hides the panel, space pauses, q quits.
    """
    from sparsight.camera_demo.channels import Channel
    from sparsight.camera_demo.loop import Demo
    from sparsight.inference import Detector, Identifier
    from sparsight.runtime.errors import require
    from sparsight.runtime.media.video import open_source
    from sparsight.runtime.models.archive import RUN_FILE, Run
    from sparsight.runtime.models.loading import load_model

    loaded = [Run.load(name) if Path(name, RUN_FILE).exists() else load_model(name) for name in models or ["face"]]
    require(
        budget is None or any(isinstance(one, Run) for one in loaded),
        "--budget moves along a front, so it needs a run in place of a model",
    )
    namer = Identifier.load(identify, backend).names if identify else None
    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(open_source(source, notify=printing.remark))
        channels = [
            Channel(
                one,
                lambda model: Detector(model, backend, threads, timed=True),
                tracking=track and not opened.stills,
                every=every,
                threshold=threshold,
                budget_seconds=budget and budget / 1e9 / len(loaded),
                namer=namer if index == 0 else None,
                min_size=min_size,
                max_size=max_size,
                band=options.parse_band(band),
            )
            for index, one in enumerate(loaded)
        ]
        demo = Demo(opened, channels, backend)
        stack.callback(
            lambda: printing.remark(
                "Summary: "
                + ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in demo.timings.summary().items())
            )
        )
        writer = _saver(stack, save, opened, force) if save else None
        viewer = _viewer(
            stack, demo, view or ("none" if (save or as_json) and not opened.live else "auto"), (host, port, token)
        )
        with contextlib.suppress(KeyboardInterrupt):
            demo.run(viewer, writer, printing.print_json if as_json else None, frames)
