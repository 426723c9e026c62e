"""ATIF, SWE-agent, mini-swe-agent and OpenHands."""

import itertools

import pytest
from derive.support import derived, from_spans, lines, read, run_of, steps
from session_logs import reading_of
from transcripts import (
    OPENHANDS,
    OPENHANDS_SDK,
    SESSION,
    atif,
    atif_step,
    family,
    load,
    mini,
    save,
    spans_of,
    swe,
)


def delegating(**reference):
    return atif_step("c1", results=[{"source_call_id": "c1", "subagent_trajectory_ref": [reference]}])


def test_atif_sub_agent_and_continuation_files_are_one_run_in_any_order():
    step = delegating(session_id="kid", trajectory_path="trajectory.kid.json")
    copied = atif_step("old", is_copied_context=True)
    paths = [
        save("x.trajectory.json", atif("main", step, continued_trajectory_ref="trajectory.more.json")),
        save("x.trajectory.kid.json", atif("helper", copied, atif_step(), session="kid")),
        save("x.trajectory.more.json", atif("main", copied, atif_step(), session="other")),
    ]
    for order in itertools.permutations(paths):
        result = load(*order)
        assert [(run.turns, run.input_tokens, run.exit_reason) for run in result.runs] == [
            (3, 30, "completed")
        ]
        assert family(result) == [("main", 0, None), ("helper", 1, "c1"), ("main", 0, None)]


def test_atif_sub_agent_read_before_its_parent_is_written():
    child = atif("helper", atif_step(), session="kid", extra={"parent_session_id": SESSION})
    early = spans_of(save("kid.json", child))
    late = spans_of(save("main.json", atif("main", delegating(session_id="kid"), session=SESSION)))
    assert family(from_spans(early + late)) == [("main", 0, None), ("helper", 1, "c1")]


def test_atif_embedded_sub_agents_and_the_trials_result():
    inner = atif("helper", atif_step(), trajectory_id="k")
    save("t/result.json", {"task_name": "sort", "verifier_result": {"rewards": {"reward": 1}}})
    result = load(
        save(
            "t/agent/trajectory.json",
            atif("main", delegating(trajectory_id="k"), subagent_trajectories=[inner]),
        )
    )
    assert family(result) == [("main", 0, None), ("helper", 1, "c1")]
    assert (result.runs[0].task_id, result.runs[0].success) == ("sort", True)


def test_atif_one_screen_answers_several_commands():
    result = derived(atif("main", atif_step("a", "b", results=[{"content": "$"}])))
    assert steps(result, "tool", "status", "result") == [("succeeded", None), ("succeeded", "$")]


def test_atif_reports_a_step_without_a_source():
    spans, problems = read(lines(atif("main", {"message": "Hi"}, atif_step())))
    assert problems == ["log:1: step 2: a atif record needs the field 'source'"]
    assert from_spans(spans).runs[0].turns == 1


def test_swe_agent_commands_become_calls():
    result = load(
        save("acme__lib-12.traj", swe("submitted (exit_cost)", "open a.py\n", "openssl version", "exit_cost"))
    )
    assert steps(result, "tool", "name", "arguments") == [
        ("open", '{"command":"open a.py"}'),
        ("bash", '{"command":"openssl version"}'),
    ]
    assert steps(result, "user", "text") == ["Fix it."]
    assert [(run.task_id, run.exit_reason, run.input_tokens) for run in result.runs] == [
        ("acme__lib-12", "budget", 50)
    ]


@pytest.mark.parametrize(
    ("early", "whole"),
    [
        ([swe(None, "ls")], [swe("submitted", "ls", "submit")]),
        ([atif("main", atif_step())], [atif("main", atif_step(), atif_step())]),
        ([mini("") | {"messages": mini("")["messages"][:3]}], [mini("Submitted")]),
        (OPENHANDS[:3], OPENHANDS),
    ],
)
def test_a_file_that_is_rewritten_as_the_agent_works_stays_one_run(early, whole):
    assert from_spans(read(lines(*early))[0] + read(lines(*whole))[0]).runs == derived(*whole).runs


def test_mini_swe_agent_runs_a_reply_with_exactly_one_block():
    for record in (mini(None), mini(None)["messages"]):
        result = derived(record)
        assert steps(result, "tool", "name", "arguments", "status") == [
            ("bash", '{"command":"make"}', "failed")
        ]
        assert steps(result, "user", "text") == ["Fix it."]


@pytest.mark.parametrize(
    ("record", "reason", "turns"),
    [
        (mini("LimitsExceeded", limit=2), "max_turns", 2),
        (mini("LimitsExceeded", limit=9), "budget", 2),
        (mini("Timeout", calls=3), "timeout", 3),
    ],
)
def test_mini_swe_agent_exits(record, reason, turns):
    run = run_of(record)
    assert (run.exit_reason, run.turns, run.task_id) == (reason, turns, "bug-1")


def test_openhands_parallel_calls_share_a_turn():
    result = derived(OPENHANDS)
    assert steps(result, "model", "input_tokens") == [9]
    assert steps(result, "tool", "arguments", "status") == [
        ('{"n":"a"}', "succeeded"),
        ('{"n":"b"}', "failed"),
    ]


def test_openhands_evaluation_results():
    error = "RuntimeError: Agent reached maximum iteration in headless mode."
    run = run_of(
        {"instance_id": "bug-2", "history": OPENHANDS, "error": error, "report": {"resolved": False}}
    )
    assert (run.task_id, run.exit_reason, run.success) == ("bug-2", "max_turns", False)


def test_openhands_sdk_folder_with_a_file_for_each_event():
    counts = {"token_usages": [{"response_id": "r1", "prompt_tokens": 40}]}
    save("talk/base_state.json", {"stats": {"usage_to_metrics": {"agent": counts}}})
    paths = [save(f"talk/events/event-{n:05}-e.json", event) for n, event in enumerate(OPENHANDS_SDK)]
    (run,) = load(*paths).runs
    assert (run.turns, run.input_tokens, run.tool_errors, run.exit_reason) == (1, 40, 1, "completed")
    assert run.run_id == run_of(*OPENHANDS_SDK).run_id


def test_openhands_reports_a_broken_file_in_the_folder():
    paths = [save(f"talk/events/event-{n:05}-e.json", event) for n, event in enumerate(OPENHANDS_SDK)]
    paths[1].write_text("{")
    _, (problem,) = read(paths[-1].read_bytes(), path=paths[-1])
    assert paths[1].name in problem


def test_atif_notes_a_step_of_several_model_calls():
    (note,) = reading_of(atif("main", atif_step(llm_call_count=3))).notes
    assert "llm_call_count" in note
