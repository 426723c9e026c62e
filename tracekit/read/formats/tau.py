"""Result files of tau-bench and tau2-bench."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracekit.core.jsontext import as_dict, as_float, as_id, as_list, as_text, dumps
from tracekit.read.base import BadRecord, Format, Reading, Record, has
from tracekit.read.chat import entries, turns
from tracekit.read.chat.run_fields import outcome
from tracekit.read.chat.spelling import FileSpelling
from tracekit.read.expected_fields import read_or_warn
from tracekit.read.times import to_ns
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits, usage
from tracekit.spans.messages import read_message, read_tools
from tracekit.spans.span import Span

_TRIAL = f"{attrs.TAG_PREFIX}trial"


def _is_episode(value: Any) -> bool:
    return has(value, "task_id", "reward", "traj")


def _detects_tau_bench(value: Any) -> bool:
    return _is_episode(value) or (has(value, "results") and _is_episode(value["results"][0]))


def _read_tau_bench(record: Record, reading: Reading) -> Iterator[Span]:
    value = record.value
    yield from reading.each(value.get("results", [value]), _episode, "episode")


def _episode(episode: dict[str, Any], reading: Reading) -> list[Span]:
    info = as_dict(episode.get("info"))
    transcript = Transcript(reading.trace_id(None, episode), reading.name)
    turns.feed(transcript, entries.read(episode["traj"], reading), None, reading, FileSpelling(reading))
    error = as_text(info.get("error"))
    values = _identity(episode) | outcome(episode)
    values[attrs.EXPECTED] = read_or_warn("actions", as_dict(info.get("task")).get("actions"), reading)
    if info.get("reward_info"):
        values[attrs.EXIT_REASON] = "completed"
    elif "reward_info" in info and transcript.turns and not error:
        # The environment scores an episode when it ends. One without a score ran out of steps.
        values |= {
            attrs.EXIT_REASON: "max_turns",
            attrs.EXIT_INFERRED: True,
            attrs.MAX_TURNS: transcript.turns,
            attrs.CAP_SCOPE: "run",
        }
    elif error:
        values[attrs.EXIT_REASON] = "error"
    return transcript.spans(values, error)


def _read_tau2(record: Record, reading: Reading) -> Iterator[Span]:
    value = record.value
    setup = as_dict(value.get("info"))
    simulations = value.get("simulations", [value])
    tasks = {as_id(task.get("id")): task for task in map(as_dict, as_list(value.get("tasks")))}
    yield from reading.each(
        simulations, lambda each, _: _simulation(each, setup, tasks, reading), "simulation"
    )


def _simulation(
    simulation: dict[str, Any], setup: dict[str, Any], tasks: dict[str | None, Any], reading: Reading
) -> list[Span]:
    transcript = Transcript(reading.trace_id(simulation.get("id"), simulation), reading.name)
    transcript.root.start_ns = to_ns(simulation.get("start_time"))
    transcript.root.end_ns = to_ns(simulation.get("end_time"))
    model = as_text(as_dict(setup.get("agent_info")).get("llm"))
    for position, raw in enumerate(as_list(simulation["messages"])):
        for each in raw.get("tool_messages") or [raw]:
            message, time_ns = read_message(each, ""), to_ns(each.get("timestamp"))
            if message is None or not message.role:
                raise BadRecord(f"the role of message {position + 1} is not assistant, user, tool or system")
            if each.get("requestor") == "user" or (message.role == "user" and message.requests):
                continue  # The simulated user has tools of its own.
            if message.role != "assistant":
                transcript.add(message, time_ns)
            elif position or each.get("usage") or message.requests:  # The opening greeting is scripted.
                message.finish_reason = as_text(as_dict(each.get("raw_data")).get("finish_reason"))
                counts, cost = usage.from_response(each.get("usage")), as_float(each.get("cost")) or None
                transcript.turn(message, usage=counts, model=model, cost_usd=cost, end_ns=time_ns)
    reason = exits.exit_reason_named(simulation.get("termination_reason"))
    reason = reason or ("error" if "error" in str(simulation.get("termination_reason")) else None)
    definitions = as_dict(setup.get("environment_info")).get("tool_defs")
    tools = read_tools(list(definitions.values()) if isinstance(definitions, dict) else definitions)
    values = _identity(simulation) | outcome(as_dict(simulation.get("reward_info")))
    values |= {attrs.EXIT_REASON: reason, attrs.TOOL_DEFINITIONS: dumps(tools) if tools else None}
    calls = _tau2_expected(simulation, tasks.get(values[attrs.TASK_ID], {}))
    values[attrs.EXPECTED] = read_or_warn("actions", calls, reading)
    if reason == "max_turns":  # Its own limit counts the user's and the tools' messages too.
        values |= {attrs.MAX_TURNS: transcript.turns, attrs.CAP_SCOPE: "run"}
    return transcript.spans(values)


def _tau2_expected(simulation: dict[str, Any], task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The assistant's actions in the task's criteria or, in a file without its tasks, in the checks."""
    actions = as_dict(task.get("evaluation_criteria")).get("actions")
    if not isinstance(actions, list):
        checks = as_list(as_dict(simulation.get("reward_info")).get("action_checks"))
        if not checks:  # A simulation that was cut short has none, whatever its task expects.
            return None
        actions = [as_dict(check).get("action") for check in checks]
    calls = []
    for action in map(as_dict, actions):
        arguments, compared = as_dict(action.get("arguments")), action.get("compare_args")
        if isinstance(compared, list):
            arguments = {name: value for name, value in arguments.items() if name in compared}
        if action.get("requestor") != "user":
            calls.append({"tool": action.get("name"), "arguments": arguments})
    return calls


def _identity(episode: dict[str, Any]) -> dict[str, Any]:
    return {
        attrs.SOURCE_ID: as_id(episode.get("id")),
        attrs.TASK_ID: as_id(episode["task_id"]),
        attrs.RECORDS_TOOLS: True,
        _TRIAL: as_id(episode.get("trial")),
    }


TAU_BENCH = Format("tau-bench", "tau-bench results", detects=_detects_tau_bench, read_record=_read_tau_bench)
TAU2 = Format(
    "tau2",
    "tau2-bench results",
    detects=lambda value: (
        has(value, "simulations") or has(value, "task_id", "termination_reason", "reward_info")
    ),
    read_record=_read_tau2,
)
