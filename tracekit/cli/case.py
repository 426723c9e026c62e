"""tracekit case"""

from __future__ import annotations

import shlex
from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.formatting import listed, plural


def command(
    run: Annotated[
        str,
        typer.Argument(metavar="RUN", help="A run id, its first few characters, or the id from your log."),
    ],
    out: Annotated[
        str,
        typer.Option("--out", "-o", metavar="FILE", help="The test to write, such as tests/test_refund.py."),
    ],
    force: Annotated[
        bool, typer.Option("--force", help="Replace the test and its data file even if they were edited.")
    ] = False,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Turn a run into a pytest regression test of your agent."""
    with options.store(db, config) as store:
        case = store.case(run, out, force=force)
    if json:
        output.as_json(case.to_dict())
        return
    output.say(f"Wrote {case.test_file} and {case.data_file}", bold=True)
    masked = f", with {plural(case.masked, 'secret')} masked" if case.masked else ""
    output.paragraph(
        f"The test sends {plural(case.messages, 'user message')} and can replay "
        f"{plural(case.results, 'tool result')}{masked}. It asserts that the agent:"
    )
    if case.checks:
        output.paragraph(f"- has no finding of {listed(case.checks, 20)}", 2, hang=2)
    output.say("  - ends normally")
    if case.expected_calls:
        output.say(f"  - makes {plural(case.expected_calls, 'expected call')}, and changes nothing else")
    elif case.expected_calls == 0:
        output.say("  - calls no tool that changes something")
    for note in case.notes:
        output.paragraph(f"note: {note}", colour="yellow", hang=6)
    output.say()
    output.say(f"Next: fill in run_agent() in the test, then run: pytest {shlex.quote(case.test_file)}")
    output.say("Read the data file before you commit it: personal details such as names are not masked.")
