"""tracekit validate"""

from __future__ import annotations

import itertools
from operator import itemgetter
from typing import Annotated, Any

import typer

from tracekit.cli import options, output
from tracekit.cli.diagnose import Severity
from tracekit.core.formatting import plural

Row = dict[str, Any]

_FEW = 10
_METHOD = (
    "Precision: the share of flagged cases that are labelled yes. Recall: the share of those labelled yes that"
    " were flagged. MCC (Matthews correlation): 1 is perfect, 0 is chance. Brackets hold 95% intervals."
    " Baselines to beat: always-yes flags everything; run-length flags the same number of cases, picking the"
    " longest runs or the latest turns."
)


def command(
    check: Annotated[
        list[str] | None, typer.Option("--check", metavar="ID", help="Score this check.")
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(
            "--mode",
            metavar="MODE",
            help="Score the checks for one failure mode, such as 1.3; see docs/checks.md.",
        ),
    ] = None,
    judge: Annotated[
        bool, typer.Option("--judge", help="Score the judge's stored verdicts instead.")
    ] = False,
    against: Annotated[
        str | None,
        typer.Option(
            "--against",
            metavar="LABEL",
            help="The label to score against: `failure` (the run failed), a failure mode, a check id or a tag. "
            "[default: the label named after what is scored, else `failure`]",
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option("--by", metavar="KEY", help="Also score each value of a column or tag.")
    ] = None,
    severity: Annotated[
        Severity | None, typer.Option(case_sensitive=False, help="Count only findings at least this severe.")
    ] = None,
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Measure how well checks or the judge agree with your labels."""
    filters = options.filters(agent, since, until, where)
    with options.store(db, config) as store:
        done = store.validate(
            checks=check or (),
            modes=mode or (),
            judge=judge,
            against=against,
            by=by,
            severity=severity,
            **filters,
        )
    if json:
        output.as_json(done.to_dict())
        return
    for _, rows in itertools.groupby(done.scores.to_dicts(), itemgetter("subject", "group", "unit")):
        _print_scores(list(rows), by)
    for group, rows in itertools.groupby(done.blame.to_dicts(), itemgetter("group")):
        _print_blame(list(rows), "judge" if judge else "checks", _within(by, group))
    for note in [*done.notes, *([_METHOD] if done.scores.height else [])]:
        output.paragraph(note)


def _within(by: str | None, group: str | None) -> str:
    return "" if group is None else f", where {by} is {group}"


def _print_scores(rows: list[Row], by: str | None) -> None:
    own = rows[0]
    against = "failed outcomes" if own["against"] == "failure" else f"label {own['against']}"
    output.say(f"{own['subject']} against {against}, per {own['unit']}{_within(by, own['group'])}", bold=True)
    yes, no = own["tp"] + own["fn"], own["fp"] + own["tn"]
    left_out = f"Left out: {plural(own['unlabelled'], 'run')} without a label, {own['not_evaluated']:,} not evaluated."
    few = " Too few yes or no labels for reliable scores." if min(yes, no) < _FEW else ""
    counted = (
        f"{yes:,} of {plural(yes + no, own['unit'])} labelled yes.{few}"
        if own["runs"]
        else "Nothing to score."
    )
    output.paragraph(f"{counted} {left_out}", 2)
    if own["runs"]:
        lines = [
            (
                own["subject"] if row is own else row["predictor"],
                row["tp"] + row["fp"],
                *(_figure(row, name) for name in ("precision", "recall", "mcc")),
            )
            for row in rows
        ]
        output.table(("", "flagged", "precision", "recall", "MCC"), lines, indent=2)
    output.say()


def _print_blame(rows: list[Row], subject: str, within: str) -> None:
    output.say(f"How often the first sign of trouble was at the labelled agent or turn{within}", bold=True)
    over = {"answered": "runs with an answer", "labelled": "all labelled runs"}
    lines = [
        (
            own["unit"],
            over[own["over"]],
            own["runs"],
            *(_figure(row, "accuracy") for row in (own, baseline)),
        )
        for own, baseline in zip(rows[::2], rows[1::2], strict=True)
    ]
    output.table(("label", "among", "runs", subject, "baseline"), lines, indent=2)
    output.paragraph("The baseline always names the second agent to act, at its first turn.", 2)
    output.say()


def _figure(row: Row, name: str) -> str | None:
    if row[name] is None:
        return None
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:.2f}" + ("" if low is None else f" [{low:.2f}, {high:.2f}]")
