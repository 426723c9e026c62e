"""Ingest, diagnose and report, against `json.loads` over the same file."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

import duckdb

from benchmarks import measuring
from benchmarks.measuring import MB, BenchmarkFailed, against, run

_TOTALS = """
    SELECT count(*) AS runs, (SELECT count(*) FROM spans) AS spans, sum(turns) AS turns,
        sum(tool_calls) AS tool_calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        count(*) FILTER (exit_reason = 'max_turns') AS max_turns
    FROM runs
"""
_PLANTED = {
    "low-turn-variance": {"billing"},
    "dominant-tool-sequence": {"billing", "support"},
    "turn-cap-tail": {"research"},
}
_SOUND_AGENT = "analyst"


def main(folder: Path) -> None:
    full = measure(measuring.log(folder, 20_000), ingest_target=2.5)
    bare = measure(measuring.log(folder, 100_000, content=False), ingest_target=4)
    measuring.table(["", "With content", "Without content"], *([row, full[row], bare[row]] for row in full))


def measure(log: Path, ingest_target: float) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=log.parent) as work:
        db, copy, found, page = (Path(work, name) for name in ("a.duckdb", "b.duckdb", "out.json", "r.html"))
        floor = measuring.parse_seconds(log)
        ingest = run("ingest", log, "--db", db)
        shutil.copy(db, copy)
        diagnose = run("diagnose", "--db", db, "--json", out=found)
        floor = (floor + measuring.parse_seconds(log)) / 2
        check(log, db, found)
        cold = run("report", "--db", copy, "-o", page)
        warm = run("report", "--db", db, "-o", page)
        log_bytes, store_bytes, page_bytes = (path.stat().st_size for path in (log, db, page))

    def cell(seconds: float, megabytes: float, target: float | None = None) -> str:
        ratio = f"{seconds / floor:.2f}x" if target is None else against(seconds / floor, "x", at_most=target)
        return f"{ratio}; {seconds:.1f} s, {megabytes:,.0f} MB"

    truth = measuring.truth(log)
    return {
        "The log": f"{truth['runs']:,} runs, {truth['spans']:,} spans, {log_bytes / MB:,.0f} MB",
        "`json.loads`": f"{floor:.1f} s",
        "`ingest`": cell(*ingest, ingest_target),
        "`diagnose`": cell(*diagnose, 1.5),
        "`report`, no run checked yet": cell(*cold),
        "`report` after `diagnose`": cell(*warm),
        "The store": f"{store_bytes / MB:,.0f} MB, 1/{log_bytes / store_bytes:.1f} of the log",
        "The HTML report": f"{page_bytes:,} bytes",
    }


def check(log: Path, db: Path, diagnosis: Path) -> None:
    """Raise unless the store and the output of `diagnose --json` say what was planted in the log."""
    with duckdb.connect(db, read_only=True) as connection:
        totals = connection.sql(_TOTALS)
        got = dict(zip(totals.columns, totals.fetchall()[0], strict=True))
    findings = json.loads(diagnosis.read_bytes())["findings"]
    got["phantom"] = len({f["run_id"] for f in findings if f["check"] == "phantom-action" and f["run_id"]})
    truth = measuring.truth(log)
    wanted = {key: truth.get(key, 0) for key in got} | _PLANTED | {"false alarms": set()}
    got |= {name: {f["agent"] for f in findings if f["check"] == name} for name in _PLANTED}
    got["false alarms"] = {
        f["check"] for f in findings if f["agent"] == _SOUND_AGENT and f["severity"] != "info"
    }
    if wrong := [f"{key} is {got[key]}, not {wanted[key]}" for key in wanted if got[key] != wanted[key]]:
        raise BenchmarkFailed(f"{log.name}: {'; '.join(wrong)}")
