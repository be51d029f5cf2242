"""What the training of a convolutional detector can be told."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Operator = Literal["prune", "regrow", "rescale"]
_Positive = Annotated[float, Meta(gt=0, le=1e15)]
_Share = Annotated[float, Meta(ge=0, le=1)]
_Side = Annotated[int, Meta(ge=32, le=8192)]
_Width = Annotated[int, Meta(ge=4, le=512, multiple_of=4)]
_Zoom = Annotated[float, Meta(ge=0.1, le=4)]

UNFINISHED = "unfinished, "  # begins the origin of a model that Ctrl-C left

# Each names the figure of a member that it limits.
BUDGETS = {
    "max_latency_ns": "latency_ns",
    "max_instructions": "instructions",
    "max_flash": "flash_bytes",
    "max_ram": "ram_bytes",
}


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    object_class: tuple[str, ...] = ()  # none means all
    time_limit: Annotated[float, Meta(ge=1, le=1e7)] | None = None  # seconds; by default from the number of images
    steps: Annotated[int, Meta(ge=24, le=10**8)] | None = (
        None  # of the parent, in place of a time: this repeats exactly
    )
    seed: Annotated[int, Meta(ge=0, le=1 << 62)] = 0

    target: str = "host"
    hardware: Literal["connections", "nodes"] = "connections"
    frame: tuple[_Side, _Side] | None = None  # that members are timed on; by default the images' usual size
    cost: Literal["measured", "connections"] = "measured"  # what pruning weighs a block's worth against
    max_latency_ns: _Positive | None = None
    max_instructions: _Positive | None = None
    max_flash: _Positive | None = None
    max_ram: _Positive | None = None

    fit: Annotated[int, Meta(ge=64, le=4096)] | None = None  # frames are scaled to this longer side
    scale: Annotated[float, Meta(ge=1 / 16, le=2)] | None = None  # or by this factor
    min_size: Annotated[int, Meta(ge=1, le=4096)] | None = None

    pretrained: bool = True  # start from the bundled general weights, or else from a random network of this shape:
    widths: Annotated[tuple[_Width, ...], Meta(min_length=2, max_length=5)] = (24, 40, 64, 96)  # at strides 4, 8, ...
    depths: tuple[Annotated[int, Meta(ge=0, le=8)], ...] = (0, 2, 3, 3)  # residual layers at each stride
    neck: _Width = 32
    batch_pixels: Annotated[int, Meta(ge=1 << 12, le=1 << 24)] | None = None
    rate: Annotated[float, Meta(gt=0, le=2)] | None = None

    offspring: Annotated[int, Meta(ge=0, le=1000)] = 8
    offspring_share: Annotated[float, Meta(ge=0.01, le=0.95)] = 0.3  # of the training
    operators: Annotated[tuple[Operator, ...], Meta(min_length=1)] = ("prune", "regrow", "rescale")

    zoom: tuple[_Zoom, _Zoom] = (0.62, 1.45)  # training shows objects from this share of their size to that
    roll: Annotated[float, Meta(ge=0, le=45)] = 10  # degrees
    mirror: bool = True
    grey: _Share = 0.1  # of the crops have no colour
    hue: Annotated[float, Meta(ge=0, le=180)] = 12  # degrees
    cache_mb: Annotated[int, Meta(ge=1, le=1 << 20)] = 1500  # of decoded images

    data_terms: str = ""
    limits: str = ""  # for the card: where the model fails

    def __post_init__(self) -> None:
        if self.fit and self.scale:
            raise ValueError("give `fit` or `scale`, not both")
        if self.steps and self.time_limit:
            raise ValueError("give `steps` or a time limit, not both")
        if len(self.widths) != len(self.depths):
            raise ValueError("`widths` and `depths` must be equally long")
        if self.zoom[0] > self.zoom[1]:
            raise ValueError("`zoom` is the least size and then the greatest")

    @property
    def budget(self) -> dict[str, float]:
        return {figure: getattr(self, name) for name, figure in BUDGETS.items() if getattr(self, name) is not None}
