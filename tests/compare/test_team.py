import pytest
from builders import Trace, store_of

from tracekit.compare.team import price
from tracekit.core.errors import TracekitError


def sizes(**given):
    return {size.agents: size for size in price(given, {}).sizes}


def test_tokens_by_topology():
    found = sizes(context=2000, message=500, rounds=8)
    assert [found[n].shared_transcript for n in (1, 2, 4, 8)] == [34_000, 100_000, 328_000, 1_168_000]
    assert [found[n].final_window for n in (1, 2, 4, 8)] == [6000, 10_000, 18_000, 34_000]
    assert (found[4].broadcast, found[4].separate_contexts) == (304_000, 136_000)


def test_speed_up_without_coordination():
    found, team = sizes(serial=0.3, coordination=0), price({"serial": 0.3, "coordination": 0}, {})
    assert [round(found[n].speed_up, 2) for n in (2, 4, 8, 16)] == [1.54, 2.11, 2.58, 2.91]
    assert (round(team.ceiling, 2), team.best_size) == (3.33, None)


def test_best_size():
    found = sizes(serial=0.3, coordination=0.02)
    assert round(price({"serial": 0.3, "coordination": 0.02}, {}).best_size, 1) == 5.9
    assert [round(found[n].speed_up, 2) for n in (6, 16)] == [1.94, 1.55]


def test_chains():
    short, long = (price({"step_success": 0.95, "steps": n, "recall": 0.8}, {}).chain for n in (10, 20))
    assert [round(x, 3) for x in (short.success, long.success, long.with_gate)] == [0.599, 0.358, 0.818]
    assert round(long.step_success_needed, 4) == 0.9947
    # 1 failure a run, of which 0.8 are caught, and false alarms on 5% of 19 good steps.
    assert (long.steps_redone, long.steps_redone_needlessly) == pytest.approx((1.75, 0.95))


@pytest.mark.parametrize("given", [{"serial": 1.5}, {"agents": 0}, {"recall": float("nan")}, {"size": 3}])
def test_impossible_parameters_are_named(given):
    with pytest.raises(TracekitError, match=next(iter(given))):
        price(given, {})


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "fastest at 5.9 agents. No team can be more than 3.33 times"),
        ("--serial 1", "1 agent is fastest"),
        ("--serial 1 --coordination 0", "1 agent is fastest"),
        ("--coordination 0.5", "1 agent is fastest"),
        ("--coordination 0 --serial 0", "Each further agent helps."),
        ("--coordination 1e-200", "100,000"),
    ],
)
def test_the_best_size_in_words_without_a_store(tk, tmp_path, arguments, words):
    printed = tk("whatif", "team", *arguments.split()).out
    assert words in printed and "The work has a fixed size" in printed
    assert list(tmp_path.iterdir()) == []


def test_parameters_are_fitted_unless_given():
    trace = Trace()
    root = trace.agent()
    for t in range(1, 5):
        trace.turn(root, usage=(1000 + 200 * t, 10))
        trace.tool(root, "search", {"page": t}, "ok", error="down" if t == 1 else None)
    store = store_of(trace)
    team = store.whatif_team({"agents": 2}, agent="support")
    p = team.parameters
    assert (p.agents, p.rounds, p.context, p.message, p.steps, p.step_success) == (2, 4, 1000, 200, 4, 0.75)
    assert [team.origins[name] for name in ("agents", "context", "serial")] == ["given", "fitted", "default"]
    with pytest.raises(TracekitError, match="as its top-level agent"):
        store.whatif_team(agent="support", since="2100-01-01")
