"""The API's top-level functions."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tracekit.api.arguments import PathLike
from tracekit.api.store import Store
from tracekit.checks import registry
from tracekit.core import config, config_loading
from tracekit.core.progress import Progress, no_progress
from tracekit.core.workers import Workers
from tracekit.diagnosis.result import Diagnosis
from tracekit.explain.result import Why
from tracekit.ingest.notes import folded
from tracekit.ingest.pipeline import Ingested
from tracekit.store import shards


def open(db: PathLike | None = None, *, config_file: PathLike | None = None, **settings: Any) -> Store:
    """Open a store. The file is created by the first write.

    With `workers` above 1, large jobs start processes, so the calling script needs a `__main__`
    guard.

    Args:
        db: The store's file; by default the `db` setting, which is tracekit.duckdb unless you change
            it.
        config_file: The settings file; by default tracekit.toml.
        **settings: Overrides for settings, such as `group_by="session.id"`.

    Example:
        store = tracekit.open("agents.duckdb")
        store.ingest("logs/")
    """
    return Store(config_loading.load(config_file, db=db, **settings))


@contextlib.contextmanager
def scratch(
    settings: config.Settings, progress: Progress = no_progress, workers: Workers | None = None
) -> Iterator[Store]:
    """A temporary store, deleted when the block ends."""
    shared = Path(settings.shards).expanduser() if settings.scheduler and settings.shards else None
    if shared:
        shards.make_root(shared)
    with tempfile.TemporaryDirectory(prefix="tracekit-", dir=shared) as folder:
        yield Store(
            msgspec.structs.replace(settings, db=str(Path(folder, "scratch.duckdb")), shards=None),
            progress,
            workers,
            sync_once=True,
        )


def diagnose(
    *paths: PathLike,
    checks: Iterable[str] = (),
    format: str | None = None,
    map: Mapping[str, str] | None = None,
    config_file: PathLike | None = None,
    **settings: Any,
) -> Diagnosis:
    """Diagnose log files without keeping a store.

    What could not be read or understood is listed in the result's `notes`.

    Args:
        *paths: Files, folders, globs or URLs.
        checks: The ids of the checks to run; by default all that are enabled.
        format: The files' format, if it is not detected.
        map: For a home-made log, which column holds each field: `{"id": "ticket"}`.
        config_file: The settings file; by default tracekit.toml.
        **settings: Overrides for settings, such as `group_by="session.id"`.

    Example:
        tracekit.diagnose("traces.jsonl").findings
    """
    with scratch(config_loading.load(config_file, **settings)) as store:
        read = store.ingest(*paths, format=format, map=map)
        diagnosis = store.diagnose(checks=checks)
    diagnosis.notes.extend(_not_read(read))
    return diagnosis


def why(
    *paths: PathLike,
    format: str | None = None,
    map: Mapping[str, str] | None = None,
    config_file: PathLike | None = None,
    **settings: Any,
) -> Why:
    """Say how many runs in log files failed and why, without keeping a store.

    What could not be read or understood is listed in the result's `notes`.

    Args:
        *paths: Files, folders, globs or URLs.
        format: The files' format, if it is not detected.
        map: For a home-made log, which column holds each field: `{"id": "ticket"}`.
        config_file: The settings file; by default tracekit.toml.
        **settings: Overrides for settings, such as `group_by="session.id"`.

    Example:
        tracekit.why("results.json").failed
    """
    with scratch(config_loading.load(config_file, **settings)) as store:
        read = store.ingest(*paths, format=format, map=map)
        found = store.why()
    found.notes.extend(_not_read(read))
    return found


def _not_read(read: Ingested) -> list[str]:
    return [*(f"Not read: {problem}" for problem in read.problems), *folded(read.notes)]


def list_checks() -> list[dict[str, Any]]:
    """List every check, with its documentation (`page`) and default settings.

    Example:
        [check["id"] for check in tracekit.list_checks()]
    """
    return [
        {
            "id": check.id,
            "title": check.title,
            "scope": check.scope,
            "severity": check.severity,
            "mast": check.mast,
            "enabled": check.enabled,
            "settings": check.defaults,
            "page": check.page,
        }
        for check in registry.all_checks().values()
    ]
