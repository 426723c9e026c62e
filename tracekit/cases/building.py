"""Work out from a run what its test sends, replays and asserts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from tracekit.cases import calls, expectation, masking, messages
from tracekit.cases.data import CaseData, Expected, Habits, Result
from tracekit.cases.expectation import Expectation
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import SHORT_ID, ending, listed, plural
from tracekit.core.jsontext import canonical
from tracekit.derive.tool_calls import MAX_STEP_TEXT
from tracekit.diagnosis import loading, toolsets
from tracekit.explain import arguments
from tracekit.privacy.finders.base import PLACEHOLDER
from tracekit.report import run_view
from tracekit.report.run_view import RunDetail
from tracekit.report.screening import Screen
from tracekit.store.database import Database
from tracekit.store.selection import Selection

_SOUND_ENDINGS = ("completed", "needs_input", "unknown")
_MOST_EARLIER = 50  # runs of a conversation


@dataclass(frozen=True)
class Draft:
    data: CaseData
    checks: list[str]  # whose findings must be gone
    expected_from: str | None
    masked: int


def draft(database: Database, incident: RunDetail) -> Draft:
    run, screen = incident.run, Screen(database.settings, content=True)
    name = screen.name(run["run_id"])[:SHORT_ID]
    if not run["has_content"]:
        raise TracekitError(
            f"run {name} has no messages, arguments or results, so there is nothing to replay.",
            "they were dropped, pruned or never recorded; `tracekit doctor` says how to record them.",
        )
    earlier = _earlier_runs(database, incident)
    expected = expectation.of(database, incident, earlier)
    findings = [row for row in incident.findings.iter_rows(named=True) if row["severity"] != "info"]
    ended_early = run["exit_reason"] not in _SOUND_ENDINGS
    problems = [f"{row['check']}: {_without_hashes(screen.finding(row))}" for row in findings]
    problems += [f"exit reason: {ending(run['exit_reason'])}"] * ended_early
    for each in expected.differences if expected else ():
        problems.append(f"{each.kind}: {each.tool} {each.argument}".strip())
    if not problems and not (expected and expected.success is None):
        raise TracekitError(
            f"run {name} gives a test nothing to assert: it has no warning or error, did not end early, "
            "and missed no call that is known to be expected.",
            f"""say which calls it should have made: tracekit label {name} expected_calls='["refund"]'""",
        )

    runs = [*earlier, incident]
    history = messages.before_run(database, runs[0])
    steps = runs[0].steps.filter(kind="history").to_dicts() + calls.tool_steps(runs)
    own = list(calls.results(steps))
    wanted = [Expected(tool=c.tool, arguments=c.arguments) for c in expected.calls] if expected else None
    data = CaseData(
        format=1,
        run_id=run["run_id"],
        agent=run["agent"],
        messages=history + [text for each in runs for text in messages.of_run(database, each)],
        expected=wanted,
        results=own + _results_of_success(expected, own),
        habits=_habits(database, incident) if findings else Habits(),
    )
    values, count = masking.masked(
        msgspec.to_builtins(data) | {"problems": problems}, database.settings.redact
    )
    data = msgspec.convert(values, CaseData)
    data.problems = list(dict.fromkeys(data.problems))
    notes = list(_notes(data, expected, steps, len(steps) - len(own)))
    if calls.stops_without_answer(incident):
        notes.append(
            "The run stopped without an answer, and the test expects one. If the agent is meant to end "
            "on a tool call, write assert_ended_normally(must_answer=False)."
        )
    if earlier:
        notes.append(f"The case starts with {plural(len(earlier), 'earlier run')} of the same conversation.")
    if history:
        notes.append(
            f"It starts with {plural(len(history), 'message')} from the history that the model was given."
        )
    data.notes = [_without_hashes(screen.name(note)) for note in notes]
    checks = sorted({row["check"] for row in findings})
    return Draft(data, checks, expected.basis if expected else None, count)


def _without_hashes(text: str) -> str:
    """A screen's placeholders differ from one process to the next, and the file must not."""
    return PLACEHOLDER.sub("[masked]", text)


def _earlier_runs(database: Database, incident: RunDetail) -> list[RunDetail]:
    """The runs of its conversation that led up to it. Other variants can share the id."""
    run = incident.run
    if not run["conversation_id"] or not run["started_at"]:
        return []
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(conversation=run["conversation_id"]))
        runs = runs.filter(runs["started_at"] < run["started_at"], runs["variant"].eq_missing(run["variant"]))
        return [
            run_view.load(connection, run_id, incident.findings)
            for run_id in runs["run_id"].tail(_MOST_EARLIER)
        ]


def _habits(database: Database, incident: RunDetail) -> Habits:
    with database.reading() as connection:
        runs = loading.select_runs(connection, Selection(run_ids=[incident.run["run_id"]]))
        known = toolsets.with_known_tools(connection, runs)
    return Habits(**known.select(Habits.__struct_fields__).row(0, named=True))


def _results_of_success(expected: Expectation | None, own: list[Result]) -> list[Result]:
    """A fixed agent makes calls that the incident did not. The successful run has answers to some."""
    if expected is None or expected.success is None:
        return []
    answered = {(each.tool, canonical(each.arguments)) for each in own}
    found = calls.results(calls.tool_steps([expected.success]), expected.success.run["run_id"])
    return [each for each in found if (each.tool, canonical(each.arguments)) not in answered]


def _notes(
    data: CaseData, expected: Expectation | None, steps: list[calls.Row], unanswered: int
) -> Iterator[str]:
    if not data.problems:
        yield "The run made its expected calls and has no findings, so the test should pass already."
    if not data.messages:
        yield 'No user message was recorded. Put the request under "messages" in the data file.'
    if unanswered:
        yield f"No result was recorded for {plural(unanswered, 'tool call')}, which cannot be replayed."
    if cut := sum(len(step["result"] or "") > MAX_STEP_TEXT for step in steps):
        yield f"The middle of {plural(cut, 'very long result')} is left out."
    if expected is None:
        return
    if expected.success:
        yield (
            f"The expected calls are the changes made by run {expected.success.run['run_id'][:SHORT_ID]}, "
            "which succeeded at the same task. Check that they are all needed."
        )
    if expected.impossible:
        tools = listed(sorted({call.tool for call in expected.impossible}))
        yield f"The test does not expect {tools} to succeed, since the recorded call failed."
    if lacking := sorted({call.tool for call in data.expected or () if not _has_result(call, data)}):
        yield f'No result was recorded for the expected {listed(lacking)}. Add one under "results" in the data file.'


def _has_result(call: Expected, data: CaseData) -> bool:
    return any(
        each.tool == call.tool
        and (each.arguments is None or not arguments.wrong(each.arguments, call.arguments or {}))
        for each in data.results
    )
