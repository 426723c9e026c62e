"""Aligning two runs, and choosing the second."""

import random
import re

import pytest
from builders import chat, says, store_of, user, uses

from tracekit.ui.reading.alignment import Step, align, differing_values


def calls(text):
    """Each word is a call: the tool's letter, then its arguments."""
    return [
        Step(at, "tool", word[0], "succeeded", None, word[1:], "ok") for at, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("a", "b", "differences"),
    [
        pytest.param("a1 b1", "a1 b1", [None, None], id="equal"),
        pytest.param("a1 b1 c1", "a1 c1", [None, "alone", None], id="extra-call"),
        pytest.param("a1 b1", "a1 b2", [None, "arguments"], id="other-arguments"),
        pytest.param("a1 b1", "a1 c1", [None, "tool"], id="other-tool"),
        pytest.param("a1 a2", "a2", ["alone", None], id="equal-arguments-pair-first"),
        pytest.param("a1 b1", "a1 c1 a1 b1", [None, "alone", "alone", None], id="common-start-stays-paired"),
        pytest.param(
            "x1 a1 b1", "a2 b2 x1", ["alone", "arguments", "arguments", "alone"], id="one-call-moved"
        ),
        pytest.param("", "a1", ["alone"], id="empty"),
    ],
)
def test_alignment(a, b, differences):
    assert [pair.difference for pair in align(calls(a), calls(b))] == differences


def test_long_runs_keep_every_step_and_fall_back_in_line():
    words = [f"{random.Random(at).choice('abc')}{at}" for at in range(900)]
    a, b = calls(" ".join(words)), calls(" ".join(words[:140] + words[170:]))
    pairs = align(a, b)
    assert [pair.a for pair in pairs if pair.a] == a and [pair.b for pair in pairs if pair.b] == b
    assert [pair.a.number for pair in pairs if pair.difference] == list(range(140, 170))


def test_differing_values_names_the_innermost_place():
    a, b = {"id": 1, "legs": [{"day": 3}], "note": None}, {"id": 1, "legs": [{"day": 4}, 5]}
    assert list(differing_values(a, b)) == [
        ("legs[0].day", "3", "4"),
        ("legs[1]", None, "5"),
        ("note", "null", None),
    ]


def attempt(id, request, tool, **fields):
    return chat(user(request), uses(tool), says(f"Bye from {id}."), id=id, **fields)


FAILED = attempt("a", "Cancel my hotel", "cancel", task_id="1", success=False)
TWIN = attempt("twin", "Cancel my hotel", "cancel", task_id="1", success=False)
SAME_TASK = attempt("task", "Something else", "look", task_id="1", success=True)
ALIKE = attempt("alike", "Cancel my hotel please", "cancel", task_id="2", success=True)
UNLIKE = attempt("unlike", "Stop the newsletter", "cancel", task_id="3", success=True)


@pytest.mark.parametrize(
    ("others", "chosen", "why"),
    [
        ([TWIN, SAME_TASK, ALIKE], "task", "a successful run of the same task"),
        ([TWIN, UNLIKE, ALIKE], "alike", "most similar successful run"),
        ([TWIN, attempt("far", "Hello", "look")], "twin", "B is its most similar run"),
    ],
)
def test_the_second_run_is_chosen_and_the_page_says_how(explore, others, chosen, why):
    page = explore(store_of(FAILED, *others)).get("/compare?a=a").text
    assert set(re.findall(r"Bye from (\w+)", page)) == {"a", chosen} and why in page


def test_what_cannot_be_compared_is_explained(explore):
    client = explore(store_of(FAILED))
    assert [client.get(f"/compare{each}").status_code for each in ("", "?a=a", "?a=a&b=nope")] == [
        400,
        404,
        404,
    ]
    same = client.get("/compare?a=a&b=a").text
    assert "No difference" in same and "First difference" not in same
