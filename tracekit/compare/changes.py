"""Find what changed in a period, compared with the periods before it."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from datetime import date
from typing import Literal

import msgspec
import polars as pl

from tracekit.checks.rates import MIN_RUNS
from tracekit.compare import attribution, shifts, signals
from tracekit.compare.shifts import Shift
from tracekit.compare.signals import Signal
from tracekit.core.jsontext import as_dict, as_text, loads
from tracekit.diagnosis.result import RANK, Analysis

Status = Literal["new", "worse", "better", "unchanged", "gone"]
_MOST_TAGS = 20
_CAUSES = ["model", "version"]  # A change in these is the team's doing, not the traffic's.


class Change(msgspec.Struct):
    """One measure of one agent. `signal` is a check's id, a reason's or an outcome; lower is always better."""

    agent: str | None  # None for all of them together
    signal: str
    status: Status
    before: float
    now: float
    runs_before: int
    runs_now: int
    p: float | None
    is_minor: bool = False  # it follows findings that are only `info`
    mix: dict[str, str | None] = {}  # the slice of traffic whose growth explains it
    concentrated_in: dict[str, str] = {}
    began: date | None = None
    example_run_id: str | None = None

    @property
    def has_enough_runs(self) -> bool:
        """Whether "unchanged" means anything. A fault can be too rare to test among plenty of runs."""
        return self.p is not None or min(self.runs_before, self.runs_now) >= MIN_RUNS

    @property
    def is_regression(self) -> bool:
        return self.status in ("new", "worse") and not self.mix and not self.is_minor


def detect(
    earlier: list[Analysis], current: Analysis, zone: str, reasons: Sequence[Signal] = ()
) -> list[Change]:
    """Test every measure that both sides have, and mark those that changed significantly."""
    if not earlier or current.runs.is_empty():
        return []
    periods = [*earlier, current]
    runs = signals.stacked(periods).with_columns(
        day=pl.col("started_at").dt.convert_time_zone(zone).dt.date(),
    )
    findings = pl.concat([d.diagnosis.findings.with_columns(is_now=pl.lit(d is current)) for d in periods])
    followed = itertools.chain(
        signals.of_outcomes(signals.comparable_outcomes(runs)),
        signals.of_checks(runs, findings, periods),
        signals.of_measures(runs, findings, periods),
        reasons,
    )
    # Only what may have changed needs its rows again.
    measured = [
        (signal if shift.may_be_sound else dataclasses.replace(signal, rows=signal.rows.clear()), shift)
        for signal in followed
        if (shift := shifts.measure(signal.rows, signal.is_share))
    ]
    fired = set(findings.select("agent", "check", RANK == 0, "is_now").unique().rows())
    changes = []
    for (signal, shift), is_sound in zip(
        measured, shifts.sound([shift for _, shift in measured]), strict=True
    ):
        change = Change(
            signal.agent,
            signal.name,
            "unchanged",
            shift.before,
            shift.now,
            shift.runs_before,
            shift.runs_now,
            shift.p,
            signal.is_minor,
        )
        if is_sound:
            was, remains = (
                (signal.agent, signal.name, signal.is_minor, is_now) in fired for is_now in (False, True)
            )
            if signal.is_reason:
                was, remains = shift.before > 0, shift.now > 0
            if shift.now > shift.before:
                change.status = "new" if remains and not was else "worse"
            else:
                change.status = "gone" if was and not remains else "better"
            locate(change, signal, shift, runs)
        changes.append(change)
    own = {c.signal for c in changes if c.agent is not None and c.status != "unchanged"}
    return [c for c in changes if c.agent is not None or c.mix or c.signal not in own]


def locate(change: Change, signal: Signal, shift: Shift, runs: pl.DataFrame) -> None:
    """Fill in an example of a change, and where in the traffic it lies. `runs` has a column `day`."""
    rows = signal.rows.join(
        runs.select("run_id", "day", "agent", "environment", "tags", *_CAUSES), on="run_id"
    )
    tags = {text: as_dict(loads(text)) for text in rows["tags"].unique()}
    keys = sorted({key for each in tags.values() for key in each})[:_MOST_TAGS]
    rows = rows.with_columns(
        pl.col("tags")
        .replace_strict({text: as_text(each.get(key)) for text, each in tags.items()}, return_dtype=pl.String)
        .alias(f"tag {key}")
        for key in keys
    )
    traffic, is_share = ["agent", "environment", *(f"tag {key}" for key in keys)], signal.is_share
    worst = rows.filter("is_now", pl.col("value") > 0).sort("value", "run_id").tail(1)
    change.example_run_id = next(iter(worst["run_id"]), None)
    if found := attribution.mix(rows, traffic, shift, is_share):
        change.mix = dict([found])
        return
    change.concentrated_in = dict(attribution.concentrations(rows, [*_CAUSES, *traffic], shift, is_share)[:3])
    change.began = attribution.first_day(rows, shift)
    if "tool" in rows.columns:
        rate = pl.col("is_now").sum() / shift.runs_now - (~pl.col("is_now")).sum() / shift.runs_before
        tools = (
            rows.drop_nulls("tool")
            .group_by("tool")
            .agg(part=rate / (shift.now - shift.before))
            .filter(pl.col("part") >= 0.7)
        )
        change.concentrated_in |= {"tool": tools.sort("part")["tool"][-1]} if tools.height else {}
