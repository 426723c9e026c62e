"""Ship, don't ship or not yet known."""

import contextlib
import json
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses

from tracekit.report import comparison
from tracekit.report.markdown import render

TASKS = 24


def arm(variant, done, tokens=100, empty=0, crashes=0, trials=1, tasks=TASKS):
    """`done` tasks succeed, `empty` end on an empty answer, which is an error, and `crashes` end in an error."""
    for task in range(tasks):
        for _ in range(trials):
            trace = Trace()
            labels = {
                "variant": variant,
                "task_id": f"t{task}",
                "success": None if done is None else task < done,
                "exit_reason": "error" if task < crashes else "completed",
            }
            root = trace.agent(attributes={f"tracekit.{key}": value for key, value in labels.items()})
            trace.turn(root, "I will look.", (tokens, 0))
            trace.tool(root, "read", {"task": task}, "The text.")
            trace.turn(root, "" if task < empty else "It is a short text.", (tokens, 0))
            yield trace


# variant -> its runs, its verdict, the decision, and part of the reason
CASES = {
    "better": ({"done": 24}, "better", "ship", "does the task more often"),
    "better-dearer": ({"done": 24, "tokens": 200}, "better", "ship", "2 times the cost"),
    "same": ({"done": 12}, "equivalent", "ship", "as good as"),
    "same-cheaper": ({"done": 12, "tokens": 50}, "equivalent", "ship", "0.5 times the cost"),
    "same-dearer": ({"done": 12, "tokens": 200}, "equivalent", "don't ship", "but it takes 2 times the cost"),
    "worse-cheaper": ({"done": 0, "tokens": 50}, "worse", "don't ship", "less often"),
    "unclear": ({"done": 15}, "inconclusive", "not yet known", "more runs"),
    "one-new-error": ({"done": 24, "empty": 1}, "better", "not yet known", "empty-answer in 1 run"),
    "many-errors": (
        {"done": 24, "empty": 12},
        "better",
        "don't ship",
        "empty-answer in 50% of runs, up from 0%",
    ),
    "unlabelled": ({"done": None, "tokens": 50}, "no outcomes", "not yet known", "without outcomes"),
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    arms = {
        "base": {"done": 12},
        "flawed": {"done": 12, "empty": 1},
        "crashing": {"done": None, "crashes": 12},
    }
    arms |= {name: case[0] for name, case in CASES.items()}
    with contextlib.chdir(tmp_path_factory.mktemp("decisions")):
        return store_of(*(run for name, how in arms.items() for run in arm(name, **how)))


@pytest.mark.slow
@pytest.mark.parametrize("variant", CASES)
def test_decision(store, variant):
    _, verdict, action, reason = CASES[variant]
    (pair,) = store.compare("base", variant, margin=0.15).comparisons
    assert (pair.verdict, pair.decision.action) == (verdict, action)
    assert reason in pair.decision.reason
    if verdict == "inconclusive":
        assert pair.decision.more_runs == pytest.approx(2 * (pair.tasks_needed - TASKS), rel=0.1)


@pytest.mark.slow
def test_an_error_that_the_baseline_has_too_does_not_block(store):
    assert store.compare("flawed", "one-new-error").comparisons[0].decision.action == "ship"


@pytest.mark.slow
@pytest.mark.parametrize(("empty", "action"), [(5, "not yet known"), (12, "don't ship")])
def test_an_error_needs_as_many_tasks_as_a_reason_does(empty, action):
    store = store_of(*arm("a", 12), *arm("b", 24, empty=empty))
    assert store.compare("a", "b").comparisons[0].decision.action == action


@pytest.mark.slow
def test_an_error_that_decides_is_not_listed_as_unchanged():
    """Only 4 of the 10 runs with the error failed, which is too few for a failure reason to have changed."""

    def side(name, empty):
        for task in range(40):
            answer = says("" if task in empty else "It is a short text.")
            yield chat(user("Read it"), uses("read"), answer, variant=name, task_id=task, success=task > 3)

    result = store_of(*side("a", ()), *side("b", range(10))).compare("a", "b")
    (pair,) = result.comparisons
    assert pair.decision.action == "don't ship" and "empty-answer in 25% of runs" in pair.decision.reason
    (reason,) = (each for each in pair.failure_reasons.reasons if each.check == "empty-answer")
    assert (reason.change, reason.variant.runs, reason.counts_all_runs) == ("added", 10, True)
    assert "clear" not in render(comparison.page(result)).partition("It is not yet clear")[0]


@pytest.mark.slow
def test_without_outcomes_more_crashes_decide(store):
    (pair,) = store.compare("unlabelled", "crashing").comparisons
    assert (pair.verdict, pair.decision.action) == ("no outcomes", "don't ship")


@pytest.mark.slow
def test_every_format_opens_with_the_decisions(store, tk):
    result = tk(
        "compare", "base", "better", "worse-cheaper", "--db", store.path, "-o", "c.md", "-o", "c.html"
    )
    for text in (result.out, Path("c.md").read_text(), Path("c.html").read_text()):
        places = [text.index(part) for part in ("Ship better:", "ship worse-cheaper:", "is better than")]
        assert places == sorted(places)


@pytest.mark.slow
@pytest.mark.parametrize(("gate", "code", "action"), [("cost", 1, "don't ship"), ("turns", 0, "ship")])
def test_the_decision_agrees_with_the_gates(store, tk, gate, code, action):
    result = tk(
        "compare", "base", "better-dearer", "--db", store.path, "--json", "--fail-on", gate, status=code
    )
    assert json.loads(result.out)["comparisons"][0]["decision"]["action"] == action


def test_pass_k_goes_up_to_each_sides_trials():
    store = store_of(*arm("a", 1, trials=13, tasks=2), *arm("b", 2, trials=11, tasks=2))
    result = store.compare("a", "b")
    assert result.variants["a"].pass_hat_k == {str(k): 0.5 for k in range(1, 14)}
    assert list(result.comparisons[0].pass_hat_k)[-1] == "11"
    page = render(comparison.page(result))
    assert "all 11 tries | 50% | 100% |" in page and "all 13 tries | 50% | – |" in page
