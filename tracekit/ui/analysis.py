"""Findings, reasons and the review order take seconds on a large store, so another process works them out."""

from __future__ import annotations

import contextlib
import functools
import logging
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import polars as pl

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.core.progress import no_progress
from tracekit.core.workers import submit
from tracekit.diagnosis import runner as checking
from tracekit.diagnosis.result import Problem
from tracekit.explain import evidence, loading
from tracekit.explain import runner as explaining
from tracekit.explain.result import Why
from tracekit.report.screening import Screen
from tracekit.store.database import Database
from tracekit.store.selection import Selection
from tracekit.store.session import ReadOnlyDatabase, RuleKeepingDatabase

Period = tuple[str | None, str | None]  # since, until
_PERIODS_KEPT = 6
_QUICK_SECONDS, _REST = 5, 4  # After a slow analysis, the next waits this many times as long.
_VERSION = "SELECT max(batch), count(*), (SELECT (count(*), max(labelled_at))::VARCHAR FROM labels) FROM runs"


@dataclass(frozen=True)
class Snapshot:
    """One period's analysis. Its text has secrets masked, apart from the problems' messages and the review's signs."""

    why: Why
    problems: list[Problem]
    findings: pl.DataFrame  # run_id, check, severity
    is_stale: bool = False  # The store has changed since.


@dataclass
class _Entry:
    snapshot: Snapshot | None = None
    version: Any = None  # of the store, when the snapshot was begun
    job: Future[Snapshot] | None = None
    job_version: Any = None
    rests_until: float = 0


class Analyst:
    def __init__(self, database: Database, settings: Settings, saves_findings: bool) -> None:
        self._database, self._saves = database, saves_findings
        self._settings = msgspec.structs.replace(settings, workers=1, scheduler=None)
        self._pool: ProcessPoolExecutor | None = None
        self._entries: dict[Period, _Entry] = {}
        self._lock = threading.Lock()

    def get(self, period: Period = (None, None), seconds: float = 0) -> Snapshot | None:
        """The latest snapshot, or None before the first. If the store has changed, wait `seconds` for a new one."""
        with self._database.reading() as connection:
            version = connection.execute(_VERSION).fetchall()
        with self._lock:
            entry = self._entries[period] = self._entries.pop(period, _Entry())
            while len(self._entries) > _PERIODS_KEPT:
                if job := self._entries.pop(next(iter(self._entries))).job:
                    job.cancel()
            self._collect(entry)
            if entry.job is None and entry.version != version and time.monotonic() >= entry.rests_until:
                entry.job, entry.job_version = self._start(period, entry), version
            job = entry.job
        if job and seconds:
            wait([job], seconds)
        with self._lock:
            self._collect(entry)
            found = entry.snapshot
            return found and replace(found, is_stale=entry.version != version)

    def _start(self, period: Period, entry: _Entry) -> Future[Snapshot]:
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare)
        begun = time.monotonic()

        def rest(_: object) -> None:
            took = time.monotonic() - begun
            entry.rests_until = (
                time.monotonic() + _REST * took if took > _QUICK_SECONDS and entry.snapshot else 0
            )

        job = submit(self._pool, functools.partial(_analyse, self._settings, period), self._saves)
        job.add_done_callback(rest)
        return job

    def _collect(self, entry: _Entry) -> None:
        if entry.job and entry.job.done():
            job, entry.job = entry.job, None
            try:
                entry.snapshot, entry.version = job.result(), entry.job_version
            except BrokenExecutor:
                self._pool = None
                raise TracekitError(
                    "the analysis was killed, perhaps for lack of memory.", "choose a shorter period."
                ) from None

    def close(self) -> None:
        if self._pool:
            workers = list(self._pool._processes.values())  # `terminate_workers` needs Python 3.14.
            self._pool.shutdown(wait=False, cancel_futures=True)
            for worker in workers:
                worker.terminate()
                worker.join()


def _prepare() -> None:
    """The worker gives way to the pages, leaves Ctrl-C to the server, and does not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("tracekit").setLevel(logging.ERROR)
    with contextlib.suppress(AttributeError, OSError):
        os.nice(10)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()


def _analyse(settings: Settings, period: Period, saves_findings: bool) -> Snapshot:
    database = (RuleKeepingDatabase if saves_findings else ReadOnlyDatabase)(settings)
    analysis = checking.analyse(database, Selection(since=period[0], until=period[1]), (), no_progress)
    data = loading.load(database, analysis.runs, analysis.diagnosis.findings)
    why = explaining.of(evidence.gather(data), Screen(settings, content=True).quoting(), (database, data))
    findings = analysis.diagnosis.findings.select("run_id", "check", "severity").drop_nulls().unique()
    return Snapshot(why, analysis.diagnosis.problems(), findings)
