"""How runs ended and whether they did their task: two different figures, each over the runs that record it."""

from __future__ import annotations

import polars as pl

from tracekit.checks.rates import MIN_RUNS
from tracekit.core.formatting import percent

_EXIT = pl.col("exit_reason")
ENDED_NORMALLY = pl.when(_EXIT != "unknown").then(_EXIT == "completed")  # null where it is unknown


def ended_normally(completed: int, known: int, runs: int) -> str:
    """As in "90% ended normally". `known` counts the runs whose ending is recorded."""
    if not known:
        return "endings not recorded"
    if known < runs:
        return f"{completed:,} ended normally, {runs - known:,} with no recorded ending"
    return f"{percent(completed / known)} ended normally"


def did_the_task(successes: int, outcomes: int, runs: int) -> str:
    """As in "84 did the task". It is empty without outcomes."""
    if not outcomes:
        return ""
    of = f" of the {outcomes:,} with an outcome" if outcomes < runs else ""
    return f"{successes:,}{of} did the task"


def share(hits: int, known: int, runs: int) -> str:
    """A figure for a table: a percentage, or the counts where too few runs record it to stand for the rest."""
    if not known:
        return "–"
    if known < MIN_RUNS:
        return f"{hits:,} of {known:,}"
    return percent(hits / known) + (f" of {known:,}" if known < runs else "")
