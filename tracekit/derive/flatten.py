"""Number a run's invocations and steps depth first, and total each invocation."""

from __future__ import annotations

from typing import Any, TypeVar

from tracekit.core.jsontext import as_count, as_dict, as_text, first
from tracekit.derive import cost
from tracekit.derive.invocations import InvocationDraft
from tracekit.derive.rows import Invocation, Step
from tracekit.derive.rules import Rules
from tracekit.derive.tool_calls import duration_ms
from tracekit.spans import attrs
from tracekit.spans.usage import Usage

Number = TypeVar("Number", int, float)


def total(values: list[Number | None]) -> Number | None:
    """The sum of what is known; None if nothing is."""
    if None in values:
        values = [value for value in values if value is not None]
    return sum(values) if values else None  # type: ignore[arg-type]


_DECLARATIONS = frozenset(
    (attrs.BUDGET, attrs.CONTRACT, attrs.CONTRACT_TEXT, attrs.PROGRESS, attrs.RESUMED_FROM, attrs.ITEMS)
)


def _declare(row: Invocation, values: dict[str, Any]) -> None:
    terms = as_dict(values.get(attrs.CONTRACT)) | as_dict(values.get(attrs.CONTRACT_TEXT))
    row.budget, row.contract = as_text(values.get(attrs.BUDGET)), as_text(terms or None)
    row.progress, row.resumed_from = (
        as_text(values.get(attrs.PROGRESS)),
        as_text(values.get(attrs.RESUMED_FROM)),
    )
    row.items, row.items_escalated = (
        as_count(values.get(attrs.ITEMS)),
        as_count(values.get(attrs.ITEMS_ESCALATED)),
    )


class Flat:
    def __init__(self, run_id: str, under: dict[Step, list[InvocationDraft]], rules: Rules) -> None:
        self.run_id = run_id
        self.under = under
        self.rules = rules
        self.drafts: list[InvocationDraft] = []
        self.steps: list[Step] = []
        self.turns = 0
        self.unitemised: list[Usage] = []  # totals that only an agent span states

    def add(self, draft: InvocationDraft, parent: Invocation | None, parent_step: int | None = None) -> None:
        row = draft.row
        row.run_id, row.invocation = self.run_id, len(self.drafts) + 1
        if draft.handed_by and draft.handed_by.row.invocation:
            row.parent, row.depth = draft.handed_by.row.invocation, draft.handed_by.row.depth
        elif parent:
            row.parent, row.depth, row.parent_step = parent.invocation, parent.depth + 1, parent_step
        elif row.via == "delegation":
            row.via = "start"
        self.drafts.append(draft)
        steps, first_step, turn = self.steps, len(self.steps), None
        run_id, invocation, agent, under = self.run_id, row.invocation, row.agent, self.under
        rounds: list[list[str]] = []  # the tools that were called together
        for entry in draft.entries:
            if isinstance(entry, InvocationDraft):
                self.add(entry, row)
                continue
            steps.append(entry)
            entry.run_id, entry.step, entry.invocation, entry.agent = run_id, len(steps), invocation, agent
            if entry.kind == "model":
                turn = entry.turn = self.turns = self.turns + 1
                row.turns = (row.turns or 0) + 1
                if entry.input_tokens is not None:
                    row.input_tokens = (row.input_tokens or 0) + entry.input_tokens
                if entry.output_tokens is not None:
                    row.output_tokens = (row.output_tokens or 0) + entry.output_tokens
                if entry.cost_usd is not None:
                    row.cost_usd = (row.cost_usd or 0.0) + entry.cost_usd
                rounds.append([])
            elif entry.kind == "tool":
                entry.turn = self.turns + 1 if entry in draft.run_by_provider else turn
                row.tool_calls += 1
                if entry.status == "failed":
                    row.tool_errors += 1
                if turn is None or entry in draft.run_by_provider:
                    rounds.append([])
                rounds[-1].append(entry.name or "")
                for child in under.get(entry, ()) if under else ():
                    self.add(child, row, entry.step)
        row.tool_path = [
            names[0] if len(names) == 1 else " + ".join(sorted(names)) for names in rounds if names
        ]
        self._describe(draft, first_step)

    def _describe(self, draft: InvocationDraft, first_step: int) -> None:
        row, node = draft.row, draft.scope.node
        is_whole_scope = (
            draft.is_last_of_scope
            and row.via != "message"
            and not (draft.handed_by and draft.handed_by.scope is draft.scope)
        )
        if node:
            row.span_id = node.span.span_id
            rung = as_count(node.span.attributes.get(attrs.RUNG))
            row.declared_rung = rung if rung is not None and rung <= 4 else None
            if not _DECLARATIONS.isdisjoint(node.span.attributes):
                _declare(row, node.span.attributes)
        if node and is_whole_scope:
            row.started_at = node.span.start_ns
            row.duration_ms = duration_ms(node.span.start_ns, node.span.end_ns)
        elif timed := [s for s in self.steps[first_step:] if s.started_at]:
            row.started_at = min(s.started_at or 0 for s in timed)
            end = max((s.started_at or 0) + int((s.duration_ms or 0) * 1e6) for s in timed)
            row.duration_ms = duration_ms(row.started_at, end)
        if node and node.role == "agent" and draft.is_last_of_scope and row.input_tokens is None:
            self._fall_back_on_agent_totals(draft)

    def _fall_back_on_agent_totals(self, draft: InvocationDraft) -> None:
        """Use an agent span's token usage only if its model calls have none, to avoid counting twice."""
        row, node = draft.row, draft.scope.node
        assert node is not None
        start = row.invocation - 1
        while start and self.drafts[start - 1].scope is draft.scope:
            start -= 1
        if any(
            w.row.input_tokens is not None or w.row.output_tokens is not None for w in self.drafts[start:]
        ):
            return
        values = node.span.attributes
        usage = next((n.usage for n in (node, *node.twins) if n.usage), None)
        if usage and (usage.input or usage.output):
            row.input_tokens, row.output_tokens = usage.input, usage.output
            self.unitemised.append(usage)
        if row.cost_usd is None:
            model = as_text(first(values, attrs.RESPONSE_MODEL, attrs.REQUEST_MODEL))
            stated = cost.stated_cost(values)
            known = usage if row.input_tokens is not None else None
            calls = sum(each.row.turns or 0 for each in self.drafts[start:]) or 1
            row.cost_usd = cost.cost_of(known, model, None, row.started_at, stated, self.rules.prices, calls)
