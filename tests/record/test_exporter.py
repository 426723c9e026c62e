from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from record.support import DB, eventually, inbox_spans, plain_rows, rows

from tracekit import DuckDBSpanExporter
from tracekit.record import convert
from tracekit.record.inbox import Inbox
from tracekit.spans import attrs
from tracekit.spans.span import ERROR

SUCCESS, FAILURE = SpanExportResult.SUCCESS, SpanExportResult.FAILURE


def span(span_id=1, trace_id=1, **attributes):
    context = trace.SpanContext(trace_id, span_id, is_remote=False)
    return ReadableSpan(
        "work", context, resource=Resource({}), attributes=attributes, start_time=1, end_time=2
    )


def test_every_field_of_a_span_is_kept():
    limits = SpanLimits(max_span_attributes=1, max_events=2)
    provider = TracerProvider(resource=Resource({"service.name": "shop"}), span_limits=limits)
    provider.add_span_processor(SimpleSpanProcessor(DuckDBSpanExporter()))
    remote = trace.SpanContext(0xAB, 0xCD, True, trace.TraceFlags(1), trace.TraceState([("vendor", "x")]))
    parent = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    links = [trace.Link(trace.SpanContext(7, 8, True), {"why": "retry"})]
    work = provider.get_tracer("library").start_span("work", parent, trace.SpanKind.CLIENT, None, links, 100)
    work.set_attributes({"a": [1, 2], "b": [1, 2]})
    for _ in range(3):
        work.add_event("tick", {"n": 1}, 150)
    work.set_status(trace.StatusCode.ERROR, "broke")
    work.end(200)
    provider.shutdown()

    [kept] = inbox_spans()
    assert (kept.trace_id, kept.parent_id) == ("ab".zfill(32), "cd".zfill(16))
    assert (kept.name, kept.start_ns, kept.end_ns, kept.kind) == ("work", 100, 200, 3)
    assert (kept.status, kept.status_message, kept.trace_state) == (ERROR, "broke", "vendor=x")
    assert (kept.scope, kept.source, kept.resource["service.name"]) == ("library", "exporter", "shop")
    assert (list(kept.attributes.values()), kept.dropped_attributes, kept.dropped_events) == ([[1, 2]], 1, 1)
    assert [(e.time_ns, e.position, e.attributes) for e in kept.events] == [
        (150, n, {"n": 1}) for n in (0, 1)
    ]
    assert kept.links == [
        {"trace_id": "7".zfill(32), "span_id": "8".zfill(16), "attributes": {"why": "retry"}}
    ]


@pytest.mark.slow
def test_the_same_batch_across_a_restart_is_stored_once_and_one_span_id_in_two_traces_twice():
    for _ in range(2):
        exporter = DuckDBSpanExporter(drain=True)
        assert exporter.export([span(trace_id=1), span(trace_id=2)]) == SUCCESS
        exporter.shutdown()
        assert plain_rows("SELECT count(*) FROM spans") == [(2,)]
        assert Inbox(DB).files() == []


@pytest.mark.slow
def test_a_20_mb_span_is_kept_whole_among_ten_small_ones():
    big = "0123456789" * 2_000_000
    assert DuckDBSpanExporter().export([*map(span, range(1, 11)), span(11, text=big)]) == SUCCESS
    assert inbox_spans()[-1].attributes == {"text": big}
    [(count, longest)] = rows("SELECT count(*), max(length(attributes::VARCHAR)) FROM spans")
    assert count == 11
    assert longest > len(big)


def test_values_past_the_limit_are_cut_and_named():
    huge = "x" * (convert.MAX_VALUE_CHARACTERS + 1)
    kept = convert.to_span(span(text=huge, items=("small", huge), fits=huge[1:])).attributes
    assert kept[attrs.TRUNCATED] == ["items", "text"]
    assert [len(kept["text"]), len(kept["items"][1])] == [convert.MAX_VALUE_CHARACTERS] * 2


def test_values_that_json_or_utf8_cannot_hold_are_stored():
    odd = span(
        lone="a\ud800b", nul="a\0b", nan=float("nan"), many=(1.5, float("inf")), cut='{"a": [1', raw=b"\xff"
    )
    assert DuckDBSpanExporter().export([odd, span(2)]) == SUCCESS
    assert inbox_spans()[0].attributes == {
        "lone": "a\ufffdb",
        "nul": "a\0b",
        "nan": "NaN",
        "many": [1.5, "Infinity"],
        "cut": '{"a": [1',
        "raw": "\\xff",
    }
    assert rows("SELECT count(*) FROM spans") == [(2,)]


def test_an_unconvertible_span_does_not_lose_its_batch(caplog):
    assert DuckDBSpanExporter().export([span(1), ReadableSpan("no ids"), span(2)]) == FAILURE
    assert len(inbox_spans()) == 2
    assert "lost 1 span so far" in caplog.text


def test_an_unwritable_folder_is_logged_once_and_totalled_at_shutdown(caplog):
    Path("file").write_text("")
    exporter = DuckDBSpanExporter("file/runs.duckdb", drain=True)
    assert [exporter.export([span(1), span(2)]) for _ in range(50)] == [FAILURE] * 50
    assert exporter.force_flush() is False
    exporter.shutdown()
    exporter.shutdown()
    first, last = (record.getMessage() for record in caplog.records if record.name == "tracekit")
    assert "lost 2 spans so far" in first
    assert "lost 100 spans in total" in last


def test_a_full_inbox_refuses_spans_until_it_is_drained(caplog):
    exporter = DuckDBSpanExporter(inbox_max_mb=1)
    results = [exporter.export([span(n, text="x" * 600_000)]) for n in (1, 2, 3)]
    assert results == [SUCCESS, SUCCESS, FAILURE]
    assert "inbox_max_mb" in caplog.text
    assert DuckDBSpanExporter(inbox_max_mb=1).export([span(4)]) == FAILURE

    assert rows("SELECT count(*) FROM spans") == [(2,)]
    assert eventually(lambda: exporter.export([span(5)]) == SUCCESS)


def test_spans_after_shutdown_are_counted(caplog):
    exporter = DuckDBSpanExporter()
    exporter.shutdown()
    assert exporter.export([span()]) == FAILURE
    assert inbox_spans() == []
    assert "after shutdown" in caplog.text


def test_the_configured_store_is_resolved_at_construction(tmp_path, monkeypatch):
    Path("tracekit.toml").write_text('db = "data/runs.duckdb"')
    relative, configured = DuckDBSpanExporter("here.duckdb"), DuckDBSpanExporter()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    relative.export([span()])
    configured.export([span()])
    assert len(inbox_spans(tmp_path / "here.duckdb")) == len(inbox_spans(tmp_path / "data/runs.duckdb")) == 1


@pytest.mark.parametrize("text", ["dbb = 'x'", "not toml"])
def test_bad_settings_are_logged_and_the_defaults_used(text, caplog):
    Path("tracekit.toml").write_text(text)
    assert DuckDBSpanExporter(drain=False).export([span()]) == SUCCESS
    assert len(inbox_spans()) == 1
    assert "tracekit.toml" in caplog.text


def test_spans_of_several_providers_keep_their_own_resources():
    exporter = DuckDBSpanExporter()
    providers = {name: TracerProvider(resource=Resource({"service.name": name})) for name in "ab"}
    for provider in providers.values():
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    for name in "aaba":
        providers[name].get_tracer("library").start_span("work").end()
    assert [kept.resource["service.name"] for kept in inbox_spans()] == list("aaba")
