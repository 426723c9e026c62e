"""The files that the report writes, also in a real browser."""

import contextlib

import pytest
from builders import chat, says, store_of, user, uses, write_lines
from markdown_it import MarkdownIt
from playwright.sync_api import expect
from report.weeks import MONDAY, run, week

import tracekit
from tracekit.checks import registry

MARKUP = "<img src=x onerror=alert(1)></svg><script>x()</script>"
SECRET = "sk-" + "a1B2c3D4e5" * 4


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


def test_the_page_works_offline_on_a_phone_and_keeps_markup_as_text(store, tmp_path, visit):
    store.report().write(tmp_path / "report.html")
    page = visit(tmp_path / "report.html", 375)
    links = page.locator('main a[href^="#example-"]:visible').all()
    assert len(links) >= 3
    for link in links:
        link.click()
        expect(page.locator(f".step.marked > {link.get_attribute('href')}")).to_be_in_viewport()
    assert page.evaluate(
        "[...document.querySelectorAll('a[href^=\"#\"]')].every(a => document.querySelector(a.hash))"
    )
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert all(text in page.inner_text("main") for text in (MARKUP, "<b>tool</b>"))
    assert MARKUP[:28] in page.text_content("nav")
    assert page.locator("[role=img][aria-label] svg").count() == page.locator("figure").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert "unsafe" not in page.get_attribute("meta[http-equiv]", "content")


@pytest.mark.parametrize("name", [pytest.param("r.html", marks=pytest.mark.slow), "r.md", "r.json"])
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


@pytest.mark.slow
def test_many_agents_with_long_runs_stay_under_three_megabytes(tmp_path):
    noise = "<&>" * 700
    runs = [run(MONDAY, f"agent {n}", True, id=n) for n in range(70)]
    for each in runs:
        each["messages"][1:1] = [m for at in range(20) for m in uses("look", {"q": noise}, f"{at}{noise}")]
    store_of(*runs).report().write(tmp_path / "r.html")
    assert 500_000 < (tmp_path / "r.html").stat().st_size < 3_000_000


@pytest.mark.slow
def test_the_size_limit_holds_for_many_teams_with_many_faults(tmp_path):
    def noisy(agent, number):
        calls = [uses("pay", {"q": "<&>" * 200, "n": at // 4}, "Error: " + "&" * 600) for at in range(40)]
        return chat(user("Pay"), *calls, says("I have paid."), agent=agent, id=f"{agent} {number}")

    runs = [noisy(f"{n} {'&' * 60}", number) for n in range(45) for number in range(2)]
    store_of(*runs).report().write(tmp_path / "r.html")
    assert 1_000_000 < (tmp_path / "r.html").stat().st_size < 3_000_000


@pytest.mark.slow
def test_the_home_folder_is_not_printed(tmp_path, monkeypatch):
    store = store_of(chat(user("Read /home/ada/notes and /home/adam/notes"), says("No."), id="r1"))
    monkeypatch.setenv("HOME", "/home/ada")
    store.write_run("r1", tmp_path / "run.html")
    assert "Read ~/notes and /home/adam/notes" in (tmp_path / "run.html").read_text()


@pytest.mark.slow
def test_a_crashed_check_is_reported_without_its_folders(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_checks", registry.all_checks())

    @tracekit.check("needs-a-file", scope="agent")
    def needs_a_file(agent):
        yield tracekit.Finding(message=(tmp_path / "rules.txt").read_text())

    store_of(*week(0, "a", 2)).report().write(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert ("rules.txt" in page, tmp_path.name in page) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("names", [("old.jsonl", "new.jsonl"), ("old/log.jsonl", "new/log.jsonl")])
def test_a_comparison_names_files_without_their_folders(tmp_path, names, tk):
    files = [tmp_path / "private" / name for name in names]
    for file, success in zip(files, (False, True), strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        write_lines([run(MONDAY, task_id=n, success=success) for n in range(12)], file)
    printed = tk("compare", *files, "-o", "c.html", "-o", "c.md").out
    assert f"tracekit ingest {files[0]} " in printed
    for page in ((tmp_path / name).read_text() for name in ("c.html", "c.md")):
        assert (f"tracekit ingest {names[0]} " in page, "private" in page) == (True, False)
