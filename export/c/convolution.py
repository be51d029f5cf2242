"""A convolutional detector as C99, built for frames up to its card's size."""

import functools
import math
from importlib import metadata
from typing import Any

import cffi
import cv2
import numpy as np

from sparsight.export.backends import Sources
from sparsight.export.c import text
from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import MAX_STRIDE, templates
from sparsight.export.probes import synthetic_picture
from sparsight.export.toolchain import shared_library
from sparsight.runtime.backends.base import MAX_THREADS, Scanner
from sparsight.runtime.backends.library import Library
from sparsight.runtime.convolution import interpreter
from sparsight.runtime.convolution.card import LEAST_LOGIT, SCALE_ONE, SUBPIXELS, ConvCard, least_logit, score_of
from sparsight.runtime.convolution.kernels import frames, regions
from sparsight.runtime.convolution.kernels.records import (
    BOX_FIELDS,
    BUFFER_LENGTH,
    GREY_STEPS,
    JOB_LENGTH,
    LINES_LENGTH,
    PASS_LENGTH,
    STEP_LENGTH,
    Scan,
)
from sparsight.runtime.convolution.memory import Aim, Layout, greatest_pass_sizes, lay_out
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.convolution.network import BOX_CHANNELS, GROUP
from sparsight.runtime.convolution.program import Program
from sparsight.runtime.convolution.scanner import KernelScanner
from sparsight.runtime.convolution.workspace import FORMATS, constants, require_room
from sparsight.runtime.errors import require
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.subset import I32, U8

SCORE_BITS = 16
EVIDENCE_AT_HALF = 4096
SMALL_FRAME = 320 * 240  # pixels. Up to here, every target takes the layout with the least RAM.
MOST_STAGED_BLOCKS = 80  # under 3 kB of stack
GOLDEN_BOXES = 8
GOLDEN_SIZE = 56, 40
BOX_WORDS = 11

DECLARATIONS = """
typedef struct { const void *pixels; int32_t width, height, stride, step; } camera_frame;
int NAME_detect(const camera_frame *, const void *options, void *boxes, size_t capacity, size_t *count, void *, size_t);
int NAME_begin(const camera_frame *, const void *options, void *, size_t);
int NAME_add_row(const void *pixels, const void *chroma, void *, size_t);
int NAME_finish(void *boxes, size_t capacity, size_t *count, void *, size_t);
int NAME_score(const camera_frame *, const void *regions, size_t count, void *boxes, void *, size_t);
int NAME_check_levels(int32_t checksum, void *, size_t);
"""

_SCORES = np.array([score_of(logit) * (1 << SCORE_BITS) for logit in range(LEAST_LOGIT, 128)], np.uint16)
_MACROS = {"rgb565be": "RGB565_BE", "rgb565": "RGB565_LE"}
_REMARKS = {
    "yuyv": "this and the next three have an even width",
    "nv12": "in a whole frame, chroma follows the luma, with the same stride",
    "rgb565be": "red is at the top of the first byte, as most camera modules send it",
}
_STEP_NAMES = "patches", "layer", "layer of stride 2", "split", "doubled"


def _evidence(logits: Any) -> Any:
    scores = _SCORES[np.subtract(logits, LEAST_LOGIT)].astype(np.int64)
    return EVIDENCE_AT_HALF * scores // ((1 << SCORE_BITS) - scores)


def box_structs(rows: I32) -> I32:
    """The fields of the C's boxes, from rows with the BOX columns."""
    edges = rows[:, 2:BOX_FIELDS]
    whole = (edges + SUBPIXELS // 2) // SUBPIXELS
    columns = _evidence(rows[:, 0]), whole[:, :2], whole[:, 2:] - whole[:, :2], rows[:, 1], rows[:, 0], edges
    return np.column_stack(columns).astype(np.int32)


@functools.cache
def _kernels() -> Unit:
    unit = Unit()
    for kernel in frames.scan_frame, frames.level_checksum, regions.least_height, regions.surround, regions.best_match:
        unit.add(kernel)
    return unit


def _layout(model: ConvolutionModel, aim: Aim) -> Layout:
    layout = lay_out(model.program, model.card.frame[0], greatest_pass_sizes(model.card), aim)
    require_room(layout)
    return layout


def _small_arrays(model: ConvolutionModel, layout: Layout) -> dict[str, int]:
    passes = len(layout.table) * PASS_LENGTH
    return {"job": JOB_LENGTH, "passes": passes, "least": len(model.classes), "offsets": model.program.tap_count}


def _scratch_bytes(model: ConvolutionModel, layout: Layout) -> int:
    return 4 * (1 + sum(_small_arrays(model, layout).values()) + layout.words)


def scratch_bytes(model: ConvolutionModel) -> int:
    """What a microcontroller needs at the card's frame, apart from the stack."""
    return _scratch_bytes(model, _layout(model, "smallest"))


def table_bytes(model: ConvolutionModel) -> int:
    layout_words = len(greatest_pass_sizes(model.card)) * (LINES_LENGTH + len(model.program.steps) * BUFFER_LENGTH)
    return model.program.table_bytes + 4 * layout_words + _SCORES.nbytes


def _tables(program: Program, card: ConvCard) -> str:
    named = [(f"step {index}: {_STEP_NAMES[step.kind]}", step) for index, step in enumerate(program.steps)]
    layers = [(name, step.first_group, step.first_group + step.groups) for name, step in named if "layer" in name]
    groups = [(name, end - first) for name, first, end in layers]
    blocks = [(name, int(program.bounds[end] - program.bounds[first])) for name, first, end in layers]

    def scaled(pieces: list[tuple[str, int]], times: int) -> list[tuple[str, int]]:
        return [(name, count * times) for name, count in pieces if count]

    def table(name: str, remark: str, *contents: Any) -> str:
        return f"{text.comment(remark)}\n{text.table(name, *contents)}"

    steps = program.step_table
    taps = "What each block reads: (input group * kernel + row) * kernel + column."
    pixel_bytes = [*range(GREY_STEPS + 1), *(size for number, size in FORMATS.values() if number > GREY_STEPS)]
    tables = [
        table("step_table", "For each step, the STEP columns.", steps, [(name, STEP_LENGTH) for name, _ in named]),
        table("bound_table", "The first block of each output group.", program.bounds, groups),
        table("tap_table", taps, program.taps, scaled(blocks, 1)),
        table("weight_table", "Blocks of 4 outputs by 4 inputs.", program.weights, scaled(blocks, 16), " ALIGNED"),
        table("bias_table", "For each channel, with the rounding of its shift.", program.biases, scaled(groups, GROUP)),
        table("shift_table", "For each channel.", program.shifts, scaled(groups, GROUP)),
        table("own_logits", "The least of each class.", np.array(list(map(least_logit, card.thresholds)), np.int16)),
        table("score_table", "The logistic function from LEAST_LOGIT on, in 1 / (1 << SCORE_BITS).", _SCORES),
        table("pixel_bytes", "From one pixel to the next, in each format.", np.array(pixel_bytes, np.uint8)),
    ]
    return "\n\n".join(tables)


def _described(model: ConvolutionModel, layout: Layout) -> dict[str, Any]:
    one_pass = [("lines", LINES_LENGTH), *((f"step {n}", BUFFER_LENGTH) for n in range(len(model.program.steps)))]
    pieces = [(f"pass {number}, {name}", size) for number in range(len(layout.table)) for name, size in one_pass]
    table = "/* The LINES columns, and then each step's BUFFER columns. */\n" + text.table(
        "layout_table", layout.table, pieces
    )
    return layout._asdict() | {"table": table, "scratch_bytes": _scratch_bytes(model, layout)}


def _colour_picture(width: int, height: int) -> U8:
    grey = synthetic_picture(width, height)
    return np.dstack([grey // 2 + grey[::-1] // 2, grey, grey // 2 + grey[:, ::-1] // 2])


def _expected(model: ConvolutionModel, picture: U8) -> tuple[I32, int]:
    """Every candidate by the interpreter, and the checksum of the levels behind them."""
    checksum = 0

    def levels(one: interpreter.Pass) -> list[U8]:
        nonlocal checksum
        found = interpreter.levels_of(model.network, planes, one)
        for _, level in sorted(zip(model.network.levels, found, strict=True), key=lambda pair: pair[0]):
            for byte in level[: BOX_CHANNELS + len(model.classes)].ravel().tolist():
                checksum = (checksum * frames.CHECKSUM_FACTOR + byte) & frames.CHECKSUM_MASK
        return found

    planes = interpreter.planes(picture)
    rows = interpreter.boxes(model.network, model.card, (picture.shape[1], picture.shape[0]), levels, 0)
    return rows, checksum


def _golden(model: ConvolutionModel) -> dict[str, Any]:
    width, height = map(min, GOLDEN_SIZE, model.card.frame)
    pixels = cv2.cvtColor(_colour_picture(width, height), cv2.COLOR_BGR2BGR565)
    rows, checksum = _expected(model, np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR5652BGR)))
    rows = rows[:GOLDEN_BOXES]
    return {
        "pixels": text.table("golden_pixels", pixels),
        "boxes": text.table("golden_boxes", rows, [(f"box {index}", BOX_FIELDS) for index in range(len(rows))]),
        "count": len(rows),
        "capacity": GOLDEN_BOXES,
        "checksum": checksum,
        "width": width,
        "height": height,
    }


def _default_threshold(card: ConvCard) -> int:
    """As evidence, or -1 if one number cannot say it."""
    logits = set(map(least_logit, card.thresholds))
    return int(_evidence(min(logits))) if len(logits) == 1 and min(logits) < 128 else -1


def generate(model: ConvolutionModel, name: str) -> Sources:
    card, program, unit = model.card, model.program, _kernels()
    layouts = [_layout(model, "smallest")]
    if math.prod(card.frame) > SMALL_FRAME:
        layouts.append(_layout(model, "quickest"))
    small_arrays = _small_arrays(model, layouts[0])
    scan: dict[str, Any] = {
        **constants(program, card),
        **{field: f"own->{field}" for field in small_arrays},
        **{
            field: f"{field.removesuffix('s')}_table"
            for field in ("steps", "bounds", "taps", "weights", "shifts", "layout")
        },
        "biases": "bias_table",
        "lines": "(uint8_t *)(own->memory + LINES_PLACE)",
        "boxes": "own->memory + BOXES_PLACE",
        "bytes": "(uint8_t *)own->memory",
        "signed_bytes": "(int8_t *)own->memory",
        "halves": "(uint16_t *)own->memory",
        "words": "own->memory",
    }
    counts = np.diff(program.bounds)
    context = {
        "name": name,
        "NAME": name.upper(),
        "version": metadata.version("sparsight"),
        "digest": model.digest,
        "card": card,
        "options": f"--frame {card.frame[0]}x{card.frame[1]}" + f" --min-size {card.min_size}" * bool(card.min_size),
        "facts": [
            f"A convolutional detector of {', '.join(map(repr, card.classes))}: {len(model.network.layers)} layers, "
            f"{len(program.weights)} weights.",
            f"Integer only. For any input, no sum exceeds {max(layer.worst_sum for layer in model.network.layers)} "
            "in magnitude, so none overflows.",
        ],
        "max_stride": MAX_STRIDE,
        "max_side": MAX_FRAME_SIDE,
        "max_parts": MAX_THREADS,
        "formats": [(_MACROS.get(key, key.upper()), number, _REMARKS.get(key)) for key, (number, _) in FORMATS.items()],
        "evidence_at_half": EVIDENCE_AT_HALF,
        "score_bits": SCORE_BITS,
        "score_one": 1 << SCORE_BITS,
        "threshold": _default_threshold(card),
        "scale": (round(card.scale * SCALE_ONE), SCALE_ONE),
        "staged_blocks": counts[counts <= MOST_STAGED_BLOCKS].max(initial=1),
        "kernels": unit.source(),
        "tables": _tables(program, card),
        "layouts": [_described(model, layout) for layout in layouts],
        "small_arrays": small_arrays,
        "scan": {field: scan[field] for field in unit.fields(Scan)},
        "golden": _golden(model),
    }
    files = {
        name + ending: text.wrapped(templates().get_template(f"convolution{ending}.jinja").render(context))
        for ending in (".h", ".c", "_self_test.c")
    }
    return Sources(
        files, _scratch_bytes(model, layouts[-1]), DECLARATIONS, ("SPARSIGHT_LEAST_RAM",) * (len(layouts) - 1)
    )


def check(model: ConvolutionModel, library: Library) -> str:
    picture = _colour_picture(*map(min, (640, 480), model.card.frame))
    rows, checksum = _expected(model, picture)
    height, width, _ = picture.shape
    frame = library.ffi.new(
        "camera_frame *", (library.ffi.from_buffer(picture), width, height, 3 * width, FORMATS["bgr"][0])
    )
    options = np.array([model.card.min_size, MAX_FRAME_SIDE, 0, MAX_FRAME_SIDE, 0, 0, 0, 1], np.int32)
    boxes, count = np.zeros((len(rows) + 1, BOX_WORDS), np.int32), library.ffi.new("size_t *")
    library.call("detect", frame, options, boxes, len(boxes), count)
    same = np.array_equal(boxes[: count[0]], box_structs(rows)) and library.call("check_levels", checksum) == 0
    require(same, "the C does not match the model: its boxes or its levels differ")
    return f"{len(rows)} boxes and every level identical"


def workload(model: ConvolutionModel, picture: U8) -> str:
    boxes = box_structs(interpreter.detect(model.network, model.card, interpreter.planes(picture), 0))
    return f"#define WORKLOAD_BOXES {len(boxes)}\n{text.table('workload_boxes', boxes)}\n"


@functools.cache
def any_network_source() -> str:
    unit = _kernels()
    fields = [(name, Scan._fields.index(name), Scan.__annotations__[name].__name__) for name in unit.fields(Scan)]
    return templates().get_template("any_network.c.jinja").render(kernels=unit.source(), fields=fields)


@functools.cache
def _opened(*flags: str) -> tuple[Any, Any]:
    ffi = cffi.FFI()
    ffi.cdef("int32_t run_network(intptr_t, const void *, int32_t, int32_t, int32_t);")
    return ffi, ffi.dlopen(str(shared_library({"any_network.c": any_network_source()}, *[flags] * bool(flags))))


def scanner(model: ConvolutionModel, threads: int, flags: tuple[str, ...] = ()) -> Scanner:
    """The exported kernels, compiled once for all models. `flags` replace the compiler's usual ones."""
    ffi, library = _opened(*flags)

    def scan_frame(address: int, pixels: U8, *places: int) -> int:
        return int(library.run_network(address, ffi.from_buffer(pixels), *places))

    return KernelScanner(model, scan=scan_frame)
