"""Pictures of what a model's networks are connected to. A family with no entry here simply has none."""

import functools
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.models.base import Model
from sparsight.runtime.windows.cascade import CascadeModel
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.features import FaceFeatures
from sparsight.runtime.windows.network import Network

FIELDS_IN_A_ROW, MAX_FIELDS, SHOWN_STAGES = 16, 256, 2
BLOCK = 4  # outputs and inputs in a block of convolutional weights
ORANGE, BLUE, ABSENT, PAPER = (12, 89, 232), (190, 110, 11), 60, 255
LEGEND = "orange is positive, blue negative, and grey is no connection"


def _coloured(weights: NDArray[Any], present: NDArray[Any]) -> NDArray[Any]:
    """Each row is scaled to its strongest weight."""
    strength = np.sqrt(np.abs(weights) / np.abs(weights).max(axis=1, keepdims=True, initial=1e-9))[..., None]
    colours = 235 + strength * (np.where(weights[..., None] > 0, ORANGE, BLUE) - 235)
    return np.where(present[..., None], colours, ABSENT)


def _png(picture: NDArray[Any]) -> bytes:
    return cv2.imencode(".png", picture.astype(np.uint8))[1].tobytes()


def _receptive_fields(network: Network, shape: tuple[int, int]) -> bytes:
    """A tile for each unit that reads features."""
    reads = network.matrix(np.ones(len(network.sources), bool))[:, : network.inputs]
    units = np.flatnonzero(reads.any(axis=1))[:MAX_FIELDS]
    tiles = _coloured(network.matrix(network.edge_weights)[units, : network.inputs], reads[units])
    gaps = (0, -len(units) % FIELDS_IN_A_ROW), (0, 1), (0, 1), (0, 0)
    tiles = np.pad(tiles.reshape(-1, *shape, 3), gaps, constant_values=PAPER)
    return _png(np.vstack([np.hstack(list(row)) for row in tiles.reshape(-1, FIELDS_IN_A_ROW, *tiles.shape[1:])]))


@functools.singledispatch
def wiring_pictures(model: Model) -> dict[str, bytes]:
    """PNG files, by their captions."""
    return {}


@wiring_pictures.register
def _of_classifier(model: ClassifierModel) -> dict[str, bytes]:
    return {f"Receptive fields: {LEGEND}.": _receptive_fields(model.network, model.card.features.shape)}


@wiring_pictures.register
def _of_cascade(model: CascadeModel) -> dict[str, bytes]:
    return {
        f"Receptive fields of stage {number}: {LEGEND}.": _receptive_fields(
            model.networks[stage.network], FaceFeatures.shape if stage.equalised else model.card.geometry.shape
        )
        for number, stage in enumerate(model.card.stages[:SHOWN_STAGES], 1)
    }


@wiring_pictures.register
def _of_convolution(model: ConvolutionModel) -> dict[str, bytes]:
    bands = []
    for layer in model.network.layers:
        weights = np.abs(layer.dense().astype(np.int32)).transpose(0, 2, 3, 1)
        blocks = weights.reshape(len(weights) // BLOCK, BLOCK, -1, BLOCK).sum(axis=(1, 3)).astype(float)
        bands.append(_coloured(blocks, blocks > 0))
    width = max(band.shape[1] for band in bands)
    padded = [np.pad(band, ((0, 1), (0, width - band.shape[1]), (0, 0)), constant_values=PAPER) for band in bands]
    caption = "Live blocks of 4x4 weights, a band for each layer: outputs down, inputs across. Grey ones are pruned."
    return {caption: _png(np.vstack(padded))}
