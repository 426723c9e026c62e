"""Turns and tool calls: what is read from responses, arguments and results."""

import asyncio
import dataclasses
import json
from unittest.mock import MagicMock

import pytest
from openai.types.chat import ChatCompletion
from record.support import inbox_spans, named, reply, rows

import tracekit
from tracekit.spans import attrs

CHAT = reply("Looking.", ("c1", "search", {"q": "x"})) | {
    "usage": {"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": {"cached_tokens": 80}}
}
RESPONSES = {
    "id": "resp_1",
    "status": "completed",
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "search", "arguments": '{"q": "x"}'},
    ],
    "usage": {"input_tokens": 100, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 80}},
}
ANTHROPIC = {
    "type": "message",
    "role": "assistant",
    "content": [
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "c1", "name": "search", "input": {"q": "x"}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 20, "output_tokens": 7, "cache_read_input_tokens": 80},
}
OLLAMA = {
    "model": "llama3",
    "message": {
        "role": "assistant",
        "content": "Looking.",
        "tool_calls": [{"function": {"name": "search", "arguments": {"q": "x"}}}],
    },
    "done_reason": "stop",
    "prompt_eval_count": 100,
    "eval_count": 7,
}


class Unprintable:
    def __str__(self):
        raise RuntimeError


def circular():
    loop = []
    loop += [loop, loop]
    return loop


def attributes(name):
    [span] = named(name)
    return span.attributes


@pytest.mark.parametrize(
    ("response", "cached", "finish"),
    [
        pytest.param(CHAT, 80, "tool_calls", id="chat"),
        pytest.param(ChatCompletion.construct(**CHAT), 80, "tool_calls", id="chat-object"),
        pytest.param(RESPONSES, 80, "tool_calls", id="responses"),
        pytest.param(ANTHROPIC, 80, "tool_use", id="anthropic"),
        pytest.param(OLLAMA, None, "stop", id="ollama"),
    ],
)
def test_each_providers_response_gives_the_same_turn(response, cached, finish):
    with tracekit.run("a"), tracekit.turn("m") as turn:
        turn.record(response)
    turn = attributes("chat m")
    usage = [turn.get(name) for name in (attrs.INPUT_TOKENS, attrs.OUTPUT_TOKENS, attrs.CACHE_READ_TOKENS)]
    assert (usage, turn[attrs.FINISH_REASONS]) == ([100, 7, cached], [finish])
    text, request = json.loads(turn[attrs.OUTPUT_MESSAGES])[0]["parts"]
    assert (text["content"], request["name"], request["arguments"]) == ("Looking.", "search", {"q": "x"})


def test_a_stream_has_usage_only_when_it_is_given():
    with tracekit.run("a") as run:
        with run.turn("m") as turn:
            turn.record('{"answer": 42}')
        with run.turn("m") as turn:
            turn.usage(30, 4, cache_read_tokens=20)
            turn.record("It is", finish_reason="length")
    turns = rows("SELECT text, input_tokens, cache_read_tokens FROM steps WHERE kind = 'model' ORDER BY turn")
    assert turns == [('{"answer": 42}', None, None), ("It is", 30, 20)]
    assert run.exit_reason == "max_tokens"


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: None, id="none"),
        pytest.param(lambda: {"choices": [7], "usage": "many"}, id="malformed"),
        pytest.param(lambda: {"a\ud800": float("nan"), 1: b"\xff\0"}, id="not-json"),
        Unprintable,
        MagicMock,
        circular,
    ],
)
def test_any_value_can_be_recorded(make):
    value = make()
    with tracekit.run("a", input=value, tools=[value], tags={"tag": value}) as run:
        with run.turn("m", messages=value, tools=value) as turn:
            turn.record(value)
        with run.tool("t", value) as call:
            call.result = run.output = value
    assert rows("SELECT turns, tool_calls, exit_reason FROM runs") == [(1, 1, "completed")]


def test_a_stream_is_not_consumed(caplog):
    chunks = iter(["a", "b"])
    with tracekit.turn("m") as turn:
        turn.record(chunks)
    assert list(chunks) == ["a", "b"]
    assert "found no reply" in caplog.text


def test_messages_and_arguments_are_recorded_as_they_were_at_the_start():
    messages, arguments = [{"role": "user", "content": "Hi"}], {"n": 1}
    with tracekit.turn("m", messages=messages), tracekit.tool("t", arguments):
        messages.append({"role": "assistant", "content": "Hello"})
        arguments.clear()
    assert len(json.loads(attributes("chat m")[attrs.INPUT_MESSAGES])) == 1
    assert attributes("execute_tool t")[attrs.CALL_ARGUMENTS] == '{"n":1}'


def test_tool_calls_take_the_ids_of_unanswered_requests():
    requests = [(f"c{n}", "search", {"q": n}) for n in range(4)]
    calls = [
        ("search", None, "c0"),
        ("search", {"q": 3}, None),
        ("other", None, None),
        *[("search", None, None)] * 3,
    ]
    with tracekit.run("a") as run:
        with run.turn() as turn:
            turn.record(reply(None, *requests))
        for name, arguments, call_id in calls:
            with run.tool(name, arguments, call_id=call_id), run.turn() as turn:
                turn.record("A model's help inside the tool.")
    tools = [span.attributes for span in inbox_spans() if span.name.startswith("execute_tool")]
    assert [tool.get(attrs.CALL_ID) for tool in tools] == ["c0", "c3", None, "c1", "c2", None]


def test_a_tool_fails_by_raising_by_saying_so_or_by_its_result():
    with tracekit.run("a") as run:
        with pytest.raises(OSError, match="down"), run.tool("raises"):
            raise OSError("down")
        with run.tool("says") as call:
            call.fail("no such order")
        with run.tool("returns") as call:
            call.result = {"error": "declined"}
        with run.tool("works") as call:
            call.result = "No errors found."
    assert [call.failed for call in run.calls] == [True, True, True, False]
    assert rows("SELECT tool_calls, tool_errors, exit_reason FROM runs") == [(4, 3, "completed")]


def test_a_decorated_tool_takes_its_arguments_and_result_from_the_call():
    @dataclasses.dataclass
    class Receipt:
        id: int
        token: str = dataclasses.field(repr=False)

    class Mailer:
        @tracekit.tool
        def send(self, to, subject="", **headers):
            """Send an email.

            Details."""
            return Receipt(7, "hidden")

    assert Mailer().send("ann", cc="bo").id == 7
    tool = attributes("execute_tool send")
    assert json.loads(tool[attrs.CALL_ARGUMENTS]) == {"to": "ann", "cc": "bo"}
    assert (tool[attrs.CALL_RESULT], tool[attrs.TOOL_DESCRIPTION]) == ('{"id":7}', "Send an email.")


def test_a_generator_tool_lasts_until_it_is_used_up():
    @tracekit.tool("pages")
    def read_pages():
        yield from (1, 2)

    @tracekit.tool
    async def words():
        yield "Hello, "
        yield "world"

    async def collect():
        return [(word, len(run.calls)) async for word in words()]

    with tracekit.run("a") as run:
        assert list(read_pages()) == [1, 2]
        assert asyncio.run(collect()) == [("Hello, ", 1), ("world", 1)]
    assert [(call.name, call.result) for call in run.calls] == [("pages", "[1,2]"), ("words", "Hello, world")]


def test_tools_on_offer_may_be_functions_names_or_definitions():
    def refund():
        """Give money back."""

    definition = {"type": "function", "function": {"name": "search"}}
    with tracekit.run("a", tools=[refund, "lookup", definition]), tracekit.turn("m", tools={"pay": refund}):
        pass
    offered = [json.loads(span.attributes[attrs.TOOL_DEFINITIONS]) for span in inbox_spans()]
    assert [[tool["name"] for tool in tools] for tools in offered] == [
        ["pay"],
        ["refund", "lookup", "search"],
    ]
    assert offered[0][0]["description"] == "Give money back."
