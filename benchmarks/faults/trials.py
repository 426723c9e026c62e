"""Repeat a fault until it has met the work under way often enough."""

from __future__ import annotations

import logging
import random
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults.faults import FAULTS, Strike
from benchmarks.faults.invariants import Violation
from benchmarks.faults.jobs import JOBS, Job
from tracekit.core.errors import TracekitError

_TRIES = 10
_REACH_AFTER_A_MISS = 0.6


@dataclass
class Tally:
    landed: int = 0
    in_write: int = 0  # of those that landed
    missed: int = 0  # checked all the same, and drawn again
    violations: list[str] = field(default_factory=list)


def strike(job: Job, fault: str, numbers: Iterable[int], seed: int, hold_seconds: float = 0) -> Tally:
    """The seed and a strike's number fix its target and its share of the work; the scheduler has its say too."""
    tally = Tally()
    for number in numbers:
        rng = random.Random(f"{seed} {type(job).__name__} {fault} {number}")
        try:
            for misses in range(_TRIES):
                outcome = FAULTS[fault](job, Strike(rng, number, _REACH_AFTER_A_MISS**misses, hold_seconds))
                if outcome.landed:
                    tally.landed += 1
                    tally.in_write += outcome.in_write
                    break
                tally.missed += 1
            else:
                raise Violation(f"the fault had no effect in {_TRIES} tries")
        except Violation as violation:
            tally.violations.append(f"strike {number}: {violation}")
        except TracekitError as error:
            tally.violations.append(f"strike {number}: the next command fails: {error}")
    return tally


def run(fault: str, job: str, count: int, seed: int, hold_seconds: float) -> Tally:
    """Strike a job in a folder of its own."""
    logging.getLogger("tracekit").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="tracekit-faults-") as home:
        try:
            return strike(JOBS[job](Path(home)), fault, range(count), seed, hold_seconds)
        except Exception as error:
            return Tally(violations=[f"{type(error).__name__}: {error}"])
