"""Strike tracekit's processes with faults, and exit with 1 if a promise is broken. See docs/faults.md."""

from __future__ import annotations

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from benchmarks.faults import disk, trials
from benchmarks.faults.faults import FAULTS
from benchmarks.faults.jobs import JOBS

# The kills are dealt out along this list, so a job that is named twice gets twice as many.
_KILLED = """exporter receiver drain ingest workers migration prune creation diagnose prune-content
    processor receiver drain ingest workers migration prune forked receiver workers grpc follow explorer alert"""
_SHORT_OF_SPACE = "exporter processor receiver drain ingest workers creation migration prune"
_STRUCK = {
    "ctrl-c": "processor receiver sync ingest workers starting-workers creation migration diagnose prune",
    "full-disk": _SHORT_OF_SPACE,
    "file-limit": _SHORT_OF_SPACE,
    "torn-file": "drain sync",
}
_HELD = "processor receiver drain ingest prune"


def _plan(options: argparse.Namespace) -> list[tuple[str, str, int]]:
    """Each fault and job, with the number of strikes."""
    killed = [job for job in _KILLED.split() if job in options.job]
    plan = [("kill", job, count) for job, count in Counter(islice(cycle(killed), options.kills)).items()]
    plan += [(fault, job, options.repeats) for fault, jobs in _STRUCK.items() for job in jobs.split()]
    plan += [("held-lock", job, 1) for job in _HELD.split()]
    return [
        (fault, job, count) for fault, job, count in plan if fault in options.fault and job in options.job
    ]


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=240, help="kills that must land, over all jobs")
    parser.add_argument("--repeats", type=int, default=3, help="strikes of each other fault on each job")
    parser.add_argument("--hold", type=float, default=180, help="seconds for which a reader holds the store")
    parser.add_argument("--fault", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--job", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--parallel", type=int, default=2, help="jobs under test at a time")
    options = parser.parse_args()
    if not _plan(options):
        parser.error("none of these faults strikes any of these jobs")
    return options


def main() -> int:
    options, started = _options(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, disk.small_file_system(Path(folder)) as can_mount:
        if not can_mount:
            print("No tmpfs can be mounted, so full-disk limits the size of files, as file-limit does.")
    spawn = multiprocessing.get_context("spawn")
    totals: Counter[str] = Counter()
    with (
        ProcessPoolExecutor(options.parallel, spawn) as busy,
        ProcessPoolExecutor(len(_HELD.split()), spawn) as waiting,
    ):
        futures = {
            (fault, job): (waiting if fault == "held-lock" else busy).submit(
                trials.run, fault, job, count, options.seed, options.hold
            )
            for fault, job, count in _plan(options)
        }
        print(f"{'fault':<12}{'job':<18}{'landed':>7}{'in a write':>12}{'missed':>8}{'violations':>12}")
        for (fault, job), future in futures.items():
            tally = future.result()
            in_write = tally.in_write if fault == "kill" else ""
            print(
                f"{fault:<12}{job:<18}{tally.landed:>7}{in_write:>12}{tally.missed:>8}{len(tally.violations):>12}"
            )
            print(*(f"    {violation}\n" for violation in tally.violations), sep="", end="", flush=True)
            totals["violations"] += len(tally.violations)
            if fault == "kill":
                totals.update(landed=tally.landed, in_write=tally.in_write, missed=tally.missed)
    print(
        f"{totals['landed']} kills landed in the work, {totals['in_write']} of them in a write; "
        f"{totals['missed']} more came too late. Violations: {totals['violations']}. "
        f"Seed {options.seed}, {time.monotonic() - started:.0f} s."
    )
    return 1 if totals["violations"] else 0


if __name__ == "__main__":
    sys.exit(main())
