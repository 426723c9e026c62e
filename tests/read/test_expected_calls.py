"""Expected calls in chat lines and tables."""

import csv
import io
import json

import pytest
from builders import chat, says, user, uses
from derive.support import derived, from_spans, read, run_of

REFUND = [{"tool": "refund", "arguments": {"order": 7}}]


def expected(run):
    return run.expected and json.loads(run.expected)


def talk(**fields):
    return chat(user("Refund 7"), uses("search"), says("No"), **fields)


def table(column, *cells):
    text = io.StringIO()
    rows = ([f"r{number}", 2, "search", cell] for number, cell in enumerate(cells))
    csv.writer(text).writerows([["run_id", "turns", "tool_sequence", column], *rows])
    return text.getvalue().encode()


@pytest.mark.parametrize("field", ["expected", "expected_calls", "expectedActions", "reference_tool_calls"])
@pytest.mark.parametrize(
    "calls",
    [
        REFUND,
        REFUND[0],
        json.dumps(REFUND),
        [{"name": "refund", "kwargs": {"order": 7}}],
        [{"type": "tool_use", "id": "t", "name": "refund", "input": {"order": 7}}],
        [{"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}],
    ],
)
def test_the_usual_shapes_are_one(field, calls):
    assert expected(run_of(talk(**{field: calls}))) == REFUND


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ({"expected": ["search", "refund"]}, ["search", "refund"]),
        ({"expected": ["issue_refund"]}, ["issue_refund"]),
        ({"expected": ["refund"], "tools": [{"name": "refund"}]}, ["refund"]),
        ({"expected": []}, []),
        ({"metadata": {"expected_tools": "refund > notify"}}, ["refund", "notify"]),
        ({"expected_tools": [{"name": "refund", "args": {}}]}, ["refund"]),
    ],
)
def test_names_alone_expect_any_arguments(fields, tools):
    assert expected(run_of(talk(**fields))) == [{"tool": tool} for tool in tools]


@pytest.mark.parametrize(
    "fields",
    [
        {"expected": "search"},
        {"expected": ["Paris", "Rome"]},
        {"expected": [1, 2]},
        {"expected": [{"name": "Ada", "age": 36}]},
        {"expected": {"answer": 42}},
        {"expected_tool_calls": 3},
        {"expected_tools": "n/a"},
        {"expected_tools": "true"},
        {"expected_actions": "The agent should refund the order"},
    ],
)
def test_answers_counts_and_prose_are_not_calls(fields, caplog):
    assert run_of(talk(**fields)).expected is None
    assert not caplog.messages


def test_calls_win_over_a_list_of_tools():
    assert expected(run_of(talk(expected_tools=["refund"], expected_calls=REFUND))) == REFUND


def test_a_malformed_list_warns_once_and_keeps_the_runs(caplog):
    runs = derived(talk(), *(talk(id=n, expected_calls=[{"args": {"pin": "Zebedee"}}]) for n in "ab")).runs
    assert [run.expected for run in runs] == [None] * 3
    (warning,) = caplog.messages
    assert warning.startswith("log:2: ") and "call 1 names no tool" in warning and "Zebedee" not in warning


def test_a_tables_cells_hold_json_python_or_names():
    runs = derived(table("Expected calls", json.dumps(REFUND), repr(REFUND), "refund; notify", "[]", "")).runs
    assert list(map(expected, runs)) == [REFUND, REFUND, [{"tool": "refund"}, {"tool": "notify"}], [], None]


def test_expected_arguments_never_become_a_tag():
    run = run_of(table("expected", '[{"tool":"refund","arguments":{"order":7}}]'))
    assert (expected(run), run.tags) == (REFUND, "{}")


def test_a_column_of_expected_answers_stays_a_tag():
    runs = derived(table("expected", "Paris", '["Rome"]', "[]")).runs
    assert [(run.expected, json.loads(run.tags)["expected"]) for run in runs] == [
        (None, "Paris"),
        (None, '["Rome"]'),
        (None, "[]"),
    ]


@pytest.mark.parametrize(("column", "mapped", "found"), [("gold", "gold", REFUND), ("expected", "", None)])
def test_map_names_or_skips_the_column(column, mapped, found):
    spans, _ = read(table(column, json.dumps(REFUND)), mapping={"expected": mapped})
    assert expected(from_spans(spans).runs[0]) == found


def test_one_of_a_runs_step_rows_may_hold_them():
    first = {"run_id": "r", "step": 1, "kind": "user", "text": "Refund 7", "expected_calls": REFUND}
    assert expected(run_of(first, {"run_id": "r", "step": 2, "kind": "tool", "tool": "search"})) == REFUND
