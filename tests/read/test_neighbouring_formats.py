"""Logs that resemble a known format are read right, or the user hears what is wrong."""

import io
import json

import pytest
from builders import chat, says, user, uses
from derive.support import derived, from_spans, lines, steps

from tracekit.read import files
from tracekit.read.base import Reading, Unrecognised

ASK, DONE = user("Where is it?"), says("Shipped.")
CALL = {"id": "c", "function": {"name": "lookup", "arguments": "{}"}}
ASKS = {"role": "assistant", "tool_calls": [CALL]}
USE = {"type": "tool_use", "id": "c", "name": "lookup", "input": {}}
FAILED = {"type": "tool_result", "tool_use_id": "c", "content": "Oops", "is_error": True}
ERROR = {"status": "error", "error": "Oops"}
GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "lookup", "args": {}}}]}
GEMINI_REPLY = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Shipped."}]}, "finishReason": "STOP"}]
}


def noted(*records):
    reading = Reading("log")
    runs = from_spans(list(files.read(io.BytesIO(lines(*records)), reading))).runs
    assert reading.problems == []
    return [(run.turns, run.tool_calls) for run in runs], " ".join(reading.notes)


def exchange(history, reply):
    return {"request": {"messages": history}, "response": {"choices": [{"message": reply}]}}


FAILED_CALLS = {
    "amp": [says([USE]), user([{"type": "tool_result", "toolUseID": "c", "run": ERROR}])],
    "goose": [
        says([{"type": "toolRequest", "id": "c", "toolCall": {"value": {"name": "lookup"}}}]),
        user([{"type": "toolResponse", "id": "c", "toolResult": ERROR}]),
    ],
    "haystack": [
        says([{"tool_call": {"tool_name": "lookup", "id": "c"}}]),
        {
            "role": "tool",
            "content": [{"tool_call_result": {"result": "Oops", "origin": {"id": "c"}, "error": True}}],
        },
    ],
    "agno": [ASKS, {"role": "tool", "tool_call_id": "c", "content": "Oops", "tool_call_error": True}],
    "ag2": [ASKS, {"role": "tool", "content": "All", "tool_responses": [FAILED]}],
    "agents-js": [
        {"type": "function_call", "id": "fc_1", "callId": "c", "name": "lookup"},
        {"type": "function_call_result", "callId": "c", "output": "Oops", "status": "error"},
    ],
}


@pytest.mark.parametrize("shape", FAILED_CALLS)
def test_a_failed_call_in_each_shape(shape):
    result = derived(chat(ASK, *FAILED_CALLS[shape], DONE))
    assert steps(result, "tool", "name", "status", "result") == [("lookup", "failed", "Oops")]
    assert result.runs[0].turns == 2


def test_a_session_of_continue():
    history = [{"message": each, "contextItems": []} for each in (ASK, *uses("lookup"), DONE)]
    assert noted({"sessionId": "s", "history": history}) == ([(2, 1)], "")


@pytest.mark.parametrize(("role", "turns"), [("_usage", 1), ("status", 1), ("planner", 2)])
def test_a_notice_is_no_turn_but_another_agents_message_is(role, turns):
    runs, notes = noted(ASK, {"role": role, "content": "Wait"}, DONE)
    assert runs == [(turns, 0)] and role in notes


@pytest.mark.parametrize(("sessions", "is_noted"), [("aa", False), ("ab", True)])
def test_message_lines_of_several_sessions(sessions, is_noted):
    rows = [{"type": kind, "content": "Hi", "chatId": each} for each in sessions for kind in ("human", "ai")]
    assert ("several" in noted(*rows)[1]) == is_noted


def test_a_header_above_message_lines():
    assert noted({"working_dir": "/"}, ASK, DONE) == (
        [(1, 0)],
        "the first line is no message, so was skipped",
    )


@pytest.mark.parametrize("write", [list, json.dumps, lambda blocks: {"role": "any", "parts": blocks}])
def test_content_blocks_in_a_table_of_steps(write):
    rows = [ASK, says(write([USE])), user(write([FAILED])), DONE]
    assert steps(derived(*(row | {"session_id": "s"} for row in rows)), "tool", "status") == ["failed"]


@pytest.mark.parametrize(
    ("first", "is_noted"), [(chat(ASK, DONE), True), (chat(ASK), False), (chat(ASK, DONE, score=1), False)]
)
def test_a_conversation_that_is_saved_again_after_each_turn(first, is_noted):
    assert ("counted twice" in noted(first, chat(ASK, DONE, ASK, DONE))[1]) == is_noted


def test_calls_that_are_listed_newest_first():
    calls = [exchange([ASK], DONE), exchange([ASK, DONE, user("Thanks")], says("Bye"))]
    assert noted({"data": calls, "error": None}) == ([(2, 0)], "")
    assert "oldest first" in noted(*calls[::-1])[1]


def test_a_proxy_log_without_its_messages():
    assert "left out" in noted({"messages": {}, "response": {"id": "r", "choices": [{"message": DONE}]}})[1]


def test_geminis_automatic_function_calling():
    answer = {"role": "user", "parts": [{"functionResponse": {"name": "lookup", "response": {"a": 1}}}]}
    history = [ASK, GEMINI_CALL, answer, GEMINI_CALL, answer]
    runs, notes = noted(GEMINI_REPLY | {"automatic_function_calling_history": history})
    assert runs == [(3, 2)] and "too low" in notes


def test_geminis_batch_output():
    runs = derived(*({"key": key, "response": GEMINI_REPLY} for key in "ab")).runs
    assert sorted((run.task_id, run.turns) for run in runs) == [("a", 1), ("b", 1)]


UI_CALL = {"type": "tool-invocation", "toolInvocation": {"toolName": "lookup"}}


@pytest.mark.parametrize(
    ("records", "named"),
    [
        ([[{"kind": "request", "parts": [{"part_kind": "user-prompt"}]}]], "Pydantic AI"),
        ([{"messages": [{"source": "user", "models_usage": None}]}], "AutoGen"),
        ([[{"role": "user", "blocks": [{"text": "Hi"}]}]], "LlamaIndex"),
        ([{"messages": [{"role": "user", "items": [{"text": "Hi"}]}]}], "Semantic Kernel"),
        ([{"op_name": "a", "project_id": "p", "trace_id": "t"}], "Weave"),
        ([dict.fromkeys(("timestamp", "task_name", "task", "agent", "status"), "a")], "CrewAI"),
        ([{"custom_id": "a", "url": "/v1/responses", "body": {}}], "input of a batch"),
        ([{"messages": ["content='Hi' additional_kwargs={}"]}], "dumpd"),
        (
            [
                {"step_number": n, "timestamp": f"2026-01-0{n}", "input_tokens": 5, "tool_calls": [CALL]}
                for n in (1, 2, 3)
            ],
            "numbered",
        ),
        ([each | {"thread_id": "t"} for each in (ASK, says({"parts": [UI_CALL]}))], "UI messages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_what_the_file_is(records, named):
    with pytest.raises(Unrecognised, match=named):
        noted(*records)
