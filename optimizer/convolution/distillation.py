"""Learning from a stronger detector's features, which say more about each object than its box does."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsight.optimizer.convolution.filters import Filters
from sparsight.runtime.vectors.subset import U8

LEAST_WEIGHT = 0.15
BACKGROUND_SPACING = 47  # between the background cells that take part; a prime, so that they fall on no grid
MEMORY = 0.95  # of the sums from which the map between the two networks' channels is solved


class Hint(NamedTuple):
    """A mentor's level, in the order image, row, column."""

    scores: NDArray[np.float32]
    stage: NDArray[np.float32]  # the features that enter the level
    joined: NDArray[np.float32]  # the same, once the coarser levels have been added


Mentor = Callable[[U8], Mapping[int, Hint]]  # from canvases in YCbCr, for each stride


class Distillation:
    """The share of the mentor's features near objects that no linear map of the student's explains."""

    def __init__(self, mentor: Mentor, filters: Filters) -> None:
        self._mentor = mentor
        self._tensors = {}
        for output in filters.outputs:
            joined = filters.layers[filters.layers[output - 1].source - 1].source
            self._tensors[filters.strides[output]] = filters.layers[joined - 1].source, joined
        self._sums: dict[int, list[Tensor]] = {}

    def _unexplained(self, tensor: int, own: Tensor, theirs: Tensor, weights: Tensor) -> Tensor:
        own = functional.pad(own.float(), (0, 1), value=1)
        with torch.no_grad():
            sums = [(weights * own).T @ own, (weights * own).T @ theirs, (weights * theirs**2).sum(0)]
            if tensor in self._sums:
                sums = [MEMORY * old + new for old, new in zip(self._sums[tensor], sums, strict=True)]
            gram, cross, squares = self._sums[tensor] = sums
            mapping = torch.linalg.solve(gram + 1e-3 * gram.diag().mean() * torch.eye(len(gram)).to(gram), cross)
            variance = (squares / gram[-1, -1] - (cross[-1] / gram[-1, -1]) ** 2).sum()
        error: Tensor = (weights * (own @ mapping - theirs) ** 2).sum() / variance
        return error

    def loss(self, tensors: Sequence[Tensor], canvases: U8) -> Tensor:
        device, parts = tensors[0].device, []
        for stride, (scores, *features) in self._mentor(canvases).items():
            weights = functional.max_pool2d(torch.from_numpy(scores), 3, 1, 1).sqrt().flatten()
            chosen = weights > LEAST_WEIGHT
            chosen[::BACKGROUND_SPACING] = True
            cells = chosen.nonzero()[:, 0]
            weights = weights[cells, None].clamp_min(LEAST_WEIGHT).to(device)
            for tensor, values in zip(self._tensors[stride], features, strict=True):
                own = tensors[tensor].permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cells.to(device))
                theirs = torch.from_numpy(values).flatten(0, 2)[cells].to(device)
                parts.append(self._unexplained(tensor, own, theirs, weights))
        return torch.stack(parts).sum()
