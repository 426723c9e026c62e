"""Why an invocation ended: what its spans state, or else what its last steps show."""

from __future__ import annotations

from tracekit.derive.invocations import HANDOFF, TOOL_FINISHES, InvocationDraft
from tracekit.derive.node import Node, is_closing_tool
from tracekit.derive.rows import Invocation, Step
from tracekit.derive.rules import Rules
from tracekit.spans import attrs, exits

# Finish reasons that end an agent's work short of an answer.
_BAD_FINISHES = ("max_tokens", "guardrail", "error", "cancelled", "incomplete")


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
        if row.exit_reason == "completed" and (
            truth := _despite_completed(draft, stating, capped, last, run_turns)
        ):
            row.exit_reason, row.exit_stated = truth, False
            row.error = row.error or (last.error if last and last.kind == "model" else None)
    elif failing and failing.error:
        reasons = [exits.exit_reason_of_error(node.error) for node in own if node.error]
        row.exit_reason, row.exit_stated = next((r for r in reasons if r != "error"), "error"), True
        if last and last.kind == "tool" and _is_inner_limit(row.exit_reason, failing.error, last.error):
            row.exit_reason = "error"
        if row.exit_reason == "max_turns" and (cap := exits.cap_in(failing.error)):
            # A cap that this agent's own turns did not reach is shared with the others.
            is_shared = (row.turns or 0) < cap <= run_turns
            row.turn_cap, row.cap_scope = cap, "run" if is_shared else "invocation"
    elif draft.paused and _unanswered(draft):
        row.exit_reason, row.exit_stated = "needs_input", not draft.paused.exit_inferred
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
    return any(is_closing_tool(call.name) or HANDOFF.match(call.name or "") for call in calls)


def _unanswered(draft: InvocationDraft) -> list[Step]:
    return [call for call in draft.awaited if call.status == "requested"]


def _bad_finish(turn: Step | None) -> str | None:
    reason = exits.exit_reason_named(turn.finish_reason) if turn else None
    return reason if reason in _BAD_FINISHES else None


def _despite_completed(
    draft: InvocationDraft, stating: Node, capped: Node | None, last: Step | None, run_turns: int
) -> str | None:
    """Why an agent really stopped. Many sources call any run that raised nothing completed."""
    row = draft.row
    if last and last.kind == "model" and last.text is None and (reason := _bad_finish(last)):
        return reason
    if not _used_up_cap(row, run_turns):
        return None
    if not capped:
        return "max_turns"
    # `tracekit.run` has weighed its own cap, and an agent that went past its cap was not stopped by it.
    is_at_cap = row.turn_cap == (run_turns if row.cap_scope == "run" else row.turns)
    is_trusted = (
        stating.span.scope == attrs.RECORDER_SCOPE or stating.span.attributes.get(attrs.SUCCESS) is True
    )
    return "max_turns" if is_at_cap and not is_trusted else None


def _gave_structured_answer(draft: InvocationDraft) -> bool:
    node = draft.scope.node
    if not (node and node.answers_by_schema and len(draft.awaited) == 1 and _unanswered(draft)):
        return False
    name = draft.awaited[0].name or ""
    return name[:1].isupper() and name.isalnum()


def _waits(draft: InvocationDraft) -> bool:
    """Whether the agent handed its last calls back to its caller, to be approved or run there."""
    node, turn, offered = draft.scope.node, draft.last_turn, draft.row.tools_offered
    if not (node and node.ends_to_wait and turn and turn.finish_reason in TOOL_FINISHES):
        return False
    return any(not offered or call.name in offered for call in _unanswered(draft)) and not _closes(
        draft.awaited
    )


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
        reason = exits.exit_reason_of_error(last.error)
        return _bad_finish(last) or reason if reason == "error" else reason
    if not finished:
        reasons = (exits.exit_reason_of_error(n.error) for n in draft.scope.plumbing if n.error)
        return next((reason for reason in reasons if reason == "max_turns"), "incomplete")
    if _gave_structured_answer(draft):
        return "completed"
    if _waits(draft):
        return "needs_input"
    if _used_up_cap(row, run_turns):
        return "max_turns"
    # A reply that was cut off may hold the start of a call, which then never ran.
    if (
        last
        and (last.kind == "model" or last.status == "requested")
        and (stop := _bad_finish(draft.last_turn))
    ):
        return stop
    if last and last.kind == "model":
        if draft.cut_off:
            return "incomplete"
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
    return "incomplete" if last.status == "requested" and not _answered_beside_calls(draft) else "completed"


def _answered_beside_calls(draft: InvocationDraft) -> bool:
    """Whether the last reply was an answer, whose calls the provider had run itself. Those leave no span."""
    node, turn = draft.scope.node, draft.last_turn
    return bool(node and node.ends_to_wait and turn and turn.text and turn.finish_reason == "stop")


def _used_up_cap(row: Invocation, run_turns: int) -> bool:
    """Whether the agent used every turn and was still working. Answering on the last turn does not count."""
    turns = run_turns if row.cap_scope == "run" else row.turns
    if not row.turn_cap or not turns:
        return False
    forced_answer = row.hides_cap and turns == row.turn_cap + 1
    return forced_answer or (turns >= row.turn_cap and row.last_tool is not None)
