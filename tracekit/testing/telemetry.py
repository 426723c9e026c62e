"""What a test's telemetry measures, and what it lacks. An assertion that cannot be checked must not pass."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from tracekit.cases import calls
from tracekit.core.formatting import clip, listed, plural
from tracekit.record.capture import Capture
from tracekit.report.run_view import RunDetail
from tracekit.testing.printing import Mark
from tracekit.testing.recorded import Recorded

Row = dict[str, Any]
_CAPTURE_CONTENT = (
    "Give tracekit.turn the messages and the response, or turn on the instrumentation's content capture, "
    "such as OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
)
_HOW_TO_RECORD = """
  - Wrap the agent in tracekit.run(), or turn on its framework's OpenTelemetry instrumentation.
  - For a tracer provider that is not the global one, first call agent_trace.watch(provider).
  - A fixture that runs the agent must itself ask for agent_trace.
  - Runs in other processes, and those that the provider's sampler drops, are not seen."""


class Gap(NamedTuple):
    reason: str
    marks: list[Mark]


def incomplete(capture: Capture, recorded: Recorded) -> Gap | None:
    """Why nothing at all can be asserted."""
    if capture.lost:
        return Gap(f"{plural(capture.lost, 'span')} could not be recorded, so the runs are incomplete.", [])
    unfinished = _runs(recorded, lambda run: not run["finished"] or run["spans_missing"])
    if unfinished or capture.is_working:
        reason = (
            "A run has not ended. Assert after its `with` block, and after awaiting its tasks and streams."
        )
        return Gap(reason, unfinished)
    if recorded.runs:
        return None
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return Gap("The test recorded no agent run, because OTEL_SDK_DISABLED is true. Unset it.", [])
    seen = f" It made {plural(recorded.span_count, 'span')}, but none of an agent, a model or a tool."
    return Gap(f"The test recorded no agent run.{seen * bool(recorded.span_count)}{_HOW_TO_RECORD}", [])


def no_content(recorded: Recorded) -> Gap | None:
    marks = _runs(recorded, lambda run: not run["has_content"])
    return _gap(f"no messages, arguments or results were recorded. {_CAPTURE_CONTENT}", marks)


def no_tools(recorded: Recorded) -> Gap | None:
    reason = (
        "nothing shows that tool calls are recorded. Instrument the tools, record their definitions, "
        "or wrap the agent in tracekit.run()."
    )
    return _gap(reason, _runs(recorded, lambda _: not recorded.records_tools()))


def no_arguments(recorded: Recorded, tools: Collection[str]) -> Gap | None:
    steps = [
        s for s in calls.tool_steps(recorded.runs) if s["name"] in tools and calls.arguments_of(s) is None
    ]
    reason = (
        f"the arguments of {listed(sorted({step['name'] for step in steps}))} were not recorded. "
        "Give them to tracekit.tool, or turn on the instrumentation's content capture."
    )
    return _gap(reason, _marks(steps))


def _no_turns(recorded: Recorded) -> Gap | None:
    reason = "no model calls were recorded. Use tracekit.turn, or instrument the model's client."
    return _gap(reason, _runs(recorded, lambda run: run["turns"] is None))


def _no_usage(recorded: Recorded) -> Gap | None:
    marks = _runs(recorded, lambda r: None in (r["input_tokens"], r["output_tokens"]) or r["tokens_partial"])
    turns = _turns(recorded, lambda step: None in (step["input_tokens"], step["output_tokens"]))
    reason = (
        "token usage was not recorded for every model call. Give it with turn.usage(); "
        'for streamed OpenAI calls pass stream_options={"include_usage": True}.'
    )
    return _gap(reason, marks and (_marks(turns) or marks))


def _no_cost(recorded: Recorded) -> Gap | None:
    marks = _runs(recorded, lambda run: run["cost_usd"] is None or run["cost_partial"])
    if not marks:
        return None
    turns = _turns(recorded, lambda step: step["cost_usd"] is None)
    model = next((clip(step["name"], 80) for step in turns if step["name"]), "MODEL")
    reason = f'a model has no known price. Add [prices."{model}"] with input and output to tracekit.toml.'
    return _no_usage(recorded) or Gap(reason, _marks(turns) or marks)


def _gap(reason: str, marks: list[Mark]) -> Gap | None:
    return Gap(reason, marks) if marks else None


def _runs(recorded: Recorded, lacks: Callable[[Row], bool]) -> list[Mark]:
    return [Mark(detail.run["run_id"]) for detail in recorded.runs if lacks(detail.run)]


def _turns(recorded: Recorded, lacks: Callable[[Row], bool]) -> list[Row]:
    turns = (step for detail in recorded.runs for step in detail.steps.filter(kind="model").to_dicts())
    return [step for step in turns if step["status"] != "failed" and lacks(step)]


def _marks(steps: list[Row]) -> list[Mark]:
    return [Mark(step["run_id"], step["step"]) for step in steps]


class Measure(NamedTuple):
    of: Callable[[Row], float]  # a run
    of_step: Callable[[Row], float]
    words: Callable[[float], str]
    gap: Callable[[Recorded], Gap | None]


def _total(*columns: str) -> Callable[[Row], float]:
    return lambda row: sum(row[name] or 0 for name in columns)


_TOKENS, _COST = _total("input_tokens", "output_tokens"), _total("cost_usd")
MEASURES = {
    "turns": Measure(_total("turns"), lambda s: s["kind"] == "model", lambda n: plural(n, "turn"), _no_turns),
    "tool_calls": Measure(
        _total("tool_calls"), lambda s: s["kind"] == "tool", lambda n: plural(n, "tool call"), no_tools
    ),
    "tokens": Measure(_TOKENS, _TOKENS, lambda n: plural(n, "token"), _no_usage),
    "cost_usd": Measure(_COST, _COST, lambda usd: f"${usd:,.8f}".rstrip("0").rstrip("."), _no_cost),
}


def crossing(runs: list[RunDetail], measure: Measure, limit: float) -> list[Mark]:
    """The step that went over the limit, or the last run where steps do not account for the total."""
    spent = 0.0
    for step in (step for detail in runs for step in detail.steps.iter_rows(named=True)):
        spent += measure.of_step(step)
        if round(spent, 12) > limit:
            return _marks([step])
    return [Mark(runs[-1].run["run_id"])]
