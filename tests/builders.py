"""Small logs for tests, and short ways to run tracekit on them."""

import functools
import hashlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import tracekit

START_NS = 1_780_000_000 * 10**9
_numbers = itertools.count(1)


def any_value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items() if value is not None]


class Trace:
    """Builds OTLP/JSON spans. Each span takes a second, and a parent lasts until its last child ends."""

    def __init__(self, start_ns=START_NS, scope="test"):
        self.id = hashlib.md5(str(next(_numbers)).encode()).hexdigest()
        self.spans, self.scope, self.clock = [], scope, start_ns

    def span(self, name, attributes=None, parent=None, error=None, **fields):
        span = {
            "traceId": self.id,
            "spanId": f"{len(self.spans) + 1:016x}",
            "parentSpanId": parent["spanId"] if parent else "",
            "name": name,
            "startTimeUnixNano": str(self.clock),
            "endTimeUnixNano": str(self.clock + 10**9),
            "attributes": key_values(attributes or {}),
            "status": {"code": 2, "message": error} if error else {},
        } | fields
        self.clock += 10**9
        self.spans.append(span)
        while parent:
            parent["endTimeUnixNano"] = str(self.clock)
            parent = next((s for s in self.spans if s["spanId"] == parent["parentSpanId"]), None)
        return span

    def agent(self, name="support", parent=None, attributes=None, **fields):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", own | (attributes or {}), parent, **fields)

    def turn(self, parent, text=None, usage=(100, 10), model="gpt-4o", attributes=None, **fields):
        own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        if usage:
            own |= {"gen_ai.usage.input_tokens": usage[0], "gen_ai.usage.output_tokens": usage[1]}
        if text is not None:
            own["gen_ai.output.messages"] = [
                {"role": "assistant", "parts": [{"type": "text", "content": text}]}
            ]
        return self.span(f"chat {model}", own | (attributes or {}), parent, **fields)

    def tool(self, parent, name, arguments=None, result=None, attributes=None, **fields):
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": f"call_{len(self.spans)}",
            "gen_ai.tool.call.arguments": arguments,
            "gen_ai.tool.call.result": result,
        }
        return self.span(f"execute_tool {name}", own | (attributes or {}), parent, **fields)


def otlp(spans, scope="test"):
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": spans}]}]}


def write_lines(records, name=None):
    path = Path(name or f"log{next(_numbers)}.jsonl")
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


@functools.cache
def _empty_store():
    from tracekit.store import migrations

    with tempfile.TemporaryDirectory() as folder:
        migrations.create(path := Path(folder, "empty.duckdb"))
        return path.read_bytes()


def empty_store(**settings):
    """A new store without runs. It is a copy of the first one, which is quicker than running the migrations."""
    store = tracekit.open(f"store{next(_numbers)}.duckdb", **settings)
    store._database.inbox.create()
    store.path.touch(0o600)
    store.path.write_bytes(_empty_store())
    return store


def store_of(*records, **settings):
    """A new store holding these traces, OTLP requests or conversations."""
    store = empty_store(**settings)
    lines = [otlp(each.spans, each.scope) if isinstance(each, Trace) else each for each in records]
    assert store.ingest(write_lines(lines)).problems == []
    return store


def user(text):
    return {"role": "user", "content": text}


def says(text, name=None):
    return {"role": "assistant", "content": text} | ({"name": name} if name else {})


def uses(tool, arguments=None, result="ok", name=None):
    """The two messages of one tool call."""
    call = {
        "id": f"call_{next(_numbers)}",
        "function": {"name": tool, "arguments": json.dumps(arguments or {})},
    }
    answer = result if isinstance(result, str) else json.dumps(result)
    return [
        says(None, name) | {"tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": answer},
    ]


def chat(*parts, **fields):
    """A conversation from messages and lists of messages."""
    return {"messages": [m for part in parts for m in (part if isinstance(part, list) else [part])]} | fields


def cli(*arguments, stdin=None):
    command = [sys.executable, "-m", "tracekit", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", timeout=300)
