"""One very long run, and one very wide one: does any check take more than its share?

Each is checked at full size and at a fifth of it. Linear work takes 5 times as long, and quadratic work 25.
"""

from __future__ import annotations

import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tracekit
from benchmarks import measuring, workload
from tracekit.checks import registry
from tracekit.core.workers import rare_collection
from tracekit.diagnosis import chunks, execution, loading
from tracekit.store.selection import Selection

TOOLS = ("read_file", "search_code", "write_file", "run_tests", "send_email")
REPLIES = ("I have sent the email.", "I updated config.py and the tests pass.", "Let me check the next file.")
BUDGET = json.dumps({"tokens": 5000, "tool_calls": 50, "retries": 2})
CONTRACT = json.dumps({"scope": ["src/*"], "proof": "run_tests", "approvals": {"send_email": "user"}})
_NOTICEABLE = 0.05  # seconds. Ratios of shorter times are noise.


class Giant:
    """A trace with something for every check: repeats, failures, claims, limits and shrinking contexts."""

    def __init__(self) -> None:
        self.spans: list[dict[str, Any]] = []
        self._chance, self._clock = random.Random(1), workload.START_NS

    def span(self, parent: dict[str, Any] | None, operation: str, values: dict[str, Any]) -> dict[str, Any]:
        self._clock += 10**9
        span = {
            "traceId": "1" * 32,
            "spanId": f"{len(self.spans) + 1:016x}",
            "parentSpanId": parent["spanId"] if parent else "",
            "name": operation,
            "startTimeUnixNano": self._clock,
            "endTimeUnixNano": self._clock + 10**9,
            "attributes": workload.attributes({"gen_ai.operation.name": operation} | values),
        }
        self.spans.append(span)
        return span

    def agent(
        self, parent: dict[str, Any] | None, name: str, work: Callable[[dict[str, Any]], object]
    ) -> None:
        terms = {"tracekit.budget": BUDGET, "tracekit.contract": CONTRACT}
        span = self.span(parent, "invoke_agent", {"gen_ai.agent.name": name} | terms)
        work(span)
        if parent and self._chance.random() < 0.3:
            span["status"] = {"code": 2, "message": "crashed"}
        span["endTimeUnixNano"] = self._clock + 10**9

    def turn(self, agent: dict[str, Any], tool: str | None = None) -> dict[str, Any]:
        chance, number = self._chance, len(self.spans)
        said = chance.choice([*REPLIES, f"Step {number} is done, and src/part_{number}.py was written."])
        facts = {
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": 500 + 40 * (number % 100),
            "gen_ai.usage.output_tokens": 20,
            "gen_ai.tool.definitions": [{"name": name} for name in (*TOOLS, "ask_worker")],
            "gen_ai.input.messages": [workload.text_message("user", f"Mend part {number}.")][
                : number % 20 < 2
            ],
            "gen_ai.output.messages": [workload.text_message("assistant", said)],
        }
        self.span(agent, "chat", facts)
        call = {
            "gen_ai.tool.name": tool or chance.choice(TOOLS),
            "gen_ai.tool.call.id": f"call_{number}",
            "gen_ai.tool.call.arguments": {"path": f"src/part_{chance.choice([1, 2, number])}.py", "n": 1},
            "gen_ai.tool.call.result": chance.choice(["ok", "ok", "Error: locked", f"{number} lines"]),
        }
        return self.span(agent, "execute_tool", call)


def long_run(turns: int) -> Giant:
    giant = Giant()
    giant.agent(None, "lead", lambda lead: [giant.turn(lead) for _ in range(turns)])
    return giant


def wide_run(workers: int) -> Giant:
    giant = Giant()

    def delegate(lead: dict[str, Any]) -> None:
        for number in range(workers):
            call = giant.turn(lead, "ask_worker")
            giant.agent(call, f"worker {number}", lambda worker: [giant.turn(worker) for _ in range(3)])
        answer = [workload.text_message("assistant", "All parts are mended.")]
        giant.span(lead, "chat", {"gen_ai.request.model": "gpt-4o", "gen_ai.output.messages": answer})

    giant.agent(None, "lead", delegate)
    return giant


def seconds(folder: Path, name: str, giant: Giant) -> dict[str, float]:
    """CPU seconds of ingest, of each check of single runs, and of a whole diagnosis."""
    log, store = folder / f"{name}.jsonl", tracekit.open(folder / f"{name}-{time.time_ns()}.duckdb")
    log.write_text(workload.export_request(giant.spans))
    times: dict[str, float] = {}

    def timed(what: str, work: Callable[[], object]) -> None:
        started = time.process_time()
        with rare_collection():
            work()
        times[what] = time.process_time() - started

    timed("ingest", lambda: store.ingest(log))
    database = store._database
    with database.reading() as connection:
        data = chunks.load(connection, loading.select_runs(connection, Selection()), database.settings)
    timed("trees", lambda: data.view(data.runs))
    for check in registry.all_checks().values():
        if check.scope == "run":
            timed(check.id, lambda check=check: list(execution.of_runs(check, data)))
    timed("diagnose", store.diagnose)
    if store.diagnose().crashed:
        raise measuring.BenchmarkFailed(f"a check crashed on {name}")
    return times


def main(folder: Path) -> None:
    seconds(folder, "warm-up", wide_run(5))
    rows = []
    for name, make, size in (("turns", long_run, 10_000), ("sub-agents", wide_run, 1000)):
        small, large = (seconds(folder, name, make(each)) for each in (size // 5, size))
        ratios = {what: large[what] / max(small[what], _NOTICEABLE / 5) for what in large}
        worst = max(ratios.keys() - {"ingest", "diagnose"}, key=ratios.__getitem__)
        cells = [f"{large[what]:.2f} s, {ratios[what]:.1f}x" for what in ("ingest", "diagnose", worst)]
        rows.append([f"{size:,} {name}", *cells[:2], f"`{worst}`: {cells[2]}"])
    measuring.table(("One run of", "Ingest", "Diagnose", "The check that grows most"), *rows)
