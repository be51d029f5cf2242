"""Lowered C against numba, and the refusal of what they would read differently."""

import cffi
import numpy as np
import pytest
from support import needs

from sparsight.export.c.expressions import OutsideSubsetError
from sparsight.export.c.lowering import Unit
from sparsight.export.c.parts import templates
from sparsight.export.toolchain import shared_library
from sparsight.runtime.jit import kernel
from sparsight.runtime.vectors.subset import I32, U8, f32, i32, quotient

OFFSET = -7


@kernel
def awkward(out: I32, pixels: U8, a: int, b: int) -> None:
    out[0] = quotient(a, (b & 63) + 1) * 3 - quotient(a - b, -5)
    out[1] = (a >> 3) + (b ^ a & 255) - ((b | 9) >> 1 + (a & 1))
    out[2] = a - (b - OFFSET) - -a * (b + 2) if a < b or (a > 0 and not b > 9) else abs(a - b)
    total = 0
    for index in range(1, 8, 2):
        if index == 3:
            continue
        total += min(i32(pixels[index]) - i32(pixels[index - 1]), max(a, b))
    rest = out[3:]
    while total > 20:
        total >>= 1
    rest[0] = total


@needs("cc")
def test_arithmetic_means_the_same():
    unit = Unit()
    unit.add(awkward)
    platform = templates().get_template("platform.c.jinja").render()
    entry = "void entry(int32_t *out, uint8_t *pixels, int a, int b) { awkward(out, pixels, a, b); }"
    ffi = cffi.FFI()
    ffi.cdef("void entry(void *, void *, int, int);")
    library, rng = (
        ffi.dlopen(str(shared_library({"unit.c": f"{platform}\n{unit.source()}\n{entry}\n"}))),
        np.random.default_rng(0),
    )
    for a, b in rng.integers(-3000, 3000, (500, 2)).tolist():
        pixels, expected, found = rng.integers(0, 256, 8, dtype=np.uint8), np.zeros(4, np.int32), np.zeros(4, np.int32)
        awkward(expected, pixels, a, b)
        library.entry(ffi.from_buffer(found), ffi.from_buffer(pixels), a, b)
        assert found.tolist() == expected.tolist()


def floors(a: int) -> int:
    return a // 2


def unsigned(pixels: U8) -> int:
    return pixels[0] - pixels[1]


def widens(a: int) -> float:
    return f32(1.5) * a


def wraps(values: I32) -> int:
    return values[-1]


def leaks(a: int) -> int:
    for index in range(a):
        last = index
    return last


def moves_its_bound(a: int) -> int:
    for _index in range(a):
        a -= 1
    return a


def allocates(a: int) -> int:
    return len([a])


@pytest.mark.parametrize("function", [floors, unsigned, widens, wraps, leaks, moves_its_bound, allocates])
def test_python_outside_the_subset_is_refused(function):
    with pytest.raises(OutsideSubsetError):
        Unit().add(function)
