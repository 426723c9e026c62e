"""Calls that the provider runs come before the words of the same reply."""

import pytest

import tracekit


@pytest.mark.parametrize(
    ("outcome", "status"), [({"output": "Refunded."}, "succeeded"), ({"error": "declined"}, "failed")]
)
def test_a_reply_follows_the_providers_own_call(outcome, status):
    call = {"type": "mcp_call", "id": "m1", "server_label": "shop", "name": "issue_refund", "arguments": "{}"}
    words = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "I have refunded it."}],
    }
    with tracekit.run("desk", db="desk.duckdb") as run, run.turn(model="gpt-4o") as turn:
        turn.record({"object": "response", "status": "completed", "output": [call | outcome, words]})
    store = tracekit.open("desk.duckdb")
    steps = store.sql("SELECT kind, turn, status FROM steps ORDER BY step").rows()
    assert steps == [("tool", 1, status), ("model", 1, "succeeded")]
    assert store.runs()["exit_reason"].to_list() == ["completed"]
    expected = ['Said "I have refunded it." but the call to issue_refund failed.'] * (status == "failed")
    assert store.diagnose().findings["message"].to_list() == expected
