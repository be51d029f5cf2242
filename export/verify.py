"""Checking an export against its model, before anything is written."""

import msgspec
import numpy as np

from sparsight.export.c.parts import Sources
from sparsight.export.probes import float_tolerance, lenient_scan, synthetic_picture, synthetic_regions
from sparsight.export.toolchain import shared_library
from sparsight.runtime.backends.compiled import NumbaBackend
from sparsight.runtime.backends.library import Library, LibraryBackend, LibraryScanner
from sparsight.runtime.backends.scanners import NumbaScanner
from sparsight.runtime.errors import require
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.vectors.subset import F32, I32, U8
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.kernels.networks import SCORE_ONE
from sparsight.runtime.windows.model import Model
from sparsight.runtime.windows.scanning import Limits

WIDTH, HEIGHT = 320, 300
SIZES = [(20, 20), (19, 19), (24, 24), (48, 48), (64, 64), (100, 40), (33, 57)] * 32 + [
    (1, 1),
    (3, 9),
    (250, 130),
    (WIDTH, HEIGHT),
]


def _probe() -> tuple[U8, I32]:
    return synthetic_picture(WIDTH, HEIGHT), synthetic_regions(WIDTH, HEIGHT, SIZES)


def _agree(what: str, found: F32, expected: F32, tolerance: float, typical: float) -> str:
    gaps = np.abs(found - expected)
    require(
        gaps.max() <= tolerance and np.median(gaps) <= typical,
        f"the {what} does not match the model: logits differ by up to "
        f"{gaps.max():.3g}, where {tolerance:.3g} is allowed",
    )
    return (
        f"logits within {gaps.max():.1g} on {len(gaps)} regions"
        if gaps.any()
        else f"logits identical on {len(gaps)} regions"
    )


def load_c(sources: Sources, name: str) -> Library:
    return Library(shared_library(sources.files), name, sources.scratch_bytes)


def _detector_probe(model: DetectorModel) -> U8:
    return synthetic_picture(min(WIDTH, model.card.frame[0]), min(HEIGHT, model.card.frame[1]))


def verify_c(model: AnyModel, name: str, sources: Sources) -> str:
    """Compiles and runs the very files that are exported. Returns what was found."""
    if isinstance(model, Model) and model.tables.spans:  # other CPUs than this one read other tables
        plain = {
            file: "#define SPARSIGHT_PORTABLE\n" * file.endswith(".c") + text for file, text in sources.files.items()
        }
        _verify_library(model, load_c(sources._replace(files=plain), name))
    return _verify_library(model, load_c(sources, name))


def _verify_library(model: AnyModel, built: Library) -> str:
    require(built.self_test_failures() == 0, "the C fails its own self-test")
    if isinstance(model, DetectorModel):
        leniency, expected = lenient_scan(model, picture := _detector_probe(model))
        boxes = (
            LibraryScanner(model, lambda side, size: built)
            .scan(picture, Limits(model.card.min_size, leniency=leniency))
            .boxes
        )
        require(np.array_equal(boxes, expected), "the C does not match the model: its boxes differ")
        return f"{len(boxes)} boxes identical"
    library, (frame, regions) = LibraryBackend(model, built), _probe()
    same = np.array_equal(
        library.features(frame, regions), model.card.features.extract(frame, regions, model.live.network)
    )
    require(same, "the C does not match the model: its features differ")
    tolerance = 0 if model.card.precision == "int8" else float_tolerance(model)
    found = _agree(
        "C", library.logits(frame, regions), NumbaBackend(model).logits(frame, regions), tolerance, tolerance
    )
    return f"features identical, {found}"


def verify_onnx(model: Model, graph: bytes, bare: bool) -> str:
    from sparsight.export.onnx.network import qdq_tolerance
    from sparsight.runtime.backends.onnx_graph import OnnxBackend, open_session

    frame, regions = _probe()
    if bare:
        session, rows = open_session(graph), model.card.features.extract(frame, regions).astype(np.float32)
        found = np.concatenate([session.run(["logits"], {"features": row[None]})[0] for row in rows])
    else:
        found = OnnxBackend(graph).logits(frame, regions)
    tolerance = typical = float_tolerance(model)
    if model.card.precision == "int8":
        tolerance, typical = qdq_tolerance(model.live.network, model.integer), 1 / SCORE_ONE
    return _agree("ONNX graph", found, NumbaBackend(model).logits(frame, regions), tolerance, typical)


def verify_detector_onnx(model: DetectorModel) -> str:
    """The probe holds no object, so the check runs on the same graph with its thresholds lowered."""
    from sparsight.export.onnx.detector import detector_onnx
    from sparsight.runtime.backends.onnx_graph import OnnxScanner

    leniency, _ = lenient_scan(model, picture := _detector_probe(model))
    stages = tuple(msgspec.structs.replace(stage, threshold=stage.threshold - leniency) for stage in model.card.stages)
    lenient, limits = model.with_card(stages=stages), Limits(model.card.min_size)
    boxes = OnnxScanner(lenient, detector_onnx(lenient)).scan(picture, limits).boxes
    require(
        np.array_equal(boxes, NumbaScanner(lenient).scan(picture, limits).boxes),
        "the ONNX graph does not match the model: its boxes differ",
    )
    return f"{len(boxes)} boxes identical"
