"""A detector model: a cascade of networks, and how it scans a frame."""

import bisect
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import Meta

from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.models.base import Card, Fraction, Model
from sparsight.runtime.models.store import Part
from sparsight.runtime.vectors.dots import BATCH, RUN
from sparsight.runtime.vectors.rows import ORIENTATIONS
from sparsight.runtime.windows.activations import RELU
from sparsight.runtime.windows.features import FaceFeatures, Orientations, Task
from sparsight.runtime.windows.kernels.maps import CONTRAST_HALO
from sparsight.runtime.windows.kernels.networks import SCORE_LIMIT
from sparsight.runtime.windows.kernels.scan import MAX_OUTPUTS
from sparsight.runtime.windows.kernels.scan_types import CONTRAST_MAP, GRADIENT_MAP, Cascade
from sparsight.runtime.windows.network import MAX_WEIGHT, Network
from sparsight.runtime.windows.tables import Tables, joined_tables, pack

MIN_HITS = 96
MAX_HITS = 1 << 18  # in a frame. Grouping takes time in proportion to hits times boxes.
FrameSide = Annotated[int, Meta(ge=1, le=MAX_FRAME_SIDE)]
Sixteenths = Annotated[int, Meta(ge=0, le=16)]


class MapKind(NamedTuple):
    """What a `task` means to a cascade."""

    code: int  # for the kernels
    depth: int  # values of a cell in one plane
    zero: int  # the value that a network reads as 0
    halo: int  # pixels around the map that it depends on


MAP_KINDS = {
    "face": MapKind(CONTRAST_MAP, depth=1, zero=64, halo=CONTRAST_HALO),  # pixels, without their local contrast
    "car": MapKind(GRADIENT_MAP, depth=ORIENTATIONS, zero=24, halo=1),  # edge energies in cells
}


class Geometry(msgspec.Struct, frozen=True, kw_only=True):
    """The map that windows are cut from, and a window's shape. Lengths are in pixels of a level."""

    task: Task
    window: tuple[Annotated[int, Meta(ge=4, le=64)], Annotated[int, Meta(ge=4, le=64)]]  # columns and rows, in cells
    box: tuple[Annotated[int, Meta(ge=8, le=512)], Annotated[int, Meta(ge=8, le=512)]]  # the object, in the middle
    cell: Annotated[int, Meta(ge=1, le=16)] = 1
    edge_threshold: Annotated[int, Meta(ge=0, le=360)] = 0
    energy_floor: Annotated[int, Meta(ge=1, le=1 << 20)] = 1
    orientations: Orientations = 4

    def __post_init__(self) -> None:
        fits = all(side <= cells * self.cell for side, cells in zip(self.box, self.window, strict=True))
        if not fits or (self.depth == 1) != (self.cell == 1) or self.shape[1] % RUN or self.shape[1] < 16:
            raise ValueError("the window, box and cell do not fit together")

    @property
    def map(self) -> MapKind:
        return MAP_KINDS[self.task]

    @property
    def depth(self) -> int:
        return self.map.depth

    @property
    def planes(self) -> int:
        return 1 if self.depth == 1 else self.orientations // self.depth

    @property
    def zero(self) -> int:
        return self.map.zero

    @property
    def shape(self) -> tuple[int, int]:
        """A window's lines, one for each row and plane, and the values in each."""
        return self.window[1] * self.planes, self.window[0] * self.depth

    def kernel_view(self, stages: Any = (), units: Any = (), offsets: Any = (), weights: Any = ()) -> Cascade:
        tables = (
            np.array(stages, np.int32),
            np.array(units, np.int32),
            np.array(offsets, np.uint16),
            np.array(weights, np.int8),
        )
        sizes = (self.cell, self.depth, self.planes, *self.window, *self.box, self.edge_threshold, self.energy_floor)
        return Cascade(tables[0].ravel(), tables[1].ravel(), *tables[2:], len(stages), *sizes)


class Stage(msgspec.Struct, frozen=True, kw_only=True):
    network: Annotated[int, Meta(ge=0)]  # its index in the file
    ranges: tuple[tuple[float, float], ...]
    stride: Literal[1, 2, 4] = 1  # in cells
    threshold: Annotated[int, Meta(ge=-16 * SCORE_LIMIT, le=16 * SCORE_LIMIT)] = 0  # a logit times 256
    carry: Sixteenths = 0  # of the score so far, added to this stage's
    equalised: bool = False  # reads the face classifier's features of the box, in place of the map


class CascadeCard(Card, frozen=True, kw_only=True):
    """Its expected error is the miss rate at the default threshold."""

    geometry: Geometry
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=8)]
    label: str
    aspects: Annotated[tuple[Annotated[float, Meta(ge=0.125, le=8)], ...], Meta(min_length=1, max_length=8)] = (1.0,)
    level_ratio: Annotated[float, Meta(ge=1.04, le=2)] = 1.2
    min_size: Annotated[int, Meta(ge=1, le=4096)] = 20  # the least height that is sought by default
    merge_overlap: Annotated[int, Meta(ge=1, le=16)] = 6  # see `group_hits`
    suppress_overlap: Annotated[int, Meta(ge=1, le=17)] = 8
    pixels_per_hit: Annotated[int, Meta(ge=1, le=1 << 20)] = 32  # sizes the exported C's buffer of hits
    evidence_at_half: Annotated[int, Meta(ge=1, le=1 << 30)] = 1024  # score = evidence / (evidence + this)
    threshold: Fraction = 0.5
    frame: tuple[FrameSide, FrameSide] = (640, 480)  # its usual size

    hardware: ClassVar[str] = "connections"
    precision: ClassVar[str] = "int8"


@functools.lru_cache(maxsize=64)
def stage_tables(network: Network, zero: int, ranges: tuple[tuple[float, float], ...]) -> Tables:
    return pack(network, zero, np.array(ranges, np.float32), "connections", "int8")


def first_layer_size(network: Network) -> int:
    """How many of the first units read inputs. In a stage, those read nothing else, and the rest read only units."""
    count = int(network.targets[network.sources < network.inputs].max(initial=-1)) + 1
    require((network.targets[network.sources >= network.inputs] >= count).all(), "a stage's network has shortcuts")
    return count


@dataclasses.dataclass(frozen=True, eq=False)
class CascadeModel(Model):
    networks: tuple[Network, ...]
    card: CascadeCard

    family = "cascade"
    card_type = CascadeCard
    adjustable = ("frame", "min_size")

    def __post_init__(self) -> None:
        geometry = self.card.geometry
        stages = self.card.stages
        require(stages[0].stride * geometry.depth <= RUN, "the first stage's stride is too large")
        for stage, earlier in zip(stages, (stages[0], *stages), strict=False):
            require(stage.network < len(self.networks), "a stage has no network")
            network = self.networks[stage.network]
            inputs = FaceFeatures.count if stage.equalised else geometry.shape[0] * geometry.shape[1]
            require(
                network.inputs == inputs and network.outputs in (1, MAX_OUTPUTS), "a stage does not match its window"
            )
            require((network.activations[: network.hidden] == RELU).all(), "a stage's hidden units must be ReLU")
            require(
                len(stage.ranges) == network.units and np.abs(stage.ranges).max() < MAX_WEIGHT**2,
                "a stage's ranges are wrong",
            )
            require(
                earlier.stride in (stage.stride, 2 * stage.stride),
                "a stage's stride must be the last one's, or half of it",
            )
            first_layer_size(network)

    @classmethod
    def from_pool(cls, pool: Any, card: CascadeCard) -> "CascadeModel":
        """With only those networks of `pool` that the card's stages name."""
        stages = tuple(msgspec.structs.replace(stage, network=index) for index, stage in enumerate(card.stages))
        require(all(stage.network < len(pool) for stage in card.stages), "a stage has no network")
        return cls(tuple(pool[stage.network] for stage in card.stages), msgspec.structs.replace(card, stages=stages))

    @classmethod
    def from_parts(cls, card: CascadeCard, parts: Sequence[Part]) -> Self:
        return cls(tuple(map(Network.from_arrays, parts)), card)

    @property
    def parts(self) -> list[Part]:
        return [network.arrays for network in self.networks]

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.card.label,)

    @property
    def thresholds(self) -> tuple[float, ...]:
        return (self.card.threshold,)

    @property
    def usual_size(self) -> tuple[int, int]:
        return self.card.frame

    def min_sizes(self, width: int, height: int) -> tuple[int, int]:
        enlarged_fourfold = -(-self.card.geometry.box[1] // 4)
        return min(enlarged_fourfold, self.card.min_size), self.card.min_size

    @property
    def connections(self) -> int:
        return sum(network.connections for network in self.networks)

    @property
    def hidden(self) -> int:
        return sum(network.hidden for network in self.networks)

    @property
    def equalising(self) -> bool:
        return any(stage.equalised for stage in self.card.stages)

    @property
    def kernel_kinds(self) -> tuple[int, Any]:
        """The scan's `map_kind` and `equalising`. With None for 0, numba does not compile the equalised path."""
        return self.card.geometry.map.code, 1 if self.equalising else None

    @property
    def exported_hits(self) -> int:
        """What the C holds in its least scratch."""
        return min(max(math.prod(self.card.frame) // self.card.pixels_per_hit, MIN_HITS), MAX_HITS)

    def zero(self, stage: Stage) -> int:
        return FaceFeatures.zero if stage.equalised else self.card.geometry.zero

    @functools.cached_property
    def tables(self) -> list[Tables]:
        return [
            stage_tables(self.networks[stage.network], self.zero(stage), stage.ranges) for stage in self.card.stages
        ]

    @functools.cached_property
    def cascade(self) -> Cascade:
        rows = []
        units = runs = 0
        for stage, tables in zip(self.card.stages, self.tables, strict=True):
            sizes = first_layer_size(self.networks[stage.network]), tables.hidden, tables.outputs, tables.first_hidden
            rows.append([units, runs, *sizes, stage.stride, stage.threshold, stage.carry, stage.equalised])
            units += len(tables.units)
            runs += len(tables.offsets)
        all_units, offsets, weights = joined_tables(self.tables)
        # In words of a batch, so that an offset needs no more than an addressing mode.
        return self.card.geometry.kernel_view(rows, all_units, offsets * (BATCH // RUN), weights)

    @property
    def least_evidence(self) -> int:
        """The least whose score reaches the card's threshold."""
        half = self.card.evidence_at_half
        return bisect.bisect_left(
            range(1 << 30), self.card.threshold, key=lambda evidence: evidence / (evidence + half)
        )
