"""Derive batches of spans and write them to the store, in this process or in workers."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from tracekit.core.workers import rare_collection, reporting_kills
from tracekit.derive.rules import Rules
from tracekit.ingest import history
from tracekit.privacy.policy import Privacy
from tracekit.spans.span import Span
from tracekit.store import refresh, staging, writing
from tracekit.store.connection import Connection
from tracekit.store.database import Database
from tracekit.store.engines import engine
from tracekit.store.writing import Written

# One in hand and two waiting, so that it has work while this process writes a batch and reads the next.
_BATCHES_PER_WORKER = 3
_SPANS_PER_PICKLE = 500  # Pickle remembers each object that it has seen, and slows down as they add up.


class Writer:
    """Writes batches to the store. Use it in a `with` block, unless the `engine` is the caller's to close."""

    def __init__(
        self, database: Database, rules: Rules, labels: dict[str, str], engine: Connection | None = None
    ) -> None:
        self.database, self.rules, self.labels = database, rules, labels
        self._engine = engine
        self.written = Written()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._engine:
            self._engine.close()

    def __call__(self, spans: list[Span], files: list[history.FileRow]) -> None:
        with rare_collection():
            staged = staging.stage(spans, self.rules, self.labels)
            spans.clear()
        self._engine = self._engine or _new_engine(self.database.path)
        with self.database.writing(engine=self._engine) as connection:
            self.written.add(writing.write(connection, staged, self.database.privacy))
            history.save(connection, files)
            # An empty batch comes after the workers are done: derive the few traces that they shared.
            if staged.spans.is_empty():
                refresh.one_round(connection)


class SharedWriter:
    """Gives batches to the workers, so that this process can go on reading. When they are busy it writes one itself.

    This shares the work on files that only one process can read, since their records depend on earlier ones.
    The spans come with all their content: whoever writes a batch redacts or drops it.
    """

    def __init__(self, own: Writer, is_large: bool) -> None:
        self._own, self._workers = own, own.database.workers
        self._work = functools.partial(_write, database=own.database, rules=own.rules, labels=own.labels)
        # A compressed file or a pipe shows that it is large by filling a batch.
        self._is_large, self._is_ending = is_large, False
        self._given: dict[Future[Written], list[bytes]] = {}
        self._files: list[history.FileRow] = []  # Each is marked as read only once all its spans are stored.

    def __enter__(self) -> SharedWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        for answer in self._given:
            answer.cancel()

    def __call__(self, spans: list[Span], files: list[history.FileRow]) -> None:
        self._files += files
        self._collect([each for each in self._given if each.done()])
        if not self._give(spans):
            self._write_here(spans)
        self._is_large = True

    def finish(self, flush: Callable[[], None]) -> None:
        """Write the batch that `flush` sends, and those that no worker has begun. Then wait for the workers."""
        self._is_ending = True
        flush()
        for answer in reversed(list(self._given)):
            if answer.cancel():
                self._write_here(_unpacked(self._given.pop(answer)))
        self._collect(list(self._given))
        self._write_here([])

    def _give(self, spans: list[Span]) -> bool:
        has_room = len(self._given) < _BATCHES_PER_WORKER * (self._workers.count - 1)
        if self._is_ending or not (spans and has_room and self._is_large):
            return False
        try:
            packed = [
                pickle.dumps(spans[start : start + _SPANS_PER_PICKLE], pickle.HIGHEST_PROTOCOL)
                for start in range(0, len(spans), _SPANS_PER_PICKLE)
            ]
        except (pickle.PicklingError, RecursionError, TypeError, AttributeError):
            return False  # A value is nested very deeply, or is a plug-in's own object.
        spans.clear()
        self._given[self._workers.submit(self._work, packed)] = packed
        return True

    def _write_here(self, spans: list[Span]) -> None:
        files = []
        if not self._given:
            files, self._files = self._files, []
        if spans or files:
            _apply(self._own.database.privacy, spans)
            self._own(spans, files)

    def _collect(self, answers: list[Future[Written]]) -> None:
        with reporting_kills():
            for answer in answers:
                self._own.written.add(answer.result())
                del self._given[answer]


def _apply(privacy: Privacy, spans: list[Span]) -> None:
    if privacy.mode != "keep":
        for position, span in enumerate(spans):
            spans[position] = privacy.apply(span)


def _unpacked(packed: list[bytes]) -> list[Span]:
    """The spans. `packed` is left empty, to free its memory."""
    spans = []
    with rare_collection():
        while packed:
            spans += pickle.loads(packed.pop(0))
    return spans


def _new_engine(path: Path) -> Connection:
    return engine(path, threads=1, write_buffer_row_group_count=1)


_engine_of_worker = functools.lru_cache(maxsize=1)(_new_engine)  # It keeps its memory for the next batch.


def _write(packed: list[bytes], database: Database, rules: Rules, labels: dict[str, str]) -> Written:
    writer = Writer(database, rules, labels, _engine_of_worker(database.path))
    try:
        with rare_collection():
            spans = _unpacked(packed)
            _apply(database.privacy, spans)
            writer(spans, [])
    except BaseException:
        _engine_of_worker.cache_clear()  # A failed write closes it.
        raise
    return writer.written
