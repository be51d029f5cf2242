"""One lesson: training a network for a while, and pruning it to a target on the way."""

from typing import Annotated

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray

from sparsight.optimizer.convolution.batches import Batches
from sparsight.optimizer.convolution.descent import Descent
from sparsight.optimizer.convolution.distillation import Distillation, Mentor
from sparsight.optimizer.convolution.filters import Filters, narrowed
from sparsight.optimizer.convolution.loss import detection_loss
from sparsight.optimizer.convolution.network import Network, as_input
from sparsight.optimizer.convolution.pruning import Prices, Wiring
from sparsight.runtime.jit import cpu_has

WARM_UP_STEPS = 20
PRUNING_STEPS = 12  # between two prunings
PRUNING_ENDS = 0.55  # as a share of the lesson
DECAY = 0.75  # the last share of a lesson, over which the rate falls to nothing
REGROWN = 0.02  # of the cost, at each pruning
MENTORING, MENTORING_ENDS = 0.8, 0.85  # its weight in the loss; the last steps serve the boxes alone
SAMPLE_BATCHES = 3


class Limit(msgspec.Struct, frozen=True):
    prices: Prices
    first: Annotated[float, msgspec.Meta(gt=0)]  # the cost before the lesson
    last: Annotated[float, msgspec.Meta(gt=0)]


class Lesson(msgspec.Struct, frozen=True):
    rate: float  # the highest, as a share of the rates in `descent`
    limits: tuple[Limit, ...] = ()  # to prune to; regrowth goes by the first
    whole_groups: bool = False
    regrow: bool = False
    trained: bool = True  # the filters hold more than random weights


class Progress(msgspec.Struct):
    step: Annotated[int, msgspec.Meta(ge=0)] = 0
    pruned: bool = False
    claimed: float = 0  # the usual weight of a batch's objects


def working_type(device: torch.device) -> torch.dtype:
    native = (
        torch.cuda.is_bf16_supported(False) if device.type == "cuda" else device.type == "cpu" and cpu_has("avx512bf16")
    )
    return torch.bfloat16 if native else torch.float32


def sample_of(batches: Batches) -> NDArray[np.uint8]:
    return np.concatenate([batches[number].patches for number in range(SAMPLE_BATCHES)])


class Trainer:
    def __init__(
        self, filters: Filters, lesson: Lesson, batches: Batches, device: torch.device, mentor: Mentor | None = None
    ) -> None:
        self.lesson = lesson
        self._mentor = mentor
        self._batches = batches
        self._device = device
        self._dtype = working_type(device)
        self._build(filters, lesson.trained)
        self.progress = Progress(pruned=not lesson.limits)

    def _build(self, filters: Filters, trained: bool) -> None:
        network = Network(filters, torch.from_numpy(sample_of(self._batches)).to(self._device), trained=trained)
        built = network, Descent(network, self._dtype), Wiring(filters, self.lesson.whole_groups)
        self.network, self._descent, self._wiring = built  # together, since Ctrl-C saves them
        self._distillation = self._mentor and Distillation(self._mentor, filters)
        self._strides = [filters.strides[tensor] for tensor in filters.outputs]

    def _tensors(self) -> list[torch.Tensor]:
        return [*self.network.state_dict().values(), *self._descent.state()]

    def state(self) -> list[NDArray[np.generic]]:
        """With `progress` and `network.filters`, all that `restore` needs to go on exactly."""
        return [*self._wiring.masks, *(tensor.cpu().numpy() for tensor in self._tensors())]

    def restore(self, progress: Progress, state: list[NDArray[np.generic]]) -> None:
        self.progress = progress
        layers = len(self._wiring.masks)
        self._wiring.masks = [mask.astype(bool) for mask in state[:layers]]
        for tensor, values in zip(self._tensors(), state[layers:], strict=True):
            tensor.copy_(torch.tensor(values))

    def filters(self) -> Filters:
        return narrowed(self.network.folded())

    def step(self, done: float) -> float:
        """`done` is the share of the lesson that has passed. Returns the loss."""
        progress, batch = self.progress, self._batches[self.progress.step]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            tensors = self.network(as_input(torch.from_numpy(batch.patches).to(self._device), self._dtype))
        loss, claimed = detection_loss([tensors[at] for at in self.network.filters.outputs], self._strides, batch)
        if self._distillation and done < MENTORING_ENDS:
            loss = loss + MENTORING * self._distillation.loss(tensors, batch.canvases)
        progress.step += 1
        progress.claimed += (claimed - progress.claimed) * max(0.1, 1 / progress.step)
        loss = loss / max(progress.claimed, 1)
        loss.backward()  # type: ignore[no-untyped-call]
        self._descent.step(self.lesson.rate * min(progress.step / WARM_UP_STEPS, 1, (1 - done) / DECAY))
        if progress.step % PRUNING_STEPS == 0 and not progress.pruned:
            self._prune(min(done / PRUNING_ENDS, 1))
        return loss.item()

    def _prune(self, done: float) -> None:
        lesson, wiring, worths = self.lesson, self._wiring, self._descent.worths()
        # Quickly at first, while many blocks are idle (Zhu and Gupta), but by ratios, since sparse networks have few.
        targets = [limit.last * (limit.first / limit.last) ** ((1 - done) ** 2) for limit in lesson.limits]
        regrown = REGROWN * (1 - done) if lesson.regrow and not lesson.whole_groups else 0
        for limit, target in zip(lesson.limits, targets, strict=True):
            wiring.prune(worths, limit.prices, target * (1 - regrown), undershoot=done == 1)
        if regrown:
            wiring.regrow(self._descent.promises(), lesson.limits[0].prices, targets[0])
        for convolution, mask in zip(self.network.convolutions, wiring.masks, strict=True):
            convolution.keep(mask)
        if done == 1:
            self.progress.pruned = True
            self._build(self.filters(), trained=True)
