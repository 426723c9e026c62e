import random
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest
from receive.support import a_run, as_json, eventually

import tracekit
from tracekit.core.config import Settings
from tracekit.derive.rules import Rules
from tracekit.read import otlp_json
from tracekit.read.base import Reading, Record
from tracekit.record.inbox import encode_span
from tracekit.store.database import Database
from tracekit.store.drain import continuous, once, service
from tracekit.store.drain.batch import Batch
from tracekit.store.staging import stage


def spans_of(runs):
    return otlp_json.spans(Record(1, as_json(*(a_run() for _ in range(runs)))), Reading("test"))


def contents(staged):
    tables = {"spans": staged.spans, **staged.derived}
    rows = {name: sorted(map(repr, frame.rows())) for name, frame in tables.items()}
    return rows, sorted(staged.not_derived), staged.repeats


@pytest.mark.parametrize("group_by", [Rules().group_by, "session.id"])
@pytest.mark.parametrize("seed", range(4))
def test_a_batch_is_what_staging_at_once_gives_however_spans_are_late_repeated_or_missing(seed, group_by):
    rng, rules, batch = random.Random(seed), Rules(group_by=group_by), Batch(Rules(group_by=group_by))
    whole, scattered = spans_of(2), rng.choices(spans_of(6), k=30)
    batch.add(whole)
    for start in range(0, 30, 6):
        batch.add(scattered[start : start + 6])
    assert contents(batch.close()) == contents(stage(whole + scattered, rules, {}))


def test_a_damaged_file_and_a_held_store_stop_nothing(caplog, monkeypatch):
    monkeypatch.setattr(service, "_LOCK_WAIT_SECONDS", 0.05)
    database, stopping = Database(Settings()), threading.Event()
    once.sync(database)
    inbox, lines = database.inbox, list(map(encode_span, spans_of(3)))
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(service.run, database, stopping)
        try:
            inbox.write([b"{torn\n"])
            eventually(lambda: not inbox.files())
            inbox.write(lines[:6])
            eventually(lambda: not inbox.files())
            with duckdb.connect(database.path):
                inbox.write(lines[6:9])
                eventually(lambda: "New spans wait" in caplog.text)
            eventually(lambda: not inbox.files())
            inbox.write(lines[9:])
            eventually(lambda: not inbox.files())
        finally:
            stopping.set()
    running.result()
    assert not database.is_behind()
    assert tracekit.open().runs()["turns"].to_list() == [2, 2, 2]
    assert len(inbox.files(".damaged")) == 1


def test_an_idle_drain_leaves_the_store_alone():
    """Whoever opens the file with plain DuckDB right after `serve` has started does not wait or retry."""
    database, stopped = Database(Settings()), threading.Event()
    once.sync(database)
    stopped.set()
    with duckdb.connect(database.path):
        continuous.follow(database, stopped, wait=0)
    assert not database.is_behind()
