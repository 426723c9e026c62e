"""What a check declares about itself, so that no other module has to know it by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from tracekit.checks.inputs import AgentRuns
from tracekit.core.config import Settings

# How the diagnosis treats a check's findings:
#   loop         shows a run going round in circles; overlapping findings get one cause
#   loop-effect  belongs to a loop if it happens within one, but never joins two loops
#   turn-cap     is the cause of the loops that ran into the turn limit
#   claims       tallies claimed actions, for `Diagnosis.claims`
#   fixed-turns, fixed-paths   shows that code could take the agent's steps
Role = Literal["loop", "loop-effect", "turn-cap", "claims", "fixed-turns", "fixed-paths"]
# Sections of the settings, and "known_tools", for the columns of `Runs.runs` that are learnt from other runs.
Input = Literal["claims", "tools", "budgets", "contracts", "known_tools"]
# Given the invocations and the settings, a condition on `runs`: those in which the check can see its fault.
# It may be given some whole runs at a time, so it must judge each run by itself.
Need = Callable[[pl.DataFrame, Settings], pl.Expr]
Evidence = list[dict[str, Any]]


@dataclass(frozen=True)
class Trend:
    """How the weekly report follows a check from week to week. Less is better.

    A check of single runs needs only a name. A check of an agent also needs `measure` or `select`.
    """

    name: str  # as in "NAME rose from 2% to 5%"
    # One week's runs and the evidence of the check's findings -> run_id, value.
    # A built-in check is given some whole runs at a time.
    measure: Callable[[AgentRuns, Evidence], pl.DataFrame] | None = None
    # The agent's invocations and steps in all weeks -> run_id, and perhaps tool, of the runs that count.
    # A built-in check is given only the failed calls, and the columns that `compare/signals.py` lists.
    select: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame] | None = None
    always: bool = False  # follow `select` also where the check has no finding
    unit: str | None = None  # of `measure`; None for a share


@dataclass(frozen=True)
class Facts:
    trend: Trend | None = None
    role: Role | None = None
    needs: tuple[Need, ...] = ()
    reads: tuple[Input, ...] = ()  # beyond its own options; stored findings depend on these
    at_fault: pl.Expr | None = None  # for a check of an agent: the invocations that show the fault
    mast_score: str | None = None  # against published labels; docs/accuracy.md gives the method
    info_shows_mode: bool = False  # its `info` findings count for its MAST mode too


def runs_where(condition: pl.Expr) -> Need:
    return lambda invocations, settings: condition


def runs_with(condition: Callable[[Settings], pl.Expr]) -> Need:
    """Runs that have an invocation which meets the condition."""

    def need(invocations: pl.DataFrame, settings: Settings) -> pl.Expr:
        return pl.col("run_id").is_in(invocations.filter(condition(settings))["run_id"].implode())

    return need


TOOLS = runs_where(pl.col("records_tools"))
CONTENT = runs_where(pl.col("has_content"))
TEAM = runs_with(lambda _: pl.col("via").is_in(["delegation", "handoff"]))
