"""The command line: one module per command. They import the API late, so that --help is quick."""

from __future__ import annotations

import gc
import importlib
import logging
import os
import sys

import typer

from tracekit.cli import output
from tracekit.core.errors import TracekitError

_COMMANDS = (
    "demo",
    "ingest",
    "serve",
    "diagnose",
    "why",
    "cost",
    "ui",
    "report",
    "compare",
    "case",
    "alert",
    "mcp",
    "whatif",
    "runs",
    "show",
    "sql",
    "checks",
    "doctor",
    "label",
    "validate",
    "judge",
    "export",
    "prune",
    "sync",
)

app = typer.Typer(
    help="Find out what is wrong with your AI agents. Start with: tracekit demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tracekit {version('tracekit-agents')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    pass


for _name in _COMMANDS:
    _command = importlib.import_module(f"tracekit.cli.{_name}").command
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    gc.set_threshold(200_000, 20, 20)  # Decoding makes millions of objects and almost no cycles.
    logging.getLogger("tracekit").addHandler(output.Warnings())
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")  # Its failures reach us as errors.
    try:
        app(prog_name="tracekit")
    except TracekitError as error:
        output.error(error.message, error.hint)
        sys.exit(2)
    except OSError as error:
        output.error(
            f"{error.filename or 'a file'}: {error.strerror or error}.", "check the path and the disk."
        )
        sys.exit(2)
    finally:
        gc.freeze()  # Skip the slow garbage collection at exit.
