"""What the benchmarks share: logs to read, commands timed with their memory, and lines of results."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks import workload

MB = 2**20
ROOT = Path(__file__).resolve().parents[1]
TRACEKIT = [sys.executable, "-m", "tracekit"]


class BenchmarkFailed(Exception):
    """A command failed or gave a wrong answer, so that its time means nothing."""


def environment() -> dict[str, str]:
    """This process's, less the settings that would change what is measured or send spans elsewhere."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("TRACEKIT_", "OTEL_"))}
    return kept | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


def log(folder: Path, runs: int, content: bool = True, seed: int = 1, outcomes: bool = False) -> Path:
    """The workload as OTLP JSON Lines. It is written once for a folder."""
    path = folder / f"log-{runs}-{'content' if content else 'bare'}-{seed}{'-outcomes' * outcomes}.jsonl"
    if not workload.truth_file(path).exists():
        workload.write(path, runs, seed, content, outcomes)
    return path


def truth(log: Path) -> dict[str, int]:
    """The totals that the log holds: runs, spans, turns and so on."""
    totals: dict[str, int] = json.loads(workload.truth_file(log).read_bytes())["total"]
    return totals


def parse_seconds(log: Path) -> float:
    """The yardstick: `json.loads` of every line, in one process."""
    started = time.perf_counter()
    with log.open("rb") as lines:
        for line in lines:
            json.loads(line)
    return time.perf_counter() - started


def run(*tracekit_args: object, out: Path | None = None) -> tuple[float, float]:
    """A command's wall seconds, and the peak MB of all its processes together. Its stdout goes to `out`."""
    command = [*TRACEKIT, *map(str, tracekit_args)]
    with Path(out or os.devnull).open("wb") as stdout:
        begun = time.perf_counter()
        with started(command, stdout=stdout, stderr=subprocess.PIPE) as process, Peak(process.pid) as peak:
            errors = process.communicate()[1]
            seconds = time.perf_counter() - begun
    if process.returncode:
        said = errors.decode(errors="replace")[-2000:]
        raise BenchmarkFailed(f"tracekit {tracekit_args[0]} exited with {process.returncode}:\n{said}")
    return seconds, peak.megabytes


@contextlib.contextmanager
def started(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """A process that, with those it has started, does not outlive the block."""
    options = {"env": environment(), "stdin": subprocess.DEVNULL} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                members = family(process.pid)
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(30)
                for member in members:
                    with contextlib.suppress(psutil.Error):
                        member.kill()


def family(pid: int) -> list[psutil.Process]:
    """A process and its descendants."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def megabytes(processes: Sequence[psutil.Process]) -> float:
    """Resident memory. Pages that processes share count once for each."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / MB


class Peak:
    """Samples the memory of a process and its descendants for as long as the block lasts."""

    def __init__(self, pid: int, every: float = 0.2) -> None:
        self.megabytes = 0.0
        self._pid, self._every = pid, every
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Peak:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._done.is_set():
            self.megabytes = max(self.megabytes, megabytes(family(self._pid)))
            self._done.wait(self._every)


def against(value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None) -> str:
    """A figure beside its target, as in `2.1x (target at most 2.5x)`."""
    is_met = (at_most is None or value <= at_most) and (at_least is None or value >= at_least)
    target = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    figure = f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"
    return f"{figure}{unit} (target {target}{unit}{'' if is_met else ', missed'})"


def table(header: Sequence[str], *rows: Sequence[str]) -> None:
    """Print a Markdown table, so that it can go into docs/performance.md as it is."""
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)
