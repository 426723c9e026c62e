"""Attach labels to runs, take them off, and dismiss findings."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tracekit.checks import registry
from tracekit.core.errors import TracekitError
from tracekit.core.jsontext import as_text, canonical, valid_text
from tracekit.core.progress import Progress
from tracekit.derive.totals import LABEL_COLUMNS
from tracekit.diagnosis import runner
from tracekit.read import expected_fields
from tracekit.read.base import Problem
from tracekit.read.tables import cells
from tracekit.read.tables.fields import fold
from tracekit.spans import attrs
from tracekit.store import label_privacy, labels, refresh
from tracekit.store.connection import column
from tracekit.store.database import Database
from tracekit.store.drain import once
from tracekit.store.selection import Selection
from tracekit.validation import model_labels
from tracekit.validation.errors import BadLabel
from tracekit.validation.fields import Labels, Reader, merged
from tracekit.validation.files import LabelFile, Row
from tracekit.validation.matching import ID_COLUMNS, Matcher, Run, id_column, load_runs

# Labels are neither redacted nor dropped, so a file's prose must not become tags.
_PROSE = re.compile(
    r"prompt$|answer|response$|message|content|text$|query|question|comment|note|reason|explanation|input$|output$"
    r"|password|secret|apikey|token$"
)
_LONGEST_TAG = 80
_COLUMNS = {fold(name): name for name in LABEL_COLUMNS}
_ALSO_TAGS = {"expected", "outcomesource"}  # Columns of `runs` whose names users have given to tags.
_TOOLS = """
    SELECT unnest(tool_sequence) FROM runs
    UNION SELECT unnest(tools_offered) FROM invocations
    UNION SELECT unnest(expected ->> '$[*].tool') FROM runs
"""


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
        self._database, self._selection, self._progress = database, selection, progress
        with database.reading() as connection:
            self._derived = (
                {fold(name) for name in column(connection, "DESCRIBE runs")} - _COLUMNS.keys() - _ALSO_TAGS
            )
        registry.chosen((), database.settings)  # Loads the user's own checks, whose ids are labels too.
        self._reader = Reader(registry.all_checks(), functools.cache(self._tools))
        self._runs: dict[str, Run] = {}
        self._pending: dict[str, Labels] = {}

    def label(self, name: str, values: Mapping[str, Any]) -> Labelled:
        try:
            given = self._reader.read({str(key): value for key, value in values.items()}, has_blanks=False)
            for key, value in given.others.items():
                if fold(key) in self._derived:
                    raise BadLabel(
                        f"{key} is computed from the spans and cannot be set", "choose another name"
                    )
                given.values[valid_text(key)] = valid_text(as_text(value) or "")
            if not given.values and not given.failures:
                raise BadLabel("no label was given", "give an outcome, a mode or KEY=VALUE")
            keys = {key for key in (*given.values, *given.failures) if not expected_fields.is_clear(key)}
            self._add(self._named(name, keys), given)
        except BadLabel as error:
            raise error.as_error() from None
        if given.values.get("expected", "").startswith("["):
            logging.getLogger("tracekit").warning(
                "expected was saved as a tag: it is not JSON that holds calls or names a tool in this store. "
                "If it is meant as tool calls, give it as expected_calls."
            )
        return self._save()

    def remove(self, name: str, keys: Iterable[str]) -> Labelled:
        """Remove the named labels or, with no keys, all of the run's labels but the judge's verdicts."""
        try:
            wanted = {self._reader.stored_as(key) for key in keys}
            tags = set(filter(expected_fields.is_candidate, wanted))
            wanted |= {attrs.EXPECTED} if tags else set()
            run_ids = [run["run_id"] for run in self._named(name, wanted - tags)]
        except BadLabel as error:
            raise error.as_error() from None
        kinds = (labels.VALUE, labels.FAILURE, labels.NOTE)
        of_model = model_labels.KEYS if not wanted or labels.MODEL_LABELLED in wanted else []
        if not wanted:
            with self._database.reading() as connection:
                wanted = {key for kind in kinds for key in labels.on_runs(connection, kind, run_ids)["key"]}
        return self._write(
            [(run_id, kind, key, None) for run_id in run_ids for kind in kinds for key in wanted]
            + [(run_id, labels.VERDICT, key, None) for run_id in run_ids for key in of_model],
            removing=True,
        )

    def load(self, path: str, remove: bool, mapping: Mapping[str, str] | None = None) -> Labelled:
        """Label runs from a file. A bad or unmatched row is reported, and the other rows are kept."""
        file = LabelFile(path, mapping=dict(mapping or {}))
        rows = file.rows()
        if not any(fold(name) in ID_COLUMNS for _, row in rows for name in row):
            if rows or not file.problems:
                file.line = rows[0][0] if rows else None
                file.reject("no row names a run; give the file a run_id, id or task_id column")
            return Labelled(0, 0, remove, file.problems)
        read, matcher = self._read(file, rows), self._matcher()
        ignored = {k for *_, given in read for k, v in given.others.items() if not self._is_tag(k, v)}
        # A mode named in any row's list was being searched for, so a list without it means absent.
        searched_for = {key for *_, given in read for key in given.listed or ()}
        for line, name, value, given in read:
            file.line = line
            tags = {key: cells.label(each) for key, each in given.others.items() if key not in ignored}
            given.values |= {_COLUMNS.get(fold(key), key): tag for key, tag in tags.items()}
            try:
                self._add(matcher.runs(name, value, given.others), given)
            except BadLabel as error:
                file.reject(str(error))
        for given in self._pending.values():
            if given.listed is not None:
                given.failures = {key: {"present": False} for key in searched_for} | given.failures
        if not file.problems and not any(given.values or given.failures for given in self._pending.values()):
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
                name = id_column(row)
                read.append((line, name, row.pop(name), self._reader.read(row)))
            except BadLabel as error:
                file.reject(str(error))
        return read

    def _is_tag(self, name: str, value: Any) -> bool:
        """A file's `agent` could mean the blamed one, so it never renames a run's."""
        name = fold(name)
        is_plain = not isinstance(value, dict | list) and len(str(value)) <= _LONGEST_TAG
        is_taken = name in self._derived or name in ("agent", "turn", "present") or _PROSE.search(name)
        return is_plain and not is_taken and (name == "taskid" or name not in ID_COLUMNS)

    def _matcher(self, name: str | None = None) -> Matcher:
        with self._database.reading() as connection:
            return Matcher(load_runs(connection, self._selection, name))

    def _tools(self) -> set[str]:
        with self._database.reading() as connection:
            return set(column(connection, _TOOLS))

    def _named(self, name: str, keys: set[str]) -> list[Run]:
        """The run of this name. Expected calls belong to a task, so they may go on all of its runs."""
        found = self._matcher(name).runs("run", name, {})
        is_task = keys == {attrs.EXPECTED} and len({run["task_id"] or run["run_id"] for run in found}) == 1
        if len(found) > 1 and not is_task:
            ids = ", ".join(run["run_id"] for run in found[:4])
            raise BadLabel(
                f"{name!r} matches {len(found)} runs", f"narrow it with --where, or give an id: {ids}"
            )
        return found

    def _add(self, runs: list[Run], given: Labels) -> None:
        """Queue all of a row's labels, or none of them if one is bad."""
        is_judgement = (
            given.failures or given.listed is not None or given.values.keys() & {"success", "score"}
        )
        if len(runs) > 1 and is_judgement:
            raise BadLabel(
                f"the row matches {len(runs)} runs", "give its run_id, variant or trial, or use --where"
            )
        updated = {
            run["run_id"]: _joined(run, self._pending.get(run["run_id"], Labels()), given) for run in runs
        }
        self._pending |= updated
        self._runs |= {run["run_id"]: run for run in runs}

    def _save(self, remove: bool = False) -> Labelled:
        rows: list[labels.Change] = []
        for run_id, given in self._pending.items():
            about = {"run_id": run_id, "run_turns": self._runs[run_id]["turns"]}
            rows += [(run_id, labels.VALUE, key, value) for key, value in given.values.items()]
            rows += [(run_id, labels.FAILURE, key, canonical(f | about)) for key, f in given.failures.items()]
        return self._write([(*row[:3], None) for row in rows] if remove else rows, removing=remove)

    def _write(self, changes: list[labels.Change], removing: bool) -> Labelled:
        if not changes:
            return Labelled(0, 0, removing)
        with self._database.writing() as connection:
            changes = label_privacy.like_their_runs(connection, changes, self._database.privacy)
            done = labels.change(connection, changes, refresh.rules_of(connection).group_by == "agent")
            refresh.mark_stale(connection, set(done.filter(kind=labels.VALUE)["trace_id"]))
        once.catch_up(self._database, self._progress)
        return Labelled(done["run_id"].n_unique(), done.n_unique(["run_id", "kind", "key"]), removing)


def _joined(run: Run, old: Labels, new: Labels) -> Labels:
    for key in old.values.keys() & new.values.keys():
        if old.values[key] != new.values[key]:
            what = "list of expected calls" if key == attrs.EXPECTED else key
            raise BadLabel(
                f"an earlier row gave this run another {what}, which was kept", "remove one of them"
            )
    for key, failure in new.failures.items():
        last = max(failure.get("turns", ()), default=0)
        if run["turns"] is not None and last > run["turns"]:
            raise BadLabel(
                f"{key} names turn {last}, and the run has {run['turns']}", "`tracekit show` numbers them"
            )
    failures = {key: merged(key, old.failures.get(key), each) for key, each in new.failures.items()}
    listed = old.listed if new.listed is None else new.listed
    return Labels(old.values | new.values, old.failures | failures, listed=listed)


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
