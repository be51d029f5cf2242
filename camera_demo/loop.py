"""The demo's loop. Capture, detection and drawing each have a thread."""

import collections
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Literal, NamedTuple, Protocol

from sparsight.camera_demo.ahead import POLL_SECONDS, ahead
from sparsight.camera_demo.channels import Channel, Sighting, Totals
from sparsight.camera_demo.controls import Controls
from sparsight.camera_demo.overlay import Overlay
from sparsight.camera_demo.timings import FrameTiming, Timings
from sparsight.runtime.media.pictures import Picture, Source
from sparsight.runtime.vectors.subset import U8

Status = Literal["compiling", "paused", "waiting", "still", "playing", "live"]


class Look(NamedTuple):
    picture: Picture
    sightings: list[Sighting]
    unbroken: bool  # it follows the last with no pause, outage or compiling between
    again: bool  # a held frame, after a change of the controls
    lap: int  # of a clip that loops

    @property
    def totals(self) -> Totals:
        """Of all channels together."""
        sums: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for sighting in self.sightings:
            for name, counts in (sighting.totals or {}).items():
                sums[name].update(counts)
        return {name: dict(counts) for name, counts in sums.items()}


class View(Protocol):
    draws_itself: bool  # so it needs no canvas
    has_viewer: bool  # a file does not start before this

    def show(self, look: Look | None, canvas: U8 | None) -> None:
        """Called for each frame, and with None while there is none. It never waits for the viewer."""


class Demo:
    def __init__(self, source: Source, channels: Sequence[Channel], backend: str) -> None:
        self.source, self.channels, self.backend = source, channels, backend
        self.controls, self.timings = Controls(channels), Timings()
        self.overlay = Overlay(self.controls, backend)
        self.latest: Look | None = None
        self._compiling = self._still = self._unbroken = False

    @property
    def status(self) -> Status:
        if self._compiling:
            return "compiling"
        if self._still:
            return "still"
        if self.controls.paused:
            return "paused"
        if self.source.waiting or self.latest is None:
            return "waiting"
        return "live" if self.source.live else "playing"

    def _get_ready(self, image: U8) -> bool:
        """Whether that took any work."""
        shapes = self.controls.shapes
        cold = [channel for channel in self.channels if not channel.is_ready(shapes)]
        self._compiling = bool(cold)
        for channel in cold:
            channel.get_ready(image, shapes)
            self._unbroken = False
        self._compiling = False
        return bool(cold)

    def _held(self, picture: Picture, lap: int) -> Iterator[Look]:
        """While paused, or while an image is shown, the controls act on the last frame."""
        controls = self.controls
        while (controls.paused or self._still) and not controls.stopping:
            self._unbroken = False
            if controls.retuned.wait(POLL_SECONDS):
                controls.retuned.clear()
                self._get_ready(picture.image)
                fresh = picture._replace(captured=time.perf_counter())
                yield Look(fresh, [channel.look_again(picture.image) for channel in self.channels], False, True, lap)

    def _wait_until(self, moment: float) -> None:
        while not self.controls.stopping and (left := moment - time.perf_counter()) > 0:
            time.sleep(min(left, POLL_SECONDS))

    def _lap(self, pictures: Iterator[Picture | None], lap: int, view: View | None) -> Iterator[Look]:
        """A file that is watched plays at its own times."""
        live, origin, resumed = self.source.live, 0.0, 0.0
        for picture in pictures:
            if self.controls.stopping:
                return
            if picture is None:
                continue
            if self._get_ready(picture.image) and live:  # that frame is old by now
                continue
            while view and not (live or view.has_viewer or self.controls.stopping):
                time.sleep(POLL_SECONDS)
            if view and not live:
                shown = picture.number * picture.duration if picture.time is None else picture.time
                now = time.perf_counter()
                # After a break, or when far behind, it plays on from here and does not hurry to catch up.
                if not self._unbroken or picture.number == 0 or now - origin - shown > picture.duration:
                    origin = now - shown + picture.duration * (picture.number == 0 and lap > 0)
                self._wait_until(origin + shown)
            picture = picture._replace(captured=max(picture.captured, resumed) if live else time.perf_counter())
            self.controls.retuned.clear()
            sightings = [channel.look(picture.image, picture.time, self.controls.shapes) for channel in self.channels]
            unbroken, self._unbroken = self._unbroken and not picture.resumes, True
            yield Look(picture, sightings, unbroken, False, lap)
            yield from self._held(picture, lap)
            resumed = resumed if self._unbroken else time.perf_counter()

    def _looks(self, view: View | None, looping: bool) -> Iterator[Look]:
        for lap in itertools.count():
            last = None
            with ExitStack() as stack:
                pictures = iter(self.source) if self.source.live else stack.enter_context(ahead(self.source, 2))
                for last in self._lap(pictures, lap, view):
                    yield last
            if self.controls.stopping or not (looping and last):
                return
            self._still = last.picture.number == 0
            yield from self._held(last.picture, lap)

    def run(
        self,
        view: View | None = None,
        save: Callable[[U8, float | None, float], None] | None = None,
        report: Callable[[dict[str, Any]], None] | None = None,
        max_frames: int | None = None,
        looping: bool = False,
    ) -> None:
        """Until the source ends, `max_frames` are done, or the viewer quits.

        With `looping`, a clip plays round and round and an image stays. Only the first lap is saved.
        """
        with ExitStack() as stack:
            looks = stack.enter_context(ahead(self._looks(view, looping and self.source.repeatable), 1))
            stack.callback(self._stop)
            for look in looks:
                canvas = None
                if look:
                    saving = save if not (look.lap or look.again) else None
                    canvas = self._finish(look, drawn=bool(saving or not (view and view.draws_itself)))
                    if saving and canvas is not None:
                        saving(canvas, look.picture.time, look.picture.duration)
                    if report:
                        report(self._record(look))
                if view:
                    view.show(look, canvas)
                if self.controls.stopping or self.timings.frames == max_frames:
                    break

    def _stop(self) -> None:
        self.controls.stopping = True
        if self.source.live:
            self.source.close()

    def _finish(self, look: Look, drawn: bool) -> U8 | None:
        """Measures the frame, and draws it if anything needs that."""
        picture, sightings, timings = look.picture, look.sightings, self.timings
        if self.latest and look.unbroken and self.source.live:
            timings.dropped += picture.number - self.latest.picture.number - 1
        self.latest, start = look, time.perf_counter()
        canvas = self.overlay.annotated(picture.image, sightings, look.totals) if drawn else None
        # The first frame of a member needs its own figures on it. Otherwise the panel's drawing is timed too.
        first = not look.unbroken
        if canvas is not None and not first:
            self.overlay.draw_panel(canvas, timings)
        drawing = time.perf_counter() - start if drawn else None
        timings.add(FrameTiming.of(picture, sightings, drawing), look.unbroken, new_frame=not look.again)
        if canvas is not None and first:
            self.overlay.draw_panel(canvas, timings, afresh=True)
        return canvas

    def _record(self, look: Look) -> dict[str, Any]:
        picture, sightings, timing = look.picture, look.sightings, self.timings.recent[-1]
        return {
            "source": picture.source,
            "frame": picture.number,
            "time": round(picture.number * picture.duration if picture.time is None else picture.time, 4),
            "boxes": [row for one in sightings for row in one.found.rows()],
            "labels": [name for one in sightings for name in one.names],
            "tracks": [track for one in sightings if one.found.track is not None for track in one.found.track.tolist()],
            "members": [one.member for one in sightings if one.member is not None],
            "timings_ms": {name: round(1e3 * part.seconds, 4) for name, part in timing.parts.items()},
            "latency_ms": round(1e3 * timing.detection, 4),
            "age_ms": round(1e3 * timing.age, 3),
            "dropped": self.timings.dropped,
        } | ({"counts": look.totals} if look.totals else {})
