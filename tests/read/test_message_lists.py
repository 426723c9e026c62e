import json

import pytest
from builders import chat, says, store_of, user, uses
from derive.support import agents, derived, from_spans, lines, read, run_of, steps

UUID = "3f2b8c1e-5a4d-4e6f-9b7a-0c1d2e3f4a5b"
ASK, ANSWER = user("Where is it?"), says("Shipped.")
PROVIDERS = {
    "openai": [ASK, *uses("lookup", {"q": 1}, "found"), ANSWER],
    "openai-functions": [
        ASK,
        says(None) | {"function_call": {"name": "lookup", "arguments": '{"q": 1}'}},
        {"role": "function", "name": "lookup", "content": "found"},
        ANSWER,
    ],
    "responses": [
        ASK,
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "lookup", "arguments": '{"q": 1}'},
        {"type": "function_call_output", "call_id": "c", "output": "found"},
        ANSWER,
    ],
    "anthropic": [
        ASK,
        says([{"type": "tool_use", "id": "t", "name": "lookup", "input": {"q": 1}}]),
        user([{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "found"}]}]),
        says([{"type": "text", "text": "Shipped."}]),
    ],
    "ollama": [
        ASK,
        says("") | {"tool_calls": [{"function": {"name": "lookup", "arguments": {"q": 1}}}]},
        {"role": "tool", "tool_name": "lookup", "content": "found"},
        ANSWER,
    ],
}
LAYOUTS = {
    "list": lambda messages: json.dumps(messages, indent=1).encode(),
    "object": lambda messages: json.dumps({"messages": messages}, indent=1).encode(),
    "conversation-per-line": lambda messages: lines({"messages": messages}),
    "message-per-line": lambda messages: lines(*messages),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_provider_and_layout_gives_the_same_run(provider, layout):
    result = derived(LAYOUTS[layout](PROVIDERS[provider]))
    assert agents(result) == [("assistant", "start", None, 2, "completed")]
    assert steps(result, "tool", "name", "arguments", "result") == [("lookup", '{"q":1}', "found")]
    assert steps(result, "model", "text")[-1] == "Shipped."
    assert (result.runs[0].input_tokens, result.runs[0].started_at) == (None, None)


def test_fields_beside_the_messages():
    fields = {"id": 17, "task_id": 4.0, "agent": "desk", "variant": "b", "reward": 1, "tags": {"team": "x"}}
    result = derived(
        chat(ASK, ANSWER, tools=[{"name": "lookup"}], created_at="1970-01-01T01:00:01+01:00", **fields)
    )
    run = result.runs[0]
    assert (run.source_id, run.task_id, run.agent, run.variant) == ("17", "4", "desk", "b")
    assert (run.score, run.success, run.tags, run.started_at) == (1, True, '{"team":"x"}', 10**9)
    assert result.invocations[0].tools_offered == ["lookup"] and run.records_tools


@pytest.mark.parametrize(
    "record",
    [
        chat(
            ASK, ANSWER | {"usage": {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 5}}
        ),
        chat(ASK, {"message": ANSWER, "prompt_eval_count": 100, "eval_count": 5}),
        chat(ASK, ANSWER, usage={"prompt_tokens": 100, "completion_tokens": 5}),
        chat(
            ASK,
            response={
                "choices": [{"message": ANSWER}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 5},
            },
        ),
    ],
)
def test_usage_on_a_message_a_response_or_the_conversation(record):
    run = run_of(record | {"model": "gpt-4o"})
    assert (run.turns, run.input_tokens, run.output_tokens) == (1, 100, 5)
    assert run.cost_usd > 0


def test_three_lines_of_one_message_are_one_turn():
    pieces = [
        says(text) | {"id": "msg_1", "usage": {"input_tokens": 7, "output_tokens": count}}
        for text, count in (("a", 1), ("b", 1), ("c", 90))
    ]
    result = derived(ASK, *pieces)
    assert steps(result, "model", "text", "input_tokens", "output_tokens") == [("a\nb\nc", 7, 90)]


def test_user_messages_and_speakers_start_invocations():
    result = derived(
        chat(ASK, says("You.", "planner"), says("Done.", "coder"), user("More"), says("Ok.", "coder"))
    )
    assert [row[:2] for row in agents(result)] == [
        ("planner", "start"),
        ("coder", "handoff"),
        ("coder", "message"),
    ]


def test_one_call_id_used_twice_is_two_calls():
    calls = [uses("lookup", {"q": number}, f"answer {number}") for number in (1, 2)]
    for request, answer in calls:
        request["tool_calls"][0]["id"] = answer["tool_call_id"] = "same"
    found = steps(derived(chat(ASK, *calls, ANSWER)), "tool", "arguments", "result")
    assert found == [('{"q":1}', "answer 1"), ('{"q":2}', "answer 2")]


def test_a_stated_tool_error_and_an_unanswered_request():
    refused = user([{"type": "tool_result", "tool_use_id": "t", "content": "no", "is_error": True}])
    result = derived(chat(PROVIDERS["anthropic"][:2], refused, uses("retry")[0]))
    assert steps(result, "tool", "status") == ["failed", "requested"]
    assert result.runs[0].exit_reason == "unknown"


def test_identical_conversations_stay_apart_and_a_grown_file_repeats_none():
    same = chat(ASK, ANSWER, id="1")
    before, after = ([run.run_id for run in derived(*[same] * count).runs] for count in (2, 3))
    assert len(set(after)) == 3 and after[:2] == before
    assert read(lines(same), variant=lambda: "b")[0][0].trace_id not in after


@pytest.mark.parametrize("order", [1, -1])
def test_a_grown_conversation_with_a_uuid_stays_one_run(order):
    short, grown = chat(ASK, uses("lookup")[0], id=UUID), chat(PROVIDERS["openai"], id=UUID)
    (run,) = from_spans([span for each in (short, grown)[::order] for span in read(lines(each))[0]]).runs
    assert (run.run_id, run.turns, run.tool_calls) == (UUID.replace("-", ""), 2, 1)


def test_a_variant_or_a_tag_may_be_called_none():
    store = store_of(chat(user("Hi"), says("Hello"), variant="none", task_id="NA", tags={"memory": "none"}))
    assert store.runs().select("variant", "task_id", "tags").rows() == [("none", "NA", '{"memory":"none"}')]
