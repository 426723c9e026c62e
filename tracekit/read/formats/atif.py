"""The Agent Trajectory Interchange Format, with its sub-agent and continuation files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_id, as_list, as_text, digest, dumps, first
from tracekit.read import atif_references
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.formats.messages import outcome
from tracekit.read.sessions import note_unknown
from tracekit.read.sidecars import read_sidecar
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import Message, Request, Result, content_text, read_tools, role_of
from tracekit.spans.span import Span


def _read(record: Record, reading: Reading) -> Iterator[Span]:
    document = record.value
    place = atif_references.place(document, reading)
    values: dict[str, Any] = {}
    if place.handles:
        transcript = Transcript(place.trace_id, reading.name, key=_key(document))
        transcript.started_by(*place.handles)
    else:
        transcript = Transcript(place.trace_id, reading.name, key=f"part {place.part}" if place.part else "")
        values = {attrs.INDEX: place.part, attrs.SOURCE_ID: as_id(document.get("session_id"))}
        values |= outcome(as_dict(document.get("extra"))) | _trial(reading)
    yield from _trajectory(document, transcript, values, reading)


def _key(document: dict[str, Any]) -> str:
    name = as_dict(document.get("agent")).get("name")
    return digest(document.get("trajectory_id"), document.get("session_id"), name, document["steps"][:1])


def _trial(reading: Reading) -> dict[str, Any]:
    """Harbor keeps the task, the reward and any exception in a `result.json` above the agent's folder."""
    folder = reading.path.absolute().parent if reading.path else None
    result = read_sidecar(folder.parent / "result.json") if folder and folder.name == "agent" else {}
    if "task_name" not in result:
        return {}
    raised = as_text(as_dict(result.get("exception_info")).get("exception_type"))
    return outcome(as_dict(as_dict(result.get("verifier_result")).get("rewards"))) | {
        attrs.TASK_ID: as_id(result["task_name"]),
        attrs.EXIT_REASON: exits.exit_reason_of_error(raised) if raised else None,
    }


def _trajectory(
    document: dict[str, Any], transcript: Transcript, values: dict[str, Any], reading: Reading
) -> Iterator[Span]:
    agent = as_dict(document.get("agent"))
    transcript.agent, model = as_text(agent.get("name")), as_text(agent.get("model_name"))
    if not isinstance(document["steps"], list):
        raise BadRecord("steps is not a list")
    for number, step in enumerate(document["steps"], 1):
        with reading.attempt(f"step {number}"):
            if not step.get("is_copied_context"):
                _step(step, transcript, model, reading)
            elif requests := _requests(step):  # Counted where they ran, but claims may rest on them.
                results = [Result(None, request.id, request.name) for request in requests]
                transcript.hear([Message("assistant", None, requests), Message("tool", results=results)])
    final = as_dict(document.get("final_metrics"))
    total = usage.from_response({key.removeprefix("total_"): count for key, count in final.items()})
    tools = read_tools(agent.get("tool_definitions"))
    yield from transcript.spans(
        {
            attrs.RECORDS_TOOLS: True,
            attrs.REQUEST_MODEL: model,
            attrs.TOOL_DEFINITIONS: dumps(tools) if tools else None,
            attrs.COST: as_float(final.get("total_cost_usd")),
            "gen_ai.agent.version": as_text(agent.get("version")),
            **(total.attributes() if total else {}),
            **values,
        }
    )
    for number, inner in enumerate(as_list(document.get("subagent_trajectories")), 1):
        with reading.attempt(f"sub-agent {number}"):
            child = Transcript(transcript.root.trace_id, reading.name, key=_key(inner))
            child.started_by(atif_references.handle(inner))
            yield from _trajectory(inner, child, {}, reading)


def _requests(step: dict[str, Any]) -> list[Request]:
    return [
        Request(str(call["function_name"]), as_id(call.get("tool_call_id")), call.get("arguments"))
        for call in as_list(step.get("tool_calls"))
    ]


def _step(step: dict[str, Any], transcript: Transcript, model: str | None, reading: Reading) -> None:
    time_ns, text = to_ns(step.get("timestamp")), content_text(step.get("message") or None)
    requests = _requests(step)
    role = role_of(step["source"])
    if role is None:
        note_unknown(reading, "a step", step["source"])
        return
    if (as_count(step.get("llm_call_count")) or 0) > 1:
        reading.note("a step stands for several model calls (llm_call_count), but was counted as one turn")
    if role != "assistant":
        transcript.add(Message("user" if role == "user" else "system", text), time_ns)
    elif step.get("llm_call_count") != 0:
        metrics = as_dict(step.get("metrics"))
        written = first(as_dict(metrics.get("extra")), "cache_creation_input_tokens", "cache_write_tokens")
        transcript.turn(
            Message("assistant", text, requests, reasoning=as_text(step.get("reasoning_content"))),
            usage=usage.from_response({"cache_write_tokens": written} | metrics | {"extra": None}),
            model=as_text(step.get("model_name")) or model,
            cost_usd=as_float(metrics.get("cost_usd")),
            end_ns=time_ns,
        )
    _observe(as_list(as_dict(step.get("observation")).get("results")), requests, transcript, time_ns)


def _observe(
    results: list[Any], requests: list[Request], transcript: Transcript, time_ns: int | None
) -> None:
    named = {as_id(result.get("source_call_id")) for result in results}
    unnamed = [request for request in requests if request.id is None or request.id not in named]
    spare = sum(result.get("source_call_id") is None for result in results)
    while 0 < spare < len(unnamed):  # One screen of output can answer several commands.
        request = unnamed.pop(0)
        transcript.result(Result(None, request.id, request.name), time_ns)
    by_id = {request.id: request for request in requests if request.id}
    for result in results:
        call_id, text = as_id(result.get("source_call_id")), content_text(result.get("content"))
        call = by_id.pop(call_id, None) if call_id else unnamed.pop(0) if unnamed else None
        call_id = call.id if call else call_id
        if call or transcript.awaits(call_id):
            failed = True if first(as_dict(result.get("extra")) | result, "is_error") else None
            transcript.result(Result(text, call_id, call.name if call else None, failed), time_ns)
        elif text:
            transcript.add(Message("system", text), time_ns)
        for reference in as_list(result.get("subagent_trajectory_ref")):
            transcript.delegated(call_id, atif_references.handle(reference))


FORMAT = Format(
    "atif",
    "ATIF trajectories, as Harbor writes them",
    lambda value: has(value, "schema_version", "steps") and str(value["schema_version"]).startswith("ATIF"),
    _read,
)
