"""A store on disk. It holds no connection: each operation takes the lock, does its work and releases it."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
from collections.abc import Iterator

import msgspec

from tracekit.core.config import Settings
from tracekit.core.errors import TracekitError
from tracekit.core.workers import Workers
from tracekit.derive.rules import Rules
from tracekit.privacy.policy import Privacy
from tracekit.record import inbox
from tracekit.store import migrations, refresh, shards
from tracekit.store.connection import Connection, column, connect, transaction

_BATCHES_PER_MERGE = 10
_SPANS_OF_A_LARGE_WRITE = 8192  # a row group

log = logging.getLogger("tracekit")


class Database:
    def __init__(self, settings: Settings, workers: Workers | None = None) -> None:
        self.settings = settings
        self.workers = workers or Workers(settings.workers or 1)
        self.inbox = inbox.Inbox(settings.db)
        self.path = self.inbox.db
        self.privacy = Privacy.of(settings)
        self._settings_applied = self._has_warned = False

    def exists(self) -> bool:
        return self.path.is_dir() or (self.path.is_file() and self.path.stat().st_size > 0)

    @contextlib.contextmanager
    def reading(self, wait: float | None = None) -> Iterator[Connection]:
        if not self.exists():
            hint = "record runs or `tracekit ingest` a log first, or name the store with --db."
            if beside := sorted(set(self.path.parent.glob("*.duckdb")) - {self.path}):
                hint += f" Did you mean --db {shlex.quote(os.path.relpath(beside[0]))}?"
            raise TracekitError(f"there is no store at {self.path}.", hint)
        wait = self.settings.lock_wait_seconds if wait is None else wait
        with connect(self.path, write=False, wait=wait) as connection:
            if migrations.is_current(connection, self.path):
                shards.expose(connection, self.path)
            yield connection

    @contextlib.contextmanager
    def writing(self, wait: float | None = None, engine: Connection | None = None) -> Iterator[Connection]:
        """A connection inside one transaction, on a store that is created or migrated if need be.

        `engine` is a DuckDB instance that the caller reuses between writes.
        """
        if not self.exists():
            self.apply_settings()
            migrations.create(self.path)
        wait = self.settings.lock_wait_seconds if wait is None else wait
        with connect(self.path, write=True, wait=wait, reused=engine) as connection:
            migrations.upgrade(connection, migrations.version(connection, self.path))
            shards.expose(connection, self.path)
            with transaction(connection):
                rules = self._rules(refresh.rules_of(connection))
                if not refresh.is_current(connection, rules):
                    refresh.mark_all_stale(connection, rules)
                before = _last_batch(connection)
                yield connection
                _merge_row_groups(connection, before)
            self._settings_applied = True

    def apply_settings(self) -> None:
        """Have the next write replace the store's prices and turn caps with those in this handle's settings.

        A handle does so once, and then follows the store. Otherwise two handles with different settings
        would rebuild every run each time they took turns. A `group_by` setting always applies, since it
        decides what a run is.
        """
        self._settings_applied = self._has_warned = False

    def rules(self, wait: float | None = None) -> Rules:
        """The rules that the next write will use to derive runs."""
        if not self.exists():
            return self._configured_rules(Rules())
        with self.reading(wait) as connection:
            return self._rules(refresh.rules_of(connection))

    def _rules(self, stored: Rules) -> Rules:
        configured = self._configured_rules(stored)
        if not self._settings_applied:
            return configured
        rules = msgspec.structs.replace(stored, group_by=configured.group_by)
        if configured != rules and not self._has_warned:
            self._has_warned = True
            log.warning(
                "Another program changed the prices or turn caps of %s, and its values now apply. "
                "To go back to yours, call sync() or restart this program.",
                self.path,
            )
        return rules

    def _configured_rules(self, stored: Rules) -> Rules:
        """The stored rules, overridden by any that the settings give. The exporter's drain gives none."""
        settings = self.settings
        rules = msgspec.structs.replace(stored, group_by=settings.group_by or stored.group_by)
        if settings.file is not None or settings.prices:
            rules.prices = settings.prices
        if settings.file is not None or settings.agents:
            rules.caps = {
                name: (a.max_turns, a.cap_scope) for name, a in settings.agents.items() if a.max_turns
            }
        return rules

    def make_stale(self) -> None:
        """Have the next sync derive every run again."""
        with self.writing() as connection:
            refresh.mark_all_stale(connection, refresh.rules_of(connection))

    def is_behind(self) -> bool:
        """Whether a sync would have anything to do."""
        if self.inbox.files():
            return True
        with self.reading() as connection:
            if not migrations.is_current(connection, self.path):
                return True
            if not refresh.is_current(connection, self._rules(refresh.rules_of(connection))):
                return True
            self._settings_applied = True  # The store already has them.
            return refresh.stale_count(connection) > 0

    def has_current_format(self) -> bool:
        """Whether the store exists and needs no migration."""
        if not self.exists():
            return False
        with self.reading() as connection:
            return migrations.is_current(connection, self.path)


def _last_batch(connection: Connection) -> int:
    return int(column(connection, "SELECT max(batch) FROM store.spans")[0] or 0)


def _merge_row_groups(connection: Connection, before: int) -> None:
    """Merge small row groups every few writes. Without this, each small write adds 280 kB to the file.

    The batch number counts writes across processes. A large write fills its own row groups and needs no merge.
    """
    if _last_batch(connection) // _BATCHES_PER_MERGE > before // _BATCHES_PER_MERGE:
        added = column(connection, f"SELECT count(*) FROM store.spans WHERE batch > {before:d}")[0]
        if added < _SPANS_OF_A_LARGE_WRITE:
            connection.execute("SET max_vacuum_tasks = 16")
