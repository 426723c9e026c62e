"""Expected calls as labels, and what privacy, pruning, export and upgrades do to them."""

import json
from pathlib import Path

import duckdb
import pytest
from builders import chat, says, store_of, user, uses, write_lines

import tracekit

MADE = {
    "to": "zebedee@example.com",
    "sum": 250.0,
    "items": [{"id": 1.0}],
    "at": {"city": "Ulm"},
    "note": "Hi",
}
WANTED = MADE | {"sum": 250, "items": [{"id": 1}], "note": "Quetzal"}
CALLS = [{"tool": "refund", "arguments": WANTED}, {"tool": "notify"}]


def talk(id="a", task="t1", **fields):
    return chat(user("Refund it"), uses("refund", MADE), says("Done"), id=id, task_id=task, **fields)


@pytest.fixture
def store():
    return store_of(talk("a"), talk("b"), talk("c", "t2", expected=[]))


def expected(store):
    return {id: text and json.loads(text) for id, text in store.runs().select("source_id", "expected").rows()}


def test_a_task_id_labels_all_its_runs_and_a_label_replaces_the_log(store):
    assert store.label("t1", expected=CALLS).runs == 2
    store.label("c", expected=["refund"])
    assert expected(store) == {"a": CALLS, "b": CALLS, "c": [{"tool": "refund"}]}
    assert set(store.runs()["tags"]) == {"{}"}
    store.label("t1", ["expected"], remove=True)
    store.label("c", remove=True)
    assert expected(store) == {"a": None, "b": None, "c": []}


def test_the_command_takes_json(store, tk):
    tk("label", "t1", f"expected={json.dumps(CALLS)}", "--db", store.path)
    assert expected(store)["b"] == CALLS


@pytest.mark.parametrize(
    ("run", "labels", "message"),
    [
        ("t1", {"expected": CALLS, "success": False}, "matches 2 runs"),
        ("t1", {"expected": "Paris"}, "matches 2 runs"),
        ("a", {"expected_calls": '[{"tool": "refund"'}, "neither JSON nor"),
        ("a", {"expected": [{"tool": "refund", "args": [7]}]}, "call 1 are not an object"),
    ],
)
def test_a_mistake_labels_nothing(store, run, labels, message):
    with pytest.raises(tracekit.TracekitError, match=message):
        store.label(run, labels)
    assert store.sql("FROM labels").is_empty()


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["Paris", "refund", '["Paris"]', "[refund]"])
def test_an_expected_answer_is_a_tag(store, answer, caplog):
    store.label("a", expected=answer)
    assert ("saved as a tag" in caplog.text) == answer.startswith("[")
    assert store.runs(where={"expected": answer}).select("source_id", "expected").rows() == [("a", None)]


def test_tool_names_as_text_are_also_a_tag(store):
    store.label("t1", expected_tools="notify")
    assert store.runs(where={"expected_tools": "notify"})["expected"].to_list() == ['[{"tool":"notify"}]'] * 2


def test_a_file_gives_them_by_task(store):
    rows = [
        {"task_id": "t1", "expected": CALLS},
        {"task_id": "t2", "expected": "Paris"},
        {"task_id": "t2", "expected_calls": [7]},
    ]
    done = store.label(file=write_lines(rows))
    assert ([problem.line for problem in done.problems], done.ignored) == ([3], [])
    assert expected(store) == {"a": CALLS, "b": CALLS, "c": []}
    assert store.runs(where={"expected": "Paris"}).height == 1


def differing(store):
    made = json.loads(store.sql("SELECT arguments FROM steps WHERE kind = 'tool'").item())
    refund, notify = expected(store)["a"]
    assert (refund["tool"], notify) == ("refund", {"tool": "notify"})
    return [name for name, value in refund["arguments"].items() if made[name] != value]


def holds(store, text):
    return any(text in str(store.sql(f"FROM {table}").rows()) for table in ("spans", "labels", "runs"))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["log", "label", "label with other settings"])
@pytest.mark.parametrize("content", ["keep", "redact", "drop"])
def test_hidden_arguments_compare_as_the_real_ones(source, content):
    store = store_of(talk(expected=CALLS if source == "log" else None), content=content)
    if source != "log":
        (store if source == "label" else tracekit.open(store.path)).label("a", expected=CALLS)
    assert differing(store) == ["note"]
    assert (holds(store, "zebedee"), holds(store, "Quetzal")) == (content == "keep", content != "drop")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["log", "label", "exported label"])
def test_pruning_empties_them(source):
    store = store_of(talk(expected=CALLS if source == "log" else None))
    if source != "log":
        store.label("a", expected=CALLS)
    if source == "exported label":
        store.export("spans.jsonl")
        store = tracekit.open("copy.duckdb")
        store.ingest("spans.jsonl")
    store.prune(where={"task_id": "t1"}, content_only=True)
    assert differing(store) == ["note"] and not holds(store, "Quetzal")


def test_dropped_arguments_are_not_set_against_kept_ones():
    store = tracekit.open(store_of(talk()).path, content="drop")
    store.label("a", expected=CALLS)
    assert expected(store)["a"] == [{"tool": "refund"}, {"tool": "notify"}]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spans.jsonl", "spans.pb", "runs.csv", "runs.parquet"])
def test_an_export_keeps_them(store, name):
    store.label("a", expected=CALLS, success=False)
    store.export(name)
    copy = tracekit.open("copy.duckdb")
    copy.ingest(name)
    assert expected(copy) == expected(store) and set(copy.runs()["tags"]) == {"{}"}


def test_an_upgraded_store_reads_its_files_once_more(monkeypatch):
    log = write_lines([talk(expected=CALLS)])
    with monkeypatch.context() as old:
        old.setattr("tracekit.read.expected_fields.of_record", lambda *_: None)
        tracekit.open("old.duckdb", workers=1).ingest(log)
    with duckdb.connect(Path("old.duckdb")) as connection:
        for column in ("empty", "system_bytes", "system_hash", "history_bytes"):
            connection.execute(f"ALTER TABLE steps DROP COLUMN {column}")
        for table in ("alerts", "alert_outbox", "alert_mutes", "file_chats", "grown_chats"):
            connection.execute(f"DROP TABLE {table}")
        for column in ("expected", "outcome_source", "user_id", "attributes"):
            connection.execute(f"ALTER TABLE runs DROP COLUMN {column}")
        connection.execute("UPDATE meta SET value = '1' WHERE key IN ('format', 'derived_by')")
    store = tracekit.open("old.duckdb")
    assert expected(store) == {"a": None}
    again = store.ingest(log)
    assert (again.new_runs, again.updated_spans, expected(store)) == (0, 1, {"a": CALLS})
    assert store.ingest(log).unchanged_files == 1
