"""Timing the parts of a scan from inside it. Exported C has none of this."""

import platform
import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sparsight.runtime.jit import host_only, inlined
from sparsight.runtime.vectors.emitter import LONG, Emitter, Value
from sparsight.runtime.vectors.merging import emitted, merged
from sparsight.runtime.vectors.subset import I32, i32


def _read_ticks(emit: Emitter) -> Value:
    if platform.machine().lower() in ("arm64", "aarch64"):  # its cycle counter is closed to programs
        kind = ir.FunctionType(LONG, [])
        return Value(emit.builder, emit.builder.asm(kind, "mrs $0, cntvct_el0", "=r", [], side_effect=True))
    return emit.call("llvm.readcyclecounter", LONG)


@intrinsic  # type: ignore[untyped-decorator]
def _ticks(_: Any) -> Any:
    return types.int64(), lambda context, builder, signature, arguments: _read_ticks(Emitter(builder)).ir


@emitted(_read_ticks)
def _merged_ticks() -> int:
    return time.perf_counter_ns()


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
        now = i32(_merged_ticks() >> 2)
        spent[2 + part] += i32(now - spent[1])
        spent[1] = now
