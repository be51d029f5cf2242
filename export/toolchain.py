"""The workstation's C compiler, and running outside commands with a time limit."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import cache_folder, write_atomically

Command = tuple[str, ...]

INSTALL_ZIG = 'in the folder of Sparsight, run: pip install ".[cc]"'
NO_COMPILER = f"no C compiler was found; name yours in CC or, {INSTALL_ZIG}"
HOST_FLAGS = ("-O2", "-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native")
COMPILE_SECONDS = 600  # zig builds a target's own libraries at its first use
WINDOWS = sys.platform == "win32"


def zig_compiler() -> Command | None:
    """The compiler of the `cc` extra. It adds debugging information unless told not to."""
    package = importlib.util.find_spec("ziglang")
    return (str(Path(package.origin).with_name("zig")), "cc", "-g0") if package and package.origin else None


def split_command(text: str, windows: bool = WINDOWS) -> Command:
    """A command's words. On Windows a backslash is part of a path, and only double quotes join words."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if windows:
        words.escape, words.quotes = "", '"'
    try:
        return tuple(words)
    except ValueError as error:
        raise SparsightError(f"cannot read the command {text!r}: {str(error).lower()}") from error


def host_compiler() -> Command | None:
    """The command in CC; or else the system's compiler or zig."""
    if named := os.environ.get("CC", "").strip():
        command = (named,) if shutil.which(named) else split_command(named)
        return command if shutil.which(command[0]) else None
    system = next(((name,) for name in ("cc", "gcc", "clang") if shutil.which(name)), None)
    # macOS has a `cc` that only offers to install one, and Windows' clang needs Visual Studio's libraries.
    return (system or zig_compiler()) if sys.platform == "linux" else (zig_compiler() or system)


@functools.cache
def machine() -> str:
    """A digest of this CPU's model and features, which decide what native code runs and how fast."""
    from llvmlite import binding

    info = Path("/proc/cpuinfo")
    model = re.findall(r"^model name.*", info.read_text(), re.MULTILINE)[:1] if info.exists() else platform.processor()
    return hashlib.sha256(f"{model} {binding.get_host_cpu_features().flatten()}".encode()).hexdigest()[:12]


def _kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_command(command: str | Sequence[str], folder: Path, seconds: float, what: str, **variables: str) -> str:
    """Run a list of words, or a line of the system's shell, and return its output.

    When time is up, it is killed with all that it started.
    """
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                command,
                shell=isinstance(command, str),
                cwd=folder,
                env={**os.environ, **variables},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=not WINDOWS,
            )
        except (OSError, ValueError) as error:
            raise SparsightError(f"{what} could not start: {error}") from error
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise SparsightError(f"{what} did not finish within {seconds:g} s") from None
        finally:
            if process.returncode is None:
                _kill_with_children(process)
        log.seek(0)
        output = log.read(16 << 20).decode(errors="replace")
    require(process.returncode == 0, f"{what} failed with status {process.returncode}: {output.strip()[-1500:]}")
    return output


@contextlib.contextmanager
def build_folder(files: Mapping[str, str]) -> Iterator[Path]:
    # Windows cannot delete a program that a virus scanner still has open.
    with tempfile.TemporaryDirectory(prefix="sparsight-", ignore_cleanup_errors=True) as name:
        for file, content in files.items():
            Path(name, file).write_bytes(content.encode())
        yield Path(name)


def library_recipe(system: str = sys.platform) -> tuple[Command, str]:
    """The flags and the suffix of a shared library."""
    others = {"win32": (("-shared",), ".dll"), "darwin": (("-shared", "-fPIC"), ".dylib")}
    return others.get(system, (("-shared", "-fPIC", "-fno-semantic-interposition"), ".so"))


def shared_library(files: Mapping[str, str], flags: Sequence[str] = HOST_FLAGS) -> Path:
    """Compile for this machine. The library is cached under a digest of all that went into it."""
    compiler = host_compiler()
    if compiler is None:
        raise SparsightError(NO_COMPILER)
    linking, suffix = library_recipe()
    command = [*compiler, *flags, *linking, *(file for file in files if file.endswith(".c")), "-o", f"library{suffix}"]
    digest = hashlib.sha256(repr((files, command, machine())).encode()).hexdigest()[:24]
    path = cache_folder() / "libraries" / f"{digest}{suffix}"
    if not path.exists():
        with build_folder(files) as folder:
            run_command(command, folder, COMPILE_SECONDS, "compiling the C")
            write_atomically(path, (folder / command[-1]).read_bytes())
    return path
