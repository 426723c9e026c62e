"""One run as lines of text: a heading, and a tree of its steps with the findings marked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tracekit.core.formatting import clip, duration, ending, money, plural
from tracekit.report import speakers, transcript
from tracekit.report.run_view import RunDetail

Row = dict[str, Any]
_MARKS = {"succeeded": "✓", "failed": "✗", "requested": "?"}
_HOW_STARTED = {
    "handoff": "takes over",
    "delegation": "(sub-agent)",
    "tool": "(model call inside a tool)",
    "message": "",
    "start": "",
}


class Line(NamedTuple):
    """`text` is as the trace gave it, so whoever prints it must escape it."""

    text: str
    step: int | None  # None for a finding about the whole run
    kind: Literal["agent", "step", "failed", "finding"]
    finding: Row | None = None


def title(run: Row) -> str:
    return f"Run {run['run_id']}  {clip(run['agent'], 60)}"


def facts(run: Row) -> str:
    partial = " (partial)" if run["tokens_partial"] else ""
    found = (
        f"{ending(run['exit_reason'])}{'' if run['exit_stated'] else ' (inferred)'}",
        "turns unknown" if run["turns"] is None else plural(run["turns"], "turn"),
        plural(run["tool_calls"], "tool call"),
        _tokens(run) and f"{_tokens(run)}{partial}",
        run["cost_usd"] is not None and money(run["cost_usd"]),
        run["duration_ms"] is not None and duration(run["duration_ms"]),
        run["started_at"] and f"{run['started_at']:%Y-%m-%d %H:%M:%S} UTC",
        *(
            f"{key}={clip(str(run[key]), 40)}"
            for key in ("task_id", "variant", "success", "user_id", "conversation_id")
            if run[key] is not None
        ),
    )
    return ", ".join(fact for fact in found if fact)


def _tokens(row: Row) -> str:
    if row["input_tokens"] is None:
        return ""
    out = "?" if row["output_tokens"] is None else f"{row['output_tokens']:,}"
    return f"{row['input_tokens']:,} tokens in / {out} out"


def tree(detail: RunDetail, room: int) -> Iterator[Line]:
    """Texts are shortened to fit about `room` characters."""
    who = speakers.of_steps(detail.steps, detail.invocations)
    invocations = {row["invocation"]: row for row in detail.invocations.iter_rows(named=True)}
    marked: dict[int | None, list[Row]] = {}
    for finding in detail.findings.iter_rows(named=True):
        place = next(iter(transcript.agents_steps(finding["steps"], who)), None)
        marked.setdefault(place, []).append(finding)
    opened: set[int] = set()
    for step in detail.steps.iter_rows(named=True):
        work, number = invocations[step["invocation"]], step["step"]
        margin = "│   " * min(work["depth"], 12)
        if work["invocation"] not in opened and (work["via"] != "message"):
            is_plain = work["exit_reason"] == "completed" or len(invocations) == 1
            ended = "" if is_plain else f"[{ending(work['exit_reason'])}]"
            words = (clip(work["agent"], 60), _HOW_STARTED[work["via"]], ended)
            yield Line(margin + " ".join(filter(None, words)), number, "agent")
        opened.add(work["invocation"])
        for text in _of_step(step, who[number].name, max(room - len(margin) - 14, 30)):
            yield Line(margin + text, number, "failed" if step["status"] == "failed" else "step")
        for finding in marked.pop(number, ()):
            yield _of_finding(finding, number, f"{margin}│  ")
    for finding in (finding for rest in marked.values() for finding in rest):
        yield _of_finding(finding, None, "")


def _of_step(step: Row, speaker: str, room: int) -> list[str]:
    if step["kind"] == "user":
        return [f"├ {'user' if speaker == 'User' else speaker}: {clip(step['text'], room)}"]
    took = duration(step["duration_ms"]) if step["duration_ms"] else ""
    if step["kind"] == "model":
        about = ", ".join(filter(None, (clip(step["name"], 40), _tokens(step), took)))
        said = clip(step["error"] or step["text"], room * 2)
        return [f"├ turn {step['turn']}{f' ({about})' if about else ''}", *([f"│  {said}"] if said else [])]
    mark = "earlier:" if step["kind"] == "history" else "∅" if step["empty"] else _MARKS[step["status"]]
    call = f"{clip(step['name'], 60)}({clip(step['arguments'], room // 2 - 10)})"
    answer = clip(step["error"] or step["result"], max(room - len(call), 20))
    return [
        f"│  {mark} {call}{f' → {answer}' if answer else ''}{' (found nothing)' if step['empty'] else ''}"
    ]


def _of_finding(finding: Row, step: int | None, margin: str) -> Line:
    text = f"{margin}▲ {finding['severity'].upper()} {finding['check']}: {clip(finding['message'], 600)}"
    return Line(f"{text} [{finding['finding_id']}]", step, "finding", finding)
