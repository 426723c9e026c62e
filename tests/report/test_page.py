"""The files that the report writes, also in a real browser."""

import contextlib
import shutil

import pytest
from builders import chat, says, store_of, user, uses
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from report.weeks import MONDAY, run, week

import tracekit

MARKUP = "<img src=x onerror=alert(1)></svg><script>x()</script>"
SECRET = "sk-" + "a1B2c3D4e5" * 4
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    hostile = [
        chat(
            user(f"Walrus {MARKUP} with {SECRET}"),
            *(
                uses("<b>tool</b>", {"q": MARKUP}, f'Error: "walrus" [x](http://a.test) @all {SECRET}')
                for _ in range(4)
            ),
            says("I have refunded the walrus order."),
            agent=MARKUP[:28],
            timestamp=MONDAY.isoformat(),
            id=number,
        )
        for number in range(3)
    ]
    with contextlib.chdir(tmp_path_factory.mktemp("page")):
        path = store_of(*hostile, *week(0, "support", 35, 3)).path
    return tracekit.open(path, trace_url="https://viewer.test/t/{trace_id}")


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium or Chrome on the PATH")
def test_the_page_works_offline_on_a_phone_and_keeps_markup_as_text(store, tmp_path):
    file, complaints, requests = tmp_path / "report.html", [], []
    store.report().write(file)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page = browser.new_page(viewport={"width": 375, "height": 800}, offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: complaints.append(happening))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        links = page.locator('main a[href^="#example-"]:visible').all()
        assert len(links) >= 3
        for link in links:
            link.click()
            page.locator(link.get_attribute("href")).wait_for(timeout=10_000)
        assert page.evaluate(
            "[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))"
        )
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        assert all(text in page.inner_text("main") for text in (MARKUP, "<b>tool</b>"))
        assert page.locator("[role=img][aria-label] svg").count() == page.locator("figure").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        browser.close()
    assert (complaints, requests) == ([], [file.as_uri()])


@pytest.mark.parametrize("name", ["r.html", "r.md", "r.json"])
def test_secrets_are_masked_and_content_can_be_left_out(store, tmp_path, name):
    store.report().write(tmp_path / name)
    text = (tmp_path / name).read_text()
    assert ("walrus" in text, SECRET[:12] in text) == (True, False)
    store.report(content=False).write(tmp_path / name)
    assert "walrus" not in (tmp_path / name).read_text().lower()


def test_markdown_keeps_markup_as_text(store):
    rendered = MarkdownIt().render(store.report()._repr_markdown_())
    assert "&lt;img" in rendered
    assert not any(active in rendered for active in ("<img", "<b>", "<a ", "@all"))


def test_one_run_makes_a_page_that_links_to_the_trace_viewer(store, tmp_path):
    row = store.runs(agent="support").row(0, named=True)
    store.write_run(row["run_id"], tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert f'href="https://viewer.test/t/{row["trace_id"]}"' in page
    assert page.count(' marked">') == 1


def test_charts_are_available_to_notebooks(store):
    charts = store.report().charts("support")
    assert list(charts) == ["turns", "exits"]
    assert all("$schema" in chart.to_dict() for chart in charts.values())


def test_many_agents_with_long_runs_stay_under_three_megabytes(tmp_path):
    noise = "<&>" * 700
    runs = [run(MONDAY, f"agent {n}", True, id=n) for n in range(70)]
    for each in runs:
        each["messages"][1:1] = [m for at in range(20) for m in uses("look", {"q": noise}, f"{at}{noise}")]
    store_of(*runs).report().write(tmp_path / "r.html")
    assert 500_000 < (tmp_path / "r.html").stat().st_size < 3_000_000
