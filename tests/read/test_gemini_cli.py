import itertools

import pytest
from derive.support import derived, run_of, steps
from session_logs import CHILD, GEMINI, GEMINI_STREAM, gemini, gemini_call, gemini_header, reading_of
from transcripts import SESSION, at, family, load, save


def test_a_rewound_turn_still_counts():
    run = run_of(*GEMINI, {"$rewindTo": "m1"}, gemini("user", 5, "Again."), gemini("gemini", 6, "Yes."))
    assert (run.turns, run.tool_calls, run.input_tokens) == (3, 1, 300)


def test_a_compressed_history_adds_no_turn_and_takes_none_away():
    summary = gemini("user", 7, [{"text": "So far."}])
    thanks = gemini("gemini", 8, [{"text": "Got it."}], model=None, tokens=None)
    masked = GEMINI[5] | {"toolCalls": [gemini_call("success")]}
    result = derived(*GEMINI, {"$set": {"messages": [summary, thanks, masked]}}, thanks)
    assert steps(result, "model", "text") == [None, "It is gone."]
    assert steps(result, "user", "text") == ["Read a."]
    assert steps(result, "tool", "result") == ["No such file"]


def test_a_document_and_the_lines_that_it_was_resumed_into_are_one_run():
    old = save("session.json", gemini_header(messages=[GEMINI[1], GEMINI[5]]))
    assert [run.turns for run in load(old, save("session.jsonl", *GEMINI)).runs] == [2]


def test_a_new_file_with_the_same_id_is_another_run_of_the_conversation():
    later = save("b.jsonl", gemini_header(second=30), gemini("gemini", 31, "Hello."))
    runs = load(save("a.jsonl", *GEMINI), later).runs
    assert sorted((run.turns, run.conversation_id) for run in runs) == [(1, SESSION), (2, SESSION)]


@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        (gemini_call("cancelled", result=None), "failed", "cancelled"),
        (gemini_call("awaiting_approval", result=None), "requested", "needs_input"),
        (gemini_call("success", result="Error: a line of the file"), "succeeded", "unknown"),
        (gemini_call("success", "complete_task"), "succeeded", "completed"),
        (gemini_call("success", "run_shell_command", result="Output: no\nExit Code: 2"), "failed", "unknown"),
    ],
)
def test_what_came_of_a_call(call, status, reason):
    result = derived(*GEMINI[:2], gemini("gemini", 2, toolCalls=[call]))
    assert (steps(result, "tool", "status"), result.runs[0].exit_reason) == ([status], reason)


@pytest.mark.parametrize(
    ("last", "turns", "reason"),
    [
        (gemini("info", 9, "Request cancelled."), 2, "cancelled"),
        (gemini("error", 9, "[API Error: quota]"), 3, "error"),
        (gemini("error", 9, "Unknown command: /x"), 2, "completed"),
    ],
)
def test_endings(last, turns, reason):
    run = run_of(*GEMINI, last)
    assert (run.turns, run.exit_reason) == (turns, reason)


def test_a_sub_agent_nests_under_its_call_in_any_order():
    call = gemini_call("success", "investigator", agentId=CHILD)
    paths = [
        save(f"chats/session-1-{SESSION[:8]}.jsonl", *GEMINI[:2], gemini("gemini", 2, toolCalls=[call])),
        save(f"chats/{SESSION}/{CHILD}.jsonl", gemini_header(CHILD, 2, kind="subagent"), GEMINI[-1]),
    ]
    for order in itertools.permutations(paths):
        assert family(load(*order)) == [("gemini-cli", 0, None), ("investigator", 1, "c1")]


def test_a_printed_run_that_met_its_turn_limit():
    error = {"type": "FatalTurnLimitedError", "message": "Reached the limit."}
    last = {"type": "result", "timestamp": at(9), "status": "error", "error": error}
    assert run_of(*GEMINI_STREAM[:4], last).exit_reason == "max_turns"


@pytest.mark.parametrize(("second", "notes"), [(3, 0), (20, 1)])
def test_calls_of_several_replies_in_one_message_draw_a_note(second, notes):
    reply = gemini("gemini", 2, toolCalls=[gemini_call(), gemini_call(id="c2", timestamp=at(second))])
    assert len(reading_of(gemini_header(messages=[reply])).notes) == notes


def test_printed_totals_with_more_calls_than_were_printed_draw_a_note():
    (note,) = reading_of(*GEMINI_STREAM[:-1], GEMINI_STREAM[-1] | {"stats": {"tool_calls": 2}}).notes
    assert "sub-agents" in note
