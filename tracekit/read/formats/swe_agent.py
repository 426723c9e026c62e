"""SWE-agent's `.traj` files."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from pathlib import PurePath
from typing import Any

from tracekit.core.jsontext import as_count, as_dict, as_float, as_id, as_list, as_text
from tracekit.read.base import Format, Reading, Record, has
from tracekit.read.formats.messages import outcome
from tracekit.read.transcript import Transcript
from tracekit.spans import attrs, exits
from tracekit.spans.messages import Message, Request, Result, read_message
from tracekit.spans.span import Span
from tracekit.spans.usage import Usage

# The commands that SWE-agent adds to the shell.
_OWN_COMMAND = re.compile(
    r"(?:open|goto|create|edit|insert|append|submit|scroll_(?:up|down)|search_(?:dir|file)|find_file|filemap"
    r"|set_cursors|str_replace_editor|exit_forfeit|decompile|disassemble|(?:debug|connect)_\w+)(?=\s|$)"
)
_EXITS = {
    "exit_command_timeout": "timeout",
    "exit_total_execution_time": "timeout",
    "exit_forfeit": "completed",
    "exit_command": "completed",
    "early_exit": "error",
    "skipped": "cancelled",
}


def instance_named(reading: Reading) -> str | None:
    """The task that a trajectory file is named after: one like its folder's name, or `owner__repo-123`."""
    path = PurePath(reading.path or reading.name)
    stem, is_trajectory, _ = path.name.partition(".traj")
    return stem if is_trajectory and ("__" in stem or stem == path.parent.name) else None


def _read(record: Record, reading: Reading) -> list[Span]:
    document = record.value
    steps, info = as_list(document["trajectory"]), as_dict(document.get("info"))
    # The file is rewritten after each step. A measured time tells its first step from any other run's.
    opening = steps[0] if steps and as_dict(steps[0]).get("execution_time") else document
    transcript = Transcript(reading.trace_id(None, opening), reading.name, "swe-agent")
    config = as_dict(document.get("replay_config"))
    settings = as_dict(as_dict(config.get("agent")).get("model"))
    model = as_text(settings.get("name"))
    calls = _read_history(as_list(document.get("history")), transcript)
    for number, step in enumerate(steps, 1):
        with reading.attempt(f"step {number}"):
            _step(step, calls, transcript, model)
    stats = as_dict(info.get("model_stats"))
    total = Usage(as_count(stats.get("tokens_sent")) or None, as_count(stats.get("tokens_received")) or None)
    reason, cap = _exit(as_text(info.get("exit_status"))), as_count(settings.get("per_instance_call_limit"))
    if reason == "budget" and cap and (as_count(stats.get("api_calls")) or 0) >= cap:
        reason = "max_turns"
    task = as_id(as_dict(config.get("problem_statement")).get("id") or document.get("instance_id"))
    return transcript.spans(
        {
            attrs.RECORDS_TOOLS: True,
            attrs.REVISION: len(steps) + bool(reason),
            attrs.REQUEST_MODEL: model,
            attrs.EXIT_REASON: reason,
            attrs.MAX_TURNS: cap or None,
            attrs.TASK_ID: task or instance_named(reading),
            attrs.COST: as_float(stats.get("instance_cost")) or None,
            "gen_ai.agent.version": as_text(info.get("swe_agent_version")),
            **outcome(info | document),
            **total.attributes(),
        }
    )


def _read_history(history: list[Any], transcript: Transcript) -> dict[str, deque[list[Request]]]:
    """Add the prompts, and return the structured calls behind each action's text."""
    calls: dict[str, deque[list[Request]]] = defaultdict(deque)
    for raw in map(as_dict, history):
        message = read_message(raw) if raw and not raw.get("is_demo") else None
        if message and message.role == "assistant":
            calls[str(raw.get("action")).strip()].append(message.requests)
        elif message and not calls:
            transcript.add(message)
    return calls


def _step(
    step: dict[str, Any], calls: dict[str, deque[list[Request]]], transcript: Transcript, model: str | None
) -> None:
    action, text = (step["action"] or "").strip(), as_text(step.get("thought") or step.get("response"))
    if re.fullmatch(r"exit_(?:cost|context|error|api|format)", action) or (
        not action and (text or "").startswith("Exit due to")
    ):
        return  # The program's own note on why it stopped
    requests = calls[action].popleft()[:1] if calls.get(action) else []
    if action and not requests:
        command = _OWN_COMMAND.match(action)
        requests = [Request(command[0] if command else "bash", arguments={"command": action})]
    transcript.turn(Message("assistant", text, requests), model=model)
    observation = as_text(step.get("observation"))
    if requests and observation is not None:
        transcript.result(Result(observation, requests[0].id))
    elif observation:
        transcript.add(Message("system", observation))


def _exit(status: str | None) -> str | None:
    """`submitted (exit_cost)` means that a limit forced the submission."""
    if not status:
        return None
    word = status.rpartition("(")[2].rstrip(")")
    return _EXITS.get(word) or exits.exit_reason_named(word) or exits.exit_reason_of_error(word)


def _detects(value: Any) -> bool:
    if not has(value, "trajectory") or not isinstance(steps := value["trajectory"], list):
        return False
    return has(steps[0], "action", "observation", "response") if steps else has(value, "history", "info")


FORMAT = Format("swe-agent", "SWE-agent trajectories", _detects, _read)
