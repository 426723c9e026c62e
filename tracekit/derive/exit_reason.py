"""Why an invocation ended: what its spans state, or else what its last steps show."""

from __future__ import annotations

import re

from tracekit.derive.invocations import HANDOFF, InvocationDraft
from tracekit.derive.node import Node
from tracekit.derive.rows import Invocation, Step
from tracekit.derive.rules import Rules
from tracekit.spans import attrs, exits

# Calling one of these is how an agent says that it is done.
_CLOSING = re.compile(
    r"(?:finish|submit|done|exit|terminate|respond|final_\w+|(?:mark_)?task_(?:complete|done)\w*"
    r"|attempt_completion|end_(?:conversation|call|task)|exit_loop|goals_accomplished)$",
    re.IGNORECASE,
)


def settle(draft: InvocationDraft, own: list[Node], finished: bool, run_turns: int, rules: Rules) -> None:
    """Set the exit reason and turn cap. `own` are the spans of the invocation itself."""
    row = draft.row
    matching = [*own, *draft.scope.plumbing]
    capped = None
    for node in matching:
        capped = capped or (node if node.cap else None)
        row.hides_cap = row.hides_cap or (node.hides_cap and node in own)
    if capped:
        row.turn_cap, row.cap_scope = capped.cap, capped.cap_scope or "invocation"
    elif row.agent in rules.caps:
        row.turn_cap, row.cap_scope = rules.caps[row.agent]
    last = _last_call(draft)
    if last and last.kind == "tool" and not draft.hands_to and not _closes(draft.awaited):
        row.last_tool = last.name
    if not draft.is_last_of_scope:
        return

    stating = failing = None
    if [node for node in matching if node.exit_reason or node.error]:
        stating = next((n for n in matching if n.exit_reason and _stopped_it(n, last)), None)
        failing = next((node for node in own if node.error), None)
        stating = stating or (None if failing else next((node for node in own if node.exit_reason), None))
    row.error = failing.error if failing else None
    if stating and stating.exit_reason:
        row.exit_reason, row.exit_stated = stating.exit_reason, not stating.exit_inferred
        if row.exit_reason == "completed" and not capped and _used_up_cap(row, run_turns):
            row.exit_reason, row.exit_stated = "max_turns", False
    elif failing and failing.error:
        reasons = [exits.exit_reason_of_error(node.error) for node in own if node.error]
        row.exit_reason, row.exit_stated = next((r for r in reasons if r != "error"), "error"), True
        if last and last.kind == "tool" and _is_inner_limit(row.exit_reason, failing.error, last.error):
            row.exit_reason = "error"
        if row.exit_reason == "max_turns" and (cap := exits.cap_in(failing.error)):
            # A cap that this agent's own turns did not reach is shared with the others.
            is_shared = (row.turns or 0) < cap <= run_turns
            row.turn_cap, row.cap_scope = cap, "run" if is_shared else "invocation"
    elif draft.paused:
        row.exit_reason, row.exit_stated = "needs_input", True
    else:
        row.exit_reason = _inferred(draft, last, finished, run_turns)
        row.error = last.error if last and last.kind == "model" else None
    if row.exit_reason == "max_turns" and row.turn_cap is None and row.turns:
        row.turn_cap, row.cap_scope = row.turns, "invocation"


def _last_call(draft: InvocationDraft) -> Step | None:
    for entry in reversed(draft.entries):
        if isinstance(entry, Step) and entry.kind in ("model", "tool"):
            return entry
    return None


def _closes(calls: list[Step]) -> bool:
    return any(_CLOSING.match(call.name or "") or HANDOFF.match(call.name or "") for call in calls)


def _stopped_it(node: Node, last: Step | None) -> bool:
    if node.exit_reason == "needs_input" and node.span.end_ns and last and last.started_at:
        return last.started_at <= node.span.end_ns  # Otherwise it was resumed.
    return node.exit_reason != "completed"


def _is_inner_limit(reason: str, error: str, tool_error: str | None) -> bool:
    """Whether the agent crashed on a limit that a tool or sub-agent reached, rather than its own."""
    if not tool_error:
        return False
    if reason == "timeout":
        by_type = exits.exit_reason_of_error(error.partition(":")[0])
        return by_type != reason and exits.exit_reason_of_error(tool_error) == reason
    return reason in ("max_turns", "max_tokens") and error == tool_error


def _inferred(draft: InvocationDraft, last: Step | None, finished: bool, run_turns: int) -> str:
    row, node = draft.row, draft.scope.node
    if last and last.kind == "model" and last.error:
        return exits.exit_reason_of_error(last.error)
    if not finished:
        reasons = (exits.exit_reason_of_error(n.error) for n in draft.scope.plumbing if n.error)
        return next((reason for reason in reasons if reason == "max_turns"), "incomplete")
    if _used_up_cap(row, run_turns):
        return "max_turns"
    if last and last.kind == "model":
        reason = exits.exit_reason_named(last.finish_reason)
        if reason in ("max_tokens", "guardrail"):
            return reason
        wants_more = (
            last.finish_reason in ("tool_calls", "tool_call", "tool_use") and draft.last_reply is None
        )
        return "unknown" if wants_more and node is None else "completed"
    has_own_end = node is not None and not node.span.attributes.get(attrs.TRANSCRIPT)
    if last is None:
        return "completed" if has_own_end or draft.entries else "unknown"
    if row.last_tool is None:
        return "completed"
    if not has_own_end:
        return "unknown"
    return "incomplete" if last.status == "requested" else "completed"


def _used_up_cap(row: Invocation, run_turns: int) -> bool:
    """Whether the agent used every turn and was still working. Answering on the last turn does not count."""
    turns = run_turns if row.cap_scope == "run" else row.turns
    if not row.turn_cap or not turns:
        return False
    forced_answer = row.hides_cap and turns == row.turn_cap + 1
    return forced_answer or (turns >= row.turn_cap and row.last_tool is not None)
