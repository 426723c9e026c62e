"""What `validate` counts, and what it leaves out."""

import json

import duckdb
import pytest
from builders import chat, says, store_of, user, write_lines

import tracekit
from tracekit.checks import registry
from tracekit.checks.results import Finding, NotEvaluated

# The check below flags turns that say "again", and cannot read a run that says "hidden".
RUNS = {
    "hit": ("go again again", {"modes": {"2.3": [2]}, "success": False, "blame": "b", "blame_turn": 2}),
    "false-alarm": ("go again", {"modes": {"2.3": False}, "success": False}),
    "miss": ("go on on on on", {"modes": {"2.3": [4, 5]}, "success": True, "blame": "a", "blame_turn": 5}),
    "quiet": ("go", {"modes": {"2.3": False}, "success": True, "flaky": True}),
    "no-turns": ("go on on again", {"modes": {"2.3": True}}),
    "unreadable": ("hidden", {"modes": {"2.3": True}}),
    "unlabelled": ("again", {"team": "red"}),
}
COUNTS = ("tp", "fp", "fn", "tn")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(registry, "_checks", registry.all_checks())

    @registry.check("says-again", mast="2.3")
    def says_again(data):
        for step in data.steps.filter(kind="model").iter_rows(named=True):
            if step["text"] == "again":
                yield Finding(
                    message="Again", run_id=step["run_id"], agent=step["agent"], turns=[step["turn"]]
                )
            elif step["text"] == "hidden":
                yield NotEvaluated("hidden", run_id=step["run_id"])

    talks = {
        id: [says(word, "ab"[n % 2]) for n, word in enumerate(text.split())] for id, (text, _) in RUNS.items()
    }
    store = store_of(*(chat(user("Go"), talk, id=id) for id, talk in talks.items()))
    assert (
        store.label(file=write_lines({"id": id} | labels for id, (_, labels) in RUNS.items())).problems == []
    )
    return store


def counts(validation, unit="run", predictor="subject"):
    return validation.scores.filter(unit=unit, predictor=predictor).select(COUNTS).rows()


def test_a_check_is_scored_per_run_and_per_turn_beside_baselines(store):
    done = store.validate(checks="says-again")
    assert done.scores.select("unit", "predictor", "runs", "unlabelled", "not_evaluated", *COUNTS).rows() == [
        ("run", "subject", 5, 1, 1, 2, 1, 1, 1),
        ("run", "always-yes", 5, 1, 1, 3, 2, 0, 0),
        ("run", "run-length", 5, 1, 1, 3, 0, 0, 2),
        ("turn", "subject", 4, 3, 0, 1, 2, 2, 6),
        ("turn", "always-yes", 4, 3, 0, 3, 8, 0, 0),
        ("turn", "run-length", 4, 3, 0, 2, 1, 1, 7),  # Turns 5 and 4, and a turn 3.
    ]
    assert done.blame.filter(unit="agent").select("over", "predictor", "right", "runs").rows() == [
        ("answered", "subject", 1, 1),
        ("answered", "first-worker", 1, 1),
        ("labelled", "subject", 1, 2),
        ("labelled", "first-worker", 1, 2),
    ]
    store.dismiss(store.show("false-alarm").findings.filter(check="says-again")["finding_id"][0])
    assert store.validate(checks="says-again").scores.equals(done.scores)


@pytest.mark.slow
def test_other_labels_groups_and_severities(store):
    assert store.validate().scores["subject"].unique().to_list() == ["mode 2.3"]
    assert counts(store.validate(checks="says-again", against="failure")) == [(2, 0, 0, 2)]
    assert counts(store.validate(checks="says-again", against="flaky")) == [(0, 0, 1, 0)]
    assert counts(store.validate(checks="says-again", severity="error")) == [(0, 0, 3, 2)]
    by_team = store.validate(checks="says-again", by="team").scores.filter(unit="run", predictor="subject")
    assert by_team.select("group", "runs", "unlabelled").rows() == [
        (None, 5, 1),
        ("(none)", 5, 0),
        ("red", 0, 1),
    ]
    too_few = store.validate(checks="low-turn-variance").scores
    assert too_few.select("against", "runs", "not_evaluated").row(0) == ("failure", 0, 4)


def test_the_judge_is_scored_on_the_runs_it_saw(store):
    verdicts = {"hit": {"present": True, "turn": 2, "agent": "B"}, "miss": {"present": False}, "quiet": {}}
    with duckdb.connect(store.path) as connection:
        for id, verdict in verdicts.items():
            sql = "INSERT INTO labels SELECT trace_id, NULL, 'verdict', '2.3', ?, now() FROM runs WHERE source_id = ?"
            connection.execute(sql, [json.dumps(verdict), id])
    done = store.validate(judge=True)
    assert done.scores.select("subject", "not_evaluated", *COUNTS).row(0) == ("judge 2.3", 4, 1, 0, 1, 0)
    assert counts(done, "turn") == [(1, 0, 2, 5)]
    assert done.blame.filter(predictor="subject", over="answered")["accuracy"].to_list() == [1, 1]


def test_what_cannot_be_scored_is_refused(store):
    for options, message in [
        ({"judge": True}, "no verdict"),
        ({"modes": "4.1"}, "not a failure mode"),
        ({"checks": "says-agin"}, "did you mean says-again"),
        ({"against": "team"}, "true or false"),
        ({"by": "teem"}, "did you mean team"),
        ({"where": {"team": "red"}}, "no outcome or failure label"),
        ({"agent": "nobody"}, "no run has an agent called"),
        ({"since": "2099-01-01"}, "no finished runs"),
    ]:
        with pytest.raises(tracekit.TracekitError, match=message):
            store.validate(**options)
