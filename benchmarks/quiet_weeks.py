"""How often the report calls a change between two weeks that come from one distribution.

    python benchmarks/quiet_weeks.py [PAIRS]

Three agents have about 600 runs a week between them, in conversations of 1 to 30 runs. A conversation's
runs share their difficulty, and so their cost and their chance of each fault. The tables that a diagnosis
would hold are drawn directly, and go through the report's own change detection.
"""

import math
import random
import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import polars as pl

from tracekit.compare import changes

TEXTS = dict.fromkeys(("task_id", "environment", "model", "version"), pl.lit(None, pl.String))


def draw_runs(chance, number, conversations, cap_rate):
    for talk in range(conversations):
        agent, hard = chance.choice("abc"), chance.random() < 0.15
        risk, price = (4 if hard else 0.47), math.exp(chance.gauss(hard, 0.7))
        start = datetime(2026, 1, 5, tzinfo=UTC) + timedelta(days=7 * (number + chance.random()))
        for run in range(min(int(chance.expovariate(1 / 3.5)) + 1, 30)):
            ending = chance.choices(("max_turns", "error", "completed"), (cap_rate * risk, 0.03 * risk, 1))[0]
            yield {
                "run_id": f"{number}-{talk}-{run}",
                "conversation_id": f"{number}-{talk}",
                "agent": agent,
                "started_at": start,
                "exit_reason": ending,
                "success": ending == "completed" and chance.random() > 0.1 * risk,
                "cost_usd": price * chance.lognormvariate(0, 0.5),
                "duration_ms": price * chance.lognormvariate(8, 0.8),
                "lied": chance.random() < 0.03 * risk,
                "repeated": chance.random() < 0.1 * risk,
                "tool_failed": chance.random() < 0.1 * risk,
            }


def week(chance, number, conversations=150, cap_rate=0.05):
    runs = pl.DataFrame(draw_runs(chance, number, conversations, cap_rate)).with_columns(
        **TEXTS, tags=pl.lit("{}"), cost_partial=False, tokens_partial=False, input_tokens=1, output_tokens=1
    )
    steps = runs.filter("tool_failed").select(
        "run_id", "agent", kind=pl.lit("tool"), status=pl.lit("failed"), name="agent"
    )
    piece = SimpleNamespace(
        invocations=runs.with_columns(last_tool="agent", turns=1, tool_path=pl.concat_list("agent")),
        steps=steps,
    )
    findings = pl.concat(
        runs.filter(sign).select(
            "run_id", "agent", check=pl.lit(check), severity=pl.lit(severity), evidence=pl.lit("{}")
        )
        for sign, check, severity in (
            ("lied", "phantom-action", "error"),
            ("repeated", "step-repetition", "info"),
        )
    )
    return SimpleNamespace(
        diagnosis=SimpleNamespace(findings=findings),
        runs=runs,
        outlines=[piece],
        missed_by=lambda check: runs["run_id"].clear(),
    )


def reports_a_change(seed):
    chance = random.Random(seed)
    return any(
        each.status != "unchanged" for each in changes.detect([week(chance, 0)], week(chance, 1), "UTC")
    )


if __name__ == "__main__":
    pairs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print(f"{sum(map(reports_a_change, range(pairs)))} of {pairs} pairs report a change")
