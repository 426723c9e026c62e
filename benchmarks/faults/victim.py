"""tracekit's own command line, with notes around the work and batches small enough for a small log.

Usage: victim WINDOW ARGUMENT... WINDOW is the function, as `module:name`, that a fault should strike in.
`FIRST..LAST` is from the start of one function to the end of another.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.faults import disk
from benchmarks.faults.journal import note

SLOW_MIGRATION = Path(__file__).with_name("slow_migration.sql")
SHARED_WORK = "tracekit.core.workers:Workers.map"
STARTING_WORKER = "starting-worker"
FOLLOWING = "following"
DRAIN = "drain"

_SMALL = {
    "tracekit.ingest.local.SHARED_FROM": 1,
    "tracekit.ingest.batches.SPANS": 400,
    "tracekit.store.drain.batch.MAX_BYTES": 500_000,
}


def with_slow_migration() -> Any:
    from tracekit.store import migrations

    return mock.patch.object(migrations, "scripts", return_value=(*migrations.scripts(), SLOW_MIGRATION))


def _wrap(name: str, wrapper: Callable[..., Any]) -> None:
    """Calls of the named function go to `wrapper`, with the original first."""
    original = pkgutil.resolve_name(name)
    mock.patch(name.replace(":", "."), lambda *args, **named: wrapper(original, *args, **named)).start()


def _noted(original: Callable[..., Any], *args: Any, **named: Any) -> Any:
    note("begun")
    return _noted_when_done(original, *args, **named)


def _noted_when_done(original: Callable[..., Any], *args: Any, **named: Any) -> Any:
    result = original(*args, **named)
    note("done")
    return result


def _once_workers_are_up(original: Callable[..., Any], workers: Any, *args: Any, **named: Any) -> Any:
    """A small log would be read before a worker had loaded. Wait for one, so that they write side by side."""
    list(original(workers, _meet, [os.getpid()] * workers.count))
    note("begun")
    yield from original(workers, *args, **named)
    note("done")


def _noted_when_begun(original: Callable[..., Any], *args: Any, **named: Any) -> Any:
    note("begun")
    return original(*args, **named)


def _growing(original: Callable[..., Any], database: Any, paths: list[str], *args: Any, **named: Any) -> Any:
    """Append a fifth of the whole log before each poll, and stop after the last."""
    whole, polls = (
        Path(os.environ["FAULTS_WHOLE_LOG"]).read_bytes(),
        original(database, paths, *args, **named),
    )
    size = len(whole) // 5 + 1
    mock.patch("tracekit.ingest.follow.time", wraps=time, sleep=lambda _: None).start()
    note("begun")
    for start in range(0, len(whole), size):
        with Path(paths[0]).open("ab") as log:
            log.write(whole[start : start + size])
        yield next(polls)
    note("done")


def _meet(parent: int) -> None:
    if os.getpid() == parent:
        time.sleep(0.05)  # Leaves the other item to the worker.
    else:
        importlib.import_module("genai_prices")


def _noting_child(
    original: Callable[..., None], child: subprocess.Popen[bytes], *args: Any, **named: Any
) -> None:
    original(child, *args, **named)
    note("child", child.pid)


def _load() -> None:
    importlib.import_module("tracekit.api")
    for name, value in _SMALL.items():
        mock.patch(name, value).start()


def main(window: str, *arguments: str) -> None:
    disk.become_victim()
    if arguments[0] == "serve":  # The receiver itself loads no DuckDB. The sender marks the work.
        _wrap("subprocess:Popen.__init__", _noting_child)
    elif arguments[0] != "ui":
        _load()
        importlib.import_module("genai_prices")
        if window == STARTING_WORKER:
            _wrap("tracekit.api:Store.ingest", _noted_when_done)
        elif window == FOLLOWING:
            _wrap("tracekit.api.store:follow", _growing)
        elif ".." in window:
            _wrap(window.partition("..")[0], _noted_when_begun)
            _wrap(window.partition("..")[2], _noted_when_done)
        else:
            _wrap(window, _once_workers_are_up if window == SHARED_WORK else _noted)
    if os.environ.get("FAULTS_MIGRATE"):
        with_slow_migration().start()
    module, arguments = (
        ("tracekit.store.drain", arguments[1:]) if arguments[0] == DRAIN else ("tracekit", arguments)
    )
    os.environ["FAULTS_WINDOW"] = window
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")


def _as_worker() -> None:
    note("child", os.getpid())
    if os.environ["FAULTS_WINDOW"] == STARTING_WORKER:
        note("begun")
    _load()


if __name__ == "__main__":
    main(*sys.argv[1:])
elif __name__ == "__mp_main__":  # A spawned worker imports its parent's main module under this name.
    _as_worker()
