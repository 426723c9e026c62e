"""tracekit whatif"""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import options, output

if TYPE_CHECKING:
    from tracekit.report.document import Document

command = typer.Typer(
    help="Estimate the effect of other limits, a fixed pipeline or more agents.", no_args_is_help=True
)


def _limit(what: str) -> Any:
    return typer.Option(min=0, metavar="N", help=f"Try this limit on {what}.")


def _number(about: str) -> Any:
    return typer.Option(metavar="N", help=about)


def _print(result: Any, page: Document, json: bool) -> None:
    import msgspec

    from tracekit.cli.document_view import print_document

    if json:
        output.as_json(msgspec.to_builtins(result))
    else:
        print_document(page)


@command.command()
def caps(
    turns: Annotated[list[int] | None, _limit("turns")] = None,
    tokens: Annotated[list[int] | None, _limit("tokens")] = None,
    seconds: Annotated[list[float] | None, _limit("wall time")] = None,
    tool_calls: Annotated[list[int] | None, _limit("tool calls")] = None,
    retries: Annotated[list[int] | None, _limit("retries of one failing call")] = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Replay recorded runs under other limits, and recommend a budget."""
    from tracekit.report import whatifs

    asked = {
        "turns": turns,
        "tokens": tokens,
        "seconds": seconds,
        "tool_calls": tool_calls,
        "retries": retries,
    }
    with options.store(db, config) as store:
        limits = {name: values for name, values in asked.items() if values}
        result = store.whatif_caps(limits, **options.filters(agent, since, until, where))
    _print({"agents": result}, whatifs.caps(result, bool(limits)), json)


@command.command()
def pipeline(
    top: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="How many of the most common tool sequences to put in code."),
    ] = 3,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Estimate the savings from hard-coding the most common tool sequences."""
    from tracekit.report import whatifs

    with options.store(db, config) as store:
        result = store.whatif_pipeline(top=top, **options.filters(agent, since, until, where))
    _print({"agents": result}, whatifs.pipelines(result), json)


@command.command()
def team(
    agents: Annotated[int | None, _number("The number of agents. [default: 4]")] = None,
    rounds: Annotated[int | None, _number("Turns that each agent takes. [default: 8]")] = None,
    context: Annotated[float | None, _number("Tokens that a turn starts with. [default: 2000]")] = None,
    message: Annotated[float | None, _number("Tokens that a turn adds. [default: 500]")] = None,
    serial: Annotated[float | None, _number("The share of work that cannot be split. [default: 0.3]")] = None,
    coordination: Annotated[
        float | None, _number("The share of work that each extra agent adds as overhead. [default: 0.02]")
    ] = None,
    step_success: Annotated[float | None, _number("The chance that a step succeeds. [default: 0.95]")] = None,
    steps: Annotated[int | None, _number("Steps in a run. [default: 20]")] = None,
    recall: Annotated[
        float | None, _number("The share of failed steps that a verifier catches. [default: 0.8]")
    ] = None,
    false_alarms: Annotated[
        float | None, _number("The share of good steps that the verifier rejects. [default: 0.05]")
    ] = None,
    target: Annotated[float | None, _number("The share of runs that should succeed. [default: 0.9]")] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Estimate the other options from the runs of this top-level agent."
        ),
    ] = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Estimate the tokens, speed and reliability of a team of agents."""
    arguments = dict(locals())
    from tracekit.compare.team import Parameters
    from tracekit.report import whatifs

    given = {name: arguments[name] for name in Parameters.__struct_fields__ if arguments[name] is not None}
    with options.store(db, config) as store:
        result = store.whatif_team(given, **options.filters(agent, since, until, where))
    _print(result, whatifs.team(result), json)
