from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry import trace
from record.support import DB, eventually, inbox_spans, plain_rows, rows

import tracekit
from tracekit.record import drain_launcher, processor
from tracekit.record.inbox import Inbox


@pytest.fixture
def recording(provider):
    provider.add_span_processor(tracekit.span_processor())


@pytest.fixture
def no_timer(monkeypatch):
    monkeypatch.setattr(processor, "FLUSH_SECONDS", 3600)


def names():
    return [span.name for span in inbox_spans()]


def test_a_run_is_one_batch_written_as_its_root_ends(tracer, recording, no_timer):
    with tracer.start_as_current_span("root"):
        tracer.start_span("child").end()
        late = tracer.start_span("late")
        assert names() == []
    assert (names(), len(Inbox(DB).files())) == (["child", "root"], 1)
    late.end()
    assert names() == ["child", "root", "late"]


def test_the_spans_of_an_open_run_are_written_unasked(tracer, recording):
    with tracer.start_as_current_span("root"):
        for count in (1, 2):
            tracer.start_span("child").end()
            assert eventually(lambda count=count: names() == ["child"] * count)


@pytest.mark.parametrize("method", ["force_flush", "shutdown"])
def test_flush_and_shutdown_write_the_buffer(method, provider, tracer, recording, no_timer):
    root = trace.set_span_in_context(tracer.start_span("root"))
    tracer.start_span("child", root).end()
    getattr(provider, method)()
    assert names() == ["child"]


def test_the_buffer_is_bounded_in_bytes(tracer, recording, no_timer):
    with tracer.start_as_current_span("root"):
        tracer.start_span("big", attributes={"text": "x" * processor.MAX_BUFFERED_BYTES}).end()
        assert names() == ["big"]


@pytest.mark.slow
def test_a_burst_of_20_000_from_four_threads_loses_nothing(provider, tracer, recording):
    root = tracer.start_span("root")

    def burst(_):
        for _ in range(5_000):
            tracer.start_span("child", trace.set_span_in_context(root)).end()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(burst, range(4)))
    root.end()
    assert provider.force_flush() is True
    assert rows("SELECT count(*), count(DISTINCT span_id) FROM spans") == [(20_001, 20_001)]


def test_flush_reports_a_loss_since_the_last_flush(provider, tracer, caplog):
    Path("folder").write_text("in the way")
    provider.add_span_processor(tracekit.span_processor("folder/runs.duckdb"))
    tracer.start_span("lost").end()
    Path("folder").unlink()
    tracer.start_span("kept").end()
    assert [provider.force_flush(), provider.force_flush()] == [False, True]
    assert [span.name for span in inbox_spans("folder/runs.duckdb")] == ["kept"]
    assert "lost 1 span so far" in caplog.text


def test_the_inbox_is_drained_while_spans_flow(provider, tracer, monkeypatch):
    provider.add_span_processor(tracekit.span_processor(drain=True))
    with monkeypatch.context() as patch:
        patch.setattr(drain_launcher, "INTERVAL_SECONDS", 0)
        tracer.start_span("first").end()
    assert eventually(lambda: not Inbox(DB).files())
    tracer.start_span("second").end()
    provider.shutdown()
    assert plain_rows("SELECT name FROM spans ORDER BY name") == [("first",), ("second",)]


def test_a_frozen_program_starts_no_drain(provider, tracer, monkeypatch):
    monkeypatch.setattr("sys.frozen", True, raising=False)
    provider.add_span_processor(tracekit.span_processor(drain=True))
    tracer.start_span("root").end()
    provider.shutdown()
    assert names() == ["root"]
    assert not Path(DB).exists()


def test_a_failed_drain_is_logged_and_keeps_the_spans(provider, tracer, caplog):
    Path(DB).write_text("not a database, " * 1000)
    provider.add_span_processor(tracekit.span_processor(drain=True))
    tracer.start_span("root").end()
    provider.shutdown()
    assert names() == ["root"]
    assert "could not move spans" in caplog.text
