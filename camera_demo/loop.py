"""The demo's loop. Capture, detection and drawing each have a thread."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeVar

from sparsight.camera_demo.channels import Channel, Sighting
from sparsight.camera_demo.overlay import Overlay
from sparsight.camera_demo.timings import FrameTiming, Timings
from sparsight.runtime.media.pictures import Picture, Source
from sparsight.runtime.vectors.subset import U8

Item = TypeVar("Item")

POLL_SECONDS = 0.05
THRESHOLD_STEP = 0.05


class View(Protocol):
    def show(self, canvas: U8 | None) -> None:
        """Called for each frame, and with None while there is none. It never waits for the viewer."""


@contextmanager
def _ahead(items: Iterable[Item], depth: int) -> Iterator[Iterator[Item | None]]:
    """Produce items on another thread. None is given while none is ready, and an error is passed on in its turn."""
    ready: queue.Queue[Any] = queue.Queue(depth)
    abandoned = threading.Event()

    def offer(item: Any) -> None:
        while not abandoned.is_set():
            try:
                ready.put(item, timeout=POLL_SECONDS)
                return
            except queue.Full:
                continue

    def produce() -> None:
        try:
            for item in items:
                offer(item)
                if abandoned.is_set():
                    break
            offer(StopIteration())
        except Exception as error:
            offer(error)

    def consume() -> Iterator[Item | None]:
        while not abandoned.is_set():
            try:
                item = ready.get(timeout=POLL_SECONDS)
            except queue.Empty:
                item = None
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        abandoned.set()
        thread.join()


class Demo:
    def __init__(self, source: Source, channels: Sequence[Channel], backend: str) -> None:
        self._source, self._channels = source, channels
        self.overlay, self.timings = Overlay(channels, backend), Timings()
        self.stopping = self._paused = False

    def press(self, key: str) -> None:
        """The window and the browser page share these controls."""
        self.stopping |= key in ("q", "Escape")
        self._paused ^= key == " "
        self.overlay.hidden ^= key == "h"
        for channel in self._channels:
            if step := {"[": -1, "ArrowLeft": -1, "]": 1, "ArrowRight": 1}.get(key):
                channel.move_to(channel.position + step)
            change = {"-": -THRESHOLD_STEP, "+": THRESHOLD_STEP, "=": THRESHOLD_STEP}.get(key, 0)
            channel.threshold = min(max(channel.threshold + change, 0), 1)

    def _looks(self, pictures: Iterable[Picture | None]) -> Iterator[tuple[Picture, list[Sighting]]]:
        warm = False
        for picture in filter(None, pictures):
            if not warm:
                for channel in self._channels:
                    channel.warm_up(picture.image)
                warm = True
                if self._source.live:  # that frame is old by now
                    continue
                picture = picture._replace(captured=time.perf_counter())
            yield picture, [channel.look(picture.image) for channel in self._channels]

    def run(
        self,
        view: View | None = None,
        save: Callable[[U8, float | None, float], None] | None = None,
        report: Callable[[dict[str, Any]], None] | None = None,
        max_frames: int | None = None,
    ) -> None:
        """Until the source ends, `max_frames` are done, or `stopping` is set.

        A file that is watched plays at its own rate.
        """
        source, last, due = self._source, None, 0.0
        with ExitStack() as stack:
            pictures = source if source.live else stack.enter_context(_ahead(source, 2))
            looks = stack.enter_context(_ahead(self._looks(pictures), 1))
            if source.live:
                stack.callback(source.close)
            for look in looks:
                if look:
                    picture, sightings = look
                    skipped = picture.number - last - 1 if source.live and last is not None else 0
                    self.timings.dropped, last = self.timings.dropped + skipped, picture.number
                    canvas = self._draw(picture, sightings)
                    if save:
                        save(canvas, picture.time, picture.duration)
                    if report:
                        report(self._record(picture, sightings))
                if view:
                    if look and not source.live:
                        time.sleep(max(due - time.perf_counter(), 0))
                        due = max(due, time.perf_counter() - 1 / source.rate) + 1 / source.rate
                    view.show(canvas if look else None)
                    while self._paused and not self.stopping:
                        time.sleep(POLL_SECONDS)
                        view.show(None)
                if self.stopping or self.timings.frames == max_frames:
                    break

    def _draw(self, picture: Picture, sightings: list[Sighting]) -> U8:
        start = time.perf_counter()
        canvas, zoom = self.overlay.canvas(picture.image)
        self.overlay.draw_boxes(canvas, zoom, sightings)
        first = not self.timings.frames  # a single image needs its own figures on it
        if first:
            self.timings.add(FrameTiming.of(picture, sightings, time.perf_counter() - start))
        self.overlay.draw_panel(canvas, self.timings)
        if not first:
            self.timings.add(FrameTiming.of(picture, sightings, time.perf_counter() - start))
        return canvas

    def _record(self, picture: Picture, sightings: list[Sighting]) -> dict[str, Any]:
        timing = self.timings.recent[-1]
        return {
            "source": picture.source,
            "frame": picture.number,
            "boxes": [row for one in sightings for row in one.found.rows()],
            "labels": [name for one in sightings for name in one.names or [one.label] * len(one.found)],
            "tracks": [track for one in sightings if one.found.track is not None for track in one.found.track.tolist()],
            "members": [channel.front[channel.position].id for channel in self._channels if channel.front],
            "timings_ms": {name: round(1e3 * part.seconds, 4) for name, part in timing.parts.items()},
            "latency_ms": round(1e3 * timing.detection, 4),
            "age_ms": round(1e3 * timing.age, 3),
            "time": round(timing.finished - self.timings.first, 4),
            "dropped": self.timings.dropped,
        }
