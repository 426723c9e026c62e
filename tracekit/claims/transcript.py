"""Go through a recorded run, and give a verdict on each claim in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tracekit.claims.calls import Call
from tracekit.claims.log import Statement, ToolLog, Verdict

Step = dict[str, Any]  # a row of `steps`


def verdicts(
    log: ToolLog, steps: list[Step], read: Callable[[str], Statement | None]
) -> Iterator[tuple[Step, Verdict]]:
    """Each verdict with the turn that made the claim. `read` gives what there is to check in a message."""
    last_turn = max((step["step"] for step in steps if step["kind"] == "model"), default=0)
    for step, calls, goes_on in _with_calls(steps):
        said = read(step["text"]) if step and step["kind"] == "model" and step["text"] else None
        is_final = not (calls and goes_on)
        found = log.check(said, is_final) if said else []
        for call in calls:
            # A log that stops at a request does not show that the call failed to happen.
            is_cut_off = call["status"] == "requested" and call["step"] > last_turn
            log.add(
                Call(
                    call["name"] or "",
                    call["arguments"],
                    call["result"],
                    "succeeded" if is_cut_off else call["status"],
                )
            )
        if step is None:
            continue
        if said and calls and any(verdict.problem for verdict in found):
            found = _with_own_calls(
                found, log.check(said, is_final), any(claim.action == "pass" for claim in said.claims)
            )
        yield from ((step, verdict) for verdict in found)
        if step["kind"] == "user":
            log.add_user_message(step["text"] or "")
        elif step["text"]:
            log.add_answer(step["text"])


def _with_calls(steps: list[Step]) -> Iterator[tuple[Step | None, list[Step], bool]]:
    """Each message, the calls that follow it, and whether the model then took another turn."""
    groups: list[tuple[Step | None, list[Step]]] = [(None, [])]
    for step in steps:
        if step["kind"] in ("tool", "history"):
            groups[-1][1].append(step)
        else:
            groups.append((step, []))
    for at, (message, calls) in enumerate(groups):
        following = groups[at + 1][0] if at + 1 < len(groups) else None
        yield message, calls, following is not None and following["kind"] == "model"


def _with_own_calls(before: list[Verdict], after: list[Verdict], is_about_results: bool) -> list[Verdict]:
    """ "I've sent it" often comes with the sending. So those calls can back a claim, but not contradict one."""
    if is_about_results:  # The results of those tests were not known yet.
        return before
    unbacked = {verdict.quote for verdict in after if verdict.problem}
    backed = {verdict.quote: verdict for verdict in after if not verdict.problem}
    return [v if v.quote in unbacked or not v.problem else backed.get(v.quote, v) for v in before]
