"""tracekit label"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError
from tracekit.core.formatting import listed, plural

if TYPE_CHECKING:
    from tracekit.validation.labelling import Labelled

_PROBLEMS_SHOWN = 20


def command(
    run: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's id, the start of it, the source's id, or a task id."),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE...", help="Outcomes, tags, modes, check ids, or expected=CALLS."),
    ] = None,
    success: Annotated[bool, typer.Option("--success", help="The run did its task.")] = False,
    failure: Annotated[bool, typer.Option("--failure", help="The run failed its task.")] = False,
    score: Annotated[
        str | None, typer.Option("--score", metavar="NUMBER", help="A score for the run.")
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE[:TURNS]",
            help="A failure that the run shows: a MAST mode or check id, optionally with turns, as in 1.3:4-6.",
        ),
    ] = None,
    no_mode: Annotated[
        list[str] | None,
        typer.Option(
            "--no-mode", metavar="MODE", help="A failure mode or check id that the run does not show."
        ),
    ] = None,
    blame: Annotated[
        str | None, typer.Option("--blame", metavar="AGENT", help="The agent that you hold at fault.")
    ] = None,
    file: Annotated[
        str | None,
        typer.Option("--file", metavar="FILE", help="Label many runs from CSV, Excel, JSON Lines or JSON."),
    ] = None,
    map: Annotated[
        list[str] | None, typer.Option("--map", metavar="encoding=NAME", help="The text encoding of --file.")
    ] = None,
    dismiss: Annotated[
        str | None, typer.Option("--dismiss", metavar="FINDING_ID", help="Stop reporting one finding.")
    ] = None,
    reason: Annotated[
        str | None, typer.Option("--reason", metavar="TEXT", help="Why the finding is dismissed.")
    ] = None,
    remove: Annotated[
        bool,
        typer.Option(
            "--remove",
            "--undo",
            help="Remove the named labels (by default all), the labels in --file, or a dismissal.",
        ),
    ] = False,
    agent: options.Agent = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Attach outcomes, tags and failure labels to runs, or dismiss a finding."""
    if success and failure:
        raise TracekitError("--success and --failure contradict each other.", "give one.")
    flags = {"success": success if success or failure else None, "score": score, "blame": blame}
    given = [f"{key}={value}" for key, value in flags.items() if value is not None]
    modes = _modes(mode or [], no_mode or [])
    if [run, file, dismiss].count(None) != 2 or ((given or modes) and run is None):
        hint = "as in `tracekit label RUN --failure --mode 1.3` or `tracekit label --file labels.csv`."
        raise TracekitError("give a run and its labels, or --file, or --dismiss.", hint)
    if reason is not None and dismiss is None:
        raise TracekitError("--reason goes with --dismiss.", "for a run, use a tag such as reason=flaky.")
    if map and file is None:
        raise TracekitError("--map goes with --file.", "it names the encoding of a label file.")
    given += pairs or ()
    values: Any = [*(each.partition("=")[0] for each in given), *modes]
    if not remove:
        values = options.pairs(given, "label RUN") | ({"mast_modes": modes} if modes else {})
    narrowed = options.conditions(where) + ([f"agent={agent}"] if agent else [])
    with options.store(db, config) as store:
        if dismiss is not None:
            done = store.dismiss(dismiss, reason or "", undo=remove)
        elif map:
            done = store.label(file=file, remove=remove, where=narrowed, map=options.pairs(map, "--map"))
        else:
            done = store.label(run, values, file=file, remove=remove, where=narrowed)
    if json:
        output.as_json(dataclasses.asdict(done))
    elif dismiss is not None:
        undo = f"Undo it with: tracekit label --dismiss {dismiss} --undo"
        output.say(f"Finding {dismiss} is reported again." if remove else f"Dismissed {dismiss}. {undo}")
    else:
        _print(done)
    for problem in done.problems[:_PROBLEMS_SHOWN]:
        output.error(str(problem))
    if (more := len(done.problems) - _PROBLEMS_SHOWN) > 0:
        output.error(f"and {more:,} more; --json lists them all.")
    if done.problems:
        raise typer.Exit(2)


def _modes(present: list[str], absent: list[str]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for name, _, turns in (each.partition(":") for each in present):
        found.setdefault(name, {"present": True, "turns": []})["turns"].append(turns)
    for name in found.keys() & absent:
        raise TracekitError(f"--mode and --no-mode both name {name}.", "give one.")
    return found | {name: {"present": False} for name in absent}


def _print(done: Labelled) -> None:
    verb, link = ("Removed", "from") if done.removed else ("Saved", "on")
    output.say(f"{verb} {plural(done.labels, 'label')} {link} {plural(done.runs, 'run')}.")
    if done.ignored:
        output.say(f"Ignored columns that are not labels: {listed(done.ignored, 12)}.", err=True)
