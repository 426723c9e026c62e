"""Finding one's way through a page, in a real browser."""

import contextlib
import itertools
import re
from datetime import timedelta

import pytest
from builders import Trace, chat, says, store_of, user, uses, write_lines
from playwright.sync_api import expect
from report.weeks import MONDAY

from tracekit.report import comparison, html

POLICY = "The policy goes on and on. " * 60 + "THE END"
LONG_NAME = "<b>a variant</b> whose name is far too long for the axis of a chart"


def conversation(number):
    talk = [[user(f"Question {at}"), says(f"Answer {at}")] for at in range(24)]
    claim = [user("Refund order 7"), *uses("issue_refund", {"order": 7}, "Error: declined")]
    claim.append(says("I have refunded the order."))
    when = (MONDAY + timedelta(hours=number)).isoformat()
    return chat(user(POLICY), says("Hello."), *talk[:12], claim, *talk[12:], id=number, timestamp=when)


def team(day):
    trace = Trace(int((MONDAY + timedelta(days=day % 7)).timestamp()) * 10**9)
    lead = trace.agent("planner")
    for turn in range(1, 7):
        trace.turn(lead, usage=(1000 * turn, 10))
        trace.turn(trace.agent(LONG_NAME, lead), "Done.")
    return trace


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reading")
    variants = [
        chat(user("Hi"), says("Hello."), task_id=n, variant=name, success=n < wins)
        for name, wins in (("old", 4), (LONG_NAME, 16))
        for n in range(20)
    ]
    with contextlib.chdir(folder):
        store = store_of(*map(team, range(35)))
        store.ingest(write_lines(map(conversation, range(25))))
        store.report(everything=True).write("report.html")
        store.write_run(store.runs(agent="assistant")["run_id"][0], "run.html")
        compared = comparison.page(store_of(*variants).compare("old", LONG_NAME))
    (folder / "comparison.html").write_text(html.render(compared), encoding="utf-8")
    return folder


def claim_link(page):
    """The second of the page's links to this example, so that going back to the first would be wrong."""
    return page.locator("tr", has_text="the tool log disagrees").get_by_role("link").first


@pytest.mark.parametrize("width", [390, 1280])
def test_the_keyboard_reaches_the_marked_step_and_comes_back_every_time(pages, visit, width):
    page = visit(pages / "report.html", width)
    link = claim_link(page)
    fault = page.locator(link.get_attribute("href"))
    words = fault.locator("..").locator("pre")
    link.focus()
    top = link.bounding_box()["y"]
    for _ in range(2):
        page.keyboard.press("Enter")
        expect(fault).to_be_focused()
        expect(fault).to_contain_text("issue_refund failed")
        expect(words).to_have_text("I have refunded the order.")
        expect(words).to_be_in_viewport(ratio=1)
        assert 0 < fault.bounding_box()["y"] < words.bounding_box()["y"]
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_a_second_click_reopens_a_run_that_was_closed(pages, visit):
    page = visit(pages / "report.html")
    link = claim_link(page)
    link.click()
    page.locator(".fold[open] > summary").click()
    expect(page.locator(link.get_attribute("href"))).to_be_hidden()
    link.click()
    expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()


def test_the_browsers_buttons_move_the_focus_too(pages, visit):
    page = visit(pages / "report.html")
    link = claim_link(page)
    link.click()
    page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    page.go_forward()
    expect(page.locator(link.get_attribute("href"))).to_be_focused()


def test_other_runs_are_listed_and_the_way_back_outlasts_reading_them(pages, visit):
    page = visit(pages / "report.html")
    link = claim_link(page)
    link.click()
    page.locator(".current").get_by_text("24 other runs").click()
    expect(page.locator(".current .more")).to_contain_text("and 5 more.")
    page.locator(".current .more a").first.click()
    assert f"#{page.locator('.marked > .current').get_attribute('id')}" != link.get_attribute("href")
    back = page.get_by_role("button", name="Back")
    expect(back).to_be_hidden()
    page.evaluate("scrollBy(0, 900)")
    back.click()
    expect(link).to_be_focused()
    expect(back).to_be_hidden()


@pytest.mark.parametrize("has_script", [True, False])
def test_an_examples_address_can_be_shared(pages, visit, has_script):
    address = claim_link(visit(pages / "report.html")).get_attribute("href")
    page = visit(pages / "report.html", fragment=address, java_script_enabled=has_script)
    page.locator(address).get_by_role("link", name="Back").click()
    first = page.locator(f'a[href="{address}"]').first
    assert 0 <= first.bounding_box()["y"] < 800


def test_only_long_messages_fold_and_they_print_whole(pages, visit):
    page = visit(pages / "run.html", 1280)
    text, button = page.locator("pre", has_text="THE END"), page.locator(".expand")

    def is_whole():
        return text.evaluate("pre => pre.scrollHeight <= pre.clientHeight")

    assert (button.count(), is_whole()) == (1, False)
    button.press("Enter")
    assert (button.get_attribute("aria-expanded"), is_whole()) == ("true", True)
    button.press("Enter")
    assert not is_whole()
    page.emulate_media(media="print")
    assert (is_whole(), button.is_visible(), page.locator("nav").is_visible()) == (True, False, False)


def test_speakers_look_different(pages, visit):
    page = visit(pages / "run.html")
    look = "step => { const style = getComputedStyle(step); return style.backgroundColor + style.borderLeft }"
    assert (
        len({page.locator(f".step.{role}").first.evaluate(look) for role in ("user", "agent", "tool")}) == 3
    )


@pytest.mark.parametrize("name", ["report.html", "comparison.html", "run.html"])
def test_the_contents_take_no_room_on_a_phone_and_stay_open_on_a_desk(pages, visit, name):
    page = visit(pages / name)
    assert page.locator("h1").bounding_box()["y"] < 30
    assert page.locator("nav").bounding_box()["height"] < 40
    page.locator("nav summary").click()
    assert page.locator("nav a").all_inner_texts()[1:] == page.locator("h2, h3").all_inner_texts()
    page.locator("nav a").last.click()
    expect(page.locator("h2, h3").last).to_be_focused()
    expect(page.locator("nav a").last).to_be_hidden()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(page.locator("nav a").last).to_be_visible()
    nav = page.locator("nav").bounding_box()
    assert nav["x"] + nav["width"] <= page.locator("h1").bounding_box()["x"]


@pytest.mark.parametrize(("name", "kinds"), [("report.html", 5), ("comparison.html", 2)])
def test_charts_have_tooltips_and_legible_labels_on_a_phone(pages, visit, name, kinds):
    page = visit(pages / name, 360, has_touch=True)
    assert len({title.split()[0] for title in page.locator("figcaption").all_inner_texts()}) == kinds
    for chart in page.locator(".chart").all():
        chart.tap()
        expect(page.locator(".tip")).to_be_in_viewport(ratio=1)
        assert page.inner_text(".tip") == chart.locator(".pointed").get_attribute("aria-label")
        assert chart.locator(".role-axis-title").or_(chart.get_by_text(re.compile(r"^\d+ runs"))).count() > 0
        labels = chart.locator("text:not([opacity='0'])").evaluate_all(
            "all => all.map(text => [parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a,"
            " text.getBoundingClientRect().toJSON(), text.textContent])"
        )
        assert [
            text for size, box, text in labels if size < 12 or box["left"] < 0 or box["right"] > 360
        ] == []
        assert [text for *_, text in labels if "e+" in text or "max_turns" in text] == []
        assert [(a[2], b[2]) for a, b in itertools.combinations(labels, 2) if overlap(a[1], b[1])] == []


def overlap(a, b):
    return all(
        min(a[end], b[end]) - max(a[start], b[start]) > 1
        for start, end in (("left", "right"), ("top", "bottom"))
    )


def test_tooltips_follow_the_mouse_and_the_arrow_keys_and_keep_markup_as_text(pages, visit):
    page = visit(pages / "comparison.html", 1280)
    page.locator(".chart").first.hover()
    expect(page.locator(".tip")).to_contain_text("<b>a variant</b>")
    expect(page.locator(".tip")).to_contain_text("+60.0 points")
    page.locator("h1").hover()
    expect(page.locator(".tip")).to_be_hidden()
    page.locator(".chart").last.focus()
    expect(page.locator(".tip")).to_have_text("old: 20% at 1.0 turns per run")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".tip")).to_contain_text("80% at 1.0 turns per run")
    page.keyboard.press("Escape")
    expect(page.locator(".tip")).to_be_hidden()
