"""Each saved query, on a store small enough to work out by hand."""

import contextlib
from datetime import UTC, date, datetime

import duckdb
import pytest
from builders import Trace, store_of

from tracekit.store import queries

MONDAY_NIGHT = int(datetime(2026, 6, 15, 1, tzinfo=UTC).timestamp()) * 10**9
DAY = 86_400 * 10**9


def refund(start, error=None):
    trace = Trace(start)
    root = trace.agent()
    trace.turn(root, model="small")
    trace.tool(root, "issue_refund", {"order": 7}, None if error else "ok", error=error)
    trace.turn(root, "I have refunded the order.", model="small")
    return trace


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    capped = Trace(MONDAY_NIGHT)
    root = capped.agent(attributes={"tracekit.max_turns": 3})
    for _ in range(3):
        capped.turn(root, model="small")
        capped.tool(root, "search")
    team = Trace(MONDAY_NIGHT)
    root = team.agent("lead")
    team.turn(root, model="unpriced")
    team.turn(team.agent("writer", root), model="unpriced")
    traces = [
        refund(MONDAY_NIGHT - DAY),
        refund(MONDAY_NIGHT),
        refund(MONDAY_NIGHT, "declined"),
        capped,
        team,
    ]
    with contextlib.chdir(tmp_path_factory.mktemp("queries")):
        made = store_of(*traces, prices={"small": {"input": 10_000, "output": 0}})  # A dollar a turn
    made.diagnose()
    return made


EXPECTED = {
    "tool-paths": (
        "path runs share error_rate tool_error_rate median_ms mean_usd",
        [
            ("(no tools)", 1, 1, 0, 0, 4000, None),
            ("issue_refund", 3, 0.75, 0, 1 / 3, 4000, 2),
            ("search → search → search", 1, 0.25, 1, 0, 7000, 3),
        ],
    ),
    "exit-reasons": (
        "agent exit_reason runs share inferred",
        [
            ("lead", "completed", 1, 1, 1),
            ("support", "completed", 3, 0.75, 3),
            ("support", "max_turns", 1, 0.25, 1),
        ],
    ),
    "turn-distribution": (
        "agent turns invocations cumulative_share",
        [("lead", 1, 1, 1), ("support", 2, 3, 0.75), ("support", 3, 1, 1), ("writer", 1, 1, 1)],
    ),
    "cap-hits": ("agent turn_cap turns last_tool tokens cost_usd", [("support", 3, 3, "search", 330, 3)]),
    "tool-reliability": (
        "tool calls failed failure_rate p95_ms",
        [("issue_refund", 3, 1, 1 / 3, 1000), ("search", 3, 0, 0, 1000)],
    ),
    "cost-by-agent": (
        "agent runs input_tokens cost_usd mean_usd unpriced_runs",
        [("support", 4, 900, 9, 2.25, 0), ("lead", 1, 200, None, None, 1)],
    ),
    "cost-by-model": (
        "model turns output_tokens cost_usd unpriced_turns",
        [("small", 9, 90, 9, 0), ("unpriced", 2, 20, None, 2)],
    ),
    "cost-by-week": (
        "week_utc agent runs cost_usd",
        [
            (date(2026, 6, 8), "support", 1, 2),
            (date(2026, 6, 15), "lead", 1, None),
            (date(2026, 6, 15), "support", 3, 7),
        ],
    ),
    "costliest-runs": ("cost_usd times_median", [(3, 1.5), (2, 1), (2, 1), (2, 1), (None, None)]),
    "findings-by-check": (
        "check severity agent findings runs",
        [("phantom-action", "error", "support", 1, 1)],
    ),
    "agent-tree": (
        "parent agent via depth invocations",
        [
            (None, "lead", "start", 0, 1),
            (None, "support", "start", 0, 4),
            ("lead", "writer", "delegation", 1, 1),
        ],
    ),
}


@pytest.mark.parametrize("name", sorted({*queries.saved(), *EXPECTED}))
def test_a_saved_query_is_documented_and_right(store, name):
    columns, rows = EXPECTED[name]
    assert store.sql(saved=name).select(columns.split()).rows() == rows
    assert queries.description(queries.named(name)).endswith(".")


def test_weeks_are_utc_in_a_client_with_another_zone(store):
    with duckdb.connect(store.path, read_only=True) as plain:
        plain.execute("SET TimeZone = 'America/Los_Angeles'")
        weeks = [row[0] for row in plain.sql(queries.named("cost-by-week")).fetchall()]
    assert weeks == [row[0] for row in EXPECTED["cost-by-week"][1]]
