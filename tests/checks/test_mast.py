"""MAST modes, families and blame."""

import contextlib
import json

import polars as pl
import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

from tracekit.core.config import Settings
from tracekit.diagnosis import mast
from tracekit.store import labels
from tracekit.store.database import Database

OPENING = "To solve this I first need to understand how the parser treats comments."


def sound(agent):
    return chat(user("Go"), uses("search"), says("Here it is."), agent=agent)


def looping(agent):
    return chat(user("Go"), *(uses("search") for _ in range(3)), says("Here it is."), agent=agent)


def muddled():
    """The coder repeats itself from turn 4, and the planner starts over at turn 8."""
    notes = [(says(f"Note {n}.", "planner"), says("Still on it.", "coder")) for n in range(3)]
    middle = [message for note, reply in notes for message in (reply, note)]
    return chat(user("Go"), says(OPENING, "planner"), middle, says(OPENING, "planner"))


def traced(agent, tokens, attributes=None):
    trace = Trace()
    root = trace.agent(agent, attributes=attributes)
    for count, path in zip(tokens, "abab", strict=False):
        request = {"type": "tool_call", "id": f"call_{len(trace.spans) + 1}", "name": "read_file"}
        output = {"gen_ai.output.messages": [{"role": "assistant", "parts": [request]}]}
        trace.turn(root, usage=(count, 10), attributes=output)
        trace.tool(root, "read_file", {"path": path}, f"text of {path}")
    return trace


def without_content(agent):
    trace = Trace()
    trace.turn(trace.agent(agent))
    return trace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("mast")):
        store = store_of(
            traced("forgetful", [8000, 9000, 2000, 2500]),
            traced("capped", [100, 200], {"tracekit.max_turns": 2}),
            without_content("silent"),
        )
        hasty = chat(user("Go"), says("Let me check the logs."), agent="hasty")
        store.ingest(write_lines([*(sound("mixed") for _ in range(3)), looping("mixed"), muddled(), hasty]))
        return store


@pytest.fixture(scope="module")
def diagnosis(store):
    return store.diagnose()


def counts(rows, agent, key):
    return {name: (runs, of) for name, runs, of in rows.filter(agent=agent).select(key, "runs", "of").rows()}


def test_every_agent_has_all_fourteen_modes_with_their_basis(diagnosis):
    assert set(diagnosis.modes.group_by("agent").len()["len"]) == {14}
    basis = dict(diagnosis.modes.filter(agent="mixed").select("mode", "basis").rows())
    assert [basis[mode] for mode in ("1.3", "2.1", "3.2", "2.3")] == [
        "measured",
        "measured",
        "indicative",
        "judge only",
    ]
    assert diagnosis.modes.drop_nulls("score")["basis"].unique().to_list() == ["measured"]


@pytest.mark.parametrize(
    ("agent", "mode", "expected"),
    [
        pytest.param("mixed", "1.3", (1, 4), id="several-findings-count-one-run"),
        pytest.param("mixed", "2.1", (0, 4), id="examined-and-absent"),
        pytest.param("mixed", "2.3", (None, 0), id="judge-only"),
        pytest.param("mixed", "1.2", (None, 0), id="no-contract"),
        pytest.param("mixed", "2.5", (None, 0), id="no-team"),
        pytest.param("mixed", "1.4", (None, 0), id="no-token-counts"),
        pytest.param("planner", "2.6", (None, 0), id="no-tool-log"),
        pytest.param("planner", "1.1", (None, 0), id="no-calls-to-validate"),
        pytest.param("silent", "1.3", (None, 0), id="no-content"),
        pytest.param("forgetful", "1.4", (1, 1), id="only-info-checks"),
        pytest.param("hasty", "3.1", (0, 1), id="info-beside-firmer-checks"),
        pytest.param("capped", "1.5", (1, 1), id="cap-hit"),
    ],
)
def test_mode_counts(diagnosis, agent, mode, expected):
    assert counts(diagnosis.modes, agent, "mode")[mode] == expected


def test_modes_of_checks_that_did_not_run_are_not_evaluated(store):
    result = store.diagnose(checks="conversation-reset")
    assert result.modes.drop_nulls("runs")["mode"].unique().to_list() == ["2.1"]
    assert result.families.drop_nulls("rate")["family"].unique().to_list() == ["2"]


def test_a_family_has_a_rate_an_interval_and_a_remedy(diagnosis):
    row = diagnosis.families.filter(agent="mixed", family="1").row(0, named=True)
    assert [row[key] for key in ("rate", "low", "high")] == pytest.approx([0.25, 0.0456, 0.6994], abs=1e-4)
    assert row["remedy"].startswith("Tighten the specification")
    assert counts(diagnosis.families, "planner", "family") == {"1": (1, 1), "2": (1, 1), "3": (0, 1)}
    assert counts(diagnosis.families, "silent", "family")["2"] == (None, 0)


def test_blame_names_the_earliest_turn_and_its_agent(store, diagnosis):
    blame = diagnosis.blame.join(store.runs().select("run_id", lead="agent"), on="run_id")
    columns = ("modes", "turn", "agent", "check")
    assert blame.filter(lead="planner").select(columns).rows() == [
        (["1.3", "2.1"], 4, "coder", "step-repetition")
    ]
    assert blame.filter(lead="capped").select(columns).rows() == [(["1.5"], 2, "capped", "turn-cap-tail")]
    assert blame.filter(lead="mixed")["turn"].to_list() == [2]


def signs_of(*rows):
    return pl.DataFrame(rows, ["run_id", "check", "agent", "severity", "mode", "turn"], orient="row")


def test_blame_prefers_a_firm_sign_to_an_earlier_hint():
    signs = signs_of(
        ("r", "hint", "a", "info", "1.4", 1),
        ("r", "nowhere", "b", "error", "3.1", None),
        ("r", "firm", "c", "warning", "1.3", 5),
    )
    assert mast.blame(signs).rows() == [("r", ["1.3", "1.4", "3.1"], 5, "c", "firm")]


def test_the_judge_has_its_own_rate_from_its_random_sample():
    ids = ["a", "b", "c"]
    looked = pl.DataFrame({"run_id": ids, "agent": "lead"} | dict.fromkeys(mast.MODES, False))
    verdicts = pl.DataFrame(
        {"run_id": ids, "mode": "2.3", "present": [True, False, True], "random": [True, True, False]}
    )
    signs = signs_of(*((id, "judge", "lead", "warning", "2.3", 1) for id in "ac"))
    found = mast.modes(looked, signs, verdicts).filter(mode="2.3")
    assert found.select("runs", "judge_runs", "judge_of").rows() == [(None, 1, 2)]
    assert mast.families(looked, signs)["rate"].to_list() == [None] * 3


def test_no_runs_give_empty_tables(store):
    result = store.diagnose(since="2100-01-01").to_dict()
    assert result["mast"] == {"families": [], "modes": [], "runs": []}


def test_dropped_content_leaves_the_rate_of_repetition_as_it_is():
    result = store_of(sound("a"), looping("a"), content="drop").diagnose(checks="tool-loop")
    assert counts(result.modes, "a", "mode")["1.3"] == (1, 2)


def test_repetition_counts_the_info_findings_that_were_scored_and_its_family_does_not():
    polls = [uses("get_status", result=state) for state in ("queued", "running", "done")]
    result = store_of(chat(user("Go"), *polls, says("Here it is."), agent="a")).diagnose()
    assert result.findings.select("check", "severity").rows() == [("step-repetition", "info")]
    assert counts(result.modes, "a", "mode")["1.3"] == (1, 1)
    assert counts(result.families, "a", "family")["1"] == (0, 1)


def test_only_a_declared_scope_makes_a_role_examined():
    agents = {"a": {"budget": {"tokens": 9000}}, "b": {"contract": {"scope": ["src"]}}}
    on_spans = [
        traced(name, [100], {"tracekit.contract": json.dumps(terms)})
        for name, terms in (("d", {"scope": []}), ("e", {"goal": "Read."}))
    ]
    store = store_of(*on_spans, agents=agents)
    store.ingest(write_lines(map(sound, "abc")))
    modes = store.diagnose().modes
    assert modes.filter(mode="1.2")["runs"].to_list() == [None, 0, None, 0, None]


def test_resets_are_counted_among_all_runs_when_content_is_dropped():
    store = store_of(without_content("silent"), content="drop")
    store.ingest(write_lines([muddled(), sound("planner")]))
    modes = store.diagnose().modes
    assert [counts(modes, agent, "mode")["2.1"] for agent in ("planner", "silent")] == [(1, 2), (None, 0)]


def test_runs_that_share_a_trace_keep_their_own_verdicts():
    batch = Trace()
    job = batch.span("nightly")
    for name in "abc":
        batch.turn(batch.agent(name, job), "Here it is.")
    store = store_of(batch, group_by="agent")
    ids = dict(store.runs().select("agent", "run_id").rows())
    changes = [
        (ids[name], labels.VERDICT, "2.3", json.dumps({"present": present, "turn": 1, "random": True}))
        for name, present in zip("abc", (True, False, None), strict=True)
    ]
    with Database(Settings(db=str(store.path))).writing() as connection:
        labels.change(connection, changes, True)
    result = store.diagnose()
    judged = result.modes.filter(mode="2.3").select("judge_runs", "judge_of")
    assert judged.rows() == [(1, 1), (0, 1), (None, None)]
    assert result.blame.select("agent", "turn").rows() == [("a", 1)]
