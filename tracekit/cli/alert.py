"""tracekit alert"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import plural

if TYPE_CHECKING:
    from tracekit.alerts.result import Alert, Alerted


def command(
    to: Annotated[
        list[str] | None,
        typer.Option(
            "--to", metavar="URL", help="Send to this webhook, chat or e-mail URL. [default: only print]"
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be sent. Send and remember nothing.")
    ] = False,
    with_content: Annotated[
        bool, typer.Option("--with-content", help="Quote the example run, with secrets masked.")
    ] = False,
    weekly: Annotated[
        bool, typer.Option("--weekly", help="Also send last week's summary, if it has not been sent.")
    ] = False,
    only_list: Annotated[
        bool, typer.Option("--list", help="Only list the open problems and the mutes.")
    ] = False,
    mute: Annotated[
        str | None,
        typer.Option("--mute", metavar="ID", help="Send nothing about this alert id, or this agent."),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="How long to mute, such as 7d. [default: for good]"),
    ] = None,
    unmute: Annotated[str | None, typer.Option("--unmute", metavar="ID", help="End a mute.")] = None,
    workers: options.Workers = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Look for new errors, worsenings and silent agents, and send each once."""
    manages = [each for each in (only_list, mute is not None, unmute is not None) if each]
    if len(manages) + bool(to or dry_run or with_content or weekly) > 1:
        raise TracekitError(
            "--list, --mute and --unmute cannot be combined with other work.", "run them one by one."
        )
    if length and mute is None:
        raise TracekitError("--for says how long a mute lasts.", "add --mute ID.")
    with options.store(db, config, checks=not manages, workers=workers) as store:
        if (target := mute if unmute is None else unmute) is not None:
            store.mute(target, length, undo=unmute is not None)
        if manages:
            result = store.open_alerts()
        else:
            result = store.alert(to, dry_run=dry_run, content=with_content or None, weekly=weekly or None)
    if json:
        output.as_json(result.to_dict())
    elif manages:
        _print_state(result, only_list)
    else:
        _print_look(result, dry_run)
    for problem in result.problems:
        output.error(problem)
    if result.problems:
        raise typer.Exit(2)


def _print_look(result: Alerted, dry_run: bool) -> None:
    """With nothing to say, it prints only to a terminal: cron mails whatever a command prints."""
    _print_alerts(result.alerts)
    if not (result.alerts or dry_run or output.is_terminal()):
        return
    for note in result.notes:
        output.say(note, err=True)
    for each in result.deliveries:
        if not each.error:
            output.say(f"Sent {plural(each.alerts, 'alert')} to {each.destination}.", err=True)
    if not result.alerts:
        still = f" {plural(len(result.open), 'problem is', 'problems are')} still open; --list shows them."
        output.say("Nothing new." + still * bool(result.open), err=True)
    elif dry_run:
        output.say("This was a dry run: nothing was sent or remembered.", err=True)


def _print_state(result: Alerted, with_problems: bool) -> None:
    from tracekit.alerts.problems import when

    if with_problems:
        _print_alerts(result.open)
        output.say(f"{plural(len(result.open), 'open problem')}.")
    for each in result.mutes:
        output.say(f"Muted {f'until {when(each.until)}' if each.until else 'for good'}: {each.target}")
    if not result.mutes:
        output.say("Nothing is muted.")


def _print_alerts(alerts: list[Alert]) -> None:
    from tracekit.alerts import messages

    for alert in alerts:
        heading, *rest = messages.lines(alert)
        output.say(heading, bold=True)
        output.say("".join(f"  {line}\n" for line in rest))
