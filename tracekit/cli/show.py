"""tracekit show"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import clip, duration, ending, money, plural

if TYPE_CHECKING:
    from tracekit.api import Store
    from tracekit.report.run_view import RunDetail

_MARKS = {"succeeded": "✓", "failed": "✗", "requested": "?"}
_HOW_STARTED = {
    "handoff": "takes over",
    "delegation": "(sub-agent)",
    "tool": "(model call inside a tool)",
    "message": "",
    "start": "",
}


def command(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN",
            help="A run id, its first few characters, the id from your log, or a conversation id.",
        ),
    ],
    conversation: Annotated[
        bool, typer.Option("--conversation", help="Show the whole conversation that RUN is part of.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten messages and results.")] = False,
    out: Annotated[
        str | None, typer.Option("--out", "-o", metavar="FILE", help="Write an HTML page.")
    ] = None,
    no_content: options.NoContent = False,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Show one run, or each run of a conversation, as a tree with its findings marked."""
    if no_content and not out:
        raise TracekitError("--no-content applies to the HTML page.", "add -o FILE.html.")
    with options.store(db, config) as store:
        conversation_id = _conversation_id(store, run, conversation)
        if out:
            write = store.write_run if conversation_id is None else store.write_conversation
            write(conversation_id or run, out, content=not no_content)
            output.say(f"Wrote {out}", err=json)
            if not json:
                return
        details = [store.show(run)] if conversation_id is None else store.conversation(conversation_id)
    if json:
        runs = [detail.to_dict() for detail in details]
        output.as_json(
            runs[0] if conversation_id is None else {"conversation_id": conversation_id, "runs": runs}
        )
        return
    if conversation_id is not None:
        output.say(f"Conversation {clip(conversation_id, 100)}: {plural(len(details), 'run')}", bold=True)
    for detail in details:
        if conversation_id is not None:
            output.say()
        _print_heading(detail.run)
        _print_tree(detail, 10**9 if full else output.width())


def _conversation_id(store: Store, id: str, is_asked: bool) -> str | None:
    """The conversation to show, or None to show one run."""
    from tracekit.api.store import names_conversation

    if names_conversation(store, id):
        return id
    if not is_asked:
        return None
    found: str | None = store.show(id).run["conversation_id"]
    if not found:
        raise TracekitError(
            f"run {id} is part of no conversation.",
            "record gen_ai.conversation.id or session.id on its spans.",
        )
    return found


def _print_heading(run: dict[str, Any]) -> None:
    output.say(f"Run {run['run_id']}  {clip(run['agent'], 60)}", bold=True)
    partial = " (partial)" if run["tokens_partial"] else ""
    facts = (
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
    output.paragraph(", ".join(fact for fact in facts if fact))
    if run["error"]:
        output.paragraph(clip(run["error"], 400), colour="red")
    output.say()


def _tokens(row: dict[str, Any]) -> str:
    if row["input_tokens"] is None:
        return ""
    return f"{row['input_tokens']:,} tokens in / {'?' if row['output_tokens'] is None else format(row['output_tokens'], ',')} out"


def _print_tree(detail: RunDetail, room: int) -> None:
    from tracekit.report import speakers, transcript

    who = speakers.of_steps(detail.steps, detail.invocations)
    invocations = {row["invocation"]: row for row in detail.invocations.iter_rows(named=True)}
    marked: dict[int | None, list[dict[str, Any]]] = {}
    for finding in detail.findings.iter_rows(named=True):
        marked.setdefault(next(iter(transcript.agents_steps(finding["steps"], who)), None), []).append(
            finding
        )
    opened: set[int] = set()
    for step in detail.steps.iter_rows(named=True):
        work = invocations[step["invocation"]]
        margin = "│   " * min(work["depth"], 12)
        if work["invocation"] not in opened and (work["via"] != "message"):
            ended = (
                ""
                if work["exit_reason"] == "completed" or len(invocations) == 1
                else f"[{ending(work['exit_reason'])}]"
            )
            words = (clip(work["agent"], 60), _HOW_STARTED[work["via"]], ended)
            output.say(margin + " ".join(filter(None, words)), bold=True)
        opened.add(work["invocation"])
        for line in _lines(step, who[step["step"]].name, max(room - len(margin) - 14, 30)):
            output.say(margin + line, colour="red" if step["status"] == "failed" else None)
        for finding in marked.pop(step["step"], ()):
            _print_finding(finding, f"{margin}│  ")
    for finding in (finding for rest in marked.values() for finding in rest):
        _print_finding(finding, "")


def _lines(step: dict[str, Any], speaker: str, room: int) -> list[str]:
    if step["kind"] == "user":
        return [f"├ {'user' if speaker == 'User' else speaker}: {clip(step['text'], room)}"]
    took = duration(step["duration_ms"]) if step["duration_ms"] else ""
    if step["kind"] == "model":
        facts = ", ".join(filter(None, (clip(step["name"], 40), _tokens(step), took)))
        said = clip(step["error"] or step["text"], room * 2)
        return [f"├ turn {step['turn']}{f' ({facts})' if facts else ''}", *([f"│  {said}"] if said else [])]
    mark = "earlier:" if step["kind"] == "history" else "∅" if step["empty"] else _MARKS[step["status"]]
    call = f"{clip(step['name'], 60)}({clip(step['arguments'], room // 2 - 10)})"
    answer = clip(step["error"] or step["result"], max(room - len(call), 20))
    return [
        f"│  {mark} {call}{f' → {answer}' if answer else ''}{' (found nothing)' if step['empty'] else ''}"
    ]


def _print_finding(finding: dict[str, Any], margin: str) -> None:
    text = f"{margin}▲ {finding['severity'].upper()} {finding['check']}: {clip(finding['message'], 600)}"
    text += f" [{finding['finding_id']}]"
    output.say(text, colour=output.COLOURS[finding["severity"]], bold=True)
