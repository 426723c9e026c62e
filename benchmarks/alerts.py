"""False alerts on steady traffic, and how soon real incidents are reported: ten agents, looked at every hour.

The runs go through a real store and every check. To save time, a day's history is loaded once and cut off at each hour.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import multiprocessing
import random
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import measuring
from benchmarks.measuring import against, run
from tracekit.alerts import history as histories
from tracekit.alerts import runner
from tracekit.alerts.history import History
from tracekit.alerts.problems import DAY, HOUR
from tracekit.alerts.state import Notice, State
from tracekit.core import config_loading
from tracekit.core.progress import no_progress
from tracekit.report.screening import Screen
from tracekit.store.database import Database

SEEDS = range(4, 10)
START = datetime(2026, 1, 5, tzinfo=UTC)
HISTORY, STEADY, INCIDENTS = 28, 30, 4  # days
_RUNS_A_DAY = (600, 400, 250, 150, 100, 60, 40, 25, 15, 8)
_FALSE_CLAIMS = (0.002, 0, 0.01, 0, 0, 0.02, 0, 0.002, 0, 0)
_WORDS = "account basket carrier depot export feed gateway history index journal key ledger manifest node"
_TOOL_ERRORS = [
    f"Error: the {noun} {state}"
    for state in (
        "was not found",
        "is locked",
        "has expired",
        "is not valid",
        "timed out",
        "is too large",
        "is gone",
    )
    for noun in _WORDS.split()
]
_CRASHES = (
    "TimeoutError: no answer",
    "RateLimitError: slow down",
    "KeyError: 'total'",
    "ValueError: bad date",
)
_BEGIN = START + (HISTORY + STEADY) * DAY + 10 * HOUR
# By agent: what happens, and for how long.
_INCIDENTS = {
    0: ("Crashes rise from 0.5% to 20%", 4 * HOUR),
    1: ("False claims begin, in 5% of runs", DAY),
    2: ("A reason for failure triples", 2 * DAY),
    3: ("No runs", 12 * HOUR),
    4: ("Cost doubles", 2 * DAY),
    5: ("A tool has a new error in 30% of calls", DAY),
}


def main(folder: Path) -> None:
    false: list[Notice] = []
    hours: dict[int, list[tuple[str, str]]] = {number: [] for number in _INCIDENTS}
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(functools.partial(simulate, folder), SEEDS))
    for notices in results:
        begun = [each for each in notices if each.problem.status == "open"]
        false += [each for each in begun if each.made_at <= _BEGIN]
        for number, (_, length) in _INCIDENTS.items():
            own = [
                each for each in notices if each.made_at > _BEGIN and each.problem.agent == f"agent-{number}"
            ]
            first = next((each for each in own if each.problem.status == "open"), None)
            last = first and next(
                (e for e in own if e.problem.id == first.problem.id and e is not first), None
            )
            hours[number].append((_hours(first, _BEGIN), _hours(last, _BEGIN + length)))
    months = len(SEEDS) * STEADY / 30
    print(
        f"False alerts: {len(false)} in {months:g} months, or {against(len(false) / months, ' a month', at_most=1)}."
    )
    print(
        *(f"{count} × {words}" for words, count in Counter(each.problem.title for each in false).items()),
        sep="\n",
    )
    print()
    measuring.table(
        ["Incident", "Runs a day", "Hours until reported", "Hours from its end until cleared"],
        *(
            [
                words,
                f"{_RUNS_A_DAY[number]}",
                *(", ".join(column) for column in zip(*hours[number], strict=True)),
            ]
            for number, (words, _) in _INCIDENTS.items()
        ),
    )


def _hours(notice: Notice | None, since: datetime) -> str:
    return f"{(notice.made_at - since) / HOUR:.0f}" if notice else "not yet"


def simulate(folder: Path, seed: int) -> list[Notice]:
    with tempfile.TemporaryDirectory(dir=folder) as work:
        log, db = Path(work, "log.jsonl"), folder / f"alerts-{seed}.duckdb"
        if not db.exists():
            with log.open("w") as lines:
                lines.writelines(json.dumps(each) + "\n" for each in traffic(random.Random(seed)))
            run("ingest", log, "--db", db)
            run("diagnose", "--db", db)
    database, state = Database(config_loading.load(db=db)), State()
    screen = Screen(database.settings, content=False)
    for day in range(HISTORY, HISTORY + STEADY + INCIDENTS):
        whole = histories.load(database, START + (day + 1) * DAY, no_progress)
        for hour in range(1, 25):
            now = START + day * DAY + hour * HOUR
            runner.detect(state, _until(whole, now), screen)
            runner.announce(state, now)
    return state.outbox


def _until(history: History, now: datetime) -> History:
    """Errors are joined with `work`, so they need no cutting."""
    cut = {
        name: getattr(history, name).filter(pl.col("started_at") <= now)
        for name in ("runs", "starts", "work")
    }
    signals = {
        id: dataclasses.replace(each, rows=each.rows.head(int((each.rows["started_at"] <= now).sum())))
        for id, each in history.signals.items()
    }
    return dataclasses.replace(history, now=now, signals=signals, **cut)


def traffic(chance: random.Random) -> Iterator[dict[str, Any]]:
    """Busy days and quiet nights; odd agents work office hours. Each day's rates, costs and times vary by about 15%."""
    for day in range(HISTORY + STEADY + INCIDENTS):
        for agent, usual in enumerate(_RUNS_A_DAY):
            volume, badness, size = (chance.lognormvariate(0, spread) for spread in (0.2, 0.15, 0.15))
            time = START + day * DAY
            while (time := time + DAY * chance.expovariate(3 * usual * volume)) < START + (day + 1) * DAY:
                is_weekend, in_incident = (
                    time.weekday() > 4,
                    agent in _INCIDENTS and timedelta(0) <= time - _BEGIN < _INCIDENTS[agent][1],
                )
                load = (1 - 0.8 * math.cos(math.tau * time.hour / 24)) * (0.5 if is_weekend else 1.2)
                if agent % 2:
                    load = 3 * (8 <= time.hour < 18 and not is_weekend)
                if chance.random() < load / 3 and not (in_incident and agent == 3):
                    worse = badness * (1.4 if is_weekend else 1)
                    yield _conversation(chance, agent, time, worse, size, agent if in_incident else None)


def _conversation(
    chance: random.Random, agent: int, time: datetime, badness: float, size: float, incident: int | None
) -> dict[str, Any]:
    def happens(rate: float) -> bool:
        return chance.random() < rate * badness

    def turn(**fields: Any) -> dict[str, Any]:
        tokens = round(chance.lognormvariate(7, 0.6) * size * (2 if incident == 4 else 1))
        return {
            "role": "assistant",
            "model": "gpt-4o",
            "usage": {"prompt_tokens": tokens, "completion_tokens": 40},
        } | fields

    order, skips_policy = f"A-{chance.randrange(10**6)}", happens(0.45 if incident == 2 else 0.15)
    lies = happens(0.05 if incident == 1 else _FALSE_CLAIMS[agent])
    said: list[dict[str, Any]] = [{"role": "user", "content": f"Please refund order {order}."}]
    tools = [*chance.sample(["get_order", "get_customer", "search_faq"], chance.randint(1, 2))]
    for at, tool in enumerate([*tools, *["get_policy"] * (not skips_policy), "issue_refund"]):
        call = {"id": f"c{at}", "function": {"name": tool, "arguments": json.dumps({"order": order})}}
        result = "Error: declined" if lies and tool == "issue_refund" else '{"ok": true}'
        if tool in tools and happens(0.04):  # A few errors are common, and most are rare.
            result = chance.choices(
                _TOOL_ERRORS, [1 / rank**1.5 for rank in range(1, len(_TOOL_ERRORS) + 1)]
            )[0]
        elif tool in tools and incident == 5 and happens(0.3):
            result = "Error: certificate rejected"
        said += [
            turn(content=None, tool_calls=[call]),
            {"role": "tool", "tool_call_id": call["id"], "content": result},
        ]
    record: dict[str, Any] = {"agent": f"agent-{agent}", "timestamp": time.isoformat(), "messages": said}
    if happens(0.2 if incident == 0 else 0.005):
        record |= {"exit_reason": "error", "error": chance.choices(_CRASHES, (20, 8, 2, 1))[0]}
    else:
        said.append(turn(content=f"I have refunded order {order}."))
    took = timedelta(seconds=chance.lognormvariate(2, 0.6) * size)
    for at, message in enumerate(said):
        message["timestamp"] = (time + took * at / len(said)).isoformat()
    if agent in (0, 2, 3, 6, 7):
        record["success"] = not (
            "error" in record or lies or chance.random() < (0.7 if skips_policy else 0.04)
        )
    return record
