"""Running a convolutional detector through numba."""

import abc
import functools
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.convolution.card import SUBPIXELS, score_of
from sparsight.runtime.convolution.kernels.frames import (
    BOXES_PART,
    choose_boxes,
    find_candidates,
    finish_network,
    read_frame,
)
from sparsight.runtime.convolution.kernels.records import (
    BOX_CLASS,
    BOX_FIELDS,
    BOX_LEFT,
    BOX_LOGIT,
    BOX_RIGHT,
    JOB_PASSES,
    PASS_BOTTOM,
    PASS_TOP,
    PASS_WIDTH,
    Scan,
)
from sparsight.runtime.convolution.kernels.regions import best_match, least_height, surround
from sparsight.runtime.convolution.memory import Layout, Size, lay_out, pass_sizes
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import PATCH
from sparsight.runtime.convolution.workspace import FORMATS, Workspace
from sparsight.runtime.detections import Boxes, Detections, Step, clipped_regions
from sparsight.runtime.frames import Frame
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.clock import charge
from sparsight.runtime.vectors.pointers import pointer, reference_to
from sparsight.runtime.vectors.subset import I32, U8

_SCORES = np.array(
    [score_of(logit) for logit in (*range(128), *range(-128, 0))]
)  # a negative logit counts from the end
_KEPT_WORKSPACES = 4
_scan_at = reference_to(Scan)


@kernel
def _scan(address: int, frame: U8, start: int, chroma_start: int, stride: int) -> int:
    scan = _scan_at(address)
    pixels = pointer(frame)
    charge(scan.spent, BOXES_PART + 1)
    read_frame(scan, pixels[start:], pixels[chroma_start:], stride)
    finish_network(scan)
    return choose_boxes(scan, find_candidates(scan))


def _as_bytes(frame: Frame) -> U8:
    """Of one type to numba, which would compile again for each other."""
    flat = frame.pixels.reshape(-1)
    flat.setflags(write=False)
    return flat


def detections(rows: I32, steps: tuple[Step, ...] = ()) -> Detections:
    xywh = rows[:, BOX_LEFT:BOX_FIELDS] / SUBPIXELS
    xywh[:, 2:] -= xywh[:, :2]
    return Detections(xywh, _SCORES[rows[:, BOX_LOGIT]], steps=steps, class_id=rows[:, BOX_CLASS].astype(np.int64))


class Crop(NamedTuple):
    """Part of a frame, in whole pixels that split no chroma."""

    x: int
    y: int
    width: int
    height: int


class BoxScanner(abc.ABC):
    """All of a scanner but the network. Rows have the BOX columns."""

    def __init__(self, model: ConvolutionModel) -> None:
        self.model = model

    @abc.abstractmethod
    def rows(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> I32:
        """The boxes in a crop, as `interpreter.boxes` gives them when its first pass has this scale."""

    def detect(self, frame: Frame, query: Query) -> Detections:
        card = self.model.card
        query = query._replace(min_size=card.min_size) if query.min_size is None else query
        scaling = card.scaling(frame.width, frame.height, query.min_size or 0)
        return detections(self.rows(frame, Crop(0, 0, frame.width, frame.height), scaling, query))

    def refine(self, frame: Frame, boxes: Boxes) -> Detections:
        card = self.model.card
        regions, inside = clipped_regions(boxes, (frame.height, frame.width))
        best = np.zeros((len(inside), BOX_FIELDS), np.int32)
        crop = np.zeros(4, np.int32)
        for place, region in zip(inside.nonzero()[0], regions, strict=True):
            surround(crop, region, frame.width, frame.height)
            min_size = max(least_height(int(region[3])), card.min_size)
            query = Query((0.0,) * len(card.classes), 0)
            found = self.rows(frame, Crop(*crop.tolist()), card.scaling(frame.width, frame.height, min_size), query)
            rows = np.pad(found[:, :BOX_FIELDS].astype(np.int64), ((0, 0), (0, 2)))
            number = best_match(rows.reshape(-1), len(rows), crop, region, np.zeros(BOX_FIELDS, np.int64))
            if number >= 0:
                best[place] = rows[number, :BOX_FIELDS]
        refined = detections(best)
        refined.score[best[:, BOX_RIGHT] == 0] = 0
        return refined


class KernelScanner(BoxScanner):
    def __init__(self, model: ConvolutionModel, scan_frame: Callable[..., int] = _scan) -> None:
        super().__init__(model)
        self.program = model.program
        self._scan = scan_frame
        self._local = threading.local()
        self._layout = functools.lru_cache(maxsize=64)(self._layout_for)

    def _layout_for(self, width: int, sizes: tuple[Size, ...]) -> Layout:
        return lay_out(self.program, width, sizes)

    def _workspace(self, size: Size, scaling: tuple[int, int]) -> Workspace:
        """Each thread has its own. Sizes are rounded up, so that a few serve a folder of photographs."""
        card = self.model.card
        key = _rounded(size[0]), tuple((_rounded(w), _rounded(h)) for w, h in pass_sizes(card, size, scaling))
        kept = vars(self._local).setdefault("workspaces", {})
        kept[key] = kept.pop(key, None) or Workspace(self.program, card, self._layout(*key))
        if len(kept) > _KEPT_WORKSPACES:
            del kept[next(iter(kept))]
        workspace: Workspace = kept[key]
        return workspace

    def rows(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> I32:
        self._local.last = None
        work = self._workspace(crop[2:], scaling)
        work.set_job(frame.format, crop[2:], scaling, query)
        work.scan.spent[0] = 0
        step = FORMATS[frame.format][1]
        stride = frame.width * step
        chroma = (frame.height + crop.y // 2) * stride + crop.x
        count = self._scan(work.address, _as_bytes(frame), crop.y * stride + crop.x * step, chroma, stride)
        return work.boxes[:count]

    def _prepare(self, frame: Frame, query: Query) -> tuple[Workspace, int]:
        card = self.model.card
        size = frame.width, frame.height
        query = query._replace(min_size=card.min_size) if query.min_size is None else query
        scaling = card.scaling(*size, query.min_size or 0)
        work = self._workspace(size, scaling)
        work.set_job(frame.format, size, scaling, query)
        work.scan.spent[0] = query.timed
        return work, frame.width * FORMATS[frame.format][1]

    def detect(self, frame: Frame, query: Query) -> Detections:
        """Video repeats one job, so that is set up only when it changes."""
        job = frame[1:], query
        last = getattr(self._local, "last", None)
        if last is None or last[0] != job:
            last = self._local.last = job, *self._prepare(frame, query)
        _, work, stride = last
        count = self._scan(work.address, _as_bytes(frame), 0, frame.height * stride, stride)
        return detections(work.boxes[:count], self._steps(work) if query.timed else ())

    def _steps(self, work: Workspace) -> tuple[Step, ...]:
        """The shares of the time, and the positions at each stride. It clears the clocks."""
        ticks = work.scan.spent[2 : 3 + BOXES_PART].tolist()
        work.scan.spent[2:] = 0
        total = max(sum(ticks), 1)
        passes = work.scan.passes[: work.scan.job[JOB_PASSES]].tolist()
        steps = [Step("pixels", ticks[0] / total)]
        for octave in sorted({step.octave for step in self.program.steps}):
            stride = PATCH << octave
            cells = sum(
                -(-one[PASS_WIDTH] // stride) * -((one[PASS_TOP] - one[PASS_BOTTOM]) // stride) for one in passes
            )
            steps.append(Step(f"stride {stride}", ticks[1 + octave] / total, cells))
        return (*steps, Step("boxes", ticks[BOXES_PART] / total))


def _rounded(side: int) -> int:
    """Up, to three significant bits."""
    shift = max(side.bit_length() - 3, 5)
    return -(-side >> shift) << shift


def scanner(model: ConvolutionModel, threads: int) -> Scanner:
    return KernelScanner(model)
