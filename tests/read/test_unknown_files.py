"""A file is read right, or the user hears what was not understood."""

import io
import json
import pickle
import sqlite3
from pathlib import Path

import pytest
from builders import chat, says, user
from derive.support import from_spans, lines, run_of

import tracekit
from tracekit.read import files
from tracekit.read.base import Reading, Unrecognised


def noted(data, **fields):
    reading = Reading("log", **fields)
    runs = from_spans(list(files.read(io.BytesIO(data), reading))).runs
    assert reading.problems == []
    return runs, list(reading.notes)


def database(statement):
    connection = sqlite3.connect(":memory:")
    connection.execute(statement)
    return connection.serialize()


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"\n# aider chat started at 2026-01-02 10:00:00\n\n#### secret\n", "Aider"),
        (database("CREATE TABLE cursorDiskKV (key TEXT, value BLOB)"), "Cursor"),
        (database("CREATE TABLE checkpoints (thread_id TEXT, checkpoint_ns TEXT)"), "LangGraph"),
        (database("CREATE TABLE `part` (id text, time_created integer)"), "opencode export"),
        (database("CREATE TABLE t (a)"), "a SQLite database;"),
        (b"# Chat\n\n**User**\n\nsecret\n\n**Assistant**\n\nHello\n", "Markdown"),
        (b'2026-01-02T10:00:00Z {"a": "secret"}\n', "remove the times"),
        (b"<!DOCTYPE html><title>Chat</title>secret", "HTML"),
        (lines([{"title": "secret", "mapping": {}, "current_node": "a"}]), "ChatGPT"),
        (lines([{"traceId": "a", "id": "b", "localEndpoint": {}, "tags": {"input_tokens": "5"}}]), "Zipkin"),
        (lines({"log": {"creator": {}, "entries": []}}), "HAR"),
        (pickle.dumps(["secret"]), "pickle"),
        (b"2026-01-02 10:00:00,123 INFO agent: secret\n" * 3, "plain log"),
        (b"ref,loops\n1,secret\n", "columns 'ref' and 'loops'"),
        (lines({"ref": "secret", "my secret is a long one": 2}), "keys 'ref';"),
        (lines({"ref": 1, "nodes": [{"role": "user", "content": "secret"}]}), "messages under 'nodes'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_says_what_the_file_seems_to_be_and_quotes_no_content(data, named):
    with pytest.raises(Unrecognised, match=named) as refusal:
        noted(data)
    assert "secret" not in str(refusal.value)


def test_in_a_folder_only_what_may_be_a_log_draws_a_note():
    Path("logs").mkdir()
    Path("logs/chat.jsonl").write_bytes(lines(chat(user("Hi"), says("Hello"))))
    Path("logs/history.md").write_text("# aider chat started at 2026-01-02\n")
    Path("logs/settings.json").write_text('{"theme": "dark"}')
    summary = tracekit.open().ingest("logs")
    assert (len(summary.unrecognised_files), summary.rejected) == (2, 0)
    assert [(Path(note.file).name, "Aider" in note.message) for note in summary.notes] == [
        ("history.md", True)
    ]


USAGE = {"input_tokens": 5, "output_tokens": 1}
TOOL_USE = {"type": "tool_use", "name": "ls", "input": {}}


def events(*kinds, **shared):
    return lines(*({"run_id": "r", "event": kind} | shared | fields for kind, fields in kinds))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (lines({"id": "a", "finish_reason": "stop", "usage": USAGE, "said": [TOOL_USE]}), "inside 'said'"),
        (events(("llm", USAGE), ("llm", USAGE | {"said": [TOOL_USE]})), "inside 'said'"),
        (events(("llm", USAGE), ("item.started", {"tool": "ls"}), ("user", {})), "'item.started'"),
        (events(("tool_call", {"tool": "ls"}), ("step_finish", USAGE)), "'step_finish'"),
        (
            lines(
                *(
                    {"id": n, "type": kind, "agent": "a", "usage": USAGE}
                    for n, kind in enumerate(["user", "llm", "tool"])
                )
            ),
            "each event's id",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_would_be_miscounted_is_read_only_when_named(data, reason):
    with pytest.raises(Unrecognised, match=reason):
        noted(data)
    assert noted(data, format="table")[0]


@pytest.mark.parametrize(
    "kinds",
    [
        ("llm_call", "llm_response", "tool_call", "tool_result"),
        ("on_chat_model_start", "on_chat_model_end", "on_tool_start", "on_tool_end"),
        ("model.request", "assistant", "PreToolUse", "PostToolUse"),
    ],
)
def test_the_start_and_end_of_a_call_are_one_call(kinds):
    asks, answers, calls, returns = kinds
    turn = (asks, {"input_tokens": 5}), (answers, {"output_tokens": 1})
    tool = (calls, {"tool": "ls"}), (returns, {"tool": "ls"})
    (run,), notes = noted(events(*turn, *tool, *turn))
    assert (run.turns, run.tool_calls, run.input_tokens, run.output_tokens, notes) == (2, 1, 10, 2, [])


def test_a_role_says_more_than_the_type_message():
    run = run_of(
        {"session_id": "s", "type": "message", "role": "user", "content": "Hi"},
        {"session_id": "s", "type": "function_call", "name": "ls"},
        {"session_id": "s", "type": "function_call_result", "name": "ls", "output": "a"},
        {"session_id": "s", "type": "message", "role": "assistant", "content": "Done"},
    )
    assert (run.turns, run.tool_sequence) == (2, ["ls"])


def test_an_unknown_event_is_skipped_with_a_note_and_leaves_the_id_alone():
    work = ("llm", USAGE), ("llm", USAGE | {"text": "Done"})
    (run,), (note,) = noted(events(("heartbeat", {}), *work))
    assert (run.turns, run.run_id) == (2, run_of(events(*work)).run_id) and "'heartbeat'" in note


def test_a_type_that_is_only_a_category_stays_a_tag():
    (run,), notes = noted(b"run_id,type,input_tokens\n1,billing,5\n1,billing,6\n")
    assert (run.turns, json.loads(run.tags), notes) == (2, {"type": "billing"}, [])


@pytest.mark.parametrize(
    ("column", "cell", "field"),
    [
        ("judge_score", "0.4", "score"),
        ("tok_used", "12", "input_tokens"),
        ("kicked_off_at_time", "2026-01-02", "time"),
        ("num_function_calls", "3", "tool_calls"),
        ("max_tokens", "4096", None),
        ("region", "7", None),
    ],
)
def test_a_column_that_looks_like_a_field_is_noted_until_it_is_mapped(column, cell, field):
    data = f"run_id,turns,{column}\n1,2,{cell}\n".encode()
    assert [note.rpartition(" ")[2] for note in noted(data)[1]] == ([f"{field}={column}"] if field else [])
    if field:
        assert noted(data, mapping={field: column})[1] == noted(data, mapping={field: ""})[1] == []
