"""Who breeds: this machine's threads, or a Dask cluster. Costs are always found here, in one place."""

import importlib.util
import math
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec

from sparsight.optimizer.data.splits import Splits
from sparsight.optimizer.search.breeding import make_breeder
from sparsight.optimizer.search.settings import Settings
from sparsight.optimizer.threads import Spread
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.windows.network import Network

Calls = Sequence[tuple[Any, ...]]
Finish = Callable[[Any, Any], Any]  # takes a call's first argument and its result

CONNECT_SECONDS, WORKER_SECONDS, RECOUNT_SECONDS = 10, 60, 2


class Crew(Protocol):
    def map(self, method: str, calls: Calls, finish: Finish) -> Iterator[Any]:
        """Start a breeder's method on each call. The results come in order."""
        ...


class LocalCrew:
    def __init__(self, spread: Spread, settings: Settings, splits: Splits, start: Network | None) -> None:
        self._spread, self._breeder = spread, make_breeder(settings, splits, start)

    def map(self, method: str, calls: Calls, finish: Finish) -> Iterator[Any]:
        return self._spread(lambda call: finish(call[0], getattr(self._breeder, method)(*call)), calls)


def _breed(breeder: Any, method: str, calls: bytes) -> bytes:
    # As bytes, which Dask does not search for keys.
    return pickle.dumps([getattr(breeder, method)(*call) for call in pickle.loads(calls)])


def _remote_breeder(settings: bytes, splits: Splits, start: bytes) -> Any:
    return make_breeder(msgspec.json.decode(settings, type=Settings), splits, pickle.loads(start))


class Cluster:
    """Data goes to the scheduler once, as a task. It can then be made again for any worker that joins or is lost."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._data: dict[str, Any] = {}
        self.threads = sum(client.nthreads().values())

    def data(self, splits: Splits) -> Any:
        if splits.digest not in self._data:
            self._data[splits.digest] = self.client.submit(
                pickle.loads, pickle.dumps(splits), key=f"sparsight-data-{splits.digest}"
            )
        return self._data[splits.digest]


class ClusterCrew:
    """Each worker has a breeder of its own, which draws its tasks to it. A lost one is made again elsewhere."""

    def __init__(self, cluster: Cluster, settings: Settings, splits: Splits, start: Network | None) -> None:
        self._client = cluster.client
        self._recipe = msgspec.json.encode(settings), cluster.data(splits), pickle.dumps(start)
        self._breeders: dict[str, Any] = {}
        self._seats: list[Any] = []  # a breeder for each thread of the cluster
        self._counted = -math.inf
        self._tasks: list[Any] = []

    def _count_workers(self) -> None:
        self._counted, threads = time.monotonic(), self._client.nthreads()
        for worker in threads.keys() - self._breeders.keys():
            self._breeders[worker] = self._client.submit(
                _remote_breeder, *self._recipe, workers=[worker], allow_other_workers=True, pure=False
            )
        self._seats = [self._breeders[worker] for worker, count in threads.items() for _ in range(count)] or self._seats

    def map(self, method: str, calls: Calls, finish: Finish) -> Iterator[Any]:
        """A task for each thread of the cluster, since a task costs about as much as a small individual."""
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self._count_workers()
        require(self._seats, "the cluster has no workers left. The same command resumes")
        client, count = self._client, min(len(self._seats), len(calls))
        # Calls come largest first, so they are dealt back and forth.
        seats = [min(index % (2 * count), (-1 - index) % (2 * count)) for index in range(len(calls))]
        dealt = [
            pickle.dumps([call for call, own in zip(calls, seats, strict=True) if own == seat]) for seat in range(count)
        ]
        # Dask sends a message every 10 ms at most. So the tasks go as one, and only then are the last ones released.
        self._tasks = tasks = client.map(_breed, self._seats[:count], [method] * count, dealt, pure=False)

        def results() -> Iterator[Any]:
            shares = [iter(pickle.loads(share)) for share in client.gather(tasks)]
            for call, seat in zip(calls, seats, strict=True):
                yield finish(call[0], next(shares[seat]))

        return results()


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
