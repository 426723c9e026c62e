"""Redacted and dropped content never reaches the disk, and changes no count."""

import os
import stat
from pathlib import Path

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines
from opentelemetry.sdk.trace import TracerProvider

import tracekit
from tracekit.core.jsontext import dumps, loads
from tracekit.privacy.policy import Privacy, masker
from tracekit.spans.span import Span
from tracekit.store.connection import connect

KEY = "sk-" + "a1B2" * 8
SECRETS = [KEY, "kim@example.com", "4111 1111 1111 1111", "hunter2!", "ghp_" + "x9" * 18]
COUNTS = [
    "agent",
    "turns",
    "tool_calls",
    "tool_errors",
    "tool_sequence",
    "input_tokens",
    "exit_reason",
    "turn_cap",
]


def everything_stored(store):
    """Compressed columns hide text from a search of the file, so the tables are searched too."""
    tables = store.sql("SHOW TABLES")["name"]
    rows = [str(store.sql(f"FROM {table}").rows()) for table in tables]
    files = [
        path.read_bytes().decode("latin-1") for path in Path().rglob(f"{store.path.name}*") if path.is_file()
    ]
    return "\n".join([*rows, *files])


def conversations():
    text = f"My key is {KEY},\nkim@example.com, card 4111 1111 1111 1111, token ghp_{'x9' * 18}"
    stuck = [
        message
        for _ in range(3)
        for message in uses("log_in", {"password": "hunter2!"}, "Error: kim@example.com?")
    ]
    return [
        chat(
            user(text), stuck, uses("find", {"q": "lamps"}, "Two lamps"), says("Sorry about the lamps."), id=1
        )
    ]


def traces():
    """A cap that shows only in an error's text, and tool calls that show only in OpenInference messages."""
    capped, quiet = Trace(), Trace()
    capped.turn(
        capped.agent(error="Max turns (1) exceeded while helping kim@example.com with lamps"), "lamps"
    )
    root = quiet.agent("quiet")
    request = "llm.output_messages.0.message.tool_calls.0.tool_call."
    kind = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 9, "app.note": f"lamps {KEY}"}
    quiet.span(
        "llm",
        kind
        | {
            request + "id": "c",
            request + "function.name": "order",
            request + "function.arguments": '{"q": "lamps"}',
        },
        root,
    )
    reply = "llm.input_messages.0.message."
    quiet.span(
        "llm",
        kind | {reply + "role": "tool", reply + "tool_call_id": "c", reply + "content": "Error: no lamps"},
        root,
    )
    return [capped, quiet]


@pytest.mark.parametrize("mode", ["redact", "drop"])
@pytest.mark.parametrize("records", [pytest.param(conversations, marks=pytest.mark.slow), traces])
def test_ingest_stores_no_secret_and_the_same_counts(mode, records):
    logs = records()
    kept, private = store_of(*logs), store_of(*logs, content=mode)
    assert private.runs().select(COUNTS).equals(kept.runs().select(COUNTS))
    assert kept.runs()["tool_errors"].sum() > 0
    stored = everything_stored(private)
    assert [secret for secret in SECRETS if secret in stored] == []
    assert KEY in everything_stored(kept)
    assert ("lamps" in stored) == (mode == "redact")


@pytest.mark.parametrize("mode", ["redact", "drop"])
def test_equal_values_stay_equal_within_a_store_but_not_across_stores(mode):
    sql = "SELECT arguments, result FROM steps WHERE kind = 'tool' ORDER BY step"
    one, other = (store_of(*conversations(), content=mode).sql(sql).rows() for _ in range(2))
    assert one[0] == one[1] == one[2] != one[3]
    assert one[0] != other[0]


def test_claims_in_dropped_content_are_not_evaluated():
    diagnosis = store_of(
        chat(user("Hi"), says("I have sent the email."), tools=["send_email"]), content="drop"
    ).diagnose()
    assert diagnosis.findings.is_empty()
    assert "phantom-action" in diagnosis.not_evaluated["check"]


@pytest.mark.parametrize("mode", ["redact", "drop"])
def test_the_recorder_applies_it_before_the_inbox(mode, monkeypatch):
    monkeypatch.setenv("TRACEKIT_CONTENT", mode)
    provider = TracerProvider()
    provider.add_span_processor(tracekit.span_processor("runs.duckdb", drain=False))
    with (
        tracekit.run("support", tracer_provider=provider) as run,
        run.tool("mail", {"to": "kim@example.com"}) as call,
    ):
        call.result = f"Error: {KEY} was refused"
    provider.shutdown()
    waiting = b"".join(path.read_bytes() for path in Path("runs.duckdb.inbox").glob("*.spans")).decode()
    assert "execute_tool" in waiting
    assert KEY not in waiting and "kim@" not in waiting
    assert tracekit.open("runs.duckdb").runs()["tool_errors"].to_list() == [1]


def test_a_pattern_of_your_own_redacts_and_keeps_the_failure():
    trace = Trace()
    trace.tool(trace.agent(), "open_case", {"id": "CASE-7731"}, "Error: CASE-7731 is locked")
    store = store_of(trace, redact=[r"CASE-\d+", "Error"])
    assert "7731" not in everything_stored(store)
    assert store.runs()["tool_errors"].to_list() == [1]


@pytest.mark.parametrize(
    "text",
    [
        "Authorization: Bearer abc123.def456",
        "postgres://app:abc123def@db.internal/x",
        "export API_KEY=abc123def",
        "AKIA" + "ABC123DEF4567890",
        "eyJhbGciOiJIUzI1.eyJabc123def.sig",
        "-----BEGIN RSA PRIVATE KEY-----\nabc123\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_by_their_shape(text):
    assert "abc123" not in masker([]).text(text).lower()


@pytest.mark.parametrize(
    "text",
    [
        "Order 4111111111111112 shipped at 1780000000000000000",
        "Reset your password: follow the link",
        "The task-management-and-planning board",
        "Bearer bonds, 500 tokens, user@localhost",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masker([]).text(text) == text


def test_json_inside_json_stays_json():
    value = dumps([{"content": dumps({"note": "to:\nkim@example.com", "card": 4111111111111111})}])
    inner = loads(loads(masker([]).value(value))[0]["content"])
    assert inner["note"].startswith("to:\nr0") and inner["card"].startswith("[card:")


@pytest.mark.parametrize("mode", ["redact", "drop"])
def test_applying_it_again_changes_nothing(mode):
    privacy = Privacy(mode, (r"\d+",))
    values = {
        "gen_ai.operation.name": "execute_tool",
        "input.value": '{"to": "kim@example.com"}',
        "output.value": "7",
    }
    once = privacy.apply(
        Span("a" * 32, "b" * 16, name="mail", status_message=f"Bad {KEY}", attributes=values)
    )
    assert privacy.apply(once) == once


def test_store_files_are_private_to_their_owner():
    before = os.umask(0)
    try:
        store = tracekit.open("runs.duckdb", content="redact")
        store.ingest(write_lines([otlp(traces()[0].spans)]))
        with connect(store.path, write=True, wait=0) as connection:
            connection.execute("INSERT INTO stale_traces VALUES ('x')")
            own = [*Path().glob("runs.duckdb*"), *Path("runs.duckdb.inbox").iterdir()]
            assert {path.name: stat.S_IMODE(path.stat().st_mode) & 0o077 for path in own} == dict.fromkeys(
                ["runs.duckdb", "runs.duckdb.wal", "runs.duckdb.inbox", "key", "create.lock"], 0
            )
    finally:
        os.umask(before)
