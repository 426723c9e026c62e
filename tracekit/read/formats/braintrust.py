"""Braintrust spans: the rows that its SDK sends, pages of its fetch and BTQL APIs, and its exports.

What a span is can depend on the others of its trace, so rows are held until the file has moved well past it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_id, as_list, as_text, dumps, first
from tracekit.read import braintrust_payloads as payloads
from tracekit.read import expected_fields, exports, step_attributes
from tracekit.read.base import Format, Reading, Record, has
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, usage
from tracekit.spans.messages import looks_like_message
from tracekit.spans.span import ERROR, Span

Row = dict[str, Any]

_LISTS = ("events", "data", "rows", "spans")
_OBJECTS = ("span_attributes", "metrics", "metadata", "scores", "origin")
_WITHOUT_IDS = {"input", "output", "expected", "error", "tags", "context", *_OBJECTS}
_ROWS_HELD = 20_000
_EVALUATIONS = ("score", "classifier", "facet", "review", "preprocessor", "automation")
_OTHER_TYPES = ("", "function", "task", "eval", "log", "decision", "question")
_NOT_CHAT = re.compile(r"embed|moderation|speech|transcription|rerank|image.generation", re.IGNORECASE)
_AGENT = re.compile(r"agent_run\w*(?: \[(.+)\])?")
_TOOL = re.compile(r"(?:mcp_)?tool \[(.+)\]")
_TOKENS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "prompt_cached_tokens": "cache_read_tokens",
    "prompt_cache_creation_tokens": "cache_write_tokens",
    "prompt_cache_write_tokens": "cache_write_tokens",
    "prompt_cache_creation_5m_tokens": "cache_write_5m_tokens",
    "prompt_cache_creation_1h_tokens": "cache_write_1h_tokens",
    "completion_reasoning_tokens": "reasoning_tokens",
}


def _detects(value: Any) -> bool:
    row = exports.first_row(value, *_LISTS)
    if "root_span_id" in row:
        return any(
            key.startswith(("span_attributes", "span_parents", "_xact_id", "_is_merge")) for key in row
        )
    if has(row, "id", "_is_merge") or has(row.get("span_attributes"), "name", "type"):
        return True
    return row is value and row.keys() <= _WITHOUT_IDS and has(row, "input", "output") and _is_call(row)


def _is_call(row: Row) -> bool:
    """Whether a span that does not state its type shows a model's request and reply."""
    given, returned = payloads.request(row.get("input")), row.get("output")
    asked = first(given, "messages", "prompt", "contents") if isinstance(given, dict) else given
    has_messages = any(map(looks_like_message, as_list(asked)))
    return bool(payloads.steps_of(returned)) or (has_messages and isinstance(returned, dict | list))


def _read_file(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    rows: dict[str, Row] = {}  # by row id
    traces: dict[str, list[str]] = {}

    def take(raw: dict[str, Any], reading: Reading) -> Iterator[Span]:
        row = _decoded(raw, reading) | {"_line": reading.line}
        if "comment" in row and "span_id" not in row:
            return
        key = as_id(first(row, "id", "span_id")) or reading.trace_id(None, raw)
        known = rows.get(key, {})
        rows[key] = row = _combined(known, row)
        if not known.get("root_span_id"):
            if row.get("_is_merge") and not row.get("root_span_id"):
                return  # Its span may yet come.
            row.setdefault("root_span_id", key)
            traces.setdefault(exports.text(row["root_span_id"]), []).append(key)
        while len(rows) > _ROWS_HELD and len(traces) > 1:
            yield from _trace([rows.pop(each) for each in traces.pop(next(iter(traces)))], reading)

    yield from exports.each_record(take, "span", *_LISTS)(records, reading)
    for keys in traces.values():
        yield from _trace([rows.pop(key) for key in keys], reading)
    if rows:
        reading.note("an update was skipped, because its span is not in the same file", len(rows))


def _decoded(raw: dict[str, Any], reading: Reading) -> Row:
    """CSV and Parquet hold objects as JSON text, or spread over columns such as `metrics.tokens`."""
    row: Row = {name: {} for name in _OBJECTS}
    for key, value in exports.present(raw).items():
        name, _, inner = key.partition(".")
        if value in ("", "null"):
            continue
        if name not in _OBJECTS:
            row[key] = exports.structured(value)
        elif isinstance(found := {inner: value} if inner else exports.structured(value), dict):
            row[name] |= exports.present(found)
        else:
            reading.note(f"a span's {name} is not a JSON object, and was not read")
    return row


def _combined(known: Row, row: Row) -> Row:
    """The SDK sends a span in pieces that are merged. The server lists whole versions, of which the last counts."""
    if not known:
        return row
    if "_xact_id" in known and "_xact_id" in row:
        return max(known, row, key=lambda each: str(each["_xact_id"]).zfill(20))
    return (
        _merged(known, row)
        if row.get("_is_merge")
        else _merged(row, known)
        if known.get("_is_merge")
        else row
    )


def _merged(old: Row, new: Row) -> Row:
    both = (
        key for key in old.keys() & new.keys() if isinstance(old[key], dict) and isinstance(new[key], dict)
    )
    return old | new | {key: _merged(old[key], new[key]) for key in both}


def _own_id(row: Row) -> str:
    return as_id(first(row, "span_id", "id", "root_span_id")) or ""


def _parent(row: Row) -> str | None:
    if "span_parents" not in row and row.get("is_root") in (False, "false"):
        return as_id(row["root_span_id"])
    return as_id(next(iter(as_list(row.get("span_parents"))), None))


def _trace(held: list[Row], reading: Reading) -> Iterator[Span]:
    rows = {_own_id(row): row for row in held if not row.get("_object_delete")}
    kinds = {key: _kind(row, len(rows) == 1, reading) for key, row in rows.items()}
    above = {key: _ancestors(key, rows) for key in rows}
    # A scorer's own model calls are not the agent's turns.
    kinds |= {key: "EVALUATOR" for key in rows if any(kinds[each] == "EVALUATOR" for each in above[key])}
    kinds |= dict.fromkeys(_repeated_calls({key: rows[key] for key in rows if kinds[key] == "TOOL"}), "")
    with_calls = {each for key in rows if kinds[key] == "LLM" for each in above[key]}
    with_steps = {
        key
        for key, row in rows.items()
        if kinds[key] in ("LLM", "CHAIN") and key not in with_calls and payloads.steps_of(row.get("output"))
    }
    with_steps -= {each for key in with_steps for each in above[key]}
    if len(rows) == 1 and not with_steps and set(kinds.values()) == {"CHAIN"}:
        reading.note("a trace has one span and no model call; export all spans, not one row for each trace")
    scores = {name: score for row in rows.values() for name, score in row["scores"].items()}
    tools = {_name(rows[key]) for key in rows if kinds[key] == "TOOL"}
    for key, row in rows.items():
        with reading.attempt(line=row["_line"]):
            # The steps of a result have its tool calls too.
            span = _span(
                row, "" if with_steps.intersection(above[key]) else kinds[key], key in with_steps, reading
            )
            if span.parent_id is None:
                span.attributes |= _about_run(row, scores, tools, reading)
            yield from _with_steps(span, row) if key in with_steps else [span]


def _repeated_calls(calls: dict[str, Row]) -> Iterator[str]:
    """Pydantic AI's integration may write a second span for a call, from the messages, around the real one."""
    last: dict[tuple[str, str], tuple[str, int]] = {}
    for key in sorted(calls, key=lambda key: to_ns(calls[key]["metrics"].get("start")) or 0):
        row = calls[key]
        start, end = (to_ns(row["metrics"].get(side)) for side in ("start", "end"))
        if (call_id := as_id(row["metadata"].get("tool_call_id"))) and start and end:
            earlier, earlier_end = last.get((call_id, _name(row)), ("", 0))
            if start < earlier_end:
                yield earlier
            last[call_id, _name(row)] = key, end


def _ancestors(key: str, rows: dict[str, Row]) -> list[str]:
    found: list[str] = []
    while (parent := _parent(rows[key])) in rows and parent not in found and len(found) < 100:
        found.append(key := str(parent))
    return found


def _name(row: Row) -> str:
    name = exports.text(row["span_attributes"].get("name") or row.get("name"))
    return match[1] if (match := _TOOL.fullmatch(name)) else name


def _kind(row: Row, is_alone: bool, reading: Reading) -> str:
    """OpenInference's name for what the span is."""
    about, metadata, name = row["span_attributes"], row["metadata"], _name(row)
    stated = exports.text(about.get("type") or row.get("span_type"))
    if stated in _EVALUATIONS or about.get("purpose") == "scorer":
        return "EVALUATOR"
    if _AGENT.fullmatch(name) or has(metadata, "handoffs", "output_type"):
        return "AGENT"
    if stated == "llm":
        return "EMBEDDING" if _NOT_CHAT.match(name) or "embed" in str(metadata.get("model")) else "LLM"
    if stated == "tool":  # The OpenAI Agents SDK's guardrails and lists of MCP tools get this type too.
        if "deferred" in metadata:  # It waits for approval, and has not run.
            return ""
        is_listing = name == "MCP List Tools" or name.startswith("List Tools (")
        return "GUARDRAIL" if metadata.keys() == {"triggered"} else "" if is_listing else "TOOL"
    if stated not in _OTHER_TYPES:
        reading.note(f"spans of the type {stated[:30]!r} were counted as neither model nor tool calls")
    has_own_usage = "prompt_tokens" in row["metrics"] and "llm_calls" not in row["metrics"]
    return "LLM" if is_alone and not stated and (_is_call(row) or has_own_usage) else "CHAIN"


def _span(row: Row, kind: str, has_steps: bool, reading: Reading) -> Span:
    metadata, metrics, name = dict(row["metadata"]), row["metrics"], _name(row)
    metadata |= as_dict(metadata.pop("metadata", None))  # LangChain's
    given, returned = row.get("input"), row.get("output")
    if kind == "LLM" and not has_steps:
        values = step_attributes.model_call(
            payloads.request(given),
            payloads.response(returned),
            model=_model(row),
            provider=first(metadata, "provider", "ls_provider"),
            tokens=_tokens(row),
            cost=metrics.get("estimated_cost"),
            tools=metadata.pop("tools", None) or as_dict(metadata.get("invocation_params")).get("tools"),
        )
        if returned and attrs.OUTPUT_MESSAGES not in values:
            reading.note(
                "a model's output is in an unknown form, so its reply and tool requests were not read"
            )
    elif kind == "TOOL":
        call_id = first(metadata, "tool_call_id", "toolCallId", "gen_ai.tool.call.id")
        values = step_attributes.tool_call(name, given, returned, call_id)
    elif has_steps:
        values = {}
    else:
        values = step_attributes.step(kind, given, returned)
        if kind == "AGENT":
            values["agent.name"] = (match[1] or "agent") if (match := _AGENT.fullmatch(name)) else name
    start = to_ns(metrics.get("start")) or exports.time(row, "created")
    if start is None and _parent(row):
        reading.note("a span has no time, so calls may be out of order or counted twice; export metrics too")
    parent, error = _parent(row), row.get("error")
    if isinstance(error, dict):
        error = (
            ": ".join(exports.text(error[key]) for key in ("name", "type", "message") if key in error)
            or error
        )
    return Span(
        exports.trace_id(row["root_span_id"], "root_span_id"),
        exports.span_id(_own_id(row), "span_id"),
        exports.span_id(parent, "span_parents") if parent else None,
        name,
        start,
        to_ns(metrics.get("end")),
        ERROR if error else 0,
        exports.text(error),
        values | ({"metadata": dumps(metadata)} if metadata else {}),
        scope="braintrust",
        source=reading.name,
    )


def _with_steps(span: Span, row: Row) -> list[Span]:
    transcript = Transcript(span.trace_id, span.source, key=span.span_id, parent_id=span.parent_id)
    root = transcript.root
    root.span_id, root.start_ns, root.end_ns = span.span_id, span.start_ns, span.end_ns
    payloads.write_steps(transcript, row.get("input"), row["output"], _model(row))
    total = _tokens(row)
    return transcript.spans(span.attributes | (total.attributes() if total else {}), span.status_message)


def _model(row: Row) -> str | None:
    asked = as_dict(row.get("input")).get("model")
    found = first(row["metadata"], "model", "ls_model_name") or row.get("model") or asked
    found = found.get("modelId") if isinstance(found, dict) else found
    return found if isinstance(found, str) else None


def _tokens(row: Row) -> usage.Usage | None:
    """Braintrust counts the cache inside `prompt_tokens`, for every provider."""
    metrics, metadata = row["metrics"], row["metadata"]
    counts = {f"gen_ai.usage.{name}": metrics[key] for key, name in _TOKENS.items() if key in metrics}
    counts["gen_ai.response.service_tier"] = first(metadata, "usage_service_tier", "service_tier")
    found = usage.from_attributes(counts) or usage.from_body(as_dict(row.get("output")))
    if found and as_count(metrics.get("cached")) == 1:  # The reply came from the cache of Braintrust's proxy.
        found.is_replayed = True
    return found


def _about_run(row: Row, scores: dict[str, Any], tools: set[str], reading: Reading) -> dict[str, Any]:
    origin = row["origin"]
    own = {
        attrs.SOURCE_ID: as_id(first(row, "id", "span_id")),
        attrs.TASK_ID: as_id(origin.get("id")) if origin.get("object_type") == "dataset" else None,
        attrs.USER_ID: as_id(first(row["metadata"], "user_id", "userId")),
        attrs.EXPECTED: expected_fields.of_record({"expected": row.get("expected")}, tools, reading),
    }
    tags = {f"{attrs.TAG_PREFIX}{as_text(tag)}": "true" for tag in as_list(row.get("tags"))}
    return (
        tags
        | exports.present(own)
        | step_attributes.identity(row["metadata"])
        | step_attributes.outcome(scores)
    )


FORMAT = exports.also_csv(
    Format(
        "braintrust",
        "Braintrust spans as JSON, JSON Lines, Parquet or CSV",
        detects=_detects,
        read_file=_read_file,
    )
)
