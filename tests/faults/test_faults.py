"""The short version of `python -m benchmarks.faults`: one strike of each kind, on real processes."""

import functools
import os

import pytest

if os.name != "posix":
    pytest.skip("the faults are POSIX signals and limits", allow_module_level=True)

from benchmarks.faults import trials
from benchmarks.faults.jobs import JOBS

pytestmark = pytest.mark.slow

STRIKES = """
    kill:exporter kill:forked kill:receiver kill:drain kill:workers kill:creation kill:migration kill:prune
    kill:grpc kill:follow kill:explorer kill:alert
    full-disk:exporter full-disk:drain full-disk:creation full-disk:prune file-limit:workers
    torn-file:drain held-lock:drain ctrl-c:migration ctrl-c:starting-workers
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Each job, with its undisturbed reference, is made once."""
    return functools.cache(lambda name: JOBS[name](tmp_path_factory.mktemp(name)))


@pytest.mark.parametrize("case", STRIKES.split())
def test_nothing_is_lost_or_doubled_and_the_next_command_finishes(case, job):
    fault, name = case.split(":")
    tally = trials.strike(job(name), fault, [0], seed=0, hold_seconds=1)
    assert (tally.violations, tally.landed) == ([], 1)
