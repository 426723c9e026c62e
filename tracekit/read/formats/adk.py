"""Google ADK's sessions and lists of events, with field names in camel case or snake case."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_id, as_list, as_text, first
from tracekit.read import sessions
from tracekit.read.base import BadRecord, Format, Reading, Record, has, uuid_hex
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.times import to_ns
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import Message, Request, Result, as_one
from tracekit.spans.span import Span

_ASKS_THE_USER = "adk_request_"  # ADK's own calls for a confirmation, a credential or input
_BLOCKED = ("PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION")
_SINCE = "sinceNs"  # ours: when the event before it in its branch came
_FROM_A_MODEL = ("usage_metadata", "model_version", "finish_reason")
_PART_DETAILS = frozenset(
    ("thought", "thought_signature", "video_metadata", "part_metadata", "media_resolution")
)


def _is_event(value: Any) -> bool:
    if not has(value, "author") or not isinstance(value["author"], str):
        return False
    is_dated = first(value, "timestamp", "id") is not None
    has_body = has(value.get("content"), "parts") or isinstance(value.get("actions"), dict)
    return has_body and (
        has(value, "invocationId") or has(value, "invocation_id") or (is_dated and has(value, "actions"))
    )


def _is_session(value: Any) -> bool:
    if not has(value, "events") or not isinstance(value["events"], list):
        return False
    return (
        any(map(_is_event, value["events"][:5]))
        or has(value, "appName", "userId")
        or has(value, "app_name", "user_id")
    )


@functools.lru_cache(maxsize=512)
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])([A-Z])", r"_\1", key).lower()


def _fields(value: Any) -> dict[str, Any]:
    """An object's own fields in snake case, without the nulls. Those of tools' data are left as they are."""
    return {_snake_case(key): item for key, item in as_dict(value).items() if item is not None}


class _Log:
    def __init__(self, events: list[dict[str, Any]], reading: Reading) -> None:
        self.session, self._reading = Session(None), reading
        self._marks_models = any(first(event, *_FROM_A_MODEL) for event in events)
        self._results: dict[str | None, Result] = {}
        self._open: Turn | None = None  # a reply that nothing has followed yet
        self._is_streaming = False

    def take(self, event: dict[str, Any]) -> None:
        if event.get("partial"):  # The whole reply follows.
            self._is_streaming = True
            self.session.end("incomplete")
            return
        author, time_ns = str(event["author"]), to_ns(event.get("timestamp"))
        actions, message = _fields(event.get("actions")), self._message(event)
        waiting = as_dict(actions.get("requested_tool_confirmations"))
        for result in message.results:
            if result.id not in waiting and not (result.name or "").startswith(_ASKS_THE_USER):
                self._result(result, time_ns)
        if waiting or any(request.name.startswith(_ASKS_THE_USER) for request in message.requests):
            self.session.end("needs_input")
        elif author == "user":
            self.session.say("user", message.text, time_ns)
            self._open = None
        elif self._is_reply(event, message):
            message.name = author
            self._reply(event, message, time_ns)
        elif first(event, "error_code", "error_message"):
            self.session.end(None, _error(event))
        else:
            summary = _fields(_fields(actions.get("compaction")).get("compacted_content"))
            self.session.say("system", message.text or self._message({"content": summary}).text, time_ns)

    def _is_reply(self, event: dict[str, Any], message: Message) -> bool:
        """Callbacks and custom agents also speak as the model, but have no usage or model name."""
        if first(event, *_FROM_A_MODEL) or message.requests:
            return True
        is_spoken = (message.text or message.reasoning) and as_dict(event.get("content")).get(
            "role"
        ) != "user"
        return bool(is_spoken) and (self._is_streaming or not self._marks_models)

    def _message(self, event: dict[str, Any]) -> Message:
        texts: list[str] = []
        thoughts: list[str] = []
        message = Message("assistant")
        for part in map(_fields, as_list(as_dict(event.get("content")).get("parts"))):
            if call := as_dict(part.get("function_call")):
                message.requests.append(Request(str(call["name"]), as_text(call.get("id")), call.get("args")))
            elif answer := as_dict(part.get("function_response")):
                names = as_text(answer.get("id")), as_text(answer.get("name"))
                message.results.append(Result(as_text(answer.get("response")), *names))
            elif code := as_dict(part.get("executable_code")):
                message.requests.append(Request("code_execution", None, code))
            elif ran := as_dict(part.get("code_execution_result")):
                failed = ran.get("outcome") not in (None, "OUTCOME_OK")
                message.results.append(Result(as_text(ran.get("output")), None, "code_execution", failed))
            elif "text" in part:
                (thoughts if part.get("thought") else texts).append(part["text"])
            elif first(part, "inline_data", "file_data"):
                texts.append("[file]")
            elif unknown := sorted(part.keys() - _PART_DETAILS):
                sessions.note_unknown(self._reading, "a part", unknown[0])
        message.text, message.reasoning = "\n".join(texts) or None, "\n".join(thoughts) or None
        return message

    def _result(self, result: Result, time_ns: int | None) -> None:
        self._open = None
        if result.id and (earlier := self._results.get(result.id)):  # A long-running tool answers again.
            earlier.text = result.text
        else:
            self._results[result.id] = result
            self.session.result(result, time_ns)

    def _reply(self, event: dict[str, Any], reply: Message, time_ns: int | None) -> None:
        counts, last = usage.from_response(event.get("usage_metadata")), self._open
        if counts and (written := as_count(event.get("cache_creation_token_count"))):
            counts.cache_write = written
        reply.finish_reason = (as_text(event.get("finish_reason")) or "").lower() or None
        for request in reply.requests:
            self._results.pop(request.id, None)
        self._is_streaming = False
        # A streamed reply may be saved as its text and then its calls, each with the usage.
        is_same_call = last and last.usage and counts and last.usage.input == counts.input and reply.requests
        if is_same_call and last and last.reply and last.reply.name == reply.name:
            last.reply, last.usage = as_one([last.reply, reply]), counts
        else:
            turn = Turn(reply, counts, as_text(event.get("model_version")), id=as_text(event.get("id")))
            turn.start_ns, turn.end_ns = event.get(_SINCE), time_ns
            self._open = self.session.turn(turn)
            if first(event, "error_code", "error_message"):
                code = str(event.get("error_code"))
                turn.error = None if reply.text or reply.requests else _error(event)
                self.session.end(
                    "guardrail" if code in _BLOCKED else exits.exit_reason_named(code), turn.error
                )
        if event.get("long_running_tool_ids"):
            self.session.end("needs_input")
        elif event.get("interrupted"):
            self.session.end("cancelled")


def _error(event: dict[str, Any]) -> str:
    return ": ".join(str(event[key]) for key in ("error_code", "error_message") if event.get(key))


def _by_branch(events: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The events of agents that ran in parallel are mixed. Give each agent's together."""
    latest = None
    for _, stretch in itertools.groupby(
        events, lambda e: bool(e.get("branch")) and e.get("invocation_id", True)
    ):
        branches: dict[str, list[dict[str, Any]]] = {}
        clocks: dict[str, int | None] = {}
        forked = latest
        for event in stretch:
            branch = str(event.get("branch"))
            branches.setdefault(branch, []).append(event | {_SINCE: clocks.get(branch, forked)})
            if not event.get("partial"):
                latest = clocks[branch] = to_ns(event.get("timestamp"))
        yield from itertools.chain.from_iterable(branches.values())


def _spans(fields: dict[str, Any], reading: Reading) -> list[Span]:
    events = list(map(_fields, fields["events"]))
    # The first versions kept each model's response beside the events.
    responses = {
        str(log.get("event_id")): log.get("model_response") for log in objects(fields.get("event_logs"))
    }
    events = [_fields(responses.get(str(event.get("id")))) | event for event in events]
    log = _Log(events, reading)
    for number, event in enumerate(_by_branch(events), 1):
        with reading.attempt(f"event {number}"):
            log.take(event)
    own_id = as_id(fields.get("id"))
    # Applications choose their session ids, and often the same ones. An event's id and time are ADK's.
    opening = [[event.get("id"), to_ns(event.get("timestamp"))] for event in events[:1]]
    is_known = bool(opening) and any(opening[0])
    run = sessions.trace_id("adk", None, opening) if is_known else reading.trace_id(own_id, fields)
    names = [fields.get("app_name"), fields.get("user_id"), own_id]
    conversation = own_id if uuid_hex(own_id) or not own_id else "/".join(str(name) for name in names if name)
    values = sessions.identity(own_id, conversation) | {attrs.USER_ID: as_id(fields.get("user_id"))}
    return log.session.spans(run, reading, values)


def _read(records: Iterator[Record], reading: Reading) -> Iterator[Span]:
    loose: dict[str | None, list[dict[str, Any]]] = {}  # events by session, which rows of a database name
    for value in reading.values(records):
        with reading.attempt():
            if "events" in value:
                yield from _spans(_fields(value), reading)
            elif "author" in value:
                loose.setdefault(as_id(first(value, "session_id", "sessionId")), []).append(value)
            else:
                raise BadRecord("expected an ADK session with events, or an event with an author")
    for own_id, events in loose.items():
        with reading.attempt():
            yield from _spans({"id": own_id, "events": events}, reading)


FORMAT = Format(
    "adk",
    "Google ADK sessions and events",
    lambda value: _is_session(value) or _is_event(value),
    read_file=_read,
)
