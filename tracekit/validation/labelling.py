"""Attach labels to runs, take them off, and dismiss findings."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracekit.checks import registry
from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import as_text, canonical, valid_text
from tracekit.core.progress import Progress
from tracekit.derive.totals import LABEL_COLUMNS
from tracekit.diagnosis import loading, runner
from tracekit.read.base import BadRecord, Problem
from tracekit.read.tables import cells
from tracekit.read.tables.fields import fold
from tracekit.store import labels, refresh
from tracekit.store.connection import column
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.selection import Selection
from tracekit.validation.fields import Labels, Reader, merged
from tracekit.validation.files import LabelFile, Row
from tracekit.validation.matching import ID_COLUMNS, Matcher, Run

# Labels are neither redacted nor dropped, so a file's prose must not become tags.
_PROSE = re.compile(
    r"prompt$|answer|response$|message|content|text$|query|question|comment|note|reason|explanation|input$|output$"
    r"|password|secret|apikey|token$"
)
_LONGEST_TAG = 80
_COLUMNS = {fold(name): name for name in LABEL_COLUMNS}


@dataclass(frozen=True)
class Labelled:
    """How many runs and labels were written or removed, the rows that were not, and the columns left out."""

    runs: int
    labels: int
    removed: bool = False
    problems: list[Problem] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


class Labeller:
    def __init__(self, database: Database, selection: Selection, progress: Progress) -> None:
        self._database, self._progress = database, progress
        with database.reading() as connection:
            runs = loading.select_runs(connection, selection)
        self._derived = {fold(name) for name in runs.columns} - _COLUMNS.keys()
        self._matcher = Matcher(runs)
        registry.chosen((), database.settings)  # Loads the user's own checks, whose ids are labels too.
        self._reader = Reader(registry.all_checks())
        self._runs: dict[str, Run] = {}
        self._said: dict[str, Labels] = {}

    def label(self, name: str, values: Mapping[str, Any]) -> Labelled:
        try:
            said = self._reader.read({str(key): value for key, value in values.items()}, has_blanks=False)
            for key, value in said.others.items():
                if fold(key) in self._derived:
                    raise BadRecord(
                        f"{key} is worked out from the spans and cannot be set; choose another name"
                    )
                said.values[valid_text(key)] = valid_text(as_text(value) or "")
            if not said.values and not said.failures:
                raise BadRecord("no label was given; give an outcome, a mode or KEY=VALUE")
            self._add([self._one(name)], said)
        except BadRecord as error:
            raise _refusal(error) from None
        return self._save()

    def remove(self, name: str, keys: Iterable[str]) -> Labelled:
        """With no keys, all of the run's outcomes, tags and failure labels."""
        try:
            run_id, wanted = self._one(name)["run_id"], {self._reader.stored_as(key) for key in keys}
        except BadRecord as error:
            raise _refusal(error) from None
        kinds = (labels.VALUE, labels.FAILURE)
        if not wanted:
            with self._database.reading() as connection:
                wanted = {key for kind in kinds for key in labels.on_runs(connection, kind, [run_id])["key"]}
        return self._write([(run_id, kind, key, None) for kind in kinds for key in wanted], removing=True)

    def load(self, path: str, remove: bool, mapping: Mapping[str, str] | None = None) -> Labelled:
        """A bad or unmatched row costs only itself."""
        file = LabelFile(path, mapping=dict(mapping or {}))
        rows = file.rows()
        if not any(fold(name) in ID_COLUMNS for _, row in rows for name in row):
            if rows or not file.problems:
                file.line = rows[0][0] if rows else None
                file.reject("no row names a run; give the file a run_id, id or task_id column")
            return Labelled(0, 0, remove, file.problems)
        read = self._read(file, rows)
        ignored = {k for *_, said in read for k, v in said.others.items() if not self._is_tag(k, v)}
        # Whoever wrote the lists was looking for these, so a list without one says that it is absent.
        sought = {key for *_, said in read for key in said.listed or ()}
        for line, name, value, said in read:
            file.line = line
            tags = {key: cells.label(each) for key, each in said.others.items() if key not in ignored}
            said.values |= {_COLUMNS.get(fold(key), key): tag for key, tag in tags.items()}
            try:
                self._add(self._matcher.runs(name, value, said.others), said)
            except BadRecord as error:
                file.reject(str(error))
        for said in self._said.values():
            if said.listed is not None:
                said.failures = {key: {"present": False} for key in sought} | said.failures
        if not file.problems and not any(said.values or said.failures for said in self._said.values()):
            file.line = None
            file.reject("no row holds a label; docs/labels.md lists the columns that are read")
        done = self._save(remove)
        problems = sorted(file.problems, key=lambda problem: problem.line or 0)
        return Labelled(done.runs, done.labels, remove, problems, sorted(ignored))

    def _read(self, file: LabelFile, rows: list[Row]) -> list[tuple[int, str, Any, Labels]]:
        read = []
        for line, row in rows:
            file.line = line
            try:
                name = self._matcher.column(row)
                read.append((line, name, row.pop(name), self._reader.read(row)))
            except BadRecord as error:
                file.reject(str(error))
        return read

    def _is_tag(self, name: str, value: Any) -> bool:
        """A file's `agent` could mean the blamed one, so it never renames a run's."""
        name = fold(name)
        is_plain = not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_TAG
        is_taken = name in self._derived or name in ("agent", "turn", "present") or _PROSE.search(name)
        return is_plain and not is_taken and (name == "taskid" or name not in ID_COLUMNS)

    def _one(self, name: str) -> Run:
        found = self._matcher.runs("run", name, {})
        if len(found) > 1:
            ids = ", ".join(run["run_id"] for run in found[:4])
            raise BadRecord(f"{name!r} fits {len(found)} runs; narrow it with --where, or give an id: {ids}")
        return found[0]

    def _add(self, runs: list[Run], said: Labels) -> None:
        """All of a row's labels, or none."""
        is_judgement = said.failures or said.listed is not None or said.values.keys() & {"success", "score"}
        if len(runs) > 1 and is_judgement:
            raise BadRecord(
                f"the row fits {len(runs)} runs; give its run_id, variant or trial, or use --where"
            )
        updated = {run["run_id"]: _joined(run, self._said.get(run["run_id"], Labels()), said) for run in runs}
        self._said |= updated
        self._runs |= {run["run_id"]: run for run in runs}

    def _save(self, remove: bool = False) -> Labelled:
        rows: list[labels.Change] = []
        for run_id, said in self._said.items():
            about = {"run_id": run_id, "run_turns": self._runs[run_id]["turns"]}
            rows += [(run_id, labels.VALUE, key, value) for key, value in said.values.items()]
            rows += [(run_id, labels.FAILURE, key, canonical(f | about)) for key, f in said.failures.items()]
        return self._write([(*row[:3], None) for row in rows] if remove else rows, removing=remove)

    def _write(self, changes: list[labels.Change], removing: bool) -> Labelled:
        if not changes:
            return Labelled(0, 0, removing)
        with self._database.writing() as connection:
            done = labels.change(connection, changes, refresh.rules_of(connection).group_by == "agent")
            refresh.mark_stale(connection, set(done.filter(kind=labels.VALUE)["trace_id"]))
        once.catch_up(self._database, self._progress)
        return Labelled(done["run_id"].n_unique(), done.n_unique(["run_id", "kind", "key"]), removing)


def _joined(run: Run, old: Labels, new: Labels) -> Labels:
    for key in old.values.keys() & new.values.keys():
        if old.values[key] != new.values[key]:
            raise BadRecord(f"an earlier row gave this run another {key}, which was kept; remove one of them")
    for key, failure in new.failures.items():
        last = max(failure.get("turns", ()), default=0)
        if run["turns"] is not None and last > run["turns"]:
            raise BadRecord(
                f"{key} names turn {last}, and the run has {run['turns']}; `tracekit show` numbers them"
            )
    failures = {key: merged(key, old.failures.get(key), each) for key, each in new.failures.items()}
    listed = old.listed if new.listed is None else new.listed
    return Labels(old.values | new.values, old.failures | failures, listed=listed)


def _refusal(error: BadRecord) -> TracekitError:
    message, _, hint = str(error).partition("; ")
    return TracekitError(f"{message}.", hint or None)


def dismiss(database: Database, finding_id: str, reason: str, undo: bool, progress: Progress) -> Labelled:
    finding_id = valid_text(finding_id).strip().lower()
    with database.reading() as connection:
        known = "SELECT trace_id FROM labels WHERE kind = ? AND key = ?"
        traces = column(connection, known, [labels.DISMISSAL, finding_id])
        if undo and not traces:
            hint = "list them with: tracekit sql \"SELECT key, value FROM labels WHERE kind = 'dismissal'\""
            raise TracekitError(f"finding {finding_id!r} has not been dismissed.", hint)
        stored = "SELECT trace_id FROM findings JOIN runs USING (run_id) WHERE finding_id = ?"
        traces = traces or column(connection, stored, [finding_id])
    trace_id = traces[0] if traces else _trace_of(database, finding_id, progress)
    with database.writing() as connection:
        labels.set_dismissal(connection, finding_id, trace_id, None if undo else valid_text(reason))
    return Labelled(int(bool(trace_id)), 1, undo)


def _trace_of(database: Database, finding_id: str, progress: Progress) -> str:
    """Findings about many runs are not stored, and belong to no trace."""
    found = runner.diagnose(database, Selection(), (), progress).findings.filter(finding_id=finding_id)
    if found.is_empty():
        hint = "`tracekit diagnose --json` gives each finding's finding_id."
        raise TracekitError(f"there is no finding {finding_id!r}.", hint)
    with database.reading() as connection:
        traces = column(connection, "SELECT trace_id FROM runs WHERE run_id = ?", [found["run_id"][0]])
    return str(traces[0]) if traces else ""
