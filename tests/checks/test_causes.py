"""Findings with one cause are one problem, and what they waste is counted once."""

import contextlib

import pytest
from builders import Trace, store_of

from tracekit.checks import rates, registry

CHECKS = [*registry.with_role("loop"), "redundant-read", "turn-cap-tail", "over-budget"]


def run(agent, calls, cap=None, usage=(100, 10)):
    """A turn for each letter, which is what it searches for. A capital fails. Each turn costs a cent."""
    trace = Trace()
    root = trace.agent(agent, attributes={"tracekit.max_turns": cap})
    for letter in calls:
        request = {"type": "tool_call", "id": f"call_{len(trace.spans) + 1}", "name": "search"}
        output = {"gen_ai.output.messages": [{"role": "assistant", "parts": [request]}]}
        trace.turn(root, usage=usage, attributes=output | {"tracekit.cost_usd": usage and 0.01})
        error = "timed out" if letter.isupper() else None
        trace.tool(root, "search", {"for": letter}, None if error else f"about {letter}", error=error)
    if not cap:
        trace.turn(root, "Here it is.", usage)
    return trace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("causes")):
        return store_of(
            run("storm", "AAAAA"),
            run("reader", "aaaa"),
            run("twice", "aaaxyzbbb"),
            run("unmetered", "aaaa", usage=None),
            run("spender", "aaaaaa"),
            run("late-spender", "aaauvwxyz"),
            *(run("habit", "AAAAA") for _ in range(2)),
            *(run("capped", "aaaaaaaa", cap=8) for _ in range(3)),
            run("capped", "aaavwxyz", cap=8),
            checks={"turn-cap-tail": {"min_runs": 4}},
            agents={"spender": {"budget": {"tool_calls": 3}}, "late-spender": {"budget": {"tool_calls": 7}}},
        )


@pytest.fixture(scope="module")
def diagnosis(store):
    return store.diagnose(checks=CHECKS)


def problems(diagnosis, agent):
    return [problem for problem in diagnosis.problems() if problem.agent == agent]


@pytest.mark.parametrize(
    ("agent", "checks", "runs", "turns"),
    [
        ("storm", {"retry-storm", "tool-loop", "step-repetition"}, 1, 4),
        ("reader", {"redundant-read", "tool-loop", "step-repetition"}, 1, 3),
        ("habit", {"retry-storm", "tool-loop", "step-repetition"}, 2, 8),
    ],
)
def test_one_loop_is_one_problem_and_its_turns_count_once(diagnosis, agent, checks, runs, turns):
    (problem,) = problems(diagnosis, agent)
    assert checks <= set(problem.checks)
    assert (problem.runs, problem.wasted_tokens, problem.wasted_ms) == (runs, 110 * turns, 2000 * turns)
    assert problem.wasted_usd == pytest.approx(turns / 100)
    assert diagnosis.findings.filter(agent=agent)["wasted_tokens"].sum() >= 3 * problem.wasted_tokens


def test_the_total_counts_each_turn_once(store):
    waste = store.diagnose(agent="storm").waste
    assert waste == pytest.approx({"wasted_tokens": 440, "wasted_usd": 0.04, "wasted_ms": 8000})


def test_loops_that_lie_apart_have_their_own_causes(diagnosis):
    found = diagnosis.findings.filter(agent="twice", severity="warning")
    by_cause = found.group_by("cause_id").agg("turns")["turns"].to_list()
    assert sorted(by_cause) == [[[2, 3]] * 2, [[8, 9]] * 2]


def test_unknown_waste_is_not_zero(diagnosis):
    (problem,) = problems(diagnosis, "unmetered")
    assert (problem.wasted_tokens, problem.wasted_usd, problem.wasted_ms) == (None, None, 6000)


@pytest.mark.parametrize(("agent", "count"), [("spender", 1), ("late-spender", 2)])
def test_a_budget_passed_within_a_loop_is_part_of_it(diagnosis, agent, count):
    found = problems(diagnosis, agent)
    assert (len(found), sum("over-budget" in problem.checks for problem in found)) == (count, 1)


def test_loops_that_run_into_the_cap_are_part_of_it(store, monkeypatch):
    monkeypatch.setattr(rates, "CONFIDENT_RUNS", 4)
    result = store.diagnose(checks=CHECKS, agent="capped")
    cap, early_loop = result.problems()
    assert (cap.checks[0], cap.runs, cap.wasted_tokens) == ("turn-cap-tail", 4, 32 * 110)
    assert "tool-loop" in cap.checks
    assert (early_loop.runs, early_loop.wasted_tokens) == (1, 220)
    assert result.waste["wasted_tokens"] == 32 * 110


def test_a_cap_finding_on_few_runs_is_not_hidden_behind_the_loops(diagnosis):
    loops, cap = problems(diagnosis, "capped")
    assert (loops.runs, cap.checks, cap.severity) == (4, ["turn-cap-tail"], "info")
