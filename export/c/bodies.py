"""The SIMD bodies of the row primitives. Their signatures and portable forms come from the Python definitions."""

import functools
import re
from importlib import resources
from typing import TYPE_CHECKING

from sparsight.export.c import text

if TYPE_CHECKING:
    from sparsight.export.c.lowering import Lowered

INSTRUCTION_SETS = ("avx2", "neon", "dsp")


@functools.cache
def simd_bodies(instruction_set: str) -> dict[str, str]:
    """In `simd/<set>.c`, each body follows a line `/* == primitive == */`."""
    source = (resources.files("sparsight.export.c") / "simd" / f"{instruction_set}.c").read_text(encoding="utf-8")
    _, *parts = re.split(r"^/\* == (\w+) == \*/\n", source, flags=re.MULTILINE)
    return {name: body.rstrip() for name, body in zip(parts[::2], parts[1::2], strict=True)}


def with_simd_bodies(function: "Lowered") -> str:
    """The function's C. A body may leave awkward cases to `<name>_portable`."""
    name, portable = function.name, f"{function.name}_portable"
    bodies = {f"USE_{one.upper()}": simd_bodies(one)[name] for one in INSTRUCTION_SETS if name in simd_bodies(one)}
    lines = [text.comment(function.description)] if function.description else []
    if not bodies:
        return "\n".join([*lines, function.definition(name, function.body)])
    shared = any(portable in body for body in bodies.values())
    if shared:
        complete = [f"!{macro}" for macro, body in bodies.items() if portable not in body]
        definition = function.definition(portable, function.body)
        lines += [f"#if {' && '.join(complete)}", definition, "#endif"] if complete else [definition]
    for index, (macro, body) in enumerate(bodies.items()):
        lines += [f"#{'elif' if index else 'if'} {macro}", function.definition(name, body)]
    fallback = f"#define {name} {portable}" if shared else function.definition(name, function.body)
    return "\n".join([*lines, "#else", fallback, "#endif"])
