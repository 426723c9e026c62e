"""Checks for runs that stop with the work undone."""

from __future__ import annotations

import re
from collections.abc import Iterator

import polars as pl

from tracekit.checks.facts import CONTENT, Facts
from tracekit.checks.inputs import Runs
from tracekit.checks.registry import check
from tracekit.checks.results import Outcome
from tracekit.core.formatting import clip

_PROMISE = (
    r"(?i)(?:^|[.!\n]\s*)(?:(?:now|next),? )?"
    r"(?:let me|i(?:['’]ll| will) now|now i(?:['’]ll| will)|i(?:['’]m| am) (?:now )?going to) "
    r"(?:check|look|search|run|try|start|fetch|update|create|fix|send|read|open|write|proceed|process)\b"
    r"(?:[^.:!?\n]|[.:]\w)*[.:…]*\s*$"
)
_WAITS = re.compile(r"\b(?:if|once|when|after|as soon as) you\b", re.IGNORECASE)


@check("unkept-promise", severity="info", mast="3.1", version=2, facts=Facts(needs=(CONTENT,)))
def unkept_promise(data: Runs) -> Iterator[Outcome]:
    """The agent announced more work, then stopped.

    Its last step is an answer that closes with words like "Let me check the logs", in English, and
    calls nothing.

    Why it matters: the loop took the announcement for the final answer, so the task is not done.
    False alarms: a log that was cut off there.
    What to do: End the loop on an explicit finishing call, not on the absence of a tool call.
    """
    last = data.steps.filter(pl.col("run_id").ne_missing(pl.col("run_id").shift(-1)), kind="model")
    last = last.join(data.runs.filter(exit_reason="completed"), on="run_id", how="semi")
    for run in data.view(last.filter(pl.col("text").str.tail(300).str.contains(_PROMISE))):
        step = run.steps[-1]
        sentence = re.split(r"[.!]\s+|\n", step["text"][-300:].strip())[-1]
        if not _WAITS.search(sentence):
            quote = clip(sentence, 120)
            yield run.work_of(step).finding(f'The run ended on "{quote}".', [step], evidence={"quote": quote})
