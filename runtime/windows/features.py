"""What a network sees of a region. Every kind of feature has 7 bits."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.rows import STRIP
from sparsight.runtime.vectors.subset import I32, U8, i32
from sparsight.runtime.windows.kernels.car import car_features
from sparsight.runtime.windows.kernels.face import AREA, SIDE, face_features
from sparsight.runtime.windows.kernels.identity import (
    LOCAL_CONTRAST,
    PIXELS_LENGTH,
    PLANE,
    RAW_PIXELS,
    SLOPES,
    SUMS_LENGTH,
    identity_features,
)
from sparsight.runtime.windows.kernels.resize import resize_scratch
from sparsight.runtime.windows.network import Network

Task = Literal["face", "car"]
EdgeThreshold = Annotated[int, msgspec.Meta(ge=0, le=360)]
Cells = Annotated[int, msgspec.Meta(ge=6, le=16)]  # along a side. With fewer, a huge region's sums could overflow.
Orientations = Literal[4, 8]  # 8 tells an edge from dark to light from its opposite
EnergyFloor = Annotated[int, msgspec.Meta(ge=0, le=32)]  # added to a cell's energy, for each pixel


@kernel
def _each_face(out: U8, frame: U8, stride: int, regions: I32, extra: Any) -> None:
    for index in range(len(regions)):
        corner = frame[regions[index, 1] * stride + regions[index, 0] :]
        face_features(out[index], corner, stride, np.int64(1), regions[index, 2], regions[index, 3], *extra)  # type: ignore[arg-type]


@kernel
def _each_car(out: U8, frame: U8, stride: int, regions: I32, extra: Any) -> None:
    for index in range(len(regions)):
        corner = frame[regions[index, 1] * stride + regions[index, 0] :]
        car_features(out[index], corner, stride, np.int64(1), regions[index, 2], regions[index, 3], *extra)  # type: ignore[arg-type]


@kernel
def _each_identity(out: U8, frame: U8, stride: int, regions: I32, extra: Any) -> None:
    for index in range(len(regions)):
        corner = frame[regions[index, 1] * stride + regions[index, 0] :]
        identity_features(out[index], corner, stride, np.int64(1), regions[index, 2], regions[index, 3], *extra)  # type: ignore[arg-type]


@kernel
def given_features(out: U8, region: U8, stride: int, step: int, width: int, height: int, count: int) -> None:
    """The region's first row, as it is."""
    for index in range(count):
        out[index] = i32(region[min(index, width - 1) * step]) & 127


class _Features(msgspec.Struct, frozen=True, tag_field="task", forbid_unknown_fields=True):
    task: ClassVar[str]
    shape: ClassVar[tuple[int, int]]  # rows and columns, for receptive fields
    count: ClassVar[int]
    zero: ClassVar[int]  # the feature that a network reads as 0
    window: ClassVar[int]  # the side of the region that is scanned and timed
    names_people: ClassVar[bool] = False  # each class is a person, and a face may be of none
    kernel: ClassVar[Any]
    _each: ClassVar[Any]

    def kernel_extras(self, network: Network | None = None) -> dict[str, int | NDArray[Any]]:
        """The kernel's arguments after the region: settings, and fresh scratch.

        Features that `network` does not read may then be left out.
        """
        raise NotImplementedError

    def extract(self, frame: U8, regions: I32, network: Network | None = None) -> U8:
        """Features of regions (x, y, width, height) that lie inside a contiguous grey frame."""
        out = np.empty((len(regions), self.count), np.uint8)
        flat = frame.reshape(-1).view()
        flat.flags.writeable = False  # one compiled form serves read-only frames too
        type(self)._each(out, flat, frame.shape[1], regions, tuple(self.kernel_extras(network).values()))
        return out

    def of_image(self, image: U8) -> U8:
        whole = np.array([[0, 0, image.shape[1], image.shape[0]]], np.int32)
        return np.asarray(self.extract(np.ascontiguousarray(image), whole)[0])


class FaceFeatures(_Features, frozen=True, tag="face"):
    """A 20x20 window with corrected lighting and an equalised histogram."""

    task = "face"
    shape = (SIDE, SIDE)
    count = AREA
    zero = 64
    window = SIDE
    kernel = face_features
    _each = _each_face

    def kernel_extras(self, network: Network | None = None) -> dict[str, int | NDArray[Any]]:
        pixels, taps = resize_scratch(SIDE)
        return {
            "pixels": np.empty(pixels, np.uint8),
            "counts": np.empty(max(taps, 256), np.uint16),
            "sums": np.empty(3, np.int32),
        }


class CarFeatures(_Features, frozen=True, tag="car"):
    """The share of each orientation in the edge energy of each cell. The defaults are the paper's."""

    edge_threshold: EdgeThreshold = 10
    cells: Cells = 7
    energy_floor: EnergyFloor = 0
    orientations: Orientations = 4

    task = "car"
    zero = 32
    window = 64
    kernel = car_features
    _each = _each_car

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.cells, self.cells * self.orientations

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.cells * self.cells * self.orientations

    def kernel_extras(self, network: Network | None = None) -> dict[str, int | NDArray[Any]]:
        every = (1 << self.cells) - 1
        read = every if network is None else int(np.bitwise_or.reduce(1 << network.inputs_read // self.shape[1]))
        return {
            "cells": self.cells,
            "orientations": self.orientations,
            "threshold": self.edge_threshold,
            "floor": self.energy_floor,
            "unread": every - read,
            "sums": np.empty(self.orientations * (STRIP + self.cells), np.int32),
        }


class IdentityFeatures(_Features, frozen=True, tag="identity"):
    """A 32x32 window: its pixels, or with `local_contrast` their logarithms without the light."""

    local_contrast: bool = True
    slopes: bool = False  # light is removed by the step from row to row, and not by the 9x9 mean and deviation

    task = "identity"
    names_people = True
    shape = (PLANE, PLANE)
    count = PLANE * PLANE
    zero = 64
    window = PLANE
    kernel = identity_features
    _each = _each_identity

    def kernel_extras(self, network: Network | None = None) -> dict[str, int | NDArray[Any]]:
        pixels, taps = resize_scratch(PLANE)
        return {
            "form": (SLOPES if self.slopes else LOCAL_CONTRAST) if self.local_contrast else RAW_PIXELS,
            "pixels": np.empty(max(pixels, PIXELS_LENGTH), np.uint8),
            "counts": np.empty(max(taps, SUMS_LENGTH), np.uint16),
        }


class VectorFeatures(_Features, frozen=True, tag="vector"):
    """A user's own features, already in 7 bits, as an image of one row. Models of these are never stored."""

    length: int

    task = "vector"
    zero = 64
    window = 16
    kernel = given_features

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.length

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return 1, self.length

    def kernel_extras(self, network: Network | None = None) -> dict[str, int | NDArray[Any]]:
        return {"count": self.length}

    def extract(self, frame: U8, regions: I32, network: Network | None = None) -> U8:
        return np.asarray(frame[regions[:, 1]].take(range(self.length), axis=1, mode="clip") & 127)


Features = FaceFeatures | CarFeatures | IdentityFeatures
