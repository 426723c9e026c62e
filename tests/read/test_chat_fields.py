"""The fields beside a conversation, and what is said of those that are not understood."""

import io
import json
from datetime import UTC, datetime

import pytest
from builders import chat, says, user
from derive.support import derived, from_spans, lines, run_of

from tracekit.read import files
from tracekit.read.base import Reading

ASK, ANSWER = user("Hi"), says("Hello")


def noted(*records, **options):
    reading = Reading("log", **options)
    runs = from_spans(list(files.read(io.BytesIO(lines(*records)), reading))).runs
    assert not reading.problems
    return runs, "\n".join(reading.notes)


def day(run):
    return run.started_at and str(datetime.fromtimestamp(run.started_at / 1e9, UTC).date())


def dated(*dates):
    return [chat(ASK, ANSWER, timestamp=date) for date in dates]


@pytest.mark.parametrize("date", ["14/03/2026 09:30", "Sat, 14 Mar 2026 09:30:00 GMT", 20260314, 1773480600])
def test_dates_as_a_table_has_them(date):
    assert day(run_of(*dated(date))) == "2026-03-14"


def test_a_later_date_shows_the_order_of_an_earlier_one():
    runs, notes = noted(*dated("03/04/2026", "03/25/2026"))
    assert (sorted(map(day, runs)), notes) == (["2026-03-04", "2026-03-25"], "")


def test_an_ambiguous_date_is_not_guessed():
    (run,), notes = noted(*dated("03/04/2026"))
    assert day(run) is None and "--map dates=dmy" in notes
    (run,), notes = noted(*dated("03/04/2026"), format="messages", mapping={"dates": "dmy"})
    assert (day(run), notes) == ("2026-04-03", "")


def test_names_and_spellings_as_a_table_has_them():
    fields = {"Score": "85%", "passed": "✓", "totalCost": "$0,50", "agentVersion": 2, "turn_cap": "3"}
    tags = {"trial": 1, "tags": ["beta"], "metadata": {"customer": "Acme Ltd"}, "title": "Bob's refund"}
    run = run_of(chat(ASK, ANSWER, **fields, **tags))
    assert (run.score, run.success, run.cost_usd, run.version, run.turn_cap) == (0.85, True, 0.5, "2", 3)
    assert json.loads(run.tags) == {"trial": "1", "beta": "true", "customer": "Acme Ltd"}


def test_one_name_in_several_spellings_is_one_agent():
    runs = derived(*(chat(ASK, ANSWER, agent=name) for name in ("café", "cafe\u0301", " Café "))).runs
    assert {run.agent for run in runs} == {"café"}


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (chat(ASK, ANSWER, score="quite good"), "'score'"),
        (chat(ASK, ANSWER, timestamp="after lunch"), "'timestamp'"),
        (chat(ASK, ANSWER, usage={"words": 3}), "'usage'"),
        (chat(ASK, ANSWER, actions=[{"name": "secret"}]), "'actions'"),
        (chat(ASK, ANSWER, info={"reward": 1}), "'info.reward'"),
        (chat(ASK, ANSWER | {"toolUses": [{"name": "secret"}]}), "'toolUses'"),
        (chat(ASK, ANSWER | {"tool_calls": "secret"}), "a tool call"),
        (chat(ASK, ANSWER | {"tokens": {"a": 1}}), "'tokens'"),
        (chat(ASK, ANSWER | {"stats": {"tokensUsed": 1}}), "'stats.tokensUsed'"),
        (chat(ASK, says([{"type": "hologram", "data": "secret"}])), "'hologram'"),
        (chat(ASK, {"role": "critic", "content": "secret"}), "'critic'"),
        (chat(ASK, {"role": "a secret name", "content": "No"}), "(not shown)"),
        (chat(ASK, {"role": "assistant", "body": "a secret in five words"}), "'body'"),
        (chat(ASK, {"role": "tool", "content": "secret"}, ANSWER), "follows no call"),
    ],
)
def test_what_is_not_understood_is_named_but_not_quoted(record, named):
    runs, notes = noted(record)
    assert len(runs) == 1 and named in notes and "secret" not in notes


def test_settings_and_empty_fields_draw_no_note():
    reply = ANSWER | {
        "tool_calls": None,
        "function_call": None,
        "annotations": [],
        "usage": {"input_tokens": None},
    }
    settings = {
        "max_tokens": 9,
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "updated_at": "2026-01-01",
    }
    assert noted(chat(ASK, reply, response_format={"type": "text"}, num_turns=1, **settings))[1] == ""


def test_a_stray_event_among_message_lines_is_skipped():
    (run,), notes = noted({"type": "session_start"}, ASK, ANSWER)
    assert run.turns == 1 and "'session_start'" in notes


@pytest.mark.parametrize(
    "records",
    [
        [ASK, {"type": "tool_started", "x": 1}, ANSWER],
        [ASK, *[{"event": "tick"}] * 3],
        [{"role": "admin", "name": "Ann"}, {"role": "user", "email": "b@example.com"}],
        [{"from": "Ann", "value": 12}],
        [{"role": "replica", "message": "Started"}],
        [ASK, {"type": "llm_call", "id": 1, "call_id": 1}, ANSWER],
    ],
    ids=["tool-events", "mostly-events", "accounts", "payments", "server-log", "model-events"],
)
def test_lines_that_are_not_a_conversation_are_refused(records):
    with pytest.raises(files.Unrecognised):
        noted(*records)


def test_a_message_in_an_envelope_keeps_its_role_and_text():
    result = derived(
        {"role": "user", "message": "Hi"}, {"type": "assistant", "message": {"content": "Hello"}}
    )
    assert [(step.kind, step.text) for step in result.steps] == [("user", "Hi"), ("model", "Hello")]


def test_a_reply_beside_the_messages_is_a_turn():
    assert run_of(chat(ASK, response="Hello")).turns == run_of(chat(ASK, ANSWER, response="Hello")).turns == 1
