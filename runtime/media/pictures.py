"""What every source of frames gives."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from sparsight.runtime.vectors.subset import U8

DEFAULT_RATE = 25.0  # frames a second, where a source states none

Notify = Callable[[str], None]


class Picture(NamedTuple):
    image: U8  # grey or BGR, upright, with square pixels
    source: str
    number: int  # from 0 in its source; a live source's dropped frames leave gaps
    time: float | None  # seconds from the source's first frame; None for images with no rate
    duration: float  # for which it is shown
    captured: float  # by time.perf_counter
    capture_seconds: float  # spent reading and decoding
    resumes: bool = False  # the first that is given after an outage


class Source:
    """Iterating over a file gives every frame, from the first. Iterating over a live source gives the newest."""

    name: str  # holds no secret
    rate = DEFAULT_RATE
    seconds: float | None = None  # its length, where a video states one
    live = False
    repeatable = True  # a pipe is not
    stills = False  # separate images, which need not follow one another
    waiting = False  # a live source has no picture yet, or is lost

    def __iter__(self) -> Iterator[Picture]:
        raise NotImplementedError

    def close(self) -> None:
        """Ends the iteration of a live source, from any thread."""
