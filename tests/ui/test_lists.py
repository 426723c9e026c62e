"""The runs, tools and variants views."""

import csv
import html
import io
import re
import time

import pytest
from builders import Trace, chat, otlp, says, store_of, user, uses, write_lines

from tracekit.store import search
from tracekit.ui import recent

HOSTILE = """<img src=x onerror=alert(1)>"'></script><script>alert(2)</script>"""
SECRET = "sk-proj-" + "a1B2c3D4e5" * 5


def desk_run(number):
    """Every third run fails to find its order, every fourth finds no stock, and every tenth loops."""
    lookup = f"Error: order {number} not found" if number % 3 == 0 else {"id": number}
    return chat(
        user(f"Where is order {number}?"),
        *(uses("find_order", {"id": number}, lookup) for _ in range(6 if number % 10 == 0 else 1)),
        uses("search_stock", {}, [] if number % 4 == 0 else [1]) if number % 2 == 0 else [],
        uses("find_order", {"id": 0}, "Error: the database is down") if number == 7 else [],
        says("It is in Zürich." if number == 5 else "It is on its way."),
        id=f"ticket-{number}",
        conversation_id=f"talk-{number // 2}",
        agent="desk" if number < 56 else "billing",
        variant="old" if number % 2 else "new",
        task_id=f"task-{number // 2}",
        success=number % 3 != 0,
        tags={"trial": number, "shop": "ab"[number % 4 // 2]},
    )


@pytest.fixture
def desk():
    return store_of(*map(desk_run, range(60)))


def total(response):
    assert response.status_code == 200, response.text
    return int(re.search(r'data-total="(\d+)"', response.text)[1])


def listed(response):
    return re.findall(r'type="checkbox" value="(\w+)"', response.text)


def checked(client):
    assert client.explorer.analyst.get(seconds=120)
    return client


def run_id(store, source_id):
    return store.runs().filter(source_id=source_id)["run_id"].item()


@pytest.mark.slow
def test_each_filter_counts_the_list_that_it_opens(desk, explore):
    client = checked(explore(desk, read_only=True))
    seen = set()
    for start in ("/runs", "/runs?q=not+found&where=turns>2&tool=search_stock"):
        choices = re.findall(
            r'class="choice" href="(.*?)".*?<span>(.*?)</span> <b>(\d+)', client.get(start).text
        )
        for href, name, count in choices:
            assert total(client.get(html.unescape(href))) == int(count), href
            seen.add(name)
    assert {"failed", "succeeded", "billing", "old", "search_stock", "tool-loop"} <= seen
    assert "What to do:" in client.get("/runs?check=tool-loop").text
    assert "Did you mean tool-loop?" in client.get("/runs?check=tool-lop").text
    reason = client.explorer.analyst.get().why.agents[0].reasons[0]
    response = client.get("/runs", params={"reason": reason.id, "outcome": "failed"})
    assert total(response) == reason.failed
    assert f"<h2>{reason.title}</h2>" in html.unescape(response.text)


def test_findings_are_not_counted_before_the_runs_are_checked(desk, explore):
    text = explore(desk, read_only=True).get("/runs").text
    assert "Checking the runs" in text
    assert "<h2>Finding</h2>" not in text


def test_search_finds_text_and_ids(desk, explore):
    client, wanted = explore(desk), run_id(desk, "ticket-5")
    response = client.get("/runs", params={"q": "ZÜRICH"})
    assert listed(response) == [wanted]
    assert "<mark>Zürich</mark>" in response.text
    assert re.search(rf'href="/runs/{wanted}\?q=Z%C3%9CRICH&amp;step=(\d+)#step-\1"', response.text)
    for text in (wanted, wanted[:12].upper(), " ticket-5 "):
        assert listed(client.get("/runs", params={"q": text})) == [wanted]
    assert total(client.get("/runs?q=talk-2")) == 2
    for text in ("ticket-", "Z.rich", "' OR 1=1 --", "a\0b", "$1 ?"):
        assert total(client.get("/runs", params={"q": text})) == 0
    assert total(client.get("/runs?q=ticket-5&outcome=failed")) == 0


def test_pages_cover_the_sorted_runs_once(desk, explore):
    client = explore(desk)
    first, second, beyond = (listed(client.get(f"/runs?sort=trial&order=asc&page={n}")) for n in (1, 2, 9))
    ids = dict(desk.runs().select("source_id", "run_id").rows())
    assert first + second == [ids[f"ticket-{number}"] for number in range(60)]
    assert beyond == second
    assert listed(client.get("/parts/runs?sort=trial&order=asc&page=2")) == second
    assert listed(client.get("/runs?sort=trial"))[0] == ids["ticket-59"]


def test_bad_filters_are_explained(desk, explore):
    client = explore(desk)
    response = client.get("/runs?q=order&where=turns>1&where=turn>10")
    assert response.status_code == 400
    assert 'value="turn&gt;10" aria-invalid="true"' in response.text
    assert "Did you mean turns?" in response.text
    assert 'type="hidden" name="where" value="turns&gt;1"' in response.text
    assert 'type="hidden" name="where" value="turn&gt;10"' not in response.text.partition("query")[2]
    for query in (
        "sort=nothing",
        "order=up",
        "page=0",
        "calls=odd",
        "slower=soon",
        "slower=nan",
        "where=turns",
    ):
        assert client.get(f"/runs?{query}").status_code == 400, query
    assert client.get("/variants?by=nothing").status_code == 400
    assert total(client.get("/runs?error=unknown")) == 0


@pytest.mark.slow
def test_an_unchanged_store_is_not_searched_again(desk, explore, monkeypatch):
    client, scans, scan = checked(explore(desk, read_only=True)), [], search.matching_runs
    monkeypatch.setattr(recent, "_REST", 0)
    monkeypatch.setattr(search, "matching_runs", lambda *given: scans.append(1) or scan(*given))
    assert [total(client.get(f"{path}?q=Zürich")) for path in ("/runs", "/parts/runs", "/parts/runs")] == [
        1
    ] * 3
    assert len(scans) == 1
    desk.ingest(write_lines([chat(user("To Zürich"), says("Yes."))]))
    assert total(client.get("/parts/runs?q=Zürich")) == 2


def test_secrets_and_formulas_stay_out_of_lists_and_exports(explore):
    said = f"{SECRET} {'word ' * 15}needle {'word ' * 35}{SECRET}"
    risky = chat(user(said), uses("pay", {}, f"Error: bad key {SECRET}"), says("No."), tags={"key": SECRET})
    client = explore(store_of(risky | {"variant": "=1+1", "agent": SECRET}, chat(user("Hi"), says("Hello"))))
    for address in ("/runs?q=needle", "/runs?q=a1B2", "/runs?calls=failed", "/runs", "/tools", "/runs.csv"):
        response = client.get(address)
        assert response.status_code == 200
        assert "c3D4" not in re.sub(r"<select.*?</select>", "", response.text, flags=re.DOTALL), address
    (row,) = csv.DictReader(io.StringIO(client.get("/runs.csv?q=needle").text))
    assert (row["variant"], row["tool_sequence"]) == ("'=1+1", '["pay"]')
    assert client.get("/runs.csv?q=absent").text.count("\n") == 1


@pytest.mark.slow
def test_each_number_about_tools_opens_its_runs(desk, explore):
    client = explore(desk)
    text = client.get("/tools?agent=desk").text
    links = {
        html.unescape(href): int(runs) for href, runs in re.findall(r'href="([^"]*)" data-runs="(\d+)"', text)
    }
    for href, runs in links.items():
        assert total(client.get(href)) == runs, href
    start = "/runs?agent=desk&"
    assert links[f"{start}tool=find_order&calls=failed"] == 20
    assert links[f"{start}tool=search_stock&calls=empty"] == 14
    assert links[f"{start}path=find_order&path=search_stock"] == links[f"{start}path=find_order&ends=1"] == 28
    assert [runs for href, runs in links.items() if "error=" in href] == [19, 1]
    assert "order … not found" in text


def test_a_time_opens_the_runs_with_calls_that_slow(explore):
    traces = [Trace() for _ in range(3)]
    for seconds, trace in enumerate(traces, 1):
        root = trace.agent()
        trace.tool(root, "fetch", endTimeUnixNano=str(trace.clock + seconds * 10**9 + 1234))
    client = explore(store_of(*traces))
    links = re.findall(r'href="([^"]*slower=[^"]*)"', client.get("/tools").text)
    assert [total(client.get(html.unescape(href))) for href in links] == [2, 1]


@pytest.mark.slow
def test_variants_are_compared_down_to_the_tasks(desk, explore):
    client = explore(desk, read_only=True)
    text = client.get("/variants").text
    assert re.findall(r'<option value="(\w+)"', text.partition('name="by"')[2])[:2] == ["variant", "shop"]
    for href, runs in re.findall(r'href="([^"]*)" data-runs="(\d+)"', text):
        assert total(client.get(html.unescape(href))) == int(runs)
    text = html.unescape(client.get(html.unescape(re.search(r'data-load="(.*?)"', text)[1])).text)
    (pair,) = desk.compare("new", "old").comparisons
    assert pair.decision.reason[1:] in text
    links = re.findall(r'href="/compare\?a=(\w+)&b=(\w+)"', text)
    assert links == [(flip.baseline_run, flip.variant_run) for flip in pair.flipped]
    assert len(links) == 20
    assert "Where is order 0?" in text
    assert "No run has variant = gone" in client.get("/variants?a=gone&b=old").text
    assert "Choose two different values" in client.get("/variants?a=old&b=old").text


def test_views_say_what_they_lack(explore):
    client = explore(store_of(chat(user("Hi"), says("Hello"))))
    assert "--set variant=new" in client.get("/variants").text
    assert "No tool calls" in client.get("/tools").text
    assert "No tool calls" in client.get("/tools?since=2999-01-01").text


def test_searching_and_picking_by_keyboard(desk, explore, tab):
    page = tab(explore(desk).base_url.join("/runs"))
    page.keyboard.press("/")
    page.keyboard.type("zürich\n")
    page.wait_for_selector("[data-total='1']")
    assert page.inner_text(".hit mark") == "Zürich"
    page.keyboard.type("jx")
    page.go_back()
    page.wait_for_selector("[data-total='60']")
    assert page.input_value("[name=q]") == ""
    page.fill("[name=where][type=text]", "trial=7")
    page.keyboard.press("Enter")
    page.wait_for_selector("[data-total='1']")
    page.keyboard.type("jx")
    a, b = (run_id(desk, name) for name in ("ticket-5", "ticket-7"))
    assert page.get_attribute(".picked a", "href") == f"/compare?a={a}&b={b}"
    page.click(".chip.set")
    page.wait_for_selector("[data-total='60']")


def test_an_unfinished_run_appears_without_reloading(explore, tab):
    store = store_of(chat(user("Hi"), says("Hello")))
    page = tab(explore(store).base_url.join("/runs"))
    page.check(".pick input")
    page.evaluate("document.activeElement.blur()")
    trace = Trace(time.time_ns())
    trace.turn(trace.agent(), "Looking.")
    store.ingest(write_lines([otlp(trace.spans[1:])]))
    page.wait_for_selector("tbody tr:first-child .badge.running")
    assert page.locator(".pick input:checked").count() == 1
    store.ingest(write_lines([otlp(trace.spans[:1])]))
    page.wait_for_selector(".badge.running", state="detached")
    assert page.inner_text("[data-total]") == "2 runs"


def test_hostile_text_stays_text_on_a_phone(explore, tab):
    runs = [
        chat(
            user(HOSTILE),
            uses(HOSTILE, {}, f"Error: {HOSTILE}"),
            says("x" * 500),
            agent=HOSTILE,
            variant=f"{HOSTILE}{number % 2}",
            task_id=f"{HOSTILE}{number // 2}",
            success=number % 2 == 0,
        )
        for number in range(8)
    ]
    base = explore(store_of(*runs)).base_url
    page = tab(base.join("/runs?q=onerror"), width=390)
    for path, selector in (
        (None, ".request"),
        ("/tools", ".errors b"),
        ("/variants", ".comparison .errors a"),
    ):
        if path:
            page.goto(str(base.join(path)))
        assert "<img src=x onerror" in page.inner_text(selector)
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.wait_for_selector(".plot svg")
