"""Removing the blocks, groups of channels and layers that are worth least for the time that they take."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.convolution.filters import Filters, live_blocks

Mask = NDArray[np.bool_]  # of a layer's live blocks
Worths = Sequence[NDArray[np.float32]]


@dataclasses.dataclass(frozen=True)
class Prices:
    """What a block costs at each stride, and how many blocks' time it takes to finish a group of outputs."""

    by_stride: dict[int, float]
    group: float


class Wiring:
    def __init__(self, filters: Filters, prices: Prices, whole_groups: bool) -> None:
        """With `whole_groups`, which is the `nodes` layout, what remains stays dense."""
        self.masks = [live_blocks(layer.weights) for layer in filters.layers]
        self._filters = filters
        self._whole_groups = whole_groups
        self._prices = [prices.by_stride[stride] for stride in filters.strides[1:]]
        self._group_price = prices.group
        streams = filters.streams
        self._reads = [streams[layer.source] for layer in filters.layers]
        self._writes = streams[1:]
        self._inner = sorted(set(self._writes) - set(filters.outputs))
        self._optional = [layer.added == layer.source for layer in filters.layers]

    def _alive(self, masks: Sequence[Mask]) -> dict[int, Mask]:
        """For each stream, the groups that something reads."""
        alive = {stream: np.full(len(masks[stream - 1]), stream not in self._inner) for stream in self._writes}
        for mask, stream in zip(masks, self._reads, strict=True):
            if stream:
                alive[stream] |= mask.any(axis=(0, 2, 3))
        return alive

    def cost(self, masks: Sequence[Mask] | None = None) -> float:
        masks = masks or self.masks
        alive, total = self._alive(masks), 0.0
        for mask, stream, price, optional in zip(masks, self._writes, self._prices, self._optional, strict=True):
            blocks = np.count_nonzero(mask[alive[stream]])
            if blocks or not optional:
                total += price * (blocks + self._group_price * alive[stream].sum())
        return total

    def _paying(self, worths: Worths, rate: float) -> list[Mask]:
        """What stays if each unit of cost must bring `rate` in worth."""
        profits = [worth - rate * price for worth, price in zip(worths, self._prices, strict=True)]
        masks = [mask.copy() for mask in self.masks]
        for mask, profit, price, optional in zip(masks, profits, self._prices, self._optional, strict=True):
            best = np.where(mask, profit, -np.inf).max()
            if not self._whole_groups:
                mask &= (profit > 0) | ((profit == best) & (not optional))  # no path is cut altogether
            if optional and profit[mask].sum() < rate * price * self._group_price * mask.any(axis=(1, 2, 3)).sum():
                mask[:] = False
        for stream in reversed(self._inner):
            readers = [index for index, read in enumerate(self._reads) if read == stream]
            writers = [index for index, written in enumerate(self._writes) if written == stream and masks[index].any()]
            balance = np.sum([(profits[index] * masks[index]).sum(axis=(0, 2, 3)) for index in readers], axis=0)
            for index in writers:
                blocks = masks[index].sum(axis=(1, 2, 3)) * self._whole_groups
                balance = balance - rate * self._prices[index] * (self._group_price + blocks)
            dropped = balance < min(balance.max(), 0)
            for index in readers:
                masks[index][:, dropped] = False
            for index in writers:
                masks[index][dropped] = False
        return masks

    def prune(self, worths: Worths, target: float) -> None:
        """Down to the target cost, or as near above it as whole blocks and groups allow."""
        if self.cost() <= target:
            return
        typical = sum(worth.sum() for worth in worths) / self.cost()
        low, high, kept = -16.0, 4.0, self.masks
        for _ in range(12):
            middle = (low + high) / 2
            masks = self._paying(worths, typical * np.exp(middle))
            if self.cost(masks) < target:
                high = middle
            else:
                low, kept = middle, masks
        self.masks = kept

    def regrow(self, promises: Worths, budget: float) -> None:
        """Revives the pruned blocks with the most promise for their price (as RigL does), between live groups."""
        alive, ratios = self._alive(self.masks), []
        for mask, promise, price, read in zip(self.masks, promises, self._prices, self._reads, strict=True):
            inputs = alive.get(read, np.ones(mask.shape[1], bool))
            open_blocks = ~mask & np.outer(mask.any(axis=(1, 2, 3)), inputs)[..., None, None]
            ratios.append(promise * open_blocks / price)
        flat = np.concatenate([ratio.ravel() for ratio in ratios])
        order = np.argsort(-flat)
        spent = np.cumsum(np.repeat(self._prices, [ratio.size for ratio in ratios])[order])
        least = flat[order[min(int(np.searchsorted(spent, budget)), len(order) - 1)]]
        self.masks = [mask | (ratio > least) for mask, ratio in zip(self.masks, ratios, strict=True)]
