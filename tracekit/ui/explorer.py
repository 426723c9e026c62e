"""What every view of one store shares."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec

from tracekit.core.config import Settings
from tracekit.report.screening import Screen
from tracekit.store.database import Database
from tracekit.store.session import ReadOnlyDatabase, RuleKeepingDatabase
from tracekit.ui.analysis import Analyst

_READ_WAIT_SECONDS = 2  # After this, a page says that the store is busy and tries again.


@dataclass(frozen=True)
class Explorer:
    name: str  # of the store or the files, for the pages' heading
    database: ReadOnlyDatabase
    writer: Database | None  # for labels; None if the explorer is read-only
    is_temporary: bool  # The store was made from files, and is deleted on exit.
    screen: Screen
    analyst: Analyst

    @classmethod
    def of(cls, settings: Settings, name: str, read_only: bool, is_temporary: bool = False) -> Explorer:
        impatient = msgspec.structs.replace(settings, lock_wait_seconds=_READ_WAIT_SECONDS, workers=1)
        database = ReadOnlyDatabase(impatient)
        writer = None if read_only else RuleKeepingDatabase(msgspec.structs.replace(settings, workers=1))
        analyst = Analyst(database, settings, saves_findings=is_temporary or not read_only)
        return cls(name, database, writer, is_temporary, Screen(settings, content=True), analyst)
