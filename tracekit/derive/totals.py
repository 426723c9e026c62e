"""Build a run's row from its invocations, steps and span attributes."""

from __future__ import annotations

import operator
from typing import Any

from tracekit.core.jsontext import as_bool, as_float, as_id, as_text, canonical, first
from tracekit.derive import outcomes, run_attributes
from tracekit.derive.flatten import Flat, total
from tracekit.derive.invocations import InvocationDraft
from tracekit.derive.rows import Run
from tracekit.derive.tool_calls import duration_ms
from tracekit.derive.tree import Tree, head, is_agent
from tracekit.spans import attrs
from tracekit.spans.expected import calls_text
from tracekit.spans.span import Span

# Column -> the attributes that give it, unless a label does.
_TEXT_COLUMNS = {
    "environment": ("deployment.environment.name", "deployment.environment"),
    "version": ("gen_ai.agent.version", "service.version"),
    "conversation_id": attrs.CONVERSATION_KEYS,
    "task_id": (attrs.TASK_ID,),
    "variant": (attrs.VARIANT,),
}
# Labels with these keys set the column of that name. Any other key is a tag.
LABEL_COLUMNS = ("agent", *_TEXT_COLUMNS, "score", "success")
_SAMPLING_KEYS = ("SampleRate", "sampleRate", "sampler.param", "logfire.sample_rate")  # 1 in N, then shares
_START, _END, _DROPPED = map(operator.attrgetter, ("start_ns", "end_ns", "dropped_attributes"))
_TELLING = frozenset((*_SAMPLING_KEYS, *(key for keys in _TEXT_COLUMNS.values() for key in keys)))


def run_row(
    tree: Tree,
    flat: Flat,
    lead: InvocationDraft,
    closing: InvocationDraft,
    finished: bool,
    given: dict[str, Any],
) -> Run:
    spans, rows, end = tree.spans, [draft.row for draft in flat.drafts], closing.row
    values = dict(spans[0].resource)
    for span in reversed(spans):
        values |= span.attributes
    starts, ends = sorted(filter(None, map(_START, spans))), sorted(filter(None, map(_END, spans)))
    started_at = starts[0] if starts else None
    trace_ids = [*{root.span.trace_id: None for root in tree.roots}]
    lead_node = lead.scope.node
    is_empty_transcript = not flat.turns and lead_node and attrs.TRANSCRIPT in lead_node.span.attributes
    run = Run(
        run_id=flat.run_id,
        trace_id=trace_ids[0],
        trace_ids=trace_ids,
        source=spans[0].source,
        agent=lead.row.agent,
        started_at=started_at,
        duration_ms=duration_ms(started_at, ends[-1]) if finished and ends else None,
        last_seen_at=max(starts[-1:] + ends[-1:]) if starts or ends else None,
        turns=flat.turns or (0 if is_empty_transcript else None),
        exit_reason=end.exit_reason,
        exit_stated=end.exit_stated,
        error=end.error,
        turn_cap=end.turn_cap,
        cap_scope=end.cap_scope,
        finished=finished,
        spans_missing=not finished
        or (tree.spans_missing and len(tree.roots) == 1 and not spans[0].parent_id),
        attributes_dropped=any(map(_DROPPED, spans)),
        has_agent_span=lead_node is not None,
        records_tools=tree.records_tools,
    )
    agents = set()
    for row in rows:
        run.tool_errors += row.tool_errors
        if row.via != "tool":
            agents.add(row.agent)
            run.depth = max(run.depth, row.depth)
        if row.tools_offered:
            run.records_tools = True
    run.agents = len(agents)
    if len(rows) == 1:
        run.input_tokens, run.output_tokens, run.cost_usd = end.input_tokens, end.output_tokens, end.cost_usd
    else:
        run.input_tokens = total([row.input_tokens for row in rows])
        run.output_tokens = total([row.output_tokens for row in rows])
        run.cost_usd = total([row.cost_usd for row in rows])
    _count_steps(run, flat)
    names = "".join(values)
    if given or spans[0].trace_state or "tracekit." in names or not _TELLING.isdisjoint(values):
        _describe(run, tree, values, given)
    if run.success is None and outcomes.may_hold_verdicts(spans, names):
        run.success, run.outcome_source = outcomes.from_verdicts(tree, closing)
    return run


def _count_steps(run: Run, flat: Flat) -> None:
    models: dict[str, int] = {}
    detailed = [(usage.cache_read, usage.cache_write, usage.reasoning) for usage in flat.unitemised]
    lacks_tokens = lacks_cost = False
    for step in flat.steps:
        if step.kind == "model":
            if step.name and step.agent == run.agent:
                models[step.name] = models.get(step.name, 0) + 1
            if step.status != "failed":
                lacks_tokens = lacks_tokens or step.input_tokens is None or step.output_tokens is None
                lacks_cost = lacks_cost or step.cost_usd is None
            details = step.cache_read_tokens, step.cache_write_tokens, step.reasoning_tokens
            if details != (None, None, None):
                detailed.append(details)
        elif step.kind != "user":
            run.records_tools = True
            if step.kind == "tool":
                run.tool_sequence.append(step.name or "")
        if not run.has_content:
            run.has_content = step.text is not None or step.arguments is not None or step.result is not None
    run.tool_calls = len(run.tool_sequence)
    run.model = max(models, key=models.__getitem__) if models else None
    if detailed:
        run.cache_read_tokens, run.cache_write_tokens, run.reasoning_tokens = (
            total(list(counts)) for counts in zip(*detailed, strict=True)
        )
    if not flat.unitemised:
        run.tokens_partial = lacks_tokens and (run.input_tokens is not None or run.output_tokens is not None)
        run.cost_partial = lacks_cost and run.cost_usd is not None


def _describe(run: Run, tree: Tree, values: dict[str, Any], given: dict[str, Any]) -> None:
    """The columns that come from labels and from attributes which most runs lack."""
    for name, keys in _TEXT_COLUMNS.items():
        setattr(run, name, as_text(given[name] if name in given else first(values, *keys)))
    # A sub-agent's outcome is not the run's.
    outcome: dict[str, Any] = {}
    outermost = (*tree.top.plumbing, *(head(item) for item in tree.top.items if is_agent(item)))
    for node in outermost:
        outcome |= node.span.attributes
    run.score = as_float(given.get("score", outcome.get(attrs.SCORE)))
    run.success = as_bool(given.get("success", outcome.get(attrs.SUCCESS)))
    if run.success is not None:
        run.outcome_source = "label" if "success" in given else "log"
    run.expected = calls_text(given.get(attrs.EXPECTED, outcome.get(attrs.EXPECTED)))
    tags = {
        key[len(attrs.TAG_PREFIX) :]: tag for key, tag in values.items() if key.startswith(attrs.TAG_PREFIX)
    }
    tags |= {key: value for key, value in given.items() if key not in (*LABEL_COLUMNS, attrs.EXPECTED)}
    run.tags = canonical({key: as_text(value) for key, value in tags.items()})
    run.user_id = as_id(first(tags, "user_id", "user", *attrs.USER_KEYS)) or as_id(
        first(values, *attrs.USER_KEYS)
    )
    run.attributes = run_attributes.as_json(
        tree.spans, (node.span for node in (*outermost, *tree.roots[:1])), values
    )
    run.source_id = as_text(values.get(attrs.SOURCE_ID))
    run.has_content = run.has_content and attrs.CONTENT_DROPPED not in values
    run.sampled = _sampled(tree.spans[0], values)


def _sampled(span: Span, values: dict[str, Any]) -> bool:
    """Whether the trace was sampled, so that similar traces may be missing."""
    if not span.trace_state and values.keys().isdisjoint(_SAMPLING_KEYS):
        return False
    threshold = span.trace_state.partition("th:")[2].split(";")[0].split(",")[0]
    rate = as_float(first(values, *_SAMPLING_KEYS[:2])) or 1
    share = as_float(first(values, *_SAMPLING_KEYS[2:])) or 1
    return bool(threshold.strip("0")) or rate > 1 or share < 1
