"""`ReadSession`: read a store without ever writing to it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Unpack

import msgspec
import polars as pl

from tracekit.api.arguments import Filters, as_names, as_selection
from tracekit.checks import registry
from tracekit.compare import ablation, arms
from tracekit.compare.results import Comparison
from tracekit.core.errors import TracekitError
from tracekit.core.progress import Progress, no_progress
from tracekit.diagnosis import loading, runner
from tracekit.diagnosis.result import Diagnosis
from tracekit.explain import runner as explaining
from tracekit.explain.result import Why
from tracekit.explain.wording import Quoting
from tracekit.report import run_view
from tracekit.report.run_view import RunDetail
from tracekit.spending import runner as spending
from tracekit.spending.result import Cost
from tracekit.store import queries, restricted
from tracekit.store.connection import Connection
from tracekit.store.database import Database
from tracekit.store.restricted import QueryResult
from tracekit.store.search import matches
from tracekit.store.selection import Selection, find_run
from tracekit.store.session import ReadOnlyDatabase, count_runs, list_runs


class ReadSession:
    """A read-only view of a store, for servers and dashboards. Get one from `Store.session`.

    It never drains the inbox, derives runs, migrates the store, saves findings or changes the store's
    rules. Each call sees what other processes have stored by then. It holds no lock between calls, needs
    no closing, and can be shared between threads. `**filters` are those of `Store`, except that `check`
    goes by the findings that are already stored.
    """

    def __init__(self, database: Database, progress: Progress) -> None:
        # By its resolved path, since the working folder may have changed since the store was opened.
        settings = msgspec.structs.replace(database.settings, db=str(database.path))
        self._database = ReadOnlyDatabase(settings, database.workers)
        self._progress = progress

    def __repr__(self) -> str:
        return f"ReadSession({str(self.path)!r})"

    @property
    def path(self) -> Path:
        """The store's DuckDB file."""
        return self._database.path

    def runs(
        self,
        *,
        sort: str = "started_at",
        descending: bool = False,
        limit: int | None = None,
        offset: int = 0,
        reason: str | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """List runs, one per row. Only the requested page is loaded.

        Args:
            sort: A column of `runs`, a tag or an attribute. Runs without a value come last.
            descending: Put the largest or newest first.
            limit: The most runs to return; by default all.
            offset: How many runs to skip.
            reason: Only runs that show this reason; `why` gives the ids.
            **filters: Which runs to list.

        Example:
            session.runs(agent="support", sort="cost_usd", descending=True, limit=20)
        """
        selection = explaining.narrowed(self._database, self._selection(filters), reason, self._progress)
        with self._database.reading() as connection:
            return list_runs(connection, selection, sort, descending, limit, offset)

    def matches(self, runs: pl.DataFrame, search: str) -> pl.DataFrame:
        """Find where a text first occurs in each run: `run_id`, `step`, `field` and the `text` around it.

        `step` is null where only the run's own error matches.

        Args:
            runs: A frame with the column `run_id`, such as a page from `runs`.
            search: The text that was searched for.

        Example:
            session.matches(session.runs(search="refund", limit=20), "refund")
        """
        with self._database.reading() as connection:
            return matches(connection, runs, search)

    def count(self, **filters: Unpack[Filters]) -> int:
        """Count runs without loading them.

        Args:
            **filters: Which runs to count.

        Example:
            session.count(since="7d", where={"exit_reason": "max_turns"})
        """
        with self._database.reading() as connection:
            return count_runs(connection, self._selection(filters))

    def show(self, run: str) -> RunDetail:
        """Load one run with its steps and findings.

        Args:
            run: The run's id, the start of that id, or the id that the source gave it.

        Example:
            session.show("4bf92f35").to_dict()
        """
        return load_run(self._database, run)

    def conversation(self, id: str) -> list[RunDetail]:
        """Load the runs of a conversation, oldest first.

        Args:
            id: The runs' `conversation_id`.

        Example:
            [detail.run["turns"] for detail in session.conversation("ticket-4711")]
        """
        return load_conversation(self._database, id)

    def diagnose(self, *, checks: Iterable[str] = (), **filters: Unpack[Filters]) -> Diagnosis:
        """Run the checks. Findings that are already stored are reused; new ones are not saved.

        Args:
            checks: The ids of the checks to run; by default all that are enabled.
            **filters: Which runs to check.

        Example:
            session.diagnose(agent="support").findings
        """
        return explaining.diagnose(self._database, self._selection(filters), as_names(checks), self._progress)

    def why(self, **filters: Unpack[Filters]) -> Why:
        """Say how many runs failed and why, as `Store.why` does. New findings are not saved.

        Args:
            **filters: Which runs to explain.

        Example:
            session.why(agent="support").agents
        """
        return explaining.why(self._database, self._selection(filters), self._progress)

    def cost(self, by: str = "agent", **filters: Unpack[Filters]) -> Cost:
        """Show where the money goes, as `Store.cost` does.

        Args:
            by: agent, model, user, day, week, month, tag, or any column, tag or attribute of the runs.
            **filters: Which runs to price.

        Example:
            session.cost("user").groups
        """
        return spending.cost(self._database, self._selection(filters), by)

    def sql(
        self, query: str | None = None, parameters: Any = None, *, saved: str | None = None
    ) -> pl.DataFrame:
        """Run SQL that you trust. It can read and write other files; see `restricted_sql`.

        Args:
            query: DuckDB SQL.
            parameters: A list of values for `?`, or a mapping for `$name`.
            saved: The name of a saved query, instead of `query`.

        Example:
            session.sql("SELECT count(*) FROM runs WHERE turns > ?", [10])
        """
        text = queries.choose(query, saved)
        with self._database.reading() as connection:
            return queries.run(connection, text, parameters)

    def restricted_sql(
        self,
        query: str | None = None,
        parameters: Any = None,
        *,
        saved: str | None = None,
        max_rows: int = 1000,
        timeout: float = 10,
    ) -> QueryResult:
        """Run one SELECT from a server's client, with no access to other files or the network.

        Args:
            query: One SELECT, DESCRIBE, SHOW or SUMMARIZE statement.
            parameters: A list of values for `?`, or a mapping for `$name`.
            saved: The name of a saved query, instead of `query`.
            max_rows: Further rows are cut off, and the result's `truncated` is then true.
            timeout: Seconds after which the query is stopped with a `TracekitError`.

        Example:
            result = session.restricted_sql("SELECT run_id FROM runs", max_rows=50)
            print(result.rows, result.truncated)
        """
        text = queries.choose(query, saved)
        with self._database.reading() as connection:
            return restricted.run(connection, self.path, text, parameters, max_rows, timeout)

    def is_behind(self) -> bool:
        """Whether there are spans in the inbox, or runs to derive, that this session does not show yet.

        Example:
            if session.is_behind():
                print("Run `tracekit sync` to see the newest runs.")
        """
        return self._database.is_behind()

    def _selection(self, filters: Filters) -> Selection:
        selection = as_selection(filters)
        if selection.check is not None:
            registry.chosen([selection.check], self._database.settings)  # Refuses an unknown id.
        return selection


def load_run(database: Database, run: str) -> RunDetail:
    with database.reading() as connection:
        run_id = find_run(connection, run)
    if run_id is None:
        raise TracekitError(f"there is no run {run!r} in {database.path}.", "`tracekit runs` lists the runs.")
    findings = runner.findings_of(database, run_id)
    with database.reading() as connection:
        return _loaded(database, connection, run_id, findings)


def load_conversation(database: Database, id: str) -> list[RunDetail]:
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(conversation=id))
    if runs.is_empty():
        raise TracekitError(
            f"there is no conversation {id!r} in {database.path}.",
            "`tracekit show RUN` names the conversation of a run.",
        )
    findings = runner.findings_by_cause(database, runs)
    with database.reading() as connection:
        return [_loaded(database, connection, run_id, findings) for run_id in runs["run_id"]]


def compare_variants(
    database: Database,
    variants: list[str],
    by: str,
    selection: Selection,
    metric: str | None,
    quoting: Quoting,
    margin: float | None = None,
    role: str | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    if len(set(variants)) < max(len(variants), 2):
        raise TracekitError("a comparison needs a baseline and at least one variant, all different.")
    return ablation.compare(
        arms.load(database, variants, by, selection, progress), by, metric, margin, role, quoting
    )


def _loaded(database: Database, connection: Connection, run_id: str, findings: pl.DataFrame) -> RunDetail:
    return dataclasses.replace(run_view.load(connection, run_id, findings), _settings=database.settings)
