"""Where every buffer lies. A layout for the largest frame serves each smaller one.

Steps are cut into phases. Within a phase, rows stream through short rings; what a later phase reads is held whole; and
buffers that are never alive together share memory.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsight.runtime.convolution.card import ConvCard
from sparsight.runtime.convolution.interpreter import BAND_MARGIN
from sparsight.runtime.convolution.kernels.records import (
    BOX_LENGTH,
    CONVOLVE,
    CONVOLVE_SPLIT,
    DOUBLE,
    LINES_LENGTH,
    LINES_STARTS,
    SPLIT,
)
from sparsight.runtime.convolution.network import PATCH
from sparsight.runtime.convolution.program import Program, Step
from sparsight.runtime.frames import MAX_FRAME_SIDE
from sparsight.runtime.vectors.blocks import OVERREAD
from sparsight.runtime.vectors.lines import LINE_ALIGN
from sparsight.runtime.vectors.subset import I32

_CACHE_LINE = 16  # words

Size = tuple[int, int]
Aim = Literal["quickest", "smallest", "shared"]


class Layout(NamedTuple):
    table: I32  # a row for each pass: its LINES columns, and then each step's BUFFER columns
    lines: int  # places and the length are in words
    boxes: int
    words: int
    private: I32  # as the table: what moves the first phase's lines and rings by a word


class _Block(NamedTuple):
    words: int
    first: int  # the times at which it is alive
    last: int
    private: bool = False  # each thread has its own


def band_margin(card: ConvCard) -> int:
    return min(BAND_MARGIN * card.smallest, card.largest)


def pass_sizes(card: ConvCard, size: Size, scaling: tuple[int, int]) -> list[Size]:
    """Of every pass that such a frame can have, whatever its band."""
    above, below = scaling
    sizes: list[Size] = []
    while not sizes or sizes[-1][1] > 3 * band_margin(card) or 2 * min(sizes[-1]) > 3 * card.largest:
        width, height = (max((side * above + below // 2) // below, 1) for side in size)
        sizes.append((width, height))
        below *= 4
    return sizes


def greatest_pass_sizes(card: ConvCard) -> list[Size]:
    """Over all frames up to the card's. With `fit`, a smaller frame of another shape may scale to more."""
    nominal = (2 * card.smallest, card.min_size) if card.fit else card.scaling(1, 1, card.min_size)
    side = card.fit or MAX_FRAME_SIDE
    limits = pass_sizes(card, (side, side), (1, 1))
    own = pass_sizes(card, card.frame, nominal) if nominal[1] else limits
    return [(min(a[0], b[0]), min(a[1], b[1])) for a, b in zip(own, limits, strict=False)]


def _positions(pixels: int, step: Step) -> int:
    return -(-pixels // (PATCH << step.octave))


def _inputs(step: Step) -> list[tuple[int, int, int]]:
    """Each step that it reads. Its row y needs rows from y plus the first number to y plus the second, at its own
    scale; a split's source counts from 2y."""
    reach = step.kernel // 2
    rows = {CONVOLVE: (-reach, reach), CONVOLVE_SPLIT: (-reach, 0), SPLIT: (0, 1), DOUBLE: (0, 0)}.get(step.kind)
    return [(step.source, *rows), (step.added, 0, 0)][: 1 + (step.added >= 0)] if rows else []


class _Phases:
    def __init__(self, steps: Sequence[Step], size: Size) -> None:
        self.steps = steps
        self.inputs = [_inputs(step) for step in steps]
        self.whole_rows = [_positions(size[1], step) + 2 * step.padded for step in steps]
        self.row_words = [step.groups * (_positions(size[0], step) + 1) for step in steps]
        self.last_reader = [len(steps) if step.is_level else index for index, step in enumerate(steps)]
        for index, inputs in enumerate(self.inputs):
            for source, _, _ in inputs:
                self.last_reader[source] = max(self.last_reader[source], index)

    def schedule(self, start: int) -> tuple[dict[int, int], dict[int, int]]:
        """Each step's delay, and the rows of its ring, when all from `start` on stream together."""
        delays: dict[int, int] = {}
        rings: dict[int, int] = {}
        for index in range(start, len(self.steps)):
            own = 1 << self.steps[index].octave
            inputs = [(*read, 1 << self.steps[read[0]].octave) for read in self.inputs[index] if read[0] >= start]
            delays[index] = max((delays[source] + high * period for source, _, high, period in inputs), default=0)
            rings[index] = 1
            for source, low, _, period in inputs:
                newest = (delays[index] + max(period - own, 0) - delays[source]) // period
                rings[source] = max(rings[source], newest - low + 1)
        return delays, rings

    def rows(self, index: int, ring: int, end: int) -> int:
        return self.whole_rows[index] if self.last_reader[index] >= end else min(ring, self.whole_rows[index])

    def smallest_ends(self, first_phase_words: int) -> list[int]:
        """The cuts with the least peak; and among those the most, since a lone step runs as one long row."""
        count = len(self.steps)
        costs = {}
        for start in range(count):
            rings = self.schedule(start)[1]
            earlier = (index for index in range(start) if self.last_reader[index] >= start)
            held = sum(self.whole_rows[index] * self.row_words[index] for index in earlier) or first_phase_words
            for end in range(start + 1, count + 1):
                own = (self.rows(index, rings[index], end) * self.row_words[index] for index in range(start, end))
                costs[start, end] = held + sum(own)
        peaks = [0]
        for end in range(1, count + 1):
            peaks.append(min(max(peaks[start], costs[start, end]) for start in range(end)))
        cuts: dict[int, list[int]] = {0: []}
        for end in range(1, count + 1):
            options = [[*ends, end] for start, ends in cuts.items() if costs[start, end] <= peaks[-1]]
            if options:
                cuts[end] = max(options, key=len)
        return cuts[count]

    def shared_ends(self) -> list[int]:
        """For threads, which part the rows of each phase. So the first has only steps that read no other rows."""
        others = (index for index, step in enumerate(self.steps) if step.kernel > 1 or step.kind == DOUBLE)
        return list(range(next(others, len(self.steps)), len(self.steps) + 1))

    def quickest_ends(self) -> list[int]:
        """The finest steps stream, which keeps them in cache. The rest have short rows, so they run one by one."""
        coarse = (index for index, step in enumerate(self.steps) if step.octave > 0 and step.kind != SPLIT)
        return list(range(min(next(coarse, len(self.steps)) + 1, len(self.steps)), len(self.steps) + 1))


def _line_words(width: int) -> int:
    return 2 * -(-width // LINE_ALIGN) * LINE_ALIGN // 4


def _pass_lines(width: int, scaled_width: int) -> list[int]:
    """The words of each of the LINES. A pixel has 4 weights at ratios up to 3, and at most the ratio + 5 above."""
    weights = sum(
        max(4 * scaled, 8 * whole // 3 + 8)
        for whole, scaled in [(width, scaled_width), ((width + 1) // 2, (scaled_width + 1) // 2)]
    )
    line, scaled_line = _line_words(width), _line_words(scaled_width)
    return [2 * line, line, scaled_line, scaled_line // 2, 3 * scaled_width // 4 + 2, weights // 4 + 1]


def _placed(blocks: Sequence[_Block]) -> list[int]:
    """First fit, in whichever of a few orders packs best."""

    def fitted(order: Sequence[int]) -> list[int]:
        places: dict[int, int] = {}
        for index in order:
            block = blocks[index]
            alive = (
                other for other in places if blocks[other].first <= block.last and block.first <= blocks[other].last
            )
            place = 0
            for start, end in sorted((places[other], places[other] + blocks[other].words) for other in alive):
                if place + block.words <= start:
                    break
                place = max(place, end)
            places[index] = place
        return [places[index] for index in range(len(blocks))]

    keys: list[Callable[[_Block], Any]] = [
        lambda one: -one.words,
        lambda one: (one.first - one.last, -one.words),
        lambda one: (-one.last, one.first),
    ]
    orders = (sorted(range(len(blocks)), key=lambda index: key(blocks[index])) for key in keys)
    return min(
        map(fitted, orders),
        key=lambda places: max(place + one.words for place, one in zip(places, blocks, strict=True)),
    )


def lay_out(program: Program, width: int, sizes: Sequence[Size], aim: Aim = "quickest") -> Layout:
    """For a frame this wide, whose passes have these sizes."""
    steps = program.steps
    passes = [_Phases(steps, size) for size in sizes]
    lines = [_pass_lines(width, size[0]) for size in sizes]
    if aim == "smallest":
        ends = passes[0].smallest_ends(2 * _line_words(width) + sum(lines[0]))
    else:
        ends = passes[0].quickest_ends() if aim == "quickest" else passes[0].shared_ends()
    phases = list(itertools.pairwise([0, *ends]))
    phase_of = [number for number, (start, end) in enumerate(phases) for _ in range(start, end)]
    last_time = len(sizes) * len(phases)
    cells = sum(_positions(w, step) * _positions(h, step) for w, h in sizes for step in steps if step.is_level)
    blocks = [_Block(2 * _line_words(width), 0, 0, True), _Block(cells * BOX_LENGTH, last_time, last_time)]
    buffers = []
    for number, one in enumerate(passes):
        times = [phase and number * len(phases) + phase for phase in phase_of] + [last_time]
        kept = 0 if aim == "smallest" else last_time  # the tables of columns then serve the next frame too
        blocks += [_Block(words, 0, kept * (index >= LINES_STARTS), True) for index, words in enumerate(lines[number])]
        for start, end in phases:
            delays, rings = one.schedule(start) if end > start + 1 else ({start: 0}, {start: 1})
            for index in range(start, end):
                rows = one.rows(index, rings[index], end)
                buffers.append((rows, delays[index], end))
                blocks.append(_Block(rows * one.row_words[index] + 1, times[index], times[one.last_reader[index]]))
    if aim != "smallest":
        blocks = [block._replace(words=-(-block.words // _CACHE_LINE) * _CACHE_LINE) for block in blocks]
    places = _placed(blocks)
    words = max(place + block.words for place, block in zip(places, blocks, strict=True)) + OVERREAD // 4

    def table(numbers: Sequence[int], others: Any) -> I32:
        """A number for each block, among the other columns."""
        of_lines, of_buffers = np.hsplit(np.reshape(numbers[2:], (len(sizes), -1)), [LINES_LENGTH])
        columns = np.dstack([of_buffers, np.reshape(others, (len(sizes), len(steps), -1))])
        return np.hstack([4 * of_lines, columns.reshape(len(sizes), -1)]).astype(np.int32)

    private = table([block.private or block.last == 0 for block in blocks], np.zeros_like(buffers))
    return Layout(table(places, buffers), places[0], places[1], words, private)
