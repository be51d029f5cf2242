"""What a detector costs on its target, and the prices of blocks and groups that explain that cost."""

import dataclasses
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy.optimize import nnls

from sparsight.export.c.convolution import scratch_bytes, table_bytes
from sparsight.export.targets.boards import find_board
from sparsight.export.targets.measure import measure
from sparsight.optimizer.convolution.filters import Filters, live_blocks, narrowed
from sparsight.optimizer.convolution.pruning import Prices
from sparsight.optimizer.search.costs import FrameCosts
from sparsight.optimizer.threads import Spread
from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import GROUP, ConvNetwork, Layer
from sparsight.runtime.models.archive import Figures
from sparsight.runtime.vectors.subset import U8

TIMED_PROBES, COUNTED_PROBES = 24, 12  # for up to 11 prices; counts have no noise, but each needs a build
LEAST_PRICE = 0.2  # of the price by multiply-adds; noise must not make a stride's blocks seem free


def _thinned(filters: Filters, rng: np.random.Generator) -> Filters:
    """With a random share of each stride's blocks, and of its groups."""
    strides, layers = filters.strides, []
    shares = {stride: rng.uniform((0.05, 0.3), 1) for stride in set(strides)}
    for layer in filters.layers:
        blocks = live_blocks(layer.weights)
        kept = blocks & (rng.random(blocks.shape) < shares[strides[layer.source] * layer.stride][0])
        if layer.source:
            kept[:, int(np.ceil(blocks.shape[1] * shares[strides[layer.source]][1])) :] = False
        kept[:, 0, 0, 0] = True
        layers.append(dataclasses.replace(layer, weights=kept.repeat(GROUP, 0).repeat(GROUP, 1).astype(np.float32)))
    return narrowed(Filters(tuple(layers), filters.outputs))


def _blank(filters: Filters, card: ConvCard) -> ConvolutionModel:
    """A model with the filters' wiring that finds nothing."""
    layers = (
        Layer.from_dense(
            source=layer.source,
            weights=layer.weights != 0,
            biases=np.zeros_like(layer.biases),
            shifts=np.full_like(layer.biases, 16),
            stride=layer.stride,
            added=layer.added,
        )
        for layer in filters.layers
    )
    return ConvolutionModel(ConvNetwork(tuple(layers), filters.outputs), card)


def _counts(network: ConvNetwork, strides: list[int]) -> list[int]:
    """The blocks at each stride, then the groups."""
    pairs = list(zip(network.layers, network.strides[1:], strict=True))
    blocks = [sum(layer.blocks for layer, own in pairs if own == stride) for stride in strides]
    return blocks + [sum(len(layer.counts) for layer, own in pairs if own == stride) for stride in strides]


def counted(filters: Filters) -> Prices:
    return Prices(dict.fromkeys(filters.strides, 1.0), dict.fromkeys(filters.strides, 0.0))


class Costs:
    def __init__(self, target: str, picture: U8, spread: Spread) -> None:
        self._target = target
        self._picture = picture
        self._frames = FrameCosts(target, [picture], spread)
        self.objective = self._frames.objective
        self.timed_with = self._frames.timed_with
        self._code: tuple[int, int] | None = None

    def _with_sizes(self, model: ConvolutionModel, timed: Figures) -> Figures:
        """On this machine the code and the stack are measured once, since they are the same for every member."""
        if self._code is None:
            self._code = 0, 0
            if self.timed_with == "c":
                measured = measure(model, find_board("host"), self._picture)
                self._code = (measured.flash_bytes or 0) - table_bytes(model), measured.stack_bytes
        code, stack = self._code
        return replace(timed, flash_bytes=table_bytes(model) + code, ram_bytes=scratch_bytes(model) + stack)

    def figures(self, models: Sequence[ConvolutionModel]) -> list[Figures]:
        found = (msgspec.convert(one, Figures, from_attributes=True) for one in self._frames.figures(models))
        return list(map(self._with_sizes, models, found) if self._target == "host" else found)

    def prices(self, filters: Filters, card: ConvCard, names: Iterable[str]) -> tuple[dict[str, Prices], Figures]:
        """Of the objective and of each named figure, from a fit to thinned copies; and the filters' own figures."""
        rng, strides = np.random.default_rng(0), sorted(set(filters.strides))
        count = TIMED_PROBES if self._target == "host" else COUNTED_PROBES
        probes = [_blank(one, card) for one in (filters, *(_thinned(filters, rng) for _ in range(count)))]
        counts = np.array([[*_counts(probe.network, strides), 1] for probe in probes], float)
        figures, found = self.figures(probes), {}
        positions, blank = np.array(strides, float) ** -2, np.zeros(len(strides))
        work = np.array([*positions, *blank, 0])
        for name in dict.fromkeys([self.objective, *names]):
            values, basis = np.array([getattr(one, name) for one in figures], float), np.eye(len(work))
            if name == "latency_ns":  # too noisy for a price of groups at each stride, so those go by their positions
                basis = np.column_stack([basis[:, : len(strides)], [*blank, *positions, 0], basis[:, -1]])
            least = work * LEAST_PRICE * (values / (counts @ work)).min() * (name == self.objective)
            fitted = least + basis @ nnls(counts @ basis / values[:, None], 1 - counts @ least / values)[0] + 1e-9
            blocks, groups = fitted[:-1].reshape(2, -1).tolist()
            found[name] = Prices(dict(zip(strides, blocks, strict=True)), dict(zip(strides, groups, strict=True)))
        return found, figures[0]
