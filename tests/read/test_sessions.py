"""What holds for the sessions of every agent program."""

import copy
import json

import pytest
import session_logs as logs
import transcripts as older
from derive.support import derived, from_spans, lines, read, steps
from session_logs import LOGS, reading_of
from transcripts import SESSION, at, save, spans_of

from tracekit.read import files
from tracekit.read.base import Record


def file_of(name, length=None):
    _, records, write = LOGS[name]
    return write(*records[:length])


@pytest.mark.parametrize("name", LOGS)
def test_turns_calls_and_words_are_read_without_a_note(name):
    reading, result = reading_of(*file_of(name)), derived(*file_of(name))
    assert (reading.format, reading.notes) == (LOGS[name][0], {})
    assert [(run.turns, run.exit_reason) for run in result.runs] == [(2, "completed")]
    ((tool, status, arguments),) = steps(result, "tool", "name", "status", "arguments")
    assert (tool, status, json.loads(arguments)["path"]) == ("read_file", "failed", "a")
    assert steps(result, "model", "text")[-1] == "It is gone."
    assert steps(result, "user", "text") == ([] if name == "opencode-events" else ["Read a."])


@pytest.mark.parametrize("name", [name for name in LOGS if name not in ("cursor", "cline-history")])
def test_input_includes_the_cache_and_output_the_reasoning(name):
    (run,) = derived(*file_of(name)).runs
    assert (run.input_tokens, run.cache_read_tokens, run.output_tokens) == (200, 160, 20)
    assert run.cost_usd == (0.5 if name.startswith(("cline", "opencode", "pi")) else None)


@pytest.mark.parametrize("name", LOGS)
def test_a_growing_session_adds_nothing_twice(name):
    def spans(length):
        return spans_of(save(f"{SESSION}.jsonl", *file_of(name, length)))

    whole = spans(None)
    expected = from_spans(whole)
    for length in range(1, len(LOGS[name][1])):
        early = spans(length)
        for merged in map(from_spans, (early + whole, whole + early)):
            assert (merged.runs, repr(merged.steps)) == (expected.runs, repr(expected.steps))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("name", LOGS)
def test_a_field_of_the_wrong_type_never_gives_a_traceback_or_a_broken_run(name):
    records = json.loads(json.dumps(file_of(name)))
    odd = [None, True, -1, 1e300, "x", [None], {"a": []}]
    for number, (holder, key) in enumerate(list(places(records))):
        sound, holder[key] = holder[key], copy.copy(odd[number % len(odd)])
        spans, _ = read(lines(*records), format=LOGS[name][0])
        worked = {span.trace_id for span in spans if span.name.startswith("chat")}
        assert worked <= {run.trace_id for run in from_spans(spans).runs}
        holder[key] = sound


HISTORY = older.EVAL | {"samples": [older.sample()]}
SAMPLE = HISTORY["samples"][0]


@pytest.mark.parametrize(
    ("records", "more"),
    [
        (logs.GEMINI, logs.gemini("novel", 9)),
        (logs.GEMINI_STREAM, {"type": "novel"}),
        (logs.COPILOT, logs.copilot("novel", 9)),
        (logs.CURSOR, {"type": "novel"}),
        (logs.CURSOR[:1], logs.cursor("assistant", {"type": "novel"})),
        (logs.CLINE_SHOWN, logs.shown("novel", 9, "")),
        (logs.OPENCODE_EVENTS, {"type": "novel", "sessionID": "ses_1"}),
        (logs.OPENCODE, logs.opencode("user", 9, [{"type": "novel"}])),
        (logs.PI, {"type": "novel"}),
        (logs.PI, logs.pi("novel", 9)),
        (logs.ADK, logs.adk("reader", 9, {"novel": {}})),
        (logs.CLAUDE_STREAM, {"type": "novel"}),
        (older.CLAUDE, {"type": "novel"}),
        (older.CODEX, {"type": "novel", "payload": [1]}),
        (older.CODEX, older.codex("event_msg", type="novel")),
        (older.CODEX, older.item("novel")),
        (older.OPENHANDS_SDK, {"kind": "novel", "id": "9", "timestamp": at(9), "source": "agent"}),
        (older.OPENHANDS_SDK, {"kind": "novel", "id": "9", "timestamp": at(9), "source": "plugin"}),
        (older.OPENHANDS, {"action": "novel", "args": {}, "source": "agent"}),
        ([], older.atif("main", older.atif_step(source="novel"), older.atif_step())),
        ([], HISTORY | {"samples": [SAMPLE | {"events": [{"event": "novel"}, *SAMPLE["events"]]}]}),
        ([], older.mini("Submitted") | {"messages": [{"role": "novel"}, *older.mini("")["messages"]]}),
    ],
)
def test_an_unknown_type_is_skipped_with_a_note(records, more):
    reading = reading_of(*records, more)
    (note,) = reading.notes
    assert "'novel'" in note
    assert reading.problems == []
    assert derived(*records, more).runs[0].turns


def test_a_type_that_may_be_content_is_not_quoted():
    (note,) = reading_of(*logs.PI, {"type": "call Ann on 555 0100"}).notes
    assert "Ann" not in note


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (logs.GEMINI[2], "gemini-cli"),
        (logs.GEMINI[3], "gemini-cli"),
        (logs.copilot("session.resume", 0), "copilot-cli"),
        (logs.CURSOR[-1], "cursor"),
        (logs.PI[3], "pi"),
        ({"type": "error", "sessionID": "ses_1", "error": {}}, "opencode"),
        ({"type": "pr-link", "sessionId": SESSION}, "claude-code"),
    ],
)
def test_a_later_record_tells_the_format_too(value, name):
    assert files.detect(Record(1, value=value)).name == name


@pytest.mark.parametrize(
    "value",
    [
        {"type": "message", "id": "m", "parentId": "p", "message": {"role": "user", "content": []}},
        {"type": "session", "id": "s", "user": "ann"},
        {"role": "user", "message": "Hello"},
        {"role": "user", "message": {"content": []}, "conversation_id": 7},
        {"type": "user.message", "data": {"user": 7}},
        {"type": "turn_ended", "status": "done", "turn": 1},
        {"id": 1, "author": "ann", "content": "Nice post", "timestamp": at(1), "actions": ["like"]},
        {"info": {"id": 7}, "messages": [{"role": "user", "content": "Hello"}]},
        [{"role": "user", "content": [logs.text("<task>Sort it.</task>")]}],
        logs.gemini_header(messages=[logs.gemini("qwen", 1, model="qwen-x")]),
        older.claude("user", 1, None) | {"message": {"role": "user", "parts": [{"text": "Hello"}]}},
    ],
)
def test_other_programs_records_are_not_claimed(value):
    found = files.detect(Record(1, value=value))
    assert found is None or found.name in ("messages", "message-lines", "table")
