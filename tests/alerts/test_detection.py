"""What is reported without any rule, each beside its near misses."""

import pytest
from alert_traffic import NOW, add, lie, look, refund, runs, said
from builders import Trace, chat, says, store_of, user, uses

import tracekit

NEW, WORSE, SILENT = ("open", "new-error"), ("open", "worse"), ("open", "silent")
WEEK = 7 * 24


def steady(make=lambda n: refund(), **settings):
    return store_of(*runs(-WEEK, -1, 400, make), **settings)


def test_a_first_false_claim_is_reported_once_and_clears():
    store = steady()
    assert said(look(store, -1)) == []
    add(store, runs(-1, 0, 1, lambda n: lie(id="bad")))
    [alert] = look(store).alerts
    run_id = store.show("bad").run["run_id"]
    assert alert.title == "The agent said it did something, and the tool log disagrees (issue_refund)"
    assert alert.details == "In 1 of 1 run since Wed 17 Jun 12:00 UTC, after none in the 400 runs before."
    assert alert.example_url == f"http://127.0.0.1:4320/runs/{run_id}?step=4#step-4"
    add(store, runs(0, 10, 40))
    still = look(store, 10)
    assert said(still) == [] and [each.id for each in still.open] == [alert.id]
    add(store, runs(10, 25, 40))
    [cleared] = look(store, 25).alerts
    assert (cleared.id, cleared.status) == (alert.id, "cleared")
    add(store, runs(25, 26, 1, lambda n: lie()))
    assert said(look(store, 26)) == []  # One more is no news.
    add(store, runs(26, 27, 6, lambda n: lie()))
    [back] = look(store, 27).alerts
    assert "In the same runs: “issue_refund fails with a new error”" in back.details
    assert back.id == alert.id and back.details.startswith("It is back. In 7 of 7 runs")


@pytest.mark.slow
def test_an_error_that_was_always_there_is_not_new():
    store = steady(lambda n: lie() if n % 25 == 24 else refund())
    assert said(look(store, -1)) == []
    add(store, runs(-1, 2, 9, lambda n: lie() if n == 4 else refund()))
    assert said(look(store, 2)) == []


@pytest.mark.slow
def test_an_error_in_a_log_that_came_days_late_is_reported():
    store = steady()
    look(store, -1)
    add(store, runs(-1, 100, 200, lambda n: lie() if n == 3 else refund()))
    assert said(look(store, 100)) == [NEW]


@pytest.mark.slow
def test_runs_without_timestamps_show_new_errors():
    store = store_of(*(refund(id=n) for n in range(5)))
    assert said(look(store)) == []
    add(store, [lie()])
    result = look(store)
    assert said(result) == [NEW] and "since=" not in result.alerts[0].url
    assert result.notes[0].startswith("6 runs have no timestamp.")
    assert said(look(store, 30)) == []
    add(store, [refund(id=n) for n in range(5, 30)])
    assert said(look(store, 30)) == [("cleared", "new-error")]
    assert said(look(store, 31)) == []


@pytest.mark.slow
def test_dismissing_the_finding_clears_its_alert():
    store = store_of(*runs(-5, 0, 1, lambda n: lie()))
    assert said(look(store)) == [NEW]
    store.dismiss(store.diagnose().findings["finding_id"][0])
    assert said(look(store)) == [("cleared", "new-error")]


def lookup(result, **fields):
    return chat(user("Where is it?"), uses("get_order", {}, result), says("I could not find out."), **fields)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "count", "title"),
    [
        (lambda n: lookup(f"Error: certificate {n} rejected"), 4, "get_order fails with a new error"),
        (lambda n: refund(exit_reason="max_turns"), 4, "Runs ran out of turns"),
        (lambda n: lookup("Error: certificate rejected"), 2, None),
        (lambda n: lookup("Error: certificate rejected", conversation_id="one"), 4, None),
        (lambda n: lookup(f"Error: order {n}17 not found"), 4, None),
    ],
    ids=["tool", "ending", "too-few", "one-conversation", "known-signature"],
)
def test_a_new_tool_error_or_ending_needs_a_burst(make, count, title):
    store = steady(lambda n: lookup("Error: order 5 not found") if n % 10 == 0 else refund())
    add(store, runs(-1, 0, count, make))
    assert [each.title for each in look(store).alerts] == [title] * bool(title)


def failing(share):
    return lambda n: refund(success=(n * share + 1e-9) % 1 >= share)


@pytest.mark.slow
def test_a_worsening_is_sent_once_stays_open_while_it_lasts_and_clears():
    store = steady(failing(0.05))
    add(store, runs(-1, 0, 40, failing(0.5)))
    [alert] = look(store).alerts
    assert (alert.title, alert.details) == (
        "Failed runs rose from 5% to 50%",
        "20 of 40 runs since Wed 17 Jun 11:01 UTC, against 5% of the 400 before.",
    )
    assert store.show(alert.example_run).run["success"] is False
    add(store, runs(0, WEEK, 400, failing(0.5)))
    assert said(look(store, WEEK)) == []  # although half of its history now has the new level
    add(store, runs(WEEK, WEEK + 4, 40, failing(0.05)))
    [cleared] = look(store, WEEK + 4).alerts
    assert cleared.details == "Back to 5% in the last 40 runs; it was 5% before."
    assert said(look(store, WEEK + 4.5)) == []


@pytest.mark.slow
def test_a_problem_that_comes_and_goes_does_not_flap():
    store, told = steady(failing(0.05)), []
    for start in range(0, 60, 10):
        add(store, runs(start - 1, start, 40, failing(0.5)))
        told += said(look(store, start))
        add(store, runs(start, start + 9, 60, failing(0.05)))
        told += said(look(store, start + 9))
    assert told == [WORSE, ("cleared", "worse"), WORSE]


@pytest.mark.slow
def test_a_worsening_that_lasts_two_weeks_is_closed():
    store = steady(failing(0.05))
    add(store, runs(-1, 0, 40, failing(0.5)))
    look(store)
    add(store, runs(0, 2 * WEEK + 1, 400, failing(0.5)))
    assert said(look(store, 2 * WEEK + 1)) == [("closed", "worse")]
    assert said(look(store, 2 * WEEK + 1.5)) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "now"),
    [
        pytest.param(runs(-WEEK, -1, 400, failing(0.05)), runs(-1, 0, 40, failing(0.15)), id="chance"),
        pytest.param(runs(-WEEK, -1, 400, failing(0.5)), runs(-1, 0, 40, failing(0.05)), id="better"),
        pytest.param(
            runs(-WEEK, -1, 400, failing(0.05)),
            runs(-1, 0, 80, lambda n: refund() if n % 4 else refund(success=False)),
            id="only-failures-are-labelled-yet",
        ),
        pytest.param(
            runs(-WEEK, -1, 1000, failing(0.02))
            + [run for day in range(1, 7) for run in runs(-24 * day - 1, -24 * day, 40, failing(0.5))],
            runs(-1, 0, 40, failing(0.55)),
            id="a-daily-batch-job",
        ),
        pytest.param(
            runs(
                -WEEK,
                -1,
                400,
                lambda n: refund(success=n % 40 > 0, tags={"kind": "easy" if n % 20 else "hard"}),
            ),
            runs(-1, 0, 40, lambda n: refund(success=n % 2 > 0, tags={"kind": "hard"})),
            id="harder-traffic",
        ),
    ],
)
def test_what_is_no_worsening(before, now):
    assert said(look(store_of(*before, *now))) == []


def test_a_rise_in_cost_names_the_version_that_has_it():
    def priced(tokens, version):
        def make(n):
            usage = {"prompt_tokens": tokens + n % 7 * 50, "completion_tokens": 10}
            return chat(user("Hi"), says("Hello.") | {"model": "gpt-4o", "usage": usage}, version=version)

        return make

    store = store_of(*runs(-WEEK, -1, 200, priced(1000, "1")), *runs(-1, 0, 30, priced(3000, "2")))
    [alert] = look(store).alerts
    assert alert.title == "Cost per run rose from $0.0030 to $0.0080"


def test_a_growing_reason_is_named():
    expected = [{"name": "issue_refund", "arguments": {"order": 7}}]

    def forgets(every):
        def make(n):
            if n % every:
                return refund(success=True, expected=expected)
            return chat(user("Refund 7"), uses("get_order"), says("Bye."), success=False, expected=expected)

        return make

    store = store_of(*runs(-WEEK, -1, 400, forgets(25)), *runs(-1, 0, 40, forgets(2)))
    reason = next(each for each in look(store).alerts if each.kind == "reason")
    assert reason.title == "The agent left out a required write"
    assert "rose from 4% to 50%. 20 of 40 runs since" in reason.details


@pytest.mark.slow
def test_a_rise_is_counted_from_its_beginning_and_a_partial_recovery_does_not_clear_it():
    store = store_of(*runs(-WEEK, -6, 400, failing(0.02)), *runs(-6, 0, 60, failing(1)))
    [alert] = look(store).alerts
    assert alert.details == "60 of 60 runs since Wed 17 Jun 06:06 UTC, against 2% of the 400 before."
    add(store, runs(0, 6, 120, failing(0.3)))
    assert said(look(store, 6)) == []


@pytest.mark.slow
def test_a_small_open_error_does_not_hide_an_outage():
    def traffic(every):
        return lambda n: lookup("Error: order 5 not found") if n % every == 0 else refund()

    store = steady(traffic(50))
    add(store, runs(-1, 0, 3, lambda n: lookup("Error: certificate rejected")))
    assert said(look(store)) == [NEW]
    add(store, runs(0, 1, 40, traffic(1)))
    assert [each.title for each in look(store, 1).alerts] == [
        "Runs with a failed tool call rose from 2% to 100%"
    ]


@pytest.mark.slow
def test_one_incident_is_one_alert():
    store = steady()
    add(
        store,
        runs(-1, 0, 40, lambda n: lookup(f"Error: no depot in {['Oslo', 'Rome', 'Lima', 'Kyiv'][n % 4]}")),
    )
    [alert] = look(store).alerts
    assert (
        "With 3 similar new errors, that makes 40 runs. In the same runs: “Runs with a failed"
        in alert.details
    )
    add(store, runs(0, 4, 60))
    assert said(look(store, 4)) == [("cleared", "new-error")]
    assert said(look(store, 4.5)) == []


@pytest.mark.slow
def test_a_sub_agents_crashes_are_reported():
    traces = [Trace(int(NOW.timestamp() - 600 + 10 * n) * 10**9) for n in range(3)]
    for trace in traces:
        root = trace.agent("lead")
        trace.turn(trace.agent("writer", root, error="KeyError: 'draft'"))
        trace.turn(root)
    assert [(each.agent, each.title) for each in look(store_of(*traces)).alerts] == [
        ("writer", "Runs ended in an error of a new kind")
    ]


@pytest.mark.slow
def test_a_few_runs_without_a_time_are_not_taken_for_the_newest():
    store = steady()
    add(store, [refund(id=n, agent="support") for n in range(50)], runs(-1, 0, 1, lambda n: lie()))
    assert look(store).alerts[0].details.startswith("In 1 of 1 run")


@pytest.mark.slow
def test_one_late_ingest_is_forgotten():
    store = store_of(*runs(-72, 0, 100))
    look(store, 72)
    add(store, runs(0, 72, 100))
    assert said(look(store, 72)) == [("cleared", "silent")]
    add(store, runs(72, 192, 160))
    assert said(look(store, 198)) == [SILENT]


def office_hours(weeks):
    """Until the Friday before NOW."""
    mondays = (-3 - 2 * 24 - WEEK * back for back in range(weeks, 0, -1))
    return [
        run
        for monday in mondays
        for day in range(5)
        for run in runs(monday + 24 * day, monday + 24 * day + 8, 32)
    ]


def test_silence_is_reported_on_a_working_day_but_not_at_the_weekend():
    store, monday = store_of(*office_hours(3)), -3 - 2 * 24
    assert said(look(store, monday)) == []
    [alert] = look(store, monday + 5).alerts
    assert alert.title == "No runs for 69.0 h"
    assert alert.details.endswith("In the same hours of each of the 2 weeks before, it had at least 20 runs.")
    assert said(look(store, monday + 6)) == []
    add(store, runs(monday + 6, monday + 7, 1))
    assert said(look(store, monday + 7)) == [("cleared", "silent")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param(runs(-50, -5, 100), [SILENT], id="two-days-of-history"),
        pytest.param(runs(-5.01, -5, 100), [], id="one-batch"),
        pytest.param(runs(-200, -5, 30), [], id="rare-runs"),
        pytest.param(runs(-500, -450, 100), [], id="retired"),
    ],
)
def test_silence_depends_on_the_agents_habit(history, expected):
    assert said(look(store_of(*history))) == expected


@pytest.mark.slow
def test_a_nightly_ingest_is_taken_for_silence_only_once():
    store, told = store_of(*runs(-72, 0, 200)), []
    for night in (0, 24, 48):
        told += said(look(store, night + 23))
        add(store, runs(night, night + 24, 70))
        told += said(look(store, night + 24))
    assert told == [SILENT, ("cleared", "silent")]


@pytest.mark.slow
def test_a_run_dated_in_the_future_hides_nothing():
    store = store_of(*runs(-50, -5, 100), *runs(9000, 9001, 1))
    assert said(look(store)) == [SILENT]


@pytest.mark.slow
def test_kinds_can_be_switched_off():
    store = store_of(
        *runs(-50, -5, 100), *runs(-5, -4.9, 1, lambda n: lie()), alerts={"kinds": ["new-error"]}
    )
    assert said(look(store)) == [NEW]


@pytest.mark.slow
def test_the_weekly_summary_is_sent_once_a_week():
    store = store_of(
        *runs(-2 * WEEK, 0, 336, lambda n: lie(success=False) if n % 4 == 0 else refund(success=True))
    )
    [summary] = look(store, weekly=True).alerts
    assert summary.title == "Your agents in 2026-W24" and summary.began_at < NOW
    assert (
        "42 of 168 runs failed (25%)" in summary.details
        and "1. support: The agent said it did" in summary.details
    )
    assert "PLANTED" not in summary.details
    assert said(look(store, 0.5, weekly=True)) == []
    add(store, runs(0, WEEK, 168))
    assert "Your agents in 2026-W25" in [each.title for each in look(store, WEEK, weekly=True).alerts]


def test_a_store_without_runs_has_no_alerts():
    store = tracekit.open("empty.duckdb")
    with store._database.writing():
        pass
    assert store.alert(weekly=True).alerts == []
