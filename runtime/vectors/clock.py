"""Timing the parts of a scan from inside it. Exported C has none of this."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsight.runtime.jit import host_only, inlined
from sparsight.runtime.vectors.merging import merged
from sparsight.runtime.vectors.subset import I32, i32


@intrinsic  # type: ignore[untyped-decorator]
def _ticks(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [])
        if platform.machine().lower() in ("arm64", "aarch64"):  # its cycle counter is closed to programs
            return builder.asm(kind, "mrs $0, cntvct_el0", "=r", [], side_effect=True)
        return builder.call(builder.module.declare_intrinsic("llvm.readcyclecounter", fnty=kind), [])

    return types.int64(), generate


@host_only
@inlined
def lap(spent: I32, part: int) -> None:
    """Charge the ticks since the last lap to `part`. The last entry holds that moment; an empty array times nothing."""
    if len(spent) > 0:
        now = i32(_ticks() >> 2)
        spent[part] += i32(now - spent[-1])
        spent[-1] = now


@host_only
@merged
def charge(spent: I32, part: int) -> None:
    """As `lap`, through a pointer. spent[0] is 0 to time nothing, spent[1] is the last moment, and parts follow."""
    if spent[0] != 0:
        now = i32(_ticks() >> 2)
        spent[2 + part] += i32(now - spent[1])
        spent[1] = now
