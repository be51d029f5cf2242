"""The one list of instruction sets. It drives the generated C, the tests of every body and the kernel benchmark.

`simd/NAME.h` has a set's helpers, and then its body for each primitive that it overrides, after a line
`/* == primitive == */`. Helpers that only one body needs follow `/* == for primitive == */`.
"""

import functools
import re
from importlib import resources
from typing import NamedTuple


class InstructionSet(NamedTuple):
    name: str
    parent: str  # whose bodies it inherits
    built_for: str  # true in the preprocessor if the compiler's flags choose it
    target: str  # the built-in target that runs it
    flags: tuple[str, ...] = ()  # that choose it there
    tried_if: str = ""  # true in the preprocessor if it can be chosen when the program runs
    detected: str = ""  # then, true if the CPU has it
    attribute: str = ""  # and what its functions need for that

    @property
    def macro(self) -> str:
        return self.name.upper()


_AVX2 = ("-march=haswell",)

# Each follows its parent, and a later one is preferred.
SETS = (
    InstructionSet("plain", "", "1", "host", ("-DSPARSIGHT_PORTABLE",)),
    InstructionSet(
        "avx2",
        "plain",
        "defined(__AVX2__) && defined(__FMA__)",
        "host",
        _AVX2,
        "ASKS_X86 && COMPILER_FROM(7, 6)",
        "x86_has(X86_AVX2)",
        '"avx2,fma"',
    ),
    InstructionSet(
        "avx_vnni",
        "avx2",
        "USE_AVX2 && defined(__AVXVNNI__)",
        "host",
        (*_AVX2, "-mavxvnni"),
        "TRY_AVX2 && COMPILER_FROM(11, 13)",
        "x86_has(X86_AVX_VNNI)",
        '"avx2,fma,avxvnni"',
    ),
    InstructionSet(
        "avx512_vnni",
        "avx2",
        "USE_AVX2 && defined(__AVX512BW__) && defined(__AVX512VNNI__)",
        "host",
        ("-march=cascadelake",),
        "TRY_AVX2 && COMPILER_FROM(9, 8)",
        "x86_has(X86_AVX512_VNNI)",
        '"avx2,fma,avx512f,avx512bw,avx512vnni"',
    ),
    InstructionSet(
        "avx512_vnni_vbmi",
        "avx512_vnni",
        "USE_AVX512_VNNI && defined(__AVX512VBMI__)",
        "host",
        ("-march=icelake-client",),
        "TRY_AVX512_VNNI",
        "x86_has(X86_VBMI)",
        '"avx2,fma,avx512f,avx512bw,avx512vnni,avx512vbmi"',
    ),
    InstructionSet("dsp", "plain", "defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_NEON)", "cortex-m4"),
    InstructionSet("helium", "dsp", "USE_DSP && defined(__ARM_FEATURE_MVE)", "cortex-m55"),
    InstructionSet("neon", "plain", "defined(__ARM_NEON)", "armv7"),
    InstructionSet("neon64", "neon", "USE_NEON && defined(__aarch64__)", "aarch64"),
    InstructionSet(
        "sdot",
        "neon64",
        "USE_NEON64 && defined(__ARM_FEATURE_DOTPROD)",
        "aarch64-dotprod",
        (),
        "USE_NEON64 && defined(__linux__) && __STDC_HOSTED__ && COMPILER_FROM(10, 16)",
        "has_sdot()",
        "SDOT_TARGET",
    ),
    InstructionSet("rvv", "plain", "defined(__riscv_vector) && __riscv_v_intrinsic >= 12000", "riscv64-vector"),
    InstructionSet("simd128", "plain", "defined(__wasm_simd128__)", "wasm"),
)


class Header(NamedTuple):
    helpers: str
    sections: dict[str, str]  # by the words between their marks


@functools.cache
def header(name: str) -> Header:
    source = (resources.files("sparsight.export.c") / "simd" / f"{name}.h").read_text(encoding="utf-8")
    helpers, *parts = re.split(r"^/\* == ([\w ]+) == \*/\n", source, flags=re.MULTILINE)
    return Header(helpers.rstrip(), {mark: body.rstrip() for mark, body in zip(parts[::2], parts[1::2], strict=True)})
