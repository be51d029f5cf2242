"""Removing the blocks, groups of channels and layers that are worth least for the time that they take."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.convolution.filters import Filters, live_blocks

BISECTIONS = 13

Mask = NDArray[np.bool_]  # of a layer's live blocks
Worths = Sequence[NDArray[np.float32]]


class Prices(msgspec.Struct, frozen=True):
    """In time, instructions or bytes, at each stride: what a block costs, and what a group of outputs costs besides."""

    block: dict[int, float]
    group: dict[int, float]


class Wiring:
    def __init__(self, filters: Filters, whole_groups: bool = False) -> None:
        """With `whole_groups`, which is the `nodes` layout, what remains stays dense."""
        self.masks = [live_blocks(layer.weights) for layer in filters.layers]
        self._whole_groups = whole_groups
        self._strides = filters.strides[1:]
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

    def cost(self, prices: Prices, masks: Sequence[Mask] | None = None) -> float:
        masks = masks or self.masks
        alive, total = self._alive(masks), 0.0
        for mask, stream, stride, optional in zip(masks, self._writes, self._strides, self._optional, strict=True):
            blocks = np.count_nonzero(mask[alive[stream]])
            if blocks or not optional:
                total += prices.block[stride] * blocks + prices.group[stride] * alive[stream].sum()
        return float(total)

    def _paying(self, worths: Worths, prices: Prices, rate: float) -> list[Mask]:
        """What stays if each unit of cost must bring `rate` in worth."""
        block_fees, group_fees = (
            [rate * own[stride] for stride in self._strides] for own in (prices.block, prices.group)
        )
        profits = [worth - fee for worth, fee in zip(worths, block_fees, strict=True)]
        masks = [mask.copy() for mask in self.masks]
        for mask, profit, fee, optional in zip(masks, profits, group_fees, self._optional, strict=True):
            best = np.where(mask, profit, -np.inf).max()
            if not self._whole_groups:
                mask &= (profit > 0) | ((profit == best) & (not optional))  # no path is cut altogether
            if optional and profit[mask].sum() < fee * mask.any(axis=(1, 2, 3)).sum():
                mask[:] = False
        for stream in reversed(self._inner):
            readers = [index for index, read in enumerate(self._reads) if read == stream]
            writers = [index for index, written in enumerate(self._writes) if written == stream and masks[index].any()]
            balance = np.sum([(profits[index] * masks[index]).sum(axis=(0, 2, 3)) for index in readers], axis=0)
            for index in writers:
                blocks = masks[index].sum(axis=(1, 2, 3)) * self._whole_groups
                balance = balance - group_fees[index] - block_fees[index] * blocks
            balance[~np.any([masks[index].any(axis=(0, 2, 3)) for index in readers], axis=0)] = -np.inf
            dropped = balance < min(balance.max(), 0)  # the best live group always stays
            for index in readers:
                masks[index][:, dropped] = False
            for index in writers:
                masks[index][dropped] = False
        return masks

    def prune(self, worths: Worths, prices: Prices, target: float, *, undershoot: bool = False) -> None:
        """To just above the target cost, or with `undershoot` to just below it."""
        if self.cost(prices) <= target:
            return
        typical = sum(worth.sum() for worth in worths) / self.cost(prices)
        low, high = -14.0, 10.0  # logarithms of the rate, over the typical one
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            if self.cost(prices, self._paying(worths, prices, typical * np.exp(middle))) < target:
                high = middle
            else:
                low = middle
        self.masks = self._paying(worths, prices, typical * np.exp(high if undershoot else low))

    def regrow(self, promises: Worths, prices: Prices, target: float) -> None:
        """Revives the pruned blocks with the most promise for their price (as RigL does), between live groups."""
        alive, ratios = self._alive(self.masks), []
        block_prices = [prices.block[stride] for stride in self._strides]
        for mask, promise, price, read in zip(self.masks, promises, block_prices, self._reads, strict=True):
            inputs = alive.get(read, np.ones(mask.shape[1], bool))
            open_blocks = ~mask & np.outer(mask.any(axis=(1, 2, 3)), inputs)[..., None, None]
            ratios.append(promise * open_blocks / price)
        flat = np.concatenate([ratio.ravel() for ratio in ratios])
        order = np.argsort(-flat)
        spent = self.cost(prices) + np.cumsum(np.repeat(block_prices, [ratio.size for ratio in ratios])[order])
        least = flat[order[min(int(np.searchsorted(spent, target)), len(order) - 1)]]
        self.masks = [mask | (ratio > least) for mask, ratio in zip(self.masks, ratios, strict=True)]
