"""What a Dask cluster spends on each span: one scheduler and two workers on this machine."""

from __future__ import annotations

import contextlib
import json
import shutil
from pathlib import Path

import psutil

from benchmarks import measuring
from tests.cluster.dask_processes import Dask

RUNS = 50_000


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main(folder: Path) -> None:
    log, home = measuring.log(folder, RUNS), folder / "cluster"
    spans = measuring.truth(log)["spans"]
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    store, out, rows = home / "store.duckdb", home / "out.json", []
    with contextlib.closing(Dask(home)) as dask:
        workers = [psutil.Process(worker.pid) for worker in dask.workers]
        for command in (("ingest", log), ("diagnose", "--json")):
            before, ours = _cpu_seconds(workers), sum(psutil.Process().cpu_times()[2:4])
            with measuring.Peak(workers[0].pid) as worker:
                seconds, peak = measuring.run(*command, "--db", store, "--scheduler", dask.address, out=out)
            theirs, ours = _cpu_seconds(workers) - before, sum(psutil.Process().cpu_times()[2:4]) - ours
            per_span = (f"{cpu / spans * 1e6:.0f} µs" for cpu in (theirs, ours))
            rows.append(
                (
                    f"`{command[0]}`",
                    f"{seconds:.0f} s",
                    *per_span,
                    f"{worker.megabytes:,.0f} MB",
                    f"{peak:,.0f} MB",
                )
            )
    if json.loads(out.read_bytes())["runs"] != RUNS:
        raise measuring.BenchmarkFailed(f"diagnose did not see {RUNS} runs")
    header = (
        "Time",
        "Workers' CPU a span",
        "The command's CPU a span",
        "A worker's peak",
        "The command's peak",
    )
    measuring.table((f"{spans:,} spans", *header), *rows)
    shards = sum(file.stat().st_size for file in home.glob("*.shards/**/*.parquet"))
    sizes = (f"{size / spans:,.0f}" for size in (log.stat().st_size, shards, store.stat().st_size))
    measuring.table(("", "Log", "Shards", "Store"), ("Bytes a span", *sizes))
    shutil.rmtree(home)
