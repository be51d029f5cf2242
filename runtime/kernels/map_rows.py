"""Row primitives that turn a frame into the maps that a cascade reads. Counts are multiples of 16."""

from sparsight.runtime.jit import inlined, vectorised
from sparsight.runtime.kernels.dots import RUN
from sparsight.runtime.kernels.lanes import dot_bytes, fill, gather_words, load, store_bytes
from sparsight.runtime.kernels.subset import I8, U8, U16, i32, small_quotient, u16

BOX = 9  # the side of the neighbourhood whose mean and contrast are removed
CONTRAST_GAIN = 21 * BOX * BOX  # three mean deviations fill the range of 7 bits
CONTRAST_FLOOR = 2 * BOX * BOX  # keeps noise in flat areas from becoming texture


def _resample_row(out: U8, line: U8, firsts: U16, shares: I8, count: int, runs: int) -> None:
    for x in range(0, count, 16):
        total = fill(32, 16)
        for run in range(runs):
            total += dot_bytes(gather_words(line, RUN * run, firsts[x:], 16), load(shares, RUN * (run * count + x), 16))
        store_bytes(out, x, total >> 6)


@vectorised(_resample_row)
def resample_row(out: U8, line: U8, firsts: U16, shares: I8, count: int, runs: int) -> None:
    """Each output is a mean of `runs` runs of pixels from its first. Its shares sum to 64, and are stored run by run."""
    for x in range(count):
        total = 32
        for run in range(runs):
            pixel = line[i32(firsts[x]) + RUN * run :]
            share = shares[RUN * (run * count + x) :]
            total += share[0] * i32(pixel[0]) + share[1] * i32(pixel[1])
            total += share[2] * i32(pixel[2]) + share[3] * i32(pixel[3])
        out[x] = total >> 6


@inlined
def slide_sums(sums: U16, entering: U8, leaving: U8, count: int) -> None:
    """Move sums of columns down by one row."""
    for x in range(count):
        sums[x] = i32(sums[x]) + i32(entering[x]) - i32(leaving[x])


@inlined
def box_sum(sums: U16, x: int) -> int:
    """BOX sums of columns from `x`."""
    left = i32(sums[x]) + i32(sums[x + 1]) + i32(sums[x + 2]) + i32(sums[x + 3]) + i32(sums[x + 4])
    total: int = i32(u16(left + i32(sums[x + 5]) + i32(sums[x + 6]) + i32(sums[x + 7]) + i32(sums[x + 8])))
    return total


@inlined
def find_deviations(means: U8, deviations: U8, pixels: U8, sums: U16, count: int) -> None:
    """The mean of the box around each pixel, and the pixel's distance from it."""
    for x in range(count):
        mean = i32(u16(((box_sum(sums, x) + 40) * 809) >> 16))  # 809 / 65536 is 1 / 81
        means[x] = mean
        deviations[x] = max(i32(pixels[x]), mean) - min(i32(pixels[x]), mean)


@inlined
def standardise(out: U8, pixels: U8, means: U8, sums: U16, count: int) -> None:
    """Each pixel less its mean, over the mean deviation in its box, centred on 64."""
    for x in range(count):
        contrast = small_quotient((i32(pixels[x]) - i32(means[x])) * CONTRAST_GAIN, box_sum(sums, x) + CONTRAST_FLOOR)
        out[x] = min(max(contrast, i32(-63)), i32(63)) + 64
