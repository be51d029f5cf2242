"""Opening a source of frames by its name: an image, a folder, a video, a camera or a stream."""

import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sparsight.runtime.errors import require
from sparsight.runtime.media.addresses import is_address, is_pipeline, reveal, shown_name
from sparsight.runtime.media.images import images_in, is_image, read_image
from sparsight.runtime.media.pictures import DEFAULT_RATE, Notify, Picture, Source


def natural_order(path: Path) -> list[list[str | int]]:
    """frame2 comes before frame10."""
    return [
        [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in path.parts
    ]


class Images(Source):
    """An image, or a folder of them. With a rate, they are the frames of a video."""

    def __init__(self, path: Path, rate: float | None) -> None:
        self.name, self.rate, self.stills = str(path), rate or DEFAULT_RATE, rate is None
        self._paths = sorted(images_in(path), key=natural_order) if path.is_dir() else [path]
        require(self._paths, f"{path} has no images")

    def __iter__(self) -> Iterator[Picture]:
        for number, path in enumerate(self._paths):
            start = time.perf_counter()
            image = read_image(path)
            now, shown = time.perf_counter(), None if self.stills else number / self.rate
            yield Picture(image, str(path), number, shown, 1 / self.rate, now, now - start)


def _open(given: str, rate: float | None, notify: Notify, backlog: int) -> Source:
    address = reveal(given)
    name = given if address != given else shown_name(given)
    camera = address.startswith("/dev/video") or (address.isdecimal() and not Path(address[:255]).exists())
    if camera or is_address(address):
        from sparsight.runtime.media import live

        if camera or (is_pipeline(address) and not re.match(r"\w+://", address)):
            return live.LiveSource(live.Camera(address, name), notify, backlog)
        stream = live.Stream(address, name)
        return stream.as_file(rate, notify) or live.LiveSource(stream, notify, backlog)
    path = Path(address)
    require(path.exists(), f"{path} does not exist")
    if path.is_dir() or is_image(path):
        return Images(path, rate)
    from sparsight.runtime.media.clips import Clip

    # An absolute path cannot be read as one of FFmpeg's protocols.
    return Clip(str(path.absolute()), str(path), rate, notify)


@contextmanager
def open_source(
    source: str | Path, rate: float | None = None, notify: Notify = lambda _: None, backlog: int = 1
) -> Iterator[Source]:
    """`rate` makes a folder a video, and replaces a file's timestamps. `notify` is told of outages and damage.

    A live source keeps its newest `backlog` frames for a reader that falls behind.
    """
    require(rate is None or 0.01 <= rate <= 1000, f"the rate must be from 0.01 to 1000 frames a second, but is {rate}")
    with closing(_open(str(source), rate, notify, backlog)) as opened:
        yield opened
