"""A task of Cline's editor extension. The `cline` format reads it.

`api_conversation_history.json` has what the model saw and said. `ui_messages.json` has what was shown,
with each request's usage and time. Either file stands for both.
"""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_text, first
from tracekit.read import sessions
from tracekit.read.base import Reading, has
from tracekit.read.sessions import Session, Turn, objects
from tracekit.read.sidecars import read_sidecar_list
from tracekit.read.times import to_ns
from tracekit.spans.messages import Message, Request, Result, content_text
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

_HISTORY, _SHOWN = "api_conversation_history.json", "ui_messages.json"
# Without native tool calling, a call is an XML element in the reply, and its result a text with a heading.
_CALL = re.compile(r"<([a-z]+(?:_[a-z]+)+)>\s*(?=<[a-z_]+>|</\1>)")
_PARAMETER = re.compile(r"\s*<([a-z_]+)>(.*?)</\1>", re.DOTALL)
_RESULT = re.compile(r"\[([a-z_]+)\b.{0,2000}?\]\sResult:\s*", re.DOTALL)
_NEXT_RESULT = re.compile(r"^(?=\[[a-z_]+\b.{0,2000}\] Result:)", re.MULTILINE)
_ADDED = re.compile(r"\n(?:<environment_details>|# (?:TODO LIST|task_progress)|Loading\.\.\.$)")
_TYPED = re.compile(r"<(task|feedback|answer|user_message)>(.*?)</\1>", re.DOTALL)
_INJECTED = re.compile(r"\s*(?:<environment_details>|# (?:TODO LIST|task_progress)|\[TASK RESUMPTION\])")
_FAILED = (
    "The user denied this operation",
    "The tool execution failed",
    "Skipping tool",
    "Tool was interrupted",
)
_TO_THE_USER = ("attempt_completion", "ask_followup_question", "plan_mode_respond", "plan_mode_response")
# The providers whose input Cline saves with the cache in it.
_CACHE_INSIDE = ("openai", "lmstudio", "litellm", "xai", "fireworks", "oca", "hicap")
_SHOWN_CALLS = {
    "command": "execute_command",
    "use_mcp_server": "use_mcp_tool",
    "browser_action_launch": "browser_action",
    "browser_action": "browser_action",
    "completion_result": "attempt_completion",
    "followup": "ask_followup_question",
    "plan_mode_respond": "plan_mode_respond",
}
_SHOWN_RESULTS = ("command_output", "mcp_server_response", "browser_action_result")
_SHOWN_FAILURES = ("error", "diff_error", "clineignore_error")
_BOOKKEEPING = re.compile(
    r"api_req_\w+|checkpoint_\w+|resume_\w+|task_progress|info|error_retry|mcp_\w+|hook\w*|\w+_reached"
    r"|shell_integration_\w+|user_feedback_diff"
)


def is_history(value: Any) -> bool:
    if not isinstance(value, list) or not value or not has(value[0], "role", "content"):
        return False
    texts = [str(block.get("text")) for block in objects(value[0]["content"])]
    is_task = any("<task>" in text or "<user_message>" in text for text in texts)
    return (
        value[0]["role"] == "user" and is_task and any(t.startswith("<environment_details>") for t in texts)
    )


def is_shown(value: Any) -> bool:
    return has(value, "ts", "type") and value["type"] in ("say", "ask") and value["type"] in value


def from_history(
    history: list[Any], reading: Reading, shown: list[dict[str, Any]] | None = None
) -> list[Span]:
    if shown is None:
        shown = objects(_beside(reading, _HISTORY, _SHOWN))
    requests = [entry for entry in shown if entry.get("say") == "api_req_started"]
    by_reply, session = _by_reply(requests, history), Session("cline")
    for position, raw in enumerate(history):
        with reading.attempt(f"message {position + 1}"):
            if raw["role"] == "assistant":
                *unanswered, own = by_reply.pop(position, [{}])
                _add_unanswered(unanswered, session)
                _add_reply(
                    raw, sessions.message("assistant", raw["content"], reading), _requested(own), session
                )
            else:
                began = by_reply.get(position + 1, [{}])[0].get("ts")
                _add_input(raw["content"], session, to_ns(raw.get("ts") or began))
    _add_unanswered([entry for entries in by_reply.values() for entry in entries], session)
    if requests and as_dict(requests[-1].get("text")).get("cancelReason") == "user_cancelled":
        session.end("cancelled")
    # The first message holds the time at which the task began.
    return session.spans(sessions.trace_id("cline", None, history[0]["content"]), reading)


def _beside(reading: Reading, own_name: str, other_name: str) -> list[Any]:
    path = reading.path
    return read_sidecar_list(path.with_name(other_name)) if path and path.name == own_name else []


def _by_reply(requests: list[dict[str, Any]], history: list[Any]) -> dict[int, list[dict[str, Any]]]:
    """The requests for each reply, by its position in the history."""
    replies = [position for position, raw in enumerate(history) if as_dict(raw).get("role") == "assistant"]
    times = [(to_ns(history[position].get("ts")) or 0, position) for position in replies]
    found: dict[int, list[dict[str, Any]]] = {}
    for number, entry in enumerate(requests):
        if isinstance(before := entry.get("conversationHistoryIndex"), int):
            position = before + 2  # It is shown before its own input joins the history.
        elif times and times[0][0]:
            position = next((at for time, at in times if time >= (to_ns(entry.get("ts")) or 0)), len(history))
        else:
            position = replies[number] if number < len(replies) else len(history)
        found.setdefault(position, []).append(entry)
    return found


def _requested(entry: dict[str, Any]) -> Turn:
    """The turn that an `api_req_started` entry describes, without its reply."""
    stated, model = as_dict(entry.get("text")), as_dict(entry.get("modelInfo"))
    figures = [stated.get(key) for key in ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")]
    # Roo Code, a fork that names the protocol, has come to count the cache inside the input.
    counts = _usage(figures, "apiProtocol" in stated or model.get("providerId") in _CACHE_INSIDE)
    turn = Turn(None, counts, as_text(model.get("modelId")), as_text(model.get("providerId")))
    turn.cost_usd, turn.start_ns = as_float(stated.get("cost")), to_ns(entry.get("ts"))
    if stated.get("cancelReason") not in (None, "user_cancelled"):
        turn.error = as_text(first(stated, "streamingFailedMessage", "cancelReason"))
    return turn


def _add_unanswered(requests: list[dict[str, Any]], session: Session) -> None:
    for turn in map(_requested, requests):
        if turn.usage or turn.error:
            session.turn(turn)


def _add_reply(raw: dict[str, Any], reply: Message, turn: Turn, session: Session) -> None:
    turn.reply = reply
    if not reply.requests and reply.text:
        reply.text, reply.requests = _written_calls(reply.text)
    model, metrics = as_dict(raw.get("modelInfo")), as_dict(raw.get("metrics"))
    # A reply's own figures do not tell cache writes from reads.
    figures = [*map(as_dict(metrics.get("tokens")).get, ("prompt", "completion", "cached")), None]
    turn.usage = turn.usage or _usage(figures, model.get("providerId") in _CACHE_INSIDE)
    turn.model = as_text(model.get("modelId")) or turn.model
    turn.provider = as_text(model.get("providerId")) or turn.provider
    turn.cost_usd, turn.end_ns = turn.cost_usd or as_float(metrics.get("cost")), to_ns(raw.get("ts"))
    session.turn(turn)
    if any(request.name in _TO_THE_USER[1:] for request in reply.requests):
        session.end("needs_input")


def _usage(figures: list[Any], may_hold_cache: bool) -> Usage | None:
    """From the input, the output, and the cache's reads and writes."""
    counts, given = sessions.usage_beside_cache(*figures), as_count(figures[0]) or 0
    if counts and may_hold_cache and given >= (counts.cache_read or 0) + (counts.cache_write or 0):
        counts.input = given
    return counts


def _written_calls(text: str) -> tuple[str | None, list[Request]]:
    """The text without its calls, and the calls."""
    said, requests, at = "", [], 0
    while call := _CALL.search(text, at):
        end = text.find(f"</{call[1]}>", call.end())
        if end < 0:
            break
        arguments, position = {}, call.end()
        while parameter := _PARAMETER.match(text, position, end):
            arguments[parameter[1]], position = parameter[2].strip(), parameter.end()
        requests.append(Request(call[1], None, arguments))
        said, at = said + text[at : call.start()], end + len(call[1]) + 3
    return (said + text[at:]).strip() or None, requests


def _add_input(content: Any, session: Session, time_ns: int | None) -> None:
    results: list[Result] = []
    others: list[str] = []
    for block in [{"text": content}] if isinstance(content, str) else objects(content):
        text = content_text(block.get("content", block.get("text"))) or ""
        heading = _RESULT.match(text)
        if heading or block.get("type") == "tool_result":
            name, body = (heading[1], text[heading.end() :]) if heading else (None, text)
            results.append(
                Result(body, as_text(block.get("tool_use_id")), name, bool(block.get("is_error")) or None)
            )
        elif results and not results[-1].text and not _INJECTED.match(text):
            results[-1].text = text  # The heading and the result may be a block each.
        else:
            others.append(text)
    last = session.turns[-1].reply if session.turns else None
    asked = {request.id: request.name for request in last.requests} if last else {}
    for result in results:
        text = result.text or ""
        result.failed = True if text.startswith(_FAILED) else result.failed
        # The start of the next request is the only time known, and it includes any wait for approval.
        session.result(result)
        if (result.name or asked.get(result.id)) in _TO_THE_USER or text.startswith(_FAILED[0]):
            session.say("user", _typed(text), time_ns)
    for text in others:
        typed = None if text.startswith("<environment_details>") else _typed(text)
        session.say("user" if typed else "system", typed or text, time_ns)


def _typed(text: str) -> str | None:
    match = _TYPED.search(text)
    return match[2].strip() if match else None


def from_shown(shown: list[dict[str, Any]], reading: Reading) -> list[Span]:
    """Read `ui_messages.json`, with the history if that is beside it."""
    if is_history(history := _beside(reading, _SHOWN, _HISTORY)):
        return from_history(history, reading, shown)
    screen = _Screen(reading)
    for number, entry in enumerate(shown, 1):
        with reading.attempt(f"entry {number}"):
            # Roo Code shows the task as a plain text.
            kind = "task" if number == 1 and entry.get("say") == "text" else str(entry[entry["type"]])
            screen.take(kind, entry)
    screen.close_calls("")
    run = sessions.trace_id("cline", to_ns(shown[0]["ts"]), shown[0].get("text"))
    return screen.session.spans(run, reading)


class _Screen:
    """A task as it was shown. Some calls, and most results, appear only in the text of the next request."""

    def __init__(self, reading: Reading) -> None:
        self.session, self._reading = Session("cline"), reading
        self._reply = Message("assistant")
        self._results: list[Result] = []  # one for each call of the reply

    def take(self, kind: str, entry: dict[str, Any]) -> None:
        text, reply = as_text(entry.get("text")), self._reply
        if kind in ("task", "user_feedback"):
            self.session.say("user", text, to_ns(entry["ts"]))
        elif kind == "api_req_started":
            self.close_calls(as_text(as_dict(text).get("request")) or "")
            self._reply = self.session.turn(_requested(entry)).reply = Message("assistant")
            if as_dict(text).get("cancelReason") == "user_cancelled":
                self.session.end("cancelled")
        elif kind == "text":
            reply.text = _joined(reply.text, text)
        elif kind == "reasoning":
            reply.reasoning = _joined(reply.reasoning, text)
        elif kind == "tool" or kind in _SHOWN_CALLS:
            if text and not entry.get("partial"):
                arguments = as_dict(text) or {"command" if kind == "command" else "text": text}
                self._call(_SHOWN_CALLS.get(kind) or as_text(arguments.get("tool")) or "unknown", arguments)
        elif kind in _SHOWN_RESULTS or kind in _SHOWN_FAILURES:
            for result in self._results[-1:]:
                result.text, result.failed = (
                    _joined(result.text, text),
                    kind in _SHOWN_FAILURES or result.failed,
                )
        elif not _BOOKKEEPING.fullmatch(kind):
            sessions.note_unknown(self._reading, "an entry", kind)

    def _call(self, name: str, arguments: dict[str, Any] | None) -> None:
        call_id = f"call_{len(self.session.turns)}_{len(self._results) + 1}"
        self._reply.requests.append(Request(name, call_id, arguments))
        self._results.append(Result(None, call_id, name))

    def close_calls(self, request: str) -> None:
        _, *pieces = _NEXT_RESULT.split(_ADDED.split(request, maxsplit=1)[0])
        headed = [match for piece in pieces if (match := _RESULT.match(piece))]
        for position, heading in enumerate(headed if self.session.turns else ()):
            if position == len(self._results):
                self._call(heading[1], None)
            result = self._results[position]
            result.text = heading.string[heading.end() :].strip()
            result.failed = result.text.startswith(_FAILED) or result.failed
        for result in self._results:
            if result.text is not None:
                self.session.result(result)
        self._results = []


def _joined(*texts: str | None) -> str | None:
    return "\n".join(filter(None, texts)) or None
