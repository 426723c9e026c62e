"""How often each check fires on failed and on successful runs, and where the first sign of trouble falls.

    python benchmarks/noise.py RESULTS... [--blame FILE]

RESULTS are files whose runs have an outcome. The blame file holds message lists with an `id`, a
`mistake_agent` and a `mistake_message`, the index of the message at fault.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

import polars as pl

import tracekit
from tracekit.api import list_checks


def records(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rb") as lines:
        return [json.loads(line) for line in lines]


def firing(store, paths):
    store.ingest(paths)
    runs, findings = store.runs(), store.diagnose().findings
    resolved = {r["id"]: r.get("resolved") for path in paths if ".jsonl" in path for r in records(path)}
    stated = pl.col("source_id").replace_strict(resolved, default=None, return_dtype=pl.Boolean)
    runs = runs.select("run_id", success=pl.coalesce("success", stated))
    good, bad = (runs.filter(success=outcome).height for outcome in (True, False))
    print(f"| Check | Of {bad} failed runs | Of {good} successful runs |\n|---|---|---|")
    flagged, silent = findings.join(runs, on="run_id"), []
    for check in (each["id"] for each in list_checks() if each["scope"] == "run"):
        cells = []
        for outcome in (False, True):
            rows = flagged.filter(check=check, success=outcome)
            loud = rows.filter(pl.col("severity") != "info")["run_id"].n_unique()
            quiet = rows["run_id"].n_unique() - loud
            cells.append(f"{loud} (+{quiet} info)" if quiet else str(loud))
        if cells == ["0", "0"]:
            silent.append(f"`{check}`")
        else:
            print(f"| `{check}` | {' | '.join(cells)} |")
    print(f"\nThese fired on none: {', '.join(silent)}.")


def blame(store, path):
    labelled = records(path)
    bare = store.path.with_suffix(".jsonl")
    bare.write_text("".join(json.dumps({"id": r["id"], "messages": r["messages"]}) + "\n" for r in labelled))
    store.ingest(bare)
    blamed = store.diagnose().blame.join(store.runs().select("run_id", "source_id"), on="run_id")
    found = {row["source_id"]: row for row in blamed.iter_rows(named=True)}
    agents = messages = 0
    for record in labelled:
        if row := found.get(record["id"]):
            turns = [at for at, message in enumerate(record["messages"]) if message["role"] == "assistant"]
            agents += row["agent"] == record["mistake_agent"]
            messages += bool(row["turn"]) and turns[row["turn"] - 1] == record["mistake_message"]
    print(
        f"\nOf {len(labelled)} runs, {len(found)} show a sign of trouble: {agents} agents and {messages} messages right."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+")
    parser.add_argument("--blame")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        firing(tracekit.open(Path(folder, "results.duckdb")), given.results)
        if given.blame:
            blame(tracekit.open(Path(folder, "blame.duckdb")), given.blame)
