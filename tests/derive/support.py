"""Read bytes and derive runs in this process, without a store."""

import io
import json

from builders import Trace, key_values, otlp

from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.privacy.policy import Privacy
from tracekit.read import files
from tracekit.read.base import Reading
from tracekit.spans.span import by_trace


def lines(*records):
    values = (otlp(each.spans, each.scope) if isinstance(each, Trace) else each for each in records)
    return "".join(json.dumps(value) + "\n" for value in values).encode()


def read(data, **fields):
    """The spans in a file's bytes, and the problems as text."""
    reading = Reading("log", **fields)
    spans = list(files.read(io.BytesIO(data), reading))
    return spans, [str(problem) for problem in reading.problems]


def from_spans(spans, labels=None, **rules):
    traces = {trace_id: list(found.values()) for trace_id, found in by_trace(spans).items()}
    return derive(traces, Rules(**rules), labels or {})


def derived(*records, **rules):
    """What a sound file gives: its bytes, or traces and records to write one per line."""
    spans, problems = read(records[0] if isinstance(records[0], bytes) else lines(*records))
    assert problems == []
    return from_spans(spans, **rules)


def derived_with_and_without_content(trace, **rules):
    """As `derived`, after checking that dropping the content changes no count."""
    kept = derived(trace, **rules)
    dropped = from_spans(map(Privacy("drop").apply, read(lines(trace))[0]), **rules)
    assert agents(dropped) == agents(kept)
    for kind in ("model", "tool"):
        fields = "name", "status", "input_tokens", "output_tokens"
        assert steps(dropped, kind, *fields) == steps(kept, kind, *fields)
    return kept


def run_of(*records, **rules):
    (run,) = derived(*records, **rules).runs
    return run


def steps(result, kind, *fields):
    rows = [tuple(getattr(step, field) for field in fields) for step in result.steps if step.kind == kind]
    return rows if len(fields) > 1 else [row[0] for row in rows]


def agents(result):
    return [(row.agent, row.via, row.parent, row.turns, row.exit_reason) for row in result.invocations]


def asks(*calls):
    """Attributes of a turn that requests tools, each given as (id, name, arguments)."""
    parts = [dict(zip(("id", "name", "arguments"), call, strict=True), type="tool_call") for call in calls]
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": parts, "finish_reason": "tool_calls"}]}


def event(name, attributes):
    return {"name": name, "attributes": key_values(attributes)}


def raised(kind, message=""):
    """Fields of a span that ended with an exception."""
    details = {"exception.type": kind, "exception.message": message}
    return {"status": {"code": 2}, "events": [event("exception", details)]}


def loop(trace, parent, turns, tool="lookup"):
    """Turns that each call one tool."""
    for _ in range(turns):
        trace.turn(parent)
        trace.tool(parent, tool)


def during(span):
    """Fields of a span that lasts exactly as long as another."""
    return {key: span[key] for key in ("startTimeUnixNano", "endTimeUnixNano")}
