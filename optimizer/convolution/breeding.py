"""Training and judging one member. A breeder holds the data, on this machine or on a worker of a cluster."""

import ctypes
import math
import platform
import time
from collections.abc import Iterator, Sequence

import cv2
import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from sparsight.optimizer.convolution.batches import Batches, Example, Images
from sparsight.optimizer.convolution.corpus import scale_for
from sparsight.optimizer.convolution.distillation import Mentor
from sparsight.optimizer.convolution.filters import Filters
from sparsight.optimizer.convolution.quantising import as_filters, quantised
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.convolution.trainer import Lesson, Trainer, sample_of
from sparsight.optimizer.convolution.validation import Judgement, judge
from sparsight.optimizer.data.division import Division
from sparsight.optimizer.data.scenes import Scene
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.errors import SparsightError, require

DEVICES = "cpu", "cuda", "mps"
GREATEST_CANVAS = 512
CANVAS_STEP = 32
LEAST_STEPS = 40  # of a timed lesson, even where start-up has used all of its time
CLEAR_GAIN = 0.003  # in AP
CROWD = 100  # objects in an image; more do not fit a crop
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from glibc's malloc.h


def find_device(name: str | None) -> torch.device:
    """By default the fastest that is there."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = name or next(one for one, there in present.items() if there)
    require(name in present, f"unknown device {name!r}; choose from {', '.join(DEVICES)}")
    require(
        present[name], f"PyTorch {torch.__version__} finds no {name} device here; leave out --device to use the CPU"
    )
    return torch.device(name)


def _prepare_process(jobs: int | None) -> None:
    if jobs:
        torch.set_num_threads(jobs)
    # glibc would return every step's tensors to the system, and fault them in again.
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in (_TRIM_THRESHOLD, 1 << 30), (_TOP_PAD, 1 << 26), (_MMAP_THRESHOLD, 1 << 25):
            ctypes.CDLL(None).mallopt(parameter, size)


def _weights(scenes: Sequence[Scene], classes: int) -> list[float]:
    """Images are shown more often if they hold many objects, or a rare class (by its square root, as in LVIS)."""
    present = [np.unique(scene.class_id) for scene in scenes]
    counts = np.bincount(np.concatenate(present), minlength=classes)
    repeats = np.sqrt(0.3 * counts.max() / np.maximum(counts, 1)).clip(1, 4)
    crowding = [min(len(scene.boxes) + 1, CROWD) ** 0.6 for scene in scenes]
    return [float(repeats[own].max(initial=1) * more) for own, more in zip(present, crowding, strict=True)]


class Length(msgspec.Struct, frozen=True):
    """Of a lesson: its steps, or else its seconds."""

    steps: int | None
    seconds: float

    def share(self, steps: int, seconds: float) -> float:
        return steps / self.steps if self.steps else min(seconds / max(self.seconds, 1e-3), steps / LEAST_STEPS)


class Breeder:
    def __init__(
        self,
        division: Division,
        settings: Settings,
        pixels: int,
        device: str | None,
        jobs: int | None,
        mentor: Mentor | None,
    ) -> None:
        """`pixels` are those of a batch."""
        _prepare_process(jobs)
        self._division = division
        self._settings = settings
        self._pixels = pixels
        self._mentor = mentor
        self._device = find_device(device)
        self._images = Images(settings.cache_mb << 20)
        self._sizes = [scene.dimensions() for scene in division.train]
        self._weights = _weights(division.train, len(division.classes))

    def batches(self, card: ConvCard, member_id: int) -> Batches:
        settings, scales = self._settings, [scale_for(card, size) for size in self._sizes]
        examples = list(map(Example, self._division.train, self._sizes, scales, self._weights))
        longer = np.median([max(one.size) * one.scale for one in examples])
        side = int(np.clip(CANVAS_STEP * math.ceil(longer / CANVAS_STEP), 2 * CANVAS_STEP, GREATEST_CANVAS))
        return Batches(
            examples, len(card.classes), self._images, settings, side, self._pixels, (settings.seed, member_id)
        )

    def trainer(self, filters: Filters, lesson: Lesson, batches: Batches) -> Trainer:
        return Trainer(filters, lesson, batches, self._device, self._mentor)

    def judged(
        self, filters: Filters, card: ConvCard, batches: Batches, overlaps: Sequence[float] = ()
    ) -> tuple[ConvolutionModel, Judgement]:
        """In int8, with the thresholds that suit the validation images, and any of `overlaps` that clearly does."""
        model = ConvolutionModel(quantised(filters, sample_of(batches)), card)
        judgement = self.judge(model, self._division.validation)
        for overlap in overlaps:
            other = self.judge(model.with_card(overlap=overlap), self._division.validation)
            if other.error < judgement.error - CLEAR_GAIN:
                card, judgement = replace(card, overlap=overlap), other
        return model.replace_card(replace(card, thresholds=judgement.thresholds)), judgement

    def judge(self, model: ConvolutionModel, scenes: Sequence[Scene]) -> Judgement:
        return judge(model, scenes, self._images, self._settings)

    def child(
        self, member_id: int, parent: ConvolutionModel, lesson: Lesson, length: Length
    ) -> tuple[ConvolutionModel, float, float]:
        """`parent` has the child's card. Returns the child, and its errors in validation and in test."""
        started, batches = time.monotonic(), self.batches(parent.card, member_id)
        trainer = self.trainer(as_filters(parent.network), lesson, batches)
        for _ in lesson_steps(trainer, length, time.monotonic() - started):
            pass
        model, judgement = self.judged(trainer.filters(), parent.card, batches)
        return model, judgement.error, self.judge(model, self._division.test).error


def lesson_steps(trainer: Trainer, length: Length, spent: float) -> Iterator[float]:
    """Trains, and yields the share that is done after each step. The caller's own time counts too."""
    started = time.monotonic() - spent
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its workers would fight PyTorch's, which spin between operations
    try:
        while (
            done := length.share(trainer.progress.step, time.monotonic() - started)
        ) < 1 or not trainer.progress.pruned:
            if not math.isfinite(trainer.step(min(done, 1))):
                raise SparsightError("the training diverged; try a lower rate, such as --set rate=0.1")
            yield min(done, 1)
    finally:
        cv2.setNumThreads(threads)
