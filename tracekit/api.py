"""The Python API. Each command is a thin call into it."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import msgspec
import polars as pl

from tracekit.checks import registry
from tracekit.checks.inputs import Outlines
from tracekit.compare import ablation, arms, caps, pipeline, team
from tracekit.compare.results import Comparison
from tracekit.core import config
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.progress import Progress, no_progress
from tracekit.core.workers import Workers
from tracekit.diagnosis import doctor, loading, runner
from tracekit.diagnosis.result import Diagnosis
from tracekit.ingest import sources
from tracekit.ingest.follow import follow
from tracekit.ingest.pipeline import Ingested, catch_up, catch_up_shards, ingest
from tracekit.ingest.reader import Options
from tracekit.judge import prompt
from tracekit.judge.job import Job
from tracekit.judge.job import Options as JudgeOptions
from tracekit.report import files, run_view, weekly
from tracekit.report.published import Report
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.store import exporting, pruning, queries, shards
from tracekit.store.connection import frame
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.pruning import Pruned
from tracekit.store.selection import Moment, Selection, find_run

if TYPE_CHECKING:
    from tracekit.validation.labelling import Labelled
    from tracekit.validation.validating import Validation

PathLike = str | os.PathLike[str]


class Filters(TypedDict, total=False):
    agent: str | None
    since: Moment | None
    until: Moment | None
    where: Mapping[str, Any] | None


class Store:
    """A tracekit store. It holds no lock between calls, and needs no closing.

    Get one from `tracekit.open`: the constructor is not public.

    Methods that read runs take the same filters: `agent`, `since` and `until` (a date, a time, or an
    age such as "7d"), and `where` (columns or tags, and the values they must have).
    """

    def __init__(
        self, settings: config.Settings, progress: Progress = no_progress, workers: Workers | None = None
    ) -> None:
        self._database = Database(settings, workers)
        self._progress = progress

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def __enter__(self) -> Store:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @property
    def path(self) -> Path:
        return self._database.path

    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        format: str | None = None,
        set: Mapping[str, Any] | None = None,
        map: Mapping[str, str] | None = None,
    ) -> Ingested:
        """Load files, folders, globs or URLs. Bad records do not raise: they are in the result's `problems`.

        `set` labels the runs; `map` names the columns of a home-made log.
        """
        options = Options.checked(format, set, map)
        return ingest(self._database, sources.find(_flat(paths)), options, self._progress)

    def follow(
        self,
        *paths: PathLike | Iterable[PathLike],
        format: str | None = None,
        set: Mapping[str, Any] | None = None,
        map: Mapping[str, str] | None = None,
        seconds: float = 1.0,
    ) -> Iterator[Ingested]:
        """Ingest files as they grow, for as long as you iterate. Yields after each look, `seconds` apart."""
        options = Options.checked(format, set, map)
        yield from follow(self._database, _flat(paths), options, seconds, self._progress)

    def prune(
        self,
        *,
        content_only: bool = False,
        everything: bool = False,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Pruned:
        """Delete the runs that fit the filters, or only their content. Use `until="90d"` for an age."""
        selection = _selection(filters)
        if selection == Selection() and not everything:
            raise TracekitError(
                "prune needs to know which runs.", "give an age (--older-than 90d), a filter, or --all."
            )
        if content_only and not dry_run:  # These findings cannot be made afterwards.
            runner.diagnose(self._current(), selection, (), self._progress)
        return pruning.prune(self._current(), selection, content_only, dry_run, self._progress)

    def export(
        self,
        file: PathLike,
        *,
        format: str | None = None,
        table: str | None = None,
        **filters: Unpack[Filters],
    ) -> int:
        """Write a table as Parquet or CSV, or the spans as OTLP. Returns how many rows or spans."""
        if table == "findings":
            self.diagnose(**filters)
        return exporting.export(
            self._current(), os.fspath(file), format, table, _selection(filters), self._progress
        )

    def sync(self, *, rebuild: bool = False) -> int:
        """Drain the inbox and re-derive what is stale, or with `rebuild` every run.

        Returns how many spans were new or updated.
        """
        if not self._database.inbox.files():
            with self._database.reading():
                pass  # A mistyped path should be an error, not a new, empty store.
        if rebuild:
            self._database.make_stale()
        catch_up_shards(self._database, self._progress)
        written = once.sync(self._database, self._progress)
        return written.new + written.updated

    def runs(self, **filters: Unpack[Filters]) -> pl.DataFrame:
        """One row per run, oldest first."""
        with self._current().reading() as connection:
            condition, parameters = _selection(filters).sql(connection)
            sql = f"SELECT * EXCLUDE (batch) FROM runs WHERE {condition} ORDER BY started_at, run_id"
            return frame(connection, sql, parameters)

    def show(self, run: str) -> RunDetail:
        """One run with its steps and findings. `run` is its id, the start of it, or the source's own id."""
        with self._current().reading() as connection:
            run_id = find_run(connection, run)
        if run_id is None:
            raise TracekitError(f"there is no run {run!r} in {self.path}.", "`tracekit runs` lists the runs.")
        findings = runner.findings_of(self._database, run_id)
        with self._database.reading() as connection:
            return run_view.load(connection, run_id, findings)

    def write_run(self, run: str, file: PathLike, *, content: bool = True) -> None:
        """Write one run as an HTML page, with secrets masked or with no content at all."""
        if files.kind(file) != "html":
            raise TracekitError(
                f"a run is written as HTML, not as {file}.", "end the name in .html, or use --json."
            )
        detail, screen = self.show(run), Screen(self._database.settings, content)
        files.write(file, lambda: run_view.page(detail, screen), detail.to_dict)

    def report(
        self,
        *,
        week: str | None = None,
        tz: str = "UTC",
        content: bool = True,
        everything: bool = False,
        **filters: Unpack[Filters],
    ) -> Report:
        """The diagnosis of a week such as "2026-W48", of `since` to `until`, or of the last complete week."""
        if everything and (week or filters.get("since") or filters.get("until")):
            raise TracekitError(
                "--all covers every run, so no period can be chosen.", "leave out one of the two."
            )
        return Report(
            weekly.gather(self._current(), _selection(filters), week, tz, content, everything, self._progress)
        )

    def diagnose(self, *, checks: Iterable[str] = (), **filters: Unpack[Filters]) -> Diagnosis:
        """Run the checks: all that are switched on, or those named."""
        return runner.diagnose(self._current(), _selection(filters), _names(checks), self._progress)

    def judge(
        self,
        model: str,
        *,
        base_url: str | None = None,
        modes: Iterable[str] = (),
        sample: int = 100,
        seed: int = 0,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        price: tuple[float, float] | None = None,
        context: int = 8192,
        max_output: int | None = None,
        timeout: float = 300,
        retry_unjudged: bool = False,
        **filters: Unpack[Filters],
    ) -> Job:
        """Plan to ask a model about a random `sample` of runs. Nothing is sent until you call the job's `run`.

        `base_url` defaults to OPENAI_BASE_URL. `max_cost` defaults to one dollar; a model without a known
        price needs `price` (dollars per million input and output tokens) or `max_tokens`. `context` and
        `max_output` are the tokens of one call and of its reply. `retry_unjudged` pays again for the
        verdicts that were dropped.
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
        return Job(self._current(), _selection(filters), options, self._progress)

    def label(
        self,
        run: str | int | None = None,
        labels: Mapping[str, Any] | Iterable[str] = (),
        *,
        file: PathLike | None = None,
        remove: bool = False,
        where: Mapping[str, Any] | None = None,
        **values: Any,
    ) -> Labelled:
        """Label one run, as in `label("t-17", success=False, modes={"1.3": [4, 5]})`, or many from `file`.

        A file's bad rows do not raise: they are in the result's `problems`. `remove` takes off the file's
        labels, those named in `labels`, or all of the run's. `where` limits the runs that can be meant.
        `map={"encoding": "cp1251"}` names the encoding of `file`.
        """
        from tracekit.validation import labelling

        mapping = values.pop("map", None) if file is not None else None  # For one run, "map" is a tag.
        if (run is None) == (file is None) or (file is not None and (labels or values)):
            raise TracekitError("give either a run and its labels, or a file.")
        labeller = labelling.Labeller(self._current(), Selection(where=where or {}), self._progress)
        if file is not None:
            return labeller.load(os.fspath(file), remove, mapping)
        if remove:
            return labeller.remove(str(run), [*_names(labels), *values])
        if labels and not isinstance(labels, Mapping):
            raise TracekitError("labels need values.", 'give a mapping, such as {"1.3": True}.')
        return labeller.label(str(run), {**(labels if isinstance(labels, Mapping) else {}), **values})

    def dismiss(self, finding_id: str, reason: str = "", *, undo: bool = False) -> Labelled:
        """Stop reporting one finding, or with `undo` report it again."""
        from tracekit.validation import labelling

        return labelling.dismiss(self._current(), finding_id, reason, undo, self._progress)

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
        """Score checks, MAST modes or the judge against labels. By default, whatever has labels.

        `against` is "failure" for failed outcomes, a mode, a check id or a tag. `by` also scores each
        value of a column or tag. `severity` is the least that flags a run.
        """
        from tracekit.validation import validating  # NumPy is slow to load, and nothing else needs it.

        request = validating.Request(_names(checks), _names(modes), judge, against, by, severity)
        return validating.validate(self._current(), _selection(filters), request, self._progress)

    def compare(
        self,
        *variants: str,
        by: str = "variant",
        metric: str | None = None,
        margin: float | None = None,
        role: str | None = None,
        **filters: Unpack[Filters],
    ) -> Comparison:
        """Compare variants with the first, the baseline. They are values of the column or tag `by`."""
        if len(set(variants)) < max(len(variants), 2):
            raise TracekitError("a comparison needs a baseline and at least one variant, all different.")
        loaded = arms.load(self._current(), list(variants), by, _selection(filters), self._progress)
        return ablation.compare(loaded, by, metric, margin, role)

    def whatif_caps(
        self, limits: Mapping[str, Sequence[float]] | None = None, **filters: Unpack[Filters]
    ) -> list[caps.Caps]:
        """Replay each agent's runs under other limits, such as `{"turns": [10, 14]}`, and recommend some."""
        for name in (limits or {}).keys() - caps.LIMITS:
            raise TracekitError(f"there is no limit called {name!r}.", suggest(name, caps.LIMITS))
        return caps.replay(*self._outlines(filters), limits or {}, self._database)

    def whatif_pipeline(self, *, top: int = 3, **filters: Unpack[Filters]) -> list[pipeline.Pipeline]:
        """What putting each agent's `top` commonest tool sequences in code would mean."""
        return pipeline.plan(self._database, self._outlines(filters)[1], top)

    def whatif_team(
        self, parameters: Mapping[str, float] | None = None, **filters: Unpack[Filters]
    ) -> team.Team:
        """Price a team. With an `agent`, parameters that are not given are fitted from the runs it leads."""
        fitted = {}
        if name := filters.get("agent"):
            agents = loading.by_agent(*self._outlines(filters), self._database.settings)
            found = next((each for each in agents if each.agent == name and each.led.height), None)
            if found is None:
                raise TracekitError(
                    f"no finished run has {name!r} as its top-level agent.", "`tracekit runs` lists them."
                )
            fitted = team.fit(found)
        return team.price(dict(parameters or {}), fitted)

    def doctor(self, **filters: Unpack[Filters]) -> dict[str, Any]:
        """What the store holds, what the telemetry lacks, and how to record it."""
        return doctor.examine(self._current(), _selection(filters))

    def sql(
        self, query: str | None = None, parameters: Any = None, *, saved: str | None = None
    ) -> pl.DataFrame:
        """Run read-only SQL, or a saved query by name."""
        if (query is None) == (saved is None):
            raise TracekitError("give either a query or the name of a saved one.")
        text = query if query is not None else queries.named(saved or "")
        with self._current().reading() as connection:
            return queries.run(connection, text, parameters)

    def _outlines(self, filters: Filters) -> tuple[pl.DataFrame, Outlines]:
        with self._current().reading() as connection:
            runs = loading.select_runs(connection, _selection(filters)).filter("finished")
            return runs, loading.outlines(connection, runs, self._database)

    def _current(self) -> Database:
        catch_up(self._database, self._progress)
        return self._database


def _selection(filters: Filters) -> Selection:
    for name in filters.keys() - Filters.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {name!r}; {suggest(name, Filters.__annotations__)}")
    return Selection(
        filters.get("agent"), filters.get("since"), filters.get("until"), filters.get("where") or {}
    )


def _names(given: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(str, [given] if isinstance(given, str | float) else given)))


def _flat(paths: Iterable[PathLike | Iterable[PathLike]]) -> list[PathLike]:
    return [each for path in paths for each in ([path] if isinstance(path, str | os.PathLike) else path)]


def open(db: PathLike | None = None, *, config_file: PathLike | None = None, **settings: Any) -> Store:
    """The store at `db`, or the configured one. Keywords override settings, as in `group_by="session.id"`.

    With `workers` above 1, large jobs start processes, so the calling script needs a `__main__` guard.
    """
    return Store(config.load(config_file, db=db, **settings))


@contextlib.contextmanager
def scratch(
    settings: config.Settings, progress: Progress = no_progress, workers: Workers | None = None
) -> Iterator[Store]:
    """A store that lasts as long as the block."""
    shared = Path(settings.shards).expanduser() if settings.scheduler and settings.shards else None
    if shared:
        shards.make_root(shared)
    with tempfile.TemporaryDirectory(prefix="tracekit-", dir=shared) as folder:
        yield Store(
            msgspec.structs.replace(settings, db=str(Path(folder, "scratch.duckdb")), shards=None),
            progress,
            workers,
        )


def compare_stores(
    stores: Mapping[str, Store],
    *,
    metric: str | None = None,
    margin: float | None = None,
    role: str | None = None,
    **filters: Unpack[Filters],
) -> Comparison:
    """Like `Store.compare`, where each variant's runs are in a store of their own."""
    homes = {name: store._current() for name, store in stores.items()}
    loaded = arms.load_each(homes, "variant", _selection(filters), next(iter(stores.values()))._progress)
    return ablation.compare(loaded, "variant", metric, margin, role)


def diagnose(
    *paths: PathLike,
    checks: Iterable[str] = (),
    format: str | None = None,
    map: Mapping[str, str] | None = None,
    config_file: PathLike | None = None,
    **settings: Any,
) -> Diagnosis:
    """Diagnose files without keeping a store. Records that could not be read are listed in `notes`."""
    with scratch(config.load(config_file, **settings)) as store:
        problems = store.ingest(*paths, format=format, map=map).problems
        diagnosis = store.diagnose(checks=checks)
    diagnosis.notes.extend(f"Not read: {problem}" for problem in problems)
    return diagnosis


def list_checks() -> list[dict[str, Any]]:
    """Every check, with its page and its default settings."""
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
