"""Langfuse traces, observations and scores: downloads, API pages and bulk exports.

The three may come in different files, so each adds what it knows to a root span that stands for the trace.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import (
    as_bool,
    as_count,
    as_dict,
    as_float,
    as_id,
    as_list,
    as_text,
    dumps,
    first,
    loads,
)
from tracekit.read import exports, step_attributes
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.times import to_ns
from tracekit.spans import attrs, usage
from tracekit.spans.span import ERROR, UNSET, Span

_KINDS = ("AGENT", "RETRIEVER", "EMBEDDING", "GUARDRAIL", "EVALUATOR")
# A span that came through OpenTelemetry and has one of these says for itself what it is.
_OWN_KIND = (attrs.OPERATION, step_attributes.KIND, attrs.TOOL_NAME, "traceloop.span.kind", "ai.operationId")
_SENT = ("attributes", "resourceAttributes", "scope")
_NOT_OF_A_TRACE = "a score of one observation, a session or an experiment was not read"
_OF_A_REQUEST = (attrs.REQUEST_MODEL, attrs.RESPONSE_MODEL, attrs.INPUT_TOKENS, attrs.OUTPUT_TOKENS)
_PARENTS_HELD = 200_000


@functools.lru_cache(maxsize=1024)
def _snake(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _fields(raw: dict[str, Any]) -> dict[str, Any]:
    """The API writes camelCase, and the blob export snake_case with empty text for null."""
    return {_snake(key): value for key, value in raw.items() if value is not None and value != ""}


def _table(raw: dict[str, Any]) -> str | None:
    keys = set(map(_snake, raw))
    if keys >= {"id", "trace_id", "type", "start_time"}:
        marks = {"parent_observation_id", "project_id", "level", "usage_details"}
        return "observations" if keys & marks else None
    if keys >= {"id", "name", "data_type", "source"} and keys & {"trace_id", "subject", "project_id"}:
        return "scores"
    marks = {"html_path", "bookmarked", "observations"}
    is_trace = keys >= {"id", "timestamp", "name"} and (
        keys & marks or keys >= {"project_id", "release", "tags"}
    )
    return "traces" if is_trace else None


def _detects(value: Any) -> bool:
    row = exports.first_row(value, "data")
    if has(row.get("trace"), "id") and "observations" in row:
        return True
    return bool(_table(row) or _table(exports.first_row(row, "observations")))


def _read(raw: dict[str, Any], reading: Reading) -> Iterator[Span]:
    trace = raw["trace"] if isinstance(raw.get("trace"), dict) else raw
    row = _fields(raw)
    if "start_time" in row or _table(raw) == "observations":
        yield from _observation(raw, reading)
    elif _table(raw) == "scores" and "trace_id" not in row:
        yield from _score(row, reading)
    elif "trace_id" in row and "observations" not in row:
        yield _root(row["trace_id"], {}, step_attributes.outcome(_scores([raw], reading)), reading)
    else:
        if "id" in trace:
            yield _trace(_fields(trace), as_list(raw.get("scores") or trace.get("scores")), reading)
        elif "observations" not in raw:
            raise BadRecord("expected a Langfuse trace, observation or score, with an id")
        listed = as_list(raw.get("observations")) or as_list(trace.get("observations"))
        whole = (each for each in listed if not isinstance(each, str))  # A list of traces has only ids.
        yield from reading.each(whole, _observation, "observation")


def _score(row: dict[str, Any], reading: Reading) -> Iterator[Span]:
    """The v3 API names what a score is about in its `subject`."""
    subject = as_dict(exports.structured(row.get("subject")))
    if subject.get("kind") == "trace":
        yield _root(subject.get("id"), {}, step_attributes.outcome(_scores([row], reading)), reading)
    elif subject or row.keys() & {"session_id", "dataset_run_id"}:
        reading.note(_NOT_OF_A_TRACE)
    else:
        reading.note("a score does not name its trace and was skipped; request scores with fields=subject")


def _root(trace_id: Any, row: dict[str, Any], values: dict[str, Any], reading: Reading) -> Span:
    environment = row.get("environment")
    about = {
        attrs.SOURCE_ID: as_id(trace_id),
        attrs.CONVERSATION_ID: as_id(row.get("session_id")),
        attrs.USER_ID: as_id(row.get("user_id")),
        "deployment.environment.name": None if environment == "default" else as_text(environment),
        "service.version": as_text(first(row, "release", "version")),
    }
    if name := as_text(row.get("trace_name")):
        about |= {attrs.OPERATION: "invoke_workflow", "gen_ai.workflow.name": name}
    return Span(
        exports.trace_id(trace_id, "traceId"),
        exports.span_id(f"t-{as_id(trace_id)}", "traceId"),
        attributes=step_attributes.identity(as_dict(_value(row.get("metadata"))))
        | exports.present(about)
        | values,
        source=reading.name,
    )


def _trace(row: dict[str, Any], scores: list[Any], reading: Reading) -> Span:
    values = step_attributes.step("", _value(row.get("input")), _value(row.get("output")))
    values |= step_attributes.outcome(_scores(scores, reading))
    return _root(row.get("id"), row | {"trace_name": row.get("name")}, values, reading)


def _scores(listed: list[Any], reading: Reading) -> dict[str, Any]:
    """The latest of each name, among the scores of the trace as a whole."""
    found = {}
    rows = (_fields(each) for each in listed if isinstance(each, dict))
    for row in sorted(rows, key=lambda row: to_ns(row.get("timestamp")) or 0):
        if "observation_id" in row or as_dict(row.get("subject")).get("kind", "trace") != "trace":
            reading.note(_NOT_OF_A_TRACE)
        elif "name" in row and row.get("data_type") not in ("TEXT", "CORRECTION"):
            kind, value = row.get("data_type"), row.get("value")
            if kind == "BOOLEAN":
                value = bool(as_bool(value) or as_float(value))
            elif kind == "CATEGORICAL":
                value = row.get("string_value", value)
            found[str(row["name"])] = value
    return found


def _observation(raw: dict[str, Any], reading: Reading) -> Iterator[Span]:
    row = _fields(raw)
    metadata = dict(as_dict(_value(row.get("metadata"))))
    sent, resource, scope = (_take(metadata, key) for key in _SENT)
    root = _root(row.get("trace_id"), row, {}, reading)
    # An application's root may have a parent that was never sent to Langfuse.
    parent = None if as_bool(row.get("is_root_observation")) else row.get("parent_observation_id")
    start = exports.time(row, "start_time")
    failed = row.get("level") == "ERROR"
    span = Span(
        root.trace_id,
        exports.span_id(row.get("id"), "id"),
        exports.span_id(parent, "parentObservationId") if parent else root.span_id,
        exports.text(row.get("name")),
        start,
        start if row.get("type") == "EVENT" else exports.time(row, "end_time"),
        ERROR if failed else UNSET,
        exports.text(row.get("status_message")) if failed else "",
        _work(row, sent, metadata) | ({"metadata": dumps(metadata)} if metadata else {}),
        resource=resource,
        scope=exports.text(scope.get("name")),
        source=reading.name,
    )
    if span.span_id == root.span_id:
        span.parent_id = None
    if span.parent_id in (root.span_id, None):
        root.start_ns, root.end_ns, root.resource = span.start_ns, span.end_ns, resource
        if row.get("type") not in ("GENERATION", "TOOL", "EVENT"):
            root.name, root.status, root.status_message = span.name, span.status, span.status_message
        if "openai_agents" in span.scope and row.get("type") == "AGENT" and "graph.node.id" not in sent:
            span.attributes[step_attributes.KIND] = "CHAIN"  # That SDK's whole trace, labelled as an agent.
        yield root
    yield span


def _work(row: dict[str, Any], sent: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    kind, name = exports.text(row.get("type")).upper(), exports.text(row.get("name"))
    given, returned = _value(row.get("input")), _value(row.get("output"))
    model = first(row, "model", "provided_model_name")
    if kind == "GENERATION" and "embed" in str(model).lower():
        return step_attributes.step("EMBEDDING", given, None)
    if kind == "GENERATION":
        cost = first(row, "total_cost", "calculated_total_cost") or as_dict(row.get("cost_details")).get(
            "total"
        )
        provider = metadata.get("ls_provider")
        return sent | step_attributes.model_call(
            given, returned, model=model, provider=provider, tokens=_tokens(row), cost=cost
        )
    # Before Langfuse had a type for tools, LangChain's were spans that return a tool message.
    if kind == "TOOL" or (kind == "SPAN" and has(as_dict(returned), "tool_call_id", "content")):
        arguments = exports.structured(given)
        if "langsmith.span.kind" in sent and isinstance(arguments, dict) and arguments.keys() == {"input"}:
            arguments = arguments["input"]
        return (
            step_attributes.tool_call(exports.text(sent.get("tool.name")) or name, arguments, returned) | sent
        )
    if kind == "AGENT" and "koog.agent.strategy.name" in sent:  # Its span is named after the run's id.
        sent = {attrs.AGENT_NAME: sent["koog.agent.strategy.name"]} | sent
    is_labelled = any(key in sent for key in _OWN_KIND)
    return (
        step_attributes.step("" if is_labelled else kind if kind in _KINDS else "CHAIN", given, returned)
        | sent
    )


def _take(metadata: dict[str, Any], key: str) -> dict[str, Any]:
    """Remove what OpenTelemetry sent under `key`, which is an object or spread over dotted names."""
    dotted = [name for name in metadata if name.startswith(f"{key}.")]
    found = as_dict(metadata.pop(key, None)) | {name[len(key) + 1 :]: metadata.pop(name) for name in dotted}
    return exports.present(found)


def _value(value: Any) -> Any:
    """Decode an input or output: JSON text, which downloads encode twice."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"'):
            try:
                value = loads(value)
            except ValueError:
                break
    return None if value == "null" else value


def _tokens(row: dict[str, Any]) -> usage.Usage | None:
    details = as_dict(row.get("usage_details")) or as_dict(row.get("usage"))
    details = details or {
        "input": first(row, "input_usage", "prompt_tokens"),
        "output": first(row, "output_usage", "completion_tokens"),
    }
    found = usage.from_response(details)
    if not found or not (found.input or found.output):
        return None  # Langfuse writes zeros where it has no counts.
    counts = {key: as_count(value) or 0 for key, value in details.items()}
    if "input" in counts and counts.get("total") != counts["input"] + counts.get("output", 0):
        # Cached, audio and reasoning tokens have been taken out of "input" and "output".
        found.input = sum(count for key, count in counts.items() if "input" in key)
        found.output = sum(count for key, count in counts.items() if "output" in key)
    found.reasoning = found.reasoning or as_count(
        first(details, "output_reasoning", "output_reasoning_tokens")
    )
    return found


def _read_file(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    """A generation with neither model nor usage is held back: if others turn up inside it, it only wraps them."""
    parents: dict[tuple[str, str], str | None] = {}
    calls: list[tuple[str, str]] = []
    bare: list[Span] = []

    def settled() -> Iterator[Span]:
        wrappers = set[tuple[str, str]]()
        for trace_id, span_id in calls if bare else ():
            while (parent := parents.get((trace_id, span_id))) and (trace_id, parent) not in wrappers:
                wrappers.add((trace_id, span_id := parent))
        for span in bare:
            if (span.trace_id, span.span_id) in wrappers:
                del span.attributes[attrs.OPERATION]
                replies = span.attributes.pop(attrs.OUTPUT_MESSAGES, None)
                span.attributes |= step_attributes.step("CHAIN", None, replies)
            yield span
        for held in (parents, calls, bare):
            held.clear()

    for span in exports.each_record(_read, "row", "data")(records, reading):
        parents[span.trace_id, span.span_id] = span.parent_id
        is_call = span.attributes.get(attrs.OPERATION) == "chat"
        if is_call:
            calls.append((span.trace_id, span.span_id))
        if is_call and span.attributes.keys().isdisjoint(_OF_A_REQUEST):
            bare.append(span)
        else:
            yield span
        if len(parents) > _PARENTS_HELD:
            yield from settled()
    yield from settled()


FORMAT = exports.also_csv(
    Format(
        "langfuse",
        "Langfuse traces, observations and scores as JSON, JSON Lines, Parquet or CSV",
        detects=_detects,
        read_file=_read_file,
    )
)
