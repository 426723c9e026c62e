"""Remove a span's content, first saving facts found only there, such as which tool calls failed.

Text survives only under the names listed here. Everything else becomes a keyed mark, so that equal
values stay equal and loops can still be seen.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from tracekit.core.jsontext import MAX_DEPTH, as_count, as_dict, canonical, dumps, parsed
from tracekit.privacy import plain_names
from tracekit.privacy.redaction import Redactor
from tracekit.spans import attrs, content, exits, result_states, usage_details, verdicts
from tracekit.spans.expected import read_calls
from tracekit.spans.messages import Message, Request, Result, read_messages, read_tools
from tracekit.spans.span import Event, Span

DROPPED = "[dropped:"

_KEPT = re.compile(
    r"tracekit\.(?!content\.).*"
    r"|gen_ai\.(?:operation\.name|system|provider\.name|conversation\.id|(?:agent|workflow)\.(?:name|id|version)"
    r"|request\.model|response\.(?:model|id|finish_reasons)|tool\.(?:name|type|status|call\.id)|usage\..*"
    r"|transfer\.(?:\w+\.)?(?:name|id|type|mode))"
    r"|llm\.(?:\w+\.(?:model|usage)|model_name|provider|system|finish_reason|request\.type|token_count\..*|cost\..*|usage\..*)"
    r"|ai\.(?:operationId|model\.\w+|response\.(?:model|finishReason)|toolCall\.(?:name|id)|telemetry\.functionId|usage\..*)"
    r"|traceloop\.(?:span\.kind|entity\.name|association\.properties\.(?:lc_\w+|langgraph_node|session_id|thread_id))"
    r"|openinference\.span\.kind|tool\.(?:name|id)|tool_call\.id|agent[._]name|graph\.node\.(?:id|parent_id)"
    r"|(?:langfuse\.)?session\.id|error\.type|exception\.type|finish_reason|role|id"
    r"|deployment\.environment(?:\.name)?|service\.(?:name|version)|smolagents\.max_steps"
    r"|mcp\.method\.name|litellm\.call_type"
    rf"|gen_ai\.evaluation\.name|{verdicts.OPENINFERENCE}name"
)
# Of those, the ones that should hold a keyword or a number, and in which prose is content.
_KEYWORD = re.compile(r"(?!tracekit\.)(?:.*(?i:finish_?reasons?)|.*\.(?:usage|token_count|cost)\..*|role|id)")
_EVALUATION_RESULT = re.compile(
    rf"(?:gen_ai\.evaluation\.score\.|{verdicts.OPENINFERENCE})(?:label|score|value)"
)
_FLATTENED = re.compile(
    r"(?:llm\.(?:(?:in|out)put_messages|tools|request\.functions)|gen_ai\.(?:prompt|completion))\.\d"
)
_MESSAGE_LISTS = {
    attrs.INPUT_MESSAGES: "user",
    attrs.OUTPUT_MESSAGES: "assistant",
    attrs.CLOSING_MESSAGES: "user",
    attrs.KEPT_INPUT: "user",
    attrs.KEPT_OUTPUT: "assistant",
}
# On anyone else's span, names as plain as these may hold user data.
_CLAUDE_CODE_KEYS = ("model", "tool_name", "tool_use_id", "decision", "success")
_EXPECTED_CALLS = (attrs.EXPECTED, attrs.LABEL_PREFIX + attrs.EXPECTED)
_METADATA = re.compile(
    r"lc_(?:agent_name|tool_call_id)|langgraph_node|ls_(?:integration|provider|model_name)"
)
_MARK = re.compile(r"\[dropped:[0-9a-f]{12}\]")
_SAMPLING_THRESHOLD = re.compile(r"(?<![^=;])th:[0-9a-f]{1,14}(?![^;,\s])")


class Dropper:
    def __init__(self, mark: Callable[[str], str], redactor: Redactor) -> None:
        self._mark, self._redactor = mark, redactor
        self._key = functools.lru_cache(maxsize=4096)(self._attribute_name)

    def span(self, span: Span) -> Span:
        is_tool = content.is_tool(span)
        values = self._values(span.attributes)
        if span.scope != attrs.RECORDER_SCOPE:  # Readers make tags of fields that they know nothing about.
            values |= self._tags(span.attributes)
        threshold = _SAMPLING_THRESHOLD.search(span.trace_state)
        if span.attributes:
            values |= self._tool_facts(span) if is_tool else self._message_facts(span)
            values |= self._framework_facts(span) | usage_details.kept_attributes(span)
            values[attrs.CONTENT_DROPPED] = True
        return msgspec.structs.replace(
            span,
            name=self._redactor.text(span.name),
            status_message=self._error(span.status_message),
            attributes=values,
            resource={self._key(key): self._of_resource(key, value) for key, value in span.resource.items()},
            scope=self._name(span.scope) or "",
            trace_state=f"ot={threshold[0]}" if threshold else "",
            links=[link | {"attributes": self._values(link.get("attributes", {}))} for link in span.links],
            events=[self._event(event, is_tool) for event in span.events],
        )

    def _tags(self, values: dict[str, Any]) -> dict[str, Any]:
        return {
            self._key(key): self._label(key, value)
            for key, value in values.items()
            if key.startswith(attrs.TAG_PREFIX) and value is not None
        }

    def _of_resource(self, key: str, value: Any) -> Any:
        if _KEPT.fullmatch(key) and not key.startswith(attrs.TAG_PREFIX):
            return self._redactor.value(value, key)
        return self._label(key, value)

    def _label(self, key: str, value: Any) -> Any:
        """A value that runs are filtered and grouped by. It stays if it is one plain word or a number."""
        if value is None or isinstance(value, bool):
            return value
        text = value if isinstance(value, str) else canonical(value)
        is_plain = plain_names.is_label(key, text) and self._redactor.value(value, key) == value
        return value if is_plain else self._text(text)

    def _name(self, name: str | None) -> str | None:
        """The name or id of an agent, a tool or a call, redacted as it is in an attribute of its own."""
        return name and self._redactor.value(name)

    def _keyword(self, value: Any) -> Any:
        if isinstance(value, list):
            return [item if isinstance(item, list) else self._keyword(item) for item in value]
        is_prose = isinstance(value, str) and " " in value.strip() and isinstance(parsed(value), str)
        return self._text(value) if is_prose and not exits.exit_reason_named(value) else value

    def _plain(self, name: str, is_plain: Callable[[str], bool]) -> str:
        """A name that may be prose or data."""
        return name if is_plain(name) and self._name(name) == name else self._text(name) or ""

    def _attribute_name(self, key: str) -> str:
        is_name = key.startswith("tracekit.") or plain_names.is_attribute_name(key)
        return self._redactor.text(key) if is_name else self._text(key) or ""

    def _tool_names(self, catalogue: Any) -> list[str | None]:
        return [self._name(tool["name"]) for tool in read_tools(catalogue)]

    def _framework_facts(self, span: Span) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if "claude_code" in span.scope:
            facts = {key: span.attributes[key] for key in _CLAUDE_CODE_KEYS if key in span.attributes}
        if content.says_it_waits(span):
            facts[attrs.KEPT_WAIT] = True
        if agent := content.llamaindex_agent(span):
            facts[attrs.KEPT_AGENT] = agent
        return {key: self._redactor.value(value, key) for key, value in facts.items()}

    def _tool_facts(self, span: Span) -> dict[str, Any]:
        facts: dict[str, Any] = {}
        if (arguments := content.tool_arguments(span)) is not None:
            facts[attrs.CALL_ARGUMENTS] = (
                dumps(self._arguments(arguments))
                if isinstance(arguments, dict | list)
                else self._text(str(arguments))
            )
        if result := content.tool_result(span):
            facts[attrs.CALL_RESULT] = self._text(result.text)
            if attrs.TOOL_FAILED not in span.attributes:
                facts[attrs.TOOL_FAILED] = result_states.of_tool_span(span, result) == "failed"
        return {key: value for key, value in facts.items() if value is not None}

    def _message_facts(self, span: Span) -> dict[str, Any]:
        """Facts to save from other conventions' message attributes. Events are handled separately."""
        bare, facts = msgspec.structs.replace(span, events=[]), {}
        if tools := self._tool_names(content.tool_catalogue(span)):
            facts[attrs.KEPT_TOOLS] = dumps(tools)
        if content.is_chain_step(span):
            return facts
        if attrs.INPUT_MESSAGES not in span.attributes and (given := content.input_messages(bare)):
            facts[attrs.KEPT_INPUT] = self._messages(given)
        if attrs.OUTPUT_MESSAGES not in span.attributes and (reply := content.output_message(bare)):
            facts[attrs.KEPT_OUTPUT] = self._messages([reply])
        elif content.LITELLM_CALL in span.attributes and (reply := content.output_message(bare)):
            facts[attrs.OUTPUT_MESSAGES] = self._messages([reply])
        return facts

    def _values(self, values: dict[str, Any]) -> dict[str, Any]:
        kept = {
            self._key(key): self._value(key, value)
            for key, value in values.items()
            if not _FLATTENED.match(key)
        }
        return {key: value for key, value in kept.items() if value is not None}

    def _value(self, key: str, value: Any) -> Any:
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int):
            is_harmless = _KEPT.fullmatch(key) or self._redactor.value(value, key) == value
            return value if is_harmless else self._text(str(value))
        if key == "event.name":
            return self._plain(str(value), plain_names.is_event_name)
        if key in _MESSAGE_LISTS:
            return self._messages(read_messages(value, _MESSAGE_LISTS[key]))
        if key in _EXPECTED_CALLS:
            return self._expected(value)
        if key in (attrs.ERROR_TYPE, "exception.type") and " " in str(value):
            return self._error(str(value))
        if _KEPT.fullmatch(key):
            return self._redactor.value(self._keyword(value) if _is_keyword(key) else value, key)
        if _EVALUATION_RESULT.fullmatch(key) and verdicts.is_verdict_word(value):
            return value
        if key in (attrs.TOOL_DEFINITIONS, "gen_ai.agent.tools", "smolagents.tools_names"):
            return dumps(self._tool_names(value))
        if key in (attrs.TOOL_DESCRIPTION, "tool.description", attrs.CALL_ARGUMENTS, attrs.CALL_RESULT):
            return None
        if key == "metadata":
            known = {name: item for name, item in as_dict(value).items() if _METADATA.fullmatch(name)}
            return dumps(self._redactor.value(known))
        if key == "exception.message":
            return self._error(str(value))
        if (
            key == "input.value"
            and '"max_steps"' in str(value)
            and (cap := as_count(as_dict(value).get("max_steps")))
        ):
            return dumps({"max_steps": cap})
        text = value if isinstance(value, str) else canonical(value)
        return (exits.cap_notice(text[-4000:]) if "output" in key else None) or self._text(text)

    def _event(self, event: Event, is_tool: bool) -> Event:
        messages = [] if is_tool else content.event_messages(event)
        values = self._values(event.attributes)
        if messages:
            values = {key: value for key, value in values.items() if not str(value).startswith(DROPPED)}
            values["content"] = dumps(self._message(messages[0]).to_genai())
        name = self._plain(event.name, plain_names.is_event_name)
        return msgspec.structs.replace(event, name=name, attributes=values)

    def _messages(self, messages: list[Message]) -> str:
        return dumps([self._message(message).to_genai() for message in messages])

    def _message(self, message: Message) -> Message:
        notice = (
            exits.cap_notice(message.text)
            if message.role == "assistant" and len(message.text or "") < 200
            else None
        )
        return Message(
            message.role,
            notice or self._text(message.text),
            [
                Request(self._name(r.name) or "", self._name(r.id), self._arguments(r.arguments))
                for r in message.requests
            ],
            [
                Result(self._text(r.text), self._name(r.id), self._name(r.name), r.failed)
                for r in message.results
            ],
            self._name(message.name) if message.role in ("assistant", "tool") else self._text(message.name),
            self._name(self._keyword(message.finish_reason)),
        )

    def _expected(self, value: Any) -> str | None:
        """Expected calls, with their arguments hashed like those of real calls, so that the two still compare."""
        try:
            calls = read_calls(value)
        except ValueError:
            return None
        for call in calls:
            call["tool"] = self._name(call["tool"])
            if "arguments" in call:
                call["arguments"] = self._arguments(call["arguments"])
        return canonical(calls)

    def _arguments(self, value: Any, depth: int = 0) -> Any:
        """Replace each argument's value with a keyed hash. Plain names stay; those inside a value do not."""
        if isinstance(value, dict) and depth < 2:
            return {
                (
                    self._text(key) if depth else self._plain(key, plain_names.is_argument_name)
                ): self._arguments(item, depth + 1)
                for key, item in value.items()
            }
        if value is None or isinstance(value, bool):
            return value
        return self._text(value if isinstance(value, str) else canonical(_whole_numbers(value)))

    def _error(self, text: str) -> str:
        if not text or _MARK.search(text[-30:]):
            return text
        return " ".join(
            [*exits.exit_words(text), self._text(text.split("Traceback (most")[0].strip()) or ""]
        ).strip()

    def _text(self, text: str | None) -> str | None:
        if not text or _MARK.fullmatch(text) or text in content.HIDDEN:
            return text
        return f"{DROPPED}{self._mark(text)}]"


@functools.lru_cache(maxsize=4096)
def _is_keyword(key: str) -> bool:
    return bool(_KEYWORD.fullmatch(key))


def _whole_numbers(value: Any, depth: int = 0) -> Any:
    """250.0 as 250: the two are equal, so they must get the same hash."""
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {key: _whole_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_whole_numbers(item, depth + 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
