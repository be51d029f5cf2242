"""Running a convolutional detector through numba."""

import abc
import functools
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsight.runtime.backends.base import Query, Scanner
from sparsight.runtime.backends.threads import Workers, usable_cores
from sparsight.runtime.convolution.card import SUBPIXELS, score_of
from sparsight.runtime.convolution.kernels.frames import BOXES_PART, scan_frame
from sparsight.runtime.convolution.kernels.records import (
    BOX_CLASS,
    BOX_FIELDS,
    BOX_LEFT,
    BOX_LENGTH,
    BOX_LOGIT,
    BOX_RIGHT,
    JOB_PASSES,
    PASS_BOTTOM,
    PASS_TOP,
    PASS_WIDTH,
    Scan,
)
from sparsight.runtime.convolution.kernels.regions import best_match, least_height, surround
from sparsight.runtime.convolution.kernels.sharing import share_frame
from sparsight.runtime.convolution.memory import Aim, Size, lay_out, pass_sizes
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import MAX_STRIDE, PATCH
from sparsight.runtime.convolution.workspace import FORMATS, MAX_WORDS, Workspace
from sparsight.runtime.detections import Boxes, Detections, Step, clipped_regions
from sparsight.runtime.frames import Frame
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.merging import entry
from sparsight.runtime.vectors.subset import I32, U8

_SCORES = np.array(
    [score_of(logit) for logit in (*range(128), *range(-128, 0))]
)  # a negative logit counts from the end
_KEPT_WORKSPACES = 4
_SHARED_FROM = 100e6  # multiply-adds. Below this, waking a thread takes longer than it saves.
_scan_frame = entry(scan_frame)
_share_frame = entry(share_frame)


@kernel
def _scan(address: int, frame: U8, start: int, chroma_start: int, stride: int) -> int:
    pixels = np.int64(frame.ctypes.data)
    count: int = _scan_frame((address, pixels + start, pixels + chroma_start, stride))
    return count


@kernel
def _share(
    address: int, frame: U8, start: int, chroma_start: int, stride: int, tasks: I32, parts: int, leads: int
) -> int:
    pixels = np.int64(frame.ctypes.data)
    count: int = _share_frame(
        (address, pixels + start, pixels + chroma_start, stride, np.int64(tasks.ctypes.data), parts, leads)
    )
    return count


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


class _Job(NamedTuple):
    work: Workspace
    places: tuple[int, int, int]  # in the frame's bytes: the first pixel, its chroma, and the stride


class BoxScanner(abc.ABC):
    """All of a scanner but the network. Rows have the BOX columns."""

    def __init__(self, model: ConvolutionModel) -> None:
        self.model = model

    @abc.abstractmethod
    def rows(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> I32:
        """The boxes in a crop, as `interpreter.boxes` gives them when its first pass has this scale."""

    def _whole(self, frame: Frame, query: Query) -> tuple[Crop, tuple[int, int], Query]:
        card = self.model.card
        min_size = card.min_size if query.min_size is None else query.min_size
        scaling = card.scaling(frame.width, frame.height, min_size)
        return Crop(0, 0, frame.width, frame.height), scaling, query._replace(min_size=min_size)

    def detect(self, frame: Frame, query: Query) -> Detections:
        return detections(self.rows(frame, *self._whole(frame, query)))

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
            rows = np.pad(found[:, :BOX_FIELDS], ((0, 0), (0, BOX_LENGTH - BOX_FIELDS)))
            number = best_match(rows.reshape(-1), len(rows), crop, region, np.zeros(BOX_FIELDS, np.int32))
            if number >= 0:
                best[place] = rows[number, :BOX_FIELDS]
        refined = detections(best)
        refined.score[best[:, BOX_RIGHT] == 0] = 0
        return refined


class KernelScanner(BoxScanner):
    def __init__(self, model: ConvolutionModel, threads: int = 1, scan: Callable[..., int] = _scan) -> None:
        super().__init__(model)
        self.program = model.program
        self._scan = scan
        self._workers = Workers(threads)
        self._local = threading.local()
        self._layout = functools.lru_cache(maxsize=64)(functools.partial(lay_out, self.program))
        self._work_per_pixel = model.network.multiply_adds(MAX_STRIDE, MAX_STRIDE) / MAX_STRIDE**2

    def _workspace(self, size: Size, scaling: tuple[int, int]) -> Workspace:
        """Each calling thread has its own. Sizes are rounded up, so that a few serve a folder of photographs."""
        card = self.model.card
        sizes = pass_sizes(card, size, scaling)
        shared = self._workers.count > 1 and math.prod(sizes[0]) * self._work_per_pixel >= _SHARED_FROM
        aim: Aim = "shared" if shared else "quickest"
        key = _rounded(size[0]), tuple((_rounded(width), _rounded(height)) for width, height in sizes), aim
        kept: dict[object, Workspace] = vars(self._local).setdefault("workspaces", {})
        if key not in kept:
            layout = self._layout(*key)
            threads = min(self._workers.count, max(MAX_WORDS // (layout.words + 1) - 1, 1)) if shared else 1
            kept[key] = Workspace(self.program, card, layout, threads)
        kept[key] = kept.pop(key)  # the most recent is last
        if len(kept) > _KEPT_WORKSPACES:
            del kept[next(iter(kept))]
        return kept[key]

    def _prepared(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> _Job:
        self._local.last = None
        work = self._workspace(crop[2:], scaling)
        work.set_job(frame.format, crop[2:], scaling, query)
        step = FORMATS[frame.format][1]
        stride = frame.width * step
        return _Job(work, (crop.y * stride + crop.x * step, (frame.height + crop.y // 2) * stride + crop.x, stride))

    def _run(self, job: _Job, frame: Frame) -> I32:
        work, places = job
        pixels, threads = _as_bytes(frame), len(work.addresses)
        if threads == 1:
            return work.boxes[: self._scan(work.addresses[0], pixels, *places)]

        def part(thread: int) -> int:
            return thread < threads and _share(
                work.addresses[thread], pixels, *places, work.tasks, threads, int(thread == 0)
            )

        work.tasks[:] = 0
        try:
            return work.boxes[: self._workers.run(part)[0]]
        except BaseException:  # after Ctrl-C, a late thread may yet enter this workspace
            vars(self._local).clear()
            raise

    def rows(self, frame: Frame, crop: Crop, scaling: tuple[int, int], query: Query) -> I32:
        return self._run(self._prepared(frame, crop, scaling, query), frame)

    def detect(self, frame: Frame, query: Query) -> Detections:
        """Video repeats one job, so that is set up only when it changes."""
        asked = frame[1:], query
        last = getattr(self._local, "last", None)
        if last is not None and last[0] == asked:
            job = last[1]
            rows = self._run(job, frame)
        else:
            job = self._prepared(frame, *self._whole(frame, query))
            rows = self._run(job, frame)
            job.work.repeat_job()
            self._local.last = asked, job
        return detections(rows, self._steps(job.work.scans[0]) if query.timed else ())

    def _steps(self, scan: Scan) -> tuple[Step, ...]:
        """The shares of the time, and the positions at each stride. It clears the clocks."""
        ticks = scan.spent[2 : 3 + BOXES_PART].tolist()
        scan.spent[2:] = 0
        total = max(sum(ticks), 1)
        passes = scan.passes[: scan.job[JOB_PASSES]].tolist()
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
    return KernelScanner(model, min(threads, usable_cores()))  # waiting threads spin
