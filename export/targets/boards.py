"""Targets. The built-in ones and a user's own board are the same thing: commands that build and run the harness."""

import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from sparsight.export.toolchain import HOST_FLAGS, NO_COMPILER, host_compiler
from sparsight.runtime.errors import require
from sparsight.runtime.files import read_toml

Counter = Literal["ns", "cycles", "instructions"]


class Board(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Shell commands, run in a folder that holds the model's C and the harness."""

    compile: str
    run: str
    counter: Counter = "ns"
    size: str | None = None  # prints what binutils' `size` does, for a program whose entry is $ENTRY
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 60
    needs: dict[str, str] = {}  # programs, and the packages that provide them
    folder: str = "."  # $BOARD in the commands


def _gcc_board(
    compiler: str, link: str, run: str, size: str, size_link: str, counter: Counter, needs: dict[str, str]
) -> Board:
    sections = "-ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables"
    return Board(
        compile=f"{compiler} {sections} -c model.c && {compiler} model.o model_self_test.c harness.c {link} -o program",
        run=run,
        size=f"{compiler} model.o {size_link} -Wl,--gc-sections,--build-id=none,-e,$ENTRY -o sized && {size} sized",
        counter=counter,
        needs=needs,
    )


_LINUX_SIZE_LINK = "-static -nostdlib -Wl,--unresolved-symbols=ignore-all"


def _cortex_m(flags: str, machine: str) -> Board:
    emulator = (
        f"qemu-system-arm -M {machine} -display none -monitor none -serial none -nic none "
        "-semihosting-config enable=on,target=native -icount shift=7,align=off,sleep=off -kernel program"
    )
    needs = {"arm-none-eabi-gcc": "gcc-arm-none-eabi libnewlib-arm-none-eabi", "qemu-system-arm": "qemu-system-arm"}
    compiler = f"arm-none-eabi-gcc -O2 -mthumb {flags} --specs=nano.specs -nostartfiles"
    return _gcc_board(compiler, "mps2.c -T mps2.ld", emulator, "arm-none-eabi-size", "", "instructions", needs)


def _linux(processor: str, debian_name: str) -> Board:
    tools = f"{processor}-linux-gnu"
    major = f"$(qemu-{processor} --version | sed -n '1s/.*version \\([0-9]*\\).*/\\1/p')"
    emulator = f"cc -O2 -shared -fPIC -DQEMU_MAJOR={major} qemu_counter.c -o counter.so"
    emulator += f" && qemu-{processor} -plugin ./counter.so program"
    needs = {
        f"{tools}-gcc": f"gcc-{tools} libc6-dev-{debian_name}-cross",
        f"qemu-{processor}": "qemu-user",
        "cc": "gcc",
    }
    link = "-DQEMU_COUNTER posix.c -static"
    return _gcc_board(f"{tools}-gcc -O2", link, emulator, f"{tools}-size", _LINUX_SIZE_LINK, "instructions", needs)


def _host() -> Board:
    compiler = host_compiler()
    require(compiler, NO_COMPILER)
    board = _gcc_board(f"{compiler} {HOST_FLAGS}", "posix.c", "./program", "size", _LINUX_SIZE_LINK, "ns", {})
    return board if sys.platform == "linux" else msgspec.structs.replace(board, size=None)


EMULATED = {
    "cortex-m0": _cortex_m("-mcpu=cortex-m0", "mps2-an385"),
    "cortex-m3": _cortex_m("-mcpu=cortex-m3", "mps2-an385"),
    "cortex-m4": _cortex_m("-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", "mps2-an386"),
    "cortex-m7": _cortex_m("-mcpu=cortex-m7 -mfloat-abi=hard -mfpu=fpv5-d16", "mps2-an500"),
    "aarch64": _linux("aarch64", "arm64"),
    "riscv64": _linux("riscv64", "riscv64"),
}
BUILT_IN = ("host", *EMULATED)


def find_board(target: str) -> Board:
    """A built-in target's name, or the path of a board file."""
    if target == "host":
        return _host()
    board = EMULATED.get("riscv64" if target in ("riscv", "risc-v") else target) or _read_board(target)
    missing = {program: package for program, package in board.needs.items() if not shutil.which(program)}
    require(
        not missing,
        f"target {target} needs {' and '.join(missing)}; on Debian: apt-get install {' '.join(missing.values())}",
    )
    return board


def _read_board(target: str) -> Board:
    path = Path(target)
    require(
        path.suffix.lower() == ".toml",
        f"unknown target {target!r}; give a .toml board file, or one of {', '.join(BUILT_IN)}",
    )
    board = read_toml(path, Board)
    return msgspec.structs.replace(board, folder=str((path.parent / board.folder).resolve()))
