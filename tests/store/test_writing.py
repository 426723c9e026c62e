"""Writing is idempotent, and what is derived follows the spans and the rules."""

import json
from pathlib import Path

import duckdb
import pytest
from builders import Trace, cli, otlp, store_of, write_lines

import tracekit
from tracekit import derive
from tracekit.record.inbox import Inbox, encode_span
from tracekit.spans.span import Span


def working(turns=1, attributes=None):
    trace = Trace()
    root = trace.agent(attributes=attributes)
    for _ in range(turns):
        trace.turn(root, usage=(1_000_000, 0), model="homemade")
        trace.tool(root, "search")
    return trace


def tamper(store, sql):
    with duckdb.connect(store.path) as connection:
        connection.execute(sql)


def inbox_line(number):
    span = Span(f"{number:032x}", f"{1:016x}", name="chat", start_ns=1, end_ns=2)
    span.attributes = {"gen_ai.operation.name": "chat"}
    return encode_span(span)


@pytest.mark.slow
def test_the_same_batch_is_stored_once_across_a_restart():
    trace = working()
    store = store_of(trace)
    again = cli("ingest", "-", "--db", store.path, "--json", stdin=json.dumps(otlp(trace.spans)))
    assert (json.loads(again.stdout)["new_spans"], json.loads(again.stdout)["duplicate_spans"]) == (0, 3)
    with duckdb.connect(store.path, read_only=True) as plain:
        counts = [plain.sql(f"FROM {table}").shape[0] for table in ("spans", "runs", "invocations", "steps")]
    assert counts == [3, 1, 1, 2]


def test_one_span_id_in_two_traces_is_two_spans():
    first, second = working(), working()
    assert first.spans[0]["spanId"] == second.spans[0]["spanId"]
    store = store_of(first)
    assert store.ingest(write_lines([otlp(second.spans)])).new_spans == 3
    assert store.runs()["turns"].to_list() == [1, 1]


def test_a_late_tool_span_updates_the_run_and_removes_the_phantom():
    trace = Trace()
    root = trace.agent()
    trace.tool(root, "find_order", {"order": 7}, "found")
    late = trace.tool(root, "send_email", {"to": "a@example.com"}, "sent")
    trace.turn(root, "I have sent the email.")
    store = store_of(otlp([span for span in trace.spans if span is not late]))
    assert store.diagnose().findings["check"].to_list() == ["phantom-action"]
    assert store.sql("FROM findings").height == 1
    store.ingest(write_lines([otlp([late])]))
    assert store.sql("FROM findings").is_empty()
    assert store.diagnose().findings.is_empty()
    assert store.runs()["tool_sequence"].to_list() == [["find_order", "send_email"]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_span_that_arrives_open_and_ended_merges_in_either_order(order):
    trace = working()
    versions = [otlp([trace.spans[0] | {"endTimeUnixNano": "0"}, *trace.spans[1:]]), otlp(trace.spans)][
        ::order
    ]
    store = store_of(versions[0])
    store.ingest(write_lines(versions[1:]))
    assert store.runs().select("finished", "duration_ms").rows() == [(True, 3000)]
    assert store.sql("FROM spans").height == 3


def test_a_huge_span_among_small_ones_is_kept_whole():
    trace = working(5)
    trace.tool(trace.spans[0], "dump", result="x" * 20_000_000)
    lengths = store_of(trace).sql("SELECT length(attributes) FROM spans").to_series()
    assert (lengths.len(), lengths.max() > 20_000_000) == (12, True)


def test_only_a_newer_derivation_rebuilds_runs(monkeypatch):
    store = store_of(working(2))
    tamper(store, "UPDATE runs SET turns = 99")
    assert store.runs()["turns"].item() == 99
    monkeypatch.setattr(derive, "VERSION", derive.VERSION + 1)
    assert store.runs()["turns"].item() == 2
    tamper(store, "UPDATE runs SET turns = 99")
    monkeypatch.setattr(derive, "VERSION", derive.VERSION - 1)
    assert store.runs()["turns"].item() == 99


def test_prices_and_caps_from_a_file_rederive_and_stay_in_the_store():
    path = store_of(working(3)).path

    def derived():
        return tracekit.open(path).runs().select("cost_usd", "exit_reason").row(0)

    assert derived() == (None, "completed")
    settings = Path("tracekit.toml")
    settings.write_text("prices.homemade = {input = 2, output = 1}\nagents.support.max_turns = 3")
    assert derived() == (6, "max_turns")
    settings.unlink()
    assert derived() == (6, "max_turns")
    settings.write_text("")
    assert derived() == (None, "completed")


def test_prices_and_caps_can_be_keywords():
    rules = {"prices": {"home*": {"input": 2, "output": 1}}, "agents": {"support": {"max_turns": 3}}}
    assert store_of(working(3), **rules).runs().select("cost_usd", "exit_reason").row(0) == (6, "max_turns")


def test_regrouping_keeps_labels_and_applies_to_later_traces():
    store = tracekit.open()
    traces = [otlp(working(attributes={"session.id": "s"}).spans) for _ in range(3)]
    store.ingest(write_lines(traces[:2]), set={"variant": "b"})
    assert tracekit.open(group_by="session.id").runs().select("turns", "variant").rows() == [(2, "b")]
    store.ingest(write_lines(traces[2:]))
    assert store.runs()["turns"].to_list() == [3]
    assert sorted(tracekit.open(group_by="trace").runs()["variant"].fill_null("")) == ["", "b", "b"]


def test_a_torn_inbox_file_loses_only_its_torn_line(caplog):
    inbox = Inbox("tracekit.duckdb")
    inbox.write([inbox_line(1), inbox_line(2)[:40]])
    inbox.write([inbox_line(3)])
    (inbox.folder / "being-written.partial").write_bytes(inbox_line(4))
    state = tracekit.open().doctor()
    assert (state["runs"], state["inbox_files"], state["damaged_inbox_files"]) == (2, 0, 1)
    assert inbox.files(".damaged")[0].read_bytes() == inbox_line(2)[:40]
    assert inbox.files(".partial") and "set aside" in caplog.text


def test_an_inbox_file_that_outlived_its_commit_adds_nothing():
    inbox, store = Inbox("tracekit.duckdb"), tracekit.open()
    for new in (1, 0):
        inbox.write([inbox_line(1)])
        assert store.sync() == new
    assert store.runs().height == 1
