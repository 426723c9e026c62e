"""The report says which runs it covers, and is not misled by those at its edges."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from builders import Trace, store_of
from report.weeks import MONDAY, run, week

import tracekit
from tracekit.report.screening import Screen


@pytest.mark.slow
def test_filters_are_named_and_an_empty_choice_does_not_blame_timestamps():
    trace = Trace()
    trace.turn(trace.agent("helper", trace.agent("lead")), "Done.")
    store = store_of(trace)
    assert "helper as a sub-agent" in store.report(agent="helper")._repr_markdown_()
    nobody = store.report(where={"variant": "typo"})._repr_markdown_()
    assert ("Only runs with variant = typo." in nobody, "timestamp" in nobody) == (True, False)
    assert store.report(since="2001-01-01", until="2001-02-01").to_dict()["notes"] == [
        "The runs date from 2026-05-28."
    ]
    with pytest.raises(tracekit.TracekitError, match="in the past"):
        store.report(since="2999-01-01")


@pytest.mark.slow
def test_a_run_from_1970_does_not_choose_the_week():
    store = store_of(run(datetime(1970, 1, 2, tzinfo=UTC), id=1), run(MONDAY.replace(year=2200), id=2))
    assert store.report().period.startswith("2200")


@pytest.mark.slow
def test_a_partial_first_week_does_not_lower_the_usual_count():
    store = store_of(*week(0, "a", 1, days=[6]), *week(1, "a", 7), *week(2, "a", 7))
    assert "(7 on average before)" in store.report()._repr_markdown_()


@pytest.mark.slow
def test_an_agent_with_only_unfinished_runs_is_counted():
    trace = Trace(start_ns=int(MONDAY.timestamp()) * 10**9)
    trace.turn(trace.agent(), "Looking.")
    del trace.spans[0]
    assert "(1 agent)" in store_of(trace).report()._repr_markdown_()


@pytest.mark.slow
def test_a_new_and_dearer_agent_is_traffic_and_one_that_stopped_is_named():
    rows = [
        f"{agent}{number}-{at},{agent},{MONDAY + timedelta(weeks=number, hours=at)},2,{cost}"
        for agent, number, cost in (("a", 0, 0.1), ("old", 0, 0.1), ("a", 1, 0.1), ("fresh", 1, 2))
        for at in range(40)
    ]
    Path("runs.csv").write_text("\n".join(["run_id,agent,started_at,turns,cost", *rows]))
    store = tracekit.open("runs.duckdb")
    store.ingest("runs.csv")
    report = store.report().to_dict()
    assert [(c["signal"], c["mix"]) for c in report["changes"]] == [("cost", {"agent": "fresh"})]
    assert [note.rpartition(": ")[2] for note in report["notes"][-2:]] == ["fresh.", "old."]


def test_a_secret_cut_short_by_the_end_of_a_quote_is_left_out():
    screen = Screen(tracekit.open("none.duckdb")._database.settings, True)
    shown = screen.message('Said "the key is sk-a1B2c3D4e5…" twice.', "phantom-action", True)
    assert shown == 'Said "the key is …" twice.'


@pytest.mark.slow
def test_without_content_no_message_about_a_run_is_shown_however_it_quotes():
    screen = Screen(tracekit.open("none.duckdb")._database.settings, False)
    shown = screen.message("lookup said: my address is Elm Row", "retry-storm", True, "lookup")
    assert shown.endswith("(lookup).") and "Elm" not in shown
    assert screen.message("It mentions Elm Row", "a-check-of-mine", False) == "a-check-of-mine."
