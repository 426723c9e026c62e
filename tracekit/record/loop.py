"""`run`, `turn` and `tool`: instrument a hand-written agent loop."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from opentelemetry.trace import TracerProvider

from tracekit.core.config import Agent, Budget, Contract
from tracekit.core.errors import suggest
from tracekit.core.jsontext import as_bool, as_count, as_float, as_list, dumps
from tracekit.record import terms
from tracekit.record.budget import Limit, Meter
from tracekit.record.decorate import F, decorate, name_of
from tracekit.record.problems import warn_once
from tracekit.record.progress import CallRecord, Progress
from tracekit.record.provider import Destination, choose, current_settings
from tracekit.record.scope import Scope, error_text, is_failure
from tracekit.record.scope import current_run as current_run
from tracekit.record.tool import ToolCall
from tracekit.record.turn import Turn
from tracekit.record.values import data_text, expected_json, messages_json, tools_json
from tracekit.spans import attrs, expected
from tracekit.spans.exits import EXIT_REASONS, exit_reason_named, exit_reason_of_error

if TYPE_CHECKING:
    from tracekit.claims.log import Verdict


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `tracekit.run`."""

    max_turns: int | None
    cap_scope: Literal["invocation", "run"] | None
    budget: Budget | Mapping[str, Any] | None
    contract: Contract | Mapping[str, Any] | None
    resumed_from: str | Run | None
    task_id: str | int | None
    variant: str | None
    conversation_id: str | int | None
    tags: Mapping[str, Any] | None
    tools: Iterable[Any] | None
    expected: Sequence[Any] | None
    rung: int | None
    input: Any
    db: str | os.PathLike[str] | None
    tracer_provider: TracerProvider | None
    span_content: bool | None


class Run(Scope):
    """An `invoke_agent` span, or a decorator that makes one for each call. Make one with `tracekit.run`.

    Set `output` to the agent's answer where that is not its last reply, and `progress` to how far it has
    got: text, or anything that JSON can hold. Both are recorded as the block ends, however it ends.
    """

    _operation = "invoke_agent"

    def __init__(self, agent: str | None, options: RunOptions) -> None:
        self._given_name = agent
        self.agent = data_text(agent or "agent")
        super().__init__(self.agent, None)
        self.parent: Run | None = None
        self.output: Any = None
        self.progress: Any = None
        self.max_turns = _accepted("max_turns", options.get("max_turns"), range(1, 2**40), "1 or more")
        self.contract = terms.checked(options.get("contract"), Contract)
        self._meter = Meter(terms.checked(options.get("budget"), Budget))
        self._reported_limit: Limit | None = None  # the last answer of `limit_reached`
        self._cap_scope = options.get("cap_scope")
        self._options = options
        self._catalogue: str | None = None  # the tools last offered, as JSON
        self._progress = Progress()
        self._exit_reason: str | None = None
        self._identity: dict[str, Any] = {attrs.AGENT_NAME: self.agent}  # also on its turns and tool calls

    def turn(
        self,
        model: str | None = None,
        *,
        provider: str | None = None,
        messages: Any = None,
        tools: Any = None,
    ) -> Turn:
        """As `tracekit.turn`, but part of this run from any thread."""
        return Turn(self, model, provider, messages, tools)

    @overload
    def tool(
        self, name: str | None = None, arguments: Any = None, *, call_id: str | None = None
    ) -> ToolCall: ...
    @overload
    def tool(self, name: F, /) -> F: ...
    def tool(self, name: Any = None, arguments: Any = None, *, call_id: str | None = None) -> Any:
        """As `tracekit.tool`, but part of this run from any thread."""
        return _tool(self, name, arguments, call_id)

    def turns(self) -> Iterator[int]:
        """Count from 1 until the run is stopped, reaches its cap (`max_turns`) or a limit (`budget`)."""
        for number in itertools.count(1):
            if self._exit_reason:
                return
            if self.max_turns is not None and (number > self.max_turns or self.turns_left == 0):
                self.stop("max_turns")
                return
            if self.limit_reached():
                self.stop("budget")
                return
            yield number

    @property
    def budget(self) -> Budget | None:
        """The limits that the run began with: its own, capped at what its parent runs had left."""
        return self._meter.budget

    @property
    def remaining(self) -> Budget:
        """What is left of each limit, in this run and its parent runs. None where there is no limit."""
        return self._meter.remaining()

    def limit_reached(self) -> Limit | None:
        """None, or the limit that is used up: "seconds", "tokens", "tool_calls" or "retries"."""
        limit = self._reported_limit = self._meter.reached()
        return limit

    def slice(self, share: float) -> Budget:
        """A share of the time, tokens and tool calls that are left, as a sub-agent's `budget`."""
        return self._meter.slice(share)

    @property
    def turns_used(self) -> int:
        """The turns that count towards the cap: with those of sub-agents if `cap_scope` is "run"."""
        shared = self._cap_scope == "run"
        return self._progress.all_turns if shared else self._progress.own_turns

    @property
    def turns_left(self) -> int | None:
        """None without a cap."""
        return None if self.max_turns is None else max(self.max_turns - self.turns_used, 0)

    @property
    def calls(self) -> list[CallRecord]:
        """The latest finished tool calls, with those of sub-agents, oldest first."""
        return self._progress.calls()

    @property
    def call_count(self) -> int:
        """All finished tool calls. More than `len(calls)` once the oldest have been forgotten."""
        return self._progress.call_count

    @property
    def run_id(self) -> str | None:
        """The trace id, which is the run's id in the store. None while nothing is being recorded."""
        context = self.span.get_span_context()
        return f"{context.trace_id:032x}" if context.is_valid else None

    @property
    def exit_reason(self) -> str | None:
        """The reason that was stated; once the run has ended, also one that was worked out."""
        return self._exit_reason

    @exit_reason.setter
    def exit_reason(self, reason: str | None) -> None:
        self._exit_reason = exit_reason_named(reason)
        if reason is not None and self._exit_reason is None:
            self._exit_reason = "unknown"
            hint = suggest(str(reason), EXIT_REASONS)
            warn_once(f"tracekit recorded the exit reason {reason!r} as 'unknown'; {hint}")

    def stop(self, reason: str = "completed", progress: Any = None) -> None:
        """State why the run ends, and how far it got. This ends `turns()`; it does not leave the block."""
        self.exit_reason = reason
        if progress is not None:
            self.progress = progress

    def items(self, total: int, escalated: int = 0) -> None:
        """Record how many items came in, and how many of them code could not handle and left to the agent."""
        count = _accepted("total", total, range(2**40), "0 or more")
        if count is not None:
            share = _accepted("escalated", escalated, range(count + 1), "from 0 to the total")
            if share is not None:
                self._attributes |= {attrs.ITEMS: count, attrs.ITEMS_ESCALATED: share}

    def outcome(self, success: bool | None = None, *, score: float | None = None) -> None:
        """Record how well the task was done. Call it before the block ends."""
        if success is not None:
            self._attributes[attrs.SUCCESS] = as_bool(success)
        if score is not None:
            self._attributes[attrs.SCORE] = as_float(score)
        if attrs.EXIT_REASON in self._attributes:
            warn_once("tracekit ignored run.outcome() after the run had ended; use `tracekit label`.")

    def check_claims(self, text: str) -> list[Verdict]:
        """`tracekit.check_claims` with this run's calls, tools and request."""
        from tracekit.claims import guard

        request = self._options.get("input")
        return guard.check_claims(
            text, self.calls, tools=self._tools(), request=request if isinstance(request, str) else None
        )

    def receipt(self) -> str:
        """What was done and what failed, written from the tool log alone, to send instead of the model's words."""
        from tracekit.claims import guard

        return guard.receipt(self.calls, self._tools(), forgotten=self.call_count - len(self.calls))

    def _tools(self) -> list[Any]:
        return as_list(self._catalogue)

    def __call__(self, function: F) -> F:
        agent = self._given_name or name_of(function)

        def keep(run: Run, result: Any) -> None:
            if run.output is None and isinstance(result, str):
                run.output = result

        return decorate(function, lambda args, kwargs: Run(agent, self._options), keep)

    def _begin(self) -> None:
        options = self._options
        self.parent, self.run = self.run, self
        if self.parent:
            self._progress.parent = self.parent._progress
            self._identity = self.parent._identity | self._identity
        self._declare(current_settings().agents.get(self.agent) or Agent())
        if (conversation := options.get("conversation_id")) is not None:
            self._identity[attrs.CONVERSATION_ID] = data_text(conversation)
        labels = {attrs.TASK_ID: options.get("task_id"), attrs.VARIANT: options.get("variant")}
        self._attributes |= self._identity | _texts(labels)
        self._attributes[attrs.RECORDS_TOOLS] = True
        self._attributes[attrs.MAX_TURNS] = self.max_turns
        self._attributes[attrs.RUNG] = _accepted("rung", options.get("rung"), range(5), "from 0 to 4")
        if (cap_scope := self._cap_scope) in (None, "invocation", "run"):
            self._attributes[attrs.CAP_SCOPE] = cap_scope
        else:
            warn_once(f"tracekit ignored cap_scope={cap_scope!r}: it must be 'invocation' or 'run'.")
        if isinstance(tags := options.get("tags") or {}, Mapping):
            self._attributes |= _texts({f"{attrs.TAG_PREFIX}{name}": value for name, value in tags.items()})
        else:
            warn_once("tracekit ignored tags: they must be a mapping, such as {'team': 'billing'}.")
        if options.get("input") is not None:
            self._content[attrs.INPUT_MESSAGES] = messages_json(options["input"], "user")
        if options.get("tools") is not None:
            self._catalogue = self._content[attrs.TOOL_DEFINITIONS] = tools_json(options["tools"])
        if options.get("expected") is not None:
            try:
                self._content[attrs.EXPECTED] = expected_json(options["expected"])
            except ValueError as error:
                warn_once(f"tracekit ignored expected: {error}; {expected.HINT}.")

    def _declare(self, declared: Agent) -> None:
        """Start the budget's clock and record the terms. The settings supply what the arguments leave out."""
        if self.max_turns is None and declared.max_turns:
            self.max_turns, self._cap_scope = declared.max_turns, self._cap_scope or declared.cap_scope
        self._meter = Meter(self.budget or declared.budget, self.parent._meter if self.parent else None)
        self._attributes[attrs.BUDGET] = dumps(self.budget) if self.budget else None
        self.contract = self.contract or declared.contract
        if self.contract:
            self._attributes[attrs.CONTRACT], prose = terms.contract_json(self.contract)
            self._content |= _texts({attrs.CONTRACT_TEXT: prose})
        earlier = self._options.get("resumed_from")
        self._attributes |= _texts(
            {attrs.RESUMED_FROM: earlier.run_id if isinstance(earlier, Run) else earlier}
        )

    def _choose_destination(self) -> Destination:
        given, on_spans = self._options.get("tracer_provider"), self._options.get("span_content")
        if self.parent and (given is None or given is self.parent._destination.provider):
            destination = self.parent._destination
        else:
            destination = choose(given, self._options.get("db"))
        if on_spans is None or on_spans == destination.content_on_spans:
            return destination
        return dataclasses.replace(destination, content_on_spans=on_spans)

    def _finish(self, error: BaseException | None) -> None:
        left_to_store = False
        # A stated reason explains the exception that follows it, unless the reason was success.
        if self._exit_reason in (None, "completed") and error is not None and is_failure(error):
            timed_out = isinstance(error, TimeoutError)
            self._exit_reason = "timeout" if timed_out else exit_reason_of_error(error_text(error)[:1000])
        elif self._exit_reason is None and isinstance(error, GeneratorExit):
            self._exit_reason = "cancelled"
        elif self._exit_reason is None:
            inferred = self._progress.inferred_exit_reason(
                at_cap=self.turns_left == 0, at_limit=bool(self._reported_limit)
            )
            self._exit_reason = inferred or "completed"
            self._attributes[attrs.EXIT_INFERRED] = True if inferred else None
            # Only the store sees turns that another instrumentation recorded, and so a cap hit.
            left_to_store = not inferred and self._progress.own_turns == 0
        self._attributes[attrs.EXIT_REASON] = None if left_to_store else self._exit_reason
        if self.progress is None and self._exit_reason == "budget":
            limit = self._reported_limit or self._meter.reached()
            self.progress = {"limit": limit, "turns": self._progress.all_turns} | self._meter.spent()
        self._content |= _texts({attrs.PROGRESS: self.progress})
        if self.output is not None:
            self._content[attrs.OUTPUT_MESSAGES] = messages_json(self.output, "assistant")


@overload
def run(agent: str | None = None, **options: Unpack[RunOptions]) -> Run: ...
@overload
def run(agent: F, /) -> F: ...
def run(agent: str | Callable[..., Any] | None = None, **options: Unpack[RunOptions]) -> Any:
    """Record one agent's work on one request, with `with`, `async with` or as a decorator.

    A run inside another is a sub-agent: it is recorded in the same store, and spends from the same budget.
    `max_turns`, `budget` and `contract` default to the settings under `[agents.NAME]`.

    Args:
        agent: The agent's name. A decorator defaults to the function's.
        max_turns: The loop's turn cap. It is recorded, and enforced only by `run.turns()`.
        cap_scope: "run" if the turns of sub-agents count towards the cap; by default "invocation".
        budget: Limits on seconds, tokens, tool calls and retries, which `run.turns()` enforces.
        contract: What a sub-agent may do and must return. The checks report breaches.
        resumed_from: The run that this one continues, or its id.
        task_id: The task, for pairing runs across variants.
        variant: The version of the agent.
        conversation_id: Shared by the runs of one conversation.
        tags: Names and values of your own to filter by.
        tools: The tools on offer, as definitions, names or functions.
        expected: The tool calls that the task needs, as names, functions or `{"tool": ..., "arguments": ...}`.
            `tracekit why` compares a failed run with them. An empty list means that no call is needed.
        rung: The agent's intended level of autonomy, from 0 to 4; see docs/checks.md.
        input: The request, as text or messages.
        db: The store. By default that of your `span_processor()` or exporter, else the configured one.
        tracer_provider: By default the global provider if one is set, else a private one.
        span_content: Whether the provider's other exporters also get messages, arguments and results.

    Example:
        with tracekit.run("support", max_turns=10, input=question) as run:
            run.output = answer(question)
    """
    for name in options.keys() - RunOptions.__annotations__.keys():
        hint = suggest(name, RunOptions.__annotations__)
        raise TypeError(f"run() got an unexpected keyword argument {name!r}; {hint}")
    return Run(None, options)(agent) if callable(agent) else Run(agent, options)


def turn(
    model: str | None = None, *, provider: str | None = None, messages: Any = None, tools: Any = None
) -> Turn:
    """Record one request to a model in the current run, with `with` or `async with`.

    Args:
        model: The model that is asked for.
        provider: Who serves it, such as "openai".
        messages: What is sent, in the OpenAI, Anthropic or Ollama shape, or as text.
        tools: The tools on offer in this request.

    Example:
        with tracekit.turn("gpt-4o", messages=messages) as turn:
            turn.record(client.chat.completions.create(model="gpt-4o", messages=messages))
    """
    return Turn(None, model, provider, messages, tools)


@overload
def tool(name: str | None = None, arguments: Any = None, *, call_id: str | None = None) -> ToolCall: ...
@overload
def tool(name: F, /) -> F: ...
def tool(name: Any = None, arguments: Any = None, *, call_id: str | None = None) -> Any:
    """Record one tool call in the current run, with `with`, `async with` or as a decorator.

    Args:
        name: The tool's name. A decorator defaults to the function's.
        arguments: What it is called with. A decorator takes them, and the result, from the call.
        call_id: The id of the model's request. By default that of the last turn's unanswered request
            for this tool.

    Example:
        @tracekit.tool
        def find_order(order_id: int) -> str:
            return orders[order_id]
    """
    return _tool(None, name, arguments, call_id)


def _tool(run: Run | None, name: Any, arguments: Any, call_id: str | None) -> Any:
    if callable(name):
        return ToolCall(run, None, arguments, call_id)(name)
    return ToolCall(run, name, arguments, call_id)


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: data_text(value) for name, value in values.items() if value is not None}


def _accepted(name: str, value: Any, allowed: range, expected: str) -> int | None:
    number = as_count(value)
    if number is not None and number in allowed:
        return number
    if value is not None:
        warn_once(f"tracekit ignored {name}={value!r}: it must be a whole number, {expected}.")
    return None
