import pytest
from derive.support import derived, from_spans, lines, read, run_of, steps
from session_logs import CLAUDE_STREAM, claude_event, reading_of, text
from transcripts import CLAUDE, SESSION, claude, family, load, save, spans_of, tool_result, tool_use

OTHER = "99999999-2222-4333-8444-555555555555"


def parent(**result):
    return [
        claude("user", 1, "Look around."),
        claude("assistant", 2, tool_use("t1", "Task", prompt="Other.", subagent_type="Plan"), "m1"),
        claude("assistant", 3, tool_use("t2", "Task", prompt="Find it.", subagent_type="Explore"), "m1"),
        claude("user", 8, tool_result("t2"), toolUseResult=result),
        claude("assistant", 9, "Found.", "m2"),
    ]


def child(prompt, **fields):
    fields["isSidechain"] = True
    return [claude("user", 5, prompt, **fields), claude("assistant", 6, "Here.", "m9", **fields)]


def test_the_lines_of_one_message_are_one_turn_with_the_last_count():
    result = derived(*CLAUDE)
    assert steps(result, "model", "input_tokens", "output_tokens", "text") == [
        (110, 90, "Running."),
        (110, 5, "They fail."),
    ]
    assert steps(result, "tool", "name", "status", "result") == [("Bash", "failed", "2 red")]


@pytest.mark.parametrize("length", range(2, len(CLAUDE)))
def test_a_growing_session_adds_nothing_twice(length):
    early, whole = read(lines(*CLAUDE[:length]))[0], read(lines(*CLAUDE))[0]
    assert from_spans(early + whole).runs == from_spans(whole + early).runs == from_spans(whole).runs


@pytest.mark.parametrize(
    ("name", "result", "records", "meta"),
    [
        pytest.param("agent-a1", {"agentId": "a1"}, child("Reworded.", agentId="a1"), {}, id="by-agent-id"),
        pytest.param("agent-a1", {}, child("Find it.", agentId="a1"), {}, id="by-prompt"),
        pytest.param(
            f"{SESSION}/subagents/agent-a1",
            {},
            child("Reworded.", agentId="a1", sessionId="agent-a1"),
            {"toolUseId": "t2"},
            id="by-meta-file",
        ),
    ],
)
def test_a_sub_agent_file_nests_under_its_call_in_either_order(name, result, records, meta):
    paths = [save("session.jsonl", *parent(**result)), save(f"{name}.jsonl", *records)]
    save(f"{name}.meta.json", meta)
    for order in (paths, paths[::-1]):
        found = load(*order)
        assert [(run.turns, run.spans_missing) for run in found.runs] == [(3, False)]
        assert family(found) == [("claude-code", 0, None), ("Explore", 1, "t2")]


def test_inline_sub_agents_and_those_that_no_call_started():
    main = save("session.jsonl", *parent()[:3], *child("Find it."), *parent()[3:])
    found = load(main, save("agent-w.jsonl", *child("Warmup", agentId="w")))
    assert family(found) == [("claude-code", 0, None), ("Explore", 1, "t2"), ("subagent", 1, None)]


def test_a_call_that_is_still_running_holds_its_sub_agent_and_settles_later():
    early = spans_of(save("session.jsonl", *parent()[:3], *child("Find it.")))
    assert family(from_spans(early))[1] == ("Explore", 1, "t2")
    assert steps(from_spans(early), "tool", "status") == ["requested", "requested"]
    late = spans_of(save("session.jsonl", *parent()))
    assert steps(from_spans(early + late), "tool", "status") == ["requested", "succeeded"]


@pytest.mark.parametrize("copied", [{}, {"sessionId": OTHER, "forkedFrom": {"sessionId": SESSION}}])
def test_history_copied_into_a_resumed_session_counts_once(copied):
    new = [
        claude("user", 7, "Again.", sessionId=OTHER),
        claude("assistant", 8, "Same.", "m3", sessionId=OTHER),
    ]
    runs = load(save("a.jsonl", *CLAUDE), save("b.jsonl", *(line | copied for line in CLAUDE), *new)).runs
    assert sorted((run.turns, run.conversation_id) for run in runs) == [(1, SESSION), (2, SESSION)]


def test_what_the_program_writes_is_not_a_request_and_tells_the_exit():
    notes = [claude("user", 7, "Caveat", isMeta=True), claude("user", 8, "[Request interrupted by user]")]
    result = derived(*CLAUDE, *notes)
    assert (steps(result, "user", "text"), result.runs[0].exit_reason) == (["Run the tests."], "cancelled")
    refused = claude("assistant", 7, "Prompt is too long", "m3", isApiErrorMessage=True)
    assert run_of(*CLAUDE, refused).exit_reason == "max_tokens"


def test_a_bad_line_costs_only_itself():
    spans, problems = read(lines(*CLAUDE[:2], claude("user", 9, "") | {"message": 3}, *CLAUDE[2:]))
    assert (problems, from_spans(spans).runs[0].turns) == (["log:3: the message is not an object"], 2)


def test_writes_to_the_one_hour_cache_have_their_own_price():
    reply = claude("assistant", 1, "Hello.", "m1")
    counts = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000}
    counts["cache_creation"] = {"ephemeral_1h_input_tokens": 100_000}
    reply["message"] |= {"model": "claude-sonnet-4-5", "usage": counts}
    assert run_of(reply).cost_usd == pytest.approx(0.6)


def test_printed_events_nest_a_sub_agent_and_give_the_stated_cost_and_ending():
    result = derived(
        CLAUDE_STREAM[0],
        claude_event("assistant", *tool_use("c1", "Task", subagent_type="Explore"), reply="m1"),
        claude_event("assistant", text("Found."), reply="m2", parent="c1"),
        claude_event("user", *tool_result("c1")),
        CLAUDE_STREAM[-1] | {"subtype": "error_max_turns", "total_cost_usd": 0.5},
    )
    assert family(result) == [("claude-code", 0, None), ("Explore", 1, "c1")]
    assert [(run.output_tokens, run.cost_usd, run.exit_reason) for run in result.runs] == [
        (20, 0.5, "max_turns")
    ]


def test_a_result_that_covers_only_some_turns_is_not_the_total():
    records = *CLAUDE_STREAM, claude_event("assistant", text("More."), reply="m3")
    assert (run_of(*records).input_tokens, len(reading_of(*records).notes)) == (300, 1)
