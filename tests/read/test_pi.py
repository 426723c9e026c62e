import pytest
from derive.support import derived, run_of, steps
from session_logs import CHILD, PI, pi, text
from transcripts import SESSION, at


def test_every_branch_counts_and_a_summary_is_no_prompt():
    summary = {"type": "branch_summary", "id": "e5", "parentId": "e1", "timestamp": at(5), "summary": "Gone."}
    result = derived(*PI, summary, pi("user", 6, text("Read b.")), pi("assistant", 7, text("No.")))
    assert (result.runs[0].turns, result.runs[0].input_tokens) == (3, 300)
    assert steps(result, "user", "text") == ["Read a.", "Read b."]


@pytest.mark.parametrize(("usage", "turns"), [(None, 2), ({"input": 50, "output": 5}, 3)])
def test_a_compaction_is_a_turn_if_it_states_its_usage(usage, turns):
    run = run_of(
        *PI, {"type": "compaction", "id": "e5", "timestamp": at(5), "summary": "Gone.", "usage": usage}
    )
    assert (run.turns, run.input_tokens) == (turns, 250 if usage else 200)


def test_a_fork_leaves_out_what_it_copied():
    header = PI[0] | {"id": CHILD, "timestamp": at(30), "parentSession": f"/s/2026_{SESSION}.jsonl"}
    run = run_of(header, *PI[1:], pi("assistant", 31, text("More.")))
    assert (run.turns, run.conversation_id) == (1, SESSION)


@pytest.mark.parametrize(
    ("stop", "reason"), [("aborted", "cancelled"), ("error", "error"), ("length", "max_tokens")]
)
def test_endings(stop, reason):
    zeros = {"input": 0, "output": 0, "cost": {"total": 0}}
    result = derived(*PI[:2], pi("assistant", 2, stopReason=stop, usage=zeros))
    assert [(run.exit_reason, run.input_tokens, run.cost_usd) for run in result.runs] == [
        (reason, None, None)
    ]


def test_printed_events_count_each_message_once():
    kinds = ("message_start", "message_end", "turn_end")
    run = run_of(PI[0], *({"type": kind, "message": entry["message"]} for entry in PI[1:] for kind in kinds))
    assert (run.turns, run.tool_errors, run.input_tokens) == (2, 1, 200)
