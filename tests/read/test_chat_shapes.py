"""Each framework's way of writing a conversation gives the same run."""

import json

import pytest
from builders import chat, says, user
from derive.support import derived, run_of, steps

ASK, DONE = "Where is it?", "Shipped."
CALL = '{"name": "lookup", "arguments": {"q": 1}}'
UI_CALL = {"type": "tool-lookup", "toolCallId": "c", "input": {"q": 1}}
OLD_CALL = {"state": "result", "toolCallId": "c", "toolName": "lookup", "args": {"q": 1}, "result": "found"}
STEP = {"type": "step-start"}


def text(words):
    return {"type": "text", "text": words}


def ui(*parts, **fields):
    return [{"role": "user", "parts": [text(ASK)]}, {"role": "assistant", "parts": list(parts)} | fields]


def sharegpt(*pairs):
    return {"conversations": [{"from": who, "value": value} for who, value in (("human", ASK), *pairs)]}


def items(*between):
    last = {"type": "message", "id": "msg_1", "role": "assistant", "content": DONE}
    return chat(user(ASK), *between, last)


SHAPES = {
    "bedrock": chat(
        user([{"text": ASK}, {"cachePoint": {"type": "default"}}]),
        says([{"toolUse": {"toolUseId": "c", "name": "lookup", "input": {"q": 1}}}]),
        user([{"toolResult": {"toolUseId": "c", "content": [{"text": "found"}]}}]),
        says([{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": DONE}]),
    ),
    "gemini": {
        "contents": [
            {"parts": [{"text": ASK}]},
            {
                "role": "model",
                "parts": [{"text": None, "function_call": {"name": "lookup", "args": {"q": 1}}}],
            },
            {"role": "user", "parts": [{"functionResponse": {"name": "lookup", "response": "found"}}]},
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": DONE}]},
        ]
    },
    "vercel": ui(STEP, UI_CALL | {"state": "output-available", "output": "found"}, STEP, text(DONE)),
    "vercel-without-step-marks": ui(UI_CALL | {"state": "output-available", "output": "found"}, text(DONE)),
    "vercel-4-parts": ui(STEP, {"type": "tool-invocation", "toolInvocation": OLD_CALL}, STEP, text(DONE)),
    "vercel-invocations": [user(ASK), says(DONE) | {"toolInvocations": [OLD_CALL]}],
    "vercel-model-messages": [
        user(ASK),
        says([UI_CALL | {"type": "tool-call", "toolName": "lookup"}]),
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "found"}}
            ],
        },
        says(DONE),
    ],
    "sharegpt": sharegpt(("function_call", CALL), ("observation", "found"), ("gpt", DONE)),
    "hermes": sharegpt(
        ("gpt", f"<think>Hm.</think>\n<tool_call>\n{CALL.replace(chr(34), chr(39))}\n</tool_call>"),
        ("tool", '<tool_response>\n{"name": "lookup", "content": "found"}\n</tool_response>'),
        ("gpt", DONE),
    ),
    "tags-with-roles": [
        user(ASK),
        says(f"<tool_call>{CALL}</tool_call>"),
        user("<tool_response>found</tool_response>"),
        says(DONE),
    ],
    "typed-lines-with-roles": [
        user(ASK),
        {"role": "assistant", "type": "tool_call", "name": "lookup", "arguments": {"q": 1}},
        {"role": "tool", "name": "lookup", "result": "found"},
        says(DONE),
    ],
    "result-in-the-call": [
        user(ASK),
        says(None) | {"tool_calls": [{"name": "lookup", "args": {"q": 1}, "result": "found"}]},
        says(DONE),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_steps(shape):
    result = derived(json.dumps(SHAPES[shape], indent=1).encode())
    assert [(step.kind, step.text or step.result) for step in result.steps] == [
        ("user", ASK),
        ("model", None),
        ("tool", "found"),
        ("model", DONE),
    ]
    assert steps(result, "tool", "name", "arguments", "status") == [("lookup", '{"q":1}', "succeeded")]


@pytest.mark.parametrize("way", ["dumpd", "messages_to_dict", "model_dump"])
def test_langchain_messages_as_langchain_writes_them(way):
    lc, load = (pytest.importorskip(f"langchain_core.{name}") for name in ("messages", "load"))
    counts = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    messages = [
        lc.HumanMessage(ASK),
        lc.AIMessage(
            "",
            tool_calls=[{"name": "lookup", "args": {"q": 1}, "id": "c"}],
            invalid_tool_calls=[{"name": "book", "args": "{", "id": "d", "error": None}],
            usage_metadata=counts,
            response_metadata={"model_name": "gpt-4o", "finish_reason": "tool_calls"},
        ),
        lc.ToolMessage("found", tool_call_id="c"),
        lc.AIMessage(DONE, usage_metadata=counts),
    ]
    written = {
        "dumpd": load.dumpd(messages),
        "messages_to_dict": lc.messages_to_dict(messages),
        "model_dump": [message.model_dump() for message in messages],
    }
    result = derived(written[way])
    found = steps(result, "model", "name", "finish_reason", "input_tokens", "text")
    assert found == [("gpt-4o", "tool_calls", 10, ""), (None, None, 10, DONE)]
    assert steps(result, "tool", "name", "result") == [("lookup", "found"), ("book", None)]


@pytest.mark.parametrize(
    ("state", "status", "exit_reason"),
    [
        ({"state": "output-error", "errorText": "Oops"}, "failed", "unknown"),
        ({"state": "output-denied", "approval": {"approved": False}}, "failed", "unknown"),
        ({"state": "approval-requested", "approval": {"id": "a"}}, "requested", "needs_input"),
        ({"state": "approval-responded", "approval": {"approved": True}}, "requested", "unknown"),
        ({"state": "output-available", "output": "half", "preliminary": True}, "requested", "unknown"),
    ],
)
def test_the_states_of_a_vercel_call(state, status, exit_reason):
    result = derived(ui(STEP, UI_CALL | state))
    assert (steps(result, "tool", "status"), result.runs[0].exit_reason) == ([status], exit_reason)


def test_the_usage_of_a_vercel_message_counts_once():
    call = UI_CALL | {"state": "output-available", "output": 1}
    run = run_of(
        ui(STEP, call, STEP, text(DONE), metadata={"totalUsage": {"inputTokens": 9, "outputTokens": 2}})
    )
    assert (run.turns, run.input_tokens) == (2, 9)


def test_a_tag_beside_proper_calls_is_not_a_call():
    messages = [*SHAPES["bedrock"]["messages"], says(f"<tool_call>{CALL}</tool_call>")]
    assert run_of(messages).tool_calls == 1


MCP = {"type": "mcp_call", "id": "m", "name": "send", "arguments": "{}"}
APPROVAL = {"type": "mcp_approval_request", "id": "a", "name": "send", "arguments": "{}"}
ANSWER = {"type": "mcp_approval_response", "approval_request_id": "a"}
SHELL = {"type": "shell_call", "call_id": "s", "status": "completed", "action": {"commands": ["ls"]}}
SERVER = {"type": "server_tool_use", "id": "s", "name": "web_fetch", "input": {}}


def shell_output(code):
    output = [{"stdout": "a", "stderr": "", "outcome": {"type": "exit", "exit_code": code}}]
    return {"type": "shell_call_output", "call_id": "s", "output": output}


def fetched(content):
    return chat(
        user(ASK), says([SERVER, {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": content}])
    )


def ran(outcome):
    parts = [{"executableCode": {"code": "1"}}, {"codeExecutionResult": {"outcome": outcome, "output": "1"}}]
    return chat(user(ASK), {"role": "model", "parts": parts})


@pytest.mark.parametrize(
    ("record", "turns", "call"),
    [
        (
            items({"type": "web_search_call", "id": "w", "status": "completed"}),
            1,
            ("web_search", "succeeded"),
        ),
        (items({"type": "file_search_call", "id": "f", "status": "failed"}), 1, ("file_search", "failed")),
        (items({"type": "mcp_list_tools", "id": "l"}, MCP | {"output": "sent"}), 1, ("send", "succeeded")),
        (items(MCP | {"error": {"type": "http_error", "message": "gone"}}), 1, ("send", "failed")),
        (items(APPROVAL), 2, ("send", "requested")),
        (items(APPROVAL, ANSWER | {"approve": False}), 2, ("send", "failed")),
        (
            items(APPROVAL, ANSWER | {"approve": True}, MCP | {"approval_request_id": "a", "output": "sent"}),
            2,
            ("send", "succeeded"),
        ),
        (items(SHELL), 2, ("shell", "requested")),
        (items(SHELL, shell_output(0)), 2, ("shell", "succeeded")),
        (items(SHELL, shell_output(2)), 2, ("shell", "failed")),
        (fetched({"type": "web_fetch_result", "url": "u"}), 1, ("web_fetch", "succeeded")),
        (fetched({"type": "web_fetch_tool_result_error", "error_code": "x"}), 1, ("web_fetch", "failed")),
        (ran("OUTCOME_OK"), 1, ("code_execution", "succeeded")),
        (ran("OUTCOME_FAILED"), 1, ("code_execution", "failed")),
    ],
)
def test_tools_that_the_provider_runs(record, turns, call):
    result = derived(record)
    assert (result.runs[0].turns, steps(result, "tool", "name", "status")) == (turns, [call])
