"""Checks give the same in several processes as in one."""

import os
from pathlib import Path

import pytest
from builders import store_of, write_lines
from report.weeks import week

import tracekit
from tracekit.checks import registry
from tracekit.diagnosis import scheduling

pytestmark = pytest.mark.slow

PLUGIN = """
import os, time, tracekit

@tracekit.check("whose-process", severity="info")
def whose_process(data):
    time.sleep(0.2)
    for run_id in data.runs["run_id"]:
        yield tracekit.Finding(message=str(os.getpid()), run_id=run_id)
"""


@pytest.fixture(autouse=True)
def shared_at_any_size(monkeypatch):
    monkeypatch.setattr(scheduling, "SHARED_FROM", 1)
    monkeypatch.setattr(registry, "_checks", registry.all_checks())


def test_shared_checks_equal_those_of_one_process_and_are_kept():
    runs = week(0, "support", 60, 9)
    shared = tracekit.open("shared.duckdb", workers=2)
    shared.ingest(write_lines(runs))
    assert shared.diagnose().to_dict() == store_of(*runs).diagnose().to_dict()
    assert shared.sql("SELECT (SELECT count(*) FROM checked), count(*) FROM findings").row(0) == (60, 9)


def test_a_plugin_runs_in_the_workers_too():
    Path("whose.py").write_text(PLUGIN)
    found = store_of(*week(0, "a", 12), workers=2, plugins=["whose.py"]).diagnose(checks="whose-process")
    assert (found.findings.height, found.findings["message"].n_unique()) == (12, 2)


def test_a_check_that_only_this_process_knows_stays_here():
    @tracekit.check("only-here")
    def only_here(data):
        return (tracekit.Finding(message=str(os.getpid()), run_id=each) for each in data.runs["run_id"])

    found = store_of(*week(0, "a", 12), workers=2).diagnose(checks="only-here").findings
    assert found["message"].to_list() == [str(os.getpid())] * 12
