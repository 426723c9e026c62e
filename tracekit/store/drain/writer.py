"""Write inbox batches to the store. Every drain, one-off or continuous, goes through here."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from tracekit.core.progress import Progress, no_progress
from tracekit.derive.rules import Rules
from tracekit.store import refresh
from tracekit.store.connection import Connection
from tracekit.store.database import Database
from tracekit.store.staging import Staged
from tracekit.store.writing import Written, write

_OWN_TURN_SECONDS = 1.0
_OTHERS_TURN_SECONDS = 0.1  # Longer than a waiting command sleeps between its tries.


class BatchWriter:
    """Writes staged spans, deletes their inbox files and derives the stale runs.

    Args:
        wait: Seconds to wait for the store's lock; None for the configured time.
        engine: A DuckDB instance to reuse between writes.
        takes_turns: Pause after each second of writing, so that a backlog cannot lock other commands out.
    """

    def __init__(
        self,
        database: Database,
        wait: float | None,
        engine: Connection | None = None,
        takes_turns: bool = False,
    ) -> None:
        self._database, self._wait, self._engine, self._takes_turns = database, wait, engine, takes_turns
        self._busy_since = self._released = 0.0
        self.rules = Rules()  # As of the last write. Spans staged under outdated rules are derived again.

    def write(
        self, staged: Staged, files: list[Path], *, derive: bool = True, progress: Progress = no_progress
    ) -> Written:
        """Store the spans of these inbox `files`. Leave `derive` off if another batch follows at once."""
        with self._transaction() as connection:
            written = write(connection, staged, self._database.privacy) if staged.spans.height else Written()
            if derive:
                refresh.one_round(connection)
            has_more = derive and refresh.stale_count(connection) > 0
        for path in files:  # A crash before this line makes duplicates, which the next write ignores.
            path.unlink(missing_ok=True)
        if has_more:
            self.derive_stale(progress)
        return written

    def derive_stale(self, progress: Progress = no_progress) -> None:
        """Derive every stale trace, releasing the lock between rounds."""
        done, left = 0, 1
        while left:
            with self._transaction() as connection:
                done += refresh.one_round(connection)
                left = refresh.stale_count(connection)
            progress("Deriving runs", done, done + left)

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Connection]:
        if self._takes_turns:
            self._let_others_in()
        try:
            with self._database.writing(self._wait, self._engine) as connection:
                self.rules = refresh.rules_of(connection)
                yield connection
        finally:
            self._released = time.monotonic()

    def _let_others_in(self) -> None:
        now = time.monotonic()
        pause = self._released + _OTHERS_TURN_SECONDS - now
        if pause <= 0 or now - self._busy_since > _OWN_TURN_SECONDS:
            time.sleep(max(pause, 0))
            self._busy_since = time.monotonic()
