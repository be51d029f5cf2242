"""The built-in targets: how to compile for each, and what runs the program. No shell is involved."""

import dataclasses
import functools
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Literal, NamedTuple

from sparsight.export.toolchain import (
    COMPILE_SECONDS,
    HOST_FLAGS,
    INSTALL_ZIG,
    NO_COMPILER,
    Command,
    build_folder,
    host_compiler,
    run_command,
    shared_library,
    zig_compiler,
)
from sparsight.runtime.errors import SparsightError, require

Counter = Literal["ns", "cycles", "instructions"]

RUN_SECONDS = 300
PROGRAM = "program.exe"  # Windows needs the suffix, and the others do not mind it
_SECTIONS = ("-ffunction-sections", "-fdata-sections", "-fno-asynchronous-unwind-tables")


class Recipe(NamedTuple):
    """Each text is a list of words."""

    gcc: str  # empty where Debian's GCC cannot build for it
    packages: str  # Debian's, for that GCC
    zig: str
    hooks: str  # the start-up code, with its flags
    linking: str
    emulator: str
    counter: Counter = "instructions"
    memory: tuple[int, int] | None = None  # where code and RAM start, if there is no operating system


_NO_DEVICES = "-display none -monitor none -nic none"
_EMULATOR_PACKAGES = {"qemu-system-arm": "qemu-system-arm", "qemu-system-riscv32": "qemu-system-misc", "node": "nodejs"}


def _cortex_m(core: str, floats: str, board: str, ram: int) -> Recipe:
    counters = "-DFPGA=0x49302000 -DMEGAHERTZ=20" if board.startswith("mps3") else "-DFPGA=0x40028000 -DMEGAHERTZ=25"
    return Recipe(
        f"arm-none-eabi-gcc -mthumb -mcpu=cortex-{core} {floats} --specs=nano.specs -nostartfiles",
        "gcc-arm-none-eabi libnewlib-arm-none-eabi",
        f"-target thumb-freestanding-eabi{'hf' * bool(floats)} -mcpu=cortex_{core}",
        f"cortex_m.c {counters}",
        "-T bare.ld -Wl,--entry=reset",
        f"qemu-system-arm -M {board} {_NO_DEVICES} -serial none -semihosting-config enable=on,target=native "
        "-icount shift=7,align=off,sleep=off -kernel",
        memory=(0, ram),
    )


def _linux(triple: str, debian_name: str, flags: str | None, zig: str, cpu: str) -> Recipe:
    return Recipe(
        "" if flags is None else f"{triple}-gcc {flags}",
        f"gcc-{triple} libc6-dev-{debian_name}-cross",
        f"-target {triple.replace('gnu', 'musl')} -mcpu={zig}",
        "posix.c -DQEMU_COUNTER",
        "-static",
        f"qemu-{triple.split('-')[0]} -cpu {cpu}",
    )


RECIPES = {
    "cortex-m0": _cortex_m("m0", "", "mps2-an385", 0x21000000),
    "cortex-m3": _cortex_m("m3", "", "mps2-an385", 0x21000000),
    "cortex-m4": _cortex_m("m4", "-mfloat-abi=hard -mfpu=fpv4-sp-d16", "mps2-an386", 0x21000000),
    "cortex-m7": _cortex_m("m7", "-mfloat-abi=hard -mfpu=fpv5-d16", "mps2-an500", 0x60000000),
    "cortex-m55": _cortex_m("m55", "-mfloat-abi=hard", "mps3-an547", 0x60000000),
    "armv7": _linux("arm-linux-gnueabihf", "armhf", "-mcpu=cortex-a7 -mfpu=neon-vfpv4", "cortex_a7", "cortex-a7"),
    "aarch64": _linux("aarch64-linux-gnu", "arm64", "", "baseline", "cortex-a53"),
    "aarch64-dotprod": _linux("aarch64-linux-gnu", "arm64", "-march=armv8.2-a+dotprod", "cortex_a76", "cortex-a76"),
    "riscv32": Recipe(
        "riscv64-unknown-elf-gcc -march=rv32imc -mabi=ilp32 --specs=picolibc.specs -nostartfiles",
        "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
        "-target riscv32-freestanding -mcpu=generic_rv32+m+c",
        "riscv32.c",
        "-T bare.ld -Wl,--entry=reset",
        f"qemu-system-riscv32 -M virt -bios none {_NO_DEVICES} -serial stdio "
        "-icount shift=0,align=off,sleep=off -kernel",
        memory=(0x80000000, 0x80400000),
    ),
    "riscv64": _linux("riscv64-linux-gnu", "riscv64", "", "baseline_rv64", "rv64"),
    "riscv64-vector": _linux(
        "riscv64-linux-gnu", "riscv64", None, "baseline_rv64+v", "rv64,v=true,vlen=128,vext_spec=v1.0"
    ),
    "wasm": Recipe(
        "", "", "-target wasm32-freestanding -msimd128", "wasm.c", "-nostdlib -Wl,--no-entry -s", "node wasm.mjs", "ns"
    ),
}


@functools.cache
def harness_files() -> dict[str, str]:
    folder = resources.files("sparsight.export.targets") / "harness"
    return {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir()}


@functools.cache
def _counting_plugin(qemu: str) -> Path:
    version = run_command([qemu, "--version"], Path(), RUN_SECONDS, qemu)
    major = re.findall(r"version (\d+)", version)[0]
    return shared_library({"counter.c": harness_files()["qemu_counter.c"]}, ["-O2", f"-DQEMU_MAJOR={major}"])


def _stored_bytes(program: Path) -> int:
    """Code, tables and the first values of variables."""
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    if program.read_bytes().startswith(b"\0asm"):
        return program.stat().st_size
    with program.open("rb") as file:
        return sum(
            section["sh_size"]
            for section in ELFFile(file).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
        )


@dataclasses.dataclass(frozen=True)
class Machine:
    """A built-in target, with the compiler that was found for it."""

    compiler: Command  # with the processor's flags
    hooks: Command
    linking: Command
    emulator: Command
    counter: Counter
    memory: tuple[int, int] | None = None

    @property
    def compiler_name(self) -> str:
        return Path(self.compiler[0]).name

    def _compile(self, folder: Path, source: str, *flags: str) -> str:
        output = f"{source}.o"
        command = [*self.compiler, *_SECTIONS, *flags, "-c", source, "-o", output]
        run_command(command, folder, COMPILE_SECONDS, "compiling for the target")
        return output

    def _link(self, folder: Path, *objects: str) -> Path:
        """Apart from compiling, since zig would build its libraries again for each set of flags."""
        hooks = f"{self.hooks[0]}.o"
        if not (folder / hooks).exists():
            self._compile(folder, *self.hooks)
        if self.memory:
            places = "CODE_START = {:#x};\nRAM_START = {:#x};\n".format(*self.memory)
            (folder / "bare.ld").write_text(places + harness_files()["bare.ld"])
        command = [*self.compiler, *objects, hooks, *self.linking, "-o", PROGRAM]
        run_command(command, folder, COMPILE_SECONDS, "linking for the target")
        return folder / PROGRAM

    def _execute(self, folder: Path, program: Path) -> str:
        command = list(self.emulator)
        if "-DQEMU_COUNTER" in self.hooks:
            shutil.copy(_counting_plugin(command[0]), folder / "counter.so")  # QEMU would split a path at its commas
            command += ["-plugin", "./counter.so"]
        output = run_command([*command, str(program)], folder, RUN_SECONDS, "running on the target")
        return re.sub(r"^qemu.*has no peer\n", "", output)  # the board's network card is left unplugged

    def run_c(self, files: Mapping[str, str], flags: Sequence[str] = ()) -> str:
        """Build any `int main(void)` with the two hooks, run it, and return what it prints. It must return 0."""
        with build_folder({**harness_files(), **files}) as folder:
            objects = [self._compile(folder, file, *flags) for file in files if file.endswith(".c")]
            return self._execute(folder, self._link(folder, *objects))

    def run_harness(self, folder: Path) -> str:
        objects = [self._compile(folder, source) for source in ("model.c", "model_self_test.c")]
        harness = self._compile(folder, "harness.c", "-DPAINTED_WORDS=16384")
        return self._execute(folder, self._link(folder, *objects, harness))

    def flash_bytes(self, folder: Path, entries: Sequence[str]) -> Sequence[int | None]:
        """Of each function, with all that it needs. Call it after `run_harness`."""
        if not self.emulator and sys.platform != "linux":
            return [None] * len(entries)

        def size(*flags: str) -> int:
            return _stored_bytes(self._link(folder, self._compile(folder, "sized.c", *flags), "model.c.o"))

        empty = size()
        return [size(f"-DENTRY={entry}") - empty for entry in entries]


def cross_compiler(target: str, with_zig: bool = False) -> Command:
    """The target's GCC if that is installed, or else zig."""
    recipe, zig = RECIPES[target], zig_compiler()
    if recipe.gcc and not with_zig and shutil.which(recipe.gcc.split()[0]):
        return (*recipe.gcc.split(), "-O2")
    if zig is None:
        debian = f"; or on Debian: apt-get install {recipe.packages}" if recipe.gcc else ""
        raise SparsightError(f"target {target} needs a compiler; {INSTALL_ZIG}{debian}")
    return (*zig, *recipe.zig.split(), "-O2")


def find_machine(target: str, with_zig: bool = False) -> Machine:
    if target == "host":
        compiler = zig_compiler() if with_zig else host_compiler()
        if compiler is None:
            raise SparsightError(NO_COMPILER)
        return Machine(
            (*compiler, *HOST_FLAGS), ("posix.c",), ("-Wl,--gc-sections",) * (sys.platform == "linux"), (), "ns"
        )
    recipe = RECIPES[target]
    compiler, emulator = cross_compiler(target, with_zig), tuple(recipe.emulator.split())
    package = _EMULATOR_PACKAGES.get(emulator[0], "qemu-user")
    require(
        package != "qemu-user" or sys.platform == "linux",
        f"target {target} runs in qemu-user, which exists only on Linux; use a board file, or a Linux machine",
    )
    require(shutil.which(emulator[0]), f"target {target} needs {emulator[0]}; on Debian: apt-get install {package}")
    linking = *recipe.linking.split(), "-Wl,--gc-sections"
    return Machine(compiler, tuple(recipe.hooks.split()), linking, emulator, recipe.counter, recipe.memory)
