"""One call of a tool."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tracekit.core.jsontext import parsed
from tracekit.record.decorate import F, decorate, name_of
from tracekit.record.progress import CallRecord
from tracekit.record.scope import Scope, error_text, is_failure
from tracekit.record.values import data_text, summary_of
from tracekit.spans import attrs
from tracekit.spans.tool_results import state_of

if TYPE_CHECKING:
    from tracekit.record.loop import Run

_NOT_SET = object()
_RECORDED_AS = "_tracekit_tool"


class ToolCall(Scope):
    """An `execute_tool` span, or a decorator that makes one for each call.

    Make one with `run.tool` or `tracekit.tool`, and set `result` before the block ends.
    """

    _operation = "execute_tool"

    def __init__(self, run: Run | None, name: str | None, arguments: Any, call_id: str | None) -> None:
        self._given_name = name
        self.name = data_text(name or "unknown")
        super().__init__(self.name, run)
        self.call_id = None if call_id is None else data_text(call_id)
        self._arguments = arguments
        self._result: Any = _NOT_SET
        self._failure: str | None = None

    @property
    def result(self) -> Any:
        """What the tool returned. A result that reports an error makes the call a failed one."""
        return None if self._result is _NOT_SET else self._result

    @result.setter
    def result(self, value: Any) -> None:
        self._result = value

    def fail(self, message: object = "failed") -> None:
        """Mark the call as failed without raising. `message` stands in for a result that is not set."""
        self._failure = error_text(message) if isinstance(message, BaseException) else data_text(message)

    def __call__(self, function: F) -> F:
        name, summary = self._given_name or name_of(function), summary_of(function)
        read_arguments = argument_reader(function)

        def scope_for(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
            arguments = read_arguments(args, kwargs) if self._arguments is None else self._arguments
            call = ToolCall(self.run, name, arguments, self.call_id)
            if summary:
                call._content[attrs.TOOL_DESCRIPTION] = summary
            return call

        def keep(call: ToolCall, result: Any) -> None:
            call.result = result

        decorated = decorate(function, scope_for, keep)
        setattr(decorated, _RECORDED_AS, name)
        return decorated

    def _begin(self) -> None:
        self._attributes[attrs.TOOL_NAME] = self.name
        arguments = None
        if self._arguments is not None:
            arguments = self._content[attrs.CALL_ARGUMENTS] = data_text(self._arguments)
        if self.run:
            self._attributes |= self.run._identity
            self.run._meter.spend(tool_calls=1)
            self.call_id = self.run._progress.answer(self.name, parsed(arguments), self.call_id)
        self._attributes[attrs.CALL_ID] = self.call_id

    def _finish(self, error: BaseException | None) -> None:
        result = self._failure if self._result is _NOT_SET else data_text(self._result)
        if result is not None:
            self._content[attrs.CALL_RESULT] = result
        failed = is_failure(error) or self._failure is not None
        if not failed and result is not None:
            # The span may reach a store without its content.
            state = state_of(result, self.name, self._content.get(attrs.CALL_ARGUMENTS))
            failed, self._attributes[attrs.TOOL_EMPTY] = state == "failed", state == "empty"
        self._attributes[attrs.TOOL_FAILED] = failed
        if error is not None and is_failure(error):
            result = error_text(error)
        elif self._failure is not None:
            # The message is the tool's answer, so it is content.
            shown = self._destination.content_on_spans
            self._fail("tool_error", self._failure if shown else "the tool reported a failure")
        if self.run:
            arguments = self._content.get(attrs.CALL_ARGUMENTS)
            self.run._progress.called(CallRecord.of(self.name, arguments, result, failed))
            self.run._meter.called(self.name, parsed(arguments), failed)


def recorded_name(function: object) -> str | None:
    """The tool's name, if `tracekit.tool` decorates the function."""
    return getattr(function, _RECORDED_AS, None)


def argument_reader(function: Callable[..., Any]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
    """Names a call's arguments the way a model would have sent them: without `self`, and flat."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        signature = inspect.signature(lambda *args, **kwargs: None)

    def read(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError:  # The call itself is about to raise this.
            return ({"args": args} if args else {}) | kwargs
        arguments: dict[str, Any] = {}
        for position, (name, value) in enumerate(given.items()):
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                arguments |= value
            elif position or name not in ("self", "cls"):
                arguments[name] = value
        return arguments

    return read
