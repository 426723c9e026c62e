"""A chat log whose batches go to workers gives the store that one process gives."""

import json
import time
from concurrent.futures import Future
from pathlib import Path

import pytest
from builders import chat, says, user, uses

import tracekit
from tracekit.core.workers import Workers
from tracekit.ingest import batches, local, writers

OWN_ID = "3f2b8c1e-6a4d-4e0b-9c57-1d2e3f4a5b6c"
TABLES = ("spans", "runs", "invocations", "steps")


def talk(number, **fields):
    messages = [
        user(f"Order {number}, ann@example.com"),
        uses("find", {"order": number}, "Error: no"),
        says("No"),
    ]
    return chat(*messages, **fields)


def continued(record):
    return record | {"messages": [*record["messages"], {"role": "user", "content": "Sure?"}]}


def write_log():
    """Each record at the end depends on one at the start, which is in another batch."""
    start = [talk(0), talk(1), talk(2, id=OWN_ID), talk(3, agent="Support")]
    end = [start[0], continued(start[1]), continued(start[2]), talk(4, agent="support")]
    lines = [json.dumps(record) for record in (*start, *map(talk, range(5, 17)), *end)]
    lines.insert(11, '{"messages": [')
    Path("log.jsonl").write_text("\n".join(lines) + "\n")


def loaded(workers, content):
    Path("s.duckdb").unlink(missing_ok=True)  # The inbox stays, and with it the key of the hashes.
    store = tracekit.open("s.duckdb", workers=workers, content=content)
    summary = store.ingest("log.jsonl")
    rows = [store.sql(f"SELECT * EXCLUDE (batch) FROM {table} ORDER BY 1, 2").rows() for table in TABLES]
    return summary.total_runs, summary.problems, summary.notes, rows


@pytest.mark.parametrize("content", ["keep", "redact"])
@pytest.mark.slow
def test_records_that_depend_on_earlier_batches(monkeypatch, content):
    write_log()
    alone = loaded(1, content)
    runs, problems, notes, rows = alone
    assert (runs, [problem.line for problem in problems], len(notes)) == (19, [12], 1)
    assert ("ann@example.com" in str(rows)) == (content == "keep")
    monkeypatch.setattr(local, "SHARED_FROM", 1)
    monkeypatch.setattr(batches, "SPANS", 26)
    monkeypatch.setattr(writers, "_SPANS_PER_PICKLE", 3)
    given, submit = [], Workers.submit

    def submit_and_see_the_first_begin(*arguments):
        given.append(submit(*arguments))
        while not (given[0].running() or given[0].done()):
            time.sleep(0.01)
        return given[-1]

    monkeypatch.setattr(Workers, "submit", submit_and_see_the_first_begin)
    assert loaded(2, content) == alone
    assert given[0].result().new


def test_batches_that_no_worker_has_begun_are_taken_back(monkeypatch):
    write_log()
    alone = loaded(1, "redact")
    monkeypatch.setattr(local, "SHARED_FROM", 1)
    monkeypatch.setattr(batches, "SPANS", 26)
    given = []
    monkeypatch.setattr(Workers, "submit", lambda *_: given.append(Future()) or given[-1])
    assert loaded(2, "redact") == alone
    assert [each.cancelled() for each in given] == [True] * 3
