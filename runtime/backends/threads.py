"""The threads that share one frame."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process: a forked child inherits a pool, but no threads

    def run(self, part: Callable[[int], Result]) -> list[Result]:
        """The results of `part(0)` to `part(count - 1)`. The first runs on the caller's thread."""
        if self.count == 1:
            return [part(0)]
        process = os.getpid()
        pool = self._pools.get(process) or self._pools.setdefault(process, ThreadPoolExecutor(self.count - 1))
        others = [pool.submit(part, number) for number in range(1, self.count)]
        return [part(0), *(other.result() for other in others)]
