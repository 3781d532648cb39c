"""Sending work to a Dask cluster. Dask is imported only when it is used."""

import itertools
import os
import pickle
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from kernlet.support.errors import ClusterError
from kernlet.support.locks import Lock
from kernlet.support.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")
Sealed: TypeAlias = tuple[str, bytes]  # the version that pickled an object, and the result

WORKER_THREADS = 1  # Dask already runs a task on each of a worker's cores
AHEAD = 4  # items under way for each of those cores, so that none waits for the client
RECOUNT = 16  # items between counts of the cores, as workers come and go


class Payload:
    """Carries an object past Dask, which looks into and copies what it can.

    It stays bytes on the scheduler. A worker unpickles it once, so its tasks share one compiled model.
    """

    def __init__(self, content: Any, key: str = "", sealed: Sealed | None = None) -> None:
        self.key = key or f"kernlet-{os.urandom(16).hex()}"
        self._content, self._sealed, self._lock = content, sealed, Lock()
        self._future: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, (self.key, self._seal())

    def _seal(self) -> Sealed:
        return self._sealed or (__version__, pickle.dumps(self._content, pickle.HIGHEST_PROTOCOL))

    def __dask_tokenize__(self) -> str:
        return self.key

    def sealed(self) -> "Payload":
        """Pickled now, so that an error is not buried in one of Dask's."""
        return Payload(None, self.key, self._seal())

    def open(self) -> Any:
        """The bytes are kept, so that passing them to another worker holds up no task."""
        with self._lock:
            if self._content is None and self._sealed is not None:
                version, pickled = self._sealed
                if version != __version__:
                    raise ClusterError(
                        f"a worker has Kernlet {__version__}. Install {version} on all of them."
                    )
                self._content = pickle.loads(pickled)
            return self._content

    def on_cluster(self, client: Any) -> Any:
        """A future of it. Unlike what is scattered, that outlives the workers that hold it."""
        with self._lock:
            if self._future is None or self._future.client is not client or self._future.cancelled():
                self._future = _submit(client, _itself, self.sealed(), key=self.key)
                # Dask drops the copies of a result that no task awaits, and their machine code would go too.
                self._future.keepers = [
                    client.submit(_itself, self._future, workers=worker, allow_other_workers=True, pure=False)
                    for worker in client.nthreads()
                ]
            return self._future

    def in_graph(self) -> Any:
        """An argument for Dask's tasks. A cluster that is in use keeps it between computations."""
        import dask.base

        if (client := getattr(dask.base.get_scheduler(), "__self__", None)) is not None:
            return self.on_cluster(client)
        return dask.delayed(self, name=self.key)


_ARRIVED: weakref.WeakValueDictionary[str, Payload] = weakref.WeakValueDictionary()


def _arrive(key: str, sealed: Sealed) -> Payload:
    """A process that still has this payload goes on with its own."""
    return _ARRIVED.setdefault(key, Payload(None, key, sealed))


def map_on_cluster(
    address: str, function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Like `map`: in order, and an error comes after all the results before it."""
    with _connected(address) as client:
        shared, pending = Payload(function).on_cluster(client), deque[Any]()
        if not _cores(client):
            warnings.warn(f"the scheduler at {address} has no workers. Waiting for one.", stacklevel=1)
        remaining = iter(items)
        for number in itertools.count():
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception:
                yield from (future.result() for future in pending)
                raise
            pending.append(_submit(client, _apply, shared, Payload(item).sealed()))
            if number % RECOUNT == 0:
                cores = max(_cores(client), 1)
            while len(pending) >= AHEAD * cores:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _cores(client: Any) -> int:
    return sum(client.nthreads().values())


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
    except ImportError as problem:
        raise ClusterError("--scheduler needs Dask. Install Kernlet with its extra [dask].") from problem
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as problem:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address!r}: {problem}. Give one such as tcp://127.0.0.1:8786."
        ) from problem
    try:
        with client:
            yield client
    except KilledWorker as problem:
        raise ClusterError(
            "one input has brought down each worker that tried it. Look in their logs, and at their memory."
        ) from problem
    except (CancelledError, ClosedClientError, OSError) as problem:
        raise ClusterError(f"lost the scheduler at {address}: {problem}") from problem
    except (ImportError, RuntimeError) as problem:
        raise ClusterError(
            f"the cluster cannot run the job: {problem}\n"
            "The scheduler and the workers need the same Kernlet and Python as this machine."
        ) from problem


def _submit(client: Any, function: Callable[..., Any], *arguments: Any, key: str | None = None) -> Any:
    import dask.config

    # Dask would advise sending large objects once, as futures, which is what this does.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
        return client.submit(function, *arguments, key=key, pure=False)


def _itself(payload: Payload) -> Payload:
    return payload


def _apply(function: Payload, item: Payload) -> Any:
    return function.open()(item.open())
