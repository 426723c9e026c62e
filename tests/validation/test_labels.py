"""Labels, singly and from files, and dismissals."""

import gzip
import json
import re
from pathlib import Path

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines

import tracekit

PAGE = (Path(__file__).parents[2] / "docs/labels.md").read_text(encoding="utf-8")


@pytest.fixture
def store():
    talk = [user("Go"), says("One", "lead"), says("Two", "coder"), says("Three", "lead")]
    names = [("a", "t1", "old"), ("b", "t1", "new"), (17, "t2", "old")]
    return store_of(*(chat(*talk, id=id, task_id=task, variant=variant) for id, task, variant in names))


def failures(store):
    query = "SELECT source_id, key, value FROM labels JOIN runs USING (trace_id) WHERE kind = 'failure'"
    found = {(id, key): json.loads(value) for id, key, value in store.sql(query).rows()}
    return {key: each.get("turns") or each["present"] for key, each in found.items()}


def outcomes(store):
    return {id: (ok, score) for id, ok, score in store.runs().select("source_id", "success", "score").rows()}


def test_labels_are_replaced_and_removed(store):
    store.label("a", success=True, score=0.5, team="red", modes={"1.3": [2, 3], "tool-loop": False})
    assert store.label("a", {"success": "no", "1.3": False}).labels == 2
    assert outcomes(store)["a"] == (False, 0.5) and store.runs(where={"team": "red"}).height == 1
    assert failures(store) == {("a", "1.3"): False, ("a", "tool-loop"): False}
    assert store.label("a", ["success", "1.3", "never-set"], remove=True).labels == 2
    assert outcomes(store)["a"] == (None, 0.5)
    assert store.label("a", remove=True).labels == 3
    assert store.sql("FROM labels").is_empty()


def test_a_mistake_labels_nothing(store):
    for run, labels, message in [
        ("t1", {"success": True}, "matches 2 runs"),
        ("zz", {"success": True}, "no run has"),
        ("a", {"score": 1, "success": "maybe"}, "true or false"),
        ("a", {"score": "high"}, "a number"),
        ("a", {"score": "nan", "success": True}, "cannot be 'nan'"),
        ("a", {"1.9": True}, "not a MAST mode"),
        ("a", {"modes": ["tool-lop"]}, "did you mean tool-loop"),
        ("a", {"1.3": [4]}, "the run has 3"),
        ("a", {"1.3": [0]}, "from 1"),
        ("a", {"turns": 9}, "cannot be set"),
        ("a", {}, "no label"),
    ]:
        with pytest.raises(tracekit.TracekitError, match=message):
            store.label(run, labels)
    assert store.sql("FROM labels").is_empty()


@pytest.mark.slow
def test_files_as_they_are_saved(store):
    rows = [
        {"id": "a", "success": True, "score": 0.5, "modes": {"1.3": True}},
        {"id": 17, "success": False, "modes": {"1.3": False}},
    ]
    plain = "id,success,score,1.3\na,true,0.5,true\n17,false,,false\n"
    for content in [
        plain.encode(),
        gzip.compress(plain.encode()),
        'sep=;\r\nReview\r\n\r\nID;Passed;Score;1,3\r\na;Yes;0,5;x\r\n;;;\r\n"17,0";No;#N/A;0\r\n'.encode(
            "utf-8-sig"
        ),
        "Source ID\tOutcome\tScore\tFM-1.3\na\tpass\t50%\tTRUE\n17\tfail\t\tFALSE\n".encode("utf-16"),
        b"id,failed,score,modes\na,0,.5,1.3 Step repetition\n17,1,,none\n",
        b"id,success,score,mode,present\na,1,0.5,1.3,1\n17,0,,1.3,0\n",
        "\n".join(map(json.dumps, rows)).encode(),
        json.dumps(rows, indent=1).encode("utf-16"),
        json.dumps({"labels": rows}).encode(),
        json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in rows}).encode(),
    ]:
        Path("labels").write_bytes(content)
        assert store.label(file="labels").problems == [], content
        assert outcomes(store) == {"a": (True, 0.5), "17": (False, None), "b": (None, None)}, content
        assert failures(store) == {("a", "1.3"): True, ("17", "1.3"): False}, content
        assert store.label(file="labels", remove=True).labels == 5


def test_bad_rows_are_reported_by_line_and_the_rest_kept(store):
    Path("l.csv").write_text(
        "task_id,variant,success,level\nt1,old,yes,\nt1,,no,\nt9,,no,\nt2,,perhaps,\n,,yes,\nt1,old,no,\nt2,new,no,\nt1,,,hard\n"
    )
    problems = store.label(file="l.csv").problems
    words = ["matches 2 runs", "no run has", "true or false", "names no run", "earlier row", "variant 'new'"]
    assert [(p.line, word in p.message) for p, word in zip(problems, words, strict=True)] == [
        (line, True) for line in range(3, 9)
    ]
    assert outcomes(store) == {"a": (True, None), "b": (None, None), "17": (None, None)}
    assert store.runs(where={"level": "hard"}).height == 2


def test_files_without_labels_are_refused(store):
    for content in (
        b"",
        b"name,success\na,1\n",
        b"id\na\n",
        b"PK\x03\x04",
        b'[{"id": "a"',
        b"\x1f\x8b\x08",
        b"[1]",
    ):
        Path("labels").write_bytes(content)
        done = store.label(file="labels")
        assert (done.labels, len(done.problems)) == (0, 1), content


def test_a_list_denies_only_what_its_file_looks_for_and_a_blank_denies_nothing(store):
    rows = [{"id": "a", "modes": ["1.3", 2.1]}, {"id": "b", "modes": ["2.1"]}, {"id": 17, "modes": None}]
    store.label(file=write_lines(rows))
    assert failures(store) == {
        ("a", "1.3"): True,
        ("a", "2.1"): True,
        ("b", "1.3"): False,
        ("b", "2.1"): True,
    }


def test_turns_and_blame_are_read_and_prose_is_not_kept(store):
    messages = [user("Go"), says("One"), says("Two")]
    row = {"id": "a", "mistake_agent": "coder", "mistake_message": 2, "messages": messages, "notes": "secret"}
    done = store.label(file=write_lines([row, {"id": "b", "repeated_turns": [2, 3], "agent": "coder"}]))
    assert failures(store) == {("a", "blame"): [2], ("b", "1.3"): [2, 3]}
    assert done.ignored == ["agent", "messages", "notes"] and set(store.runs()["agent"]) == {"lead"}


def test_the_documented_files_load(store):
    for text in re.findall(r"```(?:csv|json)\n(.*?)```", PAGE, re.DOTALL):
        Path("labels").write_text(text.replace("run-1", "a").replace("run-2", "b"))
        done = store.label(file="labels")
        assert (done.runs, done.problems, done.ignored) == (2, [], [])


def test_labels_stay_on_their_agent_when_one_trace_holds_several_runs():
    batch = Trace()
    job = batch.span("job")
    for name in ("first", "second"):
        batch.turn(batch.agent(name, job), "Done")
    store = store_of(batch, group_by="agent")
    store.label(store.runs(agent="second")["run_id"][0], success=False, modes=["1.3"])
    assert tracekit.open(store.path, group_by="trace").runs()["success"].to_list() == [False]
    assert store.runs().select("agent", "success").rows() == [("first", None), ("second", False)]
    assert store.validate().scores.select("runs", "unlabelled").row(0) == (1, 1)


def test_outcomes_survive_joining_traces_but_turn_numbers_do_not():
    traces = [Trace(), Trace()]
    for trace in traces:
        trace.turn(trace.agent(attributes={"session.id": "s"}), "Done")
    store = store_of(*traces)
    store.label(traces[1].id[:8], success=False, modes={"1.3": [1], "2.1": False})
    joined = tracekit.open(store.path, group_by="session.id")
    assert joined.runs()["success"].to_list() == [False]
    assert joined.validate().scores.select("against", "unit").unique().rows() == [("1.3", "run")]


@pytest.mark.slow
def test_findings_about_one_run_or_many_are_dismissed_and_restored():
    lie = chat(
        user("Refund 7"), uses("issue_refund", {}, "Error: declined"), says("I have refunded the order.")
    )
    chain = [
        chat(user("Owed?"), uses("get_bill"), uses("list_payments"), says("$4."), id=n, agent="bills")
        for n in range(30)
    ]
    store = store_of(lie, *chain)
    before = store.diagnose().findings
    ids = [
        before.filter(check="phantom-action")["finding_id"][0],
        before.filter(agent="bills")["finding_id"][0],
    ]
    for id in (*ids, ids[0]):
        store.dismiss(id, "known")
    assert set(before["finding_id"]) - set(store.diagnose().findings["finding_id"]) == set(ids)
    assert store.sql("SELECT trace_id = '' FROM labels ORDER BY 1").rows() == [(False,), (True,)]
    for id in ids:
        store.dismiss(id, undo=True)
    assert store.diagnose().findings.equals(before)
    for undo in (False, True):
        with pytest.raises(tracekit.TracekitError, match="abc"):
            store.dismiss("abc", undo=undo)
