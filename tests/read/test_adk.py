import json
import re

import pytest
from derive.support import agents, derived, run_of, steps
from session_logs import ADK, adk, adk_answer, adk_call, adk_reply, adk_session


def test_snake_case_gives_the_same_run():
    session = adk_session(*ADK)
    snake = re.sub(r"(?<=[a-z])[A-Z]", lambda match: f"_{match[0].lower()}", json.dumps(session))
    assert run_of(json.loads(snake)) == run_of(session)
    assert (run_of(session).user_id, run_of(session).conversation_id) == ("ann", "shop/ann/s1")


def test_sessions_with_the_same_short_id_stay_apart():
    later = [event | {"timestamp": event["timestamp"] + 60} for event in ADK]
    assert len(derived(adk_session(*ADK), adk_session(*later)).runs) == 2


def test_a_transfer_is_a_handoff():
    result = derived(
        ADK[0],
        adk_reply("front", 2, adk_call("transfer_to_agent", agent_name="billing")),
        adk("front", 3, adk_answer("transfer_to_agent")),
        adk_reply("billing", 4, {"text": "Paid."}),
    )
    assert [row[:2] for row in agents(result)] == [("front", "start"), ("billing", "handoff")]


def test_parallel_agents_do_not_hand_off_back_and_forth():
    result = derived(
        ADK[0],
        adk_reply("a", 2, adk_call(call_id="a"), branch="p.a"),
        adk_reply("b", 3, adk_call(call_id="b"), branch="p.b"),
        adk("a", 4, adk_answer(call_id="a"), branch="p.a"),
        adk("b", 5, adk_answer(call_id="b"), branch="p.b"),
        adk_reply("a", 6, {"text": "A."}, branch="p.a"),
        adk_reply("b", 8, {"text": "B."}, branch="p.b"),
    )
    assert [(row.agent, row.turns) for row in result.invocations] == [("a", 2), ("b", 2)]
    assert steps(result, "model", "duration_ms") == [1000, 2000, 2000, 3000]


@pytest.mark.parametrize(
    ("response", "status", "reason"),
    [
        (None, "requested", "needs_input"),
        ({"status": "ok"}, "succeeded", "completed"),
        ({"error": "This tool call is rejected."}, "failed", "completed"),
    ],
)
def test_a_call_that_needs_confirmation(response, status, reason):
    asking = "adk_request_confirmation"
    events = [
        *ADK[:2],
        adk("reader", 3, adk_call(asking, "q")),
        adk("reader", 4, adk_answer(error="Confirm."), actions={"requestedToolConfirmations": {"c1": {}}}),
    ]
    if response:
        events += [adk("user", 5, adk_answer(asking, "q")), adk("reader", 6, adk_answer(**response))]
        events.append(adk_reply("reader", 7, {"text": "Done."}))
    result = derived(*events)
    assert (steps(result, "tool", "status"), result.runs[0].exit_reason) == ([status], reason)
    assert result.runs[0].turns == 1 + bool(response)


def test_a_long_running_tool_that_answers_twice_is_one_call():
    events = [adk("reader", 3, adk_answer(status="pending")), adk("user", 4, adk_answer(status="done"))]
    assert steps(derived(*ADK[:2], *events), "tool", "result") == ['{"status":"done"}']


@pytest.mark.parametrize(("given", "turns"), [(100, 1), (120, 2)])
def test_text_and_calls_with_the_same_prompt_are_one_turn(given, turns):
    events = adk_reply("a", 2, {"text": "Looking."}), adk_reply("a", 3, adk_call(), given=given)
    assert run_of(ADK[0], *events).turns == turns


def test_a_callbacks_message_is_no_turn_where_replies_have_usage():
    notice = adk("reader", 9, {"text": "Logged."})
    assert (run_of(*ADK, notice).turns, run_of(ADK[0], notice).turns) == (2, 1)


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (ADK[3], "incomplete"),
        (adk("reader", 9, errorCode="SAFETY", finishReason="SAFETY"), "guardrail"),
        (adk("reader", 9, errorCode="ValueError", errorMessage="No."), "error"),
    ],
)
def test_endings(last, reason):
    assert run_of(*ADK[:3], last).exit_reason == reason
