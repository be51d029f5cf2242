"""Counters that threads share, for merged kernels. Exported C has none of this."""

from llvmlite import ir

from sparsight.runtime.jit import cpu_has
from sparsight.runtime.vectors.emitter import LONG, WORD, Emitter, Value
from sparsight.runtime.vectors.merging import emitted
from sparsight.runtime.vectors.subset import I32


def _count_up(emit: Emitter, counter: Value) -> Value:
    return counter.new(emit.builder.atomic_rmw("add", counter.ir, WORD(1), "acq_rel")).to(LONG)


@emitted(_count_up)
def count_up(counter: I32) -> int:
    """Returns what it was. Whoever sees the new count also sees all that this thread wrote before."""
    counter[0] += 1
    return int(counter[0]) - 1


def _wait_for(emit: Emitter, counter: Value, count: Value) -> None:
    builder = emit.builder
    spin, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(spin)
    builder.position_at_end(spin)
    if cpu_has("sse2"):
        emit.call("llvm.x86.sse2.pause", ir.VoidType())
    now = counter.new(builder.load_atomic(counter.ir, "acquire", 4))
    builder.cbranch(now.to(LONG).compared("<", count).ir, spin, after)
    builder.position_at_end(after)


@emitted(_wait_for)
def wait_for(counter: I32, count: int) -> None:
    """It spins, since a step takes microseconds."""
    while counter[0] < count:
        pass
