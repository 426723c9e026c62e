"""The GenAI conventions under every name, OpenInference, OpenLLMetry and plug-ins."""

import json

import pytest
from builders import Trace, any_value, store_of
from derive.support import agents, asks, derived, event, run_of, steps

from tracekit.core import plugins
from tracekit.derive import classify

CHAT = {"gen_ai.operation.name": "chat"}
CALL = {"id": "c1", "function": {"name": "lookup", "arguments": '{"q": 1}'}}


def structured(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [structured(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": [{"key": k, "value": structured(v)} for k, v in value.items()]}}
    return any_value(value)


STANDARD = asks(("c1", "lookup", {"q": 1})) | {
    "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
}
ONE_TURN = {
    "json-text": (CHAT | STANDARD, []),
    "upper-case-operation": ({"gen_ai.operation.name": "Chat"} | STANDARD, []),
    "details-event": (CHAT, [event("gen_ai.client.inference.operation.details", STANDARD)]),
    "message-events": (
        CHAT,
        [
            event("gen_ai.user.message", {"content": "Hi"}),
            event("gen_ai.choice", {"message": {"tool_calls": [CALL]}}),
        ],
    ),
    "content-events": (
        CHAT,
        [
            event("gen_ai.content.prompt", {"gen_ai.prompt": [{"role": "user", "content": "Hi"}]}),
            event("gen_ai.content.completion", {"gen_ai.completion": [{"tool_calls": [CALL]}]}),
        ],
    ),
    "numbered": (
        {
            "gen_ai.prompt.prompt_filter_results": "[]",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": "Hi",
            "gen_ai.completion.0.role": "assistant",
            "gen_ai.completion.0.tool_calls.0.id": "c1",
            "gen_ai.completion.0.tool_calls.0.name": "lookup",
            "gen_ai.completion.0.tool_calls.0.arguments": '{"q": 1}',
        },
        [],
    ),
    "openinference": (
        {
            "openinference.span.kind": "LLM",
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.contents.0.message_content.text": "Hi",
            "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c1",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "lookup",
            "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"q": 1}',
        },
        [],
    ),
}


def assert_one_turn(result):
    assert steps(result, "user", "text") == ["Hi"]
    assert steps(result, "tool", "call_id", "name", "arguments") == [("c1", "lookup", '{"q":1}')]


@pytest.mark.parametrize("form", ONE_TURN)
def test_every_form_of_messages_gives_the_same_turn(form):
    trace, (attributes, events) = Trace(), ONE_TURN[form]
    trace.span("call", attributes, events=events)
    assert_one_turn(derived(trace))


def test_structured_attribute_values():
    trace = Trace()
    values = CHAT | STANDARD | {"gen_ai.tool.definitions": [{"type": "function", "name": "lookup"}]}
    trace.span("call")["attributes"] = structured(values)["kvlistValue"]["values"]
    result = derived(trace)
    assert_one_turn(result)
    assert result.invocations[0].tools_offered == ["lookup"]


@pytest.mark.parametrize("logs_first", [True, False])
def test_messages_in_log_records_join_their_span(logs_first):
    trace = Trace()
    span = trace.turn(None)
    bodies = {"gen_ai.user.message": {"content": "Hi"}, "gen_ai.choice": {"message": {"tool_calls": [CALL]}}}
    records = [
        {"traceId": trace.id, "spanId": span["spanId"], "eventName": name, "body": structured(body)}
        for name, body in bodies.items()
    ]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    assert_one_turn(derived(logs, trace) if logs_first else derived(trace, logs))


def test_a_bare_loop_shows_its_tool_calls_through_later_input():
    trace = Trace()
    root = trace.span("handle_ticket")
    history = [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "7"},
    ]
    trace.turn(root)
    trace.turn(root, "Seven.", attributes={"gen_ai.input.messages": history})
    result = derived(trace)
    assert steps(result, "tool", "name", "status", "result") == [("lookup", "succeeded", "7")]
    assert agents(result) == [("handle_ticket", "start", None, 2, "completed")]


def test_a_bare_loop_that_stops_on_a_request_has_no_known_exit():
    trace = Trace()
    trace.turn(trace.span("handle_ticket"), attributes=STANDARD)
    assert run_of(trace).exit_reason == "unknown"


def test_values_that_openinference_hid_are_unknown_rather_than_equal():
    trace, hidden = Trace(), {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    agent = trace.span("support", {"openinference.span.kind": "AGENT"})
    trace.span("llm", {"openinference.span.kind": "LLM"} | hidden, agent)
    trace.span("lookup", {"openinference.span.kind": "TOOL"} | hidden, agent)
    run = run_of(trace)
    assert (run.turns, run.tool_sequence, run.has_content) == (1, ["lookup"], False)


def test_openllmetry_decorators():
    def entity(kind, name):
        return {"traceloop.span.kind": kind, "traceloop.entity.name": name}

    trace = Trace()
    agent = trace.span(
        "a.agent", entity("agent", "support"), trace.span("w.workflow", entity("workflow", "w"))
    )
    task = trace.span("t.task", entity("task", "think"), agent)
    trace.span("openai.chat", {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 5}, task)
    trace.span("openai.embeddings", {"llm.request.type": "embedding", "gen_ai.usage.prompt_tokens": 9}, task)
    call = {
        "traceloop.entity.input": json.dumps({"args": [], "kwargs": {"q": 1}}),
        "traceloop.entity.output": "7",
    }
    trace.span("lookup.tool", entity("tool", "lookup") | call, agent)
    result = derived(trace)
    assert (result.runs[0].agent, result.runs[0].turns, result.runs[0].input_tokens) == ("support", 1, 5)
    assert steps(result, "tool", "name", "arguments", "result") == [("lookup", '{"q":1}', "7")]


def test_tracekit_attributes_become_columns():
    trace = Trace()
    given = {
        "task_id": "t1",
        "variant": "b",
        "score": 0.5,
        "success": True,
        "tag.team": "x",
        "exit_reason": "budget",
    }
    trace.turn(trace.agent(attributes={f"tracekit.{key}": value for key, value in given.items()}))
    run = run_of(trace)
    assert (run.task_id, run.variant, run.score, run.success) == ("t1", "b", 0.5, True)
    assert (run.tags, run.exit_reason, run.exit_stated) == ('{"team":"x"}', "budget", True)


@pytest.fixture
def acme_plugin(tmp_path, monkeypatch):
    (tmp_path / "acme_dialect.py").write_text(
        "from tracekit.derive.dialects.base import Dialect\n"
        "def describe(node):\n"
        "    node.role, node.name = 'tool', node.span.attributes['acme.tool']\n"
        "DIALECT = Dialect(describe, prefixes=('acme.',))\n"
    )
    info = tmp_path / "acme-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tracekit.dialects]\nacme = acme_dialect:DIALECT\n")
    monkeypatch.syspath_prepend(tmp_path)
    plugins.load.cache_clear()
    yield
    plugins.load.cache_clear()
    classify._shape_and_dialects.cache_clear()


@pytest.mark.usefixtures("acme_plugin")
def test_a_dialect_comes_from_an_entry_point_and_its_fault_costs_one_trace(caplog):
    sound, faulty = Trace(), Trace()
    sound.span("step", {"acme.tool": "lookup"})
    faulty.span("step", {"acme.other": 1})
    assert run_of(faulty, sound).tool_sequence == ["lookup"]
    assert faulty.id in caplog.text


def test_a_rebuild_applies_a_new_dialect_to_stored_spans(request):
    trace = Trace()
    root = trace.agent()
    trace.turn(root)
    trace.span("step", {"acme.tool": "lookup"}, root)
    store = store_of(trace)
    assert store.runs()["tool_sequence"].to_list() == [[]]
    request.getfixturevalue("acme_plugin")
    classify._shape_and_dialects.cache_clear()
    assert store.sync(rebuild=True) == 0
    assert store.runs()["tool_sequence"].to_list() == [["lookup"]]
