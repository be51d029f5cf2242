"""The container of models and runs: a zip of a JSON header and plain arrays. Nothing in it is code."""

import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, read_bytes
from sparsight.runtime.models import migration

FORMAT_VERSION = 3

Header = TypeVar("Header")
Part = Mapping[str, NDArray[Any]]  # arrays that belong together, such as one network's or one layer's
_Type = Literal["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16", "float32", "float64", "bool"]
_Shapes = dict[str, list[Annotated[int, msgspec.Meta(ge=0, le=MAX_FILE_BYTES)]]]


class _Envelope(msgspec.Struct, omit_defaults=True):
    format: str
    version: int
    types: dict[str, _Type] = {}  # of each entry, which holds that array of every part in turn
    parts: list[_Shapes] = []
    packed: bool = False  # entries are stored by `_packed`
    content: msgspec.Raw = msgspec.Raw(b"null")
    shapes: list[list[int]] = []  # see `migration.network_layout`


def _packed(array: NDArray[Any]) -> bytes:
    """Indices as differences, and then byte by byte, so that deflate finds their pattern."""
    numbers = np.diff(array, prepend=np.int32(0)) if array.dtype == np.int32 else array
    return numbers.view(np.uint8).reshape(-1, array.itemsize).T.tobytes()


def _unpacked(content: bytes, dtype: str) -> NDArray[Any]:
    numbers = np.frombuffer(content, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.copy().view(dtype).ravel()
    return np.cumsum(numbers, dtype=np.int32) if dtype == "int32" else numbers


def digest(parts: Sequence[Part]) -> str:
    """Of the arrays alone."""
    running = hashlib.sha256()
    for part in parts:
        for name in sorted(part):
            running.update(f"{name} {part[name].dtype} {part[name].shape}".encode() + part[name].tobytes())
    return running.hexdigest()[:16]


def pack(kind: str, header: object, parts: Sequence[Part], *, compress: bool = False) -> bytes:
    """The same content always gives the same bytes. Checkpoints skip compression, which would slow a search."""
    columns: dict[str, list[NDArray[Any]]] = {}

    def entered(name: str, array: NDArray[Any]) -> str:
        """Its entry's name. An entry has one type."""
        if name in columns and columns[name][0].dtype != array.dtype:
            name = f"{name}:{array.dtype}"
        columns.setdefault(name, []).append(array)
        return name

    shapes = [{entered(name, array): list(array.shape) for name, array in part.items()} for part in parts]
    entries = {name: np.concatenate(column, axis=None) for name, column in columns.items()}
    envelope = _Envelope(
        format=f"sparsight {kind}",
        version=FORMAT_VERSION,
        types={name: entry.dtype.name for name, entry in entries.items()},  # type: ignore[misc]
        parts=shapes,
        packed=compress,
        content=msgspec.Raw(msgspec.json.encode(header)),
    )
    buffer = io.BytesIO()
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), msgspec.json.encode(envelope), method)
        for name, entry in entries.items():
            archive.writestr(zipfile.ZipInfo(name), _packed(entry) if compress else entry.tobytes(), method)
    return buffer.getvalue()


@contextmanager
def checking(path: Path, noun: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one message."""
    try:
        yield
    except (
        SparsightError,
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        EOFError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise SparsightError(f"{path} is damaged or is not a Sparsight {noun}: {error}") from error


def _parts(
    archive: zipfile.ZipFile, types: Mapping[str, str], shapes: list[_Shapes], packed: bool
) -> list[dict[str, NDArray[Any]]]:
    entries = {name: (_unpacked if packed else np.frombuffer)(archive.read(name), types[name]) for name in types}
    parts: list[dict[str, NDArray[Any]]] = [{} for _ in shapes]
    for part, listed in zip(parts, shapes, strict=True):
        for name, shape in listed.items():
            size = math.prod(shape)
            require(0 <= size <= len(entries[name]), f"its {name} are too short")
            part[name.partition(":")[0]] = entries[name][:size].reshape(shape)
            entries[name] = entries[name][size:]
    require(not any(map(len, entries.values())), "its arrays are too long")
    return parts


def read(path: Path, noun: str, header: type[Header], kinds: Sequence[str] = ()) -> tuple[Header, Sequence[Part]]:
    """`noun` is what messages call the file. It must be of that kind, or else of one of `kinds`."""
    content = read_bytes(path, MAX_FILE_BYTES)
    with checking(path, noun):
        archive = zipfile.ZipFile(io.BytesIO(content))
        require(sum(entry.file_size for entry in archive.infolist()) <= MAX_FILE_BYTES, "it unpacks past the limit")
        require(all(entry.compress_type in (0, 8) for entry in archive.infolist()), "its compression is unknown")
        envelope = msgspec.json.decode(archive.read("header.json"), type=_Envelope)
    kind = envelope.format.removeprefix("sparsight ")
    require(
        envelope.version <= FORMAT_VERSION,
        f"{path} has format version {envelope.version}, and this Sparsight reads up to {FORMAT_VERSION}; upgrade it",
    )
    require(kind in (noun, *kinds), f"{path} is a {envelope.format}, where a {noun} is needed")
    with checking(path, noun):
        if envelope.version == FORMAT_VERSION:
            parts = _parts(archive, envelope.types, envelope.parts, envelope.packed)
            return msgspec.json.decode(envelope.content, type=header), parts
        parts = _parts(archive, *migration.network_layout(envelope.shapes), envelope.packed)
        migration.add_network_sizes(parts, envelope.shapes)
        try:
            old = msgspec.json.decode(envelope.content)
            new = migration.upgraded(kind, envelope.version, old, len(parts), lambda index: digest([parts[index]]))
        except (TypeError, AttributeError) as error:
            raise SparsightError("its header has the wrong structure") from error
        return msgspec.json.decode(msgspec.json.encode(new), type=header), parts
