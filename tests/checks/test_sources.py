"""The quick ways of explaining a value agree with the full search."""

import random

import polars as pl
from builders import chat, says, store_of, user, uses

from tracekit.checks import sources
from tracekit.checks.inputs import Runs
from tracekit.core.config import Settings
from tracekit.store import refresh

VALUES = ["RP-481", "RP-4812", "rp-481", "ana@shop.io", "77", "177", "notes.txt"]


def random_steps(seed):
    choose = random.Random(seed).choice
    for number in range(1, 9):
        kind, words = choose(["user", "model", "tool", "history"]), f"é {choose(VALUES)}"
        is_call = kind in ("tool", "history")
        yield {
            "run_id": str(seed),
            "step": number,
            "kind": kind,
            "text": None if is_call else choose([words, "", None]),
            "arguments": None,
            "result": choose([words, None]) if is_call else None,
            "error": None,
        }


def test_a_value_in_the_plain_text_is_one_that_the_full_search_finds():
    runs = {str(seed): list(random_steps(seed)) for seed in range(60)}
    steps = pl.DataFrame([step for own in runs.values() for step in own])
    data = Runs(pl.DataFrame(), pl.DataFrame(), steps, pl.DataFrame(), Settings())
    found = [
        (runs[run_id], step, value)
        for run_id, given in sources.given_text(data, runs)
        for step in runs[run_id]
        for value in VALUES
        if given.has(value, step["step"])
    ]
    assert len(found) > 300
    assert all(sources.StepText(own).holds(step, value) for own, step, value in found)


def test_spans_are_not_read_for_a_lookup_that_returned_a_record(monkeypatch):
    store = store_of(
        chat(user("How is it?"), uses("get_repair", {"repair_id": "RP-1"}, "ready"), says("Ready."))
    )
    monkeypatch.delattr(refresh, "load_spans")
    diagnosis = store.diagnose(checks=["invented-argument"])
    assert (diagnosis.findings.height, diagnosis.crashed) == (0, [])
