"""Finding and reading files, atomic writes, and the cache folder."""

import atexit
import functools
import os
import secrets
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from sparsight.runtime.errors import SparsightError

PathLike = str | os.PathLike[str]
MAX_FILE_BYTES = 512 << 20
Content = TypeVar("Content")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path beside `path`, which replaces it only if the block succeeds."""
    draft = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.draft{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SparsightError(f"cannot write {path}: {error.strerror or error}") from error


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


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


def read_toml(path: Path, kind: type[Content]) -> Content:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise SparsightError(f"{path}: {str(error).replace('`$.', '`')}") from error


def holds_other(path: Path, content: bytes | None = None) -> bool:
    """Whether writing `content` there would lose something. An empty file holds nothing."""
    return path.is_dir() or (
        path.exists() and path.stat().st_size > 0 and (content is None or path.read_bytes() != content)
    )
