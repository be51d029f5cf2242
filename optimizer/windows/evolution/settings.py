"""What a search can be told, and the paper's settings as presets."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from sparsight.runtime.errors import require
from sparsight.runtime.models.records import with_options
from sparsight.runtime.windows.features import (
    CarFeatures,
    Cells,
    EdgeThreshold,
    EnergyFloor,
    FaceFeatures,
    Features,
    Orientations,
    Task,
)
from sparsight.runtime.windows.tables import Hardware, Precision

Method = Literal["seeded", "tm", "dm", "la", "pr"]
CostName = Literal["latency", "connections", "hidden", "flash", "latency,flash", "connections,flash", "hidden,flash"]
Weight = Annotated[float, Meta(ge=0, le=1e6)]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    task: Task = "face"
    method: Method = "seeded"
    cost: CostName = "latency"
    target: str = "host"
    hardware: Hardware = "connections"
    precision: Precision = "int8"
    generations: Annotated[int, Meta(ge=0, le=1_000_000)] = 200
    population: Annotated[int, Meta(ge=1, le=10_000)] = 25
    epochs: Annotated[int, Meta(ge=1, le=100_000)] = 100
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    split_seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0  # apart from `seed`, so that runs share their D_ext
    references: Annotated[int, Meta(ge=1, le=100_000)] = 8  # the reference is the best of this many
    prune_share: Annotated[float, Meta(gt=0, lt=1)] = 0.1
    min_probability: Annotated[float, Meta(ge=0, le=0.1)] = 0.05  # p_min, below 1 / operators
    # LA's weights. At the face reference they give terms near 5, 0.5 and 0.5, beside an MSE near 0.04.
    gamma_error: Weight = 1.0  # for each percent
    gamma_hidden: Weight = 0.01
    gamma_connections: Weight = 0.0002
    edge_threshold: EdgeThreshold = 10
    cells: Cells = 7
    energy_floor: EnergyFloor = 0
    orientations: Orientations = 4
    object_class: str | None = None
    data_terms: str = ""
    start_digest: str = ""  # of the model that the search starts from, in place of the reference

    @property
    def features(self) -> Features:
        return (
            FaceFeatures()
            if self.on_pixels
            else CarFeatures(self.edge_threshold, self.cells, self.energy_floor, self.orientations)
        )

    @property
    def on_pixels(self) -> bool:
        """The paper's face methods, on pixels, inherit their weights and have operators for receptive fields."""
        return self.task == "face"

    @property
    def by_nodes(self) -> bool:
        """Whether cost follows the hidden units, as in the paper's first scenario."""
        return self.cost.startswith("hidden") or (self.hardware == "nodes" and not self.by_connections)

    @property
    def by_connections(self) -> bool:
        """Whether every single connection counts. The C pays for a whole run, and for each unit."""
        return self.cost.startswith("connections")

    @property
    def by_spans(self) -> bool:
        """Whether cost is the time of C that may read spans of 32 inputs, for four units at once."""
        layout = self.target, self.hardware, self.precision, self.cost
        return layout == ("host", "connections", "int8", "latency")


_PAPER = {"precision": "float32", "population": 25, "generations": 200, "epochs": 100, "references": 2000}
PRESETS: dict[str, dict[str, Any]] = {
    "paper-la": {**_PAPER, "method": "la", "cost": "hidden", "hardware": "nodes"},
    "paper-dm": {**_PAPER, "method": "dm", "cost": "hidden", "hardware": "nodes"},
    "paper-tm": {**_PAPER, "method": "tm", "cost": "connections"},
    "paper-pr": {**_PAPER, "method": "pr", "cost": "connections", "generations": 90},
}


def make_settings(options: dict[str, Any], base: Settings | None = None) -> Settings:
    """`base`, then the preset that `options` names, then the other options."""
    given = dict(options)
    preset = given.pop("preset", None)
    require(preset is None or preset in list(PRESETS), f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    new = Settings(hardware="nodes") if given.get("cost") == "hidden" else Settings()
    return with_options(base or new, PRESETS.get(preset or "", {}), given)
