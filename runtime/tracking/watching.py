"""Counting on several sources at once, with a thread for each."""

import queue
import threading
from collections.abc import Generator, Sequence
from typing import NamedTuple

from sparsight.runtime.errors import require
from sparsight.runtime.media.pictures import Source
from sparsight.runtime.tracking.counter import Counter, Event

MAX_UNREAD_EVENTS = 10_000


class Watch(NamedTuple):
    source: Source
    counter: Counter


class TimedEvent(NamedTuple):
    source: str
    frame: int
    time: float | None
    event: Event


def _require_in_view(watch: Watch, width: int, height: int) -> None:
    for name, corners in watch.counter.shapes.items():
        require(
            (corners.max(axis=0) > 0).all() and (corners.min(axis=0) < (width, height)).all(),
            f"{name} lies outside the picture of {watch.source.name}, which is {width}x{height}",
        )


def watched(watches: Sequence[Watch]) -> Generator[TimedEvent | Exception, None, None]:
    """Events as they happen, until every source has ended. One that fails gives its error, and the rest go on."""
    news: queue.Queue[TimedEvent | Exception | None] = queue.Queue(MAX_UNREAD_EVENTS)
    stopping = threading.Event()

    def follow(watch: Watch) -> None:
        try:
            for picture in watch.source:
                if stopping.is_set():
                    break
                if not watch.counter.tracker.frames:
                    _require_in_view(watch, picture.image.shape[1], picture.image.shape[0])
                watch.counter.tracker.update(picture.image, picture.time)
                for event in watch.counter.update():
                    news.put(TimedEvent(watch.source.name, picture.number, picture.time, event))
        except Exception as error:
            news.put(error)
        finally:
            news.put(None)

    for watch in watches:
        threading.Thread(target=follow, args=[watch], daemon=True).start()
    running = len(watches)
    try:
        while running:
            try:
                item = news.get(timeout=0.2)  # on Windows, Ctrl-C cannot end a wait
            except queue.Empty:
                continue
            if item is None:
                running -= 1
            else:
                yield item
    finally:
        stopping.set()
        for watch in watches:
            if watch.source.live:
                watch.source.close()
        while running:
            running -= news.get() is None
