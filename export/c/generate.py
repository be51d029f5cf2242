"""A model as C99: a header, one source file and a self-test."""

import functools
import math
from importlib import metadata
from typing import Any, NamedTuple

import jinja2
import numpy as np

from sparsight.export.c import text
from sparsight.export.c.expressions import float_literal
from sparsight.export.c.lowering import Unit
from sparsight.export.probes import float_tolerance, synthetic_picture, synthetic_regions
from sparsight.runtime.backends.compiled import network_scores
from sparsight.runtime.images import MAX_SIDE
from sparsight.runtime.kernels.dots import BATCH, RUN, interleave_runs
from sparsight.runtime.kernels.networks import LENGTH, SCORE_LIMIT, SCORE_ONE, connections_batch, to_inputs
from sparsight.runtime.model import Model
from sparsight.runtime.tables import SCORE_TYPES, VALUE_TYPES, Tables

MAX_STRIDE = 4 * MAX_SIDE
GOLDEN_WIDTH, GOLDEN_HEIGHT = 48, 36
GOLDEN_SIZES = {1: [(20, 20), (19, 19), (48, 36), (7, 30), (1, 1)], 2: [(20, 20), (24, 33)]}  # by pixel step


class ScratchField(NamedTuple):
    name: str
    type: str
    length: int
    itemsize: int


@functools.cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sparsight.export.c"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(comment_text=text.comment_text, string_literal=text.string_literal)
    return environment


def scratch_fields(model: Model) -> list[ScratchField]:
    """Each is a whole number of words, so the struct has no padding."""
    tables, features = model.tables, model.card.features
    arrays = {"values": np.empty(tables.value_count, VALUE_TYPES[tables.precision]), **features.kernel_extras()}
    if tables.precision == "float32":
        arrays["features"] = np.empty(features.count, np.uint8)
    return [
        ScratchField(name, text.c_type(array.dtype), -(-array.nbytes // 4) * 4 // array.itemsize, array.itemsize)
        for name, array in arrays.items()
        if isinstance(array, np.ndarray)
    ]


def scratch_bytes(model: Model) -> int:
    return sum(field.length * field.itemsize for field in scratch_fields(model))


def _network_tables(tables: Tables) -> str:
    integer, runs = tables.precision == "int8", tables.hardware == "connections"
    captions = [
        *(f"hidden {unit}" for unit in range(tables.hidden)),
        *(f"output {unit}" for unit in range(tables.outputs)),
    ]
    lengths = tables.units[:, LENGTH].tolist()
    columns = "curve, bias, limit, multiplier" if integer else "activation"
    described = {
        f"For each unit: {'runs' if runs else 'row length'}, {columns}.": text.table(
            "unit_table", tables.units, [(caption, tables.units.shape[1]) for caption in captions]
        ),
        f"Where each {'run of 4 values' if runs else 'row'} starts.": text.table(
            "offset_table", tables.offsets, zip(captions, lengths, strict=True) if runs else ()
        ),
        "The weights. A zero fills a place that has no connection.": text.table(
            "weight_table",
            tables.weights,
            zip(captions, [n * (RUN if runs else 1) for n in lengths], strict=True),
            " ALIGNED",
        ),
        "Activations, 256 entries each." if integer else "The biases.": text.table(
            "curve_table" if integer else "bias_table", tables.shaping
        ),
    }
    return "\n\n".join(f"{text.comment(description)}\n{table}" for description, table in described.items())


def _golden(model: Model) -> dict[str, Any]:
    picture, features = synthetic_picture(GOLDEN_WIDTH, GOLDEN_HEIGHT), model.card.features
    entries, scores = [], []
    for step, sizes in GOLDEN_SIZES.items():
        regions = synthetic_regions(GOLDEN_WIDTH // step, GOLDEN_HEIGHT, sizes)
        extracted = features.extract(np.ascontiguousarray(picture[:, ::step]), regions)
        entries += [[*region, step] for region in regions.tolist()]
        scores.append(network_scores(model.tables, extracted, features.zero))
    return {
        "pixels": text.table("golden_pixels", picture),
        "regions": text.table("golden_regions", np.array(entries, np.int32)),
        "scores": text.table("golden_scores", np.concatenate(scores)),
        "count": len(entries),
        "width": GOLDEN_WIDTH,
        "height": GOLDEN_HEIGHT,
        "tolerance": float_literal(float_tolerance(model)),
    }


def _threshold(model: Model) -> str:
    probability = min(max(model.card.threshold, 1e-15), 1 - 1e-15)
    logit = math.log(probability / (1 - probability))
    if model.card.precision == "float32":
        return float_literal(logit)
    return str(min(max(math.ceil(logit * SCORE_ONE), -SCORE_LIMIT), SCORE_LIMIT))


def generate_c(model: Model, name: str) -> dict[str, str]:
    """The files' texts by their names. `name` is a C identifier. The same model always gives the same bytes."""
    tables, features = model.tables, model.card.features
    integer = tables.precision == "int8"
    batched = integer and tables.hardware == "connections"
    unit = Unit()
    feature_kernel, network_kernel = unit.add(type(features).kernel), unit.add(tables.kernel)
    for extra in [interleave_runs, connections_batch] if batched else [] if integer else [to_inputs]:
        unit.add(extra)  # type: ignore[arg-type]
    extras = [
        f"work->{key}" if isinstance(value, np.ndarray) else str(value)
        for key, value in features.kernel_extras().items()
    ]
    shaping = "curve_table" if integer else "bias_table"
    context = {
        "name": name,
        "NAME": name.upper(),
        "version": metadata.version("sparsight"),
        "digest": model.digest,
        "card": model.card,
        "network": model.live.network,
        "tables": tables,
        "integer": integer,
        "batched": batched,
        "batch": BATCH,
        "max_side": MAX_SIDE,
        "max_stride": MAX_STRIDE,
        "threshold": _threshold(model),
        "score_one": SCORE_ONE if integer else "1.0f",
        "score_type": text.c_type(SCORE_TYPES[tables.precision]),
        "value_type": text.c_type(VALUE_TYPES[tables.precision]),
        "scratch": scratch_fields(model),
        "scratch_bytes": scratch_bytes(model),
        "kernels": unit.source(),
        "feature_kernel": feature_kernel.name,
        "feature_extras": ", ".join(extras),
        "network_kernel": network_kernel.name,
        "network_arguments": f"{tables.first_hidden}, {tables.hidden}, {tables.outputs}, unit_table, offset_table, weight_table, {shaping}",
        "network_tables": _network_tables(tables),
        "golden": _golden(model),
    }
    files = {f"{name}.h": "model.h", f"{name}.c": "model.c", f"{name}_self_test.c": "self_test.c"}
    return {file: templates().get_template(f"{template}.jinja").render(context) for file, template in files.items()}
