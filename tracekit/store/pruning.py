"""Delete runs, or only their content, by copying the store without them.

A copy gives the space back and leaves nothing of the deleted text in the file. It replaces the
store in one step, so an interrupted prune changes nothing.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from tracekit.core.jsontext import dumps, loads
from tracekit.core.progress import Progress
from tracekit.privacy.policy import Privacy
from tracekit.record import inbox
from tracekit.spans import attrs
from tracekit.store import frames, label_privacy, migrations, refresh, shards
from tracekit.store.connection import (
    Connection,
    column,
    connect,
    frame,
    in_batches,
    insert,
    literal,
)
from tracekit.store.database import Database
from tracekit.store.drain import damaged, once
from tracekit.store.selection import Selection, moment, pruned_agent_key

# Evidence that is text, but is not content.
_NAMES = frozenset(("tool", "tools", "problem", "span_id", "limit", "agent", "agents", "title"))
_DOOMED_VERDICTS = "kind = 'verdict' AND trace_id IN (FROM to_prune)"
_DOOMED_EXPECTED = f"kind = 'value' AND key = '{attrs.EXPECTED}' AND trace_id IN (FROM to_prune)"
_PRUNED_AGENTS = """
    SELECT agent FROM runs WHERE run_id IN (FROM runs_to_prune)
    UNION SELECT agent FROM invocations WHERE run_id IN (FROM runs_to_prune)
"""
# The exception of a check that crashed may quote the run.
_NOTES_WITHOUT_ERRORS = """
    * REPLACE (if(kind = 'crashed' AND run_id IN (FROM runs_to_prune), 'the check crashed', subject) AS subject)
"""
_BY_TRACE = ("spans", "labels", "stale_traces", "sharded")


@dataclass(frozen=True)
class Pruned:
    runs: int
    spans: int
    content_only: bool
    bytes_before: int
    bytes_after: int


def prune(
    database: Database, selection: Selection, content_only: bool, dry_run: bool, progress: Progress
) -> Pruned:
    path = database.path
    draft = database.inbox.folder / "pruned.duckdb"
    wait = database.settings.lock_wait_seconds
    alone = contextlib.nullcontext() if dry_run else shards.job_lock(path, wait)
    with alone, connect(path, write=not dry_run, wait=wait) as connection:
        migrations.version(connection, path)
        shards.expose(connection, path)
        if not dry_run:
            shards.sweep(connection, path)
        runs, spans = _choose(connection, selection, content_only)
        result = Pruned(runs, spans, content_only, path.stat().st_size, path.stat().st_size)
        if not dry_run and database.inbox.files(inbox.DAMAGED_SUFFIX):
            trace_ids = set(column(connection, "FROM to_prune"))
            damaged.prune(database.inbox, trace_ids, _age_alone(selection), selection == Selection())
        if dry_run or not spans:
            return result
        try:
            copies = shards.copy_without(connection, path, "to_prune", "runs_to_prune")
            migrations.build(draft)
            connection.execute(f"CHECKPOINT; ATTACH {literal(str(draft))} AS fresh (ROW_GROUP_SIZE 8192)")
            privacy = (
                dataclasses.replace(Privacy.of(database.settings), mode="drop") if content_only else None
            )
            _copy(connection, privacy, progress)
            agents = column(connection, _PRUNED_AGENTS)
            connection.execute("USE fresh")
            for agent in agents:
                migrations.put(connection, pruned_agent_key(agent), "")
            shards.retire(connection, in_batches(copies))
            for batch, folder in copies.items():
                shards.note(connection, path, batch, folder)
            connection.execute("CHECKPOINT fresh; USE store; DETACH fresh")  # DETACH alone hides a full disk.
            # Beside the new file, the old one's log would keep the store from opening.
            connection.execute("CHECKPOINT store")
            if os.name != "posix":  # Windows cannot replace a file that is open.
                connection.execute("USE memory; DETACH store")
            draft.replace(path)
        finally:
            migrations.remove(draft)
    if copies:
        with shards.job_lock(path, wait), database.writing() as connection:
            shards.sweep(connection, path)
    once.sync(database, progress)
    return dataclasses.replace(result, bytes_after=path.stat().st_size)


def _age_alone(selection: Selection) -> datetime | None:
    """The time before which everything goes, if there is no other filter."""
    until = selection.until
    return moment(until) if until is not None and selection == Selection(until=until) else None


def _choose(connection: Connection, selection: Selection, content_only: bool) -> tuple[int, int]:
    """Make the temporary tables `to_prune` (traces) and `runs_to_prune`."""
    where, parameters = selection.sql(connection)
    # Where a trace holds several runs, it goes only if all of them do.
    members = f"SELECT unnest(trace_ids) AS id, coalesce({where}, false) AS chosen FROM runs"
    connection.execute(
        f"CREATE TEMP TABLE to_prune AS SELECT id FROM ({members}) GROUP BY id HAVING bool_and(chosen)",
        parameters,
    )
    # Pruning everything, or by age alone, also takes the traces that are not runs.
    if selection == Selection():
        connection.execute("INSERT INTO to_prune SELECT trace_id FROM spans EXCEPT FROM to_prune")
    elif before := _age_alone(selection):
        connection.execute(
            """
            INSERT INTO to_prune SELECT trace_id FROM spans WHERE trace_id NOT IN (SELECT unnest(trace_ids) FROM runs)
            GROUP BY ALL HAVING coalesce(max(start_ns), max((events ->> '$[0].time_ns')::BIGINT)) < epoch_ns(?)
            """,
            [before],
        )
    if content_only:
        connection.execute("DELETE FROM to_prune WHERE id IN (SELECT trace_id FROM pruned)")
    connection.execute(
        "CREATE TEMP TABLE runs_to_prune AS SELECT run_id FROM runs WHERE trace_id IN (FROM to_prune)"
    )
    counts = "SELECT (SELECT count(*) FROM runs_to_prune), (SELECT count(*) FROM spans WHERE trace_id IN (FROM to_prune))"
    runs, spans = connection.execute(counts).fetchall()[0]
    return runs, spans


def _copy(connection: Connection, privacy: Privacy | None, progress: Progress) -> None:
    """Copy the store. With `privacy`, the chosen traces, their labels and findings are kept without content."""
    stays = ("labels", *refresh.CHECK_TABLES) if privacy else ()
    for table in column(connection, "SELECT table_name FROM duckdb_tables() WHERE database_name = 'store'"):
        names = column(connection, f"SELECT column_name FROM (DESCRIBE {table})")
        if table in stays:
            kept = "true"
        elif table in (*_BY_TRACE, "pruned"):
            kept = "trace_id NOT IN (FROM to_prune)"
        else:
            kept = "run_id NOT IN (FROM runs_to_prune)" if "run_id" in names else "true"
        if table == "findings" and privacy:
            kept = "run_id NOT IN (FROM runs_to_prune)"
        if table == "labels" and privacy:
            kept = f"NOT ({_DOOMED_VERDICTS}) AND NOT ({_DOOMED_EXPECTED})"
        if table == "meta":
            connection.execute("DELETE FROM fresh.meta")
        columns = _NOTES_WITHOUT_ERRORS if table == "check_notes" and privacy else "*"
        connection.execute(f"INSERT INTO fresh.{table} SELECT {columns} FROM store.{table} WHERE {kept}")
    last = column(connection, "SELECT nextval('batches')")[0]
    connection.execute(f"DROP SEQUENCE fresh.batches; CREATE SEQUENCE fresh.batches START {last + 1:d}")
    connection.execute(
        "INSERT INTO fresh.pruned SELECT id, ?, now() FROM to_prune", ["content" if privacy else "run"]
    )
    if privacy:
        _copy_without_content(connection, privacy, progress)
        _freeze_findings(connection)
        _copy_verdicts(connection)
        _copy_expected_calls(connection, privacy)


def _copy_without_content(connection: Connection, privacy: Privacy, progress: Progress) -> None:
    batches = column(
        connection, "SELECT DISTINCT batch FROM spans WHERE trace_id IN (FROM to_prune) ORDER BY 1"
    )
    step = (
        max(len(batches) // 50, 1) if len(batches) > 500 else 1
    )  # A live store has very many small batches.
    for at in range(0, len(batches), step):
        where = f"{in_batches(batches[at : at + step])} AND trace_id IN (FROM to_prune)"
        rows = frame(connection, f"SELECT {', '.join(frames.SPAN_COLUMNS)} FROM spans WHERE {where}")
        insert(connection, "fresh.spans", frames.changed(rows, privacy.apply), batches[at])
        progress("Dropping content", at + 1, len(batches))
    connection.execute("INSERT INTO fresh.stale_traces FROM to_prune")


def _freeze_findings(connection: Connection) -> None:
    """Keep these runs' findings, without their quotes: they cannot be recomputed once the content is gone."""
    found = frame(connection, "FROM findings WHERE run_id IN (FROM runs_to_prune)")
    evidence = [dumps(_without_content(loads(text))) for text in found["evidence"]]
    unquoted = pl.col("message").str.replace(r'(?s)".*"', '"[pruned]"')
    insert(
        connection,
        "fresh.findings",
        found.with_columns(unquoted, evidence=pl.Series(evidence, dtype=pl.String)),
    )
    connection.execute("DELETE FROM fresh.checked WHERE run_id IN (FROM runs_to_prune)")
    connection.execute("INSERT INTO fresh.checked SELECT run_id, ? FROM runs_to_prune", [refresh.FROZEN])


def _copy_verdicts(connection: Connection) -> None:
    """Keep the judge's verdicts, without their quotes and reasons."""
    found = frame(connection, f"FROM labels WHERE {_DOOMED_VERDICTS}")
    values = list(map(label_privacy.verdict_facts, found["value"]))
    insert(connection, "fresh.labels", found.with_columns(value=pl.Series(values, dtype=pl.String)))


def _copy_expected_calls(connection: Connection, privacy: Privacy) -> None:
    found = frame(connection, f"FROM labels WHERE {_DOOMED_EXPECTED}")
    values = [label_privacy.protected(calls, privacy) for calls in found["value"]]
    insert(connection, "fresh.labels", found.with_columns(value=pl.Series(values, dtype=pl.String)))


def _without_content(evidence: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in evidence.items() if key in _NAMES or isinstance(value, int | float)}
