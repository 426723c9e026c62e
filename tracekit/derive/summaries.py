"""Runs whose source states totals and does not list the turns, as a table with a row per run does."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import msgspec

from tracekit.core.jsontext import as_bool, as_count, as_float, as_text
from tracekit.derive.invocations import InvocationDraft
from tracekit.derive.rows import Run, Step
from tracekit.spans import attrs
from tracekit.spans.span import Span

_LABELS = (
    attrs.SCORE,
    attrs.SUCCESS,
    attrs.EXPECTED,
    attrs.VERDICT_PREFIX,
    attrs.TASK_ID,
    attrs.VARIANT,
    attrs.TAG_PREFIX,
)
_ENDING = (attrs.EXIT_REASON, attrs.MAX_TURNS, attrs.CAP_SCOPE)


def prefer_detail(spans: Collection[Span]) -> Collection[Span]:
    """Where a trace has both a summary row and its steps, the row adds only what the steps do not say."""
    rows = [span for span in spans if span.scope == attrs.SUMMARY_SCOPE]
    detail = [span for span in spans if span.scope != attrs.SUMMARY_SCOPE] if rows else []
    if not detail or not any(span.name for span in detail):
        return spans
    stated = next((span.attributes for span in rows if span.parent_id is None), {})
    wanted = _LABELS if stated.get(attrs.EXIT_INFERRED) else _LABELS + _ENDING
    extra = {key: value for key, value in stated.items() if key.startswith(wanted)}
    return [
        span if span.parent_id else msgspec.structs.replace(span, attributes=extra | span.attributes)
        for span in detail
    ]


def _stated(draft: InvocationDraft) -> dict[str, Any] | None:
    values = draft.scope.node.span.attributes if draft.scope.node else {}
    return values if values.get(attrs.SUMMARY) else None


def arrange(draft: InvocationDraft) -> None:
    """For a summary run, put the user's request first and leave unknown who chose the tools."""
    if _stated(draft):
        draft.entries.sort(key=lambda entry: not (isinstance(entry, Step) and entry.kind == "user"))
        draft.row.model_chose = None


def count(draft: InvocationDraft) -> None:
    """Put the stated totals in place of those counted from steps."""
    if not (stated := _stated(draft)):
        return
    row = draft.row
    row.turns = as_count(stated.get(attrs.TURNS)) or None
    row.tool_calls = max(row.tool_calls, as_count(stated.get(attrs.TOOL_CALLS)) or 0)
    row.tool_errors = max(row.tool_errors, as_count(stated.get(attrs.TOOL_ERRORS)) or 0)
    if row.duration_ms is None:
        row.duration_ms = as_float(stated.get(attrs.DURATION_MS))
    if draft.last_turn and row.turns:
        draft.last_turn.turn = row.turns  # The one turn on record is the final answer.


def settle(draft: InvocationDraft) -> None:
    """Correct a summary run's exit reason: its tool list may end with a tool although it answered."""
    if not (stated := _stated(draft)):
        return
    row, node = draft.row, draft.scope.node
    assert node is not None
    if node.exit_reason:
        row.exit_reason, row.exit_stated = node.exit_reason, not node.exit_inferred
    elif not node.error and not draft.last_turn:
        is_spent = (
            row.turn_cap and (row.turns or 0) >= row.turn_cap and not as_bool(stated.get(attrs.SUCCESS))
        )
        row.exit_reason = "max_turns" if is_spent else "unknown"
    if row.exit_reason == "completed" or (
        row.exit_reason != "max_turns" and row.tool_calls < (row.turns or 0)
    ):
        row.last_tool = None


def restate(run: Run, drafts: list[InvocationDraft]) -> Run:
    if len(drafts) == 1 and (stated := _stated(drafts[0])):
        row = drafts[0].row
        run.turns = as_count(stated.get(attrs.TURNS))
        run.tool_calls = row.tool_calls
        run.duration_ms = row.duration_ms
        run.model = run.model or as_text(stated.get(attrs.REQUEST_MODEL))
        run.tokens_partial = bool(stated.get(attrs.TOKENS_PARTIAL))
        run.cost_partial = bool(stated.get(attrs.COST_PARTIAL))
    return run
