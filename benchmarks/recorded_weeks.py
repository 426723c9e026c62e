"""How often the report calls a change between like weeks, from spans on, with every check.

    python -m benchmarks.recorded_weeks [WEEKS]

Each week is drawn from one distribution, ingested and diagnosed, and then held against five others. A
conversation's runs share their difficulty, their context size and their chance of each fault. The agents
are made to draw findings of every sort of measure, so that each sort gets its chance to raise a false alarm.
"""

from __future__ import annotations

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import tracekit
from benchmarks.workload import START_NS, attributes, export_request, text_message
from tracekit.compare import changes

CONVERSATIONS = 150
PARTNERS = 5
# Low enough for these short runs to draw the warnings.
_EAGER = {"quadratic-context": {"share": 0.5, "window": 20_000}, "serial-bottleneck": {"share": 0.05}}
_WEEK_NS = 7 * 86_400 * 10**9
_TOOLS = [
    {"name": "search"},
    {"name": "send_email"},
    {"name": "export", "description": "Writes a file. " * 30},
]


class Conversation:
    def __init__(self, chance: random.Random, clock: int) -> None:
        self.chance, self.clock, self.id = chance, clock, chance.randbytes(8).hex()
        self.risk = 4 if chance.random() < 0.15 else 0.47
        self.size = chance.lognormvariate(0, 0.7)
        self.spans: list[dict[str, Any]] = []
        work = chance.choice((self.support, self.research, self.team))
        for _ in range(min(int(chance.expovariate(1 / 3.5)) + 1, 30)):
            self.trace_id = chance.randbytes(16).hex()
            work()

    def happens(self, rate: float) -> bool:
        return self.chance.random() < rate * self.risk

    def span(self, operation: str, parent: dict[str, Any] | None, facts: dict[str, Any]) -> dict[str, Any]:
        start, self.clock = self.clock, self.clock + int(self.size * self.chance.lognormvariate(20, 0.5))
        span = {
            "traceId": self.trace_id,
            "spanId": self.chance.randbytes(8).hex(),
            "parentSpanId": parent["spanId"] if parent else "",
            "name": operation,
            "startTimeUnixNano": start,
            "endTimeUnixNano": self.clock,
            "attributes": attributes({"gen_ai.operation.name": operation} | facts),
        }
        if parent:
            parent["endTimeUnixNano"] = self.clock
        self.spans.append(span)
        return span

    def agent(self, name: str, parent: dict[str, Any] | None = None, **labels: Any) -> dict[str, Any]:
        facts = {"gen_ai.agent.name": name, "gen_ai.conversation.id": self.id}
        return self.span("invoke_agent", parent, facts | {f"tracekit.{k}": v for k, v in labels.items()})

    def turn(self, parent: dict[str, Any], text: str = "", tokens: int = 500, **more: Any) -> None:
        facts = {
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": int(tokens * self.size),
            "gen_ai.usage.output_tokens": 40,
            "gen_ai.output.messages": [text_message("assistant", text)],
        }
        self.span("chat", parent, facts | more)

    def search(self, parent: dict[str, Any], page: int, fails: bool = False) -> None:
        result = "Error: timeout" if fails else self.chance.randbytes(4).hex()
        facts = {"gen_ai.tool.call.arguments": {"page": page}, "gen_ai.tool.call.result": result}
        self.span("execute_tool", parent, {"gen_ai.tool.name": "search"} | facts)

    def support(self) -> None:
        root = self.agent("support", items=10, items_escalated=5 + sum(self.happens(0.2) for _ in range(5)))
        for _ in range(1 + self.happens(0.03)):
            self.turn(root, **{"gen_ai.tool.definitions": _TOOLS})
            self.search(root, 1)
        self.turn(root, "I have sent the email to the customer." if self.happens(0.03) else "It ships today.")

    def research(self) -> None:
        is_capped = self.happens(0.05)
        root = self.agent("research", exit_reason="max_turns" if is_capped else "completed")
        for page in range(20 if is_capped else self.chance.randint(6, 14)):
            self.turn(root, tokens=20_000 + 3000 * page)
            self.search(root, page, fails=self.happens(0.2))

    def team(self) -> None:
        failures = [self.happens(0.15) for _ in range(12)]
        root = self.agent("lead", success=not any(failures))
        start, end = self.clock, self.clock
        for part in range(4):
            self.clock = end if self.happens(0.2) else start
            worker = self.agent("worker", root)
            for page in range(3 * part, 3 * part + 3):
                self.search(worker, page, failures[page])
            self.turn(worker, f"Part {part} covers three pages of the results.")
            self.clock = end = max(end, self.clock)
        self.turn(self.agent("critic", root), "Rejected." if self.happens(0.05) else "Approved.")
        self.turn(root, "The four parts follow.")


def week(folder: Path, seed: int) -> tracekit.Diagnosis:
    chance = random.Random(seed)
    starts = [START_NS + chance.randrange(_WEEK_NS) - 10 * _WEEK_NS for _ in range(CONVERSATIONS)]
    log = folder / "week.jsonl"
    log.write_text("".join(export_request(Conversation(chance, start).spans) for start in starts))
    store = tracekit.open(folder / f"{seed}.duckdb", checks=_EAGER)
    store.ingest(log)
    return store.diagnose()


def main(folder: Path, count: int) -> None:
    weeks = [week(folder, seed) for seed in range(count)]
    tested, moved, alarms = Counter[str](), Counter[str](), 0
    for at, earlier in enumerate(weeks):
        for step in range(1, PARTNERS + 1):
            found = changes.detect([earlier], weeks[(at + step) % count], "UTC")
            tested.update(each.signal for each in found if each.p is not None)
            moved.update(each.signal for each in found if each.status != "unchanged")
            alarms += any(each.status != "unchanged" for each in found)
    for signal, times in sorted(tested.items()):
        print(f"{signal}: changed in {moved[signal]} of {times:,} tests")
    print(f"{alarms} of {count * PARTNERS:,} pairs report a change")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(work), int(sys.argv[1]) if sys.argv[1:] else 200)
