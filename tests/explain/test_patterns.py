import random

import polars as pl
import pytest
from builders import store_of, uses
from explain.support_runs import drawn, reasons, skips_policy, support

from tracekit.explain import mining
from tracekit.explain.patterns import signature


def mostly(rule):
    return lambda tools, fields, chance: chance.random() < (0.85 if rule(tools, fields) else 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fails", "title"),
    [
        (skips_policy, "The agent called get_invoice without first calling get_policy"),
        (mostly(lambda tools, _: "track_parcel" in tools), "The agent called track_parcel"),
        (mostly(lambda tools, _: "get_customer" not in tools), "The agent never called get_customer"),
        (mostly(lambda _, fields: fields["variant"] == "v2"), "The run had variant = v2"),
        (
            mostly(lambda tools, f: "get_invoice" in tools and f["region"] == "eu"),
            'The agent called get_invoice with region = "eu"',
        ),
    ],
)
def test_a_planted_pattern_is_found_once_and_called_an_association(fails, title):
    store = store_of(*drawn(300, fails))
    (reason,) = reasons(store.why())
    assert (reason.kind, reason.title) == ("pattern", title)
    assert "association" in reason.caveat and "tasks that it was not found on" in reason.caveat
    outcomes = store.runs(reason=reason.id)["success"]
    assert (reason.failed, reason.succeeded) == ((~outcomes).sum(), outcomes.sum())
    assert reason.summary.startswith(f"{reason.failed} of the {len(outcomes)} runs that ")


def test_errors_that_differ_only_in_their_ids_are_one_pattern():
    def run(n):
        error = [f"Error: account {n} is locked", f"Error: page {n} not found", "ok"][n % 3]
        return support(uses("get_account", {"n": n}, error), uses("get_order"), id=n, success=n % 3 > 0)

    (reason,) = reasons(store_of(*map(run, range(90))).why(), "pattern")
    assert reason.title == 'The agent got an error from get_account: "Error: account … is locked"'
    assert (reason.failed, reason.succeeded) == (30, 0)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("order A-17 not found", "order B-9921 not found", True),
        ("No user 'ada'", "No user 'bob'", True),
        ("cannot mail ada@example.com", "cannot mail bob@example.org", True),
        ("Traceback:\n  a.py\nKeyError: 'x'", "Traceback:\n  main.py in run\nKeyError: 'y'", True),
        ("user not found", "order not found", False),
        ("HTTP 403", "HTTP 503", False),
    ],
)
def test_error_signatures(first, second, same):
    assert (pl.select(signature(pl.lit(pl.Series([first, second])))).n_unique() == 1) is same


def test_a_trait_of_one_hard_task_is_no_pattern():
    hard = [support(uses("get_visa"), id=f"hard{n}", task_id="hard", success=False) for n in range(30)]
    runs = drawn(120, lambda tools, fields, chance: chance.random() < 0.2)
    assert [each for each in reasons(store_of(*hard, *runs).why()) if "get_visa" in each.title] == []


def test_an_omitted_argument_and_a_tag_are_found_among_a_few_kinds_of_task():
    def run(n):
        call = uses("get_fare", {} if n % 5 == 0 else {"cabin": f"c{n}"})
        tags = {"passenger_type": "child" if n % 7 == 0 else "adult"}
        return support(call, id=n, task_id=n % 3, tags=tags, success=bool(n % 5 and n % 7))

    assert [each.title for each in reasons(store_of(*map(run, range(210))).why())] == [
        "The agent called get_fare without the argument cabin",
        "The run had passenger_type = child",
    ]


def test_a_tag_that_restates_the_outcome_is_no_pattern():
    runs = drawn(120, lambda tools, fields, chance: chance.random() < 0.4)
    tagged = [run | {"tags": {"final_grade": "A" if run["success"] else "F"}} for run in runs]
    assert reasons(store_of(*tagged).why()) == []


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.06, 0.5])
def test_outcomes_that_depend_only_on_the_task_seldom_give_a_pattern(rate):
    chance, found = random.Random(3), 0
    runs = pl.DataFrame({"row": range(400)}).with_columns(
        agent=pl.lit("a"), unit=pl.col("row") // 4, fold=pl.col("row") // 4
    )
    shares = [chance.uniform(0.02, 0.5) for _ in range(150)]
    pairs = [
        (task * 4 + trial, trait)
        for trait, share in enumerate(shares)
        for task in range(100)
        if chance.random() < share
        for trial in range(4)
        if chance.random() < 0.8
    ]
    shown = (
        pl.DataFrame(pairs, ["row", "trait"], orient="row").group_by("trait").agg("row").sort("trait")["row"]
    )
    kinds = pl.Series(["called"] * len(shown))
    for _ in range(30):
        success = [ok for _ in range(100) for ok in [chance.random() > rate] * 4]
        found += bool(mining.confirmed(kinds, shown, runs.with_columns(success=pl.Series(success))))
    assert found <= 2
