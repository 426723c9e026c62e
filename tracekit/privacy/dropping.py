"""Remove a span's content, first saving facts found only there, such as which tool calls failed.

Text survives only under the names listed here. Everything else becomes a keyed mark, so that equal
values stay equal and loops can still be seen.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from tracekit.core.jsontext import MAX_DEPTH, as_count, as_dict, canonical, dumps
from tracekit.privacy.redaction import Redactor
from tracekit.spans import attrs, content, exits, result_states, usage_details, verdicts
from tracekit.spans.expected import read_calls
from tracekit.spans.messages import Message, Request, Result, read_messages, read_tools
from tracekit.spans.span import Event, Span

DROPPED = "[dropped:"

_KEPT = re.compile(
    r"tracekit\.(?!content\.).*"
    r"|gen_ai\.(?:operation\.name|system|provider\.name|conversation\.id|(?:agent|workflow)\.(?:name|id|version)"
    r"|request\.model|response\.(?:model|id|finish_reasons)|tool\.(?:name|type|status|call\.id)|transfer\..*|usage\..*)"
    r"|llm\.(?:\w+\.(?:model|usage)|model_name|provider|system|finish_reason|request\.type|token_count\..*|cost\..*|usage\..*)"
    r"|ai\.(?:operationId|model\.\w+|response\.(?:model|finishReason)|toolCall\.(?:name|id)|telemetry\.functionId|usage\..*)"
    r"|traceloop\.(?:span\.kind|entity\.name|association\.properties\.(?:lc_\w+|langgraph_node|session_id|thread_id))"
    r"|openinference\.span\.kind|tool\.(?:name|id)|tool_call\.id|agent[._]name|graph\.node\.(?:id|parent_id)"
    r"|(?:langfuse\.)?session\.id|error\.type|exception\.type|event\.name|finish_reason|role|id"
    r"|deployment\.environment(?:\.name)?|service\.(?:name|version)|smolagents\.max_steps"
    r"|mcp\.method\.name|litellm\.call_type"
    rf"|gen_ai\.evaluation\.name|{verdicts.OPENINFERENCE}name"
)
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
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.-]{0,40}")


class Dropper:
    def __init__(self, mark: Callable[[str], str], redactor: Redactor) -> None:
        self._mark, self._redactor = mark, redactor

    def span(self, span: Span) -> Span:
        is_tool = content.is_tool(span)
        values = self._values(span.attributes)
        if span.attributes:
            values |= self._tool_facts(span) if is_tool else self._message_facts(span)
            values |= self._framework_facts(span) | usage_details.kept_attributes(span)
            values[attrs.CONTENT_DROPPED] = True
        return msgspec.structs.replace(
            span,
            name=self._redactor.text(span.name),
            status_message=self._error(span.status_message),
            attributes=values,
            resource=self._redactor.value(span.resource),
            links=[link | {"attributes": self._values(link.get("attributes", {}))} for link in span.links],
            events=[self._event(event, is_tool) for event in span.events],
        )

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
        if tools := read_tools(content.tool_catalogue(span)):
            facts[attrs.KEPT_TOOLS] = dumps([tool["name"] for tool in tools])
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
            self._redactor.text(key): self._value(key, value)
            for key, value in values.items()
            if not _FLATTENED.match(key)
        }
        return {key: value for key, value in kept.items() if value is not None}

    def _value(self, key: str, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float):
            return value
        if key in _MESSAGE_LISTS:
            return self._messages(read_messages(value, _MESSAGE_LISTS[key]))
        if key in _EXPECTED_CALLS:
            return self._expected(value)
        if _KEPT.fullmatch(key):
            return self._redactor.value(value, key)
        if _EVALUATION_RESULT.fullmatch(key) and verdicts.is_verdict_word(value):
            return value
        if key in (attrs.TOOL_DEFINITIONS, "gen_ai.agent.tools", "smolagents.tools_names"):
            return dumps([tool["name"] for tool in read_tools(value)])
        if key in (attrs.TOOL_DESCRIPTION, "tool.description", attrs.CALL_ARGUMENTS, attrs.CALL_RESULT):
            return None
        if key == "metadata":
            return dumps({name: item for name, item in as_dict(value).items() if _METADATA.fullmatch(name)})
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
        return msgspec.structs.replace(event, name=self._redactor.text(event.name[:200]), attributes=values)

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
            [Request(r.name, r.id, self._arguments(r.arguments)) for r in message.requests],
            [Result(self._text(r.text), r.id, r.name, r.failed) for r in message.results],
            message.name if message.role != "user" else self._text(message.name),
            message.finish_reason,
        )

    def _expected(self, value: Any) -> str | None:
        """Expected calls, with their arguments hashed like those of real calls, so that the two still compare."""
        try:
            calls = read_calls(value)
        except ValueError:
            return None
        return canonical(
            [c | {"arguments": self._arguments(c["arguments"])} if "arguments" in c else c for c in calls]
        )

    def _arguments(self, value: Any, depth: int = 0) -> Any:
        """Replace each argument's value with a keyed hash. Names stay, since they are not user data."""
        if isinstance(value, dict) and depth < 2:
            return {
                key if _IDENTIFIER.fullmatch(key) and not depth else self._text(key): self._arguments(
                    item, depth + 1
                )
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


def _whole_numbers(value: Any, depth: int = 0) -> Any:
    """250.0 as 250: the two are equal, so they must get the same hash."""
    if isinstance(value, dict) and depth < MAX_DEPTH:
        return {key: _whole_numbers(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list) and depth < MAX_DEPTH:
        return [_whole_numbers(item, depth + 1) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
