"""tracekit checks"""

from __future__ import annotations

from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.jsontext import dumps


def command(
    id: Annotated[
        str | None, typer.Argument(metavar="ID", help="Explain this check and list its settings.")
    ] = None,
    json: options.Json = False,
) -> None:
    """List the checks, or explain one."""
    from tracekit.api import list_checks

    known = {check["id"]: check for check in list_checks()}
    if id is not None and id not in known:
        raise TracekitError(f"there is no check called {id!r}.", suggest(id, known))
    if json:
        output.as_json(known[id] if id else list(known.values()))
    elif id is None:
        rows = ((c["id"], c["severity"] if c["enabled"] else "off", c["title"]) for c in known.values())
        output.table(("check", "severity", "what it finds"), rows, longest=80)
        output.say("\nFor one check's details and settings: tracekit checks CHECK")
    else:
        check = known[id]
        scope = "each run" if check["scope"] == "run" else "all of an agent's runs together"
        output.say(f"{id} (severity: {check['severity']}; looks at {scope})", bold=True)
        for title, text in check["page"].items():
            output.say()
            output.paragraph(f"{title}: {text}")
        if mode := check["mast"]:
            output.say(f"\nIn MAST, a published taxonomy of agent failures, this is failure mode {mode}.")
        output.say(f"\nSettings for tracekit.toml, with their defaults:\n\n    [checks.{id}]")
        for name, value in ({"enabled": check["enabled"]} | check["settings"]).items():
            output.say(f"    {name} = {dumps(value)}")
