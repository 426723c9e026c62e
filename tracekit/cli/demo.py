"""tracekit demo"""

from __future__ import annotations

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
