"""The vocabulary of kernels. `docs/architecture.md` states the rules of the subset."""

import math
import threading
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

U8 = NDArray[np.uint8]
I8 = NDArray[np.int8]
U16 = NDArray[np.uint16]
I16 = NDArray[np.int16]
I32 = NDArray[np.int32]
F32 = NDArray[np.float32]

PARSING = threading.Lock()  # in Python 3.11, two threads in `ast.parse` can corrupt its count of depth

# Numba keeps unsigned operands unsigned and widens the rest to 64 bits; these casts give it C's types.
i32: Any = np.int32
f32: Any = np.float32


@intrinsic  # type: ignore[untyped-decorator]
def quotient(_: Any, dividend: Any, divisor: Any) -> Any:
    """Integer division that rounds towards zero, as C's does. Python's `//` floors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sdiv(*arguments)

    return types.int32(types.int32, types.int32), generate


def remainder(dividend: int, divisor: int) -> int:
    """What `quotient` leaves, as C's `%`. For merged kernels."""
    return int(math.fmod(dividend, divisor))
