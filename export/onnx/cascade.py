"""A cascade as one ONNX graph, from a frame and a view of it to that view's hits. It gives the kernels' bits.

It is all in integers, since runtimes lower the precision of floats as they see fit. Some work out integers in floats
of 24 bits, so numbers are kept below that.
"""

import functools
import json
import operator
from importlib import resources

import jinja2
import msgspec
import numpy as np

from sparsight.export.onnx.features import axis_length, box_shares, contrast_map, edge_energies
from sparsight.export.onnx.graph import Graph, Tensor
from sparsight.export.window_checks import busy_scan, probe_frame
from sparsight.runtime.backends.base import Scanner
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import I8
from sparsight.runtime.windows.cascade import MAX_HITS, CascadeModel, Geometry, Stage, first_layer_size
from sparsight.runtime.windows.kernels.maps import (
    COLUMN_WEIGHT_BITS,
    GAIN_BITS,
    ROW_SAMPLES,
    ROW_WEIGHT_BITS,
    TOP_SHARE,
)
from sparsight.runtime.windows.kernels.networks import SCORE_LIMIT, SCORE_SHIFT, VALUE_SHIFT
from sparsight.runtime.windows.kernels.scan import (
    CARRY_BITS,
    MAX_HIT_SCORE,
    MAX_OUTPUTS,
    MAX_SHIFT,
    PRODUCT_SHIFT,
    SIZE_SHIFT,
)
from sparsight.runtime.windows.kernels.scan_types import (
    CONTRAST_MAP,
    FRACTION_BITS,
    HALF,
    HIT_LENGTH,
    ONE,
    VIEW_COLUMNS,
    VIEW_LEFT,
    VIEW_LENGTH,
    VIEW_ROWS,
    VIEW_SCALE_X,
    VIEW_SCALE_Y,
    VIEW_TOP,
)
from sparsight.runtime.windows.kernels.views import OVERHANG
from sparsight.runtime.windows.quantise import quantise
from sparsight.runtime.windows.scanners import MIN_STRIP_ROWS, STRIP_PIXELS, NumbaScanner, OnnxScanner
from sparsight.runtime.windows.scanning import Limits


def _blend(rows: Tensor, skip: Tensor, centres: Tensor, half: Tensor, bits: int) -> Tensor:
    """`box_weights` and the weighted mean, over every `skip`-th row of bytes. Returns the result turned on its side."""
    length = (axis_length(rows, 0) - 1) / skip + 1
    count = ((half * 2 + (ONE - 1)) / ONE + 1).op("Min", length)
    lows = (centres - half).op("Unsqueeze", [1])
    taps = (lows.op("Max", 0) / ONE).op("Min", length - count) + rows.graph.tensor(0).op("Range", count, 1)
    shares = box_shares(taps.trimmed(1, 1, 0), lows, half, bits).cast(np.int32)
    weights = shares.op("Pad", [0, 0, 0, 1], 1 << bits) - shares.op("Pad", [0, 1, 0, 0], 0)
    sums = weights.op("Unsqueeze", [1]) @ rows.op("Gather", taps * skip).cast(np.int32)
    return ((sums.op("Squeeze", [1]) + (1 << bits - 1)) >> bits).as_uint8().op("Transpose")


def _resampled(pixels: Tensor, view: list[Tensor], geometry: Geometry) -> Tensor:
    left, top, scale_x, scale_y, columns, rows = view
    halo = geometry.map.halo

    def centres(origin: Tensor, scale: Tensor, cells: Tensor) -> Tensor:
        return pixels.graph.tensor(-halo).op("Range", cells * geometry.cell + halo, 1) * scale + origin + scale / 2

    skip = (scale_y - 1) / (ONE * ROW_SAMPLES) + 1
    down = (centres(top, scale_y, rows) + (skip - 1) * HALF) / skip
    turned = _blend(pixels, skip, down, (scale_y / (skip * 2)).op("Max", HALF), ROW_WEIGHT_BITS)
    across = centres(left, scale_x, columns)
    image = _blend(turned, pixels.graph.tensor(1), across, (scale_x / 2).op("Max", HALF), COLUMN_WEIGHT_BITS)
    return image.cast(np.int32).op("Unsqueeze", [0, 1])


def _gradient_map(image: Tensor, geometry: Geometry) -> Tensor:
    sums = edge_energies(image, geometry.edge_threshold, geometry.orientations)
    for axis in 2, 3:
        sums = functools.reduce(operator.add, (sums.trimmed(axis, at, 0, geometry.cell) for at in range(geometry.cell)))
    orientations = (sums.op("Gather", [channel], axis=1) for channel in range(geometry.depth))
    totals = functools.reduce(operator.add, orientations) + geometry.energy_floor
    return (sums * (image.graph.tensor(TOP_SHARE, np.int32) / totals)) >> GAIN_BITS


def _product(values: Tensor, weights: I8) -> Tensor:
    """Of rows of 7-bit values, and a row of weights for each unit."""
    return values.op("MatMulInteger", weights.T.copy(), dtype=np.int32)


class _StageGraph:
    def __init__(self, model: CascadeModel, stage: Stage) -> None:
        self._network = network = model.networks[stage.network]
        self._integer = quantise(network, model.zero(stage), np.array(stage.ranges, np.float32))
        self._first_layer = first_layer_size(network)
        require(network.hidden >= self._first_layer > 0, "a stage with no hidden unit cannot be exported to ONNX")
        matrix = network.matrix(self._integer.weights)
        self._unit_weights = matrix[:, network.inputs :]
        self.window_weights = matrix[: self._first_layer, : network.inputs]

    def _rescaled(self, sums: Tensor, units: slice, shift: int) -> Tensor:
        integer = self._integer
        biases, limits, multipliers = (
            column[units].astype(np.int32) for column in (integer.biases, integer.limits, integer.multipliers)
        )
        clamped = (sums + biases).op("Max", 0).op("Min", limits)
        # Its product with the multiplier has 30 bits, so the low bytes of the two are multiplied apart.
        high = clamped >> 8
        low_product = (clamped - high * 256) * (multipliers & 255)
        return (clamped * (multipliers >> 8) + high * (multipliers & 255) + (low_product >> 8)) >> shift - 8

    def outputs(self, window_sums: Tensor) -> Tensor:
        levels = self._network.levels
        done = self._first_layer
        values = self._rescaled(window_sums, slice(done), VALUE_SHIFT).as_uint8()
        for end in range(done + 1, self._network.hidden + 1):
            if levels[end] != levels[end - 1]:
                sums = _product(values, self._unit_weights[done:end, :done])
                values = values.op("Concat", self._rescaled(sums, slice(done, end), VALUE_SHIFT).as_uint8(), axis=1)
                done = end
        sums = _product(values, self._unit_weights[done:, :done])
        return (self._rescaled(sums, slice(done, None), SCORE_SHIFT) - SCORE_LIMIT).cast(np.int64)


def _boxes(places: Tensor, outputs: Tensor, view: Tensor, geometry: Geometry, refined: bool) -> Tensor:
    """`place_box` and `add_hit`. Places are rows of x and y."""
    scales = view.op("Gather", [VIEW_SCALE_X, VIEW_SCALE_Y])
    margins = np.multiply(geometry.window, geometry.cell, dtype=np.int64) - geometry.box
    starts = (places * (2 * geometry.cell) + margins) * scales / 2 + view.op("Gather", [VIEW_LEFT, VIEW_TOP])
    lengths = places * 0 + scales * list(geometry.box)
    if refined:
        shifts = (outputs.op("Gather", sides, axis=1).op("Clip", -MAX_SHIFT, MAX_SHIFT) for sides in ([1, 2], [3, 4]))
        near, far = (shift * (lengths >> SIZE_SHIFT) // (1 << PRODUCT_SHIFT) for shift in shifts)
        starts += near
        lengths += far - near
    sizes = ((lengths + HALF) >> FRACTION_BITS).op("Max", 1)
    return ((starts + HALF) // ONE).op("Concat", sizes, axis=1)


def _counting(end: Tensor, step: int = 1) -> Tensor:
    """A column of numbers from 0."""
    return end.graph.tensor(0).op("Range", end, step).op("Unsqueeze", [1])


def _window_columns(features: Tensor, geometry: Geometry, last: Tensor) -> Tensor:
    """For each row of windows and each column of the map, that column's values. A window is adjacent rows."""
    rows = _counting(last.op("Gather", 1) + 1) + list(range(geometry.window[1]))
    tall = features.as_uint8().op("Squeeze", [0]).op("Transpose", perm=[1, 0, 2]).op("Gather", rows)
    values = geometry.window[1] * geometry.planes * geometry.depth
    return tall.op("Reshape", [0, values, -1]).op("Transpose", perm=[0, 2, 1]).op("Reshape", [-1, values])


def _window_sums(columns: Tensor, corners: Tensor, weights: I8, geometry: Geometry) -> Tensor:
    """`corners` are the windows' first rows in `columns`."""
    by_cell = weights.reshape(len(weights), geometry.shape[0], geometry.window[0], geometry.depth)
    windows = columns.op("Gather", corners + list(range(geometry.window[0]))).op("Reshape", [-1, weights.shape[1]])
    return _product(windows, by_cell.transpose(0, 2, 1, 3).reshape(weights.shape))


def _every_place(last: Tensor, stride: int) -> Tensor:
    xs, ys = (_counting(last.op("Gather", axis) + 1, stride) for axis in (0, 1))
    return (ys.op("Unsqueeze", [1]) * [0, 1] + xs * [1, 0]).op("Reshape", [-1, 2])


def _kept(mask: Tensor, *tensors: Tensor) -> list[Tensor]:
    return [tensor.op("Compress", mask, axis=0) for tensor in tensors]


def cascade_onnx(model: CascadeModel) -> bytes:
    require(not model.equalising, "a cascade with equalised stages cannot be exported to ONNX; use --format c")
    graph = Graph()
    card = model.card
    geometry = card.geometry
    pixels = graph.input("pixels", np.uint8, ["height", "width"])
    view = graph.input("view", np.int64, [VIEW_LENGTH])
    image = _resampled(pixels, [view.op("Gather", index) for index in range(VIEW_LENGTH)], geometry)
    features = contrast_map(image) if geometry.map.code == CONTRAST_MAP else _gradient_map(image, geometry)
    last = view.op("Gather", [VIEW_COLUMNS, VIEW_ROWS]) - list(geometry.window)
    columns = _window_columns(features, geometry, last)
    places = _every_place(last, card.stages[0].stride)
    scores = graph.tensor(0)
    for stage, earlier in zip(card.stages, (card.stages[0], *card.stages), strict=False):
        if stage.stride != earlier.stride:
            finer = [places + np.array([x, y], np.int64) * stage.stride for y in (0, 1) for x in (0, 1)]
            places = finer[0].op("Concat", *finer[1:], axis=0)
            beyond = (places - last).op("Max", 0).op("ReduceSum", [1], keepdims=0)
            places, scores = _kept(beyond.op("Equal", 0), places, scores.op("Tile", [4]))
        corners = places.op("Gather", [1], axis=1) * view.op("Gather", VIEW_COLUMNS) + places.op("Gather", [0], axis=1)
        network = _StageGraph(model, stage)
        sums = _window_sums(columns, corners, network.window_weights, geometry)
        outputs = network.outputs(sums)
        scores = outputs.op("Gather", 0, axis=1) + scores * stage.carry // (1 << CARRY_BITS)
        places, scores, outputs = _kept(scores.op("GreaterOrEqual", stage.threshold), places, scores, outputs)
    evidence = (scores - (stage.threshold - 1)).op("Min", MAX_HIT_SCORE).op("Unsqueeze", [1])
    boxes = _boxes(places, outputs, view, geometry, model.networks[stage.network].outputs == MAX_OUTPUTS)
    graph.output("hits", evidence.op("Concat", boxes, axis=1).cast(np.int32), ["count", HIT_LENGTH])
    scan = {
        name: getattr(card, name)
        for name in (
            "aspects",
            "level_ratio",
            "min_size",
            "merge_overlap",
            "suppress_overlap",
            "evidence_at_half",
            "threshold",
        )
    }
    scan |= {"window": geometry.window, "box": geometry.box, "cell": geometry.cell, "overhang": OVERHANG}
    scan |= {"strip_pixels": STRIP_PIXELS, "min_strip_rows": MIN_STRIP_ROWS, "max_hits": MAX_HITS}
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
    drop = busy_scan(model, picture)[0].threshold_drop
    stages = tuple(msgspec.structs.replace(stage, threshold=stage.threshold - drop) for stage in model.card.stages)
    lowered = model.with_card(stages=stages)
    limits = Limits(model.card.min_size)
    boxes = OnnxScanner(lowered, cascade_onnx(lowered)).scan(picture, limits).boxes
    expected = NumbaScanner(lowered).scan(picture, limits).boxes
    require(np.array_equal(boxes, expected), "the ONNX graph does not match the model: its boxes differ")
    return f"{len(boxes)} boxes identical"


def files(model: CascadeModel, name: str, static_batch: bool) -> dict[str, tuple[bytes, str]]:
    script = (resources.files("sparsight.export.onnx") / "cascade_script.py.jinja").read_text(encoding="utf-8")
    script = jinja2.Template(script, keep_trailing_newline=True).render(name=name)
    return {f"{name}.onnx": (cascade_onnx(model), _verify(model)), f"{name}_onnx.py": (script.encode(), "")}


def scanner(model: CascadeModel, threads: int) -> Scanner:
    return OnnxScanner(model, cascade_onnx(model), threads)
