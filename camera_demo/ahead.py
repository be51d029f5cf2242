"""Producing items on another thread, a little ahead of their use."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")

POLL_SECONDS = 0.05


@contextmanager
def ahead(items: Iterable[Item], depth: int) -> Iterator[Iterator[Item | None]]:
    """None is given while none is ready, and an error is passed on in its turn."""
    ready: queue.Queue[Any] = queue.Queue(depth)
    abandoned = threading.Event()

    def offer(item: Any) -> None:
        while not abandoned.is_set():
            try:
                ready.put(item, timeout=POLL_SECONDS)
                return
            except queue.Full:
                continue

    def produce() -> None:
        try:
            for item in items:
                offer(item)
                if abandoned.is_set():
                    break
            offer(StopIteration())
        except Exception as error:
            offer(error)

    def consume() -> Iterator[Item | None]:
        while not abandoned.is_set():
            try:
                item = ready.get(timeout=POLL_SECONDS)
            except queue.Empty:
                item = None
            if isinstance(item, StopIteration):
                return
            if isinstance(item, Exception):
                raise item
            yield item

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        abandoned.set()
        thread.join()
