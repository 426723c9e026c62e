"""One record of a chat log: its messages, the fields beside them, and the spans that they make."""

from __future__ import annotations

from typing import Any

from tracekit.core.jsontext import as_dict, dumps, first, parsed
from tracekit.read import expected_fields
from tracekit.read.base import BadRecord, Reading, has
from tracekit.read.chat import entries, requests, turns
from tracekit.read.chat.run_fields import RunFields
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.tables import root_span
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, verdicts
from tracekit.spans.messages import Message, bodies, looks_like_message, read_response
from tracekit.spans.span import Span

_LIST_KEYS = ("messages", "traj", "conversation", "conversations", "chat_history", "transcript", "history")
_REPLY_KEYS = ("response", "completion", "output")


def list_key(record: dict[str, Any]) -> str | None:
    """The key of a record's messages."""
    if key := next((key for key in _LIST_KEYS if record.get(key) not in (None, "")), None):
        return key
    if isinstance(record.get("contents"), list):  # A request to Gemini
        return "contents"
    return "input" if "model" in record and isinstance(record.get("input"), list) else None


def message_list(value: Any) -> list[Any] | None:
    key = list_key(value) if isinstance(value, dict) else None
    found = parsed(value[key]) if key else value
    if not isinstance(found, list):
        return None
    if key == "contents":
        return [{"role": "user"} | m if isinstance(m, dict) and "parts" in m else m for m in found]
    return found


def opens_a_conversation(raw: Any) -> bool:
    if has(raw, "message", "contextItems"):  # Continue
        raw = raw["message"]
    if looks_like_message(raw):
        return entries.is_understood(raw)
    return isinstance(raw, dict) and raw.get("type") in ("human", "system", "ai")


class Conversation:
    def __init__(self, value: Any, reading: Reading) -> None:
        messages = message_list(value)
        if messages is None:
            raise BadRecord('expected a list of messages, or an object with one under "messages"')
        self._reading, self.line = reading, reading.line
        self._record: dict[str, Any] = value if isinstance(value, dict) else {}
        self.messages = messages
        self.entries = entries.read(messages, reading)
        elsewhere = {list_key(self._record) or "", *requests.KEYS}
        if reply := self._reply():
            self.messages = [*messages, reply[1]]
            self.entries += entries.read([reply[1]], reading)
            elsewhere.add(reply[0])
        elif self.entries:
            elsewhere.update(
                key for key in _REPLY_KEYS if self._record.get(key) == self.entries[-1].message.text
            )
        self.fields = RunFields(self._record, elsewhere)

    def see_dates(self, spelling: FileSpelling) -> bool:
        """Show the dates to `spelling`. True if it cannot tell their day from their month yet."""
        written = [value for _, value in self.fields.cells("time", "end_time")]
        written += [entry.time for entry in self.entries if entry.time_key]
        return sum(map(spelling.see_date, written)) > 0

    def spans(self, trace_id: str, spelling: FileSpelling) -> list[Span]:
        reading, fields = self._reading, self.fields.all
        values, found = self.fields.read(reading, spelling)
        transcript = Transcript(trace_id, reading.name, values.get("agent"))
        transcript.root.start_ns, transcript.root.end_ns = root_span.interval(values)
        is_request = not fields.keys().isdisjoint(requests.KEYS)
        if is_request and (system := requests.system_prompt(fields)):
            transcript.add(Message("system", system))
        turns.feed(transcript, self.entries, values.get("model"), reading, spelling)
        tools = requests.tools(fields | as_dict(fields.get("kwargs"))) if is_request else []
        known_tools = transcript.requested_tools | {tool["name"] for tool in tools}
        last_reply = next((e.fields for e in reversed(self.entries) if e.message.role == "assistant"), {})
        if self.messages and bodies.awaits_approval(self.messages[-1]):
            found[attrs.EXIT_REASON] = found[attrs.EXIT_REASON] or "needs_input"
        found |= {
            attrs.TOOL_DEFINITIONS: dumps(tools) if tools else None,
            attrs.EXPECTED: expected_fields.of_record(fields, known_tools, reading),
            attrs.DURATION_MS: None if transcript.root.start_ns else values.get("duration"),
            **verdicts.as_attributes(verdicts.of_fields(last_reply) | verdicts.of_fields(fields)),
        }
        return transcript.spans(found, values.get("error"))

    def _reply(self) -> tuple[str, dict[str, Any]] | None:
        """A reply that is kept beside the messages that asked for it, with its key."""
        record = self._record
        if isinstance(response := record.get("response"), dict) and read_response(response):
            is_readable = response.keys() & {"role", "choices", "candidates", "output", "message"}
            return "response", response if is_readable else response | {"role": "assistant"}
        if not self.entries or self.entries[-1].message.role == "assistant":
            return None
        if "choices" in record and bodies.is_response(record):
            return "choices", {"choices": record["choices"]}
        key = next((key for key in _REPLY_KEYS if first(record, key)), "")
        if isinstance(reply := record.get(key), str):
            return key, {"role": "assistant", "content": reply}
        return (key, reply) if isinstance(reply, dict) and looks_like_message(reply) else None
