"""Which spans make one run: a trace, the traces that share an attribute, or each outermost agent."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from tracekit.core.jsontext import as_text, digest, first
from tracekit.derive import summaries, tree
from tracekit.derive.rules import Rules
from tracekit.spans import attrs
from tracekit.spans.span import Span


def run_id_of(trace_id: str, spans: Collection[Span], rules: Rules) -> str:
    """The run that a whole trace belongs to. A trace without the attribute stays a run of its own."""
    if not rules.joins_traces:
        return trace_id
    key = rules.group_by
    values = [as_text(span.attributes.get(key) or span.resource.get(key)) for span in spans]
    value = min(filter(None, values), default=None)
    return digest(key, value, size=16) if value else trace_id


def shard_key(span: Span, rules: Rules) -> str | None:
    """The key that assigns a span's trace to a shard: the grouping attribute, else the conversation id."""
    keys = (rules.group_by,) if rules.joins_traces else attrs.CONVERSATION_KEYS
    return as_text(first(span.attributes, *keys) or first(span.resource, *keys))


def groups(traces: Mapping[str, Collection[Span]], rules: Rules) -> dict[str, list[Span]]:
    grouped: dict[str, list[Span]] = {}
    for trace_id, spans in traces.items():
        kept = summaries.prefer_detail(spans)
        grouped.setdefault(run_id_of(trace_id, kept, rules), []).extend(kept)
    return grouped


def trees(run_id: str, spans: list[Span], rules: Rules) -> Iterator[tuple[str, tree.Tree]]:
    whole = tree.build(spans)
    agents = [item for item in whole.top.items if tree.is_agent(item)]
    if rules.group_by != "agent" or not agents:
        yield run_id, whole
        return
    for agent in agents:
        node = tree.head(agent)
        assert isinstance(agent, tree.Scope)
        inside = [node]
        for each in inside:
            inside += each.children
        yield (
            digest(run_id, node.span.span_id, size=16),
            tree.of_nodes(tree.Scope(None, 0, [agent]), inside, [node], False),
        )
    if loose := [item for item in whole.top.items if not tree.is_agent(item)]:
        nodes = [*whole.roots, *map(tree.head, loose)]
        yield (
            run_id,
            tree.of_nodes(
                tree.Scope(None, 0, loose, whole.top.plumbing), nodes, whole.roots, whole.spans_missing
            ),
        )
