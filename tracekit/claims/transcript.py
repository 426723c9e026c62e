"""Go through a recorded run, and give a verdict on each claim in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tracekit.claims.calls import Call
from tracekit.claims.log import Statement, ToolLog, Verdict

Step = dict[str, Any]  # a row of `steps`, with `is_final`: whether a turn's words are an answer
Reader = Callable[[str, bool], Statement]  # a message, and `is_final` -> what there is to check in it


def verdicts(log: ToolLog, steps: list[Step], read: Reader) -> Iterator[tuple[Step, Verdict]]:
    """Each verdict, with the turn that made the claim."""
    last_turn = max((step["step"] for step in steps if step["kind"] == "model"), default=0)
    for step, calls in _with_calls(steps):
        if step and step["kind"] == "user":
            log.add_user_message(step["text"] or "")
        speaks = step is not None and step["kind"] == "model" and step["text"]
        said = read(step["text"], step["is_final"]) if step and speaks else None
        found = log.check(said) if said else []
        for call in calls:
            # A log that stops at a request does not show that the call failed to happen.
            is_cut_off = call["status"] == "requested" and call["step"] > last_turn
            status = "succeeded" if is_cut_off else call["status"]
            log.add(Call(call["name"] or "", call["arguments"], call["result"], status))
        if step and said is not None:
            if calls and any(verdict.problem for verdict in found):
                found = _with_own_calls(found, said, log)
            yield from ((step, verdict) for verdict in found)
            log.add_answer(step["text"])


def _with_calls(steps: list[Step]) -> list[tuple[Step | None, list[Step]]]:
    """Each message with the calls that follow it."""
    groups: list[tuple[Step | None, list[Step]]] = [(None, [])]
    for step in steps:
        if step["kind"] in ("tool", "history"):
            groups[-1][1].append(step)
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
