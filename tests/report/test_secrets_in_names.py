"""A secret in the name of an agent, a tool or a model is masked wherever a page shows that name."""

import json
import re

import pytest
from builders import chat, says, user, uses, write_lines

import tracekit
from tracekit.report.document import Document, Link, Table, Text
from tracekit.report.names import NameMask

AGENTS = ("billing-desk for annabelle.quux@example.com", "desk CASE-271828")
TOOL, UNUSED, MODEL = "fetch sk-" + "Zq7" * 12, "mail bob.quux@example.com", "gw://u:Wint3rGarden@host/m"
SECRETS = re.compile("annab|quux|Zq7|Wint3r|271828")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    runs = [
        chat(
            user("Refund order 7"),
            *[uses(TOOL, {"order": 7}, "Error: no" if number % 2 else "ok")] * (1 + 3 * (number % 2)),
            says("I've refunded order 7." if number % 2 else "Here it is."),
            id=f"r{number}",
            agent=AGENTS[number >= 34],
            model=MODEL,
            conversation_id=f"c{number // 2}",
            success=number % 2 == 0,
            tools=[{"type": "function", "function": {"name": name}} for name in (TOOL, UNUSED)],
        )
        for number in range(40)
    ]
    opened = tracekit.open(folder / "runs.duckdb")
    opened.ingest(write_lines(runs, folder / "runs.jsonl"))
    return tracekit.open(opened.path, redact=[r"CASE-\d+"])


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.slow
def test_the_report(store, tmp_path, content):
    report = store.report(content=content)
    for name in ("r.html", "r.md", "r.json"):
        report.write(tmp_path / name)
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert SECRETS.findall(text) == []
        assert "billing-desk for r0" in text or name == "r.md"
    agents = json.loads(text)["agents"]
    assert sorted(each["runs"] for each in agents) == [6, 34]


def test_a_run_and_a_conversation(store, tmp_path):
    store.write_run("r1", tmp_path / "run.html")
    store.write_conversation("c19", tmp_path / "talk.html")
    for page in (
        *(each.read_text(encoding="utf-8") for each in tmp_path.glob("*.html")),
        store.show("r1")._repr_html_(),
    ):
        assert SECRETS.findall(page) == []
        assert "fetch [key:" in page


def test_only_the_names_change():
    mask = NameMask(["worker 7", "desk 12345678901", "plain"], lambda text: re.sub(r"\d+", "#", text))
    page = Document("7 runs", [Text(["worker 7, worker 71 and ", Link("desk 123456…", "#step-7")])])
    assert mask(page) == Document("7 runs", [Text(["worker #, worker 71 and ", Link("desk …", "#step-7")])])
    assert mask(Table(["plain"], [["worker 7"]])) == Table(["plain"], [["worker #"]])
