"""Random arguments for every primitive that has a body, and a C program that runs each body beside its definition."""

import numpy as np

from sparsight.export.c import text
from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import templates
from sparsight.export.c.sets import SETS
from sparsight.runtime.jit import cpu_has
from sparsight.runtime.vectors import blocks, dots, lines, map_rows, rows
from sparsight.runtime.windows.kernels.identity import octave_row

CASES = {}  # each primitive's maker of arguments


def case(*primitives):
    return lambda make: CASES.update(dict.fromkeys(primitives, make))


class Draw:
    """Numbers with both ends included. A third of all arrays hold only their extremes."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def array(self, count, low=0, high=255, dtype=np.uint8):
        extreme = self.rng.random() < 1 / 3
        return (self.rng.choice([low, high], count) if extreme else self.rng.integers(low, high + 1, count)).astype(
            dtype
        )

    def weights(self, count, limit=127):
        return self.array(count, -limit, limit, np.int8)

    def words(self, count, limit=2**31 - 1):
        return self.array(count, -limit, limit, np.int32)

    def shares(self, total, taps, count):
        return self.rng.multinomial(total, self.rng.dirichlet(np.ones(taps) / 2), count)

    def floats(self, count):
        """Small whole numbers, whose sums are the same in any order."""
        return self.array(count, -99, 99, np.float32)


@case(blocks.convolve_run)
def _convolve_run(draw):
    count, groups, kernel = draw.number(1, draw.number(1, 130)), draw.number(1, 3), draw.number(1, 40)
    sizes = [draw.number(0, kernel) for _ in range(groups)]
    bounds = np.cumsum([draw.number(0, 3), *sizes]).astype(np.int32)
    weights = draw.array(16 * bounds[-1], -64, draw.number(0, 1) * 127 - 64, np.int8)
    plane, added_plane = 4 * (count + draw.number(0, 3)), 4 * (count + 1) * draw.number(0, 1)
    shifts = draw.array(4 * groups, 0, draw.number(0, 20))
    source = draw.array(4 * count + 200, 0, 255 * min(draw.number(0, 5), 1))
    return (
        *(draw.array(groups * plane), plane, source, 4 * draw.array(kernel, 0, 50, np.int32)),
        *(draw.array(groups * added_plane), added_plane, count, groups, bounds),
        *(
            draw.array(bounds[-1], 0, kernel - 1, np.uint16),
            weights,
            draw.words(4 * groups, 1 << draw.number(8, 29)),
            shifts,
        ),
    )


@case(blocks.split_words)
def _split_words(draw):
    pairs = draw.number(1, 50)
    return draw.words(pairs), draw.words(pairs), draw.words(2 * pairs), pairs


@case(blocks.double_words)
def _double_words(draw):
    count = draw.number(1, 50)
    return draw.words(count), draw.words(count), count


@case(lines.pick_bytes)
def _pick_bytes(draw):
    count, step = draw.number(0, 100), draw.number(1, 4)
    return draw.array(count), draw.array(count * step), step, count


def _planes(draw, count):
    return draw.array(count), draw.array((count + 1) // 2), draw.array((count + 1) // 2)


@case(lines.convert_rgb)
def _convert_rgb(draw):
    count, step = draw.number(1, 100), draw.number(3, 4)
    return *_planes(draw, count), draw.array(count * step), step, 2 * draw.number(0, 1), count, draw.number(0, 1)


@case(lines.convert_565)
def _convert_565(draw):
    count = draw.number(1, 100)
    return *_planes(draw, count), draw.array(2 * count), draw.number(0, 1), count, draw.number(0, 1)


@case(lines.blend_line)
def _blend_line(draw):
    count, weight = lines.LINE_ALIGN * draw.number(1, 3), draw.number(0, 256)
    sums = draw.array(count, 0, 255 * (256 - weight), np.uint16)
    return draw.array(count), sums, draw.array(count), weight, count, draw.number(0, 1), draw.number(0, 1)


def _resampling(draw, count):
    words = max(draw.number(-1, 3), 1)
    starts = draw.array(count, 0, 4 * words).cumsum().astype(np.uint16)
    weights = draw.shares(64, 4 * words, count).reshape(count, words, 4).transpose(1, 0, 2).astype(np.int8)
    return draw.array(count), draw.array(int(starts[-1]) + 4 * words), starts, weights, count, words


case(lines.resample_line)(lambda draw: _resampling(draw, draw.number(1, 70)))
case(map_rows.resample_row)(lambda draw: _resampling(draw, 16 * draw.number(1, 4)))


@case(lines.weave_lines)
def _weave_lines(draw):
    count = draw.number(1, 40)
    return draw.array(4 * count), draw.array(2 * count), draw.array(2 * count), count


@case(rows.copy_row)
def _copy_row(draw):
    count = draw.number(0, 70)
    return draw.array(count), draw.array(count), count


@case(rows.blend_rows)
def _blend_rows(draw):
    count, step, taps = draw.number(1, 70), draw.number(1, 3), draw.number(1, 5)
    stride = count * step + draw.number(0, 3)
    weights = draw.shares(256, taps, 1).astype(np.uint16)
    return draw.array(count), draw.array(taps * stride), stride, step, count, weights, taps


@case(rows.transpose)
def _transpose(draw):
    width, height = draw.number(1, 24), draw.number(1, 24)
    return draw.array(width * (height + 1)), height + 1, draw.array(height * (width + 2)), width + 2, width, height


@case(rows.plane_moments)
def _plane_moments(draw):
    count = 16 * draw.number(1, 25)
    return draw.words(3), draw.array(count), draw.weights(count, 63), draw.weights(count, 63), count


@case(rows.subtract_plane)
def _subtract_plane(draw):
    count = 16 * draw.number(1, 10)
    plane = np.array([draw.number(-8000, 8000), draw.number(-190, 190), draw.number(-190, 190)], np.int32)
    return draw.array(count), draw.array(count), draw.weights(count, 63), draw.weights(count, 63), count, plane


@case(rows.mid_ranks)
def _mid_ranks(draw):
    pixels = draw.number(100, 4000)
    return draw.array(256), draw.shares(pixels, 256, 1).astype(np.uint16), (127 << 15) // pixels


@case(rows.add_edges)
def _add_edges(draw):
    count, height, step = draw.number(1, rows.STRIP), draw.number(1, 12), draw.number(1, 2)
    stride, sums = (count + 2) * step, np.zeros(2 * rows.ORIENTATIONS * rows.STRIP, np.int32)
    return sums, draw.array((height + 2) * stride), stride, step, count, height, draw.number(0, 40), draw.number(0, 1)


@case(dots.dot_runs_int8, dots.dot_mirrored_int8)
def _dot_runs_int8(draw):
    runs = draw.number(0, 30)
    return draw.array(104, 0, 127), draw.array(runs, 0, 100, np.uint16), draw.weights(4 * runs), runs


@case(dots.dot_runs_float32)
def _dot_runs_float32(draw):
    runs = draw.number(0, 30)
    return draw.floats(104), draw.array(runs, 0, 100, np.uint16), draw.floats(4 * runs), runs


@case(dots.dot_row_int8)
def _dot_row_int8(draw):
    count = 16 * draw.number(0, 9)
    return draw.array(count, 0, 127), draw.weights(count), count


@case(dots.dot_row_float32)
def _dot_row_float32(draw):
    count = 16 * draw.number(0, 9)
    return draw.floats(count), draw.floats(count), count


@case(dots.dot_spans)
def _dot_spans(draw):
    steps = draw.number(0, 4)
    offsets = draw.array(dots.ABREAST * steps, 0, 100, np.uint16)
    return draw.words(dots.ABREAST), draw.array(132, 0, 127), offsets, draw.weights(dots.SPAN * len(offsets)), steps


@case(dots.ramp_abreast)
def _ramp_abreast(draw):
    limits = draw.array(dots.ABREAST, 1000, 100_000, np.int32)
    scales = np.concatenate([draw.words(dots.ABREAST, 50_000), limits, (127 << 23) // limits])
    return draw.array(dots.ABREAST), draw.words(dots.ABREAST, 100_000), scales


case(dots.copy_run)(lambda draw: (draw.array(12), draw.number(0, 8), draw.array(12), draw.number(0, 8)))


@case(dots.interleave_runs)
def _interleave_runs(draw):
    count = 4 * draw.number(4, 14)
    return draw.array(count * dots.BATCH), draw.array(100 + count), draw.array(dots.BATCH, 0, 100, np.int32), count


@case(dots.dot_runs_batch)
def _dot_runs_batch(draw):
    runs = draw.number(0, 20)
    offsets = draw.array(runs, 0, 50, np.uint16)
    return draw.words(dots.BATCH), draw.array(264, 0, 127), 4, offsets, draw.weights(4 * runs), runs


@case(dots.rescale_batch)
def _rescale_batch(draw):
    limit = draw.number(1000, 100_000)
    return draw.words(dots.BATCH, 100_000), draw.number(-5000, 5000), limit, (1 << 30) // limit, draw.number(15, 23)


case(dots.store_batch)(lambda draw: (draw.array(64), draw.number(0, 3), draw.array(16, 0, 127, np.int32)))
case(octave_row)(lambda draw: (draw.array(32), draw.array(32)))


def _column_sums(draw, count, low=0, high=9 * 255):
    return draw.array(count + map_rows.BOX - 1, low, high, np.uint16)


@case(map_rows.slide_sums)
def _slide_sums(draw):
    count = 16 * draw.number(1, 4)
    return _column_sums(draw, count, 255), draw.array(count), draw.array(count), count


@case(map_rows.find_deviations, map_rows.standardise)
def _local_contrast(draw):
    count = 16 * draw.number(1, 4)
    return draw.array(count), draw.array(count), draw.array(count), _column_sums(draw, count), count


_MAIN = """
uint32_t sparsight_counter(void);
void sparsight_print(const char *text);
static union { int32_t aligned; uint8_t bytes[%(size)d + 128]; } copies[2];

static void print_number(uint32_t value)
{
    char digits[12] = {0}, *first = digits + 11;
    do *--first = (char)('0' + value %% 10); while (value /= 10);
    sparsight_print(" ");
    sparsight_print(first);
}

int main(void)
{
    const int32_t *row = table;
    const char *next = memory;
    sparsight_print(INSTRUCTION_SET);
    for (size_t primitive = 0; primitive < sizeof names / sizeof *names; primitive++) {
        uint32_t wrong = 0, spent[2] = {0, 0};
        for (int round = 0; round < %(rounds)d; round++, next += row[0], row += 2 + row[1]) {
            int32_t results[2] = {0, 0};
            int differs = 0;
            for (int side = 0; side < 2; side++) {
                uint32_t least = UINT32_MAX;
                for (int burst = 0; burst < %(bursts)d; burst++) {
                    uint32_t ticks;
                    for (int32_t at = 0; at < row[0]; at++) copies[side].bytes[at] = (uint8_t)next[at];
                    ticks = sparsight_counter();
                    results[side] = calls[2 * primitive + side](copies[side].bytes, row + 2);
                    ticks = sparsight_counter() - ticks;
                    least = ticks < least ? ticks : least;
                }
                spent[side] += least;
            }
            for (int32_t at = 0; at < row[0]; at++) differs |= copies[0].bytes[at] != copies[1].bytes[at];
            wrong += differs || results[0] != results[1];
        }
        sparsight_print("\\n");
        sparsight_print(names[primitive]);
        print_number(wrong), print_number(spent[0]), print_number(spent[1]);
    }
    return 0;
}
"""


def comparing_program(rounds, bursts=1):
    """Prints its instruction set. Then for each primitive: its name, the cases in which the body and the definition
    differ in any byte, and the counter's ticks for each."""
    unit, memory, table, calls, size = Unit(), b"", [], [], 0
    for primitive, make in CASES.items():
        lowered = unit.add(primitive)
        kinds = lowered.parameters.values()
        arguments = ", ".join(
            f"(void *)(bytes + row[{n}])" if "*" in kind else f"row[{n}]" for n, kind in enumerate(kinds)
        )
        for name in lowered.name, f"{lowered.name}_portable":
            body = (
                f"{name}({arguments}); return 0;"
                if lowered.result == "void"
                else f"return (int32_t){name}({arguments});"
            )
            calls.append(f"static int32_t call_{len(calls)}(uint8_t *bytes, const int32_t *row) {{ {body} }}")
        for seed in range(rounds):
            own, row = b"", []
            for argument in make(Draw(seed)):
                row.append(len(own) if isinstance(argument, np.ndarray) else argument)
                if isinstance(argument, np.ndarray):
                    own += argument.tobytes() + b"\xa5" * (16 - argument.nbytes % 4)
            memory, size = memory + own, max(size, len(own))
            table += [len(own), len(row), *row]
    pieces = [
        templates().get_template("platform.c.jinja").render(),
        unit.source(),
        *calls,
        "static int32_t (*const volatile calls[])(uint8_t *, const int32_t *) = {",
        ", ".join(f"call_{n}" for n in range(len(calls))) + "};",
        "static const char *const names[] = {" + ", ".join(f'"{unit.add(one).name}"' for one in CASES) + "};",
        'static const char memory[] = "' + "".join(f"\\{byte:03o}" for byte in memory) + '";',
        text.table("table", np.array(table, np.int32)),
        _MAIN % {"size": size, "rounds": rounds, "bursts": bursts},
    ]
    return "\n".join(pieces)


def runnable_sets():
    """QEMU has no VNNI, so each of x86's needs a CPU that has it."""
    features = {"avx2": "avx2", "avx_vnni": "avxvnni", "avx512_vnni": "avx512vnni", "avx512_vnni_vbmi": "avx512vbmi"}
    return [one for one in SETS if one.name not in features or cpu_has(features[one.name])]


def compared(machine, program, flags):
    """The name of the set that ran, and for each primitive its wrong cases and the ticks of body and definition."""
    name, *results = machine.run_c({"bodies.c": program}, flags).splitlines()
    return name, {primitive: tuple(map(int, numbers)) for primitive, *numbers in map(str.split, results)}
