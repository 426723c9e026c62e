import itertools
import json

import pytest
from derive.support import derived, run_of, steps
from session_logs import CLINE, CLINE_HISTORY, CLINE_SHOWN, FAILURE, USE, cline, cline_session, shown, text
from transcripts import family, load, save

from tracekit.read.base import Unrecognised


def test_one_failed_command_of_several_fails_the_call():
    outcomes = [{"query": "ls", "success": True}, {"query": "cat a", "success": False}]
    answer = cline("user", 3, FAILURE | {"content": outcomes, "is_error": False})
    assert run_of(cline_session(*CLINE[:2], answer)).tool_errors == 1


def test_notices_are_neither_prompts_nor_replies():
    result = derived(
        cline_session(
            *CLINE,
            cline("user", 5, text("So far."), metadata={"kind": "compaction_summary"}),
            cline("user", 8, text("Call submit."), metadata={"userRunSpan": 0}),
            cline("assistant", 6, text("Saved."), metadata={"displayOnly": True}),
            cline("assistant", 7, text("No model"), metadata={"displayRole": "error"}, metrics=None),
        )
    )
    assert steps(result, "user", "text") == ["Read a."]
    assert steps(result, "model", "status") == ["succeeded", "succeeded", "failed"]


def test_a_sub_agent_is_found_by_its_task():
    spawn = cline("assistant", 2, USE | {"name": "spawn_agent", "input": {"task": "Read a."}})
    child = cline_session(*CLINE, agent="subagent", sessionId="177_abc__a1")
    result = derived(cline_session(cline("user", 0, text("Go.")), spawn), child)
    assert family(result) == [("cline", 0, None), ("subagent", 1, "c1")]


def task(history=CLINE_HISTORY, entries=CLINE_SHOWN):
    return save("1/api_conversation_history.json", history), save("1/ui_messages.json", entries)


def test_either_file_of_a_task_stands_for_both():
    paths = task()
    for given in (paths[:1], paths[1:], *itertools.permutations(paths)):
        result = load(*given)
        assert [(run.turns, run.input_tokens, run.cost_usd) for run in result.runs] == [(2, 200, 0.5)]
        assert steps(result, "tool", "result") == ["The user denied this operation."]


def test_a_request_that_failed_is_a_turn_with_no_reply():
    failed = json.dumps({"cancelReason": "streaming_failed", "streamingFailedMessage": "Overloaded"})
    entries = [*CLINE_SHOWN, shown("api_req_started", 6, failed, conversationHistoryIndex=3)]
    (run,) = load(task(entries=entries)[0]).runs
    assert (run.turns, run.exit_reason, run.error) == (3, "error", "Overloaded")


def test_a_history_alone_has_the_usage_of_its_replies():
    reply = CLINE_HISTORY[-1] | {"metrics": {"tokens": {"prompt": 5, "completion": 10, "cached": 95}}}
    run = run_of([CLINE_HISTORY[0], reply])
    assert (run.input_tokens, run.output_tokens) == (100, 10)


def test_tags_in_a_file_are_neither_calls_nor_prompts():
    written = (
        "<write_to_file>\n<path>a</path>\n<content><my_tag><b>x</b></my_tag></content>\n</write_to_file>"
    )
    history = [
        CLINE_HISTORY[0],
        {"role": "assistant", "content": written},
        {"role": "user", "content": "[write_to_file for 'a'] Result:\nSaved <task>x</task>"},
        {"role": "assistant", "content": "<attempt_completion><result>Done.</result></attempt_completion>"},
        {"role": "user", "content": "[attempt_completion] Result:\n<feedback>Thanks.</feedback>"},
    ]
    result = derived(history)
    assert steps(result, "tool", "name") == ["write_to_file", "attempt_completion"]
    assert steps(result, "user", "text") == ["Read a.", "Thanks."]


@pytest.mark.parametrize(("length", "reason"), [(3, "cancelled"), (4, "completed")])
def test_the_manifest_gives_the_ending_and_no_second_run(length, reason):
    manifest = {"version": 1, "session_id": "177_abc", "pid": 1, "workspace_root": "/", "status": "cancelled"}
    paths = [
        save("s/a.json", manifest | {"metadata": {"usage": {"inputTokens": 200}}}),
        save("s/a.messages.json", cline_session(*CLINE[:length])),
        save(
            "s/a.compaction.json",
            {"version": 1, "updated_at": 1, "source_message_count": 4, "messages": CLINE},
        ),
    ]
    for given in (paths, paths[:1], paths[1:]):
        assert [run.exit_reason for run in load(*given).runs] == [reason]


def test_printed_events_are_refused_with_the_cure():
    with pytest.raises(Unrecognised, match=r"messages\.json"):
        derived({"ts": 1, "type": "agent_event", "event": {"type": "iteration_start"}})


@pytest.mark.parametrize(("provider", "tokens"), [("openai", 100), ("anthropic", 180)])
def test_some_providers_input_has_the_cache_in_it(provider, tokens):
    stated = json.dumps({"tokensIn": 100, "tokensOut": 1, "cacheReads": 80})
    assert (
        run_of([shown("api_req_started", 1, stated, modelInfo={"providerId": provider})]).input_tokens
        == tokens
    )


def test_a_call_that_was_not_shown_is_found_in_the_next_request():
    request = "[read_file for 'a'] Result:\nThe tool execution failed.\n\n<environment_details>x"
    result = derived([*CLINE_SHOWN[:2], shown("api_req_started", 4, json.dumps({"request": request}))])
    assert steps(result, "tool", "name", "status", "result") == [
        ("read_file", "failed", "The tool execution failed.")
    ]
