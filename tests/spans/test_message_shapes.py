import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tracekit.core import jsontext
from tracekit.spans.messages import Message, Request, as_one, read_messages, read_response, read_tools

ARGUMENTS = {"q": 1}
OPENAI = {"id": "c", "function": {"name": "get", "arguments": '{"q": 1}'}}
NAMED = {"id": "c", "name": "get"}


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"message": {"role": "assistant", "content": "Hm.", "tool_calls": [OPENAI]}}]},
        {
            "output": [
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hm."}]},
                {"type": "function_call", "id": "fc", "call_id": "c", "name": "get", "arguments": '{"q": 1}'},
            ]
        },
        {
            "role": "assistant",
            "content": [{"type": "text", "text": "Hm."}, NAMED | {"type": "tool_use", "input": ARGUMENTS}],
        },
        {"message": {"role": "assistant", "content": "Hm.", "tool_calls": [OPENAI]}},
        {
            "candidates": [
                {"content": {"parts": [{"text": "Hm."}, {"functionCall": NAMED | {"args": ARGUMENTS}}]}}
            ]
        },
    ],
    ids=["openai", "responses", "anthropic", "ollama", "gemini"],
)
def test_every_providers_response_gives_the_same_message(response):
    message = as_one(read_response(response))
    assert message == Message("assistant", "Hm.", [Request("get", "c", ARGUMENTS)])
    assert read_messages(json.dumps([message.to_genai()])) == read_messages([message.to_genai()]) == [message]


def test_tool_catalogues():
    schema = {"type": "object"}
    listed = [
        {"type": "function", "function": {"name": "get", "parameters": schema}},
        {"name": "get", "input_schema": schema},
        {"toolSpec": {"name": "get", "inputSchema": {"json": schema}}},
        {"functionDeclarations": [{"name": "get", "parameters": schema}]},
    ]
    assert read_tools(listed) == [{"name": "get", "parameters": schema}] * 4


keys = st.sampled_from(["role", "type", "content", "parts", "tool_calls", "function", "name", "id", "kwargs"])
leaves = st.none() | st.floats() | st.sampled_from(["tool", "assistant", "tool_use", "\ud800", "[{", b"\xff"])
anything = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=12
)


@given(anything)
@example({"role": "tool", "content": ["\ud800", float("nan")]})
def test_any_value_reads_as_messages_that_can_be_stored(value):
    spelled = [message.to_genai() for message in read_messages(value)]
    assert len(jsontext.loads(jsontext.encode(spelled))) == len(spelled)


@pytest.mark.parametrize(
    ("raw", "value"),
    [
        (b'["\\ud83d"]', ["\ufffd"]),
        (b"[NaN]", ["NaN"]),
        (b'["a\x00b"]', ["a\x00b"]),
    ],
)
def test_what_strict_json_forbids_is_repaired(raw, value):
    assert jsontext.loads(raw) == value


def test_json_nested_too_deeply_is_a_value_error():
    with pytest.raises(ValueError, match="nested too deeply"):
        jsontext.loads("[" * 200_000)
