"""Ingest and diagnose logs that are made of real runs, against `json.loads` over the same file.

A log repeats the given runs with fresh ids and other numbers, until it is large enough to time.
"""

from __future__ import annotations

import gzip
import hashlib
import itertools
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.measuring import MB, BenchmarkFailed, against, run

LOG_BYTES = 400 * 10**6
_PUBLIC = measuring.ROOT.parent / "shared" / "data"
_FRAMEWORKS = ("langgraph-openinference", "pydantic-ai", "openai-agents-openinference")
CHATS = sorted(_PUBLIC.glob("wild/*.jsonl.gz"))
TRACES = [path for name in _FRAMEWORKS for path in sorted(_PUBLIC.glob(f"captures/{name}/*.otlp.json"))]
_TARGETS = {"Real conversations": (7, None, 7), "Framework traces": (2, 4, 1)}
_JOBS = ("`ingest`", "`ingest --content redact`", "`diagnose`")
_IDS_AND_TIMES = re.compile(
    r'(?<=Id":")(?P<id>[0-9a-f]{16,32})(?=")|(?<=UnixNano":")(?P<time>\d{19})|(?<=[A-Z]-)\d+\b'
)
_DIGITS = re.compile(r"\\u[0-9a-f]{4}|([1-9]+)")  # Zero stays, so that exit codes keep their meaning.


def main(folder: Path, chats: Sequence[Path] = CHATS, traces: Sequence[Path] = TRACES) -> None:
    if not (chats or traces):
        raise BenchmarkFailed("there are no runs to repeat; give your own with --chats or --traces")
    sources = {"Real conversations": chats and _chats(chats), "Framework traces": traces and _traces(traces)}
    columns = {name: _measure(folder, lines, _TARGETS[name]) for name, lines in sources.items() if lines}
    rows = next(iter(columns.values()))
    measuring.table(["", *columns], *([row, *(column[row] for column in columns.values())] for row in rows))


def _chats(paths: Sequence[Path]) -> Iterator[str]:
    runs: list[dict[str, Any]] = []
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
            runs += map(json.loads, lines)
    runs.sort(key=lambda each: hashlib.md5(json.dumps(each["messages"]).encode()).digest())
    for number, each in enumerate(itertools.cycle(runs)):
        when = datetime(2026, 11, 2, tzinfo=UTC) + timedelta(minutes=3 * number)
        facts = {key: each.get(key) for key in ("agent", "success")}
        messages = _with_other_digits(each["messages"], number // len(runs))
        yield json.dumps({"id": str(number), "timestamp": when.isoformat(), **facts, "messages": messages})


def _with_other_digits(messages: Any, copy: int) -> Any:
    digits = str.maketrans("123456789", ("123456789" * 2)[copy % 9 :][:9])
    text = json.dumps(messages, ensure_ascii=False)
    return json.loads(_DIGITS.sub(lambda found: found[0].translate(digits) if found[1] else found[0], text))


def _traces(paths: Sequence[Path]) -> Iterator[str]:
    texts = [json.dumps(json.loads(path.read_bytes()), separators=(",", ":")) for path in paths]
    for copy in itertools.count():

        def fresh(found: re.Match[str], copy: int = copy) -> str:
            if found["id"]:
                return hashlib.md5(f"{copy}{found[0]}".encode()).hexdigest()[: len(found[0])]
            return str(int(found[0]) - copy * 3600 * 10**9 if found["time"] else int(found[0]) + copy)

        yield from (_IDS_AND_TIMES.sub(fresh, text) for text in texts)


def _measure(folder: Path, lines: Iterator[str], targets: Sequence[float | None]) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        log, db, redacted, out = (
            Path(work, name) for name in ("log.jsonl", "a.duckdb", "b.duckdb", "out.json")
        )
        with log.open("w", encoding="utf-8") as file:
            runs = 0
            while file.tell() < LOG_BYTES:
                runs += bool(file.write(next(lines) + "\n"))
        floor = measuring.parse_seconds(log)
        taken = (
            run("ingest", log, "--db", db),
            run("ingest", log, "--db", redacted, "--content", "redact"),
            run("diagnose", "--db", db, "--json", out=out),
        )
        floor = (floor + measuring.parse_seconds(log)) / 2
        if (checked := json.loads(out.read_bytes())["runs"]) != runs:
            raise BenchmarkFailed(f"diagnose saw {checked:,} runs, and the log has {runs:,}")
        log_bytes, store_bytes = log.stat().st_size, db.stat().st_size
    cells = {"The log": f"{runs:,} runs, {log_bytes / MB:,.0f} MB", "`json.loads`": f"{floor:.1f} s"}
    for job, (seconds, megabytes), target in zip(_JOBS, taken, targets, strict=True):
        ratio = against(seconds / floor, "x", at_most=target) if target else f"{seconds / floor:.1f}x"
        cells[job] = f"{ratio}; {seconds:.1f} s, {megabytes:,.0f} MB"
    return cells | {"The store": f"{store_bytes / MB:,.0f} MB"}
