"""tracekit doctor"""

from __future__ import annotations

from tracekit.cli import options, output
from tracekit.core.formatting import plural


def command(
    agent: options.Agent = None,
    since: options.Since = None,
    until: options.Until = None,
    where: options.Where = None,
    db: options.Db = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Say what your traces are missing, and how to record it."""
    with options.store(db, config) as store:
        state = store.doctor(**options.filters(agent, since, until, where))
    if json:
        output.as_json(state)
        return
    sizes = (
        f"{plural(state['runs'], 'run')}, {plural(state['spans'], 'span')}, {state['bytes'] / 2**20:,.1f} MB"
    )
    output.say(f"{state['store']}: {sizes}; one run per {state['group_by']}", bold=True)
    if count := state["traces_without_runs"]:
        output.say(f"Not counted as runs: {plural(count, 'trace')} with no model, tool or agent span.")
    if count := state["inbox_files"]:
        output.say(f"Not stored yet: {plural(count, 'file')} of recorded spans. Run `tracekit sync`.")
    if count := state["damaged_inbox_files"]:
        output.say(
            f"Could not be read: {plural(count, 'file')} of spans, kept as {state['store']}.inbox/*.damaged."
        )
    for gap in state["gaps"]:
        output.say()
        output.paragraph(gap["problem"], colour="yellow" if gap["skews_results"] else None)
        output.paragraph(gap["fix"], 2)
    if state["runs"] and not state["gaps"]:
        output.say("The traces have everything that the checks need.")
