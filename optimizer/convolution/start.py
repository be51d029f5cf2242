"""The filters that a training begins with."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from sparsight.optimizer.convolution.filters import Filters, narrowed, random_filters, with_classes
from sparsight.optimizer.convolution.quantising import as_filters
from sparsight.optimizer.convolution.settings import Settings
from sparsight.optimizer.data.scenes import folded
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.models.loading import BUNDLED

GENERAL = BUNDLED / "general.sparsight"
FAINT = 1e-4  # a weight that marks its block as live, and changes nothing


def first_filters(start: ConvolutionModel | None, classes: Sequence[str], settings: Settings) -> Filters:
    """A class that `start` knows by name keeps its head."""
    rng = np.random.default_rng(settings.seed)
    if start is None:
        return random_filters(len(classes), settings.widths, settings.depths, settings.neck, rng)
    known = {folded(name): number for number, name in enumerate(start.classes)}
    filters = narrowed(with_classes(as_filters(start.network), [known.get(folded(name)) for name in classes], rng))
    if settings.hardware == "connections":
        return filters
    dense = (dataclasses.replace(one, weights=np.where(one.weights, one.weights, FAINT)) for one in filters.layers)
    return Filters(tuple(dense), filters.outputs)
