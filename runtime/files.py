"""Finding and reading files, writing them safely, and the cache folder."""

import atexit
import functools
import os
import re
import secrets
import shutil
import tempfile
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from sparsight.runtime.errors import SparsightError, require

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 512 << 20
Content = TypeVar("Content")


def is_run_file(path: Path) -> bool:
    """Whether the name is one under which a run keeps its work."""
    return re.fullmatch(r"(run|stages)\.zip|checkpoint[\w-]*\.(zip|pt|npz)", path.name.lower()) is not None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside `path`, which takes its place and its permissions only if the block succeeds.

    It asks no questions, so whatever a user has named goes through `check_output` first.
    """
    try:
        target = Path(os.path.realpath(path))  # a link stays a link
        draft = target.with_name(f".{target.stem[:40]}.{secrets.token_hex(4)}.draft{path.suffix}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(0o600 if target.exists() else 0o666)
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SparsightError(f"cannot write {path}: {error.strerror or error}") from error


def write_atomically(path: Path, content: bytes | str) -> None:
    """For Sparsight's own files: checkpoints and caches."""
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def check_output(
    path: Path, content: bytes | str | None = None, *, force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """The one rule for every output: a file that differs is replaced only with `force`, and a run or an input never.

    `inputs` are the files and folders that the command reads. Without `content`, any file that is not empty differs.
    """
    target = Path(os.path.realpath(path))
    require(not is_run_file(target), f"{path} is where a run keeps its work; choose another name")
    try:
        if not path.exists():
            return
        require(path.is_file(), f"{path} is {'a folder' if path.is_dir() else 'not a file'}; choose another name")
        wanted = content.encode() if isinstance(content, str) else content or b""
        size = path.stat().st_size
        if size == 0 or (size == len(wanted) and path.read_bytes() == wanted):
            return
        places = [target, *target.parents, *Path(os.path.normpath(path.absolute())).parents]
        for given in map(Path, inputs):
            read = given.exists() and any(map(given.samefile, places if given.is_dir() else [target]))
            require(not read, f"{path} is part of this command's input; choose another name")
    except OSError as error:
        raise SparsightError(f"cannot write {path}: {error.strerror}") from error
    require(force, f"{path} exists; choose another name, or pass --force")


def write_outputs(
    contents: Mapping[Path, bytes | str], *, force: bool = False, inputs: Collection[PathLike] = ()
) -> None:
    """Nothing is written unless every file may be."""
    for path, content in contents.items():
        check_output(path, content, force=force, inputs=inputs)
    for path, content in contents.items():
        write_atomically(path, content)


def write_output(path: Path, content: bytes | str, *, force: bool = False, inputs: Collection[PathLike] = ()) -> None:
    write_outputs({path: content}, force=force, inputs=inputs)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def files_in(folder: Path) -> list[Path]:
    """The files below a folder, in a fixed order, without hidden ones. Links are followed, unless they lead back up."""

    def loops(path: Path) -> bool:
        return path.is_symlink() and any(above.resolve().is_relative_to(path.resolve()) for above in path.parents)

    found: list[Path] = []
    for top, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not is_hidden(name) and not loops(Path(top, name))]
        found += (Path(top, name) for name in names if not is_hidden(name))
    return sorted(found)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise SparsightError(f"{path} is larger than the limit of {limit >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise SparsightError(f"cannot read {path}: {error.strerror}") from error


@functools.cache
def cache_folder() -> Path:
    """Where compiled kernels and libraries are kept; a private temporary folder if the home is read-only."""
    folder = Path(os.environ.get("SPARSIGHT_CACHE") or platformdirs.user_cache_path("sparsight"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="sparsight-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SparsightError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _odd_character(text: str, message: str) -> str:
    """Editors and web pages put in spaces and quotes that look like the plain ones."""
    place = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1 if place else -1]
    odd = (one for one in line if not one.isascii() and unicodedata.category(one) in ("Zs", "Cf", "Pi", "Pf", "Pd"))
    return next((f"; that line has a {unicodedata.name(one).lower()}, so type it again" for one in odd), "")


def read_toml(path: Path, kind: type[Content]) -> Content:
    text = read_text(path)
    try:
        return msgspec.convert(tomllib.loads(text), kind)
    except tomllib.TOMLDecodeError as error:
        raise SparsightError(f"{path}: {error}{_odd_character(text, str(error))}") from error
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise SparsightError(f"{path}: {str(error).replace('`$.', '`')}") from error
