"""Gemini CLI's sessions, as one document or as lines that update one another, and its stream-json output."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, first
from tracekit.read import sessions
from tracekit.read.base import BadRecord, Format, Reading, Record, has, uuid_hex
from tracekit.read.formats import gemini_cli_stream
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.sidecars import read_sidecar
from tracekit.read.times import to_ns
from tracekit.spans.messages import Message, Request, Result
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

_AGENT = "gemini-cli"
# Written by the program in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:session_context|hook_context|state_snapshot)>|System: |Please continue\.$)"
)
_BAD_EXIT = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_CANCELLED = re.compile(r"(?:Request|User) cancelled")


@dataclass
class _Log:
    header: dict[str, Any]
    messages: dict[Any, tuple[int | None, dict[str, Any]]] = field(
        default_factory=dict
    )  # by id, with its line

    def put(self, message: dict[str, Any], line: int | None) -> None:
        """A message is written again, whole, each time that it gains usage or tool calls."""
        self.messages[as_text(message.get("id")) or len(self.messages)] = line, message

    def checkpoint(self, messages: list[dict[str, Any]], line: int | None) -> None:
        """A rewritten history repeats old messages, under new ids too, and may mask their results."""
        has_begun = any(_is_turn(message) for _, message in self.messages.values())
        for message in messages:
            if as_text(message.get("id")) not in self.messages and (_is_turn(message) or not has_begun):
                self.put(message, line)


def _is_header(value: Any) -> bool:
    return has(value, "sessionId", "projectHash") or (
        has(value, "sessionId", "messages")
        and any(m.get("type") == "gemini" for m in objects(value["messages"]))
    )


def _detects(value: Any) -> bool:
    if _is_header(value):  # Forks of the program name their replies after themselves.
        replies = {m.get("type") for m in objects(value.get("messages")) if "tokens" in m or "model" in m}
        return not replies or "gemini" in replies
    if has(value, "id", "timestamp", "type", "content"):
        return bool(value["type"] == "gemini")
    is_update = has(value, "$set") and len(value) == 1 and has(value["$set"], "lastUpdated")
    return is_update or has(value, "$rewindTo") or gemini_cli_stream.detects(value)


def _is_turn(message: dict[str, Any]) -> bool:
    """The program also writes replies in the model's name: lists of parts, with no model or usage."""
    is_made_up = isinstance(message.get("content"), list) and not first(
        message, "model", "tokens", "toolCalls"
    )
    return message.get("type") == "gemini" and not is_made_up


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    logs: list[_Log] = []
    stream = gemini_cli_stream.Stream(reading)
    for line in reading.values(records):
        with reading.attempt():
            if _is_header(line):
                if not logs or _identity(logs[-1].header) != _identity(line):
                    logs.append(_Log(line))
                for message in as_list(line.get("messages")):
                    with reading.attempt("a message"):
                        logs[-1].put(message, reading.line)
            elif not logs and (stream.runs or gemini_cli_stream.detects(line)):
                stream.take(line)
            elif not logs:
                raise BadRecord("no line with the sessionId comes before this one; ingest the whole file")
            elif "$set" in line:
                logs[-1].checkpoint(objects(line["$set"].get("messages")), reading.line)
            elif "$rewindTo" not in line:  # What was rewound was run and paid for all the same.
                logs[-1].put(line, reading.line)
    yield from stream.spans()
    for log in logs:
        with reading.attempt():
            yield from _spans(log, reading)


def _identity(header: dict[str, Any]) -> tuple[Any, int | None]:
    """A session may go on in a new file with the same id."""
    return header["sessionId"], to_ns(header.get("startTime"))


def _spans(log: _Log, reading: Reading) -> list[Span]:
    own_id, parent = as_text(log.header["sessionId"]), _parent(log.header, reading)
    session = Session("subagent" if log.header.get("kind") == "subagent" else _AGENT)
    answered: set[str | None] = set()
    for number, (line, message) in enumerate(log.messages.values(), 1):
        with reading.attempt(f"message {number}", line):
            _take(message, session, answered, reading)
            if "messages" in log.header and _holds_several_replies(message):
                reading.note("a message holds the calls of several replies, so turns and tokens are too low")
    if parent:
        session.key = str(own_id)
    run = sessions.trace_id(_AGENT, *_identity(parent or log.header))
    return session.spans(run, reading, {} if parent else sessions.identity(own_id))


def _holds_several_replies(message: dict[str, Any]) -> bool:
    """Versions that wrote one document added a reply with only calls to the message before it.

    They saved the calls of one reply together, so these have the same time.
    """
    times = [time for call in objects(message.get("toolCalls")) if (time := to_ns(call.get("timestamp")))]
    return bool(times) and max(times) - min(times) > 10**9


def _parent(header: dict[str, Any], reading: Reading) -> dict[str, Any] | None:
    """The header of a sub-agent's session. Its file lies beside the folder that is named after it."""
    folder = reading.path.absolute().parent if reading.path else None
    if header.get("kind") != "subagent" or folder is None or not uuid_hex(folder.name):
        return None
    paths = folder.parent.glob(f"session-*-{folder.name[:8]}.jsonl")
    began = to_ns(header.get("startTime")) or 0
    found = [read_sidecar(path, first_line=True) for path in sorted(paths)]
    own = [each for each in found if each.get("sessionId") == folder.name]
    return next((each for each in reversed(own) if (_identity(each)[1] or 0) <= began), None)


def _take(message: dict[str, Any], session: Session, answered: set[str | None], reading: Reading) -> None:
    kind, time_ns = message.get("type"), to_ns(message.get("timestamp"))
    parts = _parts(message.get("content"))
    text = _text(parts)
    if _is_turn(message):
        _turn(message, text, session, time_ns)
        answered.update(as_text(call.get("id")) for call in objects(message.get("toolCalls")))
    elif kind == "user":
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        for response in responses:
            if (call_id := as_text(response.get("id"))) not in answered:
                answered.add(call_id)
                session.result(_result(response, call_id, as_text(response.get("name"))), time_ns)
        session.say("system" if responses or _NOT_TYPED.match(text or "") else "user", text, time_ns)
    elif kind == "error":
        if (text or "").startswith("[API Error"):
            session.turn(Turn(end_ns=time_ns, error=text, id=as_text(message.get("id"))))
    elif kind == "info":
        if _CANCELLED.match(text or ""):
            session.end("cancelled")
    elif kind not in ("gemini", "warning"):
        sessions.note_unknown(reading, "a message", kind)


def _parts(content: Any) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]


def _text(parts: list[dict[str, Any]]) -> str | None:
    texts = (
        "[file]" if first(part, "inlineData", "fileData") else as_text(part.get("text"))
        for part in parts
        if not part.get("thought")
    )
    return "\n".join(filter(None, texts)) or None


def _turn(message: dict[str, Any], text: str | None, session: Session, time_ns: int | None) -> None:
    calls = objects(message.get("toolCalls"))
    requests = [Request(str(call["name"]), as_text(call.get("id")), call.get("args")) for call in calls]
    thoughts = (
        ": ".join(str(thought[key]) for key in ("subject", "description") if thought.get(key))
        for thought in objects(message.get("thoughts"))
    )
    reply = Message("assistant", text, requests, reasoning="\n".join(thoughts) or None)
    counts, model = _usage(as_dict(message.get("tokens"))), as_text(message.get("model"))
    session.turn(Turn(reply, counts, model, end_ns=time_ns, id=as_text(message.get("id"))))
    for call, request in zip(calls, requests, strict=True):
        status, parts = call.get("status"), _parts(call.get("result"))
        if status in ("success", "error", "cancelled") or call.get("result"):
            # After masking, each call holds the results of all the calls of its turn.
            responses = [as_dict(part["functionResponse"]) for part in parts if "functionResponse" in part]
            own = [each for each in responses if each.get("id") == request.id] or responses
            result = _result(own[0] if own else {"response": _text(parts)}, request.id, request.name)
            if status in ("error", "cancelled"):
                result.text, result.failed = result.text or as_text(call.get("resultDisplay")), True
            session.result(result, to_ns(call.get("timestamp")))
        elif status == "awaiting_approval":
            session.end("needs_input")
        if call.get("agentId"):
            name = as_text(as_dict(request.arguments).get("agent_name")) or request.name
            session.delegated(request.id, str(call["agentId"]), name)
    if calls and all(call.get("status") == "cancelled" for call in calls):
        session.end("cancelled")
    elif any((call["name"], call.get("status")) == ("complete_task", "success") for call in calls):
        session.end("completed")  # as a sub-agent does


def _result(response: dict[str, Any], call_id: str | None, name: str | None) -> Result:
    body = response.get("response")
    fields = body if isinstance(body, dict) else {}
    text = as_text(first(fields, "error", "output") if fields.keys() & {"error", "output"} else body)
    # A command that exits badly is a success to Gemini CLI.
    exited_badly = name == "run_shell_command" and _BAD_EXIT.search((text or "")[-300:])
    return Result(text, call_id, name, bool(fields.get("error") or exited_badly))


def _usage(tokens: dict[str, Any]) -> Usage | None:
    """The input includes the cache. Thoughts, and the results of Google's own tools, are counted beside."""
    given, written, cached, thoughts, tool = (
        as_count(tokens.get(key)) for key in ("input", "output", "cached", "thoughts", "tool")
    )
    if given is None or not (given or written):
        return None
    return Usage(given + (tool or 0), (written or 0) + (thoughts or 0), cached, None, thoughts)


FORMAT = Format("gemini-cli", "Gemini CLI sessions and stream-json output", _detects, read_file=_read)
