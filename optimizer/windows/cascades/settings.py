"""What detector training can be told, and the shapes of the stages that it trains."""

import math
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from sparsight.runtime.detections import Boxes
from sparsight.runtime.windows.cascade import MAP_KINDS, Geometry
from sparsight.runtime.windows.features import Orientations, Task

ASPECT_RATIO = 1.4  # between neighbouring aspects that are scanned


class DetectorSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    task: Task = "face"
    object_class: str | None = None
    margin: Annotated[float, Meta(ge=0, le=2)] = 0.0  # of crops: the border on each side, as a share of the object
    mirror: bool = True
    target: str = "host"
    frame: tuple[Annotated[int, Meta(ge=32, le=8192)], Annotated[int, Meta(ge=32, le=8192)]] | None = None
    effort: Annotated[float, Meta(ge=0.001, le=10)] = 1.0  # scales samples, training and the search
    false_detections: Annotated[float, Meta(gt=0, le=100)] | None = None  # the budget, for each 640x480 of pixels
    min_size: Annotated[int, Meta(ge=8, le=4096)] | None = None
    level_ratio: Annotated[float, Meta(ge=1.04, le=2)] | None = None  # between sizes; None lets the search choose
    equalised_stages: tuple[int, ...] = ()  # from 1: stages that use the face classifier's preprocessing
    cells: Annotated[int, Meta(ge=3, le=16)] = 7  # cars: over the object's height
    cell: Annotated[int, Meta(ge=2, le=16)] = 4
    orientations: Orientations = 8
    edge_threshold: Annotated[int, Meta(ge=0, le=360)] = 0
    energy_floor: Annotated[int, Meta(ge=0, le=1000)] = 6  # for each pixel; 0 is the paper's normalisation
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    data_terms: str = ""

    @property
    def tiny(self) -> bool:
        return self.target.startswith("cortex-m")

    @property
    def usual_frame(self) -> tuple[int, int]:
        return self.frame or ((160, 120) if self.tiny else (640, 480))

    @property
    def budget(self) -> float:
        return self.false_detections or TASKS[self.task].false_detections


class Recipe(NamedTuple):
    """One stage. It is pruned to each size in turn, and those networks are its front."""

    first_layer: int  # hidden units that read the window
    second_layer: int  # hidden units that read the first layer
    field: float  # the side of a first-layer unit's starting receptive field, as a share of the window's
    sizes: tuple[int, ...]  # in runs
    stride: Literal[1, 2, 4]
    recall: float  # of single windows, while later stages are mined
    samples: int  # of each class
    passes: int  # millions of samples learned from
    rounds: int = 1  # of mining


class TaskDefaults(NamedTuple):
    """How the objects that suit each task's features are best learned."""

    min_size: int
    false_detections: float
    weight_decay: float
    roll_degrees: float  # the deviation of the objects' tilt
    in_streets: bool  # objects hide each other and vary in shape, and backgrounds streak, but do not turn
    overlaps: tuple[tuple[int, int], ...]  # the card's merge_overlap and suppress_overlap, for the search to try
    stages: tuple[Recipe, ...]
    tiny_stages: tuple[Recipe, ...] = ()  # for a microcontroller, where they differ


TASKS = {
    "face": TaskDefaults(
        min_size=20,
        false_detections=0.03,
        weight_decay=0.02,
        roll_degrees=5,
        in_streets=False,
        overlaps=((5, 8), (6, 8), (7, 8)),
        stages=(
            Recipe(10, 0, 1.0, (110, 76, 52), 2, 0.935, 100_000, 20),
            Recipe(32, 0, 0.7, (440, 300), 2, 0.955, 150_000, 30),
            Recipe(72, 16, 0.5, (1400, 900), 1, 0.97, 250_000, 50),
            Recipe(192, 32, 0.42, (5600, 4000), 1, 0.98, 400_000, 80, 3),
        ),
        tiny_stages=(
            Recipe(12, 0, 1.0, (128, 96, 64), 2, 0.935, 100_000, 20),
            Recipe(28, 0, 0.8, (360, 280), 1, 0.955, 150_000, 30),
            Recipe(60, 12, 0.6, (1400, 1100), 1, 0.97, 300_000, 80, 2),
        ),
    ),
    "car": TaskDefaults(
        min_size=25,
        false_detections=0.3,
        weight_decay=0.1,
        roll_degrees=1.5,
        in_streets=True,
        overlaps=((6, 12), (7, 12), (8, 12), (8, 10), (9, 10)),
        stages=(
            Recipe(12, 0, 1.0, (192, 128, 80), 1, 0.955, 60_000, 6),
            Recipe(64, 12, 0.4, (900, 600), 1, 0.955, 100_000, 6),
            Recipe(240, 48, 0.3, (3200, 2400), 1, 0.97, 160_000, 8, 2),
        ),
    ),
}


def recipes(settings: DetectorSettings) -> tuple[Recipe, ...]:
    task = TASKS[settings.task]
    return task.tiny_stages if settings.tiny and task.tiny_stages else task.stages


def choose_geometry(settings: DetectorSettings, boxes: Boxes, context: bool) -> tuple[Geometry, tuple[float, ...]]:
    """A window of the boxes' median shape, and the aspects that cover them.

    `context` says if data shows surroundings.
    """
    logs = np.log(np.clip(boxes[:, 2] / boxes[:, 3], 0.25, 4))
    low, middle, high = np.quantile(logs, [0.05, 0.5, 0.95])
    count = max(math.ceil((high - low) / math.log(ASPECT_RATIO) - 0.25), 1)
    aspects = np.exp(low + (high - low) * (np.arange(count) + 0.5) / count if count > 1 else [middle])
    aspect = math.exp(middle)
    if MAP_KINDS[settings.task].depth > 1:  # a map of cells
        rows, border, cell = settings.cells, 2 * context, settings.cell
        columns = max(round(rows * aspect), 4)
        geometry = Geometry(
            task=settings.task,
            window=(min(columns + border, 64), rows + border),
            box=(max(min(columns, 64 - border) * cell, 8), max(rows * cell, 8)),
            cell=cell,
            edge_threshold=settings.edge_threshold,
            energy_floor=max(settings.energy_floor * cell * cell, 1),
            orientations=settings.orientations,
        )
    else:
        side, border = (20, 0) if not context else (16, 4) if settings.tiny else (18, 6)
        width, height = round(side * math.sqrt(aspect)), round(side / math.sqrt(aspect))
        geometry = Geometry(
            task=settings.task, window=(max(-(-(width + border) // 4) * 4, 16), height + border), box=(width, height)
        )
    return geometry, tuple(round(float(one), 3) for one in aspects)
