import pytest
from derive.support import derived, run_of, steps
from session_logs import (
    OPENCODE,
    OPENCODE_EVENTS,
    ms,
    opencode,
    opencode_call,
    opencode_export,
    opencode_step,
    text,
)
from transcripts import family


@pytest.mark.parametrize(
    ("version", "provider", "total", "expected"),
    [
        ("1.15.0", "openai", 190, (180, 10)),
        ("1.15.0", "openai", None, (180, 10)),
        ("1.2.0", "openai", 186, (180, 6)),
        ("1.1.0", "openai", None, (180, 6)),
        ("1.1.0", "google", None, (180, 10)),
        ("0.15.0", "openai", None, (100, 6)),
        ("0.15.0", "anthropic", None, (180, 6)),
    ],
)
def test_each_versions_way_of_counting(version, provider, total, expected):
    parts = opencode_step(text("Hi."), input=100, total=total, cache={"read": 80, "write": 0})
    run = run_of(opencode_export(opencode("assistant", 2, parts, providerID=provider), version=version))
    assert (run.input_tokens, run.output_tokens) == expected


def test_a_message_with_several_steps_is_several_turns():
    whole = opencode("assistant", 2, OPENCODE[1]["parts"] + OPENCODE[2]["parts"])
    assert steps(derived(opencode_export(OPENCODE[0], whole)), "model", "input_tokens") == [100, 100]


def test_a_command_that_exits_badly_has_failed():
    call = opencode_call("bash", status="completed", output="2 of 3", metadata={"exit": 1})
    assert run_of(opencode_export(opencode("assistant", 2, opencode_step(call)))).tool_errors == 1


def test_the_users_own_command_is_no_turn():
    notice = opencode("user", 8, [text("The user ran this.") | {"synthetic": True}])
    run = run_of(opencode_export(*OPENCODE, notice, opencode("assistant", 9, [opencode_call("bash")])))
    assert (run.turns, run.tool_calls) == (2, 1)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("MessageAbortedError", "cancelled"), ("ContextOverflowError", "max_tokens"), ("APIError", "error")],
)
def test_endings(name, reason):
    error = {"name": name, "data": {"message": "No."}}
    assert run_of(opencode_export(*OPENCODE, opencode("assistant", 8, [], error=error))).exit_reason == reason
    event = {"type": "error", "timestamp": ms(9), "sessionID": "ses_1", "error": error}
    assert run_of(*OPENCODE_EVENTS, event).exit_reason == reason


def test_a_child_session_nests_under_its_call():
    call = opencode_call("task", status="completed", output="Done.", metadata={"sessionId": "ses_2"})
    parent = opencode_export(OPENCODE[0], opencode("assistant", 2, opencode_step(call)))
    reply = opencode("assistant", 3, opencode_step(text("Done.")), agent="explore")
    result = derived(opencode_export(reply, id="ses_2", parentID="ses_1"), parent)
    assert family(result) == [("opencode", 0, None), ("explore", 1, "c1")]


def test_a_fork_leaves_out_what_it_copied():
    assert run_of(opencode_export(*OPENCODE, title="Files (fork #1)", time={"created": ms(4)})).turns == 1


def test_messages_that_hold_their_content():
    state = {"status": "completed", "input": {}, "content": [text("a.txt")]}
    call = {"type": "tool", "id": "c1", "name": "glob", "state": state}
    tokens = {"input": 5, "output": 1, "cache": {"read": 10}}
    reply = {"type": "assistant", "model": {"id": "gpt-x"}, "content": [call], "tokens": tokens}
    result = derived(opencode_export({"type": "user", "text": "List."}, reply, {"type": "idle"}))
    assert steps(result, "model", "name", "input_tokens") == [("gpt-x", 15)]
    assert steps(result, "tool", "name", "result") == [("glob", "a.txt")]
