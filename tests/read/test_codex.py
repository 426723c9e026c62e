import itertools
import json

import pytest
from derive.support import derived, from_spans, lines, read, run_of, steps
from transcripts import CODEX, codex, counted, family, item, load, said, save


def minted(millisecond):
    return f"019e0000-{millisecond:04x}-7000-8000-000000000000"


def thread(own, parent=None, depth=1, spawns=None):
    spawn = {"parent_thread_id": minted(parent or 0), "depth": depth, "agent_role": f"role{own}"}
    records = [
        codex(
            "session_meta", id=minted(own), source={"subagent": {"thread_spawn": spawn}} if parent else "cli"
        )
    ]
    if spawns:
        records += [
            item("function_call", name="spawn_agent", call_id=f"c{spawns}", arguments="{}"),
            item(
                "function_call_output", call_id=f"c{spawns}", output=json.dumps({"agent_id": minted(spawns)})
            ),
        ]
    return save(f"2026/03/0{own}/rollout-x-{minted(own)}.jsonl", *records, said("assistant", "Done."))


def test_a_turn_is_a_count_that_changed():
    result = derived(*CODEX)
    assert steps(result, "model", "input_tokens", "text") == [(10, None), (20, "There are none.")]
    assert steps(result, "user", "text") == ["List the files."]
    assert steps(result, "tool", "name", "status") == [("shell", "failed")]


def test_counts_may_come_before_their_items():
    records = [CODEX[0], counted(10, 10), CODEX[4], CODEX[7], counted(30, 20), CODEX[9]]
    assert steps(derived(*records), "model", "input_tokens", "text") == [(10, None), (20, "There are none.")]


@pytest.mark.parametrize("length", range(2, len(CODEX)))
def test_a_growing_rollout_adds_nothing_twice(length):
    early, whole = read(lines(*CODEX[:length]))[0], read(lines(*CODEX))[0]
    assert from_spans(early + whole).runs == from_spans(whole + early).runs == from_spans(whole).runs


@pytest.mark.parametrize(
    ("events", "reason"),
    [
        ([], "incomplete"),
        (["turn_aborted"], "cancelled"),
        (["error", "task_complete"], "error"),
        (["task_complete"], "completed"),
    ],
)
def test_exit_reasons(events, reason):
    assert run_of(*CODEX[:-1], *(codex("event_msg", type=each) for each in events)).exit_reason == reason


def test_sub_agents_nest_under_their_calls_in_any_order():
    paths = [thread(1, spawns=2), thread(2, 1, spawns=3), thread(3, 2, depth=2)]
    for order in itertools.permutations(paths):
        assert family(load(*order)) == [("codex", 0, None), ("role2", 1, "c2"), ("role3", 2, "c3")]


def test_a_fork_leaves_out_the_history_that_it_replays():
    run = run_of(
        codex("session_meta", id=minted(50), forked_from_id=minted(1)),
        codex("session_meta", id=minted(1)),
        codex("turn_context", turn_id=minted(2)),
        *CODEX[3:],
        codex("turn_context", turn_id=minted(51)),
        counted(30, 20),
        said("assistant", "Mine."),
        counted(70, 40),
    )
    assert (run.turns, run.tool_calls, run.input_tokens, run.conversation_id) == (1, 0, 40, minted(1))


def test_a_usage_record_counts_only_where_no_token_count_repeats_it():
    record = codex("token_usage_record", usage={"input_tokens": 10, "output_tokens": 1})
    assert run_of(*CODEX[:5], record).input_tokens == 10
    assert run_of(*CODEX[:5], record, *CODEX[5:]).input_tokens == run_of(*CODEX).input_tokens


@pytest.mark.parametrize(
    "event",
    [
        {"type": "item_completed", "item": {"type": "FileChange", "id": "c9", "status": "declined"}},
        {"type": "item_completed", "item": {"type": "CommandExecution", "id": "c9", "exit_code": 2}},
        {"type": "mcp_tool_call_end", "call_id": "c9", "result": {"Err": "closed"}},
    ],
)
def test_an_event_may_say_that_a_call_failed(event):
    call = item("function_call", name="act", call_id="c9", arguments="{}")
    answer = item("function_call_output", call_id="c9", output="That was that.")
    assert run_of(CODEX[0], call, answer).tool_errors == 0
    assert run_of(CODEX[0], call, codex("event_msg", **event), answer).tool_errors == 1
