import pytest
from derive.support import derived, run_of, steps
from session_logs import COPILOT, copilot, copilot_asks, reading_of, shutdown
from transcripts import family

RESUMED = [
    copilot("session.resume", 10),
    *(copilot("assistant.message", second, content="More.", outputTokens=10) for second in (11, 12, 13)),
]


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param([shutdown(20, 3)], id="counted-anew"),
        pytest.param([shutdown(20, 5)], id="counted-on"),
        pytest.param([shutdown(20, 5), shutdown(21, 5)], id="opened-and-closed"),
    ],
)
def test_a_resumed_session_counts_each_call_once(ending):
    run = run_of(*COPILOT, *RESUMED, *ending)
    assert (run.turns, run.input_tokens, run.output_tokens) == (5, 500, 50)


def test_an_open_session_has_only_its_output():
    run = run_of(*COPILOT[:-1])
    assert (run.input_tokens, run.output_tokens) == (None, 20)


def test_totals_that_lack_a_resumed_part_draw_a_note():
    (note,) = reading_of(*COPILOT, *RESUMED).notes
    assert "too low" in note
    assert run_of(*COPILOT, *RESUMED).output_tokens == 50


def test_totals_are_priced_only_if_they_are_of_one_model():
    one = [*COPILOT[:-1], shutdown(8, 2, "gpt-4o")]
    assert run_of(*one).cost_usd > 0
    assert run_of(*one, *RESUMED, shutdown(20, 3, "gpt-4o-mini")).cost_usd is None


def test_the_chunks_and_usage_of_one_call_are_one_turn():
    result = derived(
        *COPILOT[:3],
        copilot("assistant.usage", 3, inputTokens=70, outputTokens=10),
        copilot("assistant.message", 4, content="Looking.", apiCallId="a"),
        copilot_asks(5, apiCallId="a"),
        copilot_asks(5, apiCallId="a"),
        shutdown(8, 1),
    )
    assert steps(result, "model", "text", "input_tokens") == [("Looking.", 70)]
    assert result.runs[0].tool_calls == 1


@pytest.mark.parametrize("mark", [{"agent": "a1"}, {"parentToolCallId": "c1"}])
def test_a_sub_agent_nests_under_its_call(mark):
    result = derived(
        *COPILOT[:3],
        copilot_asks(3, "task"),
        copilot("subagent.started", 4, "a1", toolCallId="c1", agentName="explore"),
        copilot("assistant.message", 5, content="Found.", outputTokens=10, **mark),
        copilot("tool.execution_complete", 6, toolCallId="c1", success=True, result={"content": "Found."}),
        COPILOT[-2],
        shutdown(8, 3),
    )
    assert family(result) == [("copilot-cli", 0, None), ("explore", 1, "c1")]
    assert (result.runs[0].turns, result.runs[0].input_tokens) == (3, 300)


@pytest.mark.parametrize(("code", "status"), [(0, "succeeded"), (1, "failed")])
def test_a_command_is_judged_by_its_exit_code(code, status):
    returned = {"content": f"done\n<exited with exit code {code}>"}
    done = copilot("tool.execution_complete", 5, toolCallId="c1", success=True, result=returned)
    assert steps(derived(*COPILOT[:3], copilot_asks(3, "bash"), done), "tool", "status") == [status]


def test_the_users_own_command_is_no_call_and_autopilot_is_no_user():
    result = derived(
        *COPILOT,
        copilot("tool.user_requested", 9, toolCallId="u1", toolName="shell"),
        copilot("tool.execution_complete", 10, toolCallId="u1", success=True),
        copilot("user.message", 11, content="Go on.", isAutopilotContinuation=True),
    )
    assert (result.runs[0].tool_calls, steps(result, "user", "text")) == (1, ["Read a."])


@pytest.mark.parametrize(
    ("last", "reason"),
    [(copilot("abort", 9), "cancelled"), (copilot("session.error", 9, message="Bad request"), "error")],
)
def test_endings(last, reason):
    assert run_of(*COPILOT[:4], last).exit_reason == reason
