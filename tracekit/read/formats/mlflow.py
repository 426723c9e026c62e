"""MLflow traces: its own JSON, lists of that, the frame from search_traces, and flattened copies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_list, as_text, first, loads
from tracekit.read import expected_fields, exports, step_attributes
from tracekit.read.base import BadRecord, Format, Reading, has
from tracekit.read.ids import any_id, any_parent_id
from tracekit.read.otlp_json import span_kind, status_code
from tracekit.read.times import to_ns
from tracekit.spans import attrs, usage
from tracekit.spans.span import ERROR, Span

_TYPE, _TOKENS, _TRACE = "mlflow.spanType", "mlflow.chat.tokenUsage", "mlflow.traceRequestId"
_KINDS = ("AGENT", "RETRIEVER", "EMBEDDING", "RERANKER")


def _detects(value: Any) -> bool:
    row = exports.first_row(value, "traces")
    if has(row, "trace", "spans", "tags") or (has(row, "info", "data") and has(row["data"], "spans")):
        return True
    if has(row, "trace_id", "trace_location"):
        return True
    values = as_dict(exports.first_row(row, "spans").get("attributes"))
    return "spans" in row and (_TYPE in values or _TRACE in values)


def _trace(row: dict[str, Any], reading: Reading) -> Iterator[Span]:
    trace = as_dict(row.get("trace")) or row
    info = as_dict(trace.get("info")) or trace
    listed = as_list(exports.structured((as_dict(trace.get("data")) or trace).get("spans")))
    if not listed:
        raise BadRecord("it has no spans; export it with mlflow.search_traces() or Trace.to_json()")
    decoded = [(raw, _decoded(raw)) for raw in listed]
    has_calls = any(_is_request(values) for _, values in decoded)

    def read(item: tuple[dict[str, Any], dict[str, Any]], reading: Reading) -> Iterator[Span]:
        span = _span(*item, first(info, "trace_id", "request_id"), has_calls)
        span.source = reading.name
        if span.parent_id is None:
            span.attributes |= _about_run(info, reading)
            if not span.status and first(info, "state", "status") == "ERROR":
                span.status = ERROR
        yield span

    return reading.each(decoded, read, "span")


def _decoded(raw: Any) -> dict[str, Any]:
    """MLflow's own form holds every attribute value as JSON text."""
    values = exports.present(as_dict(as_dict(raw).get("attributes")))
    if str(first(values, _TYPE, _TRACE)).startswith('"'):
        for key, value in values.items():
            try:
                values[key] = loads(value) if isinstance(value, str) else value
            except ValueError:
                continue
    for key, field in (("mlflow.spanInputs", "inputs"), ("mlflow.spanOutputs", "outputs")):
        values.setdefault(key, as_dict(raw).get(field))
    return exports.present(values)


def _is_request(values: dict[str, Any]) -> bool:
    if values.get(_TYPE) != "LLM":
        return values.get(_TYPE) == "CHAT_MODEL"
    given, returned = as_dict(values.get("mlflow.spanInputs")), as_dict(values.get("mlflow.spanOutputs"))
    return (
        _TOKENS in values or "model" in given or bool(returned.keys() & {"choices", "generations", "usage"})
    )


def _span(raw: dict[str, Any], values: dict[str, Any], trace_id: Any, has_calls: bool) -> Span:
    # Applications also give the type LLM to functions that only lead to a call.
    is_model = _is_request(values) or (values.get(_TYPE) == "LLM" and not has_calls)
    given, returned = values.pop("mlflow.spanInputs", None), values.pop("mlflow.spanOutputs", None)
    kind, name, context = values.get(_TYPE), exports.text(raw.get("name")), as_dict(raw.get("context"))
    if is_model:
        parameters = as_dict(values.get("invocation_params"))
        own = step_attributes.model_call(
            given,
            returned,
            model=first(values, "mlflow.llm.model", "model") or first(parameters, "model", "model_name"),
            provider=values.get("mlflow.llm.provider"),
            tokens=_tokens(as_dict(values.get(_TOKENS))),
            cost=as_dict(values.get("mlflow.llm.cost")).get("total_cost"),
            tools=values.pop("mlflow.chat.tools", None) or parameters.get("tools"),
        )
    elif kind == "TOOL":
        own = step_attributes.tool_call(name, given, returned, values.get("tool_call_id"))
    else:
        own = step_attributes.step(kind if kind in _KINDS else "CHAIN", given, returned)
    status = raw["status"] if isinstance(raw.get("status"), dict) else raw
    trace_id = trace_id or values.get(_TRACE) or first(raw | context, "trace_id")
    return Span(
        exports.trace_id(exports.text(trace_id).rpartition("/")[2].removeprefix("tr-"), "trace_id"),
        any_id(first(raw | context, "span_id"), 16, "span_id"),
        any_parent_id(first(raw, "parent_span_id", "parent_id"), "parent_span_id"),
        name,
        to_ns(first(raw, "start_time_unix_nano", "start_time_ns", "start_time")),
        to_ns(first(raw, "end_time_unix_nano", "end_time_ns", "end_time")),
        status_code(first(status, "code", "status_code", "status")),
        exports.text(first(status, "message", "description", "status_message")),
        {key: as_text(value) if isinstance(value, dict) else value for key, value in values.items()} | own,
        exports.events(raw.get("events")),
        scope="mlflow",
        kind=span_kind(raw.get("kind")),
    )


def _tokens(counts: dict[str, Any]) -> usage.Usage | None:
    """MLflow borrows Anthropic's names for the cache, but counts it inside the input."""
    return usage.from_attributes({f"gen_ai.usage.{key}": value for key, value in counts.items()})


def _about_run(info: dict[str, Any], reading: Reading) -> dict[str, Any]:
    metadata = as_dict(first(info, "trace_metadata", "request_metadata")) | as_dict(info.get("tags"))
    scores, expectations = {}, {}
    for each in map(as_dict, as_list(info.get("assessments"))):
        name = exports.text(first(each, "assessment_name", "name"))
        if each.get("valid") is False:
            continue
        if each.get("feedback"):
            scores[name] = as_dict(each["feedback"]).get("value")
        elif expectation := as_dict(each.get("expectation")):
            expectations[name] = (as_dict(expectation.get("serialized_value")) or expectation).get("value")
    own = {
        attrs.EXPECTED: expected_fields.of_record(expectations, (), reading),
        attrs.SOURCE_ID: as_text(first(info, "trace_id", "request_id")),
        attrs.CONVERSATION_ID: as_text(metadata.get("mlflow.trace.session")),
        attrs.USER_ID: as_text(metadata.get("mlflow.trace.user")),
    }
    return step_attributes.identity(metadata) | exports.present(own) | step_attributes.outcome(scores)


FORMAT = exports.also_csv(
    Format(
        "mlflow",
        "MLflow traces as JSON, JSON Lines, Parquet or CSV",
        detects=_detects,
        read_file=exports.each_record(_trace, "trace", "traces"),
    )
)
