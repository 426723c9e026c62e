import contextlib
import http.client
import json
import os
import queue
import signal
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from builders import cli
from receive.support import JSON, Receiver, a_run, as_json, eventually

import tracekit
from tracekit.core.config import Settings
from tracekit.record.inbox import Inbox, encode_span
from tracekit.spans.span import Span
from tracekit.store.drain.supervisor import DrainSupervisor

RUNS = "SELECT count(*) FROM runs"


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_requests_finish_and_leaves_the_runs_for_plain_duckdb(tmp_path, how):
    body = as_json(a_run())
    with Receiver(tmp_path) as receiver, receiver.begin(len(body), body[:10]) as unfinished:
        assert receiver.request(as_json(a_run())).status == 200
        receiver.process.send_signal(how)
        eventually(lambda: not is_listening(receiver))
        unfinished.sendall(body[10:])
        assert unfinished.recv(12) == b"HTTP/1.1 200"
        assert "Received 8 spans" in receiver.process.communicate(timeout=120)[0]
    assert (receiver.process.returncode, receiver.errors, receiver.waiting()) == (0, "", [])
    assert receiver.rows(RUNS) == [(2,)]


def is_listening(receiver):
    with contextlib.suppress(OSError):
        return receiver.health()
    return False


@pytest.mark.slow
def test_diagnose_works_under_load_and_kill_9_loses_nothing_acknowledged(tmp_path):
    acknowledged, pause = [], threading.Event()

    def send():
        with contextlib.suppress(OSError, http.client.HTTPException):
            for _ in range(3000):
                traces = [a_run("I have sent the email to the customer."), a_run()]
                assert receiver.request(as_json(*traces)).status == 200
                acknowledged.extend((span["traceId"], span["spanId"]) for t in traces for span in t.spans)
                pause.wait(0.04)

    with ThreadPoolExecutor(3) as senders, Receiver(tmp_path) as receiver:
        sending = [senders.submit(send) for _ in range(3)]
        eventually(lambda: len(acknowledged) > 100)
        done = cli("diagnose", "--json")
        assert done.returncode == 0, done.stderr
        assert "phantom-action" in {finding["check"] for finding in json.loads(done.stdout)["findings"]}
        pause.set()
        so_far = len(acknowledged)
        eventually(lambda: len(acknowledged) > so_far + 500)
        assert receiver.stop(signal.SIGKILL) == -signal.SIGKILL
    for each in sending:
        each.result()
    stored = tracekit.open().sql("SELECT trace_id, span_id FROM spans").rows()
    assert set(acknowledged) <= set(stored)
    assert len(stored) == len(set(stored))


@pytest.mark.slow
def test_a_held_store_delays_nobody_and_a_retry_after_a_restart_adds_nothing(tmp_path):
    body = as_json(a_run())
    with Receiver(tmp_path) as receiver, duckdb.connect(receiver.db):
        assert receiver.request(body).status == 200
        assert receiver.stop() == 0
    assert "stay in the inbox" in receiver.errors
    with Receiver(tmp_path) as receiver:
        eventually(lambda: receiver.rows(RUNS) == [(1,)])
        assert receiver.request(body).status == 200
    assert receiver.rows("SELECT count(*) FROM spans") == [(4,)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["redact", "drop"])
def test_privacy_is_applied_before_the_inbox(tmp_path, mode):
    with Receiver(tmp_path, "--no-drain", TRACEKIT_CONTENT=mode) as receiver:
        assert receiver.request(as_json(a_run("Write to ada@example.org."))).status == 200
    assert len(receiver.waiting()) == 4
    assert "ada@" not in str(receiver.waiting())


@pytest.mark.slow
def test_a_file_that_is_no_store_is_refused_at_the_start():
    Path("notes.txt").write_text("not a store\n" * 1000)
    done = cli("serve", "--port", "0", "--db", "notes.txt")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert "does not open" in done.stderr


@pytest.mark.slow
def test_a_drain_process_that_died_is_replaced(caplog):
    inbox = Inbox("tracekit.duckdb")
    supervisor = DrainSupervisor(Settings(), inbox.db)
    supervisor.wait_until_ready()
    os.kill(supervisor._child.pid, signal.SIGKILL)
    supervisor._child.wait()
    inbox.write([encode_span(Span("1" * 32, "1" * 16, name="work"))])
    supervisor.finish(lambda: False)
    assert inbox.files() == []
    assert "starting another" in caplog.text


def test_serve_runs_in_a_thread_until_it_is_stopped():
    addresses, stop = queue.Queue(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        serving = thread.submit(
            tracekit.serve, "my.duckdb", port=0, drain=False, ready=addresses.put, stop=stop
        )
        try:
            url = f"{addresses.get(timeout=60).http}/v1/traces"
            urllib.request.urlopen(urllib.request.Request(url, as_json(a_run()), JSON)).close()
        finally:
            stop.set()
    assert serving.result().spans == 4
    assert tracekit.open("my.duckdb").runs().height == 1
