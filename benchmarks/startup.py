"""How long the command takes to start."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.measuring import TRACEKIT, against, environment, table

REPEATS = 15


def main(folder: Path) -> None:
    table(
        ["Command", f"Median of {REPEATS}"],
        ["`tracekit --help`", against(_seconds([*TRACEKIT, "--help"]), " s", at_most=0.3)],
        ["`python -c pass`", f"{_seconds([sys.executable, '-c', 'pass']):.2f} s"],
    )


def _seconds(command: list[str]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, env=environment(), check=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
