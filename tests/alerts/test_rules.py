from pathlib import Path

import pytest
from alert_traffic import add, lie, look, refund, runs, said
from builders import store_of

import tracekit


def with_rules(*rules):
    support = runs(-10, 0, 40, lambda n: lie(success=False) if n % 10 == 9 else refund(success=True))
    old = runs(-100, -90, 40, lambda n: lie(success=False))
    sales = runs(-10, 0, 5, lambda n: refund(success=False, tool="send_quote", reply="Hello."), agent="sales")
    return store_of(
        *support, *old, *sales, alerts={"kinds": [], "rules": [{"name": "mine"} | each for each in rules]}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "found"),
    [
        (
            {"measure": "failure_rate", "above": 0.05},
            [
                (
                    "support",
                    "The share of failed runs in the last 1d is 10%, over 40 runs, which is above the limit of 5%.",
                )
            ],
        ),
        ({"measure": "failure_rate", "above": 0.1}, []),
        ({"measure": "failure_rate", "above": 0.5, "min_runs": 5}, [("sales", "is 100%, over 5 runs")]),
        ({"measure": "failure_rate", "above": 0.5, "window": "1w"}, [("support", "in the last 1w is 55%")]),
        (
            {"below": 10},
            [("sales", "The number of runs in the last 1d is 5, which is below the limit of 10.")],
        ),
        ({"below": 10, "agent": "support"}, []),
        (
            {"check": "phantom-action", "above": 3},
            [("support", "runs with phantom-action in the last 1d is 4,")],
        ),
        (
            {"check": "phantom-action", "measure": "share", "above": 0.09},
            [("support", "is 10%, over 40 runs")],
        ),
        ({"measure": "cost_usd", "below": 1}, []),  # Unknown is not zero.
        (
            {"query": "tool-reliability", "column": "failure_rate", "above": 0.05},
            [
                (
                    None,
                    "failure_rate of tool issue_refund in the last 1d is 0.1, which is above the limit of 0.05.",
                )
            ],
        ),
        ({"query": "tool-reliability", "column": "failure_rate", "above": 0.05, "agent": "sales"}, []),
    ],
)
def test_thresholds(rule, found):
    result = look(with_rules(rule))
    assert result.problems == [] and len(result.alerts) == len(found)
    for alert, (agent, words) in zip(result.alerts, found, strict=True):
        assert (alert.agent, alert.title) == (agent, "mine") and words in alert.details


def test_a_query_of_ones_own():
    Path("long.sql").write_text("SELECT count(*) AS n FROM steps WHERE status = 'failed'; ")
    [alert] = look(with_rules({"query": "long.sql", "column": "n", "above": 0})).alerts
    assert alert.details.startswith("n in the last 1d is 4,")


@pytest.mark.slow
def test_a_rule_clears_only_after_staying_within_its_limit():
    store = with_rules({"agent": "sales", "above": 2, "window": "1h"})
    add(store, runs(0, 1, 3, agent="sales"), runs(2, 3, 3, agent="sales"))
    told = {hour: said(look(store, hour)) for hour in (1, 2, 3, 4, 6, 7)}
    assert {hour: each for hour, each in told.items() if each} == {
        1: [("open", "rule")],
        7: [("cleared", "rule")],
    }


def test_a_deleted_rule_is_forgotten():
    store = with_rules({"below": 10})
    assert len(look(store).open) == 1
    result = look(tracekit.open(store.path, alerts={"kinds": []}))
    assert (result.alerts, result.open) == ([], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"agent": "suport"}, "did you mean support?"),
        ({"check": "phantom"}, "did you mean phantom-action?"),
        ({"query": "tool-reliabilty", "column": "x"}, "did you mean tool-reliability?"),
        ({"query": "tool-reliability", "column": "failures"}, "no column of numbers called 'failures'"),
        ({"query": "gone.sql", "column": "x"}, "gone.sql cannot be read"),
        ({"window": "9w"}, "The longest is 4w."),
    ],
)
def test_a_broken_rule_is_reported_and_the_others_still_apply(rule, words):
    result = look(with_rules({"above": 1} | rule, {"name": "other", "below": 10}))
    assert [each.title for each in result.alerts] == ["other"]
    [problem] = result.problems
    assert problem.startswith("The rule 'mine' was not applied") and words in problem


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("", "needs `above` or `below`"),
        ('above = 5\nmeasure = "failure_rate"', "write 5% as 0.05"),
        ('above = 1\nquery = "cap-hits"', "both `query` and `column`"),
        ("abov = 1", "did you mean above?"),
        ('above = 1\nwindow = "an hour"', "rules[0].window"),
        ('above = 1\n[[alerts.rules]]\nname = "mine"\nabove = 2', "the same name"),
    ],
)
def test_bad_rules_are_refused_with_the_file(lines, words):
    Path("tracekit.toml").write_text(f'[[alerts.rules]]\nname = "mine"\n{lines}')
    with pytest.raises(tracekit.TracekitError, match=r"tracekit\.toml") as error:
        tracekit.open()
    assert words in str(error.value)


@pytest.mark.slow
def test_a_rule_on_a_rate_clears_when_traffic_is_too_thin_for_its_window():
    store = with_rules({"agent": "support", "measure": "failure_rate", "above": 0.05})
    assert said(look(store)) == [("open", "rule")]
    add(store, runs(0, 96, 24, lambda n: refund(success=True)))
    assert [said(look(store, hour)) for hour in (96, 99)] == [[], [("cleared", "rule")]]


def test_only_a_run_id_is_taken_for_an_example():
    Path("mine.sql").write_text(
        "SELECT name, any_value(result) AS example, count(*) AS n FROM steps WHERE status = 'failed' GROUP BY 1"
    )
    result = look(with_rules({"query": "mine.sql", "column": "n", "above": 0}))
    assert result.alerts and "PLANTED" not in str(result.to_dict())


def test_a_rule_whose_check_cannot_look_is_not_applied():
    rule = {"name": "lies", "check": "phantom-action", "above": 0}
    store = store_of(*runs(-1, 0, 5, lambda n: lie()), content="drop", alerts={"rules": [rule]})
    assert "phantom-action could not look at 5 of the 5 runs" in look(store).problems[0]
