"""tracekit demo"""

from __future__ import annotations

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from tracekit.cli import output

Db = Annotated[str, typer.Option("--db", metavar="FILE", help="The store to record the sample runs in.")]


def command(db: Db = "tracekit-demo.duckdb") -> None:
    """Try tracekit on scripted sample agents. Records them, diagnoses them and writes a report, offline."""
    from tracekit import demo
    from tracekit.cli.diagnosis_view import print_diagnosis

    output.say("These agents are scripted samples, not your data. Recording them...")
    with output.progress_bar() as progress:
        store = demo.record(db, progress)
        diagnosis = store.diagnose()
        page = Path(db).with_suffix(".html")
        store.report().write(page)
    print_diagnosis(diagnosis, f"tracekit show RUN --db {db}")
    output.say(f"Open {page} for the weekly report. For your own agents: tracekit diagnose YOUR_LOGS")
    output.say(f"Explore these runs in your browser: {_program()} ui --db {shlex.quote(db)}", bold=True)


def _program() -> str:
    """After `make demo`, the program is in a virtual environment that is not on the PATH."""
    script = Path(sys.argv[0])
    is_elsewhere = script.name == "tracekit" and not shutil.which("tracekit")
    return shlex.quote(sys.argv[0]) if is_elsewhere else "tracekit"
