"""What a reader notes reaches the user, and is no error."""

from pathlib import Path

import pytest

import tracekit
from tracekit.cli import ingest as command
from tracekit.core import plugins
from tracekit.ingest import ranges
from tracekit.ingest.notes import Note
from tracekit.ingest.pipeline import Ingested
from tracekit.read.base import Format, Reading, has

SKIPPED = "an event of an unknown type was skipped"


@pytest.fixture
def noting(monkeypatch):
    def read(record, reading):
        reading.note(SKIPPED)
        return []

    acme = Format("acme", "", lambda value: has(value, "acme"), read, splittable=True)
    monkeypatch.setattr(plugins, "load", lambda group: (acme,) if group == "tracekit.formats" else ())


def test_notes_are_counted_for_whole_files_and_for_what_was_appended(noting):
    log, store = Path("log.jsonl"), tracekit.open()
    log.write_text('{"acme": 1}\n' * 3)
    summary = store.ingest(log)
    assert (summary.notes, summary.rejected) == ([Note("log.jsonl", SKIPPED, 3)], 0)
    log.write_text('{"acme": 1}\n' * 5)
    assert store.ingest(log).notes == [Note("log.jsonl", SKIPPED, 2)]
    assert store.ingest(log).unchanged_files == 1


def test_the_notes_of_a_files_ranges_add_up():
    whole = Reading("log")
    for count in (2, 3):
        part = Reading("log")
        part.note(SKIPPED, count)
        ranges.join(whole, part)
    assert whole.notes == {SKIPPED: 5}


def test_a_note_that_many_files_have_is_one_line_and_no_failure(capsys):
    notes = [Note(f"{number}.jsonl", SKIPPED, 2) for number in range(30)] + [Note("7.jsonl", "another")]
    assert not command.report_problems(Ingested(files=30, notes=notes))
    assert capsys.readouterr() == (
        "",
        f"note: 0.jsonl and 29 other files: {SKIPPED} (60 times).\nnote: 7.jsonl: another.\n",
    )


def test_following_says_each_note_once(capsys, monkeypatch):
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    polls = [Ingested(notes=[Note("log", SKIPPED, count)]) for count in (1, 2)]
    command._follow(iter(polls), "store", json=False)
    assert capsys.readouterr().err.count(SKIPPED) == 1
