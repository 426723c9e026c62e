"""Budgets, contracts, progress and item counts."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from record.support import named, reply, rows

import tracekit
from tracekit import Budget, Contract
from tracekit.record import budget
from tracekit.spans import attrs

PAGE = (Path(__file__).parents[2] / "docs/budgets.md").read_text(encoding="utf-8")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def spend(tokens):
    with tracekit.turn("gpt-4o") as turn:
        turn.usage(tokens, 0)


def call(name="fetch", arguments=None, result="ok"):
    with tracekit.tool(name, arguments) as each:
        each.result = result


def recorded(agent="a"):
    [span] = named(f"invoke_agent {agent}")
    return span.attributes


def test_the_documented_examples_print_what_they_show(capsys):
    exec("\n".join(blocks("python")), {})
    assert capsys.readouterr().out == "".join(blocks("text"))
    resumed = "SELECT b.exit_reason FROM invocations a JOIN invocations b ON a.resumed_from = b.run_id"
    assert rows(resumed) == [("budget",)]
    assert rows("SELECT items, items_escalated FROM invocations WHERE agent = 'triage'") == [(1000, 12)]


def test_the_documented_settings_are_the_defaults():
    Path("tracekit.toml").write_text(blocks("toml")[0])
    with tracekit.run("support") as run:
        assert (run.max_turns, run.budget.tokens, run.contract.scope) == (8, 50_000, [])
        call("issue_refund", {"order": 7})
    with tracekit.run("support", max_turns=2, budget={"tokens": 5}, contract={"proof": "test"}) as own:
        assert (own.max_turns, own.budget, own.contract) == (2, Budget(tokens=5), Contract(proof="test"))
    with tracekit.run("other") as other:
        assert (other.budget, other.remaining, other.limit_reached()) == (None, Budget(), None)
    [(cap, limits, contract)] = rows(
        f"SELECT turn_cap, budget, contract FROM invocations WHERE run_id = '{run.run_id}'"
    )
    assert (cap, json.loads(limits)["retries"]) == (8, 2)
    assert json.loads(contract) == {"goal": "Answer the customer", "scope": []}
    assert tracekit.open().diagnose(checks="unapproved-action").findings["run_id"].to_list() == [run.run_id]


@pytest.mark.parametrize(
    ("limit", "amount", "turns"),
    [("seconds", 25, 3), ("tokens", 24, 2), ("tool_calls", 4, 4), ("retries", 2, 3), ("retries", 0, 1)],
)
def test_each_limit_ends_the_loop_with_the_counts_so_far(clock, limit, amount, turns):
    with tracekit.run("a", max_turns=9, budget={limit: amount}) as run:
        for _ in run.turns():
            with run.turn() as turn:
                turn.record(reply(None, ("c", "fetch", {})))
            call(result="Error: down")
            clock.now += 10
    assert recorded()[attrs.EXIT_REASON] == "budget"
    counts = {"turns": turns, "seconds": 10 * turns, "tokens": 12 * turns, "tool_calls": turns}
    assert json.loads(recorded()[attrs.PROGRESS]) == counts | {"limit": limit}


@pytest.mark.parametrize(
    ("calls", "reached"),
    [
        pytest.param("a! a!", "retries", id="retry-failed"),
        pytest.param("a! b a!", "retries", id="other-call-between"),
        pytest.param("a! a", None, id="retry-succeeded"),
        pytest.param("a! a a!", None, id="success-between"),
        pytest.param("a! b!", None, id="other-arguments"),
    ],
)
def test_a_retry_repeats_a_failed_call(calls, reached):
    with tracekit.run("a", budget=Budget(retries=1)) as run:
        for number, each in enumerate(calls.split()):
            arguments = dict([("url", each[0]), ("deep", True)][:: -1 if number else 1])
            call("fetch", arguments, "Error: down" if "!" in each else "ok")
        assert run.limit_reached() == reached


def test_retries_are_counted_for_each_run_alone():
    with tracekit.run("lead", budget=Budget(retries=1)) as lead:
        call(result="Error: down")
        with tracekit.run("worker") as worker:
            call(result="Error: down")
            assert (worker.limit_reached(), worker.remaining.retries) == (None, 1)
            call(result="Error: down")
            assert (worker.limit_reached(), lead.limit_reached()) == ("retries", None)


def test_usage_given_twice_is_charged_once():
    with tracekit.run("a", budget=Budget(tokens=100)) as run, run.turn() as turn:
        turn.record(reply("Hi"))
        turn.usage(output_tokens=30)
        assert run.remaining.tokens == 60


def test_a_sub_agent_gets_no_more_than_is_left(clock):
    with tracekit.run("lead", budget=Budget(seconds=60, tokens=100, tool_calls=3)) as lead:
        spend(20)
        clock.now = 20
        assert lead.slice(0.25) == Budget(seconds=10, tokens=20, tool_calls=1)
        with (
            tracekit.run("greedy", budget=Budget(tokens=999, tool_calls=1)),
            tracekit.run("helper") as helper,
        ):
            spend(80)
            assert helper.limit_reached() == lead.limit_reached() == "tokens"
    for agent in ("greedy", "helper"):
        assert json.loads(recorded(agent)[attrs.BUDGET]) == {"seconds": 40, "tokens": 80, "tool_calls": 1}


def test_workers_in_threads_spend_from_one_budget():
    def work(_):
        with lead.tool("delegate"), tracekit.run("worker"):
            for _ in range(25):
                spend(3)

    with tracekit.run("lead", budget=Budget(tokens=1000, tool_calls=9)) as lead, tracekit.run("idle") as idle:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(8)))
        assert lead.remaining == idle.remaining == Budget(tokens=400, tool_calls=1)


def test_each_call_of_a_decorated_agent_has_a_full_budget():
    @tracekit.run(budget={"tokens": 10})
    def agent():
        spend(4)
        return tracekit.current_run().remaining.tokens

    assert [agent(), agent()] == [6, 6]


@pytest.mark.parametrize(("last", "reason"), [([("c", "fetch", {})], "budget"), ([], "completed")])
def test_leaving_after_being_told_of_a_limit_is_a_budget_stop_unless_the_work_was_done(last, reason):
    with tracekit.run("a", budget=Budget(tokens=5)) as run:
        with run.turn() as turn:
            turn.record(reply("Well", *last))
        assert run.limit_reached()
    assert recorded()[attrs.EXIT_REASON] == reason


def test_progress_outlasts_an_exception():
    with pytest.raises(TimeoutError), tracekit.run("a") as run:
        run.progress = "3 of 9 pages"
        raise TimeoutError
    with tracekit.run("b", resumed_from=run) as again:
        again.stop("needs_input", progress={"page": 5})
    found = rows("SELECT exit_reason, progress, resumed_from FROM invocations ORDER BY agent")
    assert found == [("timeout", "3 of 9 pages", None), ("needs_input", '{"page":5}', run.run_id)]


@pytest.mark.parametrize("content", ["keep", "drop"])
def test_prose_and_progress_are_content(provider, other_backend, monkeypatch, content):
    monkeypatch.setenv("TRACEKIT_CONTENT", content)
    contract = Contract(goal="secret goal", scope=["src"])
    with tracekit.run("a", contract=contract, tracer_provider=provider) as run:
        run.stop("budget", "secret progress")
    [span] = other_backend.get_finished_spans()
    assert span.attributes[attrs.CONTRACT] == '{"scope":["src"]}' and "secret" not in str(
        dict(span.attributes)
    )
    stored = str(rows("SELECT contract, progress FROM invocations"))
    assert "src" in stored and stored.count("secret") == (2 if content == "keep" else 0)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"budget": {"token": 5}}, "did you mean tokens"),
        ({"budget": Budget(tokens=-1)}, "tokens"),
        ({"budget": {"seconds": float("nan")}}, "seconds"),
        ({"budget": 5000}, "tracekit.Budget or a dict"),
        ({"contract": {"result": "("}}, "not a regular expression"),
        ({"contract": Contract(scope="src")}, "scope"),
    ],
)
def test_malformed_terms_are_refused(options, says):
    with pytest.raises(tracekit.TracekitError, match=says):
        tracekit.run("a", **options)


def test_impossible_shares_and_counts_are_not_taken(caplog):
    with tracekit.run("a") as run:
        run.items(3, escalated=4)
        with pytest.raises(tracekit.TracekitError, match="at most 1"):
            run.slice(25)
    assert attrs.ITEMS not in recorded() and "escalated=4" in caplog.text
