from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from builders import chat, says, store_of, user
from report.weeks import MONDAY, week

import tracekit
from tracekit.report import periods


def chosen(times, week=None, since=None, until=None, tz="UTC"):
    return periods.choose(
        pl.Series(times, dtype=pl.Datetime("us", "UTC")), week, since, until, periods.zone(tz)
    )


def test_the_default_is_the_last_complete_week_with_data():
    now = datetime.now(UTC)
    assert chosen([MONDAY, MONDAY + timedelta(days=13), now]).label == "2026-W03"
    assert chosen([now]).partial == "it is not over yet"


def test_weeks_that_the_data_only_touches_are_partial():
    assert chosen([MONDAY, MONDAY + timedelta(days=2)]).partial == "the data ends on Wed 7 Jan"
    assert chosen([MONDAY + timedelta(days=d) for d in (3, 6)]).partial == "the data begins on Thu 8 Jan"
    assert chosen([MONDAY, MONDAY + timedelta(days=6)]).partial is None


def test_the_zone_moves_weeks_and_dates_and_follows_summer_time():
    assert chosen([MONDAY], tz="America/New_York").label == "2026-W01"
    spring = chosen([], "2026-W13", tz="Europe/Berlin")
    assert spring.until.timestamp() - spring.since.timestamp() == 167 * 3600
    assert chosen([], since="2026-01-05", until="2026-01-06", tz="Asia/Tokyo").since == MONDAY - timedelta(
        hours=9
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"week": "2025-W53"}, "not an ISO week"),
        ({"week": "last"}, "not an ISO week"),
        ({"tz": "Mars/Olympus"}, "not a time zone"),
        ({"week": "2026-W02", "since": "7d"}, "cannot be used with"),
        ({"since": "2026-02-01", "until": "2026-01-01"}, "ends before"),
    ],
)
def test_bad_periods_are_refused(given, words):
    with pytest.raises(tracekit.TracekitError, match=words):
        chosen([MONDAY], **given)


@pytest.mark.slow
def test_runs_without_timestamps_are_covered_or_counted():
    timeless = chat(user("Hello"), says("Hi"))
    assert store_of(timeless).report().to_dict()["totals"]["runs"] == 1
    mixed = store_of(timeless, *week(0, "a", 2))
    assert "1 of 3 runs" in mixed.report().to_dict()["notes"][-1]
    assert mixed.report(everything=True).to_dict()["totals"]["runs"] == 3


def test_a_week_without_runs_still_makes_a_page(tmp_path):
    store_of(*week(0, "a", 2)).report(week="2026-W04").write(tmp_path / "r.html")
    assert "No runs in this week." in (tmp_path / "r.html").read_text()
