"""Spreading work over the cores. Kernels release the GIL, so threads share one copy of the data."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sparsight.runtime.backends.threads import usable_cores
from sparsight.runtime.errors import require

Spread = Callable[..., Iterator[Any]]  # as the built-in `map`


@contextmanager
def spreading(jobs: int | None) -> Iterator[Spread]:
    """A `map` over `jobs` threads, or over all cores. One job runs in the caller's thread."""
    jobs = usable_cores() if jobs is None else jobs
    require(jobs >= 1, f"jobs must be at least 1, but is {jobs}")
    if jobs == 1:
        yield map
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
