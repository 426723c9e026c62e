"""Build a trace's tree: agents, each with its model calls, tool calls and sub-agents.

A framework's internal spans are set aside. Spans that describe the same call become one node, with the
duplicates as its `twins`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator

import msgspec

from tracekit.core.jsontext import as_float
from tracekit.derive.classify import describe
from tracekit.derive.nested_calls import error_inside, same_tool
from tracekit.derive.node import Node
from tracekit.spans import attrs
from tracekit.spans.span import Span

# Agents and tools nested deeper than this are counted with their ancestor at this depth.
MAX_NESTING = 100

_RECORDS_TOOLS = operator.attrgetter("records_tools")
_IN_TIME = operator.attrgetter("span.start_ns", "span.end_ns", "span.trace_id", "span.span_id")


class Scope(msgspec.Struct, eq=False):
    """The work under an agent span, under a tool span, or outside any (`node` is None)."""

    node: Node | None
    depth: int = 0
    items: list[Node | Scope] = []
    plumbing: list[Node] = []


class Tree(msgspec.Struct):
    top: Scope
    spans: list[Span]  # parents before children
    roots: list[Node]
    spans_missing: bool  # some span names a parent that is not there
    records_tools: bool  # a tool call would have left a span


def of_nodes(top: Scope, nodes: list[Node], roots: list[Node], spans_missing: bool) -> Tree:
    return Tree(top, [node.span for node in nodes], roots, spans_missing, any(map(_RECORDS_TOOLS, nodes)))


def build(spans: Iterable[Span]) -> Tree:
    roots, spans_missing = _link([Node(span) for span in spans if span.name or span.attributes])
    top = Scope(None)
    scopes, nodes = [top], []
    inner_calls: dict[Node, list[Node]] = {}
    stack: list[tuple[Iterator[Node], Scope, Node | None]] = [(iter(roots), top, None)]
    while stack:
        siblings, scope, outer_call = stack[-1]
        for node in siblings:
            nodes.append(node)
            describe(node)
            role, inner, call = node.role, scope, outer_call
            if role == "model":
                if outer_call:
                    inner_calls.setdefault(outer_call, []).append(node)
                scope.items.append(node)
                call = node
            elif role == "answer" or (role == "tool" and not node.children):
                scope.items.append(node)
            elif role in ("tool", "agent"):
                call = None
                if role == "tool" and scope.node and same_tool(scope.node, node):
                    scope.node.twins.append(node)
                elif scope.depth < MAX_NESTING:
                    inner = Scope(node, scope.depth + 1)
                    scope.items.append(inner)
                    scopes.append(inner)
                elif role == "tool":
                    scope.items.append(node)
            else:
                scope.plumbing.append(node)
            if node.children:
                stack.append((iter(node.children), inner, call))
                break
        else:
            stack.pop()
    if inner_calls:
        _fold_wrappers(inner_calls)
    for scope in reversed(scopes):
        _tidy(scope, inner_calls)
    return of_nodes(top, nodes, roots, spans_missing)


def is_agent(item: Node | Scope) -> bool:
    return isinstance(item, Scope) and item.node is not None and item.node.role == "agent"


def head(item: Node | Scope) -> Node:
    if isinstance(item, Node):
        return item
    assert item.node is not None, "only the top scope has no node"
    return item.node


def _link(nodes: list[Node]) -> tuple[list[Node], bool]:
    by_id = {(node.span.trace_id, node.span.span_id): node for node in nodes}
    roots, orphans = [], []
    for node in nodes:
        span = node.span
        if span.parent_id is None:
            roots.append(node)
        elif parent := by_id.get((span.trace_id, span.parent_id)):
            parent.children.append(node)
        else:
            orphans.append(node)
    reached = _descendants([*roots, *orphans])
    if len(reached) < len(nodes):
        orphans += _cut_cycles(by_id, set(reached))
    if orphans and len(roots) == 1 and all(o.span.trace_id == roots[0].span.trace_id for o in orphans):
        roots[0].children += orphans
    else:
        roots += orphans
    for node in nodes:
        if node.children:
            _sort(node.children)
    _sort(roots)
    return roots, bool(orphans)


def _descendants(roots: list[Node]) -> list[Node]:
    found = list(roots)
    for node in found:
        found += node.children
    return found


def _cut_cycles(by_id: dict[tuple[str, str], Node], reached: set[Node]) -> list[Node]:
    """Detach one span of each parent cycle, and return those."""
    cut = []
    for key in sorted(by_id):
        node, path = by_id[key], set()
        if node in reached:
            continue
        while node not in path:
            path.add(node)
            node = by_id[node.span.trace_id, node.span.parent_id or ""]
        by_id[node.span.trace_id, node.span.parent_id or ""].children.remove(node)
        cut.append(node)
        reached.update(_descendants([node]))
    return cut


def _sort(nodes: list[Node]) -> None:
    if len(nodes) < 2:
        return
    is_indexed = attrs.INDEX in nodes[0].span.attributes
    if is_indexed and _are_in_index_order(nodes):
        return
    if is_indexed and all(attrs.INDEX in node.span.attributes for node in nodes):
        nodes.sort(
            key=lambda n: (n.span.trace_id, as_float(n.span.attributes[attrs.INDEX]) or 0, n.span.span_id)
        )
        if nodes[0].span.trace_id == nodes[-1].span.trace_id or any(n.span.start_ns is None for n in nodes):
            return
    try:
        nodes.sort(key=_IN_TIME)
    except TypeError:  # Some have no time.
        nodes.sort(key=lambda n: (n.span.start_ns or 0, n.span.end_ns or 0, n.span.trace_id, n.span.span_id))


def _are_in_index_order(nodes: list[Node]) -> bool:
    trace_id, last = nodes[0].span.trace_id, 0
    for node in nodes:
        index = node.span.attributes.get(attrs.INDEX)
        if type(index) is not int or not last < index < 2**53 or node.span.trace_id != trace_id:
            return False
        last = index
    return True


def _fold_wrappers(inner_calls: dict[Node, list[Node]]) -> None:
    """Merge nested model spans. A wrapper around one call duplicates it; around several, it holds their total."""
    for wrapper, inner in inner_calls.items():
        if len(inner) == 1:
            inner[0].twins = [wrapper, *wrapper.twins[:8]]
        elif not any(call.usage or call in inner_calls for call in inner):
            inner[-1].usage = wrapper.usage


def _tidy(scope: Scope, wrappers: dict[Node, list[Node]]) -> None:
    items = [item for item in scope.items if item not in wrappers] if wrappers else scope.items
    if len(items) > 1 and not _are_sequential(items):
        spans = [(item if type(item) is Node else head(item)).span for item in items]
        if timed := [span for span in spans if span.start_ns]:  # Only times can show a duplicate.
            starts = [span.start_ns or 0 for span in timed if attrs.INDEX not in span.attributes]
            if len(starts) == len(items) and starts != sorted(starts):
                items.sort(key=lambda item: head(item).span.start_ns or 0)
            items = _without_duplicates(items)
    own = scope.node
    if own and own.role == "tool":
        own.twins += [item for item in items if isinstance(item, Node) and same_tool(own, item)]
        items = [item for item in items if item not in own.twins]
        if scope.plumbing and not own.error:
            own.error = error_inside(own)
    elif own and len(items) == 1 and isinstance(inner := items[0], Scope) and _same_agent(own, head(inner)):
        own.name = own.name or head(inner).name
        own.twins += [head(inner), *head(inner).twins]
        scope.plumbing += inner.plumbing
        items = inner.items
    scope.items = items


def _are_sequential(items: list[Node | Scope]) -> bool:
    """Whether no two items overlap in time and all are in order, so that none can be a duplicate."""
    end = 0
    for item in items:
        span = (item if type(item) is Node else head(item)).span
        if not span.start_ns or not span.end_ns or not end <= span.start_ns < span.end_ns:
            return False
        end = span.end_ns
    return True


def _same_agent(outer: Node, inner: Node) -> bool:
    both_declared = (
        attrs.RECORDS_TOOLS in outer.span.attributes and attrs.RECORDS_TOOLS in inner.span.attributes
    )
    return inner.role == "agent" and (outer.name == inner.name or not inner.name) and not both_declared


def _without_duplicates(items: list[Node | Scope]) -> list[Node | Scope]:
    """Merge neighbouring spans that two instrumentations wrote for the same call."""
    kept = [items[0]]
    for item in items[1:]:
        last = kept[-1]
        a, b = last if type(last) is Node else head(last), item if type(item) is Node else head(item)
        if a.role != b.role or not _is_duplicate(last, item):
            kept.append(item)
        elif isinstance(item, Scope) and item.items:
            b.twins += [a, *a.twins]
            kept[-1] = item
        else:
            a.twins += [b, *b.twins]
    return kept


def _is_duplicate(earlier: Node | Scope, later: Node | Scope) -> bool:
    a, b = head(earlier), head(later)
    x, y = a.span, b.span
    if not (x.start_ns and x.end_ns and y.start_ns and y.end_ns):
        return False
    if not (y.start_ns < x.end_ns or (x.start_ns, x.end_ns) == (y.start_ns, y.end_ns)):
        return False
    if all(isinstance(item, Scope) and item.items for item in (earlier, later)):
        return False
    if a.role == "agent":
        is_stub = any(isinstance(item, Scope) and not item.items for item in (earlier, later))
        is_busy = any(isinstance(item, Scope) and item.items for item in (earlier, later))
        return a.name == b.name and is_stub and is_busy and attrs.RECORDS_TOOLS not in x.attributes
    if attrs.INDEX in x.attributes:
        return False
    other_writer = x.scope != y.scope and all(twin.span.scope != y.scope for twin in a.twins)
    if a.role == "tool":
        return same_tool(a, b) and (other_writer or bool(a.call_id and a.call_id == b.call_id))
    ids = x.attributes.get(attrs.RESPONSE_ID), y.attributes.get(attrs.RESPONSE_ID)
    same_input = bool(a.usage and b.usage and a.usage.input == b.usage.input)
    if all(ids):
        is_duplicate = ids[0] == ids[1] and (same_input or not (a.usage and b.usage))
        if is_duplicate and a.usage and b.usage and (b.usage.output or 0) > (a.usage.output or 0):
            a.usage = b.usage  # A streamed count grows.
        return is_duplicate
    return other_writer and same_input and bool(a.usage and b.usage and a.usage.output == b.usage.output)
