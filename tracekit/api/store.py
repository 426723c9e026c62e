"""`Store`: one thin method for each thing that can be done with a store."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from tracekit.api.arguments import Filters, PathLike, as_names, as_paths, as_selection
from tracekit.api.session import ReadSession, compare_variants, load_conversation, load_run
from tracekit.cases import building
from tracekit.cases import files as case_files
from tracekit.cases.files import WrittenCase
from tracekit.checks.agents import by_agent
from tracekit.checks.pieces import Pieces
from tracekit.compare import ablation, arms, caps, pipeline, team
from tracekit.compare.results import Comparison
from tracekit.core import config
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.progress import Progress, no_progress
from tracekit.core.workers import Workers
from tracekit.diagnosis import doctor, loading, runner
from tracekit.diagnosis.result import Diagnosis
from tracekit.explain import runner as explaining
from tracekit.explain.result import Why
from tracekit.explain.wording import Quoting
from tracekit.ingest import sources
from tracekit.ingest.follow import follow
from tracekit.ingest.pipeline import Ingested, catch_up, catch_up_shards, ingest
from tracekit.ingest.reader import Options
from tracekit.judge import prompt
from tracekit.judge.job import Job
from tracekit.judge.job import Options as JudgeOptions
from tracekit.report import conversation_page, files, run_view, weekly
from tracekit.report.published import Report
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.spending import runner as spending
from tracekit.spending.result import Cost
from tracekit.store import exporting, pruning, queries
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.pruning import Pruned
from tracekit.store.selection import Selection, is_conversation
from tracekit.store.session import count_runs, list_runs

if TYPE_CHECKING:
    from tracekit.alerts.result import Alerted
    from tracekit.validation.labelling import Labelled
    from tracekit.validation.validating import Validation


class Store:
    """A tracekit store. Get one from `tracekit.open`; the constructor is not public.

    It holds no lock between calls and needs no closing. Each method first stores any newly recorded spans;
    use `session` to read without writing.

    Methods that take `**filters` accept these keywords:
        agent: Only this agent's runs.
        since: Only runs that started at or after this date, time or age, such as "2026-06-15" or "7d".
        until: Only runs that started before this date, time or age.
        where: Columns, tags or attributes, and the values they must have: `{"variant": "baseline"}`. Or one
            or more conditions as text: `["turns>10", "exit_reason!=completed"]`.
        search: Only runs with this text, in any case, in a message, arguments, a result or an error.
        check: Only runs with a finding of this check that has not been dismissed.
        tool: Only runs that called this tool.
        user: Only runs with this user id.
        conversation: Only runs with this conversation id.

    Example:
        store = tracekit.open("agents.duckdb")
        store.runs(agent="support", since="7d")
    """

    def __init__(
        self,
        settings: config.Settings,
        progress: Progress = no_progress,
        workers: Workers | None = None,
        *,
        sync_once: bool = False,
    ) -> None:
        self._database = Database(settings, workers)
        self._progress = progress
        self._sync_once = sync_once  # A command syncs before its first read only.
        self._has_synced = False

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @property
    def path(self) -> Path:
        """The store's DuckDB file."""
        return self._database.path

    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        format: str | None = None,
        set: Mapping[str, Any] | None = None,
        map: Mapping[str, str] | None = None,
    ) -> Ingested:
        """Load logs into the store. Loading a file again adds nothing twice.

        Bad records do not raise: they are listed in the result's `problems`.

        Args:
            *paths: Files, folders, globs or URLs.
            format: The files' format, if it is not detected.
            set: Labels for every run that is loaded, such as `{"variant": "baseline"}`.
            map: For a home-made log, which column holds each field: `{"id": "ticket"}`.

        Example:
            store.ingest("logs/", set={"variant": "baseline"}).new_runs
        """
        options = Options.checked(format, set, map)
        self._database.apply_settings()
        summary = ingest(self._database, sources.find(as_paths(paths)), options, self._progress)
        self._has_synced = True
        return summary

    def follow(
        self,
        *paths: PathLike | Iterable[PathLike],
        format: str | None = None,
        set: Mapping[str, Any] | None = None,
        map: Mapping[str, str] | None = None,
        seconds: float = 1.0,
    ) -> Iterator[Ingested]:
        """Ingest files as they grow, for as long as you iterate. Yields a summary after each poll.

        Args:
            *paths: Files, folders or globs.
            format: The files' format, if it is not detected.
            set: Labels for every run that is loaded, such as `{"variant": "baseline"}`.
            map: For a home-made log, which column holds each field: `{"id": "ticket"}`.
            seconds: The time between polls.

        Example:
            for summary in store.follow("logs/"):
                print(summary.new_runs)
        """
        options = Options.checked(format, set, map)
        self._database.apply_settings()
        yield from follow(self._database, as_paths(paths), options, seconds, self._progress)

    def prune(
        self,
        *,
        content_only: bool = False,
        everything: bool = False,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Pruned:
        """Permanently delete runs, or only their content.

        Args:
            content_only: Delete messages, arguments and results, but keep counts and findings.
            everything: Prune every run. Without it, at least one filter is required.
            dry_run: Only count what would be deleted.
            **filters: Which runs to prune; see `Store`.

        Example:
            store.prune(until="90d", content_only=True)
        """
        if as_selection(filters) == Selection() and not everything:
            raise TracekitError(
                "prune needs to know which runs to delete.",
                "give an age (--older-than 90d), a filter, or --all.",
            )
        database, selection = self._synced(), self._selection(filters)
        if content_only and not dry_run:  # Checks that need content cannot run afterwards.
            runner.diagnose(database, selection, (), self._progress)
        return pruning.prune(database, selection, content_only, dry_run, self._progress)

    def export(
        self,
        file: PathLike,
        *,
        format: str | None = None,
        table: str | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Write a table as Parquet or CSV, or the spans as OTLP. Returns the number of rows or spans.

        Args:
            file: The file to write, or "-" for stdout.
            format: "parquet", "csv", "otlp" or "otlp-protobuf"; by default taken from the file name.
            table: "runs" (the default), "invocations", "steps", "findings", "spans" or "labels".
            **filters: Which runs to export; see `Store`.

        Example:
            store.export("steps.parquet", table="steps", since="7d")
        """
        database, selection = self._synced(), self._selection(filters)
        if table == "findings":
            runner.diagnose(database, selection, (), self._progress)
        return exporting.export(database, os.fspath(file), format, table, selection, self._progress)

    def sync(self, *, rebuild: bool = False) -> int:
        """Store the spans in the inbox, apply this handle's settings and bring the runs up to date.

        Returns the number of new or updated spans.

        Args:
            rebuild: Derive every run from its spans again, for example after installing a dialect.

        Example:
            store.sync()
        """
        if not self._database.inbox.files():
            with self._database.reading():
                pass  # A mistyped path should be an error, not a new, empty store.
        self._database.apply_settings()
        if rebuild:
            self._database.make_stale()
        catch_up_shards(self._database, self._progress)
        written = once.sync(self._database, self._progress)
        self._has_synced = True
        return written.new + written.updated

    def session(self, *, sync: bool = False) -> ReadSession:
        """Start a read session, which never writes to the store.

        Args:
            sync: First store any newly recorded spans, as the other methods do.

        Example:
            session = store.session()
            session.runs(sort="turns", descending=True, limit=10)
        """
        return ReadSession(self._synced() if sync else self._database, self._progress)

    def runs(
        self,
        *,
        reason: str | None = None,
        sort: str = "started_at",
        descending: bool = False,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> pl.DataFrame:
        """List runs, one per row, by default oldest first. To page them, use `session`.

        Args:
            reason: Only runs that show this reason; `why` gives the ids.
            sort: A column, tag or attribute. Runs without a value come last.
            descending: Put the largest or newest first.
            limit: The most runs to return; by default all.
            **filters: Which runs to list; see `Store`.

        Example:
            store.runs(search="refund", where="turns>10", sort="cost_usd", descending=True)
        """
        return find_runs(self, filters, reason, sort, descending, limit)[0]

    def show(self, run: str) -> RunDetail:
        """Load one run with its steps and findings.

        Args:
            run: The run's id, the start of that id, or the id that the source gave it.

        Example:
            store.show("4bf92f35").to_dict()
        """
        return load_run(self._synced(), run)

    def write_run(self, run: str, file: PathLike, *, content: bool = True) -> None:
        """Write one run as an HTML page, with secrets masked.

        Args:
            run: The run's id, the start of that id, or the id that the source gave it.
            file: The page's path, ending in .html.
            content: False leaves out messages, arguments and results.

        Example:
            store.write_run("4bf92f35", "run.html")
        """
        _require_html(file, "run")
        detail, screen = self.show(run), Screen(self._database.settings, content)
        files.write(file, lambda: run_view.page(detail, screen), detail.to_dict)

    def case(self, run: str, file: PathLike, *, force: bool = False) -> WrittenCase:
        """Turn a run into a pytest regression test, with its messages and tool results in a JSON file beside it.

        Args:
            run: The run's id, the start of that id, or the id that the source gave it.
            file: The test's path, ending in .py.
            force: Replace the test and its data file even if they have been edited.

        Example:
            store.case("4bf92f35", "tests/test_refund.py")
        """
        return case_files.write(building.draft(self._database, self.show(run)), file, force)

    def conversation(self, id: str) -> list[RunDetail]:
        """Load the runs of a conversation, oldest first.

        Args:
            id: The runs' `conversation_id`.

        Example:
            [detail.run["turns"] for detail in store.conversation("ticket-4711")]
        """
        return load_conversation(self._synced(), id)

    def write_conversation(self, id: str, file: PathLike, *, content: bool = True) -> None:
        """Write the runs of a conversation as one HTML page, with secrets masked.

        Args:
            id: The runs' `conversation_id`.
            file: The page's path, ending in .html.
            content: False leaves out messages, arguments and results.

        Example:
            store.write_conversation("ticket-4711", "ticket.html")
        """
        _require_html(file, "conversation")
        details, screen = self.conversation(id), Screen(self._database.settings, content)
        files.write(file, lambda: conversation_page.page(details, screen), list)

    def report(
        self,
        *,
        week: str | None = None,
        tz: str = "UTC",
        content: bool = True,
        everything: bool = False,
        **filters: Unpack[Filters],
    ) -> Report:
        """Build the report for a period: by default, the last complete week.

        Args:
            week: An ISO week, such as "2026-W48". For any other period, give `since` and `until`.
            tz: The time zone in which weeks begin, such as "Europe/Paris".
            content: False leaves out messages, arguments and results.
            everything: Cover every run instead of one period.
            **filters: Which runs to include; see `Store`.

        Example:
            store.report(week="2026-W48").write("report.html")
        """
        if everything and (week or filters.get("since") or filters.get("until")):
            raise TracekitError(
                "--all covers every run, so no period can be chosen.", "leave out one of the two."
            )
        return Report(
            weekly.gather(
                self._synced(), self._selection(filters), week, tz, content, everything, self._progress
            )
        )

    def diagnose(self, *, checks: Iterable[str] = (), **filters: Unpack[Filters]) -> Diagnosis:
        """Run the checks and return their findings, most severe first.

        Args:
            checks: The ids of the checks to run; by default all that are enabled.
            **filters: Which runs to check; see `Store`.

        Example:
            store.diagnose(agent="support", since="7d").findings
        """
        return explaining.diagnose(self._synced(), self._selection(filters), as_names(checks), self._progress)

    def why(self, **filters: Unpack[Filters]) -> Why:
        """Say how many of each agent's runs failed and for what reasons, and rank those without an outcome.

        Args:
            **filters: Which runs to explain; see `Store`.

        Example:
            for reason in store.why(agent="support").agents[0].reasons:
                print(reason.title, reason.summary)
        """
        return explaining.why(self._synced(), self._selection(filters), self._progress)

    def cost(self, by: str = "agent", **filters: Unpack[Filters]) -> Cost:
        """Show where the money goes: spend by a key, what the input tokens consist of, and what would save some.

        Args:
            by: agent, model, user, day, week, month, tag, or any column, tag or attribute of the runs.
            **filters: Which runs to price; see `Store`.

        Example:
            store.cost("model", since="7d").groups
        """
        return spending.cost(self._synced(), self._selection(filters), by)

    def judge(
        self,
        model: str,
        *,
        base_url: str | None = None,
        modes: Iterable[str] = (),
        sample: int = 100,
        seed: int = 0,
        unexplained: bool = False,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        price: tuple[float, float] | None = None,
        context: int = 8192,
        max_output: int | None = None,
        timeout: float = 300,
        retry_unjudged: bool = False,
        **filters: Unpack[Filters],
    ) -> Job:
        """Plan a job that asks a model to judge a random sample of runs.

        Nothing is sent until you call the job's `run`.

        Args:
            model: The judge model's name.
            base_url: An OpenAI-compatible endpoint; by default OPENAI_BASE_URL.
            modes: The MAST failure modes to ask about, such as "1.3"; leave empty for the default set.
            sample: How many runs to judge.
            seed: Seeds the random sample.
            unexplained: Sample only the failed runs for which `why` has no reason.
            max_cost: The spending limit in dollars; by default 1.
            max_tokens: The token limit. A model with no known price needs this or `price`.
            price: Dollars per million input and output tokens.
            context: The most tokens in one call.
            max_output: The most tokens in one reply.
            timeout: Seconds to wait for each reply.
            retry_unjudged: Ask, and pay, again where an earlier verdict was discarded.
            **filters: Which runs to sample from; see `Store`.

        Example:
            store.judge("gpt-4o-mini", sample=50, max_cost=0.5).run()
        """
        options = JudgeOptions(
            model=model,
            base_url=base_url,
            modes=prompt.chosen(modes),
            sample=sample,
            seed=seed,
            max_cost=max_cost,
            max_tokens=max_tokens,
            price=price,
            context=context,
            max_output=max_output,
            timeout=timeout,
            retry_unjudged=retry_unjudged,
        )
        database, selection = self._synced(), self._selection(filters)
        if unexplained:
            selection = explaining.unexplained(database, selection, self._progress)
        return Job(database, selection, options, self._progress)

    def label(
        self,
        run: str | int | None = None,
        labels: Mapping[str, Any] | Iterable[str] = (),
        *,
        file: PathLike | None = None,
        remove: bool = False,
        where: Mapping[str, Any] | str | Iterable[str] | None = None,
        **values: Any,
    ) -> Labelled:
        """Label one run, or many from a file.

        A file's bad rows do not raise: they are listed in the result's `problems`.

        Args:
            run: The run's id, the start of that id, the id that the source gave it, or its task id.
            labels: Labels as a mapping, for names that are not valid keywords. With `remove`, the names to
                remove.
            file: A CSV, Excel, JSON Lines or JSON file of labels, instead of `run`.
            remove: Remove the file's labels, the named ones, or else all of the run's.
            where: Only match runs that pass this filter; see `Store`.
            **values: Labels such as `success`, `score`, `expected` (the task's tool calls), `modes`, `blame` or a tag
                of your own. With `file`, only `map={"encoding": "cp1251"}`, which names the file's encoding.

        Example:
            store.label("t-17", success=False, modes={"1.3": [4, 5]})
        """
        from tracekit.validation import labelling

        mapping = values.pop("map", None) if file is not None else None  # For one run, "map" is a tag.
        if (run is None) == (file is None) or (file is not None and (labels or values)):
            raise TracekitError("give either a run and its labels, or a file.")
        labeller = labelling.Labeller(self._synced(), as_selection({"where": where}), self._progress)
        if file is not None:
            return labeller.load(os.fspath(file), remove, mapping)
        if remove:
            return labeller.remove(str(run), [*as_names(labels), *values])
        if labels and not isinstance(labels, Mapping):
            raise TracekitError("labels need values.", 'give a mapping, such as {"1.3": True}.')
        return labeller.label(str(run), {**(labels if isinstance(labels, Mapping) else {}), **values})

    def dismiss(self, finding_id: str, reason: str = "", *, undo: bool = False) -> Labelled:
        """Stop reporting one finding.

        Args:
            finding_id: The finding's id, from the diagnosis.
            reason: Why it is dismissed.
            undo: Report the finding again.

        Example:
            store.dismiss(store.diagnose().findings["finding_id"][0], "polling is intended")
        """
        from tracekit.validation import labelling

        return labelling.dismiss(self._synced(), finding_id, reason, undo, self._progress)

    def validate(
        self,
        *,
        checks: Iterable[str] = (),
        modes: Iterable[str] = (),
        judge: bool = False,
        against: str | None = None,
        by: str | None = None,
        severity: str | None = None,
        **filters: Unpack[Filters],
    ) -> Validation:
        """Score checks, MAST failure modes or the judge against your labels.

        By default, everything that has labels is scored.

        Args:
            checks: The ids of the checks to score.
            modes: The MAST modes to score, such as "1.3".
            judge: Score the judge's verdicts.
            against: The label to treat as the truth: "failure" for failed outcomes, a mode, a check id or a
                tag.
            by: Also score each value of this column or tag separately.
            severity: The lowest severity that counts as flagging a run.
            **filters: Which runs to score; see `Store`.

        Example:
            store.validate(checks=["phantom-action"], against="failure")
        """
        from tracekit.validation import validating  # NumPy is slow to load, and nothing else needs it.

        request = validating.Request(as_names(checks), as_names(modes), judge, against, by, severity)
        return validating.validate(self._synced(), self._selection(filters), request, self._progress)

    def compare(
        self,
        *variants: str,
        by: str = "variant",
        metric: str | None = None,
        margin: float | None = None,
        role: str | None = None,
        **filters: Unpack[Filters],
    ) -> Comparison:
        """Compare variants of an agent with a baseline.

        Args:
            *variants: The baseline, then one or more variants. Each is a value of `by`.
            by: The column or tag that tells the variants apart.
            metric: "success" or "score"; by default success, if it is recorded.
            margin: The largest difference that counts as equal; by default 0.05, or 5% of the scores' range.
            role: The part that the variant removes. If given, the result says whether to keep it.
            **filters: Which runs to compare; see `Store`.

        Example:
            store.compare("baseline", "no-critic")
        """
        database, selection = self._synced(), self._selection(filters)
        return compare_variants(
            database, list(variants), by, selection, metric, _masked(database), margin, role, self._progress
        )

    def whatif_caps(
        self, limits: Mapping[str, Sequence[float]] | None = None, **filters: Unpack[Filters]
    ) -> list[caps.Caps]:
        """Estimate what other limits would have done to each agent's runs, and recommend limits.

        Args:
            limits: The values to try for each limit; by default they are chosen from the runs.
            **filters: Which runs to replay; see `Store`.

        Example:
            store.whatif_caps({"turns": [10, 14]}, agent="research")
        """
        for name in (limits or {}).keys() - caps.LIMITS:
            raise TracekitError(f"there is no limit called {name!r}.", suggest(name, caps.LIMITS))
        return caps.replay(self._outlines(filters), limits or {}, self._database)

    def whatif_pipeline(self, *, top: int = 3, **filters: Unpack[Filters]) -> list[pipeline.Pipeline]:
        """Estimate the effect of replacing each agent's most common tool sequences with fixed code.

        Args:
            top: How many sequences to replace per agent.
            **filters: Which runs to use; see `Store`.

        Example:
            store.whatif_pipeline(top=2, agent="triage")
        """
        return pipeline.plan(self._outlines(filters), top)

    def whatif_team(
        self, parameters: Mapping[str, float] | None = None, **filters: Unpack[Filters]
    ) -> team.Team:
        """Estimate what a team of agents would cost.

        Args:
            parameters: The cost model's parameters, which docs/cost.md lists.
            **filters: With `agent`, missing parameters are fitted from the runs where it is the top-level
                agent.

        Example:
            store.whatif_team(agent="planner")
        """
        fitted = {}
        if name := filters.get("agent"):
            found = next(by_agent(self._outlines(filters), [name]), None)
            if found is None or found.led.is_empty():
                raise TracekitError(
                    f"no finished run has {name!r} as its top-level agent.", "`tracekit runs` lists them."
                )
            fitted = team.fit(found)
        return team.price(dict(parameters or {}), fitted)

    def alert(
        self,
        to: str | Iterable[str] | None = None,
        *,
        dry_run: bool = False,
        content: bool | None = None,
        weekly: bool | None = None,
    ) -> Alerted:
        """Look once for new errors, worsenings, silent agents and broken rules, and send what is new.

        A failed delivery does not raise: it is listed in the result's `problems`, and the next look tries again.

        Args:
            to: The URLs to send to; by default the `alert_to` setting. Without any, alerts are only returned.
            dry_run: Return what would be sent. Send and remember nothing.
            content: Quote the example run, with secrets masked; by default the setting `alerts.content`.
            weekly: Also send last week's summary, once; by default the setting `alerts.weekly`.

        Example:
            for alert in store.alert().alerts:
                print(alert.agent, alert.title, alert.details)
        """
        from tracekit.alerts import delivery
        from tracekit.alerts import runner as alerting

        settings = self._database.settings
        destinations = delivery.destinations(settings.alert_to if to is None else to)
        return alerting.look(
            self._synced(),
            destinations,
            datetime.now(UTC),
            self._progress,
            dry_run=dry_run,
            content=settings.alerts.content if content is None else content,
            weekly=settings.alerts.weekly if weekly is None else weekly,
        )

    def open_alerts(self) -> Alerted:
        """List the problems that have not cleared, and the mutes, as the last look left them.

        Example:
            [alert.id for alert in store.open_alerts().open]
        """
        from tracekit.alerts import runner as alerting
        from tracekit.alerts import state

        return alerting.current(self._database, state.load(self._synced(), datetime.now(UTC)))

    def mute(self, target: str, until: datetime | str | None = None, *, undo: bool = False) -> None:
        """Send nothing about one problem, or about one agent. A problem that outlasts its mute is sent then.

        Args:
            target: An alert's id, or an agent's name.
            until: A time, or a length of time such as "7d"; by default for good.
            undo: End the mute.

        Example:
            store.mute("support", "2d")
        """
        from tracekit.alerts import state

        state.mute(self._synced(), target, until, undo, datetime.now(UTC))

    def doctor(self, **filters: Unpack[Filters]) -> dict[str, Any]:
        """Report what the store holds, what the telemetry lacks, and how to record it.

        Args:
            **filters: Which runs to examine; see `Store`.

        Example:
            store.doctor(since="7d")
        """
        return doctor.examine(self._synced(), self._selection(filters))

    def sql(
        self, query: str | None = None, parameters: Any = None, *, saved: str | None = None
    ) -> pl.DataFrame:
        """Run SQL on the store, which is opened read-only.

        The SQL can read and write other files. For SQL that you do not trust, use
        `ReadSession.restricted_sql`.

        Args:
            query: DuckDB SQL.
            parameters: A list of values for `?`, or a mapping for `$name`.
            saved: The name of a saved query, instead of `query`.

        Example:
            store.sql("SELECT agent, avg(turns) FROM runs GROUP BY ALL")
        """
        text = queries.choose(query, saved)
        return self.session(sync=True).sql(text, parameters)

    def _outlines(self, filters: Filters) -> Pieces:
        database, selection = self._synced(), self._selection(filters)
        with database.reading() as connection:
            runs = loading.select_slim_runs(connection, selection).filter("finished")
        return loading.outlines(database, runs)

    def _selection(self, filters: Filters) -> Selection:
        """Call it after `_synced`, since a filter by check runs that check."""
        return runner.with_check_run(self._database, as_selection(filters), self._progress)

    def _synced(self) -> Database:
        if not (self._sync_once and self._has_synced):
            catch_up(self._database, self._progress)
            self._has_synced = True
        return self._database


def find_runs(
    store: Store, filters: Filters, reason: str | None, sort: str, descending: bool, limit: int | None
) -> tuple[pl.DataFrame, int]:
    """The first runs that pass the filters, and how many pass in all."""
    database = store._synced()
    selection = explaining.narrowed(database, store._selection(filters), reason, store._progress)
    with database.reading() as connection:
        runs = list_runs(connection, selection, sort, descending, limit, 0)
        return runs, count_runs(connection, selection) if runs.height == limit else runs.height


def names_conversation(store: Store, id: str) -> bool:
    """Whether `tracekit show` takes an id for that of a conversation."""
    with store._synced().reading() as connection:
        return is_conversation(connection, id)


def compare_stores(
    stores: Mapping[str, Store],
    *,
    metric: str | None = None,
    margin: float | None = None,
    role: str | None = None,
    **filters: Unpack[Filters],
) -> Comparison:
    """Like `Store.compare`, where each variant's runs are in a store of their own."""
    databases = {name: store._synced() for name, store in stores.items()}
    homes = {name: (databases[name], store._selection(filters)) for name, store in stores.items()}
    loaded = arms.load_each(homes, "variant", next(iter(stores.values()))._progress)
    return ablation.compare(loaded, "variant", metric, margin, role, _masked(next(iter(databases.values()))))


def _require_html(file: PathLike, what: str) -> None:
    if files.kind(file) != "html":
        raise TracekitError(
            f"a {what} is written as HTML, not as {file}.", "end the name in .html, or use --json."
        )


def _masked(database: Database) -> Quoting:
    """A comparison gets passed on, in any format, so what it quotes from runs has its secrets masked."""
    screen = Screen(database.settings, content=True)
    return Quoting(screen.content, screen.name)
