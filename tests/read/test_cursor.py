import pytest
from derive.support import run_of
from session_logs import CHILD, CURSOR, cursor, text
from transcripts import SESSION, family, load, save

import tracekit
from tracekit.read.times import to_ns


def test_a_sub_agent_is_found_by_its_prompt():
    task = {"type": "tool_use", "name": "Task", "input": {"prompt": "Read a.", "subagent_type": "explore"}}
    parent = save(f"{SESSION}/{SESSION}.jsonl", cursor("user", text("Go.")), cursor("assistant", task))
    child = save(f"{SESSION}/subagents/{CHILD}.jsonl", *CURSOR)
    assert family(load(child, parent)) == [("cursor", 0, None), ("explore", 1, "call_1_1")]


def test_a_prompt_dates_the_run_but_gives_it_no_duration():
    dated = "<timestamp>Sunday, Mar 1, 2026, 3:30 PM (UTC+5:30)</timestamp><user_query>Hi</user_query>"
    run = run_of(cursor("user", text(dated)), *CURSOR[1:])
    assert (run.started_at, run.duration_ms) == (to_ns("2026-03-01T10:00Z"), None)


@pytest.mark.parametrize(
    ("error", "reason"), [("User aborted request", "cancelled"), ("No network", "error")]
)
def test_endings(error, reason):
    assert (
        run_of(*CURSOR[:2], {"type": "turn_ended", "status": "error", "error": error}).exit_reason == reason
    )


def test_a_file_without_an_id_stays_one_run_while_it_grows():
    store = tracekit.open("store.duckdb")
    for records in (CURSOR, [*CURSOR[:-1], CURSOR[0], CURSOR[3]]):
        store.ingest(save("chat.jsonl", *records))
    assert store.sql("SELECT turns FROM runs").rows() == [(3,)]


def test_the_lines_may_be_saved_as_one_array():
    assert run_of(CURSOR) == run_of(*CURSOR)
