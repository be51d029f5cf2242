"""A classifier as C99: a header, one source file and a self-test."""

import math
from typing import Any

import numpy as np

from sparsight.export.backends import Sources
from sparsight.export.c import text
from sparsight.export.c.expressions import float_literal
from sparsight.export.c.generate import load_c
from sparsight.export.c.lowering import Unit
from sparsight.export.c.windows import network_tables, overflow_fact, render, scratch_field
from sparsight.export.probes import synthetic_picture, synthetic_regions
from sparsight.export.window_checks import compare_logits, float_tolerance, probe_regions
from sparsight.runtime.backends.base import Scanner
from sparsight.runtime.backends.library import Library
from sparsight.runtime.errors import require
from sparsight.runtime.media.images import MAX_SIDE
from sparsight.runtime.vectors.dots import BATCH
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.kernels.networks import (
    SCORE_LIMIT,
    SCORE_ONE,
    connections_batch,
    load_batch,
    spans_int8,
    to_inputs,
)
from sparsight.runtime.windows.scorers import LibraryScorer, NumbaScorer, Scorer, network_scores
from sparsight.runtime.windows.sliding import SlidingScanner
from sparsight.runtime.windows.tables import SCORE_TYPES, VALUE_TYPES

GOLDEN_WIDTH, GOLDEN_HEIGHT = 48, 36
GOLDEN_SIZES = {1: [(20, 20), (19, 19), (48, 36), (7, 30), (1, 1)], 2: [(20, 20), (24, 33)]}  # by pixel step


def _golden(model: ClassifierModel) -> dict[str, Any]:
    picture = synthetic_picture(GOLDEN_WIDTH, GOLDEN_HEIGHT)
    features = model.card.features
    entries = []
    scores = []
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


def _threshold(model: ClassifierModel) -> str:
    probability = min(max(model.card.threshold, 1e-15), 1 - 1e-15)
    logit = math.log(probability / (1 - probability))
    if model.card.precision == "float32":
        return float_literal(logit)
    return str(min(max(math.ceil(logit * SCORE_ONE), -SCORE_LIMIT), SCORE_LIMIT))


def generate(model: ClassifierModel, name: str) -> Sources:
    tables = model.tables
    features = model.card.features
    integer = tables.precision == "int8"
    batched = tables.batches
    unit = Unit(tied=int(tables.tied))
    feature_kernel = unit.add(type(features).kernel)
    network_kernel = unit.add(tables.kernel)
    for extra in [load_batch, connections_batch] if batched else [] if integer else [to_inputs]:
        unit.add(extra)  # type: ignore[arg-type]
    span_tables = ""
    if spans := tables.spans:
        unit.add(spans_int8)
        span_tables = "\n\n".join(
            text.table(f"span_{key}", getattr(spans, key), (), " ALIGNED") for key in ("groups", "offsets", "weights")
        )
    extras = [
        f"work->{key}" if isinstance(value, np.ndarray) else str(value)
        for key, value in features.kernel_extras(model.live.network).items()
    ]
    shaping = "curve_table" if integer else "bias_table"
    arrays = {"values": np.empty(tables.value_count, VALUE_TYPES[tables.precision]), **features.kernel_extras()}
    if not integer:
        arrays["features"] = np.empty(features.count, np.uint8)
    network = model.live.network
    error = model.card.expected_error
    facts = [
        f"Network: {network.inputs} {features.task} features, {network.hidden} "
        f"hidden units, {network.connections} connections."
    ]
    facts += [] if error is None else [f"Expected error: {error:.2%} on held-out data like the training data."]
    shaping_note = text.comment("Activations, 256 entries each." if integer else "The biases.")
    return render(
        model,
        name,
        ("model.h", "model.c", "self_test.c"),
        [scratch_field(key, len(array), array.dtype) for key, array in arrays.items() if isinstance(array, np.ndarray)],
        options=f"--hardware {tables.hardware} --precision {tables.precision}",
        facts=facts + overflow_fact([tables]),
        network=network,
        tables=tables,
        integer=integer,
        batched=batched,
        batch=BATCH,
        max_side=MAX_SIDE,
        threshold=_threshold(model),
        score_one=SCORE_ONE if integer else "1.0f",
        score_type=text.c_type(SCORE_TYPES[tables.precision]),
        value_type=text.c_type(VALUE_TYPES[tables.precision]),
        kernels=unit.source(),
        feature_kernel=feature_kernel.name,
        feature_extras=", ".join(extras),
        network_kernel=network_kernel.name,
        network_arguments=(
            f"{tables.first_hidden}, {tables.hidden}, {tables.outputs}, "
            f"unit_table, offset_table, weight_table, {shaping}"
        ),
        network_tables=f"{network_tables([tables])}\n\n{shaping_note}\n{text.table(shaping, tables.shaping)}",
        span_tables=span_tables,
        golden=_golden(model),
    )._replace(variants=("SPARSIGHT_PORTABLE",) if spans else ())


def check(model: ClassifierModel, library: Library) -> str:
    built = LibraryScorer(model, library)
    frame, regions = probe_regions()
    expected = model.card.features.extract(frame, regions, model.live.network)
    require(
        np.array_equal(built.features(frame, regions), expected), "the C does not match the model: its features differ"
    )
    tolerance = 0 if model.card.precision == "int8" else float_tolerance(model)
    logits = built.logits(frame, regions), NumbaScorer(model).logits(frame, regions)
    return f"features identical, {compare_logits('C', *logits, tolerance, tolerance)}"


def workload(model: ClassifierModel, picture: U8) -> str:
    as_float = f"((float)((feature) - {model.card.features.zero}) / 64)"
    return f"#define WORKLOAD_INPUT(feature) {'(feature)' if model.card.precision == 'int8' else as_float}\n"


def scorer(model: ClassifierModel) -> Scorer:
    return LibraryScorer(model, load_c(generate(model, "model"), "model"))


def scanner(model: ClassifierModel, threads: int) -> Scanner:
    return SlidingScanner(model, scorer(model))
