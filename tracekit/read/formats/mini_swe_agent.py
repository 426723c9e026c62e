"""mini-swe-agent's trajectories, with commands as tool calls or as fenced blocks in the text."""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_id, as_list, as_text, first
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.formats.messages import outcome
from tracekit.read.formats.swe_agent import instance_named
from tracekit.read.sessions import note_unknown
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import (
    Message,
    Request,
    Result,
    as_one,
    content_text,
    read_message,
    read_response,
)
from tracekit.spans.span import Span

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)[ \t\r]*\n(.*?)\n```", re.DOTALL)
_SUBMITS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")


def _detects(value: Any) -> bool:
    if isinstance(value, list):
        return any((content_text(each.get("content")) or "").startswith("<returncode>") for each in value[:8])
    if has(value, "trajectory_format"):
        return str(value["trajectory_format"]).startswith("mini-swe-agent")
    return has(value, "messages", "info") and has(value["info"], "exit_status", "model_stats")


class _Feed:
    def __init__(self, transcript: Transcript, model: str | None, reading: Reading) -> None:
        self.transcript, self.model, self._reading = transcript, model, reading
        self.waiting: list[Request] = []
        self._after_reply = False

    def take(self, raw: dict[str, Any]) -> None:
        extra = as_dict(raw.get("extra"))
        time_ns = to_ns(first(extra, "timestamp") or raw.get("timestamp"))
        message = as_one(read_response(raw)) if raw.get("object") == "response" else read_message(raw, "")
        if message is None or not message.role:
            if not (kind := first(raw, "role", "type")):
                raise BadRecord("it has no role")
            note_unknown(self._reading, "a message", kind)
            return
        after_reply, self._after_reply = self._after_reply, message.role == "assistant"
        if message.role == "assistant":
            message.requests = message.requests or _commands(message.text or "", extra)
            self._turn(message, as_dict(extra.get("response")) or raw, extra, time_ns)
        elif message.results or (self.waiting and "interrupt_type" not in extra):
            result = message.results[0] if message.results else Result(message.text, self.waiting[0].id)
            result.failed = extra["returncode"] != 0 if "returncode" in extra else None
            self.waiting = [request for request in self.waiting if request.id != result.id]
            self.transcript.result(result, time_ns)
        else:
            kind = str(extra.get("interrupt_type"))
            if kind == "FormatError" and not after_reply:  # The reply that did not parse was not saved.
                self._turn(None, as_dict(extra.get("response")), extra, time_ns)
            is_typed = kind.startswith("User") or (message.text or "").startswith("The user added a new task")
            if self.transcript.turns and not is_typed:
                message.role = "system"
            self.transcript.add(message, time_ns)

    def _turn(
        self, reply: Message | None, response: dict[str, Any], extra: dict[str, Any], time_ns: int | None
    ) -> None:
        if reply and (choices := as_list(response.get("choices"))):
            reply.finish_reason = as_text(as_dict(choices[0]).get("finish_reason"))
        self.transcript.turn(
            reply,
            usage=usage.from_response(response.get("usage")),
            model=as_text(response.get("model")) or self.model,
            cost_usd=as_float(extra.get("cost")) or None,
            end_ns=time_ns or to_ns(response.get("created")),
        )
        self.waiting = list(reply.requests) if reply else []


def _commands(text: str, extra: dict[str, Any]) -> list[Request]:
    if "actions" in extra:
        commands = [action["command"] for action in as_list(extra["actions"])]
    else:
        commands = [block.strip() for block in _COMMAND.findall(text)]
        commands = commands if len(commands) == 1 else []  # With more than one, the agent runs none.
    return [Request("bash", arguments={"command": command}) for command in commands]


def _read(record: Record, reading: Reading) -> list[Span]:
    document = record.value if isinstance(record.value, dict) else {"messages": record.value}
    messages, info = as_list(document["messages"]), as_dict(document.get("info"))
    config, stats = as_dict(info.get("config")), as_dict(info.get("model_stats"))
    model = as_text(as_dict(config.get("model")).get("model_name"))
    transcript = Transcript(
        reading.trace_id(None, _opening(messages) or document), reading.name, "mini-swe-agent"
    )
    feed = _Feed(transcript, model, reading)
    for number, raw in enumerate(messages, 1):
        with reading.attempt(f"message {number}"):
            if raw.get("role") == "exit":
                info = as_dict(raw.get("extra")) | {key: value for key, value in info.items() if value}
            elif (
                number < len(messages)
                or info.get("exit_status") in (None, "", "Submitted")
                or not feed.waiting
            ):
                feed.take(raw)
    calls = as_count(stats.get("api_calls")) or transcript.turns
    cap = as_count(as_dict(config.get("agent")).get("step_limit")) or None
    reason, error = _exit(info, bool(cap and calls >= cap))
    if error and calls > transcript.turns:
        transcript.turn(None, model=model, error=error)
    if reason == "completed" and feed.waiting:
        transcript.result(Result(as_text(info.get("submission")), feed.waiting[0].id, failed=False))
    last = as_text(messages[-2:]) or ""
    submits = reason is None and transcript.turns and any(f"echo {word}" in last for word in _SUBMITS)
    return transcript.spans(
        {
            attrs.RECORDS_TOOLS: True,
            attrs.REQUEST_MODEL: model,
            attrs.REVISION: len(messages) + bool(reason),
            attrs.EXIT_REASON: "completed" if submits else reason,
            attrs.EXIT_INFERRED: True if submits else None,
            attrs.MAX_TURNS: cap,
            attrs.CAP_SCOPE: "run" if cap else None,
            attrs.TASK_ID: as_id(document.get("instance_id")) or instance_named(reading),
            attrs.COST: as_float(stats.get("instance_cost")) or None,
            "gen_ai.agent.version": as_text(info.get("mini_version")),
            **outcome(info | document),
        },
        error,
    )


def _opening(messages: list[Any]) -> list[Any] | None:
    """The prompts and the first reply's id or time, which stay the same while the file is rewritten."""
    for raw in messages:
        extra = as_dict(as_dict(raw).get("extra"))
        mark = [as_dict(extra.get("response")).get("id"), extra.get("timestamp")]
        if any(mark):
            return [mark, [content_text(as_dict(each).get("content")) for each in messages[:3]]]
    return None


def _exit(info: dict[str, Any], used_up_steps: bool) -> tuple[str | None, str | None]:
    """The exit reason, and the error if the status is the name of an exception."""
    status = as_text(info.get("exit_status"))
    if not status:
        return None, None
    if status == "LimitsExceeded":
        return "max_turns" if used_up_steps else "budget", None
    known = {"TimeExceeded": "timeout", "UserInterruption": "cancelled"}.get(status)
    if status == "Submitted" or known:
        return known or "completed", None
    error = f"{status}: {info['exception_str']}" if info.get("exception_str") else status
    return exits.exit_reason_of_error(error), error


FORMAT = Format("mini-swe-agent", "mini-swe-agent trajectories", _detects, _read)
