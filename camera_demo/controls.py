"""What the viewer can change. The window and the page share these controls, and call them from their own threads."""

import threading
from collections.abc import Sequence

from numpy.typing import ArrayLike

from sparsight.camera_demo.channels import Channel
from sparsight.runtime.errors import require
from sparsight.runtime.tracking.counter import Corners, checked_corners

THRESHOLD_STEP = 0.05
MAX_SHAPES = 32
_STEPS = {"[": -1, "ArrowLeft": -1, "]": 1, "ArrowRight": 1}
_THRESHOLD_CHANGES = {"-": -THRESHOLD_STEP, "+": THRESHOLD_STEP, "=": THRESHOLD_STEP}


class Controls:
    def __init__(self, channels: Sequence[Channel]) -> None:
        self.channels = channels
        self.stopping = self.paused = self.panel_hidden = False
        self.shapes: dict[str, Corners] = {}  # replaced and never altered, since the loop reads it meanwhile
        self.retuned = threading.Event()  # a frame that is held must be looked at again

    def press(self, key: str) -> None:
        self.stopping |= key == "q"
        self.paused ^= key == " "
        self.panel_hidden ^= key == "h"
        for number, channel in enumerate(self.channels):
            if key in _STEPS:
                self.move(number, channel.position + _STEPS[key])
            if key in _THRESHOLD_CHANGES:
                self.set_threshold(number, min(channel.thresholds) + _THRESHOLD_CHANGES[key])
        if key == "h":
            self.retuned.set()

    def move(self, channel: int, position: int) -> None:
        self.channels[channel].move_to(position)
        self.retuned.set()

    def set_threshold(self, channel: int, threshold: float) -> None:
        self.channels[channel].threshold = round(min(max(threshold, 0), 1), 2)
        self.retuned.set()

    def add_shape(self, name: str, points: ArrayLike, is_line: bool) -> None:
        require(name and name == name.strip() and name.isprintable(), "give it a name")
        require(name not in self.shapes, f"the name {name} is used twice")
        require(len(self.shapes) < MAX_SHAPES, f"there can be {MAX_SHAPES} lines and zones")
        self.shapes = self.shapes | {name: checked_corners(name, points, is_line)}

    def remove_shape(self, name: str) -> None:
        self.shapes = {other: corners for other, corners in self.shapes.items() if other != name}
