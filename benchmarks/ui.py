"""The explorer's pages on 200,000 runs: alone, and beside a receiver that takes 1,000 spans a second."""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import re
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import duckdb

from benchmarks import giants, measuring, serve, workload
from benchmarks.measuring import BenchmarkFailed, against, run

RUNS, GIANT_SPANS, SPANS_PER_SECOND = 200_000, 30_000, 1000
_TOOLS = ("get_customer", "get_order", "search_faq", "track_parcel", "get_policy")
_TRIES, _MOST_SECONDS = 9, 150
_NEEDLE = "Zürich"
_TEXT = "SELECT sum(coalesce(strlen(text), 0) + coalesce(strlen(arguments), 0) + coalesce(strlen(result), 0)) FROM steps"


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        db = Path(shutil.copy(store(folder), work))
        with duckdb.connect(db, read_only=True) as connection:
            gigabytes = connection.sql(_TEXT).fetchall()[0][0] / 10**9
            usual, giant = (
                connection.sql(f"SELECT {pick}(run_id, turns) FROM runs").fetchall()[0][0]
                for pick in ("arg_min", "arg_max")
            )
        pages = {
            "The overview": ("/", 0.5),
            "Its reasons and findings": ("/overview/analysis", 0.5),
            "A filtered list": ("/runs?agent=agent-1&outcome=failed&where=turns%3E2", 0.5),
            "A run": (f"/runs/{usual}", 0.5),
            f"A search of {gigabytes:.2f} GB": ("/runs?q=Z%C3%9CRICH", round(gigabytes, 2)),
            f"A run of {GIANT_SPANS:,} spans": (f"/runs/{giant}", 2),
        }
        with _server("ui", "--no-browser", "--db", db) as port:
            first, _ = _get(port, "/overview/analysis")
            if _NEEDLE not in _get(port, "/runs?q=Z%C3%9CRICH")[1]:
                raise BenchmarkFailed("the search did not find what was planted")
            alone = {name: _times(port, path) for name, (path, _) in pages.items()}
            with _receiving(db):
                beside = {name: _times(port, path) for name, (path, _) in pages.items()}
    measuring.table(
        ["Median (slowest)", "Alone", "Beside the receiver"],
        *(
            [name, _cell(alone[name], most), _cell(beside[name], 2 * most)]
            for name, (_, most) in pages.items()
        ),
    )
    print(f"The reasons were first ready {first:.0f} s after the start.\n")


def _cell(times: list[float], most: float) -> str:
    return f"{against(statistics.median(times), ' s', at_most=most)} ({max(times):.2f} s)"


def store(folder: Path) -> Path:
    """It is made once for a folder, with its findings stored."""
    db, building = folder / f"explorer-{RUNS}.duckdb", folder / "explorer-building.duckdb"
    if not db.exists():
        log, giant, chance = folder / "explorer.jsonl", folder / "explorer-giant.jsonl", random.Random(1)
        words = ["".join(chance.choices("etaoinshrdlucm", k=chance.randint(3, 9))) for _ in range(5000)]
        with log.open("w") as lines:
            lines.writelines(
                json.dumps(_conversation(number, chance, words)) + "\n" for number in range(RUNS)
            )
        giant.write_text(workload.export_request(giants.long_run(GIANT_SPANS // 2).spans))
        run("ingest", log, giant, "--db", building)
        run("diagnose", "--db", building)
        building.rename(db)
        log.unlink()
    return db


def _conversation(number: int, chance: random.Random, words: list[str]) -> dict[str, Any]:
    usage = {
        "model": "gpt-4o",
        "usage": {"prompt_tokens": chance.randint(500, 3000), "completion_tokens": 40},
    }
    place = _NEEDLE if number % 5000 == 0 else chance.choice(words)
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": f"Where is order A-{number}? I live in {place}."}
    ]
    for at, tool in enumerate(chance.sample(_TOOLS, chance.randint(1, 3))):
        call = {"id": f"c{at}", "function": {"name": tool, "arguments": json.dumps({"order": f"A-{number}"})}}
        result = "Error: timed out" if chance.random() < 0.03 else " ".join(chance.choices(words, k=350))
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]} | usage,
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
    messages.append({"role": "assistant", "content": "It is on its way."} | usage)
    started = datetime(2026, 5, 4, tzinfo=UTC) + timedelta(seconds=12 * number)
    outcome = {"success": chance.random() > 0.1} if number % 10 == 0 else {}
    return {
        "id": str(number),
        "agent": f"agent-{number % 7}",
        "timestamp": started.isoformat(),
        "messages": messages,
    } | outcome


@contextlib.contextmanager
def _server(*arguments: object) -> Iterator[int]:
    with measuring.started(
        [*measuring.TRACEKIT, *arguments, "--port", 0], stdout=subprocess.PIPE, text=True
    ) as server:
        if not (address := re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())):
            raise BenchmarkFailed(f"tracekit {arguments[0]} did not start")
        yield int(address[1])


def _get(port: int, path: str) -> tuple[float, str]:
    """As the browser does, it asks again while the store is busy or being checked."""
    begun = time.perf_counter()
    while True:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status == 200:
            return time.perf_counter() - begun, text
        if response.status not in (202, 503):
            raise BenchmarkFailed(f"{path} got {response.status}")
        time.sleep(0.6)


def _times(port: int, path: str) -> list[float]:
    times = []
    for number in range(_TRIES):
        # A trailing parameter that changes keeps any cache of whole requests out of the figure.
        times.append(_get(port, f"{path}{'&' if '?' in path else '?'}try={number}")[0])
        time.sleep(0.3)
    return times


@contextlib.contextmanager
def _receiving(db: Path) -> Iterator[None]:
    load, done = serve.make_load(SPANS_PER_SECOND * _MOST_SECONDS), threading.Event()

    def send(port: int) -> None:
        begun = time.monotonic()
        for number, body in enumerate(load.requests):
            if done.wait(begun + number * serve.SPANS_PER_REQUEST / SPANS_PER_SECOND - time.monotonic()):
                return
            serve.send(port, {}, serve.Load([body], 0, 0))

    with _server("serve", "--db", db) as port:
        sender = threading.Thread(target=send, args=(port,))
        sender.start()
        time.sleep(3)
        try:
            yield
            if not sender.is_alive():
                raise BenchmarkFailed("the sender stopped before the pages were timed")
        finally:
            done.set()
            sender.join()
