"""A store that is read in many pieces gives the same answers as one that is read whole."""

import functools
import json
import random
import shutil

import msgspec
import pytest
from builders import START_NS, Trace, store_of

import tracekit
from tracekit.checks import pieces, registry
from tracekit.core import config_loading
from tracekit.diagnosis import loading, scheduling
from tracekit.report import weekly_page

RUNS = 200
OFFERED = [{"name": name, "description": "A tool. " * 30} for name in ("find", "fetch", "never_used")]


def with_a_team(trace, root, chance, number):
    trace.turn(root, "Splitting it.")
    for name in ("reviewer", f"helper{number % 7}"):
        below = trace.agent(name, root)
        for turn in range(chance.randint(1, 3)):
            trace.turn(below, "Approved.", (400 + 90 * turn, 10))
    trace.tool(root, "fetch", {"page": number}, "ok", error="timeout" if chance.random() < 0.4 else None)
    trace.turn(root, "Here it is.", (900, 10))


def in_a_conversation(trace, root, chance, number):
    """Its conversations last for the whole log, and their context grows from run to run."""
    offer = {"gen_ai.tool.definitions": OFFERED}
    for turn, tool in enumerate(["find"] * 4 if number % 20 == 1 else ["find", "fetch"]):
        trace.turn(root, None, (1000 + 100 * number + 20 * turn, 10), attributes=offer)
        trace.tool(root, tool, {"query": chance.random()}, "ok")
    trace.turn(root, "I have sent the email." if number % 30 == 3 else "Done.", (1090 + 100 * number, 10))


def traffic():
    chance = random.Random(1)
    for number in range(RUNS):
        trace = Trace(START_NS + number * 6000 * 10**9)
        facts = {"tracekit.success": chance.random() < 0.7}
        if number % 2:
            facts["gen_ai.conversation.id"] = f"talk{number % 11}"
        if number % 20 == 1:
            facts["error.type"] = "MaxTurnsExceeded"
        root = trace.agent("chat" if number % 2 else "lead", attributes=facts)
        (in_a_conversation if number % 2 else with_a_team)(trace, root, chance, number)
        if number % 50 == 8:
            trace.spans.remove(root)
        yield trace


def answers(store, piece_count):
    report = store.report()
    assert len(list(report._weekly.analysis.outlines)) == piece_count
    found = {
        "diagnosis": store.diagnose().to_dict(),
        "report": report.to_dict(),
        "tables": [block.rows for block in weekly_page.full(report._weekly).blocks if hasattr(block, "rows")],
        "whatifs": [store.whatif_caps(), store.whatif_pipeline(), store.whatif_team(agent="lead")],
    }
    return json.loads(msgspec.json.encode(found), parse_float=lambda text: float(f"{float(text):.9g}"))


@pytest.fixture
def small_pieces(monkeypatch):
    def shrink():
        monkeypatch.setattr(pieces, "MOST_STEPS", 250)
        monkeypatch.setattr(scheduling, "_RUNS_AT_ONCE", 110)
        monkeypatch.setattr(loading, "_RUNS_PER_QUERY", 70)

    return shrink


@pytest.mark.slow
def test_pieces_change_no_answer(small_pieces):
    store = store_of(*traffic())
    shutil.copy(store.path, "copy.duckdb")
    whole = answers(store, 1)
    small_pieces()
    assert answers(tracekit.open("copy.duckdb"), 2) == whole
    fired = {finding["check"] for finding in whole["diagnosis"]["findings"]}
    of_agents = {id for id, check in registry.all_checks().items() if check.scope == "agent"}
    assert of_agents - fired <= {"high-escalation", "low-turn-variance"}


def test_a_users_check_of_an_agent_gets_whole_frames(small_pieces, monkeypatch):
    monkeypatch.setattr(registry, "_checks", dict(registry.all_checks()))
    seen = {}

    @tracekit.check("looks", scope="agent")
    def looks(agent):
        """Looks."""
        frames = (agent.runs, agent.invocations, agent.steps, agent.everyone.steps)
        seen.setdefault(agent.agent, []).append([rows.to_dicts() for rows in frames])
        return []

    store = store_of(*traffic())
    store.diagnose(checks=["looks"])
    small_pieces()
    store.diagnose(checks=["looks"])
    assert [name for name, (whole, in_pieces) in seen.items() if whole != in_pieces] == []
    runs, invocations, _, _ = seen["chat"][1]
    assert runs[0]["tool_sequence"] == ["find"] * 4
    assert "never_used" in invocations[0]["tools_offered"]


@pytest.mark.slow
def test_runs_that_change_before_they_are_checked_are_not_taken_for_sound(small_pieces):
    path = store_of(*traffic()).path
    small_pieces()
    rebuild = functools.cache(lambda: tracekit.open(path).sync(rebuild=True))
    store = tracekit.Store(
        config_loading.load(db=path), lambda task, *_: task == "Checking runs" and rebuild()
    )
    assert any("90 runs changed in the store" in note for note in store.diagnose().notes)
