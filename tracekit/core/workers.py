"""Share work between this process and others, which start only when asked for and when there is work."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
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
    """`count` includes this process."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._executor: Executor | None = None

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if self._executor:
            if failure:
                self._lifeline.close()
            self._executor.shutdown(cancel_futures=True)
            self._lifeline.close()
            self._executor = None

    def map(
        self,
        work: Callable[[Item], Answer],
        items: Sequence[Item],
        here: Callable[[Item], Answer] | None = None,
    ) -> Iterator[Answer]:
        """The answers in order. Whoever is free takes the next item; this process does so with `here`."""
        answers: list[Future[Answer]] = [Future() for _ in items]
        waiting = deque(zip(items, answers, strict=True))
        own = _take(waiting)
        for _ in range(min(self.count - 1, len(waiting))):
            threading.Thread(target=_feed, args=(self._started(), work, waiting), daemon=True).start()
        try:
            for answer in answers:
                while not answer.done() and (own := own or _take(waiting)):
                    own[1].set_result((here or work)(own[0]))
                    own = None
                yield answer.result()
        except BrokenProcessPool:
            hint = "run the command again, perhaps with --workers 1. What was done so far is kept."
            raise TracekitError("a worker process was killed, perhaps for want of memory.", hint) from None
        finally:
            waiting.clear()

    def _started(self) -> Executor:
        if self._executor is None:
            # Polars hangs in a child that was forked after its parent used it.
            context = multiprocessing.get_context("spawn")
            theirs, self._lifeline = context.Pipe(duplex=False)
            self._executor = ProcessPoolExecutor(
                self.count - 1, context, _prepare, (theirs, gc.get_threshold())
            )
        return self._executor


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
            answer.set_result(executor.submit(work, item).result())
        except BaseException as error:
            answer.set_exception(error)
            return


@contextlib.contextmanager
def rare_collection() -> Iterator[None]:
    """For work that makes millions of objects and next to no cycles. The collector runs again afterwards."""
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
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()


def _exit_when_cut(lifeline: Connection) -> None:
    """The parent has died or given up. Every write is one transaction, so any moment will do."""
    with contextlib.suppress(EOFError, OSError):
        lifeline.recv()
    os._exit(1)
