"""Ten times the usual log: do time and memory keep in step, and does a small job stay small?"""

from __future__ import annotations

import json
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks import giants, measuring
from benchmarks.measuring import against, run

USUAL, LARGE, ADDED = 20_000, 200_000, 1000
START = "2026-11-02T00:00"


def costs(folder: Path, runs: int) -> dict[str, tuple[float, float]]:
    """The seconds and peak MB of each job on a store of so many runs."""
    home, out = folder / f"growth-{runs}", folder / "growth.json"
    shutil.rmtree(home, ignore_errors=True)
    db, log = ("--db", home / "store.duckdb"), measuring.log(folder, runs)
    found = {"Ingest": run("ingest", log, *db)}
    run("diagnose", "--json", *db, out=out)
    if json.loads(out.read_bytes())["runs"] != runs:
        raise measuring.BenchmarkFailed(f"diagnose did not see {runs} runs")
    run(
        "sql",
        "--json",
        f"SELECT run_id FROM runs ORDER BY started_at LIMIT 1 OFFSET {runs // 2}",
        *db,
        out=out,
    )
    run_id = json.loads(out.read_bytes())[0]["run_id"]
    found["`show`"] = min(run("show", run_id, *db) for _ in range(3))
    # The log spans 672 hours at any size. The last 5,000 of its first 20,000 runs are a week of the usual one.
    since, until = (datetime.fromisoformat(START) + timedelta(hours=672) * n / runs for n in (15_000, 20_000))
    period = ("--since", since.isoformat(), "--until", until.isoformat())
    found["Report on 5,000 runs, against the 15,000 before"] = run(
        "report", *period, "-o", home / "r.html", *db
    )
    found[f"Ingest {ADDED:,} more"] = run("ingest", measuring.log(folder, ADDED, seed=2), *db)
    shutil.rmtree(home)
    return found


def main(folder: Path) -> None:
    usual, large = costs(folder, USUAL), costs(folder, LARGE)
    rows = []
    for job, (seconds, megabytes) in large.items():
        ratio = seconds / usual[job][0]
        rows.append(
            (
                job,
                f"{usual[job][0]:.1f} s",
                against(seconds, " s", at_most=1) if job == "`show`" else f"{seconds:.1f} s",
                against(ratio, "x", at_most=13) if job == "Ingest" else f"{ratio:.1f}x",
                f"{megabytes:,.0f} MB",
            )
        )
    measuring.table(("", f"{USUAL:,} runs", f"{LARGE:,} runs", "Ratio", "Peak memory, large"), *rows)
    giants.main(folder)
