"""The server only reads, says what state the store is in, and does not repeat its work."""

import threading
import zipfile
from pathlib import Path

import duckdb
import pytest
from builders import Trace, store_of, write_lines
from mcp_server.support import assistant_of, connected, refund, server_of
from receive.support import Receiver, a_run, as_json

import tracekit
from tracekit.core.errors import TracekitError
from tracekit.mcp.memo import Memo


def test_a_missing_store_is_not_created_and_is_found_once_it_exists(tmp_path):
    with connected(server_of("later.duckdb")) as assistant:
        assert "there is no store at" in assistant.error("diagnose")
        assert list(tmp_path.iterdir()) == []
        tracekit.open("later.duckdb").ingest(write_lines([refund("a")]))
        assert "1 run of 1 agent" in assistant.ask("diagnose")


@pytest.mark.slow
def test_waiting_spans_are_mentioned_and_left_alone(tmp_path):
    with Receiver(tmp_path, "--no-drain") as receiver, connected(server_of(receiver.db)) as assistant:
        receiver.request(as_json(a_run()))
        assert "tracekit sync" in assistant.reply("diagnose", {})[1]
        tracekit.open(receiver.db).sync()
        assert "Newer data" not in assistant.ask("find_runs")
        receiver.request(as_json(a_run()))
        before = receiver.db.read_bytes()
        for tool in ("diagnose", "why", "find_runs", "compare", "sql"):
            assert "Newer data is waiting" in assistant.ask(tool)
        assert receiver.waiting()
        assert receiver.db.read_bytes() == before


def test_a_run_without_steps_or_content_can_be_read():
    trace = Trace()
    trace.agent(error="out of memory")
    with assistant_of(store_of(trace, content="drop")) as assistant:
        assert "1 run of 1 agent" in assistant.ask("diagnose")
        text = assistant.follow(assistant.ask("find_runs"))
    assert "0 steps" in text
    assert "messages were not recorded" in text


def test_a_busy_store_is_said_to_be_busy_and_no_lock_is_kept():
    store = store_of(refund("a"))
    with assistant_of(store, lock_wait_seconds=0.1) as assistant:
        assistant.ask("diagnose")
        with duckdb.connect(store.path):
            assert "The store is busy" in assistant.error("diagnose")
        assert "1 run of 1 agent" in assistant.ask("diagnose")


def test_an_older_store_is_not_upgraded(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats" / "format-1.zip") as kept:
        kept.extractall(tmp_path)
    (db,) = tmp_path.glob("*.duckdb")
    before = db.read_bytes()
    with connected(server_of(db)) as assistant:
        text = assistant.error("find_runs")
    assert "older format" in text
    assert "tracekit sync" in text
    assert db.read_bytes() == before


def test_a_plugin_that_exits_does_not_end_the_server(tmp_path, capsys):
    store = store_of(refund("a"))
    (tmp_path / "leaves.py").write_text("raise SystemExit('bad key sk-live0123456789abcdefABCDEF')")
    with assistant_of(store, plugins=["leaves.py"]) as assistant:
        text = assistant.error("diagnose")
        assert "of 1 run" in assistant.ask("find_runs")
    log = capsys.readouterr().err
    assert "bad key [key:" in text
    assert "Traceback" in log
    assert "sk-live" not in log


@pytest.mark.slow
def test_one_analysis_serves_every_tool_until_its_runs_change():
    store = store_of(refund("a", works=False), refund("b"))
    server = server_of(store.path, allow_labels=True)

    def analysis():
        (only,) = server.tools.reader.analyses.ready().values()
        return only

    with connected(server) as assistant:
        assistant.ask("diagnose", agent="support")
        first = analysis()
        assistant.ask("label_run", run="a", cause="lied", evidence="step 4")
        store.ingest(write_lines([refund("c", agent="other")]))
        assistant.ask("why", agent="support")
        assistant.ask("find_runs", agent="support", check="phantom-action")
        assert analysis() is first
        store.dismiss(first.diagnosis.findings.filter(check="phantom-action")["finding_id"][0])
        assert "Dismissed by a person" in assistant.ask("diagnose", agent="support", refresh=True)
        store.ingest(write_lines([refund("d")]))
        assert "3 runs of 1 agent" in assistant.ask("diagnose", agent="support", refresh=True)


@pytest.mark.slow
def test_a_slow_analysis_is_reused_with_a_warning_until_it_is_refreshed():
    store = store_of(refund("a"))
    server = server_of(store.path)
    server.tools.reader.analyses = Memo(quick=0, rest=10**6)
    with connected(server) as assistant:
        assistant.ask("diagnose")
        store.ingest(write_lines([refund("b")]))
        old, new = assistant.ask("diagnose"), assistant.ask("diagnose", refresh=True)
    assert "1 run of" in old and "The store has changed" in old
    assert "2 runs of" in new and "The store has changed" not in new


def test_work_goes_on_after_its_caller_has_stopped_waiting():
    memo, may_end, runs = Memo(patience=0.01), threading.Event(), []

    def work():
        runs.append(may_end.wait(60))
        return "done"

    for _ in range(2):
        with pytest.raises(TracekitError, match="still running"):
            memo.get("key", 1, work)
    may_end.set()
    memo._patience = 60
    assert memo.get("key", 1, work) == ("done", None)
    assert runs == [True]


def test_failed_work_is_tried_again():
    memo = Memo()
    with pytest.raises(ZeroDivisionError):
        memo.get("key", 1, lambda: 1 / 0)
    assert memo.ready() == {}
    assert memo.get("key", 1, lambda: 2) == (2, None)
