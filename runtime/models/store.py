"""The container of models and runs: a zip of a JSON header and plain arrays. Nothing in it is code."""

import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.files import MAX_FILE_BYTES, read_bytes
from sparsight.runtime.windows.network import ARRAY_TYPES, Network

FORMAT_VERSION = 2

Header = TypeVar("Header")


class _Envelope(msgspec.Struct):
    format: str
    version: int
    shapes: list[list[int]] = []  # for each network: inputs, outputs, then the length of each array
    packed: bool = False  # arrays are stored by `_packed`
    content: msgspec.Raw = msgspec.Raw(b"null")


def _packed(array: NDArray[Any]) -> bytes:
    """Indices as differences, and then byte by byte, so that deflate finds their pattern."""
    numbers = np.diff(array, prepend=np.int32(0)) if array.dtype == np.int32 else array
    return numbers.view(np.uint8).reshape(-1, array.itemsize).T.tobytes()


def _unpacked(content: bytes, dtype: Any) -> NDArray[Any]:
    numbers = np.frombuffer(content, np.uint8).reshape(np.dtype(dtype).itemsize, -1).T.copy().view(dtype).ravel()
    return np.cumsum(numbers, dtype=np.int32) if dtype == np.int32 else numbers


def encode(kind: str, header: object, networks: Sequence[Network], *, compress: bool = False) -> bytes:
    """The same content always gives the same bytes. Checkpoints skip compression, which would slow a search."""
    shapes = [[net.inputs, net.outputs, *(len(getattr(net, name)) for name in ARRAY_TYPES)] for net in networks]
    envelope = _Envelope(
        f"sparsight {kind}", FORMAT_VERSION, shapes, compress, msgspec.Raw(msgspec.json.encode(header))
    )
    buffer, method = io.BytesIO(), zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("header.json"), msgspec.json.encode(envelope), method)
        for name in ARRAY_TYPES:
            joined = np.concatenate([getattr(net, name) for net in networks])
            archive.writestr(zipfile.ZipInfo(name), _packed(joined) if compress else joined.tobytes(), method)
    return buffer.getvalue()


@contextmanager
def checking(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one message."""
    try:
        yield
    except (
        SparsightError,
        zipfile.BadZipFile,
        zlib.error,
        KeyError,
        ValueError,
        EOFError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise SparsightError(f"{path} is damaged or is not a Sparsight {kind}: {error}") from error


def decode(path: Path, kind: str, header_types: dict[str, type[Header]]) -> tuple[Header, list[Network]]:
    """`kind` is what messages call the file; `header_types` has each format that it may be in."""
    content = read_bytes(path, MAX_FILE_BYTES)
    with checking(path, kind):
        archive = zipfile.ZipFile(io.BytesIO(content))
        require(sum(entry.file_size for entry in archive.infolist()) <= MAX_FILE_BYTES, "it unpacks past the limit")
        require(all(entry.compress_type in (0, 8) for entry in archive.infolist()), "its compression is unknown")
        envelope = msgspec.json.decode(archive.read("header.json"), type=_Envelope)
    header_type = header_types.get(envelope.format.removeprefix("sparsight "))
    if header_type is None:
        raise SparsightError(f"{path} is a {envelope.format}, where a {kind} is needed")
    require(
        envelope.version <= FORMAT_VERSION,
        f"{path} has format version {envelope.version}, and this Sparsight reads up to {FORMAT_VERSION}; upgrade it",
    )
    with checking(path, kind):
        require(all(len(shape) == 2 + len(ARRAY_TYPES) for shape in envelope.shapes), "a network's shape is incomplete")
        pieces: list[list[NDArray[Any]]] = []
        for column, (name, dtype) in enumerate(ARRAY_TYPES.items(), start=2):
            joined = (_unpacked if envelope.packed else np.frombuffer)(archive.read(name), dtype)
            bounds = [0, *itertools.accumulate(shape[column] for shape in envelope.shapes)]
            require(bounds[-1] == len(joined), f"its {name} have the wrong length")
            pieces.append([joined[start:end] for start, end in itertools.pairwise(bounds)])
        networks = [
            Network(shape[0], shape[1], *arrays) for shape, *arrays in zip(envelope.shapes, *pieces, strict=True)
        ]
        return msgspec.json.decode(envelope.content, type=header_type), networks
