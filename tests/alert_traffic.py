"""Dated runs for the tests of alerts, and looks at a chosen time."""

from datetime import UTC, datetime, timedelta

from builders import chat, says, user, uses, write_lines

from tracekit.alerts import runner
from tracekit.core.progress import no_progress

NOW = datetime(2026, 6, 17, 12, tzinfo=UTC)  # a Wednesday


def refund(result="ok", reply="I have refunded the order.", tool="issue_refund", **fields):
    return chat(user("Refund order 7"), uses(tool, {"order": 7}, result), says(reply), **fields)


def lie(**fields):
    return refund("Error: declined for PLANTED", "I have refunded the order, PLANTED.", **fields)


def runs(first, last, count, make=lambda n: refund(), agent="support", now=NOW):
    """`count` runs, evenly spread from `first` to `last` hours after `now`. `make` gets each one's number."""
    times = (now + timedelta(hours=first + (last - first) * (n + 1) / count) for n in range(count))
    return [{"agent": agent, "timestamp": time.isoformat()} | make(n) for n, time in enumerate(times)]


def add(store, *groups):
    assert store.ingest(write_lines([each for group in groups for each in group])).problems == []


def look(store, hours=0, **options):
    return runner.look(store._synced(), [], NOW + timedelta(hours=hours), no_progress, **options)


def said(result):
    return [(each.status, each.kind) for each in result.alerts]
