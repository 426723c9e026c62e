"""Small sessions as each agent program writes them. In each, one call runs and fails, and an answer follows."""

import io
import json

from derive.support import lines
from transcripts import SESSION, at

from tracekit.read import files
from tracekit.read.base import Reading

CHILD = "99999999-2222-4333-8444-555555555555"


def ms(second):
    return 1_772_359_200_000 + 1000 * second


def reading_of(*records):
    reading = Reading("log")
    list(files.read(io.BytesIO(lines(*records)), reading))
    return reading


def gemini_header(own_id=SESSION, second=0, **fields):
    return {"sessionId": own_id, "projectHash": "ab", "startTime": at(second)} | fields


def gemini(kind, second, content="", **fields):
    if kind == "gemini":
        tokens = {"input": 100, "output": 6, "cached": 80, "thoughts": 4, "tool": 0, "total": 110}
        fields = {"model": "gemini-x", "tokens": tokens} | fields
    return {"id": f"m{second}", "timestamp": at(second), "type": kind, "content": content} | fields


def gemini_call(status="error", name="read_file", **fields):
    response = {"error": "No such file"} if status == "error" else {"output": "ok"}
    result = [{"functionResponse": {"id": "c1", "name": name, "response": response}}]
    call = {"id": "c1", "name": name, "args": {"path": "a"}, "status": status, "timestamp": at(3)}
    return call | {"result": result} | fields


GEMINI = [
    gemini_header(),
    gemini("user", 1, [{"text": "Read a."}]),
    {"$set": {"lastUpdated": at(1)}},
    gemini("gemini", 2, tokens=None),
    gemini("gemini", 2),
    gemini("gemini", 2, toolCalls=[gemini_call()]),
    gemini("user", 3, gemini_call()["result"]),
    gemini("gemini", 4, "It is gone."),
]

_STATS = {"total_tokens": 220, "input_tokens": 200, "output_tokens": 12, "cached": 160}
GEMINI_STREAM = [
    {"timestamp": at(second)} | event
    for second, event in enumerate(
        [
            {"type": "init", "session_id": SESSION, "model": "gemini-x"},
            {"type": "message", "role": "user", "content": "Read a."},
            {"type": "tool_use", "tool_name": "read_file", "tool_id": "c1", "parameters": {"path": "a"}},
            {"type": "tool_result", "tool_id": "c1", "status": "error", "error": {"message": "No such file"}},
            {"type": "message", "role": "assistant", "content": "It is ", "delta": True},
            {"type": "message", "role": "assistant", "content": "gone.", "delta": True},
            {"type": "result", "status": "success", "stats": _STATS},
        ]
    )
]


def copilot(kind, second, agent=None, **data):
    event = {"type": kind, "data": data, "id": f"e{second}", "timestamp": at(second), "parentId": None}
    return event | ({"agentId": agent} if agent else {})


def copilot_asks(second, name="read_file", **data):
    requests = [{"toolCallId": "c1", "name": name, "arguments": {"path": "a"}}]
    return copilot("assistant.message", second, content="", toolRequests=requests, outputTokens=10, **data)


def shutdown(second, calls, model="gpt-x"):
    counts = {"inputTokens": 100 * calls, "outputTokens": 10 * calls, "cacheReadTokens": 80 * calls}
    metrics = {model: {"requests": {"count": calls}, "usage": counts}}
    return copilot("session.shutdown", second, shutdownType="routine", modelMetrics=metrics)


COPILOT = [
    copilot("session.start", 0, sessionId=SESSION, selectedModel="gpt-x"),
    copilot("user.message", 1, content="Read a."),
    copilot("assistant.turn_start", 2),
    copilot_asks(3),
    copilot("tool.execution_start", 4, toolCallId="c1", toolName="read_file"),
    copilot("tool.execution_complete", 5, toolCallId="c1", success=False, error={"message": "No such file"}),
    copilot("assistant.turn_end", 6),
    copilot("assistant.message", 7, content="It is gone.", outputTokens=10),
    shutdown(8, 2),
]


def text(words):
    return {"type": "text", "text": words}


USE = {"type": "tool_use", "id": "c1", "name": "read_file", "input": {"path": "a"}}
FAILURE = {"type": "tool_result", "tool_use_id": "c1", "content": "No such file", "is_error": True}


def claude_event(kind, *blocks, reply=None, parent=None):
    counts = {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 1}
    message = {"content": list(blocks)} | ({"id": reply, "usage": counts} if reply else {})
    return {"type": kind, "session_id": SESSION, "parent_tool_use_id": parent, "message": message}


_BY_MODEL = {"claude-x": {"inputTokens": 40, "outputTokens": 20, "cacheReadInputTokens": 160}}
CLAUDE_STREAM = [
    {"type": "system", "subtype": "init", "session_id": SESSION, "uuid": CHILD},
    claude_event("user", text("Read a.")),
    claude_event("assistant", text("Looking."), reply="m1"),
    claude_event("assistant", USE, reply="m1"),
    claude_event("user", FAILURE),
    claude_event("assistant", text("It is gone."), reply="m2"),
    {"type": "result", "subtype": "success", "session_id": SESSION, "modelUsage": _BY_MODEL},
]


def cursor(role, *blocks):
    return {"role": role, "message": {"content": list(blocks)}}


CURSOR = [
    cursor("user", text("<user_query>\nRead a.\n</user_query>")),
    cursor("assistant", USE),
    cursor("user", FAILURE),
    cursor("assistant", text("It is gone.\n\n[REDACTED]")),
    {"type": "turn_ended", "status": "success"},
]


def cline(role, second, *blocks, **fields):
    if role == "assistant":
        metrics = {"inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 80, "cost": 0.25}
        fields = {"modelInfo": {"id": "claude-x"}, "metrics": metrics} | fields
    return {"id": f"m{second}", "role": role, "content": list(blocks), "ts": ms(second)} | fields


def cline_session(*messages, **fields):
    head = {"version": 1, "updated_at": at(9), "agent": "lead", "sessionId": "177_abc"}
    return head | {"messages": list(messages)} | fields


CLINE = [
    cline("user", 1, text('<user_input mode="act">Read a.</user_input>')),
    cline("assistant", 2, USE),
    cline("user", 3, FAILURE),
    cline("assistant", 4, text("It is gone.")),
]

ENVIRONMENT = text("<environment_details>\n# Current Time\n10:00\n</environment_details>")
CLINE_HISTORY = [
    {"role": "user", "content": [text("<task>\nRead a.\n</task>"), ENVIRONMENT]},
    {"role": "assistant", "content": [text("Looking.\n<read_file>\n<path>a</path>\n</read_file>")]},
    {
        "role": "user",
        "content": [
            text("[read_file for 'a'] Result:"),
            text("The user denied this operation."),
            ENVIRONMENT,
        ],
    },
    {"role": "assistant", "content": [text("It is gone.")]},
]


def shown(kind, second, words, **fields):
    return {"ts": ms(second), "type": "say", "say": kind, "text": words} | fields


_REQUEST = json.dumps({"tokensIn": 5, "tokensOut": 10, "cacheReads": 80, "cacheWrites": 15, "cost": 0.25})
CLINE_SHOWN = [
    shown("task", 0, "Read a."),
    shown("api_req_started", 1, _REQUEST, conversationHistoryIndex=-1),
    shown("tool", 2, json.dumps({"tool": "read_file", "path": "a"})),
    shown("error", 3, "No such file"),
    shown("api_req_started", 4, _REQUEST, conversationHistoryIndex=1),
    shown("text", 5, "It is gone."),
]


def opencode_step(*parts, **tokens):
    counts = {"total": 110, "input": 5, "output": 6, "reasoning": 4, "cache": {"read": 80, "write": 15}}
    finish = {"type": "step-finish", "reason": "stop", "cost": 0.25, "tokens": counts | tokens}
    return [{"type": "step-start"}, *parts, finish]


def opencode_call(name="read_file", **state):
    state = state or {"status": "error", "error": "No such file"}
    state = {"input": {"path": "a"}, "time": {"start": ms(3), "end": ms(4)}} | state
    return {"type": "tool", "callID": "c1", "tool": name, "state": state}


def opencode(role, second, parts, **info):
    times = {"created": ms(second), "completed": ms(second + 2)}
    head = {"id": f"msg_{second}", "sessionID": "ses_1", "role": role, "time": times, "modelID": "gpt-x"}
    return {"info": head | info, "parts": parts}


def opencode_export(*messages, **info):
    return {"info": {"id": "ses_1", "version": "1.15.0"} | info, "messages": list(messages)}


OPENCODE = [
    opencode("user", 1, [text("Read a.")]),
    opencode("assistant", 2, opencode_step(opencode_call())),
    opencode("assistant", 5, opencode_step(text("It is gone."))),
]
OPENCODE_EVENTS = [
    {
        "type": part["type"].replace("-", "_"),
        "timestamp": message["info"]["time"]["created"],
        "sessionID": "ses_1",
        "part": part | {"messageID": message["info"]["id"]},
    }
    for message in OPENCODE[1:]
    for part in message["parts"]
]


def pi(role, second, *blocks, parent=None, **fields):
    if role == "assistant":
        counts = {"input": 5, "output": 10, "cacheRead": 80, "cacheWrite": 15, "cost": {"total": 0.25}}
        fields = {"api": "x", "model": "claude-x", "usage": counts, "stopReason": "stop"} | fields
    message = {"role": role, "content": list(blocks), "timestamp": ms(second) - 500} | fields
    link = {"id": f"e{second}", "parentId": f"e{parent or second - 1}"}
    return {"type": "message", **link, "timestamp": at(second), "message": message}


PI = [
    {"type": "session", "version": 3, "id": SESSION, "timestamp": at(0), "cwd": "/app"},
    pi("user", 1, text("Read a.")),
    pi("assistant", 2, {"type": "toolCall", "id": "c1", "name": "read_file", "arguments": {"path": "a"}}),
    pi("toolResult", 3, text("No such file"), toolCallId="c1", toolName="read_file", isError=True),
    pi("assistant", 4, text("It is gone.")),
]


def adk(author, second, *parts, **fields):
    head = {"id": f"e{second}", "invocationId": "i1", "author": author, "timestamp": ms(second) / 1000}
    return head | {"content": {"parts": list(parts)}} | fields


def adk_reply(author, second, *parts, given=100, **fields):
    counts = {"promptTokenCount": given, "cachedContentTokenCount": 80, "candidatesTokenCount": 6}
    usage = counts | {"thoughtsTokenCount": 4, "totalTokenCount": given + 10}
    return adk(author, second, *parts, usageMetadata=usage, modelVersion="gemini-x", **fields)


def adk_call(name="read_file", call_id="c1", **arguments):
    return {"functionCall": {"id": call_id, "name": name, "args": arguments or {"path": "a"}}}


def adk_answer(name="read_file", call_id="c1", **response):
    return {"functionResponse": {"id": call_id, "name": name, "response": response}}


def adk_session(*events):
    return {"id": "s1", "appName": "shop", "userId": "ann", "events": list(events)}


ADK = [
    adk("user", 1, {"text": "Read a."}),
    adk_reply("reader", 2, adk_call()),
    adk("reader", 3, adk_answer(error="No such file")),
    adk("reader", 4, {"text": "It is"}, partial=True),
    adk_reply("reader", 5, {"text": "It is gone."}),
]


def _as_lines(*records):
    return records


def _whole(wrap):
    return lambda *records: [wrap(*records)]


# Name -> the format, the records, and what makes a file's lines of them.
LOGS = {
    "gemini-lines": ("gemini-cli", GEMINI, _as_lines),
    "gemini-document": (
        "gemini-cli",
        [GEMINI[1], GEMINI[5], GEMINI[7]],
        _whole(lambda *messages: gemini_header(messages=messages)),
    ),
    "gemini-stream": ("gemini-cli", GEMINI_STREAM, _as_lines),
    "claude-stream": ("claude-code", CLAUDE_STREAM, _as_lines),
    "copilot": ("copilot-cli", COPILOT, _as_lines),
    "cursor": ("cursor", CURSOR, _as_lines),
    "cline": ("cline", CLINE, _whole(cline_session)),
    "cline-history": ("cline", CLINE_HISTORY, _whole(lambda *messages: messages)),
    "cline-shown": ("cline", CLINE_SHOWN, _whole(lambda *entries: entries)),
    "opencode-export": ("opencode", OPENCODE, _whole(opencode_export)),
    "opencode-messages": ("opencode", OPENCODE, _whole(lambda *messages: messages)),
    "opencode-events": ("opencode", OPENCODE_EVENTS, _as_lines),
    "pi": ("pi", PI, _as_lines),
    "adk-session": ("adk", ADK, _whole(adk_session)),
    "adk-events": ("adk", ADK, _as_lines),
}
