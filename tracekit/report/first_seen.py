"""Find when each kind of finding first appeared. For older runs it reads stored findings, as checking all is slow."""

from __future__ import annotations

import dataclasses
from zoneinfo import ZoneInfo

from tracekit.diagnosis.result import Diagnosis
from tracekit.report.periods import Period
from tracekit.store.connection import column, frame
from tracekit.store.database import Database
from tracekit.store.selection import Selection


def find(
    database: Database, selection: Selection, periods: list[tuple[Period, Diagnosis]], zone: ZoneInfo
) -> dict[tuple[str, str], str]:
    """(agent, check) -> the label of a period. `periods` come oldest first."""
    seen: dict[tuple[str, str], str] = {}
    oldest = periods[0][0]
    has_older = has_unchecked = False
    if oldest.since:
        with database.reading() as connection:
            where, parameters = dataclasses.replace(selection, since=None, until=oldest.since).sql(connection)
            older = f"SELECT run_id, started_at FROM runs WHERE {where}"
            counts = f"SELECT [count(*), count(*) FILTER (run_id NOT IN (SELECT run_id FROM checked))] FROM ({older})"
            has_older, has_unchecked = map(bool, column(connection, counts, parameters)[0])
            sql = f"""
                SELECT agent, "check", min(started_at) FROM findings JOIN ({older}) USING (run_id)
                WHERE finding_id NOT IN (SELECT key FROM labels WHERE kind = 'dismissal') GROUP BY ALL
            """
            for agent, check, start in frame(connection, sql, parameters).iter_rows():
                label = start.astimezone(zone).strftime("%G-W%V" if oldest.is_week else "%Y-%m-%d")
                seen[agent, check] = label + " or earlier" * has_unchecked
    for period, diagnosis in periods:
        kinds = diagnosis.findings.select("agent", "check", diagnosis.findings["run_id"].is_null()).unique()
        for agent, check, is_about_many in kinds.iter_rows():
            is_open = (has_older and period is oldest) if is_about_many else has_unchecked
            seen.setdefault((agent, check), period.label + " or earlier" * is_open)
    return seen
