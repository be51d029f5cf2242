"""A network as the kernels' tables: its steps, and the blocks of the groups that can affect a box."""

import dataclasses
import functools

import numpy as np

from sparsight.runtime.convolution.kernels.records import CONVOLVE, CONVOLVE_SPLIT, DOUBLE, PATCHES, SPLIT
from sparsight.runtime.convolution.network import BOX_CHANNELS, GROUP, PATCH, ConvNetwork
from sparsight.runtime.vectors.subset import I8, I16, I32, U8, U16

Mask = np.typing.NDArray[np.bool_]


@dataclasses.dataclass
class Step:
    """In the order of the STEP columns."""

    kind: int
    source: int
    added: int
    groups: int
    octave: int
    kernel: int = 1
    padded: int = 0
    first_group: int = 0
    is_level: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Step, ...]
    bounds: I32
    taps: U16
    weights: I8
    biases: I32
    shifts: U8
    grid: int  # the network's greatest stride

    @functools.cached_property
    def step_table(self) -> I16:
        return np.array([list(vars(step).values()) for step in self.steps], np.int16)

    @property
    def table_bytes(self) -> int:
        return sum(
            one.nbytes for one in (self.step_table, self.bounds, self.taps, self.weights, self.biases, self.shifts)
        )

    @property
    def tap_count(self) -> int:
        """The most that any step has."""
        return max(
            self.steps[step.source].groups * step.kernel**2 // (4 if step.kind == CONVOLVE_SPLIT else 1)
            for step in self.steps
        )

    @property
    def reach(self) -> int:
        """No cell depends on a scaled row further from it."""
        reaches = [0]
        for step in self.steps[1:]:
            own = (
                0 if step.kernel == 1 and step.kind != DOUBLE else PATCH << step.octave - (step.kind == CONVOLVE_SPLIT)
            )
            reaches.append(max(reaches[step.source] + own, reaches[max(step.added, 0)]))
        return (max(reaches) // self.grid + 1) * self.grid


def live_groups(network: ConvNetwork, classes: int) -> list[Mask]:
    """Of each tensor. Those that are added keep the same groups. Tensor 0 keeps its luma, and all chroma or none."""
    live = [np.zeros(channels // GROUP, bool) for channels in network.channels]
    live[0][:PATCH] = True
    for level in network.levels:
        live[level][: -(-(BOX_CHANNELS + classes) // GROUP)] = True
    needed = set(network.levels)
    for tensor, layer in reversed(list(enumerate(network.layers, start=1))):
        needed |= {layer.source, layer.added or 0} if tensor in needed else set()
    count = 0
    while count < (count := sum(int(groups.sum()) for groups in live)):
        for tensor in sorted(needed - {0}, reverse=True):
            layer = network.layers[tensor - 1]
            live[tensor][0] |= not live[tensor].any()
            live[layer.source][layer.taps[live[tensor][layer.groups]] // layer.kernel**2] = True
            if layer.added is not None:
                live[tensor][:] = live[layer.added][:] = live[tensor] | live[layer.added]
        live[0][PATCH:] = live[0][PATCH:].any()
    return live


def compiled(network: ConvNetwork, classes: int) -> Program:
    live = live_groups(network, classes)
    steps = [Step(PATCHES, 0, -1, int(live[0].sum()), 0)]
    step_of = {0: 0}
    counts: list[U16] = []
    taps, weights, biases, shifts = [], [], [], []

    @functools.cache
    def resized(source: int, kind: int) -> int:
        groups, octave = steps[source].groups, steps[source].octave
        steps.append(Step(kind, source, -1, *((4 * groups, octave + 1) if kind == SPLIT else (groups, octave - 1))))
        return len(steps) - 1

    for tensor, layer in enumerate(network.layers, start=1):
        groups = live[tensor]
        if not groups.any():
            continue
        source = step_of[layer.source] if layer.stride == 1 else resized(step_of[layer.source], SPLIT)
        added = -1 if layer.added is None else step_of[layer.added]
        if added >= 0 and steps[added].octave > steps[source].octave:
            added = resized(added, DOUBLE)
        steps[source].padded |= layer.kernel == 3
        step = Step(
            CONVOLVE if layer.stride == 1 else CONVOLVE_SPLIT, source, added, int(groups.sum()), steps[source].octave
        )
        step.kernel = layer.kernel
        step.first_group = sum(map(len, counts))
        step.is_level = int(tensor in network.levels)
        step_of[tensor] = len(steps)
        steps.append(step)
        blocks = groups[layer.groups]
        input_group, tap = np.divmod(layer.taps[blocks], layer.kernel**2)
        counts.append(layer.counts[groups])
        taps.append((live[layer.source].cumsum() - 1)[input_group] * layer.kernel**2 + tap)
        weights.append(layer.weights[blocks])
        biases.append(layer.biases[groups.repeat(GROUP)])
        shifts.append(layer.shifts[groups.repeat(GROUP)])
    return Program(
        tuple(steps),
        np.concatenate([[0], *counts]).cumsum().astype(np.int32),
        np.concatenate(taps).astype(np.uint16),
        np.concatenate(weights).ravel(),
        np.concatenate(biases),
        np.concatenate(shifts),
        max(network.strides),
    )
