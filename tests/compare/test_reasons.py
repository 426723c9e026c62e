"""The failure reasons that a variant removes or adds."""

import contextlib
import json
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

TASKS = 40
NONE = range(0)


def arm(variant, skips=NONE, cancels=NONE, fails=NONE, first=0, states=True, judged=True, **labels):
    """Each task is to update an order. On `skips` the agent does not, and on `cancels` it cancels it too."""
    for task in range(TASKS):
        order = {"order": f"o{task}"}
        calls = uses("get_order", order, "open")
        calls += [] if task in skips else uses("update_order", order)
        calls += uses("cancel_order", order) if task in cancels else []
        yield chat(
            user(f"Please see to order o{task}."),
            calls,
            says("Goodbye."),
            variant=variant,
            task_id=f"t{first + task}",
            success=task not in {*skips, *cancels, *fails} if judged else None,
            expected=[{"tool": "update_order", "arguments": order}] if states else None,
            **{"agent": "shop"} | labels,
        )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    arms = {
        "base": {"skips": range(16)},
        "swapped": {"cancels": range(16)},
        "improved": {"skips": range(4)},
        "shuffled": {"skips": range(8, 24)},
        "three-fixed": {"skips": range(13)},
        "renamed": {"agent": "shop-2"},
        "elsewhere": {"first": 100},
        "unstated": {"skips": range(16), "states": False},
        "unstated-extra": {"cancels": range(16), "states": False},
        "unstated-fixed": {"states": False},
        "unjudged": {"skips": range(16), "judged": False},
        "old": {"model": "m1", "version": "1", "tags": {"build": "a"}, "fails": range(2)},
        "new": {"model": "m2", "version": "2", "tags": {"build": "b"}, "fails": range(36)},
    }
    with contextlib.chdir(tmp_path_factory.mktemp("reasons")):
        return store_of(*(run for name, how in arms.items() for run in arm(name, **how)))


def changes(store, *names, **how):
    found = store.compare(*names, **how).comparisons[0].failure_reasons
    return [
        (each.change, each.id.rpartition("-")[0], each.baseline.runs, each.variant.runs)
        for each in found.reasons
        if each.change != "unclear"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "variant", "expected"),
    [
        ("base", "swapped", [("added", "extra-write", 0, 16), ("removed", "missing-write", 16, 0)]),
        ("base", "improved", [("fewer", "missing-write", 16, 4)]),
        ("improved", "base", [("more", "missing-write", 4, 16)]),
        ("base", "renamed", [("removed", "missing-write", 16, 0)]),
        pytest.param("base", "elsewhere", [("removed", "missing-write", 16, 0)], id="unpaired"),
        pytest.param(
            "unstated-extra", "unstated-fixed", [("removed", "extra-write", 16, 0)], id="against-peers"
        ),
        pytest.param("base", "shuffled", [], id="as-often-on-other-tasks"),
        pytest.param("base", "three-fixed", [], id="too-few-tasks"),
        pytest.param("base", "unstated", [], id="expected-calls-on-one-side"),
        pytest.param("base", "unjudged", [], id="outcomes-on-one-side"),
    ],
)
def test_only_significant_changes_are_named(store, baseline, variant, expected):
    assert sorted(changes(store, baseline, variant)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("by", "names"), [("variant", ("old", "new")), ("build", ("a", "b"))])
def test_what_tells_the_variants_apart_is_no_reason(store, by, names):
    (pair,) = store.compare(*names, by=by).comparisons
    assert pair.verdict == "worse"
    assert pair.failure_reasons.reasons == []
    assert pair.failure_reasons.variant_unexplained.runs == 36


@pytest.mark.slow
def test_ids_are_those_of_why(store):
    (reason,) = store.compare("base", "improved").comparisons[0].failure_reasons.reasons[:1]
    assert len(store.why(where={"variant": "base"}).run_ids(reason.id)) == reason.baseline.runs


@pytest.mark.slow
def test_every_format_gives_the_changes_under_the_decision(store, tk):
    files = ("c.md", "c.html", "c.json")
    result = tk("compare", "base", "swapped", "--db", store.path, *(x for f in files for x in ("-o", f)))
    for text in (result.out, Path("c.md").read_text(), Path("c.html").read_text()):
        parts = ("Not yet known", "Added:", "0 of 40 runs to 16 of 40 runs", "Removed:", "95% interval")
        places = [" ".join(text.split()).index(part) for part in parts]
        assert places == sorted(places)
    found = json.loads(Path("c.json").read_text())["comparisons"][0]["failure_reasons"]
    assert {each["change"]: each["parts"][0]["name"] for each in found["reasons"][:2]} == {
        "added": "cancel_order",
        "removed": "update_order",
    }


@pytest.mark.slow
def test_files_that_share_run_ids_are_kept_apart(tk):
    for name, skips in (("a", range(16)), ("b", NONE)):
        runs = [run | {"id": run["task_id"]} for run in arm(None, skips, agent=name)]
        write_lines(runs, f"{name}.jsonl")
    assert "Removed: The agent left out a required write, from 16" in tk("compare", "a.jsonl", "b.jsonl").out


def test_one_tool_can_get_worse_while_the_reason_does_not():
    def with_refund(run):
        return json.loads(json.dumps(run).replace("cancel_order", "refund_order"))

    store = store_of(*arm("a", cancels=range(16)), *map(with_refund, arm("b", cancels=range(16))))
    found = store.compare("a", "b").comparisons[0].failure_reasons.reasons
    assert {(each.change, each.title.partition(": ")[2]) for each in found if each.kind == "expectation"} == {
        ("removed", "cancel_order"),
        ("added", "refund_order"),
        ("unclear", ""),
    }


def lookups(variant, failed, tool=lambda task: "find_stock" if task % 2 else "find_price", **arguments):
    """Read-only tasks with no expected calls, so that only a pattern can explain a failure."""
    for task in range(160):
        given = {key: value(task) for key, value in arguments.items()}
        parts = user("What do we have?"), uses("list_items"), uses(tool(task), given), says("Some.")
        yield chat(*parts, agent="shop", variant=variant, task_id=f"t{task}", success=not failed(task))


@pytest.mark.slow
def test_a_pattern_of_one_side_is_not_lost_by_pooling():
    """Each side fails on the tool that the other gets right, so together neither tool stands out."""
    store = store_of(*lookups("a", lambda task: task % 2), *lookups("b", lambda task: not task % 2))
    assert not store.why().agents[0].reasons
    assert sorted(changes(store, "a", "b")) == [("added", "called", 0, 80), ("removed", "called", 80, 0)]


@pytest.mark.slow
def test_a_pattern_that_only_falls_with_all_failures_is_not_a_change():
    def failed(task):
        return task % 2 or task % 10 == 0

    store = store_of(*lookups("a", failed), *lookups("b", lambda task: failed(task) and task % 3))
    assert store.why(where={"variant": "a"}).agents[0].reasons
    assert changes(store, "a", "b") == []


@pytest.mark.slow
def test_a_tool_that_only_the_worse_side_has_is_no_reason():
    before = lookups("a", lambda task: task < 10, lambda _: "find_stock")
    store = store_of(*before, *lookups("b", lambda task: task < 120, lambda _: "find_stock_v2"))
    assert changes(store, "a", "b") == []


@pytest.mark.slow
def test_secrets_are_masked():
    def side(name, failed):
        return lookups(name, failed, lambda _: "find_stock", password=lambda t: "hunter_22" if t % 2 else t)

    store = store_of(*side("a", lambda _: False), *side("b", lambda task: task % 2))
    text = json.dumps(store.compare("a", "b").to_dict())
    assert "called find_stock with password" in text and "hunter_22" not in text


@pytest.mark.slow
def test_without_outcomes_findings_and_bad_exits_are_compared(tk):
    def traces(variant, empty, timeouts):
        for task in range(TASKS):
            trace = Trace()
            ending = "timeout" if task in timeouts else "completed"
            labels = {"variant": variant, "task_id": f"t{task}", "exit_reason": ending}
            root = trace.agent(attributes={f"tracekit.{key}": value for key, value in labels.items()})
            trace.turn(root, "" if task in empty else "It is a short text.")
            yield trace

    store = store_of(*traces("a", range(12), NONE), *traces("b", NONE, range(20, 35)))
    assert [(change, a, b) for change, _, a, b in changes(store, "a", "b")] == [
        ("added", 0, 15),
        ("removed", 12, 0),
    ]
    assert "not known to have failed" in " ".join(tk("compare", "a", "b", "--db", store.path).out.split())
