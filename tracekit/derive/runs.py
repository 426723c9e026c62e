"""Derive runs, with their invocations and steps, from spans."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tracekit.core.jsontext import as_text
from tracekit.derive import exit_reason, grouping, summaries
from tracekit.derive.flatten import Flat
from tracekit.derive.invocations import InvocationBuilder, InvocationDraft
from tracekit.derive.node import Node
from tracekit.derive.rows import Derived
from tracekit.derive.rules import Rules
from tracekit.derive.totals import run_row
from tracekit.derive.tree import Tree, head, is_agent
from tracekit.spans import attrs
from tracekit.spans.span import Span

Labels = Mapping[str, Mapping[str, Any]]  # trace id or span key -> key -> value

_GENERIC_NAMES = ("LangGraph", "Agent workflow", "Runnable", "invocation", "unknown_service")
# Runs that go through each stage together. Its code then stays in the processor's caches.
_SIDE_BY_SIDE = 32

log = logging.getLogger("tracekit")


def derive(traces: Mapping[str, Collection[Span]], rules: Rules, labels: Labels) -> Derived:
    """Every run in `traces`. A trace with no model, tool or agent work gives none."""
    derived, groups = Derived(), iter(grouping.groups(traces, rules).items())
    while some := list(itertools.islice(groups, _SIDE_BY_SIDE)):
        found = [Derived() for _ in some]
        work = [_stages(rows, *group, rules, labels) for rows, group in zip(found, some, strict=True)]
        while work:
            work = [stages for stages in work if next(stages, False)]
        for rows in found:
            derived.runs += rows.runs
            derived.invocations += rows.invocations
            derived.steps += rows.steps
    return derived


def _stages(
    derived: Derived, group_id: str, spans: list[Span], rules: Rules, labels: Labels
) -> Iterator[bool]:
    """Add the runs of one group to `derived`, pausing after each stage."""
    try:
        for run_id, tree in grouping.trees(group_id, spans, rules):
            if not tree.top.items:
                continue
            yield True
            builder = InvocationBuilder(rules, _default_agent(tree))
            outermost = _outermost(tree, builder)
            yield True
            flat = Flat(run_id, builder.under, rules)
            yield from _add_run(derived, flat, tree, outermost, _is_finished(tree), labels)
    except Exception as error:  # One strange trace, or a plug-in's fault, must not stop the store.
        log.warning("trace %s is stored, but no run could be made of it: %r", spans[0].trace_id, error)


def span_key(trace_id: str, span_id: str) -> str:
    return f"{trace_id}/{span_id}"


def _outermost(tree: Tree, builder: InvocationBuilder) -> list[InvocationDraft]:
    drafts = builder.scope(tree.top, "start")
    return _as_siblings(drafts) if any(map(is_agent, tree.top.items)) and _is_rooted(tree) else drafts


def _is_rooted(tree: Tree) -> bool:
    """Whether the trace has its top. An agent span may have a parent in another service; bare calls may not."""
    return all(map(is_agent, tree.top.items)) or all(root.span.parent_id is None for root in tree.roots)


def _is_finished(tree: Tree) -> bool:
    outer = tree.roots + [head(item) for item in tree.top.items if is_agent(item)]
    return _is_rooted(tree) and not any(map(_unended, outer))


def _add_run(
    derived: Derived, flat: Flat, tree: Tree, outermost: list[InvocationDraft], finished: bool, labels: Labels
) -> Iterator[bool]:
    given = _labels_of(tree, labels)
    named = [draft for draft in outermost if draft.scope.node]
    lead, closing = (named or outermost)[0], (named or outermost)[-1]
    if "agent" in given:
        name = lead.row.agent
        for draft in outermost:
            if draft.row.agent == name:
                draft.row.agent = str(given["agent"])
    for draft in outermost:
        summaries.arrange(draft)
        flat.add(draft, None)
        summaries.count(draft)
    yield True
    for draft in flat.drafts:
        node = draft.scope.node
        own = [node, *node.twins] if node else []
        if draft is closing:
            if len(tree.roots) == 1 and _describes_run(tree.roots[0], own):
                own.append(tree.roots[0])
            if node is None:
                own += [graph for graph in _last_workflow(tree) if graph not in own]
        is_whole = not _unended(node) if node and draft is not closing else finished
        exit_reason.settle(draft, own, is_whole, flat.turns, flat.rules)
        summaries.settle(draft)
    yield True
    derived.runs.append(summaries.restate(run_row(tree, flat, lead, closing, finished, given), flat.drafts))
    derived.invocations += [draft.row for draft in flat.drafts]
    derived.steps += flat.steps


def _labels_of(tree: Tree, labels: Labels) -> dict[str, Any]:
    """A run's labels. Later ones win: those from an export, then the store's by trace, then by span."""
    given: dict[str, Any] = {}
    for root in tree.roots:
        if attrs.LABEL_PREFIX in "".join(root.span.attributes):
            carried = (
                pair for pair in root.span.attributes.items() if pair[0].startswith(attrs.LABEL_PREFIX)
            )
            given |= {key.removeprefix(attrs.LABEL_PREFIX): value for key, value in carried}
    if labels:
        for trace_id in dict.fromkeys(root.span.trace_id for root in tree.roots):
            given |= labels.get(trace_id, {})
        for span in tree.spans:
            given |= labels.get(span_key(span.trace_id, span.span_id), {})
    return given


def _unended(node: Node) -> bool:
    span = node.span
    return span.start_ns is not None and span.end_ns is None and not span.attributes.get(attrs.TRANSCRIPT)


def _describes_run(root: Node, own: list[Node]) -> bool:
    return root not in own and root.role not in ("model", "tool", "agent")


def _last_workflow(tree: Tree) -> list[Node]:
    """The workflow span that enclosed the last call, if any. It may record why the run ended."""
    last_start = head(tree.top.items[-1]).span.start_ns or 0
    around = (n for n in tree.top.plumbing if n.role == "workflow" and (n.span.end_ns or 0) > last_start)
    return list(itertools.islice(around, 1))


def _as_siblings(drafts: list[InvocationDraft]) -> list[InvocationDraft]:
    """Make agents siblings of the calls beside them, not sub-agents, when no agent span encloses both."""
    found: list[InvocationDraft] = []
    for draft in drafts:
        entries, draft.entries = (
            draft.entries,
            [e for e in draft.entries if not isinstance(e, InvocationDraft)],
        )
        for entry in entries:
            if isinstance(entry, InvocationDraft):
                found.append(entry)
            elif entry is draft.entries[0]:
                found.append(draft)
    return found


def _default_agent(tree: Tree) -> str:
    """A name for work that no agent span names."""
    root = tree.roots[0]
    names = (
        root.name if root.role == "workflow" and root.span.parent_id is None else None,
        as_text(root.span.resource.get("service.name")),
        root.span.name if root.role is None and root.span.parent_id is None else None,
    )
    return next((name for name in names if name and not name.startswith(_GENERIC_NAMES)), "agent")
