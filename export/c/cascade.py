"""A cascade as C99, built for frames up to its card's size."""

from typing import Any

import numpy as np

from sparsight.export.backends import Sources
from sparsight.export.c import text
from sparsight.export.c.generate import libraries
from sparsight.export.c.lowering import Unit
from sparsight.export.c.windows import network_tables, overflow_fact, render, scratch_field
from sparsight.export.probes import synthetic_picture
from sparsight.export.window_checks import busy_scan, probe_frame
from sparsight.runtime.backends.base import MAX_THREADS, Scanner
from sparsight.runtime.backends.library import Library
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.dots import BATCH, RUN
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.cascade import MAX_HITS, CascadeModel
from sparsight.runtime.windows.kernels.detect import Pyramid, scan_frame, score_region
from sparsight.runtime.windows.kernels.scan_types import (
    HIT_LENGTH,
    STAGE_COLUMNS,
    VIEW_LENGTH,
    Cascade,
    GreyFrame,
    Workspace,
)
from sparsight.runtime.windows.scanners import LibraryScanner, NumbaScanner
from sparsight.runtime.windows.scanning import (
    Limits,
    finest_scale,
    make_pyramid,
    workspace_sizes,
)

GOLDEN_BOXES = 8
_STAGE_NOTE = (
    "For each stage: first unit, first run, first layer's units, hidden units, outputs, "
    "first hidden value, stride, threshold, carry, equalised."
)


def _golden(model: CascadeModel) -> dict[str, Any]:
    card = model.card
    width = min(round(3 * card.min_size * min(card.aspects)), card.frame[0], 160)
    height = min(2 * card.min_size, card.frame[1], 120)
    picture = synthetic_picture(width, height)
    limits, boxes = busy_scan(model, picture)
    boxes = boxes[:GOLDEN_BOXES]
    return {
        "pixels": text.table("golden_pixels", picture),
        "boxes": text.table("golden_boxes", boxes, [(f"box {index}", HIT_LENGTH) for index in range(len(boxes))]),
        "count": len(boxes),
        "capacity": GOLDEN_BOXES,
        "threshold_drop": limits.threshold_drop,
        "width": width,
        "height": height,
    }


def generate(model: CascadeModel, name: str) -> Sources:
    card = model.card
    cascade = model.cascade
    unit = Unit(map_kind=card.geometry.map.code, equalising=int(model.equalising))
    unit.add(scan_frame)
    unit.add(score_region)
    sizes = workspace_sizes(
        card.geometry, model, card.frame[0], finest_scale(model, card.min_size), model.exported_hits
    )
    arrays = [field for field in unit.fields(Workspace) if not isinstance(sizes[field], int)]
    pyramid = make_pyramid(model, Limits(card.min_size))
    tables = {"stages": "stage_table", "units": "unit_table", "offsets": "offset_table", "weights": "weight_table"}
    limits = {"min_height": "min_size", "max_height": "max_size", "band_top": "band_top", "band_bottom": "band_bottom"}
    values: dict[tuple[str, Any], dict[str, Any]] = {
        ("cascade", Cascade): cascade._asdict() | tables | {"threshold_drop": "options->leniency"},
        ("pyramid", Pyramid): pyramid._asdict()
        | {"aspects": "aspect_table"}
        | {key: f"options->{option}" for key, option in limits.items()},
        ("frame", GreyFrame): {field: f"frame->{field}" for field in GreyFrame._fields},
        ("work", Workspace): sizes
        | {field: f"scratch->{field}" for field in arrays}
        | {"capacity": "hit_capacity(scratch_bytes)"},
    }
    stage_rows = [(f"stage {number + 1}", STAGE_COLUMNS) for number in range(len(card.stages))]
    facts = [
        f"A detector of '{card.label}': {len(card.stages)} stages, {model.hidden} "
        f"hidden units, {model.connections} connections."
    ]
    return render(
        model,
        name,
        ("detector.h", "detector.c", "detector_self_test.c"),
        [scratch_field(field, *sizes[field]) for field in arrays],
        options=f"--frame {card.frame[0]}x{card.frame[1]} --min-size {card.min_size}",
        facts=facts + overflow_fact(model.tables),
        max_side=MAX_FRAME_SIDE,
        max_parts=MAX_THREADS,
        view_length=VIEW_LENGTH,
        hits=model.exported_hits,
        max_hits=MAX_HITS,
        threshold=model.least_evidence,
        kernels=unit.source(),
        records={
            key: {field: given[field] for field in unit.fields(record)} for (key, record), given in values.items()
        },
        network_tables="\n\n".join(
            [
                f"{text.comment(_STAGE_NOTE)}\n{text.table('stage_table', cascade.stages, stage_rows)}",
                "/* Width over height, in 1/256. */\n" + text.table("aspect_table", pyramid.aspects),
                network_tables(model.tables, BATCH // RUN),
            ]
        ),
        golden=_golden(model),
    )


def check(model: CascadeModel, library: Library) -> str:
    picture = probe_frame(model)
    limits, expected = busy_scan(model, picture)
    built = LibraryScanner(model, lambda side, min_size: library)
    boxes = built.scan(picture, limits).boxes
    require(np.array_equal(boxes, expected), "the C does not match the model: its boxes differ")
    return f"{len(boxes)} boxes identical"


def workload(model: CascadeModel, picture: U8) -> str:
    boxes = NumbaScanner(model).scan(picture, Limits(model.card.min_size, max_hits=model.exported_hits)).boxes
    return f"#define WORKLOAD_BOXES {len(boxes)}\n{text.table('workload_boxes', boxes)}\n"


def scanner(model: CascadeModel, threads: int) -> Scanner:
    library = libraries(model)

    def library_for(side: int, min_size: int) -> Library:
        """A few sizes serve all frames, so that a folder of photographs compiles once or twice."""
        side = max(2048, 1 << (side - 1).bit_length())
        return library(frame=(side, side), min_size=min(min_size, model.card.min_size), pixels_per_hit=1)

    return LibraryScanner(model, library_for, threads)
