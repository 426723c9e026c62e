import json
import random

import pytest
from builders import store_of, uses
from explain.support_runs import reasons, support

from tracekit.explain.expectations import Call, differences

REFUND = {"order": "A-17", "amount": 40}


def kinds(expected, made):
    found = differences(
        [Call(*each) for each in expected], [Call(*each) for each in made], {"refund", "cancel"}.__contains__
    )
    return [(each.kind, each.tool, each.argument) for each in found]


@pytest.mark.parametrize(
    ("expected", "made"),
    [
        pytest.param([("refund", REFUND)], [("refund", REFUND | {"note": "late"})], id="unlisted-argument"),
        pytest.param([("refund", None)], [("refund", REFUND)], id="only-the-tool-matters"),
        pytest.param([("refund", REFUND)], [("refund", None)], id="arguments-unrecorded"),
        pytest.param([("refund", REFUND)], [("refund", REFUND | {"amount": "40.0"})], id="number-as-text"),
        pytest.param([("refund", {"items": [1, 2]})], [("refund", {"items": [2, 1]})], id="list-order"),
        pytest.param(
            [("refund", {"to": [{"id": 1}]})], [("refund", {"to": [{"id": 1, "x": 2}]})], id="nested-extra"
        ),
        pytest.param(
            [("refund", {"note": "The parcel came late and was damaged"})],
            [("refund", {"note": "Late, damaged"})],
            id="prose",
        ),
        pytest.param([("refund", None), ("cancel", None)], [("cancel", {}), ("refund", {})], id="call-order"),
        pytest.param(
            [("refund", {"order": "[dropped:0123456789ab]"})], [("refund", REFUND)], id="one-was-pruned"
        ),
        pytest.param(
            [("refund", {"to": [{"a": 1}, {"a": 1, "b": 2}]})],
            [("refund", {"to": [{"a": 1, "b": 2}, {"a": 1, "b": 3}]})],
            id="specific-item-first",
        ),
        pytest.param([], [("get_order", {})], id="extra-lookup"),
        pytest.param([], [("refund", REFUND, 3, True)], id="extra-write-that-failed"),
        pytest.param([("refund", REFUND)], [("refund", {}, 3, True), ("refund", REFUND)], id="retried"),
        pytest.param(
            [("refund", None), ("refund", REFUND)], [("refund", REFUND), ("refund", {})], id="specific-first"
        ),
    ],
)
def test_what_is_no_difference(expected, made):
    assert kinds(expected, made) == []


@pytest.mark.parametrize(
    ("expected", "made", "found"),
    [
        ([("refund", REFUND)], [], [("missing-write", "refund", "")]),
        ([("refund", REFUND)], [("refund", REFUND, 3, True)], [("missing-write", "refund", "")]),
        ([("get_order", None)], [], [("missing-call", "get_order", "")]),
        ([("refund", REFUND)], [("refund", REFUND)] * 2, [("extra-write", "refund", "")]),
        (
            [("refund", REFUND)],
            [("refund", REFUND | {"amount": 4})],
            [("wrong-argument", "refund", "amount")],
        ),
        ([("refund", REFUND)], [("refund", {"order": "A-17"})], [("wrong-argument", "refund", "amount")]),
        (
            [("refund", {"zip": "01234"})],
            [("refund", {"zip": "1234"})],
            [("wrong-argument", "refund", "zip")],
        ),
        ([("refund", {"to": [1, 1]})], [("refund", {"to": [1]})], [("wrong-argument", "refund", "to")]),
        ([("refund", {"to": []})], [("refund", {"to": "all"})], [("wrong-argument", "refund", "to")]),
        ([("get_order", {"id": 1})], [("get_order", {"id": 2})], [("wrong-argument", "get_order", "id")]),
        ([("get_order", {"id": 1})], [("get_order", {"id": 2})] * 2, [("missing-call", "get_order", "")]),
        (
            [("refund", None)],
            [("cancel", {})],
            [("missing-write", "refund", ""), ("extra-write", "cancel", "")],
        ),
    ],
)
def test_each_kind_of_difference(expected, made, found):
    assert kinds(expected, made) == found


@pytest.mark.parametrize(
    ("name", "expected", "given"),
    [
        ("address", "12 Main Street, Springfield, IL 62701", "99 Oak Road, Dallas, TX 75001"),
        ("reason", "no longer needed", "ordered by mistake"),
        ("id", 1234567890123456789, 1234567890123456790),
        ("tree", *(json.loads('{"a":' * 400 + leaf + "}" * 400) for leaf in "12")),
    ],
)
def test_values_that_only_look_alike_differ(name, expected, given):
    assert kinds([("refund", {name: expected})], [("refund", {name: given})]) == [
        ("wrong-argument", "refund", name)
    ]


def test_chance_among_many_rare_differences_is_no_reason():
    chance = random.Random(0)
    runs = [
        support(uses(f"update_field{chance.randrange(12)}"), id=n, success=chance.random() < 0.5, expected=[])
        | {"agent": f"agent{n % 5}"}
        for n in range(300)
    ]
    assert reasons(store_of(*runs).why(), "expectation") == []


def test_a_run_that_called_nothing_keeps_its_expected_calls():
    runs = [support(*[refund()] * n, id=n, success=n == 1, expected=["issue_refund"]) for n in range(2)]
    assert [each.failed for each in reasons(store_of(*runs).why(), "expectation")] == [1]
    assert "could not be compared" in store_of(runs[0]).why().agents[0].notes[-1]


def test_an_expected_tool_whose_name_says_nothing_counts_as_a_write():
    runs = [
        support(*[uses("取消订单")] * n, id=n, success=n == 1, expected_calls=["取消订单"]) for n in range(3)
    ]
    assert sorted(each.id.rpartition("-")[0] for each in reasons(store_of(*runs).why(), "expectation")) == [
        "extra-write",
        "missing-write",
    ]


def refund(**changes):
    return uses("issue_refund", REFUND | changes)


def test_stated_calls_give_one_reason_for_each_kind_with_both_values():
    expected = [{"tool": "issue_refund", "arguments": REFUND}]
    store = store_of(
        *(support(refund(), id=f"ok{n}", success=True, expected=expected) for n in range(4)),
        *(support(uses("get_order"), id=f"missing{n}", success=False, expected=expected) for n in range(3)),
        *(support(refund(amount=4), id=f"wrong{n}", success=False, expected=expected) for n in range(2)),
        support(refund(), uses("cancel_order"), id="extra", success=False, expected=expected),
        support(refund(), id="mystery", success=False, expected=expected),
    )
    why = store.why()
    missing, wrong, extra = reasons(why, "expectation")
    assert [(each.failed, each.succeeded) for each in (missing, wrong, extra)] == [(3, 0), (2, 0), (1, 0)]
    assert why.agents[0].weakly_explained == 0
    assert wrong.examples[0].text == "issue_refund got amount = 4; expected 40."
    assert [part.name for part in wrong.parts] == ["issue_refund(amount)"]
    assert (
        store.show(extra.examples[0].run_id).steps.filter(step=extra.examples[0].step)["name"].item()
        == "cancel_order"
    )
    assert [store.show(run_id).run["source_id"] for run_id in why.unexplained] == ["mystery"]
    for id in (wrong.id, wrong.parts[0].id):
        assert sorted(store.runs(reason=id)["source_id"]) == ["wrong0", "wrong1"]


def test_a_difference_that_successful_runs_have_too_is_no_reason():
    expected = ["get_policy", "issue_refund"]
    store = store_of(*(support(refund(), id=n, success=n % 2 == 0, expected=expected) for n in range(8)))
    assert reasons(store.why()) == []


def test_successful_runs_of_a_task_stand_in_for_expected_calls_and_are_marked_weaker():
    store = store_of(
        *(support(refund(key=f"k{n}"), id=f"ok{n}", task_id="t", success=True) for n in range(3)),
        support(refund(key="k8", amount=4), id="wrong", task_id="t", success=False),
        support(refund(key="k9", amount=5), id="unknown", task_id="t"),
        support(refund(amount=4), id="other task", task_id="u", success=False),
    )
    why = store.why()
    (reason,) = reasons(why)
    assert [part.name for part in reason.parts] == ["issue_refund(amount)"]  # The key differs in every run.
    assert (reason.failed, reason.succeeded, reason.no_outcome) == (1, 0, 1)
    assert reason.caveat.startswith("Weaker evidence")
    assert (why.agents[0].unexplained, why.agents[0].weakly_explained) == (1, 1)
    assert why.review["reasons"].to_list() == [[reason.id]]


@pytest.mark.slow
def test_expected_calls_work_without_outcomes_and_from_a_label():
    store = store_of(support(refund(), id="a"), support(uses("get_order"), id="b"))
    for run in "ab":
        store.label(run, expected=["issue_refund"])
    why = store.why()
    assert [(each.title, each.no_outcome) for each in reasons(why)] == [
        ("The agent left out a required write", 1)
    ]
    assert store.show(why.review["run_id"][0]).run["source_id"] == "b"


@pytest.mark.slow
@pytest.mark.parametrize("content", ["redact", "drop"])
def test_privacy_does_not_change_the_counts(content):
    expected = [{"tool": "issue_refund", "arguments": {"to": "ada@example.com", "amount": 40}}]
    runs = [
        support(refund(to=address), id=address, success=address.startswith("ada"), expected=expected)
        for address in ("ada@example.com", "bob@example.com")
    ]
    why = store_of(*runs, content=content).why()
    assert [(part.name, part.failed, part.succeeded) for part in reasons(why)[0].parts] == [
        ("issue_refund(to)", 1, 0)
    ]
    assert "example.com" not in str(why.to_dict())
