"""A list of runs, each with the step at which it matches what was asked for."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tracekit.checks import registry
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural
from tracekit.mcp.analysis import Sighting
from tracekit.mcp.pages import Reply
from tracekit.mcp.reader import Call
from tracekit.report import run_view
from tracekit.store.search import matches
from tracekit.store.selection import Selection
from tracekit.store.session import count_runs, list_runs
from tracekit.validation import model_labels
from tracekit.validation.model_labels import ModelLabel

UNEXPLAINED = "unexplained"
_IN_SUMMARY = ("started_at", "turns", "tool_calls", "cost_usd", "duration_ms", "success", "exit_reason")
Locate = Callable[[list[str]], Iterable[Sighting]]


@dataclass(frozen=True)
class Query:
    search: str
    check: str
    reason: str
    tool: str
    sort: str
    ascending: bool
    limit: int
    offset: int


def reply(call: Call, scope: Selection, query: Query) -> Reply:
    selection, locators = _narrowed(call, scope, query)
    with call.reader.database.reading() as connection:
        runs = list_runs(connection, selection, query.sort, not query.ascending, query.limit, query.offset)
        total, ids = count_runs(connection, selection), runs["run_id"].to_list()
        if not ids:
            return Reply((), [f"Only {total:,} match: lower the offset." if total else "No run matches."])
        given = model_labels.on_runs(connection, ids)
        sightings = [each for locate in locators for each in locate(ids)]
        if query.search:
            found = matches(connection, runs, query.search, call.masker.mask).iter_rows()
            sightings += [Sighting("", id, step, f"{field}: {text}") for id, step, field, text in found]
    last = query.offset + len(ids)
    step = next((each.step for each in sightings if each.run_id == ids[0]), None)
    notes = [f"Next: {call.read_run(ids[0], step)} reads the first."]
    if last < total:
        notes.append(f"For later runs, repeat the call with offset={last}.")
    order = f"by {call.masker.name(query.sort)}, {'ascending' if query.ascending else 'descending'}"
    heading = f"{query.offset + 1:,} to {last:,} of {plural(total, 'run')}, {order}."
    return Reply(_body(call, heading, runs.to_dicts(), query.sort, sightings, given), notes)


def _narrowed(call: Call, scope: Selection, query: Query) -> tuple[Selection, list[Locate]]:
    selection = dataclasses.replace(scope, search=query.search or None, tool=query.tool or None)
    locators: list[Locate] = []
    if query.reason == UNEXPLAINED:
        selection = dataclasses.replace(selection, run_ids=call.analysis(scope).why.unexplained)
    elif query.reason:
        explained = call.analysis_with(query.reason, scope)
        selection = dataclasses.replace(selection, run_ids=explained.why.run_ids(query.reason))
        locators.append(lambda ids: explained.reasons_in(ids, [query.reason]))
    if query.check:
        checked = call.analysis(scope, query.check)
        check = registry.named(query.check).id
        flagged = checked.flagged.filter(check=check)["run_id"].unique().to_list()
        if not flagged and checked.diagnosis.findings.filter(check=check).height:
            raise TracekitError(
                f"{check} is about an agent as a whole, and points at no runs.",
                f'see diagnose(check="{check}").',
            )
        selection = dataclasses.replace(selection, check_run_ids=flagged)
        locators.append(lambda ids: checked.findings_in(ids, check))
    return selection, locators


def _body(
    call: Call,
    heading: str,
    runs: list[dict[str, Any]],
    sort: str,
    sightings: list[Sighting],
    given: dict[str, ModelLabel],
) -> Iterator[str]:
    masker = call.masker
    yield heading
    for run in runs:
        facts = [run_view.summary(run)]
        keys = ("task_id", "variant", *[sort] * (sort in run and sort not in _IN_SUMMARY))
        facts += [
            f"{key} {masker.name(str(run[key]))}" for key in dict.fromkeys(keys) if run[key] is not None
        ]
        lines = [
            f"{call.place(run['run_id'])} ({masker.name(run['agent'])}): {masker.line(', '.join(facts))}"
        ]
        for each in sightings:
            if each.run_id == run["run_id"] and (each.step or each.text):
                words = masker.line(each.text, 250) or f"shows [{each.id}]"
                lines.append(f"step {each.step}: {words}" if each.step else words)
        if label := given.get(run["run_id"]):
            lines.append(f"model-labelled: {masker.line(label.cause)}")
        yield "\n  ".join(lines)
