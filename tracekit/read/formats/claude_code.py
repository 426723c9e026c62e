"""Claude Code's session files, with sub-agents inline, beside the session or in its `subagents` folder."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_list, as_text, digest, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has, uuid_hex
from tracekit.read.chat import unread
from tracekit.read.formats import claude_code_stream
from tracekit.read.sessions import note_unknown
from tracekit.read.sidecars import read_sidecar
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, usage
from tracekit.spans.messages import Message, Request, as_one, content_text, read_message
from tracekit.spans.span import Span

_DELEGATING = ("Task", "Agent")
_READ = ("user", "assistant", "system", "attachment", "progress")
_BOOKKEEPING = re.compile(
    r"queue-operation|(?:permission-)?mode|(?:custom|ai)-title|agent-(?:name|color|setting)|last-prompt|tag"
    r"|(?:task-)?summary|(?:file-history|artifact|attribution)-[\w-]+|(?:pr|frame)-link|(?:worktree|cost)-state"
    r"|bridge-session|relocated|continued-in|atis-latch|content-replacement"
)
_INTERRUPTED = "[Request interrupted by user"
# Written by the program in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:local-command-\w+|bash-std\w+|task-notification)>|\[Request interrupted by user"
    r"|<system-reminder>.*</system-reminder>\s*$)",
    re.DOTALL,
)


@dataclass
class _Entry:
    """One line, or all the lines of one reply."""

    pieces: list[Message]
    time_ns: int | None
    reply_id: str | None = None
    model: str | None = None
    counts: usage.Usage | None = None
    failed: bool = False


@dataclass
class _Thread:
    """The lines of a session's main agent (`key` is empty) or of one sub-agent."""

    session: str
    key: str
    agent: str | None = None
    version: str | None = None
    lines: int = 0
    ending: dict[str, Any] = field(default_factory=dict)
    entries: list[_Entry] = field(default_factory=list)
    replies: dict[str, _Entry] = field(default_factory=dict)
    started: dict[str, str] = field(default_factory=dict)  # sub-agent id -> the call that first ran it


def _detects(value: Any) -> bool:
    if has(value, "type", "sessionId"):
        if has(value.get("message"), "parts") or "systemPayload" in value:  # Qwen Code has the same envelope.
            return False
        is_linked = has(value, "uuid", "parentUuid") or has(value, "uuid", "message")
        return is_linked or bool(_BOOKKEEPING.fullmatch(value["type"]))
    is_snapshot = has(value, "type") and value["type"] == "file-history-snapshot"
    return is_snapshot or has(value, "type", "leafUuid") or claude_code_stream.detects(value)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    threads: dict[tuple[str, str], _Thread] = {}
    keys: dict[tuple[str, str], str] = {}  # of each line seen, its thread's key
    stream = claude_code_stream.Stream(reading)
    for line in reading.values(records):
        if "sessionId" not in line and (stream.outputs or claude_code_stream.detects(line)):
            with reading.attempt():
                stream.take(line)
            continue
        if line.get("type") not in _READ:
            if not _BOOKKEEPING.fullmatch(str(line.get("type"))):
                note_unknown(reading, "a line", line.get("type"))
            continue
        with reading.attempt():
            session, own_id = _session(line, reading), as_text(line.get("uuid"))
            if own_id and (session, own_id) in keys:
                continue
            key = ""
            if line.get("isSidechain"):
                before = str(first(line, "parentUuid", "logicalParentUuid"))
                key = as_text(line.get("agentId")) or keys.get((session, before)) or own_id or "sidechain"
            _take(line, threads.setdefault((session, key), _Thread(session, key)), reading)
            keys[session, own_id or ""] = key
    yield from stream.spans()
    for thread in threads.values():
        if thread.entries:
            yield from _spans(thread, next(iter(threads))[0], reading)


def _session(line: dict[str, Any], reading: Reading) -> str:
    """The session id. Lines copied into a resumed or forked session keep their original one."""
    session = as_text(as_dict(line.get("forkedFrom")).get("sessionId") or line["sessionId"]) or ""
    if line.get("isSidechain") and not uuid_hex(session):
        folders = re.split(r"[/\\]", str(reading.path.absolute() if reading.path else reading.name))
        if "subagents" in folders[1:]:
            return folders[-folders[::-1].index("subagents") - 2]
    return session


def _take(line: dict[str, Any], thread: _Thread, reading: Reading) -> None:
    thread.lines += 1
    thread.agent = thread.agent or as_text(line.get("attributionAgent"))
    thread.version = as_text(line.get("version")) or thread.version
    time_ns, attached = to_ns(line.get("timestamp")), as_dict(line.get("attachment"))
    if line["type"] == "assistant":
        _take_reply(line, _message(line, reading), thread, time_ns)
    elif line["type"] == "user":
        _take_input(line, _message(line, reading), thread, time_ns)
    elif attached.get("type") == "queued_command":
        text = content_text(attached.get("prompt")) or ""
        thread.entries.append(
            _Entry([Message("system" if _NOT_TYPED.match(text) else "user", text)], time_ns)
        )
    elif attached.get("type") == "max_turns_reached":
        thread.ending = {attrs.EXIT_REASON: "max_turns", attrs.MAX_TURNS: as_count(attached.get("maxTurns"))}
    elif agent_id := as_dict(line.get("data")).get("agentId"):
        thread.started.setdefault(str(agent_id), str(line.get("parentToolUseID")))


def _message(line: dict[str, Any], reading: Reading) -> Message:
    body = line["message"]
    message = read_message(body, line["type"], unread.parts(reading)) if isinstance(body, dict) else None
    if message is None:
        raise BadRecord("the message is not an object")
    return message


def _take_reply(line: dict[str, Any], message: Message, thread: _Thread, time_ns: int | None) -> None:
    body = line["message"]
    failed, model = bool(line.get("isApiErrorMessage")), as_text(body.get("model"))
    if model == "<synthetic>" and not failed:
        return
    reply_id = as_text(body.get("id") or first(line, "requestId", "uuid"))
    entry = thread.replies.get(reply_id or "")
    if entry is None:
        entry = _Entry([], time_ns, reply_id, None if failed else model, failed=failed)
        thread.entries.append(entry)
        if reply_id:
            thread.replies[reply_id] = entry
    known = {request.id for piece in entry.pieces for request in piece.requests if request.id}
    message.requests = [request for request in message.requests if request.id not in known]
    if any(piece.text == message.text for piece in entry.pieces):
        message.text = None
    entry.pieces.append(message)
    entry.time_ns, thread.ending = time_ns or entry.time_ns, {}
    counts = usage.from_response(body.get("usage"))
    if counts and (entry.counts is None or (counts.output or 0) >= (entry.counts.output or 0)):
        entry.counts = counts  # Each line repeats the usage, with the output counted so far.


def _take_input(line: dict[str, Any], message: Message, thread: _Thread, time_ns: int | None) -> None:
    blocks = map(as_dict, as_list(line["message"].get("content")))
    sound = {as_text(block.get("tool_use_id")) for block in blocks if block.get("is_error") is False}
    for result in message.results:
        if result.id in sound:
            result.failed = False
    agent_id = as_dict(line.get("toolUseResult")).get("agentId")
    if agent_id and message.results and message.results[0].id:
        thread.started.setdefault(str(agent_id), message.results[0].id)
    text = message.text or ""
    if text.startswith(_INTERRUPTED):
        thread.ending = {attrs.EXIT_REASON: "cancelled"}
    if message.role == "user" and (
        line.get("isMeta") or line.get("isCompactSummary") or _NOT_TYPED.match(text)
    ):
        message.role = "system"
    thread.entries.append(_Entry([message], time_ns))


def _spans(thread: _Thread, conversation: str, reading: Reading) -> list[Span]:
    trace_id = uuid_hex(thread.session) or digest("claude-code", thread.session, size=16)
    transcript = Transcript(trace_id, reading.name, "claude-code", thread.key)
    requests: list[Request] = []
    for entry in thread.entries:
        message = as_one(entry.pieces) or entry.pieces[0]
        if entry.failed:
            transcript.turn(None, end_ns=entry.time_ns, error=message.text or "error", turn_id=entry.reply_id)
        elif message.role == "assistant":
            transcript.turn(
                message, usage=entry.counts, model=entry.model, end_ns=entry.time_ns, turn_id=entry.reply_id
            )
            requests += message.requests
        else:
            transcript.add(message, entry.time_ns)
    _claim_sub_agents(transcript, thread, requests)
    values = {attrs.RECORDS_TOOLS: True, attrs.REVISION: thread.lines, **thread.ending}
    if thread.key:
        meta = read_sidecar(reading.path.with_suffix(".meta.json")) if reading.path else {}
        transcript.agent = thread.agent or as_text(meta.get("agentType")) or "subagent"
        call = [("call", meta["toolUseId"])] if meta.get("toolUseId") else []
        transcript.started_by(("agent", thread.key), *call, ("prompt", thread.entries[0].pieces[0].text))
    else:
        values |= {
            attrs.SOURCE_ID: thread.session,
            attrs.CONVERSATION_ID: conversation,
            "gen_ai.agent.version": thread.version,
        }
    return transcript.spans(values)


def _claim_sub_agents(transcript: Transcript, thread: _Thread, requests: list[Request]) -> None:
    agent_ids = {call_id: agent_id for agent_id, call_id in thread.started.items()}
    for request in requests:
        arguments = as_dict(request.arguments)
        handles = [("agent", agent_ids[request.id])] if request.id in agent_ids else []
        if request.name in _DELEGATING:
            handles.append(("call", request.id or ""))
            if prompt := as_text(arguments.get("prompt")):
                handles.append(("prompt", prompt))
        for handle in handles:
            transcript.delegated(request.id, handle, as_text(arguments.get("subagent_type")))


FORMAT = Format("claude-code", "Claude Code sessions, sub-agents and stream-json", _detects, read_file=_read)
