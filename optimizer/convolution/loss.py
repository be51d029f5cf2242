"""Which cells answer for which object, and how wrong their answers are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from sparsight.optimizer.convolution.batches import Batch
from sparsight.runtime.convolution.network import BOX_CHANNELS

NEIGHBOURHOOD = 4  # at each level, an object may claim the cells in a square of this side around its centre
MOST_CELLS = 9
BOX_WEIGHT = 3.0
CLEAR_SIZE = 20  # pixels; a smaller object is harder to make out, and its errors count for less
LARGEST_LOG_SIZE = 3.96  # what a byte can say


def _boxes(values: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """Centres and sizes."""
    sizes = torch.exp2(values[..., 2:BOX_CHANNELS].clamp(-LARGEST_LOG_SIZE, LARGEST_LOG_SIZE) + 2)
    return torch.cat([centres + values[..., :2] * strides, sizes * strides], -1)


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU, and the sides of the box that holds both."""
    sides, other = first[..., 2:], second[..., 2:]
    shared = torch.minimum((sides + other) / 2 - (first[..., :2] - second[..., :2]).abs(), torch.minimum(sides, other))
    area = _area(shared.clamp_min(0))
    return area / (_area(sides) + _area(other) - area), sides + other - shared


def _candidates(batch: Batch, strides: Sequence[int], shapes: Sequence[Sequence[int]]) -> list[NDArray[Any]]:
    """For each object and nearby cell: the cell's index, its centre, its stride, and whether it may be claimed."""
    steps = np.stack(np.meshgrid(*[np.arange(NEIGHBOURHOOD)] * 2), -1).reshape(-1, 2)
    middles, sizes = batch.boxes[:, None, :2], batch.boxes[:, None, 2:]
    levels, first = [], 0
    for stride, (images, rows, columns) in zip(strides, shapes, strict=True):
        cells = np.floor(middles / stride + (1 - NEIGHBOURHOOD) / 2).astype(np.int64) + steps
        centres = (cells + 0.5) * stride
        near = (np.abs(centres - middles) <= sizes / 2 + 0.6 * stride) & (cells >= 0) & (cells < (columns, rows))
        longer = sizes.max(-1)
        suited = ((longer >= 1.25 * stride) | (stride == min(strides))) & (
            (longer <= 12 * stride) | (stride == max(strides))
        )
        allowed = near.all(-1) & suited
        index = first + (batch.image[:, None] * rows + cells[..., 1]) * columns + cells[..., 0]
        levels.append(
            (index * allowed, centres.astype(np.float32), np.full((*index.shape, 1), stride, np.float32), allowed)
        )
        first += images * rows * columns
    return [np.concatenate(column, 1) for column in zip(*levels, strict=True)]


def _heeded(batch: Batch, strides: Sequence[int], shapes: Sequence[Sequence[int]]) -> NDArray[np.float32]:
    """1 for each cell and class, except in ignore regions."""
    levels = []
    for stride, shape in zip(strides, shapes, strict=True):
        heeded = np.ones((*shape, batch.classes), np.float32)
        margin = 0.5 if stride == min(strides) else 0  # so that the smallest region holds a cell
        spans = np.ceil(batch.ignore / stride - 0.5 + (-margin, -margin, margin, margin)).clip(0).astype(int).tolist()
        for image, kind, (left, top, right, bottom) in zip(batch.ignore_image, batch.ignore_class, spans, strict=True):
            heeded[image, top:bottom, left:right, slice(None) if kind < 0 else kind] = 0
        levels.append(heeded.reshape(-1, batch.classes))
    return np.concatenate(levels)


def detection_loss(levels: Sequence[Tensor], strides: Sequence[int], batch: Batch) -> tuple[Tensor, float]:
    """The summed loss, and the weight of the cells that answer for objects, by which to divide it.

    An object claims the nearby cells that already predict it best, and more of them the better they do (as in
    YOLOX's SimOTA). Their scores learn the IoU that they reach, and their boxes learn by distance-IoU.
    """
    shapes = [(len(level), *level.shape[2:]) for level in levels]
    cells = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels]).float()
    logits = cells[:, BOX_CHANNELS : BOX_CHANNELS + batch.classes]
    arrays = *_candidates(batch, strides, shapes), _heeded(batch, strides, shapes), batch.boxes, batch.class_id
    index, centres, cell_strides, allowed, weights, boxes, kinds = (
        torch.from_numpy(one).to(cells.device) for one in arrays
    )
    with torch.no_grad():
        ious = _overlap(_boxes(cells[:, :BOX_CHANNELS][index], centres, cell_strides), boxes[:, None])[0] * allowed
        merit = logits[index, kinds[:, None]].sigmoid().sqrt() * (ious + 0.02) ** 4 * allowed
        merits, best = merit.topk(MOST_CELLS, 1)
        counts = ious.topk(MOST_CELLS, 1).values.sum(1, keepdim=True).clamp_min(1.5)
        owner, rank = ((torch.arange(MOST_CELLS, device=cells.device) < counts) & (merits > 0)).nonzero().T
        place = owner, best[owner, rank]
        # A cell that two objects claim goes to the one that it fits better.
        fits = torch.zeros_like(cells[:, 0]).scatter_reduce_(0, index[place], ious[place], "amax")
        won = ious[place] >= fits[index[place]]
        owner = owner[won]
        place = owner, place[1][won]
        claimed = index[place]
        emphasis = (boxes[owner, 2:].amax(1) / CLEAR_SIZE).clamp(0.3, 1.5)
        targets = torch.zeros_like(logits)
        targets[claimed, kinds[owner]] = ious[place]
        weights[claimed, kinds[owner]] = emphasis
    predicted, truth = _boxes(cells[claimed], centres[place], cell_strides[place]), boxes[owner]
    iou, hull = _overlap(predicted, truth)
    distance = (predicted[:, :2] - truth[:, :2]).square().sum(1) / hull.square().sum(1)
    scoring = functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
    return scoring + BOX_WEIGHT * (emphasis * (1 - iou + distance)).sum(), float(emphasis.sum())
