"""The shortcut for plain traces gives exactly what the general path does, or stands aside."""

import json
import random

import msgspec
import pytest

from tracekit.derive import shortcut
from tracekit.derive.rules import Rules
from tracekit.derive.runs import derive
from tracekit.spans.span import Event, Span

SECOND = 10**9
ODD_ATTRIBUTES = {
    "error.type": ["Timeout", "GraphInterrupt", "MaxTurnsExceeded"],
    "gen_ai.agent.name": ["other", ""],
    "gen_ai.conversation.id": ["talk"],
    "gen_ai.input.messages": ["[]", "hello", [{"role": "user", "content": "hi"}], None],
    "gen_ai.operation.name": ["Chat", "embeddings", "invoke_agent", None, ["chat"]],
    "gen_ai.output.messages": ["", "plain words", '[{"role":"assistant","content":"x"},{"role":"tool"}]'],
    "gen_ai.provider.name": ["ollama", 7, ""],
    "gen_ai.request.model": ["", 4, None],
    "gen_ai.response.finish_reasons": [["length"], ["tool_calls"], "STOP"],
    "gen_ai.response.id": ["same"],
    "gen_ai.response.model": ["gpt-4o"],
    "gen_ai.tool.call.id": ["c0", "c1", "", 3, None],
    "gen_ai.tool.call.result": ["Error: no", '{"ok": false}', None, "__REDACTED__"],
    "gen_ai.tool.definitions": ['[{"name":"find"}]', "", [{"name": "send"}]],
    "gen_ai.tool.description": ["Finds things.", ""],
    "gen_ai.tool.name": ["transfer_to_billing", "submit", "", None],
    "gen_ai.tool.status": ["error"],
    "gen_ai.usage.cache_read.input_tokens": [5, 500],
    "gen_ai.usage.cost": [0.5],
    "gen_ai.usage.input_tokens": [None, "12", -1],
    "input.value": ["something"],
    "openinference.span.kind": ["LLM", "CHAIN"],
    "tracekit.exit_reason": ["budget", "completed"],
    "tracekit.index": [1],
    "tracekit.max_turns": [1, 2],
    "tracekit.records_tools": [True],
    "tracekit.success": [True],
    "tracekit.tool_failed": [True, False],
    "tracekit.tool_requests": ['[{"id":"c0","name":"find"}]'],
    "tracekit.transcript": [True],
}


def message(role, *parts):
    return {"role": role, "parts": list(parts)}


def plain_trace(chance):
    spans, has_content = [], chance.random() < 0.7
    history = [message("user", {"type": "text", "content": "Find it."})]

    def add(operation, facts, content):
        start = (len(spans) + 1) * SECOND
        attributes = {"gen_ai.operation.name": operation} | facts | (content if has_content else {})
        spans.append(Span("t", f"s{len(spans)}", "root", operation, start, start + SECOND, 0, "", attributes))

    for _ in range(chance.randint(0, 4)):
        calls = [
            {
                "type": "tool_call",
                "id": f"c{len(spans) + n}",
                "name": chance.choice(["find", "send"]),
                "arguments": {"n": n},
            }
            for n in range(chance.randint(0, 2))
        ]
        reply = message("assistant", *(calls or [{"type": "text", "content": "Done."}]))
        facts = {
            "gen_ai.request.model": "gpt-4o-mini",
            "gen_ai.usage.input_tokens": 90,
            "gen_ai.usage.output_tokens": 9,
        }
        add(
            "chat",
            facts,
            {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])},
        )
        history.append(reply)
        for call in chance.sample(calls, len(calls)):
            facts = {"gen_ai.tool.name": call["name"], "gen_ai.tool.call.id": call["id"]}
            add("execute_tool", facts, {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "ok"})
            history.append(
                message("tool", {"type": "tool_call_response", "id": call["id"], "response": "ok"})
            )
        if chance.random() < 0.05:
            history.append(message("user", {"type": "text", "content": "And again."}))
    root = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "finder"}
    return [*spans, Span("t", "root", None, "invoke_agent", 1, (len(spans) + 2) * SECOND, 0, "", root)]


def disturb(spans, chance):
    span, other, key = chance.choice(spans), chance.choice(spans), chance.choice(list(ODD_ATTRIBUTES))
    fields = [
        *[{"attributes": span.attributes | {key: chance.choice(ODD_ATTRIBUTES[key])}}] * 10,
        {"attributes": {key: value for key, value in span.attributes.items() if chance.random() < 0.7}},
        {"start_ns": other.start_ns, "end_ns": other.end_ns},
        {chance.choice(["start_ns", "end_ns"]): chance.choice([None, other.start_ns, other.end_ns])},
        {"status": 2, "status_message": chance.choice(["", "timed out", "Max turns (2) exceeded"])},
        {"parent_id": chance.choice([None, "gone", other.span_id])},
        {"scope": chance.choice(["mine", "pydantic-ai", "langchain"])},
        {"events": [Event("gen_ai.choice", 1, {"message": "Hello"})]},
        {"name": ""},
    ]
    changed = msgspec.structs.replace(span, **chance.choice(fields))
    if chance.random() < 0.1:
        spans.append(msgspec.structs.replace(changed, span_id=f"copy{len(spans)}"))
    elif chance.random() < 0.1 and len(spans) > 1:
        spans.remove(span)
    else:
        spans[spans.index(span)] = changed


@pytest.mark.parametrize("seed", range(3))
def test_the_shortcut_agrees_with_the_general_path(seed, monkeypatch):
    chance, traces = random.Random(seed), {}
    for number in range(2000):
        spans = traces[str(number)] = plain_trace(chance)
        for _ in range(chance.randint(0, 3)):
            disturb(spans, chance)
        chance.shuffle(spans)
    rules = Rules(caps={"finder": (3, "invocation")} if seed % 2 else {})
    labels = {"t": {"variant": "b"}, "t/s1": {"score": "1"}} if seed % 3 else {}

    def rows():
        return [msgspec.to_builtins(derive({key: spans}, rules, labels)) for key, spans in traces.items()]

    taken = sum(shortcut.read(spans, rules) is not None for spans in traces.values())
    quick = rows()
    monkeypatch.setattr(shortcut, "read", lambda *_: None)
    for spans, got, expected in zip(traces.values(), quick, rows(), strict=True):
        assert got == expected, spans
    assert 800 < taken < 1700
