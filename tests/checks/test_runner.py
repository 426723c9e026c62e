"""The registry, stored findings, and checks that misbehave."""

import pytest
from builders import chat, says, store_of, user, uses, write_lines

import tracekit
from tracekit.checks import registry
from tracekit.checks.results import Finding
from tracekit.core import config_loading
from tracekit.diagnosis import execution

SIGNALS = ("low-turn-variance", "dominant-tool-sequence", "turn-cap-tail", "phantom-action")
BUILT_IN = registry.all_checks()


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    kept = {id: each for id, each in registry.all_checks().items() if id in SIGNALS}
    monkeypatch.setattr(registry, "_checks", kept)


def calls(count, agent="support"):
    return chat(user("Go"), *(uses("search") for _ in range(count)), says("Here it is."), agent=agent)


def many_calls(version=1):
    """Registers a check, and returns the list of how many runs each pass was given."""
    passes = []

    @registry.check("many-calls", version=version)
    def check(data, *, limit: int = 2):
        """A run made many calls."""
        passes.append(data.runs.height)
        for run_id, count in data.runs.select("run_id", "tool_calls").iter_rows():
            if count > limit:
                yield Finding(message="Many.", run_id=run_id)

    return passes


def found(store, **settings):
    return sorted(tracekit.open(store.path, **settings).diagnose().findings["agent"])


def test_only_new_runs_are_checked():
    passes, store = many_calls(), store_of(calls(1), calls(3))
    first = store.diagnose().to_dict()
    assert tracekit.open(store.path, lock_wait_seconds=5).diagnose().to_dict() == first
    store.ingest(write_lines([calls(4)]))
    assert (found(store), passes) == (["support"] * 2, [2, 1])


@pytest.mark.slow
def test_settings_and_versions_invalidate_stored_findings():
    many_calls()
    store = store_of(calls(1, "a"), calls(3, "b"))
    assert found(store) == ["b"]
    assert found(store, checks={"many-calls": {"limit": 0}}) == ["a", "b"]
    assert found(store, agents={"b": {"checks": {"many-calls": {"limit": 5}}}}) == []
    assert store.sql("FROM findings").is_empty()
    assert found(store) == ["b"]
    passes = many_calls()
    assert (found(store, claims={"ignore": ["x"]}), found(store), passes) == (["b"], ["b"], [2, 2])
    passes = many_calls(version=2)
    assert (found(store), passes, store.sql("FROM findings").height) == (["b"], [2], 1)


def test_a_setting_rechecks_only_the_checks_that_read_it():
    def changed(**settings):
        before, after = config_loading.load(), config_loading.load(**settings)
        per_run = {id: each for id, each in BUILT_IN.items() if each.scope == "run"}
        return {id for id, c in per_run.items() if execution.key_of(c, before) != execution.key_of(c, after)}

    assert changed(claims={"ignore": ["noted"]}) == {"phantom-action", "unreported-failure"}
    assert changed(agents={"a": {"budget": {"tokens": 5}}}) == {"over-budget"}
    assert changed(agents={"a": {"checks": {"retry-storm": {"times": 5}}}}) == {"retry-storm"}
    assert changed(tools={"wipe": {"irreversible": True}}) == {"unapproved-action"}
    assert changed(agents={"a": {"rung": 2}}) == set()
    assert "out-of-scope-write" in changed(agents={"a": {"contract": {"scope": ["src/*"]}}})
    assert "redundant-read" in changed(claims={"read_only": ["ping"]})


def test_a_check_that_is_off_runs_only_when_asked_for():
    many_calls()
    off = {"many-calls": {"enabled": False}}
    store = store_of(calls(3, "a"), calls(3, "b"), checks=off)
    assert store.diagnose(checks="many-calls").findings.height == 2
    assert store.diagnose().findings.is_empty()
    assert found(store, agents={"a": {"checks": off}}) == ["b"]


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["run", "agent"])
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: "not an outcome"], ids=["raises", "yields-junk"])
def test_a_crashing_check_is_reported_tried_again_and_costs_no_other(scope, fault):
    many_calls()
    tries = []

    @registry.check("broken", scope=scope)
    def broken(data):
        tries.append(1)
        yield fault()

    store = store_of(calls(3))
    for _ in range(2):
        result = store.diagnose()
        assert result.findings["check"].to_list() == ["many-calls"]
        assert result.not_evaluated.filter(check="broken")["reason"].item().startswith("the check crashed")
        assert result.crashed == ["broken"]
    assert len(tries) == 2


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        ({"turn-cap-tale": {}}, "did you mean turn-cap-tail"),
        ({"turn-cap-tail": {"min_hit": 1}}, "did you mean min_hits"),
        ({"turn-cap-tail": {"share": "most"}}, "turn-cap-tail.share"),
        ({"low-turn-variance": {"share": 95}}, "low-turn-variance.share"),
        ({"dominant-tool-sequence": {"top": 0}}, "dominant-tool-sequence.top"),
        ({"turn-cap-tail": {"severity": "fatal"}}, "turn-cap-tail.severity"),
    ],
)
def test_bad_check_settings_are_refused(checks, words):
    with pytest.raises(tracekit.TracekitError, match=words):
        registry.chosen((), config_loading.load(checks=checks))


def test_every_check_has_a_whole_page():
    for check in BUILT_IN.values():
        assert list(check.page) == ["What", "Why it matters", "False alarms", "What to do"], check.id


def test_each_agent_is_summed_up_as_if_it_were_alone():
    store = store_of(calls(1, "a"), calls(0, "b"), calls(4, "c"), calls(3, "a"), calls(2, "c"), calls(9, "a"))
    together = store.diagnose().agents
    assert together.select("agent", "runs", "median_turns").rows() == [("a", 3, 4), ("c", 2, 4), ("b", 1, 1)]
    assert together.rows() == [store.diagnose(agent=name).agents.row(0) for name in "acb"]
