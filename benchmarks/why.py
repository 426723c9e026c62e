"""`why` against `diagnose` on 30,000 conversations, with every outcome, half of them and none."""

from __future__ import annotations

import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import measuring
from benchmarks.measuring import BenchmarkFailed, against, run

RUNS, TASKS = 30_000, 3_000
_LOOKUPS = (
    "get_customer",
    "list_orders",
    "get_order",
    "track_parcel",
    "search_faq",
    "get_bills",
    "get_policy",
)
_WRITES = ("issue_refund", "update_address", "cancel_order", "send_voucher")
_PLANTED = "called issue_refund without first calling get_policy"


def main(folder: Path) -> None:
    rows = [[name, *measure(folder, share)] for name, share in (("All", 1.0), ("Half", 0.5), ("None", 0.0))]
    measuring.table(["Outcomes", "No run checked yet", "Findings stored"], *rows)


def measure(folder: Path, share: float) -> list[str]:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        log, out = Path(work, "log.jsonl"), Path(work, "out.json")
        stores = {command: Path(work, f"{command}.duckdb") for command in ("diagnose", "why")}
        chance = random.Random(1)
        log.write_text("".join(json.dumps(conversation(n, chance, share)) + "\n" for n in range(RUNS)))
        run("ingest", log, "--db", stores["diagnose"])
        shutil.copy(*stores.values())
        cells = []
        for repeats in (1, 3):
            diagnose, why = (
                min(run(command, "--db", db, out=out) for _ in range(repeats))
                for command, db in stores.items()
            )
            ratio = against(why[0] / diagnose[0], "x", at_most=1)
            cells.append(f"{ratio}; {why[0]:.1f} s against {diagnose[0]:.1f} s, {why[1]:,.0f} MB")
        run("why", "--db", stores["why"], "--json", out=out)
        titles = [reason["title"] for reason in json.loads(out.read_bytes())["agents"][0]["reasons"]]
    if share and not any(_PLANTED in title for title in titles):
        raise BenchmarkFailed(f"the planted pattern is not among {titles}")
    return cells


def conversation(number: int, chance: random.Random, share: float) -> dict[str, Any]:
    """A support chat. It is likely to fail if it refunds without reading the policy, or makes the wrong write."""
    task = number % TASKS
    order, right = f"A-{10_000 + task}", _WRITES[task % len(_WRITES)]
    write = right if chance.random() < 0.95 else chance.choice(_WRITES)
    tools = [*chance.sample(_LOOKUPS, chance.randint(2, 6)), write]
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": f"Please help with order {order}. It came late."}
    ]
    for at, tool in enumerate(tools):
        function = {
            "name": tool,
            "arguments": json.dumps({"order": order, "region": "eu" if task % 3 else "us"}),
        }
        result = {
            "order": order,
            "status": "ok",
            "total": chance.randint(10, 400),
            "items": ["lamp", "cable"],
        }
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [{"id": f"c{at}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{at}", "content": json.dumps(result)},
        ]
    messages.append({"role": "assistant", "content": f"Order {order} is sorted out. Is there anything else?"})
    risk = 1 if write != right else 0.7 if write == "issue_refund" and "get_policy" not in tools else 0.05
    outcome = {"success": chance.random() >= risk} if chance.random() < share else {}
    return {"id": str(number), "agent": "support", "task_id": str(task), "messages": messages} | outcome
