"""Only the new lines of a chat log are read, and the store ends as if the whole file had been."""

import json
from pathlib import Path

import pytest
from builders import chat, says, user

import tracekit
from tracekit.ingest import growing

UUID = "0b9f6a52-7c1d-4e8a-9a43-5d2f8c6e1b07"


def talk(replies, **fields):
    return json.dumps(chat(*([user("Go on"), says(letter)] for letter in replies), **fields)) + "\n"


def ingested(db, versions, **options):
    store = tracekit.open(db)
    for text in versions:
        Path("log.jsonl").write_text(text)
        summary = store.ingest("log.jsonl", **options)
    tables = ("spans", "runs", "invocations", "steps")
    return summary, [store.sql(f"SELECT * EXCLUDE (batch) FROM {t} ORDER BY 1, 2").rows() for t in tables]


def appended(*pieces):
    return ["".join(pieces[: end + 1]) for end in range(len(pieces))]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("versions", "reads_all"),
    [
        pytest.param(appended(talk("a"), talk("a") + talk("b"), talk("a")), False, id="twins"),
        pytest.param(appended(talk("a"), talk("ab")), False, id="longer-version-below"),
        pytest.param(appended(talk("a", id=UUID), talk("x", id=UUID)), False, id="uuid-used-again"),
        pytest.param(appended(talk("a"), "{oops\n" + talk("b")), False, id="bad-new-line"),
        pytest.param([talk("a"), *appended(talk("ab"), talk("a") + talk("ab"))], False, id="grew-before"),
        pytest.param([*appended(talk("a"), talk("x")), talk("ab") + talk("x")], True, id="grows-after"),
        pytest.param(
            appended(talk("a", timestamp="25/03/2026"), talk("b", timestamp="01/04/2026")),
            False,
            id="order-of-dates-known",
        ),
        pytest.param(
            appended(talk("a", timestamp="01/04/2026"), talk("b", timestamp="25/03/2026")),
            True,
            id="order-of-dates-shown-later",
        ),
        pytest.param(appended(talk("a", agent="Bo"), talk("b", agent="Bo")), False, id="same-name"),
        pytest.param(appended(talk("a", agent="Bo"), talk("b", agent="bo")), True, id="name-respelled"),
        pytest.param([talk("a") + talk("b"), talk("x") + talk("b") + talk("c")], True, id="edited-in-place"),
        pytest.param(appended(talk("a").strip(), "\n" + talk("b")), True, id="no-line-end"),
    ],
)
def test_appending_equals_reading_the_whole_file(monkeypatch, versions, reads_all):
    whole, expected = ingested("whole.duckdb", versions)
    monkeypatch.setattr(growing, "BOOKMARK_FROM", 1)
    summary, tables = ingested("appended.duckdb", versions)
    assert tables == expected
    assert (summary.problems, summary.new_runs) == (whole.problems, whole.new_runs)
    assert {note.message for note in summary.notes} == {note.message for note in whole.notes}
    assert whole.duplicate_spans
    assert bool(summary.duplicate_spans) == reads_all


def test_new_labels_reach_the_earlier_lines(monkeypatch):
    monkeypatch.setattr(growing, "BOOKMARK_FROM", 1)
    ingested("s.duckdb", [talk("a")])
    ingested("s.duckdb", [talk("a") + talk("b")], set={"environment": "test"})
    assert tracekit.open("s.duckdb").sql("SELECT environment FROM runs").rows() == [("test",)] * 2
