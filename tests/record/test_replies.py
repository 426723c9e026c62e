"""Replies that end a run, or that hold calls which the provider ran."""

import tracekit

APPROVAL = {"type": "mcp_approval_request", "id": "a", "name": "send_email", "arguments": "{}"}
SENT = {"type": "mcp_call", "id": "m", "name": "send_email", "arguments": "{}", "output": "sent"}
CLAIM = {"type": "message", "role": "assistant", "content": "I sent the email to the customer."}


def response(*items, **fields):
    return {"object": "response", "status": "completed", "output": list(items)} | fields


def recorded(**runs):
    for agent, responses in runs.items():
        with tracekit.run(agent, input="Mail the customer.") as run:
            for each in responses:
                with run.turn("gpt-5") as turn:
                    turn.record(each)
    return tracekit.open()


def test_a_reply_without_content_keeps_its_reason():
    store = recorded(
        error=[response(status="failed", error={"code": "server_error", "message": "Down"})],
        max_tokens=[response(status="incomplete", incomplete_details={"reason": "max_output_tokens"})],
        guardrail=[{"role": "assistant", "content": [], "stop_reason": "refusal"}],
        needs_input=[response(APPROVAL)],
        completed=[response(status="failed", error={"code": "server_error"}), response(CLAIM)],
    )
    runs = store.runs()
    assert len(runs) == 5 and runs["agent"].to_list() == runs["exit_reason"].to_list()


def test_an_approved_call_counts_once_and_the_input_is_the_users_step():
    store = recorded(mail=[response(APPROVAL), response(SENT | {"approval_request_id": "a"}, CLAIM)])
    found = store.sql("SELECT kind, status FROM steps WHERE kind != 'model' ORDER BY step").rows()
    assert found == [("user", None), ("tool", "succeeded")]
    assert store.runs()["exit_reason"].to_list() == ["completed"]
