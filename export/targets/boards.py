"""Finding a target: a built-in one by its name, or a user's own board, which is a file of shell commands."""

import re
import shutil
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from sparsight.export.targets.machines import RECIPES, Counter, Machine, find_machine
from sparsight.export.toolchain import COMPILE_SECONDS, run_command
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import read_toml

EMULATED = tuple(name for name, recipe in RECIPES.items() if recipe.counter == "instructions")
BUILT_IN = ("host", *RECIPES)


class BoardFile(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Shell commands, run in a folder that holds the model's C and the harness."""

    compile: Annotated[str, msgspec.Meta(min_length=1)]
    run: Annotated[str, msgspec.Meta(min_length=1)]
    counter: Counter = "ns"
    size: str | None = None  # prints what binutils' `size` does, for a program whose entry is $ENTRY
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 60
    needs: dict[str, str] = {}  # programs, and the packages that provide them
    folder: str = "."  # $BOARD in the commands

    @property
    def compiler_name(self) -> None:
        return None

    def run_harness(self, folder: Path) -> str:
        run_command(self.compile, folder, COMPILE_SECONDS, "compiling for the target", BOARD=self.folder)
        return run_command(self.run, folder, self.timeout, "running on the target", BOARD=self.folder)

    def flash_bytes(self, folder: Path, entries: Sequence[str]) -> Sequence[int | None]:
        return [self._flash(self.size, folder, entry) if self.size else None for entry in entries]

    def _flash(self, command: str, folder: Path, entry: str) -> int:
        output = run_command(command, folder, COMPILE_SECONDS, "the size command", BOARD=self.folder, ENTRY=entry)
        sizes = re.search(r"^\s*(\d+)\s+(\d+)\s+\d+\s", output, re.MULTILINE)
        if sizes is None:
            raise SparsightError(f"the size command printed no text, data and bss sizes: {output.strip()[-300:]}")
        return int(sizes[1]) + int(sizes[2])


Board = Machine | BoardFile


def find_board(target: str) -> Board:
    """A built-in target's name, or the path of a board file."""
    name = "riscv64" if target in ("riscv", "risc-v") else target
    return find_machine(name) if name in BUILT_IN else _read_board(target)


def _refuse_typography(path: Path, key: str, command: str) -> None:
    """A shell takes typographic quotes, dashes and spaces as letters, and would misread the command."""
    for letter in command:
        if not letter.isascii() and unicodedata.category(letter) in ("Zs", "Zl", "Zp", "Cf", "Pi", "Pf", "Pd"):
            raise SparsightError(
                f"{path}: `{key}` has a {unicodedata.name(letter, 'hidden character').lower()} "
                f"(U+{ord(letter):04X}), which a shell does not understand; type it again with plain characters"
            )


def _read_board(target: str) -> BoardFile:
    path = Path(target)
    require(
        path.suffix.lower() == ".toml",
        f"unknown target {target!r}; give a .toml board file, or one of {', '.join(BUILT_IN)}",
    )
    board = read_toml(path, BoardFile)
    for key in "compile", "run", "size":
        _refuse_typography(path, key, getattr(board, key) or "")
    missing = {program: package for program, package in board.needs.items() if not shutil.which(program)}
    require(not missing, f"{path} needs {' and '.join(missing)}, from {' '.join(missing.values())}")
    return msgspec.structs.replace(board, folder=str((path.parent / board.folder).resolve()))
