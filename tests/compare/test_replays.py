import contextlib
import tomllib
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses
from pytest import approx

from tracekit.core import config_loading
from tracekit.core.config import Budget
from tracekit.core.errors import TracekitError
from tracekit.record.budget import Meter
from tracekit.report import whatifs


def run(calls, success=None, agent="support", ends="completed", usage=(90, 10)):
    """A turn of 100 tokens before each call, and one to finish. Each step takes a second.

    A call is the letter that is its argument, in capitals if it fails.
    """
    trace = Trace()
    root = trace.agent(agent, attributes={"tracekit.success": success, "tracekit.exit_reason": ends})
    for call in calls:
        trace.turn(root, usage=usage)
        trace.tool(root, "fetch", {"page": call.lower()}, error="down" if call.isupper() else None)
    trace.turn(root, "That is all.", usage)
    return trace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """2, 4 and 6 turns, of which the last run failed."""
    with contextlib.chdir(tmp_path_factory.mktemp("caps")):
        return store_of(run("a", True), run("Aab", True), run("AAAAA", False, ends="max_turns"))


@pytest.mark.parametrize(
    ("limit", "value", "runs", "successes", "turns"),
    [
        ("turns", 3, 2, 1, 1 + 3),
        ("turns", 4, 1, 0, 2),
        ("turns", 6, 0, 0, 0),
        ("tokens", 300, 2, 1, 1 + 3),
        ("tokens", 301, 1, 0, 2),  # The turn that passes the limit is still paid for.
        ("seconds", 4.5, 2, 1, 2 + 4),  # Turns begin after 1, 3, 5... seconds.
        ("seconds", 7, 1, 0, 2),
        ("tool_calls", 2, 2, 1, 1 + 3),
        ("tool_calls", 3, 1, 0, 2),
        ("retries", 0, 2, 1, 3 + 5),
        ("retries", 1, 1, 0, 4),
    ],
)
def test_each_limit(store, limit, value, runs, successes, turns):
    (found,) = store.whatif_caps({limit: [value]})[0].replays
    assert (found.runs_cut, found.successes_cut) == (runs, successes)
    assert (found.turns_saved, found.tokens_saved) == approx((turns / 12, turns / 12))
    assert found.usd_saved == approx(turns * (90 * 2.5 + 10 * 10) / 1e6)


def test_the_recommendation_is_a_valid_setting(store):
    (found,) = store.whatif_caps()
    assert found.recommended == {"turns": 5, "seconds": 10, "tokens": 480, "tool_calls": 4, "retries": 1}
    Path("tracekit.toml").write_text(whatifs.settings(found))
    assert tomllib.loads(whatifs.settings(found))["agents"]["support"]["max_turns"] == 5
    assert config_loading.load().agents["support"].budget.tokens == 480


def test_caps_in_words(tk, store):
    printed = tk("whatif", "caps", "--turns", 3, "--db", store.path).out
    assert (
        "A limit of 3 turns would have saved 33% of tokens and cut off 1 of 2 runs that did the task."
        in printed
    )
    assert "1 run already stopped at a limit" in printed
    assert "Runs stopped" in tk("whatif", "caps", "--db", store.path).out
    assert "No finished runs" in tk("whatif", "caps", "--since", "2100-01-01", "--db", store.path).out
    with pytest.raises(TracekitError, match="no limit called"):
        store.whatif_caps({"steps": [3]})


def test_retries_agree_with_the_live_budget_and_the_check():
    wanted = {"ABCd": 1, "AbAbAa": 3, "AaAaAa": 1, "AA": 2, "abc": 1}
    agents = {calls: {"budget": {"retries": limit}} for calls, limit in wanted.items()}
    store = store_of(*(run(calls, agent=calls) for calls in wanted), agents=agents)
    assert {each.agent: each.recommended["retries"] for each in store.whatif_caps()} == wanted
    assert "over-budget" not in store.diagnose().findings["check"]
    for each in store.whatif_caps({"retries": [0, 1, 2, 3]}):
        for replay in each.replays:
            meter, stops = Meter(Budget(retries=replay.value), None), []
            for call in each.agent:
                meter.called("fetch", call.lower(), call.isupper())
                stops.append(meter.reached())
            assert replay.runs_cut == any(stops), (each.agent, replay.value)


def test_a_few_runs_with_usage_do_not_speak_for_all():
    store = store_of(run("a"), *(run("abc", usage=None) for _ in range(3)))
    (found,) = store.whatif_caps({"turns": [2]})
    assert "saved 43% of model calls and cut off 3 of 4 runs that ended normally" in found.replays[0].summary
    assert "Only 1 of 4 runs record tokens" in found.notes[0]


def refund(n):
    options = [f"slot-{n}-{at}" for at in range(5)]
    return chat(
        user(f"Refund order A-10{n}"),
        uses(
            "get_order", {"order": f"A-10{n}", "region": "eu"}, {"payment": {"id": f"pay-{n}"}, "at": options}
        ),
        uses("refund", {"payment": f"pay-{n}", "order": n * "x" + "?"}),
        uses("book", {"slot": options[n]}),
        uses("close", {"payment": f"pay-{n}"}),
        says("All settled."),
    )


def test_a_pipeline_follows_arguments_from_call_to_call(tk):
    store = store_of(*map(refund, range(4)), chat(user("Hours?"), uses("search"), says("Nine to five.")))
    (found,) = store.whatif_pipeline()
    (route,) = found.paths
    assert [(flow.call, flow.argument, flow.source) for flow in route.flows] == [
        (1, "order", "the request"),
        (1, "region", "a constant"),
        (2, "order", "written by the model"),
        (2, "payment", "result.payment.id of call 1"),
        (3, "slot", "somewhere in the result of call 1"),
        (4, "payment", "result.payment.id of call 1"),
    ]
    assert (found.still_agent, found.model_calls, found.model_calls_saved) == (approx(0.2), 22, 8)
    printed = tk("whatif", "pipeline", "--db", store.path).out
    assert "20% of requests would still need the agent. That saves at most 8 of 22" in " ".join(
        printed.split()
    )


def test_a_pipeline_prices_the_turns_that_it_saves():
    store = store_of(*(run("abc") for _ in range(4)), *(run("ab") for _ in range(3)))
    (found,) = store.whatif_pipeline(top=1)
    assert (found.paths[0].tokens_saved, found.still_agent) == (800, approx(3 / 7))
    assert found.usd_saved == approx(8 * (90 * 2.5 + 10 * 10) / 1e6)
