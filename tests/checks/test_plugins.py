"""A user's own checks."""

import json
from pathlib import Path

import pytest
from builders import Trace, cli, store_of

import tracekit
from tracekit.checks import registry
from tracekit.core import config_loading

PLUGIN = '''
import tracekit


@tracekit.check("long-run", severity="error", mast="2.3")
def long_run(data, *, limit: int = 2):
    """A run took many turns.

    What to do: Take fewer.
    """
    for run_id, turns in data.runs.select("run_id", "turns").iter_rows():
        if turns > limit:
            extra = list(range(limit + 1, turns + 1))
            yield tracekit.Finding(message="Too long.", run_id=run_id, turns=extra, wasted_turns=extra)
'''


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_checks", registry.all_checks())


def run(turns):
    trace = Trace()
    root = trace.agent()
    for n in range(turns):
        trace.turn(root, f"Point {n}.")
    return trace


def test_a_file_beside_the_settings_adds_a_check_like_any_other():
    Path("team").mkdir()
    Path("team/mine.py").write_text(PLUGIN)
    Path("team/tracekit.toml").write_text('plugins = ["mine.py"]\n')
    store = store_of(run(2), run(4), config_file="team/tracekit.toml")
    result = store.diagnose()
    (problem,) = result.problems()
    assert (problem.title, problem.severity, problem.advice) == (
        "A run took many turns",
        "error",
        "Take fewer.",
    )
    assert (problem.agent, problem.wasted_tokens) == ("support", 220)
    assert result.blame.select("modes", "turn").rows() == [(["2.3"], 3)]
    assert result.modes.filter(mode="2.3").select("basis", "runs", "of").rows() == [("indicative", 1, 2)]
    tuned = tracekit.open(store.path, config_file="team/tracekit.toml", checks={"long-run": {"limit": 1}})
    assert tuned.diagnose(checks="long-run").findings.height == 2


@pytest.mark.slow
def test_editing_a_check_gives_its_new_findings():
    Path("tracekit.toml").write_text('plugins = ["mine.py"]\n')
    store = store_of(run(4), plugins=[])

    def messages(source):
        Path("mine.py").write_text(source)
        printed = cli("diagnose", "--db", store.path, "--check", "long-run", "--json").stdout
        return [each["message"] for each in json.loads(printed)["findings"]]

    assert messages(PLUGIN) == ["Too long."]
    assert messages(PLUGIN.replace("Too long.", "Far too long.")) == ["Far too long."]


@pytest.mark.slow
def test_a_check_with_no_file_is_run_again_when_it_is_defined_again():
    store = store_of(run(4))
    for words in ("Too long.", "Far too long."):
        exec(PLUGIN.replace("Too long.", words), {"__name__": "notebook"})
        assert store.diagnose(checks="long-run").findings["message"].to_list() == [words]


def test_a_plugin_can_be_a_module(monkeypatch, tmp_path):
    Path("acme_checks.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    store = store_of(run(3), plugins=["acme_checks"])
    assert store.diagnose(checks="long-run").findings["message"].to_list() == ["Too long."]


def test_a_check_over_many_runs_can_find_or_abstain():
    @tracekit.check("busy", scope="agent")
    def busy(agent):
        yield tracekit.Finding(message=f"{agent.runs.height} runs.")
        yield tracekit.NotEvaluated("no rota", "add one")

    result = store_of(run(1), run(2)).diagnose(checks="busy")
    assert [(p.title, p.severity, p.messages) for p in result.problems()] == [
        ("busy", "warning", ["2 runs."])
    ]
    assert result.not_evaluated.rows() == [("busy", "support", "no rota", "add one", 2)]


@pytest.mark.parametrize("name", ["absent.py", "absent_module", "broken.py"])
def test_a_plugin_that_does_not_load_is_named(name):
    Path("broken.py").write_text("def (")
    with pytest.raises(tracekit.TracekitError, match=f"the plug-in {name} did not load"):
        registry.chosen((), config_loading.load(plugins=[name]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scope", "fields", "words"),
    [
        ("run", {"severity": "fatal"}, "not 'fatal'"),
        ("agent", {"severity": "fatal"}, "not 'fatal'"),
        ("run", {"run_id": None}, "needs the run_id"),
        ("run", {"run_id": "elsewhere"}, "needs the run_id"),
    ],
)
def test_a_malformed_finding_is_reported_as_a_crash(scope, fields, words):
    @tracekit.check("faulty", scope=scope)
    def faulty(data):
        yield tracekit.Finding(message="Wrong.", **{"run_id": data.runs["run_id"][0]} | fields)

    result = store_of(run(1)).diagnose(checks="faulty")
    (reason,) = result.not_evaluated["reason"]
    assert result.findings.is_empty() and reason.startswith("the check crashed") and words in reason


def test_two_findings_about_a_whole_run_are_both_kept():
    @tracekit.check("twice")
    def twice(data):
        for message in ("One.", "Two."):
            yield tracekit.Finding(message=message, run_id=data.runs["run_id"][0])

    assert sorted(store_of(run(1)).diagnose(checks="twice").findings["message"]) == ["One.", "Two."]
