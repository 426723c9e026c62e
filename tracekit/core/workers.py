"""Share work between this process and worker processes, which are started on demand."""

from __future__ import annotations

import contextlib
import gc
import importlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.connection import Connection
from typing import TypeVar

from tracekit.core.errors import TracekitError

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def default_count() -> int:
    """One per core, up to the number that one store can keep up with."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, 4)


class Workers:
    """A process pool. `count` includes this process. Workers live until the outermost `with` block ends."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._executor: Executor | None = None
        self._users, self._is_kept = 0, False
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type[Workers], tuple[int]]:
        return Workers, (1,)  # A worker starts no workers.

    def __enter__(self) -> Workers:
        with self._lock:
            self._users += 1
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._is_kept:
                self.stop_idle()

    @contextlib.contextmanager
    def kept(self) -> Iterator[Workers]:
        """Keep the workers from one job to the next, for as long as this block lasts."""
        self._is_kept = True
        try:
            yield self
        finally:
            self._is_kept = False
            self._stop()

    def stop_idle(self) -> None:
        """Free the workers' memory, unless a job is using them. The next job starts new ones."""
        with self._lock:
            if not self._users:
                self._stop()

    def _stop(self) -> None:
        with self._lock:
            if self._executor:
                self._lifeline.close()
                self._executor.shutdown(cancel_futures=True)
                self._executor = None

    def warm_up(self, *modules: str) -> None:
        """Start the workers now, so that they import their libraries while this process does."""
        for _ in range(self.count - 1):
            submit(self._started(), _load, modules)

    def submit(self, work: Callable[[Item], Answer], item: Item) -> Future[Answer]:
        """Queue one item for the workers. It can be cancelled until one of them is free to begin it.

        Wait for the answer inside `reporting_kills`.
        """
        executor = self._started()
        return self._feeders.submit(lambda: submit(executor, work, item).result())

    def map(
        self,
        work: Callable[[Item], Answer],
        items: Sequence[Item],
        here: Callable[[Item], Answer] | None = None,
    ) -> Iterator[Answer]:
        """Yield the results in order. Each item goes to the next free process.

        The others begin at once. This process takes its items, with `here`, while it is asked for answers.
        """
        answers: list[Future[Answer]] = [Future() for _ in items]
        waiting = deque(zip(items, answers, strict=True))
        first = _take(waiting)
        for _ in range(min(self.count - 1, len(waiting))):
            threading.Thread(target=_feed, args=(self._started(), work, waiting), daemon=True).start()

        def in_order(own: tuple[Item, Future[Answer]] | None) -> Iterator[Answer]:
            try:
                with reporting_kills():
                    for answer in answers:
                        while not answer.done() and (own := own or _take(waiting)):
                            own[1].set_result((here or work)(own[0]))
                            own = None
                        yield answer.result()
            finally:
                waiting.clear()

        return in_order(first)

    def _started(self) -> Executor:
        with self._lock:
            if self._executor is None:
                # Polars hangs in a child that was forked after its parent used it.
                context = multiprocessing.get_context("spawn")
                theirs, self._lifeline = context.Pipe(duplex=False)
                self._executor = ProcessPoolExecutor(
                    self.count - 1, context, _prepare, (theirs, gc.get_threshold())
                )
                self._feeders = ThreadPoolExecutor(self.count - 1)
            return self._executor


@contextlib.contextmanager
def reporting_kills() -> Iterator[None]:
    try:
        yield
    except BrokenProcessPool:
        hint = "run the command again, perhaps with fewer workers. What was done so far is kept."
        raise TracekitError("a worker process was killed, perhaps because memory ran out.", hint) from None


def submit(executor: Executor, work: Callable[[Item], Answer], item: Item) -> Future[Answer]:
    """Submit a task with SIGINT blocked, so that a newly started worker ignores Ctrl-C from the start."""
    if not hasattr(signal, "pthread_sigmask"):
        return executor.submit(work, item)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return executor.submit(work, item)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _load(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)


def _take(waiting: deque[tuple[Item, Future[Answer]]]) -> tuple[Item, Future[Answer]] | None:
    with contextlib.suppress(IndexError):
        return waiting.popleft()
    return None


def _feed(
    executor: Executor, work: Callable[[Item], Answer], waiting: deque[tuple[Item, Future[Answer]]]
) -> None:
    while taken := _take(waiting):
        item, answer = taken
        try:
            answer.set_result(submit(executor, work, item).result())
        except BaseException as error:
            answer.set_exception(error)
            return


@contextlib.contextmanager
def rare_collection() -> Iterator[None]:
    """Reduce garbage collection during work that creates millions of objects and almost no cycles."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _prepare(lifeline: Connection, thresholds: tuple[int, int, int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    os.environ["POLARS_MAX_THREADS"] = "1"
    gc.set_threshold(*thresholds)
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()


def _exit_with_parent(lifeline: Connection) -> None:
    """Exit when the parent finishes or dies. This is safe at any moment, since each write is one transaction."""
    with contextlib.suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)
