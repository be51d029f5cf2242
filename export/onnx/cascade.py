"""A cascade as one ONNX graph, from a frame and a view of it to that view's hits. It gives the kernels' bits."""

import json

import msgspec
import numpy as np

from sparsight.export.firmware.package import onnx_script
from sparsight.export.onnx.features import axis_length, box_shares, contrast_map, edge_energies
from sparsight.export.onnx.graph import Graph, Tensor
from sparsight.export.probes import lenient_scan, probe_frame
from sparsight.runtime.backends.base import Scanner
from sparsight.runtime.errors import require
from sparsight.runtime.windows.cascade import CascadeModel, Geometry, Stage, readers
from sparsight.runtime.windows.kernels.maps import CONTRAST_HALO, ROW_SAMPLES
from sparsight.runtime.windows.kernels.networks import SCORE_LIMIT
from sparsight.runtime.windows.kernels.scan import MAX_HIT_SCORE, MAX_OUTPUTS, MAX_SHIFT
from sparsight.runtime.windows.kernels.scan_types import HIT_LENGTH, VIEW_LENGTH
from sparsight.runtime.windows.kernels.views import OVERHANG
from sparsight.runtime.windows.plan import Plan
from sparsight.runtime.windows.quantise import quantise
from sparsight.runtime.windows.scanners import NumbaScanner, OnnxScanner
from sparsight.runtime.windows.scanning import Limits


def _floor_shift(value: Tensor, bits: int) -> Tensor:
    return (value - value.op("Mod", 1 << bits)) / (1 << bits)


def _blend(rows: Tensor, centres: Tensor, half: Tensor, bits: int) -> Tensor:
    """`box_weights` and the weighted mean, along the first axis. Returns the result turned on its side."""
    length, graph = axis_length(rows, 0), rows.graph
    count = ((half * 2 + 255) / 256 + 1).op("Min", length)
    lows = (centres - half).op("Unsqueeze", [1])
    taps = (lows.op("Max", 0) / 256).op("Min", length - count) + graph.tensor(0).op("Range", count, 1)
    shares = box_shares(taps.op("Slice", [1], [1 << 30], [1]), lows, half, bits)
    weights = shares.op("Pad", [0, 0, 0, 1], 1 << bits) - shares.op("Pad", [0, 1, 0, 0], 0)
    sums = (weights.op("Unsqueeze", [1]) @ rows.op("Gather", taps)).op("Squeeze", [1])
    return ((sums + (1 << bits - 1)) >> bits).op("Transpose")


def _resampled(pixels: Tensor, view: list[Tensor], cell: int, halo: int) -> Tensor:
    left, top, scale_x, scale_y, columns, rows = view

    def centres(origin: Tensor, scale: Tensor, cells: Tensor) -> Tensor:
        return pixels.graph.tensor(-halo).op("Range", cells * cell + halo, 1) * scale + origin + scale / 2

    skip = (scale_y - 1) / (256 * ROW_SAMPLES) + 1
    sampled = pixels.op("Slice", [0], [1 << 30], [0], skip.op("Reshape", [1])).cast(np.float32)
    turned = _blend(
        sampled, (centres(top, scale_y, rows) + (skip - 1) * 128) / skip, (scale_y / (skip * 2)).op("Max", 128), 8
    )
    return _blend(turned, centres(left, scale_x, columns), (scale_x / 2).op("Max", 128), 6).op("Unsqueeze", [0, 1])


def _gradient_map(image: Tensor, geometry: Geometry) -> Tensor:
    cell, channels = geometry.cell, geometry.orientations
    edges = edge_energies(image, geometry.edge_threshold, 0, channels)
    sums = edges.op("Conv", np.ones((channels, 1, cell, cell), np.float32), strides=[cell, cell], group=channels)
    totals = sums.op("Slice", [0], [geometry.depth], [1]).op("ReduceSum", [1]) + geometry.energy_floor
    shares = (sums * (image.graph.tensor(127 << 16, np.float32) / totals).op("Floor")) >> 16
    by_plane = shares.op("Transpose", perm=[2, 3, 1, 0]).op("Reshape", [0, 0, geometry.planes, geometry.depth])
    lines = by_plane.op("Transpose", perm=[0, 2, 1, 3]).op("Flatten", axis=2)
    return lines.op("Unsqueeze", [0, 1])


class _StageGraph:
    """One stage in whole numbers. Its products are held exactly in floats."""

    def __init__(self, model: CascadeModel, stage: Stage) -> None:
        self._network = network = model.networks[stage.network]
        self._integer = quantise(network, model.zero(stage), np.array(stage.ranges, np.float32))
        self._matrix = network.matrix(self._integer.weights).astype(np.float32)
        self._readers = readers(network)
        self.window_weights = self._matrix[: self._readers, : network.inputs]

    def _rescaled(self, sums: Tensor, units: slice, shift: int) -> Tensor:
        integer = self._integer
        biases, limits, multipliers = (
            column[units].astype(np.int32) for column in (integer.biases, integer.limits, integer.multipliers)
        )
        return (sums.cast(np.int32) + biases).op("Max", 0).op("Min", limits) * multipliers / (1 << shift)

    def outputs(self, window_sums: Tensor) -> Tensor:
        network, levels = self._network, Plan(self._network).levels
        require(network.hidden >= self._readers > 0, "a stage with no hidden unit cannot be exported to ONNX")
        values, done = self._rescaled(window_sums, slice(self._readers), 23).cast(np.float32), self._readers
        for end in [*(unit for unit in range(done + 1, network.hidden + 1) if levels[unit] != levels[unit - 1])]:
            sums = values @ self._matrix[done:end, network.inputs : network.inputs + done].T.copy()
            values, done = values.op("Concat", self._rescaled(sums, slice(done, end), 23).cast(np.float32), axis=1), end
        sums = values @ self._matrix[done:, network.inputs : network.inputs + done].T.copy()
        return (self._rescaled(sums, slice(done, None), 16) - SCORE_LIMIT).cast(np.int64)


def _boxes(places: Tensor, outputs: Tensor, view: list[Tensor], geometry: Geometry, refined: bool) -> Tensor:
    """`place_box` and `add_hit`. Places are rows of x and y."""
    origin, scales = (
        view[axis].op("Reshape", [1]).op("Concat", view[axis + 1].op("Reshape", [1]), axis=0) for axis in (0, 2)
    )
    margins = np.multiply(geometry.window, geometry.cell, dtype=np.int64) - geometry.box
    starts = (places * (2 * geometry.cell) + margins) * scales / 2 + origin
    lengths = places * 0 + scales * list(geometry.box)
    if refined:
        near, far = (
            _floor_shift(outputs.op("Gather", sides, axis=1).op("Clip", -MAX_SHIFT, MAX_SHIFT) * (lengths / 16), 6)
            for sides in ([1, 2], [3, 4])
        )
        starts, lengths = starts + near, lengths + far - near
    return _floor_shift(starts + 128, 8).op("Concat", ((lengths + 128) / 256).op("Max", 1), axis=1)


def cascade_onnx(model: CascadeModel) -> bytes:
    require(not model.equalising, "a cascade with equalised stages cannot be exported to ONNX; use --format c")
    graph, card, geometry = Graph(), model.card, model.card.geometry
    pixels, given = graph.input("pixels", np.uint8, ["height", "width"]), graph.input("view", np.int64, [VIEW_LENGTH])
    view = [given.op("Gather", index) for index in range(VIEW_LENGTH)]
    contrast = geometry.task == "face"
    image = _resampled(pixels, view, geometry.cell, CONTRAST_HALO if contrast else 1)
    features = contrast_map(image) if contrast else _gradient_map(image, geometry)
    pitch, last = view[4] * geometry.depth, given.op("Gather", [4, 5]) - list(geometry.window)

    def kept(mask: Tensor, *tensors: Tensor) -> list[Tensor]:
        return [tensor.op("Compress", mask, axis=0) for tensor in tensors]

    for stage, earlier in zip(card.stages, (None, *card.stages), strict=False):
        network = _StageGraph(model, stage)
        if earlier is None:
            filters = network.window_weights.reshape(-1, 1, *geometry.shape)
            grid = features.op("Conv", filters, strides=[stage.stride * geometry.planes, stage.stride * geometry.depth])
            sums, across = grid.op("Reshape", [len(filters), -1]).op("Transpose"), axis_length(grid, 3)
            numbers = graph.tensor(0).op("Range", axis_length(sums, 0), 1).op("Unsqueeze", [1])
            places, scores = (
                numbers.op("Mod", across).op("Concat", numbers / across, axis=1) * stage.stride,
                graph.tensor(0),
            )
        else:
            if stage.stride != earlier.stride:
                finer = [places + np.array([x, y], np.int64) * stage.stride for y in (0, 1) for x in (0, 1)]
                places, scores = finer[0].op("Concat", *finer[1:], axis=0), scores.op("Tile", [4])
                beyond = (places - last).op("Max", 0).op("ReduceSum", [1], keepdims=0)
                places, scores = kept(beyond.op("Equal", 0), places, scores)
            live = np.flatnonzero(network.window_weights.any(axis=0)).astype(np.int64)
            offsets = pitch * (live // geometry.shape[1]) + live % geometry.shape[1]
            column, row = (places.op("Gather", [axis], axis=1) for axis in (0, 1))
            corners = row * pitch * geometry.planes + column * geometry.depth
            indices = corners.cast(np.int32) + offsets.cast(np.int32)
            windows = (
                features.op("Reshape", [-1])
                .op("GatherElements", indices.op("Reshape", [-1]))
                .op("Reshape", [-1, len(live)])
            )
            sums = windows @ network.window_weights[:, live].T.copy()
        outputs = network.outputs(sums)
        scores = outputs.op("Gather", 0, axis=1) + _floor_shift(scores * stage.carry, 4)
        places, scores, outputs = kept(scores.op("GreaterOrEqual", stage.threshold), places, scores, outputs)
    evidence = (scores - (stage.threshold - 1)).op("Min", MAX_HIT_SCORE).op("Unsqueeze", [1])
    boxes = _boxes(places, outputs, view, geometry, model.networks[stage.network].outputs == MAX_OUTPUTS)
    graph.output("hits", evidence.op("Concat", boxes, axis=1).cast(np.int32), ["count", HIT_LENGTH])
    scan = {
        name: getattr(card, name)
        for name in ("aspects", "level_ratio", "min_size", "joining", "swallowing", "evidence_at_half", "threshold")
    }
    scan |= {"window": geometry.window, "box": geometry.box, "cell": geometry.cell, "overhang": OVERHANG}
    return graph.to_bytes(
        13,
        {
            "labels": json.dumps([card.label]),
            "scan": json.dumps(scan),
            "model": model.digest,
            "data_terms": card.data_terms,
        },
    )


def _verify(model: CascadeModel) -> str:
    """The probe holds no object, so the check runs on the same graph with its thresholds lowered."""
    picture = probe_frame(model)
    leniency, _ = lenient_scan(model, picture)
    stages = tuple(msgspec.structs.replace(stage, threshold=stage.threshold - leniency) for stage in model.card.stages)
    lenient = model.with_card(stages=stages)
    limits = Limits(model.card.min_size)
    boxes = OnnxScanner(lenient, cascade_onnx(lenient)).scan(picture, limits).boxes
    expected = NumbaScanner(lenient).scan(picture, limits).boxes
    require(np.array_equal(boxes, expected), "the ONNX graph does not match the model: its boxes differ")
    return f"{len(boxes)} boxes identical"


def files(model: CascadeModel, name: str, static_batch: bool) -> dict[str, tuple[bytes, str]]:
    return {f"{name}.onnx": (cascade_onnx(model), _verify(model)), f"{name}_onnx.py": (onnx_script(name).encode(), "")}


def scanner(model: CascadeModel, threads: int) -> Scanner:
    return OnnxScanner(model, cascade_onnx(model), threads)
