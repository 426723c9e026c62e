"""tracekit show"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import clip, plural

if TYPE_CHECKING:
    from tracekit.api import Store
    from tracekit.report.run_view import RunDetail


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
        _print(detail, 10**9 if full else output.width())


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


def _print(detail: RunDetail, room: int) -> None:
    from tracekit.report import run_text

    output.say(run_text.title(detail.run), bold=True)
    output.paragraph(run_text.facts(detail.run))
    if detail.run["error"]:
        output.paragraph(clip(detail.run["error"], 400), colour="red")
    output.say()
    for line in run_text.tree(detail, room):
        if line.finding:
            output.say(line.text, colour=output.COLOURS[line.finding["severity"]], bold=True)
        else:
            output.say(line.text, colour="red" if line.kind == "failed" else None, bold=line.kind == "agent")
