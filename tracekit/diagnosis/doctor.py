"""What a store holds, and what its telemetry lacks."""

from __future__ import annotations

from typing import Any

import msgspec

from tracekit.diagnosis import coverage, loading
from tracekit.store.connection import column
from tracekit.store.database import Database
from tracekit.store.selection import Selection


def examine(database: Database, selection: Selection) -> dict[str, Any]:
    with database.reading() as connection:
        runs = loading.select_runs(connection, selection)
        spans, traces = connection.execute("SELECT count(*), count(DISTINCT trace_id) FROM spans").fetchall()[
            0
        ]
        in_runs = column(
            connection, "SELECT count(DISTINCT id) FROM (SELECT unnest(trace_ids) AS id FROM runs)"
        )[0]
    return {
        "store": str(database.path),
        "bytes": database.path.stat().st_size,
        "group_by": database.rules().group_by,
        "runs": runs.height,
        "spans": spans,
        "traces_without_runs": traces - in_runs,
        "inbox_files": len(database.inbox.files()),
        "damaged_inbox_files": len(database.inbox.files(".damaged")),
        "gaps": msgspec.to_builtins(coverage.gaps(loading.settled(runs, database.settings))),
    }
