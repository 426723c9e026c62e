import json
from pathlib import Path

import pytest
from builders import chat, says, store_of, user, write_lines


def test_runs_shows_where_the_text_is(tk, sample):
    out = tk("runs", "--search", "DECLINED").out.splitlines()
    assert len(out) == 3 and "support" in out[1]
    assert out[2].startswith("  step 3, ") and "declined" in out[2]


def test_runs_filters_sorts_and_counts(tk, sample):
    def agents(*flags):
        return [run["agent"] for run in json.loads(tk("runs", "--json", *flags).out)]

    assert agents("--check", "phantom-action") == agents("--tool", "issue_refund") == ["support"]
    assert agents("--sort", "agent", "-n", 1) == ["support"]
    assert agents("--sort", "agent", "--ascending", "-n", 1) == ["bills"]
    assert "2 of 30 runs" in tk("runs", "--where", "turns>2", "--where", "turns<9", "-n", 2).err


def test_a_mistyped_agent_fails_a_gate_but_an_empty_period_does_not(tk, sample):
    assert "did you mean support?" in tk("diagnose", "--agent", "suport", "--fail-on", "error", status=2).err
    assert (
        "No runs" in tk("diagnose", "--agent", "support", "--since", "2100-01-01", "--fail-on", "error").out
    )


def test_compare_names_the_file_that_lacks_the_agent(tk):
    for name in ("old", "new"):
        write_lines([chat(user("Hi"), says("Hello"), agent=f"bot-{name}")], f"{name}.jsonl")
    err = tk("compare", "old.jsonl", "new.jsonl", "--agent", "bot-old", status=2).err
    assert "in new" in err and "bot-new" in err


def test_label_takes_ranges(tk):
    db = store_of(*(chat(user("Hi"), says(f"No. {n}"), task_id="t", tags={"trial": n}) for n in (9, 10))).path
    tk("label", "t", "seen=yes", "--where", "trial>9", "--db", db)
    runs = json.loads(tk("runs", "--where", "seen=yes", "--json", "--db", db).out)
    assert [run["tags"]["trial"] for run in runs] == ["10"]


@pytest.fixture
def talk(monkeypatch):
    days = {"second": "02", "first": "01"}
    records = [
        chat(
            user(f"<b>{id}</b> question of ann@example.com"),
            says("Yes."),
            id=id,
            conversation_id="c1",
            timestamp=f"2026-06-{day}T09:00:00Z",
        )
        for id, day in days.items()
    ]
    monkeypatch.setenv(
        "TRACEKIT_DB", str(store_of(*records, chat(user("Hi"), says("Alone."), id="alone")).path)
    )


def test_show_gives_a_whole_conversation(tk, talk):
    out = tk("show", "c1").out
    assert out.startswith("Conversation c1: 2 runs") and out.index("first") < out.index("second")
    assert tk("show", "second", "--conversation").out == out
    assert "first" not in tk("show", "second").out
    assert "no conversation" in tk("show", "alone", "--conversation", status=2).err
    shown = json.loads(tk("show", "c1", "--json", "-o", "c.html").out)
    assert [each["run"]["source_id"] for each in shown["runs"]] == ["first", "second"]
    page = Path("c.html").read_text()
    assert page.index("&lt;b&gt;first") < page.index("&lt;b&gt;second") and "ann@example.com" not in page
    tk("show", "c1", "-o", "c.html", "--no-content")
    assert "question of" not in Path("c.html").read_text()
