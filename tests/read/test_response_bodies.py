"""Gemini's and Bedrock's bodies, responses without requests, batch results and Bedrock's logs."""

import json

import pytest
from builders import says, user
from derive.support import derived, run_of, steps

USE = {"toolUse": {"toolUseId": "t", "name": "lookup", "input": {"q": 1}}}
CONVERSE = {
    "output": {"message": says([USE])},
    "stopReason": "tool_use",
    "usage": {"inputTokens": 10, "outputTokens": 2},
}
CONVERSE_CHUNKS = [
    {"messageStart": {"role": "assistant"}},
    {
        "contentBlockStart": {
            "start": {"toolUse": {"toolUseId": "t", "name": "lookup"}},
            "contentBlockIndex": 0,
        }
    },
    *(
        {"contentBlockDelta": {"delta": {"toolUse": {"input": p}}, "contentBlockIndex": 0}}
        for p in ('{"q"', ":1}")
    ),
    {"messageStop": {"stopReason": "tool_use"}},
    {"metadata": {"usage": CONVERSE["usage"]}},
]
GEMINI_CALL = {"functionCall": {"name": "lookup", "args": {"q": 1}}}
CHAT = {
    "model": "gpt-4o",
    "choices": [{"message": says("Hi"), "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1000, "completion_tokens": 200},
}


def gemini(*parts, reason="STOP", written=2):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": reason}
    return {
        "candidates": [candidate],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": written},
    }


def invocation(sent, received, number=1, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": "2026-03-01T10:00:00Z",
        "requestId": f"{number:036}",
        "modelId": "arn:aws:bedrock:us-east-1:0:inference-profile/us.amazon.nova-pro-v1:0",
        "input": {"inputBodyJson": sent, "inputTokenCount": 10},
        "output": {"outputBodyJson": received, "outputTokenCount": 2},
    } | fields


@pytest.mark.parametrize(
    "records",
    [
        [CONVERSE],
        CONVERSE_CHUNKS,
        [gemini(GEMINI_CALL)],
        [gemini({"text": ""}, reason=None, written=1), gemini(GEMINI_CALL)],
        [invocation({"messages": [user([{"text": "Go"}])]}, CONVERSE_CHUNKS)],
        [
            {
                "events": [
                    {"message": "Permissions are set"},
                    {"message": json.dumps(invocation(None, CONVERSE))},
                ]
            }
        ],
    ],
    ids=["converse", "converse-chunks", "gemini", "gemini-chunks", "log-of-a-stream", "cloudwatch"],
)
@pytest.mark.parametrize("times", [1, 2])
def test_each_response_is_one_turn(records, times):
    again = json.loads(json.dumps(records).replace("0001", "0002"))
    result = derived(*records, *again * (times - 1))
    assert [(run.turns, run.input_tokens, run.output_tokens) for run in result.runs] == [(1, 10, 2)] * times
    assert steps(result, "tool", "name", "arguments") == [("lookup", '{"q":1}')] * times


def test_gemini_requests_are_joined_without_call_ids():
    asked = [{"role": "user", "parts": [{"text": "Go"}]}]
    answer = {"functionResponse": {"name": "lookup", "response": {"error": "gone"}}}
    answered = [*asked, {"role": "model", "parts": [GEMINI_CALL]}, {"role": "user", "parts": [answer]}]
    url = "https://example.com/v1/models/gemini-2.5-pro:generateContent"
    first = {"url": url, "request": {"contents": asked}, "response": gemini(GEMINI_CALL)}
    chunks = [gemini({"text": "It fai"}, reason=None), gemini({"text": "led."})]
    second = {"request": {"contents": answered}, "response": chunks}
    assert [(s.kind, s.name, s.status, s.text) for s in derived(first, second).steps[1:]] == [
        ("model", "gemini-2.5-pro", "succeeded", None),
        ("tool", "lookup", "failed", None),
        ("model", None, "succeeded", "It failed."),
    ]
    assert steps(derived(second), "history", "status") == ["failed"]


def test_a_blocked_prompt_and_a_reply_cut_off_before_its_first_word():
    assert run_of({"promptFeedback": {"blockReason": "SAFETY"}}).exit_reason == "guardrail"
    cut = {"object": "response", "output": [], "incomplete_details": {"reason": "max_output_tokens"}}
    assert run_of(cut).exit_reason == "max_tokens"


def test_bedrock_calls_are_joined_and_keep_their_metadata():
    asked = [user([{"text": "Go"}])]
    answered = [
        *asked,
        says([USE]),
        user([{"toolResult": {"toolUseId": "t", "status": "error", "content": []}}]),
    ]
    result = derived(
        invocation({"messages": asked}, CONVERSE, requestMetadata={"agent": "desk", "team": "red"}),
        invocation({"messages": answered}, None, 2, errorCode="ThrottlingException", output={}),
    )
    (run,) = result.runs
    assert (run.agent, run.tags, run.turns, run.tool_errors) == ("desk", '{"team":"red"}', 2, 1)
    assert (run.exit_reason, steps(result, "model", "name")[0]) == ("error", "us.amazon.nova-pro-v1:0")


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"prompt": "Go"}, {"generation": "Gone", "prompt_token_count": 10, "stop_reason": "stop"}),
        ({"inputText": "Go"}, {"results": [{"outputText": "Gone"}]}),
        ({"prompt": "Go"}, [{"outputs": [{"text": "Go"}]}, {"outputs": [{"text": "ne"}]}]),
        ({"messages": [user("Go")]}, says([{"type": "text", "text": "Gone"}])),
    ],
)
def test_the_bodies_of_invoke_model(sent, received):
    found = [(s.text, s.input_tokens, s.output_tokens) for s in derived(invocation(sent, received)).steps]
    assert found == [("Go", None, None), ("Gone", 10, 2)]


def test_bedrock_counts_cached_tokens_beside_the_input():
    run = run_of(invocation(None, None, input={"inputTokenCount": 6, "cacheReadInputTokenCount": 90}))
    assert (run.input_tokens, run.cache_read_tokens) == (96, 90)


def test_each_batch_result_is_a_run_at_the_batch_price():
    message = says("Hi") | {"usage": {"input_tokens": 5, "output_tokens": 1}}
    runs = derived(
        {"custom_id": "a", "response": {"status_code": 200, "body": CHAT}, "error": None},
        {"custom_id": "b", "response": None, "error": {"code": "batch_expired", "message": "Too late"}},
        {"custom_id": "c", "response": {"status_code": 400, "body": {}}},
        {"custom_id": "d", "result": {"type": "succeeded", "message": message}},
        {"custom_id": "e", "result": {"type": "expired"}},
        {"recordId": "f", "modelInput": {"messages": [user("Go")]}, "modelOutput": message},
    ).runs
    assert {run.task_id: run.input_tokens or run.exit_reason for run in runs} == dict(
        zip("abcdef", (1000, "error", "error", 5, "error", 5), strict=True)
    )
    assert runs[0].cost_usd == pytest.approx(run_of(CHAT).cost_usd / 2)
