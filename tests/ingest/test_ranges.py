"""However a file is cut up, the store and the reported lines are the same."""

import json
from pathlib import Path

import pytest
from builders import Trace, chat, otlp, says, user

import tracekit
from tracekit.core.workers import Workers
from tracekit.ingest import batches, local, ranges, sources
from tracekit.ingest.sources import Source
from tracekit.read.base import Reading


def messy_log(ending):
    """A span per line, so that traces cross every cut, with blank and bad lines and no last line end."""
    lines = []
    for number in range(12):
        trace = Trace()
        root = trace.agent()
        trace.tool(root, "search", result="é" * (12_000 if number == 5 else 10))
        trace.turn(root, "Here it is.")
        lines += [json.dumps(otlp([span]), ensure_ascii=False) for span in reversed(trace.spans)]
    for number, line in (
        (5, '{"resourceSpans": ['),
        (9, ""),
        (21, "oops"),
        (37, lines[0].replace('Id": "', 'Id": "0', 1)),
    ):
        lines.insert(number - 1, line)
    Path("log.jsonl").write_bytes(ending.join(lines).encode())
    return "log.jsonl"


def loaded(db, log, workers=1):
    store = tracekit.open(db, workers=workers)
    summary = store.ingest(log, set={"variant": "v"})
    tables = ("spans", "runs", "invocations", "steps")
    return summary, [store.sql(f"SELECT * EXCLUDE (batch) FROM {t} ORDER BY 1, 2").rows() for t in tables]


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "ending"), [(2, "\r\n"), (4, "\n")])
def test_byte_ranges_equal_streaming(monkeypatch, workers, ending):
    log = messy_log(ending)
    streamed = loaded("streamed.duckdb", log)
    assert ([problem.line for problem in streamed[0].problems], streamed[0].total_runs) == ([5, 21, 37], 12)
    monkeypatch.setattr(local, "SHARED_FROM", 1)
    monkeypatch.setattr(ranges, "_EDGE_BYTES", 3000)
    assert len(ranges.split([ranges.unread_range(sources.find([log])[0], None)], workers)) == workers
    assert loaded("ranged.duckdb", log, workers) == streamed


@pytest.mark.slow
def test_workers_share_many_files_and_remember_each(monkeypatch):
    lines = Path(messy_log("\n")).read_text().splitlines(keepends=True)
    Path("logs").mkdir()
    for start in range(0, len(lines), 7):
        Path(f"logs/{start:02}.jsonl").write_text("".join(lines[start : start + 7]))
    alone = loaded("alone.duckdb", "logs")
    monkeypatch.setattr(local, "SHARED_FROM", 1)
    assert loaded("shared.duckdb", "logs", 2) == alone
    assert loaded("shared.duckdb", "logs", 2)[0].unchanged_files == 3  # Those without a bad line


def test_small_batches_equal_one_batch(monkeypatch):
    log = messy_log("\n")
    whole = loaded("whole.duckdb", log)
    monkeypatch.setattr(batches, "SPANS", 7)
    assert loaded("batched.duckdb", log) == whole


def test_a_cut_at_or_beside_a_line_end_reads_each_line_once():
    path = Path(messy_log("\r\n"))
    edge = path.read_bytes().index(b"\n") + 1
    for cut in range(edge - 2, edge + 2):
        parts = [
            ranges.Range(Source("log", path), "otlp", *span)
            for span in ((0, cut), (cut, path.stat().st_size))
        ]
        readings = [Reading("log"), Reading("log")]
        found = [
            span
            for part, reading in zip(parts, readings, strict=True)
            for span in ranges.spans(part, reading)
        ]
        assert (len(found), sum(each.memory["lines"] for each in readings)) == (36, 40)


def test_workers_store_what_one_process_reads_of_chat_logs(monkeypatch):
    Path("logs").mkdir()
    for name in "ab":
        talks = [chat([user(f"{name} {number % 5}"), says("Done")]) for number in range(12)]
        Path(f"logs/{name}.jsonl").write_text("".join(json.dumps(talk) + "\n" for talk in talks))
    alone = loaded("alone.duckdb", "logs")
    monkeypatch.setattr(batches, "SPANS", 13)
    given, submit = [], Workers.submit
    monkeypatch.setattr(Workers, "submit", lambda *arguments: given.append(1) or submit(*arguments))
    assert loaded("shared.duckdb", "logs", 2) == alone
    assert given
    assert loaded("shared.duckdb", "logs", 2)[0].unchanged_files == 2
