"""Choose what to score against which labels, and collect the scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from tracekit.checks import registry
from tracekit.checks.results import SEVERITIES
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.formatting import plural
from tracekit.core.progress import Progress
from tracekit.diagnosis import loading, mast
from tracekit.store import labels
from tracekit.store.connection import Connection
from tracekit.store.database import Database
from tracekit.store.selection import Selection, key_sql
from tracekit.validation import model_labels, scoring, truth
from tracekit.validation.fields import BLAME
from tracekit.validation.predictions import Predictions
from tracekit.validation.truth import Answers

FAILURE = "failure"  # As a label: the run's outcome is not a success.

_NO_VALUE = "(none)"
_HOW_TO_LABEL = "attach some with `tracekit label RUN --failure`, `--mode 1.3` or `--file FILE`."


def _figures(*names: str) -> dict[str, Any]:
    return {name + end: pl.Float64 for name in names for end in ("", "_low", "_high")}


SCORE_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("subject", "against", "group", "unit", "predictor"), pl.String),
    **dict.fromkeys(("runs", "unlabelled", "not_evaluated", "tp", "fp", "fn", "tn"), pl.Int64),
    **_figures("precision", "recall", "mcc"),
    "f1": pl.Float64,
}
BLAME_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("group", "unit", "over", "predictor"), pl.String),
    **dict.fromkeys(("right", "runs"), pl.Int64),
    **_figures("accuracy"),
}


@dataclass(frozen=True)
class Validation:
    """How well checks or the judge agree with your labels, as returned by `Store.validate`.

    In both frames, `predictor` is "subject" for the check or judge being scored, and otherwise names a
    baseline. `group` is the value of `by`, or null for all runs together.

    Attributes:
        runs: The number of finished runs selected.
        scores: Precision, recall and Matthews correlation (`mcc`), with 95% intervals.
        blame: How often the first sign of trouble is at the labelled agent or turn.
        notes: What was left out, and why.

    Example:
        scores = store.validate(checks=["tool-loop"], against="failure").scores
        print(scores.filter(predictor="subject").select("precision", "recall"))
    """

    runs: int
    scores: pl.DataFrame
    blame: pl.DataFrame
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit validate --json` prints."""
        tables = {"scores": self.scores.to_dicts(), "blame": self.blame.to_dicts()}
        return {"runs": self.runs, **tables, "notes": self.notes}


@dataclass(frozen=True)
class Request:
    checks: list[str]
    modes: list[str]
    judge: bool
    against: str | None
    by: str | None
    severity: str | None

    def __post_init__(self) -> None:
        for mode in set(self.modes) - mast.MODES.keys():
            raise TracekitError(
                f"{mode!r} is not a failure mode (see docs/checks.md).",
                f"choose from: {', '.join(mast.MODES)}",
            )
        if self.severity not in (None, *SEVERITIES):
            raise TracekitError(
                f"{self.severity!r} is not a severity.", suggest(str(self.severity), SEVERITIES)
            )
        if self.judge and self.checks:
            raise TracekitError(
                "the judge gives verdicts on modes, not on checks.", "use --judge with --mode."
            )


@dataclass(frozen=True)
class _Subject:
    name: str
    said: Answers
    against: str | None


def validate(database: Database, selection: Selection, request: Request, progress: Progress) -> Validation:
    checks = {check.id: check for check in registry.chosen(request.checks, database.settings)}
    if request.modes:
        checks |= {check.id: check for check in registry.chosen((), database.settings)}
    with database.reading() as connection:
        everything = loading.select_runs(connection, selection)
        runs = loading.settled(everything, database.settings)
        if runs.is_empty():
            raise TracekitError("there are no finished runs to score.", "`tracekit runs` lists the runs.")
        failures = truth.answers(connection, labels.FAILURE, runs)
        verdicts = truth.answers(connection, labels.VERDICT, runs)
        verdicts = {key: each for key, each in verdicts.items() if key not in model_labels.KEYS}
        by_model = len(model_labels.on_runs(connection, runs["run_id"]))
        known = _truths(connection, runs, failures, request.against)
        groups = _groups(connection, runs, request.by)
    culprits = truth.blamed(failures) | failures.get(BLAME, {})
    if not known and not culprits:
        raise TracekitError("the selected runs have no outcome or failure label.", _HOW_TO_LABEL)
    wanted = [] if request.judge else [c for c in checks.values() if c.is_per_run or c.id in request.checks]
    predictions = Predictions(database, runs, wanted, progress)
    if request.judge:
        subjects = _of_judge(verdicts, request, known)
        accused = truth.blamed({k: v for k, v in verdicts.items() if k in (request.modes or verdicts)})
    else:
        subjects = _of_checks(predictions, wanted, request, known)
        accused = predictions.blame(request.checks, request.modes)
    if not culprits and not any(subject.against for subject in subjects):
        hint = f"choose one with --against: {', '.join(known)}; or {_HOW_TO_LABEL}"
        raise TracekitError("the selected runs have no label for what is to be scored.", hint)

    lengths = dict(runs.select("run_id", pl.col("turns").fill_null(0)).iter_rows())
    scores = [
        row | {"subject": subject.name, "against": subject.against, "group": group}
        for subject in subjects
        if subject.against
        for group, ids in groups.items()
        for row in scoring.scores({id: lengths[id] for id in ids}, subject.said, known[subject.against])
    ]
    speakers = _speakers(predictions.outlines.whole.steps, list(culprits))
    blame = [
        row | {"group": group}
        for group, ids in groups.items()
        for row in scoring.blame(ids, accused, culprits, speakers)
    ]
    notes = [
        f"{subject.name} has no label to be scored against." for subject in subjects if not subject.against
    ]
    notes += [
        f"{c.id} judges an agent as a whole, so it flags all of that agent's runs."
        for c in wanted
        if not c.is_per_run
    ]
    if by_model:
        notes.append(
            f"Not counted as truth: what an assistant said of {plural(by_model, 'run')} (model-labelled)."
        )
    if everything.height > runs.height:
        notes.append(
            f"Left out because they are still running: {plural(everything.height - runs.height, 'run')}."
        )
    return Validation(
        runs.height, pl.DataFrame(scores, SCORE_SCHEMA), pl.DataFrame(blame, BLAME_SCHEMA), notes
    )


def _truths(
    connection: Connection, runs: pl.DataFrame, failures: dict[str, Answers], against: str | None
) -> dict[str, Answers]:
    known = {key: each for key, each in sorted(failures.items()) if key != BLAME}
    if outcomes := truth.flags(runs.select("run_id", "success").iter_rows(), yes=False):
        known[FAILURE] = outcomes
    if against is None or against in known:
        return known
    try:
        tagged = truth.flags(_values(connection, runs, against).items())
    except TracekitError:
        tagged = {}
    if not tagged:
        what = "an outcome" if against == FAILURE else f"a true or false label called {against!r}"
        hint = suggest(against, known) if known and against != FAILURE else _HOW_TO_LABEL
        raise TracekitError(f"no selected run has {what}.", hint)
    return known | {against: tagged}


def _values(connection: Connection, runs: pl.DataFrame, key: str) -> dict[str, str | None]:
    expression, parameters, _ = key_sql(connection, key)
    found = dict(connection.execute(f"SELECT run_id, {expression}::VARCHAR FROM runs", parameters).fetchall())
    return {id: found[id] for id in runs["run_id"]}


def _groups(connection: Connection, runs: pl.DataFrame, by: str | None) -> dict[str | None, list[str]]:
    groups: dict[str, list[str]] = {}
    for run_id, value in _values(connection, runs, by).items() if by else ():
        groups.setdefault(value or _NO_VALUE, []).append(run_id)
    return {None: runs["run_id"].to_list(), **{name: groups[name] for name in sorted(groups)}}


def _target(request: Request, known: dict[str, Answers], *own: str | None) -> str | None:
    """The label asked for; else the subject's own; else failed outcomes."""
    return request.against or next((key for key in (*own, FAILURE) if key in known), None)


def _of_checks(
    predictions: Predictions, checks: Sequence[registry.Check], request: Request, known: dict[str, Answers]
) -> list[_Subject]:
    """The checks and modes to score: those named, else those that have labels, else every check."""
    modes, named = request.modes, [check for check in checks if check.id in request.checks]
    if not modes and not named:
        if not request.against:
            modes, named = [m for m in mast.MODES if m in known], [c for c in checks if c.id in known]
        if not modes and not named and (request.against or FAILURE in known):
            named = list(checks)
    severity = request.severity
    return [
        *(_Subject(f"mode {m}", predictions.of_mode(m, severity), _target(request, known, m)) for m in modes),
        *(
            _Subject(c.id, predictions.of_check(c, severity), _target(request, known, c.id, c.mast))
            for c in named
        ),
    ]


def _of_judge(verdicts: dict[str, Answers], request: Request, known: dict[str, Answers]) -> list[_Subject]:
    if not verdicts:
        raise TracekitError(
            "the judge has given no verdict on the selected runs.", "run `tracekit judge` first."
        )
    claims_check = registry.with_role("claims")[0]  # The verdict on "claims" is held against its labels.
    own = {key: claims_check if key == "claims" else key for key in request.modes or sorted(verdicts)}
    if not request.modes and not request.against:
        own = {key: label for key, label in own.items() if label in known} or own
    return [_Subject(f"judge {key}", verdicts.get(key, {}), _target(request, known, own[key])) for key in own]


def _speakers(steps: pl.DataFrame, run_ids: list[str]) -> dict[str, list[tuple[int, str]]]:
    turns = steps.filter(pl.col("run_id").is_in(run_ids), kind="model").drop_nulls("turn").sort("turn")
    found: dict[str, list[tuple[int, str]]] = {}
    for run_id, turn, agent in turns.select("run_id", "turn", "agent").iter_rows():
        found.setdefault(run_id, []).append((turn, agent))
    return found
