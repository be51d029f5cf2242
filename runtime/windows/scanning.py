"""What a scan is asked for, and the memory that it needs."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from sparsight.runtime.backends.base import Query
from sparsight.runtime.detections import Detections, Step
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.dots import BATCH, RUN
from sparsight.runtime.vectors.lanes import aligned_zeros
from sparsight.runtime.vectors.map_rows import BOX
from sparsight.runtime.vectors.rows import STRIP
from sparsight.runtime.vectors.subset import I32, U8
from sparsight.runtime.windows.cascade import MAX_HITS, CascadeModel, Geometry
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.kernels.detect import Pyramid
from sparsight.runtime.windows.kernels.hits import group_hits
from sparsight.runtime.windows.kernels.maps import CONTRAST_RINGS, ROW_MULTIPLE, ROW_SAMPLES, whole_map
from sparsight.runtime.windows.kernels.scan import MAX_OUTPUTS, QUEUE
from sparsight.runtime.windows.kernels.scan_types import (
    CONTRAST_MAP,
    HIT_LENGTH,
    ONE,
    TALLY_LENGTH,
    VIEW_COLUMNS,
    VIEW_ROWS,
    GreyFrame,
    Workspace,
)
from sparsight.runtime.windows.kernels.views import LARGEST_OBJECT, MIN_SCALE, OVERHANG, SEARCH
from sparsight.runtime.windows.tables import round_up

LARGE_BAND = 64  # a tall band wastes fewer lanes on part-filled batches
SMALL_BAND = 8  # a short one saves memory
SMALL_FRAME = 320


@dataclasses.dataclass(frozen=True)
class Limits:
    """Which objects are sought: their heights, and rows of the frame that they touch. All are in pixels."""

    min_size: int
    max_size: int = MAX_FRAME_SIDE
    band: tuple[int, int] = (0, MAX_FRAME_SIDE)
    timed: bool = False
    threshold_drop: int = 0  # lowers every stage's threshold, for self-tests on pictures with no object
    max_hits: int = MAX_HITS

    @classmethod
    def of(cls, query: Query, usual_min_size: int) -> "Limits":
        return cls(
            query.min_size or usual_min_size, query.max_size or MAX_FRAME_SIDE, query.band or cls.band, query.timed
        )


class Found(NamedTuple):
    boxes: I32  # rows of evidence, x, y, width, height; best first
    overflowed: bool
    judged: tuple[int, ...] = ()  # the windows that each stage saw
    ticks: tuple[int, ...] = ()  # in proportion to each stage's time, then the features'

    def detections(self, evidence_at_half: int, threshold: float = 0) -> Detections:
        evidence = self.boxes[:, 0]
        scores = evidence / (evidence + float(evidence_at_half))
        boxes = self.boxes[:, 1:]
        if threshold:
            kept = scores >= threshold
            boxes, scores = boxes[kept], scores[kept]
        return Detections(boxes.astype(np.float64), scores, truncated=self.overflowed, steps=self._steps())

    def _steps(self) -> tuple[Step, ...]:
        if not self.ticks:
            return ()
        *shares, features = np.divide(self.ticks, max(sum(self.ticks), 1)).tolist()
        stages = (Step(f"stage {index + 1}", share, self.judged[index]) for index, share in enumerate(shares))
        return Step("features", features), *stages


def make_pyramid(model: CascadeModel, limits: Limits) -> Pyramid:
    card = model.card
    aspects = np.rint(ONE * np.array(card.aspects)).astype(np.int32)
    settings = round(ONE * card.level_ratio), card.merge_overlap, card.suppress_overlap
    return Pyramid(aspects, len(aspects), *settings, limits.min_size, limits.max_size, *limits.band)


def finest_scale(model: CascadeModel, min_size: int) -> int:
    """The least horizontal scale of any level, in fixed point."""
    card = model.card
    return max(min_size * round(ONE * min(card.aspects)) // card.geometry.box[0], MIN_SCALE)


def workspace_sizes(
    geometry: Geometry, model: CascadeModel | None, width: int, finest: int, hits: int = MAX_HITS
) -> dict[str, Any]:
    """For each field of `Workspace`, a length and a type, or a number. It serves narrower frames and coarser scans."""
    cell = geometry.cell
    contrast = geometry.map.code == CONTRAST_MAP
    around = geometry.window[0] * cell - geometry.box[0] + 1 + 2 * OVERHANG + cell

    def row_length(scale: int) -> int:
        pixels = max(ONE * width // max(scale, finest) + around, (geometry.window[0] + 2 * SEARCH) * cell)
        return round_up(pixels + 2 * geometry.map.halo, ROW_MULTIPLE)

    def taps(scale: int) -> int:
        return round_up(min(math.ceil(scale / ONE) + 1, width), RUN)

    coarsest = max(LARGEST_OBJECT * width // geometry.box[0], ONE)
    count = row_length(finest)
    pitch = round_up(count // cell * geometry.depth, ROW_MULTIPLE) * geometry.planes
    require(
        pitch * geometry.window[1] < RUN << 16,
        "objects this small cannot be sought in a frame this wide; raise the least size",
    )
    band_rows = LARGE_BAND if width > SMALL_FRAME else SMALL_BAND
    tables = model.tables if model else []
    equalising = bool(model and model.equalising)
    extras: Any = FaceFeatures().kernel_extras()
    capacity = hits if model else 0
    return {
        "line": (width + RUN, np.uint8),
        "taps": (max(taps(coarsest), ROW_SAMPLES + 2), np.uint16),
        "firsts": (count, np.uint16),
        "shares": (max(row_length(scale) * taps(scale + ONE) for scale in range(0, coarsest + 1, ONE)), np.int8),
        "rings": ((CONTRAST_RINGS if contrast else cell + 2) * count + 2 * BOX, np.uint8),
        "sums": (2 * count + 2 * BOX if contrast else 0, np.uint16),
        "energies": (0 if contrast else geometry.orientations * STRIP, np.int32),
        "band": ((band_rows + geometry.window[1] - 1) * pitch + RUN * BATCH, np.uint8),
        "direct": (len(tables[0].offsets) if tables else 0, np.uint16),
        "batch": (BATCH * max((one.value_count for one in tables), default=0), np.uint8),
        "totals": (BATCH, np.int32),
        "places": (BATCH, np.int32),
        "corners": (BATCH, np.int32),
        "scores": (BATCH, np.int32),
        "outputs": (MAX_OUTPUTS * BATCH, np.int32),
        "survivors": (BATCH, np.int32),
        "queues": (2 * QUEUE * len(tables), np.int32),
        "waiting": (len(tables) + 1, np.int32),
        "judged": (len(tables), np.int32),
        "spent": (0, np.int32),
        "votes": (HIT_LENGTH, np.int32),
        "tally": (TALLY_LENGTH, np.int32),
        "window_box": (HIT_LENGTH, np.int32),
        "window_features": (FaceFeatures.count * equalising, np.uint8),
        **{f"window_{name}": (len(array) * equalising, array.dtype) for name, array in extras.items()},
        "hits": ((capacity + 1) * HIT_LENGTH, np.int32),
        "band_rows": band_rows,
        "capacity": capacity,
    }


def make_workspace(geometry: Geometry, model: CascadeModel | None, width: int, finest: int) -> Workspace:
    """Only the pages of `hits` that get written take memory."""
    sizes = workspace_sizes(geometry, model, width, finest)
    return Workspace(**{name: size if isinstance(size, int) else aligned_zeros(*size) for name, size in sizes.items()})  # type: ignore[arg-type]


def grey_frame(grey: U8) -> GreyFrame:
    pixels = grey.reshape(-1).view()
    pixels.flags.writeable = False  # one compiled form serves read-only frames too
    return GreyFrame(pixels, grey.shape[1], grey.shape[0], grey.shape[1], 1)


def view_map(geometry: Geometry, grey: U8, view: I32, work: Workspace) -> U8:
    """A view's whole map, exactly as a scan sees it."""
    length = view[VIEW_COLUMNS] * geometry.depth
    out = np.empty((view[VIEW_ROWS] * geometry.planes, round_up(length, ROW_MULTIPLE)), np.uint8)
    whole_map(out.reshape(-1), geometry.kernel_view(), grey_frame(grey), view, work, geometry.map.code)
    return out[:, :length]


def best_hits(hits: I32, capacity: int) -> I32:
    """The hits that `keep_hit` would keep."""
    return hits if len(hits) <= capacity else hits[np.lexsort(hits.T[::-1])[-capacity:]]


def grouped(hits: I32, merge_overlap: int, suppress_overlap: int) -> I32:
    boxes = np.array(hits, np.int32)
    votes = np.empty(HIT_LENGTH, np.int32)
    return boxes[: group_hits(boxes.reshape(-1), len(boxes), votes, merge_overlap, suppress_overlap)]
