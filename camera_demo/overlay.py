"""Drawing boxes and measured latency on a frame."""

import math
import time
from collections.abc import Sequence

import cv2
import numpy as np

from sparsight.camera_demo.channels import Channel, Sighting
from sparsight.camera_demo.ink import ACCENTS, DARK, DIM, GREY, WHITE, fill, text_width, write
from sparsight.camera_demo.timings import WINDOW, Timings
from sparsight.runtime.units import show_time
from sparsight.runtime.vectors.subset import U8

MIN_HEIGHT = 420  # a smaller frame is enlarged, so that text stays legible
REFRESH_SECONDS, REFRESH_FRAMES = 0.25, 15  # the panel is redrawn this often, and only blended in between
PANEL_WIDTH, LINE, MARGIN, TEXT = 218, 14, 8, 8.5  # in units of 1/480 of the frame


def _ms(seconds: float) -> str:
    return show_time(1e9 * seconds)


class Overlay:
    def __init__(self, channels: Sequence[Channel], backend: str) -> None:
        self._channels, self._backend, self.hidden = channels, backend, False
        self._panel: U8 = np.zeros((1, 1, 3), np.uint8)
        self._drawn, self._shape = (0.0, 0), (0, 0)
        self._dots: list[tuple[float, float, Channel, int]] = []  # where each member of a front is shown

    def canvas(self, image: U8) -> tuple[U8, float]:
        """The frame in colour, and how much it was enlarged."""
        colour = np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2BGR), np.uint8) if image.ndim == 2 else image
        zoom = min(math.ceil(MIN_HEIGHT / min(image.shape[:2])), 8) if min(image.shape[:2]) < 360 else 1
        return (np.asarray(cv2.resize(colour, None, fx=zoom, fy=zoom), np.uint8) if zoom > 1 else colour), zoom

    def draw_boxes(self, canvas: U8, zoom: float, sightings: list[Sighting]) -> None:
        unit = self._unit(canvas)
        for number, (label, found, names, _) in enumerate(sightings):
            colour = ACCENTS[number % len(ACCENTS)]
            for index, (x, y, width, height) in enumerate((found.xywh * zoom).round().astype(int).tolist()):
                cv2.rectangle(canvas, (x, y), (x + width, y + height), colour, max(round(1.5 * unit), 1))
                track = "" if found.track is None else f" #{found.track[index]}"
                caption = f"{names[index] if names else label}{track} {found.score[index]:.2f}"
                top, length = max(y - LINE * unit, 0), text_width(caption, TEXT * unit) + 6 * unit
                left = max(min(x, canvas.shape[1] - length), 0)
                fill(canvas, left, top, length, LINE * unit, colour)
                write(canvas, caption, left + 3 * unit, top + (LINE - 3) * unit, TEXT * unit, DARK)

    def draw_panel(self, canvas: U8, timings: Timings) -> None:
        if self.hidden or not timings.recent:
            return
        now = time.perf_counter()
        stale = now - self._drawn[0] > REFRESH_SECONDS or timings.frames - self._drawn[1] >= min(
            REFRESH_FRAMES, timings.frames // 2
        )
        if stale or canvas.shape[:2] != self._shape:
            self._panel, self._drawn, self._shape = (
                self._render(timings, self._unit(canvas)),
                (now, timings.frames),
                canvas.shape[:2],
            )
        behind = canvas[: self._panel.shape[0], : self._panel.shape[1]]
        behind[:] = cv2.addWeighted(behind, 0.22, self._panel[: behind.shape[0], : behind.shape[1]], 1, 0)

    def click(self, x: float, y: float) -> None:
        """`x` and `y` are shares of the picture. A click near a front's member selects it."""
        distances = [math.hypot(x * self._shape[1] - dot[0], y * self._shape[0] - dot[1]) for dot in self._dots]
        if distances and not self.hidden and min(distances) < self._shape[0] / 20:
            _, _, channel, position = self._dots[distances.index(min(distances))]
            channel.move_to(position)
            self._drawn = 0.0, 0

    @staticmethod
    def _unit(canvas: U8) -> float:
        return round(max(min(canvas.shape[0] / 540, canvas.shape[1] / 720), 1.0), 1)

    def _render(self, timings: Timings, unit: float) -> U8:
        parts, fronts = timings.mean_parts(), [channel for channel in self._channels if len(channel.front) > 1]
        lines = 8.6 + len(parts) + 5.6 * len(fronts)
        panel = np.full((round(lines * LINE * unit), round(PANEL_WIDTH * unit), 3), DARK, np.uint8)
        left, right, line, size = MARGIN * unit, (PANEL_WIDTH - MARGIN) * unit, LINE * unit, TEXT * unit
        latencies = np.array([timing.detection for timing in timings.recent])
        ordered = np.sort(latencies)
        median, tail = ordered[len(ordered) // 2], ordered[math.ceil(0.99 * len(ordered)) - 1]

        write(panel, _ms(median), left, 1.75 * line, 1.8 * size, ACCENTS[0])
        write(panel, "median frame", right, 1.15 * line, size, GREY, right=True)
        write(panel, f"99%: {_ms(tail)}", right, 2.1 * line, size, WHITE, right=True)
        xs = right - (right - left) * np.arange(len(latencies))[::-1] / (WINDOW - 1)
        graph = np.column_stack([xs, (4.5 - 2 * latencies / max(ordered[-1], 1.5 * median, 1e-9)) * line])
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
                GREY if name in ("capture", "drawing") else ACCENTS[0],
            )
            write(panel, name[-15:], left, y - unit, size, WHITE)
            write(panel, _ms(part.seconds), 150 * unit, y - unit, size, WHITE, right=True)
            if part.regions:
                write(panel, _ms(part.seconds / part.regions), right, y - unit, size, ACCENTS[1], right=True)
        write(panel, f"{timings.rate:.0f} fps", left, y + 1.4 * line, size, WHITE)
        write(panel, f"{timings.dropped} dropped", right, y + 1.4 * line, size, WHITE, right=True)
        write(panel, f"age {_ms(timings.recent[-1].age)}", left, y + 2.4 * line, size, GREY)
        write(panel, f"back end: {self._backend}", right, y + 2.4 * line, size, GREY, right=True)
        self._dots = [
            dot
            for number, channel in enumerate(fronts)
            for dot in self._front(panel, channel, y + (3 + 5.6 * number) * line, unit)
        ]
        return panel

    @staticmethod
    def _front(panel: U8, channel: Channel, top: float, unit: float) -> list[tuple[float, float, Channel, int]]:
        line, left, right, position = (
            LINE * unit,
            (MARGIN + 3) * unit,
            (PANEL_WIDTH - MARGIN - 3) * unit,
            channel.position,
        )
        held = f"holds {_ms(channel.budget_seconds)}" if channel.budget_seconds else "[ ] or click"
        write(
            panel,
            f"id {channel.front[position].id}: {channel.points[position][1]:.1%} error",
            MARGIN * unit,
            top + 0.9 * line,
            TEXT * unit,
            WHITE,
        )
        write(panel, held, right + 3 * unit, top + 0.9 * line, TEXT * unit, GREY, right=True)
        logs = np.log(np.add(channel.points, (0, 0.002)))
        shares = (logs - logs.min(axis=0)) / np.maximum(np.ptp(logs, axis=0), 1e-9)
        places = (shares * (right - left, -3.3 * line) + (left, top + 4.9 * line)).round().astype(np.int32)
        cv2.polylines(panel, [places], False, DIM, max(round(unit), 1), cv2.LINE_AA)
        for place in places.tolist():
            cv2.circle(panel, place, round(2 * unit), GREY, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(panel, places[position].tolist(), round(4 * unit), ACCENTS[1], cv2.FILLED, cv2.LINE_AA)
        return [(x, y, channel, index) for index, (x, y) in enumerate(places.tolist())]
