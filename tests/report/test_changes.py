"""What the report calls a change, and where it puts it."""

import contextlib
import random

import polars as pl
import pytest
from builders import store_of
from report.weeks import week
from scipy import stats

from tracekit.compare import shifts

CASES = {
    "worse": [*week(0, "worse", 140, 7), *week(1, "worse", 140, 42)],
    "better": [*week(0, "better", 140, 42), *week(1, "better", 140, 7)],
    "new": [*week(0, "new", 140), *week(1, "new", 140, 28)],
    "gone": [*week(0, "gone", 140, 28), *week(1, "gone", 140)],
    "noise": [*week(0, "noise", 140, 7), *week(1, "noise", 140, 12)],
    "mix": [
        *week(0, "mix", 140, tags={"plan": "free"}),
        *week(0, "mix", 14, 7, tags={"plan": "pro"}),
        *week(1, "mix", 14, tags={"plan": "free"}),
        *week(1, "mix", 140, 70, tags={"plan": "pro"}),
    ],
    "slice": [
        *(run for number in (0, 1) for run in week(number, "slice", 70, tags={"shop": "north"})),
        *week(0, "slice", 70, tags={"shop": "south"}),
        *week(1, "slice", 30, days=range(3), tags={"shop": "south"}),
        *week(1, "slice", 40, 40, days=range(3, 7), tags={"shop": "south"}),
    ],
    "one-talk": [
        *week(0, "one-talk", 140),
        *week(1, "one-talk", 110),
        *week(1, "one-talk", 30, 30, conversation_id="a long bad one"),
    ],
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("changes")):
        return store_of(*(run for runs in CASES.values() for run in runs)).report().to_dict()


def phantoms(report):
    return {c["agent"]: c for c in report["changes"] if c["signal"] == "phantom-action"}


@pytest.mark.slow
def test_only_sound_changes_are_called(report):
    statuses = {agent: change["status"] for agent, change in phantoms(report).items()}
    assert statuses == {name: name for name in ("worse", "better", "new", "gone")} | {
        "mix": "worse",
        "slice": "new",
    }


@pytest.mark.slow
def test_a_shift_in_traffic_is_told_from_a_regression(report):
    found = phantoms(report)
    assert (found["mix"]["mix"], found["slice"]["mix"]) == ({"tag plan": "pro"}, {})
    assert (found["slice"]["concentrated_in"], found["slice"]["began"]) == (
        {"tag shop": "south"},
        "2026-01-15",
    )


@pytest.mark.slow
def test_regressions_lead_and_findings_say_when_they_were_first_seen(report):
    assert [action["agent"] for action in report["actions"][:3]] == ["worse", "slice", "new"]
    assert report["headline"] == "The worse agent got worse: runs with a false claim rose from 5% to 30%."
    found = {
        f["agent"]: (f["status"], f["first_seen"])
        for f in report["findings"]
        if f["checks"] == ["phantom-action"]
    }
    assert [found[agent] for agent in ("new", "noise", "mix")] == [
        ("new", "2026-W03"),
        ("unchanged", "2026-W02"),
        ("traffic mix", "2026-W02"),
    ]


def test_a_quiet_week_says_so():
    report = store_of(*week(0, "a", 35), *week(1, "a", 35)).report().to_dict()
    assert (report["headline"][:21], report["changes"], report["actions"]) == (
        "No significant change",
        [],
        [],
    )


def test_fishers_test_agrees_with_scipy():
    chance = random.Random(1)
    for _ in range(100):
        n, m = chance.randint(5, 3000), chance.randint(5, 300)
        a, b = chance.randint(0, n // 4), chance.randint(0, m // 4)
        tails = (stats.fisher_exact([[a, n - a], [b, m - b]], side).pvalue for side in ("less", "greater"))
        assert shifts.fisher(a, n, b, m) == pytest.approx(min(2 * min(tails), 1), rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("factor", "is_called"), [(1.1, False), (1.5, True)])
def test_a_mean_must_move_by_enough_to_matter(factor, is_called):
    values = [1 + at % 10 for at in range(5000)]
    rows = pl.DataFrame({"value": [*map(float, values), *(factor * value for value in values)]})
    shift = shifts.measure(
        rows.with_row_index("cluster").with_columns(is_now=pl.col("cluster") >= 5000), False
    )
    assert (shift.p < 0.001, shifts.sound([shift])) == (True, [is_called])
