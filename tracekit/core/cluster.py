"""Run work on a Dask cluster. Dask schedules it, and runs it again where a worker is lost."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeVar

from tracekit.core.errors import TracekitError

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Answer = TypeVar("Answer")

WAIT_SECONDS = 30  # for the scheduler to answer, and for its first worker
_TASKS_PER_THREAD = 3  # handed over at a time, which bounds the answers that wait in memory


class Cluster:
    def __init__(self, client: Client) -> None:
        self._executor = client.get_executor(pure=False)
        self.threads: int = max(sum(client.nthreads().values()), 1)

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """Run the tasks on the cluster, starting immediately, and yield their results in order."""
        ours = version("tracekit-agents")
        submitted = (self._executor.submit(_same_version, ours, work, item) for item in items)
        pending = deque(itertools.islice(submitted, _TASKS_PER_THREAD * self.threads))

        def in_order() -> Iterator[Answer]:
            while pending:
                with _explained():
                    answer = pending.popleft().result()
                    pending.extend(itertools.islice(submitted, 1))
                yield answer

        return in_order()


@contextlib.contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise TracekitError("--scheduler needs Dask.", 'in the clone, run: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        hint = "give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        raise TracekitError(f"no Dask scheduler answers at {address}: {error}", hint) from None
    with contextlib.closing(client):
        try:
            client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError:
            raise TracekitError(
                f"the scheduler at {address} has no worker.", f"run: dask worker {address}"
            ) from None
        yield Cluster(client)


def _same_version(theirs: str, work: Callable[[Item], Answer], item: Item) -> Answer:
    if (ours := version("tracekit-agents")) != theirs:
        raise TracekitError(
            f"a Dask worker has tracekit {ours}, not {theirs}.", "install the same everywhere."
        )
    return work(item)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    from distributed import KilledWorker

    again = "then run the command again. What was done so far is kept."
    try:
        yield
    except KilledWorker:
        raise TracekitError(
            "one task killed several Dask workers.", f"give each 1 GB a thread, {again}"
        ) from None
    except CancelledError:
        raise TracekitError("the Dask scheduler was lost.", f"start it, {again}") from None
    except OSError as error:
        raise TracekitError(f"on the Dask cluster: {error}", f"check the shared storage, {again}") from None
    except (ImportError, RuntimeError) as error:
        raise TracekitError(
            f"the Dask cluster could not run tracekit: {str(error).strip().partition(chr(10))[0]}",
            f"install the same tracekit on the scheduler and on every worker, {again}",
        ) from error
