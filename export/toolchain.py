"""The workstation's C compiler, and running outside commands with a time limit."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import cache_folder, write_atomically

NO_COMPILER = "no C compiler was found; install one (on Debian: apt-get install gcc), or name it in CC"
HOST_FLAGS = "-O2 " + ("-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native")
COMPILE_SECONDS = 300


def host_compiler() -> str | None:
    """The command in CC, or else the first compiler on the path."""
    candidates = [os.environ["CC"]] if os.environ.get("CC", "").strip() else ["cc", "gcc", "clang"]
    return next((command for command in candidates if shutil.which(shlex.split(command)[0])), None)


@functools.cache
def machine() -> str:
    """A digest of this CPU's model and features, which decide what native code runs and how fast."""
    from llvmlite import binding

    info = Path("/proc/cpuinfo")
    model = re.findall(r"^model name.*", info.read_text(), re.MULTILINE)[:1] if info.exists() else platform.processor()
    return hashlib.sha256(f"{model} {binding.get_host_cpu_features().flatten()}".encode()).hexdigest()[:12]


def run_shell(command: str, folder: Path, seconds: float, what: str, **variables: str) -> str:
    """Run a command and return its output. When time is up, it is killed with all that it started."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            process.wait(seconds)
        except subprocess.TimeoutExpired:
            raise SparsightError(f"{what} did not finish within {seconds:g} s") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(0)
        output = log.read(16 << 20).decode(errors="replace")
    require(process.returncode == 0, f"{what} failed with status {process.returncode}: {output.strip()[-1500:]}")
    return output


@contextlib.contextmanager
def build_folder(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sparsight-") as name:
        for file, content in files.items():
            Path(name, file).write_text(content, encoding="utf-8")
        yield Path(name)


def shared_library(files: dict[str, str]) -> Path:
    """Compile for this machine. The library is cached under a digest of all that went into it."""
    compiler = host_compiler()
    require(compiler, NO_COMPILER)
    sources = " ".join(file for file in files if file.endswith(".c"))
    command = f"{compiler} {HOST_FLAGS} -shared -fPIC -fno-semantic-interposition {sources} -o library.so"
    digest = hashlib.sha256(repr((files, command, machine())).encode()).hexdigest()[:24]
    path = cache_folder() / "libraries" / f"{digest}.so"
    if not path.exists():
        with build_folder(files) as folder:
            run_shell(command, folder, COMPILE_SECONDS, "compiling the C")
            write_atomically(path, (folder / "library.so").read_bytes())
    return path
