"""Calling exported C that was built as a shared library."""

import threading
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from sparsight.runtime.errors import require

_SELF_TEST = "int NAME_self_test(void *scratch, size_t bytes);"


class Library:
    """Every entry point ends with its scratch and the size of that. Each thread has its own."""

    def __init__(self, path: Path, name: str, scratch_bytes: int, declarations: str) -> None:
        self.ffi = cffi.FFI()
        self.ffi.cdef(f"{declarations}\n{_SELF_TEST}".replace("NAME", name))
        self._library = self.ffi.dlopen(str(path))
        self._name = name
        self._scratch_bytes = scratch_bytes
        self._local = threading.local()

    def _status(self, function: str, *arguments: Any) -> int:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = self.ffi.from_buffer(np.empty(self._scratch_bytes // 4, np.uint32))
        given = [self.ffi.from_buffer(one) if isinstance(one, np.ndarray) else one for one in arguments]
        return int(getattr(self._library, f"{self._name}_{function}")(*given, self._local.scratch, self._scratch_bytes))

    def call(self, function: str, *arguments: Any) -> int:
        """Arrays are passed as pointers. A status above 0 is an error."""
        status = self._status(function, *arguments)
        require(status <= 0, f"the C library refused its arguments, with status {status}")
        return status

    def self_test_failures(self) -> int:
        return self._status("self_test")
