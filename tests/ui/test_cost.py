"""The cost view, and the same figures in the terminal and the report."""

import html
import re
from pathlib import Path

import pytest
from builders import chat, says, store_of, user, uses

HOSTILE = "<img src=x onerror=alert(1)>"
SECRET = "sk-proj-" + "a1B2c3D4e5" * 5


def billed(message, tokens):
    return message | {"model": "gpt-4o", "usage": {"prompt_tokens": tokens, "completion_tokens": 0}}


def run(number):
    request, result = uses(HOSTILE, {}, "word " * 3000)
    return chat(
        user(f"Question {number}"),
        billed(request, 100),
        result,
        billed(says("Done"), 3900),
        agent="desk",
        success=number % 4 > 0,
        timestamp=f"2026-0{1 + number % 2}-{10 + number}T10:00:00Z",
        tags={"customer": SECRET if number == 11 else f"c{number % 3}"},
    )


@pytest.fixture
def store():
    return store_of(*map(run, range(12)))


@pytest.mark.slow
@pytest.mark.parametrize("by", ["agent", "customer", "tag", "day", "week", "month"])
def test_each_number_opens_its_runs(store, explore, by):
    client = explore(store)
    text = client.get(f"/cost?by={by}").text
    links = re.findall(r'href="([^"]*)" data-runs="(\d+)"', text)
    assert len(links) > 1
    for href, runs in links:
        assert f'data-total="{runs}"' in client.get(html.unescape(href)).text, href
    assert "c3D4" not in text


def test_grouping_in_a_browser(store, explore, tab):
    page = tab(explore(store).base_url.join("/cost"), width=390)
    assert "12 runs cost $0.12" in page.inner_text(".lead")
    assert f"Shorten the results of {HOSTILE}" in page.inner_text("ol")
    with page.expect_navigation():
        page.select_option("[name=by]", "customer")
    assert "c2" in page.inner_text("table")
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_terminal_and_the_report_say_the_same(store, tk):
    printed = " ".join(tk("cost", "--db", store.path).out.split())
    tk("report", "--all", "-o", "report.html", "--db", store.path)
    report = Path("report.html").read_text(encoding="utf-8")
    for words in ("$0.0133 per success", "$0.0300 (25%) went to 3 failed runs", "12 results of 3,7"):
        assert words in printed
        assert words in report
    assert HOSTILE not in report


def test_secrets_in_names_are_masked(explore):
    request, result = uses(SECRET, {}, "word " * 3000)
    last = billed(says("Done"), 3900) | {"model": SECRET}
    store = store_of(chat(user("Hi"), billed(request, 100), result, last, tags={SECRET: "x"}))
    client = explore(store)
    for by in ("agent", "model", "tag"):
        text = client.get(f"/cost?by={by}").text
        assert "Results of" in text
        assert "c3D4" not in text
