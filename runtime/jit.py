"""How kernels are compiled: serial, free of the GIL and of reference counts, and cached."""

import functools
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features

from sparsight.runtime.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])


def cpu_has(feature: str) -> bool:
    """Whether numba generates code for a CPU with this LLVM feature, such as `avx2`."""
    features = numba.config.CPU_FEATURES
    return f"+{feature}" in (get_host_cpu_features() if features is None else features).split(",")


@functools.cache
def _source_digest(module_name: str) -> str:
    """Covers a module and all that it imports from this package. Numba's own check sees only one file."""
    source = inspect.getsource(sys.modules[module_name])
    imported = re.findall(r"^from (sparsight\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_source_digest, imported)]).encode()).hexdigest()[:16]


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba sets up its whole compiler before it loads cached code, which is half of a short command's time. Kernels
    that allocate nothing need none of it. `tests/runtime/test_jit.py` pins this."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compile(function: Function, **options: bool) -> Function:
    # Numba reads CACHE_DIR when it wraps a function, so the user's own kernels keep their folder.
    users_folder = numba.config.CACHE_DIR
    checked = "-checked" if numba.config.BOUNDSCHECK else ""  # numba's own key leaves this out
    numba.config.CACHE_DIR = str(cache_folder() / "numba" / f"{_source_digest(function.__module__)}{checked}")
    try:
        wrap = numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)
        compiled = wrap(function)
        compiled._cache = _QuickCache(function)
    finally:
        numba.config.CACHE_DIR = users_folder
    resolve = compiled.get_call_template

    def resolve_widened(arguments: Any, keywords: Any) -> Any:
        """Numba would compile a callee again for each literal and each width of integer that it is passed."""
        return resolve(
            tuple(numba.int64 if isinstance(one, numba.types.Integer) else one for one in arguments), keywords
        )

    compiled.get_call_template = resolve_widened
    return cast(Function, compiled)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Tells the command line's user, once, why a first run waits."""

    told = False

    def on_start(self, _: object) -> None:
        if not self.told:
            self.told = True
            print(
                "Compiling kernels for this CPU. Later runs read them from the cache, if it can be written.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, _: object) -> None:
        pass


if os.environ.get("SPARSIGHT_ANNOUNCE_COMPILING") == "1":
    event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing and checks no bounds: its caller validates."""
    return _compile(function)


def internal(function: Function) -> Function:
    """A kernel that only other kernels call, which compiles sooner."""
    return _compile(function, no_cpython_wrapper=True)


def inlined(function: Function) -> Function:
    """A kernel that is merged into its callers, so that their constants shape its loops. Python cannot call it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def vectorised(body: Callable[..., Any]) -> Callable[[Function], Function]:
    """For a row primitive: numba runs `body`, and the decorated function stays its definition and its portable C."""

    def attach(definition: Function) -> Function:
        compiled: Any = inlined(body)
        compiled.definition = definition
        return cast(Function, compiled)

    return attach


def portable(primitive: Function) -> Function:
    """A vectorised primitive's definition, for the cases that its body leaves."""
    return inlined(cast(Function, primitive.definition))  # type: ignore[attr-defined]


def host_only(function: Function) -> Function:
    """A kernel whose calls are left out of the exported C."""
    function.host_only = True  # type: ignore[attr-defined]
    return function
