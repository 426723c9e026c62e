"""One request to a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from opentelemetry.trace import SpanKind

from tracekit.core.jsontext import as_count, as_float, as_text, dumps, first
from tracekit.record.problems import logged, warn_once
from tracekit.record.scope import Scope
from tracekit.record.tool import ToolCall
from tracekit.record.values import as_data, messages_json, tools_json
from tracekit.spans import attrs
from tracekit.spans.messages import Message, as_one, bodies, read_messages, read_response
from tracekit.spans.messages.model import drop_resumed, unanswered
from tracekit.spans.usage import Usage, from_body

if TYPE_CHECKING:
    from tracekit.record.loop import Run


class Turn(Scope):
    """A `chat` span. Make one with `run.turn` or `tracekit.turn`."""

    _operation = "chat"
    _kind = SpanKind.CLIENT

    def __init__(
        self, run: Run | None, model: str | None, provider: str | None, messages: Any, tools: Any
    ) -> None:
        super().__init__(model, run)
        self._attributes |= {attrs.REQUEST_MODEL: as_data(model), attrs.PROVIDER: as_data(provider)}
        self._messages = messages
        self._tools = tools
        self._reply: Message | None = None
        self._within_tool = False
        self._charged = 0

    def record(self, response: Any, *, finish_reason: str | None = None) -> None:
        """Note the model's reply, the tools it asked for and its usage. Never raises.

        Args:
            response: An OpenAI (Chat or Responses), Anthropic, Gemini, Bedrock or Ollama response, as a dict
                or the SDK's object; one assistant message; or the reply as plain text.
            finish_reason: Why the model stopped, for a reply that does not say, such as a joined stream.
        """
        with logged("read a model's response"):
            data = as_data(response)
            if isinstance(response, str):
                reply: Message | None = Message("assistant", data)
            elif isinstance(data, dict):
                reply = self._read_body(data)
            else:
                reply = as_one(read_messages(data, "assistant")) if isinstance(data, list) else None
            if reply is None:
                warn_once(
                    f"tracekit found no reply in the {type(response).__name__} given to turn.record()."
                    " Pass the whole response, or for a stream the joined text."
                )
                return
            reply.finish_reason = as_text(finish_reason) or reply.finish_reason
            self._reply = reply
            if self.run and not self._within_tool:
                drop_resumed(reply, self.run._progress.awaiting_approval)
                is_paused = isinstance(data, dict) and bodies.awaits_approval(data)
                self.run._progress.replied(reply, is_paused=is_paused)

    def usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        *,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Give usage by hand, as for a stream. `input_tokens` includes cache reads and writes."""
        counts = input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens
        given, written, read, stored, reasoning = map(as_count, counts)
        self._use(Usage(given, written, read, stored, reasoning))
        if cost_usd is not None:
            self._attributes[attrs.COST] = as_float(cost_usd)

    def _use(self, counts: Usage) -> None:
        """Usage that is given again replaces the earlier figures, in the budget as on the span."""
        self._attributes |= counts.attributes()
        tokens = self._attributes.get(attrs.INPUT_TOKENS, 0) + self._attributes.get(attrs.OUTPUT_TOKENS, 0)
        if self.run:
            self.run._meter.spend(tokens=tokens - self._charged)
            self._charged = tokens

    def _read_body(self, body: dict[str, Any]) -> Message | None:
        if counts := from_body(body):
            self._use(counts)
        self._attributes[attrs.RESPONSE_MODEL] = bodies.model_of(body)
        self._attributes[attrs.RESPONSE_ID] = as_text(first(body, "id", "responseId", "response_id"))
        reply = as_one(read_response(body))
        if error := bodies.error_in(body):
            self._fail("ResponseError", error)
            return reply or Message("assistant", finish_reason="error")
        if body.get("status") == "completed":  # OpenAI Responses
            reply = reply or Message("assistant")
            reply.finish_reason = reply.finish_reason or ("tool_calls" if unanswered(reply) else "stop")
        return reply

    def _begin(self) -> None:
        if self.run:
            # A tool that asks a model for help does not change what the loop is waiting for.
            self._within_tool = isinstance(self._outer, ToolCall) and self._outer.run is self.run
            self.run._progress.turn_started(within_tool=self._within_tool)
            self._attributes |= self.run._identity
        if self._messages is not None:
            self._content[attrs.INPUT_MESSAGES] = messages_json(self._messages, "user")
        elif self.run and self.run._progress.own_turns == 1 and attrs.INPUT_MESSAGES in self.run._content:
            # The user's step comes from the messages of a turn.
            self._content[attrs.INPUT_MESSAGES] = self.run._content[attrs.INPUT_MESSAGES]
        if self._tools is not None:
            self._content[attrs.TOOL_DEFINITIONS] = tools_json(self._tools)
            if self.run:
                self.run._catalogue = self._content[attrs.TOOL_DEFINITIONS]

    def _finish(self, error: BaseException | None) -> None:
        if reply := self._reply:
            self._attributes[attrs.TOOL_REQUESTS] = dumps(
                [{"id": r.id, "name": r.name} for r in reply.requests]
            )
            self._attributes[attrs.FINISH_REASONS] = [reply.finish_reason] if reply.finish_reason else None
            self._content[attrs.OUTPUT_MESSAGES] = dumps([reply.to_genai()])
