"""The three signals over many runs, and the ladder: each hit beside its near misses."""

import contextlib
import itertools
import time
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

import tracekit

TURNS, SEQUENCE, CAP = "low-turn-variance", "dominant-tool-sequence", "turn-cap-tail"


def run(agent, path, answers=True, chosen=True, attributes=None, scope="test", **fields):
    """`path` has a word per turn, and a letter per tool that the turn calls."""
    trace = Trace(scope=scope)
    root = trace.agent(agent, attributes=attributes, **fields)
    for tools in path.split():
        requests = [
            {"type": "tool_call", "id": f"call_{len(trace.spans) + n}", "name": t}
            for n, t in enumerate(tools, 1)
        ]
        output = [
            {"role": "assistant", "parts": requests if chosen else [{"type": "text", "content": "Noted."}]}
        ]
        trace.turn(root, attributes={"gen_ai.output.messages": output})
        for tool in tools:
            trace.tool(root, tool, result="ok", attributes=None if chosen else {"gen_ai.tool.call.id": None})
    if answers:
        trace.turn(root, "Here it is.")
    return trace


def varied(count, lengths=(1, 2, 3)):
    """Paths that are all different, as far as their lengths allow."""
    pools = [itertools.cycle(itertools.product("abcdefg", repeat=n)) for n in lengths]
    return [" ".join(next(pools[n % len(pools)])) for n in range(count)]


def capped(hits, of=100, path="a a a a a", answers=False, **options):
    return [(path, options | {"answers": answers})] * hits + [(each, options) for each in varied(of - hits)]


FIVE = {"attributes": {"tracekit.max_turns": 5}}
HIDDEN = {"scope": "agent_framework"}
THREE = ["a"] * 40 + ["a b"] * 30 + ["b c a"] * 27
# agent -> its runs, the findings it should draw, and its rung with the one it calls for
CASES = {
    "turns-95": (varied(95, [2]) + ["a"] * 5, {TURNS: "warning"}, (3, 2)),
    "turns-94": (varied(94, [2]) + ["a"] * 6, {}, (3, 3)),
    "sequences-98": ([*THREE, "a", "c", "d"], {SEQUENCE: "warning"}, (3, 2)),
    "sequences-97": ([*THREE, "b", "c", "d"], {}, (3, 3)),
    "pipeline-100": (["a b"] * 100, {TURNS: "warning", SEQUENCE: "warning"}, (3, 1)),
    "pipeline-99": (["a b"] * 99, {TURNS: "info", SEQUENCE: "info"}, (3, 1)),
    "pipeline-30": (["a b"] * 30, {TURNS: "info", SEQUENCE: "info"}, (3, 1)),
    "pipeline-29": (["a b"] * 29, {}, (3, None)),
    "repeats": ([*THREE, "a", "a a", "a a b"], {SEQUENCE: "warning"}, (3, 2)),
    "parallel": (
        ["".join(p) for p in itertools.permutations("abc")] * 5,
        {TURNS: "info", SEQUENCE: "info"},
        (3, 1),
    ),
    "serial": ([" ".join(p) for p in itertools.permutations("abc")] * 5, {TURNS: "info"}, (3, 2)),
    "one-call": ([""] * 30, {}, (0, 0)),
    "router": ([(tool, {"answers": False}) for tool in "ab" * 15], {}, (2, 2)),
    "chain-in-code": ([("a b", {"chosen": False})] * 30, {}, (1, 1)),
    "one-tool": (["a"] * 30, {}, (3, 3)),
    "rung-on-span": ([("a b", {"attributes": {"tracekit.rung": 1}})] * 30, {}, (1, 1)),
    "rung-in-settings": (["a b"] * 30, {}, (1, 1)),
    "own-threshold": (varied(27, [2]) + ["a"] * 3, {TURNS: "error"}, (3, 2)),
    "switched-off": (["a b"] * 30, {}, (3, None)),
    "cap-4": (capped(4, **FIVE), {CAP: "error"}, (3, 3)),
    "cap-3-of-30": (capped(3, 30, **FIVE), {CAP: "info"}, (3, 3)),
    "cap-2": (capped(2, **FIVE), {}, (3, 3)),
    "cap-3-of-300": (capped(3, 300, **FIVE), {CAP: "error"}, (3, 3)),
    "cap-3-of-301": (capped(3, 301, **FIVE), {}, (3, 3)),
    "answers-on-last-turn": (capped(4, path="a a a a", answers=True, **FIVE), {}, (3, 3)),
    "pile-up": (capped(4), {CAP: "error"}, (3, 3)),
    "longest-runs-answer": (capped(4, answers=True), {}, (3, 3)),
    "ends-on-its-own-tool": (capped(4, path="a a a a z"), {}, (3, 3)),
    "configured-cap": (capped(4), {CAP: "error"}, (3, 3)),
    "hidden-cap": (capped(4, answers=True, **HIDDEN), {}, (3, 3)),
    "hidden-cap-configured": (capped(4, answers=True, **HIDDEN), {CAP: "error"}, (3, 3)),
    "long-tail": (capped(2, path="a " * 20, answers=True), {CAP: "info"}, (3, 3)),
    "long-tail-under-a-cap": (
        capped(2, path="a " * 20, answers=True, attributes={"tracekit.max_turns": 50}),
        {},
        (3, 3),
    ),
}
OFF = {"enabled": False}
DECLARED = {
    "rung-in-settings": {"rung": 1},
    "configured-cap": {"max_turns": 5},
    "hidden-cap-configured": {"max_turns": 5},
    "own-threshold": {"checks": {TURNS: {"share": 0.9, "severity": "error"}}},
    "switched-off": {"checks": {TURNS: OFF, SEQUENCE: OFF}},
}


@pytest.fixture(scope="module")
def diagnosis(tmp_path_factory):
    traces = [
        run(agent, each) if isinstance(each, str) else run(agent, each[0], **each[1])
        for agent, (runs, _, _) in CASES.items()
        for each in runs
    ]
    with contextlib.chdir(tmp_path_factory.mktemp("signals")):
        return store_of(*traces, agents=DECLARED).diagnose(checks=()).to_dict()


def about(diagnosis, part, agent):
    return {
        row.get("check"): row
        for row in diagnosis[part]
        if row["agent"] == agent and row.get("check") in (None, TURNS, SEQUENCE, CAP)
    }


@pytest.mark.parametrize("agent", CASES)
def test_findings_and_verdict(diagnosis, agent):
    _, findings, rungs = CASES[agent]
    assert {id: f["severity"] for id, f in about(diagnosis, "findings", agent).items()} == findings
    verdict = about(diagnosis, "agents", agent)[None]
    assert (verdict["rung"], verdict["calls_for"]) == rungs


def test_a_cap_finding_shows_its_evidence(diagnosis):
    finding = about(diagnosis, "findings", "cap-4")[CAP]
    evidence = finding["evidence"]
    assert [evidence[key] for key in ("count", "of", "caps", "p50", "p95", "p99")] == [4, 100, [5], 3, 4, 5]
    assert evidence["interval"] == pytest.approx([0.0157, 0.0984], abs=1e-4)
    assert evidence["token_share"] == pytest.approx(20 / (20 + 96 * 3))
    assert (evidence["commonest_calls"], finding["wasted_tokens"], finding["run_id"]) == (
        {"a": 20},
        2200,
        None,
    )


def test_a_cap_says_how_it_is_known(diagnosis):
    bases = [
        about(diagnosis, "findings", a)[CAP]["evidence"]["cap_basis"] for a in ("pile-up", "configured-cap")
    ]
    assert bases == ["pile-up", "inferred"]
    assert "Set a turn limit" in about(diagnosis, "findings", "long-tail")[CAP]["advice"]


def test_what_cannot_be_judged_is_not_evaluated(diagnosis):
    few = about(diagnosis, "not_evaluated", "pipeline-29")
    assert {id: row["reason"] for id, row in few.items()} == dict.fromkeys(
        (TURNS, SEQUENCE, CAP), "needs 30 finished runs"
    )
    assert "max_turns" in about(diagnosis, "not_evaluated", "hidden-cap")[CAP]["fix"]
    assert not [row for row in diagnosis["not_evaluated"] if "crashed" in row["reason"]]


def test_a_chain_is_one_cause_and_is_not_told_to_add_a_router(diagnosis):
    chain = about(diagnosis, "findings", "pipeline-100")
    assert chain[TURNS]["cause_id"] == chain[SEQUENCE]["cause_id"]
    assert "router" not in chain[SEQUENCE]["advice"]
    assert "router" in about(diagnosis, "findings", "sequences-98")[SEQUENCE]["advice"]


def test_coverage_is_also_given_with_repeats_collapsed(diagnosis):
    finding = about(diagnosis, "findings", "repeats")[SEQUENCE]
    assert (finding["evidence"]["share"], finding["evidence"]["share_with_repeats_collapsed"]) == (0.98, 1)
    assert "Ignoring repeated calls, they cover 100%" in finding["message"]


def test_stated_cap_hits_count_where_model_calls_are_not_recorded():
    reasons = ["max_turns"] * 3 + ["completed"] * 27
    traces = [run("bare", "", answers=False, attributes={"tracekit.exit_reason": each}) for each in reasons]
    found = store_of(*traces).diagnose(checks=CAP).to_dict()["findings"]
    assert [finding["evidence"]["count"] for finding in found] == [3]


def test_unfinished_runs_are_in_flight_at_first_and_never_in_turn_statistics():
    rootless = []
    for start in (time.time_ns() - 60 * 10**9, time.time_ns() - 3600 * 10**9) * 3:
        trace = Trace(start)
        root = trace.agent("support")
        trace.turn(root, "Looking.")
        root["endTimeUnixNano"] = "0"
        rootless.append(trace)
    result = store_of(*rootless, *(run("support", "a b") for _ in range(30))).diagnose().to_dict()
    assert (result["runs"], result["in_flight"]) == (33, 3)
    assert about(result, "findings", "support")[TURNS]["evidence"]["of"] == 30
    assert any("never got a finished root" in note for note in result["notes"])


def test_a_chat_log_and_traces_of_one_agent_agree():
    paths = ["a b"] * 58 + ["c", "b a c"]

    def request(number, path):
        return [
            user("Please"),
            *(m for tool in path.split() for m in uses(tool)),
            says("Here it is."),
        ]

    chats = [
        chat(*map(request, (1, 2), pair), agent="logged") for pair in zip(paths[:30], paths[30:], strict=True)
    ]
    store = store_of(*(run("traced", path) for path in paths))
    store.ingest(write_lines(chats))
    result = store.diagnose().to_dict()
    logged, traced = (
        {
            id: (f["evidence"]["count"], f["evidence"]["of"])
            for id, f in about(result, "findings", agent).items()
        }
        for agent in ("logged", "traced")
    )
    assert logged == traced == {TURNS: (58, 60), SEQUENCE: (60, 60)}


def test_an_agent_that_delegates_stands_on_the_top_rung():
    trace = run("lead", "a")
    trace.turn(trace.agent("writer", trace.spans[0]), "A draft.")
    assert store_of(trace).diagnose().agents.select("agent", "rung").rows() == [("lead", 4), ("writer", 0)]


def test_a_table_with_turns_and_no_tools_is_not_evaluated():
    Path("log.csv").write_text("run_id,agent,turns\n" + "".join(f"r{n},a,4\n" for n in range(40)))
    store = tracekit.open()
    store.ingest("log.csv")
    result = store.diagnose()
    assert (
        result.agents["calls_for"].to_list() == [None] and "it is unknown whether" in result.agents["why"][0]
    )
    assert result.not_evaluated.filter(check=TURNS)["reason"].to_list() == ["tool calls are not recorded"]
