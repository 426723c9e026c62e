"""Each kind of finding is held against the weeks before, and says when it was first seen."""

import contextlib
from pathlib import Path

import pytest
from builders import Trace, store_of
from report.weeks import MONDAY, week

import tracekit
from tracekit.checks import registry

pytestmark = pytest.mark.slow

RUNS = 100


def escalates(trace, name, bad):
    trace.turn(
        trace.agent(name, attributes={"tracekit.items": 10, "tracekit.items_escalated": 8 if bad else 1})
    )


def offers(trace, name, bad):
    tools = [{"name": "export", "description": "Writes a long file. " * 20}] * bad
    root = trace.agent(name)
    trace.turn(root, attributes={"gen_ai.tool.definitions": [{"name": "search"}, *tools]})
    trace.tool(root, "search")


def grows(trace, name, bad):
    root = trace.agent(name)
    for turn in range(20):
        trace.turn(root, usage=((20_000 + 2000 * turn) // (1 if bad else 10), 10))


def fans_out(trace, name, bad):
    root = trace.agent(name)
    trace.turn(root)
    start = trace.clock
    for _ in range(4):
        trace.clock = trace.clock if bad else start
        trace.turn(trace.agent(f"{name}-worker", root))


def chains(trace, name, bad):
    root = trace.agent(name, attributes={"tracekit.success": not bad})
    for page in range(10):
        trace.tool(root, "search", {"page": page}, error="down" if bad and not page else None)


def reviews(trace, name, bad):
    root = trace.agent("maker", attributes={"tracekit.success": False})
    trace.turn(root, "A draft.")
    trace.turn(trace.agent(name, root), "Approved." if bad else "Rejected.", (50, 10))


def repeats(trace, name, bad):
    root = trace.agent(name)
    for look in range(1 + bad):
        trace.turn(root)
        trace.tool(root, "search", {"page": 1}, f"{look} results")
    trace.turn(root, "Here it is.")


MAKERS = {
    "high-escalation": escalates,
    "unused-tools": offers,
    "quadratic-context": grows,
    "serial-bottleneck": fans_out,
    "compounding-errors": chains,
    "weak-verifier": reviews,
    "step-repetition": repeats,
}
COURSES = {"new": (False, True), "unchanged": (True, True), "gone": (True, False)}


def traces(make, name, course):
    for number, bad in enumerate(course):
        for at in range(RUNS):
            trace = Trace(int(MONDAY.timestamp() + number * 7 * 86_400 + at * 6000) * 10**9)
            make(trace, name, bad)
            yield trace


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("findings")):
        runs = (
            trace
            for check, make in MAKERS.items()
            for status, course in COURSES.items()
            for trace in traces(make, f"{check} {status}", course)
        )
        return store_of(*runs).report().to_dict()


@pytest.mark.parametrize("check", MAKERS)
def test_a_finding_is_new_unchanged_or_gone(report, check):
    present = {f["agent"]: f["status"] for f in report["findings"] if f["checks"][:1] == [check]}
    moved = {c["agent"]: c["status"] for c in report["changes"] if c["signal"] == check}
    assert [present.get(f"{check} {status}") for status in COURSES] == ["new", "unchanged", None]
    assert [moved.get(f"{check} {status}") for status in COURSES] == ["new", None, "gone"]


def test_every_finding_has_a_status(report):
    assert len(report["findings"]) > 2 * len(MAKERS)
    assert [f["title"] for f in report["findings"] if f["status"] is None] == []


def test_a_rise_in_info_is_listed_but_does_not_lead(report):
    [entry] = [
        f
        for f in report["findings"]
        if f["agent"] == "step-repetition new" and "step-repetition" in f["checks"]
    ]
    assert (entry["severity"], entry["changes"][0]["is_minor"], entry in report["actions"]) == (
        "info",
        True,
        False,
    )


def test_first_seen_goes_back_through_every_checked_run():
    store = store_of(*(run for number in (0, 7, 8) for run in week(number, "a", 7, 1)))

    def first_seen():
        return [
            f["first_seen"] for f in store.report().to_dict()["findings"] if "phantom-action" in f["checks"]
        ]

    assert first_seen() == ["2026-W09 or earlier"]
    store.diagnose()
    assert first_seen() == ["2026-W02"]


def test_a_finding_without_a_figure_per_run_is_not_called_unchanged(monkeypatch):
    monkeypatch.setattr(registry, "_checks", registry.all_checks())

    @tracekit.check("crowded", scope="agent")
    def crowded(agent):
        if agent.runs.height > 50:
            yield tracekit.Finding(message="More than fifty runs.")

    findings = store_of(*week(0, "a", 35), *week(1, "a", 70)).report().to_dict()["findings"]
    assert [f["status"] for f in findings if f["checks"] == ["crowded"]] == ["not tested"]


def test_a_weak_verifier_shows_under_its_family():
    store_of(*traces(reviews, "critic", [True])).report().write("page.html")
    assert "incorrect verification (mode 3.3, not validated, over many runs)" in Path("page.html").read_text()
