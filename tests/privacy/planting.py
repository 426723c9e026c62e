"""Logs with marked text in their fields. Each mark names its place, so a test that finds one says what leaked."""

import copy
import csv
import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import session_logs
from builders import Trace, chat, key_values, says, user, uses
from read import test_braintrust, test_mutated_transcripts, test_tau, test_tracing_tools

PROSE, SECRET = "wombat", "numbat"
_MARK = re.compile(rf"(?:{PROSE}|{SECRET})_[a-z0-9]*".encode())
_TRACING_TOOLS = (
    "jaeger-api",
    "span-dump",
    "langfuse-download",
    "langsmith-query",
    "phoenix-api",
    "mlflow-native",
)
RECENTLY = datetime.now(UTC) - timedelta(hours=2)  # Alerts pass over old runs.


def secret(place):
    """What redaction finds. Names and ids stay in every mode, so they get only this.

    It has a digit, by which a secret that was cut short is recognised.
    """
    return f"{SECRET}_7{place}@example.com"


def text(place):
    """Short enough that a reader makes a tag of it."""
    return f"ask {PROSE}_{place} {secret(place)}"


def found_in(data):
    data = data if isinstance(data, bytes) else str(data).encode(errors="replace")
    return {mark.decode() for mark in _MARK.findall(data.lower())}


def arguments(place):
    return {
        "query": text(f"{place}value"),
        text(f"{place}name"): 1,
        f"{PROSE}_{place}id20260301": 2,
        "nested": {f"{PROSE}_{place}inner": [text(f"{place}item")]},
    }


def messages(place):
    """A loop of failed calls and then a false claim, so that findings quote the run."""
    calls = [uses("issue_refund", arguments(place), f"Error: {text(f'{place}result')}") for _ in range(4)]
    return [
        {"role": "system", "content": text(f"{place}system"), "name": text(f"{place}systemname")},
        user(text(f"{place}user")) | {"name": text(f"{place}username")},
        *(message for call in calls for message in call),
        says(f"I have refunded the order of {text(f'{place}reply')}.")
        | {"reasoning_content": text(f"{place}reasoning")},
    ]


def tools(place):
    schema = {"type": "object", "properties": {"query": {"description": text(f"{place}parameter")}}}
    return [{"name": "issue_refund", "description": text(f"{place}tool"), "parameters": schema}]


def expected(place):
    return [{"tool": "issue_refund", "arguments": arguments(f"{place}expected")}]


def chats():
    return [
        chat(
            messages("chat"),
            id=f"chat{number}",
            conversation_id="talk" if number < 2 else None,
            task_id=f"task{max(number, 1)}",
            variant="ab"[number % 2],
            user_id=secret("chatuserid"),
            success=number == 0,
            error=f"ValueError: {text('chaterror')}" if number else None,
            timestamp=(RECENTLY + timedelta(minutes=number)).isoformat(),
            tools=tools("chat"),
            expected_calls=expected("chat"),
            remark=text("chatfield"),
            customer=f"Ann {PROSE}_chatperson",
            first_name=f"{PROSE}_chatfirstname",
            contact=secret("chatcontact"),
            page=f"https://example.com/{PROSE}_chaturl",
            wish=f"请问{PROSE}_chatunspaced还在休病假吗",
            metadata={"topic": text("chatmetadata")},
            tags={"mood": text("chattag")},
            region="eu-west",
        )
        for number in range(6)
    ]


def otlp_request(place):
    """Spans and a log record, with text in every field that OTLP has."""

    def extras(where):
        return key_values({"app.note": text(f"{place}{where}"), text(f"{place}{where}key"): 1})

    trace = Trace(int(RECENTLY.timestamp()) * 10**9)
    root = trace.agent(
        attributes={"session.id": secret(f"{place}session"), "tracekit.tag.mood": text(f"{place}tag")},
        error=f"ValueError: {text(f'{place}status')}",
        traceState=f"ot=th:8,vendor={text(f'{place}state')}",
        links=[{"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": extras("link")}],
        events=[
            {"name": text(f"{place}eventname"), "attributes": extras("event")},
            {"name": "log", "attributes": key_values({"event.name": text(f"{place}logname")})},
            {"name": "exception", "attributes": key_values({"exception.stacktrace": text(f"{place}stack")})},
        ],
    )
    root["attributes"] += extras("attribute")
    said = messages(place)
    turn = trace.turn(
        root,
        said[-1]["content"],
        attributes={
            "gen_ai.input.messages": said[:2],
            "gen_ai.system_instructions": text(f"{place}instructions"),
            "gen_ai.tool.definitions": tools(place),
            "gen_ai.transfer.reason": text(f"{place}transfer"),
            "metadata": {"langgraph_node": secret(f"{place}node"), "asked": text(f"{place}metadata")},
        },
    )
    trace.tool(root, "issue_refund", arguments(place), text(f"{place}result"), error=text(f"{place}error"))
    flattened = {
        "llm.input_messages.0.message.content": text(f"{place}flat"),
        "input.value": text(f"{place}in"),
    }
    trace.span(f"ask {secret(f'{place}spanname')}", flattened | {"openinference.span.kind": "LLM"}, root)
    words = [{"stringValue": word} for word in ("app", "--key", f"{PROSE}_{place}argv")]
    resource = [
        {"key": "process.command_args", "value": {"arrayValue": {"values": words}}},
        *key_values(
            {"process.command_line": f"{PROSE}_{place}command", "service.name": "shop", "team": "pay"}
        ),
        *extras("resource"),
    ]
    record = {key: turn[key] for key in ("traceId", "spanId")} | {
        "eventName": "gen_ai.user.message",
        "body": {"stringValue": text(f"{place}logbody")},
        "attributes": extras("log"),
    }
    no_run = Trace().span("GET /", {"url.query": text(f"{place}norun")})
    scope = {"name": "test", "version": text(f"{place}scope"), "attributes": extras("scope")}
    spans = [{"scope": scope, "spans": [*trace.spans, no_run]}]
    return (
        {"resourceSpans": [{"resource": {"attributes": resource}, "scopeSpans": spans}]},
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]},
    )


def write_tables(folder):
    run = {"run_id": "row1", "agent": "clerk", "turns": 3, "exit_reason": "error"}
    step = {"run_id": "row2", "agent": "clerk", "step": 1, "type": "tool", "tool": "issue_refund"}
    tables = {
        "runs": run | {name: text(f"table{name}") for name in ("error", "remark", "prompt")},
        "steps": step
        | {name: text(f"step{name}") for name in ("result", "error", "remark")}
        | {"arguments": json.dumps(arguments("step"))},
    }
    for name, row in tables.items():
        with Path(folder, f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([row, row.values()])


def other_formats():
    """The records of the other readers' own tests, by name."""
    logs = test_mutated_transcripts.LOGS | {
        **{name: list(wrap(*records)) for name, (_, records, wrap) in session_logs.LOGS.items()},
        **{name: [test_tracing_tools.JSON_FORMS[name]()] for name in _TRACING_TOOLS},
        "braintrust": test_braintrust.TRACE,
        "tau": [[test_tau.episode({})]],
        "tau2": [{"simulations": [test_tau.simulation()], "info": {}}],
    }
    return json.loads(json.dumps(logs))


def objects(value):
    if isinstance(value, dict | list):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from objects(item)
        yield value


def with_each_field_marked(records):
    """A field's name and the records with text in it, for each text field and for a new field in each object."""
    records = copy.deepcopy(records)
    for holder in objects(records):
        if isinstance(holder, dict):
            for key, value in [*holder.items()]:
                if isinstance(value, str):
                    holder[key] = text("field")
                    yield holder.get("key", key) if key == "value" else key, records
                    holder[key] = value
            holder["remark"] = text("field")
            yield "remark", records
            del holder["remark"]
