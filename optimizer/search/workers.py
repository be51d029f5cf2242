"""Who trains the offspring: this machine's threads, or a Dask cluster."""

import importlib.util
import math
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from sparsight.optimizer.threads import Spread
from sparsight.runtime.errors import SparsightError, require

Calls = Sequence[tuple[Any, ...]]
Finish = Callable[[Any, Any], Any]  # takes a call's first argument and its result

CONNECT_SECONDS, WORKER_SECONDS, RECOUNT_SECONDS = 10, 60, 2


class Data(Protocol):
    """What offspring learn from. It goes to a cluster once for each digest."""

    @property
    def digest(self) -> str: ...


def _unchanged(_: Any, result: Any) -> Any:
    return result


class Workers(Protocol):
    def map(self, method: str, calls: Calls, finish: Finish = _unchanged) -> Iterator[Any]:
        """Start the breeder's method on each call, the longest of which should come first. Results come in order.

        `finish` runs on this machine, so that costs are all found in one place.
        """
        ...


class _LocalWorkers:
    def __init__(self, spread: Spread, breeder: Any) -> None:
        self._spread = spread
        self._breeder = breeder

    def map(self, method: str, calls: Calls, finish: Finish = _unchanged) -> Iterator[Any]:
        return self._spread(lambda call: finish(call[0], getattr(self._breeder, method)(*call)), calls)


# Arguments and results travel as bytes, which Dask does not search for keys.
def _breed(breeder: Any, method: str, calls: bytes) -> bytes:
    return pickle.dumps([getattr(breeder, method)(*call) for call in pickle.loads(calls)])


def _remote_breeder(data: Data, recipe: bytes) -> Any:
    make_breeder, arguments = pickle.loads(recipe)
    return make_breeder(data, *arguments)


class Cluster:
    """Data goes to the scheduler once, as a task. It can then be made again for any worker that joins or is lost."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent: dict[str, Any] = {}
        self.threads = sum(client.nthreads().values())

    def send(self, data: Data) -> Any:
        if data.digest not in self._sent:
            key = f"sparsight-data-{data.digest}"
            self._sent[data.digest] = self.client.submit(pickle.loads, pickle.dumps(data), key=key)
        return self._sent[data.digest]


class _ClusterWorkers:
    """Each worker has a breeder of its own, which draws its tasks to it. A lost one is made again elsewhere."""

    def __init__(self, cluster: Cluster, data: Data, recipe: bytes) -> None:
        self._client = cluster.client
        self._recipe = cluster.send(data), recipe
        self._breeders: dict[str, Any] = {}
        self._slots: list[Any] = []  # a breeder for each thread of the cluster
        self._counted = -math.inf
        self._tasks: list[Any] = []

    def _count_workers(self) -> None:
        self._counted = time.monotonic()
        threads = self._client.nthreads()
        for worker in threads.keys() - self._breeders.keys():
            self._breeders[worker] = self._client.submit(
                _remote_breeder, *self._recipe, workers=[worker], allow_other_workers=True, pure=False
            )
        self._slots = [self._breeders[worker] for worker, count in threads.items() for _ in range(count)] or self._slots

    def map(self, method: str, calls: Calls, finish: Finish = _unchanged) -> Iterator[Any]:
        """A task for each thread of the cluster, since a task costs about as much as a small individual."""
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._count_workers()
        require(self._slots, "the cluster has no workers left. The same command resumes")
        count = min(len(self._slots), len(calls))
        # Calls come largest first, so they are dealt back and forth.
        slots = [min(index % (2 * count), (-1 - index) % (2 * count)) for index in range(len(calls))]
        dealt = [
            pickle.dumps([call for call, own in zip(calls, slots, strict=True) if own == slot]) for slot in range(count)
        ]
        # Dask sends a message every 10 ms at most. So the tasks go as one, and only then are the last ones released.
        self._tasks = tasks = self._client.map(_breed, self._slots[:count], [method] * count, dealt, pure=False)

        def results() -> Iterator[Any]:
            shares = [iter(pickle.loads(share)) for share in self._client.gather(tasks)]
            for call, slot in zip(calls, slots, strict=True):
                yield finish(call[0], next(shares[slot]))

        return results()


def make_workers(
    cluster: Cluster | None, spread: Spread, make_breeder: Callable[..., Any], data: Data, *arguments: Any
) -> Workers:
    """`make_breeder(data, *arguments)` runs once here, or once on each worker of the cluster."""
    if cluster is None:
        return _LocalWorkers(spread, make_breeder(data, *arguments))
    return _ClusterWorkers(cluster, data, pickle.dumps((make_breeder, arguments)))


@contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError as error:
        raise SparsightError('a scheduler needs Dask; install the extra with: pip install ".[cluster]"') from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=True)
    except (OSError, ValueError) as error:
        raise SparsightError(f"cannot reach a Dask scheduler at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError as error:
            raise SparsightError(f"the scheduler at {address} has no workers") from error
        installed = client.run(lambda: importlib.util.find_spec("sparsight") is not None)
        require(all(installed.values()), "a worker does not have sparsight installed")
        try:
            yield Cluster(client)
        except (
            distributed.KilledWorker,
            distributed.client.FutureCancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise SparsightError(f"the cluster at {address} failed: {error}. The same command resumes") from error
