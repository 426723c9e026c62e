"""A million runs without content, against a tenth of them: does memory stay bounded, and time linear?"""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from benchmarks import measuring
from benchmarks.measuring import BenchmarkFailed, against, run

USUAL, LARGE = 100_000, 1_000_000
MOST_MEGABYTES, MOST_TIMES = 1500, 12


def store(folder: Path, runs: int) -> tuple[Path, dict[str, int]]:
    """A store in which no run is checked, and the totals of its log. It is made once for a folder."""
    log, db = measuring.log(folder, runs, content=False, outcomes=True), folder / f"million-{runs}.duckdb"
    if not db.exists():
        run("ingest", log, "--db", unfinished := db.with_suffix(".part"))
        unfinished.rename(db)
    return db, measuring.truth(log)


def costs(folder: Path, runs: int) -> dict[str, tuple[float, float]]:
    """The seconds and peak MB of each job."""
    (source, truth), home = store(folder, runs), folder / "million"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    db, out = ("--db", shutil.copy(source, home)), home / "out.json"
    found = {"`diagnose`, no run checked yet": run("diagnose", "--json", *db, out=out)}
    checked = json.loads(out.read_bytes())["runs"]
    found["`why`"] = run("why", "--json", *db, out=out)
    failed = sum(agent["failed"] for agent in json.loads(out.read_bytes())["agents"])
    if (checked, failed) != (runs, truth["failed"]):
        raise BenchmarkFailed(f"{failed:,} of {checked:,} runs failed, not {truth['failed']:,} of {runs:,}")
    found["`report`"] = run("report", "-o", home / "report.html", *db)
    shutil.rmtree(home)
    return found


def main(folder: Path) -> None:
    usual, large = costs(folder, USUAL), costs(folder, LARGE)
    measuring.table(
        ("", f"{USUAL:,} runs", f"{LARGE:,} runs", "Ratio", "Peak memory, large"),
        *(
            (
                job,
                "{:.1f} s, {:,.0f} MB".format(*usual[job]),
                f"{seconds:.1f} s",
                against(seconds / usual[job][0], "x", at_most=MOST_TIMES),
                against(megabytes, " MB", at_most=MOST_MEGABYTES),
            )
            for job, (seconds, megabytes) in large.items()
        ),
    )
