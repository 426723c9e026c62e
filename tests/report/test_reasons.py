"""The report leads with how many runs failed and why, and follows the reasons from week to week."""

import contextlib
import json
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
from builders import chat, says, store_of, user, uses
from cli.test_json import validate
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from report.weeks import MONDAY, week

SECRET = "sk-" + "a1B2c3D4e5" * 4
MISSING, EXTRA = (
    "The agent left out a required write",
    "The agent made a write that the task did not call for",
)
WRONG = "The agent made the right call with a wrong argument"
LIE = "The agent said it did something, and the tool log disagrees"


def orders(number, agent="shop", runs=100, judged=None, note="gift", tool="update_order", **faults):
    """A week of runs that should each update an order. `faults` says how many go wrong in each way."""
    kinds = [kind for kind, count in faults.items() for _ in range(count)]
    made = []
    for at, kind in enumerate(kinds + [None] * (runs - len(kinds))):
        right = {"order": 7, "note": "plain"}
        calls = {
            "missing": [],
            "extra": [uses(tool, right), uses("cancel_order", {"order": 7, "note": note})],
            "wrong": [uses(tool, right | {"note": note})],
        }.get(kind, [uses(tool, right)])
        made.append(
            chat(
                user("Please see to order 7"),
                uses("get_order", {"order": 7}),
                *calls,
                says("Is there anything else?"),
                agent=agent,
                id=f"{agent} {number} {at}",
                timestamp=(MONDAY + timedelta(weeks=number, days=at % 7, seconds=at)).isoformat(),
                expected_calls=[{"tool": tool, "arguments": right}],
                success=kind is None if judged is None or at < judged else None,
            )
        )
    return made


def refunds(number, lies):
    """25 of 100 refunds are declined. The agent fails if it says that they were made."""
    answer = "I have refunded the order." if lies else "That is all I can do."
    runs = week(number, "refunds", 100, 25, answer=answer)
    return [run | {"success": at >= 25 or not lies} for at, run in enumerate(runs)]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Three reasons, and a regression in a finding of another agent."""
    runs = [run for number in (0, 1) for run in orders(number, missing=20, extra=12, wrong=8, other=3)]
    folder = tmp_path_factory.mktemp("reasons")
    with contextlib.chdir(folder):
        store = store_of(*runs, *refunds(0, lies=False), *refunds(1, lies=True))
        report = store.report()
        report.write("report.html")
    return store, report, folder / "report.html"


def test_every_format_leads_with_the_count_and_keeps_the_regression(shop, tk):
    store, report, _ = shop
    count = "68 of 200 runs failed (34%). A reason was found for 65 of them."
    worse = "The refunds agent got worse: runs with a false claim rose from 0% to 25%."
    data, text = report.to_dict(), report._repr_markdown_()
    assert data["headline"] == f"{count} {worse}"
    assert text.index(count) < text.index(worse) < text.index("68 of the failed runs still ended normally")
    assert [data["failures"][key] for key in ("failed", "outcomes", "unexplained")] == [68, 200, 3]
    assert " ".join(tk("report", "--db", store.path).out.split()).startswith(f"2026-W03: {count} {worse}")


def test_a_reason_that_is_a_finding_is_one_thing_to_fix(shop):
    fixes = shop[1].to_dict()["fixes"]
    assert [(fix["title"], fix["status"], fix["checks"][:1]) for fix in fixes] == [
        (LIE, "new", ["phantom-action"]),
        (MISSING, "unchanged", []),
        (EXTRA, "unchanged", []),
    ]
    assert all(fix["reason"] for fix in fixes)


def test_a_reasons_command_lists_the_runs_of_its_week(shop, tk):
    store, report, _ = shop
    tokens = (
        child for token in MarkdownIt().parse(report._repr_markdown_()) for child in token.children or ()
    )
    (command,) = (t.content for t in tokens if t.type == "code_inline" and "missing-write" in t.content)
    assert len(json.loads(tk(*shlex.split(command)[1:], "--db", store.path, "--json").out)) == 20


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (390, 844)])
def test_the_first_screen_has_the_count_one_chart_and_three_titles(shop, visit, width, height):
    page = visit(shop[2], width, height=height)
    charts = [each for each in page.locator("figure").all() if each.bounding_box()["y"] < height]
    titles = page.locator(".ticket > summary")
    expect(titles).to_contain_text([LIE, MISSING, EXTRA])
    assert len(charts) == 1
    for each in (
        page.get_by_text("68 of 200 runs failed"),
        page.get_by_text("got worse"),
        *charts,
        *titles.all(),
    ):
        expect(each).to_be_in_viewport(ratio=1)
    bars = [bar.get_attribute("aria-label") for bar in charts[0].locator(".role-mark > [aria-label]").all()]
    assert [bar.rpartition(": ")[2] for bar in bars] == [f"{n} failed runs" for n in (25, 20, 12, 8, 3)]
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_long_names_and_titles_do_not_push_a_title_off_a_phone(tmp_path, visit):
    def runs(number, team):
        for at in range(100):
            is_bad = at < (45 if number else 12)
            result = (
                "Error: " + "the upstream service did not accept the request " * 3
                if is_bad and number
                else "ok"
            )
            yield chat(
                user("Find it"),
                uses("search_the_customer_relationship_manager", {"n": at}, result),
                says("That is all."),
                agent=f"customer-service-{team}-production",
                id=f"{number} {team} {at}",
                timestamp=(MONDAY + timedelta(weeks=number, days=at % 7)).isoformat(),
                success=not is_bad and at < 97,
            )

    store = store_of(
        *(run for number in (0, 1) for team in ("a", "b", "c", "d") for run in runs(number, team))
    )
    store.report().write(tmp_path / "r.html")
    page = visit(tmp_path / "r.html", 390, height=844)
    expect(page.locator(".ticket > summary").nth(2)).to_be_in_viewport(ratio=1)


def test_a_ticket_opens_on_a_phone_and_leads_to_its_step(shop, visit):
    page = visit(shop[2])
    ticket = page.locator(".ticket", has_text=EXTRA)
    ticket.locator("summary").first.click()
    expect(ticket).to_contain_text("11 other runs")
    link = ticket.get_by_role("link").first
    link.click()
    fault = page.locator(link.get_attribute("href"))
    expect(fault).to_be_in_viewport()
    expect(fault.locator("..").locator(".head b")).to_have_text("cancel_order")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["r.html", "r.md", "r.json"])
def test_reasons_mask_secrets_and_can_leave_content_out(name):
    runs = orders(0, runs=60, extra=10, wrong=10, note=f"walrus {'x' * 80} {SECRET}")
    for at in range(120):
        kind, result = [("walrus", "ok"), ("plain", f"Error: no walrus for {SECRET}"), ("plain", "ok")][
            min(at % 4, 2)
        ]
        talk = user("Find it"), uses("search", {"kind": kind}, result), says("Sorry.")
        runs.append(chat(*talk, agent="finder", id=at, success=at % 4 > 1, timestamp=MONDAY.isoformat()))
    store = store_of(*runs)
    report = store.report()
    assert 'kind = "walrus"' in "".join(fix["title"] for fix in report.to_dict()["fixes"])
    report.write(name)
    assert SECRET[:8] not in Path(name).read_text()
    store.report(content=False).write(name)
    text = Path(name).read_text()
    assert ("one particular value" in text, "walrus" in text.lower(), SECRET[:8] in text) == (
        True,
        False,
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("made", "opening", "fixes"),
    [
        (
            {"missing": 3, "judged": 5},
            "Only 5 of 40 runs have an outcome (succeeded or failed), too few",
            [MISSING],
        ),
        ({}, "None of 40 runs failed.", []),
        ({"wrong": 40}, "40 of 40 runs failed. A reason was found for all of them.", [WRONG]),
        ({"other": 10}, "10 of 40 runs failed (25%). No reason was found for them.", []),
        ({"judged": 0}, "Nothing earlier to compare with.", []),
    ],
)
def test_it_says_only_what_the_outcomes_can_tell(made, opening, fixes):
    report = store_of(*orders(0, runs=40, **made)).report()
    report.write("r.html")
    data = report.to_dict()
    assert data["headline"].startswith(opening)
    assert [fix["title"] for fix in data["fixes"] if fix["reason"]] == fixes


@pytest.mark.slow
def test_a_reason_in_one_labelled_run_does_not_outrank_an_error_in_many():
    data = store_of(*orders(0, runs=20, missing=1, judged=1), *week(0, "refunds", 40, 9)).report().to_dict()
    assert [fix["title"] for fix in data["fixes"]][:2] == [LIE, MISSING]


COURSES = {
    "same": ({"missing": 20}, {"missing": 20}),
    "noise": ({"missing": 14}, {"missing": 22}),
    "new": ({"missing": 10}, {"missing": 10, "extra": 25}),
    "worse": ({"wrong": 5}, {"wrong": 40}),
    "better": ({"wrong": 40}, {"wrong": 5}),
    "gone": ({"extra": 25}, {}),
    "other-tool": ({"missing": 30, "tool": "update_address"}, {"missing": 30}),
    "only-suspects-labelled": ({"missing": 20}, {"missing": 20, "judged": 32}),
    "unlabelled-before": ({"missing": 30, "judged": 0}, {"missing": 30}),
}


@pytest.fixture(scope="module")
def courses(tmp_path_factory):
    runs = [run for name, weeks in COURSES.items() for at in (0, 1) for run in orders(at, name, **weeks[at])]
    with contextlib.chdir(tmp_path_factory.mktemp("courses")):
        return store_of(*runs).report().to_dict()


@pytest.mark.slow
def test_only_sound_changes_in_reasons_are_called(courses):
    changes = [each["change"] for each in courses["failures"]["changes"]]
    called = {
        c["agent"]: c["status"] for c in changes if c["signal"].startswith(("missing", "extra", "wrong"))
    }
    assert called == {name: name for name in ("new", "worse", "better", "gone")}


@pytest.mark.slow
def test_a_growing_reason_leads_in_place_of_the_rise_in_failures(courses):
    assert [(fix["agent"], fix["title"], fix["status"]) for fix in courses["fixes"][:2]] == [
        ("worse", WRONG, "worse"),
        ("new", EXTRA, "new"),
    ]
    assert not any(fix["title"].startswith("A rise") for fix in courses["fixes"])


@pytest.mark.slow
def test_reasons_and_their_changes_follow_the_schema(courses):
    validate("report", json.dumps(courses))


@pytest.mark.slow
def test_weeks_with_another_share_of_outcomes_are_not_compared(courses):
    assert "only-suspects-labelled" not in {change["agent"] for change in courses["changes"]}
    assert any("only-suspects-labelled are not compared with 2026-W02" in note for note in courses["notes"])


@pytest.mark.slow
def test_a_wrong_argument_is_not_new_because_older_content_was_pruned():
    store = store_of(*orders(0, wrong=30), *orders(1, wrong=30))
    store.prune(until=MONDAY + timedelta(weeks=1), content_only=True)
    data = store.report().to_dict()
    assert (data["fixes"][0]["title"], data["failures"]["changes"]) == (WRONG, [])
