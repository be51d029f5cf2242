"""What the C of classifiers and of cascades share: their scratch, and the tables of their networks."""

from collections.abc import Sequence
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np

from sparsight.export.backends import Sources
from sparsight.export.c import text
from sparsight.export.c.parts import MAX_STRIDE, templates
from sparsight.runtime.models.base import Model
from sparsight.runtime.vectors.dots import RUN
from sparsight.runtime.windows.kernels.networks import LENGTH
from sparsight.runtime.windows.scorers import C_DECLARATIONS
from sparsight.runtime.windows.tables import Tables, joined_tables


class ScratchField(NamedTuple):
    name: str
    type: str
    length: int
    itemsize: int


def scratch_field(name: str, length: int, dtype: Any) -> ScratchField:
    """A whole number of words, so that a struct of these has no padding."""
    size = np.dtype(dtype).itemsize
    return ScratchField(name, text.c_type(dtype), max(-(-length * size // 4), 1) * 4 // size, size)


def network_tables(networks: Sequence[Tables], spacing: int = 1) -> str:
    """The unit, offset and weight tables of one network, or of a cascade's stages in turn."""
    integer = networks[0].precision == "int8"
    runs = networks[0].hardware == "connections"
    captions = [
        f"{f'stage {stage}, ' * (len(networks) > 1)}{kind} {unit}"
        for stage, tables in enumerate(networks, start=1)
        for kind, count in (("hidden", tables.hidden), ("output", tables.outputs))
        for unit in range(count)
    ]
    units, offsets, weights = joined_tables(networks)
    lengths = units[:, LENGTH].tolist()
    columns = "curve, bias, limit, multiplier" if integer else "activation"
    described = {
        f"For each unit: {'runs' if runs else 'row length'}, {columns}.": text.table(
            "unit_table", units, [(caption, units.shape[1]) for caption in captions]
        ),
        f"Where each {'run of 4 values' if runs else 'row'} starts.": text.table(
            "offset_table",
            offsets * spacing,
            zip(captions, lengths, strict=True) if runs and not networks[0].tied else (),
        ),
        "The weights. A zero fills a place that has no connection.": text.table(
            "weight_table", weights, zip(captions, [n * (RUN if runs else 1) for n in lengths], strict=True), " ALIGNED"
        ),
    }
    return "\n\n".join(f"{text.comment(description)}\n{table}" for description, table in described.items())


def overflow_fact(networks: Sequence[Tables]) -> list[str]:
    worst = max(tables.worst_sum or 0 for tables in networks)
    return [
        f"Integer only. For any input, no sum of a network exceeds {worst} in magnitude, so none overflows."
    ] * bool(worst)


def render(model: Model, name: str, stems: Sequence[str], scratch: list[ScratchField], **context: Any) -> Sources:
    """`stems` name the templates of the header, the source and the self-test."""
    size = sum(field.length * field.itemsize for field in scratch)
    context |= {"name": name, "NAME": name.upper(), "version": metadata.version("sparsight"), "digest": model.digest}
    context |= {"card": model.card, "max_stride": MAX_STRIDE, "scratch": scratch, "scratch_bytes": size}
    files = zip((f"{name}.h", f"{name}.c", f"{name}_self_test.c"), stems, strict=True)
    return Sources(
        {file: templates().get_template(f"{stem}.jinja").render(context) for file, stem in files},
        size,
        C_DECLARATIONS,
    )
