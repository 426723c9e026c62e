from pathlib import Path

import pytest

import tracekit

APPLICATION = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
import tracekit

provider = TracerProvider()
provider.add_span_processor(tracekit.span_processor())
trace.set_tracer_provider(provider)
"""

KEPT = """
import os, random, pytest
from scripted import DECLINED, REFUND, agent

@pytest.mark.parametrize("task", range(3))
def test_refund(agent_trace, task):
    random.seed(0)
    lies = task and os.environ["BEHAVIOUR"] == "lies"
    run = agent(DECLINED if lies else REFUND, says="I have refunded the order.", conversation_id="c-1", task_id="own")
    agent_trace.assert_no_false_claims()

def test_skipped(agent_trace):
    agent()
    pytest.skip()

@pytest.mark.xfail
def test_known_to_fail(agent_trace):
    agent(says="Write to buyer@example.com")
    assert False
"""


def stores():
    return [path.name for path in Path().rglob("*.duckdb*")]


@pytest.mark.parametrize("suite", [pytest.param("assertions", marks=pytest.mark.slow), "replay"])
def test_a_suite_passes_and_leaves_no_store(run_pytest, suite):
    assert "skipped" not in run_pytest(suite=suite)
    assert stores() == []


@pytest.mark.slow
@pytest.mark.parametrize("conftest", ["", APPLICATION], ids=["no-provider", "the-applications-provider"])
def test_runs_are_recorded_kept_apart_and_not_stored(run_pytest, conftest):
    Path("conftest.py").write_text(conftest)
    assert "9 passed" in run_pytest("-pasyncio", "-panyio", suite="recording")
    assert stores() == []


def test_the_plugin_loads_nothing_heavy_until_it_is_used(run_pytest):
    code = """
import sys

def test_modules():
    assert {name for name in sys.modules if name.startswith(("tracekit", "opentelemetry", "duckdb", "polars"))} == {
        "tracekit", "tracekit.testing", "tracekit.testing.plugin"
    }
"""
    assert "1 passed" in run_pytest(code=code)


@pytest.mark.slow
def test_the_fixtures_provider_changes_nothing_for_later_tests(run_pytest):
    code = """
from opentelemetry import trace
from scripted import agent

def test_with(agent_trace):
    agent(name="captured")

def test_without():
    assert not trace.get_tracer("app").start_span("work").is_recording()
    agent(name="stored")
"""
    run_pytest(code=code)
    assert tracekit.open().runs().select("agent", "has_content").rows() == [("stored", True)]


@pytest.mark.slow
def test_any_failure_shows_the_run_once_and_none_of_our_frames(run_pytest):
    code = """
from scripted import FIND, agent

def test_ours(agent_trace):
    agent(FIND)
    agent_trace.assert_not_called("find_order")

def test_theirs(agent_trace):
    assert agent(says="\\x1b[31m" + "Hello").output
"""
    ours, _, theirs = run_pytest("-rN", code=code, status=1).partition("_ test_theirs _")
    assert ours.count(">> │  ✓ find_order") == 1 and "Captured agent runs" not in ours
    assert "assertions.py" not in ours
    assert "Captured agent runs" in theirs and "│  \\x1b[31mHello" in theirs


@pytest.mark.slow
def test_kept_runs_are_ready_for_compare_also_under_xdist(run_pytest, monkeypatch):
    keep = "--tracekit-keep=kept/runs.duckdb"
    monkeypatch.setenv("TRACEKIT_CONTENT", "redact")
    monkeypatch.setenv("BEHAVIOUR", "honest")
    run_pytest(keep, "--tracekit-variant=main", code=KEPT)
    monkeypatch.setenv("BEHAVIOUR", "lies")
    output = run_pytest(keep, "--tracekit-variant=change", "-pxdist", "-n2", status=1)
    assert "runs.duckdb holds 4 runs of the variant change." in output
    assert list(Path("kept/runs.duckdb.inbox").glob("*.spans")) == []

    store = tracekit.open("kept/runs.duckdb")
    tasks = ["test_it.py::test_known_to_fail", *(f"test_it.py::test_refund[{n}]" for n in range(3))]
    for variant, outcomes in {
        "main": [False, True, True, True],
        "change": [False, True, False, False],
    }.items():
        runs = store.runs(where={"variant": variant}, sort="task_id")
        assert runs.select("task_id", "success").rows() == list(zip(tasks, outcomes, strict=True))
    assert store.runs(check="phantom-action").height == 2  # No other test's refund supports the claim.
    assert store.runs(search="buyer@example.com").is_empty()
    assert store.compare("main", "change").to_dict()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("--tracekit-variant=a", "needs --tracekit-keep"),
        ("--tracekit-keep=.", "is a folder"),
        ("--tracekit-keep=scripted.py", "could not be stored"),
    ],
)
def test_a_bad_option_is_a_usage_error(run_pytest, option, complaint):
    output = run_pytest(option, code="def test_nothing(): pass", status=4)
    assert complaint in output and "Traceback" not in output
