"""A detector as C99, built for frames up to its card's size."""

from typing import Any

from sparsight.export.c import text
from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import Sources, network_tables, overflow_fact, render, scratch_field
from sparsight.export.probes import lenient_scan, synthetic_picture
from sparsight.runtime.vectors.dots import BATCH, RUN
from sparsight.runtime.windows.cascade import DetectorModel
from sparsight.runtime.windows.kernels.detect import Pyramid, scan_frame, score_region
from sparsight.runtime.windows.kernels.hits import hit_capacity
from sparsight.runtime.windows.kernels.scan_types import (
    HIT_LENGTH,
    STAGE_COLUMNS,
    VIEW_LENGTH,
    Cascade,
    Frame,
    Workspace,
)
from sparsight.runtime.windows.scanning import (
    MAX_FRAME_SIDE,
    MAX_THREADS,
    Limits,
    finest_scale,
    make_pyramid,
    workspace_sizes,
)

GOLDEN_BOXES = 8
_STAGE_NOTE = (
    "For each stage: first unit, first run, readers, hidden units, outputs, "
    "first hidden value, stride, threshold, carry, equalised."
)


def _golden(model: DetectorModel) -> dict[str, Any]:
    card = model.card
    width, height = (
        min(round(3 * card.min_size * min(card.aspects)), card.frame[0], 160),
        min(2 * card.min_size, card.frame[1], 120),
    )
    picture = synthetic_picture(width, height)
    leniency, boxes = lenient_scan(model, picture)
    boxes = boxes[:GOLDEN_BOXES]
    return {
        "pixels": text.table("golden_pixels", picture),
        "boxes": text.table("golden_boxes", boxes, [(f"box {index}", HIT_LENGTH) for index in range(len(boxes))]),
        "count": len(boxes),
        "capacity": GOLDEN_BOXES,
        "leniency": leniency,
        "width": width,
        "height": height,
    }


def detector_c(model: DetectorModel, name: str) -> Sources:
    card, cascade = model.card, model.cascade
    unit = Unit(map_kind=card.geometry.map_kind, equalising=int(model.equalising))
    unit.add(scan_frame), unit.add(score_region), unit.add(hit_capacity)
    sizes = workspace_sizes(card.geometry, model, *card.frame, finest_scale(model, card.min_size))
    arrays = [field for field in unit.fields(Workspace) if not isinstance(sizes[field], int)]
    pyramid = make_pyramid(model, Limits(card.min_size))
    tables = {"stages": "stage_table", "units": "unit_table", "offsets": "offset_table", "weights": "weight_table"}
    limits = {"min_height": "min_size", "max_height": "max_size", "band_top": "band_top", "band_bottom": "band_bottom"}
    values: dict[tuple[str, Any], dict[str, Any]] = {
        ("cascade", Cascade): cascade._asdict() | tables | {"leniency": "options->leniency"},
        ("pyramid", Pyramid): pyramid._asdict()
        | {"aspects": "aspect_table"}
        | {key: f"options->{option}" for key, option in limits.items()},
        ("frame", Frame): {field: f"frame->{field}" for field in Frame._fields},
        ("work", Workspace): sizes
        | {field: f"scratch->{field}" for field in arrays}
        | {"capacity": f"hit_capacity(frame->width, frame->height, {card.least_capacity})"},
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
        threshold=model.least_evidence,
        kinds=", ".join(map(str, unit.fixed.values())),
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
