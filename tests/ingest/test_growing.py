"""A conversation without a UUID stays one run while it grows, and those that only open alike stay apart."""

import io
import json
import shutil
from pathlib import Path

import pytest
from builders import chat, says, user, write_lines
from derive.support import from_spans, lines

import tracekit
from tracekit.read import files
from tracekit.read.base import Reading
from tracekit.read.chat import growth


def talk(replies, **fields):
    """A conversation with one turn for each letter."""
    return chat(*([user("Go on"), says(letter)] for letter in replies), **fields)


def replies_after(*ingests):
    """Each run's replies, after reading each of `ingests`: a path and the records that it holds."""
    index, held, spans = growth.GrownIndex(), {}, []
    for path, *records in ingests:
        ids = growth.Growth(held.get(path, ()), index)
        spans += files.read(io.BytesIO(lines(*records)), Reading(path, memory={growth.MEMORY_KEY: ids}))
        held[path] = list(ids.seen.values())
    result = from_spans(spans)
    said = (
        "".join(s.text for s in result.steps if s.run_id == run.run_id and s.kind == "model")
        for run in result.runs
    )
    return " ".join(sorted(said))


@pytest.mark.parametrize(
    ("ingests", "runs"),
    [
        pytest.param("f a; f ab; f abc", "abc", id="grows"),
        pytest.param("f a x; f xy ab; f q abc xy", "abc q xy", id="several-in-any-order"),
        pytest.param("f a; f ab; g ab; h a", "ab", id="copies-of-any-version"),
        pytest.param("f a; f ab; g ab; g abc", "abc", id="renamed-then-grows"),
        pytest.param("f a; g ab", "a ab", id="another-file"),
        pytest.param("f a; f ab a", "a ab", id="the-shorter-is-still-there"),
        pytest.param("f ab; f ax", "ab ax", id="opens-alike"),
        pytest.param("f a; f x; f ab", "a ab x", id="had-left-the-file"),
        pytest.param("f a; g a; f ab; g ax; g axy; f abc", "abc axy", id="identical-at-first"),
        pytest.param("f a a; f ab a; f ab ax", "ab ax", id="twins"),
        pytest.param("f a; f ab; f a ab; f ax ab", "ab ax", id="a-new-one-starts-as-the-old-did"),
        pytest.param("f a; f ab; f abc a; f abc ab; f abc abx", "abc abx", id="and-follows-it-for-a-while"),
    ],
)
def test_which_conversations_are_one_run(ingests, runs):
    words = [each.split() for each in ingests.split(";")]
    assert replies_after(*([path, *map(talk, held)] for path, *held in words)) == runs


@pytest.mark.parametrize(
    ("before", "after", "runs"),
    [
        (talk("a", trial=1), talk("ab", trial=2), "a ab"),
        (talk("a", id=1), talk("ab", id=2), "a ab"),
        (talk("a", started_at="2026-03-01T10:00"), talk("ab", started_at="2026-03-01T11:00"), "a ab"),
        (talk("a", timestamp="2026-03-01T10:00"), talk("ab", timestamp="2026-03-02T10:00"), "a ab"),
        (talk("a", timestamp="2026-03-01T10:00"), talk("ab", timestamp="2026-03-01T10:05"), "ab"),
        (talk("a", timestamp="2026-03-01T10:00"), talk("a", timestamp="2026-03-01T10:05"), "a a"),
        (talk("a", updated_at=1, cost=1), talk("ab", updated_at=2, cost=2), "ab"),
        (talk("a"), talk("a", score=1), "a"),
        (talk("a", score=0), talk("a", score=1), "a a"),
    ],
)
def test_the_fields_that_tell_conversations_apart(before, after, runs):
    assert replies_after(["f", before], ["f", after]) == runs


@pytest.mark.slow
def test_the_store_remembers_between_ingests():
    store = tracekit.open()
    for replies in ("ab", "abcd", "abcdef"):
        store.ingest(write_lines(talk(replies)["messages"], "lines.jsonl"))
        Path("whole.json").write_text(json.dumps(talk(replies, id=1))[:-9])
        store.ingest("whole.json")  # Caught while it is being written
        store.ingest(write_lines([talk(replies, id=1)], "whole.json"))
    assert store.ingest(shutil.copy("lines.jsonl", "rotated.jsonl")).new_spans == 0
    assert store.runs()["turns"].to_list() == [6, 6]


def test_a_file_that_was_loaded_as_a_table_is_not_loaded_again_in_its_own_format():
    store = tracekit.open()
    body = {"id": "c1", "choices": [{"message": says("Hi")}], "usage": {"prompt_tokens": 3}}
    store.ingest(log := write_lines([body]), format="table")
    again = store.ingest(shutil.copy(log, "copy.jsonl"))
    assert again.total_runs == 1 and "new store" in again.notes[0].message


@pytest.mark.parametrize(
    ("prompts", "runs"),
    [(("It is 2026-03-01 09:59", "It is 2026-03-02 10:00"), "ab"), (("Try 5", "Try 6"), "a ab")],
)
def test_only_the_clock_in_a_system_prompt_may_change(prompts, runs):
    before, after = (
        chat({"role": "system", "content": prompt}, *talk(replies)["messages"])
        for prompt, replies in zip(prompts, ("a", "ab"), strict=True)
    )
    assert replies_after(["f", before], ["f", after]) == runs


@pytest.mark.parametrize(
    ("session", "replies", "runs"), [(1, "abc", "abc"), (2, "abc", "ab abc"), (1, "axc", "ab axc")]
)
def test_message_lines_that_name_their_session(session, replies, runs):
    def rows(session, replies):
        return [message | {"session_id": session} for message in talk(replies)["messages"]]

    assert replies_after(["f", *rows(1, "ab")], ["f", *rows(session, replies)]) == runs
