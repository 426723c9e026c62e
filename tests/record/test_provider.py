"""Which provider and store a run uses, and who gets to see its content."""

import json
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from record.support import DB, inbox_spans, named, rows, support_run

import tracekit
from tracekit.record import side_channel
from tracekit.spans import attrs


def exported_text(exporter):
    return "".join(span.to_json() for span in exporter.get_finished_spans())


@pytest.mark.parametrize(
    "make_processor",
    [
        pytest.param(None, id="attached"),
        pytest.param(tracekit.span_processor, id="span-processor"),
        pytest.param(lambda: BatchSpanProcessor(tracekit.DuckDBSpanExporter()), id="batched-exporter"),
    ],
)
def test_the_store_has_content_and_other_exporters_only_facts(make_processor, provider, other_backend):
    if make_processor:
        provider.add_span_processor(make_processor())
    support_run(tracer_provider=provider)
    provider.force_flush()

    assert "secret" not in exported_text(other_backend)
    asking, tool, _, _ = (span.attributes for span in other_backend.get_finished_spans())
    assert json.loads(asking[attrs.TOOL_REQUESTS]) == [{"id": "c1", "name": "lookup"}]
    assert (asking[attrs.FINISH_REASONS], tool[attrs.TOOL_FAILED]) == (("tool_calls",), False)
    assert len(inbox_spans()) == 4
    assert rows("SELECT result FROM steps WHERE kind = 'tool'") == [("secret result",)]
    assert rows("SELECT text FROM steps WHERE kind = 'model' AND turn = 2") == [("secret answer",)]


def test_a_tools_failure_message_is_content_too(provider, other_backend):
    with tracekit.run("a", tracer_provider=provider), tracekit.tool("pay") as call:
        call.fail("secret card was declined")
    assert "secret" not in exported_text(other_backend)
    assert named("execute_tool pay")[0].attributes[attrs.CALL_RESULT] == "secret card was declined"


@pytest.mark.parametrize(
    ("argument", "setting", "shown"), [(True, "false", True), (None, "true", True), (False, "true", False)]
)
def test_content_goes_on_spans_when_asked(argument, setting, shown, provider, other_backend, monkeypatch):
    monkeypatch.setenv("TRACEKIT_SPAN_CONTENT", setting)
    with tracekit.run("outer", tracer_provider=provider, span_content=argument):
        support_run()
    assert ("secret result" in exported_text(other_backend)) is shown


def test_two_stores_on_one_provider_both_get_the_content(provider):
    for db in ("a.duckdb", "b.duckdb"):
        provider.add_span_processor(tracekit.span_processor(db))
    support_run(tracer_provider=provider)
    for db in ("a.duckdb", "b.duckdb"):
        assert named("execute_tool lookup", db)[0].attributes[attrs.CALL_RESULT] == "secret result"


def test_unread_content_is_forgotten_oldest_first(monkeypatch):
    monkeypatch.setattr(side_channel, "MAX_CHARACTERS", 25)
    channel = side_channel.SideChannel()
    spans = [trace.SpanContext(1, n, is_remote=False) for n in (1, 2, 3)]
    for span in spans:
        channel.put(span, {"text": "x" * 10}, readers=1)
    assert [bool(channel.take(span)) for span in spans * 2] == [False, True, True, False, False, False]


def test_only_traces_with_a_run_are_kept_from_the_applications_provider(provider, tracer):
    tracer.start_span("health check").end()
    for _ in range(2):
        with tracer.start_as_current_span("request"), tracekit.run("a", tracer_provider=provider):
            tracer.start_span("query").end()
    tracer.start_span("health check").end()
    assert [span.name for span in inbox_spans()] == ["query", "invoke_agent a", "request"] * 2


@pytest.mark.parametrize("joined", [False, True])
def test_each_run_goes_to_its_own_db_with_its_sub_agents(joined, provider):
    for db in ("a.duckdb", "b.duckdb"):
        with tracekit.run(db, db=db, tracer_provider=provider if joined else None):
            support_run()
    assert [len(inbox_spans(db)) for db in ("a.duckdb", "b.duckdb", DB)] == [5, 5, 0]


@pytest.mark.parametrize("make", [tracekit.span_processor, tracekit.DuckDBSpanExporter])
def test_the_private_provider_writes_to_the_newest_live_recorder(make):
    older, newer = make("older.duckdb"), make("newer.duckdb")
    for recorder in (newer, older):
        support_run()
        recorder.shutdown()
    support_run()
    assert [len(inbox_spans(db)) for db in ("newer.duckdb", "older.duckdb", DB)] == [4, 4, 4]


def test_with_record_off_nothing_is_stored_and_the_applications_spans_flow(
    provider, other_backend, monkeypatch
):
    monkeypatch.setenv("TRACEKIT_RECORD", "false")
    with provider.get_tracer("app").start_as_current_span("request") as request:
        with tracekit.run("off"):
            assert trace.get_current_span() is request
        assert support_run().turns_used == 2
        assert request.is_recording()
    support_run(tracer_provider=provider)
    assert len(other_backend.get_finished_spans()) == 5
    assert not Path(f"{DB}.inbox").exists()


def test_an_unusable_store_path_never_reaches_the_agent(caplog):
    assert support_run(db="no\0such").exit_reason == "completed"
    assert "could not set up recording" in caplog.text
