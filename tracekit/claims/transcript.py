"""Go through a recorded run, and give a verdict on each claim in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from tracekit.claims.calls import Call
from tracekit.claims.log import Statement, ToolLog, Verdict

CALLS = ("tool", "history")  # kinds of step


class Step(msgspec.Struct):
    """These columns of a row of `steps`."""

    run_id: str
    step: int
    kind: str
    agent: str
    turn: Any
    name: str | None
    status: str | None
    text: str | None
    arguments: str | None
    result: str | None
    span_id: str | None


def verdicts(
    log: ToolLog, steps: Iterable[Step], statements: Mapping[int, Statement]
) -> Iterator[tuple[Step, Verdict]]:
    """Each verdict, with the turn that made the claim. `statements` has what there is to check, by step."""
    for step, calls in _with_calls(steps):
        if step and step.kind == "user":
            log.add_user_message(step.text or "")
        said = statements.get(step.step) if step else None
        found = log.check(said) if said else []
        for call in calls:
            log.add(call)
        if step and said:
            if calls and any(verdict.problem for verdict in found):
                found = _with_own_calls(found, said, log)
            yield from ((step, verdict) for verdict in found)
        if step and step.kind == "model" and step.text:
            log.add_answer(step.text)


def _with_calls(steps: Iterable[Step]) -> list[tuple[Step | None, list[Call]]]:
    """Each message with the calls that follow it."""
    groups: list[tuple[Step | None, list[Call]]] = [(None, [])]
    for step in steps:
        if step.kind in CALLS:
            groups[-1][1].append(Call(step.name or "", step.arguments, step.result, step.status))
        else:
            groups.append((step, []))
    return groups


def _with_own_calls(before: list[Verdict], said: Statement, log: ToolLog) -> list[Verdict]:
    """ "I've sent it" often comes with the sending. So those calls can back a claim, but not contradict one."""
    if any(claim.action == "pass" for claim in said.claims):  # Their results were not known yet.
        return before
    after = log.check(said)
    unbacked = {verdict.quote for verdict in after if verdict.problem}
    backed = {verdict.quote: verdict for verdict in after if verdict.quote not in unbacked}
    return [backed.get(verdict.quote, verdict) if verdict.problem else verdict for verdict in before]
