"""Drawing boxes, lines, zones and measured latency on a frame, for a window or a recording."""

import math
import time
from collections.abc import Sequence

import cv2
import numpy as np

from sparsight.camera_demo.channels import Channel, Sighting, Totals
from sparsight.camera_demo.controls import Controls
from sparsight.camera_demo.ink import ACCENTS, DARK, DIM, GREY, WHITE, Colour, fill, text_width, write
from sparsight.camera_demo.timings import OWN_PARTS, WINDOW, Figures, Timings
from sparsight.runtime.tracking.shapes import LINE_CORNERS
from sparsight.runtime.units import show_time
from sparsight.runtime.vectors.subset import U8

MIN_HEIGHT = 420  # a smaller frame is enlarged, so that text stays legible
REFRESH_SECONDS, REFRESH_FRAMES = 0.25, 15  # the panel is redrawn this often, and only blended in between
PANEL_WIDTH, LINE, MARGIN, TEXT = 218, 14, 8, 8.5  # in units of 1/480 of the frame


def _ms(seconds: float) -> str:
    return show_time(1e9 * seconds)


def _unit(canvas: U8) -> float:
    return round(max(min(canvas.shape[0] / 540, canvas.shape[1] / 720), 1.0), 1)


def _caption(canvas: U8, text: str, x: float, bottom: float, colour: Colour) -> None:
    unit = _unit(canvas)
    length = text_width(text, TEXT * unit) + 6 * unit
    left = max(min(x, canvas.shape[1] - length), 0)
    top = max(min(bottom, canvas.shape[0]) - LINE * unit, 0)
    fill(canvas, left, top, length, LINE * unit, colour)
    write(canvas, text, left + 3 * unit, top + (LINE - 3) * unit, TEXT * unit, DARK)


def captions(sighting: Sighting) -> list[str]:
    found = sighting.found
    tracks = [""] * len(found) if found.track is None else [f" #{track}" for track in found.track.tolist()]
    return [
        f"{name}{track} {score:.2f}" for name, track, score in zip(sighting.names, tracks, found.score, strict=True)
    ]


def colour_numbers(channels: Sequence[Channel], sightings: list[Sighting]) -> list[list[int]]:
    """For each box of each sighting: each class of each channel has its own."""
    firsts = np.cumsum([0, *(len(channel.classes) for channel in channels)])
    return [(first + one.found.class_id).tolist() for first, one in zip(firsts, sightings, strict=False)]


class Overlay:
    def __init__(self, controls: Controls, backend: str) -> None:
        self._controls, self._backend = controls, backend
        self._panel: U8 = np.zeros((1, 1, 3), np.uint8)
        self._drawn_at, self._drawn_frames = 0.0, 0
        self._drawn_for: tuple[int, int, int] = (0, 0, 0)  # the canvas's height and width, and the figures' revision
        self.dots: list[tuple[float, float, int, int]] = []  # where each member is shown, its channel and its position

    def annotated(self, image: U8, sightings: list[Sighting], totals: Totals) -> U8:
        """A copy of the frame in colour, with boxes, lines and zones."""
        canvas = np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), np.uint8) if image.ndim == 2 else image.copy()
        zoom = min(math.ceil(MIN_HEIGHT / min(image.shape[:2])), 8) if min(image.shape[:2]) < 360 else 1
        if zoom > 1:
            canvas = np.asarray(cv2.resize(canvas, None, fx=zoom, fy=zoom), np.uint8)
        stroke = max(round(1.5 * _unit(canvas)), 1)
        for name, corners in self._controls.shapes.items():
            places = np.rint(corners * zoom).astype(np.int32)
            cv2.polylines(canvas, [places], True, WHITE, stroke, cv2.LINE_AA)
            if len(places) == LINE_CORNERS:  # left and right are as seen along the arrow
                tip = 7 * stroke / max(math.dist(*places), 1)
                cv2.arrowedLine(canvas, places[0].tolist(), places[1].tolist(), WHITE, stroke, cv2.LINE_AA, 0, tip)
            counts = "".join(f"  {kind} {count}" for kind, count in totals.get(name, {}).items())
            lowest = places[places[:, 1].argmax()]
            _caption(canvas, name + counts, lowest[0] + 6 * stroke, lowest[1], WHITE)
        for sighting, numbers in zip(sightings, colour_numbers(self._controls.channels, sightings), strict=True):
            boxes = np.rint(sighting.found.xywh * zoom).astype(int).tolist()
            for (x, y, width, height), caption, number in zip(boxes, captions(sighting), numbers, strict=True):
                colour = ACCENTS[number % len(ACCENTS)]
                cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, stroke)
                _caption(canvas, caption, x, y, colour)
        return canvas

    def draw_panel(self, canvas: U8, timings: Timings, afresh: bool = False) -> None:
        if self._controls.panel_hidden:
            return
        now, drawn_for = time.perf_counter(), (canvas.shape[0], canvas.shape[1], timings.revision)
        aged = timings.frames - self._drawn_frames >= min(REFRESH_FRAMES, timings.frames // 2)
        stale = afresh or aged or now - self._drawn_at > REFRESH_SECONDS or drawn_for != self._drawn_for
        if stale and (figures := timings.figures()):
            self._panel = self._render(figures, timings.dropped, _unit(canvas))
            self._drawn_at, self._drawn_frames, self._drawn_for = now, timings.frames, drawn_for
        behind = canvas[: self._panel.shape[0], : self._panel.shape[1]]
        behind[:] = cv2.addWeighted(behind, 0.22, self._panel[: behind.shape[0], : behind.shape[1]], 1, 0)

    def click(self, x: float, y: float) -> None:
        """In pixels of the canvas. A click near a front's member selects it."""
        distance, channel, position = min(
            ((math.hypot(x - dot[0], y - dot[1]), *dot[2:]) for dot in self.dots), default=(math.inf, 0, 0)
        )
        if not self._controls.panel_hidden and distance < self._drawn_for[0] / 20:
            self._controls.move(channel, position)

    def _render(self, figures: Figures, dropped: int, unit: float) -> U8:
        parts, latencies, median = figures.parts, np.array(figures.latencies), figures.median
        fronts = [number for number, channel in enumerate(self._controls.channels) if len(channel.front) > 1]
        lines = 9.6 + len(parts) + 5.6 * len(fronts)
        panel = np.full((round(lines * LINE * unit), round(PANEL_WIDTH * unit), 3), DARK, np.uint8)
        left, right, line, size = MARGIN * unit, (PANEL_WIDTH - MARGIN) * unit, LINE * unit, TEXT * unit

        write(panel, _ms(median), left, 1.75 * line, 1.8 * size, ACCENTS[0])
        write(panel, "median frame", right, 1.15 * line, size, GREY, right=True)
        write(panel, f"99%: {_ms(figures.tail)}", right, 2.1 * line, size, WHITE, right=True)
        xs = right - (right - left) * np.arange(len(latencies))[::-1] / (WINDOW - 1)
        graph = np.column_stack([xs, (4.5 - 2 * latencies / max(latencies.max(), 1.5 * median, 1e-9)) * line])
        fill(panel, left, 4.5 * line, right - left, 0, DIM)
        cv2.polylines(
            panel, [np.rint(16 * graph).astype(np.int32)], False, ACCENTS[0], max(round(unit), 1), cv2.LINE_AA, 4
        )

        write(panel, "a frame", 150 * unit, 5.6 * line, size, GREY, right=True)
        write(panel, "a region", right, 5.6 * line, size, GREY, right=True)
        y, longest = 5.6 * line, max(1e-9, *(part.seconds for part in parts.values()))
        for name, part in parts.items():
            y += line
            fill(
                panel,
                left,
                y + 1.5 * unit,
                142 * unit * part.seconds / longest,
                unit / 2,
                GREY if name in OWN_PARTS else ACCENTS[0],
            )
            write(panel, name[-15:], left, y - unit, size, WHITE)
            write(panel, _ms(part.seconds), 150 * unit, y - unit, size, WHITE, right=True)
            if part.regions:
                write(panel, _ms(part.seconds / part.regions), right, y - unit, size, ACCENTS[1], right=True)
        thresholds = ", ".join(show_thresholds(channel.thresholds) for channel in self._controls.channels)
        footer = [
            (f"{figures.rate:.0f} fps" if figures.rate else "", f"{dropped} dropped"),
            (f"age {_ms(figures.age)}", f"{figures.unchanged:.0%} unchanged"),
            (f"threshold {thresholds}", self._backend),
        ]
        for row, (first, second) in enumerate(footer):
            write(panel, first, left, y + (1.4 + row) * line, size, GREY if row else WHITE)
            write(panel, second, right, y + (1.4 + row) * line, size, GREY if row else WHITE, right=True)
        self.dots = [
            (*place, number, position)
            for row, number in enumerate(fronts)
            for position, place in enumerate(
                _draw_front(panel, self._controls.channels[number], y + (4 + 5.6 * row) * line, unit)
            )
        ]
        return panel


def show_thresholds(thresholds: tuple[float, ...]) -> str:
    least, most = f"{min(thresholds):.2f}", f"{max(thresholds):.2f}"
    return least if least == most else f"{least} to {most}"


def _draw_front(panel: U8, channel: Channel, top: float, unit: float) -> list[tuple[float, float]]:
    line, left, right = LINE * unit, (MARGIN + 3) * unit, (PANEL_WIDTH - MARGIN - 3) * unit
    position = channel.position
    member = channel.front[position]
    held = f"holds {_ms(channel.budget_seconds)}" if channel.budget_seconds else "[ ] or click"
    write(panel, f"id {member.id}: {member.error_test:.1%} error", MARGIN * unit, top + 0.9 * line, TEXT * unit, WHITE)
    write(panel, held, right + 3 * unit, top + 0.9 * line, TEXT * unit, GREY, right=True)
    places = np.rint(np.array(channel.front_places) * (right - left, 3.3 * line) + (left, top + 1.6 * line))
    dots = places.astype(np.int32)
    cv2.polylines(panel, [dots], False, DIM, max(round(unit), 1), cv2.LINE_AA)
    for dot in dots.tolist():
        cv2.circle(panel, dot, round(2 * unit), GREY, cv2.FILLED, cv2.LINE_AA)
    cv2.circle(panel, dots[position].tolist(), round(4 * unit), ACCENTS[1], cv2.FILLED, cv2.LINE_AA)
    return [(x, y) for x, y in dots.tolist()]
