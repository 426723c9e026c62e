"""`Case`: an incident's messages, and stand-ins for tools that give its recorded results."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import copy
import functools
import inspect
import os
import re
import threading
import traceback
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tracekit.cases import data
from tracekit.cases.data import Result
from tracekit.core.formatting import clip, printable
from tracekit.core.jsontext import as_text, canonical, dumps
from tracekit.explain import arguments as comparing
from tracekit.privacy.finders.base import PLACEHOLDER
from tracekit.privacy.policy import masker
from tracekit.record.tool import ToolCall, argument_reader, recorded_name
from tracekit.record.values import as_data
from tracekit.testing import matching

__tracebackhide__ = True

ErrorType = Callable[[str], BaseException]
_MOST_LISTED = 5
# A recorded error that names one of these is raised as it, so that the agent's `except` clauses apply.
_BUILT_IN_ERRORS: dict[str, type[Exception]] = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type)
    and issubclass(kind, OSError | ValueError | TypeError | LookupError | RuntimeError | ArithmeticError)
    and not issubclass(kind, UnicodeError)  # These take more than a message.
}


class ToolFailed(Exception):
    """Raised by a replayed tool whose recorded call raised. The message is the recorded error."""


class NotRecorded(Exception):
    """Raised by a replayed tool for a call with no recorded result. The test fails even if the agent catches it."""


class Case:
    """An incident to replay, from the JSON file that `tracekit case` wrote.

    Args:
        file: The data file.

    Attributes:
        messages: What the user wrote, in order.
        expected: The calls that the agent must make, for `assert_expected_calls`. None if they are unknown.
        tool_names: The tools that have recorded results.

    Example:
        case = Case("tests/test_refund.json")
        case.run(lambda case: my_agent(case.messages[0], tools=[case.tool(issue_refund)]))
    """

    def __init__(self, file: str | os.PathLike[str]) -> None:
        self._file = Path(file)
        recorded = data.read(self._file)
        self._results, self._habits = recorded.results, recorded.habits
        told = dumps([recorded.messages, [(each.result, each.error) for each in recorded.results]])
        self._told_secrets = set(PLACEHOLDER.findall(told))
        self.messages: list[str] = recorded.messages
        self.tool_names: list[str] = list(dict.fromkeys(each.tool for each in recorded.results))
        self.expected: list[dict[str, Any]] | None = None
        if recorded.expected is not None:
            self.expected = [
                {"tool": call.tool, "arguments": self._without_own_secrets(call.arguments or {})}
                for call in recorded.expected
            ]
        self._lock = threading.Lock()
        self._used: set[int] = set()
        self._unrecorded: list[str] = []
        self._was_called = False

    def __repr__(self) -> str:
        return f"Case({self._file.name!r})"

    def run(self, agent: Callable[[Case], Any], *, must_replay: bool = True) -> None:
        """Run your agent on the case, and fail if it made a call that has no recorded result.

        Args:
            agent: A function, plain or async, that is given this case and runs the agent.
            must_replay: Fail if the agent used none of the case's tools, as it then never met the incident.

        Example:
            case.run(run_agent)
        """
        self._used, self._unrecorded, self._was_called = set(), [], False
        try:
            if inspect.iscoroutine(started := agent(self)):
                # With a factory, the thread's own event loop, which other tests may use, stays in place.
                with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                    runner.run(started)
        except NotImplementedError as error:
            if not _is_unfilled(error):
                raise
            raise AssertionError(
                f"Fill in {getattr(agent, '__name__', 'the function')}() in this test: send each of case.messages "
                "to your agent, and give it case.tool(your_tool) in place of each tool."
            ) from None
        except Exception:
            if not self._unrecorded:  # Otherwise that is the likely cause, and is reported below.
                raise
        if self._unrecorded:
            raise AssertionError(self._unrecorded_message()) from None
        if must_replay and not self._was_called and any(not each.from_run for each in self._results):
            raise AssertionError(
                "The agent called none of the case's tools, so it never met the incident's tool results. "
                "Give it case.tool(your_tool) in place of each tool. If it is right to call none, "
                "use case.run(..., must_replay=False)."
            )

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        error: ErrorType | None = None,
        otherwise: Callable[..., Any] | None = None,
    ) -> Any:
        """Give the recorded result of one call, or raise its recorded error.

        Equal calls get their results in the recorded order, and then the last one again.

        Args:
            tool: The tool's name.
            arguments: What it is called with.
            error: The exception to raise for a recorded error, given its message. By default the built-in
                exception that the error names, or else `ToolFailed`.
            otherwise: Answers a call that was not recorded, given its arguments as keywords. Without it,
                such a call raises `NotRecorded`.

        Example:
            result = case.call(request.name, request.arguments)
        """
        given = dict(arguments or {})
        found = self._take(tool, as_data(given), {}, may_lack=otherwise is not None)
        return _replayed(found, error) if found else otherwise and otherwise(**given)

    def tool(
        self,
        tool: str | Callable[..., Any],
        *,
        name: str | None = None,
        error: ErrorType | None = None,
        otherwise: Callable[..., Any] | None = None,
    ) -> Callable[..., Any]:
        """Make a function that stands in for a tool and answers as `call` does. The real tool never runs.

        Args:
            tool: The tool's function, whose name, signature and docstring are kept for the model to see.
                Or its name, for a function that takes any keywords.
            name: The tool's name in the recording, if that is not the function's.
            error: As in `call`, such as `pydantic_ai.ModelRetry`.
            otherwise: Answers a call that was not recorded, given the call's own arguments.

        Example:
            agent = Agent(model, tools=[case.tool(find_order), case.tool(issue_refund, error=ModelRetry)])
        """
        if not isinstance(tool, str) and not inspect.isroutine(tool):
            raise TypeError(f"case.tool takes a name or a plain function, not a {type(tool).__name__}")
        name = name or matching.name_of(tool)
        function = _named(tool) if isinstance(tool, str) else tool
        read, returns = argument_reader(function), _return_type(function)
        parameters = inspect.signature(function).parameters.values()
        defaults = {p.name: as_data(p.default) for p in parameters if p.default is not p.empty}

        def answer(*args: Any, **kwargs: Any) -> Any:
            given = {
                key: as_data(value) for key, value in read(args, kwargs).items() if not _is_context(value)
            }
            found = self._take(name, given, defaults, may_lack=otherwise is not None)
            if found:
                return _as_type(_replayed(found, error), returns)
            return otherwise and otherwise(*args, **kwargs)

        async def answer_later(*args: Any, **kwargs: Any) -> Any:
            result = answer(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        stand_in = functools.wraps(function)(
            answer_later if inspect.iscoroutinefunction(function) else answer
        )
        return ToolCall(None, name, None, None)(stand_in) if recorded_name(function) else stand_in

    def _take(
        self, tool: str, given: dict[str, Any], defaults: dict[str, Any], may_lack: bool
    ) -> Result | None:
        with self._lock:
            self._was_called = True
            places = self._places(tool, given, defaults)
            if places:
                place = next((place for place in places if place not in self._used), places[-1])
                self._used.add(place)
                return self._results[place]
            if may_lack:
                return None
            self._unrecorded.append(_shown({"tool": tool, "arguments": given}))
        raise NotRecorded(f"no result of {printable(clip(tool, 80))} was recorded for these arguments")

    def _places(self, tool: str, given: dict[str, Any], defaults: dict[str, Any]) -> list[int]:
        """The results with equal arguments, else with equivalent ones, else those that answer any."""

        def stated(arguments: dict[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in arguments.items() if value != defaults.get(key)}

        given = stated(given)
        own = {at: each.arguments for at, each in enumerate(self._results) if each.tool == tool}
        known = {at: self._unmasked(stated(each), given) for at, each in own.items() if each is not None}
        return (
            [at for at, each in known.items() if each == given]
            or [at for at, each in known.items() if _are_equivalent(each, given)]
            or [at for at in own if at not in known]
        )

    def _has_own_secret(self, value: Any) -> bool:
        """A secret that the agent was never told is one from its own settings, and a test's will differ."""
        return not self._told_secrets.issuperset(PLACEHOLDER.findall(canonical(value)))

    def _without_own_secrets(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in arguments.items() if not self._has_own_secret(value)}

    def _unmasked(self, recorded: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        """`recorded`, with the given value wherever the two differ only in the agent's own secrets."""
        return recorded | {
            key: given[key]
            for key, value in recorded.items()
            if key in given
            and self._has_own_secret(value)
            and re.fullmatch(
                ".*".join(map(re.escape, PLACEHOLDER.split(canonical(value)))), canonical(given[key])
            )
        }

    def _unrecorded_message(self) -> str:
        calls = list(dict.fromkeys(self._unrecorded))[:_MOST_LISTED]
        return "\n".join(
            [
                "The agent made a call for which the incident has no result:",
                *(f"  {call}" for call in calls),
                f'If the call is right, add it with a "result" under "results" in {self._file.name}, '
                "or answer such calls with case.tool(your_tool, otherwise=function).",
            ]
        )


def _is_unfilled(error: NotImplementedError) -> bool:
    """Whether the hook itself raised it, and not the agent that the hook runs."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    own = [f for f in frames if not f.f_globals.get("__name__", "").startswith(("asyncio.", __name__))]
    return len(own) == 1 and not error.args


def _are_equivalent(recorded: dict[str, Any], given: dict[str, Any]) -> bool:
    if recorded.keys() == {"input"} and len(given) == 1:  # A bare value was recorded, without its name.
        return as_text(recorded["input"]) == as_text(*given.values())
    return not comparing.wrong(given, recorded) and not comparing.wrong(recorded, given)


def _shown(call: dict[str, Any]) -> str:
    return printable(clip(dumps(masker([]).value(call)), 600))


def _replayed(found: Result, error: ErrorType | None) -> Any:
    if found.error is None:
        return copy.deepcopy(found.result)
    text = printable(found.error)  # pytest prints it if the agent lets it through.
    kind, colon, message = text.partition(": ")
    if error:
        raise error(
            message if colon and kind.rpartition(".")[2] == getattr(error, "__name__", None) else text
        )
    raise _BUILT_IN_ERRORS[kind](message) if kind in _BUILT_IN_ERRORS else ToolFailed(text)


def _named(name: str) -> Callable[..., Any]:
    def function(**arguments: Any) -> Any: ...

    function.__name__ = function.__qualname__ = name
    return function


def _is_context(value: Any) -> bool:
    """Frameworks pass tools an object of their own, which is not among the model's arguments."""
    return type(value).__name__ in ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime")


def _return_type(function: Callable[..., Any]) -> Any:
    try:
        return typing.get_type_hints(function).get("return", Any)
    except (NameError, TypeError):
        return Any


def _as_type(result: Any, kind: Any) -> Any:
    """Results are recorded as text or JSON. One that does not fit the type, such as an error, stays as it is."""
    if kind is str:
        return as_text(result)
    with contextlib.suppress(TypeError, ValueError, msgspec.ValidationError):
        if hasattr(kind, "model_validate"):
            return kind.model_validate(result)
        return msgspec.convert(result, kind, strict=False)
    return result
