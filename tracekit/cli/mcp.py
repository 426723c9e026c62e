"""tracekit mcp"""

from __future__ import annotations

import importlib.util
import sys
from typing import Annotated

import typer

from tracekit.cli import options, output
from tracekit.core.errors import TracekitError


def command(
    allow_labels: Annotated[
        bool,
        typer.Option(
            "--allow-labels", help="Let the assistant label failed runs. They are saved as model-labelled."
        ),
    ] = False,
    no_sql: Annotated[
        bool, typer.Option("--no-sql", help="Leave out the SQL tool, which can get around secret masking.")
    ] = False,
    db: options.Db = None,
    config: options.Config = None,
) -> None:
    """Let a coding assistant read the store, as an MCP server on stdio."""
    if importlib.util.find_spec("mcp") is None:
        raise TracekitError("the MCP server needs the mcp extra.", "pip install 'tracekit-agents[mcp]'")
    try:
        from tracekit.mcp import server
    except ImportError as error:  # Other packages still pin the SDK's first version.
        raise TracekitError(
            f"the MCP server needs a newer mcp package ({error}).", "pip install 'tracekit-agents[mcp]'"
        ) from None
    from tracekit.core.config_loading import load

    settings = load(config, db=db)
    if sys.stdin.isatty():
        output.say(
            "Waiting for an MCP client on stdin; docs/mcp.md says how to add one. Ctrl-D stops.", err=True
        )
    server.serve(server.Server(settings, allow_labels=allow_labels, allow_sql=not no_sql))
