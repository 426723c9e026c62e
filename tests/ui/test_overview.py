import html
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from builders import chat, cli, says, store_of, user, uses, write_lines
from explain.support_runs import lie, support
from playwright.sync_api import expect

import tracekit

HOSTILE = '"><img src=x onerror=alert(1)></script>{{7*7}}'


def month(agent="support"):
    def at(day):
        return {"timestamp": f"2026-06-{day:02}T09:00:00Z"}

    runs = [
        *(lie(id=f"lie{n}", success=False, **at(1)) for n in range(3)),
        *(support(uses("get_order"), id=f"ok{n}", success=n > 1, **at(n + 1)) for n in range(8)),
        support(id="capped", exit_reason="max_turns", **at(9)),
    ]
    return [run | {"agent": agent} for run in runs]


def listed(page):
    """The ids of the runs that a list links to."""
    return set(re.findall(r'href="/runs/(\w{32})', page))


def test_every_count_opens_that_many_runs(explore):
    client = explore(store_of(*month(), chat(user("Hi"), says("Hello"), agent="greeter")))
    client.explorer.analyst.get(seconds=120)
    pages = client.get("/").text + client.get("/overview/analysis").text
    links = re.findall(
        r'<a class="(?:card tile[^"]*|row)" href="(/runs(?:\?[^"]*)?)">.*?<b>([^<]*)</b>', pages, re.DOTALL
    )
    counts = {html.unescape(link): int(text.split()[0]) for link, text in links if text[0].isdigit()}
    assert len(counts) >= 7
    assert {link: len(listed(client.get(link).text)) for link in counts} == counts


def test_from_a_finding_and_from_a_bar_to_the_runs(explore, tab):
    page = tab(explore(store_of(*month(HOSTILE))).base_url)
    page.locator(".card", has_text="What the checks found").get_by_text(
        "The agent said it did something"
    ).click()
    page.wait_for_url("**/runs?check=phantom-action")
    page.locator('main a[href^="/runs/"]').first.click()
    expect(page.locator(".marked").first).to_contain_text("I've refunded it.")
    page.go_back()
    page.go_back()
    bar = page.locator(".plot .mark-rect path").first
    bar.hover()
    expect(page.locator("#vg-tooltip-element")).to_have_text("Mon 01 Jun 2026: 4 of 4 runs (100%), failed")
    bar.click()
    page.wait_for_url("**/runs?since=2026-06-01&until=2026-06-02&outcome=failed")
    assert len(listed(page.content())) == 4


def test_the_overview_fits_a_phone_and_choosing_an_agent_changes_the_address(explore, tab):
    page = tab(explore(store_of(*month(), *month(HOSTILE * 3))).base_url, width=360)
    page.wait_for_selector(".rows")
    page.wait_for_selector(".plot svg")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Agent", exact=True).select_option("support")
    page.wait_for_url("**/?agent=support")


def test_an_empty_store_says_how_to_get_runs_and_opens_when_they_come(explore, tab):
    store = tracekit.open("new.duckdb")
    page = tab(explore(store).base_url)
    expect(page.get_by_text("tracekit ingest logs/ --db new.duckdb")).to_be_visible()
    assert not store.path.exists()
    store.ingest(write_lines(month()))
    page.get_by_role("heading", name="Overview").wait_for()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/?since=soon", 400, "is not a time"),
        ("/overview/analysis?until=soon", 400, "is not a time"),
        ("/?agent=suport", 400, "support"),
        ("/runs?outcome=bad", 400, "is not an outcome"),
        ("/runs/nope", 404, "nope"),
        ("/nothing", 404, "no such page"),
        ("/?since=2099-01-01", 200, "No runs in this period"),
    ],
)
def test_a_bad_address_gets_a_helpful_page(explore, path, status, says):
    answer = explore(store_of(*month())).get(path)
    assert (answer.status_code, says in answer.text) == (status, True)


def test_a_busy_store_gets_a_message_and_another_try(explore):
    store = store_of(*month())
    client = explore(store)
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", code, store.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        answer = client.get("/")
    assert (answer.status_code, answer.headers["refresh"], "busy" in answer.text) == (503, "1", True)
    assert client.get("/").status_code == 200


@pytest.mark.slow
def test_other_commands_go_on_beside_it_and_the_analysis_follows(explore):
    store = store_of(*month())
    client = explore(store)
    assert client.explorer.analyst.get(seconds=120).why.failed == 5
    assert cli("prune", "--db", store.path, "--where", "source_id=lie0").returncode == 0
    assert client.explorer.analyst.get(seconds=120).why.failed == 4


@pytest.mark.slow
def test_files_are_explored_without_leaving_a_store(command, monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("tmp").resolve()))
    log = write_lines(month())
    with command(log) as address:
        assert len(listed(httpx.get(f"{address}/runs", trust_env=False, timeout=60).text)) == 12
    assert list(Path().rglob("*.duckdb*")) == []
