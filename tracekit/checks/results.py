"""What a check can yield."""

from __future__ import annotations

from typing import Any, Literal

import msgspec
import polars as pl

Severity = Literal["info", "warning", "error"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "error")


class Finding(msgspec.Struct, kw_only=True):
    """Something wrong, as a check yields it. Fields left empty are filled in from the check's registration.

    Args:
        message: One or two sentences. Put text from the run between double quotes, so that `prune` removes it.
        run_id: The run that shows it. A check of an agent leaves it out.
        turns, steps: Where in the run it shows, by number.
        evidence: Figures and names for `--json`.
        wasted_turns: The turns that it cost, which tracekit prices.
        run_ids: For a check of an agent, the runs that show it. Findings that are listed together count each run once.

    Example:
        yield Finding(message="search ran 40 times.", run_id=run["run_id"], evidence={"tool": "search"})
    """

    message: str
    agent: str = ""
    run_id: str | None = None  # None when it is about many runs
    turns: list[int] = []
    steps: list[int] = []
    evidence: dict[str, Any] = {}
    severity: Severity | None = None
    mast: str | None = None
    advice: str = ""
    cause_id: str = ""  # shared by findings that people should see as one
    wasted_turns: list[int] = []  # from which the runner works out the three figures below
    wasted_across: pl.DataFrame | None = None  # the same for a finding about many runs: run_id, turn
    wasted_tokens: int | None = None
    wasted_usd: float | None = None
    wasted_ms: float | None = None
    id_evidence: dict[str, Any] = {}  # replaces these keys of `evidence` in its id, which dismissals refer to
    run_ids: pl.Series | None = None  # for a finding about many runs: those that show it
    check: str = ""
    finding_id: str = ""


class NotEvaluated(msgspec.Struct):
    """The check lacked its inputs, so the run is neither sound nor at fault.

    Args:
        reason: What is missing.
        fix: Which setting would record it.
        run_id: The run that lacks it. Left out, it is all the runs that the check was given.

    Example:
        yield NotEvaluated("tool results are not recorded", "turn on content capture")
    """

    reason: str
    fix: str = ""
    agent: str = ""
    run_id: str | None = None


class Tally(msgspec.Struct):
    """One observation in a run, stored in `check_notes` to be counted across runs.

    Example:
        yield Tally(run_id, agent, subject="send_email", outcome="supported")
    """

    run_id: str
    agent: str
    subject: str
    outcome: str


Outcome = Finding | NotEvaluated | Tally
